"""Cutting any text into passages that make sense alone. `prose.py` cuts prose more finely.

- A block is a few lines, which are kept or left out together.
- A chunk is about a paragraph, which a search can find and show without the rest.
- An entry is the least text around one place: a record, a definition, a paragraph or a row.
"""

import re
from bisect import bisect
from collections.abc import Collection, Iterator
from functools import cache
from itertools import accumulate

from .shortening import Range

SIGNIFICANT = 12  # Characters. Shorter lines repeat by chance.
_SECTION_REACH = 5  # Blocks on either side.
# Up to ten lines, ending early at a blank one, or else a piece of a long line.
_BLOCK = re.compile(r"(?:.{0,300}+\n){1,4}+(?:.{1,300}+\n){0,5}+\n?|.{0,900}+\n|.{300,900}[,;.] |.{1,900}")


def blocks_of(text: str) -> list[str]:
    """The blocks of a text whose lines all end. Joined, the blocks give the text back."""
    return _BLOCK.findall(text)


def blocks_containing(passages: list[str], text: str, blocks: list[str]) -> Iterator[int]:
    """The places of the blocks of a text that hold some of these passages."""
    if not passages:
        return
    ends = list(accumulate(map(len, blocks)))
    for passage in passages:
        start = text.find(passage)
        if start >= 0:
            yield from range(bisect(ends, start), bisect(ends, start + len(passage) - 1) + 1)


def with_their_sections(places: Collection[int], blocks: list[str]) -> set[int]:
    """Some blocks, with the others of their functions or sections. A very long one gives only the blocks nearby."""
    found = set(places)
    for place in places:
        start = end = place
        while start > max(0, place - _SECTION_REACH) and not _opens_section(blocks, start):
            start -= 1
        while end < min(len(blocks) - 1, place + _SECTION_REACH) and not _opens_section(blocks, end + 1):
            end += 1
        found.update(range(start, end + 1))
    return found


def _opens_section(blocks: list[str], place: int) -> bool:
    """Whether a block starts at the margin, after a blank line."""
    return blocks[place - 1].endswith("\n\n") and not blocks[place].lstrip("\n")[:1].isspace()


def significant_lines(text: str) -> set[str]:
    """The lines by which a text can be recognised, without their indentation."""
    return {line for line in map(str.strip, text.split("\n")) if len(line) > SIGNIFICANT}


_CHUNK, LONGEST_CHUNK = 500, 1200  # Characters: of a usual chunk, and of one that is a single record or paragraph.
_KEY = r'"[^"\n]{1,60}": ?'
_OPENING = r'(\{\s*"[^"\n]{1,60}"\s*:)'
_FIRST_LISTED, _FIRST_KEYED = re.compile(rf"\[\s*{_OPENING}"), re.compile(_KEY + _OPENING)
_BREAKS = ("\n\n", "\n", ". ", "。", ", ", " ")  # The best first.


