"""Any text: its head and tail, with mentioned lines and errors between them, or only its head."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, islice

from ..._core.report import pluralize
from ..shortening import ERROR_WORD, Excerpts, Range, head
from .choosing import mentioned
from .outline import TextOutline
from .source import LongText, Shorten

_MOST_MENTIONED, _LONGEST_MENTIONED = 30, 600  # Lines, and the characters of one.
_BEST = 3  # Mentioned lines that come with the rest of their entry.
_STRETCH = re.compile(r".{1,160}(?:\},|\\n|$)|.{1,160}[,; ]|.{1,160}")
_LONGEST_HEADER = 200  # Characters.
_FEW_ERRORS = 5


def reducer(source: LongText, head_only: bool) -> Shorten:
    """Takes every text, so this reducer is the last one tried."""
    lines = source.text.count("\n") + (not source.text.endswith("\n"))
    opening = source.note(f"Too long to show whole ({pluralize(lines, 'line')}).")
    excerpt: Shorten
    if head_only:
        excerpt = partial(head, source.text)
    elif source.origin == "source" and any(islice(ERROR_WORD.finditer(source.text), _FEW_ERRORS, None)):
        # In code "error" is a word like any other. A file that has it only a few times may be a program's output.
        excerpt = excerpts(source, None)
    else:
        excerpt = excerpts(source, ERROR_WORD)
    return lambda size: f"{opening}\n{excerpt(size)}".rstrip()


def excerpts(source: LongText, keep: re.Pattern[str] | None, places: Sequence[int] = ()) -> Excerpts:
    """The text as it is written, with what is mentioned and the entries at some places, each under its headers."""
    split = _SplitText(source.text)
    found = [split.pieces[at] for at in mentioned(split.texts(), source.asked)[:_MOST_MENTIONED]]
    best = [*found[:_BEST], *map(split.piece_at, places)]
    entries = [span for piece in best for span in (piece, split.entry(piece[0]))]
    return Excerpts(source.text, keep, [*entries, *found], split.headers)


class _SplitText:
    """A text in pieces, which are its lines or, of a long line such as minified JSON, stretches of it."""

    def __init__(self, text: str) -> None:
        self._text, self._lines = text, text.split("\n")
        self._outline = TextOutline(self._lines)
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._starts[-1] = len(text)
        self.pieces: list[Range] = []
        for at, line in enumerate(self._lines):
            start, end = self._starts[at : at + 2]
            if len(line) <= _LONGEST_MENTIONED:
                self.pieces.append((start, end))
            else:
                self.pieces += (stretch.span() for stretch in _STRETCH.finditer(text, start, end))

    def texts(self) -> list[str]:
        return [self._text[start:end].removesuffix("\n") for start, end in self.pieces]

    def piece_at(self, place: int) -> Range:
        return self.pieces[bisect_right(self.pieces, place, key=lambda piece: piece[0]) - 1]

    def entry(self, place: int) -> Range:
        at = self._line_at(place)
        if len(self._lines[at]) <= _LONGEST_MENTIONED:
            lines = self._outline.entry(at)
            return self._starts[lines.start], self._starts[lines.stop]
        piece = bisect_right(self.pieces, place, key=lambda piece: piece[0])
        around = self.pieces[max(0, piece - 2) : piece + 1]
        return around[0][0], around[-1][1]

    def headers(self, place: int) -> Iterator[Range]:
        for at in self._outline.above(self._line_at(place)):
            yield self._starts[at], min(self._starts[at + 1], self._starts[at] + _LONGEST_HEADER)

    def _line_at(self, place: int) -> int:
        return min(bisect_right(self._starts, place), len(self._lines)) - 1
