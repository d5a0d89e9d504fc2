"""Asks ChatGPT where a workspace's requests must go, and sends them there. Codex's folder has the rules."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import aiohttp

from .._agents.codex.workspaces import ACCOUNT_HEADER, LOGIN_HEADERS, NOT_SENT, REGION_HEADER, Routing, routing_for
from .._core.cache import Cache
from .._core.data import digest, parse
from .access import Refused
from .options import Launch
from .upstream import Upstream, UpstreamCall, head_of

_PATIENCE = 15  # Seconds.
_LONGEST_ANSWER, _LOGINS = 1_000_000, 100


class Workspaces:
    """Asks once for each login's token."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._known: Cache[Routing] = Cache(_LOGINS)

    async def routed(self, launch: Launch, call: UpstreamCall) -> UpstreamCall:
        """The call as Codex would have sent it by itself. Raises if that cannot be known."""
        accounts = launch.accounts(call.target)
        if not (accounts and call.header(ACCOUNT_HEADER)):
            return call
        key = digest(accounts, call.header(ACCOUNT_HEADER), call.header("authorization"))
        routing = self._known.get(key) or self._known.setdefault(key, await self._asked(accounts, call))
        origin = routing.destination(launch.locate(call.target)[0], launch.locate(accounts)[0])
        if origin is None:
            return call
        headers = call.without(REGION_HEADER) + routing.headers
        return replace(call, target=launch.moved(call.target, origin), headers=headers)

    async def _asked(self, accounts: str, call: UpstreamCall) -> Routing:
        question = UpstreamCall(
            "GET", accounts, [pair for pair in call.headers if pair[0].lower() in LOGIN_HEADERS], b""
        )
        status, answer = None, None
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(_PATIENCE), self._upstream.send(question) as reply:
                status, answer = reply.status, parse(await head_of(reply, _LONGEST_ANSWER))
        login = call.header(ACCOUNT_HEADER), call.header("authorization")
        if routing := routing_for(answer if status == 200 else None, *login):
            return routing
        cause = {None: "did not answer", 200: "named no usable routing"}.get(status, f"answered {status}")
        raise Refused(401 if status == 401 else 503, NOT_SENT.format(cause=cause))  # A 401 makes Codex renew a token.
