"""Shortening a text so that what is left is still of use."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from .._providers.counting import Count

ERROR_WORD = re.compile(
    r"rror\b(?<=[Ee]rror)|ERROR|FAIL|ailed\b|atal\b|FATAL|panic:|Exception\b|Traceback|ERR!|错误|失败|エラー"
)

# Shares of an excerpt's size. The tail gets what these leave.
_HEAD, _MIDDLE = 0.5, 0.2
_FOR_WANTED = 0.15  # What the head gives to the middle, if something there is wanted.
_LINE = 240  # Characters of one line that is kept from the middle.
_GAP_NOTE = 30  # Characters of the note on the gap before such a line.
_MOST_KEPT = 5000
_CHARACTERS_A_TOKEN = 6  # Few texts have more characters to a token, so the search for a size starts here.

Range = tuple[int, int]


def shorten(text: str, limit: int, count: Count) -> str:
    """The text, or an excerpt of it within `limit` tokens."""
    return fit(Excerpts(text), len(text), limit, count)


def fit(make: Callable[[int], str], most: int, limit: int, count: Count) -> str:
    """The text that `make` gives for about the largest size in characters that is within `limit` tokens."""
    size = min(most, max(0, limit) * _CHARACTERS_A_TOKEN)
    step, before = 0.97, 0
    while True:
        text = make(size)
        tokens = count(text)
        if tokens <= limit or not size:
            return text
        if tokens == before:  # What is too long may be a note, which no size shortens.
            step *= step
        size, before = int(size * min(step, max(0, limit) / tokens)), tokens


def fair_share(sizes: list[int], allowance: int) -> int:
    """The highest cap at which the sizes add up to no more than the allowance. Small ones stay whole."""
    for taken, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - taken) > allowance:
            return max(0, allowance // (len(sizes) - taken))
        allowance -= size
    return max(sizes, default=0)


def one_line(text: str, size: int) -> str:
    """The start of a text, on one line, so that it cannot pass for a heading."""
    line = " ".join(text[: size * 4].split())
    if len(line) <= size and len(text) <= size * 4:
        return line
    return line[:size] + "…"


def head(text: str, size: int) -> str:
    """The first lines of a text, within a size in characters."""
    if len(text) <= size:
        return text
    return text[: _line_end(text, size)].removesuffix("\n") + "\n[… the rest left out …]"


def lines_left_out(first: int, last: int) -> str:
    """The note that stands for some lines, by which they can be recalled. Lines count from 1."""
    return f"[… lines {first}-{last} left out …]"


class Excerpts:
    """Excerpts of one text. Called with a size in characters, gives the head, some middle lines, and the tail.

    The middle lines are the `wanted` spans, of which the best comes first, and then the lines that match `keep`.
    `headers` gives the lines that a place stands under, which are shown with it. A text that was put together from
    pieces of a result is not `numbered`, since its lines are not the result's.
    """

    def __init__(
        self,
        text: str,
        keep: re.Pattern[str] | None = ERROR_WORD,
        wanted: Sequence[Range] = (),
        headers: Callable[[int], Iterable[Range]] = lambda place: (),
        numbered: bool = True,
    ) -> None:
        self._text, self._keep, self._wanted = text, keep, wanted
        self._headers, self._numbered = headers, numbered

    def __call__(self, size: int) -> str:
        text = self._text
        if len(text) <= size or not size:
            return text[:size]
        pieces, shown, line = [], 0, 1
        for start, end in self._spans(size):
            if start > shown:
                skipped = text.count("\n", shown, start)
                if not self._numbered:
                    pieces.append("[…]\n" if text[shown - 1] == "\n" else "\n[…]\n")
                elif text[shown - 1] == text[start - 1] == "\n":
                    pieces.append(lines_left_out(line, line + skipped - 1) + "\n")
                else:
                    pieces.append(f"\n[… {start - shown:,} characters left out …]\n")
                line += skipped
            pieces.append(text[start:end])
            shown = end
            line += text.count("\n", start, end)
        return "".join(pieces)

    def _spans(self, size: int) -> list[Range]:
        text = self._text
        moved = _FOR_WANTED * any(start > size * _HEAD for start, _ in self._wanted)
        spans = [(0, _line_end(text, int(size * (_HEAD - moved))))]
        # The tail is sure to reach back to here, however much is kept before it.
        middle_end = len(text) - int(size * (1 - _HEAD - _MIDDLE))
        between: set[Range] = set()
        spare = int(size * (_MIDDLE + moved))
        for span in dict.fromkeys([*self._wanted, *self._matching_lines]):
            if spare < _GAP_NOTE:
                break
            if span[1] > spans[0][1] and span[0] < middle_end and span[1] - span[0] < spare:
                new = {one for one in (span, *self._headers(span[0])) if one[1] > spans[0][1]} - between
                if (cost := sum(end - start + _GAP_NOTE for start, end in new)) <= spare:
                    between, spare = between | new, spare - cost
        spans = _joined([*spans, *between])
        for_tail = size - sum(end - start for start, end in spans)
        while len(spans) > 1 and len(text) - spans[-1][1] <= for_tail:  # The tail takes in the lines that it reaches.
            start, end = spans.pop()
            for_tail += end - start
        tail_start = max(spans[-1][1], len(text) - for_tail)
        tail_start = text.find("\n", tail_start - 1, tail_start + for_tail // 3) + 1 or tail_start
        return _joined([*spans, *self._headers(tail_start), (tail_start, len(text))])

    @cached_property
    def _matching_lines(self) -> list[Range]:
        """The lines that match `keep`, which are found once however many sizes are tried."""
        text, end = self._text, 0
        spans: list[Range] = []
        while self._keep and len(spans) < _MOST_KEPT and (match := self._keep.search(text, end)):
            earliest = max(end, match.start() - _LINE // 2)
            start = max(earliest, text.rfind("\n", earliest, match.start()) + 1)
            end = text.find("\n", start, start + _LINE) + 1 or start + _LINE
            spans.append((start, end))
        return spans


def _joined(spans: Iterable[Range]) -> list[Range]:
    """Spans in order, with those made one that are closer than a note on their gap is long."""
    joined: list[Range] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + _GAP_NOTE // 2:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _line_end(text: str, at: int) -> int:
    """The end of a line shortly before a place, or else that place."""
    return text.rfind("\n", at * 7 // 10, at) + 1 or at


_STATEMENT = re.compile(r"(?i)\b(?:select|update|delete)\b")
_FILTER = re.compile(r'(?i)(?:\b|(?<=\\n))(?:where|having)\b|"(?:filters?|\$match)":')
_SELECTED = re.compile(r"(?i)\b(select|set)\b(?:(?!\1\b).){60,}?\s(?=from\b|where\b)")
_LONGEST_QUERY, _SEARCHED = 600, 10_000  # Characters.


def with_filters(text: str, size: int) -> str:
    """A call on one line. A query may exceed `size` to keep its filters, since a figure means little without them.

    A very long query loses the columns that it selects before it loses its filters.
    """
    if len(text) <= size:
        return one_line(text, size)
    found = _FILTER.search(text, 0, _SEARCHED)
    statement = found and _STATEMENT.search(text, 0, found.start())
    if not found or not (found[0].startswith('"') or (statement and statement.start() < size)):
        return one_line(text, size)
    line = " ".join(text[:_SEARCHED].replace("\\n", " ").split())
    if len(line) > _LONGEST_QUERY:
        line = _SELECTED.sub(r"\1 … ", line)
    if len(line) <= _LONGEST_QUERY:
        return line
    # Half of a condition would pass for all of it.
    start = statement.start() if statement else found.start()
    return f"{one_line(text[:start], size)}… (a long query with filters)"


_SHORTEST_FOLDER = 16  # Characters. A shorter prefix saves less than its explanation costs.
_ABSOLUTE = re.compile(r"[/~$]|[A-Za-z]:")
_FEWEST_PATHS, _SHARE_OF_PATHS = 3, 0.6


class Folder(NamedTuple):
    """A folder that many paths share, and that is said only once. `path` ends in a slash, or is empty."""

    path: str = ""

    def shortened(self, text: str) -> str:
        """A text with an ellipsis in place of the folder."""
        if not self.path:
            return text
        return text.replace(self.path, "…/")


def is_absolute(path: str) -> bool:
    """Whether a path is the same from any folder: it starts at the root, a drive, a home or a variable."""
    return bool(_ABSOLUTE.match(path))


def common_folder(paths: list[str]) -> Folder:
    """The deepest absolute folder that holds most of the absolute paths."""
    absolute = [path for path in paths if is_absolute(path)]
    folders = Counter(path[: at + 1] for path in absolute for at, character in enumerate(path) if character in "/\\")
    shared = [
        folder for folder, count in folders.items() if count >= max(_FEWEST_PATHS, _SHARE_OF_PATHS * len(absolute))
    ]
    return Folder(max((folder for folder in shared if len(folder) >= _SHORTEST_FOLDER), key=len, default=""))
