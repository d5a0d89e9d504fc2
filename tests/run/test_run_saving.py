"""What a run tells of its saving, with real agents."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time

import pytest
from support.agents import ClaudeCode, Pi, real_part
from support.paths import ROOT
from support.upstream import Reply, Upstream

pytestmark = pytest.mark.real_parts


def test_the_reported_saving_is_the_difference_between_two_bills():
    real_part(ClaudeCode.path)
    flags = "--agents", "claude-1h", "--steps", "24", "--budget", "45k"
    done = subprocess.run([sys.executable, ROOT / "benchmarks/true_saving.py", *flags], capture_output=True, text=True)
    assert done.returncode == 0 and re.search(r"\| 0 / [1-9]\d* \| \d+ / \d+ \|$", done.stdout), done


def shown_by(agent, *arguments, **variables):
    """What a launched agent draws up to the line for its first request. It may draw spaces by moving the cursor."""
    path = f"{real_part('node/bin')}{os.pathsep}{os.defpath}"
    variables |= {"HOME": str(agent.home), "PATH": path, "TERM": "xterm"}
    command = [sys.executable, "-m", "ctxfold", "run", agent.program, *arguments]
    terminal, its_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    shown, text, end = b"", "", time.monotonic() + 60
    with subprocess.Popen(command, env=variables, cwd=agent.work, start_new_session=True, **streams) as process:
        try:
            while not re.search(r"view\d+k·0compactions", text):
                assert select.select([terminal], [], [], max(0, end - time.monotonic()))[0], text[-2000:]
                assert time.monotonic() < end, text[-2000:]
                shown += os.read(terminal, 1 << 16)
                text = re.sub(r"\x1b\[[\d;?<>]*[a-zA-Z]|\s", "", shown.decode(errors="replace"))
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            os.close(terminal)
            os.close(its_end)
    return text


def test_pi_shows_the_line_in_its_footer(tmp_path):
    with Upstream(lambda request: Reply("Hello.")) as upstream:
        agent = Pi(tmp_path, upstream.url)
        agent.run("This writes its settings.")
        shown = shown_by(agent, "--provider", "p", "--model", "m", "Say hello.", PI_OFFLINE="1", PI_TELEMETRY="0")
    assert "ctxfold:view" in shown


@pytest.mark.parametrize("own", ["", "printf 'mine, '; ctxfold status --line"], ids=["ours", "the user's"])
def test_claude_code_shows_the_line_unless_the_user_has_one(tmp_path, own):
    with Upstream(lambda request: Reply("Hello.")) as upstream:
        agent = ClaudeCode(tmp_path, upstream.url)
        trusted = {str(agent.work): {"hasTrustDialogAccepted": True}}
        state = {"hasCompletedOnboarding": True, "projects": trusted, "customApiKeyResponses": {"approved": ["dummy"]}}
        (agent.home / ".claude.json").write_text(json.dumps(state))
        settings = json.dumps({"statusLine": {"type": "command", "command": own, "refreshInterval": 1}} if own else {})
        (agent.home / ".claude").mkdir()
        (agent.home / ".claude/settings.json").write_text(settings)
        variables = {"ANTHROPIC_BASE_URL": upstream.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        shown = shown_by(agent, "Say hello.", ANTHROPIC_API_KEY="dummy", **variables)
    assert ("mine,ctxfold:" in shown) == bool(own)
    assert (agent.home / ".claude/settings.json").read_text() == settings
