"""Storing edits with all that they remove, and finding them again. `records.py` lists what the records hold."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain, repeat
from sys import getsizeof
from typing import NamedTuple

from ..._core import markers
from ..._core.data import Json
from ..._core.edits import Drop, Edit, Edits, Fold, Recall, Replace, decode, encode, reach
from ..._core.errors import Damaged, MissingRef
from ..._core.history import History
from ..._core.owner import Owner
from ..._core.report import Event
from ..._stores.base import Storage, Text
from ..live import Branch, KnownEdits, LiveConversation, LiveConversations
from . import damage, passing
from .originals import absent, text_of_fold, text_of_messages, text_of_part, unlinked, whole_original
from .records import IMAGES_VERSION, Record

Origins = dict[str, Callable[[], Json]]

_USUAL_FOLD = 64  # Messages.
_EDIT_BYTES = 900  # In memory with its measures and its place in a layout, beside its texts.


class StoredEdits(NamedTuple):
    """The edits for the longest prefix of a history that has any."""

    edits: Edits
    length: int
    """The length of that prefix."""
    next_key: str
    """Where the next edits of this history belong."""
    linked_at: int = 0
    """The length of a prefix that links to another ending's edits. This history then needs a record of its own."""


class _Stamped(NamedTuple):
    key: str
    stamp: object


class Archive:
    """The edits of one policy.

    A history has all that its edits remove, so it can heal the store. Healing is done once for each conversation
    that this process meets, and again whenever a read has found damage.
    """

    def __init__(self, store: Storage, policy: str, live: LiveConversations) -> None:
        self._store, self._live = store, live
        self._key_start = Record.EDITS.key(f"{policy}-")

    def find(self, conversation: LiveConversation, branch: Branch) -> StoredEdits:
        """The stored edits for a history. Prefixes shorter than the one that last had some are tried last."""
        whole = len(branch.history.messages)
        return self._find(conversation, branch, whole + 1, self._key(branch.history, whole))

    def _find(self, conversation: LiveConversation, branch: Branch, end: int, next_key: str) -> StoredEdits:
        """The edits for the longest prefix that is shorter than `end`."""
        owner, history, likely = conversation.owner, branch.history, min(end, conversation.edited_length)
        longest = self._longest(owner, history, range(likely, end)) or self._longest(owner, history, range(likely))
        edits = None
        if longest is not None:
            edits = self._edits(conversation, branch, longest[1])
        if longest is None or edits is None:  # Any edits have been collected or are damaged.
            if branch.edits or longest:
                conversation.is_healed = False
            return StoredEdits((), 0, next_key)
        length, found = longest
        if length == len(history.messages):
            next_key = found.key + "+"
        if edits or not (link := self._store.find(owner, [found.key]).get(found.key, {}).get("link")):
            return StoredEdits(edits, length, next_key)
        # A history that is no longer than the linked one is another branch, which gets a compaction of its own.
        linked = self._newest(owner, link["key"]) if len(history.messages) > link["length"] else None
        if linked and (edits := self._edits(conversation, branch, linked)):
            return StoredEdits(passing.carried_over(edits, history, length, link["refs"]), length, next_key, length)
        return self._find(conversation, branch, length, next_key)._replace(linked_at=length)

    def place_for(self, history: History, stored: StoredEdits, edits: Edits) -> tuple[str, int]:
        """The key for a history's new edits, and the length of the prefix that it stands for.

        Edits that were carried over show that the newest messages do not last, so those are left out of the key.
        """
        lasting = passing.lasting_length(history)
        is_needless = all(reach(edit) <= lasting and edit.since < len(history.messages) for edit in edits)
        if 0 < stored.linked_at < lasting and is_needless:
            return self._key(history, lasting), lasting
        return stored.next_key, len(history.messages)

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
        written = [(encode(edit), edit) for edit in edits]
        records[key] = {"edits": [data for data, _ in written]}
        history, lasting = branch.history, passing.lasting_length(branch.history)
        if key.startswith(self._key(history, len(history.messages))) and (link := passing.link(history, edits, key)):
            records[self._key(history, lasting)] = {"edits": [], "link": link}
        if event:
            records[Record.AUDIT.key(key)] = asdict(event)
        self._store.put(conversation.owner, originals, records)
        winner = None
        if found := self._newest(conversation.owner, key):
            winner = self._edits(conversation, branch, found, written)
        conversation.is_healed = winner == edits
        if winner is None:  # The edits were collected at once.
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
        """The finished compactions, in any order."""
        return [Event(**record) for record in damage.all_records(self._store, owner, Record.AUDIT)]

    def _removed(self, conversation: LiveConversation, history: History) -> "_Removed":
        owner = conversation.owner
        return _Removed(self._store, owner, history, None if conversation.is_healed else self._store.check(owner))

    def _key(self, history: History, length: int) -> str:
        return self._key_start + history.chain[length]

    def _longest(self, owner: Owner, history: History, lengths: Sequence[int]) -> tuple[int, _Stamped] | None:
        """The longest of these prefixes that has edits, and its newest ones."""
        start, chain = self._key_start, history.chain
        keys = {start + chain[length]: length for length in lengths}
        if not keys:
            return None
        # The first key is the likeliest to have edits, and asking for its successor now saves a call.
        first = next(iter(keys))
        stamps = self._store.stamps(owner, [*keys, first + "+"])
        key = max(stamps.keys() & keys.keys(), key=lambda key: keys[key], default=None)
        if key is None:
            return None
        newer = None
        if key != first or first + "+" in stamps:
            newer = self._newest(owner, key + "+")
        return keys[key], newer or _Stamped(key, stamps[key])

    def _newest(self, owner: Owner, key: str) -> _Stamped | None:
        """The edits under a key, or else under the last of its successors."""
        while key + "+" in (stamps := self._store.stamps(owner, [key, key + "+"])):
            key += "+"
        if key not in stamps:
            return None
        return _Stamped(key, stamps[key])

    def _edits(
        self, conversation: LiveConversation, branch: Branch, found: _Stamped, written: Sequence[tuple[Json, Edit]] = ()
    ) -> Edits | None:
        """The edits in a record. Those that are as we have just `written` them stay the same objects."""
        owner, known = conversation.owner, branch.edits
        if known and (known.owner, known.key) == (owner, found.key):
            if known.stamp == found.stamp:
                return known.edits
            conversation.is_healed = False  # The store has changed under the known edits.
        record = self._store.find(owner, [found.key]).get(found.key)
        if record is None:
            return None
        pairs = zip(record["edits"], chain(written, repeat((None, None))), strict=False)
        decoded = tuple(edit if edit and data == ours else decode(data) for data, (ours, edit) in pairs)
        branch.edits = KnownEdits(owner, *found, decoded, weight=sum(map(_weight, decoded)))
        return decoded


