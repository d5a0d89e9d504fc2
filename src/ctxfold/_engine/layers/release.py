"""The release layer, which takes recalled passages away again."""

from ..._core.edits import Recall
from ..._core.report import pluralize
from ..budget import Budget
from ..facts import Facts
from ..view import DraftView
from . import Phase, Proposal, nothing


class Release:
    """Recalled passages go first, since they can always come back. The layer runs even with recall turned off."""

    name = "release"
    phases = (Phase.COMPACTION,)

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        edits = [Recall(at=edit.at) for edit in view.recalls if edit.text]
        if not edits:
            return nothing("no recalled passages are in view")
        return Proposal(edits, f"removed what was recalled for {pluralize(len(edits), 'turn')}")
