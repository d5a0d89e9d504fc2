"""Real coding agents, run against a local server with a fresh home, a dummy key and nothing else in their environment.

They come from the folder in TEST_REAL_PARTS, which `.ci/real-parts` fills.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

import pytest

from .upstream import Call

_PARTS = os.environ.get("TEST_REAL_PARTS") and Path(os.environ["TEST_REAL_PARTS"]).absolute()


def real_part(path: str) -> Path:
    """A file among the real parts. The test is skipped if none were asked for, and fails if this one is missing."""
    if not _PARTS:
        pytest.skip("no real agents: run .ci/real-parts, or set TEST_REAL_PARTS to the folder that it fills")
    assert (_PARTS / path).exists(), f"{_PARTS / path} is missing: run .ci/real-parts"
    return _PARTS / path


class AgentFailed(Exception):
    """The agent's exit status was not 0. The message is the end of what it printed."""


class Agent(ABC):
    """An agent whose home and working folder are under `folder`, and whose model is at `url`, without `/v1`.

    With `launched` set it runs under `ctxfold run`, and `errors` then ends with what that printed.
    `window` is what the agent is told that its model has, and so decides where it compacts by itself.
    """

    path: ClassVar[str]

    def __init__(self, folder: Path, url: str, format: str = "openai-responses") -> None:
        self.program = real_part(self.path)
        self.url, self.format = url, format
        self.launched, self.errors = False, ""
        self.run_flags: list[str] = []
        self.window: int | None = None
        self.configured: dict[Path, str] = {}
        self.home, self.work = folder / "home", folder / "work"
        self.home.mkdir(parents=True)
        self.work.mkdir()

    @abstractmethod
    def run(self, task: str, resume: bool = False) -> str:
        """Do a task, in a new session or the last one, and return what the agent printed."""

    @abstractmethod
    def shell(self, command: str) -> Call:
        """The call that makes this agent run a shell command."""

    def tool(self, name: str, **arguments: str) -> Call:
        """The call that makes this agent use one of the tools that `ctxfold run` gives it."""
        return Call(f"mcp__ctxfold__{name}", arguments)

    @property
    def log(self) -> Path:
        """The log of its one session."""
        [log] = self.home.glob("**/sessions/**/*.jsonl")
        return log

    def _configure(self, path: str, text: str) -> None:
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(text, encoding="utf-8")
        self.configured[self.home / path] = text

    def _start(self, *arguments: str, **variables: str) -> str:
        node = shutil.which("node", path=_PARTS / "node" / "bin") or shutil.which("node")
        assert node, "Node is missing: run .ci/real-parts"
        done = subprocess.run(
            [*[sys.executable, "-m", "ctxfold", "run", *self.run_flags] * self.launched, self.program, *arguments],
            env={"HOME": str(self.home), "PATH": f"{Path(node).parent}{os.pathsep}{os.defpath}", **variables},
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=400,
        )
        self.errors = done.stderr
        if done.returncode:
            raise AgentFailed(done.stdout[-2000:] + done.stderr[-2000:])
        return done.stdout


class Pi(Agent):
    """It speaks any of the three formats."""

    path = "node_modules/.bin/pi"

    def run(self, task: str, resume: bool = False) -> str:
        api = {"openai-chat": "openai-completions", "anthropic": "anthropic-messages"}.get(self.format, self.format)
        url = self.url if self.format == "anthropic" else f"{self.url}/v1"
        model = {"id": "m", "contextWindow": self.window} if self.window else {"id": "m"}
        provider = {"baseUrl": url, "api": api, "apiKey": "dummy", "models": [model]}
        self._configure(".pi/agent/models.json", json.dumps({"providers": {"p": provider}}))
        arguments = ("--provider", "p", "--model", "m", *["-c"] * resume, "-p", task)
        return self._start(*arguments, PI_OFFLINE="1", PI_TELEMETRY="0")

    def shell(self, command: str) -> Call:
        return Call("bash", {"command": command})


class Codex(Agent):
    """It speaks only Responses."""

    path = "node_modules/.bin/codex"
    config = """\
model = "m"
model_provider = "p"
model_providers.p = {{ name = "p", base_url = "{url}/v1", env_key = "OPENAI_API_KEY", wire_api = "responses" }}
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
"""

    def run(self, task: str, resume: bool = False) -> str:
        window = f"model_context_window = {self.window}\n" if self.window else ""
        self._configure(".codex/config.toml", self.config.format(url=self.url) + window)
        arguments = ("exec", "--skip-git-repo-check", *["resume", "--last"] * resume, task)
        return self._start(*arguments, OPENAI_API_KEY="dummy")

    def fork(self, task: str) -> Path:
        """Do a task in a fork of its one session, and return the fork's log."""
        parent = self.log
        id = json.loads(parent.read_text(encoding="utf-8").partition("\n")[0])["payload"]["id"]
        self._start("exec", "--skip-git-repo-check", "fork", id, task, OPENAI_API_KEY="dummy")
        [fork] = set(self.home.glob("**/sessions/**/*.jsonl")) - {parent}
        return fork

    def shell(self, command: str) -> Call:
        return Call("exec_command", {"cmd": command, "login": False})

    def tool(self, name: str, **arguments: str) -> Call:
        return Call(name, arguments, namespace="mcp__ctxfold")


