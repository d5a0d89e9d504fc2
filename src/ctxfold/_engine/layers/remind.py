"""The remind layer: tells an agent that has focus tools to use them."""

from ..._core import markers
from ..._core.edits import Replace
from ..budget import Budget
from ..checkpoint import Checkpoints
from ..facts import Facts
from ..view import DraftView
from . import Phase, Proposal, nothing

_NOT_DUE = nothing("no reminder is due")


class Remind:
    """After so many calls without a focus call, says so in a result as it first arrives, which costs no cache."""

    name = "remind"
    phases = (Phase.ARRIVAL,)

    def __init__(self, every: int, checkpoints: Checkpoints) -> None:
        self._every, self._checkpoints = every, checkpoints

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        if not (view.steps and view.steps[-1].pairs):
            return _NOT_DUE
        spot = view.steps[-1].pairs[-1].result
        if spot is None or spot.part.rigid or view.edit_of(spot) or facts.protected(spot.at):
            return _NOT_DUE
        last = _last_reminded(view)
        calls = sum(len(step.pairs) for step in view.steps if step.start > last)
        if calls < self._every:
            return _NOT_DUE
        marker = markers.mark("note", view.history.messages[spot.at].ref(spot.slot), spot.part.id)
        reminder = self._checkpoints.wording(facts)["reminder"].format(count=calls)
        edit = Replace(at=spot.at, slot=spot.slot, text=f"{marker} {reminder}\n{spot.part.text}", keeps_media=True)
        return Proposal([edit], "reminded the agent to focus")


def _last_reminded(view: DraftView) -> int:
    """The last message with a focus call or a reminder."""
    places = list(view.history.focused[-1:])
    for edit in view.edits:
        # Any result that has been rewritten may have held a reminder, unless it was clipped as it arrived.
        if isinstance(edit, Replace) and (edit.due or view.stands_for(edit) != "clipped"):
            places.append(edit.at)
    return max(places, default=-1)
