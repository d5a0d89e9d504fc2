"""The search index of every store but PostgreSQL, in SQLite.

Indexing waits until someone searches, so that compacting never pays for it. `indexed` lists the originals that are in
the index, `passages` holds their text, `checks` has a checksum of each passage, and `terms` is the full-text index of
that text. `terms` is contentless, which means that it keeps no copy of what it was given. `caught_up` has the size
that a conversation had when all of it was indexed.
"""

import sqlite3
import threading
import weakref
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from secrets import token_hex
from typing import Any
from zlib import crc32

from .._core.data import dumps
from .._core.owner import Owner
from .._core.report import Hit
from .base import Storage, Subset, to_bytes, to_text
from .search import FoundPassage, candidate_limit, is_prefix, passages, ranked, sought, spaced
from .sqlite import IndexDamaged, PrivateDatabase, typed

_TERMS = """fts5(words, content='', tokenize="porter unicode61 tokenchars '_'")"""
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS indexed (scope, conversation, ref, PRIMARY KEY (scope, conversation, ref)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, scope, conversation, ref, line, text);
CREATE INDEX IF NOT EXISTS passages_by_conversation ON passages (conversation, scope);
CREATE TABLE IF NOT EXISTS checks (id INTEGER PRIMARY KEY, checksum);
CREATE TABLE IF NOT EXISTS caught_up (scope, conversation, size, PRIMARY KEY (scope, conversation)) WITHOUT ROWID;
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING {_TERMS};
"""
_CANDIDATES = """
SELECT conversation, ref, line, text, bm25(terms), (SELECT checksum FROM checks WHERE checks.id = passages.id)
FROM terms CROSS JOIN passages ON id = terms.rowid
WHERE terms MATCH :words AND scope = :scope AND conversation = coalesce(:conversation, conversation)
    AND (:among IS NULL OR ref IN (SELECT value FROM json_each(:among)))
    AND (:within IS NULL OR conversation IN (SELECT value FROM json_each(:within)))
ORDER BY rank LIMIT :limit
"""
_ADD_WORDS = "INSERT INTO terms (rowid, words) VALUES (?, ?)"
# A contentless table must be told which words a row had. So `spaced` has to give what it gave when the row was added,
# and a release that changes it must start the index afresh.
_REMOVE_WORDS = "INSERT INTO terms (terms, rowid, words) VALUES ('delete', ?, ?)"
_OF_CONVERSATION = "scope = ? AND conversation = ?"
_VACUUM_DUE = 1
_VERSION = 3  # Of what is indexed, kept as the file's `application_id`, which the first release left at 0.


class PrivateIndex:
    """The index of a store that keeps none itself, for as long as this process. Threads can share it."""

    def __init__(self, store: Storage, database_name: str) -> None:
        # The store owns its index, and a circle of references would keep both of them open until a collection.
        self._store: Storage = weakref.proxy(store)
        self._database, self._lock = PrivateDatabase(database_name, SCHEMA), threading.Lock()

    def search(self, owner: Owner, query: str, limit: int, among: Subset, within: Subset) -> list[Hit]:
        """The best matches among the store's originals."""
        with self._lock, self._database.connected() as db:
            catch_up(db, self._store, owner)
            return search(db, owner, query, limit, among, within)

    def erase(self, conversations: Collection[Owner]) -> None:
        """Take conversations out of the index and out of its bytes."""
        with self._lock:
            if self._database.exists:
                with self._database.connected() as db:
                    was_indexed = erase(db, conversations)
                if was_indexed:
                    self._database.renew()


def empty_if_outdated(db: sqlite3.Connection) -> None:
    """Start an index afresh if a release made it that read the originals differently."""
    if db.execute("PRAGMA application_id").fetchone() == (_VERSION,):
        return
    with db:
        db.execute("DELETE FROM caught_up")
        if db.execute("DELETE FROM indexed").rowcount:
            db.execute("DELETE FROM passages")
            db.execute("DELETE FROM checks")
            db.execute("INSERT INTO terms (terms) VALUES ('delete-all')")
            db.execute(f"PRAGMA user_version = {_VACUUM_DUE}")
        db.execute(f"PRAGMA application_id = {_VERSION}")


