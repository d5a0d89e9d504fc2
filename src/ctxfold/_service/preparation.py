"""The one way through: from a request, by way of the store and the engine, to a view."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace

from .._core.data import Json, digest
from .._core.edits import Edits, Recall
from .._core.errors import CannotFit, call_setting
from .._core.history import History, total
from .._core.owner import Owner, caller_of, is_of_a_credential, is_personal
from .._core.report import Event, Forwarded, Report, SummaryReport, View
from .._engine.checkpoint import shows_summary
from .._engine.dates import Date
from .._engine.facts import Facts
from .._engine.gate import Hold
from .._engine.plan import plan
from .._engine.recall import TurnFindings
from .._engine.results import NeedFiles, NeedPassages, NeedSummary, Plan, Result, SummaryTask, Unfit
from .._engine.terms import Calibration, ModelSummary, Occasion, Terms
from .._formats.cache_markers import ending_in_marker, with_markers
from .._formats.request import Request
from .._formats.writer import ViewRun, Writer, messages_of
from .._providers.prompt_cache import CacheRules
from .._settings.budget import NO_WINDOW
from .._settings.config import Config, configure
from .._settings.policy import policy, redaction_of
from .._stores.base import Storage
from .._text.ranker import DEFAULT, Ranker
from . import counts, days, telemetry
from .archive.archive import Archive, Origins, StoredEdits
from .archive.unfolding import Unfolded, Unfolder
from .ask import Ask
from .cache_use import last_stored_use, store_use
from .calibration import Anchor, receipt_for
from .journal import projects
from .limits import Limits
from .live import LiveConversation, LiveConversations
from .lookup import turns
from .lookup.confined import confined
from .lookup.searching import Searcher
from .meter import Meter
from .notes import kept
from .notes.flush import MemoryFlush
from .notes.recalling import offered
from .pairs import problems
from .prepared import Prepared

if TYPE_CHECKING:
    from .summaries.summaries import Summaries

StoredAnchor = Callable[[Owner, str | None, Callable[[], Edits]], Anchor | None]

# When smaller budgets have not been enough, nothing is spared.
_LAST_TRY = {"max_result": 200, "tail": 0, "tail_messages": 0, "tail_turns": 0}


class Preparer:
    """Makes views, from the parts that a service has. `stored_anchor` finds a usage report of an earlier process."""

    def __init__(
        self,
        config: Config,
        store: Storage,
        live: LiveConversations,
        searcher: Searcher,
        limits: Limits,
        stored_anchor: StoredAnchor | None,
    ) -> None:
        redaction = redaction_of(config)
        self.config, self.policy = config, policy(config)
        self.store, self.live, self.searcher, self.limits, self.stored_anchor = (
            store,
            live,
            searcher,
            limits,
            stored_anchor,
        )
        self.meter = Meter(config, Ranker.load(config.ranker) if config.ranker else DEFAULT)
        self.archive = Archive(store, self.policy, live)
        self.unfolder = Unfolder(store, self.meter, live, redaction)
        self.notes = MemoryFlush(config, store, self.meter, self.unfolder)
        self.summaries: Summaries | None = None
        if config.summarizer:
            from .summaries import summaries  # It is slow to import.

            self.summaries = summaries.Summaries(config, self.policy, store)

    def prepare(self, unfolded: Unfolded, owner: Owner, ask: Ask) -> Prepared:
        """The view of a request that has been read."""
        with telemetry.preparing() as tell, self.holding(unfolded, owner) as conversation:
            while (prepared := _Preparation(self, conversation, unfolded, ask).prepared()) is None:
                continue
            tell(prepared.view.report)
            return prepared

    def edits_of(self, unfolded: Unfolded, owner: Owner) -> tuple[Owner, Edits]:
        """Whose a history is, and all the edits that it has had. This compacts nothing."""
        with self.holding(unfolded, owner) as conversation:
            return conversation.owner, (*unfolded.edits, *self.archive.find(conversation, unfolded.branch).edits)

    def remember(self, unfolded: Unfolded, owner: Owner, answer: str = "") -> None:
        """Store a history's new steps for the scope's other conversations, with the model's answer to it if given."""
        if not self.crosses_conversations(owner) or unfolded.request.off_limits:
            return
        with self.holding(unfolded, owner) as conversation:
            turns.keep_with_answer(self.store, self.meter, conversation.owner, unfolded, answer)

    def facts(self, request: Request, owner: Owner) -> Facts:
        """The facts of a history or a view, for a use that has limits of its own."""
        unfolded = self.unfolder.unfold(request, owner.scope)
        self.live.keep(self.live.of(owner), unfolded.branch, unfolded.replaces)
        return self.meter.facts(unfolded.request, unfolded.given, unfolded.branch.workings)

    def crosses_conversations(self, owner: Owner) -> bool:
        """Whether a scope's conversations reach each other."""
        return self.config.across_conversations and is_personal(owner.scope)

    @contextmanager
    def holding(self, unfolded: Unfolded, owner: Owner) -> Iterator[LiveConversation]:
        """A request's conversation. Afterwards that keeps the history, with all that has been worked out from it."""
        conversation = self.live.of(Owner(owner.scope, owner.conversation or conversation_id(unfolded.given.history)))
        try:
            yield conversation
        finally:
            self.live.keep(conversation, unfolded.branch, unfolded.replaces)


