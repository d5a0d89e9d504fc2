"""Writing a view. Whatever no edit touches is the caller's own object, so it cannot have changed."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from .._core import markers
from .._core.data import Json, Path, value_at, with_value_at
from .._core.edits import Drop, Edit, Edits, Fold, Mend, Omit, Recall, Replace
from .._core.history import TOOL_CHANGES, History, Part, Role, Spot, Step
from .base import Format
from .lifetimes import longest_first

_GONE = object()


class ViewRun(NamedTuple):
    """Messages of the view, and the range of the history that they stand for."""

    start: int
    end: int
    messages: list[Json]
    edits: Sequence[Edit] = ()


class Layout:
    """Where some edits lie. This holds for every history that opens with the same messages."""

    def __init__(self, history: History, edits: Edits, like: "Layout | None") -> None:
        self.edits = edits
        self.by_place: dict[int, list[Edit]] = {}
        for edit in edits:
            self.by_place.setdefault(edit.at, []).append(edit)
        self.opening = history.messages[: max(self.by_place, default=-1) + 1]
        self.wide = sorted({edit.at for edit in edits if not isinstance(edit, (Replace, Omit))})
        """The places of the edits that are not of single parts."""
        self.changes: dict[int, Mapping[Path, Any]] = {}
        """What was changed in the messages written so far, if that is only text. Views thus share nothing mutable."""
        if like:
            known = like.changes.copy().items()  # Another thread may be adding to them.
            self.changes = {at: changes for at, changes in known if like.by_place[at] == self.by_place.get(at)}


class Writer:
    """Applies edits to a history. `original` gives the object to use for a message that is kept.

    `like` is the layout of an earlier view in this format, which only saves time.
    """

    def __init__(
        self,
        format: Format,
        history: History,
        edits: Edits,
        original: Callable[[int], Json],
        like: Layout | None = None,
    ) -> None:
        self.format, self.history, self.original = format, history, original
        if like and like.opening != history.messages[: len(like.opening)]:
            like = None
        self.layout = like if like and like.edits == edits else Layout(history, edits, like)
        self.edits = self.layout.by_place
        # What a fold does to the messages that it keeps.
        self._trims: defaultdict[int, list[Edit]] = defaultdict(list)

    def runs(self, every_edit: bool = True) -> Iterator[ViewRun]:
        """The view, in order. Without `every_edit`, an edit of a single part gets no run, and may be listed in none."""
        at, length = 0, len(self.history.messages)
        places = sorted(self.edits) if every_edit else self.layout.wide
        for edited in [*places, length]:
            if at < edited:
                yield ViewRun(at, edited, list(map(self.original if every_edit else self._message, range(at, edited))))
                at = edited
            if at == edited < length and all(isinstance(edit, (Replace, Omit)) for edit in self.edits[at]):
                yield ViewRun(at, at + 1, [self._message(at)], self.edits[at])
                at += 1
            elif at == edited < length:
                run = self._run(at)
                inside = places[bisect_left(places, at) : bisect_left(places, run.end)]
                yield run._replace(edits=[edit for place in inside for edit in self.edits[place]])
                at = run.end

    def _run(self, at: int) -> ViewRun:
        if at not in self.edits:
            return ViewRun(at, at + 1, [self.original(at)])
        wide = {type(edit): edit for edit in self.edits[at]}
        if isinstance(fold := wide.get(Fold), Fold):
            return self._fold(fold)
        if isinstance(drop := wide.get(Drop), Drop):
            return self._drop(drop)
        if Mend in wide and (step := self.history.step_at(at)).start == at:
            return ViewRun(at, step.end, longest_first(self._mend(step)))
        if isinstance(recall := wide.get(Recall), Recall) and recall.text:
            return ViewRun(at, at + 1, self._with_passages(recall))
        return ViewRun(at, at + 1, [self._message(at)])

    def _with_passages(self, recall: Recall) -> list[Json]:
        """A message with its recalled passages. The passages come first, unless the message may have results."""
        format, message = self.format, self._message(recall.at)
        if recall.role == "tool":
            return [message, *format.as_result(recall.text)]
        note = format.say("user", recall.text)
        if recall.as_block and isinstance(note.get(format.content_key), str):
            note[format.content_key] = [format.text_block(recall.text)]
        if any(part.kind == "result" or part.needs for part in self.history.messages[recall.at].parts):
            return format.join(message, note)
        return format.join(note, message)

    def _message(self, at: int, without: Sequence[int] = ()) -> Json:
        raw = self.original(at)
        if without or at in self._trims:
            changes = self._changes(raw, at, without)
        elif at not in self.edits:
            return raw
        elif (known := self.layout.changes.get(at)) is not None:
            changes = known
        else:
            changes = self._changes(raw, at, ())
            if all(new is _GONE or isinstance(new, str) for new in changes.values()):
                self.layout.changes[at] = changes
        changed: Json = _changed(raw, changes) if changes else raw
        return changed

    def _changes(self, raw: Json, at: int, without: Sequence[int]) -> Mapping[Path, Any]:
        parts = self.history.messages[at].parts
        changes: dict[Path, Any] = {}
        for edit in (*self.edits.get(at, ()), *self._trims.get(at, ())):
            if isinstance(edit, Replace):
                part = parts[edit.slot]
                value = value_at(raw, part.path)
                if part.kind == "call":
                    changes[part.path] = self.format.with_arguments(value, edit.text)
                else:
                    changes[part.path] = self.format.rewrite(value, part, edit.text, edit.keeps_media)
            elif isinstance(edit, Omit):
                changes[parts[edit.slot].path] = _GONE
        changes |= {parts[slot].path: _GONE for slot in without}
        if _GONE in changes.values():
            changes |= self._filling(parts, changes)
        return changes

    def _filling(self, parts: Sequence[Part], changes: Mapping[Path, Any]) -> dict[Path, Any]:
        """The change that keeps a message from being empty, which is refused. Reasoning in a field is no content."""
        content = [part for part in parts if part.kind != "thinking" or part.path[:1] == (self.format.content_key,)]
        if not content:
            return {(self.format.content_key,): markers.NO_THINKING}
        if all(changes.get(part.path) is _GONE for part in content):
            return {content[0].path: self.format.text_block(markers.NO_THINKING, "assistant")}
        return {}

    def _mend(self, step: Step) -> list[Json]:
        """The reply, then a result for each call, then orphans as text, then whatever else came between."""
        messages, everything = self.history.messages, range(step.start, step.end)
        mended = [self._message(at) for at in everything if messages[at].role == "assistant"]
        rest = []
        placed = {spot.place for spot in (*step.orphans, *(result for _, result in step.pairs)) if spot}
        for call, result in () if step.pending else step.pairs:
            if (result is None and call.part.stays_open) or (result and messages[result.at].role == "assistant"):
                continue
            if result is None:
                original = value_at(messages[call.at].raw, call.part.path)
                rest.append(self.format.answer(call.part, original, markers.no_result(call.part.id)))
            elif result.part.loose and call.slot >= 0:
                original = value_at(messages[call.at].raw, call.part.path)
                rest.append(self.format.result(call.part, original, self._text(result)))
            else:
                others = [slot for slot in range(len(messages[result.at].parts)) if slot != result.slot]
                rest.append(self._message(result.at, without=others))
        for orphan in step.orphans:
            ref = messages[orphan.at].ref(orphan.slot)
            rest.append(self.format.say("user", markers.orphaned(ref, self._text(orphan))))
        for at in everything:
            parts = enumerate(messages[at].parts)
            results = [slot for slot, part in parts if (at, slot) in placed or part.loose]
            if messages[at].role != "assistant" and len(results) < len(messages[at].parts):
                rest.append(self._message(at, without=results))
        return mended + self._joined(rest)

    def _text(self, spot: Spot) -> str:
        """A part's text as the view has it."""
        edits = (edit for edit in self.edits.get(spot.at, ()) if isinstance(edit, Replace) and edit.slot == spot.slot)
        return next((edit.text for edit in edits), spot.part.text)

    def _fold(self, fold: Fold) -> ViewRun:
        following = self._run(fold.end) if fold.through > fold.end else ViewRun(fold.end, fold.end, [])
        notes = [(role, message) for role, text in fold.notes for message in self._note(role, text)]
        for edit in fold.part_edits():
            self._trims[edit.at].append(edit)
        system = [self._as_system(at) for at in fold.kept if self.history.messages[at].instructs]
        steps = self._kept_steps(fold, has_next=bool(following.messages))
        if self.format.system_may_lead:
            messages = [*(note for _, note in notes), *system, *steps, *following.messages]
        else:  # A system message must then follow the user's message, and precede a reply.
            early, late = ([note for role, note in notes if (role == "system") == is_late] for is_late in (False, True))
            while steps and steps[0].get(self.format.role_key) == self.format.user_role:  # The request's images.
                early.append(steps.pop(0))
            if steps:
                messages = [*early, *late, *system, *steps, *following.messages]
            else:
                messages = [*early, *following.messages, *late, *system]
        messages = self._joined(messages)
        return ViewRun(fold.at, following.end, longest_first(messages) if fold.kept else messages)

    def _note(self, role: Role, text: str) -> list[Json]:
        if role == "tool":
            return self.format.as_result(text)
        return [self.format.say(role, text)]

    def _as_system(self, at: int) -> Json:
        """A kept system message.

        A provider's compaction would hide the checkpoint, so only its changes of tools stay.
        """
        message = self.history.messages[at]
        if message.role == "system":
            return self._message(at)
        changes = next(part for part in reversed(message.parts) if part.name == TOOL_CHANGES)
        return {"role": "system", self.format.content_key: value_at(self.original(at), changes.path)}

    def _kept_steps(self, fold: Fold, has_next: bool) -> list[Json]:
        """The steps that outlive a fold. A reply that ended one must not run into the next, or end the view."""
        messages = self.history.messages
        kept = [at for at in fold.kept if not messages[at].instructs]
        written: list[Json] = []
        for step, group in groupby(kept, self.history.step_at):
            places = list(group)
            written += self._mend(step) if step.broken else map(self._message, places)
            ends_in_reply = messages[places[-1]].role == "assistant" and not step.broken
            if ends_in_reply and not (has_next and places[-1] == kept[-1]):
                written.append(self.format.say("user", markers.STEPS_LEFT_OUT))
        return written

    def _drop(self, drop: Drop) -> ViewRun:
        messages: list[Json] = []
        for at in drop.kept:
            end = self.history.step_at(at).end
            while at < end:
                _, at, more, _ = self._run(at)
                messages += more
        return ViewRun(drop.at, at, messages)

    def _joined(self, messages: list[Json]) -> list[Json]:
        joined = messages[:1]
        for message in messages[1:]:
            joined += self.format.join(joined.pop(), message)
        return joined


def messages_of(runs: Iterable[ViewRun]) -> list[Json]:
    """The messages of some runs."""
    return [message for run in runs for message in run.messages]


def _changed(value: Any, changes: Mapping[Path, Any]) -> Any:
    """A value with some paths replaced or removed. Only what lies on those paths is copied."""
    if () in changes:
        return changes[()]
    if len(changes) == 1:  # The usual stub, of which a view can have hundreds.
        [(path, new)] = changes.items()
        if new is not _GONE:
            return with_value_at(value, path, new)
    below: defaultdict[str | int, dict[Path, Any]] = defaultdict(dict)
    for path, new in changes.items():
        below[path[0]][path[1:]] = new
    items = dict(value) if isinstance(value, dict) else dict(enumerate(value))
    items |= {key: _changed(items.get(key), inner) for key, inner in below.items()}
    kept = {key: item for key, item in items.items() if item is not _GONE}
    return kept if isinstance(value, dict) else list(kept.values())
