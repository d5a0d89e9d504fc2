"""The repair layer: closes abandoned calls, turns orphaned results into text and moves late ones into place."""

from ..._core import markers
from ..._core.edits import Edit, Mend, Replace
from ..._core.history import COMPACTION
from ..._core.report import pluralize
from ..budget import Budget
from ..facts import Facts
from ..view import DraftView
from . import Phase, Proposal, nothing


class Repair:
    """Mends each broken step that has not been mended."""

    name = "repair"
    phases = (Phase.ARRIVAL,)

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        mended_until = {edit.at: edit.end for edit in view.edits if isinstance(edit, Mend)}
        edits: list[Edit] = []
        for step in view.steps:
            # A step that has grown since it was mended, because a late result came after all, is mended anew.
            if (step.broken or step.start in mended_until) and mended_until.get(step.start) != step.end:
                edits.append(Mend(at=step.start, end=step.end))
        if facts.is_reviewed:
            edits += _without_orphans(view)
        if facts.occasion.refused_thinking:
            if omitted := view.without_thinking(view.start):
                return Proposal([*edits, *omitted], "left out the thinking that the provider refused")
            if replaced := _without_stranded_reasoning(view):
                return Proposal([*edits, *replaced], "left out the reasoning that the provider refused")
            if replaced := _without_compactions(view):
                return Proposal([*edits, *replaced], "left out the compaction item that the provider refused")
        if not edits:
            return nothing("no newly broken pairs")
        return Proposal(edits, f"mended {pluralize(len(edits), 'broken step')}")


def _without_orphans(view: DraftView) -> list[Edit]:
    """A repair turns an orphan into text in the user's role, which a reviewer would take for the user's."""
    edits: list[Edit] = []
    for spot in (orphan for step in view.steps for orphan in step.orphans):
        marker = markers.mark("cleared", view.history.messages[spot.at].ref(spot.slot), spot.part.id)
        if view.text_of(spot) != (text := f"{marker} Its text is left out."):
            edits.append(Replace(at=spot.at, slot=spot.slot, text=text))
    return edits


def _without_stranded_reasoning(view: DraftView) -> list[Edit]:
    """The edits that remove reasoning items which lead to nothing, as when a hidden call has been forgotten."""
    messages = view.history.messages

    def is_reasoning(at: int) -> bool:
        return [(part.kind, part.path) for part in messages[at].parts] == [("thinking", ())]

    edits: list[Edit] = []
    for spot in (spot for at in _in_view(view) if is_reasoning(at) for spot in view.spots(at, at + 1)):
        after = spot.at + 1
        leads_on = after < view.length and messages[after].role == "assistant" and not is_reasoning(after)
        if not leads_on and not view.edit_of(spot):
            marker = markers.mark("cleared", messages[spot.at].ref(spot.slot))
            edits.append(Replace(at=spot.at, slot=spot.slot, text=f"{marker} Reasoning that could not be sent again."))
    return edits


def _in_view(view: DraftView) -> list[int]:
    return [*(view.fold.kept if view.fold else ()), *range(view.start, view.length)]


def _without_compactions(view: DraftView) -> list[Edit]:
    """The edits that remove encrypted summaries. A summary that is all there is of the earlier steps has to stay."""
    messages = view.history.messages
    first_reply = next((at for at, message in enumerate(messages) if message.role == "assistant"), view.length)
    edits: list[Edit] = []
    for spot in (spot for at in _in_view(view) if at > first_reply for spot in view.spots(at, at + 1)):
        if spot.part.kind == "other" and spot.part.name == COMPACTION and not view.edit_of(spot):
            marker = markers.mark("cleared", messages[spot.at].ref(spot.slot))
            edits.append(Replace(at=spot.at, slot=spot.slot, text=f"{marker} A summary that could not be decrypted."))
    return edits
