"""Connections to SQLite: to a file that is derived from other data, and to a database that only this process has."""

import errno
import os
import sqlite3
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from .base import failure

T = TypeVar("T")
TEMPORARY_FILE, IN_MEMORY = "", ":memory:"
"""The names of private databases. SQLite makes a temporary file once its cache is full, and unlinks it at once."""
_WAIT = 60  # Seconds for another process to finish its write.
_CREATING = threading.Lock()
_REPAIRS = 2  # Two processes can find the same damage, and the second then empties what the first is filling.
# A changed byte can give nearly any error, such as "no such table" or "readonly database", apart from these.
_NOT_DAMAGE = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_PERM,
)


class IndexDamaged(sqlite3.DatabaseError):
    """SQLite has noticed nothing, but what it gave cannot be right."""

    def __init__(self) -> None:
        super().__init__("an index is damaged, and could not be rebuilt")


def typed(rows: Iterable[tuple[Any, ...]], *types: type) -> list[Any]:
    """The rows, whose columns must have these types."""
    found = list(rows)
    if any(tuple(map(type, row)) != types for row in found):
        raise IndexDamaged
    return found


@contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    """A transaction that has the write lock from its start."""
    with db:
        if not db.in_transaction:
            db.execute("BEGIN IMMEDIATE")
        yield


class IndexFile:
    """A SQLite file that holds nothing of its own, so it is made afresh when it is deleted or damaged."""

    def __init__(self, path: Path, schema: str, on_open: Callable[[sqlite3.Connection], None]) -> None:
        self._path, self._schema, self._on_open = str(path), schema, on_open
        self._db: sqlite3.Connection | None = None
        self._pid = 0
        self._inode: int | None = None
        """The file's inode, once the connection to it is ready."""
        self._modified = 0
        self.lock = threading.RLock()

    def use(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do some work, which must be safe to repeat."""
        with self.lock:
            for _ in range(_REPAIRS):
                try:
                    return work(self._connection())
                except (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError) as error:
                    if not _is_damage(error):
                        raise
                    self.empty()
            return work(self._connection())

    def empty(self) -> None:
        """Start again. The file stays: Windows cannot delete one that is open, and other processes lock this one."""
        with self.lock:
            if self._db:
                # The lock waits for those who are using the file, unless the file is too damaged to be in use.
                with suppress(sqlite3.Error, UnicodeDecodeError, MemoryError):
                    self._db.execute("BEGIN EXCLUSIVE")
            try:
                with suppress(FileNotFoundError):
                    os.truncate(self._path, 0)
            finally:
                self._disconnect()

    def _connection(self) -> sqlite3.Connection:
        # A connection outlives neither its file nor a fork. Closing any handle on the file would drop SQLite's
        # locks, so it is only created here, never opened again, and no other thread connects meanwhile.
        with _CREATING:
            try:
                status = os.stat(self._path)
            except FileNotFoundError:
                Path(self._path).touch(0o600)
                status = os.stat(self._path)
        if self._db is None or (self._pid, self._inode) != (os.getpid(), status.st_ino) or not status.st_size:
            return self._connect(status)
        if status.st_mtime_ns != self._modified:
            # SQLite trusts its cached pages while a counter in the file is the same, and emptying resets that counter.
            self._db.execute("PRAGMA shrink_memory")
            self._modified = status.st_mtime_ns
        return self._db

    def _connect(self, status: os.stat_result) -> sqlite3.Connection:
        self._disconnect()
        db = self._db = sqlite3.connect(self._path, timeout=_WAIT, check_same_thread=False)
        self._pid = os.getpid()
        weakref.finalize(self, db.close)
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA cell_size_check = ON;")
        # New tables are filled in the transaction that makes them, so that no other process takes them for complete.
        with db:
            db.executescript(self._schema if status.st_size else f"BEGIN IMMEDIATE; {self._schema}")
            self._on_open(db)
        self._inode = status.st_ino
        return db

    def _disconnect(self) -> None:
        if self._db and self._pid == os.getpid():
            self._db.close()
        self._db = self._inode = None


class PrivateDatabase:
    """A database that ends with this object. It is made on first use, and its owner does the locking."""

    def __init__(self, name: str, schema: str) -> None:
        self._name, self._schema = name, schema
        self._db: sqlite3.Connection | None = None
        self._close: Callable[[], object] = lambda: None

    @property
    def exists(self) -> bool:
        """Whether the database has been used."""
        return self._db is not None

    @contextmanager
    def connected(self) -> Iterator[sqlite3.Connection]:
        """The connection. Any error of SQLite's in the block becomes a `StoreError`."""
        with _raising_store_errors():
            yield self._db if self._db and self in _unshared else self.renew()

    def renew(self) -> sqlite3.Connection:
        """Go on in a copy, and close the earlier file. Its journal, and pages that were never rewritten, go with it."""
        with _raising_store_errors(), ExitStack() as on_failure:
            db = on_failure.enter_context(closing(sqlite3.connect(self._name, check_same_thread=False)))
            if self._db:
                self._db.backup(db)
            else:
                db.executescript(self._schema)
            on_failure.pop_all()
        self._close()
        self._db, self._close = db, weakref.finalize(self, db.close)
        _unshared.add(self)
        return db


# After a fork, parent and child have one file open. So neither writes to that file again, and each goes on in a copy.
_unshared: weakref.WeakSet[PrivateDatabase] = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_parent=_unshared.clear, after_in_child=_unshared.clear)


@contextmanager
def _raising_store_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise failure("the store's temporary database", error) from error


def lacks_room(error: BaseException) -> bool:
    """Whether an error may be due to a full disk or a quota. SQLite reports some of those as errors of I/O."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)


def _is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)
    if code & 0xFF == sqlite3.SQLITE_READONLY:  # With a longer code, the cause is outside the file.
        return code == sqlite3.SQLITE_READONLY
    return code & 0xFF not in _NOT_DAMAGE
