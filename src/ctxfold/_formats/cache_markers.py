"""Cache markers of our own, for a provider that finds an entry only a few blocks before a marker.

Clients mark their newest message. A marker before theirs costs nothing, since theirs has all before it written anyway.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from .._core.data import Json, unmarked
from .._providers.prompt_cache import MOST_MARKERS
from .request import Request

_KEY = "cache_control"
_FORMATS = ("anthropic", "openai-chat")  # Frameworks place the markers themselves, after us.
_MARKABLE = ("text", "tool_use", "tool_result", "image", "document")


def with_markers(request: Request, messages: list[Json], places: Sequence[int]) -> list[Json]:
    """A view with a marker on the first block of each of these messages, as far as the request has markers to spare."""
    if not places or request.format.name not in _FORMATS:
        return messages
    messages, spare = list(messages), _spare(request, messages)
    for at in places:
        # Lifetimes may only get shorter along a request, which the lifetime of the next marker ensures.
        following = next(_markers([*messages[at + 1 :], _top_level(request)]), None)
        if following and spare > 0 and not any(_markers([messages[at]])):
            messages[at], spare = _marked(messages[at], following, last=False), spare - 1
    return messages


def ending_in_marker(request: Request, opening: list[Json]) -> list[Json]:
    """The opening of a view, with the marker that the request has on its newest message moved to the end."""
    newest = next(_markers(request.messages[::-1]), None)
    if not newest or request.format.name not in _FORMATS or any(_markers(opening[-1:])) or _spare(request, opening) < 1:
        return opening
    return [*opening[:-1], _marked(opening[-1], newest, last=True)]


def with_added(messages: Sequence[Any], added: list[Json]) -> list[Any]:
    """A history with more messages. A marker on its newest message moves to their end, to cache them too."""
    marker = next(_markers(messages[-1:]), None) if added else None
    if marker is None:
        return [*messages, *added]
    return [*messages[:-1], unmarked(messages[-1]), *added[:-1], _marked(added[-1], marker, last=True)]


def _spare(request: Request, messages: list[Json]) -> int:
    fixed = [item for value in request.fixed.values() if isinstance(value, (list, tuple)) for item in value]
    return MOST_MARKERS - sum(1 for _ in _markers([_top_level(request), *fixed, *request.prompt, *messages]))


def _top_level(request: Request) -> Json:
    return {_KEY: (request.body or {}).get(_KEY)}


def _markers(items: Sequence[Any]) -> Iterator[Json]:
    for item in items:
        if isinstance(item, dict):
            for inner in (item.get("content"), item.get("tool_calls"), [item["function"]] if "function" in item else 0):
                if inner and isinstance(inner, list):
                    yield from _markers(inner)
            if marker := item.get(_KEY):
                yield marker


def _marked(message: Json, marker: Json, last: bool) -> Json:
    """A message with a marker on the first or the last block that can have one."""
    content = message.get("content")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())
    places = [at for at, block in enumerate(blocks) if _is_markable(block)]
    if not places:
        return message
    at = places[-1 if last else 0]
    blocks[at] = {**blocks[at], _KEY: dict(marker)}
    return {**message, "content": blocks}


def _is_markable(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _MARKABLE and block.get("text") != ""
