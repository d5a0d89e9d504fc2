"""Talking to the upstream, and passing its replies on."""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any
from urllib.parse import parse_qsl

import aiohttp
from aiohttp import web
from yarl import URL

from .access import TOKEN_HEADER, USER_HEADER
from .options import Options

Headers = list[tuple[str, str]]
# Headers that describe one connection, not the message.
_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "proxy-connection"}
# Headers in which a client or a launch's plugin speaks to the proxy. They go no further.
COMPACTS_AT_HEADER = "x-ctxfold-compacts-at"
_FOR_US = (COMPACTS_AT_HEADER, "x-ctxfold-session", USER_HEADER)
_OURS = {"host", "content-length", "expect", "proxy-authorization", TOKEN_HEADER}
_CONNECT = 30  # Seconds. A reply itself may take any time.
LONG_HEADERS: dict[str, Any] = {"max_line_size": 1 << 16, "max_field_size": 1 << 16}  # Some tokens pass the usual 8 kB.

# AWS's schemes, and those of other clouds that are modelled on them. All include a hash of the body.
_AWS_SCHEME = re.compile(r"(?:aws4-|[\w-]{0,40}hmac-sha)[\w-]+ ", re.I)
_AWS_SIGNED_HEADERS = re.compile(r"SignedHeaders=([^, ]*)")
_OF_THE_BODY = re.compile(r"digest|content-length|content-md5|x-content-sha256", re.I)


@dataclass(frozen=True)
class UpstreamCall:
    """A request as it will go upstream, credentials and all."""

    method: str
    target: str = field(repr=False)
    headers: Headers = field(repr=False)
    data: bytes = field(repr=False)

    def header(self, name: str) -> str:
        """A header's value, or nothing."""
        return next((value for key, value in self.headers if key.lower() == name), "")

    def without(self, *names: str) -> Headers:
        """The headers other than these."""
        return [(key, value) for key, value in self.headers if key.lower() not in names]

    def with_body(self, data: bytes) -> "UpstreamCall":
        """The same call with another body, not compressed."""
        stale = ("content-encoding", "content-md5", "content-digest", "digest")
        return UpstreamCall(self.method, self.target, self.without(*stale), data)


def call_for(request: web.Request, target: str, data: bytes) -> UpstreamCall:
    """The call that repeats a client's request."""
    headers = [(key, value) for key, value in end_to_end(request.headers) if key.lower() not in _OURS]
    return UpstreamCall(request.method, target, headers, data)


class Upstream:
    """The client for the upstream. It adds no header, keeps no cookie, follows no redirect and decompresses nothing."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self.unreachable: dict[str, str] = {}
        """What went wrong with each server whose last call got no reply."""
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        # Many servers hang up after five seconds.
        self._pooled = _session(aiohttp.TCPConnector(limit=0, keepalive_timeout=4), tracing)
        self._fresh = _session(aiohttp.TCPConnector(limit=0, force_close=True))

    def url(self, call: UpstreamCall) -> str:
        """Where a call goes."""
        return self._options.url(call.target)

    @asynccontextmanager
    async def send(self, call: UpstreamCall) -> AsyncIterator[aiohttp.ClientResponse]:
        """Leaving the context before the reply has ended closes the connection, which cancels the call."""
        server = self._options.server(call.target)
        try:
            reply = await self._request(call)
        except aiohttp.ClientError as error:
            self.unreachable[server] = f"cannot reach {server}: {_cause(error)}"
            raise
        self.unreachable.pop(server, None)
        async with reply:
            yield reply

    async def _request(self, call: UpstreamCall) -> aiohttp.ClientResponse:
        url, connection = URL(self.url(call), encoded=True), {"reused": False}
        how: dict[str, Any] = {"headers": call.without(*_FOR_US), "data": call.data or None, "allow_redirects": False}
        if self._options.launch:
            how |= self._options.launch.connection(str(url))
        try:
            return await self._pooled.request(call.method, url, trace_request_ctx=connection, **how)
        except aiohttp.ClientConnectionError:
            if not connection["reused"]:  # A connection that lay idle may have been closed before we could know.
                raise
            return await self._fresh.request(call.method, url, **how)

    async def close(self) -> None:
        """Close all connections."""
        await self._pooled.close()
        await self._fresh.close()


def _cause(error: aiohttp.ClientError) -> str:
    """Why a call failed, in our words. The error's own message can hold the URL, and the URL a key."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return "its certificate is not trusted; SSL_CERT_FILE can name one that vouches for it"
        case aiohttp.ClientSSLError():
            return "no secure connection could be agreed"
        case aiohttp.ClientProxyConnectionError():
            return f"the web proxy at {error.host}:{error.port} does not answer"
        case aiohttp.ClientHttpProxyError():
            return f"the web proxy answered {error.status}"
        case aiohttp.ClientConnectorDNSError():
            return "its name cannot be looked up"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
    return "it did not answer"


