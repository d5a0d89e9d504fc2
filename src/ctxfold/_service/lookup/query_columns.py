"""How a table's column is loaded for one statement, and what the answer must say of that.

Cells stay as they were written, unless they are plain numbers or the statement calculates with them.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ..._core.data import readable, well_formed
from ..._core.report import pluralize
from ..._text.tables.numbers import ColumnNumbers, is_empty, read_numbers
from ..._text.tables.table import quoted
from .query_uses import Use

_DIGIT = re.compile(r"\d")
_SORTS_AS_TEXT = re.compile(r"\d{4}-\d\d(?:-\d\d(?:[T ]\d\d:[\d:.]+(?:Z|\+00(?::?00)?)?)?)?|\d\d:\d\d(?::\d\d)?")
_SQLITE_DATE = re.compile(r"(?:\d{4}-\d\d-\d\d[T ]?)?(?:\d\d:\d\d(?::[\d.]+)? ?(?:Z|[-+]\d\d:\d\d)?)?")
_ONE_NUMBER = re.compile(r"(?:[^\d-]|(?<=\w)-)*+9+\D*")
_WRITTEN_AMOUNT = re.compile(r"[^\w\s.%-]\d[\d.,]*|\d[\d.]*+[,'][\d.,']+|\d[\d.,]*+ ?[^\w\s%]")
_HOW_TO_CAST = "To calculate, remove the marks with REPLACE and then CAST(… AS REAL)"


class SqlColumn(NamedTuple):
    """A column as SQLite gets it."""

    type: str
    values: Sequence[Any]
    remarks: Sequence[str] = ()
    spellings: Sequence[Any] = ()
    """Numbers that are to be printed as the original has them, such as 3.10."""


def loaded(cells: Sequence[Any], use: Use, texts: Collection[str]) -> SqlColumn:
    """A column for a statement that uses it so, and that names these texts."""
    if {type(cell) for cell in cells} - {type(None)} == {bool}:
        is_misnamed = use & Use.KEY and {"true", "false"} & {text.lower() for text in texts}
        return SqlColumn("INTEGER", cells, ["true is 1 and false is 0, without quotes"] if is_misnamed else [])
    reading = read_numbers(cells)
    if reading and _is_wanted_as_numbers(reading, use):
        return _as_numbers(cells, reading, use, texts)
    values = [well_formed(cell if isinstance(cell, str) else readable(cell)) for cell in cells]
    stored = [None if cell is None else value for cell, value in zip(cells, values, strict=True)]
    present = [value for value in stored if value is not None]
    remarks = _remarks_on_text(present, use)
    if use & Use.KEY and (missing := {text.lower() for text in set(texts).difference(present)}):
        in_other_case = [one for one in present if one.lower() in missing]
        remarks += [f"the case of {quoted(one)} matters" for one in in_other_case[:1]]
        if reading and (named := [cell for cell, number in reading.numbers.items() if str(number) in missing]):
            remarks.append(f"values are text as written, such as {quoted(named[0])}")
    return SqlColumn("TEXT", stored, remarks)


def _is_wanted_as_numbers(reading: ColumnNumbers, use: Use) -> bool:
    if reading.kind == "plain":
        return bool(use & (Use.NUMBER | Use.SIZE)) or not (reading.others or use & Use.TEXT)
    if use & Use.TEXT:
        return False
    has_size = reading.kind == "amount" or (reading.kind == "lossy" and not use & Use.KEY)
    return bool(use & Use.NUMBER or (use & Use.SIZE and has_size))


def _as_numbers(cells: Sequence[Any], reading: ColumnNumbers, use: Use, texts: Collection[str]) -> SqlColumn:
    numbers, others, remarks = reading.numbers, set(reading.others), []
    has_decimals = float in map(type, numbers.values())
    if reading.kind != "plain":
        cell = max(numbers, key=lambda cell: (str(cell) != str(numbers[cell]), abs(numbers[cell])))
        remarks.append(f"{quoted(cell)} was read as {numbers[cell]}")
        if reading.is_in_doubt:
            remarks.append("the point may instead mark thousands, and then the figures are wrong")
    kept = {}
    if others:
        count = pluralize(sum(cell in others for cell in cells), "cell")
        example = quoted(next(iter(reading.others)))
        if use & (Use.KEY | Use.TEXT):
            kept = {cell: well_formed(str(cell)) for cell in others}
            remarks.append(f"values such as {example} are text ({count}), above any number and not left out of AVG")
        else:
            remarks.append(f"values such as {example} are text, and were left out as NULL ({count})")
    if use & (Use.KEY | Use.TEXT) and (named := [text for text in texts if is_empty(text) and text in cells]):
        remarks.append(f"{quoted(named[0])} is NULL, so test for it with IS NULL")
    if use & (Use.KEY | Use.SIZE):
        amounts = [text for text in sorted(texts) if text not in others and _WRITTEN_AMOUNT.fullmatch(text)]
        remarks += [f"the values are numbers, which the text {quoted(text)} is not" for text in amounts[:1]]
    spellings = []
    is_one_to_one = reading.kind == "lossy" and len(set(numbers.values())) == len(numbers)
    if use and has_decimals and (reading.kind == "plain" or reading.is_in_doubt or is_one_to_one):
        spellings = [str(cell) for cell, number in numbers.items() if isinstance(cell, str) or number % 1]
        spellings = [cell for cell in spellings if f"{float(cell):.15g}" != cell]
        if spellings and use & Use.TEXT:
            remarks.append(f"{quoted(spellings[0])} was read as {float(spellings[0])}")
    values = [numbers.get(cell, kept.get(cell)) for cell in cells]
    return SqlColumn("REAL" if has_decimals else "INTEGER", values, remarks, spellings)


def _remarks_on_text(values: Sequence[str], use: Use) -> list[str]:
    if not use & (Use.NUMBER | Use.SIZE | Use.CLEANED | Use.CUT | Use.DATE | Use.NULL):
        return []
    filled = [value for value in values if not is_empty(value)]
    remarks = []
    if filled:
        with_digits = [value for value in dict.fromkeys(filled) if _DIGIT.search(value)]
        example = quoted(max(with_digits[:100] or filled[:1], key=len))
        are_text = f"values such as {example} are text ({pluralize(len(filled), 'cell')})"
        if use & Use.NUMBER:
            remarks.append(f"{are_text}, so a sum or a comparison with a number is not to be trusted. {_HOW_TO_CAST}")
        elif use & (Use.SIZE | Use.CUT) and 2 * len(with_digits) >= len(set(filled)) and not _sort_as_text(with_digits):
            remarks.append(f"{are_text}, and were compared letter by letter, not by size or date")
        elif use & Use.DATE and (unread := [value for value in filled if not _SQLITE_DATE.fullmatch(value)]):
            count = pluralize(len(unread), "cell")
            remarks.append(f"values such as {quoted(unread[0])} are no ISO dates, and give NULL as dates ({count})")
        elif use & Use.CLEANED and not all(map(_SORTS_AS_TEXT.fullmatch, filled)):
            remarks.append(f"{are_text}. A cast stops at the first mark that is left, and makes a word 0")
    if len(filled) < len(values) and use & (Use.NULL | Use.SIZE):
        example = quoted(next(filter(is_empty, values)))
        remarks.append(f"{example} is a text and not NULL ({pluralize(len(values) - len(filled), 'cell')})")
    return remarks


def _sort_as_text(values: Sequence[str]) -> bool:
    """Whether the order of letters is that of size, as with ISO dates or with ids of one length."""
    if all(map(_SORTS_AS_TEXT.fullmatch, values)):
        return True
    shapes = {_DIGIT.sub("9", value) for value in values}
    return len(shapes) == 1 and bool(_ONE_NUMBER.fullmatch(shapes.pop()))
