"""Connections to PostgreSQL that outlast a restart, and the tables that they find there."""

import logging
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from .._core.checks import without_password
from .._core.errors import InvalidInput, StoreError
from .base import failure

T = TypeVar("T")
Connection = psycopg.Connection[Any]

# The version is how many of these have run. Add to the end, and never change one that has been released.
MIGRATIONS = (
    """
    CREATE TABLE ctxfold_version (version integer NOT NULL);
    INSERT INTO ctxfold_version VALUES (0);
    CREATE TABLE ctxfold_conversations (
        id uuid PRIMARY KEY, scope_name bytea NOT NULL, name bytea NOT NULL, used double precision NOT NULL
    );
    CREATE TABLE ctxfold_entries (
        conversation uuid REFERENCES ctxfold_conversations ON DELETE CASCADE, key bytea, scope uuid NOT NULL,
        is_original boolean NOT NULL, indexed boolean NOT NULL DEFAULT false, data bytea NOT NULL,
        PRIMARY KEY (conversation, key)
    );
    CREATE INDEX ON ctxfold_entries (scope, key);
    CREATE TABLE ctxfold_passages (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, conversation uuid NOT NULL, key bytea NOT NULL,
        scope uuid NOT NULL, line integer NOT NULL, data bytea NOT NULL, terms tsvector NOT NULL,
        FOREIGN KEY (conversation, key) REFERENCES ctxfold_entries ON DELETE CASCADE
    );
    CREATE INDEX ON ctxfold_passages (conversation, key);
    CREATE INDEX ON ctxfold_passages (scope);
    CREATE INDEX ON ctxfold_passages USING gin (terms);
    """,
    # The next search indexes each original again, with its escapes read.
    """
    UPDATE ctxfold_entries SET indexed = false WHERE indexed;
    DELETE FROM ctxfold_passages;
    """,
    # Entries and passages get a hash. Earlier entries get none, since they may be damaged already.
    """
    ALTER TABLE ctxfold_entries ADD hash bytea, ADD damaged boolean NOT NULL DEFAULT false;
    CREATE INDEX ON ctxfold_entries (conversation) WHERE damaged;
    CREATE INDEX ON ctxfold_entries (scope) WHERE damaged;
    UPDATE ctxfold_entries SET indexed = false WHERE indexed;
    DELETE FROM ctxfold_passages;
    ALTER TABLE ctxfold_passages ADD hash bytea;
    """,
)
_MIGRATING = int.from_bytes(b"ctxfold")  # An advisory lock's number.
_CONNECTIONS, _WAIT = 10, 3  # A process's most connections, and the seconds to wait for one of them.
# Left alone, libpq waits minutes for a host that has gone silent. The URL can set others.
_DEFAULTS = {"connect_timeout": 2, "tcp_user_timeout": 3000, "keepalives_idle": 2, "keepalives_interval": 1}

# The pool warns of faults that are raised here anyway. With no handler, Python would print those among a proxy's log.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


class Database:
    """Connects on first use, so that a process can start while the database is down."""

    def __init__(self, url: str) -> None:
        self.name = without_password(url)
        try:
            self._options: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url), "autocommit": True}
        except (psycopg.Error, UnicodeError):  # The error's own message quotes the URL.
            raise InvalidInput(f"store: cannot read {self.name}; check its parameters and percent-encoding") from None
        self._lock = threading.Lock()
        self._pools: dict[int, ConnectionPool[Connection]] = {}  # By process, since a fork cannot use its parent's.
        weakref.finalize(self, _close, self._pools)

    def use(self, work: Callable[[Connection], T]) -> T:
        """Do some work, which must be safe to repeat."""
        try:
            pool = self._pool()
            # Trying again saves a round trip on every call to check the connection.
            with suppress(psycopg.OperationalError):
                return self._attempt(pool, work)
            return self._attempt(self._pool(), work)
        except psycopg.Error as error:
            raise self.failure(error) from error

    def failure(self, cause: object) -> StoreError:
        """An error that names the store."""
        return failure(f"the store at {self.name}", cause)

    def _attempt(self, pool: ConnectionPool[Connection], work: Callable[[Connection], T]) -> T:
        try:
            with pool.connection() as db:
                with suppress(psycopg.errors.SerializationFailure):
                    return work(db)
                # The database's default level is stricter, so the loser of a race failed where it should wait.
                with db.transaction():
                    return work(db)
        except psycopg.OperationalError:
            # The pool's other connections are likely dead too, and it would still back off once the database is up.
            with self._lock:
                if self._pools.get(os.getpid()) is pool:
                    _close(self._pools)
            raise

    def _pool(self) -> ConnectionPool[Connection]:
        if pool := self._pools.get(os.getpid()):
            return pool
        # Unlike a pool, a direct connection says why it fails. No lock is held, so callers fail side by side.
        with psycopg.connect(**self._options) as db:
            _configure(db)
            self._migrate(db)
        with self._lock:
            if os.getpid() not in self._pools:
                self._pools[os.getpid()] = ConnectionPool(
                    kwargs=self._options,
                    configure=_configure,
                    min_size=1,
                    max_size=_CONNECTIONS,
                    timeout=_WAIT,
                    open=True,
                )
            return self._pools[os.getpid()]

    def _migrate(self, db: Connection) -> None:
        with db.transaction():
            db.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATING])
            version = 0
            if db.execute("SELECT WHERE to_regclass('ctxfold_version') IS NOT NULL").rowcount:
                [(version,)] = db.execute("SELECT coalesce(max(version), 0) FROM ctxfold_version")
            if version > len(MIGRATIONS):
                raise self.failure(f"it has format version {version}; upgrade ctxfold to read it")
            for migration in MIGRATIONS[version:]:
                db.execute(migration)
                db.execute("UPDATE ctxfold_version SET version = version + 1")


def _configure(db: Connection) -> None:
    """Nothing is set on the server, since behind a pooler the next statement can go to another session."""
    db.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    # A prepared statement belongs to a session too. A pooler shows itself by giving its clients ids of its own.
    if db.execute("SELECT pg_backend_pid()").fetchone() != (db.info.backend_pid,):
        db.prepare_threshold = None


def _close(pools: dict[int, ConnectionPool[Connection]]) -> None:
    if pool := pools.pop(os.getpid(), None):
        with suppress(RuntimeError):  # Garbage can be collected in one of the pool's threads, which cannot join itself.
            pool.close(timeout=0)
