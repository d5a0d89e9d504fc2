"""Marking the candidates that the topic or the plan's next items are about, so that they outrank the rest."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice, pairwise
from math import sqrt
from typing import NamedTuple

from msgspec import Struct

from ..._text.passages import blocks_of, entry, header, is_record
from ..._text.ranker import Features
from ..._text.relevance import Search, searches
from ..._text.shortening import Range
from .. import tuning
from ..facts.files import File
from ..facts.ledger import Ledger
from .candidates import Document, Span, present_files, spans

WANTED, HEADER, WHOLE = "block.wanted", "block.header", "block.whole"
_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]*(?:\w\.[A-Za-z]\w*|/\w+|file)(?![\w/])")

# Limits that only bound the time.
_CANDIDATE_CHARACTERS = 6  # Of file text and output to consider, for each token of room.
_SEARCHED_FOR_TODO, _SEARCHED_FOR_PLAN, _SEARCHED_FOR_TOPIC = 120_000, 1_000_000, 4_000_000  # Characters.
_BLOCKS_A_QUERY = 16  # That are looked into, or more in a large working set.


class _SearchedBlock(Struct, frozen=True, gc=False):
    span: int
    start: int
    text: str
    kept_with: Range
    """The block of its span that it is, or is a piece of."""


class _Match(NamedTuple):
    claim: float
    """How well it matches, and how likely it is to have what a call will need."""
    span: int
    where: Range


def candidates(ledger: Ledger, limit: int, recent_files: int | None) -> list[Span]:
    """The newest documents' blocks, several times what `limit` tokens would hold, and older ones that are wanted."""
    facts = ledger.facts
    characters = _CANDIDATE_CHARACTERS * limit
    if facts.occasion.topic or recent_files is not None:
        characters = _SEARCHED_FOR_TOPIC
    elif facts.looks_far or (facts.queries and facts.occasion.plan):
        characters = max(characters, _SEARCHED_FOR_PLAN)
    elif facts.queries:
        characters = max(characters, _SEARCHED_FOR_TODO)
    named = _named_files(ledger, limit)
    found = spans(ledger, characters, recent_files, named)
    for number, span in enumerate(found):
        if span.document.item in named:
            features = {WANTED: tuning.NAMED - named.index(span.document.item) / 100, WHOLE: 1}
            found[number] = span._replace(extras=dict.fromkeys(range(len(span.blocks)), features))
    if not facts.queries:
        return found

    limit = int(limit * min(1, max(facts.queries.values())))  # The agent's own todo items count for less.
    spare = tuning.FAIR_SHARE * limit
    marks: defaultdict[int, dict[Range, Features]] = defaultdict(dict)
    for claim, number, where in sorted(_matches(facts.queries, found, limit), reverse=True):
        if found[number].document.item in named or where in marks[number]:
            continue
        # The square root lifts weak matches, because any that gets into this share should outrank mere recency.
        features = marks[number][where] = {WANTED: sqrt(claim)}
        text = found[number].text
        if columns := header(text, where):
            marks[number].setdefault(columns, {**features, HEADER: 1})
        spare -= facts.count(text[slice(*where)])
        if spare < 0:
            break
    for number, ranges in marks.items():
        found[number] = _marked(found[number], ranges)
    return found


