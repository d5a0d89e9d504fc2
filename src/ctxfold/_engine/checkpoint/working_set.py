"""The Working set section: the blocks of file text and of other output that the agent is likeliest to need."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._meaning.file_text import GAP
from ..._text.passages import significant_lines
from ..._text.quoting import quote, section
from ..._text.ranker import Ranker
from ..._text.redact import REDACTED
from .. import tuning
from ..facts import Facts
from ..facts.files import File
from ..wording import Wording
from .candidates import Document, Span
from .wanted import HEADER, WHOLE

_LINE_NUMBER = re.compile(r"\n *\d+[→\t]")
_GAPS = re.compile(f"(?:\\n{{1,9}}{GAP}(?=\\n|$))+\\n*")
_GAP_TOKENS, _TITLE_TOKENS = 2, 14  # The second is for what stands around a document's title and text.


class _Block(NamedTuple):
    text: str
    ends_piece: bool
    line: float
    """About where it stands in its file. One whose place is unknown comes last."""


_Chosen = dict[tuple[int, int], _Block]
"""A document's blocks, by their piece and their place in it."""


def working_set(
    facts: Facts, wording: Wording, candidates: Sequence[Span], shown: str, limit: int, file_limit: int | None
) -> str:
    """The best blocks that `shown` lacks, within `limit` tokens, and within `file_limit` for each document."""
    in_view = significant_lines(_LINE_NUMBER.sub("\n", "\n" + shown))
    chosen: dict[Document, _Chosen] = {}
    lines_by_document: defaultdict[Document, set[str]] = defaultdict(set)
    all_lines: set[str] = set()
    spent: Counter[Document] = Counter()
    too_large = 0
    for span, at in _ranked(facts.ranker, candidates):
        document, block = span.document, span.blocks[at]
        lines = significant_lines(block)
        follows_chosen = (span.piece, at - 1) in chosen.get(document, ())
        if not lines:  # It is only worth having as part of something else.
            adds = follows_chosen or len(span.blocks) == 1
        elif isinstance(document.item, File):  # An edit must quote its own file, whatever other files have.
            is_mostly_shown = len(lines & lines_by_document[document]) > tuning.OVERLAP * len(lines)
            adds = bool(lines - in_view - lines_by_document[document]) and (follows_chosen or not is_mostly_shown)
        else:
            adds = bool(lines - in_view - all_lines)
        # Each table needs its own header, however many others have the same.
        if not adds and not span.extras.get(at, {}).keys() & {HEADER, WHOLE}:
            continue

        cost = facts.count(block)
        if WHOLE in span.extras.get(at, ()):  # Blocks counted apart come to more, and its last ones would not fit.
            cost = facts.count(span.text) * len(block) // len(span.text)
        if not follows_chosen:
            cost += _GAP_TOKENS
        if document not in chosen:
            cost += facts.count(_title(document, wording)) + _TITLE_TOKENS
        if file_limit and spent[document] + cost > file_limit:
            continue
        if cost > limit:
            too_large += 1
            if too_large > tuning.BLOCKS_TOO_LARGE:
                break
            continue
        limit -= cost
        spent[document] += cost
        chosen.setdefault(document, {})[span.piece, at] = _Block(block, at == len(span.blocks) - 1, _line_of(span, at))
        lines_by_document[document] |= lines
        all_lines |= lines
    ordered = sorted(chosen, key=lambda document: document.time)
    return section(wording["working_set"], (_render(document, chosen[document], wording) for document in ordered))


def _ranked(ranker: Ranker, candidates: Sequence[Span]) -> Iterator[tuple[Span, int]]:
    """Best first. Blocks that are rated alike stay in their order, so that what is kept of them is unbroken."""
    rated: list[tuple[float, Span, list[int]]] = []
    for span in candidates:
        odds = ranker.odds(span.features)
        rated += [(odds * ranker.odds(span.extras[at]), span, [at]) for at in sorted(span.extras)]
        if not span.document.only_if_wanted:
            rated.append((odds, span, [at for at in range(len(span.blocks)) if at not in span.extras]))
    rated.sort(key=lambda entry: -entry[0])
    return ((span, at) for _, span, places in rated for at in places)


def _line_of(span: Span, at: int) -> float:
    first = span.document.pieces[span.piece].line
    if not first:
        return math.inf
    return first + "".join(span.blocks[:at]).count("\n")


def _title(document: Document, wording: Wording) -> str:
    if isinstance(document.item, File):
        return document.item.path
    return wording["output"].format(call=document.item.brief)


def _render(document: Document, chosen: _Chosen, wording: Wording) -> str:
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


def _with_gaps(document: Document, chosen: _Chosen) -> str:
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
