"""Reading a summary from the upstream's answer, which may have come as a stream."""

from collections.abc import Callable, Iterator
from typing import Any

from .._core.data import Json, parse
from .._core.history import Kind
from .._core.protocols import Summary
from .._exchange.replies import error_in, split
from .._formats import named
from .._formats.base import nested

_STOP_REASONS = ("finish_reason", "finishReason", "stop_reason", "stopReason")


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
    elif "message" in nested(answer, "output"):
        yield answer["output"]["message"]
    else:
        yield from answer.get("output", [answer])


def _choice(answer: Json) -> Json:
    return next(iter(answer.get("choices") or answer.get("candidates") or ()), {})


def _stop_reason(*holders: Json) -> Any:
    return next((holder[key] for holder in holders for key in _STOP_REASONS if holder.get(key)), None)


# Each function below turns a stream's events into the answer that would have come whole, as far as a summary needs it.


def _chat(events: list[Json]) -> Json:
    choices = [_choice(event) for event in events]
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


def _latest(events: list[Json], key: str) -> Json:
    return next((nested(event, key) for event in reversed(events) if event.get(key)), {})


_GATHERERS: dict[str, Callable[[list[Json]], Json]] = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
}