def chunks(text: str) -> Iterator[Range]:
    """A text's chunks. A chunk ends where a record, a paragraph, a line or a sentence does, if it can."""
    records = _JsonRecords.of(text)
    is_json = records is not None or text.startswith("{")
    start = 0
    while len(text) - start > (LONGEST_CHUNK if is_json and not start else _CHUNK * 3 // 2):
        end = (records and records.next_after(start)) or _next_break(text, start)
        yield start, end
        start = end
    if start < len(text):
        yield start, len(text)


class _JsonRecords:
    """Where the records start in a JSON list, or in an object keyed by ids. Every record opens like the first."""

    def __init__(self, text: str, opening: re.Pattern[str], first: int) -> None:
        self._text, self._opening, self._last = text, opening, first

    @classmethod
    def of(cls, text: str) -> "_JsonRecords | None":
        if not text.startswith(("[", "{")):
            return None
        listed, keyed = _FIRST_LISTED.search(text, 0, LONGEST_CHUNK), _FIRST_KEYED.search(text, 0, LONGEST_CHUNK)
        if keyed and not (listed and listed.start() < keyed.start()):
            opening = re.compile(_KEY + re.escape(keyed[1]))
            if opening.search(text, keyed.end(), keyed.end() + LONGEST_CHUNK):
                return cls(text, opening, keyed.start())
        if listed:
            return cls(text, re.compile(re.escape(listed[1])), listed.start(1))
        return None

    def next_after(self, start: int) -> int | None:
        """Where the record starts that should open the next chunk, if one is within reach."""
        text = self._text
        places = [match.start() for match in self._opening.finditer(text, start + _CHUNK // 3, start + LONGEST_CHUNK)]
        if not places:
            return None
        # A record's own items may open as it does, but then its braces are not closed yet.
        closed = (at for at in places if text.count("{", self._last, at) == text.count("}", self._last, at))
        self._last = next(closed, places[0])
        return self._last


def _next_break(text: str, start: int) -> int:
    for separator in _BREAKS:
        at = text.rfind(separator, start + _CHUNK // 2, start + _CHUNK * 5 // 4)
        if at < 0 and separator == "\n":  # A long line may be one record.
            at = text.find(separator, start + _CHUNK, start + LONGEST_CHUNK)
        if at >= 0:
            return at + len(separator)
    return start + _CHUNK


_ENTRY_REACH = 600  # Characters on either side. Anything longer is no longer one entry.
_LONG_LINE = 300
_FIELD = re.compile(r"[:=](?:(?<=\S:) |(?<==) ?)[^\s=]")


def entry(text: str, at: int) -> Range:
    """The entry that holds a place in a text whose lines all end."""
    low, high = max(0, at - _ENTRY_REACH), at + _ENTRY_REACH
    start, end = _line(text, at)
    if end - start > _LONG_LINE:
        opening, closing = text.rfind("{", max(start, low), at), text.find("}", at, min(end, high))
        if opening >= 0 and closing >= 0:
            return opening, closing + 1
        return max(start, text.rfind(" ", low, max(0, at - _LONG_LINE // 2))), min(end, at + _LONG_LINE)
    depth = _depth(text, start)
    if _depth(text, end) > depth:
        return start, _under(text, start, high)
    if depth and (parent := _shallower(depth).match(text, low, start)):
        below = _under(text, parent.start(1), high)
        if _depth(text, below) < depth:  # Otherwise the parent's lines go on out of reach.
            return parent.start(1), below
    return _paragraph(text, (start, end), low, high) or (start, end)


def header(text: str, row: Range) -> Range | None:
    """The text's first line, if it names the columns of this row."""
    first, line = text[: text.index("\n") + 1], text[row[0] : row[1]]
    has_same_columns = any(0 < first.count(separator) == line.count(separator) for separator in "|,\t")
    if row[0] and len(first) <= _LONG_LINE and has_same_columns:
        return 0, len(first)
    return None


def is_record(text: str, where: Range) -> bool:
    """Whether an entry gives values under names, as a row or in two fields or more."""
    first = _FIELD.search(text, *where)
    return bool(first and _FIELD.search(text, first.end(), where[1])) or header(text, where) is not None


def _paragraph(text: str, line: Range, low: int, high: int) -> Range | None:
    """The paragraph around a line, if the text has paragraphs and both ends of this one are within reach."""
    before, after = text.rfind("\n\n", low, line[0] + 1), text.find("\n\n", line[1] - 1, high)
    if before >= 0 and after >= 0:
        return before + 2, after + 2
    if before >= 0 and len(text) <= high:
        return before + 2, len(text)
    if after >= 0 and not low:
        return 0, after + 2
    return None


def _line(text: str, at: int) -> Range:
    return text.rfind("\n", 0, at) + 1, text.index("\n", at) + 1


def _depth(text: str, start: int) -> int:
    opening = text[start : start + 80]
    return len(opening) - len(opening.lstrip(" \t"))


def _under(text: str, start: int, high: int) -> int:
    """Where the lines that are indented under a line end."""
    end = text.index("\n", start) + 1
    if lines := _deeper(_depth(text, start)).match(text, end, high):
        return lines.end()
    return end


@cache
def _deeper(depth: int) -> re.Pattern[str]:
    return re.compile(rf"(?:[ \t]{{{depth + 1}}}.*+\n)++")


@cache
def _shallower(depth: int) -> re.Pattern[str]:
    """A pattern for the last line that is indented less than `depth`."""
    return re.compile(rf"(?ms).*^(?![ \t]{{{depth}}})(.)")
