"""The confirm layer: has the model tell a user who typed a command what came of it."""

from msgspec.structs import replace

from ..._core import markers
from ..._core.edits import Edits, Recall
from ..budget import Budget
from ..checkpoint import Checkpoints
from ..facts import Facts
from ..view import DraftView
from . import Phase, Proposal, nothing


class Confirm:
    """Puts a note beside the command. The model's reply is the one place that every agent shows to its user."""

    name = "confirm"
    phases = (Phase.ROOM_LEFT,)

    def __init__(self, checkpoints: Checkpoints) -> None:
        self._checkpoints = checkpoints

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        at = view.history.typed[-1]
        if at < view.start or view.history.step_at(at).broken:
            return nothing("the command is not in view")
        has_compacted = any(edit.due and edit.since == view.length for edit in without_confirmation(view))
        # The note takes the place of any passages that were recalled for the command's words.
        edit = Recall(at=at, as_block=isinstance(view.history.messages[at].raw.get("content"), list))
        tokens = max(100, round(budget.tokens(view.apply([edit])), -2))
        wording = self._checkpoints.wording(facts)["confirmation" if has_compacted else "nothing_to_compact"]
        note = wording.format(tokens=f"{tokens:,}")
        edit = replace(edit, text=markers.enclose("recalled", edit.ref(view.history), note))
        edit = replace(edit, role="tool" if facts.is_reviewed else "user")
        if not budget.fits(view.apply([edit])):
            return nothing("no room for a confirmation")
        return Proposal([edit], "confirmed the user's command")


def without_confirmation(view: DraftView) -> Edits:
    """The edits of a view that ends in a command, less whatever stands beside that."""
    at = view.history.typed[-1]
    return tuple(edit for edit in view.edits if not (isinstance(edit, Recall) and edit.at == at))
