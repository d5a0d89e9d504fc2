"""An OpenAI or Anthropic client that compacts, for any framework that takes a client.

Every method of both SDKs ends in the client's `request`. There the body is complete, and a cloud's client has not yet
moved the model into the path or signed anything. So that one method is replaced, on a copy of the client.
A subclass would not do: Anthropic's client looks for credentials only if its type is exactly its own.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from .._compactor import Compactor, service_of
from .._core.data import Json
from .._core.errors import InvalidInput
from .._core.loop import in_thread
from .._core.owner import Owner, owner_of
from .._core.report import Report
from .._exchange.apis import Route, api_request_of, routes_of
from .._exchange.exchange import Exchange
from .._exchange.fallback import forgiven, forgiving, or_as_it_came
from .._exchange.sending import asend_until_taken, send_until_taken
from .._exchange.tools.clients import asplice_into, splice_into
from .._exchange.tools.rounds import Rounds, after_refusal, with_tools
from .._providers.overflow import classify_error
from .._service import Service
from ._adapter import OnReport, checked, reporter

__all__ = ["wrap"]

Client = TypeVar("Client")
_BASE_MODULES = ("openai._base_client", "anthropic._base_client")
_LEFT_OUT = ("Omit", "NotGiven")  # The types of the values by which the SDKs take a field out of a body.
_RAW = "X-Stainless-Raw-Response"  # With this header, an SDK leaves its reply unparsed.


def wrap(
    client: Client,
    compactor: Compactor,
    *,
    scope: str = "",
    conversation: str | None = None,
    tools: bool = False,
    on_report: OnReport | None = None,
) -> Client:
    """Return a copy of an OpenAI or Anthropic client whose conversations go through `compactor`.

    The copy is of the same class, and shares the client's connections as `with_options` does. Wrapping a wrapped client
    replaces its compactor and all the keywords. `on_report` is given each request's report just before it is sent.
    With `tools`, the model can look up what was removed, and ctxfold answers those calls itself.
    """
    bases = {base.__name__ for base in type(client).__mro__ if base.__module__ in _BASE_MODULES}
    if not bases:
        raise InvalidInput(f"expected a client of the openai or anthropic package, not a {type(client).__name__}")
    if not isinstance(tools, bool):
        raise InvalidInput(f"tools: expected True or False, not {tools!r:.40}")
    owner = owner_of(scope, conversation)
    service, is_async = service_of(checked(compactor, scope)), "AsyncAPIClient" in bases
    hook = _Hook(service, owner, reporter(on_report), is_async, has_tools=tools and _has_plain_events(client))
    wrapped: Client = hook.copy_of(client)
    return wrapped


@dataclass(frozen=True)
class _Hook:
    service: Service
    owner: Owner
    tell: OnReport
    is_async: bool
    has_tools: bool

    def copy_of(self, original: Any, **changes: Any) -> Any:
        """A copy of a client with the hook in it, and in its own copies."""
        client = type(original).copy(original, **changes)
        request = self._arequest if self.is_async else self._request
        client.request = lambda cast_to, options, *more, **how: request(
            client, options, lambda options: type(client).request(client, cast_to, options, *more, **how)
        )
        client.copy = client.with_options = lambda **changes: self.copy_of(client, **changes)
        return client

    def _request(self, client: Any, options: Any, send: Callable[[Any], Any]) -> Any:
        if not (routes := _routes(options)):
            return send(options)
        # Anthropic's later releases leave it to `request` to make data of the iterators and files in a body.
        if hasattr(client, "_copy_and_prepare"):
            options = client._copy_and_prepare(options)
        client_request = _ClientRequest(self, str(client.base_url), routes, options, send)

        def ask() -> Any:
            if exchange := client_request.start():
                return send_until_taken(forgiving(exchange), client_request.send_view)
            try:
                return client_request.send_whole()
            except Exception as refusal:
                return client_request.send_again(refusal)

        reply = ask()
        if client_request.rounds:
            splice_into(reply, client_request.rounds, ask)
        return reply if client_request.options is options else reply.parse()

    async def _arequest(self, client: Any, options: Any, send: Callable[[Any], Any]) -> Any:
        if not (routes := _routes(options)):
            return await send(options)
        if hasattr(client, "_copy_and_prepare"):
            options = await client._copy_and_prepare(options)
        client_request = _ClientRequest(self, str(client.base_url), routes, options, send)

        async def ask() -> Any:
            if exchange := await in_thread(client_request.start):
                return await asend_until_taken(forgiving(exchange), client_request.send_view)
            try:
                return await client_request.send_whole()
            except Exception as refusal:
                return await client_request.send_again(refusal)

        reply = await ask()
        if client_request.rounds:
            await asplice_into(reply, client_request.rounds, ask)
        return reply if client_request.options is options else await reply.parse()


class _ClientRequest:
    """One request of the caller's. That takes one exchange, or with ctxfold's tools one for each round."""

    def __init__(self, hook: _Hook, server: str, routes: list[Route], options: Any, send: Callable[[Any], Any]) -> None:
        self._hook, self._server, self._routes, self._send = hook, server, routes, send
        self.options = options
        self.rounds: Rounds | None = None
        self._view: Json = {}  # The latest that was sent.
        self._started: Exchange | Report | None = None  # None means that the body holds no conversation.

    def start(self) -> Exchange | None:
        """The present round's exchange, with its first view. None means that the request must go whole."""
        route = self._routes[0]
        self._started = or_as_it_came(self._exchange, route.api.format, needs_a_view=not route.counts)
        return self._started if isinstance(self._started, Exchange) else None

    def _exchange(self) -> Exchange | None:
        hook, rounds = self._hook, self.rounds
        api_request = rounds.api_request if rounds else api_request_of(self._routes, _body(self.options))
        if api_request is None:
            return None
        if hook.has_tools and not rounds:
            api_request, rounds = with_tools(hook.service, hook.owner, api_request)
        exchange = Exchange(hook.service, self._server, hook.owner, api_request)
        exchange.start()
        if rounds:
            rounds.note(exchange.owner)
            self.rounds, self.options = rounds, _unparsed(self.options)
        return exchange

    def send_view(self, body: Json) -> Any:
        """Send a body that the exchange has written."""
        assert isinstance(self._started, Exchange)
        self._hook.tell(self._started.report)
        self._view = body
        return self._send(_with_body(self.options, body))

    def send_whole(self) -> Any:
        """Send the request as it came. A later round goes on from the latest view, since the history may not fit."""
        if isinstance(self._started, Report):
            self._hook.tell(self._started)
        if self.rounds:
            return self._send(_with_body(self.options, self.rounds.going_on_from(self._view)))
        return self._send(self.options)

    def send_again(self, refusal: Exception) -> Any:
        """Follow a refusal of `send_whole` that the lack of hidden rounds explains. Any other is raised."""
        if self._hook.has_tools and not self.rounds:
            body = forgiven(
                lambda: after_refusal(api_request_of(self._routes, _body(self.options)), classify_error(refusal))
            )
            if body:
                return self._send(_with_body(self.options, body))
        raise refusal


def _has_plain_events(client: Any) -> bool:
    """Only a client whose streams are AWS's binary frames has a decoder of its own."""
    return type(client)._make_sse_decoder.__module__ in _BASE_MODULES


def _routes(options: Any) -> list[Route]:
    if not isinstance(options.json_data, dict):
        return []
    return routes_of(options.method.upper(), options.url)


def _body(options: Any) -> Json:
    fields = {**options.json_data, **(options.extra_json or {})}
    return {key: value for key, value in fields.items() if type(value).__name__ not in _LEFT_OUT}


def _unparsed(options: Any) -> Any:
    """The options of the same request for a raw reply. If they ask for one already, the very same."""
    headers = dict(options.headers or {})
    if headers.get(_RAW):
        return options
    changed = copy.copy(options)
    changed.headers = {**headers, _RAW: "raw"}
    return changed


def _with_body(options: Any, body: Json) -> Any:
    changed = copy.copy(options)
    # Some clouds' clients take the model out of the body that they are given.
    changed.json_data, changed.extra_json = dict(body), None
    return changed
