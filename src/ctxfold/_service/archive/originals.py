"""Originals as plain text, for `recall`, `search` and `grep`."""

import re

from ..._core.data import dumps, value_at
from ..._core.history import History, Kind, Message, Part
from ..._stores.base import Text

# It names the original's own ref, which no text in that original can know.
_LINK = "\n=== ref={ref} follows ref={earlier} ==="
_LAST_LINK = re.compile(_LINK.format(ref=r"(\w+)", earlier=r"(\w+)") + r"\Z")
_LONGEST_LINK = 100


def text_of_messages(history: History, start: int, end: int) -> list[str]:
    """Some messages, with a heading over each part."""
    pieces = []
    for at, _, part in history.spots(start, end):
        pieces += ["\n", heading(at, history.messages[at].role, part), part.text]
    return pieces[1:]


def heading(at: int, role: str, part: Part) -> str:
    """The line over a part of the message in this place."""
    what = role if part.kind is Kind.TEXT else f"{part.kind.value} {part.name}".strip()
    return f"=== message {at + 1}: {what} ===\n"


def text_of_fold(history: History, start: int, end: int) -> Text:
    """The messages that one fold took. A last line names the fold before it, so that the loss of that one shows."""
    pieces = text_of_messages(history, start, end)
    if start:
        pieces.append(_LINK.format(ref=history.ref(end), earlier=history.ref(start)))
    return pieces


def unlinked(ref: str, text: str) -> tuple[str, str | None]:
    """An original without that last line, and the ref that the line names."""
    link = _LAST_LINK.search(text, max(0, len(text) - _LONGEST_LINK))
    if link is None or link[1] != ref:
        return text, None
    return text[: link.start()], link[2]


def text_of_part(message: Message, slot: int) -> Text:
    """One part exactly as it was. Media has no text, so it gives its JSON."""
    part = message.parts[slot]
    if part.text or not part.extra_tokens:
        return part.text
    return dumps(value_at(message.raw, part.path))
