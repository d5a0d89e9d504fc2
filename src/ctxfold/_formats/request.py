"""Taking a request apart, whether it is a message list or a whole body, and putting it together again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from inspect import signature
from sys import getsizeof
from typing import Any

from .._core import markers
from .._core.cache import Cache
from .._core.data import CACHE_MARKERS, Json, fingerprint, plain, readable
from .._core.errors import InvalidInput, setting_behind
from .._core.history import History, Message, Part, Size, total
from .._meaning.speakers import typed, with_commands_attributed
from .._providers import media
from .._providers.counting import MESSAGE_TOKENS, Count, measure
from .._providers.models import Provider
from .._providers.prompt_cache import CacheRules
from .._settings.budget import cache_for
from .._settings.config import Config
from . import FORMATS, named, recognise
from .base import ASKS_TO_COMPACT, Format, opaque
from .lifetimes import asked_of_cache

_SLACK = 96  # Bytes for a message's cache marker, and for clients that put spaces in their JSON.
_MESSAGE_BYTES, _PART_BYTES = 880, 600  # In memory, beside their texts.
_SHARED = ("text", "result")


@dataclass(frozen=True, slots=True)
class Request:
    """A request in three pieces: its system prompt, its history, and all else."""

    format: Format
    body: Json | None
    prompt: list[Json]
    """The system messages that open the list."""
    prompt_parts: list[Sequence[Part]]
    messages: Sequence[Any]
    """The messages after the system prompt, as given."""
    fixed: Json
    """What else the model reads, by name: tool definitions, and a system prompt that is not a message."""
    guessed: bool = False
    """Whether nothing in the request is particular to its format."""
    named_model: str | None = None
    """A model that is named outside the body."""

    @property
    def model(self) -> str | None:
        """The model that the request is for."""
        return (
            model
            if isinstance(model := self.named_model or (self.body or {}).get(self.format.model_key), str)
            else None
        )

    @property
    def output(self) -> int | None:
        """The most output that the body asks for."""
        for path in self.format.output_paths:
            value: Any = self.body
            for key in path:
                value = value.get(key) if isinstance(value, dict) else getattr(value, key, None)
            if isinstance(value, int) and value > 0:
                return value
        return None

    @property
    def window(self) -> int | None:
        """The window that the body sets."""
        return self.format.window(self.body or {})

    @property
    def off_limits(self) -> str | None:
        """Why the request must pass through untouched, if it must."""
        return self.format.off_limits(self.body or {}, self.messages)

    @property
    def is_on_server(self) -> bool:
        """Whether the server holds some of the history, so that only new results can be changed."""
        return self.off_limits not in (None, ASKS_TO_COMPACT)

    def cache_rules(self, config: Config, sent: History | None = None) -> CacheRules:
        """The provider's cache, by the model, by what the request asks for and by the settings.

        `sent` is the request's messages as they have been read, which may spare a search of them all.
        """
        searched = () if sent and sent.lacks_cache_markers else self.messages
        return cache_for(config, self.model, asked_of_cache(self.body or {}, searched))

    def fixed_sizes(
        self, count: Count, provider: Provider, loaded: frozenset[str], known: Cache[Size]
    ) -> dict[str, Size]:
        """The sizes of the system prompt and the tools, which no layer may touch. `loaded` names deferred tools.

        Every request brings these again, so `known` keeps the size of each field under a hash.
        """
        sizes: dict[str, list[Size]] = {"system": [], "tools": []}
        for parts in self.prompt_parts:
            sizes["system"] += [
                Size(MESSAGE_TOKENS, 2 * _SLACK),
                *(measure(media.priced(part, provider), count) for part in parts),
            ]
        for name, value in self.fixed.items():
            is_system = name.startswith(("system", "instructions"))
            value = _without_functions(value)
            data = readable(value).encode(errors="replace")
            key = hash((data, name, self.format.name, provider, loaded))
            if (size := known.get(key)) is None:
                text = "\n".join(_texts(value, lambda tool: self.format.shown_tool(tool, loaded)))
                part = Part("text", (), text)
                if is_system and (with_media := opaque({name: plain(value)}, ())).attachments:
                    part = media.priced(with_media, provider)
                size = known.setdefault(key, Size(measure(part, count).tokens + MESSAGE_TOKENS, len(data)))
            sizes["system" if is_system else "tools"].append(size)
        return {name: total(parts) for name, parts in sizes.items()}

    def rebuilt(self, messages: Sequence[Json]) -> tuple[list[Json], Any]:
        """The whole message list with this history in it, and the request in the shape that came in."""
        whole = self.format.unlisted([*self.prompt, *messages])
        if self.body is None:
            return whole, whole
        given = self.body.get(self.format.list_key)
        if _is_short_form(given) and whole == list(self.messages):
            return whole, dict(self.body)
        return whole, {**self.body, self.format.list_key: whole}


def open_request(given: Any, format: str | None = None, system: Any = None, tools: Any = None) -> Request:
    """Find the messages in what a caller gave, and their format."""
    candidates = list(FORMATS.values()) if format is None else [named(format)]
    body, messages = None, given
    if isinstance(given, Mapping):
        body, candidates = dict(given), _taking(given, candidates)
        messages = body.get(candidates[0].list_key, [])
    claimed = recognise(_objects(messages if isinstance(messages, (list, tuple)) else ()), body or {}, candidates)
    chosen = claimed or candidates[0]
    if not isinstance(messages := chosen.listed(messages), (list, tuple)):
        raise InvalidInput(f"not a conversation: expected a list of messages, not {messages!r:.40}")

    prompt, parts = [], []
    for index, raw in enumerate(messages):
        with at_message(index):
            reading = chosen.read(copy := as_message(raw))
        if reading.role != "system" or any(map(markers.opening, reading.parts)):
            break
        prompt.append(raw if isinstance(raw, dict) and raw == copy else copy)
        parts.append(reading.parts)
    fixed = chosen.fixed(body or {}) | {key: value for key, value in (("system", system), ("tools", tools)) if value}
    return Request(chosen, body, prompt, parts, messages[len(prompt) :], fixed, guessed=claimed is None)


def _taking(body: Mapping[str, Any], candidates: Sequence[Format]) -> list[Format]:
    """The formats that a body can be in, by the field that holds its messages or that stands in for them."""
    keys = dict.fromkeys(candidate.list_key for candidate in candidates)
    for key in keys:
        if key in body:
            return [candidate for candidate in candidates if candidate.list_key == key]
    for candidate in candidates:
        # A `prompt` that is text belongs to the old completions API, which has no conversation.
        if any(
            body.get(key) and (key != "prompt" or isinstance(body[key], dict)) for key in candidate.stored_prompt_keys
        ):
            return [candidate]
    raise InvalidInput(f"not a conversation: the request has no {' or '.join(map(repr, keys))} field")


def _is_short_form(messages: object) -> bool:
    """Whether a body has less than a list of messages, which its format has made into one."""
    if isinstance(messages, (list, tuple)):
        return any(isinstance(message, str) for message in messages)
    return messages is None or isinstance(messages, (str, dict))


def as_message(given: Any) -> Json:
    """A private, plain copy of a message."""
    if not isinstance(raw := plain(given), dict):
        raise InvalidInput(f"a message must be an object, not {given!r:.40}")
    return raw


def read(format: Format, raw: Json, count: Count, provider: Provider | None = None) -> Message:
    """Read and measure a message."""
    identity, length = fingerprint(raw)
    role, parts, attached = format.read(raw)
    if role == "user" and len(parts) > 1:
        parts = with_commands_attributed(parts)
    priced, sizes, kinds = [], [], set()
    tokens, images, marked = MESSAGE_TOKENS, 0, False
    for part in parts:
        part = media.priced(part, provider or format.provider)
        size = measure(part, count)
        priced.append(part)
        sizes.append(size)
        tokens, images = tokens + size.tokens, images + size.images
        marked = marked or markers.opening(part, role) is not None
        if part.text or part.kind != "other":
            kinds.add(part.kind)
    if role == "user" and kinds == {"result"}:
        role = "tool"
    size, speaks = Size(tokens, length + _SLACK, images), role == "user" and any(map(typed, priced))
    weight, resets = _weight(priced, length), "summary" in kinds
    return Message(raw, role, tuple(priced), tuple(sizes), size, identity, weight, attached, resets, marked, speaks)


def _weight(parts: Sequence[Part], length: int) -> int:
    """A text is shared with the original. A call's is a copy, and so is that of a result in several blocks."""
    weight, beside_texts = _MESSAGE_BYTES, length
    for part in parts:
        weight += _PART_BYTES + getsizeof(part.text) * (1 if part.kind in _SHARED else 2)
        beside_texts -= len(part.text)
    return weight + max(0, beside_texts)


