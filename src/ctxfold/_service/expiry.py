"""Expiry in a store that several proxies share. Each notes its own limit in whatever it stores, and all honour that."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, cast

from .._core.data import Json
from .._core.owner import Owner
from .._stores.base import Storage, Text
from .archive.records import Record

_VERSION = 1


def keeping_for(store: Storage, seconds: float) -> Storage:
    """The same store, but each conversation that is written to is marked as to be kept for this long."""
    return cast(Storage, _Marking(store, seconds))


class _Marking:
    def __init__(self, store: Storage, seconds: float) -> None:
        self._store = store
        self._mark = {Record.KEPT_FOR.key(f"{round(seconds * 1000):x}"): {"version": _VERSION, "seconds": seconds}}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def put(self, owner: Owner, originals: Mapping[str, Text], records: Mapping[str, Json]) -> None:
        self._store.put(owner, originals, {**self._mark, **records})


def expire(store: Storage, seconds: float, is_own: Callable[[str], bool]) -> int:
    """Remove what has been unused in a process's own scopes for its limit, and for any longer one that is noted."""
    by_limit = defaultdict(list)
    for owner in store.owners():
        if is_own(owner.scope):
            noted = (record["seconds"] for record in store.starting(owner, Record.KEPT_FOR.key()))
            by_limit[max([seconds, *noted])].append(owner)
    return sum(store.gc(time.time() - limit, frozenset(owners)) for limit, owners in by_limit.items())
