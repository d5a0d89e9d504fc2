"""Putting a call on one line without losing a query's filters, since a figure means little without them."""

import re

from .shortening import one_line

_STATEMENT = re.compile(r"(?i)\b(?:select|update|delete)\b")
_FILTER = re.compile(r'(?i)(?:\b|(?<=\\n))(?:where|having)\b|"(?:filters?|\$match)":')
_SELECTED = re.compile(r"(?i)\b(select|set)\b.{60,}?\s(?=from\b|where\b)")
_LONGEST, _SEARCHED = 600, 10_000  # Characters.


def with_filters(text: str, size: int) -> str:
    """As `one_line`, but a query may be longer. If it is very long, what it selects goes before what it filters by."""
    if len(text) <= size:
        return one_line(text, size)
    found = _FILTER.search(text, 0, _SEARCHED)
    statement = found and _STATEMENT.search(text, 0, found.start())
    if not found or not (found[0].startswith('"') or (statement and statement.start() < size)):
        return one_line(text, size)
    line = " ".join(text[:_SEARCHED].replace("\\n", " ").split())
    if len(line) > _LONGEST:
        line = _SELECTED.sub(r"\1 … ", line)
    if len(line) <= _LONGEST:
        return line
    # Half of a condition would pass for all of it.
    start = statement.start() if statement else found.start()
    return f"{one_line(text[:start], size)}… (a long query with filters)"
