"""The run as the agent made it, with its own window and its own compactions. A saving is measured against this.

A log lacks some of what was sent, such as the tools, and the model's tokenizer is not ours. So where the log records
usage, that gives the terms on which the agent's requests and a strategy's are both priced: how much was unseen, how
many of the model's tokens there are to one of ours, when the agent compacted, and when the cache had been lost.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .._agents.log import Charge
from .._providers.prices import USUAL, Rates, Tokens, rates

_SHORTENED = 0.8  # A prompt falls a little when old thinking is left out. Below this share, the agent compacted.
_COLD = 0.5  # A request that read less than this share of the one before had lost the cache.
_LEAST_GROWTH = 2000  # Tokens. Less than this says nothing of a tokenizer.
_SCALES = (0.5, 2.0)


class Cost(NamedTuple):
    """The price of some input."""

    plain_tokens: float = 0.0
    """The price in plain tokens, at the usual ratios between a cached token and a plain one."""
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
        self, whole: Sequence[RequestSize], charges: Sequence[Charge | None], model: str | None, factor: float
    ) -> None:
        self._whole, self.charges, self._model = whole, charges, model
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
        self._new_tokens_are = _kind_of_new_tokens([paid.charge for paid in self._paid.values()])

    @property
    def has_usage(self) -> bool:
        """Whether the log says what any of these requests used."""
        return bool(self._paid)

    def tokens(self, counted: int) -> int:
        """What the provider would have reported for a request of this count."""
        return self.unseen + round(self.scale * counted)

    def price(self, at: int, size: RequestSize) -> Cost:
        """What it would have cost to send a view of this size in the place of a request."""
        cached = self.unseen if size.unchanged is None else self.tokens(size.unchanged)
        return self._price(at, self.tokens(size.counted), cached)

    def estimated(self) -> list[Cost]:
        """What each of the agent's own requests comes to on the same terms."""
        costs, removed = [], 0
        for at, size in enumerate(self._whole):
            tokens = self.tokens(size.counted)
            cached = self.unseen if size.unchanged is None else self.tokens(size.unchanged) - removed
            if at in self.compactions:
                reported = self._paid[at].charge.tokens
                removed, cached = tokens - reported.input, reported.read
            costs.append(self._price(at, tokens - removed, cached))
        return costs

    def reported(self) -> list[Cost]:
        """What the input of each request really cost."""
        return [
            _cost(charge.tokens._replace(output=0), _rates(charge, charge.tokens.input)) if charge else Cost()
            for charge in self.charges
        ]

    def _price(self, at: int, tokens: int, cached: int) -> Cost:
        charge = self.charges[at]
        if self.has_usage and charge is None:  # No request was made, as for a reply that the harness wrote.
            return Cost()
        if charge and at in self.cold:
            cached = charge.tokens.read if at == next(iter(self._paid)) else min(cached, charge.tokens.read)
        cached = min(cached, tokens)
        billed = Tokens(read=cached, **{self._new_tokens_are: tokens - cached})
        return _cost(billed, _rates(charge, tokens) if charge else rates(self._model, None, tokens))


def _cost(tokens: Tokens, known: Rates | None) -> Cost:
    return Cost(USUAL.of(tokens), known.of(tokens) if known else None)


def _rates(charge: Charge, prompt_tokens: int) -> Rates | None:
    """The model's list prices, or else those at which the request comes to what the agent says it cost."""
    listed = rates(charge.model, charge.time, prompt_tokens)
    if listed or not charge.stated_dollars:
        return listed
    unit = charge.stated_dollars / USUAL.of(charge.tokens)
    return Rates(*(unit * rate for rate in USUAL))


def _kind_of_new_tokens(charges: Sequence[Charge]) -> str:
    """How this agent mostly paid for what was not in the cache."""
    kinds = ("written", "written_for_an_hour", "plain")
    return max(kinds, key=lambda kind: sum(getattr(charge.tokens, kind) for charge in charges))
