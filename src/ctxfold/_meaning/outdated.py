"""Which results a later one has put out of date: snapshots of a page or a screen, and records of one entity."""

import re
from collections.abc import Hashable, Sequence

from .._core.data import Json, parse
from .calls import Call

_ID = re.compile(r"(?:^|_)(?:id|uuid|ID)$|[a-z]I[dD]$")
_PER_CALL = re.compile(r"(?i)(?:request|trace|correlation)_?id")
_LONGEST_RECORD = 20_000  # Characters.
_COMPARED = 10  # Later records of one entity.


def outdated(calls: Sequence[Call]) -> set[Call]:
    """Those whose results would mislead, now that later ones show the same thing as it is."""
    found = set()
    screens: set[bool] = set()
    records: dict[Hashable, list[tuple[Call, Json]]] = {}
    for call in reversed(calls):
        if call.shows_state and call.pair.result:
            is_picture = bool(call.pair.result.part.images)  # A picture has no ids, so it cannot replace a text.
            if is_picture in screens:
                found.add(call)
            if "[unchanged]" not in call.output:  # Some browser tools send only what has changed.
                screens.add(is_picture)
        elif call.broad_kind == "other" and (record := _record_in(call)) and (ids := _ids(record)):
            later = records.setdefault(ids, [])
            if any(_replaces(*newer, call, record) for newer in later[-_COMPARED:]):
                found.add(call)
            else:
                later.append((call, record))
    return found


def _record_in(call: Call) -> Json | None:
    if not call.output.startswith("{") or len(call.output) > _LONGEST_RECORD or call.failed:
        return None
    record = parse(call.output)
    if not isinstance(record, dict):
        return None
    inner = [value for value in record.values() if isinstance(value, dict)]
    if len(inner) == 1 and not _ids(record):  # Many APIs wrap the record.
        return inner[0]
    return record


def _ids(record: Json) -> tuple[tuple[str, str], ...]:
    named = (key for key in sorted(record) if _ID.search(key) and not _PER_CALL.fullmatch(key))
    return tuple((key, str(record[key])) for key in named if isinstance(record[key], (str, int)))


def _replaces(newer: Call, newer_record: Json, older: Call, older_record: Json) -> bool:
    """A record with fewer fields does not. Nor does another lookup by the same tool, such as for another date."""
    if newer.name == older.name and older.only_looks and newer.arguments != older.arguments:
        return False
    # Two tools may well number different things alike, so a bare id must be what one of them was asked for.
    values = [value for _, value in _ids(older_record)]
    is_asked_for = any(value in call.pair.call.part.text for value in values for call in (older, newer))
    return is_asked_for and newer_record.keys() >= older_record.keys()
