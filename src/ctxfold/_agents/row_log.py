"""What the agents' own logs have in common.

A compacted log is the old one with rows added, as the agent itself would add them. Each added row has a `ctxfold`
field, so restoring is a matter of taking those rows out again, whatever the agent has written since.
"""

import json
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import accumulate
from typing import Any, ClassVar

from .._core import markers
from .._core.data import Json
from .._core.errors import InvalidInput
from .._core.report import View, pluralize
from .._formats import named
from .._formats.base import nested
from .coverage import Coverage
from .json_file import Flaw, JsonFile
from .log import Charge, Log, models_in

OURS = "ctxfold"
VERSION = 1


class RowLog(Log):
    """A file of rows, some of which hold messages."""

    wire_format: ClassVar[str]
    row_types: ClassVar[frozenset[str]]
    needs_checkpoint = True

    def __init__(self, source: JsonFile) -> None:
        super().__init__(source, self.wire_format)
        self.rows = source.rows
        self.flaws = _flaws_of(source)
        self.warn_of(self.flaws)
        strange = Counter(str(row.get("type")) for row in self.rows if not self.is_known(row))
        self.warnings += (
            f"{pluralize(n, 'row')} of unknown type {kind!r:.40}, kept as is" for kind, n in strange.items()
        )

    @abstractmethod
    def messages(self, whole: bool) -> Any:
        """The live history, or the whole recorded one, as a message list or a request body."""

    @abstractmethod
    def recording(self, view: View) -> list[Json]:
        """The rows that record a compaction."""

    def charges_of_whole(self) -> list[Charge | None]:
        """For each message of the whole history, the request that it answered. Empty if the agent records no usage."""
        return []

    @property
    def models(self) -> list[object]:
        return models_in(self.rows)

    def is_known(self, row: Json) -> bool:
        """Whether a row is of a type that the agent is known to write."""
        return str(row.get("type")) in self.row_types

    def unread(self) -> Iterator[tuple[str, Any]]:
        """The rows that may hold some of the conversation and were not read, each with what sort of row it is."""
        return ((f"of type {row.get('type')!r:.40}", row) for row in self.rows if not self.is_known(row))

    def own_messages(self) -> list[Any]:
        return self._listed(self.messages(whole=True))

    def coverage(self) -> Coverage:
        coverage = Coverage(self.name)
        coverage.read(named(self.wire_format), self.own_messages())
        for which, row in self.unread():
            coverage.miss("row", which, row)
        return coverage

    def relinked(self, rows: list[Json]) -> list[Json]:
        """The rows that remain once ours are out, with whatever referred to ours put right."""
        return rows

    @cached_property
    def request(self) -> Any:
        request = self.messages(whole=False)
        self.some(self._listed(request))
        return request

    @cached_property
    def recorded(self) -> Any:
        return self._without_ours().messages(whole=True)

    def charges_of_recorded(self) -> list[Charge | None]:
        return self._without_ours().charges_of_whole()

    def _without_ours(self) -> "RowLog":
        if not any(OURS in row for row in self.rows):
            return self
        return type(self)(JsonFile("", self.theirs(), path=self.source.path))

    def added(self, view: View) -> list[Json]:
        """The rows that record a compaction, marked as ours."""
        return [{**row, OURS: {"version": VERSION, **row.get(OURS, {})}} for row in self.recording(view)]

    def compacted(self, view: View) -> str:
        added = self.added(view)
        if self.flaws:  # An agent may choke on these, and they are still the user's data.
            added[0][OURS]["skipped"] = [[flaw.after, flaw.text] for flaw in self.flaws]
        return "".join(self.source.lines([*self.rows, *added]))

    def restored(self, restore: Callable[[Any], Any]) -> str:
        lines = list(self.source.lines(self.theirs()))
        skipped = [pair for row in self.rows for pair in _skipped(row)]
        skipped += ((flaw.after, flaw.text) for flaw in self.flaws)
        skipped.sort(key=lambda pair: pair[0])
        for after, text in reversed(skipped):  # Not a descending sort, which would swap lines that share a place.
            lines.insert(after, text + "\n" * (after < len(lines)))
        return "".join(lines)

    def checkpoint_in(self, message: Json) -> str | None:
        """The text of the checkpoint or boundary marker that opens a message."""
        parts = named(self.wire_format).read(message).parts
        marker = markers.opening(parts[0]) if parts else None
        return parts[0].text if marker and marker.what in ("checkpoint", "snipped") else None

    def _listed(self, request: Any) -> list[Any]:
        messages: list[Any] = request[named(self.wire_format).list_key] if isinstance(request, dict) else request
        return messages

    def theirs(self) -> list[Json]:
        """The rows as they would be if ctxfold had never added any."""
        check_version(self.rows)
        return self.relinked([row for row in self.rows if OURS not in row])


