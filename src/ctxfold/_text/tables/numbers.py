"""Reading a column as numbers. How one cell is meant can often be told only from the others.

No locale is assumed: a reading is taken if it fits all the cells and no other does.
"""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from math import isfinite
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

Number = int | float
Numbers = list[Number | None]

NULLS = ("", "NULL", "null", "NaN", "nan", "NA", "N/A", "n/a", "None")
# A leading zero belongs to a code, and more digits than these to an id.
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,17}|(?=\.))(?:\.([0-9]+))?([eE][-+]?[0-9]{1,2})?")
_PADDED = re.compile(r"\.[0-9]+0$")
_MAY_BE_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}|-?[0-9]{1,3}")
_AMOUNT = re.compile(
    r"(?P<sign>[-+]?) ?(?P<before>(?:[^\d\s()+\-.,<>~≤≥#]{1,4}(?:\. | )?)?)(?P<inner>[-+(]?) ?"
    r"(?P<digits>\d(?:[\d., ']{0,30}\d)?)(?P<last>[-)]?) ?(?P<after>(?:[^\d\s()+\-.,][^\d\s()+\-,]{0,11})?)"
)
_SAME_MARKS = str.maketrans("−–’٬٫", "--',.", "\u200e\u200f\u061c")
_WITH_DECIMAL_MARK = {
    ".": re.compile(r"(\d{1,18}|\d{1,3}(?:[, ']\d{2,3}){0,4}[, ']\d{3})(?:\.(\d+))?"),
    ",": re.compile(r"(\d{1,18}|\d{1,3}(?:[. ']\d{3}){1,5})(?:,(\d+))?"),
}
_SEPARATORS = str.maketrans("", "", "., '")
_DIGIT = re.compile(r"\d")
_MOST_MISFITS = 0.1  # Of the values with digits. With more, the column has no one way to write a number.
_SAMPLE, _LONG = 50, 2000  # Cells.


@dataclass(frozen=True)
class ColumnNumbers:
    """The numbers in a column."""

    numbers: Mapping[Any, Number]
    """The number that each cell stands for."""
    others: Collection[Any]
    """The cells that are neither numbers nor empty."""
    kind: Literal["plain", "amount", "lossy", "label"]
    """Plain numbers are as a program writes them. Lossy ones, such as 3.10 beside 3.9, differ in more than value.
    A label, such as Room 12, is probably no quantity at all."""
    is_in_doubt: bool = False
    """Whether the decimal point could also be a mark between thousands."""


class _Amount(NamedTuple):
    sign: int
    digits: str
    unit: tuple[str, str]


def is_empty(cell: Any) -> bool:
    """Whether a cell says that there is no value."""
    return cell is None or cell in NULLS


def numbers_in(cells: Collection[Any]) -> Numbers | None:
    """A column's cells as numbers, with None for the empty ones, if it holds quantities and nothing else."""
    reading = None if are_labels(cells) else read_numbers(cells)
    if reading is None or reading.others or reading.kind == "label":
        return None
    return [reading.numbers.get(cell) for cell in cells]


