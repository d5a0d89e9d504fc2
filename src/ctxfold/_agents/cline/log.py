"""Roo Code's `api_conversation_history.json`, once it holds more than the messages that are sent.

Until then it is a plain list of messages, as Cline's is.
"""

from collections.abc import Callable
from typing import Any

from ..._core.data import Json, dumps
from ..._core.errors import InvalidInput
from ..._core.report import View
from ..json_file import JsonFile
from ..row_log import OURS, RowLog

_BOOKKEEPING = ("condenseId", "condenseParent", "truncationId", "truncationParent", "isTruncationMarker", OURS)


class RooLog(RowLog):
    """Nothing is ever removed. The agent reads from its last summary on, and skips what a truncation has hidden."""

    name = "roo"
    wire_format = "anthropic"

    def __init__(self, source: JsonFile) -> None:
        super().__init__(source)
        if self.flaws:
            raise InvalidInput(self.flaws[0].cause)

    @classmethod
    def claims(cls, source: JsonFile) -> bool:
        rows = source.rows
        if not rows or "role" not in rows[0] or "ts" not in rows[0]:
            return False
        return any(row.get("isSummary") or row.get("isTruncationMarker") or _is_reasoning(row) for row in rows)

    def is_known(self, row: Json) -> bool:
        return "role" in row or _is_reasoning(row)

    def messages(self, whole: bool) -> list[Json]:
        rows = [row for row in self.rows if "role" in row]
        if whole:
            return [_message(row) for row in rows if not row.get("isSummary") and not row.get("isTruncationMarker")]
        rows = rows[max((at for at, row in enumerate(rows) if row.get("isSummary")), default=0) :]
        truncations = {str(row.get("truncationId")) for row in rows if row.get("isTruncationMarker")} - {"None"}
        return _without_orphans([_message(row) for row in rows if str(row.get("truncationParent")) not in truncations])

    def recording(self, view: View) -> list[Json]:
        # The agent finds its place among the messages by their times, so ours go on from the last.
        last = max((row["ts"] for row in self.rows if isinstance(row.get("ts"), int)), default=0)
        rows = [{**message, "ts": last + n} for n, message in enumerate(view.messages, 1)]
        # Whatever opens the view must be flagged, or the agent would read on from an earlier place.
        rows[0] |= {"isSummary": True, OURS: {"was_summary": bool(rows[0].get("isSummary"))}}
        return rows

    def compacted(self, view: View) -> str:
        return self.source.dump([*self.rows, *self.added(view)])

    def restored(self, restore: Callable[[Any], Any]) -> str:
        rows = self.theirs()
        # While it was a plain list of messages, it was compacted as one.
        if "[ctxfold:" in dumps(rows):
            rows = restore(rows)
        return self.source.dump(rows)


READER = RooLog


def _is_reasoning(row: Json) -> bool:
    """An encrypted item of OpenAI's, which is kept between the messages."""
    return row.get("type") == "reasoning" and "role" not in row


def _message(row: Json) -> Json:
    message = {key: value for key, value in row.items() if key not in _BOOKKEEPING}
    if row.get("isTruncationMarker"):
        return {**message, "isMeta": True}
    if isinstance(note := row.get(OURS), dict) and not note.get("was_summary"):
        message.pop("isSummary", None)
    elif row.get("isSummary") and _is_only_text(row.get("content")):
        message["role"] = "user"  # Earlier releases have the assistant say it.
    return message


def _is_only_text(content: object) -> bool:
    return all(block.get("type") == "text" for block in _blocks(content))


def _without_orphans(messages: list[Json]) -> list[Json]:
    """The agent does not send results whose calls it has hidden."""
    calls = {str(block.get("id")) for message in messages for block in _blocks(message.get("content"))}
    kept = []
    for message in messages:
        blocks = _blocks(message.get("content"))
        sent = [block for block in blocks if "tool_use_id" not in block or str(block["tool_use_id"]) in calls]
        if len(sent) == len(blocks):
            kept.append(message)
        elif sent:
            kept.append({**message, "content": sent})
    return kept


def _blocks(content: object) -> list[Json]:
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
