"""Records in JSON, at any depth, in JSON Lines, and as Python prints them."""

import json
import re
from ast import literal_eval
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ..._core.data import Json, Path, parse, readable, with_value_at
from .numbers import is_empty, numbers_in
from .table import MOST_AROUND, PLACE_OF_TABLE, Table, column_names, lines_around

TableIn = Callable[[str], Table | None]

_DEEPEST_FIELD = 4
_SPARSEST = 8  # Cells for each one that has a value. Objects with less in common are not records of one kind.
_SAMPLE = 20
_LONG_TEXT = 200
_SMALLEST_PAGE = 10
_JOINED = "result joins the records of {:,} lists, taken for pages."


def in_json(value: Any, in_text: TableIn) -> Table | None:
    """The largest table in a value. A long string may hold one, as when one tool wraps the output of another."""
    for _, path, part, holder in sorted(_candidates(value, (), None), key=lambda found: -found[0])[:_SAMPLE]:
        table = in_text(part) if isinstance(part, str) else _table(part, holder)
        if table:
            place = ".".join(filter(None, [*map(str, path), table.path]))
            around = with_value_at(value, path, table.around or PLACE_OF_TABLE) if path else table.around
            return replace(table, path=place, around=around)
    return None


def in_lines(lines: list[str], in_text: TableIn) -> Table | None:
    """JSON Lines or JSON, with a few lines of text before it or after."""
    start = next((at for at, line in enumerate(lines[:MOST_AROUND]) if _opens_json(line)), -1)
    if start < 0:
        return None
    records, end = [], start
    while end < len(lines):
        if lines[end].strip():
            record = parse(lines[end])
            if not isinstance(record, dict):
                break
            records.append(record)
        end += 1
    if len(records) > 1:
        if any(line.startswith("{") for line in lines[end:]):  # A broken record would be missing from the count.
            return None
        table, around = _of_pages(records) or _of_objects(records), lines_around(lines, start, end)
    else:
        value, after = _opening_value("\n".join(lines[start:]).rstrip().removesuffix("```"))
        if len(after) > MOST_AROUND or any(map(_opens_json, map(str.lstrip, after))):  # More records would be missed.
            return None
        table, around = in_json(value, in_text), "\n".join([*lines[:start], *after]).strip()
    if table is None or around is None:
        return None
    return table.beside(around)


def _opens_json(line: str) -> bool:
    return line.startswith(("{", "[{")) or line == "["


def _opening_value(text: str) -> tuple[Any, list[str]]:
    """The JSON value in a text's first lines, or None, and the lines with words after that value.

    A value that is shorter than what follows gives None, since a larger table may be there.
    """
    try:
        _, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return None, []
    if 2 * end < len(text.rstrip()):
        return None, []
    rest_of_line, *after = text[end:].split("\n")
    return parse(text[:end] + rest_of_line), [line for line in after if line.strip()]


def _candidates(value: Any, path: Path, holder: Any) -> Iterator[tuple[int, Path, Any, Any]]:
    """What may be a table, each after about its size. The records of a long list are not searched for more tables."""
    if isinstance(value, str) and len(value) > _LONG_TEXT:
        yield len(value), path, value, holder
    if not isinstance(value, (dict, list)) or not value:
        return
    items = list(value.values()) if isinstance(value, dict) else value
    is_alike = all(isinstance(item, dict) for item in items) or all(isinstance(item, list) for item in items)
    if is_alike and (len(items) > 1 or isinstance(value, list)):
        sample = items[:: len(items) // _SAMPLE + 1]
        size = len(readable(sample)) * len(items) // len(sample)
        # A list of one or two is more often a wrapper around the table than the table.
        is_wrapper = len(items) <= 2 and not (isinstance(value, list) and _path_in_pages(value) is not None)
        yield size // 3 if is_wrapper else size, path, value, holder
        if len(items) > _SAMPLE:
            return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, (dict, list, str)):
            yield from _candidates(item, (*path, key), value)


def _table(value: Json | list[Any], holder: Any) -> Table | None:
    if isinstance(value, list):
        return _of_pages(value) or (_of_objects(value) if isinstance(value[0], dict) else _of_lists(value, holder))
    items = list(value.values())
    if isinstance(items[0], list):  # A list for each column.
        if (
            len(set(map(len, items))) > 1
            or len(items[0]) < 2
            or any(isinstance(item[0], dict | list) for item in items)
        ):
            return None
        return Table(column_names(value), list(zip(*items, strict=True)))
    places = list(items[0])
    if len(places) > len(items) and all(map(str.isdigit, places)) and all(list(item) == places for item in items):
        # An object for each column, with its cells under the numbers of their rows, as pandas writes them.
        return Table(column_names(["key", *value]), list(zip(places, *(item.values() for item in items), strict=True)))
    table = _of_objects(items)  # Records under their ids.
    if table is None or not set(items[0]).intersection(*items[1:_SAMPLE]):
        return None
    rows = [(key, *row) for key, row in zip(value, table.rows, strict=True)]
    return Table(column_names(["key", *table.columns]), rows)


def _of_pages(pages: list[Any]) -> Table | None:
    """The records of all pages as one table."""
    path = _path_in_pages(pages)
    if path is None:
        return None
    lists = [_records_at(page, path) or [] for page in pages]
    table = _of_objects([record for records in lists for record in records])
    if table is None:
        return None
    doubts = [_JOINED.format(len(pages))]
    on_pages = [set(map(readable, records)) for records in lists]
    if repeats := sum(map(len, on_pages)) - len(set().union(*on_pages)):
        doubts.append(f"The pages may overlap: of their records, {repeats:,} came on an earlier page too.")
    # Only the last page can tell whether more follow.
    around = with_value_at(pages[-1], path, PLACE_OF_TABLE) if path else None
    return replace(table, path=".".join(["*", *map(str, path)]), around=around, doubts=doubts)


