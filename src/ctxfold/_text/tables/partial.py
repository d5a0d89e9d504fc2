"""Signs that a table is only a part of the records.

Tools say so in any words, so what stands beside the rows is quoted unless it is known to mean something else.
"""

import re
from collections.abc import Iterator
from typing import Any

from ..._core.data import readable
from ..._core.report import pluralize
from .table import PLACE_OF_TABLE, Table, quoted, quoted_row

_ROW_COUNT = re.compile(r"\((\d+) \w+(?: affected)?\)|(\d+) rows?(?: in set.*| selected\.)?")
_NOTHING_SAID = re.compile(r"```\w*|[-+=_*|,;\s─-╿]*|Time: [\d.]+ ms|(?i:exit code:? 0|output:)")
_HARMLESS_FIELD = re.compile(
    r"(?i)(?:ok|success)=true|(?=\w*(?:more|next|truncated|error|incomplete))\w++=false|(?:type|object|kind)=.*"
    r'|status\w*=(?:200|"ok"|"success")'
)
_COUNT_FIELD = re.compile(r"(?i)total|count")
_NUMBER = re.compile(r"\d[\d,]{0,15}")
_DOTS = re.compile(r"…|\.\.\.")
_ELISION = re.compile(r"(?:…|\.\.\.)[^.…]{1,80}(?:…|\.\.\.)|(?:…|\.\.\.)\W{0,3}\d|^(?:…|\.\.\.)$")
_BRACKETED = re.compile(r"[\[<][^\[\]<>]{5,200}[\]>]")
_COUNTED = re.compile(r"[^\W\d] \d|\d [^\W\d]")
_MOST_QUOTED, _MOST_CUTS, _FEWEST_ROWS = 240, 3, 20


def beside_rows(table: Table) -> str:
    """A sentence that quotes what else the original says, or nothing if that cannot mean that rows are missing."""
    rows = len(table.rows) + sum(map(len, table.margins.values()))
    said = list(dict.fromkeys(_fields(table.around, "", rows, len(table.columns))))
    if not said:
        return ""
    # A count of all the records is the plainest sign, and a flag the next.
    said.sort(key=lambda one: (not _has_number_above(one, rows), not one.endswith(("=true", "=false"))))
    share = max(_MOST_QUOTED // len(said), _MOST_QUOTED // 4)
    shown = [quoted(one, share) for one in said[: _MOST_QUOTED // share]]
    more = f" and {len(said) - len(shown):,} more" if len(shown) < len(said) else ""
    return (
        f"result has {pluralize(len(table.rows), 'row')}, which are only a part if the rest of the original says so: "
        f"{', '.join(shown)}{more}."
    )


def cuts_in(table: Table) -> Iterator[str]:
    """Sentences on rows in which a tool may have cut the text, and left its notice in a cell."""
    for cells in zip(*table.rows, strict=True):
        if notice := _notice_among([cell for cell in cells if isinstance(cell, str)], len(cells)):
            yield f"The original may have been cut at {quoted(notice, 80)}. If so, result has only a part."
            return
    if remark := _lone_cells(table):
        yield remark
    elif len(table.rows) > _MOST_CUTS:  # A notice among JSON records has fields of its own.
        for row, rest in ((table.rows[-1], table.rows[:-1]), (table.rows[0], table.rows[1:])):
            filled = [place for place, cell in enumerate(row) if cell is not None]
            if all(other[place] is None for other in rest for place in filled):
                names = quoted(", ".join(table.columns[place] for place in filled), 80)
                yield f"The row {quoted_row(row)} alone has {names}. If it is a notice, result may have only a part."


def _lone_cells(table: Table) -> str:
    """A sentence on the few rows that have words in one cell, and nothing in the others."""
    width = len(table.columns)
    lone = [row for row in table.rows if row.count("") == width - 1 and any(map(str.isalpha, "".join(map(str, row))))]
    if width == 2:  # A name without a value is a record, unless it ends the table.
        lone = [row for row in lone if row is table.rows[-1] or " " in f"{row[0]}{row[1]}"]
    if not lone or 3 * len(lone) > len(table.rows):
        return ""
    return (
        f"result counts {pluralize(len(lone), 'row')} with only one cell, such as {quoted_row(lone[-1])}. "
        "That may be a heading, a wrapped line, or a notice that result has only a part."
    )


def _notice_among(texts: list[str], rows: int) -> str | None:
    """A cell that is one of very few in its column with dots, brackets or spaces, in the way of a notice."""
    with_spaces = [text for text in texts if " " in text]
    is_prose = len(with_spaces) > _MOST_CUTS
    kinds = [([text for text in texts if "…" in text or "..." in text], _ELISION if is_prose else _DOTS)]
    if rows >= _FEWEST_ROWS:
        kinds += [([text for text in texts if "[" in text or "<" in text], _BRACKETED), (with_spaces, _COUNTED)]
    return next((text for few, form in kinds if len(few) <= _MOST_CUTS for text in few if form.search(text)), None)


def _is_count(line: str, rows: int) -> bool:
    match = _ROW_COUNT.fullmatch(line)
    return match is not None and (match[1] or match[2]) == str(rows)


def _has_number_above(text: str, rows: int) -> bool:
    return any(int(number.replace(",", "")) > rows for number in _NUMBER.findall(text))


def _fields(value: Any, name: str, rows: int, columns: int) -> Iterator[str]:
    """The lines around some records, the last first, and the fields of the JSON around them, as name=value."""
    if isinstance(value, str) and not name:
        for line in map(str.strip, reversed(value.split("\n"))):
            if not (line == PLACE_OF_TABLE or _NOTHING_SAID.fullmatch(line) or _is_count(line, rows)):
                yield line
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, key, rows, columns)
    elif isinstance(value, list):
        if not name or len(value) == 1 or PLACE_OF_TABLE in readable(value):
            for item in reversed(value):
                yield from _fields(item, name, rows, columns)
        elif value and not (len(value) == columns and name in ("columns", "fields")):
            yield f"{name}=a list of {len(value)}"
    elif isinstance(value, str) and len(value) > _MOST_QUOTED:
        yield f"{name}={len(value):,} more characters, from {value[:40]}".replace('"', "")
    elif value not in (None, "", PLACE_OF_TABLE) and not (value == rows and _COUNT_FIELD.search(name)):
        field = f"{name}={readable(value)}"
        if not _HARMLESS_FIELD.fullmatch(field):
            yield field.replace('"', "")
