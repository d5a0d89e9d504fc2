"""A view in the making: a history and the edits so far, with what is in view and how large that is.

Sizes here are in the counter's own units, and leave out what no layer may touch. `Budget` turns them into the tokens
that the provider is expected to report.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from .._core import markers
from .._core.cache import cached_property
from .._core.data import readable
from .._core.edits import Drop, Edit, Edits, Fold, Mend, Omit, Recall, Replace, combine
from .._core.history import History, Message, Part, Role, Size, Spot, Step, total
from .._providers.counting import MESSAGE_TOKENS, Count, measure, measure_text
from .terms import ModelSummary

_NOTE_BYTES = 160  # For the message around a text that ctxfold adds.


class _SizeChanges:
    """By how much some messages have changed. Layers ask about every possible cut."""

    def __init__(self, by_message: Mapping[int, Size]) -> None:
        self.by_message, self.total = by_message, total(by_message.values())
        self._places = sorted(by_message)
        self._sums = [0, *accumulate([by_message[at].tokens for at in self._places])]

    def tokens_from(self, start: int) -> int:
        return self._sums[-1] - self._sums[bisect_left(self._places, start)]


_NO_CHANGES = _SizeChanges({})


class Measured(NamedTuple):
    """Some edits, sorted and measured. This holds for every history that opens with the same messages."""

    edits: Edits
    edits_hash: int
    opening: Sequence[Message]
    """The messages as far as the last one that has changed in size."""
    wide: Edits
    """The edits that are not of single parts."""
    of_parts: Mapping[tuple[int, int], Replace | Omit]
    changes: Mapping[tuple[int, int], Size]
    """By how much each of those parts has changed."""
    of_messages: _SizeChanges
    """What those parts, and recalled passages, change in the size of each message."""
    fold: Fold | None
    notes: Size
    """The size of what stands in for the folded steps."""


_UNEDITED = Measured((), hash(()), [], (), {}, {}, _NO_CHANGES, None, Size())


class DraftView(Struct, frozen=True, eq=False, dict=True):
    """Immutable, so a layer can try edits out by applying them."""

    history: History
    edits: Edits
    count: Count
    drops_thinking: bool = True
    new_summary: ModelSummary | None = None
    """A summary that has just been written for the next checkpoint."""
    like: Measured | None = None
    """The measures of an earlier view by the same counter. They only save time."""

    def apply(self, edits: Sequence[Edit], layer: str = "", due: bool = False) -> "DraftView":
        """The view with more edits, and without the signed thinking that they make stale."""
        if not edits:
            return self
        if self.drops_thinking:
            edits = [*edits, *self.without_thinking(min(map(_first_affected, edits)))]
        stamped = (replace(edit, since=self.length, layer=layer, due=due) for edit in edits)
        return replace(self, edits=combine(self.edits, stamped), like=self.measured)

    def shrinks_with(self, edits: Sequence[Edit]) -> bool:
        """Whether these edits would make the view smaller."""
        return self.apply(edits).used < self.used

    def without_thinking(self, start: int) -> list[Omit]:
        """The edits that leave out the signed thinking from a message on."""
        signed = (spot for spot in self.spots(start) if spot.part.signed and not self.edit_of(spot))
        return [Omit(at=spot.at, slot=spot.slot) for spot in signed]

    # What is in view.

    @property
    def length(self) -> int:
        """How many messages the history has."""
        return len(self.history.messages)

    @property
    def fold(self) -> Fold | None:
        """The edit that stands in for the oldest steps."""
        return self.measured.fold

    @property
    def start(self) -> int:
        """The first message that is not folded."""
        fold = self.measured.fold
        return fold.end if fold else 0

    @property
    def outgrown(self) -> bool:
        """Whether new messages cannot follow these edits.

        Either the messages need a part that is gone, or the fold took the newest step too, and then a late result or
        the user came in place of a reply.
        """
        for earlier, later in reversed(self.history.ties):
            if later.at < self.start:
                break
            if later.at not in self.dropped and self._is_gone(earlier):
                return True
        if self.fold is None or self.fold.through != self.fold.end or self.fold.end >= self.length:
            return False
        return self.history.messages[self.fold.end].role != "assistant"

    def _is_gone(self, spot: Spot) -> bool:
        if self.fold and spot.at < self.fold.end:
            return spot.at not in self.fold.kept or isinstance(self.edit_of(spot), Omit)
        return spot.at in self.dropped

    @property
    def last_compaction(self) -> int:
        """How long the history was at the last compaction that the gates started, or 0."""
        return max((edit.since for edit in self.edits if edit.due), default=0)

    def just_folded_for(self, topic: str) -> bool:
        """Whether a compaction has folded this very history already, with this topic."""
        return self.fold is not None and self.fold.due and self.fold.since >= self.length and self.fold.topic == topic

    @property
    def reset(self) -> int | None:
        """The message before which the provider reads nothing, if it has compacted the view itself."""
        if self.history.reset < self.start:
            return None
        return self.history.reset

    @cached_property
    def steps(self) -> Sequence[Step]:
        """The steps that are in view."""
        unfolded = self.history.steps_between(self.start, self.length)
        return [step for step in unfolded if step.start not in self.dropped] if self.dropped else unfolded

    @cached_property
    def drops(self) -> Sequence[Drop]:
        """The edits that stand for completed focuses."""
        return [edit for edit in self.measured.wide if isinstance(edit, Drop)]

    @cached_property
    def recalls(self) -> Sequence[Recall]:
        """The edits that put passages beside a turn, or have taken them away."""
        return [edit for edit in self.measured.wide if isinstance(edit, Recall)]

    @cached_property
    def dropped(self) -> frozenset[int]:
        """The messages that completed focuses leave out."""
        if not self.drops:
            return frozenset()
        step_at = self.history.step_at
        return frozenset(
            at for drop in self.drops for at in range(drop.at, drop.end) if step_at(at).start not in drop.kept
        )

    def spots(self, start: int, end: int | None = None) -> Iterator[Spot]:
        """The parts in view of a range of messages that are not folded."""
        return (spot for spot in self.history.spots(start, end) if spot.at not in self.dropped)

    @property
    def summary(self) -> ModelSummary:
        """The newest summary. The earlier summary stays if a model fails to renew it."""
        if self.new_summary:
            return self.new_summary
        if self.fold:
            return ModelSummary(self.fold.summary, self.fold.summarized)
        return ModelSummary()

    def edit_of(self, spot: Spot) -> Replace | Omit | None:
        """What has been done to a part."""
        return self.measured.of_parts.get(spot.place)

    def text_of(self, spot: Spot) -> str:
        """A part's text, or what has replaced it."""
        edit = self.edit_of(spot)
        if isinstance(edit, Replace):
            return edit.text
        return spot.part.text

    def stands_for(self, edit: Edit) -> markers.What | None:
        """What the text of an edit is, such as a stub or a clipped result, if it replaces a part."""
        if not isinstance(edit, Replace):
            return None
        return markers.kind_of(edit.text, self.history.messages[edit.at].parts[edit.slot].id)

    # How large the view is.

    def size_of(self, spot: Spot) -> Size:
        """A part's size in the view."""
        edit = self.edit_of(spot)
        if edit is None:
            return self.history.messages[spot.at].sizes[spot.slot]
        return self._size_after(edit, spot.part)

    def _size_after(self, edit: Replace | Omit, part: Part) -> Size:
        if isinstance(edit, Omit):
            return self.note_size(markers.NO_THINKING)
        if edit.keeps_media or part.kind == "call":
            return measure(replace(part, text=edit.text), self.count)
        return measure_text(edit.text, self.count)

    @cached_property
    def size(self) -> Size:
        """The size of the view's history."""
        totals, measured = self.history.totals, self.measured
        sizes = [totals[-1].less(totals[self.start]), measured.of_messages.total, measured.notes]
        if measured.wide:
            sizes.append(self._other_changes.total)
        if measured.fold and measured.fold.kept:
            sizes += self._kept_sizes(measured.fold)
        if self.reset is None:
            return total(sizes)
        return replace(total(sizes), tokens=self.used_from(self.reset))

    @property
    def used(self) -> int:
        """The tokens of the view's history."""
        return self.size.tokens

    @property
    def doubt(self) -> int:
        """How many of the used tokens the provider may not charge, for attachments that the model has not seen yet."""
        doubt = 0
        for at in reversed(range(self.start, self.length)):
            if self.history.messages[at].role == "assistant":
                break
            for spot in self.spots(at, at + 1):
                edit = self.edit_of(spot)
                if edit is None or (isinstance(edit, Replace) and edit.keeps_media):
                    doubt += spot.part.doubt
        return doubt

    def used_from(self, start: int) -> int:
        """The tokens of the messages from `start` on, none of which may be folded."""
        changed = self.measured.of_messages.tokens_from(start) + self._other_changes.tokens_from(start)
        return self.history.totals[-1].tokens - self.history.totals[start].tokens + changed

    @cached_property
    def measured(self) -> Measured:
        """The edits, of which only those are measured that an earlier view did not have."""
        if not self.edits:
            return _UNEDITED
        messages, like = self.history.messages, self.like
        if like and like.opening != messages[: len(like.opening)]:
            like = None
        if like and like.edits == self.edits:
            return like
        wide = tuple(edit for edit in self.edits if not isinstance(edit, (Replace, Omit)))
        fold = next((edit for edit in wide if isinstance(edit, Fold)), None)
        trims = fold.part_edits() if fold else []
        of_parts = {(edit.at, edit.slot): edit for edit in (*self.edits, *trims) if isinstance(edit, (Replace, Omit))}
        changes: dict[tuple[int, int], Size] = {}
        by_message: dict[int, Size] = {}
        for place, edit in of_parts.items():
            at, slot = place
            if like and like.of_parts.get(place) is edit:
                change = like.changes[place]
            else:
                change = self._size_after(edit, messages[at].parts[slot]).less(messages[at].sizes[slot])
            changes[place] = change
            by_message[at] = by_message[at].plus(change) if at in by_message else change
        for recall in wide:
            if isinstance(recall, Recall) and recall.text:
                by_message[recall.at] = self.note_size(recall.text, recall.role).plus(by_message.get(recall.at, Size()))
        opening, of_messages = messages[: max(by_message, default=-1) + 1], _SizeChanges(by_message)
        notes = total(self.note_size(text, role) for role, text in fold.notes) if fold else Size()
        return Measured(self.edits, hash(self.edits), opening, wide, of_parts, changes, of_messages, fold, notes)

    @cached_property
    def _other_changes(self) -> _SizeChanges:
        """What repairs and focuses add to the measured changes."""
        messages = self.history.messages
        changes: dict[int, Size] = {}
        if mended := {edit.at for edit in self.measured.wide if isinstance(edit, Mend)}:
            for step in self.steps:
                if step.start in mended:
                    changes[step.start] = changes.get(step.start, Size()).plus(self._added_by_repair(step))
        for at in self.dropped:
            changes[at] = Size().less(messages[at].size).less(self.measured.of_messages.by_message.get(at, Size()))
        return _SizeChanges(changes) if changes else _NO_CHANGES

    def _kept_sizes(self, fold: Fold) -> list[Size]:
        """The sizes of the messages that outlive a fold, and of what the writer may add to their steps."""
        messages = self.history.messages
        sizes = [messages[at].size for at in fold.kept]
        last_kept = {self.history.step_at(at): at for at in fold.kept if not messages[at].instructs}
        for step, last in last_kept.items():
            if step.broken:
                sizes.append(self._added_by_repair(step))
            elif messages[last].role == "assistant":
                sizes.append(self.note_size(markers.STEPS_LEFT_OUT))
        return sizes

    def _added_by_repair(self, step: Step) -> Size:
        added = [self.note_size(markers.no_result(call.part.id)) for call, result in step.pairs if result is None]
        # A result in plain text gets a block or a message of its own.
        added += [self.note_size(call.part.id) for call, result in step.pairs if result and result.part.loose]
        for orphan in step.orphans:
            # An orphan is counted again with its label, since texts can come to more together than apart.
            text = self.text_of(orphan)
            labelled = markers.orphaned(self.history.messages[orphan.at].ref(orphan.slot), text)
            added.append(self.note_size(labelled).less(Size(self.count(text), len(text))))
        return total(added)

    def note_size(self, text: str, role: Role = "user") -> Size:
        """The size of a message that ctxfold adds. A result comes with the call that is made up for it."""
        parts = [Part("text", (), text)]
        if role == "tool":
            id, arguments = markers.carrier_id(text), readable(markers.CARRIER_ARGUMENTS)
            parts = [Part("call", (), arguments, id, markers.CARRIER_TOOL), Part("result", (), text, id)]
        return total(size for part in parts for size in (measure(part, self.count), Size(MESSAGE_TOKENS, _NOTE_BYTES)))


def _first_affected(edit: Edit) -> int:
    """The first message in view whose prefix an edit changes."""
    if isinstance(edit, Fold):
        return edit.end
    return edit.at + 1
