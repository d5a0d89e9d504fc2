"""Codex's logs: a row for each Responses item, among many others.

The log of a forked session lacks the history that it inherits, and only names its parent's log.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..._core.data import Json
from ..._core.errors import InvalidInput
from ..._core.report import View
from ..._formats import named
from ..._formats.base import nested
from ..._meaning.speakers import typed
from ..._providers.prices import Tokens
from ..json_file import JsonFile, read
from ..log import Charge, Header, LogFolder, count_in, folder_from, text_in, time_of
from ..row_log import RowLog, now

_FOLDERS = ("sessions", "archived_sessions")
_BEFORE_SUMMARY = "Another language model started to solve this problem"


class CodexLog(RowLog):
    """A compaction is one row that holds the whole new history."""

    name = "codex"
    precedence = 1
    wire_format = "openai-responses"
    row_types = frozenset(
        ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "world_state", "token_usage_record")
    )

    @classmethod
    def claims(cls, source: JsonFile) -> bool:
        return any(row.get("type") in ("session_meta", "response_item") and "payload" in row for row in source.rows)

    @property
    def header(self) -> Header:
        meta = _meta(self.rows)
        spawn = nested(nested(nested(meta, "source"), "subagent"), "thread_spawn")
        started = time_of(meta.get("timestamp"))
        return Header(text_in(meta, "id"), text_in(meta, "cwd"), started, text_in(spawn, "parent_thread_id"))

    def sign_of_use(self, path: Path) -> str | None:
        """Codex holds a lock for each session that it has open."""
        import fcntl

        homes = (folder.parent for folder in path.parents if folder.name == "sessions")
        locks = (lock for home in homes for lock in home.glob("thread-writer-locks/*.lock"))
        id = self.header.id
        for lock in (lock for lock in locks if lock.stem == id):
            with suppress(OSError), lock.open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return "Codex has the session open"
        return None

    def charges(self) -> list[Charge]:
        return list(_charges_by_row(self.rows).values())

    def charges_of_whole(self) -> list[Charge | None]:
        rows = [*_inherited(self.rows, self.source.path), *self.rows]
        charges = _charges_by_row(rows)
        # A request's usage is recorded after its reply.
        following: dict[int, Charge | None] = {}
        charge = None
        for at in reversed(range(len(rows))):
            charge = charges.get(at, charge)
            following[id(rows[at].get("payload"))] = charge
        return [following.get(id(item)) for item in self._items(rows, whole=True)]

    def messages(self, whole: bool) -> Json:
        rows = self.rows
        if whole or not any(map(_replaces_history, rows)):
            rows = [*_inherited(rows, self.source.path), *rows]
        metas = (nested(row, "payload") for row in [*self.rows, *rows] if row.get("type") == "session_meta")
        instructions = next(filter(None, (nested(meta, "base_instructions").get("text") for meta in metas)), None)
        return {"instructions": instructions, "input": self._items(rows, whole)}

    def own_messages(self) -> list[Any]:
        return self._items(self.rows, whole=True)

    def on_any_branch(self) -> list[Any]:
        return [nested(row, "payload") for row in self.rows if row.get("type") == "response_item"]

    def _items(self, rows: list[Json], whole: bool) -> list[Any]:
        items: list[Any] = []
        for row in rows:
            kind, payload = row.get("type"), nested(row, "payload")
            if kind == "response_item" and payload.get("type") != "ghost_snapshot":
                items.append(payload)
            elif kind == "compacted" and not whole:
                # Early releases recorded only the summary, and kept the user's messages beside it.
                summary = self._summary(str(payload.get("message")))
                history = payload.get("replacement_history")
                items = list(history) if isinstance(history, list) else [*filter(self._is_turn, items), summary]
            elif payload.get("type") == "thread_rolled_back" and isinstance(undone := payload.get("num_turns"), int):
                turns = [at for at, item in enumerate(items) if self._is_turn(item)]
                items = items[: turns[-undone:][0]] if turns and undone > 0 else items
        return items

    def recording(self, view: View) -> list[Json]:
        history = [self._as_item(message) for message in view.messages]
        rows = [{"type": "compacted", "payload": {"message": "", "replacement_history": history}}]
        # Codex decides from the last count whether to compact, and the log's last count describes the old history.
        counts = (nested(row, "payload") for row in reversed(self.rows) if row.get("type") == "event_msg")
        if last := next(
            (payload for payload in counts if payload.get("type") == "token_count" and payload.get("info")), None
        ):
            info = nested(last, "info")
            usage = dict.fromkeys(nested(info, "last_token_usage"), 0) | {"total_tokens": view.report.tokens_after}
            rows.append({"type": "event_msg", "payload": {**last, "info": {**info, "last_token_usage": usage}}})
        first = next((row["ordinal"] + 1 for row in reversed(self.rows) if isinstance(row.get("ordinal"), int)), None)
        return [
            {"timestamp": now(), **({} if first is None else {"ordinal": first + n}), **row}
            for n, row in enumerate(rows)
        ]

    def relinked(self, rows: list[Json]) -> list[Json]:
        kept, gone, relinked = {id(row) for row in rows}, 0, []
        for row in self.rows:
            if id(row) not in kept:
                gone += 1
            else:
                moves = gone and isinstance(row.get("ordinal"), int)
                relinked.append({**row, "ordinal": row["ordinal"] - gone} if moves else row)
        return relinked

    def _summary(self, text: str) -> Json:
        """A summary under Codex's own opening. An item has no field to say that it is not the user's words."""
        if not text.startswith(_BEFORE_SUMMARY):
            text = f"{_BEFORE_SUMMARY} and wrote this summary:\n{text}"
        return named(self.wire_format).say("user", text)

    def _is_turn(self, item: Any) -> bool:
        if not isinstance(item, dict) or item.get("role") != "user":
            return False
        return any(map(typed, named(self.wire_format).read(item).parts))

    def _as_item(self, message: Json) -> Json:
        """Codex reads only the long form of a message."""
        if not isinstance(message.get("content"), str):
            return message
        kind = "output_text" if message.get("role") == "assistant" else "input_text"
        return {"type": "message", **message, "content": [{"type": kind, "text": message["content"]}]}


READER = CodexLog


def log_folders() -> list[LogFolder]:
    """Codex compresses old logs, which are listed so that the user is told of them."""
    home = folder_from("CODEX_HOME", "~/.codex")
    return [LogFolder(READER.name, home / name, ("**/*.jsonl", "**/*.jsonl.zst")) for name in _FOLDERS]


def _meta(rows: list[Json]) -> Json:
    return next((nested(row, "payload") for row in rows if row.get("type") == "session_meta"), {})


def _replaces_history(row: Json) -> bool:
    return row.get("type") == "compacted" and isinstance(nested(row, "payload").get("replacement_history"), list)


# Forks.


def _inherited(rows: list[Json], path: Path | None) -> list[Json]:
    """The rows of all ancestors that come before a log's own, oldest first. `path` is the log's file."""
    before: list[Json] = []
    seen: set[str] = set()
    while base := nested(_meta(rows), "history_base"):
        id, end = base.get("thread_id"), base.get("end_ordinal_exclusive")
        if not isinstance(id, str) or not id or not isinstance(end, int) or id in seen:
            raise InvalidInput("it is a fork, and its 'history_base' is damaged")
        seen.add(id)
        parent = _log_of(id, path)
        rows = [row for row in _rows_in(parent) if isinstance(row.get("ordinal"), int) and row["ordinal"] < end]
        if not rows or rows[-1]["ordinal"] != end - 1:
            raise InvalidInput(f"it is a fork of {parent}, which lacks some of the rows that it inherits")
        before[:0] = rows
    return before


def _log_of(id: str, fork: Path | None) -> Path:
    """A log's name ends in its id."""
    named = [file for file in _neighbours(fork) if file.name.partition(".jsonl")[0].endswith(id)]
    if readable := [file for file in named if file.suffix != ".zst"]:
        return readable[0]
    if named:
        raise InvalidInput(f"it is a fork of {named[0]}, which is compressed; unpack that with zstd -dk")
    raise InvalidInput(
        f"it is a fork, and the start of its history is in the log of session {id!r:.50}, which was not found; "
        "name the file where Codex keeps it, or put that log beside it"
    )


