"""opencode's sessions: messages made of parts, where one part holds both a call and its result.

`opencode export` writes a session as JSON. opencode keeps all its sessions in one SQLite file, from which a session is
read in the shape of its export.
"""

import glob
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Self

from ..._core.data import Json
from ..._core.errors import InvalidInput
from ..._formats.base import nested, objects, string
from ..._providers.prices import Tokens
from ..json_file import JsonFile
from ..log import (
    Charge,
    Header,
    LogFolder,
    ReadOnlyLog,
    count_in,
    dollars_in,
    folder_from,
    text_block,
    text_in,
    time_of,
)

_UNSENT = ("step-start", "step-finish", "snapshot", "patch", "agent", "retry", "compaction", "subtask")
_CLEARED = "[The agent has cleared this result.]"


class OpenCodeLog(ReadOnlyLog):
    """A compaction is a user message with a `compaction` part, and a reply to it that is marked as a summary."""

    name = "opencode"
    wire_format = "anthropic"

    @classmethod
    def claims(cls, source: JsonFile) -> bool:
        messages = source.only_object.get("messages")
        first = messages[0] if isinstance(messages, list) and messages else None
        return isinstance(first, dict) and "role" in nested(first, "info") and "parts" in first

    @classmethod
    def sessions_in(cls, path: Path) -> list[str]:
        with _reading(path) as database:
            return [str(id) for (id,) in database.execute("select id from session order by id")]

    @classmethod
    def kept_at(cls, path: Path, session: str | None) -> Self:
        with _reading(path) as database:
            query = "select parent_id, directory, time_created, revert from session where id = ?"
            parent, folder, created, revert = database.execute(query, [session]).fetchone() or [None] * 4
            info = {"id": session, "parentID": parent, "directory": folder, "time": {"created": created}}
            info["revert"] = json.loads(revert or "null")

            parts: defaultdict[str, list[Json]] = defaultdict(list)
            query = "select message_id, data from part where session_id = ? order by id"
            for message, data in database.execute(query, [session]):
                parts[message].append(json.loads(data))

            query = "select id, data from message where session_id = ? order by time_created, id"
            messages = [
                {"info": {**json.loads(data), "id": message}, "parts": parts[message]}
                for message, data in database.execute(query, [session])
            ]
        return cls(JsonFile("", [{"info": info, "messages": messages}], path=path))

    @property
    def models(self) -> list[object]:
        return [nested(entry, "info").get("modelID") for entry in self._entries()]

    @property
    def header(self) -> Header:
        info = nested(self.source.only_object, "info")
        started = time_of(nested(info, "time").get("created"))
        return Header(text_in(info, "id"), text_in(info, "directory"), started, text_in(info, "parentID"))

    def charges(self) -> list[Charge]:
        return [charge for entry in objects(self.source.only_object, "messages") if (charge := _charge(entry))]

    def charges_of_recorded(self) -> list[Charge | None]:
        return [_charge(entry) for entry, _ in self._spoken(whole=True)]

    def messages(self, whole: bool) -> list[Json]:
        return [message for _, message in self._spoken(whole)]

    def on_any_branch(self) -> list[Json]:
        entries = objects(self.source.only_object, "messages")
        return [message for entry in entries for message in self._messages_in(entry, whole=True)]

    def _spoken(self, whole: bool) -> list[tuple[Json, Json]]:
        """The messages, each after the entry that it is from."""
        entries = _without_summaries(self._entries()) if whole else _since_compaction(self._entries())
        spoken = ((entry, message) for entry in entries for message in self._messages_in(entry, whole))
        return [(entry, message) for entry, message in spoken if message["content"]]

    def _entries(self) -> list[Json]:
        """What was undone stays in the session until the user speaks again."""
        file = self.source.only_object
        undone = nested(nested(file, "info"), "revert").get("messageID")
        return list(takewhile(lambda entry: not undone or _id(entry) != undone, objects(file, "messages")))

    def _messages_in(self, entry: Json, whole: bool) -> Iterator[Json]:
        info, parts = nested(entry, "info"), objects(entry, "parts")
        if _is_summary(entry):
            texts = [part for part in parts if part.get("type") == "text"]
            yield {"role": "user", "content": self._blocks(texts), "isSummary": True}
        elif info.get("role") == "user":
            # opencode marks what it added, such as the text of a file that the user mentioned.
            yield {"role": "user", "content": self._blocks([part for part in parts if not part.get("synthetic")])}
            added = [part for part in parts if part.get("synthetic")]
            yield {"role": "user", "content": self._blocks(added), "isMeta": True}
        elif info.get("role") != "assistant":
            self.pass_over("message", {**entry, "role": info.get("role")}, "role")
        elif not info.get("error") or nested(info, "error").get("name") == "MessageAbortedError":
            yield {"role": "assistant", "content": self._blocks(parts)}
            calls = (part for part in parts if part.get("type") == "tool")
            yield {"role": "user", "content": [result for call in calls if (result := _result(call, whole))]}

    def _blocks(self, parts: list[Json]) -> list[Json]:
        blocks = []
        for part in parts:
            kind = part.get("type")
            if kind == "text":
                if not part.get("ignored") and part.get("text"):
                    blocks.append(text_block(string(part, "text")))
            elif kind == "reasoning":
                blocks.append({"type": "thinking", "thinking": string(part, "text")})
            elif kind == "tool":
                id, name = string(part, "callID"), string(part, "tool")
                blocks.append({"type": "tool_use", "id": id, "name": name, "input": nested(part, "state").get("input")})
            elif kind == "file":
                if part.get("mime") not in ("text/plain", "application/x-directory"):  # Such files come again as text.
                    blocks.append(_attachment(part))
            elif kind not in _UNSENT:
                self.pass_over("part", part)
        return blocks


