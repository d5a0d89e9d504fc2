"""What the adapters share."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from inspect import iscoroutinefunction
from typing import Any, Generic, TypeVar

from .._compactor import Compactor, attempts_of, service_of
from .._core.data import Json
from .._core.errors import InvalidInput, StoreError, missing_extra
from .._core.loop import in_thread
from .._core.owner import owner_of
from .._core.report import Report, View
from .._exchange.answers import final_answer
from .._exchange.fallback import described, forgiven, forgiving, or_as_it_came
from .._exchange.sending import asend_until_taken, send_until_taken
from .._formats.lifetimes import seconds
from .._formats.request import open_request
from .._service import Answer, Attempts, Reach

T = TypeVar("T")
Scope = str | Callable[[Any], str]
"""Whose data it is, or a function that tells from the framework's context."""
OnReport = Callable[[Report], object]


class MissingExtra(InvalidInput, ImportError):
    """An adapter's framework is missing. Code that treats an adapter as optional expects an `ImportError`."""


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Surrounds the imports of a framework. A release that is too old lacks a name, which the extra mends too."""
    try:
        yield
    except ImportError as error:
        raise MissingExtra(f"{missing_extra(name)} ({error})") from None


def checked(compactor: object, scope: Scope, conversation: Any = None) -> Compactor:
    """The compactor, once an adapter's arguments are checked. A mistake would surface deep inside the framework."""
    if not isinstance(compactor, Compactor):
        raise InvalidInput(f"expected a Compactor, not {compactor!r:.40}")
    owner_of("" if callable(scope) else scope, None if callable(conversation) else conversation)
    return compactor


def reporter(on_report: OnReport | None) -> OnReport:
    """The function to give each report to."""
    if on_report is not None and (not callable(on_report) or iscoroutinefunction(on_report)):
        raise InvalidInput(f"on_report: expected a plain function, not {on_report!r:.40}")
    return on_report or (lambda _: None)


class ReportingCaller:
    """A compactor's `call`, `acall` and `aprepare`, but they tell each report, and outlast a failure of ctxfold's."""

    def __init__(self, compactor: Compactor, on_report: OnReport | None) -> None:
        self._compactor, self._tell = compactor, reporter(on_report)

    def call(self, send: Callable[[Json], T], body: Json, **options: Any) -> T:
        """The reply to a view of the body, or else to the body itself."""
        attempts = self._attempts(body, options)
        if isinstance(attempts, Report):
            self._tell(attempts)
            return send(body)
        return send_until_taken(forgiving(attempts), self._telling(attempts, send))

    async def acall(self, send: Callable[[Json], Awaitable[T]], body: Json, **options: Any) -> T:
        """`call`, with a `send` that is awaited."""
        attempts = await in_thread(self._attempts, body, options)
        if isinstance(attempts, Report):
            self._tell(attempts)
            return await send(body)
        return await asend_until_taken(forgiving(attempts), self._telling(attempts, send))

    async def aprepare(self, body: Json, **options: Any) -> View | None:
        """The view of a body, or None if the body is to go as it came."""
        attempts = await in_thread(self._attempts, body, options)
        if isinstance(attempts, Report):
            self._tell(attempts)
            return None
        self._tell(attempts.report)
        return attempts.prepared.view

    def _attempts(self, body: Json, options: Json) -> Attempts | Report:
        owner_of(options["scope"], options["conversation"])  # A wrong scope is the caller's mistake, and is raised.
        return or_as_it_came(lambda: attempts_of(self._compactor, body, **options), options["format"])

    def _telling(self, attempts: Attempts, send: Callable[[Json], T]) -> Callable[[Json], T]:
        def send_view(body: Json) -> T:
            self._tell(attempts.report)
            return send(body)

        return send_view


def resolve(setting: T | Callable[[Any], T], context: object) -> T:
    """The value of a setting that may depend on the run."""
    return setting(context) if callable(setting) else setting


def jsonable(value: Any) -> Any:
    """A copy as plain data. Frameworks let any object into their metadata, and only its type is the same each time."""
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [jsonable(item) for item in value]
    return value if value is None or isinstance(value, (str, int, float, bytes)) else type(value).__name__


def cache_options(*all_settings: Mapping[str, Any] | None) -> Json:
    """The field of a body that asks for the longest lifetime in a framework's settings, which it applies after us."""
    asked = []
    for name, value in ((name, value) for settings in all_settings for name, value in (settings or {}).items()):
        if "cache" in name and not name.endswith(("key", "prompt_cache_retention", "instructions", "definitions")):
            asked.append((value.get("ttl") or value.get("retention")) if isinstance(value, Mapping) else value)
    longest = max(asked, key=seconds, default=None)
    return {"prompt_cache_options": {"ttl": longest}} if seconds(longest) else {}


def reach(compactor: Compactor, messages: list[Json], format: str, scope: str, conversation: str | None) -> Reach:
    """What the tools may get at. A run may resume at a call in another process, which never had the view."""
    return service_of(compactor).reach(open_request(messages, format), owner_of(scope, conversation))


def run_tool(compactor: Compactor, within: Callable[[], Reach], name: str, arguments: Any) -> Answer:
    """`Compactor.run_tool` with any images. If the store is down the model is told so, and the run goes on."""
    try:
        return service_of(compactor).run_tool(within(), name, arguments)
    except StoreError as error:
        logging.getLogger("ctxfold").warning("a call to %s failed (%s)", name, described(error))
        return Answer.error("the stored text cannot be reached at the moment.")


async def remember(compactor: Compactor, view: View, reply: object) -> None:
    """Store the final answer to a view for the scope's other conversations, as `Compactor.call` does by itself."""
    service, receipt = service_of(compactor), view._receipt
    if receipt and service.remembers(receipt.owner) and (answer := final_answer(reply)):
        request = open_request(view.messages, view.report.format)
        await in_thread(forgiven, service.remember, request, receipt.owner, answer)


def as_reply(text: str, has_calls: bool) -> Json:
    """A framework's own kind of reply, in a shape that a provider could have sent."""
    return {"role": "assistant", "content": text, "stop_reason": "tool_use" if has_calls else "end_turn"}


class Mirror(Generic[T]):
    """Messages that stand for a framework's objects, and the way back from a view of them.

    An edit copies only what it changes. So each message is given an empty list, whose identity outlives any edit
    and which, unlike a number, is the same to a hash wherever the message is.
    """

    def __init__(self, pairs: Iterable[tuple[Json, T]]) -> None:
        tagged = [({**message, "origin": []}, original) for message, original in pairs]
        self.messages = [message for message, _ in tagged]
        self._sources = {id(pair[0]["origin"]): pair for pair in tagged}

    def source(self, message: Json) -> tuple[Json, T] | None:
        """A message of the view as it was given, and its object. None if it is new, or came from the store."""
        return self._sources.get(id(message.get("origin")))
