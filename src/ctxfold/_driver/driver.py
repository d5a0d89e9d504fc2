"""The one way through: from a request, by way of the store and the engine, to a view."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _engine
from .._core.config import Config, policy
from .._core.counting import counter, remembering
from .._core.data import digest
from .._core.edits import Edits
from .._core.history import History, Kind
from .._core.ranker import DEFAULT, Ranker
from .._core.report import LayerReport, Report, SummaryReport, View
from .._engine.draft import Draft
from .._engine.fold import shows_summary, summary_ahead, summary_wanted
from .._engine.gate import Verdict, commanded, decide
from .._engine.repair import problems
from .._formats.request import Request
from .._formats.writer import Run, Writer
from .._stores import open_store
from .._stores.base import Owner
from .anchors import Anchors, measured
from .archive import Archive, Unfolded
from .cache import Cache
from .events import announce, event
from .limits import Limits
from .planning import terms_for
from .reader import Reader

if TYPE_CHECKING:
    from .summaries import Summaries


class Ask(NamedTuple):
    """What goes with one request."""

    focus: str | None = None
    """Even an empty one asks for a compaction now."""
    plan: tuple[str, ...] | None = None
    config: Config | None = None
    """Tighter limits than the compactor's own."""
    refused_thinking: bool = False
    commands: bool = False
    """Whether the user can ask for a compaction in a message."""


class _Outcome(NamedTuple):
    draft: Draft
    verdict: Verdict
    layers: list[LayerReport]
    summary: SummaryReport | None = None


