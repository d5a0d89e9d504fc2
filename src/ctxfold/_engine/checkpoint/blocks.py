"""The candidates for the working set: blocks of file text and of other output, with what is known about each."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, islice, pairwise
from math import log, sqrt
from typing import NamedTuple

from ..._core.config import Config
from ..._core.ranker import Features
from ..actions import Action, safe
from .entries import Range, entry, header, is_record
from .files import Change, File, Piece
from .ledger import Ledger
from .wants import searches, wants

SIGNIFICANT = 12  # Characters. Shorter lines repeat by chance.
# Up to ten lines, ending early at a blank one, or else a piece of a long line.
_BLOCK = re.compile(r"(?:.{0,300}+\n){1,4}+(?:.{1,300}+\n){0,5}+\n?|.{0,900}+\n|.{300,900}[,;.] |.{1,900}")
_CANDIDATES = 15  # Characters to consider for each token of the limit.
# Characters to search for the agent's own todo items, for the caller's plan, and for a focus.
_SEARCHED, _PLAN_SEARCHED, _MOST_SEARCHED = 120_000, 1_000_000, 4_000_000
_WANTED = 0.5  # Of the limit, for matches. All else keeps the rest as its floor.
_LOOKED_AT = 16  # Blocks for each query, or more in a large working set.
_AGAIN = 0.6  # Each further match of a query in one piece counts this much of the one before.
_PROSE = 0.25  # A line that only mentions a thing, against a record of it, which has the values that calls need.
HEADER = "block.header"
_READ_AGAIN = 5
_OUTPUTS = ("search", "run", "other")
_CHANGES = 40  # The newest of a file's, whose blocks are looked for.
_EDITED: Features = {"block.edited": 1}


@dataclass(frozen=True, eq=False)
class Source:
    """A file, or the output of one call."""

    item: File | Action
    pieces: Sequence[Piece]
    time: int
    state: str = ""
    """Stale, fresh, or neither."""


class Span(NamedTuple):
    """The blocks of one piece."""

    source: Source
    piece: int
    features: Features
    blocks: list[str]
    extras: dict[int, Features]
    """More features, for some of the blocks."""
    text: str
    """The blocks together."""


class _Match(NamedTuple):
    claim: float
    """On the share for matches."""
    share: float
    span: int
    where: Range


def spans(ledger: Ledger, limit: int) -> list[Span]:
    """The newest sources' blocks, several times what `limit` tokens would hold, and older ones that are wanted."""
    queries, characters = wants(ledger.draft), _CANDIDATES * limit
    if ledger.draft.terms.focus or ledger.config.recent_files is not None:
        characters = _MOST_SEARCHED
    elif queries:
        characters = max(characters, _PLAN_SEARCHED if ledger.draft.terms.plan else _SEARCHED)
    found = list(_spans(ledger, characters))
    spare, marks = _WANTED * limit, defaultdict[int, dict[Range, Features]](dict)
    for _, share, number, where in sorted(_matches(queries, found, limit), reverse=True) if queries else ():
        if where not in marks[number]:
            # The root, since what is within the share for matches should outrank what is merely recent.
            text, marks[number][where] = found[number].text, {"block.wanted": sqrt(share)}
            if columns := header(text, where):
                marks[number].setdefault(columns, {**marks[number][where], HEADER: 1})
            if (spare := spare - ledger.count(text[slice(*where)])) < 0:
                break
    return [_marked(span, marks[number]) if number in marks else span for number, span in enumerate(found)]


