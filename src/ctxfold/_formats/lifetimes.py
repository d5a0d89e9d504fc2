"""The lifetimes in cache markers: which one a request asks for, and the order in which providers take them."""

import re
from collections.abc import Sequence
from typing import Any

from .._core.data import Json
from .._providers.prompt_cache import Asked

_SECONDS = {"m": 60, "h": 3600}


def asked_of_cache(body: Json, messages: Sequence[Any]) -> Asked:
    """What a request asks for its history, by the body or the last marker."""
    marker = body.get("cache_control") or last_marker(messages)
    options = body.get("prompt_cache_options") or marker
    lifetime = seconds(options.get("ttl")) if isinstance(options, dict) else 0
    return Asked(bool(marker), lifetime, in_memory=body.get("prompt_cache_retention") in ("in_memory", "in-memory"))


def seconds(lifetime: object) -> int:
    """A lifetime such as `5m` in seconds, or 0 if it is none."""
    match = re.fullmatch(r"(\d{1,4})([mh])", str(lifetime))
    return int(match[1]) * _SECONDS[match[2]] if match else 0


def last_marker(items: Sequence[Any]) -> Any:
    """The last cache marker on some messages or blocks, at any depth, or None."""
    for item in reversed(items):
        if not isinstance(item, dict):
            continue
        if marker := item.get("cache_control") or item.get("cachePoint"):
            return marker
        if isinstance(content := item.get("content"), list) and (marker := last_marker(content)):
            return marker
    return None


def longest_first(blocks: list[Json]) -> list[Json]:
    """Blocks or messages without the short-lived markers that precede a long-lived one, which caches their text too.

    Providers refuse a marker of an hour after one of five minutes, and an edit can move one past the other.
    """
    has_long = False

    def backwards(items: list[Any]) -> list[Any]:
        nonlocal has_long
        kept = []
        for item in reversed(items):
            if not isinstance(item, dict):
                kept.append(item)
                continue
            marker = item.get("cache_control") or item.get("cachePoint")
            if isinstance(marker, dict) and marker.get("ttl") == "1h":
                has_long = True
            elif marker and has_long:
                item = {key: value for key, value in item.items() if key not in ("cache_control", "cachePoint")}
                if not item:
                    continue
            if isinstance(content := item.get("content"), list) and (inner := backwards(content)) != content:
                item = {**item, "content": inner}
            kept.append(item)
        return kept[::-1]

    return backwards(blocks)
