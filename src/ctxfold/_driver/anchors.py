"""Anchoring the count on what the provider reports."""

from collections.abc import Callable
from typing import NamedTuple

from .._core.history import History
from .._engine.draft import Calibration, Draft, Terms
from .._stores.base import Owner
from .cache import Cache

_STEEPEST = 1.7  # No tokenizer is this much dearer. What is reported beyond it is content that we were not shown.
_MOST_HIDDEN = 30_000
_TRUNCATED = 0.5  # Some servers drop the front of a long prompt, and report what is left.


class Measured(NamedTuple):
    """Which view a usage figure belongs to, and what we made of it. It is stored, so a new field needs a default."""

    owner: Owner
    model: str | None
    link: str
    length: int
    edits: int
    fixed: int
    counted: int
    bytes: int
    whole: int
    """What we make of the history without its edits."""


Anchor = tuple[Measured, int]


class Anchors:
    """The latest trusted report for each conversation."""

    def __init__(self) -> None:
        self._reports: Cache[Anchor | tuple[()]] = Cache(10_000)
        self.stored: Callable[[Owner, str | None, History], Anchor | None] | None = None
        """Finds a report that an earlier process was given. It is asked once for a conversation."""

    def observe(self, measured: Measured, reported: int) -> bool:
        """Keep a report, unless it is too far from our own count to be about the same prompt."""
        if trusted := plausible(measured.counted, reported):
            self._reports.put((measured.owner, measured.model), (measured, reported))
        return trusted

    def calibration(self, owner: Owner, model: str | None, history: History, terms: Terms) -> Calibration:
        """A high report raises every later count. A low one is believed only for the very prefix that it measured."""
        if (anchor := self._reports.get((owner, model))) is None and self.stored:
            self._reports.put((owner, model), anchor := self.stored(owner, model, history) or ())
        if not anchor:
            return terms.calibration
        measured, reported = anchor
        if (scale := steepness(measured.counted, reported)) >= 1:
            return Calibration(scale, max(0, round(reported - scale * measured.counted)))
        fixed = sum(size.tokens for size in terms.fixed.values())
        same = history.chain[measured.length : measured.length + 1] == [measured.link] and fixed == measured.fixed
        return Calibration(1.0, 0, (measured.counted - reported) * same, measured.length, measured.edits)


def plausible(counted: int, reported: int) -> bool:
    """Whether a report can be about the prompt that we have counted."""
    return _TRUNCATED * counted <= reported <= _STEEPEST * counted + _MOST_HIDDEN


def steepness(counted: int, reported: int) -> float:
    """The provider's tokens for each of ours."""
    return min(reported / max(1, counted), _STEEPEST)


def measured(owner: Owner, model: str | None, draft: Draft) -> Measured:
    """What `observe` will need to know about a view."""
    history, fixed = draft.history, draft.fixed.tokens
    place = history.chain[-1], len(history.messages), hash(draft.edits)
    sizes = fixed + draft.used, draft.fixed.bytes + draft.size.bytes, fixed + history.totals[-1].tokens
    return Measured(owner, model, *place, fixed, *sizes)