def are_labels(cells: Collection[Any]) -> bool:
    """Whether a sample shows that a long column holds ids, such as C4711, and is not worth reading whole."""
    if len(cells) < _LONG:
        return False
    reading = read_numbers(list(islice(cells, 0, None, len(cells) // _SAMPLE)))
    return reading is not None and reading.kind == "label"


def read_numbers(cells: Collection[Any]) -> ColumnNumbers | None:
    """The numbers among a column's cells, or None if it has none or they can be read in two ways."""
    if not {bool, list, dict}.isdisjoint(map(type, cells)):
        return None
    with_digits, words = [], []
    for cell in dict.fromkeys(cells):
        if isinstance(cell, str) and not cell[-1:].isdecimal() and not _DIGIT.search(cell):
            if cell not in NULLS:
                words.append(cell)
        elif cell is not None:
            with_digits.append(cell)
    sample = with_digits[:: len(with_digits) // _SAMPLE + 1]
    if 2 * sum(_plain(cell) is not None or _amount(cell) is not None for cell in sample) <= len(sample):
        return None
    reading = _plain_reading(with_digits) or _amount_reading(with_digits)
    if reading is None:
        return None
    kind = "label" if len(words) > len(reading.numbers) else reading.kind
    return replace(reading, others=[*words, *reading.others], kind=kind)


def _plain(cell: Any) -> Number | None:
    if not isinstance(cell, str):
        is_held = isfinite(cell) if isinstance(cell, float) else abs(cell) < 2**63
        return cell if is_held else None
    match = _PLAIN.fullmatch(cell)
    if match is None:
        return None
    return float(cell) if match.lastindex else int(cell)


def _plain_reading(cells: list[Any]) -> ColumnNumbers | None:
    numbers = {cell: number for cell in cells if (number := _plain(cell)) is not None}
    misfits = [cell for cell in cells if cell not in numbers]
    if _are_too_many(misfits, cells) or any(map(_amount, misfits)):
        return None
    texts = [cell for cell in numbers if isinstance(cell, str)]
    decimals = {len(cell) - cell.index(".") for cell in texts if "." in cell and "e" not in cell.lower()}
    if decimals and len(texts) == len(numbers) and all(map(_MAY_BE_GROUPED.fullmatch, texts)):
        if _shows_grouping(cell.lstrip("-") for cell in texts):
            return None
        return ColumnNumbers(numbers, misfits, "amount", is_in_doubt=True)
    values = [float(number) if decimals else number for number in numbers.values() if number]
    is_reversible = len(set(values)) == len(values) and (len(decimals) < 2 or not any(map(_PADDED.search, texts)))
    return ColumnNumbers(numbers, misfits, "plain" if is_reversible else "lossy")


def _amount(cell: Any) -> _Amount | None:
    text = str(cell).strip()
    if not text.isascii():
        text = normalize("NFKC", text).translate(_SAME_MARKS)
    is_bracketed = text.startswith("(") and text.endswith(")")
    is_negative = is_bracketed or text.endswith("-")
    match = _AMOUNT.fullmatch(text[1:-1].strip() if is_bracketed else text.removesuffix("-"))
    if match is None or (match["inner"] == "(") != (match["last"] == ")"):
        return None
    if match["inner"] == "-" and match["before"][-1:].isalpha():  # ORD-17 is not below zero.
        return None
    is_negative |= match["sign"] == "-" or match["inner"] == "-" or bool(match["last"])
    return _Amount(-1 if is_negative else 1, match["digits"], (match["before"].strip(), match["after"]))


def _amount_reading(cells: list[Any]) -> ColumnNumbers | None:
    """Numbers such as $1,200.50, (1.200,50) or 12 ms. Those with another unit than most have are not read."""
    amounts = {cell: amount for cell in cells if (amount := _amount(cell))}
    if not amounts:
        return None
    [(unit, _)] = Counter(amount.unit for amount in amounts.values()).most_common(1)
    amounts = {cell: one for cell, one in amounts.items() if one.unit == unit or cell in ("0", 0)}
    misfits = [cell for cell in cells if cell not in amounts]
    if _are_too_many(misfits, cells):
        return None
    readings = [reading for mark in ".," if (reading := _with_decimal_mark(amounts, mark))]
    if len(readings) == 2 and readings[0] != readings[1]:
        if not _shows_grouping(amount.digits for amount in amounts.values()):
            return None
        readings = [one for one in readings if all(isinstance(number, int) for number in one.values())]
    if not readings:
        return None
    marks = _DIGIT.sub("", "\n".join(amount.digits for amount in amounts.values())).split("\n")
    if unit == ("", ""):  # Groups of digits that always have the same form are as likely a phone number or an address.
        is_label = len(set(marks)) == 1 and "," not in marks[0] and marks[0] not in ("", ".")
    else:
        is_label = unit[0].isalpha() and set(marks) <= {"", "."}  # As in "Room 12" or "v1.2".
    return ColumnNumbers(readings[0], misfits, "label" if is_label else "amount")


def _are_too_many(misfits: Collection[Any], cells: Collection[Any]) -> bool:
    return len(misfits) > _MOST_MISFITS * len(cells)


def _shows_grouping(digits: Iterable[str]) -> bool:
    """Whether 1,200 is more than a thousand. Alone it may be 1.2, but not beside 950 and no other count of decimals."""
    return any(len(one) == 3 and one.isdigit() for one in digits)


def _with_decimal_mark(amounts: Mapping[Hashable, _Amount], mark: str) -> dict[Any, Number] | None:
    numbers: dict[Any, Number] = {}
    for cell, amount in amounts.items():
        match = _WITH_DECIMAL_MARK[mark].fullmatch(amount.digits)
        if match is None:
            return None
        whole = match[1].translate(_SEPARATORS)
        if len(whole) > 1 and not int(whole[0]):
            return None
        numbers[cell] = amount.sign * (float(f"{whole}.{match[2]}") if match[2] else int(whole))
    return numbers