def _matches(queries: Mapping[str, float], found: Sequence[Span], limit: int) -> Iterator[_Match]:
    """The entries that match. They are looked for in the blocks that match best, since blocks are fewer."""
    titles = [_title(span.source).lower() for span in found]
    places = [
        (number, end - len(block), block)
        for number, span in enumerate(found)
        for block, end in zip(span.blocks, accumulate(map(len, span.blocks)), strict=True)
    ]
    for search in searches(queries, [f"{titles[number]}\n{block}" for number, _, block in places]):
        within: dict[tuple[int, Range], bool] = {}
        for place in islice(search.shares(search.evidence), max(_LOOKED_AT, limit // 100 // len(queries))):
            number, start, block = places[place]
            reached = 0
            for at in search.places(block):
                if start + at >= reached:
                    _, reached = where = entry(found[number].text, start + at)
                    within[number, where] = True
            if not reached:  # Only its title matches.
                within[number, (start, start + len(block))] = False
        entries, repeats = sorted(within), Counter[tuple[int, bool]]()
        texts = (f"{titles[number]}\n{found[number].text[slice(*where)]}" for number, where in entries)
        for at, share in search.shares(dict(enumerate(map(search.rate, texts)))).items():
            number, where = entries[at]
            record = within[number, where] and is_record(found[number].text, where)
            yield _Match(share * _AGAIN ** repeats[number, record] * (1 if record else _PROSE), share, number, where)
            repeats[number, record] += 1


def _marked(span: Span, marks: Mapping[Range, Features]) -> Span:
    """The span cut anew, so that each marked range is a block of its own and has those features too."""
    ends = list(accumulate(map(len, span.blocks)))
    outside = (cut for cut in ends if not any(start < cut < end for start, end in marks))
    blocks, extras = list[str](), dict[int, Features]()
    for start, end in pairwise(sorted({0, *outside, *chain(*marks)})):
        marked = next((features for (first, last), features in marks.items() if first <= start < last), {})
        if features := {**span.extras.get(bisect(ends, start), {}), **marked}:
            extras[len(blocks)] = features
        blocks.append(span.text[start:end])
    return span._replace(blocks=blocks, extras=extras)


def _title(source: Source) -> str:
    return source.item.path.rpartition("/")[2] if isinstance(source.item, File) else source.item.brief


def _spans(ledger: Ledger, unread: int) -> Iterator[Span]:
    ages = ledger.ages
    for source in _sources(ledger):
        item, changes = source.item, list[str]()
        shared = {"block": 1, "block.turns": ages[source.time].turns}
        if isinstance(item, File):
            changes = [event.new for _, event in item.events if isinstance(event, Change) and event.new]
            shared |= {"block.file": 1, "block.changes": log(1 + len(changes)), "block.stale": source.state == "stale"}
        else:
            shared[f"block.{item.kind}"] = 1
        for number, piece in enumerate(source.pieces):
            blocks = _BLOCK.findall(text := piece.text + "\n")
            features = {**shared, "block.age": ages[piece.time].steps, "block.size": log(len(blocks))}
            edited = dict.fromkeys(holding(changes[-_CHANGES:], piece.text, blocks), _EDITED)
            yield Span(source, number, features, blocks, edited, text)
            unread -= len(piece.text)
        if unread < 0:
            break


def holding(passages: list[str], text: str, blocks: list[str]) -> Iterator[int]:
    """The places of the blocks of a text that hold some of these passages."""
    ends = list(accumulate(map(len, blocks))) if passages else []
    for passage in passages:
        if (start := text.find(passage)) >= 0:
            yield from range(bisect(ends, start), bisect(ends, start + len(passage) - 1) + 1)


def _sources(ledger: Ledger) -> Iterator[Source]:
    """Newest first. Of calls that were repeated, only the last counts."""
    outputs = ((time, action) for time, action in ledger.timeline if action.kind in _OUTPUTS)
    latest = {(action.name, action.pair.call.part.text): (time, action) for time, action in outputs}
    most, files = ledger.config.recent_files, [file for file in ledger.known_files if file.state != "deleted"]
    items: list[tuple[int, File | Action]] = [(file.time, file) for file in files[:most]]
    items += latest.values() if most is None else ()
    for time, item in sorted(items, key=lambda pair: -pair[0]):
        if isinstance(item, File):
            text = _read_again(ledger.config, item.path) if item in files[: most or _READ_AGAIN] else None
            if text is None:
                yield Source(item, item.pieces, time, "stale" * item.stale)
            else:
                yield Source(item, [Piece(safe(text, ledger.config), time, 1, whole=True)], time, "fresh")
        elif len(item.output) > SIGNIFICANT and not (item.pair.result and ledger.draft.protected(item.pair.result.at)):
            yield Source(item, [Piece(item.output, time, whole=True)], time)


def _read_again(config: Config, path: str) -> str | None:
    try:
        return config.read_file(path) if config.read_file else None
    except (OSError, UnicodeError):
        return None