def search(db: sqlite3.Connection, owner: Owner, query: str, limit: int, among: Subset, within: Subset) -> list[Hit]:
    """The best matches among the originals that the index has caught up with."""
    phrases = []
    for word in sought(query):
        if is_prefix(word):
            phrases.append(f'"{word}"*')
        else:
            phrases.append(f'"{word}"')
    if not phrases:
        return []
    values = {**owner._asdict(), "words": " OR ".join(phrases), "limit": candidate_limit(limit)}
    for name, names in (("among", among), ("within", within)):
        values[name] = None if names is None else dumps(list(names))
    candidates = []
    for *row, checksum in typed(db.execute(_CANDIDATES, values), str, str, int, bytes, float, int):
        candidate = FoundPassage(*row)
        if checksum != _checksum(owner.scope, *row[:-1]) or not candidate.weight:
            raise IndexDamaged
        candidates.append(candidate)
    return ranked(candidates, query, limit)


def catch_up_with(db: sqlite3.Connection, store: Storage, scope: str, sizes: Mapping[str, int]) -> None:
    """Catch up with those of some conversations whose size has changed since the last time."""
    known = dict(db.execute("SELECT conversation, size FROM caught_up WHERE scope = ?", (scope,)))
    for conversation, size in sizes.items():
        if known.get(conversation, 0) != size:
            catch_up(db, store, Owner(scope, conversation))
            with db:
                db.execute("REPLACE INTO caught_up VALUES (?, ?, ?)", (scope, conversation, size))


def catch_up(db: sqlite3.Connection, store: Storage, owner: Owner) -> None:
    """Make the index hold the owner's originals, and nothing else of the owner's."""
    # The index is read before the store, so that what another process adds to both meanwhile does not look collected.
    indexed = _indexed(db, owner)
    held = store.refs(owner)
    if collected := indexed.difference(held):
        erase(db, {Owner(owner.scope, conversation) for conversation, _ in collected})
        indexed = _indexed(db, owner)
    with db:
        for conversation, ref in held:
            if (conversation, ref) not in indexed:
                _add(db, store, Owner(owner.scope, conversation), ref)


def owners(db: sqlite3.Connection) -> set[Owner]:
    """The conversations that have something in the index."""
    rows = db.execute("SELECT scope, conversation FROM indexed UNION SELECT scope, conversation FROM caught_up")
    return {Owner(*row) for row in typed(rows, str, str)}


def remove(db: sqlite3.Connection, conversations: Iterable[Owner]) -> None:
    """Take conversations out of the index. No search finds them then, but their words linger until the next `erase`."""
    with db:
        _remove(db, conversations)


def erase(db: sqlite3.Connection, conversations: Iterable[Owner]) -> bool:
    """Take conversations out of the index and out of its bytes. Returns whether any was indexed.

    The rest is copied, but is not indexed again.
    """
    with db:
        was_indexed = _remove(db, conversations)
        if is_due := db.execute("PRAGMA user_version").fetchone() == (_VACUUM_DUE,):
            _drop_removed_words(db)
    # Even with `secure_delete`, a row that SQLite once moved to another page can have left a copy on the first. VACUUM
    # cannot be part of a transaction, so the file notes that one is due, and after a crash the next call does it.
    if is_due:
        db.execute("VACUUM")
        db.execute("PRAGMA user_version = 0")
    return was_indexed


