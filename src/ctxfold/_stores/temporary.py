"""The library's default store, which lasts as long as its compactor.

The conversations that were used last are in memory, where storing copies nothing and so costs a request next to
nothing. Past `MEMORY_BYTES` the others spill to a temporary database. Nothing is evicted, and no file is left behind.
"""

import sqlite3
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from sys import getsizeof
from typing import Any

from .._core.data import Json, dumps, loads, plain
from .._core.owner import Owner
from .._core.report import Hit
from .base import Storage, Subset, Text, encoded, to_text, whole
from .search_index import PrivateIndex
from .sqlite import TEMPORARY_FILE, PrivateDatabase

MEMORY_BYTES = 16_000_000
"""About the most that stays in memory, beside the latest `put`."""
_CONVERSATION_BYTES, _ENTRY_BYTES = 600, 400  # For the tables around the values.
_WRAPPING = 4  # Levels that a record may add around a message.
_SCHEMA = """
CREATE TABLE conversations (scope, conversation, used, PRIMARY KEY (scope, conversation)) WITHOUT ROWID;
CREATE TABLE entries (scope, conversation, name, is_original, data, UNIQUE (scope, conversation, name));
CREATE INDEX entries_by_name ON entries (scope, name, is_original);
"""

_Value = Text | Json | bytes
"""An original or a record as it was put, or its bytes if it has spilled."""
_HeldValue = tuple[Owner, str, _Value]
"""The conversation that has an entry, its ref or key, and its value."""


