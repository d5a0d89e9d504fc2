"""Setting apart the rows that are not records: repeated headers, units, totals and means.

A total or a mean is found by its values, and never by its label. Any row may match by chance, so each match is weighed
against how likely that is. A row that may be either stays, and is named among the table's doubts.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice, pairwise
from math import prod, sqrt
from typing import Any, NamedTuple

from .numbers import NULLS, Number, are_labels, is_empty, numbers_in, read_numbers
from .table import Table, column_names, quoted_row

_FEWEST_ROWS, _SAMPLE = 3, 20
_EDGE = 5  # Rows at each end, where a total, a mean and their like stand together.
_MOST_MEASURES = 16  # Columns whose sums are tried. With all, time would grow with the square of the width.
_PASSES = 3  # Subtotals hide a total, and a total hides a mean.
_UNLIKELY = 0.02  # A match that is less likely than this is not put down to chance.
_ELSEWHERE = 20  # How many more chances there are of a match in a row that is only odd, or only at an end.
_NO_VALUE = re.compile(r"[-–—]*|\(.*\)|\[.*\]")
_UNIT = re.compile(r"[^\d\s]{1,10}\d?")
_FIGURE = re.compile(r"\D{0,4}(\d{1,15})(?!\d)")
_LETTERS, _DIGITS = re.compile(r"[^\W\d_]+"), re.compile(r"\d+")


def without_margins(table: Table) -> Table:
    """The table with only its records as rows. The others would be counted, and a total doubles every sum."""
    rows, margins, doubts = table.rows, defaultdict(list), list(table.doubts)
    if headers := {at for at, row in enumerate(rows) if _is_header(row, table.columns)}:
        margins["headers"] = [rows[at] for at in headers]
        rows = [row for at, row in enumerate(rows) if at not in headers]
    if len(rows) > _FEWEST_ROWS and _is_units(rows[0], rows[1:_SAMPLE]):
        margins["units"] = [row for row in rows if row == rows[0]]
        rows = [row for row in rows if row != rows[0]]
    suspects: list[Sequence[Any]] = []
    for _ in range(_PASSES):
        found = _MarginFinder(rows).best() if len(rows) >= _FEWEST_ROWS else _Found({}, [])
        suspects = [row for row in suspects if row not in map(rows.__getitem__, found.sure)]
        suspects += [rows[at] for at in found.suspects[:_EDGE]]
        if not found.sure:
            break
        for at, what in sorted(found.sure.items()):
            margins[what].append(rows[at])
        rows = [row for at, row in enumerate(rows) if at not in found.sure]
    if len(rows) > _EDGE:
        others = rows[1:-1][:: len(rows) // (5 * _SAMPLE) + 1]
        suspects += [row for row in (rows[0], rows[-1]) if _stands_apart(row, others)]
    if suspects:
        shown = " and ".join(list(dict.fromkeys(map(quoted_row, suspects)))[:_EDGE])
        doubts.append(f"Counted as data, but perhaps a total or another summary of other rows: {shown}.")
    return replace(table, rows=rows, margins=dict(margins), doubts=doubts)


def _is_header(row: Sequence[Any], columns: list[str]) -> bool:
    if str(row[-1]).lower() != columns[-1].lower() and str(row[0]).lower() != columns[0].lower():
        return False
    names = column_names("" if cell is None else str(cell).lower() for cell in row)
    return names == [column.lower() for column in columns]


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


def _stands_apart(row: Sequence[Any], others: Sequence[Sequence[Any]]) -> bool:
    """Whether a row looks like a total even if nothing can be added up, as with hours such as 135:22.

    Either it breaks the form of two columns, or one of its texts has a figure like the sum of those in the others.
    """
    breaks = 0
    for cell, *column in zip(row, *others, strict=True):
        forms = set(map(_form, column))
        breaks += len(forms) == 1 and _form(cell) not in forms
        if not isinstance(cell, str) or not (own := _FIGURE.match(cell)):
            continue
        figures = [int(found[1]) for other in column if isinstance(other, str) and (found := _FIGURE.match(other))]
        is_far_above = 2 * len(figures) > len(column) and 0 < max(sum(figures) / 2, 2 * max(figures)) < int(own[1])
        if is_far_above and ((reading := read_numbers(column)) is None or reading.kind == "label"):
            return True
    return breaks > 1


def _form(cell: Any) -> str:
    """Whether a cell is empty and, if not, whether it has digits."""
    return "" if is_empty(cell) else "9" if _DIGITS.search(str(cell)[:40]) else "a"


class _Found(NamedTuple):
    sure: dict[int, str]
    """The rows of "totals" and of "means", by their places."""
    suspects: list[int]


class _Fit(NamedTuple):
    chance: float
    what: str
    value: Number


def _step(number: Number) -> float:
    """The worth of a number's last digit."""
    return 10.0 ** -len(f"{number:.6f}".rstrip("0").partition(".")[2])


