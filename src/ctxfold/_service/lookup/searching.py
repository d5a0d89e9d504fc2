"""Search, as the method, the tools, the command and recall from other conversations all get it.

Hits are then given what an index does not know: the record around a line, and who said it.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from heapq import merge
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from ..._core.data import dumps
from ..._core.owner import Owner
from ..._core.report import Hit
from ..._meaning.calls import unwrapped
from ..._stores.base import Storage
from ..._text.escapes import unescaped
from ..._text.passages import chunks
from ..archive.records import folds
from ..journal.background import Background
from ..notes.kept import without_replaced

if TYPE_CHECKING:
    from .meaning import Meaning

_HEADING = re.compile(r"^=== message \d+: (.*) ===\n", re.MULTILINE)
_COMPARED = 20_000  # Chunks that one search compares by meaning, since each takes time.
_STANDS_OUT, _CLEARLY = 2, 5  # Standard deviations of similarity.
_BEST_BY_MEANING = 2.9  # A line that has all the words of a query scores about 3, and so comes first.
_SHOWN, _TITLE = 300, 80  # Characters: of a hit, and of the first line of its text.

_HEADING_LINE = re.compile(r"(=== message \d+: )(.*)")
_PLAIN_SPEAKER = re.compile(r"([\w ./-]{1,80}) ===")
_TAG = re.compile(r"<\w+>")
_FIELD = re.compile(r'\s+(?:"|[-\d]|true|false|null)')
_FARTHEST = 200  # Lines between a match and either end of its record.
_RECORD, _OPENING = 400, 150  # The most characters of a record that is shown whole, and of a longer one's start.


class _ChunkOfOriginal(NamedTuple):
    owner: Owner
    ref: str
    line: int
    text: str
    is_dialogue: bool


class Searcher:
    """Searches a store by words, and by meaning if there is an embedder. With `among`, only under those refs."""

    def __init__(self, store: Storage, meaning: "Meaning | None", present: Collection[str] = ()) -> None:
        self.store, self.meaning = store, meaning
        self._present = present  # The conversations of the session that is searching.

    def background(self, owner: Owner) -> Background:
        """What the journal knows of a conversation's texts."""
        return Background(self.store, owner, is_present=owner.conversation in self._present)

    def described_hits(
        self, owners: Sequence[Owner], query: str, limit: int, among: Collection[str] | None
    ) -> list[Hit]:
        """The best matches of several owners, each with its record and its speaker."""
        found, wanted = [], 2 * limit if self._present else limit  # Some of a project's hits are copies.
        seen: set[tuple[str, int]] = set()  # The conversations of a session can have the same original.
        for owner in owners:
            hits = without_replaced(self.store, owner.scope, self.hits(owner, query, wanted, among))
            hits = [hit for hit in hits if (hit.ref, hit.line) not in seen]
            seen.update((hit.ref, hit.line) for hit in hits)
            found.append(_described(self.store, owner.scope, hits, cache(self.background)))
        distinct: dict[object, Hit] = {}
        for hit in merge(*found, key=lambda hit: -hit.score):
            # A session's line can be in several originals: its transcript, a fold, and the copy behind a brief.
            distinct.setdefault((hit.text, hit.note) if hit.note else hit, hit)
        return list(distinct.values())[:limit]

    def note_on(self, owners: Sequence[Owner], ref: str, text: str) -> str:
        """A line to go over an original, if it is of another session or has been undone."""
        for owner in owners:
            names = sorted(name for name, held in self.store.refs(owner) if held == ref)
            if name := next((name for name in names if name in self._present), next(iter(names), None)):
                return self.background(Owner(owner.scope, name)).heading(ref, text)
        return ""

    def hits(self, owner: Owner, query: str, limit: int, among: Collection[str] | None = None) -> list[Hit]:
        """The best matches of one owner, as the index has them."""
        by_words = self.store.search(owner, query, limit, among)
        if self.meaning is None or not query.strip():
            return by_words
        stored = list(islice(_chunks(self.store, owner, among), _COMPARED))
        stored.sort(key=lambda chunk: not chunk.is_dialogue)  # If not all can be embedded at once, the dialogue is.
        closeness = self.meaning.closeness(query, {chunk.text: chunk.owner for chunk in stored})
        close = [chunk for chunk in stored if closeness.get(chunk.text, 0) >= _STANDS_OUT]
        close.sort(key=lambda chunk: -closeness[chunk.text])
        others = (chunk for chunk in close if not any(_holds(chunk, hit) for hit in by_words))
        by_meaning = (_hit(chunk, closeness[chunk.text]) for chunk in others)
        return list(islice(merge(by_words, by_meaning, key=lambda hit: -hit.score), limit))


