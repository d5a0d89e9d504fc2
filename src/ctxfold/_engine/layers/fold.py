"""The fold layer, which replaces the oldest steps with a checkpoint."""

from ..._core.report import pluralize
from ..budget import Budget
from ..checkpoint import Checkpoints, Room
from ..facts import Facts
from ..gate import is_gain, steps_must_go
from ..tail import Tail
from ..view import DraftView
from . import Phase, Proposal, nothing


class FoldLayer:
    """Folds all steps before the tail, unless the view is already down to the target."""

    name = "fold"
    phases = (Phase.COMPACTION,)

    def __init__(self, tail: Tail, checkpoints: Checkpoints) -> None:
        self._tail, self._checkpoints = tail, checkpoints

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        if view.used <= budget.target and not steps_must_go(view, budget, facts):
            return nothing("already down to the target")
        end = self._tail.start(view, budget, facts)
        if not end or (end == view.start and not facts.occasion.forced):
            return nothing("no steps before the tail")
        tail = self._tail.charged(view.used_from(end), budget, facts)
        sections = self._checkpoints.sections(facts, end)
        most = self._checkpoints.largest(view, budget, sections)
        allowance = self._checkpoints.allowance(view, budget, facts, end, tail)
        edit = self._checkpoints.fold(view, budget, sections, Room(min(most, allowance), most))
        if not is_gain(edit, view, budget, facts):
            return nothing("a checkpoint would be no smaller than the steps")
        return Proposal([edit], f"folded {pluralize(end, 'message')} into a checkpoint", wants_summary=True)
