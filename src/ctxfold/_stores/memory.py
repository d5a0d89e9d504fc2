"""A store that lasts as long as its compactor. It grows until `gc`, since no store evicts silently."""

import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from .._core.data import Json, plain
from .._core.report import Hit
from .base import Owner, Text, whole

if TYPE_CHECKING:
    import sqlite3

T = TypeVar("T")
_WRAPPING = 4  # Levels that a record may add around a message.
Tables = dict[str, dict[str, dict[str, T]]]


class MemoryStore:
    """See `Store`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        # By scope, key and conversation. Records are handed out as copies, so that no caller can reach into them.
        self._records: Tables[Json] = {}
        self._originals: Tables[Text] = {}
        self._used: dict[Owner, float] = {}
        self._index: sqlite3.Connection | None = None

    def put(self, owner: Owner, originals: Mapping[str, Text], records: Mapping[str, Json]) -> None:
        scope, conversation = owner.scope, owner.conversation or ""
        with self._lock:
            self._used[owner] = time.time()
            for ref, text in originals.items():
                copies = self._originals.setdefault(scope, {}).setdefault(ref, {})
                copies.setdefault(conversation, text)
            for key, data in records.items():
                self._records.setdefault(scope, {}).setdefault(key, {}).setdefault(conversation, data)

    def held(self, owner: Owner, keys: Sequence[str]) -> set[str]:
        with self._lock:
            tables = self._records.get(owner.scope, {}), self._originals.get(owner.scope, {})
            holders = [(key, _holder(owner, table[key])) for table in tables for key in keys if key in table]
            self._used |= {Owner(owner.scope, holder): time.time() for _, holder in holders if holder is not None}
            return {key for key, holder in holders if holder is not None}

    def find(self, owner: Owner, keys: Sequence[str], limit: int | None = None) -> dict[str, Json]:
        found = {}
        with self._lock:
            table = self._records.get(owner.scope, {})
            holders = ((key, _holder(owner, table[key])) for key in keys if key in table)
            for key, holder in islice(((key, holder) for key, holder in holders if holder is not None), limit):
                self._used[Owner(owner.scope, holder)] = time.time()
                found[key] = table[key][holder]
        return {key: plain(data, -_WRAPPING) for key, data in found.items()}

    def starting(self, owner: Owner, prefix: str) -> list[Json]:
        with self._lock:
            copies = [copies for key, copies in self._records.get(owner.scope, {}).items() if key.startswith(prefix)]
            return [
                plain(data, -_WRAPPING)
                for c in copies
                for holder, data in c.items()
                if owner.conversation in (None, holder)
            ]

    def original(self, owner: Owner, ref: str) -> str | None:
        with self._lock:
            holder = _holder(owner, copies := self._originals.get(owner.scope, {}).get(ref, {}))
            return None if holder is None else whole(copies[holder])

    def folder(self, owner: Owner) -> None:
        return None

    def search(self, owner: Owner, query: str, limit: int) -> list[Hit]:
        import sqlite3

        from .search import SCHEMA, search

        with self._lock:
            if self._index is None:
                self._index = sqlite3.connect(":memory:", check_same_thread=False)
                self._index.executescript(SCHEMA)
                self._close_index = weakref.finalize(self, self._index.close)
            table = self._originals.get(owner.scope, {})
            held = [
                (holder, ref)
                for ref, copies in table.items()
                for holder in copies
                if owner.conversation in (None, holder)
            ]
            return search(
                self._index, owner, held, lambda c, ref: self.original(Owner(owner.scope, c), ref), query, limit
            )

    def owners(self) -> list[Owner]:
        with self._lock:
            return list(self._used)

    def gc(self, before: float, scopes: str = "") -> int:
        with self._lock:
            old = {owner for owner, used in self._used.items() if used < before and owner.scope.startswith(scopes)}
            if old:
                self._records, self._originals = _without(self._records, old), _without(self._originals, old)
            self._used = {owner: used for owner, used in self._used.items() if owner not in old}
            if old and self._index is not None:
                self._close_index()
                self._index = None
            return len(old)


def _without(tables: Tables[T], owners: set[Owner]) -> Tables[T]:
    kept: Tables[T] = {}
    for scope, table in tables.items():
        for key, copies in table.items():
            if others := {holder: value for holder, value in copies.items() if (scope, holder) not in owners}:
                kept.setdefault(scope, {})[key] = others
    return kept


def _holder(owner: Owner, copies: Mapping[str, object]) -> str | None:
    if owner.conversation is None:
        return next(iter(copies), None)
    return owner.conversation if owner.conversation in copies else None