def _counts_rows(values: list[Number | None]) -> bool:
    """Whether values rise or fall in even steps, like an index. The middle one is then always the mean."""
    filled = [value for value in values if value is not None]
    gap = filled[1] - filled[0] if len(filled) == len(values) else None
    return gap is not None and all(abs(high - low - gap) < 1e-9 for low, high in pairwise(filled))


class _Measure:
    """A column of numbers, with running sums so that any stretch is added up at once."""

    def __init__(self, values: list[Number | None]) -> None:
        self.values = values
        self.sums = [0, *accumulate(value or 0 for value in values)]
        self.counts = [0, *accumulate(value is not None for value in values)]
        self.ranked = sorted(value for value in values if value is not None)
        self.step = min(map(_step, self.ranked[:: len(self.ranked) // _SAMPLE + 1]))
        self.nonzero = sum(map(bool, values))
        tenth = len(self.ranked) // 10
        self.spread = self.ranked[-1 - tenth] - self.ranked[tenth]

    def between(self, start: int, end: int) -> tuple[Number, int]:
        """The sum and the count of the values in a stretch of rows."""
        return self.sums[end] - self.sums[start], self.counts[end] - self.counts[start]

    def without(self, places: Sequence[int]) -> tuple[Number, int]:
        """The sum and the count of the values in all other rows."""
        values = [value for at in places if (value := self.values[at]) is not None]
        return self.sums[-1] - sum(values), self.counts[-1] - len(values)

    def match(self, at: int, total: Number, count: int) -> _Fit | None:
        """Whether a row has the sum or the mean of some values."""
        value = self.values[at]
        if not value or not count or self.nonzero < _FEWEST_ROWS:
            return None
        miss = abs(total - value)
        # The parts may have been rounded after they were added up.
        if miss <= max(min(self.step * sqrt(count), abs(value) / 50), self.step / 2):
            width = self.step + 2 * miss
            if value > self.ranked[-_EDGE:][0] and self.ranked[0] >= 0 and (parts := min(count, self.nonzero)) > _EDGE:
                width /= parts**2  # Values seldom lie so far above the rest.
            return _Fit(width / max(self.spread, abs(value)) if count > 1 else 0.5, "totals", value)
        miss = abs(total / count - value)
        if count > 1 and self.spread and miss <= 0.51 and miss <= 0.51 * (step := _step(value)):
            return _Fit(min(1, 2 * step / self.spread), "means", value)
        return None


class _MarginFinder:
    """Tries groups of rows as the summaries of the others."""

    def __init__(self, rows: Sequence[Sequence[Any]]) -> None:
        self._size = len(rows)
        self._measures: list[_Measure] = []
        self._odd: list[list[int]] = []  # Groups of rows that have a gap, a form or a label that most rows lack.
        self._named: set[int] = set()  # Rows with an id or a date in the usual form.
        labels = []
        for cells in zip(*rows, strict=True):
            reading = None if are_labels(cells) else read_numbers(cells)
            if reading:
                numbers = dict(reading.numbers)
                self._add_groups([cell in numbers for cell in cells])
                for cell in islice(reading.others, _SAMPLE):  # A total may be in bold, or alone have the unit.
                    if own := read_numbers([cell.strip("*_") if isinstance(cell, str) else cell]):
                        [numbers[cell]] = own.numbers.values()
                if not _counts_rows(values := list(map(numbers.get, cells))):
                    self._measures.append(_Measure(values))
            is_label = reading is None or (reading.kind == "label" and str(next(iter(reading.numbers))).isalnum())
            if is_label and {list, dict}.isdisjoint(map(type, cells)):
                labels.append(["" if is_empty(cell) else str(cell)[:40].replace("\n", " ") for cell in cells])
        self._measures = sorted(self._measures, key=lambda one: one.spread / one.step)[-_MOST_MEASURES:]
        for texts in labels if self._measures else ():
            patterns = _DIGITS.sub("9", "\n".join(texts))
            self._add_groups(_LETTERS.sub("a", patterns).split("\n"))
            counts = Counter(forms := patterns.split("\n"))
            self._named.update(at for at, form in enumerate(forms) if "9" in form and counts[form] > _FEWEST_ROWS)
            if 3 * len(set(texts)) <= len(texts):
                self._add_groups(texts)

    def _add_groups(self, keys: Sequence[Any]) -> None:
        """Group the rows that lack the commonest key."""
        (usual, _), *rest = Counter(keys).most_common(_SAMPLE)
        if rest:
            groups: dict[Any, list[int]] = {key: [] for key, count in rest if 2 * count <= len(keys)}
            unusual = [at for at, key in enumerate(keys) if key != usual]
            for at in unusual:
                if keys[at] in groups:
                    groups[keys[at]].append(at)
            self._odd += groups.values()
            if len(rest) > 1 and 2 * len(unusual) <= len(keys):
                self._odd.append(unusual)

    def best(self) -> _Found:
        """The group that explains most rows."""
        if not self._measures:
            return _Found({}, [])
        tried = [self._weigh(group, is_odd=True) for group in self._odd]
        tried += [self._weigh(group, is_odd=False) for group in self._by_place_or_value()]
        best = max(tried, key=lambda found: (len(found.sure), -len(found.suspects)))
        if best.sure:
            return best
        return _Found({}, sorted({*self._far_above(), *(at for found in tried for at in found.suspects)}))

    def _by_place_or_value(self) -> Iterator[list[int]]:
        for rows in range(1, min(_EDGE, self._size // 3) + 1):
            yield list(range(self._size - rows, self._size))
            yield list(range(rows))
        for measure in self._measures:
            filled = [at for at, value in enumerate(measure.values) if value is not None]
            for target in (measure.sums[-1] / 2, measure.sums[-1] / len(filled)):
                misses = [abs((measure.values[at] or 0) - target) for at in filled]
                yield [filled[misses.index(min(misses))]]
            for extreme in (measure.ranked[0], measure.ranked[-1]):  # A total may stand both above and below.
                if 1 < measure.values.count(extreme) <= min(_EDGE, self._size // 3):
                    yield [at for at in filled if measure.values[at] == extreme]
            scaled = [round((value or 0) / measure.step) for value in measure.values]
            if chain := _subtotals(scaled):
                yield chain
            if chain := _subtotals(scaled[::-1]):
                yield [self._size - 1 - at for at in reversed(chain)]

    def _weigh(self, group: list[int], is_odd: bool) -> _Found:
        matches = self._matches(group)
        if not matches or (len(group) > _EDGE and 2 * len(matches) < len(group)):
            return _Found({}, [])
        is_at_edge = all(min(at, self._size - 1 - at) < min(len(group), _EDGE) for at in matches)
        tries = 1 if is_odd and is_at_edge else _ELSEWHERE if is_odd or is_at_edge else _ELSEWHERE * self._size
        # Values that repeat are one piece of evidence, as in 1, 2, 3, 1, 2, 3.
        evidence = {match.value: match.chance for match in matches.values()}
        [(commonest, times)] = Counter(match.value for match in matches.values()).most_common(1)
        if times > max(_EDGE, len(matches) / 2) and abs(commonest) < _SAMPLE:
            return _Found({}, [])
        chance = prod(evidence.values()) * (len(group) / len(matches)) ** 2
        if chance * tries < _UNLIKELY and (is_odd or self._named.isdisjoint(matches)):
            return _Found({at: match.what for at, match in matches.items()}, [at for at in group if at not in matches])
        if not is_at_edge and all(match.what == "means" for match in matches.values()):
            chance *= tries if is_odd or self._named.intersection(matches) else self._size / 3
        if (tries == 1 and len(group) == len(matches)) or chance < _UNLIKELY:
            return _Found({}, list(matches))
        return _Found({}, [])

    def _matches(self, group: list[int]) -> dict[int, _Fit]:
        """The rows of a group that sum up all rows outside it, or those up to its next row on either side."""
        wholes: list[tuple[Number, int]] = []
        bounds = [-1, *group, self._size]
        matches: dict[int, _Fit] = {}
        for number, at in enumerate(group):
            if number >= 2 * _EDGE and 3 * len(matches) < number - _EDGE:  # Most of a group would have to match.
                return {}
            wholes = wholes or [measure.without(group) for measure in self._measures]
            ways = [wholes]
            if len(group) > 1:
                ways.append([measure.between(bounds[number] + 1, at) for measure in self._measures])
                ways.append([measure.between(at + 1, bounds[number + 2]) for measure in self._measures])
            if found := [match for sums in ways if (match := self._match(at, sums))]:
                matches[at] = min(found)
        return matches

    def _match(self, at: int, sums: list[tuple[Number, int]]) -> _Fit | None:
        tried = [one.match(at, *both) for one, both in zip(self._measures, sums, strict=True) if one.values[at]]
        found = sorted(filter(None, tried))
        if not found:
            return None
        totals = [match.chance for match in found if match.what == "totals"]
        # A row of totals may have an index, a year or a rate too. Each such cell was another try at a match.
        chance = (prod(totals) if totals else found[0].chance) * (1 + len(tried) - len(found))
        if not totals and 2 * len(found) < len(tried):
            return None
        return _Fit(min(1, chance), "totals" if totals else "means", found[0].value)

    def _far_above(self) -> Iterator[int]:
        """Rows at an end that are about as large as all others together, like the total of a table that was cut."""
        odd = {at for group in self._odd if len(group) <= _EDGE for at in group}
        reach = 2 if self._size > _SAMPLE else 1.1  # Among a few rows, one is often half as large as the rest.
        for at in [*range(_EDGE), *range(self._size - _EDGE, self._size)] if self._size > _EDGE else ():
            if at in odd or (self._size > _SAMPLE and at not in self._named):
                for measure in self._measures:
                    rest, count = measure.without([at])
                    is_filled = 2 * count > self._size and measure.spread and measure.ranked[0] >= 0
                    if is_filled and 0 < rest <= reach * (measure.values[at] or 0):
                        yield at


def _subtotals(values: list[int]) -> list[int]:
    """The places of values that each add up those since the last, if such stretches make up nearly all of a column."""
    starts: dict[int, int] = {}  # By the running sum there.
    earlier: dict[int, int] = {}
    running = 0
    for at, value in enumerate(values):
        if at < _EDGE or at - 1 in earlier:
            starts[running] = at
        if value and running - value in starts:
            earlier[at] = starts[running - value] - 1
        running += value
    chain = []
    at = max(earlier, default=-1)
    while at in earlier:
        chain.append(at)
        at = earlier[at]
    if len(chain) < 2 or chain[0] < len(values) - 1 - _EDGE or 3 * len(chain) > len(values):
        return []
    return chain[::-1]
