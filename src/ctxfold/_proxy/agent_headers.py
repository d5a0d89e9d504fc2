"""What an agent's headers say of a request: whose session it is in, and what it is for.

The headers' names are in each `_agents/*/agent.toml`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._core.data import parse
from .._exchange.apis import ApiRequest
from .._exchange.exchange import Purpose
from .._meaning import agents
from .._service import RequestOrigin
from .options import Local

HeaderLookup = Callable[[str], str]
"""Gives a request's value for a header's name in lower case, or an empty string."""


class StatedPurpose(NamedTuple):
    """A header in which an agent says what a request is for."""

    header: str
    work: Sequence[str]
    """The values that mean the agent's work. Any other is on the side, so a new kind of request is left alone."""
    forks: Sequence[str] = ()
    """The values of requests on the side that may be forks of the conversation."""
    field: str = ""
    """The field that has the value, if the header is a JSON object."""
    main: str = ""
    """The value for the main agent, if every other value names a helper."""

    def value(self, header: HeaderLookup) -> object:
        """What a request states, or None."""
        if not self.field:
            return header(self.header) or None
        record = parse(header(self.header))
        return record.get(self.field) if isinstance(record, dict) else None


# The first of these headers that a request has is its session's id.
_SESSIONS = (
    *agents.listed("headers", "parent_session"),
    "x-ctxfold-session",
    *agents.listed("headers", "session"),
    *agents.listed("headers", "any_session"),
)
_SUB_AGENTS: list[list[str]] = agents.listed("headers", "sub_agent")
_PURPOSES = [StatedPurpose(**entry) for entry in agents.listed("headers", "purposes")]
_LONGEST_NAME = 40  # Characters.


def origin_of(local: Local, header: HeaderLookup) -> RequestOrigin:
    """The agent, session and helper that a request comes from."""
    return RequestOrigin(
        agent=local.agent or header("user-agent").partition("/")[0][:_LONGEST_NAME],
        folder=local.folder,
        run=local.run,
        session=next(filter(None, map(header, _SESSIONS)), ""),
        helper=_helper(header)[:_LONGEST_NAME],
        always_has_tools=local.always_has_tools,
    )


def purpose_of(api_request: ApiRequest, header: HeaderLookup) -> Purpose:
    """What a request is for, as far as its route, its body or its headers say."""
    stated = [(purpose, value) for purpose in _PURPOSES if (value := purpose.value(header)) is not None]
    if any(value in purpose.forks for purpose, value in stated):
        return Purpose.SIDE_OR_FORK
    if api_request.route.compacts or api_request.trigger or any(value not in purpose.work for purpose, value in stated):
        return Purpose.SIDE
    return Purpose.UNSTATED


def _helper(header: HeaderLookup) -> str:
    for sign, name in _SUB_AGENTS:
        if header(sign):
            return header(name) or header(sign)
    for purpose in _PURPOSES:
        if purpose.main and (value := purpose.value(header)) not in (None, purpose.main):
            return str(value)
    return ""
