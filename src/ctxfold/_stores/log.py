"""The files of one conversation in a folder store: its log, its originals, and the hashes that vouch for them.

A line ends in `check`, a hash of its own bytes. The line of an original also has the `digest` of its file.
Later formats must keep `check` as it is, since that is how they are told from a line whose version is damaged.
"""

import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import file_digest, sha256
from pathlib import Path
from typing import NamedTuple

from .._core.data import AT_ONCE, Json, digest, dumps, dumps_in_pieces, parse
from .._core.files import append, write_whole
from .._core.owner import Owner
from .base import Text, to_bytes, to_text, unhashed_original, unhashed_record

VERSION = 1
LOG = "records.jsonl"
_HASH = 16  # Hexadecimal digits.
_CHECK = b',"check":"'
_ENDING = len(_CHECK) + _HASH + len(b'"}')
_HEADER = {"version", "scope", "conversation", "time"}
_FIELDS_WITHOUT_HASH = (_HEADER | {"ref"}, _HEADER | {"key", "data"})
_STRING = rb'("(?:[^"\\]|\\.)*")'
_OWNER = re.compile(b'"scope":%b,"conversation":%b' % (_STRING, _STRING))
_KEY = re.compile(rb'"(ref|key)":"([\w+-]+)"')
_LONGEST_TOKEN = 6  # The longest token in which JSON can be cut, outside a string's text: `\u0000`.


class LaterFormat(Exception):
    """A later release has written to the log."""


class Line(NamedTuple):
    """A line of a log, without its data. A damaged line gives as much as can be read."""

    start: int
    size: int
    owner: Owner | None
    key: str
    """The record's key, or the original's ref."""
    is_original: bool
    has_hash: bool = False
    digest: str | None = None
    fault: str = ""
    """What is wrong with the line or with its file."""


def folder_name(owner: Owner) -> str:
    """A conversation's folder is named by a hash, since ids are not safe as paths."""
    return digest(dumps(owner))


class ConversationLog:
    """The caller does the locking. A read gives None if the entry is gone, is damaged, or is not the one asked for."""

    def __init__(self, path: str, name: str) -> None:
        self._folder, self._name, self._path = path, name, f"{path}/{LOG}"

    def size(self) -> int:
        """The log's size in bytes."""
        try:
            return os.stat(self._path).st_size
        except FileNotFoundError:
            return 0

    def record(self, owner: Owner, key: str, start: int, size: int) -> Json | None:
        """The record in a line."""
        entry = self._entry_at(owner, key, start, size) or {}
        record: Json | None = entry.get("data")
        return record

    def original(self, owner: Owner, ref: str, start: int, size: int) -> str | None:
        """The original that a line stands for."""
        entry = self._entry_at(owner, ref, start, size)
        if entry is None or "ref" not in entry:
            return None
        try:
            data = self._file(ref).read_bytes()
        except FileNotFoundError:
            return None
        if "digest" not in entry:
            return unhashed_original(data)
        if sha256(data).hexdigest()[:_HASH] != entry["digest"]:
            return None
        return to_text(data)

    def has_hash(self, owner: Owner, key: str, start: int, size: int) -> bool:
        """Whether a line has a check, and passes it."""
        return "check" in (self._entry_at(owner, key, start, size) or {})

    def ending(self, start: int, size: int) -> bytes:
        """The last bytes of a line, where its check is."""
        return self._bytes(max(start, start + size - _ENDING), _ENDING)

    def lines(self) -> list[Line]:
        """The lines that count, each with any fault that it or its file has."""
        lines = _current(self._all_lines())
        return [line._replace(fault=line.fault or self._fault_of_file(line)) for line in lines]

    def prepare_to_append(self) -> None:
        """Make the folder, and end a line that a crash has torn."""
        Path(self._folder).mkdir(0o700, exist_ok=True)
        size = self.size()
        if size and self._bytes(size - 1, 1) != b"\n":
            append(Path(self._path), [b"\n"])

    def append(self, owner: Owner, originals: Mapping[str, Text], records: Mapping[str, Json]) -> list[Line]:
        """Put the originals in place, and then add a line for each of them and each record."""
        header = {"version": VERSION, **owner._asdict(), "time": round(time.time(), 3)}
        entries = [{**header, "ref": ref, "digest": self._write_file(ref, text)} for ref, text in originals.items()]
        entries += [{**header, "key": key, "data": data} for key, data in records.items()]
        lines: list[Line] = []

        def encoded(start: int) -> Iterator[bytes]:
            for entry in entries:
                size = 0
                for piece in _encoded(entry):
                    size += len(piece)
                    yield piece
                lines.append(_line(entry, start, size)._replace(has_hash=True))
                start += size

        append(Path(self._path), encoded(self.size()))
        return lines

    def keep_only(self, lines: Sequence[Line]) -> None:
        """Remove all other lines and files, those that a crash has left too. With no lines, remove the folder."""
        folder, log = Path(self._folder), Path(self._path)
        if not folder.exists():
            return
        for partial in folder.glob(".*.partial"):
            partial.unlink()
        unwanted = set(folder.glob("*.txt")).difference(self._file(line.key) for line in lines)

        # Files go before their lines. A crash in between then shows as damage, and leaves no text that nothing names.
        def remove_files() -> None:
            for file in unwanted:
                file.unlink()

        if lines:
            in_order = sorted(lines, key=lambda line: line.start)
            write_whole(log, (self._bytes(line.start, line.size) for line in in_order), last_check=remove_files)
        else:
            remove_files()
            shutil.rmtree(folder)

    def _all_lines(self) -> Iterator[Line]:
        """Every line, apart from those that a crash has torn."""
        try:
            file = open(self._path, "rb")  # noqa: SIM115
        except FileNotFoundError:
            return
        with file:
            start = 0
            for number, data in enumerate(file, 1):
                if entry := self._entry(data):
                    yield _line(entry, start, len(data))
                elif not _is_torn(data):
                    yield self._damaged_line(data, start, number)
                start += len(data)

    def _write_file(self, ref: str, text: Text) -> str:
        """Write an original, and return its digest."""
        hashed = sha256()

        def encoded() -> Iterator[bytes]:
            pieces = [text] if isinstance(text, str) else text
            for start in range(0, len(pieces), AT_ONCE):
                data = to_bytes(pieces[start : start + AT_ONCE])
                hashed.update(data)
                yield data

        write_whole(self._file(ref), encoded())
        return hashed.hexdigest()[:_HASH]

    def _fault_of_file(self, line: Line) -> str:
        if not line.is_original:
            return ""
        path = self._file(line.key)
        try:
            with path.open("rb") as file:
                if line.digest is None:
                    is_sound = unhashed_original(file.read()) is not None
                else:
                    is_sound = file_digest(file, sha256).hexdigest()[:_HASH] == line.digest
        except FileNotFoundError:
            return f"{path.name} is missing"
        return "" if is_sound else f"{path.name} has been changed"

    def _entry_at(self, owner: Owner, key: str, start: int, size: int) -> Json | None:
        if start + size > self.size():
            return None
        entry = self._entry(self._bytes(start, size))
        if entry is None or entry.get("ref", entry.get("key")) != key:
            return None
        if not owner.covers(Owner(entry["scope"], entry["conversation"])):
            return None
        return entry

    def _entry(self, line: bytes) -> Json | None:
        """What a sound line says."""
        entry = parse(line)
        if not isinstance(entry, dict):
            return None
        if "check" in entry:
            end = len(line) - line.endswith(b"\n") - line.endswith(b"\r\n") - _ENDING
            if sha256(memoryview(line)[:end]).hexdigest()[:_HASH] != entry["check"]:
                return None
            _refuse_if_later(entry)
        elif not _is_sound_without_check(entry):
            return None
        if folder_name(Owner(entry["scope"], entry["conversation"])) != self._name:
            return None
        return entry

    def _damaged_line(self, data: bytes, start: int, number: int) -> Line:
        owner, key, is_original = None, "", False
        if names := _OWNER.search(data):
            owner = Owner(*map(parse, names.groups()))
            if folder_name(owner) != self._name:
                owner = None
        if found := _KEY.search(data):
            key, is_original = found[2].decode(), found[1] == b"ref"
        return Line(start, len(data), owner, key, is_original, fault=f"{LOG} has been changed in line {number}")

    def _file(self, ref: str) -> Path:
        return Path(self._folder, f"{ref}.txt")

    def _bytes(self, start: int, size: int) -> bytes:
        try:
            with open(self._path, "rb", buffering=0) as file:
                file.seek(start)
                return file.read(size)
        except FileNotFoundError:
            return b""


