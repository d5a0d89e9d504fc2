"""The web server: its routes, its chores, and its start and end."""

import asyncio
import logging
import os
import signal
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NoReturn

import aiohttp
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from .._core.errors import InvalidInput, StoreError
from .._exchange.apis import openai_error, routes_of
from .._service import Service
from .._settings.config import Config, configure, is_given
from . import bodies
from .access import TOKEN_HEADER, Refused, admit
from .handler import Handler, Parts
from .monitor import LogEntry, Monitor, log
from .options import Options
from .summarizer import from_upstream
from .upstream import LONG_HEADERS, Upstream, call_for, relay, why_forwarded, without_defaults
from .windows import Windows
from .workers import Workers, set_up_threads
from .workspaces import Workspaces

_CACHE_BYTES = 24_000_000
_CHORES = ThreadPoolExecutor(1)  # A thread of their own, so that chores and the exit never wait behind requests.
_SAVE_EVERY, _EXPIRE_EVERY = 1, 3600  # Seconds.


def serve(config: Config, options: Options) -> None:
    """Run until SIGTERM or SIGINT, then finish the requests under way, and end the process."""
    asyncio.run(_until_a_signal(service_for(config, options), options))


def service_for(config: Config, options: Options) -> Service:
    """The service behind a proxy."""
    for name in ("summarizer", "fallback_summarizer", "memory_summarizer"):
        provider, _, model = str(getattr(config, name)).partition(":")
        if options.shadow or provider == "upstream":  # In shadow mode a summary would be a cost for nothing.
            config = configure(config, {name: None if options.shadow else from_upstream(model)})
    if not is_given(config, "cache_bytes"):  # A library shares each text with its caller, and a proxy has its own copy.
        config = configure(config, {"cache_bytes": _CACHE_BYTES})
    return Service(config, keeps_usage=True, keeps_for=options.expire)


async def _until_a_signal(service: Service, options: Options) -> NoReturn:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))

    async def listen(runner: web.AppRunner) -> None:
        try:
            await web.TCPSite(runner, options.host, options.port, backlog=1024).start()
        except OSError as error:
            raise InvalidInput(f"cannot listen on {options.host}:{options.port}: {error.strerror}") from None
        host = f"[{options.host}]" if ":" in options.host else options.host
        log(listening=f"http://{host}:{runner.addresses[0][1]}", upstream=options.upstream)

    await run(service, options, listen, stop)
    os._exit(0)  # Python would wait for threads that wait for summaries. A store is safe from an exit at any point.


async def run(
    service: Service,
    options: Options,
    listen: Callable[[web.AppRunner], Awaitable[None]],
    stop: asyncio.Event,
    routes: Iterable[web.RouteDef] = (),
) -> Parts:
    """Serve until `stop` is set. `routes` are answered by the caller, and never go upstream."""
    set_up_threads()
    upstream = Upstream(options)
    parts = Parts(options, service, upstream, Windows(upstream), Workspaces(upstream), Monitor(), Workers())

    async def handle(request: web.Request) -> web.StreamResponse:
        return await _handle(parts, request)

    app = web.Application(client_max_size=options.max_body)
    app.on_response_prepare.append(without_defaults)
    app.add_routes([*routes, web.route("*", r"/{path:[\s\S]*}", handle)])
    settings: dict[str, Any] = {"access_log": None, "auto_decompress": False, "logger": _quiet(), **LONG_HEADERS}
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=None, **settings)
    await runner.setup()
    try:
        await listen(runner)
        await _chores(parts, stop)
    finally:
        with suppress(TimeoutError):  # aiohttp's own timeout would be waited for twice.
            await asyncio.wait_for(runner.cleanup(), options.drain)
        await _save(parts)
        await upstream.close()
    return parts


async def _handle(parts: Parts, request: web.Request) -> web.StreamResponse:
    entry, headers, options = LogEntry(request.method), request.headers, parts.options
    route = next(iter(routes_of(request.method, request.rel_url.raw_path)), None)
    try:
        parts.monitor.open.inc()
        token, origin = headers.get(TOKEN_HEADER), headers.get("Origin")
        target = admit(options, request.method, request.rel_url.raw_path_qs, headers.get("Host", ""), origin, token)
        entry.path, entry.api = target.partition("?")[0][:200], route.api.format if route else "other"
        if own := request.method in ("GET", "HEAD") and _own_route(parts, entry.path):
            entry.outcome = "own"
            return own
        if "websocket" in headers.get("Upgrade", "").lower():
            raise Refused(426, "WebSocket is not supported; use HTTP")
        if options.launch:
            target = options.launch.routed(target, headers)
        call = call_for(request, target, await bodies.read(request, options.max_body))
        routes = routes_of(request.method, target)  # The access token is no part of these.
        if routes and options.launch:
            call = await parts.workspaces.routed(options.launch, call)
        entry.reason = why_forwarded(call) if routes else None
        entry.forwarded = "signed" if entry.reason else None
        if routes and not entry.reason:
            response = await Handler(parts, routes, call, entry).run(request)
        else:
            async with parts.upstream.send(call) as reply:
                entry.status = reply.status
                response = await relay(request, reply, b"")
    except (Refused, aiohttp.ClientError) as error:
        # A client error's own message can hold the URL, and the URL a key.
        status, cause = (error.status, error) if isinstance(error, Refused) else (502, "the upstream did not answer")
        if status == 502 and options.launch:  # Only its own user can reach a launch's proxy, so it can say more.
            cause = parts.upstream.unreachable.get(options.server(target), cause)
        entry.outcome = "refused" if status != 502 else type(error).__name__
        body = (route.api.error if route else openai_error)(status, f"ctxfold: {cause}")
        entry.status, response = status, web.json_response(body, status=status)
    else:
        entry.status = response.status
    finally:
        parts.monitor.open.dec()
        if entry.outcome != "own":
            parts.monitor.finish(entry)
    return response


def _own_route(parts: Parts, path: str) -> web.Response | None:
    if path == "/metrics":
        return web.Response(body=generate_latest(parts.monitor.registry), headers={"Content-Type": CONTENT_TYPE_LATEST})
    return web.json_response({"status": "ok"}) if path == "/healthz" else None


async def _chores(parts: Parts, stop: asyncio.Event) -> None:
    """Save the tally and expire old conversations, until it is time to stop."""
    loop, expire, due = asyncio.get_running_loop(), parts.options.expire, 0.0
    while not stop.is_set():
        if time.monotonic() >= due:
            due = time.monotonic() + min(expire, _EXPIRE_EVERY)
            try:
                if removed := await loop.run_in_executor(
                    _CHORES, parts.service.expire, expire, parts.options.stores_in
                ):
                    log(expired=removed)
            except StoreError as error:
                log(fault=str(error))
        await _save(parts)
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _SAVE_EVERY)


async def _save(parts: Parts) -> None:
    try:
        await asyncio.get_running_loop().run_in_executor(_CHORES, parts.service.save_tally)
    except StoreError as error:
        log(fault=str(error))


def _quiet() -> logging.Logger:
    """A logger that writes only the kind of a fault. aiohttp would quote a malformed line, perhaps a credential."""

    def by_kind(record: logging.LogRecord) -> bool:
        log(fault=type(record.exc_info[1]).__name__ if record.exc_info else "http")
        return False

    logger = logging.Logger("ctxfold.http", logging.WARNING)
    logger.addFilter(by_kind)
    return logger
