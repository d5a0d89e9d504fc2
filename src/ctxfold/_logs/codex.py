"""Codex's logs: a row for each Responses item, among many others."""

from typing import Any

from .._core.data import Json
from .._core.report import View
from .._formats import named
from .._formats.base import nested
from .._meaning.speakers import typed
from .agent import AgentLog, now, rows_of
from .base import Header
from .charges import Charge, text_in, time_of
from .codex_forks import inherited
from .codex_usage import charges_by_row
from .source import Source


class Codex(AgentLog):
    """A compaction is one row that holds the whole new history."""

    name = "codex"
    wire_format = "openai-responses"
    row_types = frozenset(
        ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "world_state", "token_usage_record")
    )

    @classmethod
    def claims(cls, source: Source) -> bool:
        return any(row.get("type") in ("session_meta", "response_item") and "payload" in row for row in rows_of(source))

    @property
    def header(self) -> Header:
        meta = next((nested(row, "payload") for row in self.rows if row.get("type") == "session_meta"), {})
        spawn = nested(nested(nested(meta, "source"), "subagent"), "thread_spawn")
        started = time_of(meta.get("timestamp"))
        return Header(text_in(meta, "id"), text_in(meta, "cwd"), started, text_in(spawn, "parent_thread_id"))

    def charges(self) -> list[Charge]:
        return list(charges_by_row(self.rows).values())

    def charges_of_whole(self) -> list[Charge | None]:
        rows = [*inherited(self.rows, self.source.path), *self.rows]
        charges = charges_by_row(rows)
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
            rows = [*inherited(rows, self.source.path), *rows]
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
                summary = named(self.wire_format).say("user", str(payload.get("message")))
                history = payload.get("replacement_history")
                items = list(history) if isinstance(history, list) else [*filter(self._is_turn, items), summary]
            elif payload.get("type") == "thread_rolled_back" and isinstance(undone := payload.get("num_turns"), int):
                turns = [at for at, item in enumerate(items) if self._is_turn(item)]
                items = items[: turns[-undone:][0]] if turns and undone > 0 else items
        return items

    def recording(self, view: View) -> list[Json]:
        history = [self._as_item(message) for message in view.messages]
        rows = [{"type": "compacted", "payload": {"message": "", "replacement_history": history}}]
        # Codex decides from the last count whether to compact, and that one describes the old history.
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


def _replaces_history(row: Json) -> bool:
    return row.get("type") == "compacted" and isinstance(nested(row, "payload").get("replacement_history"), list)
