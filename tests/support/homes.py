"""A home folder with agents' logs that record their usage."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from .logs import ClaudeLog, CodexLog, PiLog

VARIABLES = (
    *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "OPENCLAW_STATE_DIR"),
    *("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR", "XDG_DATA_HOME", "OPENCODE_DB", "COPILOT_HOME"),
)
START = datetime(2026, 1, 2, 12, tzinfo=UTC)
SONNET = "claude-sonnet-4-5"


@pytest.fixture
def home(monkeypatch, tmp_path):
    """An empty home, with no way to the developer's own agents."""
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    return tmp_path / "home"


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def put(log, path, age=100):
    """Save a log as if it was last written to this many seconds ago."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    log.save(path)
    then = os.path.getmtime(path) - age
    os.utime(path, (then, then))
    return Path(path)


class Claude(ClaudeLog):
    def __init__(self, id, started=0, rows=(), **shared):
        super().__init__([{"type": "queue-operation", "timestamp": at(started)}, *rows])
        self.id, self.shared = id, shared

    def add(self, type, **fields):
        return super().add(type, **{"sessionId": self.id, "cwd": "/shop", **self.shared, **fields})

    def ask(self, name, plain=0, read=0, written=0, output=0, time=0, text="Go on.", model=SONNET, **more):
        """A turn, and a reply in two rows of which the first has only the start of its output."""
        self.user(text)
        usage = {"input_tokens": plain, "cache_read_input_tokens": read, "cache_creation_input_tokens": written, **more}
        for said, tokens in (("Looking.", 1), (f"Done with {name}.", output)):
            message = {"id": name, "role": "assistant", "model": model, "content": [{"type": "text", "text": said}]}
            self.add("assistant", message={**message, "usage": {**usage, "output_tokens": tokens}}, timestamp=at(time))
        return self

    def path(self, home):
        return home / ".claude" / "projects" / "-shop" / f"{self.id}.jsonl"


class Codex(CodexLog):
    def __init__(self, id, started=0, rows=(), **meta):
        super().__init__()
        self.id, self.total = id, 0
        self.rows[0]["payload"] |= {"id": id, "timestamp": at(started), **meta}
        for row in rows:
            self.add(row["type"], row["payload"])
        self.add("turn_context", {"model": "gpt-5.4"})

    def ask(self, input, cached=0, output=0):
        """Its usage is reported twice, as it is when the rate limits change."""
        self.user("Go on.")
        self.message(self.dialect.reply("Done.")[0])
        self.total += input
        last = {"input_tokens": input, "cached_input_tokens": cached, "output_tokens": output}
        info = {"last_token_usage": last, "total_token_usage": {"input_tokens": self.total}}
        for _ in range(2):
            self.add("event_msg", {"type": "token_count", "info": info})
        return self

    def path(self, home):
        return home / ".codex" / "sessions" / "2026" / "01" / "02" / f"rollout-2026-01-02T12-00-00-{self.id}.jsonl"


class Pi(PiLog):
    def __init__(self, id, started=0, rows=()):
        super().__init__([{"type": "session", "version": 3, "id": id, "timestamp": at(started)}, *rows])
        self.id = id

    def ask(self, input, dollars, time=0):
        self.user("Go on.")
        usage = {"input": input, "output": 10, "cost": {"total": dollars}}
        stamp = int(START.timestamp() + time) * 1000
        self.message({**self.dialect.reply("Done.")[0], "model": "house-model", "usage": usage, "timestamp": stamp})
        return self

    def path(self, home):
        return home / ".pi" / "agent" / "sessions" / "--shop--" / f"2026-01-02T12-00-00_{self.id}.jsonl"
