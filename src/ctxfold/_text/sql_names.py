"""A table's columns as they are written in SQL."""

import re
from collections.abc import Sequence

from .._core.data import well_formed
from .._core.report import pluralize


def quoted(name: str) -> str:
    """A name as an identifier. It is on one line, so that in a stub it cannot pass for anything else."""
    visible = re.sub(r"[\x00-\x1f\x85\u2028\u2029]", " ", well_formed(name))
    return '"' + visible.replace('"', '""') + '"'


def column_list(columns: Sequence[str], characters: int) -> str:
    """The first columns, in about this many characters, and how many others there are."""
    names = []
    for column in columns:
        name = column if column.isidentifier() else quoted(column)
        characters -= len(name) + 2
        if characters < 0:
            break
        names.append(name)
    if not names:
        return pluralize(len(columns), "column")
    if len(names) < len(columns):
        return f"the columns {', '.join(names)} and {len(columns) - len(names):,} more"
    return f"the columns {', '.join(names)}"
