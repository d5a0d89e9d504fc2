"""The run as the agent made it, with its own window and its own compactions. A saving is measured against this.

A log lacks some of what was sent, such as the tools, and the model's tokenizer is not ours. So where the log records
usage, that gives the terms on which the agent's requests and a strategy's are both priced: how much was unseen, how
many of the model's tokens there are to one of ours, when the agent compacted, and when the cache had been lost.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from .._agents.log import Charge
from .._providers.prices import Tokens
from .._providers.prompt_cache import CacheRules

_SHORTENED = 0.8  # A prompt falls a little when old thinking is left out. Below this share, the agent compacted.
_COLD = 0.5  # A request that read less than this share of the one before had lost the cache.
_LEAST_GROWTH = 2000  # Tokens. Less than this says nothing of a tokenizer.
_SCALES = (0.5, 2.0)


class Cost(NamedTuple):
    """The price of some input."""

    plain_tokens: float = 0.0
    """The price in plain input tokens."""
    dollars: float | None = 0.0

    def plus(self, other: "Cost") -> "Cost":
        """The sum. Its dollars are known only if both parts' are."""
        if self.dollars is None or other.dollars is None:
            return Cost(self.plain_tokens + other.plain_tokens, None)
        return Cost(self.plain_tokens + other.plain_tokens, self.dollars + other.dollars)

    def share_saved(self, baseline: "Cost") -> float | None:
        """How much less than the baseline this is. A loss is negative."""
        if self.dollars is not None and baseline.dollars:
            return 1 - self.dollars / baseline.dollars
        return 1 - self.plain_tokens / baseline.plain_tokens if baseline.plain_tokens else None

    def dollars_saved(self, baseline: "Cost") -> float | None:
        """How many dollars less than the baseline this is."""
        return None if self.dollars is None or baseline.dollars is None else baseline.dollars - self.dollars


class RequestSize(NamedTuple):
    """A request, by our count."""

    counted: int
    unchanged: int | None
    """How much of its start was in the request before. None for the first, or if the system prompt changed."""


class _Paid(NamedTuple):
    counted: int
    charge: Charge


class AsRecorded:
    """`whole` has the size of each request if nothing were compacted, and `charges` what the log says of each."""

    def __init__(
        self, whole: Sequence[RequestSize], charges: Sequence[Charge | None], cache: CacheRules, factor: float
    ) -> None:
        self._whole, self.charges = whole, charges
        self._paid = {at: _Paid(whole[at].counted, charge) for at, charge in enumerate(charges) if charge}
        self.compactions: set[int] = set()
        """The requests before which the agent had compacted."""
        self.cold = set(list(self._paid)[:1])
        """The first request, and those that found the cache lost."""
        counted = reported = 0
        for (_, before), (at, after) in pairwise(self._paid.items()):
            if after.charge.tokens.input < _SHORTENED * before.charge.tokens.input:
                self.compactions.add(at)
                continue
            if after.charge.tokens.read < _COLD * before.charge.tokens.input:
                self.cold.add(at)
            counted += after.counted - before.counted
            reported += after.charge.tokens.input - before.charge.tokens.input

        self.scale = factor
        if counted >= _LEAST_GROWTH:
            self.scale = min(max(reported / counted, _SCALES[0]), _SCALES[1])
        self.unseen = 0
        if first := next(iter(self._paid.values()), None):
            self.unseen = max(0, round(first.charge.tokens.input - self.scale * first.counted))
        usage = [paid.charge.tokens for paid in self._paid.values()]
        shortest = min((tokens for tokens in usage if tokens.read), key=lambda tokens: tokens.read, default=Tokens())
        self.cache = cache.corrected(shortest).corrected(Tokens(*map(sum, zip(*usage, strict=True))))
        """The provider's cache, as the whole of the usage shows it."""

    @property
    def has_usage(self) -> bool:
        """Whether the log says what any of these requests used."""
        return bool(self._paid)

    def tokens(self, counted: int) -> int:
        """What the provider would have reported for a request of this count."""
        return self.unseen + round(self.scale * counted)

    def billed(self, at: int, size: RequestSize) -> Tokens:
        """How a view of this size would have been billed in the place of a request."""
        cached = self.unseen if size.unchanged is None else self.tokens(size.unchanged)
        return self._billed(at, self.tokens(size.counted), cached)

    def price(self, at: int, size: RequestSize) -> Cost:
        """What it would have cost to send a view of this size in the place of a request."""
        return self.cost(at, self.billed(at, size))

    def cost(self, at: int, tokens: Tokens) -> Cost:
        """The price of some tokens at a request's list prices, or else at those that the agent says it paid."""
        charge = self.charges[at]
        if charge is None:  # In a log with usage no request was made, as for a reply that the harness wrote.
            return Cost() if self.has_usage else Cost(self.cache.cost(tokens), self.cache.dollars(tokens))
        cache = replace(self.cache, model=charge.model)
        plain, dollars = cache.cost(tokens, charge.time), cache.dollars(tokens, charge.time)
        if dollars is None and charge.stated_dollars:
            dollars = plain * charge.stated_dollars / cache.cost(charge.tokens)
        return Cost(plain, dollars)

    def estimated(self) -> list[Cost]:
        """What each of the agent's own requests comes to on the same terms."""
        costs, removed = [], 0
        for at, size in enumerate(self._whole):
            tokens = self.tokens(size.counted)
            cached = self.unseen if size.unchanged is None else self.tokens(size.unchanged) - removed
            if at in self.compactions:
                reported = self._paid[at].charge.tokens
                removed, cached = tokens - reported.input, reported.read
            costs.append(self.cost(at, self._billed(at, tokens - removed, cached)))
        return costs

    def reported(self) -> list[Cost]:
        """What the input of each request really cost."""
        charges = enumerate(self.charges)
        return [self.cost(at, charge.tokens._replace(output=0)) if charge else Cost() for at, charge in charges]

    def _billed(self, at: int, tokens: int, cached: int) -> Tokens:
        if at in self.cold:
            read = self._paid[at].charge.tokens.read
            cached = read if at == next(iter(self._paid)) else min(cached, read)
        return self.cache.billed(tokens, cached)
