"""What each conversation has sent and saved. The figures are store records whose keys start with "u".

They hold its latest usage report too. Without that a restart would change the count, and so start a compaction.
"""

from secrets import token_hex
from time import time

from .._core.config import Config
from .._core.data import Json
from .._core.history import History
from .._core.report import View
from .._driver.anchors import Anchor, Measured, plausible, steepness
from .._driver.cache import Cache
from .._driver.driver import Driver
from .._stores.base import Owner, Store
from .options import SCOPES

FIGURES = ("requests", "shadowed", "compactions", "tokens_before", "tokens_after", "saved")
_OF_THIS_PROCESS = ("owner", "edits")


class Tally:
    """Adds figures up in memory, so that no request waits for the store on their account."""

    def __init__(self, config: Config, shadow: bool) -> None:
        self._config, self._shadow = config, shadow
        self._unsaved: dict[Owner, Json] = {}
        self._last: Cache[tuple[float, int]] = Cache(10_000)

    def add(self, view: View, reported: int | None) -> None:
        """Count a request. `reported` is the provider's count of what it was sent."""
        report, measured = view.report, view._measured
        sent = measured.whole if self._shadow else measured.counted
        trusted = reported if reported and plausible(sent, reported) else None
        scale = steepness(sent, trusted) if trusted else steepness(measured.counted, report.tokens_after)
        summary = report.summary.input_tokens + report.summary.output_tokens if report.summary else 0
        tokens = (scale * measured.whole, scale * measured.counted, scale * self._saved(view) - summary)
        record: Json = dict(zip(FIGURES, map(round, (1, self._shadow, report.compacted, *tokens)), strict=True))
        if trusted and not self._shadow:
            known = {name: value for name, value in measured._asdict().items() if name not in _OF_THIS_PROCESS}
            record["usage"] = {**known, "reported": trusted}
        self._unsaved[measured.owner] = _merged(self._unsaved.get(measured.owner, {}), record)

    def take(self) -> dict[Owner, Json]:
        """What has been counted since the last time."""
        taken, self._unsaved = self._unsaved, {}
        return taken

    def put_back(self, taken: dict[Owner, Json]) -> None:
        """Keep figures that could not be stored, for the next time."""
        for owner, record in taken.items():
            self._unsaved[owner] = _merged(record, self._unsaved.get(owner, {}))

    def _saved(self, view: View) -> float:
        """The price of the history less that of its view, in plain input tokens, if both were cached as they grew."""
        config, report = self._config, view.report
        measured: Measured = view._measured
        # A request that makes no edits saves only by those of an earlier one, which another process may have served.
        assumed = 0 if any(layer.edits for layer in report.layers) else measured.whole
        then, cached = self._last.get(measured.owner) or (time(), assumed)
        self._last.put(measured.owner, (time(), measured.whole))
        removed = measured.whole - measured.counted
        if not cached or time() - then > config.cache_ttl:
            unwritten = removed
        elif report.compacted:  # All of the view after the system prompt is written anew.
            unwritten = max(0, measured.whole - cached) - (measured.counted - measured.fixed)
        else:
            unwritten = min(removed, sum(layer.tokens_freed for layer in report.layers))
        return config.cache_read * removed + (config.cache_write - config.cache_read) * unwritten


def save(store: Store, taken: dict[Owner, Json]) -> None:
    """Store figures, and remove from `taken` those that are stored."""
    for owner in list(taken):
        store.put(owner, {}, {f"u{token_hex(8)}": {**taken[owner], "time": round(time(), 3)}})
        del taken[owner]


def stored_anchor(driver: Driver, owner: Owner, model: str | None, history: History) -> Anchor | None:
    """The latest usage report that was saved for a conversation."""
    records = [r for r in driver.store.starting(owner, "u") if "usage" in r and r["usage"]["model"] == model]
    if not records:
        return None
    usage = dict(max(records, key=lambda record: record["time"])["usage"])
    reported = usage.pop("reported")
    edits = tuple(edit for edit in driver.archive.edits(owner, history)[0] if edit.since <= usage["length"])
    return Measured(owner=owner, edits=hash(edits), **usage), reported


def _merged(earlier: Json, later: Json) -> Json:
    return earlier | later | {name: earlier.get(name, 0) + later.get(name, 0) for name in FIGURES}


def totals(store: Store) -> list[Json]:
    """Each conversation's figures, the most recently used first."""
    rows = []
    for owner in store.owners():
        if owner.scope.startswith(SCOPES) and (records := store.starting(owner, "u")):
            sums = {name: sum(record.get(name, 0) for record in records) for name in FIGURES}
            rows.append({**owner._asdict(), **sums, "last_used": round(max(record["time"] for record in records))})
    return sorted(rows, key=lambda row: -row["last_used"])
