"""The guard layer: clips a result that is too large as it first arrives, which costs no cache."""

from .._core.history import Kind
from .._core.report import some
from .clip import clip_part
from .draft import Draft, Proposal

_LEAST = 200  # Below this a clipped result would be all marker.


def guard(draft: Draft) -> Proposal:
    """Clip each result whose text is above `max_result`. One that the model has answered waits for a compaction."""
    messages, first = draft.history.messages, draft.reset or draft.start
    if not draft.due:
        first = next((at for at in reversed(range(first, len(messages))) if messages[at].role == "assistant"), first)
    limit = max(_LEAST, draft.of_room(draft.terms.config.max_result))
    edits = [
        clip_part(draft, spot, limit)
        for at in range(first, len(messages))
        if messages[at].size.tokens > limit and not draft.protected(at)
        for spot in draft.spots(at, at + 1)
        if (spot.part.kind is Kind.RESULT or (spot.part.kind is Kind.TEXT and spot.part.source == "injected"))
        and not (spot.part.rigid or (draft.edit_of(spot) and not draft.due))
        and draft.size_of(spot).tokens - spot.part.extra_tokens > limit
    ]
    return Proposal(
        edits, f"clipped {some(len(edits), 'result')}" if edits else f"no new result is above {limit:,} tokens"
    )
