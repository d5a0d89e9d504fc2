"""Rows that are no data: the units under the header, and the totals at the end."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .numbers import NULLS, numbers_in
from .table import Table

_FEWEST_ROWS, _SAMPLE = 3, 20
_NO_VALUE = re.compile(r"[-–—]*|\(.*\)|\[.*\]")
_UNIT = re.compile(r"[^\d\s]{1,10}\d?")
_TOTAL = re.compile(r"(?i)\b(?:totals?|totale|sum|summe|gesamt|all|итого|всего)\b|[合总總][计計]")


def without_margins(table: Table) -> Table:
    """The table with such rows set apart, since they would be counted, and a total would double every sum."""
    rows, margins = table.rows, {}
    if len(rows) > _FEWEST_ROWS and _is_units(rows[0], rows[1:_SAMPLE]):
        margins["units"], rows = rows[0], rows[1:]
    if len(rows) > _FEWEST_ROWS and _is_unlike(rows[-1], rows[:-1][-_SAMPLE:]) and _adds_up(rows):
        margins["totals"], rows = rows[-1], rows[:-1]
    return replace(table, rows=rows, margins=margins)


def _is_units(row: Sequence[Any], below: Sequence[Sequence[Any]]) -> bool:
    """Whether it has words only above numbers, and so names no thing of its own."""
    has_unit = False
    for place, cell in enumerate(row):
        if not isinstance(cell, str):
            return False
        is_above_numbers = any(numbers_in([other[place] for other in below]) or ())
        if not (_NO_VALUE.fullmatch(cell) or (is_above_numbers and _UNIT.fullmatch(cell))):
            return False
        has_unit |= is_above_numbers and cell not in NULLS
    return has_unit


def _is_unlike(row: Sequence[Any], above: Sequence[Sequence[Any]]) -> bool:
    """A sum alone is not enough: one payment may well be as large as all before it."""
    for place, cell in enumerate(row):
        others = [other[place] for other in above]
        if cell not in others and (cell is None or cell in NULLS or _TOTAL.search(str(cell)[:40])):
            return True
    return False


def _adds_up(rows: Sequence[Sequence[Any]]) -> bool:
    for place in range(len(rows[0])):
        *parts, last = numbers_in([row[place] for row in rows]) or [None]
        addends = [part for part in parts if part]
        # The parts may have been rounded after they were added up.
        if last and len(addends) >= _FEWEST_ROWS and abs(sum(addends) - last) <= abs(last) / 1000:
            return True
    return False
