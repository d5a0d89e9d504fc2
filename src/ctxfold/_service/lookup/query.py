"""Answering one read-only SQL statement about a stored table, so that nobody has to read all its rows."""

import json
import re
import sys
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import Any

from ..._core.data import Json, readable, well_formed
from ..._core.errors import InvalidInput
from ..._core.report import pluralize
from ..._providers.counting import Count
from ..._text.shortening import fit, one_line
from ..._text.tables import Table, table_in
from ..._text.tables.numbers import AMOUNT, numbers_in, plain_numbers_in
from ..._text.tables.table import column_list, sql_identifier
from .recall import Labelled

SECONDS = 5
MEMORY = 200_000_000  # Bytes that SQLite may use, beside those for the table.
LARGEST_ORIGINAL, _LARGEST_ANSWER, _LONGEST_STATEMENT = 50_000_000, 10_000_000, 100_000  # Characters.
_CHARACTERS_A_TOKEN = 20  # More than an answer is likely to have.
_CALCULATES = re.compile(r"(?i)\b(?:sum|avg|total|min|max) *\(|\border\s+by\b|\bbetween\b|[<>]")
_ALL_COLUMNS = re.compile(r"(?i)(?:select|distinct|[,.])\s*\*")
_SAMPLE, _MOST_REMARKS = 200, 3
_running = threading.BoundedSemaphore(4)  # A model can make many calls at once.


def query(text: str, sql: str, limit: int | None, count: Count) -> str:
    """The answer as CSV with a header, cut to whole rows within `limit` tokens."""
    if len(sql) > _LONGEST_STATEMENT:
        raise InvalidInput(f"sql: a statement may have at most {_LONGEST_STATEMENT:,} characters")
    if len(text) > LARGEST_ORIGINAL:
        raise InvalidInput(f"sql: this original has more than {LARGEST_ORIGINAL:,} characters, which is too many")
    table = table_in(Labelled(text).text)
    if table is None:
        raise InvalidInput("sql: this original is not a table or a list of records; recall it as text")
    characters = _LARGEST_ANSWER
    if limit is not None:
        characters = min(characters, limit * _CHARACTERS_A_TOKEN)
    answer = _run(table, sql, characters)
    if "error" in answer:
        cause = one_line(answer["error"], 200)
        raise InvalidInput(f"sql: {cause}. The table is named result, and has {column_list(table.columns, 600)}")
    remarks = "".join(f"\n[{remark}]" for remark in islice(_remarks(table, sql), _MOST_REMARKS))
    if limit is not None and remarks:
        if 2 * count(remarks) > limit:
            remarks = "\n[See the original for how its numbers are written.]"
        limit -= count(remarks)
    return _within(answer["lines"], answer["whole"], limit, count) + remarks


def _remarks(table: Table, sql: str) -> Iterator[str]:
    """What would make the answer mislead if it went unsaid."""
    if table.margins:
        yield f"result is without the original's {' and '.join(f'row of {what}' for what in table.margins)}."
    lowered = sql.lower()
    for place, name in enumerate(table.columns):
        is_named = re.search(rf"(?<!\w){re.escape(name.lower())}(?![\w(])", lowered)
        if is_named or _ALL_COLUMNS.search(sql):
            cells = [row[place] for row in table.rows]
            if remark := _remark_on(cells, is_calculated=bool(is_named and _CALCULATES.search(sql))):
                yield f"In {sql_identifier(name[:60])}, {remark}."


def _remark_on(cells: Sequence[Any], is_calculated: bool) -> str:
    if plain_numbers_in(cells):
        return ""
    if numbers := numbers_in(cells):
        cell, number = max(zip(cells, numbers, strict=True), key=lambda pair: abs(pair[1] or 0))
        return f"{readable(cell)} was read as {number}"
    sample = [str(cell) for cell in cells[:_SAMPLE] if cell not in (None, "")]
    if not is_calculated or 2 * sum(bool(AMOUNT.fullmatch(cell)) for cell in sample) <= len(sample):
        return ""
    example = next(cell for cell in cells if not plain_numbers_in([cell]))
    shown = readable(well_formed(one_line(str(example), 30)))
    return f"values such as {shown} are text, which does not add up or compare as numbers do"


def _run(table: Table, sql: str, characters: int) -> Json:
    import subprocess  # Both imports are slow.

    from . import query_process

    with _running:
        definitions, columns = [], []
        for place, name in enumerate(table.columns):
            kind, values = _typed([row[place] for row in table.rows])
            definitions.append(f"{sql_identifier(name)} {kind}")
            columns.append(values)
        job = {"definitions": definitions, "columns": columns, "sql": well_formed(sql)}
        limits = {"seconds": SECONDS, "memory": MEMORY, "characters": characters}
        # With -I and -S, Python loads nothing from the working folder, the environment or installed packages.
        command = [sys.executable, "-I", "-S", query_process.__file__]
        done = subprocess.run(command, input=json.dumps(job | limits).encode(), capture_output=True)
    if done.returncode == query_process.OUT_OF_TIME:
        return {"error": f"the statement was stopped after {SECONDS} seconds"}
    if done.returncode:
        return {"error": f"the process that ran the statement ended with status {done.returncode}"}
    answer: Json = json.loads(done.stdout)
    return answer


def _typed(cells: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """A column's type and values. Numbers must not stay text, or 9 would be greater than 10."""
    numbers = numbers_in(cells)
    if numbers is not None and any(number is not None for number in numbers):
        if any(isinstance(number, float) for number in numbers):
            return "REAL", numbers
        if not any(map(_is_too_large, numbers)):
            return "INTEGER", numbers
    values = list(map(_storable, cells))
    # A word such as "unknown" among numbers leaves them numbers. A code such as 007 makes them all codes.
    texts = {value for value in values if isinstance(value, str)}
    with_digits = [text for text in texts if any(map(str.isdigit, text))]
    has_numbers = bool(with_digits) or any(isinstance(value, int | float) for value in values)
    if has_numbers and plain_numbers_in(with_digits) is not None:
        return "NUMERIC", [None if value == "" else value for value in values]
    return "TEXT", values


def _storable(cell: Any) -> Any:
    if isinstance(cell, (dict, list)) or _is_too_large(cell):
        cell = readable(cell)
    return well_formed(cell) if isinstance(cell, str) else cell


def _is_too_large(cell: Any) -> bool:
    """Whether a cell is a whole number that SQLite cannot hold."""
    return isinstance(cell, int) and abs(cell) >= 2**63


def _within(lines: list[str], is_whole: bool, limit: int | None, count: Count) -> str:
    text = "\n".join(lines)
    if is_whole and (limit is None or count(text) <= limit):
        return text if len(lines) > 1 else f"{text}\n[No rows.]"
    ends = list(accumulate(len(line) + 1 for line in lines[:-1]))  # The last line may have been cut.

    def page(size: int) -> str:
        rows = bisect_right(ends, size) - 1
        if rows < 1:
            return f"{text[:size]}\n[Cut for size inside the first row. Select less of it.]"
        shown = text[: ends[rows] - 1]
        return f"{shown}\n[Cut for size after {pluralize(rows, 'row')}. Aggregate, or go on with LIMIT and OFFSET.]"

    if limit is None:
        return page(len(text))
    return fit(page, len(text), limit, count)