class Driver:
    """All that a compactor holds between requests."""

    def __init__(self, config: Config) -> None:
        self.config, self.policy = config, policy(config)
        self.count = remembering(counter(config.counter))
        self.store = open_store(config.store)
        self.archive = Archive(self.store, Reader(self.count, config.tool_output), self.policy)
        self.anchors, self.limits = Anchors(), Limits()
        self.ranker = Ranker.load(config.ranker) if config.ranker else DEFAULT
        self._last_seen: Cache[tuple[float, str | None]] = Cache(10_000)
        self._summaries: Summaries | None = None
        if config.summarizer:
            from . import summaries

            self._summaries = summaries.Summaries(config, self.store)

    def view(self, request: Request, owner: Owner, ask: Ask) -> View:
        """The view of a request."""
        unfolded = self.archive.unfold(request, owner.scope)
        owner = owner._replace(conversation=owner.conversation or _opening(unfolded.given.history))
        sent = self._as_sent(unfolded, owner, ask)
        if reason := request.off_limits:
            return self._finish(
                unfolded, owner, sent, _runs(unfolded, sent), _Outcome(sent, Verdict(False, reason), [])
            )

        stored, key = self.archive.edits(owner, sent.history)
        earlier = replace(sent, edits=max(stored, sent.edits, key=_recency))
        if earlier.outgrown:
            earlier = replace(earlier, edits=())
        waiting, layers = _engine.run(earlier, _engine.on_arrival(self.config))
        outcome = self._compact(unfolded, owner, waiting, layers)
        draft, verdict = outcome.draft, outcome.verdict

        runs, changed = _runs(unfolded, draft), draft.edits != waiting.edits
        finished = event("finished", owner, self.policy, verdict.reason, waiting, draft) if changed else None
        if draft.edits != earlier.edits:
            winner = self.archive.commit(
                owner, key, unfolded.request.format, draft.history, draft.edits, runs, finished
            )
            if winner != draft.edits:  # Another process got there first. Send what it sends.
                return self.view(request, owner, ask)
        if finished:
            announce(self.config, finished)
        elif verdict.due or verdict.held:
            verdict = verdict if verdict.held else Verdict(False, f"{verdict.reason}, but nothing could be removed")
            announce(self.config, event("skipped", owner, self.policy, verdict.reason, waiting, draft))
        if self._summaries and (ahead := summary_ahead(draft)):
            self._summaries.start(owner, draft, *ahead, _prefix(unfolded.request, runs, ahead[0]))
        return self._finish(unfolded, owner, sent, runs, outcome._replace(verdict=verdict))

    def _as_sent(self, unfolded: Unfolded, owner: Owner, ask: Ask) -> Draft:
        request, history = unfolded.request, unfolded.given.history
        config = self.limits.applied(ask.config or self.config, owner, request)
        terms = terms_for(config, request, self.count, unfolded.given.original)
        now, items = time.time(), [digest(item) for item in ask.plan or ()]
        before, was_next = self._last_seen.get(owner) or (now, None)
        self._last_seen.put(owner, (now, items[0] if items else None))
        focus = commanded(history) if ask.commands else ask.focus
        terms = replace(
            terms,
            calibration=self.anchors.calibration(owner, request.model, history, terms),
            cache_expired=now - before > config.cache_ttl,
            folder=self.store.folder(owner) if config.stub_paths else None,
            ranker=self.ranker,
            plan=ask.plan,
            plan_advanced=was_next is not None and was_next not in items,
            refused_thinking=ask.refused_thinking,
            forced=focus is not None,
            focus=focus or "",
        )
        return Draft(history, unfolded.edits, terms)

    def _compact(self, unfolded: Unfolded, owner: Owner, waiting: Draft, layers: list[LayerReport]) -> _Outcome:
        """Let layers act on their own conditions, and then, if the gates say so, run a whole compaction."""
        early, layers = _engine.run(waiting, _engine.before_trigger(self.config), layers)
        verdict, acted = decide(early), early.edits != waiting.edits
        if acted and not verdict.due:
            verdict = Verdict(True, next(layer.reason for layer in reversed(layers) if layer.edits))
        elif verdict.due:
            early = early.begin(verdict.aim)
        if verdict.due:
            announce(self.config, event("started", owner, self.policy, verdict.reason, waiting))
        draft, reports = _engine.run(early, _engine.at_trigger(self.config, early.due), layers)
        if not (self._summaries and (wanted := summary_wanted(early, draft))):
            return _Outcome(draft, verdict, reports)
        prefix = _prefix(unfolded.request, _runs(unfolded, waiting), wanted[0])
        text, end, report = self._summaries.get(owner, early, *wanted, prefix)
        if text:
            early = replace(early, terms=replace(early.terms, summary=(text, end)))
            draft, reports = _engine.run(early, _engine.at_trigger(self.config, True), layers)
            if not shows_summary(draft):
                report = replace(report, source="ledger", problems=(*report.problems, "no room was left for it"))
        return _Outcome(draft, verdict, reports, report)

    def _finish(self, unfolded: Unfolded, owner: Owner, sent: Draft, runs: list[Run], outcome: _Outcome) -> View:
        request, (draft, verdict, layers, summary) = unfolded.request, outcome
        messages, whole = request.rebuilt([message for run in runs for message in run.messages])
        report = Report(
            format=request.format.name,
            conversation=owner.conversation or "",
            budget=draft.terms.budget,
            trigger=draft.trigger_tokens,
            tokens_before=sent.tokens,
            tokens_after=draft.tokens,
            compacted=verdict.due,
            reason=verdict.reason,
            layers=tuple(layers),
            repairs=tuple(problems(draft.steps, len(request.prompt))) if layers else (),
            messages_folded=draft.start,
            ref=draft.history.ref(draft.fold.through) if draft.fold else None,
            policy=self.policy,
            summary=summary,
        )
        return View(messages=messages, request=whole, report=report, _measured=measured(owner, request.model, draft))


def _prefix(request: Request, runs: list[Run], end: int) -> Callable[[str], Any]:
    """Makes a request of the view up to `end`, which the provider has cached, and one more user message."""

    def with_instruction(text: str) -> Any:
        shown = (run.messages if run.edits else run.messages[: end - run.start] for run in runs if run.start < end)
        *messages, last = (message for some in shown for message in some)
        return request.rebuilt([*messages, *request.format.join(last, request.format.say("user", text))])[1]

    return with_instruction


def _runs(unfolded: Unfolded, draft: Draft) -> list[Run]:
    """The view. Where the caller has sent a run back and its edits stand, theirs is used, with its cache markers."""
    runs = Writer(unfolded.request.format, draft.history, draft.edits, unfolded.given.reusable).runs()
    theirs = {(run.start, run.end): run for run in unfolded.runs}
    return [old if (old := theirs.get(run[:2])) and old.edits == run.edits else run for run in runs]


def _opening(history: History) -> str:
    """A conversation's id, from its messages up to the first that the user typed."""
    for at, message in enumerate(history.messages):
        if message.role != "user" or message.typed or any(part.kind is not Kind.TEXT for part in message.parts):
            return history.ref(at + 1)
    return history.ref(len(history.messages))


def _recency(edits: Edits) -> int:
    return max((edit.since for edit in edits), default=0)
