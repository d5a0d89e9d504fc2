"""Telling an agent's own steps from its requests on the side, where its headers do not say.

A new conversation in a session is either the agent's own history after it has compacted, or on the side: a title, a
question about the history, a sub-agent. Only the first has the tools that the agent had.
"""

from typing import NamedTuple

from ..._core.cache import Cache
from ..._core.data import digest, readable
from ..._core.owner import Owner
from .sessions import Place, tool_names, tools_of

_SESSIONS, _CONVERSATIONS = 1000, 100_000
RECENT = 8
"""How many of a session's latest conversations an agent may have compacted."""


class Standing(NamedTuple):
    """How a conversation is related to the agent's own work."""

    is_side: bool
    may_replace: bool
    """Whether the conversation may be a shorter history in place of another. A miss loses text, so a doubt counts."""


class _Role(NamedTuple):
    tools: frozenset[str]
    instructions: str
    """A hash of the longest piece of the system prompt, since others can hold the time or a count."""


class Roles:
    """Remembers how each session's agent asks. The first request of a run with tools or replies is the agent's own."""

    def __init__(self) -> None:
        self._own: Cache[_Role] = Cache(_SESSIONS)
        self._recent: Cache[list[Owner]] = Cache(_SESSIONS)
        self._standings: Cache[Standing] = Cache(_CONVERSATIONS)

    def note(self, place: Place) -> Standing:
        """Take in a request. Its conversation keeps the standing of its first in the run."""
        if place.origin.helper:
            return Standing(is_side=True, may_replace=True)
        session, role = (place.origin.run, place.session), _role(place)
        standing = self._standings.setdefault((session, place.owner), _standing(role, self._own.get(session)))
        own = self._own.get(session)
        is_a_dialogue = place.last_reply and not (own and own.tools)
        if not standing.is_side and (role.tools or is_a_dialogue):
            self._own.put(session, role)
            others = [owner for owner in self.recent(place) if owner != place.owner]
            self._recent.put(session, [*others, place.owner][-RECENT:])
        return standing

    def is_side_request(self, place: Place) -> bool:
        """Whether a request's shape shows that it is no step of an agent's work, nor of a sub-agent's.

        A step offers tools, unless the agent is a chat: one that has replies, and has never offered any. A chat's first
        message cannot be told from a transcript that is to be summed up, and counts as one.
        """
        if tools_of(place.request):
            return False
        own = self._own.get((place.origin.run, place.session))
        return not place.last_reply or place.origin.always_has_tools or bool(own and own.tools)

    def recent(self, place: Place) -> list[Owner]:
        """The conversations of a request's session in which the agent last worked in this run, the latest last."""
        return self._recent.get((place.origin.run, place.session)) or []


def _standing(role: _Role, own: _Role | None) -> Standing:
    if own is None or (role.tools and (role.tools == own.tools or not own.tools)):
        return Standing(is_side=False, may_replace=True)
    is_alike = role.instructions == own.instructions and bool(role.tools) == bool(own.tools)
    return Standing(is_side=bool(role.tools) or not is_alike, may_replace=is_alike)


def _role(place: Place) -> _Role:
    request = place.request
    texts = [part.text for parts in request.prompt_parts for part in parts]
    for name, value in request.fixed.items():
        if name.startswith(("system", "instructions")):
            texts += map(readable, value if isinstance(value, list) else [value])
    return _Role(frozenset(tool_names(tools_of(request))), digest(max(texts, key=len, default="")))
