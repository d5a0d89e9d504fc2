"""Taking a request apart, whether it is a message list or a whole body, and putting it together again."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .._core import markers
from .._core.counting import MESSAGE_TOKENS, Count, measure
from .._core.data import CACHE_MARKERS, Json, dumps, fingerprint, plain, readable
from .._core.errors import InvalidInput
from .._core.history import Kind, Message, Size, total
from . import FORMATS, named, recognise
from .base import Format

_OUTPUT_KEYS = ("max_completion_tokens", "max_tokens")
_SLACK = 96  # Bytes for a message's cache marker, and for clients that put spaces in their JSON.


@dataclass(frozen=True, slots=True)
class Request:
    """A request in three pieces: its system prompt, its history, and all else."""

    format: Format
    body: Json | None
    prompt: list[Json]
    """The system messages that open the list."""
    messages: Sequence[Any]
    """The rest, as given."""
    fixed: Json
    """What else the model reads, by name: tool definitions, and a system prompt that is not a message."""

    @property
    def model(self) -> str | None:
        """The model that the body names."""
        return model if isinstance(model := (self.body or {}).get("model"), str) else None

    @property
    def output(self) -> int | None:
        """The most output that the body asks for."""
        return next((v for key in _OUTPUT_KEYS if isinstance(v := (self.body or {}).get(key), int) and v > 0), None)

    def fixed_sizes(self, count: Count) -> dict[str, Size]:
        """The size of each thing that no layer may touch."""
        sizes = {}
        for name, value in self.fixed.items():
            text = "\n".join(_texts(value))
            sizes[name] = Size(count(text) + MESSAGE_TOKENS, len(dumps(value)))
        prompt = [read(self.format, raw, count).size for raw in self.prompt]
        sizes["system"] = total([sizes.get("system", Size()), *prompt])
        return sizes

    def rebuilt(self, messages: Sequence[Json]) -> tuple[list[Json], Any]:
        """The whole message list with this history in it, and the request in the shape that came in."""
        whole = [*self.prompt, *messages]
        return whole, whole if self.body is None else {**self.body, self.format.list_key: whole}


def open_request(given: Any, format: str | None = None, system: Any = None, tools: Any = None) -> Request:
    """Find the messages in what a caller gave, and their format."""
    candidates = list(FORMATS.values()) if format is None else [named(format)]
    body, messages = None, given
    if isinstance(given, Mapping):
        keys = dict.fromkeys(candidate.list_key for candidate in candidates)
        if (key := next((key for key in keys if key in given), None)) is None:
            raise InvalidInput(f"not a conversation: the request has no {' or '.join(map(repr, keys))} field")
        body, messages = dict(given), given[key]
        candidates = [candidate for candidate in candidates if candidate.list_key == key]
    if not isinstance(messages, (list, tuple)):
        raise InvalidInput(f"not a conversation: expected a list of messages, not {messages!r:.40}")
    chosen = recognise(_objects(messages), body or {}, candidates)

    prompt = []
    for index, raw in enumerate(messages):
        with at_message(index):
            reading = chosen.read(as_message(raw))
        if reading.role != "system" or any(map(markers.opening, reading.parts)):
            break
        prompt.append(raw if raw == (copy := plain(raw)) else copy)
    fixed = {key: value for key in ("system", *chosen.fixed_keys) if (value := (body or {}).get(key))}
    fixed |= {key: value for key, value in (("system", system), ("tools", tools)) if value}
    return Request(chosen, body, prompt, messages[len(prompt) :], plain(fixed))


def as_message(given: Any) -> Json:
    """A private, plain copy of a message."""
    if not isinstance(raw := plain(given), dict):
        raise InvalidInput(f"a message must be an object, not {given!r:.40}")
    return raw


def read(format: Format, raw: Json, count: Count) -> Message:
    """Read and measure a message."""
    identity, length = fingerprint(raw)
    role, parts, attached = format.read(raw)
    sizes = tuple(measure(part, count) for part in parts)
    size = Size(MESSAGE_TOKENS + sum(s.tokens for s in sizes), length + _SLACK, sum(s.images for s in sizes))
    resets, marked = any(part.kind is Kind.SUMMARY for part in parts), any(map(markers.opening, parts))
    return Message(raw, role, tuple(parts), sizes, size, identity, attached, resets, marked)


@contextmanager
def at_message(index: int) -> Iterator[None]:
    """Add a message's place to an error about it."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"message {index}: {error}") from None


def _objects(messages: Sequence[Any]) -> Iterator[Json]:
    """The messages as dicts, copying only those that hold an SDK's objects where a format would look."""
    for index, raw in enumerate(messages):
        content = raw.get("content") if isinstance(raw, dict) else [raw]
        if isinstance(content, list) and not all(isinstance(block, dict) for block in content):
            with at_message(index):
                raw = as_message(raw)
        yield raw


def _texts(value: Any) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            item = item.get("text") or readable({k: v for k, v in item.items() if k not in CACHE_MARKERS})
        yield str(item)
