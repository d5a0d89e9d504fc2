"""What a run costs, counted from the requests and replies that pass. It shares no code with ctxfold."""

import hashlib
import json
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from rs_bpe.bpe import openai

Json = dict[str, Any]

CACHE_READ, CACHE_WRITE, OUTPUT = 0.1, 1.25, 5  # In plain input tokens.
LOOKING_TOOLS = ("recall", "search_history")
SHORTEST_LINE = 20  # Characters. Shorter lines recur by chance.
_O200K = openai.o200k_base()


class Meter:
    """The cache holds every earlier request's tools and leading messages, and never expires."""

    def __init__(self) -> None:
        self.requests = self.compactions = self.look_ups = 0
        self.cost = 0.0
        self._cached: set[bytes] = set()
        self._last_prefix = b""
        self._lines_in_view: set[str] = set()
        self._lines_lost: set[str] = set()

    def add(self, request: Json, chunks: list[Json]) -> None:
        """Count a request, and the chunks of its streamed reply."""
        parts = [request.get("tools", []), *map(_as_read, request["messages"])]
        texts = ["\n".join(_strings(part)) for part in parts]
        prefixes = list(
            accumulate(texts, lambda hash, text: hashlib.sha1(hash + ascii(text).encode()).digest(), initial=b"")
        )
        for text, prefix in zip(texts, prefixes[1:], strict=True):
            self.cost += _O200K.count(text) * (CACHE_READ if prefix in self._cached else CACHE_WRITE)
        deltas = (choice.get("delta", {}) for chunk in chunks for choice in chunk.get("choices", ()))
        self.cost += OUTPUT * _O200K.count("".join(text for delta in deltas for text in _strings(_as_read(delta)[1:])))
        self._cached.update(prefixes)
        self.requests += 1

        # A request without tools is the agent's call for a summary, which is no part of the conversation.
        if request.get("tools"):
            self.compactions += self._last_prefix not in prefixes
            self._last_prefix = prefixes[-1]
            self.look_ups += self._follows_a_look_up(request["messages"])
            in_view = _lines(request["messages"])
            self._lines_lost = (self._lines_lost | self._lines_in_view) - in_view
            self._lines_in_view = in_view

    def _follows_a_look_up(self, messages: list[Json]) -> bool:
        """Whether the newest step called one of ctxfold's tools, or got mostly lines that had left the view."""
        if messages[-1]["role"] != "tool":
            return False
        start = max(at for at, message in enumerate(messages) if message["role"] == "assistant")
        if any(call["function"]["name"].endswith(LOOKING_TOOLS) for call in messages[start]["tool_calls"]):
            return True
        got = _lines(messages[start + 1 :]) - self._lines_in_view
        return 2 * len(got & self._lines_lost) > len(got)


def _as_read(message: Json) -> list[object]:
    """What a model reads or writes of a message: no ids, and no marks for the cache."""
    content = message.get("content")
    text = [part.get("text") for part in content] if isinstance(content, list) else content
    calls = [call.get("function") for call in message.get("tool_calls") or ()]
    return [message.get("role"), message.get("reasoning_content") or message.get("reasoning"), text, calls]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _lines(messages: list[Json]) -> set[str]:
    lines = (line.strip() for text in _strings([*map(_as_read, messages)]) for line in text.splitlines())
    return {line for line in lines if len(line) >= SHORTEST_LINE}


def chunks_in(stream: bytes) -> list[Json]:
    data = (line.removeprefix(b"data:").strip() for line in stream.splitlines() if line.startswith(b"data:"))
    return [json.loads(chunk) for chunk in data if chunk != b"[DONE]"]
