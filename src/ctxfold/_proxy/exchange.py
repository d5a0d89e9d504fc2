"""One request that carries a conversation, from its body to the end of its reply."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace

import aiohttp
from aiohttp import web

from .._core.errors import CannotFit
from .._core.overflow import ErrorClass, classify_error
from .._driver.driver import Driver
from .._driver.loop import in_thread
from . import bodies, tally
from .access import Refused, scope_of
from .apis import Route
from .options import Options
from .replies import Watcher
from .summarizer import Caller, caller
from .upstream import Call, Upstream, head_of, relay
from .views import Views
from .watch import Entry, Watch
from .windows import Windows

_LONGEST_ERROR = 1 << 20


@dataclass(frozen=True)
class Parts:
    """What all requests share."""

    options: Options
    driver: Driver
    upstream: Upstream
    windows: Windows
    watch: Watch
    tally: tally.Tally


class Exchange:
    """`views` is None while the original is what goes upstream, whatever the driver would make of it."""

    def __init__(self, parts: Parts, route: Route, call: Call, entry: Entry) -> None:
        # Usage is read off the reply, so it must come in an encoding that we know.
        encoding = "gzip" if "gzip" in call.header("accept-encoding") else "identity"
        self.original = replace(call, headers=[*call.without("accept-encoding"), ("Accept-Encoding", encoding)])
        self.parts, self.route, self.entry = parts, route, entry
        self.views: Views | None = None

    async def run(self, request: web.Request) -> web.StreamResponse:
        """Send views until the upstream takes one or there is no better one, and pass that reply on."""
        try:
            call = await self._first()
            while True:
                async with self.parts.upstream.send(call) as reply:
                    head = await head_of(reply, _LONGEST_ERROR) if reply.status >= 400 and self.views else b""
                    if better := head and await self._after(reply, head, call):
                        call = better
                        continue
                    watcher = Watcher(reply.headers.get("Content-Encoding", ""))
                    self.entry.status = reply.status
                    self._count()
                    response = await relay(request, reply, head, watcher)
                await self._learn(reply, watcher)
                return response
        except CannotFit as error:
            self.entry.outcome = "cannot_fit"
            return web.json_response(self.route.api.overflow(f"ctxfold: {error}"), status=400)

    async def _first(self) -> Call:
        parts, call, started = self.parts, self.original, time.monotonic()
        scope = scope_of(call.headers, call.target.partition("?")[2])

        def read() -> Views:
            data = bodies.expanded(call.data, call.header("content-encoding"), parts.options.max_body)
            return Views(parts.driver, self.route, scope, call, data)

        try:
            views = await in_thread(read)
            views.window = views.window or await parts.windows.listed(call, scope, views.request.model)
            caller.set(Caller(parts.upstream, call, self.route, views.request.model))
            first = await in_thread(views.first)
        except Refused:
            raise
        except Exception as error:
            if isinstance(error, CannotFit) and not (parts.options.shadow or self.route.counts):
                raise
            self._fault(error)
            return call
        parts.watch.preparing.observe(time.monotonic() - started)
        self.views = views
        self._note(first)
        if not parts.options.shadow:
            return first
        self._count()
        self.views = None
        return call

    async def _after(self, reply: aiohttp.ClientResponse, head: bytes, refused: Call) -> Call | None:
        try:
            text = bodies.expanded(head, reply.headers.get("Content-Encoding", ""), _LONGEST_ERROR)
            error = self._classified(reply.status, text)
            better = await in_thread(self.views.after, error, refused) if self.views else None
        except CannotFit:
            raise
        except Exception as fault:
            self._fault(fault)
            return None
        if better:
            self.entry.retries += 1
            self.parts.watch.retries.inc()
            self._note(better)
        return better

    async def _learn(self, reply: aiohttp.ClientResponse, watcher: Watcher) -> None:
        if self.views and reply.status == 200 and not self.route.counts:
            if (usage := watcher.usage()) or not (error := watcher.error()):
                self.views.answered(usage, None)
            else:
                with suppress(Exception):  # The reply has gone, so there is nobody to tell.
                    await in_thread(self.views.answered, None, self._classified(None, error))

    def _classified(self, status: int | None, body: object) -> ErrorClass:
        return classify_error(status, body, patterns=self.parts.driver.config.overflow_patterns)

    def _note(self, call: Call) -> None:
        if self.views:
            report, entry = self.views.view.report, self.entry
            entry.conversation, entry.tokens_before, entry.tokens_after = (
                report.conversation,
                report.tokens_before,
                report.tokens_after,
            )
            changed = "unchanged" if call is self.original else "edited"
            entry.outcome = "shadow" if self.parts.options.shadow else "compacted" if report.compacted else changed
            self.parts.watch.compactions.inc(report.compacted)

    def _count(self) -> None:
        if self.views and (not self.route.counts or self.views.view.report.compacted):
            view, parts = self.views.view, self.parts
            parts.tally.add(view._measured.owner, tally.figures(view, parts.driver.config, parts.options.shadow))

    def _fault(self, error: Exception) -> None:
        self.entry.outcome, self.entry.fault = "fault", type(error).__name__
        self.parts.watch.faults.inc()
