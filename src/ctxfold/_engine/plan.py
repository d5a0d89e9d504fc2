"""The engine's one entrance. Only this file knows which layers there are, and in which order they run."""

from copy import copy
from functools import lru_cache

from msgspec.structs import replace

from .._core.edits import Edit, Edits, Fold, Recall
from .._core.errors import CannotFit
from .._core.history import History
from .._core.report import LayerReport
from .._settings.config import is_given
from .._settings.groups import ContentSettings
from .._text.ranker import Ranker
from . import tuning
from .budget import Budget
from .checkpoint import Checkpoints, is_checkpoint
from .facts import Facts
from .facts.step import FactCache
from .gate import Cause, Hold, Verdict, decide, is_saving
from .layers import Layer, Phase
from .layers.clear import Clear
from .layers.confirm import Confirm, without_confirmation
from .layers.focus import Focus
from .layers.fold import FoldLayer
from .layers.guard import Guard
from .layers.recall import AutoRecall
from .layers.release import Release
from .layers.remind import Remind
from .layers.repair import Repair
from .layers.shed import Shed
from .layers.snip import Snip
from .layers.squeeze import Squeeze
from .recall import TurnFindings, new_turn
from .recall.index import Indexes
from .results import NeedFiles, NeedPassages, NeedSummary, Plan, SummaryTask, Unfit
from .stand_ins import with_checkpoint_problems
from .tail import Tail, newest_cuts
from .terms import Terms
from .view import DraftView, Measured


class Workings:
    """What has been worked out from the steps of a history. Workings only save time, and never change a plan."""

    def __init__(self, settings: ContentSettings, ranker: Ranker) -> None:
        self.facts = FactCache(settings, ranker)
        self.indexes = Indexes(self.facts.of)
        self.measured: Measured | None = None
        """The edits of the last view."""

    @property
    def weight(self) -> int:
        """About the bytes that the workings keep in memory, beside the history."""
        return self.facts.weight + self.indexes.weight


def plan(
    history: History, edits: Edits, terms: Terms, workings: Workings, found: TurnFindings | None = None
) -> Plan | NeedPassages | NeedFiles | NeedSummary | Unfit:
    """The view of a history that has these edits so far. The same arguments always give the same result.

    `found` is the answer to `NeedPassages`.
    """
    config, budget, facts = terms.config, Budget.of(terms), Facts(history, terms, workings.facts)
    earlier = DraftView(history, edits, terms.count, terms.drops_thinking, like=workings.measured)
    if terms.off_limits:
        return _off_limits(earlier, budget, facts, terms, workings)
    if earlier.outgrown:
        earlier = replace(earlier, edits=())
    stored = earlier.edits
    if terms.is_reviewed and any(map(_is_in_users_role, stored)):  # Such edits predate the reviews.
        earlier = replace(earlier, edits=())
    if not config.auto_recall and any(map(_is_recalled, stored)):
        # `auto_recall` is no part of the policy, so these edits may have been made while recall was on.
        earlier = replace(earlier, edits=tuple(edit for edit in earlier.edits if not _is_recalled(edit)))
    if found is None and (request := _need_passages(earlier, budget, facts, terms, workings.indexes)):
        return request
    checkpoints = Checkpoints(config)
    pipeline = _Pipeline(_layers(terms, checkpoints, workings.indexes, found), facts)

    # What the first two phases free counts before the gates are checked.
    arrived = pipeline.run(Phase.ARRIVAL, earlier, budget)
    tokens_before = budget.tokens(arrived)
    view = before_compaction = pipeline.run(Phase.OWN_CONDITION, arrived, budget)
    verdict = decide(view, budget, facts)
    if verdict.due:
        trial, compacting = pipeline.fork(), budget.for_compaction(view, verdict.aim)
        if config.timing == "cost" and verdict.aim:
            facts.look_far()
        compacted = replace(view, new_summary=terms.summary) if terms.summary and terms.summary.text else view
        compacted = trial.run(Phase.COMPACTION, compacted, compacting)
        # Once a summary has been paid for, or files have been read, the compaction has been judged already.
        is_judged = terms.summary is not None or bool(terms.files)
        if verdict.is_by_choice and not is_judged and not is_saving(view, compacted, budget, facts):
            verdict = verdict.held_by(Hold.UNPAID, budget)
        else:
            view, budget, pipeline = compacted, compacting, trial
    if not verdict.due:
        pipeline.skip(Phase.COMPACTION)
        if view.edits != arrived.edits:
            # The cache is broken all the same, so the change is reported as a compaction.
            verdict = Verdict(pipeline.latest_reason, Cause.LAYER)
    try:
        view = pipeline.run(Phase.LAST_RESORT, view, budget)
    except CannotFit as error:
        return Unfit(verdict=verdict, tokens_before=tokens_before, explanation=str(error))
    if budget.compacting:
        view = pipeline.run(Phase.ROOM_LEFT, view, budget)

    # Only now is it known where the fold ends, and so which files and which summary its checkpoint should have.
    if view.fold and view.fold is not earlier.fold and is_checkpoint(view.fold):
        if unread := [path for path in checkpoints.files_to_read(facts, view.fold.end) if path not in terms.files]:
            return NeedFiles(verdict=verdict, tokens_before=tokens_before, paths=unread)
        if config.summarizer and terms.summary is None and pipeline.wants_summary:
            task = _summary_task(before_compaction, budget, terms, view.fold.end, arrived.edits)
            return NeedSummary(verdict=verdict, tokens_before=tokens_before, task=task)

    workings.measured, outcome = view.measured, verdict
    if verdict.due:
        before, after = (without_confirmation(one) if terms.occasion.is_typed else one.edits for one in (arrived, view))
        if after == before:
            outcome = verdict.held_by(Hold.NOTHING_TO_REMOVE, budget)
    return Plan(
        verdict=verdict,
        outcome=outcome,
        tokens_before=tokens_before,
        view=view,
        budget=budget,
        edited=view.edits != stored,
        layers=pipeline.reports,
        summary_ahead=_summary_ahead(view, budget, terms),
    )


