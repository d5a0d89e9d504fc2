"""The guard layer: clips a result that is too large as it first arrives, which costs no cache."""

from .._core.history import Kind
from .._core.report import some
from .clip import clip_part
from .draft import Draft, Proposal

_LEAST = 200  # Below this a clipped result would be all marker.


def guard(draft: Draft) -> Proposal:
    """Clip each result whose text is above `max_result`."""
    terms = draft.terms
    # Calibration is left out: a limit that moved would clip results that earlier views have shown.
    setting, whole = terms.config.max_result, terms.budget / terms.factor - draft.fixed.tokens
    limit = max(_LEAST, int(setting * whole if isinstance(setting, float) else setting / terms.factor))
    edits = [
        clip_part(draft, spot, limit)
        for at, size in enumerate(draft.sizes, draft.start)
        if size.tokens > limit and at >= (draft.reset or 0) and not draft.protected(at)
        for spot in draft.history.spots(at, at + 1)
        if spot.part.kind is Kind.RESULT
        and not draft.edit_of(spot)
        and draft.size_of(spot).tokens - spot.part.extra_tokens > limit
    ]
    return Proposal(
        edits, f"clipped {some(len(edits), 'result')}" if edits else f"no new result is above {limit:,} tokens"
    )