def _named_files(ledger: Ledger, limit: int) -> list[File]:
    """The files that should come whole, as many as fit: first those that the next steps lean on, then the plan's."""
    facts, files = ledger.facts, present_files(ledger)
    # Behind a proxy, a harness that answers "unchanged" cannot know that the earlier read has left the view.
    in_tail = (action for step in facts.steps if step.start >= ledger.end for action in step.actions)
    texts = [action.path for action in in_tail if action.says_unchanged]
    texts += [action.path for _, action in ledger.timeline[-tuning.LASTS :] if action.says_unchanged]
    texts += sorted(facts.queries, key=lambda query: -facts.queries[query])
    named: list[File] = []
    # Where words are not set apart by spaces, a name in Latin letters would take in the words around it.
    patterns = _FILE_NAME, re.compile(_FILE_NAME.pattern, re.ASCII)
    for path in dict.fromkeys(name for text in texts for pattern in patterns for name in pattern.findall(text)):
        path = "/" + path.removeprefix("./").lstrip("/")
        matching = [file for file in files if ("/" + file.path).endswith(path) or path.endswith("/" + file.path)]
        for file in matching[:1]:
            if file not in named and (size := sum(facts.count(piece.text) for piece in file.pieces)) <= limit:
                named.append(file)
                limit -= size
    return named


def _matches(queries: Mapping[str, float], found: Sequence[Span], limit: int) -> Iterator[_Match]:
    """The entries that match. They are looked for in the blocks that match best, since blocks are fewer."""
    titles = [_title(span.document).lower() for span in found]
    blocks = [block for number, span in enumerate(found) for block in _searched_blocks(number, span)]
    how_many = max(_BLOCKS_A_QUERY, limit // 100 // len(queries))
    for search in searches(queries, [f"{titles[block.span]}\n{block.text}" for block in blocks]):
        best_blocks = [blocks[place] for place in islice(search.strengths(search.evidence), how_many)]
        has_term = _entries_in(best_blocks, search, found)
        entries = sorted(has_term)
        texts = (f"{titles[number]}\n{found[number].text[slice(*where)]}" for number, where in entries)
        repeats: Counter[tuple[int, bool]] = Counter()
        for at, strength in search.strengths(dict(enumerate(map(search.evidence_in, texts)))).items():
            number, where = entries[at]
            gives_values = has_term[number, where] and is_record(found[number].text, where)
            claim = strength * tuning.LESSER ** repeats[number, gives_values]
            if not gives_values:
                claim *= tuning.PROSE_MATCH
            yield _Match(claim, number, where)
            repeats[number, gives_values] += 1


def _searched_blocks(number: int, span: Span) -> Iterator[_SearchedBlock]:
    """A small table is kept as one block. It is searched in pieces, or the words of all its rows would seem common."""
    is_one_block = len(span.blocks) == 1
    texts = blocks_of(span.text) if is_one_block else span.blocks
    for text, end in zip(texts, accumulate(map(len, texts)), strict=True):
        start = end - len(text)
        yield _SearchedBlock(number, start, text, (0, len(span.text)) if is_one_block else (start, end))


def _entries_in(blocks: list[_SearchedBlock], search: Search, found: Sequence[Span]) -> dict[tuple[int, Range], bool]:
    """The entries around the terms in some blocks. A block where only the title matches is there whole, as False."""
    has_term = {}
    for block in blocks:
        reached = 0
        for at in search.places(block.text):
            if block.start + at >= reached:
                where = entry(found[block.span].text, block.start + at)
                has_term[block.span, where] = True
                reached = where[1]
        if not reached:
            has_term[block.span, block.kept_with] = False
    return has_term


def _marked(span: Span, marks: Mapping[Range, Features]) -> Span:
    """The span cut anew, so that each marked range is a block of its own and has those features too."""
    ends = list(accumulate(map(len, span.blocks)))
    outside = (cut for cut in ends if not any(start < cut < end for start, end in marks))
    blocks: list[str] = []
    extras: dict[int, Features] = {}
    for start, end in pairwise(sorted({0, *outside, *chain(*marks)})):
        marked = next((features for (first, last), features in marks.items() if first <= start < last), {})
        if features := {**span.extras.get(bisect(ends, start), {}), **marked}:
            extras[len(blocks)] = features
        blocks.append(span.text[start:end])
    return span._replace(blocks=blocks, extras=extras)


def _title(document: Document) -> str:
    if isinstance(document.item, File):
        return document.item.path.rpartition("/")[2]
    return document.item.brief
