"""Storing edits with all that they remove, and finding them again. `records.py` lists what the records hold."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import NamedTuple

from ..._core.data import dumps
from ..._core.edits import Edits, decode, encode, reach
from ..._core.errors import Damaged, MissingRef
from ..._core.history import History, Kind, Message
from ..._core.owner import Owner
from ..._core.report import Event
from ..._stores.base import Store, UncheckedRecord
from ..live import Branch, KnownEdits, LiveConversation, LiveConversations
from . import damage, unchecked
from .reading import absent, whole_original
from .records import Record
from .removed import Origins, Removed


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


class Archive:
    """The edits of one policy.

    A history has all that its edits remove, so it can heal the store. That is done once for each conversation that this
    process meets, and again whenever a read has found damage.
    """

    def __init__(self, store: Store, policy: str, live: LiveConversations) -> None:
        self._store, self._policy, self._live = store, policy, live

    def find(self, conversation: LiveConversation, branch: Branch) -> Stored:
        """The stored edits for a history. Prefixes shorter than the one that last had some are tried last."""
        owner, history, likely = conversation.owner, branch.history, conversation.edited_length
        whole = len(history.messages)
        longest = self._longest(owner, history, range(likely, whole + 1))
        if longest is None:
            longest = self._longest(owner, history, range(min(likely, whole + 1)))
        edits = None
        if longest is not None:
            edits = self._edits(conversation, branch, longest[1])
        if longest is None or edits is None:  # If there were any, they have been collected or are damaged.
            if branch.edits or longest:
                conversation.is_healed = False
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
        self,
        conversation: LiveConversation,
        branch: Branch,
        key: str,
        edits: Edits,
        origins: Origins,
        event: Event | None,
    ) -> Edits:
        """Store what the edits remove, then the edits, then the audit record. Returns those that won the key.

        A conversation that is not healed is checked whole on the way.
        """
        originals, records = self._removed(conversation, branch.history).missing(edits, origins)
        records[key] = {"edits": [encode(edit) for edit in edits]}
        if event:
            records[Record.AUDIT.key(key)] = asdict(event)
        self._store.put(conversation.owner, originals, records)
        winner = None
        if found := self._newest(conversation.owner, key):
            winner = self._edits(conversation, branch, found)
        conversation.is_healed = winner == edits
        if winner is None:  # They were collected at once.
            return edits
        return winner

    def heal(self, conversation: LiveConversation, history: History, edits: Edits, origins: Origins) -> None:
        """Store again whatever is damaged or lost of what the edits remove."""
        originals, records = self._removed(conversation, history).missing(edits, origins)
        if originals or records:
            self._store.put(conversation.owner, originals, records)
        conversation.is_healed = True

    def doubt(self, owner: Owner) -> None:
        """Have a conversation, or those of a scope, checked again at their next request."""
        for conversation in self._live.covered_by(owner):
            conversation.is_healed = False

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

    def _removed(self, conversation: LiveConversation, history: History) -> Removed:
        owner = conversation.owner
        return Removed(self._store, owner, history, None if conversation.is_healed else self._store.check(owner))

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

    def _edits(self, conversation: LiveConversation, branch: Branch, found: _Found) -> Edits | None:
        owner, history, known = conversation.owner, branch.history, branch.edits
        if known and (known.owner, known.key) == (owner, found.key):
            if known.stamp == found.stamp:
                return known.edits
            conversation.is_healed = False  # The store has changed under them.
        record = self._store.find(owner, [found.key]).get(found.key)
        if record is None:
            return None
        edits = record["edits"]
        if isinstance(record, UncheckedRecord) and not unchecked.edits_are_sound(self._store, owner, history, edits):
            edits = []
        decoded = tuple(map(decode, edits))
        branch.edits = KnownEdits(owner, *found, decoded, weight=2 * len(dumps(record)))
        return decoded


def _is_notice(message: Message) -> bool:
    return message.role == "user" and not message.typed and all(part.kind is Kind.TEXT for part in message.parts)
