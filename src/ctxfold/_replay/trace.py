"""Following one run's views, for the page and for the list of misses."""

from collections.abc import Sequence
from typing import NamedTuple

from .._core.data import Json, digest, readable
from .._core.history import Message
from .._formats.request import Request, read
from .._service import Prepared, acting_layers
from .needs import call_text
from .recording import Recording
from .timeline import Lists, Timeline

_WITH_TURNS = ("user", "checkpoint", "recalled", "stubs")


class Removal(NamedTuple):
    """The place of some text among a timeline's changes."""

    request: int
    """The request's number, counted from 1."""
    change: int
    piece: int


class Miss(NamedTuple):
    """A text that a request needed, and its view lacked."""

    request: int
    """The request's number, counted from 1."""
    kind: str
    text: str
    removal: Removal | None
    """When the text last left the view."""
    cause: Json | None
    """The removal, as `--json` describes it."""


class ViewTrace:
    """Builds a timeline and its misses. Tell it of each view, and then of what that view lacked."""

    def __init__(self, recording: Recording) -> None:
        self.timeline, self.misses = Timeline(recording.texts), list[Miss]()
        self._recording, self._texts = recording, recording.texts
        self._names = [message.digest for message in recording.history.messages]
        self._last = Lists([], [])
        self._frame: tuple[object, list[str]] = (None, [])
        self._removed: list[tuple[Removal, str]] = []
        self._searched: dict[tuple[str, str], tuple[int, Removal | None]] = {}  # In how many removals, so far.

    def add(
        self, view: Request, messages: Sequence[Message], same: int, length: int, tokens: int, ours: Prepared | None
    ) -> None:
        """Note a view of the first `length` messages, whose first `same` were in the last view too.

        `ours` is given if ctxfold made it.
        """
        for message in messages[same:]:
            self._texts.add(message.digest, message, is_original=False)
        now = Lists(self._names[:length], self._last.view[:same] + [message.digest for message in messages[same:]])
        figures: Json = {"tokens": tokens}
        if ours:
            figures["layers"] = acting_layers(ours, len(self._last.history))
            if ours.view.report.compacted:
                figures["reason"] = ours.view.report.reason
        count = len(self.timeline.requests)
        changes = self.timeline.add(count - 1 if count else None, self._last, now, self._frame_of(view), figures)
        self._last = now
        for place, change in enumerate(changes):
            self._removed += [(Removal(count + 1, place, piece), self._readable(piece)) for piece in change.left]

    def miss(self, kind: str, text: str) -> None:
        """Note that the newest view lacks a text."""
        searched, removal = self._searched.get((kind, text), (0, None))
        newest_first = (self._removed[at] for at in reversed(range(searched, len(self._removed))))
        holders = (place for place, removed in newest_first if text in removed)
        if kind == "turn":  # A short turn, such as "yes", is also somewhere in most results and replies.
            holders = (place for place in holders if self._texts.pieces[place.piece].group in _WITH_TURNS)
        removal = next(holders, removal)
        self._searched[kind, text] = len(self._removed), removal
        self.misses.append(Miss(len(self.timeline.requests), kind, text, removal, removal and self._cause(removal)))

    def _cause(self, removal: Removal) -> Json:
        request = self.timeline.requests[removal.request - 1]
        change = request["changes"][removal.change]
        reason = request.get("reason") or request["layers"].get(change["layer"])
        return {
            "request": removal.request,
            "how": change["how"],
            "layer": change["layer"] or None,
            "reason": reason or None,
        }

    def _readable(self, number: int) -> str:
        """A piece's text as the scoring searches it."""
        piece = self._texts.pieces[number]
        if piece.kind == "call":
            return call_text(piece.text)
        if piece.kind == "thinking":
            return ""
        return piece.text

    def _frame_of(self, view: Request) -> list[str]:
        if self._frame[0] != (view.prompt, view.fixed):
            names = []
            for field, value in view.fixed.items():
                for item in value if isinstance(value, list) else [value]:
                    names.append(digest(field, readable(item)))
                    self._texts.add_fixed(names[-1], field, item)
            for raw in view.prompt:
                message = read(view.format, raw, self._recording.count)
                names.append(message.digest)
                self._texts.add(message.digest, message, is_original=False)
            self._frame = (view.prompt, view.fixed), names
        return self._frame[1]