class TreeLog(RowLog):
    """A file of rows that each name their parent. The history is one branch of that tree."""

    id_key: ClassVar[str]
    parent_key: ClassVar[str]

    @abstractmethod
    def branch(self) -> list[Json]:
        """The rows that the whole history is read from."""

    @abstractmethod
    def turns_away(self, row: Json) -> bool | None:
        """Whether a row is the user's doing, as a new prompt is. None if it is no part of the conversation."""

    def parent_of(self, row: Json) -> Any:
        """The id of the row before this one in the whole history."""
        return row.get(self.parent_key)

    def coverage(self) -> Coverage:
        coverage = super().coverage()
        coverage.miss_calls(named(self.wire_format), (nested(row, "message") for row in self._strays()))
        return coverage

    def on_any_branch(self) -> list[Any]:
        return [nested(row, "message") for row in self.rows if OURS not in row and self.turns_away(row) is not None]

    def _strays(self) -> Iterator[Json]:
        """The rows of the side branches that no rewind explains.

        Only the user makes a branch: they replace one of their prompts, or go back and type another, which leaves one
        branch behind. Replies that fork by themselves mean that the links are not what this reader takes them for.
        """
        branch = self.branch()
        read = {id(row) for row in branch}
        goes_on: dict[str, bool | None] = {}  # For each row that was read, whether the next one is the user's doing.
        following = None
        for row in reversed(branch):
            goes_on[str(row.get(self.id_key))] = following
            following = following if (own := self.turns_away(row)) is None else own

        # For each other row: where its branch left, and the first row of the conversation on the way to it.
        origins: dict[str, tuple[str, Json | None]] = {}
        forks: defaultdict[str, set[int]] = defaultdict(set)
        replies: list[tuple[str, Json]] = []
        for row in self.rows:
            if id(row) in read or OURS in row:
                continue
            parent = str(self.parent_of(row))
            fork, first = origins.get(parent, (parent, None))
            speaks = self.turns_away(row) is not None
            first = first or (row if speaks else None)
            if (own_id := str(row.get(self.id_key))) not in goes_on:
                origins[own_id] = fork, first
            if speaks and first and not self.turns_away(first):
                forks[fork].add(id(first))
                replies.append((fork, row))
        yield from (row for fork, row in replies if not (goes_on.get(fork) and len(forks[fork]) == 1))

    def ancestry(self, leaf: int, whole: bool) -> list[Json]:
        """The rows up to a leaf, from its root or, with `whole`, from before any compaction that started a new one.

        Where a parent is missing, the row before it in the file stands in.
        """
        places = {row[self.id_key]: at for at, row in enumerate(self.rows) if isinstance(row.get(self.id_key), str)}
        path: dict[int, Json] = {}
        at: int | None = leaf
        while at is not None and at not in path:
            row = path[at] = self.rows[at]
            if not (parent := self.parent_of(row) if whole else row.get(self.parent_key)):
                break
            if str(parent) in places:
                at = places[str(parent)]
            else:
                self.warnings.append(f"row {at + 1} names a parent that is missing; going on from the row before it")
                at = next((n for n in reversed(range(at)) if self.is_link(self.rows[n])), None)
        return list(reversed(path.values()))

    def is_link(self, row: Json) -> bool:
        """Whether a row can be the parent of the next."""
        return self.parent_key in row

    def moved(self, rows: Sequence[Json], keys: Sequence[str]) -> Iterator[Json]:
        """The rows, with each of these fields that names a row of ours naming the row that ours came after."""
        before: dict[str, Any] = {}
        for row in (row for row in self.rows if OURS in row):
            parent = next((row[key] for key in keys if row.get(key)), None)
            before[str(row.get(self.id_key))] = before.get(str(parent), parent)
        for row in rows:
            changes = {key: before[row[key]] for key in keys if isinstance(row.get(key), str) and row[key] in before}
            yield {**row, **changes} if changes else row


def check_version(rows: Sequence[Json]) -> None:
    """Refuse to undo what a later release recorded."""
    if any(_note(row).get("version", VERSION) != VERSION for row in rows):
        raise InvalidInput("it was compacted by a later release; upgrade ctxfold to restore it")


def now() -> str:
    """The time, as all these agents write it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _note(row: Json) -> Json:
    return note if isinstance(note := row.get(OURS), dict) else {}


def _skipped(row: Json) -> list[tuple[int, str]]:
    try:
        return [(int(after), str(text)) for after, text in _note(row).get("skipped", ())]
    except (TypeError, ValueError):
        raise InvalidInput(f"a row's {OURS!r} field is damaged") from None


def _flaws_of(source: JsonFile) -> list[Flaw]:
    """The lines that are not rows, each placed by the number of the agent's own rows before it."""
    values = source.entries
    strays = (
        Flaw(f"not an object (row {at + 1})", json.dumps(value, ensure_ascii=False), at)
        for at, value in enumerate(values)
        if not isinstance(value, dict)
    )
    theirs = [0, *accumulate(isinstance(value, dict) and OURS not in value for value in values)]
    flaws = sorted([*source.flaws, *strays], key=lambda flaw: flaw.after)
    return [flaw._replace(after=theirs[min(flaw.after, len(values))]) for flaw in flaws]
