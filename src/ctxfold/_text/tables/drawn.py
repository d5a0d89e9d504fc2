"""Tables with a rule under their header: Markdown's, and those of psql, mysql, sqlite3, DuckDB and sqlcmd."""

import re
from collections.abc import Callable

from .table import MOST_AROUND, Table, column_names, lines_around

_RULE = re.compile(r"(?=[-─═=━+|:│┼├┤┌┐└┘┬┴╞╪╡╭╮╰╯┏┓┳┡┩╇ ]++\Z)(?:.*[-─═=━]{2}|\|.*-)")
_BAR = re.compile(r"(?<!\\)[|│┃┆]")
_DASHES = re.compile(r"[-─=]+")
_ROW_COUNT = re.compile(r"\(\d+ \w+(?: \w+)?\)|\d+ rows? .*")
_ELISION = {"·", "…", "...", "⋮"}

Split = Callable[[str], list[str]]


def table_in(lines: list[str]) -> Table | None:
    """The table whose header is among the first lines."""
    for at in range(1, min(len(lines), MOST_AROUND)):
        is_under_text = _is_rule(lines[at]) and lines[at - 1].strip() and not _is_rule(lines[at - 1])
        if is_under_text and (table := _table(lines, at)):
            return table
    return None


def _table(lines: list[str], rule: int) -> Table | None:
    start = rule - 1
    if start > 1 and lines[start - 2].startswith("┌") and lines[start - 1].startswith("│"):
        start -= 1  # DuckDB has the types under the names.
    elif start > 2 and lines[start - 3].startswith("┌") and "---" in lines[start - 1]:
        start -= 2  # So has Polars, with dashes between.
    split = _splitter(lines[start], lines[rule])
    header = split(lines[start])
    if len(header) < 2 and not _BAR.search(lines[start]):  # The line is an underlined heading.
        return None
    rows, end = [], rule + 1
    while end < len(lines) and lines[end].strip() and not _ROW_COUNT.fullmatch(lines[end].strip()):
        # In Markdown, which has no line above the header, a row of dashes is a row.
        if lines[end].startswith("|") or not _is_rule(lines[end]):
            cells = split(lines[end])
            if len(cells) != len(header):
                if _BAR.search(lines[end]):
                    return None
                break
            if _ELISION.issuperset(cells):  # The client has left rows out, so no count or sum would be true.
                return None
            rows.append(cells)
        end += 1
    if start and _is_rule(lines[start - 1]):
        start -= 1
    around = lines_around(lines, start, end)
    if not rows or around is None:
        return None
    return Table(column_names(header), rows, around=around)


def _splitter(header: str, rule: str) -> Split:
    if not _BAR.search(header):
        starts = [dashes.start() for dashes in _DASHES.finditer(rule)][1:]
        return lambda line: _at_places(line, starts)
    has_border = bool(_BAR.match(header.lstrip()) and _BAR.match(header.rstrip()[-1]))
    bars = [bar.start() for bar in _BAR.finditer(header)]

    def split(line: str) -> list[str]:
        cells = _BAR.split(line)
        # SQL clients do not escape a bar in a value, but they line their columns up.
        if len(cells) > len(bars) + 1 and all(_BAR.match(line, at) for at in bars):
            cells = [line[start + 1 : end] for start, end in zip([-1, *bars], [*bars, len(line)], strict=True)]
        if has_border:
            cells = cells[1:-1]
        return [cell.strip().replace("\\|", "|") for cell in cells]

    return split


def _at_places(line: str, starts: list[int]) -> list[str]:
    """The cells of a line whose columns start at these places, or none if a word lies across one."""
    if any(line[start - 1 : start].strip() for start in starts):
        return []
    return [line[start:end].strip() for start, end in zip([0, *starts], [*starts, len(line)], strict=True)]


def _is_rule(line: str) -> bool:
    return bool(_RULE.match(line))