READER = OpenCodeLog


def log_folders() -> list[LogFolder]:
    """The database is the only log."""
    data = folder_from("XDG_DATA_HOME", "~/.local/share")
    database = data / "opencode" / (os.environ.get("OPENCODE_DB") or "opencode.db")
    return [LogFolder(READER.name, database.parent, (glob.escape(database.name or ".db"),))]


def _charge(entry: Json) -> Charge | None:
    info = nested(entry, "info")
    usage = nested(info, "tokens")
    tokens = Tokens(
        plain=count_in(usage, "input"),
        read=count_in(nested(usage, "cache"), "read"),
        written=count_in(nested(usage, "cache"), "write"),
        output=count_in(usage, "output") + count_in(usage, "reasoning"),
    )
    if not tokens.input:
        return None
    # A fork gives its copies new ids, and keeps their times.
    time = nested(info, "time").get("created")
    return Charge(f"{time} {tuple(tokens)}", text_in(info, "modelID"), time_of(time), tokens, dollars_in(info, "cost"))


def _id(entry: Json) -> object:
    return nested(entry, "info").get("id")


def _is_summary(entry: Json) -> bool:
    return nested(entry, "info").get("summary") is True  # A user message has an object there.


def _since_compaction(entries: list[Json]) -> list[Json]:
    """The newest finished summary, the tail that it left in place, and all that came after it."""
    for at in reversed(range(1, len(entries))):
        info = nested(entries[at], "info")
        if _is_summary(entries[at]) and info.get("finish") and not info.get("error"):
            starts = [part.get("tail_start_id") for part in objects(entries[at - 1], "parts")]
            tail = next((n for n in range(at) if _id(entries[n]) and _id(entries[n]) in starts), at)
            return [entries[at], *_without_summaries(entries[tail:])]
    return _without_summaries(entries)


def _without_summaries(entries: list[Json]) -> list[Json]:
    return [entry for entry in entries if not _is_summary(entry)]


def _result(call: Json, whole: bool) -> Json | None:
    state, result = nested(call, "state"), {"type": "tool_result", "tool_use_id": call["callID"]}
    if state.get("status") == "error":
        return {**result, "content": string(state, "error"), "is_error": True}
    if state.get("status") != "completed":
        return None
    if nested(state, "time").get("compacted") and not whole:
        return {**result, "content": _CLEARED}
    if attachments := objects(state, "attachments"):
        return {**result, "content": [text_block(string(state, "output")), *map(_attachment, attachments)]}
    return {**result, "content": string(state, "output")}


def _attachment(file: Json) -> Json:
    url, mime = string(file, "url"), string(file, "mime")
    source = {"type": "url", "url": url}
    if url.startswith("data:"):
        source = {"type": "base64", "media_type": mime, "data": url.partition(",")[2]}
    return {"type": "image" if mime.startswith("image/") else "document", "source": source}


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            yield database
    except (sqlite3.Error, ValueError, TypeError) as error:
        raise InvalidInput(f"cannot be read as opencode's database: {error}") from None
