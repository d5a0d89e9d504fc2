"""Originals as plain text, for `recall`, `search` and `grep`."""

from .._core.data import dumps, value_at
from .._core.history import History, Kind
from .._stores.base import Text


def transcript(history: History, start: int, end: int, slot: int | None = None) -> Text:
    """Some messages under headings, or one part exactly as it was. Media has no text, so it gives its JSON."""
    if slot is not None:
        message = history.messages[start]
        part = message.parts[slot]
        return part.text or (dumps(value_at(message.raw, part.path)) if part.extra_tokens else "")
    pieces = []
    for at, _, part in history.spots(start, end):
        what = history.messages[at].role if part.kind is Kind.TEXT else f"{part.kind.value} {part.name}".strip()
        pieces += ["\n", f"=== message {at + 1}: {what} ===\n", part.text]
    return pieces[1:]
