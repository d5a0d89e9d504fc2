"""Dividing a record among calls."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from .._core.data import digest
from .._providers.counting import Count


class Key(NamedTuple):
    """Names a chunk by what it holds."""

    entries: int
    digest: str


class Chunk(NamedTuple):
    """Neighbouring entries that one call can take."""

    key: Key
    text: str


def fenced(label: str, text: str) -> str:
    """The text exactly as it is, between delimiters that it does not contain."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{label}\n{fence}\n{text}\n{fence}"


def pieces(label: str, text: str, capacity: int, count: Count) -> Iterator[str]:
    """A labelled text as entries within `capacity`. Each has the label, so that no piece loses its source."""
    if count(entry := fenced(label, text)) <= capacity or len(text) < 2:
        yield entry
        return
    middle = text.rfind("\n", len(text) // 4, len(text) // 2) + 1 or len(text) // 2
    yield from pieces(label, text[:middle], capacity, count)
    yield from pieces(label, text[middle:], capacity, count)


def chunks(entries: Sequence[str], capacity: int, count: Count, known: Collection[Key]) -> Iterator[Chunk]:
    """Chunks within `capacity`. Those that have been summarized before keep their bounds."""
    digests, sizes = [digest(entry) for entry in entries], sorted({key.entries for key in known}, reverse=True)
    at = 0
    while at < len(entries):
        keys = (Key(size, digest(*digests[at : at + size])) for size in sizes)
        if (key := next((key for key in keys if key in known), None)) is None:
            end, spare = at + 1, capacity - count(entries[at])
            while end < len(entries) and (spare := spare - count(entries[end]) - 1) >= 0:
                end += 1
            key = Key(end - at, digest(*digests[at:end]))
        yield Chunk(key, "\n".join(entries[at : at + key.entries]))
        at += key.entries