def _weight(edit: Edit) -> int:
    """About the bytes that an edit keeps in memory."""
    texts = [edit.text] if isinstance(edit, (Replace, Recall)) else []
    if isinstance(edit, Fold):
        texts = [edit.summary, *(text for _, text in edit.notes), *(text for _, _, text in edit.trimmed)]
    return _EDIT_BYTES + sum(map(getsizeof, texts))


class _Removed:
    """What some edits take out of a view, as the originals and the records that a store must hold for them.

    Most were stored with earlier edits, so an entry is only made once it is known to be missing. `doubtful` is what a
    check of the conversation has just returned, if there was one. Those entries then count as missing, and earlier
    folds are gone through too.
    """

    def __init__(self, store: Storage, owner: Owner, history: History, doubtful: Collection[str] | None) -> None:
        self._store, self._owner, self._history = store, owner, history
        self._is_thorough, self._doubtful = doubtful is not None, frozenset(doubtful or ())

    def missing(self, edits: Edits, origins: Origins) -> tuple[dict[str, Text], dict[str, Json]]:
        """The originals and the records that the store lacks."""
        history = self._history
        originals: dict[str, Callable[[], Text]] = {}
        records: dict[str, Callable[[], Json]] = {}
        for fold in (edit for edit in edits if isinstance(edit, Fold)):
            for start, end in reversed(list(self._folds(fold.through))):
                originals[history.ref(end)] = partial(text_of_fold, history, start, end)
                records[Record.STEPS.key(history.ref(end))] = partial(_steps_record, history, start, end)
        originals.update(_removed_parts(history, edits))
        if self._is_thorough:
            originals.update(self._parts_of_earlier_views())
        records.update(_removed_images(history, edits))
        records |= origins
        held = self._store.held(self._owner, [*originals, *records]) - self._doubtful
        return (
            {ref: make() for ref, make in originals.items() if ref not in held},
            {key: make() for key, make in records.items() if key not in held},
        )

    def _folds(self, end: int) -> Iterator[tuple[int, int]]:
        """The messages of the fold that ends here, unless it is stored, and if need be those of each fold before."""
        keys = [self._history.ref(end), Record.STEPS.key(self._history.ref(end))]
        if not self._is_thorough and len(self._store.held(self._owner, keys)) == len(keys):
            return
        while end:
            start = self._stored_start(end) if self._is_thorough else None
            if start is None:
                start = self._end_of_fold_before(end)
            yield start, end
            end = start if self._is_thorough else 0

    def _stored_start(self, end: int) -> int | None:
        """Where a fold starts, by its original or its record. If only one is lost, the new one must fit the other."""
        ref = self._history.ref(end)
        key = Record.STEPS.key(ref)
        if (text := self._store.original(self._owner, ref)) is not None:
            _, earlier = unlinked(ref, text)
        elif record := self._store.find(self._owner, [key]).get(key):
            earlier = record["earlier"]
        else:
            return None
        if earlier is None:
            return 0
        return next((length for length in range(end) if self._history.ref(length) == earlier), None)

    def _end_of_fold_before(self, end: int) -> int:
        """Where the last stored fold of fewer messages ends, or 0. It is seldom far back, so the search widens."""
        letter, span = Record.STEPS.key(), _USUAL_FOLD
        while end:
            lengths = {letter + self._history.ref(length): length for length in range(max(0, end - span), end)}
            if held := self._store.held(self._owner, list(lengths)):
                return max(lengths[key] for key in held)
            end, span = max(0, end - span), 4 * span
        return 0

    def _parts_of_earlier_views(self) -> Iterator[tuple[str, Callable[[], Text]]]:
        """Damaged parts whose stubs have been folded since. The agent may still have their refs."""
        damaged = {damage.key for damage in self._store.damage(self._owner)}
        return _parts_under(damaged, self._history, len(self._history.messages))


