"""Hidden rounds in OpenAI Responses."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from ..._core.data import Json, readable
from ..._formats import named
from ..._formats.base import nested
from ..streams import RESPONSE_ENDINGS
from .dialect import Dialect, FunctionCall, Stream

_FROM_GPT_5_4 = re.compile(r"gpt-(?:5\.[4-9]|[6-9])(?!.*nano)")
_OPENINGS = ("response.created", "response.queued", "response.in_progress")
_CLIENTS_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "apply_patch_call", "computer_call")


def _call_in(item: Json) -> FunctionCall | None:
    kind = item.get("type")
    if kind == "function_call" and not item.get("namespace"):
        return FunctionCall(item["call_id"], item["name"], item.get("arguments"))
    runs_here = item.get("execution") == "client" or (kind == "shell_call" and not _is_hosted(item))
    if kind in _CLIENTS_CALLS or kind == "mcp_approval_request" or runs_here:
        return FunctionCall(item.get("call_id") or item["id"], "", None)  # No tool of ctxfold's is of these kinds.
    return None


def _is_hosted(shell_call: Json) -> bool:
    return nested(shell_call, "environment").get("type") not in (None, "local")


def _as_answer_to(reply: Json, request: Json) -> Json:
    asked = {"tools": request.get("tools") or [], "tool_choice": request.get("tool_choice") or "auto"}
    repeated = {key: value for key, value in asked.items() if reply.get(key, value) != value}
    return reply | repeated if repeated else reply


class _ResponseStream(Stream):
    def __init__(self, request: Json, hidden: Collection[str]) -> None:
        super().__init__(request, hidden)
        self._first: Json = {}
        self._hidden_items: set[str] = set()
        self._sequence = 0
        self._is_later_round = False

    def next_round(self) -> None:
        super().next_round()
        self._hidden_items, self._is_later_round = set(), self.id is not None

    def passed(self, event: Json) -> Json | None:
        kind, item, shown = event.get("type"), nested(event, "item"), None
        # Some servers number no item, and some send only an item's last event.
        if (call := _call_in(item)) and not self._admits(call):
            self._hidden_items.add(item.get("id") or call.id)
            return None
        if event.get("item_id") in self._hidden_items:
            return None
        if "output_index" in event:
            shown = self._renumbered(event, "output_index", opens=bool(item))
        elif kind in RESPONSE_ENDINGS:
            shown = self._held(event)
        elif kind == "response.failed" and self.is_spliced:
            output = nested(event, "response").get("output") or ()
            theirs = [one for one in output if not ((call := _call_in(one)) and call.name in self.hidden)]
            shown = {**event, "response": {**nested(event, "response"), "output": theirs}}
        elif not (kind in _OPENINGS and self._is_later_round):
            shown = event
        return shown and self._in_order(shown)

    def call(self, item: Json) -> Iterator[Json]:
        place, arguments = {"output_index": self._next_place()}, item["arguments"]
        of_item = {**place, "item_id": item.get("id")}
        events = (
            {"type": "response.output_item.added", **place, "item": {**item, "arguments": "", "status": "in_progress"}},
            {"type": "response.function_call_arguments.delta", **of_item, "delta": arguments},
            {"type": "response.function_call_arguments.done", **of_item, "name": item["name"], "arguments": arguments},
            {"type": "response.output_item.done", **place, "item": item},
        )
        return map(self._in_order, events)

    def closing(self, whole: Json) -> Iterator[Json]:
        return (self._in_order({**event, "response": whole}) for event in self._ending)

    def failure(self, error: Json) -> Iterator[Json]:
        # The SDK raises for the first event, and agents such as Codex go by the second.
        cause = {"code": error.get("code") or "server_error", "message": error.get("message")}
        yield self._in_order({"type": "error", **cause, "param": error.get("param"), "error": error})
        yield self._in_order(
            {"type": "response.failed", "response": {**self._first, "status": "failed", "error": cause}}
        )

    def _in_order(self, event: Json) -> Json:
        """An event with the next number, and with the first round's id wherever it has the response."""
        if response := nested(event, "response"):
            self._first = self._first or response
            self.id = self._first.get("id")
            if (shown := _as_answer_to(response, self.request)) is not response or self.is_spliced:
                event = {**event, "response": {**shown, "id": self.id}}
        if self.is_spliced:
            event = {**event, "sequence_number": self._sequence}
        self._sequence = event.get("sequence_number", self._sequence) + 1
        return event


class Responses(Dialect):
    """Items are messages as they are."""

    format, stream, continues_by = named("openai-responses"), _ResponseStream, "previous_response_id"

    def has_one_reply(self, body: Json) -> bool:
        # The tools of a stored prompt are unknown here, and a request's own would take their place.
        return not body.get("background") and not (body.get("prompt") and not body.get("tools"))

    def wants_json(self, body: Json) -> bool:
        return bool(nested(nested(body, "text"), "format").get("type", "text") != "text")

    def items(self, reply: Json) -> list[Json]:
        return list(reply["output"])

    def call_in(self, item: Json) -> FunctionCall | None:
        return _call_in(item)

    def with_call(self, item: Json, call: FunctionCall) -> Json:
        return {**item, "name": call.name, "arguments": readable(call.arguments)}

    def is_cut_off(self, reply: Json) -> bool:
        return reply.get("status") not in ("completed", None)

    def whole(self, last: Json, items: Sequence[Json]) -> Json:
        return {**last, "output": list(items)}

    def as_answer_to(self, reply: Json, request: Json) -> Json:
        return _as_answer_to(reply, request)

    def able_to_stand(self, items: Sequence[Json]) -> list[Json]:
        kept = list(items)
        while kept and kept[-1].get("type") == "reasoning":  # Reasoning is refused without what it led to.
            kept.pop()
        return kept

    def without_bound_thinking(self, messages: list[Json]) -> list[Json]:
        def leads_on(after: Json | None) -> bool:
            return (
                after is not None and after.get("type") != "reasoning" and self.format.read(after).role == "assistant"
            )

        pairs = zip_longest(messages, messages[1:])
        return [item for item, after in pairs if item.get("type") != "reasoning" or leads_on(after)]

    def messages(self, items: Sequence[Json]) -> list[Json]:
        return [{key: value for key, value in item.items() if value is not None} for item in self.able_to_stand(items)]

    def result(self, call: FunctionCall, content: Any) -> Json:
        return {"type": "function_call_output", "call_id": call.id, "output": content}

    def answered(self, result: Json) -> str | None:
        return result.get("call_id") if str(result.get("type")).endswith("_output") else None

    def loads_tools(self, model: str) -> bool:
        return bool(_FROM_GPT_5_4.search(model.lower()))

    def loading(self, call: FunctionCall, tools: Sequence[Json]) -> list[Json]:
        result = self.result(call, f"Now defined, so call them directly: {', '.join(tool['name'] for tool in tools)}")
        return [result, {"type": "additional_tools", "role": "developer", "tools": list(tools)}]

    def loaded_by(self, hidden: Sequence[Json]) -> set[str]:
        return {tool["name"] for item in hidden if item.get("type") == "additional_tools" for tool in item["tools"]}

    def called_in(self, event: Json) -> str | None:
        call = _call_in(nested(event, "item"))
        return call.name if call else None

    def text_in(self, event: Json) -> str:
        return str(event["delta"]) if event.get("type") == "response.output_text.delta" else ""
