"""A table, in the same terms whatever it was written in, and the names of its columns."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._core.data import readable, well_formed
from ..._core.report import pluralize

MOST_AROUND = 30
"""Lines before a table, and again after it, such as a title or the count of rows."""
PLACE_OF_TABLE = "[… the table …]"


@dataclass(frozen=True)
class Table:
    """Columns and rows. Each row has one cell for each column."""

    columns: list[str]
    """Names, which all differ. The fields of a nested object are columns such as `address.city`."""
    rows: Sequence[Sequence[Any]]
    """A cell is text as it was written or, in JSON, any value. An absent cell is None."""
    path: str = ""
    """Where in some JSON the records are, such as `data.orders`."""
    around: Any = None
    """What else there was: the other lines as a text, or the JSON without the records."""
    margins: Mapping[str, Sequence[Sequence[Any]]] = field(default_factory=dict)
    """The rows of "headers", "units", "totals" and "means", if the table has any. None is among `rows`."""
    doubts: Sequence[str] = ()
    """Sentences on why a count or a sum of the rows may mislead."""

    def beside(self, lines: str) -> "Table":
        """The same table, with more text around it."""
        if not lines:
            return self
        if isinstance(self.around, str) or not self.around:
            return replace(self, around="\n".join(filter(None, [self.around, lines])))
        return replace(self, around=[lines, self.around])


def column_names(header: Iterable[str]) -> list[str]:
    """Names that differ, even to SQL, which ignores case. A join often gives two columns one name."""
    names: list[str] = []
    taken: set[str] = set()
    repeats: Counter[str] = Counter()
    for place, cell in enumerate(header, 1):
        name = stem = cell.strip() or f"column{place}"
        while name.lower() in taken:
            repeats[stem] += 1
            name = f"{stem}_{repeats[stem] + 1}"
        taken.add(name.lower())
        names.append(name)
    return names


def lines_around(lines: Sequence[str], start: int, end: int) -> str | None:
    """The lines before and after a table, or None if they are too many for the text to be called a table."""
    after = [line for line in lines[end:] if line.strip()]
    if len(after) > min(MOST_AROUND, end - start + 2):
        return None
    return "\n".join([*(line for line in lines[:start] if line.strip()), *after])


def quoted(cell: Any, characters: int = 40) -> str:
    """The start of a cell, in quotes and on one line."""
    text = " ".join(str(cell).split())
    return readable(well_formed(text if len(text) <= characters else f"{text[:characters]}…"))


def quoted_row(row: Sequence[Any]) -> str:
    """The start of a row, by which a reader can tell it from the others."""
    return quoted(" | ".join(str(cell) for cell in row if cell not in (None, "")), 60)


def sql_identifier(name: str) -> str:
    """A name quoted for SQL, and on one line, so that in a stub it cannot pass for anything else."""
    visible = re.sub(r"[\x00-\x1f\x85\u2028\u2029]", " ", well_formed(name))
    return '"' + visible.replace('"', '""') + '"'


def column_list(columns: Sequence[str], characters: int) -> str:
    """The first columns, in about this many characters, and how many others there are."""
    names = []
    for column in columns:
        name = column if column.isidentifier() else sql_identifier(column)
        characters -= len(name) + 2
        if characters < 0:
            break
        names.append(name)
    if not names:
        return pluralize(len(columns), "column")
    if len(names) < len(columns):
        return f"the columns {', '.join(names)} and {len(columns) - len(names):,} more"
    return f"the columns {', '.join(names)}"