def _parts_under(refs: set[str], history: History, end: int) -> Iterator[tuple[str, Callable[[], Text]]]:
    """The parts before `end` that have these refs, each with a function that gives its text. Most are recent."""
    missing = set(refs)
    for message in reversed(history.messages[:end]):
        if not missing:
            return
        for slot in range(len(message.parts)):
            if (ref := message.ref(slot)) in missing:
                missing.remove(ref)
                yield ref, partial(text_of_part, message, slot)


def _removed_parts(history: History, edits: Edits) -> Iterator[tuple[str, Callable[[], Text]]]:
    """The ref of each original that a marker names, apart from a fold's, with a function that gives its text."""
    for edit in edits:
        if isinstance(edit, Replace):
            message = history.messages[edit.at]
            yield message.ref(edit.slot), partial(text_of_part, message, edit.slot)
        elif isinstance(edit, Fold):
            yield from _parts_under(
                {ref for _, note in edit.notes for ref in markers.own_refs_in(note)}, history, edit.end
            )
        elif isinstance(edit, Drop):
            yield edit.ref(history), partial(text_of_messages, history, edit.at, edit.end)
        elif isinstance(edit, Recall) and edit.text:
            sources = [(history.messages[edit.at - back], slot) for back, slot in edit.sources if back <= edit.at]
            yield from ((message.ref(slot), partial(text_of_part, message, slot)) for message, slot in sources)
            yield edit.ref(history), partial("\n".join, [f"ref={message.ref(slot)}" for message, slot in sources])
    for step in history.steps:
        for at, slot, _ in step.orphans:
            yield history.messages[at].ref(slot), partial(text_of_part, history.messages[at], slot)


def _removed_images(history: History, edits: Edits) -> Iterator[tuple[str, Callable[[], Json]]]:
    """The key of each record of images, with a function that gives the record."""
    for edit in edits:
        if isinstance(edit, Replace) and not edit.keeps_media:
            message = history.messages[edit.at]
            part = message.parts[edit.slot]
            images = [data for sort, data in part.attachments if sort == "image" and data]
            if images and part.text:  # Without text, the original holds them.
                yield Record.IMAGES.key(message.ref(edit.slot)), partial(dict, version=IMAGES_VERSION, images=images)


def _steps_record(history: History, start: int, end: int) -> Json:
    record: Json = {"earlier": None, "messages": [message.raw for message in history.messages[start:end]]}
    if start:
        record["earlier"] = history.ref(start)
    return record