def _session(connector: aiohttp.TCPConnector, *tracing: aiohttp.TraceConfig) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        trace_configs=list(tracing),
        **LONG_HEADERS,
    )


async def _note_reuse(session: aiohttp.ClientSession, trace: SimpleNamespace, event: object) -> None:
    trace.trace_request_ctx["reused"] = True


async def head_of(reply: aiohttp.ClientResponse, most: int) -> bytes:
    """A reply's body, or at least its first `most` bytes."""
    data = bytearray()
    while len(data) < most and (chunk := await reply.content.readany()):
        data += chunk
    return bytes(data)


class _Relayed(web.StreamResponse):
    absent: list[str]


async def without_defaults(request: web.Request, response: web.StreamResponse) -> None:
    """Take back the headers that aiohttp has added to a reply."""
    for name in response.absent if isinstance(response, _Relayed) else ():
        response.headers.pop(name, None)


async def relay(
    request: web.Request,
    reply: aiohttp.ClientResponse,
    head: bytes,
    watch: Callable[[bytes], Awaitable[None]] | None = None,
    added: Iterable[tuple[str, str]] = (),
) -> web.StreamResponse:
    """Pass a reply on as it arrives. `head` is what has been read of it already, and `added` are our headers."""
    response = _Relayed(status=reply.status, reason=reply.reason, headers=end_to_end(reply.headers))
    response.headers.update(added)
    response.absent = [name for name in ("Server", "Content-Type") if name not in reply.headers]
    await response.prepare(request)
    try:
        while chunk := head or await reply.content.readany():
            if watch:
                await watch(chunk)
            await response.write(chunk)
            head = b""
    except (aiohttp.ClientError, ConnectionError):
        # Ending the body properly would pass a broken reply off as a whole one.
        if request.transport:
            request.transport.close()
    return response


def end_to_end(headers: Mapping[str, str]) -> Headers:
    """The headers that describe the message, and not one connection."""
    named = {name.strip() for name in headers.get("Connection", "").lower().split(",")}
    return [(key, value) for key, value in headers.items() if key.lower() not in _HOP and key.lower() not in named]


# Requests that are signed. The proxy has no key to sign a view with, so one signed over its body is only forwarded.


def why_forwarded(call: UpstreamCall) -> str | None:
    """Why a request cannot be changed, if its signature is the reason."""
    authorization, query = call.header("authorization"), dict(parse_qsl(call.target.partition("?")[2]))
    if _AWS_SCHEME.match(authorization) or "X-Amz-Signature" in query:
        signed = query.get("X-Amz-SignedHeaders") or "".join(_AWS_SIGNED_HEADERS.findall(authorization))
        if call.header("x-amz-content-sha256") != "UNSIGNED-PAYLOAD" or _OF_THE_BODY.search(signed):
            return "it is signed over its body (SigV4 or the like), so a view would be refused; use an API key"
    # An HTTP message signature lists what it covers.
    covered = authorization if authorization.lower().startswith("signature ") else call.header("signature-input")
    if _OF_THE_BODY.search(covered):
        return "it is signed over its body (HTTP message signature), so a view would be refused"
    return None
