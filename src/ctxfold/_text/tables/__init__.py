"""Finding the table in a tool's output, whatever it is written in."""

import re
from dataclasses import replace

from ..._core.data import parse, readable
from .table import Table as Table

_FEWEST_ROWS = 3
# Tools that read files number their lines. A bare 1 and a tab may also open a row of a table that has tabs.
_FIRST_LINE_NUMBER = re.compile(r" +1\t| *1→|1\t[^\t\n]*\n")
_LINE_NUMBER = re.compile(r"(?m)^ *\d+[→\t]")


def main_table(text: str) -> Table | None:
    """The table that a text mainly consists of. Only such a text is called a table, or is shown as one."""
    table = _as_written(text)
    if table is None or len(table.rows) < _FEWEST_ROWS or len(readable(table.around)) > len(text) // 2:
        return None
    return _examined(table)


def table_in(text: str) -> Table | None:
    """The largest table or list of records in a text. Ragged rows and broken JSON are no table."""
    table = _as_written(text)
    if table is None:
        return None
    return _examined(table)


def _examined(table: Table) -> Table | None:
    from .margins import without_margins
    from .partial import cuts_in

    table = without_margins(table)
    if not table.rows:
        return None
    return replace(table, doubts=[*cuts_in(table), *table.doubts])


def _as_written(text: str) -> Table | None:
    from . import delimited, drawn, records  # Most processes never meet a table.

    text = text.removeprefix("\ufeff")
    if _FIRST_LINE_NUMBER.match(text):
        text = _LINE_NUMBER.sub("", text)
    if text.lstrip().startswith(("[", "{")):
        value = parse(text)
        if value is None:
            value = records.python_value(text)
        if value is not None:
            return records.in_json(value, _as_written)
    if "\r" in text:
        text = text.replace("\r\n" if "\n" in text else "\r", "\n")
    lines = text.split("\n")
    return records.in_lines(lines, _as_written) or drawn.table_in(lines) or delimited.table_in(lines)
