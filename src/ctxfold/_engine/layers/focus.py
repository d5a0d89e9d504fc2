"""The focus layer, which folds what an agent did between `start_focus` and `complete_focus`.

Both calls stay, so the prefix before them is unchanged and the note is where the agent wrote it. The steps with calls
between them go, and the result of `complete_focus` becomes the ledger's effects, failures and files for
those steps.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from ..._core import markers
from ..._core.edits import Drop, Edit, Replace
from ..._core.history import COMPLETE_FOCUS, START_FOCUS, History, Spot, Step, is_tool
from ..._core.report import pluralize
from .. import tuning
from ..budget import Budget
from ..checkpoint import Checkpoints
from ..checkpoint.offers import within
from ..facts import Facts
from ..view import DraftView
from . import Phase, Proposal, nothing


class _Completed(NamedTuple):
    start: int
    """The first message after the step that started it."""
    last: Step
    result: Spot
    """The result of the call that completed the focus."""


class Focus:
    """Folds each completed focus that is still in view."""

    name = "focus"
    phases = (Phase.OWN_CONDITION,)

    def __init__(self, checkpoints: Checkpoints) -> None:
        self._checkpoints = checkpoints

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        edits: list[Edit] = []
        folded = {drop.end for drop in view.drops}
        pending = [one for one in _completed(facts) if one.last.end not in folded and one.last.start > view.start]
        if pending:
            needed, trials = _needed_later(view.history), _trials(view)
            for focus in pending:
                own = self._fold(focus, view, budget, facts, needed)
                if own and any(trial.shrinks_with(own) for trial in trials):
                    edits += own
        if not edits:
            return nothing("no focus is newly complete")
        gone = len(view.apply(edits).dropped - view.dropped)
        return Proposal(edits, f"folded {pluralize(gone, 'message')} of a completed focus")

    def _fold(self, focus: _Completed, view: DraftView, budget: Budget, facts: Facts, needed: set[Step]) -> list[Edit]:
        start, last, result = focus
        inside = view.history.steps_between(max(start, view.start), last.end)
        gone = [step.start for step in _dispensable(inside, facts, needed)]
        if not gone or result.part.rigid:
            return []
        kept = {step.start for step in inside if step.start > gone[0]} - set(gone)
        drop = Drop(at=gone[0], end=last.end, kept=tuple(sorted(kept)))

        ref = drop.ref(view.history)
        sections = self._checkpoints.sections(facts, last.start, start)
        limit = tuning.FRAME + int(tuning.LITTLE * budget.target)
        marker = markers.mark("focus", ref, result.part.id)
        opening = f"{marker} {sections.wording['focus_done']} {facts.recall.for_ref(ref)}".rstrip()
        records = [sections.effects, sections.failures(), sections.files()]
        text = "\n\n".join([opening, *within(limit, *records)])
        return [drop, Replace(at=result.at, slot=result.slot, text=text)]


def _trials(view: DraftView) -> list[DraftView]:
    """The views on which to try a fold. Finding the thinking that it makes stale takes a pass, so that comes last."""
    keeping_thinking = replace(view, drops_thinking=False, like=view.measured)
    if view.drops_thinking and view.without_thinking(view.start):
        return [keeping_thinking, view]
    return [keeping_thinking]


def _completed(facts: Facts) -> list[_Completed]:
    """Each outermost focus that is complete. A call completes the innermost one that is open."""
    opened: list[int] = []
    found: list[_Completed] = []
    for step in dict.fromkeys(map(facts.history.step_at, facts.history.focused)):
        for action in facts.of(step).actions:
            call, result = action.pair
            if result is None or action.failed:
                continue
            if is_tool(call.part.name, START_FOCUS):
                opened.append(step.end)
            elif is_tool(call.part.name, COMPLETE_FOCUS) and opened:
                start = opened.pop()
                while found and found[-1].last.end > start:
                    found.pop()
                found.append(_Completed(start, step, result))
    return found


def _needed_later(history: History) -> set[Step]:
    """The steps that later ones may depend on."""
    lasting = [*history.open_calls, *history.providing]
    lasting += [spot for tie in history.ties if tie.earlier.at < history.step_at(tie.later.at).start for spot in tie]
    return {history.step_at(spot.at) for spot in lasting}


def _dispensable(steps: Sequence[Step], facts: Facts, needed: set[Step]) -> Iterator[Step]:
    """Only steps with calls go. The user's turns stay with their answers, so roles alternate as they did."""
    messages = facts.history.messages
    for step, following in pairwise(steps):
        first, next_first = messages[step.start], messages[following.start]
        is_tied = first.attached or next_first.attached or next_first.role == "system" or step in needed
        must_stay = any(
            messages[at].typed or messages[at].resets or messages[at].role == "system" or facts.protected(at)
            for at in range(step.start, step.end)
        )
        binds = any(action.binds for action in facts.of(step).actions)
        binds |= any(block in facts.standing or block.ends_mode for block in facts.of(step).standing)
        if step.pairs and not (is_tied or must_stay or binds):
            yield step
