"""All that the service needs of a store, built on the four methods of a user's own.

Those methods have no transactions, so safety lies in the order of the writes. Originals are added before the records
that need them, and removed after those. What makes a conversation known is added first and removed last, so whatever a
crash leaves is found by the next `gc`.

The keys are part of the format. Scopes and conversations appear as hashes, so a key has a bounded length and gives no
name away.

    ctxfold/entry/SCOPE/CONVERSATION/ENTRY    an original, whose ENTRY is "o" and its ref, or a record, "r" and its key
    ctxfold/damage/SCOPE/CONVERSATION/ENTRY   that entry was found damaged
    ctxfold/holder/SCOPE/ENTRY                a conversation that has the entry, for a look-up in a whole scope
    ctxfold/name/SCOPE/CONVERSATION           the two names
    ctxfold/used/SCOPE/CONVERSATION/TIME      a time, in microseconds, that the last use is not after

A value is `HASH VERSION BODY`. The hash covers the key too, so a value that is served under another key is refused.
"""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Literal, NamedTuple

from .._core.cache import Cache
from .._core.data import Json, digest, dumps, loads
from .._core.errors import StoreError
from .._core.owner import Owner
from .._core.protocols import Store
from .._core.report import Hit
from .base import LEASE_SECONDS, RENEW_SECONDS, Damage, Storage, Subset, Text, encoded, failure, to_text
from .search_index import PrivateIndex
from .sqlite import IN_MEMORY

VERSION = 1
Area = Literal["entry", "damage", "holder", "name", "used"]
ORIGINAL, RECORD = "o", "r"
_BATCH = 500  # Most keys in one call. A database limits the parameters of a statement.
_LEASES = 100_000  # Most conversations whose lease is remembered.


class KeyOwner(NamedTuple):
    """An owner as it is written in keys. A whole scope has no conversation."""

    scope: str
    conversation: str = ""

    def key(self, area: Area, rest: str = "") -> str:
        """A key of this owner. Without the `rest`, the start of all its keys in that area."""
        return "/".join(["ctxfold", area, *filter(None, self), rest])

    @property
    def whole_scope(self) -> "KeyOwner":
        """The scope that this owner is in."""
        return KeyOwner(self.scope)

    @property
    def name_key(self) -> str:
        """Where a conversation's names are."""
        return self.whole_scope.key("name", self.conversation)


def start_of(area: Area) -> str:
    """What all the keys of an area start with, in every scope."""
    return f"ctxfold/{area}/"


def place_of(owner: Owner) -> KeyOwner:
    """Where an owner's keys are."""
    if owner.conversation is None:
        return KeyOwner(digest(owner.scope))
    return KeyOwner(digest(owner.scope), digest(owner.conversation))


def entry_of(kind: str, name: str) -> str:
    """A ref or a record's key, in the characters that a key may have. A name's start gives its entry's start."""
    return kind + re.sub("[^a-z0-9-]", lambda match: f".{ord(match[0]):x}.", name)


def name_in(entry: str) -> str:
    """The inverse of `entry_of`."""
    return re.sub(r"\.([0-9a-f]+)\.", lambda match: chr(int(match[1], 16)), entry[1:])


class _HeldBody(NamedTuple):
    holder: KeyOwner
    body: bytes


