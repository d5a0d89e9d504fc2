"""The requests of one conversation under one strategy."""

from collections.abc import Sequence

from .._core.data import Json
from .._core.stretches import stretches
from .changes import Change, Difference, Lists
from .texts import GROUPS, Texts

_NOT_OURS = ("agent", "provider")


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
