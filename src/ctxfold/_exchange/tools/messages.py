"""Hidden rounds in Anthropic Messages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..._core.data import Json, dumps
from ..._formats import named
from ..._formats.base import nested
from .dialect import Dialect, FunctionCall, Stream

_FROM_CLAUDE_4_5 = re.compile(r"claude-[a-z]+-(?:4[-.][5-9](?!\d)|[5-9])")


def _call_in(block: Json) -> FunctionCall | None:
    return FunctionCall(block["id"], block["name"], block.get("input")) if block.get("type") == "tool_use" else None


class _MessageStream(Stream):
    ping = b'event: ping\ndata: {"type": "ping"}\n\n'

    def passed(self, event: Json) -> Json | None:
        match event.get("type"):
            case "message_start" if self.id is not None:
                return None
            case "message_start":
                self.id = str(nested(event, "message").get("id"))
            case "content_block_start":
                call = _call_in(event["content_block"])
                return None if call and not self._admits(call) else self._renumbered(event, "index", opens=True)
            case "content_block_delta" | "content_block_stop":
                return self._renumbered(event, "index")
            case "message_delta" | "message_stop":
                return self._held(event)
        return event

    def call(self, item: Json) -> Iterator[Json]:
        index, delta = self._next_place(), {"type": "input_json_delta", "partial_json": dumps(item["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": {**item, "input": {}}}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}

    def closing(self, whole: Json) -> Iterator[Json]:
        for event in self._ending:
            if event["type"] == "message_delta":  # Its usage takes the place of the first round's, in `message_start`.
                delta = {**event["delta"], "stop_reason": whole["stop_reason"]}
                event = {**event, "delta": delta, "usage": whole["usage"]}
            yield event

    def failure(self, error: Json) -> Iterator[Json]:
        yield {"type": "error", "error": {"type": "api_error", **error}}


class Messages(Dialect):
    """Results are blocks, which all open the next user message."""

    format, stream, no_calls = named("anthropic"), _MessageStream, {"type": "none"}
    sends_deferred_tools = True

    def wants_json(self, body: Json) -> bool:
        return bool(nested(body, "output_config").get("format") or body.get("output_format"))

    def items(self, reply: Json) -> list[Json]:
        return list(reply["content"])

    def call_in(self, item: Json) -> FunctionCall | None:
        return _call_in(item)

    def with_call(self, item: Json, call: FunctionCall) -> Json:
        return {**item, "name": call.name, "input": call.arguments}

    def is_cut_off(self, reply: Json) -> bool:
        return reply.get("stop_reason") not in ("tool_use", "end_turn")

    def whole(self, last: Json, items: Sequence[Json]) -> Json:
        has_lost_its_calls = last.get("stop_reason") == "tool_use" and not any(map(_call_in, items))
        return {
            **last,
            "content": list(items),
            "stop_reason": "end_turn" if has_lost_its_calls else last["stop_reason"],
        }

    def without_bound_thinking(self, messages: list[Json]) -> list[Json]:
        kept = []
        for message in messages:
            if isinstance(content := message.get("content"), list):
                content = [block for block in content if block.get("type") not in ("thinking", "redacted_thinking")]
            if content:
                kept.append({**message, "content": content})
        return kept

    def messages(self, items: Sequence[Json]) -> list[Json]:
        # A model may write a blank text, but no request may hold one.
        blocks = [block for block in items if block.get("type") != "text" or block["text"].strip()]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def result(self, call: FunctionCall, content: Any) -> Json:
        return {"type": "tool_result", "tool_use_id": call.id, "content": content}

    def answered(self, result: Json) -> str | None:
        return result.get("tool_use_id")

    def with_results(self, ids: Sequence[str], results: Sequence[Json], following: Sequence[Json]) -> list[Json]:
        has_results = following and following[0].get("role") == "user" and isinstance(following[0]["content"], list)
        first, *rest = following if has_results else [{"role": "user", "content": []}, *following]
        return [{**first, "content": super().with_results(ids, results, first["content"])}, *rest]

    def loads_tools(self, model: str) -> bool:
        return bool(_FROM_CLAUDE_4_5.search(model.lower()))

    def loading(self, call: FunctionCall, tools: Sequence[Json]) -> list[Json]:
        return [self.result(call, [{"type": "tool_reference", "tool_name": tool["name"]} for tool in tools])]

    def loaded_by(self, hidden: Sequence[Json]) -> set[str]:
        inner = [block for one in hidden if isinstance(one.get("content"), list) for block in one["content"]]
        names = {block["tool_name"] for block in inner if block.get("type") == "tool_reference"}
        return names | self.loaded_by(inner) if inner else names

    def called_in(self, event: Json) -> str | None:
        call = _call_in(nested(event, "content_block"))
        return call.name if call else None

    def text_in(self, event: Json) -> str:
        return str(nested(event, "delta").get("text", ""))
