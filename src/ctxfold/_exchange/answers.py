"""Reading what a model has said off its reply, which may have come as a stream."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .._core.data import Json, parse, plain
from .._core.protocols import Summary
from .._formats import named
from .._formats.base import nested
from .replies import Decoder, error_in, split
from .streams import RESPONSE_ENDINGS, first_choice, gathered, stop_reason_in

_OLLAMA_LINE = re.compile(rb'\{"model":[^\n]{0,1000}"created_at":"')  # A Responses reply has a number there.
_GOES_ON = ("tool_use", "tool_calls", "function_call", "pause_turn")
LONGEST_REPLY = 32_000_000  # Bytes. In a stream, each token takes a few hundred.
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
        self._room = LONGEST_REPLY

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
                return gathered("ollama", [parse(bytes(line)) for line in self._pending.splitlines() if line])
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
                return gathered(format, _of_the_first_choice(self._events))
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
    if stop_reason_in(first_choice(event)) and not first_choice(event).get("index"):
        return _format_of(event)
    if event.get("type") in RESPONSE_ENDINGS:
        return "openai-responses"
    if stop_reason_in(nested(event, "delta")):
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
    answer = events[0] if isinstance(whole, dict) else gathered(format, _of_the_first_choice(events))
    if answer is None:
        raise ConnectionError("the upstream's answer did not end as it should")
    return _summary(format, answer)


def _of_the_first_choice(events: list[Json]) -> list[Json]:
    """With `n` above 1, the events of several choices come mixed in one stream."""
    return [event for event in events if not first_choice(event).get("index")]


def _summary(format: str, answer: Json) -> Summary:
    choice = first_choice(answer) or answer
    parts = [part for message in _messages(answer, choice) for part in named(format).read(message).parts]
    reason = stop_reason_in(choice) or nested(answer, "incomplete_details").get("reason")
    if not reason and answer.get("status") == "incomplete":
        reason = "incomplete"
    usage = nested(answer, "usage")
    if gemini := nested(answer, "usageMetadata"):
        usage = {**gemini, "output_tokens": gemini.get("candidatesTokenCount", 0) + gemini.get("thoughtsTokenCount", 0)}
    elif "eval_count" in answer:
        usage = {"input_tokens": answer.get("prompt_eval_count", 0), "output_tokens": answer["eval_count"]}
    elif "outputTokens" in usage:
        usage = {**usage, "output_tokens": usage["outputTokens"]}
    return Summary(
        text="".join(part.text for part in parts if part.kind == "text"),
        stop_reason="tool_use" if any(part.kind == "call" for part in parts) else reason and str(reason).lower(),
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
