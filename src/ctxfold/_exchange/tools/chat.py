"""Hidden rounds in OpenAI Chat Completions, and on the servers that copy it."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ..._core.data import Json, dumps, readable
from ..._formats import named
from ..._formats.base import nested
from ..streams import add_piece, first_choice
from .dialect import Dialect, FunctionCall, Stream

_BETWEEN_ROUNDS = "\n\n"


class _ChunkStream(Stream):
    def __init__(self, request: Json, hidden: Collection[str]) -> None:
        super().__init__(request, hidden)
        self._frame: Json = {}  # What every chunk repeats.
        self._calls: list[Json] = []
        self._has_text = False
        self._owed = ""  # What must come before this round's text.

    def next_round(self) -> None:
        super().next_round()
        self._calls, self._owed = [], _BETWEEN_ROUNDS if self._has_text else ""

    def written(self, event: Json) -> bytes:
        return f"data: {dumps(event)}\n\n".encode()

    def passed(self, event: Json) -> Json | None:
        choice, is_first = first_choice(event), self.id is None
        if not choice:
            return self._held(event) if event.get("usage") else event
        if is_first:
            self.id = str(event.get("id"))
            self._frame = {key: event[key] for key in ("id", "object", "created", "model") if key in event}
        delta = dict(nested(choice, "delta"))
        calls = [shown for piece in delta.pop("tool_calls", None) or () if (shown := self._piece(piece))]
        self._has_text |= bool(delta.get("content"))
        if not self.is_spliced:
            return event

        if calls:
            delta["tool_calls"] = calls
        if not is_first:
            delta.pop("role", None)
        if self._owed and delta.get("content") and isinstance(delta["content"], str):
            delta["content"], self._owed = self._owed + delta["content"], ""
        if choice.get("finish_reason"):
            self._held({**event, "choices": [{**choice, "delta": {}}]})
        elif self._ending and event.get("usage"):  # Gateways such as LiteLLM give usage beside an empty choice.
            self._held({**event, "choices": []})
        if not any(delta.values()):
            return None
        rest = {key: value for key, value in event.items() if key != "usage"}
        return {**rest, **self._frame, "choices": [{**choice, "delta": delta, "finish_reason": None}]}

    def _piece(self, piece: Json) -> Json | None:
        """What the client gets of a piece of a call. A call waits while its name may yet become a hidden one."""
        at = add_piece(self._calls, piece)
        if at in self._places:
            return {**piece, "index": self._places[at]}
        call, function = self._calls[at], nested(self._calls[at], "function")
        name = function.get("name", "")
        is_unsure = not function.get("arguments") and any(hidden.startswith(name) for hidden in self.hidden)
        if "custom" not in call and (name in self.hidden or is_unsure):
            self.is_spliced = True
            return None
        self._places[at] = self._next_place()
        self.calls_passed.add(call.get("id", ""))
        return {**call, "index": self._places[at]}

    def call(self, item: Json) -> Iterator[Json]:
        delta = {"tool_calls": [{**item, "index": self._next_place()}]}
        yield {**self._frame, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}

    def closing(self, whole: Json) -> Iterator[Json]:
        for event in self._ending:
            choices = [
                {**one, "finish_reason": first_choice(whole)["finish_reason"]} for one in event.get("choices") or ()
            ]
            usage = {"usage": whole["usage"]} if event.get("usage") else {}
            yield {**event, **self._frame, "choices": choices, **usage}

    def failure(self, error: Json) -> Iterator[Json]:
        yield {"error": error}


class Chat(Dialect):
    """The first item is the message without its calls."""

    format, stream, output_keys = named("openai-chat"), _ChunkStream, ("completion_tokens", "total_tokens")

    def has_one_reply(self, body: Json) -> bool:
        return body.get("n") in (None, 1) and not any(body.get(key) for key in ("functions", "audio"))

    def wants_json(self, body: Json) -> bool:
        return bool(nested(body, "response_format").get("type", "text") != "text")

    def items(self, reply: Json) -> list[Json]:
        message = {"role": "assistant", **reply["choices"][0]["message"]}
        calls = message.pop("tool_calls", None) or ()
        return [message, *({key: value for key, value in call.items() if key != "index"} for call in calls)]

    def call_in(self, item: Json) -> FunctionCall | None:
        if "role" in item:
            return None
        function = nested(item, "function")
        return FunctionCall(item.get("id", ""), function.get("name", ""), function.get("arguments"))

    def with_call(self, item: Json, call: FunctionCall) -> Json:
        return {**item, "function": {"name": call.name, "arguments": readable(call.arguments)}}

    def is_cut_off(self, reply: Json) -> bool:
        return first_choice(reply).get("finish_reason") in ("length", "content_filter", "error")

    def whole(self, last: Json, items: Sequence[Json]) -> Json:
        message, reason = _joined(items), first_choice(last).get("finish_reason")
        if reason == "tool_calls" and "tool_calls" not in message:
            reason = "stop"
        return {**last, "choices": [{**first_choice(last), "message": message, "finish_reason": reason}]}

    def messages(self, items: Sequence[Json]) -> list[Json]:
        message = _joined(items)
        if not (message["content"] or message.get("tool_calls")):
            return []
        return [{key: value for key, value in message.items() if value not in (None, []) or key == "content"}]

    def result(self, call: FunctionCall, content: Any) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "content": content}

    def answered(self, result: Json) -> str | None:
        return result.get("tool_call_id")

    def called_in(self, event: Json) -> str | None:
        pieces = nested(first_choice(event), "delta").get("tool_calls") or ()
        return next((nested(piece, "function").get("name") for piece in pieces if piece.get("id")), None)

    def text_in(self, event: Json) -> str:
        return str(nested(first_choice(event), "delta").get("content") or "")


def _joined(items: Sequence[Json]) -> Json:
    """One message of the items of any number of rounds."""
    message: Json = {"role": "assistant", "content": None}
    for item in items:
        if "role" not in item:
            message["tool_calls"] = [*message.get("tool_calls", ()), item]
            continue
        for key, value in item.items():
            earlier = message.get(key)
            if key != "role" and earlier and value and type(earlier) is type(value) and isinstance(value, str | list):
                value = earlier + _BETWEEN_ROUNDS + value if isinstance(value, str) else earlier + value
            message[key] = value or earlier or value
    return message
