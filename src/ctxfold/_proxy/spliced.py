"""Giving a client the one reply that hidden rounds make."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from aiohttp import web

from .._exchange.tools.rounds import Rounds
from .upstream import Headers, end_to_end

_PING_EVERY = 10  # Seconds.
_OF_THE_BODY = ("content-length", "content-encoding", "content-md5", "content-digest", "digest", "etag")


class SplicedReply:
    """Nothing is sent until there is something to show, so until then a refusal can still be passed on as it came."""

    def __init__(self, request: web.Request, rounds: Rounds) -> None:
        self._request, self._rounds = request, rounds
        self._response = web.StreamResponse()
        self._pinging: asyncio.Task[None] | None = None

    @property
    def has_begun(self) -> bool:
        """Whether the client has the status 200."""
        return self._response.prepared

    def take_headers(self, upstreams: Mapping[str, str], ours: Headers) -> None:
        """Use a round's headers, unless the client has those of an earlier one."""
        if not self.has_begun:
            kept = [(name, value) for name, value in end_to_end(upstreams) if name.lower() not in _OF_THE_BODY]
            self._response = web.StreamResponse(headers=[*kept, *ours])

    async def write(self, data: bytes) -> None:
        """Send some more of the reply."""
        if data:
            await self._response.prepare(self._request)
            await self._response.write(data)

    async def end_with(self, data: bytes) -> web.StreamResponse:
        """Send the rest of the reply, unless the client has left."""
        if not self.has_begun:
            return web.Response(body=data, headers=self._response.headers)
        with suppress(ConnectionError):
            await self.write(data)
        return self._response

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        """Ping while events are held back and between rounds, since agents give up on a silent stream."""

        async def ping() -> None:
            with suppress(ConnectionError):
                while True:
                    await asyncio.sleep(_PING_EVERY)
                    await self.write(self._rounds.ping)

        self._pinging = asyncio.create_task(ping())
        try:
            yield
        finally:
            self.stop_pinging()

    def stop_pinging(self) -> None:
        """A ping would begin this reply, so none may come once the client is to get another."""
        if self._pinging:
            self._pinging.cancel()
