"""What left a view, each beside what stood in for it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from .._core.data import REF_LENGTH, Json
from .._core.history import Kind
from .._core.stretches import shared_start
from .texts import Texts

T = TypeVar("T")
_FOR_STEPS = ("checkpoint", "snipped", "focus")  # These markers stand for whole steps, and the others for one part.
_QUOTED_REF = re.compile(f"ref=([0-9a-f]{{{REF_LENGTH}}})")


class Lists(NamedTuple):
    """The names of a request's messages."""

    history: list[str]
    view: list[str]


class Change(NamedTuple):
    """Some pieces, and those that stood in for them."""

    how: str
    """What the new piece's marker says. Without one it is "replaced", "removed", "added", "released" for recalled
    passages, "thinking", or "agent" and "provider" for what ctxfold had no part in."""
    original: list[int]
    """What left the view, or for recalled passages the texts that they are from."""
    stand_in: list[int]
    is_of_one_part: bool = False
    """Whether a single part changed. Then `original` is that part, followed by any earlier clip of it."""
    on_arrival: bool = False
    """Whether no view ever held the original."""

    @property
    def left(self) -> list[int]:
        """What the change took out of the view. When a clipped part is cut again, that is only the clip."""
        if self.how == "recalled":
            return []
        if self.is_of_one_part:
            return self.original[-1:]
        return self.original

    def data(self, layer: str, texts: Texts) -> Json:
        """The change as data for the page."""
        data = {**self._asdict(), "layer": layer}
        if self.how == "recalled":
            data["elsewhere"] = [ref for ref in _quoted(texts, self.stand_in[0]) if ref not in texts.originals]
        return data


class Difference:
    """The difference between a view, and the one before it with the history's new messages added."""

    def __init__(self, texts: Texts, earlier: Lists, now: Lists) -> None:
        self._texts = texts
        dropped, self.arrived = _differing(earlier.history, now.history)
        self.left, self.entered = _differing(earlier.view, now.view)
        self._dropped = set(texts.pieces_of(dropped))
        self._new = texts.pieces_of(self.arrived)

    def changes(self) -> list[Change]:
        """What changed in the view. Changes of whole steps come first."""
        if not self.left and self.entered == self.arrived:
            return []
        before, after = [*self._texts.pieces_of(self.left), *self._new], self._texts.pieces_of(self.entered)
        went, came = _without(before, after), _without(after, before)
        paired, unpaired = self._pair(went, came)
        accounted_for = [number for change in paired for number in change.left]
        return [*self._of_steps(_without(went, accounted_for), unpaired), *paired]

    def _pair(self, went: Sequence[int], came: Sequence[int]) -> tuple[list[Change], list[int]]:
        """The changes of single parts, and the new pieces that stand for no single part."""
        texts, paired, unpaired = self._texts, [], []
        # Without a marker, a new result is known by its call. What went may itself have been a clip, with a ref.
        by_call = {(piece.kind, piece.id): number for number in went if (piece := texts.pieces[number]).id}
        by_ref = {piece.ref: number for number in went if (piece := texts.pieces[number]).ref}
        for number in came:
            piece = texts.pieces[number]
            earlier = by_ref.get(piece.ref, by_call.get((piece.kind, piece.id)))
            original = texts.originals.get(piece.ref, earlier)
            if piece.mark == "recalled":
                sources = [texts.originals[ref] for ref in _quoted(texts, number) if ref in texts.originals]
                paired.append(Change("recalled", sources, [number]))
            elif original is None or piece.mark in _FOR_STEPS:
                unpaired.append(number)
            else:
                originals = [original] if earlier in (None, original) else [original, earlier]
                how, is_new = piece.mark or "replaced", original in self._new
                paired.append(Change(how, originals, [number], is_of_one_part=True, on_arrival=is_new))
        return paired, unpaired

    def _of_steps(self, went: Sequence[int], came: Sequence[int]) -> list[Change]:
        pieces = self._texts.pieces
        main = next((pieces[number].mark for number in came if pieces[number].mark in _FOR_STEPS), "")
        if not main and any(pieces[number].kind == Kind.SUMMARY.value for number in self._new):
            main = "provider"
        elif not main and self._dropped:  # A rewind also takes stubs away, and brings their originals back.
            main = "agent"
        groups: dict[str, list[int]] = {}
        for number in went:
            if number in self._dropped:
                how = "agent"
            elif pieces[number].mark == "recalled":
                how = "released"
            elif pieces[number].kind == Kind.THINKING.value and not main:
                how = "thinking"
            else:
                how = main or "removed"
            groups.setdefault(how, []).append(number)

        if "removed" in groups and "thinking" in groups:  # The reasoning went with its steps.
            together = {*groups["removed"], *groups.pop("thinking")}
            groups["removed"] = [number for number in went if number in together]
        if not main:
            main = next((how for how in ("removed", "thinking") if how in groups), "added")
        changes = [Change(how, numbers, []) for how, numbers in groups.items() if how != main]
        if came or main in groups:
            changes.insert(0, Change(main, groups.get(main, []), list(came)))
        return changes


def _differing(earlier: list[str], later: list[str]) -> tuple[list[str], list[str]]:
    """What only the earlier list has, and what only the later one has."""
    same = shared_start(earlier, later)
    old, new = earlier[same:], later[same:]
    if not old:
        return [], new
    return _without(old, new), _without(new, old)


def _without(items: Iterable[T], others: Iterable[T]) -> list[T]:
    """The items less the others. Equal messages are common, so each other takes away only one item, the last."""
    remaining, kept = Counter(others), []
    for item in reversed(list(items)):
        if remaining[item]:
            remaining[item] -= 1
        else:
            kept.append(item)
    return kept[::-1]


def _quoted(texts: Texts, number: int) -> list[str]:
    """The refs of what some recalled passages are from."""
    piece = texts.pieces[number]
    return [ref for ref in dict.fromkeys(_QUOTED_REF.findall(piece.text)) if ref != piece.ref]
