"""`Service`, which does the work of a `Compactor`. Its callers have checked their arguments."""

from collections.abc import Collection, Sequence
from heapq import merge
from typing import Any

from .._core.errors import MissingRef
from .._core.owner import Owner
from .._core.report import Event, Hit, View
from .._formats.request import Request
from .._formats.usage import Reported
from .._settings.budget import budget_for
from .._settings.config import Config
from . import forgetting, telemetry
from .archive.damage import unsearchable
from .ask import Ask
from .calibration import Measured
from .handoffs import Handoff
from .journal import sessions
from .journal.overview import Overview
from .journal.sessions import Origin, Place
from .journal.tally import Billing
from .lookup import recall, tools
from .lookup.attachments import Labelled
from .lookup.hits import described
from .lookup.query import query
from .lookup.reach import Reach
from .lookup.searching import search
from .notes import NoteWriter
from .preparation import Preparation, conversation_id
from .recovery import Attempts
from .shared import Shared


class Service:
    """Many conversations and threads can share one.

    With `keeps_usage`, the usage reports and limits that `save_tally` has stored are used again after a restart.
    Without them the count would change, and that could start a compaction.
    """

    def __init__(self, config: Config, *, keeps_usage: bool = False) -> None:
        if config.model:
            budget_for(config)  # An unknown model should fail now, not on the first request.
        self.config = config
        self._shared = Shared(config, keeps_usage)

    # Views.

    def view(self, request: Request, owner: Owner, ask: Ask) -> View:
        """The view of a request."""
        with telemetry.preparing() as tell:
            while True:
                if view := Preparation(self._shared, request, owner, ask).view():
                    tell(view.report)
                    return view

    def attempts(self, request: Request, owner: Owner, ask: Ask) -> Attempts:
        """The view of a request, and smaller ones for if the provider refuses it."""
        return Attempts(lambda ask: self.view(request, owner, ask), ask, self._shared)

    def observe(self, view: View, reported: Reported) -> bool:
        """Anchor the count on the provider's count of a view. Returns whether that was plausible."""
        is_plausible = self._shared.states.observe(view._measured, reported)
        telemetry.observed(view.report, reported.tokens, is_plausible)
        return is_plausible

    @staticmethod
    def owner_of(view: object) -> Owner | None:
        """Whose view it is. None means that it is no view that a service made."""
        if isinstance(view, View) and isinstance(view._measured, Measured):
            return view._measured.owner
        return None

    @staticmethod
    def reach_of(view: object) -> Reach | None:
        """What a view's tools may get at. None means that it is no view that a service made."""
        if isinstance(view, View) and isinstance(view._reach, Reach):
            return view._reach
        return None

    def reach(self, request: Request, owner: Owner) -> Reach:
        """The same for a history whose view is not at hand. It compacts nothing."""
        shared = self._shared
        unfolded = shared.unfolder.unfold(request, owner.scope)
        history = unfolded.given.history
        owner = Owner(owner.scope, owner.conversation or conversation_id(history))
        edits = (*unfolded.edits, *shared.archive.find(owner, history).edits)
        return Reach(owner, history, edits, shared.crosses_conversations(owner))

    # Originals.

    def restore(self, request: Request, scope: str) -> Any:
        """The history that a view stands for, in the shape of the request."""
        try:
            return self._shared.unfolder.restore(request, scope)
        except MissingRef:
            self._shared.archive.doubt(Owner(scope))
            raise

    def recall(
        self,
        owners: Sequence[Owner],
        ref: str,
        lines: recall.Lines,
        pattern: str | None,
        offset: int,
        max_tokens: int | None,
    ) -> str:
        """Some of an original. `max_tokens` is None for the usual limit, and 0 for none.

        With a limit the text is for a model, so labels stand for media. Without one it is exactly what was stored.
        """
        text, limit = self._shared.archive.text(owners, ref), self._limit(max_tokens)
        if limit is not None:
            text = Labelled(text).text
        return recall.select(text, lines, pattern, offset, limit, self._shared.meter.count)

    def query(self, owners: Sequence[Owner], ref: str, sql: str, max_tokens: int | None) -> str:
        """The answer to a statement about the table in an original."""
        return query(self._shared.archive.text(owners, ref), sql, self._limit(max_tokens), self._shared.meter.count)

    def _limit(self, max_tokens: int | None) -> int | None:
        if max_tokens is None:
            return recall.limit_for(self.config)
        return max_tokens or None

    def search(
        self, owners: Sequence[Owner], query: str, limit: int, among: Collection[str] | None = None
    ) -> list[Hit]:
        """The places in stored originals that best match some words. With `among`, only under those refs."""
        hits = self._hits(owners, query, limit, among)
        for owner in owners:
            if error := unsearchable(self._shared.store, owner, among):
                self._shared.archive.doubt(owner)
                raise error
        return hits

    def run_tool(self, reach: Reach | Sequence[Owner], name: str, arguments: Any) -> tools.Answer:
        """The result of a model's call to one of ctxfold's tools."""
        return tools.run(self._shared, self._hits, reach, name, arguments)

    def _hits(self, owners: Sequence[Owner], query: str, limit: int, among: Collection[str] | None) -> list[Hit]:
        shared, found = self._shared, []
        seen: set[tuple[str, int]] = set()  # The conversations of a session can have the same original.
        for owner in owners:
            hits = [hit for hit in search(shared, owner, query, limit, among) if (hit.ref, hit.line) not in seen]
            seen.update((hit.ref, hit.line) for hit in hits)
            found.append(described(shared.store, owner.scope, hits))
        return list(merge(*found, key=lambda hit: -hit.score))[:limit]

    # A local agent's sessions.

    def place(self, request: Request, scope: str, origin: Origin) -> Place:
        """The conversation and the session of a request."""
        unfolded = self._shared.unfolder.unfold(request, scope)
        first_ref = conversation_id(unfolded.given.history)
        return self._shared.sessions.place(scope, origin, unfolded.request, unfolded.given, first_ref)

    def is_side_request(self, place: Place) -> bool:
        """Whether a request's shape shows it to be a summary, a title or the like, and no step of the agent's work."""
        return self._shared.roles.is_side_request(place)

    def record(self, place: Place, view: View, outcome: str, is_for_a_reply: bool) -> None:
        """Store a request that is about to be sent, and whatever the agent has dropped from its history."""
        self._shared.recorder.add(place, view, outcome, is_for_a_reply)

    def reached_by(self, scope: str, run: str) -> list[Owner]:
        """The conversations of the sessions that a run has worked in, those of their earlier runs too."""
        return sessions.reached(self._shared.store, scope, run)

    @property
    def overview(self) -> Overview:
        """What the proxy has stored of its requests."""
        return Overview(self._shared.store, self._shared.tally)

    # The store as a whole.

    def audit(self, owner: Owner) -> list[Event]:
        """The finished compactions, oldest first."""
        return self._shared.archive.audit(owner)

    def owners(self) -> list[Owner]:
        """Every stored conversation."""
        return self._shared.store.owners()

    def refs(self, owner: Owner) -> list[str]:
        """Those of the originals that an owner has."""
        return [ref for _, ref in self._shared.store.refs(owner)]

    def gc(self, before: float, scopes: str = "") -> int:
        """Remove the conversations last used before this time, in the scopes that start this way. Returns how many."""
        return self._shared.store.gc(before, scopes)

    def forget(self, owner: Owner) -> int:
        """Remove a scope or a conversation from the store and from memory. Returns how many conversations it had."""
        return forgetting.forget(self._shared, owner)

    # What requests have sent and saved.

    def add_to_tally(self, view: View, reported: Reported | None, shadow: bool, billing: Billing | None = None) -> None:
        """Count a request, in memory. With `shadow` it was the history that was sent, and not the view."""
        self._shared.tally.add(view, reported, shadow, billing or Billing())

    def save_tally(self) -> None:
        """Store what has been counted and learnt. What cannot be stored is kept for the next time."""
        self._shared.limits.save()
        self._shared.tally.save()

    # Other uses of the ledger.

    def handoff(self, owner: Owner) -> Handoff:
        """What the sender of a handoff needs."""
        return Handoff(self._shared, owner)

    def notes(self, scope: str) -> NoteWriter:
        """What a `Conversation` needs for its notes."""
        return NoteWriter(self._shared, scope)
