"""Drives the exchange of one request that carries a conversation, from its body to the end of its reply."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import aiohttp
from aiohttp import web

from .._core.data import dumps, loads, parse
from .._core.errors import CannotFit, InvalidInput, StoreError, setting_behind
from .._core.owner import Owner, caller_of
from .._exchange.answers import AnswerReader
from .._exchange.apis import ApiRequest, Route, api_request_of
from .._exchange.exchange import Exchange
from .._exchange.fallback import described, reason_for
from .._exchange.replies import LONGEST_HEAD, PATIENCE, Opening, Watcher
from .._exchange.tools.rounds import Rounds, after_refusal, with_tools
from .._providers.overflow import ErrorClass, classify_error
from .._service import Billing, Outline, Service, may_cure
from .._settings.budget import Window
from . import bodies
from .access import USER_HEADER, Refused, scope_of, with_end_user
from .agent_headers import origin_of, purpose_of
from .monitor import LogEntry, Monitor
from .options import LOCAL_SCOPE, Local, Options
from .spliced import SplicedReply
from .summarizer import Caller, caller
from .upstream import Upstream, UpstreamCall, head_of, relay
from .windows import Windows, compacts_at
from .workers import Workers
from .workspaces import Workspaces

OUTCOME_HEADER = "x-ctxfold-outcome"
_LONG_CONTEXT = 1_000_000  # The window that Anthropic's beta header asks for.


@dataclass(frozen=True)
class Parts:
    """The objects that the handlers of all requests use."""

    options: Options
    service: Service
    upstream: Upstream
    windows: Windows
    workspaces: Workspaces
    monitor: Monitor
    workers: Workers


class Handler:
    """Serves one request. `exchange` is None if no first view could be made, and then the original goes upstream.

    The request is parsed only while a worker has it. Otherwise it is kept as the bytes that came and those that went.
    With ctxfold's tools, each round has an exchange of its own.
    """

    def __init__(self, parts: Parts, routes: list[Route], call: UpstreamCall, entry: LogEntry) -> None:
        # Usage is read off the reply, so it must come in an encoding that we know.
        headers = [
            (k, bodies.with_known_encodings(v) if k.lower() == "accept-encoding" else v) for k, v in call.headers
        ]
        self.original = replace(call, headers=headers)
        self.parts, self.routes, self.route, self.entry = parts, routes, routes[0], entry
        self.exchange: Exchange | None = None
        self._rounds: Rounds | None = None
        self._with_tools: ApiRequest | None = None  # The request, if the tools change it and it has no rounds.
        self._view = b""  # The latest that was written.
        self._outline: Outline | None = None
        self._own_limit: int | None = None
        self._is_over = False  # A worker goes on when the client has left.

    async def run(self, request: web.Request) -> web.StreamResponse:
        """Have the upstream answer the request, and pass its reply on."""
        try:
            call = await self._first()
            if self._rounds and self.exchange:
                return await self._in_rounds(request, self._rounds, call)
            async with self._taken(call) as (reply, head, refusal):
                return await self._relay(request, reply, head, was_refused=bool(refusal))
        except CannotFit as error:
            self.entry.outcome = "cannot_fit"
            return web.json_response(
                self.route.api.overflow(f"ctxfold: {error}"), status=400, headers={OUTCOME_HEADER: self._outcome()}
            )
        finally:
            self._is_over = True

    @asynccontextmanager
    async def _taken(self, call: UpstreamCall) -> AsyncIterator[tuple[aiohttp.ClientResponse, bytes, Any]]:
        """Send views until the upstream takes one or there is no better one. Gives that reply, and its `_opening`."""
        while True:
            async with self.parts.upstream.send(call) as reply:
                head, refusal = await self._opening(reply)
                if not (better := refusal and await self._after(reply, refusal)):
                    yield reply, head, refusal
                    return
                call = better

    async def _in_rounds(self, request: web.Request, rounds: Rounds, call: UpstreamCall) -> web.StreamResponse:
        """Once the client's stream has begun, a failure can reach it only as an event."""
        client = SplicedReply(request, rounds)
        with client.kept_alive():
            try:
                while True:
                    async with self._taken(call) as (reply, head, refusal):
                        if refusal or reply.status != 200:
                            if not client.has_begun:
                                client.stop_pinging()
                                return await self._relay(request, reply, head, was_refused=bool(refusal))
                            error = parse(refusal) if isinstance(refusal, bytes) else {"error": refusal}
                            return await client.end_with(rounds.failure(error))
                        client.take_headers(reply.headers, self._added_headers())
                        await self._read_round(client, rounds, reply, head)
                    if not await self.parts.workers.run(rounds.go_on):
                        return await client.end_with(rounds.closing)
                    call = await self._next_round(rounds)
            except (CannotFit, Refused, aiohttp.ClientError, ConnectionError) as error:
                if not client.has_begun:
                    raise
                too_long = self.route.api.overflow(f"ctxfold: {error}") if isinstance(error, CannotFit) else None
                return await client.end_with(rounds.failure(too_long))

    async def _read_round(
        self, client: SplicedReply, rounds: Rounds, reply: aiohttp.ClientResponse, head: bytes
    ) -> None:
        decode = bodies.decoder_for(reply.headers)
        with self._watching(reply, was_refused=False) as watch:
            while chunk := head or await reply.content.readany():
                await watch(chunk)
                for shown in rounds.read(decode(chunk)):
                    await client.write(shown)
                head = b""

    async def _next_round(self, rounds: Rounds) -> UpstreamCall:
        self.entry.hidden_rounds += 1
        self.parts.monitor.hidden_rounds.inc()
        self.exchange, self._outline = None, None
        call = await self._first()
        return call if self.exchange else await self.parts.workers.run(self._going_on, rounds)

    async def _first(self) -> UpstreamCall:
        started = time.monotonic()
        try:
            first = await self.parts.workers.run(self._started)
        except Refused:
            raise
        except Exception as error:
            shadow = self.parts.options.shadow
            reason = reason_for(error, needs_a_view=not (shadow or self.route.counts))
            if isinstance(error, CannotFit) and not reason:
                raise
            self._fault(error)
            if not (reason or shadow):
                cause = str(error) if isinstance(error, InvalidInput) else described(error)
                raise Refused(500, f"the proxy's setting {setting_behind(error)} failed: {cause}") from None
            self.entry.forwarded = reason or "fault"
            return self.original
        if self.exchange:
            self.parts.monitor.preparing.observe(time.monotonic() - started)
        return self.original if self.parts.options.shadow else first

    async def _opening(self, reply: aiohttp.ClientResponse) -> tuple[bytes, Any]:
        """What must be read of a reply to know whether it is a refusal, and the refusal if it is one."""
        if (self._live or self.parts.options.tools) and reply.status >= 400:
            head = await head_of(reply, LONGEST_HEAD)
            return head, bodies.decoder_for(reply.headers)(head)
        opening = Opening(bodies.decoder_for(reply.headers))
        if self._live and reply.status == 200:
            with suppress(TimeoutError, aiohttp.ClientError):  # A broken reply raises again when it is passed on.
                async with asyncio.timeout(PATIENCE):
                    while not opening.is_over:
                        opening.add(await reply.content.readany())
        return bytes(opening.head), opening.error

    async def _after(self, reply: aiohttp.ClientResponse, refusal: Any) -> UpstreamCall | None:
        status = None if reply.status == 200 else reply.status
        try:
            if self.exchange:
                error = self.exchange.classify(status, refusal)
                better = await self.parts.workers.run(self._retried, self.exchange, error)
            elif self.entry.retries or self.entry.hidden_rounds:
                return None
            else:  # The request went as it came, and so without its hidden rounds.
                better = await self.parts.workers.run(self._retried_as_it_came, classify_error(status, refusal))
        except CannotFit:
            raise
        except Exception as fault:
            self._fault(fault)
            return None
        if better:
            self.entry.retries += 1
            self.parts.monitor.retries.inc()
        return better

    async def _relay(
        self, request: web.Request, reply: aiohttp.ClientResponse, head: bytes, was_refused: bool
    ) -> web.StreamResponse:
        with self._watching(reply, was_refused) as watch:
            return await relay(request, reply, head, watch, self._added_headers())

    @contextmanager
    def _watching(
        self, reply: aiohttp.ClientResponse, was_refused: bool
    ) -> Iterator[Callable[[bytes], Awaitable[None]]]:
        """Gives a function that learns from each chunk of a reply. Afterwards the request is counted."""
        self.entry.status, watcher = reply.status, Watcher(bodies.decoder_for(reply.headers))
        answered = reply.status == 200 and not self.route.counts and not was_refused
        learner = self._live if answered else None
        is_wanted = (learner and learner.remembers) or (answered and self.exchange and self.exchange.awaits_reply)
        gathering = AnswerReader(bodies.decoder_for(reply.headers)) if is_wanted else None

        async def watch(chunk: bytes) -> None:
            nonlocal learner
            watcher(chunk)
            if learner and (error := watcher.failure()):  # Before the client can see it, and try again.
                exchange, learner = learner, None
                try:
                    await self.parts.workers.run(self._failed, exchange, exchange.classify(None, error))
                except Exception as fault:
                    self._fault(fault)
            # Before the client has the end, since it may then hang up, or open its next conversation.
            if self.exchange and gathering and (answer := gathering.add(chunk)):
                try:
                    await self.parts.workers.run(self._remembered, self.exchange, answer)
                except Exception as fault:
                    self._fault(fault)

        try:
            yield watch
        finally:  # Many clients hang up at the last event, before the stream itself has ended.
            usage = watcher.usage() if answered and self.exchange and self.exchange.is_for_a_reply else None
            if learner:
                learner.succeeded(usage)
            if self._outline and (not self.route.counts or self._outline.report.compacted):
                options = self.parts.options
                local, is_main = options.local or Local(), bool(self.exchange and self.exchange.is_main)
                billing = Billing(answered, self._own_limit, local.run, is_main, local.summary_is_cached)
                self.parts.service.add_to_tally(self._outline, usage, options.shadow, billing)

    @property
    def _live(self) -> Exchange | None:
        """The exchange, if its views are what goes upstream."""
        return None if self.parts.options.shadow else self.exchange

    def _added_headers(self) -> list[tuple[str, str]]:
        headers = [(OUTCOME_HEADER, self._outcome())]
        # Codex would add to the reported usage all the old reasoning in its history, which a view no longer holds.
        if self._live and self.route.api.format == "openai-responses" and self.entry.outcome != "unchanged":
            headers.append(("x-reasoning-included", "true"))
        return headers

    def _outcome(self) -> str:
        """The value of the outcome header, as a structured field: the outcome, and then the known figures."""
        figures = {name: getattr(self.entry, name) for name in ("tokens_before", "tokens_after")}
        parameters = [f"{name}={value}" for name, value in figures.items() if value is not None]
        if self.entry.conversation:
            parameters.insert(0, f'conversation="{self.entry.conversation}"')
        return "; ".join([self.entry.outcome, *parameters])

    # What a worker does.

    def _started(self) -> UpstreamCall:
        parts, call, local = self.parts, self.original, self.parts.options.local
        api_request = self._parsed()
        if api_request is None:
            self.entry.reason = "its body is in no format that is compacted on this route"
            self.entry.forwarded = "unreadable"
            return call
        scope = LOCAL_SCOPE
        if not local:
            credential = scope_of(call.headers, call.target.partition("?")[2])
            scope = with_end_user(credential, call.header(USER_HEADER), api_request.body)
        server, api = parts.options.server(call.target), api_request.route.api
        if parts.options.tools and not self._rounds:
            asked, self._rounds = with_tools(parts.service, Owner(scope), api_request)
            if asked is not api_request and not self._rounds:
                self._with_tools = asked
            api_request = asked
        origin = origin_of(local, call.header) if local else None
        exchange = Exchange(parts.service, server, Owner(scope), api_request, origin)
        exchange.is_recorded = parts.options.record
        self.entry.api = api.format
        lists = exchange.window is None and api.lists_models
        if lists and (listed := parts.windows.listed(call, caller_of(scope), server, exchange.request.model)):
            exchange.window = Window(listed, listed)
        if "context-1m" in call.header("anthropic-beta"):
            exchange.widen(_LONG_CONTEXT)
        exchange.purpose = purpose_of(exchange.api_request, call.header)
        exchange.compacts_at = compacts_at(parts.options, call, exchange.request.model, exchange.window)
        exchange.start()
        if self._rounds:
            self._rounds.note(exchange.owner)
        first = self._written(exchange)
        self._release(exchange)
        self.exchange = exchange
        return first

    def _going_on(self, rounds: Rounds) -> UpstreamCall:
        return self.original.with_body(dumps(rounds.going_on_from(loads(self._view))).encode())

    def _release(self, exchange: Exchange) -> None:
        exchange.release()
        if self._rounds:
            # A method of this handler's would make a cycle, and keep its bytes until the next collection.
            self._rounds.release(partial(_known_request, self.routes, self.original, self.parts.options.max_body))

    def _retried(self, exchange: Exchange, error: ErrorClass) -> UpstreamCall | None:
        with self._reopened(exchange, may_cure(error)):
            return self._written(exchange, is_retry=True) if exchange.retry(error) else None

    def _retried_as_it_came(self, error: ErrorClass) -> UpstreamCall | None:
        body = after_refusal(_request_in(self.routes, self.original, self.parts.options.max_body), error)
        return self.original.with_body(dumps(body).encode()) if body else None

    def _failed(self, exchange: Exchange, error: ErrorClass) -> None:
        with self._reopened(exchange, may_cure(error)):
            exchange.failed(error)

    def _remembered(self, exchange: Exchange, answer: str) -> None:
        exchange.record_reply(answer)
        if self._live and exchange.remembers:
            with self._reopened(exchange, True):
                exchange.remember(answer)

    @contextmanager
    def _reopened(self, exchange: Exchange, needs_text: bool) -> Iterator[None]:
        api_request = self._parsed() if needs_text else None
        if api_request is None:
            yield
            return
        exchange.reopen(api_request)
        try:
            yield
        finally:
            self._release(exchange)

    def _parsed(self) -> ApiRequest | None:
        """The request in the body. A summary that this worker goes on to ask for is asked on its behalf."""
        call, api_request = self.original, self._rounds.api_request if self._rounds else self._with_tools
        api_request = api_request or _request_in(self.routes, call, self.parts.options.max_body)
        if api_request:
            caller.set(Caller(self.parts.upstream, call, api_request))
        return api_request

    def _written(self, exchange: Exchange, is_retry: bool = False) -> UpstreamCall:
        """The call with the latest view, which is the original if nothing has changed. Also notes and records it."""
        call, entry, report = self.original, self.entry, exchange.report
        if self._is_over:
            return call
        if self._rounds or self._with_tools or exchange.outgoing is not exchange.api_request.outer:
            self._view = dumps(exchange.outgoing).encode()
            call = call.with_body(self._view)
        changed = "unchanged" if call is self.original else "edited"
        has_compacted = report.compacted or (entry.hidden_rounds and entry.outcome == "compacted")
        entry.outcome = "shadow" if self.parts.options.shadow else "compacted" if has_compacted else changed
        entry.conversation, entry.reason = report.conversation, exchange.off_limits
        entry.tokens_before, entry.tokens_after = report.tokens_before, report.tokens_after
        entry.summary = report.summary.source if report.summary else entry.summary
        entry.forwarded = report.forwarded
        if report.forwarded == "no_window":
            entry.reason = "the model's window is not known"
        self.parts.monitor.count(report, is_retry)
        try:
            self._outline, self._own_limit = exchange.outline, exchange.own_limit()
            exchange.record(entry.outcome)
        except Exception as fault:  # The view is sound, and sending the original instead would break the cache.
            entry.fault = type(fault).__name__
            self.parts.monitor.faults.inc()
        return call

    def _fault(self, error: Exception) -> None:
        self.entry.outcome, self.entry.fault = "fault", type(error).__name__
        if isinstance(error, StoreError):
            self.entry.reason = str(error)
        self.parts.monitor.faults.inc()


def _request_in(routes: list[Route], call: UpstreamCall, max_body: int) -> ApiRequest | None:
    data = bodies.expanded(call.data, call.header("content-encoding"), max_body)
    return api_request_of(routes, bodies.decoded(data))


def _known_request(routes: list[Route], call: UpstreamCall, max_body: int) -> ApiRequest:
    api_request = _request_in(routes, call, max_body)
    assert api_request  # The same bytes have been read before.
    return api_request
