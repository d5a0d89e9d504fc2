"""The routing that a ChatGPT workspace requires, such as to servers in one country.

Codex asks its backend for that routing, and applies it only to a base URL at that backend. A launch's base URL is not,
so the proxy asks in the same way and applies the answer. As in Codex, a workspace's request is never sent without one.
"""

import asyncio
from base64 import urlsafe_b64decode
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlsplit

import aiohttp

from .._core.cache import Cache
from .._core.data import digest, parse
from .._formats.base import nested
from .access import Refused
from .options import Launch, is_base_url
from .upstream import Call, Upstream, head_of

_ACCOUNT, _REGION = "chatgpt-account-id", "x-openai-account-routing-override"
_LOGIN_HEADERS = ("authorization", _ACCOUNT, "user-agent", "originator", "x-openai-fedramp")
_USUAL_ORIGIN, _UNCONSTRAINED = "https://chatgpt.com", "NO_CONSTRAINT"
_PERSONAL_PLANS = ("free", "go", "plus", "pro", "prolite")
_PATIENCE = 15  # Seconds.
_LONGEST_ANSWER, _LOGINS = 1_000_000, 100


class _Routing(NamedTuple):
    origin: str = _UNCONSTRAINED
    region: str = _UNCONSTRAINED


class Workspaces:
    """Asks once for each token."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._known: Cache[_Routing] = Cache(_LOGINS)

    async def routed(self, launch: Launch, call: Call) -> Call:
        """The call as Codex would have sent it by itself. Raises if that cannot be known."""
        accounts = launch.accounts(call.target)
        if not (accounts and call.header(_ACCOUNT)):
            return call
        key = digest(accounts, call.header(_ACCOUNT), call.header("authorization"))
        origin, region = self._known.get(key) or self._known.setdefault(key, await self._asked(accounts, call))

        own, backend = (_origin(launch.locate(target)[0]) for target in (call.target, accounts))
        if own not in (_USUAL_ORIGIN, backend, origin):  # The user's own gateway, which Codex does not route either.
            return call
        target = launch.moved(call.target, backend if origin == _UNCONSTRAINED else origin)
        headers = call.without(_REGION) + ([] if region == _UNCONSTRAINED else [(_REGION, region)])
        return replace(call, target=target, headers=headers)

    async def _asked(self, accounts: str, call: Call) -> _Routing:
        question = Call("GET", accounts, [pair for pair in call.headers if pair[0].lower() in _LOGIN_HEADERS], b"")
        status, answer = None, None
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(_PATIENCE), self._upstream.send(question) as reply:
                status, answer = reply.status, parse(await head_of(reply, _LONGEST_ANSWER))
        if status == 200 and (routing := _routing_in(answer, call.header(_ACCOUNT))):
            return routing
        if _plan(call.header("authorization")) in _PERSONAL_PLANS:  # No organisation stands behind these.
            return _Routing()
        cause = {None: "did not answer", 200: "named no usable routing"}.get(status, f"answered {status}")
        raise Refused(
            401 if status == 401 else 503,  # After a 401 Codex renews its token.
            f"the request was not sent, since your ChatGPT workspace may restrict where it goes, and ChatGPT {cause} "
            "when asked about that. If this lasts, run codex without ctxfold",
        )


def _routing_in(answer: object, account: str) -> _Routing | None:
    entries = answer.get("accounts") if isinstance(answer, dict) else None
    listed = entries if isinstance(entries, list) else []
    match [entry for entry in listed if isinstance(entry, dict) and entry.get("id") == account]:
        case [{"workspace_backend_origin": str(origin), "account_routing_override": str(region)}]:
            origin = origin.removesuffix("/")
            is_secure = origin.startswith("https://") and is_base_url(origin) and _origin(origin) == origin
            if (is_secure or origin == _UNCONSTRAINED) and region.isascii() and region.isidentifier():
                return _Routing(origin, region)
    return None


def _plan(authorization: str) -> object:
    """The plan that a login's token names."""
    with suppress(IndexError, ValueError):
        claims = parse(urlsafe_b64decode(authorization.split(".")[1] + "=="))
        if isinstance(claims, dict):
            return nested(claims, "https://api.openai.com/auth").get("chatgpt_plan_type")
    return None


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"