def _off_limits(earlier: DraftView, budget: Budget, facts: Facts, terms: Terms, workings: Workings) -> Plan:
    """The plan for a request that cannot be compacted."""
    layers = _layers(terms, Checkpoints(terms.config), workings.indexes, None) if terms.guards_only else []
    pipeline = _Pipeline([layer for layer in layers if isinstance(layer, Guard)], facts)
    view, verdict = pipeline.run(Phase.ARRIVAL, earlier, budget), Verdict(terms.off_limits or "")
    return Plan(
        verdict=verdict,
        outcome=verdict,
        tokens_before=budget.tokens(view),
        view=view,
        budget=budget,
        edited=view.edits != earlier.edits,
        layers=pipeline.reports,
    )


def _is_recalled(edit: Edit) -> bool:
    return isinstance(edit, Recall) and edit.layer != Confirm.name


def _is_in_users_role(edit: Edit) -> bool:
    """Whether an edit puts text that may quote tool output where a reviewer would take it for the user's."""
    if isinstance(edit, Fold):
        return all(role != "tool" for role, _ in edit.notes)
    return isinstance(edit, Recall) and bool(edit.text) and edit.role == "user"


def _layers(terms: Terms, checkpoints: Checkpoints, indexes: Indexes, found: TurnFindings | None) -> list[Layer]:
    """Within each phase, layers run in this order."""
    config = terms.config
    tail, folds = Tail(config, widens=config.preset is None), "fold" in config.layers
    by_name: dict[str, Layer] = {
        "guard": Guard(config, checkpoints, is_lenient=not is_given(config, "max_result") and config.preset is None),
        "clear": Clear(config, tail, spares_records=folds),
        "snip": Snip(config, tail, checkpoints, keeps_checkpoint=folds),
        "fold": FoldLayer(tail, checkpoints),
    }
    layers: list[Layer] = [Repair(), Focus(checkpoints), Release(), *(by_name[name] for name in config.layers)]
    if config.focus_reminder:
        layers.append(Remind(config.focus_reminder, checkpoints))
    if config.auto_recall:
        layers.append(AutoRecall(config, checkpoints, indexes, found))
    if terms.occasion.is_typed:
        layers.append(Confirm(checkpoints))
    return [*layers, Shed(), Squeeze(config, checkpoints)]


