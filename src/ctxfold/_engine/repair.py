"""The repair layer: closes abandoned calls, turns orphaned results into text and moves late ones into place."""

from collections.abc import Iterable, Iterator

from .._core.edits import Edit, Mend, Omit
from .._core.history import Step
from .._core.report import Problem, some
from .draft import Draft, Proposal


def repair(draft: Draft) -> Proposal:
    """Mend each broken step that has not been mended."""
    # A step that has grown since, because a late result came after all, is mended anew.
    mended = {edit.at: edit.end for edit in draft.edits if isinstance(edit, Mend)}
    steps = (step for step in draft.steps if mended.get(step.start, 0 if step.broken else step.end) != step.end)
    edits: list[Edit] = [Mend(at=step.start, end=step.end) for step in steps]
    if draft.terms.refused_thinking:
        signed = (spot for spot in draft.spots(draft.start) if spot.part.signed and not draft.edit_of(spot))
        if omitted := [Omit(at=at, slot=slot) for at, slot, _ in signed]:
            return Proposal(edits + omitted, "left out the thinking that the provider refused")
    return Proposal(edits, f"mended {some(len(edits), 'broken step')}" if edits else "no newly broken pairs")


def problems(steps: Iterable[Step], offset: int) -> Iterator[Problem]:
    """What is wrong with some steps, in a list where `offset` messages precede the history."""
    for step in (step for step in steps if step.broken):
        for (at, _, call), result in step.pairs:
            if result is None:
                detail = f"call {call.id!r} to {call.name!r} has no result"
                yield Problem(kind="missing_result", index=at + offset, detail=detail)
        for at, _, orphan in step.orphans:
            yield Problem(kind="orphan_result", index=at + offset, detail=f"result {orphan.id!r} has no call before it")
        if step.disordered:
            detail = "the results do not all come directly after these calls"
            yield Problem(kind="misplaced_result", index=step.start + offset, detail=detail)