class at_message:
    """A context that adds a message's place to an error about it. `contextmanager` would take four times as long."""

    def __init__(self, index: int) -> None:
        self._index = index

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, InvalidInput) and not setting_behind(error):
            raise InvalidInput(f"message {self._index}: {error}") from None


def _objects(messages: Sequence[Any]) -> Iterator[Json]:
    """The messages that are objects, as dicts. Only a message with an SDK's objects where a format looks is copied."""
    for index, raw in enumerate(messages):
        content = raw.get("content") if isinstance(raw, dict) else [raw]
        if isinstance(content, list) and not all(isinstance(block, dict) for block in content):
            with at_message(index):
                raw = plain(raw)
        if isinstance(raw, dict):
            yield raw


def _without_functions(value: Any) -> Any:
    """Some SDKs take functions as tools. A function counts as its signature and its docs."""
    if isinstance(value, (list, tuple)):
        return [_without_functions(item) if callable(item) else item for item in value]
    return f"{signature(value)} {value.__doc__}" if callable(value) else value


def _texts(value: Any, shown: Callable[[Json], Json | None]) -> Iterator[str]:
    """What the model reads of a system prompt or of tools."""
    for item in map(plain, value if isinstance(value, list) else [value]):
        if isinstance(item, dict):
            if (item := shown(item)) is None:
                continue
            item = item.get("text") or readable({k: v for k, v in item.items() if k not in CACHE_MARKERS})
        yield str(item)
