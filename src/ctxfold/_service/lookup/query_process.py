"""The program that runs one SQL statement, with only the standard library. `query.py` starts it.

A statement gets a process of its own because SQLite can limit memory only for a whole process, and cannot be
interrupted inside a function, such as `instr` on two long texts.

The job comes on standard input. The output is an `error`, or the `lines` of CSV and whether they are `whole`.
"""

import json
import os
import re
import sqlite3
import sys
import threading
from typing import Any

OUT_OF_TIME = 3  # An exit status.
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
_UNSAFE_FUNCTIONS = ("load_extension", "fts3_tokenizer")
_ONLY_SELECT = "only one SELECT statement can be run"


def _loaded(job: dict[str, Any]) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.text_factory = lambda data: data.decode(errors="replace")
    db.execute("PRAGMA temp_store = MEMORY")  # A large sort would otherwise go to a file.
    db.execute(f"CREATE TABLE result ({', '.join(job['definitions'])})")
    columns = job.pop("columns")
    db.execute("BEGIN")
    db.executemany(f"INSERT INTO result VALUES ({', '.join('?' * len(columns))})", zip(*columns, strict=True))
    db.execute("COMMIT")
    return db


def _confine(db: sqlite3.Connection, memory: int) -> None:
    # The first use of such a function declares a table, which the authorizer would take for a write.
    db.execute("SELECT * FROM json_each('[]'), json_tree('[]'), pragma_table_info('result')").fetchall()
    [(table_size,)] = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    db.execute(f"PRAGMA hard_heap_limit = {2 * table_size + memory}")
    db.execute("PRAGMA query_only = ON")
    db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    db.set_authorizer(_authorize)


def _authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
    if action == sqlite3.SQLITE_FUNCTION:
        is_allowed = second not in _UNSAFE_FUNCTIONS
    elif action == sqlite3.SQLITE_PRAGMA:
        is_allowed = str(first).lower() == "table_info"
    else:
        is_allowed = action in _READING
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def _answer(db: sqlite3.Connection, sql: str, characters: int) -> dict[str, Any]:
    cursor = db.execute(sql)
    if cursor.description is None:
        return {"error": _ONLY_SELECT}
    lines = [",".join(_cell(column[0]) for column in cursor.description)]
    for row in cursor:
        line = ",".join(_cell(value[:characters] if isinstance(value, str | bytes) else value) for value in row)
        lines.append(line[:characters])
        characters -= len(line) + 1
        if characters < 0:
            return {"lines": lines, "whole": False}
    return {"lines": lines, "whole": True}


def _cell(value: object) -> str:
    """A value as in CSV. NULL is nothing, and an empty text is two quotation marks."""
    if value is None:
        return ""
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    if isinstance(value, float):
        return f"{value:.15g}"  # As SQLite prints it. More digits would show the rounding errors of a sum.
    text = str(value)
    if not text or re.search('[",\r\n]', text):
        return '"' + text.replace('"', '""') + '"'
    return text


def _main() -> None:
    job = json.load(sys.stdin.buffer)
    try:
        db = _loaded(job)
        _confine(db, job["memory"])
        # The limit is kept here, so that it holds even if the process that asked is killed.
        timer = threading.Timer(job["seconds"], os._exit, [OUT_OF_TIME])
        timer.daemon = True
        timer.start()
        answer = _answer(db, job["sql"], job["characters"])
        timer.cancel()
    except MemoryError:
        answer = {"error": f"the statement needs more than {job['memory'] // 1_000_000} MB of memory"}
    except (sqlite3.Error, ValueError) as error:
        is_refused = re.match("not authorized$|authorization denied|You can only execute one", str(error))
        answer = {"error": _ONLY_SELECT if is_refused else str(error)}
    sys.stdout.write(json.dumps(answer))


if __name__ == "__main__":
    _main()
