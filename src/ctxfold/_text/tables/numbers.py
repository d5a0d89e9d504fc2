"""A table's numbers: reading a column as numbers, and setting apart the rows of units and of totals.

How one cell is meant can often be told only from the others.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from math import isfinite
from typing import Any
from unicodedata import normalize

from .table import Table

Numbers = list[int | float | None]

NULLS = ("", "NULL", "null", "NaN", "nan", "NA", "N/A", "n/a", "None")
# A leading zero or a plus belongs to a postcode or a phone number, and more digits than these to an id.
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
AMOUNT = re.compile(r"([-−]?)([$€£¥₹]?) ?([-−]?)([0-9](?:[0-9., ']{0,30}[0-9])?) ?([$€£¥₹%]?)")
"""A number as people write it: its sign, its unit, its sign again, its digits and its unit again."""
_WITH_DECIMAL_MARK = {
    ".": re.compile(r"(0|[1-9]\d{0,17}|[1-9]\d{0,2}(?:[, ']\d{3}){1,5})(?:\.(\d+))?"),
    ",": re.compile(r"(0|[1-9]\d{0,17}|[1-9]\d{0,2}(?:[. ']\d{3}){1,5})(?:,(\d+))?"),
}


def numbers_in(cells: Collection[Any]) -> Numbers | None:
    """A column's cells as numbers, with None for the empty ones, if it holds nothing else."""
    return plain_numbers_in(cells) or _amounts_in(cells)


def plain_numbers_in(cells: Iterable[Any]) -> Numbers | None:
    """A column's cells as numbers, if all are empty or written as a program writes numbers."""
    found: Numbers = []
    for cell in cells:
        if type(cell) is int or (type(cell) is float and isfinite(cell)):
            found.append(cell)
        elif cell is None or cell in NULLS:
            found.append(None)
        elif isinstance(cell, str) and (match := _PLAIN.fullmatch(cell.strip())):
            found.append(float(cell) if match.lastindex else int(cell))
        else:
            return None
    return found


def _amounts_in(cells: Collection[Any]) -> Numbers | None:
    """Numbers such as $1,200.50 or 1.200,50, if all have one unit and only one reading fits them all."""
    signs: dict[str, int] = {}
    digits: dict[str, str] = {}
    units = set()
    for cell in cells:
        if cell is None or cell in NULLS:
            continue
        match = AMOUNT.fullmatch(normalize("NFKC", cell).strip()) if isinstance(cell, str) else None
        if match is None:
            return None
        signs[cell], digits[cell] = -1 if match[1] or match[3] else 1, match[4]
        units.add(match[2] + match[5])
    # Groups of digits with only spaces or points between them are as likely a phone number or an address.
    is_marked = units != {""} or any("," in one or one.count(".") == 1 for one in digits.values())
    if len(units) != 1 or not is_marked:
        return None
    readings = [reading for mark in ".," if (reading := _reading(digits, mark))]
    if len(readings) == 2 and readings[0] != readings[1]:
        # 1,200 alone may be 1.2. Beside 950, and with no other number of decimals in sight, it is not.
        if not any(map(str.isdigit, digits.values())):
            return None
        readings = [one for one in readings if all(isinstance(number, int) for number in one.values())]
    if not readings:
        return None
    return [signs[cell] * readings[0][cell] if cell in signs else None for cell in cells]


def _reading(digits: dict[str, str], decimal_mark: str) -> dict[str, int | float] | None:
    values: dict[str, int | float] = {}
    for cell, written in digits.items():
        match = _WITH_DECIMAL_MARK[decimal_mark].fullmatch(written)
        if match is None:
            return None
        whole = re.sub(r"\D", "", match[1])
        values[cell] = float(f"{whole}.{match[2]}") if match[2] else int(whole)
    return values


_FEWEST_ROWS, _SAMPLE = 3, 20
_NO_VALUE = re.compile(r"[-–—]*|\(.*\)|\[.*\]")
_UNIT = re.compile(r"[^\d\s]{1,10}\d?")
_TOTAL = re.compile(r"(?i)\b(?:totals?|totale|sum|summe|gesamt|all|итого|всего)\b|[合总總][计計]")


def without_margins(table: Table) -> Table:
    """The table with its rows of units and totals set apart. They would be counted, and a total doubles every sum."""
    rows, margins = table.rows, {}
    if len(rows) > _FEWEST_ROWS and _is_units(rows[0], rows[1:_SAMPLE]):
        margins["units"], rows = rows[0], rows[1:]
    if len(rows) > _FEWEST_ROWS and _is_unlike(rows[-1], rows[:-1][-_SAMPLE:]) and _adds_up(rows):
        margins["totals"], rows = rows[-1], rows[:-1]
    return replace(table, rows=rows, margins=margins)


def _is_units(row: Sequence[Any], below: Sequence[Sequence[Any]]) -> bool:
    """Whether a row has words only above numbers, and so names no thing of its own."""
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
    """Whether a row has a gap or a word for a total that the rows above lack.

    A sum alone is not enough to show a total: one payment may well be as large as all before it.
    """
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
