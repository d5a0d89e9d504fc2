"""A result as content: where it came from, how a checkpoint shows it, and whether a later one has outdated it."""

import re
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from .._core.data import Json, parse
from .._core.protocols import Reducer
from .._providers.counting import Count
from .._text.passages import blocks_of, chunks
from .._text.reducers import LongText, Reduced, by_own, reduce
from .._text.reducers.source import Origin
from .._text.tables import main_table
from . import shell
from .calls import Call, is_recall
from .file_text import Replacement, may_name

if TYPE_CHECKING:
    from .actions import Action

_DATA = re.compile(r"(?i)\.(?:[ct]sv|jsonl?|ndjson|log(?:\.\d+)?|out|output|diff|patch)$")
_PRINTS_FILE = re.compile(
    r"""(?:cat|nl|sed|head|tail|bat|git show|Get-Content|type) (?:.* )?["']?(\S+\.[A-Za-z]\w*)["']?$"""
)

_FILE_NAME = re.compile(r"(?<![\w.-])[\w-]++(?:\.\w++)+")

_LARGE = 3000  # Characters. A table beyond this is shown by an overview, since its first rows would mislead.
_FEW_ROWS = 30
_OVERVIEW = 400  # Tokens.

_ID = re.compile(r"(?:^|_)(?:id|uuid|ID)$|[a-z]I[dD]$")
_PER_CALL = re.compile(r"(?i)(?:request|trace|correlation)_?id")
_LONGEST_RECORD = 20_000  # Characters.
_COMPARED = 10  # Later records of one entity.


def origin_of(call: Call) -> Origin:
    """Where a result came from, which decides how far a reducer may change its form.

    An agent must quote a source file exactly to edit it, so in doubt a file counts as source.
    """
    if call.is_snapshot:
        return "snapshot"
    if is_recall(call.pair.call.part):  # The agent has asked for the original, and a second digest is no use to it.
        return "source"
    if files := _files_shown(call):
        return "data" if all(map(_DATA.search, files)) else "source"
    if call.kind == "run":
        return "lookup" if call.only_looks else "program"
    return "other"


def _files_shown(call: Call) -> list[str]:
    if call.kind in ("read", "write"):
        return [call.path]
    if call.kind == "run":
        return [match[1] for stage in shell.stages(call.command) if (match := _PRINTS_FILE.match(stage[:400]))]
    path = call.path_argument
    if call.kind == "other" and "://" not in call.argument_text and re.search(r"\.[A-Za-z]\w*$", path[-20:]):
        return [path]
    return []


class ReadableResult:
    """What one call returned, redacted."""

    def __init__(self, call: Call, own: Reducer | None) -> None:
        self._call, self._own = call, own
        self._overview: Reduced | None = None

    @cached_property
    def text(self) -> str:
        """The whole result or, of a web page, the main text."""
        output = self._call.output
        if "<" in output[:2000] and "</" in output and origin_of(self._call) in ("other", "program", "snapshot"):
            from .._text.page_text import page_text

            return page_text(output) or output
        return output

    @cached_property
    def blocks(self) -> list[str]:
        """The pieces that are each kept or left out as one. Together they are the text and a line end."""
        text = self.text + "\n"
        if not self._is_data:
            return blocks_of(text)
        is_json = text.startswith(("{", "[{", "[\n"))
        # Half of a record misleads, and so do rows without their header or without the other rows.
        if len(text) <= _LARGE and (text.startswith("{") or (not is_json and self._rows)):
            return [text]
        if is_json:
            return [text[start:end] for start, end in chunks(text)]
        return blocks_of(text)

    def overview(self, count: Count) -> str:
        """A large table as its reducer shows it, and likewise a large result for which the user has a reducer."""
        if len(self.text) <= _LARGE:
            return ""
        if self._overview is None:
            self._overview = self._reduced(count)
        return self._overview.text

    @cached_property
    def file_names(self) -> frozenset[str]:
        """The files that the text may be from: those that the call names, and those that open its lines."""
        openings = re.findall(r"(?m)^[^\s:]{1,400}", self._call.raw_output)
        return frozenset(_FILE_NAME.findall(" ".join([self._call.pair.call.part.text, *set(openings)])))

    @property
    def problem(self) -> str:
        """Why the user's reducer gave no overview, if it was asked for one and failed."""
        return self._overview.problem if self._overview else ""

    @property
    def is_large_table(self) -> bool:
        """Whether the result has too many rows to be worth showing."""
        return self._rows > _FEW_ROWS and origin_of(self._call) not in ("source", "snapshot")

    def _reduced(self, count: Count) -> Reduced:
        if not (self._own or self.is_large_table):
            return Reduced("")
        source = LongText(self._call.output, asked=(self._call.argument_text,), origin=origin_of(self._call))
        if self._own and not self.is_large_table:
            return by_own(self._own, source, _OVERVIEW, count)
        return reduce(source, _OVERVIEW, count, self._own)

    @property
    def _is_data(self) -> bool:
        """A command's output is seldom records, and there is too much of it to look at each."""
        return self._call.broad_kind == "other" and not self._call.is_snapshot

    @cached_property
    def _rows(self) -> int:
        table = main_table(self._call.output)
        return len(table.rows) if table else 0


def outdated(calls: Sequence["Action"]) -> set[Call]:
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


def _before_edits(calls: Sequence["Action"]) -> set[Call]:
    """The searches and commands that printed text which has been changed since. A read has its edits applied."""
    found: set[Call] = set()
    removed: dict[str, set[str]] = {}  # By the file's name.
    replaced: dict[str, set[str]] = {}  # The paths of files that may have changed throughout, likewise.
    for call in reversed(calls):
        if call.kind in ("run", "search") and call.only_looks and (removed or replaced):
            names = call.readable.file_names
            lines = (line for name in names & removed.keys() for line in removed[name])
            paths = [path for name in names & replaced.keys() for path in replaced[name]]
            is_replaced = paths and any(may_name(path, shown) for shown in _files_shown(call) for path in paths)
            if is_replaced or any(line in call.raw_output for line in lines):
                found.add(call)
        edits = call.written if call.kind == "write" and not call.failed else []
        for path, event in [*edits, *((path, None) for path in call.changed_files if not edits)]:
            name = path.rpartition("/")[2]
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