def _path_in_pages(pages: list[Any]) -> Path | None:
    """Where each item has its records, if the items are pages.

    Orders hold lists too, but short ones or of many lengths. Pages are full, but for the last.
    """
    if len(pages) < 2:
        return None
    _, path = max(_lists_of_records(pages[0], ()), default=(0, None))
    if path is None:
        return None
    lists = [_records_at(page, path) for page in pages]
    sizes = [len(records) for records in lists if records is not None]
    if len(sizes) < len(pages):
        return None
    are_full = len(set(sizes[:-1])) == 1 and sizes[0] >= max(sizes[-1], _SMALLEST_PAGE)
    return path if are_full or not path else None


def _lists_of_records(value: Any, path: Path) -> Iterator[tuple[int, Path]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield len(value), path
    elif isinstance(value, dict) and len(path) < _DEEPEST_FIELD:
        for key, item in value.items():
            yield from _lists_of_records(item, (*path, key))


def _records_at(value: Any, path: Path) -> list[Json] | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, list) and all(isinstance(item, dict) for item in value) else None


def _of_objects(objects: list[Json]) -> Table | None:
    flat = [_flattened(item, 0) for item in objects]
    keys = list(dict.fromkeys(key for item in flat for key in item))
    if not keys or len(keys) * len(flat) > _SPARSEST * sum(map(len, flat)):
        return None
    return Table(column_names(keys), [tuple(map(item.get, keys)) for item in flat])


def _flattened(item: Json, depth: int) -> Json:
    if dict not in map(type, item.values()) or depth == _DEEPEST_FIELD:
        return item
    flat = {}
    for key, value in item.items():
        inner = {}
        if isinstance(value, dict):
            inner = {f"{key}.{name}": cell for name, cell in _flattened(value, depth + 1).items()}
        if inner and not any(name in item or name in flat for name in inner):
            flat.update(inner)
        else:
            flat[key] = value
    return flat


def _of_lists(rows: list[list[Any]], holder: Any) -> Table | None:
    """A table whose rows are lists, which may come in pages."""
    doubts = []
    if len(rows) > 1 and all(page and all(isinstance(row, list) for row in page) for page in rows):
        doubts, rows = [_JOINED.format(len(rows))], [row for page in rows for row in page]
    table = _of_rows(rows, holder)
    return table and replace(table, doubts=doubts)


def _of_rows(rows: list[list[Any]], holder: Any) -> Table | None:
    """The columns are named beside the rows, in the first row, or not at all."""
    width = len(rows[0])
    if not width or any(len(row) != width for row in rows):
        return None
    for beside in holder.values() if isinstance(holder, dict) else ():
        if isinstance(beside, list) and len(beside) == width and beside is not rows:
            names = [item.get("name") if isinstance(item, dict) else item for item in beside]
            if all(isinstance(name, str) for name in names):
                return Table(column_names(map(str, names)), rows)
    if len(rows) < 2:
        return None
    is_text = [all(isinstance(cell, str) for cell in row) for row in rows[:2]]
    # A spreadsheet's cells may all be text.
    is_above_numbers = all(is_text) and any(
        not is_empty(cell) and not any(map(str.isdigit, cell)) and any(numbers_in(below) or ())
        for cell, *below in zip(*rows[:_SAMPLE], strict=True)
    )
    if is_above_numbers or (is_text == [True, False] and None not in rows[1]):
        return Table(column_names(rows[0]), rows[1:])
    return Table(column_names([""] * width), rows)


_OPENING = re.compile(r"\s*(?:\[\(|\[?\{'|\[\[)")
_ESCAPE = r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})"""
_STRING = rf"""'(?:[^'\\\n]|{_ESCAPE})*+'|"(?:[^"\\\n]|{_ESCAPE})*+\""""
_TOKEN = re.compile(
    rf"(?P<string>{_STRING})|(?:Decimal|UUID|Timestamp)\('(?P<wrapped>[-+\w.: ]+)'\)"
    r"|datetime\.date(?:time)?\((?P<date>\d{1,6}(?:, \d{1,6}){2,6})\)"
    r"""|None|True|False|nan|,\)|[()]|(?P<unclosed>['"](?s:.*))"""
)
_AS_JSON = {"None": "null", "nan": "null", "True": "true", "False": "false", "(": "[", ")": "]", ",)": "]"}


def python_value(text: str) -> Any:
    """The list or dict that Python printed as this text, or None. Frameworks send that for a tool that returns one.

    The text is rewritten as JSON. `ast.literal_eval` takes a hundred times its memory, and refuses dates and decimals.
    """
    if not _OPENING.match(text):
        return None
    try:
        return parse(_TOKEN.sub(_as_json, text))
    except (ValueError, SyntaxError):
        return None


def _as_json(token: re.Match[str]) -> str:
    if token["unclosed"]:
        raise ValueError("a string has no end")
    if string := token["string"]:
        return json.dumps(literal_eval(string) if "\\" in string else string[1:-1])
    if token["wrapped"]:
        return json.dumps(token["wrapped"])
    if token["date"]:
        parts = [int(part) for part in token["date"].split(",")]
        written = "{:04}-{:02}-{:02}".format(*parts)
        if len(parts) > 3:
            written += " {:02}:{:02}:{:02}".format(*parts[3:], 0, 0)
        if len(parts) > 6:
            written += f".{parts[6]:06}"
        return json.dumps(written)
    return _AS_JSON[token[0]]
