"""A store in a folder, which several processes can share.

    conversations/ID/records.jsonl   append-only: a line for each record and each original
    conversations/ID/REF.txt         the originals
    index.sqlite, search.sqlite      derived from those, and safe to delete

The logs are the truth. A write puts originals in place, appends to the log, and only then updates the index, all under
the index's write lock. So a crash leaves at worst a torn line, which is skipped, or lines that are indexed later.
Only `forget_entries` takes lines out of a log, by replacing the whole file under the same lock.

A read compares what it finds with its hash. If they differ, the whole conversation is checked and indexed again.
"""

import math
import os
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from .._core.data import Json
from .._core.errors import StoreError
from .._core.owner import Owner
from .._core.report import Hit
from . import log_index, search_index
from .base import (
    Damage,
    Storage,
    Subset,
    Text,
    failure,
)
from .log import LOG, ConversationLog, LaterFormat, Line, folder_name
from .log_index import FOLDER_NAME, LinePlace
from .sqlite import IN_MEMORY, IndexDamaged, IndexFile, lacks_room, writing

T = TypeVar("T")


class FolderStore(Storage):
    """Nothing is created until the first write."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._root = Path(os.path.expanduser(path)).absolute()
        self._folders = self._root / "conversations"
        # Reads have a connection of their own, so that they do not wait while a large write goes to the disk.
        self._reads = IndexFile(self._root / "index.sqlite", log_index.SCHEMA, self._reconcile)
        self._writes = IndexFile(self._root / "index.sqlite", log_index.SCHEMA, self._reconcile)
        self._search_file = self._root / "search.sqlite"
        self._search = IndexFile(self._search_file, search_index.SCHEMA, search_index.empty_if_outdated)

    def put(self, owner: Owner, originals: Mapping[str, Text], records: Mapping[str, Json]) -> None:
        try:
            if not os.path.isdir(self._folders):
                self._root.mkdir(0o700, parents=True, exist_ok=True)
                self._folders.mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise self._failure(error) from error
        replaced = self._use(self._writes, lambda db: self._write(db, owner, originals, records))
        if replaced and self._search_file.exists():
            self._use(self._search, lambda db: search_index.remove(db, [owner]))

    def held(self, owner: Owner, keys: Sequence[str]) -> set[str]:
        places = self._use(self._reads, lambda db: log_index.places(db, owner, keys)) or []
        self._touch({place.folder for place in places})
        return {place.key for place in places}

    def stamps(self, owner: Owner, keys: Sequence[str]) -> dict[str, object]:
        found = self._use(self._reads, lambda db: log_index.records_with_damage(db, owner, keys)) or []
        self._touch({place.folder for place, _ in found})
        try:
            return {at.key: (self._log(at.folder).ending(at.start, at.size), damage) for at, damage in found}
        except OSError as error:
            raise self._failure(error) from error

    def check(self, owner: Owner) -> set[str]:
        owners = [owner]
        if owner.conversation is None:
            owners = list(filter(owner.covers, self.owners()))
        lines = (line for one in owners for line in self._check(folder_name(one)))
        return {line.key for line in lines if not line.fault and not line.has_hash}

    def damage(self, owner: Owner) -> list[Damage]:
        rows = self._use(self._reads, lambda db: log_index.damage(db, owner), needs_no_room=True) or []
        return [self._damage(folder, key, bool(is_original), what) for folder, key, is_original, what in rows]

    def find(self, owner: Owner, keys: Sequence[str]) -> dict[str, Json]:
        found = self._read(
            owner, lambda db: log_index.records(db, owner, keys), ConversationLog.record, needs_no_room=False
        )
        self._touch({place.folder for place in found})
        return {place.key: record for place, record in found.items()}

    def records(self, owner: Owner, prefix: str) -> list[tuple[str, Json]]:
        found = self._read(owner, lambda db: log_index.records_starting(db, owner, prefix), ConversationLog.record)
        return [(place.key, record) for place, record in found.items()]

    def original(self, owner: Owner, ref: str) -> str | None:
        found = self._read(owner, lambda db: log_index.copies(db, owner, ref)[:1], ConversationLog.original)
        return next(iter(found.values()), None)

    def folder(self, owner: Owner) -> str:
        return str(self._folders / folder_name(owner))

    def refs(self, owner: Owner) -> list[tuple[str, str]]:
        return self._use(self._reads, lambda db: log_index.originals(db, owner), needs_no_room=True) or []

    def search(self, owner: Owner, query: str, limit: int, among: Subset = None, within: Subset = None) -> list[Hit]:
        def search(db: sqlite3.Connection) -> list[Hit]:
            if within is None:
                search_index.catch_up(db, self, owner)
            else:  # Listing the originals of many conversations would take longer than the search.
                sizes = self._use(self._reads, lambda index: log_index.sizes_in(index, owner.scope)) or {}
                search_index.catch_up_with(db, self, owner.scope, {name: sizes.get(name, 0) for name in within})
            return search_index.search(db, owner, query, limit, among, within)

        if within is None and not self.refs(owner):
            return []
        return self._use(self._search, search) or []

    def newest(self, scope: str, kinds: Sequence[str]) -> dict[str, Sequence[str]]:
        return self._use(self._reads, lambda db: log_index.newest(db, scope, kinds)) or {}

    def owners(self) -> list[Owner]:
        return self._use(self._reads, log_index.owners, needs_no_room=True) or []

    def gc(self, before: float, among: Collection[Owner] | None = None) -> int:
        return self._remove(lambda db: self._old_folders(before, among), before)

    def forget(self, owner: Owner) -> int:
        def folders(db: sqlite3.Connection) -> set[str]:
            self._reconcile(db)  # A writer that was killed can have left a log that the index does not know.
            if owner.conversation is not None:
                return {folder_name(owner)} & self._folder_names()
            return set(map(folder_name, filter(owner.covers, log_index.owners(db))))

        removed = self._remove(folders, math.inf)
        if removed:  # The index has no text, but the names of a scope and a conversation can tell as much.
            self._change(lambda db: db.execute("VACUUM"))
        return removed

    def forget_entries(self, owner: Owner, keys: Collection[str]) -> None:
        folder = folder_name(owner)

        def rewrite(db: sqlite3.Connection) -> None:
            with writing(db):
                log = self._log(folder)
                log.keep_only([line for line in log.lines() if line.key not in keys])
                self._index_again(db, folder, log.lines())

        with self._search.lock:  # The search index is erased before and after, for the reasons in `_remove`.
            self._erase_from_search({folder})
            self._use(self._writes, rewrite)
            self._erase_from_search({folder})

    def _remove(self, choose: Callable[[sqlite3.Connection], set[str]], before: float) -> int:
        """Remove the chosen folders, apart from any that are used from this time on. Returns how many."""
        with self._search.lock:
            old = self._use(self._writes, choose, needs_no_room=True) or set()
            # The search index goes first, so that no crash leaves it with text that the store no longer has.
            # Erasing is the slow part, and holds up only searches.
            self._erase_from_search(old)
            if not old:
                return 0
            # Reads wait too, or they would be told that what is being removed is still held.
            removed: set[str] = set()
            with self._writes.lock, self._reads.lock:
                self._change(lambda db: self._remove_folders(db, old, before, removed))
            # Another process may have searched them in between, and so indexed them again.
            self._erase_from_search(removed)
            return len(removed)

    def _write(
        self, db: sqlite3.Connection, owner: Owner, originals: Mapping[str, Text], records: Mapping[str, Json]
    ) -> bool:
        """Returns whether an original that may have been searched was replaced."""
        folder = folder_name(owner)
        log = self._log(folder)
        with writing(db):
            log.prepare_to_append()
            self._catch_up(db, folder)
            places = log_index.places(db, owner, [*originals, *records])
            taken = {place.key for place in places if log.has_hash(owner, place.key, place.start, place.size)}
            new_originals = {ref: text for ref, text in originals.items() if ref not in taken}
            new_records = {key: data for key, data in records.items() if key not in taken}
            for line in log.append(owner, new_originals, new_records):
                log_index.add(db, folder, line)
            log_index.set_indexed_size(db, folder, log.size())
            self._touch([folder])
        return any(place.key in new_originals for place in places)

    def _read(
        self,
        owner: Owner,
        locate: Callable[[sqlite3.Connection], list[LinePlace]],
        load: Callable[[ConversationLog, Owner, str, int, int], T | None],
        needs_no_room: bool = True,
    ) -> dict[LinePlace, T]:
        """What is at the places that the index gives. Where that is not sound, the index is put right first."""
        checked: set[str] = set()
        is_rebuilt = False
        while True:
            found: dict[LinePlace, T] = {}
            suspect: set[str] = set()
            try:
                for place in self._use(self._reads, locate, needs_no_room) or []:
                    value = load(self._log(place.folder), owner, place.key, place.start, place.size)
                    if value is None:
                        suspect.add(place.folder)
                    else:
                        found[place] = value
            except (OSError, LaterFormat) as error:
                raise self._failure(error) from error
            if not suspect:
                return found
            if suspect <= checked:
                if is_rebuilt:
                    raise self._failure(f"conversations/{min(suspect)} reads differently each time")
                self._use(self._writes, lambda db: self._writes.empty())
                self._use(self._writes, self._reconcile)
                checked, is_rebuilt = set(), True
                continue
            for folder in suspect - checked:
                self._check(folder)
            checked |= suspect

    def _check(self, folder: str) -> list[Line]:
        """Compare a conversation's files with their hashes, and the index with the files. Returns its lines."""

        def check(db: sqlite3.Connection) -> list[Line]:
            lines = self._log(folder).lines()
            if log_index.agrees(db, folder, lines):
                return lines
            with writing(db):  # The cause may only have been a write in progress, so the files are read again.
                lines = self._log(folder).lines()
                self._index_again(db, folder, lines)
                if not log_index.agrees(db, folder, lines):
                    raise IndexDamaged
            return lines

        return self._use(self._writes, check) or []

    def _index_again(self, db: sqlite3.Connection, folder: str, lines: Sequence[Line]) -> None:
        log_index.remove(db, folder)
        for line in lines:
            log_index.add(db, folder, line)
            if line.fault:
                self._damage(folder, line.key, line.is_original, line.fault).log()
        if size := self._log(folder).size():
            log_index.set_indexed_size(db, folder, size)

    def _old_folders(self, before: float, among: Collection[Owner] | None) -> set[str]:
        folders = self._folder_names() if among is None else set(map(folder_name, among))
        return {folder for folder in folders if self._unused_since(folder, before)}

    def _remove_folders(self, db: sqlite3.Connection, folders: set[str], before: float, removed: set[str]) -> None:
        """Remove those of the folders that are still unused, now that the write lock is held. `removed` gains them."""
        with writing(db):
            unused = {folder for folder in folders if self._unused_since(folder, before)}
            for folder in unused:
                # The log goes first, so that no crash leaves records without their originals.
                (self._folders / folder / LOG).unlink(missing_ok=True)
                shutil.rmtree(self._folders / folder)
                removed.add(folder)
            for folder in unused:  # The index comes last, since changing it needs room on the disk.
                log_index.remove(db, folder)

    def _erase_from_search(self, folders: set[str]) -> None:
        """Erase these folders' conversations from the search index, and any whose folder has gone in another way."""

        def erase(db: sqlite3.Connection) -> None:
            indexed = search_index.owners(db)
            kept = self._folder_names() - folders
            search_index.erase(db, [owner for owner in indexed if folder_name(owner) not in kept])

        try:
            if self._search_file.exists():
                try:
                    self._search.use(erase)
                except sqlite3.OperationalError:  # Erasing needs room, and a full disk is a reason to run gc.
                    self._search.empty()
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from error

    def _touch(self, folders: Iterable[str]) -> None:
        """Mark conversations as used. The time of a log is the last use of its conversation."""
        for folder in folders:
            with suppress(OSError):
                os.utime(f"{self._folders}/{folder}/{LOG}")

    def _unused_since(self, folder: str, moment: float) -> bool:
        # After a crash a folder can be without its log. If it is missing too, another process has collected it.
        for path in (self._folders / folder / LOG, self._folders / folder):
            with suppress(FileNotFoundError):
                return path.stat().st_mtime < moment
        return False

    def _use(self, index: IndexFile, work: Callable[[sqlite3.Connection], T], needs_no_room: bool = False) -> T | None:
        """Work with an index. Returns None if nothing was ever stored.

        On a full disk an index that is behind its logs cannot be opened. With `needs_no_room` one is then built in
        memory, which reads the whole store, and so is not for the reads that every request makes.
        """
        try:
            if not os.path.isdir(self._folders):
                return None
            try:
                return index.use(work)
            except (OSError, sqlite3.Error) as error:
                if not (needs_no_room and lacks_room(error)):
                    raise
            with closing(sqlite3.connect(IN_MEMORY)) as db:
                db.executescript(log_index.SCHEMA)
                self._reconcile(db)
                return work(db)
        except (OSError, sqlite3.Error, LaterFormat) as error:
            raise self._failure(error) from error

    def _change(self, work: Callable[[sqlite3.Connection], object]) -> None:
        """Do the work of a removal. An index that has no room to follow is emptied, and rebuilt on its next use."""
        try:
            self._use(self._writes, work)
        except StoreError as error:
            if not (error.__cause__ and lacks_room(error.__cause__)):
                raise
            try:
                with closing(sqlite3.connect(IN_MEMORY)) as db:
                    db.executescript(log_index.SCHEMA)
                    work(db)
                self._writes.empty()
            except OSError as cause:
                raise self._failure(cause) from cause

    def _reconcile(self, db: sqlite3.Connection) -> None:
        """Bring the index into line with the logs. An empty index is thereby rebuilt."""
        indexed = log_index.indexed_sizes(db)
        actual = {folder: self._log(folder).size() for folder in self._folder_names()}
        stale = [folder for folder in indexed.keys() | actual.keys() if indexed.get(folder, 0) != actual.get(folder, 0)]
        if stale:
            with writing(db):
                for folder in stale:
                    self._catch_up(db, folder)

    def _catch_up(self, db: sqlite3.Connection, folder: str) -> None:
        """Index a log again if it has another size than the index knows, as after a crash."""
        log = self._log(folder)
        if log.size() != log_index.indexed_size(db, folder):
            self._index_again(db, folder, log.lines())

    def _log(self, folder: str) -> ConversationLog:
        return ConversationLog(f"{self._folders}/{folder}", folder)

    def _damage(self, folder: str, key: str, is_original: bool, what: str) -> Damage:
        return Damage(key, is_original, f"the store at {self._root} is damaged: conversations/{folder}/{what}")

    def _folder_names(self) -> set[str]:
        with os.scandir(self._folders) as entries:
            names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        return set(filter(FOLDER_NAME.fullmatch, names))

    def _failure(self, cause: object) -> StoreError:
        return failure(f"the store at {self._root}", cause)
