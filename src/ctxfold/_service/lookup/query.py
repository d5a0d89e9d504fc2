"""Answering one read-only SQL statement about a stored table, so that nobody has to read all its rows."""

import json
import sys
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from ..._core.data import Json, well_formed
from ..._core.errors import InvalidInput
from ..._core.report import pluralize
from ..._meaning.calls import enveloped
from ..._meaning.speakers import split_at_blocks
from ..._providers.counting import Count
from ..._text.shortening import fit, one_line
from ..._text.tables import Table, table_in
from ..._text.tables.partial import beside_rows
from ..._text.tables.table import column_list, quoted_row, sql_identifier
from .query_columns import SqlColumn, loaded
from .query_uses import Statement, Use
from .recall import Labelled

SECONDS = 5
MEMORY = 200_000_000  # Bytes that SQLite may use, beside those for the table.
LARGEST_ORIGINAL, _LARGEST_ANSWER, _LONGEST_STATEMENT = 50_000_000, 10_000_000, 100_000  # Characters.
_CHARACTERS_A_TOKEN = 20  # More than an answer is likely to have.
_running = threading.BoundedSemaphore(4)  # A model can make many calls at once.


def query(text: str, sql: str, limit: int | None, count: Count) -> str:
    """The answer as CSV with a header, cut to whole rows within `limit` tokens."""
    if len(sql) > _LONGEST_STATEMENT:
        raise InvalidInput(f"sql: a statement may have at most {_LONGEST_STATEMENT:,} characters")
    if len(text) > LARGEST_ORIGINAL:
        raise InvalidInput(f"sql: this original has more than {LARGEST_ORIGINAL:,} characters, which is too many")
    output, added = split_at_blocks(text)
    table = table_in(Labelled(enveloped(output).inside).text)
    if table is None:
        raise InvalidInput("sql: this original is not a table or a list of records; recall it as text")
    table = table.beside(added.strip())  # A block may say that the output was cut.
    characters = _LARGEST_ANSWER
    if limit is not None:
        characters = min(characters, limit * _CHARACTERS_A_TOKEN)
    statement = Statement(well_formed(sql), table.columns)
    if name := statement.quoted_as_text:
        raise _mistake(f"{name} in single quotes is a text, and a column's name goes in double quotes", table)
    with _running:
        columns = [
            loaded(cells, statement.uses[place], statement.texts)
            for place, cells in enumerate(zip(*table.rows, strict=True))
        ]
        answer = _run(table, columns, sql, statement.with_strict_names(), characters)
    if "error" in answer:
        raise _mistake(answer["error"], table)
    said = list(_remarks(table, columns, statement))
    remarks = "".join(f"\n[{remark}]" for remark in said)
    if limit is not None and remarks:
        while said and 2 * count(remarks) > limit:
            said.pop()
            remarks = "".join(f"\n[{remark}]" for remark in [*said, "This may mislead: check it against the original."])
        limit -= count(remarks)
    return _within(answer["lines"], answer["whole"], limit, count) + remarks


def _mistake(cause: str, table: Table) -> InvalidInput:
    columns = column_list(table.columns, 2000)
    return InvalidInput(f"sql: {one_line(cause, 200)}. The table is named result, and has {columns}")


def _remarks(table: Table, columns: Sequence[SqlColumn], statement: Statement) -> Iterator[str]:
    """What would make the answer mislead if it went unsaid."""
    yield from table.doubts
    if beside := beside_rows(table):
        yield beside
    for what, rows in table.margins.items():
        if len(rows) == 1:
            yield f"result is without the original's row of {what}: {quoted_row(rows[0])}."
        else:
            yield f"result is without the original's {len(rows):,} rows of {what}, such as {quoted_row(rows[0])}."
    if statement.may_divide_whole_numbers() and not any(
        column.type == "REAL" and statement.uses[place] & Use.NUMBER for place, column in enumerate(columns)
    ):
        yield "Dividing whole numbers drops the remainder. To keep it, multiply by 1.0 first."
    for place, (name, column) in enumerate(zip(table.columns, columns, strict=True)):
        if column.remarks:
            yield f"In {sql_identifier(name[:60])}, {'; '.join(column.remarks)}."
        if "count" in statement.words and statement.uses[place] == Use.NONE:  # The rows may be pages of uneven size.
            lists = [cell for row in table.rows if isinstance(cell := row[place], list) and cell]
            records = sum(len(cell) for cell in lists if isinstance(cell[0], dict | list))
            if records > 2 * len(table.rows):
                yield f"The rows hold {records:,} records in {sql_identifier(name[:60])}, which json_each can count."


def _run(table: Table, columns: Sequence[SqlColumn], sql: str, strict_sql: str, characters: int) -> Json:
    import subprocess  # Both imports are slow.

    from . import query_process

    named = dict(zip(table.columns, columns, strict=True))
    job = {
        "definitions": [f"{sql_identifier(name)} {column.type}" for name, column in named.items()],
        "columns": [column.values for column in columns],
        "spellings": {name: column.spellings for name, column in named.items()},
        "sql": well_formed(sql),
        "strict_sql": strict_sql,
    }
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
