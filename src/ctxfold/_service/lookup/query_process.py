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
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

OUT_OF_TIME = 3  # An exit status.
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
_UNSAFE_FUNCTIONS = ("load_extension", "fts3_tokenizer")
_LEADING_NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_ONLY_SELECT = "only one SELECT statement can be run"


class _ExactSum:
    """SUM in decimal digits. SQLite's own is binary, and gives 9332.13999999999 for a column of prices."""

    def __init__(self) -> None:
        self._total: int | Decimal | None = None

    def step(self, value: Any) -> None:
        if isinstance(value, str | bytes):  # As in SQLite, a text counts as the number that it starts with.
            start = _LEADING_NUMBER.match(value if isinstance(value, str) else value.decode(errors="replace"))
            value = float(start[0]) if start else 0.0
        if value is not None:
            addend = Decimal(repr(value)) if isinstance(value, float) else value
            self._total = addend if self._total is None else self._total + addend

    def finalize(self) -> Any:
        return float(self._total) if isinstance(self._total, Decimal) else self._total


def _loaded(job: dict[str, Any]) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.text_factory = lambda data: data.decode(errors="replace")
    db.execute("PRAGMA temp_store = MEMORY")  # A large sort would otherwise go to a file.
    db.execute(f"CREATE TABLE result ({', '.join(job['definitions'])})")
    has_decimals = any(definition.endswith("REAL") for definition in job["definitions"])
    if has_decimals and not re.search(r"(?i)\bover\b", job["sql"]):  # An aggregate cannot serve in a window.
        db.create_aggregate("sum", 1, _ExactSum)
    if not job["sql"].isascii():
        _know_all_letters(db)
    columns = job.pop("columns")
    db.execute("BEGIN")
    db.executemany(f"INSERT INTO result VALUES ({', '.join('?' * len(columns))})", zip(*columns, strict=True))
    db.execute("COMMIT")
    return db


def _know_all_letters(db: sqlite3.Connection) -> None:
    """Make LOWER, UPPER and LIKE work beyond A to Z. SQLite's own find no Łódź for łódź."""
    plain = sqlite3.connect(":memory:")

    def in_case(change: Callable[[str], str], name: str, *values: Any) -> Any:
        given = [change(value) if isinstance(value, str) else value for value in values]
        return plain.execute(f"SELECT {name}({', '.join('?' * len(given))})", given).fetchone()[0]

    for name, arguments in (("lower", 1), ("upper", 1), ("like", 2), ("like", 3)):
        change = str.upper if name == "upper" else str.lower
        db.create_function(name, arguments, partial(in_case, change, name), deterministic=True)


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


def _answer(db: sqlite3.Connection, job: dict[str, Any]) -> dict[str, Any]:
    sql, characters = job["sql"], job["characters"]
    if job["strict_sql"] != sql:  # The statement as given is the one to run, since it names the answer's columns.
        try:
            db.execute(f"EXPLAIN {job['strict_sql']}")
        except sqlite3.OperationalError as error:
            if str(error).startswith("no such column"):
                return {"error": f"{error} (double quotes are for names, and single quotes for texts)"}
    cursor = db.execute(sql)
    if cursor.description is None:
        return {"error": _ONLY_SELECT}
    lines = [",".join(_cell(column[0]) for column in cursor.description)]
    by_column = {name: {float(text): text for text in texts} for name, texts in job["spellings"].items()}
    of_any = {number: text for spellings in by_column.values() for number, text in spellings.items()}
    written = [by_column.get(column[0], of_any) for column in cursor.description]
    for row in cursor:
        values = [
            spellings.get(value, value) if isinstance(value, float) else value
            for value, spellings in zip(row, written, strict=True)
        ]
        line = ",".join(_cell(value[:characters] if isinstance(value, str | bytes) else value) for value in values)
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
        answer = _answer(db, job)
        timer.cancel()
    except MemoryError:
        answer = {"error": f"the statement needs more than {job['memory'] // 1_000_000} MB of memory"}
    except (sqlite3.Error, ValueError) as error:
        is_refused = re.match("not authorized$|authorization denied|You can only execute one", str(error))
        answer = {"error": _ONLY_SELECT if is_refused else str(error)}
    sys.stdout.write(json.dumps(answer))


if __name__ == "__main__":
    _main()
