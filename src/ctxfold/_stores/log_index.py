"""The folder store's index.sqlite, which says where in the logs each record and original is.

`logs` has how many bytes of each conversation's log are indexed, and `lines` has a row for each line among them.
`damage` has the lines and the originals that were found damaged. They have no row in `lines`.
"""

import re
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .._core.data import dumps
from .._core.owner import Owner
from .log import Line, folder_name
from .sqlite import IndexDamaged, typed

SCHEMA = """
CREATE TABLE IF NOT EXISTS logs (folder PRIMARY KEY, size) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS lines (
    scope, key, conversation, folder, start, size, is_original, PRIMARY KEY (scope, key, conversation)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lines_by_folder ON lines (folder);
CREATE TABLE IF NOT EXISTS damage (
    folder, start, scope, conversation, key, is_original, what, PRIMARY KEY (folder, start)
) WITHOUT ROWID;
"""
FOLDER_NAME = re.compile("[0-9a-f]{32}")
_PLACE = "lines.key, folder, start, size"
_LINES_OF_LOG = "lines INDEXED BY lines_by_folder WHERE lines.folder = logs.folder AND scope = :scope"
_CONVERSATION_OF_LOG = f"SELECT conversation FROM {_LINES_OF_LOG} LIMIT 1"


class LinePlace(NamedTuple):
    """Where the line with a key is: in which folder's log, and at which bytes."""

    key: str
    folder: str
    start: int
    size: int


def places(db: sqlite3.Connection, owner: Owner, keys: Sequence[str]) -> list[LinePlace]:
    """Where each of these refs and keys is, if it is taken."""
    query = f"SELECT {_PLACE} FROM {_lines_with_keys(owner)}"
    return _places(db.execute(query, {**owner._asdict(), "keys": dumps(keys)}), _among(keys))


def records(db: sqlite3.Connection, owner: Owner, keys: Sequence[str]) -> list[LinePlace]:
    """Where the records under these keys are, in the keys' order. One copy of each is enough."""
    query = f"SELECT {_PLACE} FROM {_lines_with_keys(owner)} AND NOT is_original"
    rows = db.execute(query, {**owner._asdict(), "keys": dumps(keys)})
    return list({place.key: place for place in _places(rows, _among(keys))}.values())


def records_with_damage(db: sqlite3.Connection, owner: Owner, keys: Sequence[str]) -> list[tuple[LinePlace, int]]:
    """Where the records are, each with how much damage its folder has."""
    count = "SELECT count(*) FROM damage WHERE damage.folder = lines.folder"
    query = f"SELECT {_PLACE}, ({count}) FROM {_lines_with_keys(owner)} AND NOT is_original"
    rows = db.execute(query, {**owner._asdict(), "keys": dumps(keys)}).fetchall()
    found = _places((row[:-1] for row in rows), _among(keys))
    return list(zip(found, (row[-1] for row in rows), strict=True))


def records_starting(db: sqlite3.Connection, owner: Owner, prefix: str) -> list[LinePlace]:
    """Where the records are whose keys start this way."""
    query = f"SELECT {_PLACE} FROM {_all_lines(owner)} AND NOT is_original AND key BETWEEN :first AND :last"
    values = {**owner._asdict(), "folder": folder_name(owner), "first": prefix, "last": prefix + "~"}
    return _places(db.execute(query, values), lambda key: key.startswith(prefix))


def copies(db: sqlite3.Connection, owner: Owner, ref: str) -> list[LinePlace]:
    """Where the line of each copy of an original is."""
    query = f"SELECT {_PLACE} FROM {_lines_with_keys(owner)} AND is_original"
    return _places(db.execute(query, {**owner._asdict(), "keys": dumps([ref])}), _among([ref]))


def originals(db: sqlite3.Connection, owner: Owner) -> list[tuple[str, str]]:
    """The conversation and ref of each original."""
    query = f"SELECT conversation, key FROM {_all_lines(owner)} AND is_original"
    return typed(db.execute(query, {**owner._asdict(), "folder": folder_name(owner)}), str, str)


def owners(db: sqlite3.Connection) -> list[Owner]:
    """Every conversation in every scope."""
    query = "SELECT scope, conversation FROM lines UNION SELECT scope, conversation FROM damage WHERE scope NOT NULL"
    return [Owner(*row) for row in typed(db.execute(query), str, str)]


def sizes_in(db: sqlite3.Connection, scope: str) -> dict[str, int]:
    """How many bytes are indexed of each conversation of a scope."""
    rows = db.execute(f"SELECT ({_CONVERSATION_OF_LOG}), size FROM logs", {"scope": scope})
    return {name: size for name, size in rows if name}


