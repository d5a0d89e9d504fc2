"""The least text around a place that makes sense alone: a record, a definition, a paragraph or a row."""

import re
from functools import cache

_REACH = 600  # Characters on either side. Anything longer is no longer one entry.
_LONG_LINE = 300
_FIELD = re.compile(r"[:=](?:(?<=\S:) |(?<==) ?)[^\s=]")

Range = tuple[int, int]


def entry(text: str, at: int) -> Range:
    """The entry that holds a place in a text whose lines all end."""
    low, high = max(0, at - _REACH), at + _REACH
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
        if _depth(text, below) < depth:  # Or else they go on out of reach.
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
    """Finds the last line that is indented less than this."""
    return re.compile(rf"(?ms).*^(?![ \t]{{{depth}}})(.)")
