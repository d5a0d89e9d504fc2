"""Search, as the method, the tools, the command and recall from other conversations all get it."""

import re
from collections.abc import Collection, Iterator, Sequence
from heapq import merge
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from ..._core.owner import Owner
from ..._core.report import Hit
from ..._stores.base import Store
from ..._text.escapes import unescaped
from ..._text.passages import chunks
from .hits import described

if TYPE_CHECKING:
    from .meaning import Meaning

_HEADING = re.compile(r"^=== message \d+: (.*) ===\n", re.MULTILINE)
_COMPARED = 20_000  # Chunks that one search compares by meaning. It takes time for each.
_STANDS_OUT, _CLEARLY = 2, 5  # Standard deviations of similarity.
_BEST_BY_MEANING = 2.9  # A line that has all the words of a query scores about 3, and so comes first.
_SHOWN = 300  # Characters.


class _Chunk(NamedTuple):
    owner: Owner
    ref: str
    line: int
    text: str
    is_dialogue: bool


class Searcher:
    """Searches a store by words, and by meaning if there is an embedder. With `among`, only under those refs."""

    def __init__(self, store: Store, meaning: "Meaning | None") -> None:
        self.store, self.meaning = store, meaning

    def described_hits(
        self, owners: Sequence[Owner], query: str, limit: int, among: Collection[str] | None
    ) -> list[Hit]:
        """The best matches of several owners, each with its record and its speaker."""
        found = []
        seen: set[tuple[str, int]] = set()  # The conversations of a session can have the same original.
        for owner in owners:
            hits = [hit for hit in self.hits(owner, query, limit, among) if (hit.ref, hit.line) not in seen]
            seen.update((hit.ref, hit.line) for hit in hits)
            found.append(described(self.store, owner.scope, hits))
        return list(merge(*found, key=lambda hit: -hit.score))[:limit]

    def hits(self, owner: Owner, query: str, limit: int, among: Collection[str] | None = None) -> list[Hit]:
        """The best matches of one owner, as the index has them."""
        by_words = self.store.search(owner, query, limit, among)
        if self.meaning is None or not query.strip():
            return by_words
        stored = list(islice(_chunks(self.store, owner, among), _COMPARED))
        stored.sort(key=lambda chunk: not chunk.is_dialogue)  # If not all can be embedded at once, these are.
        closeness = self.meaning.closeness(query, {chunk.text: chunk.owner for chunk in stored})
        close = [chunk for chunk in stored if closeness.get(chunk.text, 0) >= _STANDS_OUT]
        close.sort(key=lambda chunk: -closeness[chunk.text])
        others = (chunk for chunk in close if not any(_holds(chunk, hit) for hit in by_words))
        by_meaning = (_hit(chunk, closeness[chunk.text]) for chunk in others)
        return list(islice(merge(by_words, by_meaning, key=lambda hit: -hit.score), limit))


def _chunks(store: Store, owner: Owner, among: Collection[str] | None) -> Iterator[_Chunk]:
    """Each message is cut as recall cuts it, so the two share their vectors."""
    for conversation, ref in sorted(store.refs(owner)):
        if among is not None and ref not in among:
            continue
        holder = Owner(owner.scope, conversation)
        first, *rest = _HEADING.split(store.original(holder, ref) or "")
        line = 0
        for heading, text in zip(["", *rest[::2]], [first, *rest[1::2]], strict=True):
            line += 1  # Past the heading.
            for start, end in chunks(text):
                if piece := text[start:end].strip():
                    yield _Chunk(holder, ref, line, piece, heading in ("user", "assistant"))
                line += text.count("\n", start, end)


def _holds(chunk: _Chunk, hit: Hit) -> bool:
    return hit.ref == chunk.ref and chunk.line <= hit.line <= chunk.line + chunk.text.count("\n")


def _hit(chunk: _Chunk, deviations: float) -> Hit:
    text = " ".join(unescaped(chunk.text).split())
    if len(text) > _SHOWN:
        text = f"{text[:_SHOWN]}…"
    score = _BEST_BY_MEANING * min(1, deviations / _CLEARLY)
    return Hit(ref=chunk.ref, line=chunk.line, text=text, score=score, conversation=chunk.owner.conversation or "")
