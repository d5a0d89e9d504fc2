"""Copilot CLI's `events.jsonl`: all that happened in a session, in order, of which a few kinds are messages."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ..._core.data import Json
from ..._formats.base import nested, objects, string
from ..._providers.prices import Tokens
from ..json_file import JsonFile
from ..log import Charge, Header, LogFolder, ReadOnlyLog, count_in, folder_from, text_block, text_in, time_of

# Events of these families are about the session, or repeat a message. Most releases add some.
_NOTES = (
    *("session.", "model.", "hook.", "subagent.", "skill.", "permission.", "user_input.", "elicitation.", "mcp."),
    *("external_tool.", "exit_plan_mode.", "command.", "tool_search.", "abort", "tool.execution_", "tool.user_"),
    *("assistant.turn_", "assistant.intent", "assistant.reasoning", "assistant.usage", "assistant.message_"),
)
_MESSAGES = ("system.message", "system.notification", "user.message", "assistant.message")
_REPLY_FIELDS = ("content", "toolRequests", "reasoningText", "reasoningBlocks", "serverTools", "citations")
_ENCRYPTED = ("reasoningOpaque", "encryptedContent")


class _Spoken(NamedTuple):
    message: Json
    charge: Charge | None = None
    is_typed: bool = False


class CopilotLog(ReadOnlyLog):
    """A sub-agent's events are among its parent's, and are no part of the parent's history."""

    name = "copilot-cli"
    wire_format = "anthropic"

    @classmethod
    def claims(cls, source: JsonFile) -> bool:
        opening = ("session.start", "session.resume", "user.message")
        return any(row.get("type") in opening and isinstance(row.get("data"), dict) for row in source.rows)

    @property
    def options(self) -> Json:
        prompts = [_text(data, "content") for kind, data, _ in self._events if kind == "system.message"]
        return super().options | ({"system": prompts[-1]} if prompts else {})

    @property
    def models(self) -> list[object]:
        return [data.get(key) for _, data, _ in self._events for key in ("model", "selectedModel", "newModel")]

    @property
    def header(self) -> Header:
        start = next((nested(row, "data") for row in self.source.rows if row.get("type") == "session.start"), {})
        folder = text_in(nested(start, "context"), "cwd")
        return Header(text_in(start, "sessionId"), folder, time_of(start.get("startTime")))

    def charges(self) -> list[Charge]:
        return list({charge.key: charge for row in self.source.rows if (charge := _charge(row))}.values())

    def charges_of_recorded(self) -> list[Charge | None]:
        return [spoken.charge for spoken in self._spoken(whole=True)]

    def messages(self, whole: bool) -> list[Json]:
        return [spoken.message for spoken in self._spoken(whole)]

    def on_any_branch(self) -> list[Json]:
        rows = (row for row in self.source.rows if row.get("type") == "assistant.message" and not _is_sub_agents(row))
        return [{"role": "assistant", "content": _reply(nested(row, "data"))} for row in rows]

    @cached_property
    def _events(self) -> list[tuple[str, Json, Json]]:
        """The type, the data and the row of each of the main agent's events that has not been rewound."""
        rows: list[Json] = []
        for row in self.source.rows:
            if row.get("type") == "session.snapshot_rewind":
                first = nested(row, "data").get("upToEventId")
                del rows[next((at for at, old in enumerate(rows) if first and old.get("id") == first), len(rows)) :]
            else:
                rows.append(row)
        return [(str(row.get("type")), nested(row, "data"), row) for row in rows if not _is_sub_agents(row)]

    def _spoken(self, whole: bool) -> list[_Spoken]:
        spoken: list[_Spoken] = []
        results: dict[str, list[Json]] = {}  # For each call, the blocks that gather its reply's results.
        charge, skill = None, ""
        request: object = None
        summarized = None  # How many messages the compaction that is under way covers. The agent works on meanwhile.
        for kind, data, row in self._events:
            if kind == "assistant.message":
                self.pass_over_fields("event", data, (*_REPLY_FIELDS, *_ENCRYPTED))
                # A long reply is written in several events.
                is_continued = request is not None and request == data.get("apiCallId")
                if not (is_continued and len(spoken) > 1 and spoken[-2].message["role"] == "assistant"):
                    spoken += [_Spoken(_message("assistant"), charge), _Spoken(_message("user"))]
                charge, request, blocks = None, data.get("apiCallId"), _reply(data)
                spoken[-2].message["content"] += blocks
                results |= {block["id"]: spoken[-1].message["content"] for block in blocks if "id" in block}
            elif kind == "tool.execution_complete":
                result = _result(data)
                if result["tool_use_id"] in results:
                    results.pop(result["tool_use_id"]).append(result)
                elif data.get("isUserRequested"):
                    spoken.append(_injected(_text(nested(data, "result"), "content")))
                else:
                    spoken.append(_Spoken(_message("user", result)))
            elif kind == "user.message":
                spoken += _from_user(data)
            elif kind == "system.notification":
                spoken.append(_injected(_text(data, "content")))
            elif kind == "skill.invoked":
                skill = _text(data, "content")
            elif kind == "skill.context_delivered_ref":
                spoken.append(_injected(_text(data, "prefix") + skill + _text(data, "suffix")))
            elif kind == "session.usage_record":
                charge = _charge(row)
            elif kind == "session.compaction_start":
                summarized = len(spoken)
            elif kind == "session.compaction_complete" and data.get("success") and not whole:
                summary = _message("user", text_block(_text(data, "summaryContent"))) | {"isSummary": True}
                # Copilot sends the user's messages again with its summary.
                spoken[:summarized] = [*(one for one in spoken[:summarized] if one.is_typed), _Spoken(summary)]
                summarized = None
            elif kind == "session.context_cleared" and not whole:
                spoken = []
            elif kind not in _MESSAGES and not kind.startswith(_NOTES):
                self.pass_over("event", row)
            if kind in _MESSAGES and "content" not in data and "toolRequests" not in data:
                self.pass_over("event", row)
        return [one for one in spoken if one.message["content"]]


