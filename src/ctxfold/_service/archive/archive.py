"""Storing edits with all that they remove, and finding them again. `records.py` lists what the records hold."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import NamedTuple

from ..._core.cache import Cache, LiveCache
from ..._core.data import dumps
from ..._core.edits import Edits, decode, encode, reach
from ..._core.errors import Damaged, MissingRef
from ..._core.history import History, Kind, Message
from ..._core.owner import Owner
from ..._core.report import Event
from ..._stores.base import Store, UncheckedRecord
from . import damage, unchecked
from .reading import absent, whole_original
from .records import Record
from .removed import Origins, Removed

_CONVERSATIONS = 100_000
_CAPACITY, _CEILING = 16_000_000, 200_000_000  # Bytes of edits: in any case, and for conversations that are live.


class Stored(NamedTuple):
    """The edits for the longest prefix of a history that has any."""

    edits: Edits
    length: int
    """That of the prefix."""
    next_key: str
    """Where the next edits of this history belong."""


class _Found(NamedTuple):
    key: str
    stamp: object
    """Another process can collect a conversation and store other edits under the same key. Then this differs."""


class _Cached(NamedTuple):
    found: _Found
    edits: Edits


class Archive:
    """The edits of one policy.

    A history has all that its edits remove, so it can heal the store. That is done once for each conversation that this
    process meets, and again whenever a read has found damage.
    """

    def __init__(self, store: Store, policy: str) -> None:
        self._store, self._policy = store, policy
        self._latest: LiveCache[_Cached] = LiveCache(_CAPACITY, _CEILING)
        self._healed: Cache[bool] = Cache(_CONVERSATIONS)

    def find(self, owner: Owner, history: History, likely: int = 0) -> Stored:
        """The stored edits for a history. A prefix that is `likely` long had some, so shorter ones are tried last."""
        whole = len(history.messages)
        longest = self._longest(owner, history, range(likely, whole + 1))
        if longest is None:
            longest = self._longest(owner, history, range(min(likely, whole + 1)))
        edits = None
        if longest is not None:
            edits = self._edits(owner, history, longest[1])
        if longest is None or edits is None:  # If there were any, they have been collected or are damaged.
            if self._latest.get(owner) or longest:
                self._healed.put(owner, False)
            return Stored((), 0, self._key(history, whole))
        length, found = longest
        if length == whole:
            return Stored(edits, length, found.key + "+")
        return Stored(edits, length, self._key(history, whole))

    def place_for(self, history: History, stored: Stored, edits: Edits) -> tuple[str, int]:
        """The key for a history's new edits, and the length of the prefix that it stands for.

        Some harnesses end each request with a notice that the next one lacks. Edits under the whole history would never
        be found again, and every request would be compacted afresh. So such a notice is left out of the key.
        """
        whole = len(history.messages)
        if whole < 2 or stored.length >= whole - 1 or not _is_notice(history.messages[-1]):
            return stored.next_key, whole
        if any(reach(edit) == whole for edit in edits):
            return stored.next_key, whole
        return self._key(history, whole - 1), whole - 1

    def commit(
        self, owner: Owner, key: str, history: History, edits: Edits, origins: Origins, event: Event | None
    ) -> Edits:
        """Store what the edits remove, then the edits, then the audit record. Returns those that won the key."""
        originals, records = self._removed(owner, history).missing(edits, origins)
        records[key] = {"edits": [encode(edit) for edit in edits]}
        if event:
            records[Record.AUDIT.key(key)] = asdict(event)
        self._store.put(owner, originals, records)
        winner = None
        if found := self._newest(owner, key):
            winner = self._edits(owner, history, found)
        self._healed.put(owner, winner == edits)
        if winner is None:  # It was collected at once.
            return edits
        return winner

    def needs_healing(self, owner: Owner) -> bool:
        """Whether the next `commit` will check all of a conversation. If there is none to make, `heal` should."""
        return not self._healed.get(owner)

    def heal(self, owner: Owner, history: History, edits: Edits, origins: Origins) -> None:
        """Store again whatever is damaged or lost of what the edits remove."""
        originals, records = self._removed(owner, history).missing(edits, origins)
        if originals or records:
            self._store.put(owner, originals, records)
        self._healed.put(owner, True)

    def doubt(self, owner: Owner) -> None:
        """Have a conversation, or those of a scope, checked again at their next request."""
        self._healed.discard(owner.covers)

    def text(self, owners: Sequence[Owner], ref: str, among: Collection[str] | None = None) -> str:
        """An original, as `whole_original` gives it, from the first of the owners that has it."""
        errors = []
        for owner in owners:
            try:
                return whole_original(self._store, owner, ref, among)
            except MissingRef as error:
                errors.append(error)
        for owner in owners:
            self.doubt(owner)
        raise max(errors, key=lambda error: isinstance(error, Damaged), default=MissingRef(absent(ref)))

    def audit(self, owner: Owner) -> list[Event]:
        """The finished compactions, oldest first."""
        events = [Event(**record) for record in damage.all_records(self._store, owner, Record.AUDIT)]
        return sorted(events, key=lambda event: event.time)

    def forget(self, owner: Owner) -> None:
        """Drop what is remembered of a scope or a conversation."""
        self._latest.discard(owner.covers)
        self.doubt(owner)

    def _removed(self, owner: Owner, history: History) -> Removed:
        if self.needs_healing(owner):
            return Removed(self._store, owner, history, self._store.check(owner))
        return Removed(self._store, owner, history, None)

    def _key(self, history: History, length: int) -> str:
        return Record.EDITS.key(f"{self._policy}-{history.chain[length]}")

    def _longest(self, owner: Owner, history: History, lengths: Sequence[int]) -> tuple[int, _Found] | None:
        """The longest of these prefixes that has edits, and its newest ones."""
        keys = {self._key(history, length): length for length in lengths}
        if not keys:
            return None
        # The first is the likeliest to be the one, and asking for its successor now saves a call.
        first = next(iter(keys))
        stamps = self._store.stamps(owner, [*keys, first + "+"])
        key = max(stamps.keys() & keys.keys(), key=lambda key: keys[key], default=None)
        if key is None:
            return None
        newer = None
        if key != first or first + "+" in stamps:
            newer = self._newest(owner, key + "+")
        return keys[key], newer or _Found(key, stamps[key])

    def _newest(self, owner: Owner, key: str) -> _Found | None:
        """The edits under a key, or else under the last of its successors."""
        while key + "+" in (stamps := self._store.stamps(owner, [key, key + "+"])):
            key += "+"
        if key not in stamps:
            return None
        return _Found(key, stamps[key])

    def _edits(self, owner: Owner, history: History, found: _Found) -> Edits | None:
        cached = self._latest.get(owner)
        if cached and cached.found == found:
            return cached.edits
        if cached and cached.found.key == found.key:  # The store has changed under them.
            self._healed.put(owner, False)
        record = self._store.find(owner, [found.key]).get(found.key)
        if record is None:
            return None
        edits = record["edits"]
        if isinstance(record, UncheckedRecord) and not unchecked.edits_are_sound(self._store, owner, history, edits):
            edits = []
        decoded = tuple(map(decode, edits))
        self._latest.put(owner, _Cached(found, decoded), len(dumps(record)))
        return decoded


def _is_notice(message: Message) -> bool:
    return message.role == "user" and not message.typed and all(part.kind is Kind.TEXT for part in message.parts)
