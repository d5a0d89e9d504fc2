"""Whose data is meant."""

import re
from typing import NamedTuple

from .errors import InvalidInput

SCOPES = "caller-"
"""How the scopes of the proxy's callers begin. Expiry leaves all others alone."""
_CALLER = re.compile(f"{SCOPES}[0-9a-f]{{32}}(?=/|$)")


class Owner(NamedTuple):
    """A scope and a conversation in it. Nothing crosses scopes. In a read, no conversation means any in the scope."""

    scope: str
    conversation: str | None = None

    def covers(self, other: "Owner") -> bool:
        """Whether the other is this conversation, or is in this scope if no conversation is named."""
        return self.scope == other.scope and self.conversation in (None, other.conversation)

    def answers_for(self, other: "Owner") -> bool:
        """Like `covers`, but a proxy's caller answers for its end users too."""
        return self.covers(other) or self.covers(other._replace(scope=caller_of(other.scope)))


def caller_of(scope: str) -> str:
    """The scope of the credential, for an end user's scope in the proxy, which is `CALLER/ID`. Otherwise the scope."""
    match = _CALLER.match(scope)
    return match[0] if match else scope


def is_of_a_credential(scope: str) -> bool:
    """Whether a scope stands for a credential in the proxy. Any number of people can be behind one."""
    return bool(_CALLER.fullmatch(scope))


def is_personal(scope: str) -> bool:
    """Whether someone has said whose a scope is. The default scope and a credential's may hold anybody's data."""
    return bool(scope) and not is_of_a_credential(scope)


def owner_of(scope: str, conversation: str | None = None) -> Owner:
    """The owner that a caller has named, checked."""
    if not _is_printable(scope):
        raise InvalidInput(f"scope: expected printable text, not {scope!r:.40}")
    if conversation is not None and not (conversation and _is_printable(conversation)):
        raise InvalidInput(f"conversation: expected printable text, not {conversation!r:.40}")
    return Owner(scope, conversation)


def _is_printable(value: object) -> bool:
    return isinstance(value, str) and value.isprintable()
