"""What each conversation has sent and saved, and its latest usage report."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import time
from typing import NamedTuple

from ..._core.cache import Cache
from ..._core.data import Json
from ..._core.edits import Edits
from ..._core.errors import StoreError
from ..._core.owner import Owner
from ..._core.report import Receipt
from ..._formats.usage import Reported
from ..._providers.prices import Tokens
from ..._providers.prompt_cache import CacheRules
from ..._stores.base import Storage
from ..archive.records import Record
from ..calibration import Anchor, is_believable, steepness
from .saving import Bills, DroppedSoFar, Outline, Scale, bills

FIGURES = (
    "requests",
    "shadowed",
    "compactions",
    "tokens_before",
    "tokens_after",
    "saved",
    "baseline",
    "dollars_saved",
    "dollars_baseline",
    "saved_unpriced",
    "without_limit",
    "look_ups",
)
_OF_THIS_PROCESS = ("owner", "edits", "expected")
_CONVERSATIONS = 100_000
_LEAST_GROWTH = 2000  # Tokens. Less than this says nothing of a tokenizer.


class Billing(NamedTuple):
    """What a request's saving depends on, beside its view."""

    is_billed: bool = True
    """Whether the provider charges for the request. A refusal is free, and so is a count."""
    own_limit: int | None = None
    """The size at which the agent would have had to compact without ctxfold, if that is known."""
    run: str = ""
    is_main: bool = True
    """Whether the request is a step of the agent itself, and not one on the side or of a sub-agent."""
    summary_is_cached: bool = True
    """Whether the agent's own request for a summary would have been read from the cache."""


class _Course(NamedTuple):
    """What a conversation's earlier requests have shown."""

    time: float | None = None
    """Of the last that was billed."""
    look_ups: frozenset[tuple[int, int]] = frozenset()
    """The number and the size of each that brought the result of a look-up. A hidden round's number is used again."""
    dropped: Sequence[DroppedSoFar] = ()
    outlasts_edits: bool = False
    """Whether the last compaction still read some of the provider's cache."""
    last: Scale | None = None
    counted_growth: int = 0
    reported_growth: float = 0

    def measured(self, counted: int, reported: int, before: int | None) -> "_Course":
        """With one more report. `before` is the count of the prompt that this one extends, if it does."""
        ours, theirs = self.counted_growth, self.reported_growth
        if self.last and self.last.counted == before and reported > self.last.reported:
            ours, theirs = ours + counted - self.last.counted, theirs + reported - self.last.reported
        # What leaves a view is history, which a tokenizer can count otherwise than it does the prompt and the tools.
        slope = steepness(ours, round(theirs)) if ours >= _LEAST_GROWTH else steepness(counted, reported)
        return self._replace(last=Scale(counted, reported, slope), counted_growth=ours, reported_growth=theirs)


class _Waiting(NamedTuple):
    outline: Outline
    reported: Reported | None
    shadow: bool
    billing: Billing
    time: float