class _Preparation:
    """The making of one view."""

    def __init__(self, preparer: Preparer, conversation: LiveConversation, unfolded: Unfolded, ask: Ask) -> None:
        self._preparer, self._config, self._ask = preparer, preparer.config, ask
        self._conversation, self._owner = conversation, conversation.owner
        self._unfolded, self._request, self._branch = unfolded, unfolded.request, unfolded.branch
        self._history = unfolded.given.history
        self._reported_share = 1.0  # The provider's count over ours, where it has reported less than we counted.
        self._inherits = False  # Whether the edits so far are stored only in another scope.
        self._terms = self._first_terms()
        self._summary_report: SummaryReport | None = None

    def prepared(self) -> Prepared | None:
        """The view, or None if another process has stored other edits meanwhile. Then those must be used."""
        preparer, conversation = self._preparer, self._conversation
        edits, stored = self._unfolded.edits, StoredEdits((), 0, "")
        if not self._terms.off_limits:
            stored = preparer.archive.find(conversation, self._branch)
            conversation.edited_length = stored.length
            # A caller who keeps the view has sent edits too, which may be newer.
            edits = max(stored.edits or self._edits_of_the_caller(), edits, key=_recency)
            if is_of_a_credential(self._owner.scope):
                edits = _without_other_conversations(edits)
        elif self._terms.guards_only:
            stored = preparer.archive.find(conversation, self._branch)
            edits = max(tuple(edit for edit in stored.edits if edit.layer == "guard"), edits, key=_recency)

        planned = self._plan(edits)
        if planned.outcome.cause:
            conversation.unpaid_at = planned.view.used if planned.outcome.hold is Hold.UNPAID else 0
        # Most requests bring no edit and make none, and then it does not matter which stub is in which message.
        is_plain = not (planned.edited or planned.outcome.due or self._unfolded.runs)
        runs = self._runs(planned.view.edits, every_edit=not is_plain)
        event = None
        if planned.outcome.due:
            event = self._event("finished", planned)
        elif planned.outcome.hold:
            event = self._event("skipped", planned)

        # An earlier release may have written the caller's view in another way. Then ours has no records yet.
        if conversation.was_view and not self._unfolded.runs:
            conversation.is_healed = False
        conversation.was_view = bool(self._unfolded.runs)
        if not self._store(planned, stored, None if is_plain else runs, event):
            return None
        if event:
            telemetry.announce(self._config, event)
        if preparer.summaries and (task := planned.summary_ahead):
            preparer.summaries.start(conversation, task, lambda text: self._on_prefix(task, text))
        messages, whole = self._request.rebuilt(self._marked(planned, runs))
        receipt = receipt_for(self._owner, self._request, planned)
        view = View(messages=messages, request=whole, report=self._report(planned, edits), _receipt=receipt)
        return Prepared(view, receipt, self._history, planned.view.edits, self._terms.cache)

    def _edits_of_the_caller(self) -> Edits:
        """The edits that an end user's history had before it named its user, so that the view goes on as it was."""
        caller = caller_of(self._owner.scope)
        if caller == self._owner.scope or self._unfolded.replaces:
            return ()
        earlier = LiveConversation(Owner(caller, self._owner.conversation))
        edits = _without_other_conversations(self._preparer.archive.find(earlier, self._branch).edits)
        self._inherits = bool(edits)
        return edits

    def _store(self, planned: Plan, stored: StoredEdits, runs: list[ViewRun] | None, event: Event | None) -> bool:
        """Store any new edits with all that they remove. False means that another process has stored its own first."""
        archive, conversation, edits = self._preparer.archive, self._conversation, planned.view.edits

        def origins() -> Origins:
            return self._preparer.unfolder.origins(self._request.format, self._history, runs or self._runs(edits))

        heals = not self._terms.off_limits and not conversation.is_healed
        if planned.edited or self._inherits or stored.linked_at:
            key, length = archive.place_for(self._history, stored, edits)
            audit = event if planned.outcome.due else None
            if archive.commit(conversation, self._branch, key, edits, origins(), audit) != edits:
                return False
            conversation.edited_length = length
        elif heals and (conversation.edited_length or self._terms.crosses_conversations):
            archive.heal(conversation, self._history, edits, origins())
        if self._terms.crosses_conversations and not self._terms.off_limits:
            facts = Facts(self._history, self._terms, self._branch.workings.facts)
            turns.keep(self._preparer.store, self._owner, facts, heals)
        return True

    def _plan(self, edits: Edits) -> Plan:
        """Ask the engine for a plan, and get it whatever it requests."""
        terms, found, workings = self._terms, None, self._branch.workings
        result = plan(self._history, edits, terms, workings)
        while isinstance(result, (NeedPassages, Unfit)):
            if isinstance(result, NeedPassages):
                found = self._passages(result)
            elif doubting := self._doubting(terms):
                terms = doubting
            else:
                break
            result = plan(self._history, edits, terms, workings, found)
        self._flush_notes(result, edits)
        if result.verdict.due:
            telemetry.announce(self._config, self._event("started", result))
        while not isinstance(result, Plan):
            if isinstance(result, NeedFiles):
                terms = replace(terms, files={**terms.files, **{path: self._read(path) for path in result.paths}})
            elif isinstance(result, NeedSummary):
                terms = replace(terms, summary=self._summary(result.task))
            elif isinstance(result, Unfit):
                raise CannotFit(result.explanation)
            result = plan(self._history, edits, terms, workings, found)

        report = self._summary_report
        if report and report.source != "ledger" and not shows_summary(result.view):
            problems = (*report.problems, "no room was left for it")
            self._summary_report = dataclasses.replace(report, source="ledger", problems=problems)
        return result

    def _flush_notes(self, result: Result, edits: Edits) -> None:
        notes = self._preparer.notes
        if notes.is_on(self._owner) and not self._terms.off_limits and notes.is_near(result):
            compacted_at = _recency(tuple(edit for edit in edits if edit.due))
            notes.flush(self._conversation, self._unfolded, self._terms.budget, compacted_at, self._of_the_project)

    # What the engine is told.

    def _first_terms(self) -> Terms:
        config, request, ask = self._config, self._request, self._ask
        learnt = self._preparer.limits.of(self._owner, request.model, ask)
        budget = _lowest(self._budget(learnt.window), learnt.budget, ask.budget)
        terms = self._preparer.meter.terms(request, self._unfolded.given, budget, self._branch.sent)
        recall, cache = terms.recall, self._conversation.cache_use.rules(terms.cache)
        if config.stub_paths:
            recall = recall._replace(folder=self._preparer.store.folder(self._owner))
        if ask.last_try:
            config = configure(config, _LAST_TRY)
        return replace(
            terms,
            config=config,
            max_bytes=_lowest(config.max_bytes, learnt.max_bytes, ask.max_bytes),
            calibration=self._calibration(terms),
            recall=recall,
            crosses_conversations=self._preparer.crosses_conversations(self._owner),
            days=self._days(),
            cache=cache,
            occasion=self._occasion(cache),
            off_limits=terms.off_limits or ask.off_limits,
            guards_only=bool(terms.off_limits) and request.is_on_server and not ask.off_limits,
        )

    def _budget(self, stated: int | None) -> int:
        return self._preparer.meter.budget(self._request, self._ask.window, stated, self._ask.caps_output)

    def _doubting(self, terms: Terms) -> Terms | None:
        """The same terms with less of what the provider has reported, for when nothing fits under them.

        Only a request that is sent can correct a wrong report, so a report must never stop a request from being sent.
        """
        scale = min(terms.calibration.scale, self._preparer.meter.factor(self._request))
        if terms.calibration.hidden or scale < terms.calibration.scale:
            return replace(terms, calibration=Calibration(scale))
        # What this request's own refusals have said still holds.
        budget = _lowest(self._budget(self._ask.stated), self._ask.budget)
        max_bytes = _lowest(self._config.max_bytes, self._ask.max_bytes)
        if budget > terms.budget or max_bytes > terms.max_bytes:
            return replace(terms, budget=budget, max_bytes=max_bytes)
        return None

    def _calibration(self, terms: Terms) -> Calibration:
        anchors, stored_anchor = self._conversation.anchors(self._request.model), self._preparer.stored_anchor
        if stored_anchor and anchors.latest is None and not anchors.was_sought:
            find = partial(self._preparer.archive.find, self._conversation, self._branch)
            anchors.latest = stored_anchor(self._owner, self._request.model, lambda: find().edits)
            anchors.was_sought = True
        if anchor := anchors.latest:
            if anchor.is_low and not anchor.measures_start_of(self._history):  # It says nothing of this history.
                anchor = next((one for one in anchors.earlier if one.measures_start_of(self._history)), anchor)
            self._reported_share = min(1.0, anchor.reported / max(1, anchor.receipt.counted))
            return anchor.calibration(self._history, total(terms.fixed.values()).tokens)
        return terms.calibration

    def _occasion(self, cache: CacheRules) -> Occasion:
        """Why a compaction might be due now. Also records the time and the plan, for the next request to compare."""
        conversation, ask = self._conversation, self._ask
        items = [digest(item) for item in ask.plan or ()]
        topic = ask.topic_in(self._history)
        occasion = Occasion(
            forced=topic is not None,
            is_typed=topic is not None and ask.commands,
            topic=topic or "",
            plan=ask.plan,
            plan_advanced=conversation.next_item is not None and conversation.next_item not in items,
            cache_expired=cache.is_cold(self._idle(cache)),
            unpaid_at=conversation.unpaid_at,
            refused_thinking=ask.refused_thinking,
            refused_size=ask.budget is not None,
        )
        conversation.next_item = next(iter(items), None)
        return occasion

    def _days(self) -> tuple[Date, ...]:
        if not self._config.auto_recall or self._ask.off_limits:
            return ()
        return days.follow(self._preparer.store, self._owner, self._branch, self._ask.time or time.time())

    def _idle(self, cache: CacheRules) -> float:
        """The seconds since the conversation's last request, or 0 if that is not known."""
        use, now = self._conversation.cache_use, self._ask.time or time.time()
        last = use.time
        config, store, history = self._config, self._preparer.store, self._history
        if self._preparer.stored_anchor:  # The stored figures have the time.
            is_stored = config.timing == "cost" or config.clear_trigger is not None
        else:  # A much smaller history is not compacted after a pause, so its time is not worth a write.
            is_large = history.totals[-1].tokens > config.cost_target // 4
            is_stored = config.timing == "cost" and config.store is not None and is_large
        if is_stored and not self._ask.time:
            # An earlier process, or another replica, may have served the conversation.
            if last is None or cache.is_cold(now - last):
                last = max(last or 0, last_stored_use(store, self._owner, history)) or None
            if not self._preparer.stored_anchor:
                store_use(store, self._owner, history, now)
        use.time, use.idle = now, now - (last or now)
        return use.idle

    def _read(self, path: str) -> str | None:
        assert self._config.read_file
        try:
            return call_setting("read_file", self._config.read_file, path)
        except (OSError, UnicodeError):
            return None

    def _passages(self, request: NeedPassages) -> TurnFindings:
        searcher, elsewhere, notes = self._preparer.searcher, [], []
        if self._terms.crosses_conversations:
            if (names := self._of_the_project()) is not None:
                searcher = Searcher(confined(searcher.store, self._owner.scope, names), searcher.meaning)
            elsewhere = turns.matching(searcher, self._config, self._owner, self._history, request.words)
            known = kept.in_use(self._preparer.store, self._owner.scope, names)
            notes = offered(searcher.store, self._config, self._owner.scope, self._history, request.words, known)
        if searcher.meaning is None:
            return TurnFindings({}, elsewhere, notes)
        texts = dict.fromkeys(request.texts, self._owner)
        for passage in elsewhere:
            if passage.origin and passage.is_embedded:
                texts.setdefault(passage.text, Owner(self._owner.scope, passage.origin.conversation))
        return TurnFindings(searcher.meaning.closeness(request.words, texts), elsewhere, notes)

    def _of_the_project(self) -> set[str] | None:
        """The conversations to which a request is confined, if it is made in a project."""
        if not self._ask.folder:
            return None
        project = projects.project_of(self._ask.folder)
        return set(projects.conversations(self._preparer.store, self._owner.scope, project))

    def _summary(self, task: SummaryTask) -> ModelSummary:
        assert self._preparer.summaries
        written = self._preparer.summaries.get(self._conversation, task, lambda text: self._on_prefix(task, text))
        self._summary_report = written.report
        return ModelSummary(written.text, written.end)

    def _on_prefix(self, task: SummaryTask, instruction: str) -> Any:
        """A request of the view that the provider has cached, as far as the summary goes, and one more user message."""
        messages = []
        for run in self._runs(task.cached_edits):
            if run.start < task.end and run.edits:
                messages += run.messages
            elif run.start < task.end:
                messages += run.messages[: task.end - run.start]
        format = self._request.format
        if self._terms.cache.look_back:
            messages = ending_in_marker(self._request, messages)
        return self._request.rebuilt(messages[:-1] + format.join(messages[-1], format.say("user", instruction)))[1]

    # What the caller is given.

    def _runs(self, edits: Edits, every_edit: bool = True) -> list[ViewRun]:
        """The view. Where the caller has sent a run back and its edits stand, theirs is used."""
        # Theirs has the cache markers where they want them.
        sent_back = {(run.start, run.end): run for run in self._unfolded.runs}
        writer = Writer(self._request.format, self._history, edits, self._unfolded.given.reusable, self._branch.layout)
        self._branch.layout, runs = writer.layout, []
        for run in writer.runs(every_edit):
            theirs = sent_back.get((run.start, run.end))
            if theirs and theirs.edits == run.edits:
                runs.append(theirs)
            else:
                runs.append(run)
        return runs

    def _marked(self, planned: Plan, runs: list[ViewRun]) -> list[Json]:
        """The view's messages, with the markers by which the provider finds what a compaction leaves unchanged.

        One keeps the checkpoint cached, and one is where this request's compaction starts. Both are on edited messages,
        so `restore` takes them off. A caller who keeps the view would pile them up, so theirs gets none.
        """
        messages, view, places, at = messages_of(runs), planned.view, [], 0
        if not (self._terms.cache.look_back and view.edits) or self._unfolded.runs:
            return messages
        for run in runs:
            is_new = planned.outcome.due and any(edit.since == view.length for edit in run.edits)
            if run.messages and (any(edit is view.fold for edit in run.edits) or (is_new and at)):
                places.append(at)
            if is_new and (at or not view.fold or view.fold.since == view.length):
                break
            at += len(run.messages)
        return with_markers(self._request, messages, places)

    def _event(self, kind: Literal["started", "finished", "skipped"], result: Result) -> Event:
        reason, tokens_after = result.verdict.reason, None
        if isinstance(result, Plan) and kind != "started":
            reason, tokens_after = result.outcome.reason, result.budget.tokens(result.view)
        return Event(
            kind=kind,
            scope=self._owner.scope,
            conversation=self._owner.conversation or "",
            reason=reason,
            trigger="manual" if self._terms.occasion.forced else "auto",
            actor=self._config.actor,
            policy=self._preparer.policy,
            tokens_before=result.tokens_before,
            tokens_after=tokens_after,
            time=time.time(),
        )

    def _report(self, planned: Plan, earlier: Edits) -> Report:
        view, budget, request = planned.view, planned.budget, self._request
        return Report(
            format=request.format.name,
            conversation=self._owner.conversation or "",
            budget=budget.limit,
            trigger=budget.trigger_tokens,
            tokens_before=self._tokens_as_given(planned),
            tokens_after=budget.tokens(view),
            compacted=planned.outcome.due,
            reason=planned.outcome.reason,
            layers=planned.layers,
            repairs=() if self._terms.off_limits else tuple(problems(view.steps, len(request.prompt))),
            messages_folded=view.start,
            ref=self._history.ref(view.fold.through) if view.fold else None,
            policy=self._preparer.policy,
            summary=self._summary_report,
            recalled=_recalled(planned),
            recalls=counts.new_recalls(view, earlier) if planned.edited else 0,
            lookups=counts.lookups(view.history),
            turns_left_out=counts.turns_left_out(view, earlier) if planned.outcome.due else 0,
            forwarded=self._forwarded(planned),
        )

    def _forwarded(self, planned: Plan) -> Forwarded | None:
        if planned.view.edits:
            return None
        if self._terms.off_limits:
            return "server_history" if self._request.is_on_server else "side_request"
        return "no_window" if planned.budget.limit > NO_WINDOW // 2 else None

    def _tokens_as_given(self, planned: Plan) -> int:
        """A low report counts only for the very view that it measured, since a view that is sent must surely fit.

        The request as given is not sent. Without the report it would seem to grow by the whole overcount as soon as
        its view had edits, so it is scaled by the report.
        """
        budget, given = planned.budget, replace(planned.view, edits=self._unfolded.edits)
        tokens = budget.tokens(given)
        if not budget.calibration.credit or tokens < budget.fixed.tokens + given.used:
            return tokens
        with_earlier_edits = budget.tokens(planned.view) + sum(layer.tokens_freed for layer in planned.layers)
        return max(round(tokens * self._reported_share), min(tokens, with_earlier_edits))


def conversation_id(history: History) -> str:
    """The ref of its messages up to the first that the user typed."""
    for at, message in enumerate(history.messages):
        if message.role != "user" or message.typed or any(part.kind != "text" for part in message.parts):
            return history.ref(at + 1)
    return history.ref(len(history.messages))


def _recalled(planned: Plan) -> tuple[str, ...]:
    history = planned.view.history
    beside_newest = (edit for edit in planned.view.recalls if edit.at in history.typed[-1:])
    return tuple(ref for edit in beside_newest for ref in edit.quoted(history))


def _without_other_conversations(edits: Edits) -> Edits:
    """Stored edits of a credential's scope can quote any of the people behind that credential."""
    return tuple(edit for edit in edits if not (isinstance(edit, Recall) and edit.elsewhere))


def _recency(edits: Edits) -> int:
    return max((edit.since for edit in edits), default=0)


def _lowest(limit: int, *others: int | None) -> int:
    return min([limit, *(other for other in others if other)])
