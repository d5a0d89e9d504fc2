"""What a tool does, by its name."""

import re
from collections.abc import Mapping
from typing import Literal, TypeVar

from .._core.cache import caching_text
from . import agents

_Entry = TypeVar("_Entry")
_LOOKS, _CHANGES = (set(agents.listed("tool_names", key)) for key in ("looks", "changes"))
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def kind_of(name: str, users_kinds: Mapping[str, str]) -> str:
    """A tool's kind, from `TOOL_KINDS`. The user's own table comes first."""
    return entry_for(name, users_kinds) or _built_in_kind(name)


@caching_text(1024)
def _built_in_kind(name: str) -> str:
    if is_among(name, "ask_without_server") or is_among(name, "gives_answer"):
        return "ask"
    return _KINDS.get(_simplified(_without_server(name)), "other")


def entry_for(name: str, table: Mapping[str, _Entry]) -> _Entry | None:
    """What a table of the user's has for a tool, under its name with or without a server's prefix."""
    return table.get(name) or table.get(_without_server(name))


@caching_text(1024)
def is_among(name: str, field: str) -> bool:
    """Whether a field of `tool_names` has this tool. Only an agent's own tools match, never a server's."""
    return _simplified(name) in map(_simplified, agents.listed("tool_names", field))


@caching_text(1024)
def verb_of(name: str) -> Literal["looks", "changes"] | None:
    """What the name of an unknown tool says that it does, if it says."""
    words = words_in(name)
    if words[:2] in (["check", "in"], ["check", "out"]):
        return "changes"
    if "and" in words or "or" in words:  # As in `get_or_create_user`.
        verbs = [_first_verb(half.split()) for half in re.split(r"\b(?:and|or)\b", " ".join(words))]
        if "changes" in verbs:
            return "changes"
        # A second verb follows in `find_and_replace`, and only a second thing in `get_date_and_time`.
        return verbs[-1] if words[1:2] in (["and"], ["or"]) else verbs[-1] or verbs[0]
    if words and words[-1] in _LOOKS:  # As in `order_status`, unless it opens with an undoubted verb.
        words = [word for word in words if word not in ("order", "issue", "refund", "book", "commit", "post")]
    return _first_verb(words)


def _first_verb(words: list[str]) -> Literal["looks", "changes"] | None:
    for word in words:
        if word in _LOOKS:
            return "looks"
        if word in _CHANGES:
            return "changes"
    return None


def words_in(name: str) -> list[str]:
    """The words of a tool's name, without its server's."""
    return [word.lower() for word in _NAME_WORD.findall(_without_server(name))]


@caching_text(256)
def _without_server(name: str) -> str:
    return re.split(r"__|[.:/]", name)[-1]


def _simplified(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


_KINDS = {_simplified(name): kind for name, kind in agents.tools()}
