"""The candidates for the working set: blocks of file text and of other output, with what is known about each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple

from ..._core import markers
from ..._meaning.actions import Action
from ..._meaning.file_text import Replacement
from ..._text.passages import SIGNIFICANT, blocks_containing, blocks_of, with_their_sections
from ..._text.ranker import Features
from .. import tuning
from ..facts.files import File, Piece
from ..facts.ledger import Ledger

_OUTPUTS = ("search", "run", "other")
_CHANGES_SOUGHT = 40  # Of a file's newest. Each costs a search of the file.


@dataclass(frozen=True, eq=False)
class Document:
    """A file, or the output of one call."""

    item: File | Action
    pieces: Sequence[Piece]
    time: int
    state: str = ""
    """Stale, fresh, reduced, or none of those."""
    only_if_wanted: bool = False
    """The output has an overview, so only what the plan or the topic is about is worth showing as well."""


class Span(NamedTuple):
    """The blocks of one piece of a document."""

    document: Document
    piece: int
    features: Features
    blocks: list[str]
    extras: dict[int, Features]
    """More features, for some of the blocks."""
    text: str
    """The blocks together."""


def spans(ledger: Ledger, characters: int, recent_files: int | None, named: Sequence[File]) -> list[Span]:
    """The blocks of the newest documents, up to about this many characters, and those of the named files."""
    found: list[Span] = []
    for document in _documents(ledger, recent_files):
        if characters >= 0 or document.item in named:
            found += _spans_of(document, ledger)
            characters -= sum(len(piece.text) for piece in document.pieces)
        elif not named:
            break
    return found


def present_files(ledger: Ledger) -> list[File]:
    """The files that have not been deleted, the most recent first."""
    return [file for file in ledger.files if file.state != "deleted"]


def files_to_read(ledger: Ledger, recent_files: int | None) -> list[File]:
    """The files whose present text is better than the last one seen, if it can be had."""
    if recent_files is None:
        return present_files(ledger)[: tuning.FILES_READ_AGAIN]
    return present_files(ledger)[:recent_files]


def _documents(ledger: Ledger, recent_files: int | None) -> Iterator[Document]:
    """Newest first. Of calls that were repeated, only the last counts."""
    items: list[tuple[int, File | Action]] = [(file.time, file) for file in present_files(ledger)[:recent_files]]
    if recent_files is None:
        outputs = ((time, action) for time, action in ledger.timeline if action.broad_kind in _OUTPUTS)
        items += {(action.name, action.pair.call.part.text): (time, action) for time, action in outputs}.values()
    read_again = files_to_read(ledger, recent_files)
    for time, item in sorted(items, key=lambda pair: -pair[0]):
        if isinstance(item, Action):
            is_pinned = item.pair.result and ledger.facts.protected(item.pair.result.at)
            is_told_elsewhere = is_pinned or item.kind in ("ask", "agent") or item.binds or item.refusal is not None
            if len(item.output) > SIGNIFICANT and not is_told_elsewhere and item not in ledger.facts.outdated:
                yield from _of_output(item, time, ledger)
        elif item in read_again and (text := ledger.facts.present_text(item.path)) is not None:
            yield Document(item, [Piece(text, time, 1, whole=True)], time, "fresh")
        elif item.stale:
            yield Document(item, item.pieces, time, "stale")
        else:
            yield Document(item, item.pieces, time)


def _of_output(action: Action, time: int, ledger: Ledger) -> Iterator[Document]:
    overview = action.readable.overview(ledger.facts.count)
    if overview and action.readable.is_large_table and (result := action.pair.result):
        ref = ledger.facts.history.messages[result.at].ref(result.slot)
        opening = f"{markers.own_ref('table', ref)} {ledger.facts.recall.how_to_query()}".rstrip()
        overview = f"{opening}\n{overview}"
    if overview:
        yield Document(action, [Piece(overview, time, whole=True)], time, "reduced")
    if not overview or ledger.facts.queries:
        yield Document(action, [Piece(action.readable.text, time, whole=True)], time, only_if_wanted=bool(overview))


def _spans_of(document: Document, ledger: Ledger) -> Iterator[Span]:
    ages, item = ledger.facts.ages, document.item
    changes: list[str] = []
    shared = {"block": 1, "block.turns": ages[document.time].turns}
    if isinstance(item, File):
        changes = [event.new for _, event in item.events if isinstance(event, Replacement) and event.new]
        shared |= {"block.file": 1, "block.changes": log(1 + len(changes)), "block.stale": document.state == "stale"}
        shared["block.named"] = any(f"/{item.path}".endswith(f"/{name}") for name in ledger.facts.asked_about)
    else:
        shared |= {f"block.{item.broad_kind}": 1, "block.once": item in ledger.one_offs}
    for number, piece in enumerate(document.pieces):
        text = piece.text + "\n"
        if isinstance(item, File):
            blocks = blocks_of(text)
        elif document.state == "reduced":
            blocks = [text]
        else:
            blocks = item.readable.blocks
        features = {**shared, "block.age": ages[piece.time].steps, "block.size": log(len(blocks))}
        edited = set(blocks_containing(changes[-_CHANGES_SOUGHT:], piece.text, blocks))
        extras: dict[int, Features] = {at: {"block.edited": 1} for at in with_their_sections(edited, blocks)}
        if names := [name for name in ledger.facts.asked_about if isinstance(item, File) and name in text]:
            asked = [at for at, block in enumerate(blocks) if any(name in block for name in names)]
            for at in with_their_sections(asked, blocks):
                extras[at] = {**extras.get(at, {}), "block.asked": 1}
        yield Span(document, number, features, blocks, extras, text)