class Tally:
    """Counts requests. They wait in memory until `save`, so that none is held up by the store or by prices."""

    def __init__(self, store: Storage) -> None:
        self._store = store
        self._waiting: list[_Waiting] = []
        self._unsaved: dict[tuple[Owner, str], Json] = {}
        # By conversation alone. A new credential makes a new scope, while the provider's cache lives on.
        self._courses: Cache[_Course] = Cache(_CONVERSATIONS)
        self.of_runs: dict[str, Json] = {}
        """The figures so far of each run that this process serves, with the `size` of the agent's latest view."""
        self._lock, self._saving = threading.Lock(), threading.Lock()

    def add(self, outline: Outline, reported: Reported | None, shadow: bool, billing: Billing) -> None:
        """Count a request. `reported` is the provider's count of what it was sent."""
        with self._lock:
            self._waiting.append(_Waiting(outline, reported, shadow, billing, time()))

    def save(self) -> None:
        """Store what has been counted since the last time. What cannot be stored is kept."""
        with self._saving:
            with self._lock:
                waiting, self._waiting = self._waiting, []
            for request in waiting:
                key = request.outline.receipt.owner, request.billing.run
                figures = self._figures(*request)
                self._unsaved[key] = _merged(self._unsaved.get(key, {}), figures)
                if run := request.billing.run:
                    shown = figures if request.billing.is_main else {name: figures.get(name, 0) for name in FIGURES}
                    self.of_runs[run] = _merged(self.of_runs.get(run, {}), shown)
            for (owner, run), record in list(self._unsaved.items()):
                stored = {**record, "time": round(time(), 3)}
                if run:
                    stored["run"] = run
                self._store.put(owner, {}, {Record.USAGE.key(os.urandom(8).hex()): stored})
                del self._unsaved[owner, run]

    def forget(self, owner: Owner) -> None:
        """Drop the unsaved figures of a scope or a conversation, once any that are being saved are in the store."""
        with self._saving, self._lock:
            self._waiting = [request for request in self._waiting if not owner.covers(request.outline.receipt.owner)]
            self._unsaved = {key: record for key, record in self._unsaved.items() if not owner.covers(key[0])}

    def stored_anchor(self, owner: Owner, model: str | None, edits: Callable[[], Edits]) -> Anchor | None:
        """The latest usage report that was saved for a conversation, whose stored edits `edits` gives."""
        records = [record for record in self.records(owner) if "usage" in record and record["usage"]["model"] == model]
        if not records:
            return None
        usage = dict(max(records, key=lambda record: record["time"])["usage"])
        reported = usage.pop("reported")
        edits_then = tuple(edit for edit in edits() if edit.since <= usage["length"])
        return Anchor(Receipt(owner=owner, edits=hash(edits_then), **usage), reported)

    def records(self, owner: Owner) -> list[Json]:
        """A conversation's stored figures. A record of an earlier release lacks some."""
        return self._store.starting(owner, Record.USAGE.key())

    def _figures(self, outline: Outline, reported: Reported | None, shadow: bool, billing: Billing, now: float) -> Json:
        report, receipt, course = outline.report, outline.receipt, self._course(outline.receipt.owner)
        sent = receipt.whole if shadow else receipt.counted
        factor = steepness(receipt.counted, report.tokens_after)
        scale, billed = Scale(sent, factor * sent, factor), None
        record: Json = {}
        if reported and is_believable(receipt._replace(counted=sent), reported):
            before = outline.sent.cached if outline.extends else None
            if shadow and outline.sizes[1:]:
                before = receipt.fixed + outline.sizes[-2]
            course = course.measured(sent, reported.tokens, before)
            scale, billed = course.last or scale, reported.billed
            if not shadow:
                lasting = {name: value for name, value in receipt._asdict().items() if name not in _OF_THIS_PROCESS}
                record["usage"] = {**lasting, "reported": reported.tokens}

        calls = Bills([], [])
        if billing.is_billed:
            if outline.look_up and not shadow:
                course = course._replace(look_ups=course.look_ups | {(len(outline.sizes) - 1, outline.sizes[-1])})
                record["look_ups"] = 1
            else:
                outline = outline._replace(look_up=0)
            limit = scale.in_our_units(billing.own_limit or math.inf)
            by_itself, dropped = outline.by_itself(limit, course.look_ups, billing.summary_is_cached, course.dropped)
            idle = course.time and now - course.time
            calls = bills(outline, by_itself, scale, billed, idle, shadow, course.outlasts_edits)
            if billed and report.compacted and not (shadow or outline.extends):
                course = course._replace(outlasts_edits=billed.read > 0)
            self._courses.put(receipt.owner.conversation, course._replace(time=now, dropped=dropped))
            if "look_ups" in record:
                record["looked_up_at"] = sorted(map(list, course.look_ups))
        if summary := report.summary:
            calls.ours.append(Tokens(plain=summary.input_tokens, output=summary.output_tokens))
        return record | {
            "requests": 1,
            "shadowed": int(shadow),
            "compactions": int(report.compacted),
            "tokens_before": scale.tokens(receipt.whole),
            "tokens_after": scale.tokens(receipt.counted),
            "size": scale.tokens(sent),
            "without_limit": int(billing.own_limit is None and receipt.whole != receipt.counted),
            **_priced(calls, outline.cache),
        }

    def _course(self, owner: Owner) -> _Course:
        """A conversation's course, of which the store knows the time and the look-ups after a restart."""
        if known := self._courses.get(owner.conversation):
            return known
        records: list[Json] = []
        with suppress(StoreError):
            records = self.records(owner)
        look_ups = frozenset((number, size) for record in records for number, size in record.get("looked_up_at", ()))
        return _Course(max((record["time"] for record in records), default=None), look_ups)


def _priced(calls: Bills, cache: CacheRules) -> Json:
    paid, would_pay = (sum(map(cache.cost, side)) for side in calls)
    figures: Json = {"saved": round(would_pay - paid), "baseline": round(would_pay)}
    dollars, own_dollars = (_dollars(side, cache) for side in calls)
    if dollars is None or own_dollars is None:
        return figures | {"saved_unpriced": figures["saved"]}
    return figures | {"dollars_saved": own_dollars - dollars, "dollars_baseline": own_dollars}


def _dollars(calls: Sequence[Tokens], cache: CacheRules) -> float | None:
    each = [cache.dollars(tokens) for tokens in calls]
    return None if None in each else sum(filter(None, each))


def _merged(earlier: Json, later: Json) -> Json:
    return earlier | later | {name: earlier.get(name, 0) + later.get(name, 0) for name in FIGURES}
