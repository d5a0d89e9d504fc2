"""Every distinct message of a conversation's histories and views, and every distinct part of those, held once."""

import json
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from .._core import markers
from .._core.data import Json
from .._core.history import Message, Part
from .._providers.counting import MESSAGE_TOKENS, Count

GROUPS = ("fixed", "checkpoint", "user", "agent", "calls", "results", "stubs", "recalled")
"""The kinds of content by which a view's tokens are split."""
_GROUP_OF_MARK = {"checkpoint": "checkpoint", "snipped": "checkpoint", "recalled": "recalled"}
_JOINT = "\n\n"  # What a format puts between two messages that it merges.


class ShownPiece(NamedTuple):
    """A part, or as much of it as has one author. A checkpoint can share a part with the user's next words."""

    role: str
    kind: str
    """The kind of a part, or "tool" for a definition, or "original" for a text from the store."""
    text: str
    name: str = ""
    id: str = ""
    mark: str = ""
    """What the marker calls the piece, if ctxfold wrote it."""
    ref: str = ""
    failed: bool = False
    unshown: int = 0
    """The tokens of what is not text: media and encrypted content."""
    media: int = 0
    """A hash that tells two images of the same size apart."""

    @property
    def group(self) -> str:
        """Which of `GROUPS` the piece is in."""
        if self.mark:
            return _GROUP_OF_MARK.get(self.mark, "stubs")
        if self.kind == "summary":
            return "checkpoint"
        if self.kind == "call":
            return "calls"
        return {"system": "fixed", "user": "user", "assistant": "agent"}.get(self.role, "results")


class Texts:
    """Pieces and messages are numbered in the order in which they were added. A message is found by a name."""

    def __init__(self, count: Count) -> None:
        self.pieces: list[ShownPiece] = []
        self.tokens: list[int] = []
        """The tokens of each piece."""
        self.messages: list[tuple[int, ...]] = []
        """The pieces of each message."""
        self.numbers: dict[Hashable, int] = {}
        """The number of the message with each name."""
        self.originals: dict[str, int] = {}
        """The piece of a history that each ref stands for."""
        self._count = count
        self._piece_numbers: dict[ShownPiece, int] = {}
        self._newest_calls: dict[str, int] = {}  # By id. Ids repeat in real histories.
        self._calls: dict[int, int] = {}  # The call that each result answers.

    def add(self, name: str, message: Message, *, is_original: bool) -> None:
        """Add a message of a history, or one that only a view has."""
        if name in self.numbers:
            return
        numbers = []
        for slot, (part, size) in enumerate(zip(message.parts, message.sizes, strict=True)):
            pieces = list(_pieces(message.role, part))
            numbers += [self.piece(piece, size.tokens if len(pieces) == 1 else None) for piece in pieces]
            if is_original and pieces:
                self._note_original(message.ref(slot), part, numbers[-1])
        self.add_pieces(name, numbers)

    def add_fixed(self, name: str, field: str, value: object) -> None:
        """Add a system prompt that is no message, or a tool's definition."""
        if name in self.numbers:
            return
        if field.startswith(("system", "instructions")):
            piece = ShownPiece("system", "text", plain_text(value))
        else:
            piece = ShownPiece(
                "system", "tool", json.dumps(value, ensure_ascii=False, default=str), _name_in(value) or field
            )
        self.add_pieces(name, [self.piece(piece)])

    def add_pieces(self, name: Hashable, pieces: Iterable[int]) -> int:
        """The number of a message that has these pieces."""
        if name not in self.numbers:
            self.numbers[name] = len(self.messages)
            self.messages.append(tuple(pieces))
        return self.numbers[name]

    def piece(self, piece: ShownPiece, tokens: int | None = None) -> int:
        """The number of a piece, which is added if it is new."""
        if piece not in self._piece_numbers:
            self._piece_numbers[piece] = len(self.pieces)
            self.pieces.append(piece)
            self.tokens.append(self._count(piece.text) if tokens is None else tokens)
        return self._piece_numbers[piece]

    def pieces_of(self, names: Iterable[str]) -> list[int]:
        """The pieces of some messages, in order."""
        return [number for name in names for number in self.messages[self.numbers[name]]]

    def split(self, names: Iterable[str]) -> list[int]:
        """The tokens of some messages in each of `GROUPS`."""
        sizes = dict.fromkeys(GROUPS, 0)
        for name in names:
            for slot, number in enumerate(self.messages[self.numbers[name]]):
                sizes[self.pieces[number].group] += self.tokens[number] + (MESSAGE_TOKENS if slot == 0 else 0)
        return list(sizes.values())

    def data(self, first_piece: int = 0, first_message: int = 0) -> Json:
        """The pieces and messages as data for the page, which may have the earlier ones already."""
        pieces = [self._piece_data(number) for number in range(first_piece, len(self.pieces))]
        return {"groups": GROUPS, "pieces": pieces, "messages": self.messages[first_message:]}

    def _note_original(self, ref: str, part: Part, number: int) -> None:
        self.originals[ref] = number
        if part.kind == "call":
            self._newest_calls[part.id] = number
        elif part.id in self._newest_calls and part.kind == "result":
            self._calls.setdefault(number, self._newest_calls[part.id])

    def _piece_data(self, number: int) -> Json:
        piece = self.pieces[number]
        data = {"role": piece.role, "kind": piece.kind, "group": piece.group, "text": piece.text}
        optional = {
            name: value for name in ("name", "mark", "ref", "failed", "unshown") if (value := getattr(piece, name))
        }
        if number in self._calls:
            optional["call"] = self._calls[number]
        return {**data, "tokens": self.tokens[number], **optional}


def plain_text(value: object) -> str:
    """A system prompt's text, in whatever way its API wraps it."""
    if isinstance(value, list):
        return "\n".join(map(plain_text, value))
    if isinstance(value, dict) and (inner := value.get("text") or value.get("parts")):
        return plain_text(inner)
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


def _pieces(role: str, part: Part) -> Iterator[ShownPiece]:
    if not (part.text or part.extra_tokens or part.kind in ("call", "result")):
        return
    if part.kind == "result":
        role = "tool"
    whole = ShownPiece(role, part.kind, part.text, part.name, part.id, failed=part.failed, unshown=part.extra_tokens)
    if part.attachments:
        whole = whole._replace(media=hash(part.attachments))
    marked = list(_markers_in(part))
    if not marked:
        yield whole
        return
    at = 0
    for marker in marked:
        if before := part.text[at : marker.start].removeprefix(_JOINT).removesuffix(_JOINT):
            yield whole._replace(text=before)
        yield whole._replace(text=part.text[marker.start : marker.end], mark=marker.what, ref=marker.ref)
        at = marker.end
    if after := part.text[at:].removeprefix(_JOINT):
        yield whole._replace(text=after)


def _markers_in(part: Part) -> Iterator[markers.Marker]:
    """A part's markers. Recalled passages can follow a user's words, and a tool that prints one does not count."""
    marker = markers.find(part.text) if part.kind == "text" else markers.opening(part)
    while marker:
        yield marker
        marker = markers.find(part.text, part.id, marker.end)


def _name_in(definition: object) -> str:
    """The name in a tool's definition, which each API nests in a way of its own."""
    if not isinstance(definition, dict):
        return ""
    candidates: Sequence[object] = [definition, *definition.values()]
    names = (one.get("name") for one in candidates if isinstance(one, dict))
    return next((name for name in names if isinstance(name, str)), "")