def stems(texts: Iterable[str]) -> list[list[str]]:
    """The terms that SQLite makes of each text, so that another kind of index can match the same words."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE terms USING {_TERMS}")
        db.execute("CREATE VIRTUAL TABLE uses USING fts5vocab(terms, instance)")
        count = db.executemany(_ADD_WORDS, enumerate(texts)).rowcount
        found: list[list[str]] = [[] for _ in range(count)]
        # SQLite stems bytes, and can leave half of a character.
        db.text_factory = lambda data: data.decode(errors="replace")
        for number, terms in db.execute("SELECT doc, group_concat(term, ' ') FROM uses GROUP BY doc"):
            found[number] = (terms or "").split()
        return found


def _indexed(db: sqlite3.Connection, owner: Owner) -> set[tuple[str, str]]:
    if owner.conversation is None:
        return set(db.execute("SELECT conversation, ref FROM indexed WHERE scope = ?", (owner.scope,)))
    return set(db.execute(f"SELECT conversation, ref FROM indexed WHERE {_OF_CONVERSATION}", owner))


def _add(db: sqlite3.Connection, store: Storage, owner: Owner, ref: str) -> None:
    # The insert takes the write lock, and finds out whether another process got here first.
    if not db.execute("INSERT OR IGNORE INTO indexed VALUES (?, ?, ?)", (*owner, ref)).rowcount:
        return
    original = store.original(owner, ref)
    if original is None:  # Just collected. If the original is stored again, it must not count as indexed.
        db.execute(f"DELETE FROM indexed WHERE {_OF_CONVERSATION} AND ref = ?", (*owner, ref))
        return
    for line, text in passages(original):
        data = to_bytes(text)
        added = db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", (*owner, ref, line, data))
        db.execute("REPLACE INTO checks VALUES (?, ?)", (added.lastrowid, _checksum(*owner, ref, line, data)))
        db.execute(_ADD_WORDS, (added.lastrowid, spaced(text)))


def _checksum(*row: Any) -> int:
    """The checksum of a passage's scope, conversation, ref, line and text."""
    return crc32(row[-1], crc32(dumps(row[:-1]).encode()))


def _remove(db: sqlite3.Connection, conversations: Iterable[Owner]) -> bool:
    """Returns whether any of the conversations was in the index. If so, the file notes that its bytes have remnants."""
    removed = False
    for owner in conversations:
        removed |= bool(db.execute(f"DELETE FROM caught_up WHERE {_OF_CONVERSATION}", owner).rowcount)
        # The delete comes first because it takes the write lock, so that no other process removes the same words.
        if db.execute(f"DELETE FROM indexed WHERE {_OF_CONVERSATION}", owner).rowcount:
            rows = db.execute(f"SELECT id, text FROM passages WHERE {_OF_CONVERSATION}", owner)
            db.executemany(_REMOVE_WORDS, map(_with_words, rows))
            db.execute(f"DELETE FROM checks WHERE id IN (SELECT id FROM passages WHERE {_OF_CONVERSATION})", owner)
            db.execute(f"DELETE FROM passages WHERE {_OF_CONVERSATION}", owner)
            removed = True
    if removed:
        db.execute(f"PRAGMA user_version = {_VACUUM_DUE}")
    return removed


def _drop_removed_words(db: sqlite3.Connection) -> None:
    """Rid `terms` of the words of removed rows.

    FTS5 removes a row by adding a marker for each of its words, which spells the word out. 'optimize' usually drops
    the markers, but some versions of SQLite, such as 3.51, can keep them when little of the index is left. A random
    word that is removed last shows whether it did, and then `terms` is filled again from the passages that remain.
    """
    tracer = token_hex(16)
    # Only the middle is sought, since the index leaves out a start that another word shares, and stems the end.
    word = f"{token_hex(8)}{tracer}0"
    db.execute(_ADD_WORDS, (0, word))
    db.execute(_REMOVE_WORDS, (0, word))
    db.execute("INSERT INTO terms (terms) VALUES ('optimize')")
    if db.execute("SELECT 1 FROM terms_data WHERE instr(block, ?)", (tracer.encode(),)).fetchall():
        db.execute("INSERT INTO terms (terms) VALUES ('delete-all')")
        db.executemany(_ADD_WORDS, map(_with_words, db.execute("SELECT id, text FROM passages")))


def _with_words(passage: tuple[int, bytes]) -> tuple[int, str]:
    [(rowid, data)] = typed([passage], int, bytes)
    return rowid, spaced(to_text(data))
