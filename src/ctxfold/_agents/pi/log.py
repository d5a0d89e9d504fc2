"""The logs of pi and OpenClaw. Version 1 is a list of rows, and versions 2 and 3 are a tree."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, pairwise
from secrets import token_hex
from typing import Any

from ..._core import markers
from ..._core.data import Json
from ..._core.report import View
from ..._formats import named
from ..._formats.base import nested
from ..._providers.prices import Tokens
from ..json_file import JsonFile
from ..log import Charge, Header, LogFolder, count_in, dollars_in, folder_from, text_in, time_of
from ..row_log import OURS, TreeLog, now

_COSTS = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
_NO_USAGE = {**_COSTS, "totalTokens": 0, "cost": {**_COSTS, "total": 0}}
_NO_CHECKPOINT = f"{markers.mark('note')} Some long tool results below have been shortened."


class PiLog(TreeLog):
    """A compaction is a row with a summary, which names the first earlier row that is kept."""

    name = "pi"
    precedence = 2  # pi is known by a log's first row, where other agents are known by any row.
    wire_format = "pi-messages"
    id_key, parent_key = "id", "parentId"
    row_types = frozenset(
        (
            *("session", "message", "compaction", "branch_summary", "custom", "custom_message", "context_edit"),
            *("model_change", "thinking_level_change", "label", "session_info", "usage"),
        )
    )

    @classmethod
    def claims(cls, source: JsonFile) -> bool:
        return any(row.get("type") == "session" for row in source.rows[:1])

    def unread(self) -> Iterator[tuple[str, Json]]:
        yield from super().unread()
        for row in self.rows:
            if row.get("type") == "message" and not nested(row, "message"):
                yield "of type 'message' with no 'message'", row

    def branch(self) -> list[Json]:
        if not self._is_tree:
            return self.rows
        leaf = max(at for at, row in enumerate(self.rows) if self.is_link(row))
        return self.ancestry(leaf, whole=True)

    def turns_away(self, row: Json) -> bool | None:
        if row.get("type") == "branch_summary":
            return True
        message = nested(row, "message")
        # pi does not send a reply that was cut short, and tries it again.
        if row.get("type") != "message" or message.get("stopReason") in ("aborted", "error"):
            return None
        return message.get("role") not in ("assistant", "toolResult")

    @property
    def header(self) -> Header:
        first = self.rows[0] if self.rows else {}
        return Header(text_in(first, "id"), text_in(first, "cwd"), time_of(first.get("timestamp")))

    def charges(self) -> list[Charge]:
        return list({charge.key: charge for row in self.rows if (charge := _charge(row))}.values())

    def charges_of_whole(self) -> list[Charge | None]:
        return [_charge(row) for row, _ in self._spoken(whole=True)]

    def messages(self, whole: bool) -> list[Json]:
        return [message for _, message in self._spoken(whole)]

    def recording(self, view: View) -> list[Json]:
        live = list(self._spoken(whole=False))
        system = [message for message in view.messages if message["role"] == "system"]
        others = [message for message in view.messages if message["role"] != "system"]
        summary = self.checkpoint_in(others[0]) if others else None
        tail = others[summary is not None :]

        compaction: Json = {"type": "compaction", "summary": summary or _NO_CHECKPOINT}
        compaction |= {"tokensBefore": view.report.tokens_before, "fromHook": True}
        compaction |= {"systemMessage": system[0]} if system else {}
        # A tail that no edit has touched can stay where it is. Otherwise it is written again.
        ending = [(row, message) for row, message in live if message["role"] != "system"][-len(tail) :]
        in_place = bool(tail) and [message for _, message in ending] == tail and self._can_keep(ending[0][0])
        rows = [compaction, *({"type": "message", "message": _stamped(m)} for m in system[1:] + tail * (not in_place))]

        parent = self.branch()[-1].get("id")
        for row in rows:
            row["timestamp"] = now()
            if self._is_tree:
                row |= {"id": token_hex(4), "parentId": parent}
                parent = row["id"]
        first = ending[0][0] if in_place else compaction
        if self._is_tree:
            compaction["firstKeptEntryId"] = first["id"]
        else:
            compaction["firstKeptEntryIndex"] = next(
                at for at, row in enumerate([*self.rows, compaction]) if row is first
            )
        return rows

    def relinked(self, rows: list[Json]) -> list[Json]:
        if self._is_tree:
            return list(self.moved(rows, ("parentId", "firstKeptEntryId")))
        key = "firstKeptEntryIndex"
        return [
            {**row, key: row[key] - sum(OURS in other for other in self.rows[: row[key]])}
            if isinstance(row.get(key), int)
            else row
            for row in rows
        ]

    @property
    def _is_tree(self) -> bool:
        return any("parentId" in row for row in self.rows[:3])

    def _can_keep(self, first: Json) -> bool:
        """Whether a compaction can name this row as its first. pi does not look beyond a missing parent."""
        kept = dropwhile(lambda row: row is not first, self.branch())
        linked = not self._is_tree or all(row.get("parentId") == parent.get("id") for parent, row in pairwise(kept))
        return linked and first["type"] != "compaction"

    def _context(self, whole: bool) -> list[Json]:
        """The rows that pi would build its context from."""
        path = self.branch()
        last = max((at for at, row in enumerate(path) if row.get("type") == "compaction"), default=None)
        if last is None or whole:
            return [row for row in path if row.get("type") != "compaction"]
        kept = path[last].get("firstKeptEntryId")
        first = next((at for at, row in enumerate(path) if kept and row.get("id") == kept), None)
        first = path[last].get("firstKeptEntryIndex") if first is None else first
        before = path[first if isinstance(first, int) else last : last]
        before = [
            row for row in before if row.get("type") != "compaction" and nested(row, "message").get("role") != "system"
        ]
        return [path[last], *before, *path[last + 1 :]]

    def _spoken(self, whole: bool) -> Iterator[tuple[Json, Json]]:
        rows = self._context(whole)
        edits = {str(row.get("targetId")): row.get("replacement") for row in rows if row.get("type") == "context_edit"}
        unsent: set[str] = set()
        for row in rows:
            for message in self._messages_in(row):
                if not whole and str(row.get("id")) in edits:
                    if (replacement := edits[str(row["id"])]) is None:
                        continue
                    message["content"] = replacement.get("content") if isinstance(replacement, dict) else replacement
                # pi does not send a reply that was cut short, so a result added for its calls would be an orphan.
                if message.get("stopReason") in ("aborted", "error"):
                    blocks = message["content"] if isinstance(message.get("content"), list) else ()
                    unsent = {str(block.get("id")) for block in blocks if isinstance(block, dict)}
                elif message.get("role") == "toolResult":
                    if str(message.get("toolCallId")) not in unsent:
                        yield row, message
                elif not message.get("excludeFromContext"):
                    unsent = set()
                    yield row, message

    def _messages_in(self, row: Json) -> Iterator[Json]:
        kind, summary = row.get("type"), str(row.get("summary") or "")
        if kind == "message" and (message := nested(row, "message")):
            yield {key: value for key, value in message.items() if key not in ("usage", "timestamp")}
        elif kind == "custom_message":
            yield {"role": "custom", "customType": row.get("customType"), "content": row.get("content")}
        elif kind == "branch_summary":
            yield {"role": "branchSummary", "summary": summary}
        elif kind == "compaction":
            yield from [dict(system)] if (system := nested(row, "systemMessage")) else ()
            if OURS not in row:
                yield {"role": "compactionSummary", "summary": summary}
            elif summary != _NO_CHECKPOINT:
                yield named(self.wire_format).say("user", summary)


READER = PiLog


def log_folders() -> list[LogFolder]:
    """A variable may name the folder, and so may pi's settings."""
    home = folder_from("PI_CODING_AGENT_DIR", "~/.pi/agent")
    sessions = str(home / "sessions")
    with suppress(OSError, ValueError):  # pi goes by its defaults too, if it cannot read its settings.
        settings = json.loads((home / "settings.json").read_bytes())
        if isinstance(settings, dict) and isinstance(settings.get("sessionDir"), str):
            sessions = settings["sessionDir"]
    return [LogFolder(READER.name, folder_from("PI_CODING_AGENT_SESSION_DIR", sessions), ("**/*.jsonl",))]


def _charge(row: Json) -> Charge | None:
    """Summaries and the warming of the cache have their usage in the row itself."""
    holder = nested(row, "message") or row
    usage = nested(holder, "usage")
    tokens = Tokens.reported(
        plain=count_in(usage, "input"),
        read=count_in(usage, "cacheRead"),
        written=count_in(usage, "cacheWrite"),
        for_an_hour=count_in(usage, "cacheWrite1h"),
        output=count_in(usage, "output"),
    )
    if not tokens.input:
        return None
    # Early versions have no ids. A branch copies the time, which is to the millisecond.
    time = holder.get("timestamp") or row.get("timestamp")
    stated = dollars_in(nested(usage, "cost"), "total")
    return Charge(f"{time} {tuple(tokens)}", text_in(holder, "model"), time_of(time), tokens, stated)


def _stamped(message: Json) -> dict[str, Any]:
    """Old usage would describe the old history, and set off the agent's own compaction."""
    usage = {"usage": _NO_USAGE} if message["role"] == "assistant" else {}
    return {**message, **usage, "timestamp": int(time.time() * 1000)}
