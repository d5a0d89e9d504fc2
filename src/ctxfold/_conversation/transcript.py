"""A conversation's transcript: a header, then an entry on each line. `docs/guides/conversation.md` gives the format.

Entries are numbered, so one that is missing is noticed. A crash leaves at worst a torn last line, whose write never
returned. It is ignored, and the next write takes its place.
"""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from .._core.data import Json, dumps, parse
from .._core.errors import InvalidInput, StoreError
from .._core.files import append, on_disk, write_whole

VERSION = 1
_FIELDS: dict[str, dict[str, type]] = {
    "conversation": {"id": str, "scope": str, "compactions": int, "noted": int},
    "message": {"message": dict},
    "compaction": {},
    "notes": {"through": int},
}


@dataclass
class TranscriptState:
    """What the entries add up to."""

    id: str
    scope: str
    format: str | None
    compactions: int = 0
    noted: int = 0
    """How many messages of the history the notes cover."""
    tried_at: int = 0
    """How long the history was at the last flush of notes in this file."""
    entries: int = 1
    messages: list[Json] = field(default_factory=list)

    def add(self, entry: Json) -> None:
        """Take in the next entry."""
        self.entries += 1
        if entry["type"] == "message":
            self.messages.append(entry["message"])
        elif entry["type"] == "compaction":
            self.compactions += 1
        elif entry["type"] == "notes":
            self.noted = entry["through"]
            self.tried_at = tried_at if isinstance(tried_at := entry.get("tried_at"), int) else self.noted


class Transcript:
    """The active file of a conversation. Its one writer does the locking."""

    def __init__(self, path: Path, otherwise: TranscriptState) -> None:
        self.path = path
        with on_disk(path):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not path.exists() or not (data := path.read_bytes()):
                self._begin(otherwise, (), None)
                return
            self.state, self._end = _read(path, data)
            self._seen, self._ended = (path.stat().st_ino, len(data)), data[: self._end].endswith(b"\n")

    def add(self, *entries: Json) -> None:
        """Append entries, and wait for the disk. If that fails, none of them counts."""
        data = b"\n" * (not self._ended) + _lines(entries, self.state.entries)
        with on_disk(self.path):
            self._check()
            try:
                os.truncate(self.path, self._end)
                append(self.path, [data])
                self._end, self._ended = self._end + len(data), True
            finally:
                os.truncate(self.path, self._end)
                self._seen = self._seen[0], self._end
        for entry in entries:
            self.state.add(entry)

    def succeed(self, state: TranscriptState, messages: Sequence[Json]) -> None:
        """Archive the file, and start another under its name. At every moment that name has a whole transcript."""
        with on_disk(self.path):
            self._check()
            names = (self.path.with_name(f"{self.path.stem}.{number}{self.path.suffix}") for number in count(1))
            archive = next(name for name in names if not name.exists())
            write_whole(archive, [self.path.read_bytes()[: self._end]])
            self._begin(state, messages, archive.name)

    def _begin(self, state: TranscriptState, messages: Sequence[Json], previous: str | None) -> None:
        header = {name: getattr(state, name) for name in (*_FIELDS["conversation"], "format")}
        entries = [{"type": "message", "message": message} for message in messages]
        data = _lines([{"type": "conversation", "version": VERSION, **header, "previous": previous}, *entries], 0)
        write_whole(self.path, [data])
        self.state, self._end = _read(self.path, data)
        self._seen, self._ended = (self.path.stat().st_ino, len(data)), True

    def _check(self) -> None:
        if ((now := self.path.stat()).st_ino, now.st_size) != self._seen:
            raise StoreError(f"{self.path} was changed by another Conversation or program; open it again")


def _lines(entries: Sequence[Json], first: int) -> bytes:
    now = round(time.time(), 3)
    return "".join(dumps({"n": n, "time": now, **entry}) + "\n" for n, entry in enumerate(entries, first)).encode()


def _read(path: Path, data: bytes) -> tuple[TranscriptState, int]:
    """The state, and where the last whole entry ends."""
    first, *lines = data.split(b"\n")
    if not isinstance(header := parse(first), dict) or header.get("type") != "conversation":
        raise InvalidInput(f"{path}: not a Conversation's transcript; name a new file, and append these messages to it")
    if header.get("version") != VERSION:
        raise InvalidInput(f"{path}: it has format version {header.get('version')!r:.20}; upgrade ctxfold to read it")
    if not _sound(header):
        raise InvalidInput(f"{path}: line 1 is damaged")
    state = TranscriptState(format=header.get("format"), **{name: header[name] for name in _FIELDS["conversation"]})
    torn = lines.pop() if lines and parse(lines[-1]) is None else b""
    for number, line in ((number, line) for number, line in enumerate(lines, 2) if line.strip()):
        advice = "put that right, or cut the file off before this line"
        if not isinstance(entry := parse(line), dict) or not _sound(entry):
            raise InvalidInput(f"{path}: line {number} is damaged; {advice}")
        if entry.get("n") != state.entries:
            raise InvalidInput(f"{path}: line {number} should be entry {state.entries}, not {entry.get('n')}; {advice}")
        state.add(entry)
    return state, len(data) - len(torn)


def _sound(entry: Json) -> bool:
    """Whether an entry has the fields of its type. A type that we do not know needs none."""
    wanted = _FIELDS.get(kind, {}) if isinstance(kind := entry.get("type"), str) else {"type": str}
    return all(isinstance(entry.get(name), kind) for name, kind in wanted.items())
