"""What is known of a conversation's place in the provider's cache: when it was last used, and how that was billed."""

import os
from contextlib import suppress
from dataclasses import dataclass

from .._core.errors import StoreError
from .._core.history import History
from .._core.owner import Owner
from .._providers.prices import Tokens
from .._providers.prompt_cache import CacheRules
from .._stores.base import Storage
from .archive.records import Record


@dataclass(slots=True)
class CacheUse:
    """The latest request of a conversation."""

    time: float | None = None
    idle: float = 0
    """The seconds before it in which there was none."""
    _rules: tuple[CacheRules, CacheRules] | None = None
    """As the request has them, and as the provider's reports have corrected them."""

    def rules(self, asked: CacheRules) -> CacheRules:
        """The rules for a new request. Corrections hold for as long as the requests ask for the same."""
        known = self._rules
        if known is None or known[0] != asked:
            self._rules = known = asked, asked
        return known[1]

    def observe(self, billed: Tokens) -> None:
        """Correct the rules by how the latest request was billed."""
        if known := self._rules:
            self._rules = known[0], known[1].corrected(billed, self.idle)


def store_use(store: Storage, owner: Owner, history: History, now: float) -> None:
    """Note when a request was made, for a service that stores no figures. Without the note the time is just unknown."""
    with suppress(StoreError):
        record = {"time": round(now, 3), "length": len(history.messages)}
        store.put(owner, {}, {Record.USAGE.key(os.urandom(8).hex()): record})


def last_stored_use(store: Storage, owner: Owner, history: History) -> float:
    """When a conversation last had a request, by the store. 0 if that does not tell."""
    with suppress(StoreError):
        if latest := max(store.starting(owner, Record.USAGE.key()), key=lambda record: record["time"], default=None):
            length = len(history.messages)
            since = history.steps_between(latest.get("usage", latest).get("length", length), length)
            # With more replies than the one to that request, the agent has gone on without us.
            if sum(history.messages[step.start].role == "assistant" for step in since) <= 1:
                return float(latest["time"])
    return 0