class ClaudeCode(Agent):
    """It speaks only Anthropic Messages. The program is the tests' own copy, whatever else is installed."""

    path = "node_modules/@anthropic-ai/claude-code-linux-x64/claude"

    def run(self, task: str, resume: bool = False) -> str:
        # Its settings win over the environment, which is the harder case for a launcher.
        window = {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(self.window)} if self.window else {}
        self._configure(".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": self.url, **window}}))
        return self._start(
            *["--continue"] * resume,
            *("-p", task, "--allowedTools", "Bash"),
            ANTHROPIC_BASE_URL=self.url,
            ANTHROPIC_API_KEY="dummy",
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
        )

    def shell(self, command: str) -> Call:
        return Call("Bash", {"command": command})

    @property
    def log(self) -> Path:
        [log] = self.home.glob(".claude/projects/*/*.jsonl")
        return log


class OpenCode(Agent):
    """opencode, on Chat Completions."""

    path = "node_modules/opencode-linux-x64/bin/opencode"

    def run(self, task: str, resume: bool = False) -> str:
        model = {"limit": {"context": self.window, "output": 8000}} if self.window else {}
        options = {"baseURL": f"{self.url}/v1", "apiKey": "dummy"}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": model}}
        settings = {"$schema": "https://opencode.ai/config.json", "provider": {"p": provider}}
        self._configure(".config/opencode/opencode.json", json.dumps(settings))
        return self._start(
            *("run", "-m", "p/m", *["--continue"] * resume, task),
            OPENCODE_DISABLE_MODELS_FETCH="1",
            OPENCODE_DISABLE_AUTOUPDATE="1",
            npm_config_offline="true",
        )

    def shell(self, command: str) -> Call:
        return Call("bash", {"command": command, "description": "Run it"})

    def tool(self, name: str, **arguments: str) -> Call:
        return Call(f"ctxfold_{name}", arguments)


class GeminiCli(Agent):
    """It speaks only Gemini, and gets no tools from a launch."""

    path = "node_modules/.bin/gemini"

    def run(self, task: str, resume: bool = False) -> str:
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "model": {"disableLoopDetection": True, "compressionThreshold": (self.window or 2**19) / 2**20},
        }
        self._configure(".gemini/settings.json", json.dumps(settings))
        return self._start(
            *("--skip-trust", "--yolo", "-m", "gemini-2.5-pro", *["--resume", "latest"] * resume, "-p", task),
            GEMINI_API_KEY="dummy",
            GOOGLE_GEMINI_BASE_URL=self.url,
        )

    def shell(self, command: str) -> Call:
        return Call("run_shell_command", {"command": command})

    def tool(self, name: str, **arguments: str) -> Call:
        return self.shell(shlex.join(["ctxfold", name.removesuffix("_history"), *arguments.values()]))


class CopilotCli(Agent):
    """Copilot CLI with a provider of the user's own, on Chat Completions."""

    path = "copilot/node_modules/@github/copilot-linux-x64/copilot"

    def run(self, task: str, resume: bool = False) -> str:
        return self._start(
            *("--allow-all-tools", *["--continue"] * resume, "-p", task),
            COPILOT_PROVIDER_BASE_URL=f"{self.url}/v1",
            COPILOT_PROVIDER_API_KEY="dummy",
            COPILOT_MODEL="gpt-4.1",
            COPILOT_OFFLINE="true",
            COPILOT_AUTO_UPDATE="false",
        )

    def shell(self, command: str) -> Call:
        return Call("bash", {"command": command, "description": "Run it"})

    @property
    def log(self) -> Path:
        [log] = self.home.glob(".copilot/session-state/*/events.jsonl")
        return log


class OpenClaw(Agent):
    """OpenClaw without its gateway, on Chat Completions. All of its runs are one session."""

    path = "openclaw/node_modules/.bin/openclaw"

    def run(self, task: str, resume: bool = False) -> str:
        model = {"id": "m", "name": "m", "contextWindow": self.window or 200_000}
        provider = {"baseUrl": f"{self.url}/v1", "api": "openai-completions", "apiKey": "dummy", "models": [model]}
        settings = {
            "models": {"providers": {"p": provider}},
            "agents": {"defaults": {"model": {"primary": "p/m"}, "skipBootstrap": True}},
            "update": {"checkOnStart": False},
        }
        self._configure(".openclaw/openclaw.json", json.dumps(settings))
        return self._start("agent", "--local", "--agent", "main", "--message", task)

    def shell(self, command: str) -> Call:
        return Call("exec", {"command": command})

    tool = GeminiCli.tool


class Mini(Agent):
    """mini-swe-agent, on Chat Completions. It keeps no session, and ends a task by running `SUBMIT`."""

    path = "python/bin/mini"
    SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"

    def run(self, task: str, resume: bool = False) -> str:
        assert not resume
        return self._start(
            *("-y", "--exit-immediately", "-m", "openai/m", "-t", task),
            OPENAI_BASE_URL=f"{self.url}/v1",
            OPENAI_API_KEY="dummy",
            MSWEA_CONFIGURED="1",
            MSWEA_COST_TRACKING="ignore_errors",
            LITELLM_LOCAL_MODEL_COST_MAP="True",
        )

    def shell(self, command: str) -> Call:
        return Call("bash", {"command": command})
