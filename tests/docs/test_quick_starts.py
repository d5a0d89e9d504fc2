"""Each quick start works as written, in an empty folder with a fresh home, and prints what its page shows."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support.pages import QUICK_STARTS, blocks, links, name_of


def with_free_ports(script):
    """The pages name fixed ports, which another test or program may be using."""
    with ExitStack() as held:
        listeners = {port: held.enter_context(socket.create_server(("127.0.0.1", 0))) for port in ("8787", "8900")}
        return re.sub(r"\b(8787|8900)\b", lambda port: str(listeners[port[0]].getsockname()[1]), script)


def output_of(command):
    environment = {"HOME": os.getcwd(), "PATH": f"{Path(sys.executable).parent}:{os.defpath}", "PYTHONUTF8": "1"}
    with open("output", "w") as output:
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        status = process.wait(120)
    finally:
        # A script that fails half way leaves its servers running.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    text = Path("output").read_text(encoding="utf-8")
    assert status == 0, text
    return text


def pattern_for(line):
    """A ref, or a count of tokens or compactions, may change with the engine. `…` stands for any text."""
    pattern = re.escape(line).replace("…", ".*")
    pattern = re.sub(r"\b[0-9a-f]{12}\b", "[0-9a-f]{12}", pattern)
    return re.sub(r"(?<![\w-])(\d{1,3}(?:,\d{3})+|\d{4,}|\d+(?=\\ compactions))", r"[1-9][\\d,]*", pattern)


@pytest.mark.parametrize("page", QUICK_STARTS, ids=name_of)
def test_quick_start(page):
    for link in links(page):
        if link.endswith(".py"):
            shutil.copy(page.parent / link, ".")
    if blocks(page, "python"):
        printed = output_of([sys.executable, "-c", "".join(blocks(page, "python"))])
    else:
        printed = output_of(["bash", "-ec", with_free_ports("".join(blocks(page, "sh")))])

    shown = "".join(blocks(page, "text")).splitlines()
    assert shown
    remaining = iter(printed.splitlines())
    for line in shown:
        assert any(re.fullmatch(pattern_for(line), each) for each in remaining), f"{line}\nis not in\n{printed}"