class KeyValueStore(Storage):
    """The search index is in memory, so that no text goes anywhere but to the user's store."""

    def __init__(self, store: Store) -> None:
        self._values = _Sealed(store)
        self._index = PrivateIndex(self, IN_MEMORY)
        self._used_until: Cache[float] = Cache(_LEASES)

    # Writing.

    def put(self, owner: Owner, originals: Mapping[str, Text], records: Mapping[str, Json]) -> None:
        place = place_of(owner)
        entries = encoded(originals, records)
        bodies = {entry_of(ORIGINAL if is_original else RECORD, key): body for key, is_original, body in entries}
        damaged = bodies.keys() & self._values.under(place.key("damage"))
        self._delete_if_damaged([place.name_key, *(place.key("entry", entry) for entry in damaged)])
        self._mark_used(place, time.time())
        values = {place.name_key: dumps(owner).encode()}
        values |= _holder_values(place, bodies)
        values |= {place.key("entry", entry): body for entry, body in bodies.items()}
        self._values.add(values)
        self._values.delete([place.key("damage", entry) for entry in damaged])
        # Another conversation may have been named as the holder, and have been removed meanwhile.
        self._values.add(_holder_values(place, bodies))

    def _delete_if_damaged(self, keys: Sequence[str]) -> None:
        """Each key is read again first, since another process may have healed it."""
        self._values.delete([key for key, body in self._values.get(keys).items() if body is None])

    def _mark_used(self, place: KeyOwner, until: float) -> None:
        self._values.add({place.key("used", str(int(until * 1e6))): b""})
        marks = sorted(self._values.under(place.key("used")), key=int)
        self._values.delete([place.key("used", mark) for mark in marks[:-1]])

    def _note_use(self, places: Iterable[KeyOwner]) -> None:
        now = time.time()
        for place in set(places):
            if (self._used_until.get(place) or 0) < now + RENEW_SECONDS:
                self._mark_used(place, now + LEASE_SECONDS)
                self._used_until.put(place, now + LEASE_SECONDS)

    # Reading.

    def held(self, owner: Owner, keys: Sequence[str]) -> set[str]:
        place = place_of(owner)
        wanted = [entry_of(kind, key) for key in keys for kind in (ORIGINAL, RECORD)]
        if place.conversation:  # Listing saves fetching the values, which can be a whole history.
            sound = set(self._values.under(place.key("entry"))).difference(self._values.under(place.key("damage")))
            holders = dict.fromkeys(sound.intersection(wanted), place)
        else:
            holders = {entry: found.holder for entry, found in self._look_up(place, wanted).items()}
        self._note_use(holders.values())
        return set(map(name_in, holders))

    def stamps(self, owner: Owner, keys: Sequence[str]) -> dict[str, object]:
        place = place_of(owner)
        records = self._look_up(place, [entry_of(RECORD, key) for key in keys])
        if not records:
            return {}
        self._note_use(found.holder for found in records.values())
        damage = len(self._values.under(place.key("damage")))
        return {name_in(entry): (hash(found.body), damage) for entry, found in records.items()}

    def find(self, owner: Owner, keys: Sequence[str]) -> dict[str, Json]:
        records = self._look_up(place_of(owner), [entry_of(RECORD, key) for key in keys])
        self._note_use(found.holder for found in records.values())
        return {name_in(entry): loads(found.body) for entry, found in records.items()}

    def records(self, owner: Owner, prefix: str) -> list[tuple[str, Json]]:
        entries = self._listed(place_of(owner), "entry", entry_of(RECORD, prefix))
        return [(name_in(entry), loads(body)) for (_, entry), body in self._read(entries).items()]

    def original(self, owner: Owner, ref: str) -> str | None:
        for found in self._look_up(place_of(owner), [entry_of(ORIGINAL, ref)]).values():
            return to_text(found.body)
        return None

    def refs(self, owner: Owner) -> list[tuple[str, str]]:
        entries = self._listed(place_of(owner), "entry", ORIGINAL)
        if owner.conversation is not None:
            return [(owner.conversation, name_in(entry)) for _, entry in entries]
        owners = self._owners_at({place for place, _ in entries})
        return [(owners[place].conversation or "", name_in(entry)) for place, entry in entries if place in owners]

    def search(self, owner: Owner, query: str, limit: int, among: Subset = None, within: Subset = None) -> list[Hit]:
        return self._index.search(owner, query, limit, among, within)

    def owners(self) -> list[Owner]:
        places = (KeyOwner(*rest.split("/")) for rest in self._values.under(start_of("name")))
        return list(self._owners_at(places).values())

    def _look_up(self, place: KeyOwner, entries: Sequence[str]) -> dict[str, _HeldBody]:
        """The entries that a conversation has, or that any in a scope has, in their order."""
        if place.conversation:
            bodies = self._read([(place, entry) for entry in entries])
            return {entry: _HeldBody(place, body) for (_, entry), body in bodies.items()}
        named = self._values.get([place.key("holder", entry) for entry in entries])
        holders = {key.rpartition("/")[2]: name for key, name in named.items()}
        bodies = self._read([(KeyOwner(place.scope, name.decode()), entry) for entry, name in holders.items() if name])
        # Where the holder is gone or damaged, another conversation may have the same entry.
        if missed := holders.keys() - {entry for _, entry in bodies}:
            others = [KeyOwner(place.scope, name) for name in self._values.under(place.key("name"))]
            bodies |= self._read([(other, entry) for entry in missed for other in others])
        found = {entry: _HeldBody(holder, body) for (holder, entry), body in bodies.items()}
        return {entry: found[entry] for entry in holders if entry in found}

    def _read(self, entries: Iterable[tuple[KeyOwner, str]]) -> dict[tuple[KeyOwner, str], bytes]:
        """The entries that are there and sound. Damage is noted in the store, for every process to see."""
        by_key = {place.key("entry", entry): (place, entry) for place, entry in entries}
        bodies = {}
        for key, body in self._values.get(by_key).items():
            place, entry = by_key[key]
            if body is not None:
                bodies[place, entry] = body
            elif not self._values.get([place.key("damage", entry)]):
                self._values.add({place.key("damage", entry): b""})
                self._damage_of(place, entry).log()
        return bodies

    def _listed(self, place: KeyOwner, area: Area, start: str = "") -> list[tuple[KeyOwner, str]]:
        """The conversation and the last part of each key in an area, if that part starts this way."""
        if place.conversation:
            return [(place, start + rest) for rest in self._values.under(place.key(area, start))]
        pairs = (rest.split("/") for rest in self._values.under(place.key(area)))
        return [(KeyOwner(place.scope, name), last) for name, last in pairs if last.startswith(start)]

    def _owners_at(self, places: Iterable[KeyOwner]) -> dict[KeyOwner, Owner]:
        by_key = {place.name_key: place for place in places}
        return {by_key[key]: Owner(*loads(body)) for key, body in self._values.get(by_key).items() if body}

    # Damage.

    def check(self, owner: Owner) -> set[str]:
        place = place_of(owner)
        noted = set(self._listed(place, "damage"))
        sound: set[tuple[KeyOwner, str]] = set()
        entries = self._listed(place, "entry")
        for start in range(0, len(entries), 50):  # A few at a time, since a scope may not fit in memory.
            sound.update(self._read(entries[start : start + 50]))
        # A value that was only read wrongly, or that someone has removed by hand, is not damaged any more.
        mended = noted - set(entries).difference(sound)
        self._values.delete([holder.key("damage", entry) for holder, entry in mended])
        if place.conversation:
            self._values.add(_holder_values(place, [entry for _, entry in entries]))
        return set()

    def damage(self, owner: Owner) -> list[Damage]:
        return [self._damage_of(place, entry) for place, entry in self._listed(place_of(owner), "damage")]

    def _damage_of(self, place: KeyOwner, entry: str) -> Damage:
        message = f"{self._values.name} is damaged at the key {place.key('entry', entry)}"
        return Damage(name_in(entry), entry.startswith(ORIGINAL), message)

    # Removing.

    def gc(self, before: float, among: Collection[Owner] | None = None) -> int:
        places = {KeyOwner(*rest.split("/")[:2]) for rest in self._values.under(start_of("used"))}
        if among is not None:
            places &= set(map(place_of, among))
        removed: list[KeyOwner] = []
        entries: dict[KeyOwner, set[str]] = {}
        for place in places:
            # A conversation's last use is read just before it goes, since it can be used again during a long `gc`.
            if max(map(int, self._values.under(place.key("used"))), default=0) < before * 1e6:
                entries.setdefault(place.whole_scope, set()).update(self._empty(place))
                removed.append(place)
        for scope, gone in entries.items():
            self._drop_holders(scope, gone)
        return self._drop_names(removed)

    def forget(self, owner: Owner) -> int:
        target = place_of(owner)
        places = {place for area in ("used", "entry") for place, _ in self._listed(target, area)}
        self._drop_holders(target.whole_scope, {entry for place in places for entry in self._empty(place)})
        return self._drop_names(places)

    def forget_entries(self, owner: Owner, keys: Collection[str]) -> None:
        place, entries = place_of(owner), [entry_of(kind, key) for kind in (RECORD, ORIGINAL) for key in keys]
        try:
            self._values.delete([place.key("entry", entry) for entry in entries])
        finally:  # Some may be gone, and a second try would not name those.
            self._index.erase([owner])
        self._values.delete([place.key("damage", entry) for entry in entries])
        self._drop_holders(place.whole_scope, set(entries))

    def _empty(self, place: KeyOwner) -> list[str]:
        """Remove a conversation's entries, and return them."""
        entries = self._values.under(place.key("entry"))
        for kind in (RECORD, ORIGINAL):
            self._values.delete([place.key("entry", entry) for entry in entries if entry.startswith(kind)])
        self._values.delete([place.key("damage", entry) for entry in self._values.under(place.key("damage"))])
        return entries

    def _drop_holders(self, scope: KeyOwner, entries: set[str]) -> None:
        """Remove the holder of each entry that no conversation of the scope has any more."""
        if not entries:
            return
        unheld = entries.difference(entry for _, entry in self._listed(scope, "entry"))
        self._values.delete([scope.key("holder", entry) for entry in unheld])
        for place, entry in self._listed(scope, "entry"):  # A conversation may have stored an entry meanwhile.
            if entry in unheld:
                self._values.add(_holder_values(place, [entry]))

    def _drop_names(self, places: Collection[KeyOwner]) -> int:
        self._index.erase(list(self._owners_at(places).values()))
        for place in places:
            self._values.delete([place.name_key])
            self._values.delete([place.key("used", mark) for mark in self._values.under(place.key("used"))])
        self._used_until.discard(set(places).__contains__)
        return len(places)


