"""`Compactor`, the public face of the service. The class checks what callers give it, and has no policy of its own."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import Any, TypedDict, TypeVar, Unpack, overload

from ._core import checks
from ._core.errors import InvalidInput
from ._core.loop import in_thread
from ._core.owner import owner_of
from ._core.report import Event, Hit, View
from ._formats import named
from ._formats.request import open_request
from ._formats.usage import report_of
from ._service import Answer, Ask, Attempts, Lines, Reach, Service
from ._settings.config import Config, configure, warn_of_unused
from ._settings.keywords import Settings

T = TypeVar("T")
Manager = TypeVar("Manager", bound=AbstractAsyncContextManager[Any])
_LONGEST_ITEM = 1000  # Characters of one item of a plan.


# The keywords of the methods that only pass them on, so that a type checker refuses one that is misspelt.


class Whose(TypedDict, total=False):
    scope: str
    conversation: str | None


class Beside(TypedDict, total=False):
    """What the model reads beside the messages."""

    system: Any
    tools: Any


class PrepareOptions(Whose, Beside, total=False):
    plan: Sequence[str] | None
    format: str | None


class CompactOptions(PrepareOptions, total=False):
    focus: str | None


class RestoreOptions(TypedDict, total=False):
    format: str | None
    scope: str


class RecallRange(TypedDict, total=False):
    """Which part of an original to recall."""

    lines: Lines
    pattern: str | None
    offset: int
    max_tokens: int | None


class RecallOptions(Whose, RecallRange):
    pass


class QueryOptions(Whose, total=False):
    max_tokens: int | None


class Limit(TypedDict, total=False):
    limit: int


class SearchOptions(Whose, Limit):
    pass


class Compactor:
    """Keeps conversations within a budget. Many conversations and threads can share one.

    Pass a `Config`, the same settings as keywords, or both.
    """

    def __init__(self, config: Config | None = None, **settings: Unpack[Settings]) -> None:
        self._service = Service(configure(config, settings))
        warn_of_unused(self.config)

    @property
    def config(self) -> Config:
        """The settings in force."""
        return self._service.config

    def prepare(
        self,
        messages: Any,
        *,
        plan: Sequence[str] | None = None,
        system: Any = None,
        tools: Any = None,
        format: str | None = None,
        scope: str = "",
        conversation: str | None = None,
    ) -> View:
        """Return what to send for a message list or a request body, compacting it if it is due.

        `plan` lists the steps still to do. `system` and `tools` are counted, and not returned.
        Raises `CannotFit` if nothing can make it fit.
        """
        request = open_request(messages, format, system, tools)
        return self._service.prepare(request, owner_of(scope, conversation), Ask(plan=_plan(plan))).view

    def compact(
        self,
        messages: Any,
        *,
        focus: str | None = None,
        plan: Sequence[str] | None = None,
        system: Any = None,
        tools: Any = None,
        format: str | None = None,
        scope: str = "",
        conversation: str | None = None,
    ) -> View:
        """Like `prepare`, but compact now, whatever the size. What matches `focus` is likelier to stay."""
        request = open_request(messages, format, system, tools)
        ask = Ask(topic=checks.text(focus or ""), plan=_plan(plan))
        return self._service.prepare(request, owner_of(scope, conversation), ask).view

    def call(self, send: Callable[[Any], T], request: Any, **options: Unpack[PrepareOptions]) -> T:
        """Prepare a request, `send` it and return the reply. If the provider refuses it as too long, try smaller.

        The keywords are those of `prepare`. Any other error, and the last refusal, are raised as they came.
        The reply may be a stream of OpenAI's or Anthropic's SDK, or what their `stream` methods return.
        """
        from ._exchange.sending import send_until_taken  # Only those who send should pay for importing it.

        return send_until_taken(self._attempts(request, **options), send)

    def observe(self, view: View, usage: Any) -> bool:
        """Anchor the count on the usage that the provider reported for a view. Returns whether it was plausible."""
        if not isinstance(view, View) or view._receipt is None:
            raise InvalidInput("observe takes the view that prepare or compact returned, and then the usage")
        reported = report_of(usage)
        return reported is not None and self._service.observe(view.report, view._receipt, reported)

    def restore(self, messages: Any, *, format: str | None = None, scope: str = "") -> Any:
        """Return the history that a view stands for, in the shape given. Raises `MissingRef` if some is gone."""
        return self._service.restore(open_request(messages, format), owner_of(scope).scope)

    def recall(
        self,
        ref: str,
        *,
        lines: Lines = None,
        pattern: str | None = None,
        offset: int = 0,
        max_tokens: int | None = None,
        scope: str = "",
        conversation: str | None = None,
    ) -> str:
        """Return an original's text: all of it, a range of `lines`, or the lines that match a regular expression.

        The text stops at `max_tokens` and says how to go on. The default is a fifth of the budget, up to 20,000, and 0
        means no limit. Under a limit, a label stands for the data of an image or other media.
        """
        if max_tokens is not None:
            max_tokens = checks.number(max_tokens)
        owner = owner_of(scope, conversation)
        return self._service.recall([owner], checks.text(ref), lines, pattern, checks.number(offset), max_tokens)

    def query(
        self, ref: str, sql: str, *, max_tokens: int | None = None, scope: str = "", conversation: str | None = None
    ) -> str:
        """Run one read-only SQLite statement on a stored table or list of records, named `result`. Return CSV.

        `max_tokens` is as in `recall`. Raises `InvalidInput` if there is no table, or the statement fails.
        """
        if max_tokens is not None:
            max_tokens = checks.number(max_tokens)
        return self._service.query([owner_of(scope, conversation)], checks.text(ref), checks.text(sql), max_tokens)

    def search(self, query: str, *, limit: int = 10, scope: str = "", conversation: str | None = None) -> list[Hit]:
        """Find the places in stored originals that best match some words."""
        return self._service.search([owner_of(scope, conversation)], checks.text(query), checks.size(limit))

    def run_tool(self, view: View, name: str, arguments: Any) -> str:
        """Answer a model's call to one of `tool_definitions`. A tool reaches only what the view's history held."""
        return self._answer(view, name, arguments).text

    def run_tool_with_images(self, view: View, name: str, arguments: Any) -> Any:
        """Like `run_tool`, but a result with images is given as content in the view's format, if that allows them."""
        text, images, _ = self._answer(view, name, arguments)
        if not images:
            return text
        return named(view.report.format).with_images(text, images)

    def audit(self, *, scope: str = "", conversation: str | None = None) -> list[Event]:
        """Return the stored record of finished compactions, oldest first."""
        return self._service.audit(owner_of(scope, conversation))

    def gc(self, older_than: timedelta) -> int:
        """Remove the conversations, in every scope, that have not been used for this long. Returns how many."""
        if not isinstance(older_than, timedelta) or older_than < timedelta():
            raise InvalidInput(f"older_than: expected a timedelta of 0 or more, not {older_than!r:.40}")
        return self._service.gc(time.time() - older_than.total_seconds())

    def export(self, *, scope: str, conversation: str | None = None) -> dict[str, Any]:
        """Return all that is stored for a scope, or for one conversation of it, as data that `json.dump` takes."""
        return self._service.export(owner_of(scope, conversation))

    def forget(self, *, scope: str | None = None, conversation: str | None = None) -> int:
        """Remove a scope, or one conversation of it, from the store and from memory. Returns how many conversations.

        The scope must be named. Callers that name none share `""`, so that scope needs a conversation too.
        """
        if scope is None or (scope == "" and conversation is None):
            raise InvalidInput('forget: name a scope, or a conversation together with the scope ""')
        return self._service.forget(owner_of(scope, conversation))

    async def aprepare(self, messages: Any, **options: Unpack[PrepareOptions]) -> View:
        """`prepare`, without blocking the event loop."""
        return await in_thread(self.prepare, messages, **options)

    async def acompact(self, messages: Any, **options: Unpack[CompactOptions]) -> View:
        """`compact`, without blocking the event loop."""
        return await in_thread(self.compact, messages, **options)

    @overload
    async def acall(
        self, send: Callable[[Any], Awaitable[T]], request: Any, **options: Unpack[PrepareOptions]
    ) -> T: ...
    @overload
    async def acall(
        self, send: Callable[[Any], Manager], request: Any, **options: Unpack[PrepareOptions]
    ) -> Manager: ...
    async def acall(self, send: Callable[[Any], Any], request: Any, **options: Unpack[PrepareOptions]) -> Any:
        """`call`, with a `send` that is awaited, or that returns what an async client's `stream` method does."""
        from ._exchange.sending import asend_until_taken

        return await asend_until_taken(await in_thread(self._attempts, request, **options), send)

    async def arestore(self, messages: Any, **options: Unpack[RestoreOptions]) -> Any:
        """`restore`, without blocking the event loop."""
        return await in_thread(self.restore, messages, **options)

    async def arecall(self, ref: str, **options: Unpack[RecallOptions]) -> str:
        """`recall`, without blocking the event loop."""
        return await in_thread(self.recall, ref, **options)

    async def arun_tool(self, view: View, name: str, arguments: Any) -> str:
        """`run_tool`, without blocking the event loop."""
        return await in_thread(self.run_tool, view, name, arguments)

    async def arun_tool_with_images(self, view: View, name: str, arguments: Any) -> Any:
        """`run_tool_with_images`, without blocking the event loop."""
        return await in_thread(self.run_tool_with_images, view, name, arguments)

    async def aquery(self, ref: str, sql: str, **options: Unpack[QueryOptions]) -> str:
        """`query`, without blocking the event loop."""
        return await in_thread(self.query, ref, sql, **options)

    async def asearch(self, query: str, **options: Unpack[SearchOptions]) -> list[Hit]:
        """`search`, without blocking the event loop."""
        return await in_thread(self.search, query, **options)

    async def aexport(self, *, scope: str, conversation: str | None = None) -> dict[str, Any]:
        """`export`, without blocking the event loop."""
        return await in_thread(self.export, scope=scope, conversation=conversation)

    async def aforget(self, **options: Unpack[Whose]) -> int:
        """`forget`, without blocking the event loop."""
        return await in_thread(self.forget, **options)

    def _answer(self, view: View, name: str, arguments: Any) -> Answer:
        reach = reach_of(self, view)
        if reach is None:
            raise InvalidInput(
                "run_tool takes the view that the model was sent, and then the call's name and arguments"
            )
        return self._service.run_tool(reach, checks.text(name), arguments)

    def _attempts(
        self,
        request: Any,
        *,
        plan: Sequence[str] | None = None,
        system: Any = None,
        tools: Any = None,
        format: str | None = None,
        scope: str = "",
        conversation: str | None = None,
    ) -> Attempts:
        opened = open_request(request, format, system, tools)
        owner, ask = owner_of(scope, conversation), Ask(plan=_plan(plan))
        return self._service.attempts(self._service.read(opened, owner.scope), owner, ask)


def service_of(compactor: Compactor) -> Service:
    """A compactor's service, for the ways in that need more than is public."""
    return compactor._service


def attempts_of(compactor: Compactor, request: Any, **options: Unpack[PrepareOptions]) -> Attempts:
    """The views that `Compactor.call` would send."""
    return compactor._attempts(request, **options)


def reach_of(compactor: Compactor, view: object) -> Reach | None:
    """What a view's tools may get at. None means that no compactor made this view."""
    if not isinstance(view, View) or view._receipt is None:
        return None
    return compactor._service.reach(open_request(view.messages, view.report.format), view._receipt.owner)


def _plan(plan: object) -> tuple[str, ...] | None:
    if plan is None:
        return None
    if not isinstance(plan, (list, tuple)) or not all(isinstance(item, str) for item in plan):
        raise InvalidInput(f"plan: expected a list of the steps still to do, as text, not {plan!r:.40}")
    return tuple(item[:_LONGEST_ITEM] for item in plan)
