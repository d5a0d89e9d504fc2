"""What edits take out of a view, as the originals and the records that a store must hold for them."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial

from ..._core import markers
from ..._core.data import Json
from ..._core.edits import Drop, Edits, Fold, Recall, Replace
from ..._core.history import History
from ..._core.owner import Owner
from ..._stores.base import Store, Text
from .originals import text_of_fold, text_of_messages, text_of_part, unlinked
from .records import Record

IMAGES_VERSION = 1
Origins = dict[str, Callable[[], Json]]


class Removed:
    """Most of it was stored with earlier edits, so each entry is only made once it is known to be missing.

    `unchecked` is what a check of the conversation has just returned, if there was one. Then earlier folds are gone
    through too, and entries without a hash count as missing, so that they get one.
    """

    def __init__(self, store: Store, owner: Owner, history: History, unchecked: Collection[str] | None) -> None:
        self._store, self._owner, self._history = store, owner, history
        self._is_thorough, self._unchecked = unchecked is not None, frozenset(unchecked or ())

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
        held = self._store.held(self._owner, [*originals, *records]) - self._unchecked
        return (
            {ref: make() for ref, make in originals.items() if ref not in held},
            {key: make() for key, make in records.items() if key not in held},
        )

    def _folds(self, end: int) -> Iterator[tuple[int, int]]:
        """The messages of the fold that ends here, and if need be those of each fold before it."""
        while end:
            start = self._stored_start(end) if self._is_thorough else None
            if start is None:
                start = max((length for length in self._folded if length < end), default=0)
            yield start, end
            end = start if self._is_thorough else 0

    def _stored_start(self, end: int) -> int | None:
        """Where a fold starts, by its original or its record. If only one is lost, the new one must fit the other."""
        ref = self._history.ref(end)
        key = Record.STEPS.key(ref)
        if ref not in self._unchecked and (text := self._store.original(self._owner, ref)) is not None:
            _, earlier = unlinked(ref, text)
        elif record := self._store.find(self._owner, [key]).get(key):
            earlier = record["earlier"]
        else:
            return None
        if earlier is None:
            return 0
        return next((length for length in range(end) if self._history.ref(length) == earlier), None)

    @cached_property
    def _folded(self) -> list[int]:
        """The lengths at which stored folds of this history end."""
        history = self._history
        lengths = {Record.STEPS.key(history.ref(length)): length for length in range(len(history.messages))}
        return [lengths[key] for key in self._store.held(self._owner, list(lengths))]

    def _parts_of_earlier_views(self) -> Iterator[tuple[str, Callable[[], Text]]]:
        """Damaged parts whose stubs have been folded since. The agent may still have their refs."""
        if damaged := {damage.key for damage in self._store.damage(self._owner)}:
            for at, slot, _ in self._history.spots(0):
                message = self._history.messages[at]
                if message.ref(slot) in damaged:
                    yield message.ref(slot), partial(text_of_part, message, slot)


def folds(store: Store, owner: Owner, ref: str | None) -> Iterator[tuple[str, Json]]:
    """The ref and the record of the steps that a checkpoint's own fold took, and then those of each earlier fold."""
    seen = set()  # A damaged link in an unchecked record can lead back.
    while ref and ref not in seen:
        seen.add(ref)
        key = Record.STEPS.key(ref)
        record = store.find(owner, [key]).get(key)
        if record is None:
            return
        yield ref, record
        ref = record["earlier"]


def _removed_parts(history: History, edits: Edits) -> Iterator[tuple[str, Callable[[], Text]]]:
    """The ref of each original that a marker names, apart from a fold's, with a function that gives its text."""
    for edit in edits:
        if isinstance(edit, Replace):
            message = history.messages[edit.at]
            yield message.ref(edit.slot), partial(text_of_part, message, edit.slot)
        elif isinstance(edit, Fold):
            if refs := {ref for _, note in edit.notes for ref in markers.own_refs_in(note)}:
                for at, slot, _ in history.spots(0, edit.end):
                    message = history.messages[at]
                    if message.ref(slot) in refs:
                        yield message.ref(slot), partial(text_of_part, message, slot)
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
