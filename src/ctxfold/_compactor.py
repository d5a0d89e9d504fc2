"""The driver: the one place where the engine and the store meet."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal, TypeVar

from . import _engine
from ._core import checks
from ._core.config import Config, budget, configure, policy
from ._core.counting import counter, remembering
from ._core.data import REF_LENGTH
from ._core.edits import Edits
from ._core.errors import InvalidInput, MissingRef
from ._core.history import History, Kind
from ._core.report import Event, Hit, Report, View
from ._core.speakers import typed
from ._driver.anchors import Anchors, measured
from ._driver.archive import Archive
from ._driver.planning import terms_for
from ._driver.reader import Reader
from ._driver.recall import Lines, select
from ._engine.draft import Draft
from ._engine.gate import Verdict, decide
from ._engine.repair import problems
from ._formats.request import Request, open_request
from ._formats.usage import prompt_tokens
from ._formats.writer import Writer
from ._stores import open_store
from ._stores.base import Owner

T = TypeVar("T")
_RECALL_TOKENS, _RECALL_SHARE = 20_000, 0.2


class Compactor:
    """Keeps conversations within a budget. Many conversations and threads can share one.

    Give it a `Config`, the same settings as keywords, or both.
    """

    def __init__(self, config: Config | None = None, **settings: Any) -> None:
        self._config = configure(config, settings)
        if self._config.model:
            budget(self._config)  # An unknown model should fail now, not on the first request.
        self._policy = policy(self._config)
        self._count = remembering(counter(self._config.counter))
        self._store = open_store(self._config.store)
        self._reader = Reader(self._count)
        self._archive = Archive(self._store, self._reader, self._policy)
        self._anchors = Anchors()

    @property
    def config(self) -> Config:
        """The settings in force."""
        return self._config

    def prepare(
        self,
        messages: Any,
        *,
        system: Any = None,
        tools: Any = None,
        format: str | None = None,
        scope: str = "",
        conversation: str | None = None,
    ) -> View:
        """Return what to send for a message list or a request body, compacting it if it is due.

        `system` and `tools` are counted, and not returned. Raises `CannotFit` if nothing can make it fit.
        """
        return self._view(open_request(messages, format, system, tools), _owner(scope, conversation), None)

    def compact(
        self,
        messages: Any,
        *,
        focus: str | None = None,
        system: Any = None,
        tools: Any = None,
        format: str | None = None,
        scope: str = "",
        conversation: str | None = None,
    ) -> View:
        """Like `prepare`, but compact now, whatever the size. What matches `focus` is likelier to stay."""
        return self._view(
            open_request(messages, format, system, tools), _owner(scope, conversation), checks.text(focus or "")
        )

    def observe(self, view: View, usage: Any) -> bool:
        """Anchor the count on the usage that the provider reported for a view. Returns whether it was plausible."""
        if not isinstance(view, View) or view._measured is None:
            raise InvalidInput("observe takes the view that prepare or compact returned, and then the usage")
        reported = prompt_tokens(usage)
        return reported is not None and self._anchors.observe(view._measured, reported)

    def restore(self, messages: Any, *, format: str | None = None, scope: str = "") -> Any:
        """Return the history that a view stands for, in the shape given. Raises `MissingRef` if some is gone."""
        request = open_request(messages, format)
        given = self._reader.read(request, _owner(scope).scope)
        given, _, unresolved = self._archive.unfold(scope, request.format, given)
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
        text = self._archive.text(_owner(scope, conversation), checks.text(ref).strip().removeprefix("ref=").lower())
        if max_tokens is None:
            sized = self._config.budget or self._config.window or self._config.model
            max_tokens = (
                min(_RECALL_TOKENS, max(100, int(_RECALL_SHARE * budget(self._config)))) if sized else _RECALL_TOKENS
            )
        return select(text, lines, pattern, checks.number(offset), checks.number(max_tokens) or None, self._count)

    def search(self, query: str, *, limit: int = 10, scope: str = "", conversation: str | None = None) -> list[Hit]:
        """Find the places in stored originals that best match some words."""
        return self._store.search(_owner(scope, conversation), checks.text(query), checks.size(limit))

    def audit(self, *, scope: str = "", conversation: str | None = None) -> list[Event]:
        """Return the stored record of finished compactions, oldest first."""
        return self._archive.audit(_owner(scope, conversation))

    def gc(self, older_than: timedelta) -> int:
        """Remove the conversations, in every scope, that have not been used for this long. Returns how many."""
        if not isinstance(older_than, timedelta) or older_than < timedelta():
            raise InvalidInput(f"older_than: expected a timedelta of 0 or more, not {older_than!r:.40}")
        return self._store.gc(time.time() - older_than.total_seconds())

    async def aprepare(self, messages: Any, **options: Any) -> View:
        """`prepare`, without blocking the event loop."""
        return await _in_thread(self.prepare, messages, **options)

    async def acompact(self, messages: Any, **options: Any) -> View:
        """`compact`, without blocking the event loop."""
        return await _in_thread(self.compact, messages, **options)

    async def arestore(self, messages: Any, **options: Any) -> Any:
        """`restore`, without blocking the event loop."""
        return await _in_thread(self.restore, messages, **options)

    async def arecall(self, ref: str, **options: Any) -> str:
        """`recall`, without blocking the event loop."""
        return await _in_thread(self.recall, ref, **options)

    async def asearch(self, query: str, **options: Any) -> list[Hit]:
        """`search`, without blocking the event loop."""
        return await _in_thread(self.search, query, **options)

    def _view(self, request: Request, owner: Owner, focus: str | None) -> View:
        """The one way through. A focus, even an empty one, makes the compaction manual."""
        sent = self._reader.read(request, owner.scope)
        given, shown, _ = self._archive.unfold(owner.scope, request.format, sent)
        history, model = given.history, self._config.model or request.model
        owner = owner._replace(conversation=owner.conversation or _opening(history))

        terms = terms_for(self._config, request, self._count, given.original)
        fixed = sum(size.tokens for size in terms.fixed.values())
        calibration = self._anchors.calibration(owner, model, history, fixed, terms.factor)
        terms = replace(terms, calibration=calibration, forced=focus is not None, focus=focus or "")
        stored, key = self._archive.edits(owner, history)
        earlier = max(stored, shown, key=_recency)

        draft, layers = _engine.run(Draft(history, earlier, terms), _engine.on_arrival(self._config))
        verdict, waiting = decide(draft), draft
        if verdict.due:
            self._announce("started", owner, verdict, waiting)
        draft, more = _engine.run(draft.begin() if verdict.due else draft, _engine.at_trigger(self._config))
        compacted = draft.edits != waiting.edits

        runs = list(Writer(request.format, history, draft.edits, given.original).runs())
        if (
            draft.edits != earlier
            and self._archive.commit(owner, key, request.format, history, draft.edits, runs) != draft.edits
        ):
            return self._view(request, owner, focus)  # Another process got there first. Send what it sends.
        if compacted:
            self._announce("finished", owner, verdict, waiting, draft, key)
        elif verdict.due or verdict.held:
            verdict = verdict if verdict.held else Verdict(False, f"{verdict.reason}, but nothing could be removed")
            self._announce("skipped", owner, verdict, waiting, draft)

        as_sent = draft.edits == shown
        kept = map(sent.original, range(len(sent.originals))) if as_sent else (m for run in runs for m in run.messages)
        messages, whole = request.rebuilt(list(kept))
        report = Report(
            format=request.format.name,
            conversation=owner.conversation or "",
            budget=terms.budget,
            tokens_before=Draft(history, shown, terms).tokens,
            tokens_after=draft.tokens,
            compacted=compacted,
            reason=verdict.reason,
            layers=(*layers, *more),
            repairs=tuple(problems(draft.steps, len(request.prompt))),
            messages_folded=draft.start,
            ref=history.ref(draft.fold.through) if draft.fold else None,
            policy=self._policy,
        )
        return View(messages=messages, request=whole, report=report, _measured=measured(owner, model, draft))

    def _announce(
        self,
        kind: Literal["started", "finished", "skipped"],
        owner: Owner,
        verdict: Verdict,
        before: Draft,
        after: Draft | None = None,
        key: str = "",
    ) -> None:
        event = Event(
            kind=kind,
            scope=owner.scope,
            conversation=owner.conversation or "",
            reason=verdict.reason,
            trigger="manual" if before.terms.forced else "auto",
            actor=self._config.actor,
            policy=self._policy,
            tokens_before=before.tokens,
            tokens_after=after.tokens if after else None,
            time=time.time(),
        )
        if kind == "finished":
            self._archive.note(owner, key, event)
        if self._config.on_event:
            self._config.on_event(event)


def _owner(scope: str, conversation: str | None = None) -> Owner:
    for name, value in (("scope", scope), ("conversation", "-" if conversation is None else conversation)):
        if not isinstance(value, str) or not value.isprintable() or (name == "conversation" and not value):
            raise InvalidInput(f"{name}: expected printable text, not {value!r:.40}")
    return Owner(scope, conversation)


def _opening(history: History) -> str:
    """A conversation's id, from its messages up to the first that the user typed."""
    for at, message in enumerate(history.messages):
        if message.role != "user" or any(part.kind is not Kind.TEXT or typed(part.text) for part in message.parts):
            return history.ref(at + 1)
    return history.chain[-1][:REF_LENGTH]


def _recency(edits: Edits) -> int:
    return max((edit.since for edit in edits), default=0)


async def _in_thread(function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    import asyncio  # It is slow to import, and whoever awaits this has it already.

    return await asyncio.to_thread(function, *arguments, **options)
