"""The snip layer, which drops the oldest steps and leaves only a marker."""

from ..._core.report import pluralize
from ..._settings.groups import LayerSettings
from .. import tuning
from ..budget import Budget
from ..checkpoint import Checkpoints, Room, is_checkpoint
from ..facts import Facts
from ..gate import is_gain, steps_must_go
from ..tail import Tail, cuts
from ..view import DraftView
from . import Phase, Proposal, nothing


class Snip:
    """Drops the steps past a limit on the history, or if none is set, those past the target.

    With `keeps_checkpoint`, a checkpoint that is there already is moved forward, and not replaced by a marker.
    """

    name = "snip"
    phases = (Phase.OWN_CONDITION, Phase.COMPACTION)

    def __init__(self, settings: LayerSettings, tail: Tail, checkpoints: Checkpoints, keeps_checkpoint: bool) -> None:
        self._settings, self._tail, self._checkpoints = settings, tail, checkpoints
        self._keeps_checkpoint = keeps_checkpoint

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        if self._settings.history_turns or self._settings.history_messages:
            end = self._past_limits(view, facts)
        elif budget.compacting:
            end = self._past_target(view, budget, facts)
        else:
            return nothing("no compaction is due")
        if end <= view.start:
            return nothing("no steps need to go")

        sections = self._checkpoints.sections(facts, end)
        most = self._checkpoints.largest(view, budget, sections)
        if self._keeps_checkpoint and view.fold and is_checkpoint(view.fold):
            present_size = view.used - view.used_from(view.start)
            edit = self._checkpoints.fold(view, budget, sections, Room(present_size, most))
            if not is_gain(edit, view, budget, facts):
                return nothing("a checkpoint would be no smaller than the steps")
            return Proposal([edit], f"folded the oldest {pluralize(end, 'message')}")
        edit = self._checkpoints.fold(view, budget, sections, Room(0, most), "snipped")
        if not is_gain(edit, view, budget, facts):
            return nothing("a marker would be no smaller than the steps")
        return Proposal([edit], f"dropped the oldest {pluralize(end, 'message')}")

    def _past_limits(self, view: DraftView, facts: Facts) -> int:
        """Where the history would begin under its limits, once it is well past one of them."""
        starts = [0]
        for limit, places in (
            (self._settings.history_turns, facts.turn_starts(view.start)),
            (self._settings.history_messages, range(view.start, view.length)),
        ):
            if limit and len(places) > limit * tuning.SNIP_BATCH:
                starts += [at for at in cuts(view) if at <= places[-limit]]
        return max(starts)

    def _past_target(self, view: DraftView, budget: Budget, facts: Facts) -> int:
        if view.used > budget.target:
            return self._tail.start_for(budget.target, view, budget, facts)
        if steps_must_go(view, budget, facts):
            return self._tail.start(view, budget, facts)
        return 0
