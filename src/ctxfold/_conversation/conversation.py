"""`Conversation`, for callers who want ctxfold to keep the history. All policy is its compactor's."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from .._compactor import Beside, Compactor, Limit, RecallRange, service_of
from .._core import checks
from .._core.data import Json, plain
from .._core.errors import InvalidInput
from .._core.history import History, Message
from .._core.loop import in_thread
from .._core.owner import Owner, owner_of
from .._core.report import Event, Hit, Report, View
from .._formats import named
from .._formats.base import Format
from .._formats.request import Request, as_message, at_message, open_request, read
from .._meaning.speakers import typed
from .._service import Noted
from .._settings.budget import budget_for
from .._settings.config import Config, configure
from .._settings.keywords import Settings
from .transcript import Transcript, TranscriptState

_LONG = 200  # Characters. A shorter turn, such as "go on", may well be meant twice.


@dataclass(frozen=True, kw_only=True, slots=True)
class Status:
    """Where a conversation stands."""

    conversation: str
    """The conversation's id."""
    messages: int
    """How many messages the active transcript has."""
    compactions: int
    report: Report | None
    """The latest view's report, if there has been one since the conversation was opened or started afresh."""


class Conversation:
    """A history that is kept in a transcript at `path`, and opened again from it. Threads can share one.

    The settings are those of `Compactor`. The store is by default the folder `.ctxfold` beside the transcript.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        config: Config | None = None,
        *,
        scope: str = "",
        format: str | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        file, config = Path(checks.path(path)).expanduser().resolve(), configure(config, settings)
        budget_for(config)  # No request will name a model.
        self._scope, self._listener, self._events = owner_of(scope).scope, config.on_event, list[Event]()
        store = file.parent / ".ctxfold" if config.store is None else config.store  # An empty `Store` may be false.
        self._compactor = Compactor(config, store=store, on_event=self._hear)
        self._transcript = Transcript(
            file, TranscriptState(_new_id(), scope, format if format is None else named(format).name)
        )
        for name, given in {"scope": scope, **({"format": format} if format else {})}.items():
            if (kept := getattr(self._transcript.state, name)) != given:
                raise InvalidInput(f"{name}: {file} was started with {kept!r}, not {given!r}")
        self._report: Report | None = None
        # Compactions take turns, and can be slow. Appending takes only the second lock, so it need not wait.
        self._compacting, self._writing = threading.Lock(), threading.RLock()
        self._service = service_of(self._compactor)
        self._service.keep_bookmark_in(_TranscriptBookmark(self._transcript, self._writing))

    def append(self, *messages: Any) -> None:
        """Add messages. They are on disk when it returns, and if one cannot be read then none is added."""
        with self._writing:
            state, added = self._transcript.state, []
            for at, message in enumerate(messages, len(state.messages)):
                with at_message(at):
                    added.append(as_message(message))
            format = open_request([*state.messages, *added], state.format).format
            has_reply = False
            for at, message in enumerate(added, len(state.messages)):
                with at_message(at):
                    has_reply |= read(format, message, len).role == "assistant"
            self._transcript.add(*({"type": "message", "message": message} for message in added))
        if has_reply and self._service.remembers(self._owner):  # No view may follow.
            self._service.remember(self._request(), self._owner)

    def view(self, *, system: Any = None, tools: Any = None) -> View:
        """Return what to send now, compacting if that is due. `system` and `tools` are counted, and not returned."""
        return self._view(self._compactor.prepare, system, tools)

    def compact(self, focus: str | None = None, *, system: Any = None, tools: Any = None) -> View:
        """Like `view`, but compact now, whatever the size. What matches `focus` is likelier to stay."""
        return self._view(partial(self._compactor.compact, focus=focus), system, tools)

    def history(self) -> list[Json]:
        """Return every message so far. Those that a successor transcript left behind come from the store."""
        request = self._request()
        messages = plain([*request.prompt, *request.messages])
        return list(self._compactor.restore(messages, format=self._transcript.state.format, scope=self._scope))

    def status(self) -> Status:
        """Say where the conversation stands, without compacting."""
        with self._writing:
            state = self._transcript.state
            return Status(
                conversation=state.id, messages=len(state.messages), compactions=state.compactions, report=self._report
            )

    def start_afresh(self) -> None:
        """Write any notes that are due, archive the transcript, and start again with only the system prompt."""
        with self._compacting:
            self._service.flush_notes(self._request(), self._owner)
            with self._writing:
                state = replace(self._transcript.state, id=_new_id(), compactions=0, noted=0)
                self._transcript.succeed(state, self._request().prompt)
                self._report = None

    def observe(self, view: View, usage: Any) -> bool:
        """See `Compactor.observe`."""
        return self._compactor.observe(view, usage)

    def search(self, query: str, *, limit: int = 10) -> list[Hit]:
        """Search the notes, and what has left the view of any conversation in this scope and store."""
        self._service.index_notes(self._scope)
        return self._compactor.search(query, limit=limit, scope=self._scope)

    def recall(self, ref: str, **options: Unpack[RecallRange]) -> str:
        """See `Compactor.recall`."""
        return self._compactor.recall(ref, scope=self._scope, **options)

    def query(self, ref: str, sql: str, *, max_tokens: int | None = None) -> str:
        """See `Compactor.query`."""
        return self._compactor.query(ref, sql, max_tokens=max_tokens, scope=self._scope)

    async def aappend(self, *messages: Any) -> None:
        """`append`, without blocking the event loop."""
        await in_thread(self.append, *messages)

    async def aview(self, **options: Unpack[Beside]) -> View:
        """`view`, without blocking the event loop."""
        return await in_thread(self.view, **options)

    async def acompact(self, focus: str | None = None, **options: Unpack[Beside]) -> View:
        """`compact`, without blocking the event loop."""
        return await in_thread(self.compact, focus, **options)

    async def astart_afresh(self) -> None:
        """`start_afresh`, without blocking the event loop."""
        await in_thread(self.start_afresh)

    async def asearch(self, query: str, **options: Unpack[Limit]) -> list[Hit]:
        """`search`, without blocking the event loop."""
        return await in_thread(self.search, query, **options)

    def _view(self, prepare: Callable[..., View], system: Any, tools: Any) -> View:
        with self._compacting:
            state = self._transcript.state
            options = {"system": system, "tools": tools, "format": state.format}
            options |= {"scope": self._scope, "conversation": state.id}
            view, stale = self._once(partial(prepare, **options))
            while stale:
                later, stale = self._once(partial(self._compactor.prepare, **options))
                # The caller still needs to hear of the compaction.
                report = replace(view.report, tokens_after=later.report.tokens_after)
                view = replace(later, report=report) if view.report.compacted > later.report.compacted else later
            self._report = view.report
        messages = plain(view.messages)  # A copy, since callers add cache markers to messages.
        return replace(view, messages=messages, request=messages)

    def _once(self, prepare: Callable[[list[Json]], View]) -> tuple[View, bool]:
        """A view, and whether the messages changed while slow work was done for it."""
        with self._writing:
            state = self._transcript.state
            messages, tried_at = list(state.messages), state.tried_at
        self._events.clear()
        view, config = prepare(messages), self._compactor.config
        report, finished = view.report, next((event for event in self._events if event.kind == "finished"), None)
        with self._writing:
            arrived = state.messages[len(messages) :]
            if not finished:
                return view, bool(arrived) and state.tried_at != tried_at
            entry = {name: getattr(finished, name) for name in ("trigger", "reason", "tokens_before", "tokens_after")}
            entry |= {"messages": len(messages), "messages_folded": report.messages_folded, "ref": report.ref}
            self._transcript.add({"type": "compaction", **entry})
            repeats = config.successors and self._succeed(view, arrived)
            return view, bool(arrived or repeats)

    def _succeed(self, view: View, arrived: list[Json]) -> int:
        """Go on from a view in a new transcript, without turns that a retry repeated. Returns how many those were."""
        state = self._transcript.state
        kept = _without_retries(named(view.report.format), view.messages)
        repeats = len(view.messages) - len(kept)
        self._transcript.succeed(replace(state, noted=max(0, state.noted - repeats)), [*kept, *arrived])
        return repeats

    def _hear(self, event: Event) -> None:
        self._events.append(event)
        if self._listener:
            self._listener(event)

    @property
    def _owner(self) -> Owner:
        return Owner(self._scope, self._transcript.state.id)

    def _request(self) -> Request:
        with self._writing:
            return open_request(list(self._transcript.state.messages), self._transcript.state.format)


@dataclass(frozen=True)
class _TranscriptBookmark:
    """How far the notes have got, as the transcript has it."""

    transcript: Transcript
    writing: AbstractContextManager[object]

    def read(self, history: History) -> Noted:
        return Noted(self.transcript.state.noted, self.transcript.state.tried_at)

    def write(self, history: History, noted: Noted) -> None:
        with self.writing:
            self.transcript.add({"type": "notes", **noted._asdict()})


def _new_id() -> str:
    return os.urandom(8).hex()


# Finding turns that a client's retry added to a history twice.


def _without_retries(format: Format, messages: Sequence[Json]) -> list[Json]:
    """The messages without the repeats of a long turn. The copy that stays is any with recalled passages beside it."""
    kept: list[Message] = []
    for message in (read(format, raw, len) for raw in messages):
        if not (kept and _repeats(kept[-1], message)):
            kept.append(message)
        elif message.marked:
            kept[-1] = message
    return [message.raw for message in kept]


def _repeats(first: Message, second: Message) -> bool:
    if len(_words(second)) < _LONG:
        return False
    if first.raw == second.raw:
        return True
    is_all_text = all(part.kind == "text" for part in (*first.parts, *second.parts))
    return is_all_text and first.marked != second.marked and _words(first) == _words(second)


def _words(message: Message) -> str:
    if not message.typed:
        return ""
    return "".join(map(typed, message.parts)).strip()