def _neighbours(fork: Path | None) -> Iterator[Path]:
    """The logs beside a file, and if it is in one of Codex's folders, all those in them."""
    if fork is None:
        return
    fork = fork.resolve()
    yield from sorted(fork.parent.glob("*.jsonl*"))
    if home := next((folder.parent for folder in fork.parents if folder.name in _FOLDERS), None):
        for name in _FOLDERS:
            yield from sorted((home / name).rglob("*.jsonl*"))


def _rows_in(parent: Path) -> list[Json]:
    try:
        with parent.open("rb") as stream:
            return read(stream).rows
    except OSError as error:
        raise InvalidInput(f"it is a fork of {parent}: {error.strerror}") from None
    except InvalidInput as error:
        raise InvalidInput(f"it is a fork of {parent}: {error}") from None


# Usage. A `token_count` event gives the last request's figures beside a running total.


def _charges_by_row(rows: list[Json]) -> dict[int, Charge]:
    """Each request, by the place of the first row that reports it.

    An event is repeated whenever the rate limits change, and older forks copy their ancestors' events with new times.
    So a request is known by the total that it brought its family of sessions to.
    """
    metas = [nested(row, "payload") for row in rows if row.get("type") == "session_meta"]
    family = (metas[-1].get("forked_from_id") or metas[-1].get("id")) if metas else None
    charges: dict[int, Charge] = {}
    seen: set[str] = set()
    model = None
    for at, row in enumerate(rows):
        payload = nested(row, "payload")
        if row.get("type") == "turn_context":
            model = text_in(payload, "model") or model
        elif payload.get("type") == "token_count":
            info = nested(payload, "info")
            tokens, total = _tokens(nested(info, "last_token_usage")), _tokens(nested(info, "total_token_usage"))
            key = f"{family} {tuple(total)} {tuple(tokens)}"
            if tokens.input and key not in seen:
                seen.add(key)
                charges[at] = Charge(key, model, time_of(row.get("timestamp")), tokens)
    return charges


def _tokens(usage: Json) -> Tokens:
    """OpenAI's input includes what was cached, and its output includes reasoning."""
    return Tokens.of_prompt(
        prompt=count_in(usage, "input_tokens"),
        read=count_in(usage, "cached_input_tokens"),
        written=count_in(usage, "cache_write_input_tokens"),
        output=count_in(usage, "output_tokens"),
    )