def _holder_values(place: KeyOwner, entries: Iterable[str]) -> dict[str, bytes]:
    return {place.whole_scope.key("holder", entry): place.conversation.encode() for entry in entries}


class _Sealed:
    """A user's store, with a hash on each value and every failure as a `StoreError`.

    The user's methods are never called with nothing to do, or with more than `_BATCH` keys.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.name = f"the store {type(store).__name__}"

    def get(self, keys: Collection[str]) -> dict[str, bytes | None]:
        """The body under each key that is taken, in their order, or None where the value is damaged."""
        values: dict[str, bytes] = {}
        with self._calling("get"):
            for batch in _batches(keys):
                found = self._store.get(batch)
                # Drivers give other kinds of buffer, and a text here is the store's mistake.
                values |= {key: bytes(memoryview(found[key])) for key in batch if key in found}
        return {key: self._body(key, value) for key, value in values.items()}

    def add(self, bodies: Mapping[str, bytes]) -> None:
        """Store the bodies in order. Where a key is taken, the earlier value stays."""
        with self._calling("add"):
            for batch in _batches(bodies):
                self._store.add({key: _seal(key, b"%d %b" % (VERSION, bodies[key])) for key in batch})

    def under(self, prefix: str) -> list[str]:
        """What follows the prefix in each key that has it."""
        with self._calling("keys"):
            # A store that lists too much must not make `forget` remove it.
            return [key[len(prefix) :] for key in self._store.keys(prefix) if key.startswith(prefix)]

    def delete(self, keys: Collection[str]) -> None:
        """Remove the keys that are there."""
        with self._calling("delete"):
            for batch in _batches(keys):
                self._store.delete(batch)

    def _body(self, key: str, value: bytes) -> bytes | None:
        stated, _, rest = value.partition(b" ")
        if stated != _hash(key, rest):
            return None
        version, _, body = rest.partition(b" ")
        if int(version) > VERSION:
            raise StoreError(f"{self.name} has format version {int(version)}; upgrade ctxfold")
        return body

    @contextmanager
    def _calling(self, method: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise failure(self.name, f"{method}: {type(error).__name__}: {error}") from error


def _seal(key: str, rest: bytes) -> bytes:
    return b"%b %b" % (_hash(key, rest), rest)


def _hash(key: str, rest: bytes) -> bytes:
    hashed = sha256(f"{key} ".encode())
    hashed.update(rest)
    return hashed.hexdigest()[:32].encode()


def _batches(keys: Collection[str]) -> list[list[str]]:
    listed = list(dict.fromkeys(keys))
    return [listed[start : start + _BATCH] for start in range(0, len(listed), _BATCH)]
