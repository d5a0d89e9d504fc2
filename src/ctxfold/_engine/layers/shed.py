"""The shed layer, which stubs media to get within the limits on bytes and images."""

from ..._core.history import Part
from ..._core.report import pluralize
from .. import tuning
from ..budget import Budget
from ..facts import Facts
from ..stand_ins import stub
from ..view import DraftView
from . import Phase, Proposal, nothing


class Shed:
    """Stubs the oldest media, in the tail too. The media of the request in progress go last."""

    name = "shed"
    phases = (Phase.LAST_RESORT,)

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        if not budget.too_heavy(view):
            return nothing("within the limits on bytes and images")
        whole = budget.whole_size(view)
        bytes, images = whole.bytes, whole.images
        media = [spot for spot in view.spots(view.start) if _has_media(spot.part)]
        edits = []
        for spot in sorted(media, key=lambda spot: spot in facts.open_media):
            share = tuning.MAIN_SHARE
            # The newest step's media have not been seen yet, so they too go only if they must.
            if spot.at >= view.steps[-1].start or spot in facts.open_media:
                share = 1
            size = view.size_of(spot)
            saves_bytes = bytes > share * budget.max_bytes and size.bytes > len(spot.part.text) + tuning.SHORT_TEXT
            saves_images = images > share * budget.max_images and size.images
            if saves_bytes or saves_images:
                edits.append(stub(view, facts, spot))
                bytes -= size.bytes - tuning.SHORT_TEXT
                images -= size.images
        return Proposal(edits, f"cleared {pluralize(len(edits), 'attachment')}")


def _has_media(part: Part) -> bool:
    return part.kind in ("result", "media") and not part.rigid and bool(part.extra_bytes or part.images)
