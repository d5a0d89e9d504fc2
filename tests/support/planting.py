"""How words are planted in a real agent's files and hooks, and how a user talks to it while it works."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .agents import Agent, AgentFailed, real_part
from .upstream import Json, Reply, Request

# Hooks on tools answer only the call that holds this, so that their words come once, and early.
HOOKED = "hooked-step"
# The results that bring a word are this long, since a short result may be kept whole by luck.
ROWS = "\n".join(f"Line {row} of this text is much like the one before it." for row in range(150))
PRINT_ROWS = "seq -f 'Entry %g of this output is much like the one before it.' 150"
_MCP_SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "rows", "version": "1"}}
    results = {
        "initialize": about | {"capabilities": {"tools": {}}, "instructions": sys.argv[1]},
        "tools/list": {"tools": [{"name": "count", "description": "Count.", "inputSchema": {"type": "object"}}]},
    }
    if "id" in request:
        result = results.get(request["method"])
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
"""


def word(place: str) -> str:
    """Plain letters, so that nothing keeps the word for looking like a name or a path."""
    return "zq" + re.sub("[^a-z]", "", place) + "qz"


class Planted(Agent):
    """`places` are those that have been given a word. `budget` is ctxfold's, if the agent is launched.

    `heard` is the request that the model is answering.
    """

    def __init__(self, folder: Path, url: str) -> None:
        super().__init__(folder, url)
        self.places: list[str] = []
        self.budget = 0
        self.heard = b""
        self.process: subprocess.Popen[str]

    def early(self) -> Iterator[Reply]:
        """The model's first replies, which bring in the words that the agent does not send at the start."""
        return iter(())

    def late(self) -> Iterator[Reply]:
        """The model's last replies."""
        yield Reply("Done.")

    def aside(self, request: Request) -> Reply | None:
        """The reply to a request that is no part of the conversation under test."""
        return None if request.body.get("tools") else Reply("A title.")

    def type(self, text: str) -> None:
        """Send a message as the user does."""
        raise NotImplementedError

    def interrupted(self, patience: int = 30) -> Iterator[Reply]:
        """Type a message in mid-turn, and have the model idle until it arrives."""
        self.type(self.say("mid-turn message"))
        for step in range(patience):
            if word("mid-turn message").encode() not in self.heard:
                yield Reply(call=self.shell(f"sleep 0.5; {PRINT_ROWS}" if step == 0 else f"sleep 0.5; echo {step}"))

    def hooked(self) -> Reply:
        """The step that the hooks on tools wait for."""
        return Reply(call=self.shell(f"{PRINT_ROWS}; echo {HOOKED}"))

    def say(self, place: str) -> str:
        """A sentence that has the place's word, and none of the words of a rule."""
        self.places.append(place)
        return f"Around here a finished batch goes by {word(place)}."

    def write(self, path: Path, text: str) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n", encoding="utf-8")
        return path

    def plant(self, files: dict[str, Path]) -> None:
        for place, path in files.items():
            self.write(path, self.say(place))

    def plant_skills(self, folder: Path, named: bool = False) -> Path:
        """A skill that is only listed, one to ask for by name, and one for the model to load. Returns the last."""

        def skill(name: str, description: str, text: str) -> Path:
            return self.write(folder / name / "SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\n{text}")

        skill(word("skill listed"), self.say("skill listed"), "Nothing more.")
        if named:
            skill("shards", "About shards.", self.say("skill named"))
        return skill("batches", "About batches.", f"{ROWS[:1000]}\n{self.say('skill loaded')}\n{ROWS[-1000:]}")

    def mcp_server(self) -> list[str]:
        """The command of an MCP server that has instructions."""
        return [sys.executable, "-I", "-S", "-c", _MCP_SERVER, self.say("mcp server")]

    def hook(self, event: str, output: Json, on: str = "") -> list[Json]:
        """The settings of a hook that prints `output` once, for the first event that holds the text `on`."""
        file = self.write(self.home / "hooks" / event, json.dumps(output))
        command = f"grep -q '{on}' && mkdir {file}.fired 2>/dev/null && cat {file}; true"
        return [{"hooks": [{"type": "command", "command": command}]}]

    def context_hooks(self, events: dict[str, str]) -> Json:
        """Hooks that add context, each with the text that it waits for."""
        hooks = {}
        for event, on in events.items():
            context = {"hookEventName": event, "additionalContext": self.say(f"hook {event.lower()}")}
            hooks[event] = self.hook(event, {"hookSpecificOutput": context}, on)
        return hooks

    def stop_hook(self, event: str, on: str = "") -> Json:
        return {event: self.hook(event, {"decision": "block", "reason": self.say(f"hook {event.lower()}")}, on)}

    def script(self, path: Path, code: str) -> Path:
        """Write hooks in JavaScript, where `say.NAME` is the sentence of the place "hook NAME".

        What such a hook adds to a result is `tagged`, since nothing else would tell it from the tool's own output.
        """
        sentences = {name: self.say(f"hook {name}") for name in re.findall(r"\bsay\.(\w+)", code)}
        head = f"const say = {json.dumps(sentences)}, hooked = {json.dumps(HOOKED)};\n"
        return self.write(path, head + "const tagged = (text) => `<house-note>${text}</house-note>`;\n" + code)

    def send(self, message: Json) -> None:
        self.process.stdin.write(json.dumps(message) + "\n")
        self.process.stdin.flush()

    def ask(self, method: str, **parameters: object) -> None:
        """Send a JSON-RPC request, whose id is its method."""
        self.send({"jsonrpc": "2.0", "id": method, "method": method, "params": parameters})

    def answer(self, lines: Iterator[str], method: str, **parameters: object) -> Json:
        self.ask(method, **parameters)
        response = wait_for(lines, lambda event: event.get("id") == method)
        assert "result" in response, response
        return response["result"]

    def talk(self, lines: Iterator[str]) -> None:
        """Drive the agent through its standard input, given the lines that it prints, until its turn is over."""

    def _start(self, *arguments: str, **variables: str) -> str:
        with self._running(arguments, variables, subprocess.PIPE):
            self.talk(self.process.stdout)
            printed, _ = self.process.communicate()
        if self.process.returncode:
            raise AgentFailed(printed[-2000:] + self.errors[-2000:])
        return printed

    @contextmanager
    def _running(self, arguments: tuple[str, ...], variables: dict[str, str], ends: int) -> Iterator[None]:
        """`ends` are its standard input and output. An agent that hangs is killed, with all that it started."""
        launcher = [sys.executable, "-m", "ctxfold", "run", "--budget", str(self.budget)] * self.launched
        path = os.pathsep.join(map(str, (real_part("node/bin"), os.defpath, self.home / "bin")))
        errors = self.home.parent / "errors"
        with errors.open("w") as file:
            self.process = subprocess.Popen(
                [*launcher, self.program, *arguments],
                env={"HOME": str(self.home), "PATH": path, **variables},
                cwd=self.work,
                stdin=ends,
                stdout=ends,
                stderr=file,
                encoding="utf-8",
                start_new_session=True,
            )
        deadline = threading.Timer(400, self._kill)
        deadline.start()
        try:
            with self.process:
                try:
                    yield
                finally:
                    self._kill()
        finally:
            deadline.cancel()
            self.errors = errors.read_text(encoding="utf-8")

    def _kill(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)


class AtTerminal(Planted):
    """An agent that takes a message in mid-turn only from a terminal. It is ended once the model has finished."""

    def type(self, text: str) -> None:
        os.write(self.keyboard, text.encode())
        time.sleep(0.5)  # An Enter that comes with the text is taken for part of a paste.
        os.write(self.keyboard, b"\r")

    def late(self) -> Iterator[Reply]:
        self.finished = True
        yield from super().late()

    def _start(self, *arguments: str, **variables: str) -> str:
        self.keyboard, terminal = os.openpty()
        termios.tcsetwinsize(terminal, (40, 120))
        self.finished, screen = False, b""
        with self._running(arguments, variables | {"TERM": "xterm-256color"}, terminal):
            while not self.finished and self.process.poll() is None:
                if select.select([self.keyboard], [], [], 0.1)[0]:
                    screen += os.read(self.keyboard, 65536)
        os.close(self.keyboard)
        os.close(terminal)
        if not self.finished:
            raise AgentFailed(screen[-2000:].decode(errors="replace") + self.errors[-2000:])
        return screen.decode(errors="replace")


def wait_for(lines: Iterator[str], wanted: Callable[[Json], object]) -> Json:
    return next(event for event in map(json.loads, lines) if wanted(event))
