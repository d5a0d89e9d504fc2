"""A store in a folder, which several processes can share.

    conversations/ID/records.jsonl   append-only: a line for each record and each original
    conversations/ID/REF.txt         the originals
    index.sqlite, search.sqlite      derived from those, and safe to delete

The logs are the truth. A write puts originals in place, appends to the log, and only then updates the index, all under
the index's write lock. So a crash leaves at worst a torn line, which is skipped, or lines that are indexed later.
"""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from .._core.data import Json, digest, dumps, dumps_in_pieces, parse
from .._core.errors import StoreError
from .._core.report import Hit
from . import search
from .base import Owner, Text
from .disk import Index, append, write_whole

T = TypeVar("T")
VERSION = 1
_LOG = "records.jsonl"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS logs (folder PRIMARY KEY, size) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS lines (
    scope, key, conversation, folder, start, size, is_original, PRIMARY KEY (scope, key, conversation)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lines_by_folder ON lines (folder);
"""
_OWNED = "scope = :scope AND conversation = coalesce(:conversation, conversation)"
_OWNERS = "DISTINCT scope, conversation FROM lines"
_WANTED = f"FROM json_each(:keys) AS wanted CROSS JOIN lines ON lines.key = wanted.value WHERE {_OWNED}"


class FolderStore:
    """See `Store`. Nothing is created until the first write."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._root = Path(os.path.expanduser(path)).absolute()
        self._folders = self._root / "conversations"
        # Reads have a connection of their own, so that they do not wait while a large write goes to the disk.
        self._reads, self._writes = (Index(self._root / "index.sqlite", _SCHEMA, self._reconcile) for _ in range(2))
        self._terms = Index(self._root / "search.sqlite", search.SCHEMA)

    def put(self, owner: Owner, originals: Mapping[str, Text], records: Mapping[str, Json]) -> None:
        folder = self._folder(owner)

        def write(db: sqlite3.Connection) -> None:
            with db:
                db.execute("BEGIN IMMEDIATE")
                folder.mkdir(0o700, exist_ok=True)
                # Finish a torn line before reading the log: it may have lacked only its end.
                if (size := _size(folder / _LOG)) and _bytes(folder / _LOG, size - 1, 1) != b"\n":
                    append(folder / _LOG, [b"\n"])
                start = self._catch_up(db, folder)
                wanted = {**owner._asdict(), "keys": dumps([*originals, *records])}
                taken = {key for (key,) in db.execute(f"SELECT lines.key {_WANTED}", wanted)}
                header = {"version": VERSION, **owner._asdict(), "time": round(time.time(), 3)}
                entries: list[Json] = [{**header, "ref": ref} for ref in originals if ref not in taken]
                for entry in entries:
                    write_whole(folder / f"{entry['ref']}.txt", _encoded(originals[entry["ref"]]))
                entries += [{**header, "key": key, "data": data} for key, data in records.items() if key not in taken]
                sizes: list[int] = []
                append(folder / _LOG, _lines(entries, sizes))
                for entry, size in zip(entries, sizes, strict=True):
                    start = _note(db, folder, entry, start, size)
                db.execute("REPLACE INTO logs VALUES (?, ?)", (folder.name, start))
                self._touch({folder.name})

        try:
            self._root.mkdir(0o700, parents=True, exist_ok=True)
            self._folders.mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise self._failure(error) from error
        self._use(self._writes, write, None)

    def held(self, owner: Owner, keys: Sequence[str]) -> set[str]:
        rows = self._select(f"lines.key, folder {_WANTED}", owner, keys=dumps(keys))
        self._touch({folder for _, folder in rows})
        return {key for key, _ in rows}

    def find(self, owner: Owner, keys: Sequence[str], limit: int | None = None) -> dict[str, Json]:
        query = f"lines.key, folder, start, size {_WANTED} AND NOT is_original LIMIT :limit"
        places = {key: place for key, *place in self._select(query, owner, keys=dumps(keys), limit=limit or -1)}
        self._touch({place[0] for place in places.values()})
        return {key: data for key, place in places.items() if (data := self._record(*place)) is not None}

    def starting(self, owner: Owner, prefix: str) -> list[Json]:
        query = f"folder, start, size FROM lines WHERE {_OWNED} AND NOT is_original"
        query += " AND key BETWEEN :prefix AND :prefix || '~'"
        return [
            data for place in self._select(query, owner, prefix=prefix) if (data := self._record(*place)) is not None
        ]

    def original(self, owner: Owner, ref: str) -> str | None:
        for (folder,) in self._select(f"folder {_WANTED} AND is_original", owner, keys=dumps([ref])):
            if (data := self._read(self._folders / folder / f"{ref}.txt")) is not None:
                try:
                    return data.decode(errors="surrogatepass")
                except UnicodeDecodeError as error:
                    raise self._failure(f"{ref}.txt is damaged") from error
        return None

    def folder(self, owner: Owner) -> str:
        return str(self._folder(owner))

    def search(self, owner: Owner, query: str, limit: int) -> list[Hit]:
        def load(conversation: str, ref: str) -> str | None:
            return self.original(Owner(owner.scope, conversation), ref)

        held = self._select(f"conversation, key FROM lines WHERE {_OWNED} AND is_original", owner)
        try:
            return self._terms.use(lambda db: search.search(db, owner, held, load, query, limit)) if held else []
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from error

    def owners(self) -> list[Owner]:
        return [Owner(*row) for row in self._select(_OWNERS, Owner(""))]

    def gc(self, before: float, scopes: str = "") -> int:
        def collect(db: sqlite3.Connection) -> int:
            with db:
                db.execute("BEGIN IMMEDIATE")
                owners = map(Owner._make, db.execute(f"SELECT {_OWNERS}"))
                spared = {self._folder(owner) for owner in owners if not owner.scope.startswith(scopes)}
                old = [
                    folder for folder in self._conversations() if folder not in spared and _last_use(folder) < before
                ]
                for folder in old:
                    _forget(db, folder.name)
                    (folder / _LOG).unlink(missing_ok=True)  # First, so that no crash leaves records without originals.
                    shutil.rmtree(folder)
            if old:
                self._terms.delete()  # It holds their text too.
            return len(old)

        # Reads wait too, or they would be told that what is being removed is still held.
        with self._terms.lock, self._writes.lock, self._reads.lock:
            return self._use(self._writes, collect, 0)

    def _touch(self, folders: set[str]) -> None:
        for folder in folders:
            with suppress(OSError):  # The log's time is the conversation's last use.
                os.utime(f"{self._folders}/{folder}/{_LOG}")

    def _use(self, index: Index, work: Callable[[sqlite3.Connection], T], otherwise: T) -> T:
        try:
            return index.use(work) if self._folders.is_dir() else otherwise
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from error

    def _select(self, query: str, owner: Owner, **values: object) -> list[Any]:
        values |= owner._asdict()
        return self._use(self._reads, lambda db: db.execute(f"SELECT {query}", values).fetchall(), [])

    def _record(self, folder: str, start: int, size: int) -> Json | None:
        if (line := self._read(self._folders / folder / _LOG, start, size)) is None:
            return None
        if not isinstance(entry := parse(line), dict) or not isinstance(data := entry.get("data"), dict):
            raise self._failure(f"conversations/{folder}/{_LOG} is damaged at byte {start}")
        return data

    def _read(self, path: Path, start: int = 0, size: int = -1) -> bytes | None:
        try:
            return _bytes(path, start, size)
        except FileNotFoundError:  # It has just been collected.
            return None
        except OSError as error:
            raise self._failure(error) from error

    def _reconcile(self, db: sqlite3.Connection) -> None:
        """Bring the index into line with the logs. From nothing, this rebuilds it."""
        known = dict(db.execute("SELECT folder, size FROM logs").fetchall())
        sizes = {folder.name: _size(folder / _LOG) for folder in self._conversations()}
        if stale := [name for name in known.keys() | sizes.keys() if known.get(name, 0) != sizes.get(name, 0)]:
            with db:
                db.execute("BEGIN IMMEDIATE")
                for name in stale:
                    self._catch_up(db, self._folders / name)

    def _catch_up(self, db: sqlite3.Connection, folder: Path) -> int:
        """Index the whole lines that the index lacks, and return where they end."""
        start: int = (db.execute("SELECT size FROM logs WHERE folder = ?", (folder.name,)).fetchone() or (0,))[0]
        if (size := _size(folder / _LOG)) < start:
            _forget(db, folder.name)
            start = 0
        if size > start:
            with (folder / _LOG).open("rb") as log:
                log.seek(start)
                for line in (line for line in log if line.endswith(b"\n")):
                    entry = entry if isinstance(entry := parse(line), dict) else {}
                    if entry.get("version", VERSION) != VERSION:
                        raise self._failure(f"it has format version {entry['version']}; upgrade ctxfold to read it")
                    start = _note(db, folder, entry, start, len(line))
            db.execute("REPLACE INTO logs VALUES (?, ?)", (folder.name, start))
        return start

    def _folder(self, owner: Owner) -> Path:
        return self._folders / digest(dumps(owner))  # A hash, since ids are not safe as paths.

    def _conversations(self) -> list[Path]:
        return [folder for folder in self._folders.glob("[0-9a-f]" * 32) if folder.is_dir() and not folder.is_symlink()]

    def _failure(self, cause: object) -> StoreError:
        return StoreError(f"cannot use the store at {self._root}: {getattr(cause, 'strerror', None) or cause}")


def _encoded(text: Text) -> Iterator[bytes]:
    return (piece.encode(errors="surrogatepass") for piece in ([text] if isinstance(text, str) else text))


def _lines(entries: list[Json], sizes: list[int]) -> Iterator[bytes]:
    """A line for each entry, whose size is added to `sizes`. In pieces, since one can hold a whole history."""
    for entry in entries:
        sizes.append(1)
        for piece in dumps_in_pieces(entry):
            sizes[-1] += len(piece)
            yield piece.encode("ascii")
        yield b"\n"


def _note(db: sqlite3.Connection, folder: Path, entry: Json, start: int, size: int) -> int:
    if key := entry.get("ref") or entry.get("key"):
        row = entry.get("scope"), key, entry.get("conversation"), folder.name, start, size, "ref" in entry
        db.execute("INSERT OR IGNORE INTO lines VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    return start + size


def _forget(db: sqlite3.Connection, folder: str) -> None:
    db.execute("DELETE FROM lines WHERE folder = ?", (folder,))
    db.execute("DELETE FROM logs WHERE folder = ?", (folder,))


def _bytes(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(size)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _last_use(folder: Path) -> float:
    return (folder / _LOG if (folder / _LOG).exists() else folder).stat().st_mtime
