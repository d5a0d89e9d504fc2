"""Saying in one line what a column of a table holds."""

from collections import Counter
from collections.abc import Collection, Sequence

from ..tables.numbers import NULLS, Numbers, numbers_in
from .selection import cut

_FEW = 6  # A column with no more numbers than these holds codes, and they are counted.
_MOST_LISTED, _COMMONEST = 30, 5
_VALUE = 60  # Characters.


def numbers_among(cells: Collection[str]) -> Numbers | None:
    """The numbers in cells as the compact form writes them, where one with a comma is in quotes."""
    if any(cell[:1].isalpha() and cell not in NULLS for cell in cells):  # This saves copying a column of ids.
        return None
    return numbers_in([cell.strip('"') for cell in cells])


class Column:
    """Every figure is of all the rows."""

    def __init__(self, name: str, cells: Sequence[str]) -> None:
        counts = Counter(cells)
        self._name, self._facts = name, []
        empty = counts.pop("", 0)
        numbers = numbers_among(counts) if len(counts) > _FEW else None
        self._common = counts.most_common(_MOST_LISTED)
        self._distinct = len(counts)
        if numbers and (ranked := [pair for pair in zip(numbers, counts, strict=True) if pair[0] is not None]):
            self._facts.append(f"{min(ranked)[1]} to {max(ranked)[1]}")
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
        """Its range or its commonest values, as many as fit."""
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
