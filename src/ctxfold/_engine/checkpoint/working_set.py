"""The Working set section: the blocks of file text and of other output that the agent is likeliest to need."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._meaning.file_text import GAP
from ..._text.pack import Item, Leaf
from ..._text.passages import significant_lines
from ..._text.quoting import quote, section
from ..._text.ranker import Ranker
from ..._text.redact import REDACTED
from .. import tuning
from ..facts import Facts
from ..facts.files import File
from ..wording import Wording
from .candidates import Document, Span
from .offers import Chosen, Tier, heading
from .wanted import HEADER, WHOLE

_LINE_NUMBER = re.compile(r"\n *\d+[→\t]")
_GAP_LINE = rf"\n\n{{0,8}}{GAP}(?=\n|$)"
_GAPS = re.compile(rf"{_GAP_LINE}(?:{_GAP_LINE})*\n*")  # A pattern that opens with a literal is far quicker to find.
_GAP_TOKENS, _TITLE_TOKENS = 2, 14  # The second is for what stands around a document's title and text.


class _ShownBlock(NamedTuple):
    text: str
    ends_piece: bool
    line: float
    """About where it stands in its file. Infinite if that is unknown, or if no other piece is there to order it by."""


_Shown = dict[tuple[int, int], _ShownBlock]
"""A document's blocks, by their piece and their place in it."""


class WorkingSet:
    """Offers the best blocks that `shown` lacks, up to `limit` tokens in all and `file_limit` for each document."""

    def __init__(
        self, facts: Facts, wording: Wording, candidates: Sequence[Span], shown: str, limit: int, file_limit: int | None
    ) -> None:
        self._wording, count = wording, facts.count
        self._blocks: dict[Item, tuple[Span, int]] = {}
        section_heading = heading(wording["working_set"], count)
        titles: dict[Document, Item] = {}
        offered: Counter[Document] = Counter()
        total = 0
        for odds, span, at, follows_offered in _new_blocks(facts.ranker, candidates, shown):
            document, block = span.document, span.blocks[at]
            cost = count(block)
            if WHOLE in span.extras.get(at, ()):  # Blocks counted apart come to more, and its last ones would not fit.
                cost = count(span.text) * len(block) // len(span.text)
            cost += _GAP_TOKENS * (not follows_offered)
            size = cost
            if document not in titles:
                titles[document] = Item(count(_title(document, wording)) + _TITLE_TOKENS, needs=(section_heading,))
                offered[document] = titles[document].cost
                size += titles[document].cost  # Or a small file would lose to any large one.
            if cost > limit or (file_limit and offered[document] + cost > file_limit):
                continue
            offered[document] += cost
            worth = tuning.BLOCKS * size * odds**tuning.ODDS
            self._blocks[Leaf(cost, worth, Tier.OPEN, needs=(titles[document],))] = span, at
            if (total := total + cost) > limit + limit // 4:
                break
        self.items = list(self._blocks)

    def text(self, chosen: Chosen) -> str:
        documents: defaultdict[Document, _Shown] = defaultdict(dict)
        for item, (span, at) in self._blocks.items():
            if item in chosen:
                block = _ShownBlock(span.blocks[at], at == len(span.blocks) - 1, _line_of(span, at))
                documents[span.document][span.piece, at] = block
        ordered = sorted(documents, key=lambda document: document.time)
        return section(self._wording["working_set"], (_render(one, documents[one], self._wording) for one in ordered))


def _new_blocks(ranker: Ranker, candidates: Sequence[Span], shown: str) -> Iterator[tuple[float, Span, int, bool]]:
    """Best first, those that add to `shown` and to better ones. Each with its odds, and whether it follows one."""
    in_view = significant_lines(_LINE_NUMBER.sub("\n", "\n" + shown))
    taken: set[tuple[Document, int, int]] = set()
    lines_by_document: defaultdict[Document, set[str]] = defaultdict(set)
    all_lines: set[str] = set()
    for odds, span, at in _ranked(ranker, candidates):
        document, lines = span.document, significant_lines(span.blocks[at])
        follows = (document, span.piece, at - 1) in taken
        if not lines:  # It is only worth having as part of something else.
            adds = follows or len(span.blocks) == 1
        elif isinstance(document.item, File):  # An edit must quote its own file, whatever other files have.
            is_another_read = 2 * len(lines & lines_by_document[document]) > len(lines)
            adds = bool(lines - in_view - lines_by_document[document]) and (follows or not is_another_read)
        else:
            adds = bool(lines - in_view - all_lines)
        # Each table needs its own header, however many others have the same.
        if adds or span.extras.get(at, {}).keys() & {HEADER, WHOLE}:
            taken.add((document, span.piece, at))
            lines_by_document[document] |= lines
            all_lines |= lines
            yield odds, span, at, follows


def _ranked(ranker: Ranker, candidates: Sequence[Span]) -> Iterator[tuple[float, Span, int]]:
    """Best first. Blocks that are rated alike stay in their order, so that what is kept of them is unbroken."""
    rated: list[tuple[float, Span, list[int]]] = []
    for span in candidates:
        odds = ranker.odds(span.features)
        rated += [(odds * ranker.odds(span.extras[at]), span, [at]) for at in sorted(span.extras)]
        if not span.document.only_if_wanted:
            rated.append((odds, span, [at for at in range(len(span.blocks)) if at not in span.extras]))
    rated.sort(key=lambda entry: -entry[0])
    return ((odds, span, at) for odds, span, places in rated for at in places)


def _line_of(span: Span, at: int) -> float:
    pieces = span.document.pieces
    if len(pieces) == 1 or not (first := pieces[span.piece].line):
        return math.inf
    return first + "".join(span.blocks[:at]).count("\n")


def _title(document: Document, wording: Wording) -> str:
    if isinstance(document.item, File):
        return document.item.path
    return wording["output"].format(call=document.item.brief)


def _render(document: Document, chosen: _Shown, wording: Wording) -> str:
    text = _with_gaps(document, chosen)
    notes = []
    if GAP in text:
        notes.append("excerpts")
    elif document.state not in ("stale", "reduced") and REDACTED not in text:
        notes.append("whole")
    if document.state:
        notes.append(document.state)
    if REDACTED in text:
        notes.append("incomplete")
    return f"### {_title(document, wording)} ({'; '.join(wording[note] for note in notes)}){quote(text)}"


def _with_gaps(document: Document, chosen: _Shown) -> str:
    """The blocks in the file's order, with a mark wherever lines are missing."""
    parts, expected = ["\n"], None
    for number, at in sorted(chosen, key=lambda place: (chosen[place].line, place)):
        piece, block = document.pieces[number], chosen[number, at]
        opens_file = expected is None and not at and (piece.line == 1 or piece.whole)
        if (number, at) != expected and not opens_file:
            parts.append(f"\n{GAP}\n")
        parts.append(block.text)
        expected = number, at + 1
    if not (piece.whole and block.ends_piece):
        parts.append(f"\n{GAP}")
    return _GAPS.sub(f"\n{GAP}\n", "".join(parts)).strip("\n")
