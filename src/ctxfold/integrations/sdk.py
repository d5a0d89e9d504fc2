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
from .._exchange.apis import Route, envelope_of, routes_of
from .._exchange.exchange import Exchange
from .._exchange.fallback import forgiving, or_as_it_came
from .._exchange.sending import asend_until_taken, send_until_taken
from .._service import Service
from ._adapter import OnReport, checked, reporter

__all__ = ["wrap"]

Client = TypeVar("Client")
_BASE_MODULES = ("openai._base_client", "anthropic._base_client")
_LEFT_OUT = ("Omit", "NotGiven")  # The types of the values by which the SDKs take a field out of a body.


def wrap(
    client: Client,
    compactor: Compactor,
    *,
    scope: str = "",
    conversation: str | None = None,
    on_report: OnReport | None = None,
) -> Client:
    """Return a copy of an OpenAI or Anthropic client whose conversations go through `compactor`.

    The copy is of the same class, and shares the client's connections as `with_options` does. Wrapping a wrapped client
    replaces its compactor and all the keywords. `on_report` is given each request's report just before it is sent.
    """
    bases = {base.__name__ for base in type(client).__mro__ if base.__module__ in _BASE_MODULES}
    if not bases:
        raise InvalidInput(f"expected a client of the openai or anthropic package, not a {type(client).__name__}")
    owner = owner_of(scope, conversation)
    hook = _Hook(service_of(checked(compactor, scope)), owner, reporter(on_report), is_async="AsyncAPIClient" in bases)
    wrapped: Client = hook.copy_of(client)
    return wrapped


@dataclass(frozen=True)
class _Hook:
    service: Service
    owner: Owner
    tell: OnReport
    is_async: bool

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
        if routes := _routes(options):
            # Anthropic's later releases leave it to `request` to make data of the iterators and files in a body.
            if hasattr(client, "_copy_and_prepare"):
                options = client._copy_and_prepare(options)
            exchange = self._started(client, routes, _body(options))
            if isinstance(exchange, Exchange):
                return send_until_taken(forgiving(exchange), self._sender(exchange, options, send))
            if exchange:
                self.tell(exchange)
        return send(options)

    async def _arequest(self, client: Any, options: Any, send: Callable[[Any], Any]) -> Any:
        if routes := _routes(options):
            if hasattr(client, "_copy_and_prepare"):
                options = await client._copy_and_prepare(options)
            exchange = await in_thread(self._started, client, routes, _body(options))
            if isinstance(exchange, Exchange):
                return await asend_until_taken(forgiving(exchange), self._sender(exchange, options, send))
            if exchange:
                self.tell(exchange)
        return await send(options)

    def _sender(self, exchange: Exchange, options: Any, send: Callable[[Any], Any]) -> Callable[[Json], Any]:
        def send_view(body: Json) -> Any:
            self.tell(exchange.report)
            return send(_with_body(options, body))

        return send_view

    def _started(self, client: Any, routes: list[Route], body: Json) -> Exchange | Report | None:
        """The exchange with its first view, or the report of a failure, or None if the body holds no conversation."""

        def start() -> Exchange | None:
            envelope = envelope_of(routes, body)
            if envelope is None:
                return None
            exchange = Exchange(self.service, str(client.base_url), self.owner, envelope)
            exchange.start()
            return exchange

        return or_as_it_came(start, routes[0].api.format, needs_a_view=not routes[0].counts)


def _routes(options: Any) -> list[Route]:
    if not isinstance(options.json_data, dict):
        return []
    return routes_of(options.method.upper(), options.url)


def _body(options: Any) -> Json:
    fields = {**options.json_data, **(options.extra_json or {})}
    return {key: value for key, value in fields.items() if type(value).__name__ not in _LEFT_OUT}


def _with_body(options: Any, body: Json) -> Any:
    changed = copy.copy(options)
    # Some clouds' clients take the model out of the body that they are given.
    changed.json_data, changed.extra_json = dict(body), None
    return changed