READER = CopilotLog


def log_folders() -> list[LogFolder]:
    """Older releases keep a session as one file, and newer ones as a folder."""
    sessions = folder_from("COPILOT_HOME", "~/.copilot") / "session-state"
    return [LogFolder(READER.name, sessions, ("*/events.jsonl", "*.jsonl"))]


def _is_sub_agents(row: Json) -> bool:
    return bool(row.get("agentId") or nested(row, "data").get("parentToolCallId"))


def _text(holder: Json, key: str) -> str:
    return text_in(holder, key) or ""


def _message(role: str, *blocks: Json) -> Json:
    return {"role": role, "content": [block for block in blocks if block.get("text") != ""]}


def _injected(text: str) -> _Spoken:
    return _Spoken(_message("user", text_block(text.strip())) | {"isMeta": True})


def _from_user(data: Json) -> Iterator[_Spoken]:
    """What the user typed, apart from what the harness put around it or sent in their name."""
    typed = _text(data, "content")
    sent = _text(data, "transformedContent") or typed
    if data.get("source") not in (None, "user") or data.get("isAutopilotContinuation"):
        yield _injected(sent)
        return
    before, _, after = sent.partition(typed) if typed and typed != sent else ("", "", "")
    if f"\n{typed}" in sent:  # A short message can also be found inside the time that precedes it.
        before, _, after = sent.partition(f"\n{typed}")
    yield from (_injected(before), _Spoken(_message("user", text_block(typed)), is_typed=True), _injected(after))


def _reply(data: Json) -> list[Json]:
    blocks: list[Json] = (
        [{"type": "thinking", "thinking": thought}] if (thought := _text(data, "reasoningText")) else []
    )
    blocks += [text_block(text)] if (text := _text(data, "content")) else []
    for call in objects(data, "toolRequests"):
        arguments = call.get("arguments") or {}
        names = {"type": "tool_use", "id": string(call, "toolCallId"), "name": string(call, "name")}
        blocks.append({**names, "input": arguments if isinstance(arguments, dict) else {"input": arguments}})
    return blocks


def _result(data: Json) -> Json:
    text = _text(nested(data, "result"), "content") or _text(nested(data, "error"), "message")
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": _text(one, "mimeType"), "data": one["data"]}}
        for one in objects(nested(data, "result"), "binaryResultsForLlm")
        if one.get("type") == "image" and isinstance(one.get("data"), str)
    ]
    result = {"type": "tool_result", "tool_use_id": string(data, "toolCallId")}
    flag = {"is_error": True} if data.get("success") is False else {}
    return {**result, "content": [text_block(text), *images] if images else text, **flag}


def _charge(row: Json) -> Charge | None:
    """The input includes what was read from the cache and written to it."""
    usage = nested(nested(row, "data"), "usage")
    if row.get("type") != "session.usage_record" or not (prompt := count_in(usage, "inputTokens")):
        return None
    tokens = Tokens.of_prompt(
        prompt=prompt,
        read=count_in(usage, "cacheReadTokens"),
        written=count_in(usage, "cacheWriteTokens"),
        output=count_in(usage, "outputTokens"),
    )
    return Charge(str(row.get("id")), text_in(usage, "model"), time_of(row.get("timestamp")), tokens)
