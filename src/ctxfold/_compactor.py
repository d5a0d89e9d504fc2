"""`Compactor`, the public face of the driver."""

import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from ._core import checks
from ._core.config import Config, budget, configure
from ._core.errors import InvalidInput, MissingRef
from ._core.overflow import classify_error
from ._core.report import Event, Hit, View
from ._driver import tools as agent_tools
from ._driver.driver import Ask, Driver
from ._driver.loop import in_thread
from ._driver.recall import Lines, limit_for, select
from ._driver.recovery import Attempts
from ._formats.request import open_request
from ._formats.usage import prompt_tokens, usage_in
from ._stores.base import Owner

T = TypeVar("T")


class Compactor:
    """Keeps conversations within a budget. Many conversations and threads can share one.

    Give it a `Config`, the same settings as keywords, or both.
    """

    def __init__(self, config: Config | None = None, **settings: Any) -> None:
        config = configure(config, settings)
        if config.model:
            budget(config)  # An unknown model should fail now, not on the first request.
        self._driver = Driver(config)

    @property
    def config(self) -> Config:
        """The settings in force."""
        return self._driver.config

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
        return self._driver.view(
            open_request(messages, format, system, tools), _owner(scope, conversation), Ask(None, _plan(plan))
        )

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
        return self._driver.view(
            open_request(messages, format, system, tools),
            _owner(scope, conversation),
            Ask(checks.text(focus or ""), _plan(plan)),
        )

    def call(self, send: Callable[[Any], T], request: Any, **options: Any) -> T:
        """Prepare a request, `send` it and return the reply. If the provider refuses it as too long, try smaller.

        It takes the keywords of `prepare`. Any other error, and the last refusal, are raised as they came.
        """
        attempts = self._attempts(request, **options)
        while True:
            try:
                reply = send(attempts.view.request)
            except Exception as error:
                if not attempts.retry(classify_error(error, patterns=self.config.overflow_patterns)):
                    raise
            else:
                attempts.succeeded(usage_in(reply))
                return reply

    def observe(self, view: View, usage: Any) -> bool:
        """Anchor the count on the usage that the provider reported for a view. Returns whether it was plausible."""
        if not isinstance(view, View) or view._measured is None:
            raise InvalidInput("observe takes the view that prepare or compact returned, and then the usage")
        reported = prompt_tokens(usage)
        return reported is not None and self._driver.anchors.observe(view._measured, reported)

    def restore(self, messages: Any, *, format: str | None = None, scope: str = "") -> Any:
        """Return the history that a view stands for, in the shape given. Raises `MissingRef` if some is gone."""
        request, given, _, _, unresolved = self._driver.archive.unfold(
            open_request(messages, format), _owner(scope).scope
        )
        if unresolved:
            raise MissingRef(
                f"cannot restore ref {unresolved[0]}: it was collected, it is in another store or scope, "
                "or its message was changed"
            )
        return request.rebuilt([given.original(at) for at in range(len(given.originals))])[1]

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

        It stops at `max_tokens` and says how to go on. That is 0 for no limit, and by default a fifth of the budget
        up to 20,000.
        """
        text = self._driver.archive.text(_owner(scope, conversation), checks.text(ref))
        limit = limit_for(self.config) if max_tokens is None else checks.number(max_tokens) or None
        return select(text, lines, pattern, checks.number(offset), limit, self._driver.count)

    def search(self, query: str, *, limit: int = 10, scope: str = "", conversation: str | None = None) -> list[Hit]:
        """Find the places in stored originals that best match some words."""
        return self._driver.store.search(_owner(scope, conversation), checks.text(query), checks.size(limit))

    def run_tool(self, view: View, name: str, arguments: Any) -> str:
        """Answer a model's call to one of `tool_definitions`. It reaches only the data of the view's conversation."""
        if not isinstance(view, View) or view._measured is None:
            raise InvalidInput(
                "run_tool takes the view that the model was sent, and then the call's name and arguments"
            )
        return agent_tools.run(self._driver, view._measured.owner, checks.text(name), arguments)

    def audit(self, *, scope: str = "", conversation: str | None = None) -> list[Event]:
        """Return the stored record of finished compactions, oldest first."""
        return self._driver.archive.audit(_owner(scope, conversation))

    def gc(self, older_than: timedelta) -> int:
        """Remove the conversations, in every scope, that have not been used for this long. Returns how many."""
        if not isinstance(older_than, timedelta) or older_than < timedelta():
            raise InvalidInput(f"older_than: expected a timedelta of 0 or more, not {older_than!r:.40}")
        return self._driver.store.gc(time.time() - older_than.total_seconds())

    async def aprepare(self, messages: Any, **options: Any) -> View:
        """`prepare`, without blocking the event loop."""
        return await in_thread(self.prepare, messages, **options)

    async def acompact(self, messages: Any, **options: Any) -> View:
        """`compact`, without blocking the event loop."""
        return await in_thread(self.compact, messages, **options)

    async def acall(self, send: Callable[[Any], Awaitable[T]], request: Any, **options: Any) -> T:
        """`call`, with a `send` that is awaited."""
        attempts = await in_thread(self._attempts, request, **options)
        while True:
            try:
                reply = await send(attempts.view.request)
            except Exception as error:
                if not await in_thread(attempts.retry, classify_error(error, patterns=self.config.overflow_patterns)):
                    raise
            else:
                attempts.succeeded(usage_in(reply))
                return reply

    async def arestore(self, messages: Any, **options: Any) -> Any:
        """`restore`, without blocking the event loop."""
        return await in_thread(self.restore, messages, **options)

    async def arecall(self, ref: str, **options: Any) -> str:
        """`recall`, without blocking the event loop."""
        return await in_thread(self.recall, ref, **options)

    async def arun_tool(self, view: View, name: str, arguments: Any) -> str:
        """`run_tool`, without blocking the event loop."""
        return await in_thread(self.run_tool, view, name, arguments)

    async def asearch(self, query: str, **options: Any) -> list[Hit]:
        """`search`, without blocking the event loop."""
        return await in_thread(self.search, query, **options)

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
        return Attempts(
            self._driver,
            open_request(request, format, system, tools),
            _owner(scope, conversation),
            Ask(None, _plan(plan)),
        )


def _owner(scope: str, conversation: str | None = None) -> Owner:
    for name, value in (("scope", scope), ("conversation", "-" if conversation is None else conversation)):
        if not isinstance(value, str) or not value.isprintable() or (name == "conversation" and not value):
            raise InvalidInput(f"{name}: expected printable text, not {value!r:.40}")
    return Owner(scope, conversation)


def _plan(plan: object) -> tuple[str, ...] | None:
    if plan is None:
        return None
    if not isinstance(plan, (list, tuple)) or not all(isinstance(item, str) for item in plan):
        raise InvalidInput(f"plan: expected a list of the steps still to do, as text, not {plan!r:.40}")
    return tuple(item[:1000] for item in plan)
