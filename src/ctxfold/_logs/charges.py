"""What a log says that each request used."""

from datetime import UTC, datetime
from typing import NamedTuple

from .._core.data import Json
from .._providers.prices import Tokens, rates

_MOST_TOKENS = 10**10


class Charge(NamedTuple):
    """One request, as the provider reported it."""

    key: str
    """It is the same in every copy of this record, in this log or another, and differs for any other request."""
    model: str | None
    time: datetime | None
    tokens: Tokens
    stated_dollars: float | None = None
    """The cost that the agent worked out, if it did."""

    @property
    def dollars(self) -> float | None:
        """What input and output cost, if that is known. The agent's figure wins, since it knows its provider."""
        if self.stated_dollars:
            return self.stated_dollars
        known = rates(self.model, self.time, self.tokens.input)
        return known.of(self.tokens) if known else None


def count_in(usage: Json, key: str) -> int:
    """A number of tokens. One that is missing or makes no sense is 0."""
    value = usage.get(key)
    return int(value) if isinstance(value, (int, float)) and 0 < value < _MOST_TOKENS else 0


def dollars_in(holder: Json, key: str) -> float | None:
    """An amount of money, if it is one."""
    value = holder.get(key)
    return float(value) if isinstance(value, (int, float)) and 0 < value < _MOST_TOKENS else None


def text_in(holder: Json, key: str) -> str | None:
    """A field, if it is text."""
    value = holder.get(key)
    return value if isinstance(value, str) and value else None


def time_of(value: object) -> datetime | None:
    """A time in ISO 8601, or in milliseconds since 1970."""
    try:
        if isinstance(value, (int, float)):
            return datetime.fromtimestamp(value / 1000, UTC)
        return datetime.fromisoformat(str(value)).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        return None
