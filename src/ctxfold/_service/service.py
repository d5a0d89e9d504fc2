"""`Service`, which does the work of a `Compactor`. Its callers have checked their arguments."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any

from .._core.cache import clear_text_caches
from .._core.data import Json, dumps, short_digest
from .._core.edits import Fold
from .._core.errors import MissingRef
from .._core.owner import Owner, is_of_a_credential
from .._core.report import Event, Hit, Receipt, Report
from .._formats.request import Request
from .._formats.usage import Reported
from .._settings.budget import budget_for
from .._settings.config import Config
from .._stores import open_store
from . import expiry, telemetry
from .archive import rounds
from .archive.archive import Archive
from .archive.damage import unsearchable
from .archive.unfolding import Unfolded
from .archive.upgrade import upgrading
from .ask import Ask
from .export import exported
from .handoffs import Handoff
from .journal import briefs, projects, sessions
from .journal.background import Background
from .journal.overview import Overview
from .journal.recorder import Recorder
from .journal.saving import Outline
from .journal.sessions import PlacedRequest, Relations, RequestOrigin
from .journal.tally import Billing, Tally
from .limits import Limits
from .live import LiveConversations
from .lookup import recall, tools
from .lookup.confined import confined
from .lookup.query import query
from .lookup.recall import Labelled
from .lookup.searching import Searcher
from .lookup.tools import Reach
from .notes import kept
from .notes.flush import Bookmark
from .preparation import Preparer, conversation_id
from .prepared import Footing, Prepared
from .recovery import Attempts


class Service:
    """Many conversations and threads can share one.

    With `keeps_usage`, the usage reports and limits that `save_tally` has stored are used again after a restart.
    Without them the count would change, and that could start a compaction. `keeps_for` is the age in seconds at
    which the service will `expire` what it stores.
    """

    def __init__(self, config: Config, *, keeps_usage: bool = False, keeps_for: float | None = None) -> None:
        if config.model:
            budget_for(config)  # An unknown model should fail now, not on the first request.
        self.config, self.store = config, upgrading(open_store(config.store))
        if keeps_for:
            self.store = expiry.keeping_for(self.store, keeps_for)
        self._live = LiveConversations(config.cache_bytes)
        self._limits, self._tally = Limits(self.store if keeps_usage else None), Tally(self.store)
        meaning = None
        if config.embedder:
            from .lookup.meaning import Meaning  # Few services need its imports.

            meaning = Meaning(config, self.store, self._live)
        self._searcher = Searcher(self.store, meaning)
        stored_anchor = self._tally.stored_anchor if keeps_usage else None
        self._preparer = Preparer(config, self.store, self._live, self._searcher, self._limits, stored_anchor)
        self._archive, self._count = self._preparer.archive, self._preparer.meter.count
        self._tools = tools.ToolRunner(config, self._count, self._archive, self._searcher)
        self._sessions, self._relations = sessions.Sessions(self.store), Relations()
        self._recorder = Recorder(self.store, self._relations, self._live)
        self._briefs = briefs.Briefs(self.store, self._relations)

    # Views.

    def read(self, request: Request, scope: str) -> Unfolded:
        """A request's history, with the originals back in place of anything that ctxfold wrote."""
        return self._preparer.unfolder.unfold(request, scope)

    def prepare(self, request: Request, owner: Owner, ask: Ask) -> Prepared:
        """The view of a request."""
        self._preparer.notes.check_name(owner)
        return self._preparer.prepare(self.read(request, owner.scope), owner, ask)

    def attempts(self, unfolded: Unfolded, owner: Owner, ask: Ask) -> Attempts:
        """The view of a request that has been read, and smaller ones for if the provider refuses it."""
        self._preparer.notes.check_name(owner)
        return Attempts(self._preparer, unfolded, owner, ask)

    def observe(self, report: Report, receipt: Receipt, reported: Reported) -> bool:
        """Anchor the count on the provider's count of a view. Returns whether that was plausible."""
        is_plausible = self._live.of(receipt.owner).observe(receipt, reported)
        telemetry.observed(report, reported.tokens, is_plausible)
        return is_plausible

    def remember(self, request: Request, owner: Owner, answer: str = "") -> None:
        """Store a history or a view, and any answer to it, if the scope's other conversations are to find them."""
        if self.remembers(owner):
            self._preparer.remember(self.read(request, owner.scope), owner, answer)

    def remembers(self, owner: Owner) -> bool:
        """Whether `remember` would store anything for an owner."""
        return self._preparer.crosses_conversations(owner)

    def has_edits(self, unfolded: Unfolded, owner: Owner) -> bool:
        """Whether the view of a history differs from it already."""
        return bool(self._preparer.edits_of(unfolded, owner)[1])

    def footing(self, unfolded: Unfolded, owner: Owner, ask: Ask) -> Footing:
        """What a choice of tool definitions may go by. This compacts nothing."""

        def folded_at() -> int:
            _, edits = self._preparer.edits_of(unfolded, owner)
            return max((edit.since for edit in edits if isinstance(edit, Fold)), default=0)

        request, history = unfolded.request, unfolded.given.history
        owner = Owner(owner.scope, owner.conversation or conversation_id(history))
        stated = self._limits.of(owner, request.model, ask).window
        budget = budget_for(self.config, request.model, window=ask.window, stated=stated, caps_output=ask.caps_output)
        return Footing(history, folded_at, int(budget / self._preparer.meter.factor(request)), self._count)

    def reach(self, request: Request, owner: Owner) -> Reach:
        """What the tools may get at from a history, or from a view of it. This compacts nothing."""
        unfolded = self.read(request, owner.scope)
        owner, edits = self._preparer.edits_of(unfolded, owner)
        return Reach(owner, unfolded.given.history, edits, self._preparer.crosses_conversations(owner))

    # Hidden rounds.

    def hidden_rounds(self, owner: Owner, names: Sequence[str]) -> dict[str, Json]:
        """The stored records that have these names."""
        return rounds.find(self.store, owner, names)

    def keeper_of_rounds(self, owner: Owner) -> Callable[[dict[str, Json]], None]:
        """A function that stores records by name, unless the conversation has been forgotten since this call."""
        return partial(rounds.keep, self.store, self._live.of(owner))

    # Originals.

    def restore(self, request: Request, scope: str) -> Any:
        """The history that a view stands for, in the shape of the request."""
        try:
            return self._preparer.unfolder.restore(request, scope)
        except MissingRef:
            self._archive.doubt(Owner(scope))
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
        text, limit = self._archive.text(self._with_end_users(owners), ref), self._limit(max_tokens)
        if limit is not None:
            text = Labelled(text).text
        return recall.select(text, lines, pattern, offset, limit, self._count)

    def query(self, owners: Sequence[Owner], ref: str, sql: str, max_tokens: int | None) -> str:
        """The answer to a statement about the table in an original."""
        text = self._archive.text(self._with_end_users(owners), ref)
        return query(text, sql, self._limit(max_tokens), self._count)

    def _limit(self, max_tokens: int | None) -> int | None:
        if max_tokens is None:
            return recall.limit_for(self.config)
        return max_tokens or None

    def search(
        self, owners: Sequence[Owner], query: str, limit: int, warn: Callable[[str], object] | None = None
    ) -> list[Hit]:
        """The places in stored originals that best match some words.

        A damaged original is an error, unless there is `warn` to tell of it.
        """
        owners = self._with_end_users(owners)
        hits = self._searcher.described_hits(owners, query, limit, among=None)
        for owner in owners:
            if error := unsearchable(self.store, owner):
                self._archive.doubt(owner)
                if warn is None:
                    raise error
                warn(str(error))
        if len(owners) == 1:  # Only the command asks for several, and it has seen no history.
            return tools.with_other_branches_marked(self.store, self._live, owners[0].scope, hits)
        return hits

    def run_tool(self, reach: Reach | Sequence[Owner], name: str, arguments: Any) -> tools.Answer:
        """The result of a model's call to one of ctxfold's tools."""
        return self._tools.run(reach if isinstance(reach, Reach) else self._with_end_users(reach), name, arguments)

    def _with_end_users(self, owners: Sequence[Owner]) -> list[Owner]:
        """Some owners, and the end users of any that is a proxy's caller. No request reaches this far."""
        found = dict.fromkeys(owners)
        for owner in (owner for owner in owners if is_of_a_credential(owner.scope)):
            scopes = {stored.scope for stored in self.store.owners() if owner.answers_for(stored)}
            found |= dict.fromkeys(Owner(scope, owner.conversation) for scope in sorted(scopes))
        return list(found)

    # A local agent's sessions.

    def place(self, unfolded: Unfolded, scope: str, origin: RequestOrigin) -> PlacedRequest:
        """The conversation and the session of a request that has been read."""
        first_ref = conversation_id(unfolded.given.history)
        return self._sessions.place(scope, origin, unfolded.request, unfolded.given, first_ref)

    def place_alone(self, unfolded: Unfolded, owner: Owner) -> PlacedRequest:
        """The place of a request of no local agent's. Its conversation is a session of its own, in its own scope."""
        session = short_digest(dumps(owner))
        return PlacedRequest(owner, session, session, RequestOrigin(), unfolded.request, unfolded.given)

    def is_side_request(self, place: PlacedRequest) -> bool:
        """Whether a request's shape shows it to be a summary, a title or the like, and no step of the agent's work."""
        return self._relations.is_side_request(place)

    def record(self, place: PlacedRequest, prepared: Prepared, outcome: str, is_for_a_reply: bool) -> str:
        """Store a request that is about to be sent, and what the agent has dropped. Returns the request's name."""
        return self._recorder.add(place, prepared, outcome, is_for_a_reply)

    def record_reply(self, owner: Owner, request: str, answer: str) -> None:
        """Store the text of the final answer to a request that has been stored."""
        self._recorder.add_reply(owner, request, answer)

    def reached_by(self, scope: str, run: str) -> list[Owner]:
        """The conversations of the sessions that a run has worked in, those of their earlier runs too."""
        return sessions.reached(self.store, scope, run)

    def for_run(self, scope: str, run: str) -> "Service":
        """A service whose search, recall and tools reach only a run's sessions and the others of its project."""
        names, present = projects.reached(self.store, scope, run)
        service = copy(self)
        service.store = confined(self.store, scope, names)
        service._searcher = Searcher(service.store, self._searcher.meaning, present)
        service._archive = Archive(service.store, self._preparer.policy, self._live)
        service._tools = tools.ToolRunner(self.config, self._count, service._archive, service._searcher)
        return service

    def note_on(self, owners: Sequence[Owner], ref: str) -> str:
        """A line on an original, if it is of another session or has been undone."""
        return self._searcher.note_on(owners, ref, self._archive.text(owners, ref))

    @property
    def overview(self) -> Overview:
        """What the proxy has stored of its requests."""
        return Overview(self.store, self._tally)

    # Briefs.

    def latest_in_project(self, scope: str, folder: str) -> Owner | None:
        """The conversation in which an agent last took a step of its own, in a folder's project."""
        return projects.latest(self.store, scope, folder)

    def stored_session(self, owner: Owner) -> tuple[Request, str]:
        """A local agent's conversation as it ended, and its agent and date."""
        return briefs.stored_history(self.store, owner), Background(self.store, owner).source

    def brief(self, request: Request, scope: str, budget: int, source: str, place: str) -> str:
        """A handover of a history. `source` names its session, and `place` says where all of that is."""
        given = self.read(request, scope).given
        return briefs.text_of(self._preparer.meter, request, given, budget, source, place)

    def brief_for_a_launch(self, request: Request, scope: str, budget: int, source: str) -> briefs.Brief:
        """The same handover with its originals, for `start_with`."""
        return briefs.for_a_launch(self._preparer.meter, request, self.read(request, scope).given, budget, source)

    def start_with(self, brief: briefs.Brief, needs_tools: bool) -> None:
        """Give a brief to the next session in which an agent takes a step, for as long as that session is stored."""
        self._briefs.give_to_next_session(brief, needs_tools)

    def opened_with_brief(self, place: PlacedRequest) -> Request | None:
        """A request with its session's brief before the history, if it is to have one."""
        return self._briefs.opened_with_brief(place)

    # The store as a whole.

    def audit(self, owner: Owner) -> list[Event]:
        """The finished compactions, oldest first."""
        events = (event for one in self._with_end_users([owner]) for event in self._archive.audit(one))
        return sorted(events, key=lambda event: event.time)

    def owners(self) -> list[Owner]:
        """Every stored conversation."""
        return self.store.owners()

    def refs(self, owner: Owner) -> list[str]:
        """Those of the originals that an owner has."""
        return [ref for one in self._with_end_users([owner]) for _, ref in self.store.refs(one)]

    def gc(self, before: float) -> int:
        """Remove the conversations last used before this time. Returns how many."""
        return self.store.gc(before)

    def expire(self, seconds: float, is_own: Callable[[str], bool]) -> int:
        """Like `gc`, in some scopes alone, and sparing what another process keeps for longer."""
        return expiry.expire(self.store, seconds, is_own)

    def export(self, owner: Owner) -> Json:
        """All that is stored for a scope or a conversation."""
        return exported(self.store, owner)

    def forget(self, owner: Owner) -> int:
        """Remove a scope or a conversation from the store and from memory. Returns how many conversations it had."""
        removed = sum(map(self._forget, self._with_end_users([owner])))
        if owner.conversation is not None:
            # Notes outlast their conversation, so they are sought apart. On a full disk they need the room just freed.
            for notes in self._with_end_users([Owner(owner.scope, kept.NOTES)]):
                kept.forget(self.store, Owner(notes.scope, owner.conversation))
        return removed

    def _forget(self, owner: Owner) -> int:
        # These go first, since a summary under way or an unsaved figure would be written to the store afterwards.
        self._live.forget(owner)
        self._tally.forget(owner)
        self._limits.forget(owner)
        try:
            return self.store.forget(owner)
        finally:
            self._live.forget(owner)  # A request may have come meanwhile.
            clear_text_caches()

    # What requests have sent and saved.

    def add_to_tally(
        self, outline: Outline, reported: Reported | None, shadow: bool, billing: Billing | None = None
    ) -> None:
        """Count a request, in memory. With `shadow` it was the history that was sent, and not the view."""
        self._tally.add(outline, reported, shadow, billing or Billing())

    def save_tally(self) -> None:
        """Store what has been counted and learnt. What cannot be stored is kept for the next time."""
        self._limits.save()
        self._tally.save()

    # Other uses of the ledger.

    def handoff(self, owner: Owner) -> Handoff:
        """What the sender of a handoff needs."""
        self._preparer.notes.check_name(owner)
        return Handoff(self.store, self._preparer, owner)

    # The notes of a caller that keeps the history. All others get theirs as their requests are prepared.

    def keep_bookmark_in(self, bookmark: Bookmark) -> None:
        """Have the service's only caller keep how far its notes have got."""
        self._preparer.notes.bookmark = bookmark

    def flush_notes(self, request: Request, owner: Owner) -> None:
        """Write notes now, on whatever none cover yet."""
        if self._preparer.notes.is_on(owner):
            unfolded = self.read(request, owner.scope)
            self._preparer.notes.flush(self._live.of(owner), unfolded, budget_for(self.config))

    def index_notes(self, scope: str) -> None:
        """Have the files in the folder of notes searched too."""
        self._preparer.notes.index(scope)