def _chunks(store: Storage, owner: Owner, among: Collection[str] | None) -> Iterator[_ChunkOfOriginal]:
    """The chunks of an owner's originals. Messages are cut as recall cuts them, so the two share their vectors."""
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
                    yield _ChunkOfOriginal(holder, ref, line, piece, heading in ("user", "assistant"))
                line += text.count("\n", start, end)


def _holds(chunk: _ChunkOfOriginal, hit: Hit) -> bool:
    return hit.ref == chunk.ref and chunk.line <= hit.line <= chunk.line + chunk.text.count("\n")


def _hit(chunk: _ChunkOfOriginal, deviations: float) -> Hit:
    text = " ".join(unescaped(chunk.text).split())
    if len(text) > _SHOWN:
        text = f"{text[:_SHOWN]}…"
    score = _BEST_BY_MEANING * min(1, deviations / _CLEARLY)
    return Hit(ref=chunk.ref, line=chunk.line, text=text, score=score, conversation=chunk.owner.conversation or "")


def _described(store: Storage, scope: str, hits: Sequence[Hit], background: Callable[[Owner], Background]) -> list[Hit]:
    """The hits, each with its record and its speaker where it has them."""
    by_original: dict[tuple[str, str], list[int]] = {}
    for number, hit in enumerate(hits):
        by_original.setdefault((hit.conversation, hit.ref), []).append(number)

    result = list(hits)
    for (conversation, ref), numbers in by_original.items():
        owner = Owner(scope, conversation)
        lines = (store.original(owner, ref) or "").split("\n")
        folded = None
        if _HEADING_LINE.match(lines[0]):
            folded = _folded_messages(store, owner, ref)
        for number in numbers:
            hit = hits[number]
            if hit.line > len(lines):  # The original has just been collected.
                continue
            text = _with_record(lines, hit.line - 1, hit.text)
            known = background(owner)
            speaker = known.speaker(ref, hit.line, _speaker(lines, hit.line - 1, folded))
            note = known.note(ref, lines[hit.line - 1])
            opening = "" if speaker in ("user", "assistant") else _opening(lines, hit.line - 1)
            result[number] = replace(hit, text=text, speaker=speaker, note=note, opening=opening)
    return result


def _folded_messages(store: Storage, owner: Owner, ref: str) -> str | None:
    """The messages behind an original, as JSON, if a fold stored it."""
    return next((dumps(record["messages"]) for _, record in folds(store, owner, ref)), None)


def _speaker(lines: Sequence[str], at: int, folded: str | None) -> str:
    """Who the nearest heading says spoke. A tool can print a heading too, so one in a message's text does not count."""
    if folded is None:
        return ""
    heading = _HEADING_LINE.match(lines[_heading_above(lines, at)])
    if heading is None or heading[1] in folded:
        return ""
    if plain := _PLAIN_SPEAKER.fullmatch(heading[2]):
        return plain[1]
    return ""


def _heading_above(lines: Sequence[str], at: int) -> int:
    return next((above for above in range(at, -1, -1) if _HEADING_LINE.match(lines[above])), 0)


def _opening(lines: Sequence[str], at: int) -> str:
    """The first line of the text that a line is in. It often is all that tells like lines of two results apart."""
    start = _heading_above(lines, at) + 1 if _HEADING_LINE.match(lines[0]) else 0
    above = unwrapped("".join(f"{line}\n" for line in lines[start : min(at, start + _FARTHEST)])).split("\n")
    first = _joined([next((line for line in above if line.strip() and not _TAG.fullmatch(line)), "")])
    if not any(map(str.isalnum, first)):  # JSON has its record shown instead.
        return ""
    return first if len(first) <= _TITLE else f"{first[:_TITLE]}…"


def _with_record(lines: Sequence[str], at: int, shown: str) -> str:
    """For a line of indented JSON, the object that it is in. A long object shows its start, where ids are."""
    start = _record_start(lines, at)
    if start is None:
        return shown
    end = at
    while end < min(len(lines) - 1, at + _FARTHEST) and _indent(lines[end]) > _indent(lines[start]):
        end += 1
    whole = _joined(lines[start : end + 1]).removesuffix(",")
    if len(whole) <= _RECORD:
        return whole
    return f"{_joined(lines[start:at])[:_OPENING]} … {shown}"


def _record_start(lines: Sequence[str], at: int) -> int | None:
    """The line that opens the nearest item of a list around a field, or else the outermost object in range."""
    if not _FIELD.match(lines[at]):
        return None
    start, depth = None, _indent(lines[at])
    for above in range(at - 1, max(-1, at - _FARTHEST), -1):
        if _indent(lines[above]) >= depth:
            continue
        opening, depth = lines[above].strip(), _indent(lines[above])
        if opening == "{":
            return above
        if opening.endswith('": {'):
            start = above
        elif not opening.endswith("["):
            break
    return start


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _joined(lines: Sequence[str]) -> str:
    return " ".join(unescaped(" ".join(line.strip()[: 8 * _RECORD] for line in lines)).split())
