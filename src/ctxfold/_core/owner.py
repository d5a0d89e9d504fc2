"""Whose data is meant."""

from typing import NamedTuple

from .errors import InvalidInput


class Owner(NamedTuple):
    """A scope and a conversation in it. Nothing crosses scopes. In a read, no conversation means any in the scope."""

    scope: str
    conversation: str | None = None

    def covers(self, other: "Owner") -> bool:
        """Whether the other is this conversation, or is in this scope if no conversation is named."""
        return self.scope == other.scope and self.conversation in (None, other.conversation)


def owner_of(scope: str, conversation: str | None = None) -> Owner:
    """The owner that a caller has named, checked."""
    if not _is_printable(scope):
        raise InvalidInput(f"scope: expected printable text, not {scope!r:.40}")
    if conversation is not None and not (conversation and _is_printable(conversation)):
        raise InvalidInput(f"conversation: expected printable text, not {conversation!r:.40}")
    return Owner(scope, conversation)


def _is_printable(value: object) -> bool:
    return isinstance(value, str) and value.isprintable()