class TemporaryStore(Storage):
    """An entry is either in memory or spilled. A conversation can have some of each."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._memory, self._spilled = _Memory(), _Spilled()
        self._index = PrivateIndex(self, TEMPORARY_FILE)
        self._removals = 0  # Serves as every stamp, since a key can get another record only after a removal.

    def put(self, owner: Owner, originals: Mapping[str, Text], records: Mapping[str, Json]) -> None:
        with self._lock:
            self._memory.make_room(self._spilled.add)
            for is_original, values in ((True, originals), (False, records)):
                taken = {key for _, key, _ in self._spilled.look_up(owner, list(values), is_original, with_data=False)}
                self._memory.add(owner, is_original, {key: values[key] for key in values if key not in taken})

    def held(self, owner: Owner, keys: Sequence[str]) -> set[str]:
        return {key for is_original in (True, False) for key in self._use(owner, keys, is_original, with_data=False)}

    def stamps(self, owner: Owner, keys: Sequence[str]) -> dict[str, object]:
        with self._lock:
            return dict.fromkeys(self._use(owner, keys, is_original=False, with_data=False), self._removals)

    def find(self, owner: Owner, keys: Sequence[str]) -> dict[str, Json]:
        found = self._use(owner, keys, is_original=False, with_data=True)
        return {key: _record(found[key]) for key in keys if key in found} if found else {}

    def records(self, owner: Owner, prefix: str) -> list[tuple[str, Json]]:
        found = self._starting(owner, prefix, is_original=False, with_data=True)
        return [(key, _record(value)) for _, key, value in found]

    def original(self, owner: Owner, ref: str) -> str | None:
        for _, _, value in self._look_up(owner, [ref], is_original=True, with_data=True):
            assert not isinstance(value, dict)
            return to_text(value) if isinstance(value, bytes) else whole(value)
        return None

    def refs(self, owner: Owner) -> list[tuple[str, str]]:
        originals = self._starting(owner, "", is_original=True, with_data=False)
        return [(holder.conversation or "", ref) for holder, ref, _ in originals]

    def search(self, owner: Owner, query: str, limit: int, among: Subset = None, within: Subset = None) -> list[Hit]:
        with self._lock:
            return self._index.search(owner, query, limit, among, within)

    def owners(self) -> list[Owner]:
        return list(self._last_uses())

    def gc(self, before: float, among: Collection[Owner] | None = None) -> int:
        with self._lock:
            uses = self._last_uses().items()
            old = (owner for owner, used in uses if used < before)
            return self._remove([owner for owner in old if among is None or owner in among])

    def forget(self, owner: Owner) -> int:
        with self._lock:
            removed = self._remove(list(filter(owner.covers, self._last_uses())))
            self._spilled.shred()
            return removed

    def forget_entries(self, owner: Owner, keys: Collection[str]) -> None:
        with self._lock:
            originals = {ref: self.original(owner, ref) or "" for _, ref in self.refs(owner) if ref not in keys}
            records = {key: record for key, record in self.records(owner, "") if key not in keys}
            self._remove([owner])
            if originals or records:  # Unlike `put`, this spills nothing, and so cannot fail.
                self._memory.add(owner, True, originals)
                self._memory.add(owner, False, records)
            self._spilled.shred()

    def _look_up(self, owner: Owner, keys: Sequence[str], is_original: bool, with_data: bool) -> list[_HeldValue]:
        with self._lock:
            found = self._memory.look_up(owner, keys, is_original)
            if len(found) < len(keys):
                found = self._spilled.look_up(owner, keys, is_original, with_data) + found
            return found

    def _use(self, owner: Owner, keys: Sequence[str], is_original: bool, with_data: bool) -> dict[str, _Value]:
        """The values under the keys that are taken. Their conversations are marked as used."""
        with self._lock:
            found = self._look_up(owner, keys, is_original, with_data)
            values = {}
            for holder, key, value in found:
                self._memory.use(holder)
                values[key] = value
            return values

    def _starting(self, owner: Owner, prefix: str, is_original: bool, with_data: bool) -> list[_HeldValue]:
        with self._lock:
            spilled = self._spilled.starting(owner, prefix, is_original, with_data)
            return spilled + self._memory.starting(owner, prefix, is_original)

    def _last_uses(self) -> dict[Owner, float]:
        with self._lock:
            return self._spilled.last_uses() | self._memory.last_uses()

    def _remove(self, conversations: Sequence[Owner]) -> int:
        self._removals += len(conversations)
        self._index.erase(conversations)
        self._spilled.remove(conversations)
        for owner in conversations:
            self._memory.remove(owner)
        return len(conversations)


@dataclass(slots=True)
class _InMemory:
    """What a conversation has in memory."""

    used: float = 0.0
    weight: int = _CONVERSATION_BYTES
    originals: dict[str, Any] = field(default_factory=dict)
    records: dict[str, Any] = field(default_factory=dict)
    unweighed: list[object] = field(default_factory=list)

    def values(self, is_original: bool) -> dict[str, Any]:
        return self.originals if is_original else self.records


class _Memory:
    """Values that can be reached by conversation or by key, so that neither way walks through other conversations."""

    def __init__(self) -> None:
        self._conversations: OrderedDict[Owner, _InMemory] = OrderedDict()  # In the order of use.
        self._holders: dict[tuple[str, bool], dict[str, dict[Owner, _Value]]] = {}  # By scope and kind, then by key.
        self._weight = 0
        self._written_last: Owner | None = None

    def use(self, owner: Owner) -> _InMemory:
        """Mark a conversation as used."""
        conversation = self._conversations.get(owner)
        if conversation is None:
            conversation = self._conversations[owner] = _InMemory()
            self._weight += conversation.weight
        self._conversations.move_to_end(owner)
        conversation.used = time.time()
        return conversation

    def add(self, owner: Owner, is_original: bool, values: Mapping[str, _Value]) -> None:
        """Where a key is taken, the earlier value stays."""
        conversation, self._written_last = self.use(owner), owner
        own = conversation.values(is_original)
        for key, value in values.items():
            if key not in own:
                own[key] = value
                self._holders.setdefault((owner.scope, is_original), {}).setdefault(key, {})[owner] = value
                conversation.unweighed.append(value)

    def make_room(self, spill: Callable[[Owner, _InMemory], None]) -> None:
        """Spill the conversations that were used longest ago, until the rest are within `MEMORY_BYTES`.

        Values are weighed here, before the next are added, so that a program's one large request pays for neither.
        """
        if self._written_last and (written := self._conversations.get(self._written_last)):
            added = _ENTRY_BYTES * len(written.unweighed) + _weight_of(written.unweighed)
            written.unweighed = []
            written.weight += added
            self._weight += added
        while self._weight > MEMORY_BYTES:
            owner, oldest = next(iter(self._conversations.items()))
            spill(owner, oldest)
            self.remove(owner)

    def look_up(self, owner: Owner, keys: Sequence[str], is_original: bool) -> list[_HeldValue]:
        """The entry under each key that is taken. In a whole scope, the first conversation to store it answers."""
        if owner.conversation is not None:
            own = self._values_of(owner, is_original)
            return [(owner, key, own[key]) for key in keys if key in own]
        holders = self._holders.get((owner.scope, is_original), {})
        found: list[_HeldValue] = []
        for key in filter(holders.__contains__, keys):
            holder, value = next(iter(holders[key].items()))
            found.append((holder, key, value))
        return found

    def starting(self, owner: Owner, prefix: str, is_original: bool) -> list[_HeldValue]:
        """Every entry of a conversation or a scope whose key starts this way."""
        if owner.conversation is not None:
            own = self._values_of(owner, is_original)
            return [(owner, key, own[key]) for key in own if key.startswith(prefix)]
        holders = self._holders.get((owner.scope, is_original), {})
        keys = (key for key in holders if key.startswith(prefix))
        return [(holder, key, value) for key in keys for holder, value in holders[key].items()]

    def last_uses(self) -> dict[Owner, float]:
        return {owner: conversation.used for owner, conversation in self._conversations.items()}

    def remove(self, owner: Owner) -> None:
        conversation = self._conversations.pop(owner, None)
        if conversation is None:
            return
        self._weight -= conversation.weight
        for is_original in (True, False):
            holders = self._holders.get((owner.scope, is_original), {})
            for key in conversation.values(is_original):
                del holders[key][owner]
                if not holders[key]:
                    del holders[key]
            if not holders:
                self._holders.pop((owner.scope, is_original), None)

    def _values_of(self, owner: Owner, is_original: bool) -> Mapping[str, _Value]:
        conversation = self._conversations.get(owner)
        return conversation.values(is_original) if conversation else {}


class _Spilled:
    """The same look-ups as `_Memory` has, in a temporary database. There is no database until something spills."""

    def __init__(self) -> None:
        self._database = PrivateDatabase(TEMPORARY_FILE, _SCHEMA)
        self._has_remnants = False

    def add(self, owner: Owner, conversation: _InMemory) -> None:
        rows = ((*owner, *entry) for entry in encoded(conversation.originals, conversation.records))
        with self._database.connected() as db, db:
            db.execute("REPLACE INTO conversations VALUES (?, ?, ?)", (*owner, conversation.used))
            db.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?)", rows)

    def look_up(self, owner: Owner, keys: Sequence[str], is_original: bool, with_data: bool) -> list[_HeldValue]:
        if not self._database.exists:
            return []
        first = f"SELECT rowid FROM entries WHERE {_owned(owner)} AND name = wanted.value AND is_original = :kind"
        source = f"json_each(:keys) AS wanted CROSS JOIN entries ON entries.rowid = ({first} LIMIT 1)"
        return self._select(source, owner, with_data, keys=dumps(keys), kind=is_original)

    def starting(self, owner: Owner, prefix: str, is_original: bool, with_data: bool) -> list[_HeldValue]:
        if not self._database.exists:
            return []
        source = f"entries WHERE {_owned(owner)} AND name BETWEEN :first AND :last AND is_original = :kind"
        source += " ORDER BY rowid"
        return self._select(source, owner, with_data, first=prefix, last=prefix + "~", kind=is_original)

    def last_uses(self) -> dict[Owner, float]:
        if not self._database.exists:
            return {}
        with self._database.connected() as db:
            return {Owner(scope, name): used for scope, name, used in db.execute("SELECT * FROM conversations")}

    def remove(self, conversations: Sequence[Owner]) -> None:
        if self._database.exists:
            with self._database.connected() as db, db:
                self._has_remnants |= _delete(db, "conversations", conversations) > 0
                _delete(db, "entries", conversations)

    def shred(self) -> None:
        """Leave no byte of any removed conversation in the database's file."""
        if self._has_remnants:
            with self._database.connected() as db:
                db.execute("VACUUM")
            self._database.renew()
            self._has_remnants = False

    def _select(self, source: str, owner: Owner, with_data: bool, **values: object) -> list[_HeldValue]:
        query = f"SELECT conversation, name, {'data' if with_data else 'zeroblob(0)'} FROM {source}"
        with self._database.connected() as db:
            rows = db.execute(query, {"scope": owner.scope, "conversation": owner.conversation, **values})
            return [(Owner(owner.scope, conversation), key, data) for conversation, key, data in rows]


def _owned(owner: Owner) -> str:
    """SQL for the owner's rows."""
    return "scope = :scope" if owner.conversation is None else "scope = :scope AND conversation = :conversation"


def _delete(db: sqlite3.Connection, table: str, conversations: Iterable[Owner]) -> int:
    return db.executemany(f"DELETE FROM {table} WHERE scope = ? AND conversation = ?", conversations).rowcount


def _record(value: _Value) -> Json:
    """Records are handed out as copies, so that no caller can change what is stored."""
    record: Json = loads(value) if isinstance(value, bytes) else plain(value, -_WRAPPING)
    return record


def _weight_of(values: list[Any]) -> int:
    """About the bytes that some JSON values keep in memory."""
    weight = 0
    while values:
        inner: list[Any] = []
        for value in values:
            if type(value) is dict:
                inner += value.values()
            elif type(value) is list or type(value) is tuple:
                inner += value
        weight += sum(map(getsizeof, values))
        values = inner
    return weight
