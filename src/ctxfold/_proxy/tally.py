"""What each conversation has sent and saved. The figures are store records whose keys start with "u"."""

from collections import Counter, defaultdict
from secrets import token_hex
from time import time

from .._core.config import Config
from .._core.data import Json
from .._core.report import View
from .._stores.base import Owner, Store
from .options import SCOPES

FIGURES = ("requests", "shadowed", "compactions", "tokens_before", "tokens_after", "saved")


def figures(view: View, config: Config, shadowed: bool) -> dict[str, int]:
    """One request's figures. `saved` is in plain input tokens, against a history that would all have been cached."""
    report = view.report
    rewritten = report.tokens_after - view._measured.fixed if report.compacted else 0
    saved = config.cache_read * (report.tokens_before - report.tokens_after)
    saved -= (config.cache_write - config.cache_read) * rewritten
    saved -= report.summary.input_tokens + report.summary.output_tokens if report.summary else 0
    values = (1, shadowed, report.compacted, report.tokens_before, report.tokens_after, round(saved))
    return dict(zip(FIGURES, map(int, values), strict=True))


class Tally:
    """Adds figures up in memory, so that no request waits for the store on their account."""

    def __init__(self) -> None:
        self._unsaved: defaultdict[Owner, Counter[str]] = defaultdict(Counter)

    def add(self, owner: Owner, more: dict[str, int]) -> None:
        """Count a request."""
        self._unsaved[owner].update(more)

    def take(self) -> dict[Owner, Counter[str]]:
        """What has been counted since the last time."""
        taken, self._unsaved = self._unsaved, defaultdict(Counter)
        return taken


def save(store: Store, taken: dict[Owner, Counter[str]]) -> None:
    """Store figures, and remove from `taken` those that are stored."""
    for owner in list(taken):
        store.put(owner, {}, {f"u{token_hex(8)}": {**taken[owner], "time": round(time())}})
        del taken[owner]


def totals(store: Store) -> list[Json]:
    """Each conversation's figures, the most recently used first."""
    rows = []
    for owner in store.owners():
        if owner.scope.startswith(SCOPES) and (records := store.starting(owner, "u")):
            sums = {name: sum(record.get(name, 0) for record in records) for name in FIGURES}
            rows.append({**owner._asdict(), **sums, "last_used": max(record["time"] for record in records)})
    return sorted(rows, key=lambda row: -row["last_used"])
