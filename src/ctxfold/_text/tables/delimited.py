"""CSV, and the same with tabs, semicolons or bars."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from .table import MOST_AROUND, Table, column_names, lines_around, quoted_row

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = "\t,;|"
_LONGEST_NAME = 80
# A first line with a number, a time or code in it is a line of a log or a program, and not a header.
_CODE = re.compile("[={}]")
_NO_NAME = re.compile(rf"^[-+\d.,\s]+$|\d:\d\d|(?:^|:)\d+:|{_CODE.pattern}|;|^\W*\d{{4}}-\d\d-\d\d.")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:-\d\d){0,2}")
# Code, paths and sentences split into columns too. Most of a real header is free of their signs.
_UNLIKE_NAME = re.compile(
    r'^[^\w$@#%€£]|^\d.*\.|[:,"→`\\]|/.{0,80}[/.]|\..{0,80}/|\w\(.{0,80}\.|\.\w+\(|\($|\s\w+\s\w+\.$'
)
_TRIED = 8  # Rows that must agree with a header before all are read.


def table_in(lines: list[str]) -> Table | None:
    """The table whose header is among the first lines. If several delimiters fit, the one that gives most columns."""
    for start, line in enumerate(lines[:MOST_AROUND]):
        if _CODE.search(line):  # Most output is no table, and this saves parsing much of it.
            continue
        for delimiter in sorted(filter(line.__contains__, _DELIMITERS), key=line.count, reverse=True):
            # Tools that write tabs or bars seldom quote, so a cell of theirs may well open with a quotation mark.
            # Spreadsheets do quote, which shows in rows that are ragged without it.
            ways = [True]
            if delimiter not in ",;" and not line.startswith('"'):
                ways = [False, True]
            opens = False
            for is_quoted in ways:
                with suppress(csv.Error):
                    if _opens_table(_reader(lines, start, delimiter, is_quoted)):
                        opens = True
                        if table := _table(lines, start, delimiter, is_quoted):
                            return table
            if opens:
                return None
    return None


def _reader(lines: list[str], start: int, delimiter: str, is_quoted: bool) -> "Reader":
    return csv.reader(
        (line + "\n" for line in islice(lines, start, None)),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )


def _opens_table(reader: "Reader") -> bool:
    filled = filter(None, reader)
    header = next(filled)
    named = [cell.strip() for cell in header if cell.strip()]
    if len(header) < 2 or 2 * len(named) <= len(header) - 1 or (len(named) < 2 and header[0].strip()):
        return False
    for place, name in enumerate(named):
        if len(name) > _LONGEST_NAME or (_NO_NAME.search(name) and not (place and _PERIOD.fullmatch(name))):
            return False
    if 2 * sum(bool(_UNLIKE_NAME.search(name)) for name in named) >= len(named):
        return False
    rows = [row for row in islice(filled, _TRIED - 1) if len(row) > 1 and row != header]
    if not rows or any(len(row) != len(header) for row in rows):
        return False
    if len(named) < 2 and not all(row[0].strip() for row in rows):  # The lines are only indented.
        return False
    # Headings of groups of columns have gaps, and the real names under them.
    if "" in header[1:-1] and all(cell.strip() and not _NO_NAME.search(cell) for cell in rows[0]):
        return False
    # A value that comes again in its own column shows that the first line is a row like the others.
    return not any(name and name == cell for row in rows for name, cell in zip(header, row, strict=True))


def _table(lines: list[str], start: int, delimiter: str, is_quoted: bool) -> Table | None:
    reader = _reader(lines, start, delimiter, is_quoted)
    header, end = next(reader), start
    rows: list[Sequence[str]] = []
    doubts: list[str] = []
    is_after_gap = False
    for row in reader:
        if len(row) != len(header) and any(cell.strip() for cell in row):
            break
        if is_after_gap and rows and not doubts and row != header and _looks_like_header(row, rows[-1]):
            doubts.append(f"Another table may start at {quoted_row(row)}. Its rows are in result too.")
        is_after_gap = not any(row)
        if any(row) and len(row) == len(header):
            # The garbage collector stops looking at tuples of text. With lists, time would grow faster than the rows.
            rows.append(tuple(map(str.strip, row)))
        end = start + reader.line_num
    around = lines_around(lines, start, end)
    # A line that has the delimiter and comes after the rows is a ragged row.
    is_ragged = any(delimiter in line.strip(delimiter) for line in lines[end : end + MOST_AROUND])
    if len(rows) < 2 or around is None or is_ragged:
        return None
    if not header[-1].strip() and not any(row[-1] for row in rows):  # Each line ends in a delimiter.
        header, rows = header[:-1], [row[:-1] for row in rows]
    return Table(column_names(header), rows, around=around, doubts=doubts)


def _looks_like_header(row: list[str], above: Sequence[str]) -> bool:
    return any(row) and all(row) and not any(map(_NO_NAME.search, row)) and any(map(_NO_NAME.search, above))
