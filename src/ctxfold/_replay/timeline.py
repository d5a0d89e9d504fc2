"""A conversation request by request: what each view held, and how it differed from the one before.

A timeline is the one shape of data behind the page, for a replay and for a store alike. It is made by comparing lists
of messages, so it works for any strategy, and it takes room only for what each request adds.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from .._core.data import REF_LENGTH, Json
from .._core.stretches import shared_start, stretches
from .texts import GROUPS, Texts

_NOT_OURS = ("agent", "provider")

T = TypeVar("T")
_FOR_STEPS = ("checkpoint", "snipped", "focus")  # These markers stand for whole steps, and the others for one part.
_QUOTED_REF = re.compile(f"ref=([0-9a-f]{{{REF_LENGTH}}})")


# What left a view, each beside what stood in for it.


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
        if not main and any(pieces[number].kind == "summary" for number in self._new):
            main = "provider"
        elif not main and self._dropped:  # A rewind also takes stubs away, and brings their originals back.
            main = "agent"
        groups: dict[str, list[int]] = {}
        for number in went:
            if number in self._dropped:
                how = "agent"
            elif pieces[number].mark == "recalled":
                how = "released"
            elif pieces[number].kind == "thinking" and not main:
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


class Timeline:
    """Each request is data for the page. Its view is written in terms of the view of the request that it is `after`."""

    def __init__(self, texts: Texts) -> None:
        self.texts = texts
        self.requests: list[Json] = []
        self._splits: list[list[int]] = []

    def add(self, after: int | None, earlier: Lists, now: Lists, frame: Sequence[str], figures: Json) -> list[Change]:
        """Add a request whose messages the texts have. `frame` names its system prompt and its tools.

        The figures have its `tokens`, and whatever else is known of `budget`, `reason`, `layers`, `time` and so on.
        Returns its changes.
        """
        texts, difference = self.texts, Difference(self.texts, earlier, now)
        earlier_split = [0] * len(GROUPS) if after is None else self._splits[after]
        left, entered, fixed = texts.split(difference.left), texts.split(difference.entered), texts.split(frame)
        split = [size - less + more for size, less, more in zip(earlier_split, left, entered, strict=True)]
        self._splits.append(split)
        # Only the total is known in the provider's tokens, so each kind gets its share of that.
        scale = figures["tokens"] / max(1, sum(split) + sum(fixed))
        pieces = stretches(earlier.view, now.view)
        request = {
            **figures,
            "after": after,
            "frame": texts.add_pieces(tuple(frame), texts.pieces_of(frame)),
            "view": [piece if isinstance(piece, list) else texts.numbers[piece] for piece in pieces],
            "split": [round(scale * (one + other)) for one, other in zip(split, fixed, strict=True)],
        }

        layers = request.pop("layers", [])
        if changes := difference.changes():
            request["changes"] = [change.data(self._layer_of(change, layers), texts) for change in changes]
            request["layers"] = {layer["name"]: layer["reason"] for layer in layers}
            freed = [layer["tokens_freed"] for layer in layers]
            if freed and None not in freed:
                request["before"] = figures["tokens"] + sum(freed)
            elif not any(change.how in _NOT_OURS for change in changes):
                unchanged = sum(earlier_split) + sum(texts.split(difference.arrived)) + sum(fixed)
                request["before"] = round(scale * unchanged)
        self.requests.append(request)
        return changes

    def _layer_of(self, change: Change, layers: Sequence[Json]) -> str:
        """The layer that made a change, or nothing if none did or the request's record does not say."""
        if change.how in _NOT_OURS:
            return ""
        refs = {self.texts.pieces[number].ref for number in change.stand_in} - {""}
        if refs:
            return next((layer["name"] for layer in layers if not refs.isdisjoint(layer["refs"])), "")
        names = [layer["name"] for layer in layers]
        if change.how == "released" and "release" in names:
            return "release"
        without_marker = [layer["name"] for layer in layers if "" in layer["refs"] and layer["name"] != "release"]
        return next(iter(without_marker or names[-1:]), "")
