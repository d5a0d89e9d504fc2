"""What is known of the common agents: their tools' names, and the wrappers and notices that their harnesses write.

This module reads each `_agents/*/agent.toml` as data, and `common/agent.toml` explains the fields. A request does not
say which agent sent it, so all the files apply to every conversation, in the order of their folders' names.
"""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent.with_name("_agents")
_AGENTS = [tomllib.loads(file.read_text(encoding="utf-8")) for file in sorted(FOLDER.glob("*/agent.toml"))]


def listed(table: str, key: str) -> list[Any]:
    """Every agent's entries for one field."""
    return [entry for agent in _AGENTS for entry in agent.get(table, {}).get(key, [])]


def any_of(table: str, key: str) -> str:
    """A regular expression that matches any entry of a field whose entries are regular expressions."""
    return "|".join(f"(?:{pattern})" for pattern in listed(table, key))


def patterns(table: str, key: str) -> list[re.Pattern[str]]:
    """A field's entries as separate regular expressions, for entries that capture something."""
    return [re.compile(pattern) for pattern in listed(table, key)]


def tools() -> Iterator[tuple[str, str]]:
    """Each known tool's name and kind."""
    for agent in _AGENTS:
        for kind, names in agent.get("tools", {}).items():
            for name in names:
                yield name, kind
