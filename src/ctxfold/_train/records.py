"""How tools write records, and how the scripted agent reads a value back out of any text."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Record = Mapping[str, str]
"""A record's first field names its subject."""

_COLUMNS = {"table": " | ", "csv": ","}
_BETWEEN = r'[\s":=,\]]+'
_VALUE = r'[^\s":=,|{}\]⋮…]+'


class Fact(NamedTuple):
    """One field of one subject, and how the records that have it are laid out."""

    subject: str
    field: str
    style: str
    fields: tuple[str, ...]


class Reading(NamedTuple):
    """A value, and the passages that say whose and which it is."""

    value: str
    passages: tuple[str, ...]


def write(style: str, records: Sequence[Record]) -> str:
    """Some records as a tool's output."""
    if style in ("json", "compact"):
        data = {"count": len(records), "items": records}
        return json.dumps(data, ensure_ascii=False, indent=2 if style == "json" else None)
    if style in _COLUMNS:
        return "\n".join(map(_COLUMNS[style].join, [records[0], *(record.values() for record in records)]))
    return "\n".join(_entry(style, record) for record in records)


def read(fact: Fact, text: str) -> Reading | None:
    """The last value that a text gives for a fact. A value apart from its subject, or its column's name, is no use."""
    key, *fields = map(re.escape, fact.fields)
    subject, place = re.escape(fact.subject), fact.fields.index(fact.field) - 1
    if fact.style in _COLUMNS:
        bar = re.escape(_COLUMNS[fact.style])
        header, cell = bar.join([key, *fields]), bar + _VALUE
        # Rows may have been left out in between, but any other text ends the table.
        rows = rf"(?:\n(?=.*{bar}|[^\w\n]*$).*+)*?"
        pattern = rf"(?m)^({header}){rows}\n({subject}(?:{cell}){{{place}}}{bar}(?P<value>{_VALUE}).*)"
    else:
        skipped = "".join(f"{_BETWEEN}{field}{_BETWEEN}{_VALUE}" for field in fields[:place])
        pattern = f"({key}{_BETWEEN}{subject}{skipped}{_BETWEEN}{fields[place]}{_BETWEEN}(?P<value>{_VALUE}))"
    found = [Reading(match["value"], match.groups()[:-1]) for match in re.finditer(pattern, text)]
    return found[-1] if found else None


def _entry(style: str, record: Record) -> str:
    if style == "log":
        return " ".join(f'{field}="{value}"' if " " in value else f"{field}={value}" for field, value in record.items())
    if style == "yaml":
        return "- " + "\n  ".join(f"{field}: {value}" for field, value in record.items())
    (key, subject), *rest = record.items()
    return f'[{key} "{subject}"]\n' + "".join(f"{field} = {value}\n" for field, value in rest)