def _current(lines: Iterable[Line]) -> list[Line]:
    """The line that counts for each key, and the damaged lines whose key has none.

    A key is written again only to heal it, so the last line with a check wins. Of those without, the first does.
    """
    sound: dict[str, Line] = {}
    damaged = []
    for line in lines:
        if line.fault:
            damaged.append(line)
        elif line.has_hash or line.key not in sound:
            sound[line.key] = line
    return [*sound.values(), *(line for line in damaged if line.key not in sound)]


def _encoded(entry: Json) -> Iterator[bytes]:
    """An entry's line, in pieces if it is long, since a line can hold a whole history."""
    is_long = any(isinstance(value, list) and len(value) > AT_ONCE for value in entry.get("data", {}).values())
    hashed, last = sha256(), b""
    for piece in dumps_in_pieces(entry) if is_long else (dumps(entry)[:-1], "}"):
        hashed.update(last)
        yield last
        last = piece.encode("ascii")
    # The last piece is the closing brace, and the check goes before it.
    yield b'%b%b"}\n' % (_CHECK, hashed.hexdigest()[:_HASH].encode())


def _line(entry: Json, start: int, size: int) -> Line:
    owner, is_original = Owner(entry["scope"], entry["conversation"]), "ref" in entry
    key = entry["ref"] if is_original else entry["key"]
    return Line(start, size, owner, key, is_original, "check" in entry, entry.get("digest"))


def _is_sound_without_check(entry: Json) -> bool:
    """Whether a line without a hash has the fields that release 0.1.0 wrote. Its record is then marked as unhashed."""
    if not entry.keys() & {"ref", "key", "data", "scope"}:
        _refuse_if_later(entry)
    if entry.keys() not in _FIELDS_WITHOUT_HASH or entry["version"] != VERSION:
        return False
    key = entry.get("ref", entry.get("key"))
    if not isinstance(key, str) or not re.fullmatch(r"[\w+-]+", key, re.ASCII):
        return False
    if "data" in entry:
        entry["data"] = unhashed_record(entry["data"])
        return entry["data"] is not None
    return True


def _refuse_if_later(entry: Json) -> None:
    if entry.get("version", VERSION) != VERSION:
        raise LaterFormat(f"it has format version {entry['version']}; upgrade ctxfold to read it")


def _is_torn(line: bytes) -> bool:
    """Whether a line is only the start of one, which is what a writer leaves if it is killed."""
    line = line.rstrip(b"\r\n")
    if line[-_ENDING:].startswith(_CHECK):
        return False
    try:
        json.loads(line.decode("ascii"))
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated string") or error.pos >= len(line) - _LONGEST_TOKEN
    except (ValueError, RecursionError):
        return False
    return False
