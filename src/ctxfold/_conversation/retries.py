"""Finding turns that a client's retry added to a history twice."""

from collections.abc import Sequence

from .._core.data import Json
from .._core.history import Kind, Message
from .._formats.base import Format
from .._formats.request import read
from .._meaning.speakers import typed

_LONG = 200  # Characters. A shorter turn, such as "go on", may well be meant twice.


def without_retries(format: Format, messages: Sequence[Json]) -> list[Json]:
    """The messages without the repeats of a long turn. The copy that stays is any with recalled passages beside it."""
    kept: list[Message] = []
    for message in (read(format, raw, len) for raw in messages):
        if not (kept and _repeats(kept[-1], message)):
            kept.append(message)
        elif message.marked:
            kept[-1] = message
    return [message.raw for message in kept]


def _repeats(first: Message, second: Message) -> bool:
    if len(_words(second)) < _LONG:
        return False
    if first.raw == second.raw:
        return True
    is_all_text = all(part.kind is Kind.TEXT for part in (*first.parts, *second.parts))
    return is_all_text and first.marked != second.marked and _words(first) == _words(second)


def _words(message: Message) -> str:
    if not message.typed:
        return ""
    return "".join(map(typed, message.parts)).strip()
