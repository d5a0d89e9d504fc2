"""What each conversation has sent and saved, and its latest usage report."""

import math
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from time import time
from typing import NamedTuple

from ..._core.cache import Cache
from ..._core.data import Json
from ..._core.errors import StoreError
from ..._core.history import History
from ..._core.owner import Owner
from ..._core.report import View
from ..._formats.usage import Reported
from ..._providers import prices
from ..._settings.groups import TimingSettings
from ..._stores.base import Store
from ..archive.archive import Archive
from ..archive.records import Record
from ..calibration import Anchor, Measured, steepness
from ..lookup.reach import Reach
from . import baseline
from .baseline import Input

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
)
_OF_THIS_PROCESS = ("owner", "edits", "expected")
_CONVERSATIONS = 100_000


class Billing(NamedTuple):
    """What a request's saving depends on, beside its view."""

    is_billed: bool = True
    """A refusal is free, and so is a count."""
    had_cache: bool = False
    """The provider says that it read some of the request from its cache."""
    own_limit: int | None = None
    """The size at which the agent would have had to compact without ctxfold, if that is known."""
    run: str = ""


class _Waiting(NamedTuple):
    view: View
    reported: Reported | None
    shadow: bool
    billing: Billing
    time: float


class Tally:
    """Requests wait in memory until `save`, so that none is held up by the store or by prices."""

    def __init__(self, settings: TimingSettings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._waiting: list[_Waiting] = []
        self._unsaved: dict[tuple[Owner, str], Json] = {}
        # By conversation alone. A new credential makes a new scope, while the provider's cache lives on.
        self._last_billed: Cache[float] = Cache(_CONVERSATIONS)
        self._lock, self._saving = threading.Lock(), threading.Lock()

    def add(self, view: View, reported: Reported | None, shadow: bool, billing: Billing) -> None:
        """Count a request. `reported` is the provider's count of what it was sent."""
        with self._lock:
            self._waiting.append(_Waiting(view, reported, shadow, billing, time()))

    def save(self) -> None:
        """Store what has been counted since the last time. What cannot be stored is kept."""
        with self._saving:
            with self._lock:
                waiting, self._waiting = self._waiting, []
            for request in waiting:
                key = request.view._measured.owner, request.billing.run
                self._unsaved[key] = _merged(self._unsaved.get(key, {}), self._figures(*request))
            for (owner, run), record in list(self._unsaved.items()):
                stored = {**record, "time": round(time(), 3)}
                if run:
                    stored["run"] = run
                self._store.put(owner, {}, {Record.USAGE.key(os.urandom(8).hex()): stored})
                del self._unsaved[owner, run]

    def forget(self, owner: Owner) -> None:
        """Drop the unsaved figures of a scope or a conversation, once any that are being saved are in the store."""
        with self._saving, self._lock:
            self._waiting = [request for request in self._waiting if not owner.covers(request.view._measured.owner)]
            self._unsaved = {key: record for key, record in self._unsaved.items() if not owner.covers(key[0])}

    def stored_anchor(self, owner: Owner, model: str | None, history: History, archive: Archive) -> Anchor | None:
        """The latest usage report that was saved for a conversation."""
        records = [record for record in self.records(owner) if "usage" in record and record["usage"]["model"] == model]
        if not records:
            return None
        usage = dict(max(records, key=lambda record: record["time"])["usage"])
        reported = usage.pop("reported")
        edits_then = tuple(edit for edit in archive.find(owner, history).edits if edit.since <= usage["length"])
        return Anchor(Measured(owner=owner, edits=hash(edits_then), **usage), reported)

    def records(self, owner: Owner) -> list[Json]:
        """A conversation's stored figures. One of an earlier release lacks some."""
        return self._store.starting(owner, Record.USAGE.key())

    def _figures(self, view: View, reported: Reported | None, shadow: bool, billing: Billing, now: float) -> Json:
        report = view.report
        measured: Measured = view._measured
        sent = measured.whole if shadow else measured.counted
        scale = steepness(measured.counted, report.tokens_after)
        record: Json = {}
        if reported and measured._replace(counted=sent).believes(reported):
            scale = steepness(sent, reported.tokens)
            if not shadow:
                lasting = {name: value for name, value in measured._asdict().items() if name not in _OF_THIS_PROCESS}
                record["usage"] = {**lasting, "reported": reported.tokens}
        record |= {
            "requests": 1,
            "shadowed": int(shadow),
            "compactions": int(report.compacted),
            "tokens_before": round(scale * measured.whole),
            "tokens_after": round(scale * measured.counted),
            "size": round(scale * sent),
        }
        return record | self._savings(view, billing, scale, now)

    def _savings(self, view: View, billing: Billing, scale: float, now: float) -> Json:
        measured: Measured = view._measured
        ours: list[prices.Tokens] = []
        theirs: list[prices.Tokens] = []
        if billing.is_billed:
            is_warm = self._was_used_lately(measured.owner, now) or billing.had_cache
            with_ctxfold, by_itself = _inputs(view, (billing.own_limit or math.inf) / scale)
            ours, theirs = _billed(with_ctxfold, scale, is_warm), _billed(by_itself, scale, is_warm)
        if summary := view.report.summary:
            ours.append(prices.Tokens(plain=summary.input_tokens, output=summary.output_tokens))

        relative = prices.USUAL._replace(read=self._settings.cache_read, written=self._settings.cache_write)
        paid, would_pay = sum(map(relative.of, ours)), sum(map(relative.of, theirs))
        figures: Json = {"saved": round(would_pay - paid), "baseline": round(would_pay)}
        figures["without_limit"] = int(billing.own_limit is None and measured.whole != measured.counted)
        dollars, own_dollars = _dollars(ours, measured.model), _dollars(theirs, measured.model)
        if dollars is None or own_dollars is None:
            return figures | {"saved_unpriced": figures["saved"]}
        return figures | {"dollars_saved": own_dollars - dollars, "dollars_baseline": own_dollars}

    def _was_used_lately(self, owner: Owner, now: float) -> bool:
        """Whether the provider's cache should still hold a conversation. It also notes this use."""
        last = self._last_billed.get(owner.conversation)
        self._last_billed.put(owner.conversation, now)
        if last is None:
            with suppress(StoreError):
                last = max((record["time"] for record in self.records(owner)), default=None)
        return last is not None and now - last <= self._settings.cache_ttl


def _inputs(view: View, limit: float) -> tuple[list[Input], list[Input]]:
    """The calls with ctxfold, and those without."""
    measured: Measured = view._measured
    reach: Reach = view._reach
    freed = sum(layer.tokens_freed for layer in view.report.layers)
    sent = [baseline.with_view(reach.history, reach.edits, measured.fixed, measured.counted, freed)]
    if not reach.edits:  # It is the very request that the agent made.
        return sent, sent
    return sent, baseline.by_itself(reach.history, measured.fixed, limit)


def _billed(calls: Sequence[Input], scale: float, is_warm: bool) -> list[prices.Tokens]:
    billed = []
    for tokens, cached in calls:
        read = cached if is_warm else 0
        billed.append(prices.Tokens(read=round(scale * read), written=round(scale * (tokens - read))))
    return billed


def _dollars(calls: Sequence[prices.Tokens], model: str | None) -> float | None:
    total = 0.0
    for tokens in calls:
        rates = prices.rates(model, None, tokens.input)
        if rates is None:
            return None
        total += rates.of(tokens)
    return total


def _merged(earlier: Json, later: Json) -> Json:
    return earlier | later | {name: earlier.get(name, 0) + later.get(name, 0) for name in FIGURES}