def newest(db: sqlite3.Connection, scope: str, kinds: Sequence[str]) -> dict[str, Sequence[str]]:
    """For each conversation of a scope, the greatest name among its records of each kind."""
    columns, values = [_CONVERSATION_OF_LOG], {"scope": scope}
    for number, kind in enumerate(kinds):
        which = f"key BETWEEN :kind{number} AND :kind{number} || '~'"
        columns.append(f"SELECT ifnull(substr(max(key), {len(kind) + 1}), '') FROM {_LINES_OF_LOG} AND {which}")
        values[f"kind{number}"] = kind
    rows = db.execute(f"SELECT ({'), ('.join(columns)}) FROM logs", values)
    return {row[0]: row[1:] for row in rows if row[0]}


def damage(db: sqlite3.Connection, owner: Owner) -> list[tuple[str, str, int, str]]:
    """For each piece of damage: its folder, its key, whether it is an original, and what is wrong."""
    which = "folder = :folder"
    if owner.conversation is None:
        which = "scope = :scope OR EXISTS (SELECT 1 FROM lines INDEXED BY lines_by_folder "
        which += "WHERE lines.folder = damage.folder AND lines.scope = :scope)"
    query = f"SELECT folder, key, is_original, what FROM damage WHERE {which}"
    return typed(db.execute(query, {"scope": owner.scope, "folder": folder_name(owner)}), str, str, int, str)


def indexed_sizes(db: sqlite3.Connection) -> dict[str, int]:
    """How many bytes of each folder's log are indexed."""
    sizes = dict(typed(db.execute("SELECT folder, size FROM logs"), str, int))
    if not all(map(FOLDER_NAME.fullmatch, sizes)):
        raise IndexDamaged
    return sizes


def indexed_size(db: sqlite3.Connection, folder: str) -> int:
    """How many bytes of one folder's log are indexed."""
    sizes = typed(db.execute("SELECT size FROM logs WHERE folder = ?", (folder,)), int)
    return max([0, *(size for (size,) in sizes)])


def set_indexed_size(db: sqlite3.Connection, folder: str, size: int) -> None:
    """Note how far a folder's log is indexed."""
    db.execute("REPLACE INTO logs VALUES (?, ?)", (folder, size))


def add(db: sqlite3.Connection, folder: str, line: Line) -> None:
    """Index a line, in place of any earlier one with its key, and of the damage that it heals."""
    scope, conversation = line.owner or (None, None)
    if line.fault:
        row = folder, line.start, scope, conversation, line.key, line.is_original, line.fault
        db.execute("REPLACE INTO damage VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        return
    values = scope, line.key, conversation, folder, line.start, line.size, line.is_original
    db.execute("REPLACE INTO lines VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    db.execute("DELETE FROM damage WHERE folder = ? AND key = ?", (folder, line.key))


def agrees(db: sqlite3.Connection, folder: str, lines: Sequence[Line]) -> bool:
    """Whether the index has exactly these lines of a folder, by every way in which it is asked."""
    faults = set(db.execute("SELECT start, key, what FROM damage WHERE folder = ?", (folder,)))
    if faults != {(line.start, line.key, line.fault) for line in lines if line.fault}:
        return False
    sound = [line for line in lines if not line.fault]
    listed = set(db.execute("SELECT scope, conversation, key, is_original FROM lines WHERE folder = ?", (folder,)))
    if listed != {(*line.owner, line.key, line.is_original) for line in sound if line.owner}:
        return False
    if not sound or sound[0].owner is None:
        return True
    found = places(db, sound[0].owner, [line.key for line in sound])
    return found == [LinePlace(line.key, folder, line.start, line.size) for line in sound]


def remove(db: sqlite3.Connection, folder: str) -> None:
    """Forget a folder's log."""
    for table in ("lines", "damage", "logs"):
        db.execute(f"DELETE FROM {table} WHERE folder = ?", (folder,))


def _among(keys: Sequence[str]) -> Callable[[str], bool]:
    return set(keys).__contains__


def _places(rows: Iterable[tuple[object, ...]], was_asked_for: Callable[[str], bool]) -> list[LinePlace]:
    found = [LinePlace(*row) for row in typed(rows, str, str, int, int)]
    # SQLite trusts the order of its keys. Once damage has broken that, it can answer with a neighbouring row.
    if not all(was_asked_for(place.key) for place in found):
        raise IndexDamaged
    if not all(FOLDER_NAME.fullmatch(place.folder) and place.start >= 0 and place.size > 0 for place in found):
        raise IndexDamaged
    return found


def _lines_with_keys(owner: Owner) -> str:
    """SQL for the owner's lines under the JSON list `:keys`. CROSS JOIN makes SQLite go by that list, in order."""
    in_scope = "json_each(:keys) AS wanted CROSS JOIN lines ON lines.key = wanted.value WHERE scope = :scope"
    if owner.conversation is None:
        return in_scope
    return f"{in_scope} AND conversation = :conversation"


def _all_lines(owner: Owner) -> str:
    """SQL for all of the owner's lines."""
    if owner.conversation is None:
        return "lines WHERE scope = :scope"
    # Left to itself SQLite may go by the primary key, and so through every conversation in the scope.
    return "lines INDEXED BY lines_by_folder WHERE folder = :folder AND scope = :scope"
