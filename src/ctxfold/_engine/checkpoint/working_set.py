"""The Working set section: the blocks of file text and of other output that the agent is likeliest to need."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..._core.redact import REDACTED
from ..._core.words import relevance
from ..actions import Action
from ..draft import Draft
from .files import GAP, Change, File, Piece
from .wording import Wording, quote, section

_BLOCK_LINES, _BLOCK_CHARACTERS = 10, 700
_SIGNIFICANT = 12  # Characters. Shorter lines repeat by chance.
_HALF_LIFE = 10  # Steps.
_CANDIDATES = 30  # Characters to consider for each token of the limit.
_WEIGHTS = {"search": 0.5, "run": 0.35, "other": 0.8}  # Against 1 for a file's text.
_EDITED = 1.5
_BROAD = 150


@dataclass(frozen=True, eq=False)
class _Source:
    """A file, or the output of one call."""

    title: str
    pieces: Sequence[Piece]
    weight: float
    time: int
    edited: dict[str, int]
    """When the agent last wrote each line."""
    stale: bool = False


class _Block(NamedTuple):
    score: float
    source: _Source
    piece: int
    first: int
    lines: list[str]


def working_set(
    draft: Draft,
    files: Sequence[File],
    timeline: Sequence[tuple[int, Action]],
    wording: Wording,
    limit: int,
    shown: str,
) -> str:
    """The best blocks that `shown` lacks, within `limit` tokens."""
    count, now = draft.terms.count, len(draft.history.steps)
    blocks, unread = list[_Block](), _CANDIDATES * limit
    for source in _sources(draft, files, timeline, wording):
        blocks += _blocks(source, now, draft.terms.focus)
        if (unread := unread - sum(len(piece.text) for piece in source.pieces)) < 0 and not draft.terms.focus:
            break

    visible = {re.sub(r"^ *\d+[→\t]", "", line).strip() for line in shown.split("\n")}
    seen: defaultdict[_Source, set[str]] = defaultdict(set)
    chosen: defaultdict[_Source, list[_Block]] = defaultdict(list)
    everywhere: set[str] = set()
    for block in sorted(blocks, key=lambda block: -block.score):
        if limit < 20:
            break
        source = block.source
        known = seen[source] if source.weight == 1 else everywhere
        lines = [text for line in block.lines if len(text := line.strip()) > _SIGNIFICANT]
        new = [line for line in lines if line not in known and line not in visible]
        follows = any(b.piece == block.piece and b.first + len(b.lines) == block.first for b in chosen.get(source, ()))
        if not new and (lines or not (follows or len(block.lines) > source.pieces[block.piece].text.count("\n"))):
            continue
        cost = (
            count("\n".join(block.lines))
            + (0 if follows else 3)
            + (0 if source in chosen else count(source.title) + 14)
        )
        if cost <= limit:
            limit -= cost
            chosen[source].append(block)
            seen[source].update(lines)
            everywhere.update(lines)
    ordered = sorted(chosen, key=lambda source: source.time)
    return section(wording["working_set"], (_render(source, chosen[source], wording) for source in ordered))


def _sources(
    draft: Draft, files: Sequence[File], timeline: Sequence[tuple[int, Action]], wording: Wording
) -> Iterator[_Source]:
    """Newest first. Of calls that were repeated, only the last counts."""
    latest = {action.pair.call.part.text: (time, action) for time, action in timeline if action.kind in _WEIGHTS}
    items: list[tuple[int, File | Action]] = [*((file.time, file) for file in files), *latest.values()]
    for time, item in sorted(items, key=lambda pair: -pair[0]):
        if isinstance(item, File):
            changes = ((when, event) for when, event in item.events if isinstance(event, Change))
            edited = {line.strip(): when for when, change in changes for line in change.new.split("\n")}
            yield _Source(item.path, item.pieces, 1, time, edited, item.stale)
        elif len(item.output) > 40 and not (item.pair.result and draft.protected(item.pair.result.at)):
            title = wording["output"].format(call=item.brief)
            yield _Source(title, [Piece(item.output, time, whole=True)], _WEIGHTS[item.kind], time, {})


def _blocks(source: _Source, now: int, focus: str) -> Iterator[_Block]:
    def fresh(time: int) -> float:
        return _HALF_LIFE / (_HALF_LIFE + now - time)

    for number, piece in enumerate(source.pieces):
        lines = piece.text.split("\n")
        # Someone who asks for a few lines wants those lines. A whole file is mostly background.
        narrow = (_BROAD / (_BROAD + len(lines))) ** 0.5
        base = source.weight * narrow * (fresh(piece.time) + fresh(source.time)) / 2
        for first, block in _split(lines):
            edits = [source.edited.get(text, -1) for line in block if len(text := line.strip()) > _SIGNIFICANT]
            score = base * (1 - 1e-4 * first) + (_EDITED * fresh(max(edits)) if max(edits, default=-1) >= 0 else 0)
            if focus:
                score += 2 * relevance(focus, "\n".join(block)) + relevance(focus, source.title)
            yield _Block(score, source, number, first, block)


def _split(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Runs of lines that end at a blank one where they can."""
    first = size = 0
    for end, line in enumerate(lines, 1):
        size += len(line)
        length = end - first
        if (
            end == len(lines)
            or size > _BLOCK_CHARACTERS
            or length >= (_BLOCK_LINES if line.strip() else _BLOCK_LINES // 2)
        ):
            yield first, [row if len(row) <= 3000 else f"{row[:3000]} {GAP}" for row in lines[first:end]]
            first, size = end, 0


def _render(source: _Source, blocks: list[_Block], wording: Wording) -> str:
    lines: list[str] = []
    place = None
    for block in sorted(blocks, key=lambda b: (source.pieces[b.piece].line or 1e9, b.piece, b.first)):
        piece = source.pieces[block.piece]
        at_top = not lines and not block.first and (piece.line == 1 or piece.whole)
        if (block.piece, block.first) != place and not at_top:
            lines.append(GAP)
        lines += block.lines
        place = block.piece, block.first + len(block.lines)
    if not (piece.whole and place and place[1] > piece.text.count("\n")):
        lines.append(GAP)
    text = re.sub(f"(?:\\n{{1,9}}{GAP}(?=\\n|$))+\\n*", f"\n{GAP}\n", "\n" + "\n".join(lines)).strip("\n")
    notes = ["excerpts" if GAP in text else "whole", *["stale"] * source.stale, *["incomplete"] * (REDACTED in text)]
    if notes[0] == "whole" and len(notes) > 1:
        del notes[0]
    return f"### {source.title} ({'; '.join(wording[note] for note in notes)}){quote(text)}"
