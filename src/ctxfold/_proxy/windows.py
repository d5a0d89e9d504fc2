"""The windows that the upstream lists."""

import asyncio
import re
import time
from contextlib import suppress
from typing import Any

import aiohttp

from .._core.cache import Cache
from .._core.data import parse
from .._formats.base import nested
from .._settings.budget import Window
from .options import Options
from .upstream import COMPACTS_AT_HEADER, Upstream, UpstreamCall, head_of
from .workers import wait_for

_ASK_AGAIN, _PATIENCE = 600, 5  # Seconds.
_LONGEST_LIST = 8_000_000
_KEYS = (
    "n_ctx",
    "max_model_len",
    "context_length",
    "context_window",
    "max_context_length",
    "max_input_tokens",
    "inputTokenLimit",
)
_ROUTE = re.compile(
    r"/(?:chat/completions|responses|messages|models/)(?!.*?/(?:chat/completions|responses|messages|models/)).*"
)


class Windows:
    """The windows in the upstream's own list of models."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._lists: Cache[tuple[float, dict[str, int]]] = Cache(1000)

    def listed(self, call: UpstreamCall, scope: str, server: str, model: str | None) -> int | None:
        """A model's window, asked for with the caller's own credential. Only a worker may call this."""
        key = (scope, server)
        asked, windows = self._lists.get(key) or (-_ASK_AGAIN, {})
        if time.monotonic() - asked >= _ASK_AGAIN:
            windows = wait_for(self._fetch(call))
            self._lists.put(key, (time.monotonic(), windows))
        # A server of one model answers to any name.
        return (windows.get(model or "") if len(windows) != 1 else max(windows.values())) or None

    async def _fetch(self, call: UpstreamCall) -> dict[str, int]:
        path, mark, query = call.target.partition("?")
        headers = call.without("accept", "accept-encoding", "content-encoding", "content-type")
        query = "&".join(pair for pair in query.split("&") if not pair.startswith(("alt=", "beta=")))
        listing = UpstreamCall("GET", _ROUTE.sub("/models", path) + (query and mark + query), headers, b"")
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(_PATIENCE), self._upstream.send(listing) as reply:
                return _windows(parse(await head_of(reply, _LONGEST_LIST)))
        return {}


def compacts_at(options: Options, call: UpstreamCall, model: str | None, window: Window | None) -> int:
    """The size at which a launch's agent would compact by itself, or 0 if that is not known."""
    if not options.launch:
        return 0
    if re.fullmatch(r"[0-9]{1,12}", stated := call.header(COMPACTS_AT_HEADER)):
        return int(stated)
    return options.launch.compacts_at(model, window.size if window else None, call.header("anthropic-beta"))


def _windows(listing: Any) -> dict[str, int]:
    entries = (listing.get("data") or listing.get("models")) if isinstance(listing, dict) else listing
    windows = {}
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict):
            sizes = (holder.get(key) for key in _KEYS for holder in (nested(entry, "meta"), entry))
            name = str(entry.get("id") or entry.get("name")).removeprefix("models/")
            windows[name] = next((size for size in sizes if isinstance(size, int) and size > 0), 0)
    return windows
