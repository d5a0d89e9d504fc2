"""The focus layer, which folds what an agent did between `start_focus` and `complete_focus`, and its reminder.

Both calls stay, so the prefix before them is unchanged and the note is where the agent wrote it. The steps with calls
between them go, and the result of `complete_focus` becomes the ledger's files and failures for those steps.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from .._core import markers
from .._core.edits import Drop, Edit, Replace
from .._core.history import COMPLETE_FOCUS, START_FOCUS, Pair, Step, is_tool
from .._core.report import some
from .actions import actions
from .checkpoint.ledger import Ledger
from .checkpoint.wording import wording_for
from .draft import Draft, Proposal

_SECTION = 0.02  # Of the room, for the files and again for the failures.
_LEAST, _MOST = 100, 600


def focus(draft: Draft) -> Proposal:
    """Fold each completed focus that is still in view."""
    edits: list[Edit] = []
    done = {drop.end for drop in draft.drops}
    for start, last, pair in _completed(draft):
        if last.end not in done and last.start > draft.start and (made := _fold(draft, start, last, pair)):
            edits += made
    gone = len(draft.apply(edits).dropped - draft.dropped) if edits else 0
    return Proposal(
        edits, f"folded {some(gone, 'message')} of a completed focus" if edits else "no focus is newly complete"
    )


def remind(draft: Draft) -> Proposal:
    """After so many calls without a focus call, say so in a result as it first arrives, which costs no cache."""
    every, history = draft.terms.config.focus_reminder or 0, draft.history
    # A result that a compaction has rewritten may have held a reminder.
    told = (edit.at for edit in draft.edits if isinstance(edit, Replace) and (edit.layer != "guard" or edit.due))
    last = max([*history.focused[-1:], *told], default=-1)
    newest = draft.steps[-1] if draft.steps else Step(0, 0)
    spot = newest.pairs[-1].result if newest.pairs else None
    calls = sum(len(step.pairs) for step in draft.steps if step.start > last)
    if calls < every or spot is None or spot.part.rigid or draft.edit_of(spot) or draft.protected(spot.at):
        return Proposal((), "no reminder is due")
    marker = markers.mark("note", history.messages[spot.at].ref(spot.slot), spot.part.id)
    text = f"{marker} {wording_for(draft)['reminder'].format(count=calls)}\n{spot.part.text}"
    return Proposal([Replace(at=spot.at, slot=spot.slot, text=text, keeps_media=True)], "reminded the agent to focus")


def _completed(draft: Draft) -> list[tuple[int, Step, Pair]]:
    """Where each outermost completed focus begins, and its last step and call. A call completes the innermost."""
    opened: list[int] = []
    found: list[tuple[int, Step, Pair]] = []
    for step in dict.fromkeys(map(draft.history.step_at, draft.history.focused)):
        for pair in (a.pair for a in actions(step, draft.terms.config) if a.pair.result and not a.failed):
            if is_tool(pair.call.part.name, START_FOCUS):
                opened.append(step.end)
            elif is_tool(pair.call.part.name, COMPLETE_FOCUS) and opened:
                start = opened.pop()
                found = [*(inner for inner in found if inner[1].end <= start), (start, step, pair)]
    return found


def _fold(draft: Draft, start: int, last: Step, pair: Pair) -> list[Edit]:
    history, result = draft.history, pair.result
    inside = [step for step in history.steps if max(start, draft.start) <= step.start <= last.start]
    if not (gone := list(_dispensable(draft, inside))) or result is None or result.part.rigid:
        return []
    kept = {step.start for step in inside if step.start > gone[0].start} - {step.start for step in gone}
    drop = Drop(at=gone[0].start, end=last.end, kept=tuple(sorted(kept)))

    wording = wording_for(draft)
    ledger, limit = Ledger(draft, last.start, wording, start), max(_LEAST, min(_MOST, int(_SECTION * draft.room)))
    ref = drop.ref(history)
    opening = f"{markers.mark('focus', ref, result.part.id)} {wording['focus_done']} {draft.hint(ref)}".rstrip()
    text = "\n\n".join(filter(None, (opening, ledger.failures(limit), ledger.files(limit))))
    edits: list[Edit] = [drop, Replace(at=result.at, slot=result.slot, text=text)]
    return edits if draft.apply(edits).used < draft.used else []


def _dispensable(draft: Draft, steps: Sequence[Step]) -> Iterator[Step]:
    """Only steps with calls go. The user's turns stay with their answers, so roles alternate as they did."""
    messages = draft.history.messages
    for step, following in pairwise(steps):
        tied = messages[step.start].attached or messages[following.start].attached
        tied |= messages[following.start].role == "system"
        precious = (
            messages[at].typed or messages[at].resets or messages[at].role == "system" or draft.protected(at)
            for at in range(step.start, step.end)
        )
        if step.pairs and not tied and not any(precious):
            yield step
