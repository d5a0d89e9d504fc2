"""What the columns of a table hold: a line that sums each up, and the rows that are unlike the rest.

A row is odd by how rare its values are, and never by what they say.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import nlargest, nsmallest

from ..tables.numbers import NULLS, Numbers, are_labels, numbers_in, read_numbers
from .choosing import cut

_FEW = 6  # A column with no more numbers than these holds codes, and they are counted.
_MOST_LISTED, _COMMONEST = 30, 5
_VALUE = 60  # Characters.


def _numbers_among(cells: Collection[str]) -> Numbers | None:
    """The numbers in cells as the compact form writes them, where one with a comma is in quotes."""
    if any(cell[:1].isalpha() and cell not in NULLS for cell in cells):  # Stop before copying a column of ids.
        return None
    return numbers_in([cell.strip('"') for cell in cells])


class ColumnProfile:
    """What one column holds. Every figure is of all the rows."""

    def __init__(self, name: str, cells: Sequence[str]) -> None:
        counts = Counter(cells)
        self._name, self._facts = name, []
        empty = counts.pop("", 0)
        values = [cell.strip('"') for cell in counts]
        reading = read_numbers(values) if len(counts) > _FEW and not are_labels(values) else None
        self._common = counts.most_common(_MOST_LISTED)
        self._distinct = len(counts)
        if reading and reading.kind in ("plain", "amount"):
            ranked = [(reading.numbers[bare], cell) for cell in counts if (bare := cell.strip('"')) in reading.numbers]
            self._facts.append(f"{min(ranked)[1]} to {max(ranked)[1]}")
            if others := counts.total() - sum(counts[cell] for _, cell in ranked):
                self._facts.append(f"not numbers ×{others:,}")
            self._common = [(cell, count) for cell, count in self._common if count > len(cells) / 10]
        elif len(counts) > _MOST_LISTED:
            self._facts.append(f"{len(counts):,} distinct")
            if max(map(len, counts)) <= _VALUE:
                self._facts.append(f"{min(counts)} to {max(counts)} as text")
            usual = 2 * len(cells) / len(counts)
            self._common = [(cell, count) for cell, count in self._common[:_COMMONEST] if count >= max(2, usual)]
        if empty:
            self._facts.append(f"empty ×{empty:,}")

    def line(self, size: int) -> str:
        """The column's range or its commonest values, as many as fit."""
        facts = list(self._facts)
        size -= len(self._name) + sum(len(fact) + 2 for fact in facts)
        listed = 0
        for cell, count in self._common:
            fact = f"{cut(cell, _VALUE)} ×{count:,}"
            size -= len(fact) + 2
            if size < 0:
                break
            facts.append(fact)
            listed += 1
        if listed < len(self._common):
            facts.append(f"{self._distinct - listed:,} {'other ' * bool(listed)}values")
        return f"- {self._name}: {', '.join(facts)}"


_RARE, _ALL_RARE = 0.02, 0.1  # Of the rows: the most that have one rare value, and that have any.
_EXAMPLES = 10
_FAR = 3  # Times the width of the middle four fifths of a column.
_EXTREME = 4  # The lowest and the highest number are as odd as a value that this many rows have.
_SHAPES = bytes.maketrans(bytes(range(48, 58)) + bytes(range(65, 91)) + bytes(range(97, 123)), b"9" * 10 + b"a" * 52)
_RUN = re.compile(rb"[9a\x80-\xff][9a\x80-\xff _]*")

Oddity = tuple[float, int]
"""The rank of a row, where the lowest is the oddest, and its place."""


def odd_rows(columns: Iterable[Sequence[str]], is_log: bool = False) -> list[int]:
    """The places of the odd rows, oddest first. Each rare value has one row before any has a second."""
    found = sorted(oddity for cells in columns for oddity in _in_column(cells, is_log))
    return list(dict.fromkeys(place for _, place in found))


def _in_column(cells: Sequence[str], is_log: bool) -> Iterator[Oddity]:
    counts = Counter(cells)
    if len(counts) == 1:
        return
    yield from _rare(cells, counts)
    if numbers := _numbers_among(counts):
        values = dict(zip(counts, numbers, strict=True))
        yield from _outliers(
            [(value, at) for at, cell in enumerate(cells) if (value := values[cell]) is not None], is_log
        )
    if is_log:  # A log's words vary in too many ways for their shapes and repeats to mean anything.
        return
    if len(counts) > len(cells) * _RARE:
        # Among ids, dates or amounts, the odd one is empty or is written in another way.
        shapes = _shapes(cells)
        yield from ((rank + 1, at) for rank, at in _rare(shapes, Counter(shapes)))
    if not numbers and 0 < len(cells) - len(counts) <= len(cells) * _RARE / 4:  # An id that is there twice.
        yield from ((_EXTREME + 1, at) for at, cell in enumerate(cells) if counts[cell] > 1)


def _shapes(cells: Sequence[str]) -> list[str]:
    signs = [cell[:40].encode(errors="replace").translate(_SHAPES) for cell in cells]
    shapes = {one: _RUN.sub(b"a", one).decode() for one in set(signs)}
    return list(map(shapes.__getitem__, signs))


def _rare(cells: Sequence[str], counts: Counter[str]) -> Iterator[Oddity]:
    most = max(1, _RARE * len(cells))
    if not 0 < sum(count for count in counts.values() if count <= most) <= _ALL_RARE * len(cells):
        return
    rare = {cell for cell, count in counts.items() if count <= most}
    seen: defaultdict[str, int] = defaultdict(int)
    for at, cell in enumerate(cells):
        if cell in rare and seen[cell] < _EXAMPLES:
            # In a column with a long tail of rare values, none of them is remarkable.
            yield min(counts[cell], _EXTREME) + len(rare) / 4 + 2 * _EXTREME * seen[cell], at
            seen[cell] += 1


def _outliers(numbers: list[tuple[float, int]], is_log: bool) -> Iterator[Oddity]:
    if not numbers:
        return
    sample = sorted(value for value, _ in numbers[:: len(numbers) // 500 + 1])
    low, high = sample[len(sample) // 10], sample[-1 - len(sample) // 10]
    reach = _FAR * (high - low)
    for ends in (nlargest(3, numbers), nsmallest(3, numbers)):
        for number, (value, at) in enumerate(ends):
            if not low - reach <= value <= high + reach:
                yield 1 + _EXTREME * number, at
            elif not is_log and not number:
                yield _EXTREME + 1, at
