"""The Working set section: the blocks of file text and of other output that the agent is likeliest to need."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..._core.redact import REDACTED
from .blocks import HEADER, SIGNIFICANT, Source, Span
from .files import GAP, File
from .ledger import Ledger
from .wording import Wording, quote, section

_NUMBERED = re.compile(r"\n *\d+[→\t]")
_GAPS = re.compile(f"(?:\\n{{1,9}}{GAP}(?=\\n|$))+\\n*")
_MISSES = 8  # Blocks that did not fit, after which the rest are not tried.

Chosen = dict[tuple[int, int], tuple[str, bool]]
"""By piece and place in it: a block, and whether it ends the piece."""


def working_set(ledger: Ledger, candidates: Sequence[Span], limit: int, shown: str) -> str:
    """The best blocks that `shown` lacks, within `limit` tokens."""
    count, wording = ledger.count, ledger.wording
    visible = _significant(_NUMBERED.sub("\n", "\n" + shown))
    seen: defaultdict[Source, set[str]] = defaultdict(set)
    everywhere: set[str] = set()
    chosen: dict[Source, Chosen] = {}
    misses, spent = 0, Counter[Source]()
    for (source, piece, _, blocks, extras, _), at in _ranked(ledger, candidates):
        block = blocks[at]
        lines = _significant(block)
        # A file keeps lines that another has too, since an edit must quote its own file.
        new = lines - visible - (seen[source] if isinstance(source.item, File) else everywhere)
        follows = (piece, at - 1) in chosen.get(source, ())
        # Each table needs its own header, however many others have the same.
        if not new and (lines or not (follows or len(blocks) == 1)) and HEADER not in extras.get(at, ()):
            continue
        cost = count(block) + (0 if follows else 2) + (0 if source in chosen else count(_title(source, wording)) + 14)
        if ledger.config.recent_files and spent[source] + cost > ledger.config.file_tokens:
            continue
        if cost <= limit:
            limit, spent[source] = limit - cost, spent[source] + cost
            chosen.setdefault(source, {})[piece, at] = block, at == len(blocks) - 1
            seen[source] |= lines
            everywhere |= lines
        elif (misses := misses + 1) > _MISSES:
            break
    ordered = sorted(chosen, key=lambda source: source.time)
    return section(wording["working_set"], (_render(source, chosen[source], wording) for source in ordered))


def _ranked(ledger: Ledger, candidates: Sequence[Span]) -> Iterator[tuple[Span, int]]:
    """Best first. Blocks that are rated alike stay in their order, so that what is kept of them is unbroken."""
    ranker = ledger.draft.terms.ranker
    rated: list[tuple[float, Span, list[int]]] = []
    for span in candidates:
        odds = ranker.odds(span.features)
        better = {at: ranker.odds(features) for at, features in span.extras.items()}
        rated += [(odds * better[at], span, [at]) for at in sorted(better)]
        rated.append((odds, span, [at for at in range(len(span.blocks)) if at not in better]))
    rated.sort(key=lambda entry: -entry[0])
    return ((span, at) for _, span, places in rated for at in places)


def _significant(text: str) -> set[str]:
    return {line for line in map(str.strip, text.split("\n")) if len(line) > SIGNIFICANT}


def _title(source: Source, wording: Wording) -> str:
    return source.item.path if isinstance(source.item, File) else wording["output"].format(call=source.item.brief)


def _render(source: Source, chosen: Chosen, wording: Wording) -> str:
    parts, expected = ["\n"], None
    for number, at in sorted(chosen, key=lambda place: (source.pieces[place[0]].line or 1e9, place)):
        piece, (block, is_last) = source.pieces[number], chosen[number, at]
        at_top = expected is None and not at and (piece.line == 1 or piece.whole)
        parts.append(block if (number, at) == expected or at_top else f"\n{GAP}\n{block}")
        expected = number, at + 1
    text = "".join(parts) + ("" if piece.whole and is_last else f"\n{GAP}")
    text = _GAPS.sub(f"\n{GAP}\n", text).strip("\n")
    notes = [
        "excerpts" if GAP in text else "whole",
        *filter(None, [source.state]),
        *["incomplete"] * (REDACTED in text),
    ]
    if notes[0] == "whole" and {"stale", "incomplete"} & {*notes}:
        del notes[0]
    return f"### {_title(source, wording)} ({'; '.join(wording[note] for note in notes)}){quote(text)}"
