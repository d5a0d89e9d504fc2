"""Reading what a model has said off its reply, which may have come as a stream."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from .._core.data import Json, parse, plain
from .._core.history import Kind
from .._core.protocols import Summary
from .._formats import named
from .._formats.base import nested
from .replies import Decoder, error_in, split

_STOP_REASONS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_OLLAMA_LINE = re.compile(rb'\{"model":[^\n]{0,1000}"created_at":"')  # A Responses reply has a number there.
_GOES_ON = ("tool_use", "tool_calls", "function_call", "pause_turn")
_LONGEST_REPLY = 32_000_000  # Bytes. In a stream, each token takes a few hundred.
# What a reply of an unexpected shape raises. `InvalidInput` is a `ValueError`.
_UNREADABLE = (LookupError, TypeError, ValueError, AttributeError)


def final_answer(reply: object) -> str:
    """The text of a whole reply. A reply that calls a tool has none, and neither has an object of an unknown kind."""
    with suppress(*_UNREADABLE):
        answer = plain(reply)
        answer = nested(answer, "response") or answer
        said = _summary(_format_of(answer), answer)
        if said.stop_reason not in _GOES_ON and not error_in(answer):
            return said.text
    return ""


class AnswerReader:
    """Gathers a reply as it passes. A request's format may be a guess, so the reply's own shape decides."""

    def __init__(self, decode: Decoder) -> None:
        self._decode, self._pending = decode, bytearray()
        self._events: list[Json] = []
        self._room = _LONGEST_REPLY

    def add(self, chunk: bytes) -> str:
        """Take the next chunk. Returns the `final_answer` with the chunk that completes it, and otherwise nothing."""
        if self._room <= 0:
            return ""
        text = self._decode(chunk)
        self._room -= len(text)
        self._pending += text
        with suppress(*_UNREADABLE):
            if (whole := self._whole(text)) is None:
                return ""
            self._room = 0
            return final_answer(whole)
        return ""

    def _whole(self, latest: bytes) -> Json | None:
        if _OLLAMA_LINE.match(self._pending):
            last = parse(bytes(self._pending[self._pending.rfind(b"\n", 0, -1) + 1 :]))
            if isinstance(last, dict) and last.get("done"):
                return _ollama([parse(bytes(line)) for line in self._pending.splitlines() if line])
            return None
        if self._pending[:100].lstrip().startswith((b"{", b"[")):
            value = parse(bytes(self._pending)) if latest.rstrip().endswith((b"}", b"]")) else None
            if not isinstance(value, list):  # Without `alt=sse`, Gemini streams a list.
                return value if isinstance(value, dict) else None
            events = value
        elif b"\n" in latest:
            events, rest = split(bytes(self._pending))
            self._pending[:] = rest
        else:
            return None
        for event in (event for event in events if isinstance(event, dict)):
            if error_in(event):
                return event
            self._events.append(nested(event, "response") if "candidates" in nested(event, "response") else event)
            if format := _format_ended_by(self._events[-1]):
                return _GATHERERS[format](self._events)
        return None


def _format_of(answer: Json) -> str:
    match answer:
        case {"choices": list()}:
            return "openai-chat"
        case {"candidates": list()}:
            return "gemini"
        case {"output": list()}:
            return "openai-responses"
        case {"output": {"message": dict()}}:
            return "bedrock"
        case {"message": dict(), "done": True}:
            return "ollama"
        case {"role": "assistant"}:
            return "anthropic"
    raise ValueError("not a model's reply")


def _format_ended_by(event: Json) -> str | None:
    """The format of a stream, if this event says that the model has finished."""
    if _stop_reason(_choice(event)) and not _choice(event).get("index"):
        return _format_of(event)
    if event.get("type") in ("response.completed", "response.incomplete"):
        return "openai-responses"
    if _stop_reason(nested(event, "delta")):
        return "anthropic"
    return "bedrock" if event.get("stopReason") else None


def summary_in(format: str, data: bytes) -> Summary:
    """The summary in the body of a reply with status 200. Some servers stream whether or not they were asked to."""
    whole = parse(data)
    values = [whole] if isinstance(whole, dict) else split(data + b"\n\n")[0]
    events = [value for value in values if isinstance(value, dict)]
    if any(map(error_in, events)):
        raise ConnectionError("the upstream answered with an error")
    if format == "gemini":  # Code Assist wraps its answers.
        events = [nested(event, "response") or event for event in events]
    if isinstance(whole, dict):
        return _summary(format, events[0])
    summary = _summary(format, _GATHERERS[format](events)) if format in _GATHERERS else None
    if summary is None or not summary.stop_reason:
        raise ConnectionError("the upstream's answer did not end as it should")
    return summary


def _summary(format: str, answer: Json) -> Summary:
    choice = _choice(answer) or answer
    parts = [part for message in _messages(answer, choice) for part in named(format).read(message).parts]
    reason = _stop_reason(choice) or nested(answer, "incomplete_details").get("reason")
    usage = nested(answer, "usage")
    if gemini := nested(answer, "usageMetadata"):
        usage = {**gemini, "output_tokens": gemini.get("candidatesTokenCount", 0) + gemini.get("thoughtsTokenCount", 0)}
    elif "eval_count" in answer:
        usage = {"input_tokens": answer.get("prompt_eval_count", 0), "output_tokens": answer["eval_count"]}
    elif "outputTokens" in usage:
        usage = {**usage, "output_tokens": usage["outputTokens"]}
    return Summary(
        text="".join(part.text for part in parts if part.kind is Kind.TEXT),
        stop_reason="tool_use" if any(part.kind is Kind.CALL for part in parts) else reason and str(reason).lower(),
        usage=usage,
    )


def _messages(answer: Json, choice: Json) -> Iterator[Any]:
    if choice is not answer:
        yield choice.get("message") or choice.get("content") or {}
    elif nested(answer, "message"):
        yield answer["message"]
    elif "message" in nested(answer, "output"):
        yield answer["output"]["message"]
    else:
        yield from answer.get("output", [answer])


def _choice(answer: Json) -> Json:
    return next(iter(answer.get("choices") or answer.get("candidates") or ()), {})


def _stop_reason(*holders: Json) -> Any:
    return next((holder[key] for holder in holders for key in _STOP_REASONS if holder.get(key)), None)


# Each function below turns a stream's events into the answer that would have come whole, as far as its text needs it.


def _chat(events: list[Json]) -> Json:
    choices = [choice for choice in map(_choice, events) if not choice.get("index")]
    deltas = [nested(choice, "delta") for choice in choices]
    message = {"role": "assistant", "content": "".join(delta.get("content") or "" for delta in deltas)}
    reason = "tool_use" if any(delta.get("tool_calls") for delta in deltas) else _stop_reason(*choices)
    return {"choices": [{"message": message, "finish_reason": reason}], "usage": _latest(events, "usage")}


def _responses(events: list[Json]) -> Json:
    ends = [event for event in events if event.get("type") in ("response.completed", "response.incomplete")]
    if not ends:
        return {"output": []}
    answer = nested(ends[-1], "response")
    # ChatGPT's backend leaves the output out of the last event.
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    text = "".join(event["delta"] for event in events if event.get("type") == "response.output_text.delta")
    output = answer.get("output") or items or [{"role": "assistant", "content": text}]
    return {**answer, "output": output, "stop_reason": "stop" if ends[-1]["type"] == "response.completed" else None}


def _anthropic(events: list[Json]) -> Json:
    deltas = [nested(event, "delta") for event in events]
    return {
        "role": "assistant",
        "content": "".join(delta.get("text", "") for delta in deltas),
        "stop_reason": _stop_reason(*deltas),
        "usage": nested(_latest(events, "message"), "usage") | _latest(events, "usage"),
    }


def _gemini(events: list[Json]) -> Json:
    candidates = [_choice(event) for event in events]
    parts = [part for candidate in candidates for part in nested(candidate, "content").get("parts", ())]
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": _stop_reason(*candidates)}
    return {"candidates": [candidate], "usageMetadata": _latest(events, "usageMetadata")}


def _bedrock(events: list[Json]) -> Json:
    text = "".join(nested(event, "delta").get("text", "") for event in events)
    message = {"role": "assistant", "content": [{"text": text}]}
    return {"output": {"message": message}, "stopReason": _stop_reason(*events), "usage": _latest(events, "usage")}


def _ollama(events: list[Json]) -> Json:
    pieces = [nested(event, "message") for event in events]
    text = "".join(piece.get("content") or "" for piece in pieces)
    calls = [call for piece in pieces for call in piece.get("tool_calls") or ()]
    return {**events[-1], "message": {"role": "assistant", "content": text, "tool_calls": calls}}


def _latest(events: list[Json], key: str) -> Json:
    return next((nested(event, key) for event in reversed(events) if event.get(key)), {})


_GATHERERS: dict[str, Callable[[list[Json]], Json]] = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
}
