"""All that the service needs of a store, built on the four methods of a user's own. `key_layout.py` lists the keys.

Those methods have no transactions, so safety lies in the order of the writes. Originals are added before the records
that need them, and removed after those. What makes a conversation known is added first and removed last, so whatever a
crash leaves is found by the next `gc`.
"""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from .._core.cache import Cache
from .._core.data import Json, dumps, loads
from .._core.owner import Owner
from .._core.protocols import Store
from .._core.report import Hit
from .base import Damage, Text, warn_of, whole
from .key_layout import ORIGINAL, RECORD, Area, Place, entry_of, name_in, place_of, start_of
from .memory_index import MemoryIndex
from .sealed import Sealed

_AHEAD = 60  # Seconds ahead that a read marks a conversation as used, so that the next reads need not write.
_MARGIN = 15  # A read marks it again if fewer are left, since a write may follow that relies on what it found.
_CONVERSATIONS = 100_000


class _Found(NamedTuple):
    holder: Place
    body: bytes


class KeyValueStore:
    """See `Store` in `base.py`."""

    def __init__(self, store: Store) -> None:
        self._values = Sealed(store)
        self._index = MemoryIndex()
        self._used_until: Cache[float] = Cache(_CONVERSATIONS)

    # Writing.

    def put(self, owner: Owner, originals: Mapping[str, Text], records: Mapping[str, Json]) -> None:
        place = place_of(owner)
        bodies = {
            entry_of(ORIGINAL, ref): whole(text).encode(errors="surrogatepass") for ref, text in originals.items()
        }
        bodies |= {entry_of(RECORD, key): dumps(record).encode() for key, record in records.items()}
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
        """They are read again first, since another process may have healed them."""
        self._values.delete([key for key, body in self._values.get(keys).items() if body is None])

    def _mark_used(self, place: Place, until: float) -> None:
        self._values.add({place.key("used", str(int(until * 1e6))): b""})
        marks = sorted(self._values.under(place.key("used")), key=int)
        self._values.delete([place.key("used", mark) for mark in marks[:-1]])

    def _note_use(self, places: Iterable[Place]) -> None:
        now = time.time()
        for place in set(places):
            if (self._used_until.get(place) or 0) < now + _MARGIN:
                self._mark_used(place, now + _AHEAD)
                self._used_until.put(place, now + _AHEAD)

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

    def starting(self, owner: Owner, prefix: str) -> list[Json]:
        entries = self._listed(place_of(owner), "entry", entry_of(RECORD, prefix))
        return [loads(body) for body in self._read(entries).values()]

    def original(self, owner: Owner, ref: str) -> str | None:
        for found in self._look_up(place_of(owner), [entry_of(ORIGINAL, ref)]).values():
            return found.body.decode(errors="surrogatepass")
        return None

    def folder(self, owner: Owner) -> None:
        return None

    def refs(self, owner: Owner) -> list[tuple[str, str]]:
        entries = self._listed(place_of(owner), "entry", ORIGINAL)
        if owner.conversation is not None:
            return [(owner.conversation, name_in(entry)) for _, entry in entries]
        owners = self._owners_at({place for place, _ in entries})
        return [(owners[place].conversation or "", name_in(entry)) for place, entry in entries if place in owners]

    def search(self, owner: Owner, query: str, limit: int, among: Collection[str] | None = None) -> list[Hit]:
        return self._index.search(owner, query, limit, among, self.refs, self.original)

    def owners(self) -> list[Owner]:
        places = (Place(*rest.split("/")) for rest in self._values.under(start_of("name")))
        return list(self._owners_at(places).values())

    def _look_up(self, place: Place, entries: Sequence[str]) -> dict[str, _Found]:
        """The entries that a conversation has, or that any in a scope has, in their order."""
        if place.conversation:
            bodies = self._read([(place, entry) for entry in entries])
            return {entry: _Found(place, body) for (_, entry), body in bodies.items()}
        named = self._values.get([place.key("holder", entry) for entry in entries])
        holders = {key.rpartition("/")[2]: name for key, name in named.items()}
        bodies = self._read([(Place(place.scope, name.decode()), entry) for entry, name in holders.items() if name])
        # Where the holder is gone or damaged, another conversation may have the same entry.
        if missed := holders.keys() - {entry for _, entry in bodies}:
            others = [Place(place.scope, name) for name in self._values.under(place.key("name"))]
            bodies |= self._read([(other, entry) for entry in missed for other in others])
        found = {entry: _Found(holder, body) for (holder, entry), body in bodies.items()}
        return {entry: found[entry] for entry in holders if entry in found}

    def _read(self, entries: Iterable[tuple[Place, str]]) -> dict[tuple[Place, str], bytes]:
        """Those that are there and sound. Damage is noted in the store, for every process to see."""
        by_key = {place.key("entry", entry): (place, entry) for place, entry in entries}
        bodies = {}
        for key, body in self._values.get(by_key).items():
            place, entry = by_key[key]
            if body is not None:
                bodies[place, entry] = body
            elif not self._values.get([place.key("damage", entry)]):
                self._values.add({place.key("damage", entry): b""})
                warn_of(self._damage_of(place, entry))
        return bodies

    def _listed(self, place: Place, area: Area, start: str = "") -> list[tuple[Place, str]]:
        """The conversation and the last part of each key in an area, if that part starts this way."""
        if place.conversation:
            return [(place, start + rest) for rest in self._values.under(place.key(area, start))]
        pairs = (rest.split("/") for rest in self._values.under(place.key(area)))
        return [(Place(place.scope, name), last) for name, last in pairs if last.startswith(start)]

    def _owners_at(self, places: Iterable[Place]) -> dict[Place, Owner]:
        by_key = {place.name_key: place for place in places}
        return {by_key[key]: Owner(*loads(body)) for key, body in self._values.get(by_key).items() if body}

    # Damage.

    def check(self, owner: Owner) -> set[str]:
        place = place_of(owner)
        noted = set(self._listed(place, "damage"))
        sound: set[tuple[Place, str]] = set()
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

    def _damage_of(self, place: Place, entry: str) -> Damage:
        message = f"{self._values.name} is damaged at the key {place.key('entry', entry)}"
        return Damage(name_in(entry), entry.startswith(ORIGINAL), message)

    # Removing.

    def gc(self, before: float, scopes: str = "") -> int:
        places = {Place(*rest.split("/")[:2]) for rest in self._values.under(start_of("used"))}
        if scopes:
            places = {place for place, owner in self._owners_at(places).items() if owner.scope.startswith(scopes)}
        removed: list[Place] = []
        entries: dict[Place, set[str]] = {}
        for place in places:
            # Each is asked about just before it goes, since a long run of `gc` gives it time to be used again.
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

    def _empty(self, place: Place) -> list[str]:
        """Remove a conversation's entries, and return them."""
        entries = self._values.under(place.key("entry"))
        for kind in (RECORD, ORIGINAL):
            self._values.delete([place.key("entry", entry) for entry in entries if entry.startswith(kind)])
        self._values.delete([place.key("damage", entry) for entry in self._values.under(place.key("damage"))])
        return entries

    def _drop_holders(self, scope: Place, entries: set[str]) -> None:
        """Remove the holder of each entry that no conversation of the scope has any more."""
        if not entries:
            return
        unheld = entries.difference(entry for _, entry in self._listed(scope, "entry"))
        self._values.delete([scope.key("holder", entry) for entry in unheld])
        for place, entry in self._listed(scope, "entry"):  # One may have stored it meanwhile.
            if entry in unheld:
                self._values.add(_holder_values(place, [entry]))

    def _drop_names(self, places: Collection[Place]) -> int:
        self._index.erase(list(self._owners_at(places).values()))
        for place in places:
            self._values.delete([place.name_key])
            self._values.delete([place.key("used", mark) for mark in self._values.under(place.key("used"))])
        self._used_until.discard(set(places).__contains__)
        return len(places)


def _holder_values(place: Place, entries: Iterable[str]) -> dict[str, bytes]:
    return {place.whole_scope.key("holder", entry): place.conversation.encode() for entry in entries}
