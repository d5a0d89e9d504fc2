"""Which results a later call has outdated: old snapshots and records, and output from before an edit."""

import re
from collections.abc import Hashable, Sequence
from itertools import repeat

from .._core.data import Json, parse
from .actions import Action
from .calls import Call
from .file_text import Replacement, may_name
from .results import files_shown

_ID = re.compile(r"(?:^|_)(?:id|uuid|ID)$|[a-z]I[dD]$")
_PER_CALL = re.compile(r"(?i)(?:request|trace|correlation)_?id")
_LONGEST_RECORD = 20_000  # Characters.
_COMPARED = 10  # Later records of one entity.


def outdated(calls: Sequence[Action]) -> set[Call]:
    """The calls whose snapshots, records or lines of files would mislead, since later calls have replaced them."""
    found = _before_edits([call for action in calls for call in action.calls])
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


def _before_edits(calls: Sequence[Action]) -> set[Call]:
    """The searches and commands that printed text which has been changed since. A read has its edits applied."""
    found: set[Call] = set()
    removed: dict[str, set[str]] = {}  # By the file's name.
    replaced: dict[str, set[str]] = {}  # The paths of files that may have changed throughout, likewise.
    changed: set[str] = set()  # The names in both.
    for call in reversed(calls):
        if call.kind in ("run", "search") and call.only_looks and changed:
            for name in call.readable.file_names & changed:
                paths = replaced.get(name, ())
                is_replaced = paths and any(may_name(path, shown) for shown in files_shown(call) for path in paths)
                if is_replaced or any(map(call.raw_output.__contains__, removed.get(name, ()))):
                    found.add(call)
                    break
        if not call.changed_files:
            continue
        for path, event in call.written if call.kind == "write" else zip(call.changed_files, repeat(None)):
            changed.add(name := path.rpartition("/")[2])
            if isinstance(event, Replacement):
                removed.setdefault(name, set()).update(map(str.strip, event.removed_lines))
            else:
                replaced.setdefault(name, set()).add(path)
    return found


def _record_in(call: Call) -> Json | None:
    if not call.raw_output.startswith("{") or len(call.output) > _LONGEST_RECORD or call.failed:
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
    """Whether a newer record outdates an older one of the same ids.

    A record with fewer fields does not. Nor does another lookup by the same tool, such as for another date.
    """
    if newer.name == older.name and older.only_looks and newer.arguments != older.arguments:
        return False
    # Two tools may well number different things alike, so a bare id must be what one of them was asked for.
    values = [value for _, value in _ids(older_record)]
    is_asked_for = any(value in call.pair.call.part.text for value in values for call in (older, newer))
    return is_asked_for and newer_record.keys() >= older_record.keys()
