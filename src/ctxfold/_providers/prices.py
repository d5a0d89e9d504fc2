"""What tokens cost, by the list prices in the installed genai-prices."""

from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from .models import makers_name

_FIELDS = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok", "output_mtok")


class Tokens(NamedTuple):
    """A request's tokens, by how they are billed. No token is in two fields."""

    plain: int = 0
    read: int = 0
    """From the cache."""
    written: int = 0
    written_for_an_hour: int = 0
    output: int = 0

    @classmethod
    def reported(cls, plain: int, read: int, written: int, for_an_hour: int, output: int) -> "Tokens":
        """From a report in which `written` includes the tokens that were written for an hour."""
        for_an_hour = min(written, for_an_hour)
        return cls(plain, read, written - for_an_hour, for_an_hour, output)

    @classmethod
    def of_prompt(cls, prompt: int, read: int, written: int, output: int) -> "Tokens":
        """From a report in which `prompt` includes what was read from the cache and written to it."""
        read = min(prompt, read)
        written = min(prompt - read, written)
        return cls(plain=prompt - read - written, read=read, written=written, output=output)

    @property
    def input(self) -> int:
        """The size of the prompt."""
        return self.plain + self.read + self.written + self.written_for_an_hour


class Rates(NamedTuple):
    """The price of one token of each kind."""

    plain: float
    read: float
    written: float
    written_for_an_hour: float
    output: float

    def of(self, tokens: Tokens) -> float:
        """The price of a request."""
        return sum(rate * count for rate, count in zip(self, tokens, strict=True))


USUAL = Rates(plain=1, read=0.1, written=1.25, written_for_an_hour=2, output=5)
"""In plain input tokens, for comparing requests to a model whose prices are not known."""


def rates(model: str | None, when: datetime | None, prompt_tokens: int) -> Rates | None:
    """A model's prices in dollars, on that day or else today, for a prompt of this size. None if they are not known."""
    listed = _listed(model[-200:], (when or datetime.now(UTC)).date()) if model else None
    if listed is None:
        return None
    plain, read, written, for_an_hour, output = (_rate(price, prompt_tokens) for price in listed)
    # A provider that lists no price for its cache charges those tokens as it does any others.
    return Rates(plain, read or plain, written or plain, for_an_hour or written or plain, output)


@lru_cache(maxsize=4096)
def _listed(model: str, day: date) -> list[Any] | None:
    """genai-prices takes half a millisecond to price a request, and a user's logs hold a great many."""
    from genai_prices import Usage, calc_price

    name, noon = makers_name(model), datetime(day.year, day.month, day.day, 12, tzinfo=UTC)
    try:
        found = calc_price(Usage(input_tokens=1000), name, genai_request_timestamp=noon)
    except LookupError:
        return None
    return [getattr(found.model_price, field, None) for field in _FIELDS] if found.input_price else None


def _rate(price: Any, prompt_tokens: int) -> float:
    """Above a tier's start, all of a request is dearer, and not only the excess."""
    if hasattr(price, "tiers"):
        reached = [tier for tier in price.tiers if prompt_tokens > tier.start]
        price = max(reached, key=lambda tier: tier.start).price if reached else price.base
    return float(price or 0) / 1_000_000