class _Pipeline:
    """Runs layers, and keeps a report for each. A layer that runs in two phases has one report."""

    def __init__(self, layers: list[Layer], facts: Facts) -> None:
        self._layers, self._facts = layers, facts
        self._reports: dict[str, LayerReport] = {}
        self.wants_summary = False
        """Whether the latest fold has a place for a model's summary."""

    @property
    def reports(self) -> tuple[LayerReport, ...]:
        return tuple(self._reports.values())

    @property
    def latest_reason(self) -> str:
        """The reason of the last layer that acted."""
        return next(report.reason for report in reversed(self.reports) if report.edits)

    def fork(self) -> "_Pipeline":
        """A pipeline that goes on from here, and can be thrown away."""
        fork = copy(self)
        fork._reports = dict(self._reports)
        return fork

    def run(self, phase: Phase, view: DraftView, budget: Budget) -> DraftView:
        """Apply the proposal of each layer of a phase in turn."""
        for layer in self._layers:
            if phase not in layer.phases:
                continue
            proposal = layer.propose(view, budget, self._facts)
            if not proposal.edits:
                self._report_idle(layer.name, proposal.reason)
                continue
            before, view, reason = view, view.apply(proposal.edits, layer.name, budget.compacting), proposal.reason
            if view.fold is not before.fold:
                self.wants_summary = proposal.wants_summary
                if view.fold and self._facts.has_own_reducers:
                    reason = with_checkpoint_problems(reason, self._facts, view.fold.end)
            self._report(layer.name, len(proposal.edits), budget.tokens(before) - budget.tokens(view), reason)
        return view

    def skip(self, phase: Phase) -> None:
        """Report on the layers that run in no other phase."""
        for layer in self._layers:
            if layer.phases == (phase,):
                self._report_idle(layer.name, "no compaction is due")

    def _report_idle(self, name: str, reason: str) -> None:
        first = self._reports.get(name)
        if not (first and first.edits):
            self._reports[name] = _idle(name, reason)

    def _report(self, name: str, edits: int, freed: int, reason: str) -> None:
        first = self._reports.get(name)
        if first and first.edits:
            edits, freed, reason = first.edits + edits, first.tokens_freed + freed, f"{first.reason}, then {reason}"
        self._reports[name] = LayerReport(name=name, edits=edits, tokens_freed=freed, reason=reason)


@lru_cache(maxsize=256)  # Nearly every request has the same few.
def _idle(name: str, reason: str) -> LayerReport:
    return LayerReport(name=name, edits=0, tokens_freed=0, reason=reason)


def _need_passages(
    view: DraftView, budget: Budget, facts: Facts, terms: Terms, indexes: Indexes
) -> NeedPassages | None:
    """The request for what the history's own words cannot tell about a new turn."""
    # Embedding begins well before anything is out of view, so that the first recall has little of it left to do.
    embeds = terms.config.embedder and (view.edits or view.used > budget.trigger // 2)
    if not terms.config.auto_recall or not (embeds or terms.crosses_conversations):
        return None
    turn = new_turn(view, facts)
    if turn is None or turn.is_settled:
        return None
    texts = []
    if embeds:
        index = indexes.of(view.history)
        texts = [passage.text for passage in index.words.passages[: index.length] if passage.is_embedded]
    return NeedPassages(words=turn.words, texts=texts)


def _summary_task(view: DraftView, budget: Budget, terms: Terms, end: int, cached_edits: Edits) -> SummaryTask:
    limit = min(budget.of_room(terms.config.summary_share), budget.target // 2)
    return SummaryTask(view, budget, terms.occasion.topic, end, limit, cached_edits)


def _summary_ahead(view: DraftView, budget: Budget, terms: Terms) -> SummaryTask | None:
    """The summary for a fold that is not far off."""
    config = terms.config
    if not (config.summarizer and config.background and "fold" in config.layers):
        return None
    if budget.compacting or view.used < tuning.NEARLY_FULL * budget.trigger:
        return None
    end = next(newest_cuts(view), 0)
    if end <= view.start:
        return None
    return _summary_task(view, budget, terms, end, view.edits)
