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
from ..._core.history import History
from ..._core.owner import Owner
from ..._core.report import Receipt, Report
from ..._formats.usage import Reported
from ..._providers import prices
from ..._settings.groups import TimingSettings
from ..._stores.base import Storage
from ..archive.records import Record
from ..calibration import Anchor, is_believable, steepness
from ..prepared import Prepared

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

# What an agent is taken to keep when it compacts, as a share of its limit. In real logs the median is a little more,
# and writing the summary is not charged to it, so a saving errs low.
_KEPT_SHARE = 0.05


class Billing(NamedTuple):
    """What a request's saving depends on, beside its view."""

    is_billed: bool = True
    """Whether the provider charges for the request. A refusal is free, and so is a count."""
    had_cache: bool = False
    """The provider says that it read some of the request from its cache."""
    own_limit: int | None = None
    """The size at which the agent would have had to compact without ctxfold, if that is known."""
    run: str = ""


class Input(NamedTuple):
    """The input of one call to a model."""

    tokens: int
    cached: int
    """How many of the tokens are in the cache, unless that has expired."""


class Outline(NamedTuple):
    """All that the figures need of a request. It holds no text, so it can wait for a long reply."""

    report: Report
    receipt: Receipt
    sent: Input
    sizes: Sequence[int]
    """The history's size at each request so far, or nothing if the view is the very request that the agent made."""

    @classmethod
    def of(cls, prepared: Prepared) -> "Outline":
        view, receipt, history, edits, _ = prepared
        freed = sum(layer.tokens_freed for layer in view.report.layers)
        sent = _with_view(history, edits, receipt.fixed, receipt.counted, freed)
        return cls(view.report, receipt, sent, _sizes_asked_at(history) if edits else ())

    def calls_by_itself(self, limit: float) -> list[Input]:
        """The calls that the agent would have made without ctxfold."""
        return _by_itself(self.sizes, self.receipt.fixed, limit) if self.sizes else [self.sent]


class _Waiting(NamedTuple):
    outline: Outline
    reported: Reported | None
    shadow: bool
    billing: Billing
    time: float


class Tally:
    """Counts requests. They wait in memory until `save`, so that none is held up by the store or by prices."""

    def __init__(self, settings: TimingSettings, store: Storage) -> None:
        self._settings, self._store = settings, store
        self._waiting: list[_Waiting] = []
        self._unsaved: dict[tuple[Owner, str], Json] = {}
        # By conversation alone. A new credential makes a new scope, while the provider's cache lives on.
        self._last_billed: Cache[float] = Cache(_CONVERSATIONS)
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
        report, receipt = outline.report, outline.receipt
        sent = receipt.whole if shadow else receipt.counted
        scale = steepness(receipt.counted, report.tokens_after)
        record: Json = {}
        if reported and is_believable(receipt._replace(counted=sent), reported):
            scale = steepness(sent, reported.tokens)
            if not shadow:
                lasting = {name: value for name, value in receipt._asdict().items() if name not in _OF_THIS_PROCESS}
                record["usage"] = {**lasting, "reported": reported.tokens}
        record |= {
            "requests": 1,
            "shadowed": int(shadow),
            "compactions": int(report.compacted),
            "tokens_before": round(scale * receipt.whole),
            "tokens_after": round(scale * receipt.counted),
            "size": round(scale * sent),
        }
        return record | self._savings(outline, billing, scale, now)

    def _savings(self, outline: Outline, billing: Billing, scale: float, now: float) -> Json:
        receipt = outline.receipt
        ours: list[prices.Tokens] = []
        theirs: list[prices.Tokens] = []
        if billing.is_billed:
            is_warm = self._was_used_lately(receipt.owner, now) or billing.had_cache
            by_itself = outline.calls_by_itself((billing.own_limit or math.inf) / scale)
            ours, theirs = _billed([outline.sent], scale, is_warm), _billed(by_itself, scale, is_warm)
        if summary := outline.report.summary:
            ours.append(prices.Tokens(plain=summary.input_tokens, output=summary.output_tokens))

        relative = prices.USUAL._replace(read=self._settings.cache_read, written=self._settings.cache_write)
        paid, would_pay = sum(map(relative.of, ours)), sum(map(relative.of, theirs))
        figures: Json = {"saved": round(would_pay - paid), "baseline": round(would_pay)}
        figures["without_limit"] = int(billing.own_limit is None and receipt.whole != receipt.counted)
        dollars, own_dollars = _dollars(ours, receipt.model), _dollars(theirs, receipt.model)
        if dollars is None or own_dollars is None:
            return figures | {"saved_unpriced": figures["saved"]}
        return figures | {"dollars_saved": own_dollars - dollars, "dollars_baseline": own_dollars}

    def _was_used_lately(self, owner: Owner, now: float) -> bool:
        """Whether the provider's cache should still hold a conversation. Also records the time of this use."""
        last = self._last_billed.get(owner.conversation)
        self._last_billed.put(owner.conversation, now)
        if last is None:
            with suppress(StoreError):
                last = max((record["time"] for record in self.records(owner)), default=None)
        return last is not None and now - last <= self._settings.cache_ttl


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


# The input that a request is billed for with ctxfold, and what the agent would have been billed for by itself.
#
# Both are estimates by one rule: what the request before had is read from the cache, and the rest is written to it. By
# itself the agent sends its whole history until that reaches its limit, and then compacts. All this follows from the
# history and its edits, so a restart or a new credential changes none of it. Sizes are in the counter's units.


def _sizes_asked_at(history: History) -> list[int]:
    """The size of a history at each request so far, this one included."""
    return [history.totals[length].tokens for length in (*_earlier_requests(history), len(history.messages))]


def _by_itself(sizes: Sequence[int], fixed: int, limit: float) -> list[Input]:
    """The calls that the agent would have made for the last request. If it had to compact, one is for its summary."""
    dropped, before, calls = 0, fixed, []
    for history_size in sizes:
        size = fixed + history_size - dropped
        calls = [Input(size, before)]
        if size > limit:
            kept = min(size, fixed + round(_KEPT_SHARE * limit))
            read = min(size, round(limit))
            calls = [Input(read, min(read, before)), Input(kept, fixed)]
            dropped, size = dropped + size - kept, kept
        before = size
    return calls


def _with_view(history: History, edits: Edits, fixed: int, view: int, freed: int) -> Input:
    """The call with the view. `freed` is what this request's own edits took out."""
    before = max(_earlier_requests(history), default=0)
    if not before or any(edit.at < before < edit.since for edit in edits):
        return Input(view, fixed)
    added = history.totals[-1].tokens - history.totals[before].tokens - freed
    return Input(view, max(fixed, view - max(0, added)))


def _earlier_requests(history: History) -> list[int]:
    """How long the history was each time that the model was asked for a reply."""
    return [step.start for step in history.steps if step.start and history.messages[step.start].role == "assistant"]
