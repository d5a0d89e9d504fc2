"""Sharing a size among files: each is named with its count, and has one piece before any has a second."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from ..._core.report import pluralize
from ..shortening import Excerpts, fair_share
from .choosing import best_that_fit, cut, mentioned
from .source import LongText

_SHORTEST_PIECE = 500  # Characters. Less of a hunk may show what was removed and not what replaced it.
_OTHER_LINES, _MENTIONED = 0.1, 0.3  # Shares of the size.
_BEST_MATCHES, _MOST_LINES = 3, 20
_GAP_SIZE = 36  # Characters of the note on what a piece lacks.


@dataclass
class FilePieces:
    """A file's share of a diff or of a search."""

    path: str
    count: str = ""
    pieces: list[str] = field(default_factory=list)
    """The file's hunks or matches."""
    in_context: list[str] = field(default_factory=list)
    """The matches with the lines around them, which are shown if there is room to spare."""


class ByFile:
    """Shortens a result that is made of files. `other` is the lines that belong to none, such as a commit's message."""

    def __init__(self, source: LongText, about: str, files: Sequence[FilePieces], other: Sequence[str]) -> None:
        self._source, self._about, self._files = source, about, files
        self._other = Excerpts("\n".join(line for line in other if line.strip()), numbered=False)

    def within(self, size: int) -> str:
        """The files in their order, with as many pieces as fit."""
        other = self._other(max(int(_OTHER_LINES * size), min(_SHORTEST_PIECE, size // 3)))
        return "\n".join(filter(None, [self._source.note(self._about), other, *self.body(size - len(other))]))

    def body(self, size: int) -> Iterable[str]:
        """Only the files and their pieces."""
        names = sum(len(file.path) + len(file.count) + 4 for file in self._files)
        return self._with_pieces(size - names) if names <= (1 - _MENTIONED) * size else self._by_folder(size)

    def _with_pieces(self, spare: int) -> Iterator[str]:
        files = self._files
        chosen: list[dict[int, str]] = [{} for _ in files]
        for (number, at), piece in self._best_matches(int(_MENTIONED * spare)).items():
            chosen[number][at] = piece
            spare -= len(piece) + 1
        cap = max(_SHORTEST_PIECE, fair_share([len(file.pieces[0]) + 20 for file in files if file.pieces], spare))
        cap = max(cap, spare // (4 * len(files)))
        firsts = [(number, 0) for number, file in enumerate(files) if file.pieces and not chosen[number]]
        for number, at in [*firsts, *self._mentioned, *self._in_rounds]:
            if at not in chosen[number]:
                piece = _shortened(files[number].pieces[at], cap - 20)
                if len(piece) >= spare:
                    break
                spare -= len(piece) + 1
                chosen[number][at] = piece
        for number, at in [*self._mentioned, *self._in_rounds]:
            if at in chosen[number]:
                whole = (files[number].in_context or files[number].pieces)[at]
                if (extra := len(whole) - len(chosen[number][at])) <= spare:
                    chosen[number][at], spare = whole, spare - extra
        for file, pieces in zip(files, chosen, strict=True):
            shown = f"; {len(pieces):,} shown" if 0 < len(pieces) < len(file.pieces) else ""
            yield f"{file.path} ({file.count}{shown})"
            yield from (pieces[at] for at in sorted(pieces))

    def _best_matches(self, size: int) -> dict[tuple[int, int], str]:
        """The mentioned pieces, as far as they fit."""
        cap = size // min(_BEST_MATCHES, len(self._mentioned) or 1)
        pieces = ((place, self._as_match(*place, cap)) for place in self._mentioned)
        return dict(best_that_fit(pieces, lambda match: len(match[1]) + 1, size))

    def _as_match(self, number: int, at: int, cap: int) -> str:
        file = self._files[number]
        piece = file.pieces[at]
        # A long context gives way to other matches, unless it is the context that is mentioned.
        if file.in_context and (len(file.in_context[at]) <= cap // 2 or not self._is_mentioned(piece)):
            piece = file.in_context[at]
        return _shortened(piece, cap, self._mentioned_lines)

    def _is_mentioned(self, piece: str) -> bool:
        return any(line.strip() in self._mentioned_lines for line in piece.split("\n"))

    def _by_folder(self, size: int) -> list[str]:
        """Names, each folder written once, and pieces in what room they leave. Files beyond that are counted."""
        paths = [file.path.rpartition("/") for file in self._files]
        for_names = sum(len(folder) + 7 for folder in {folder for folder, _, _ in paths})
        for_names += sum(len(name) + len(file.count) + 4 for (_, _, name), file in zip(paths, self._files, strict=True))
        size -= min(size // 5, 300)
        spare = max(int(_MENTIONED * size), size - for_names)
        pieces = self._best_matches(spare // 2)
        firsts = [(number, 0) for number, file in enumerate(self._files) if file.pieces and size > for_names]
        best: dict[int, list[str]] = {}
        for number, at in dict.fromkeys([*pieces, *firsts]):
            file = self._files[number]
            heading = [] if number in best else [f"{file.path} ({file.count})"]
            new = [*heading, pieces.get((number, at)) or _shortened(file.pieces[at], _SHORTEST_PIECE)]
            spare -= sum(len(line) + 1 for line in new)
            if spare < 0 and best:
                break
            best.setdefault(number, []).extend(new)
        lines = [line for shown in best.values() for line in shown]
        size -= sum(len(line) + 1 for line in lines)
        folders: dict[str, list[str]] = {}
        unnamed: Counter[str] = Counter()
        for file in (file for number, file in enumerate(self._files) if number not in best):
            folder, slash, name = file.path.rpartition("/")
            entry = f"{name} ({file.count})"
            size -= len(entry) + 1 + (0 if folder + slash in folders else len(folder) + 6)
            if size >= 0:
                folders.setdefault(folder + slash, []).append(entry)
            else:
                unnamed[folder or "."] += 1
        lines += [f"In {folder or './'}: {' '.join(entries)}" for folder, entries in folders.items()]
        if unnamed:
            largest = ", ".join(f"{count:,} in {cut(folder, 80)}" for folder, count in unnamed.most_common(4))
            lines.append(f"[… {pluralize(unnamed.total(), 'more file')}: {largest} …]")
        return lines

    @cached_property
    def _places(self) -> list[tuple[int, int]]:
        return [(number, at) for number, file in enumerate(self._files) for at in range(len(file.pieces))]

    @cached_property
    def _in_rounds(self) -> list[tuple[int, int]]:
        return sorted(self._places, key=lambda place: place[1])

    @cached_property
    def _mentioned(self) -> list[tuple[int, int]]:
        texts = []
        for number, at in self._places:
            file = self._files[number]
            texts.append(f"{file.path}\n{(file.in_context or file.pieces)[at]}")
        return [self._places[at] for at in mentioned(texts, self._source.asked)]

    @cached_property
    def _mentioned_lines(self) -> set[str]:
        """The most mentioned lines of the mentioned pieces, without their indentation."""
        lines = []
        for number, at in self._mentioned[:_MOST_LINES]:
            file = self._files[number]
            lines += (file.in_context or file.pieces)[at].split("\n")
        return {lines[at].strip() for at in mentioned(lines, self._source.asked)[:_MOST_LINES]}


def _shortened(piece: str, size: int, wanted: Container[str] = ()) -> str:
    """A piece's first lines, and any that are wanted. A hunk loses its unchanged lines before its changed ones."""
    if len(piece) <= size:
        return piece
    lines = piece.split("\n")
    if len(lines) == 1:
        return cut(piece, max(size, 40))
    kept = {0: cut(lines[0], 120)}
    size -= len(kept[0]) + _GAP_SIZE
    first = [at for at in range(1, len(lines)) if lines[at].strip() in wanted]
    for at in chain(first, (at for at in range(1, len(lines)) if not lines[at].startswith(" "))):
        if at not in kept:
            line = cut(lines[at], 200)
            size -= len(line) + 1
            if size < 0:
                break
            kept[at] = line
    shown = [kept[at] for at in sorted(kept)]
    if len(kept) < len(lines):
        shown.append(f"[… {len(lines) - len(kept):,} of its lines left out …]")
    return "\n".join(shown)
