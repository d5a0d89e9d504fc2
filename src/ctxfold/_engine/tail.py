"""Where a history can be cut, and which recent steps a compaction leaves alone."""

from .._core.edits import Replace
from .checkpoint.plan import milestones
from .draft import Draft
from .gate import turn_starts

_RECENT_STEPS = 3  # An agent leans on what it has just seen, so these may stretch the tail.
_STRETCH = 3.0
_MOST = 0.7  # Of the room. A longer tail would leave the checkpoint nothing, and the next compaction too close.


def cuts(draft: Draft) -> list[int]:
    """The places where a tail can begin, oldest first."""
    messages = draft.history.messages
    inside = {at for drop in draft.drops for at in range(drop.at, drop.end)}
    whole = (step.start for step in draft.steps if step.start not in inside)
    starts = sorted({*whole, *(drop.at for drop in draft.drops)})
    return [at for at in starts if at == draft.start or not (messages[at].attached or messages[at].role == "system")]


def tail_start(draft: Draft, amount: int | None = None) -> int:
    """The first message of the tail, which always has the newest step."""
    config, messages = draft.terms.config, draft.history.messages
    prefers_milestone = amount is None and config.plan_steps
    amount = draft.amount(config.tail) if amount is None else amount
    wanted = len(messages) - config.tail_messages
    if draft.terms.summary:  # What came after it is in no summary.
        wanted = min(wanted, draft.terms.summary[1])
    if config.tail_turns:
        wanted = min(wanted, [0, *turn_starts(draft.history, draft.start)][-config.tail_turns :][0])

    *earlier, start = cuts(draft) or [len(messages)]
    replies = sum(message.role == "assistant" for message in messages[start:])
    # Stubs are small, but a tail that took in those just made would hide their text from the working set.
    cleared = max(
        (e.at for e in draft.edits if e.layer == "clear" and e.since == len(messages) and isinstance(e, Replace)),
        default=-1,
    )
    for at in reversed(earlier):
        size = draft.used_from(at)
        stretched = replies < _RECENT_STEPS and size <= _STRETCH * draft.amount(config.tail)
        if size > _MOST * draft.room or not (start > wanted or (at > cleared and (size <= amount or stretched))):
            break
        start, replies = at, replies + (messages[at].role == "assistant")
    # The step that ticks an item off begins the next one, so a tail that starts there splits no piece of work.
    near = [at for at in earlier if at <= start and draft.used_from(at) <= min(_STRETCH * amount, _MOST * draft.room)]
    return max(milestones(draft).intersection(near), default=start) if near and prefers_milestone else start
