"""Where the agents keep their logs."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Place(NamedTuple):
    """A folder of one agent's logs."""

    agent: str
    format: str
    folder: Path
    pattern: str


class Found(NamedTuple):
    """A file that should be a log, or a session in one."""

    agent: str
    format: str
    path: Path
    session: str | None = None
    """Its id, if the file is a database of many."""


def places() -> list[Place]:
    """The folders, as each agent would work them out in this environment."""
    claude = _folder("CLAUDE_CONFIG_DIR", "~/.claude")
    codex = _folder("CODEX_HOME", "~/.codex")
    pi = _folder("PI_CODING_AGENT_DIR", "~/.pi/agent")
    openclaw = _folder("OPENCLAW_STATE_DIR", "~/.openclaw")
    gemini = _folder("GEMINI_CLI_HOME", "~") / ".gemini"
    copilot = _folder("COPILOT_HOME", "~/.copilot") / "session-state"
    opencode = (
        _folder("XDG_DATA_HOME", "~/.local/share") / "opencode" / (os.environ.get("OPENCODE_DB") or "opencode.db")
    )
    return [
        Place("claude", "claude-code", claude / "projects", "*/*.jsonl"),
        Place("claude", "claude-code", claude / "projects", "*/*/subagents/**/agent-*.jsonl"),
        Place("codex", "codex", codex / "sessions", "**/*.jsonl"),
        Place("codex", "codex", codex / "sessions", "**/*.jsonl.zst"),
        Place("codex", "codex", codex / "archived_sessions", "**/*.jsonl"),
        Place("codex", "codex", codex / "archived_sessions", "**/*.jsonl.zst"),
        Place("pi", "pi", _folder("PI_CODING_AGENT_SESSION_DIR", _pi_sessions(pi)), "**/*.jsonl"),
        Place("openclaw", "pi", openclaw / "agents", "*/sessions/*.jsonl"),
        Place("gemini", "gemini-cli", gemini / "tmp", "*/chats/session-*.json"),
        Place("gemini", "gemini-cli", gemini / "tmp", "*/chats/**/*.jsonl"),
        Place("copilot", "copilot-cli", copilot, "*/events.jsonl"),
        Place("copilot", "copilot-cli", copilot, "*.jsonl"),
        Place("opencode", "opencode", opencode.parent, glob.escape(opencode.name or ".db")),
    ]


def found() -> Iterator[Found]:
    """Every log in those folders, once. An agent leaves empty files behind when it is stopped at once."""
    seen: set[str] = set()
    for place in places():
        for path in sorted(place.folder.glob(place.pattern)):
            real = os.path.realpath(path)
            is_unpacked = path.suffix == ".zst" and os.path.exists(path.with_suffix(""))
            if real not in seen and not is_unpacked and os.path.isfile(path) and os.path.getsize(path):
                seen.add(real)
                yield Found(place.agent, place.format, path)


def _folder(variable: str, default: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.environ.get(variable) or default)))


def _pi_sessions(home: Path) -> str:
    with suppress(OSError, ValueError):  # pi goes by its defaults too, if it cannot read its settings.
        settings = json.loads((home / "settings.json").read_bytes())
        if isinstance(settings, dict) and isinstance(settings.get("sessionDir"), str):
            return str(settings["sessionDir"])
    return str(home / "sessions")
