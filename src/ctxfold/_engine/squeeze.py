"""The final squeeze, which keeps promise 1 when the layers have not.

Each measure is harsher than the one before, and starts again from the same draft, so none takes more than it must.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

from .._core.edits import Edit
from .._core.errors import CannotFit
from .._core.history import Kind, Spot
from .._core.speakers import typed
from .clear import stub
from .clip import clip_part, fair_share
from .draft import Draft, Proposal
from .fold import checkpoint
from .tail import cuts

_AIM = 0.9  # Of the room, so that a short next step does not need another compaction.
_FIXED = {"system": "the system prompt", "tools": "the tool definitions"}
_MARKER = 60  # Tokens. A clipped text is at least about this long.


def squeeze(draft: Draft) -> Proposal:
    """Make the view fit, or raise `CannotFit`."""
    if draft.fits:
        return Proposal((), "the view fits")
    best = tried = draft
    while tried.room > 0:
        for edits, measure in _measures(tried):
            outcome = draft.apply(edits)
            if outcome.fits:
                return Proposal(edits, measure)
            best = min(best, outcome, key=lambda candidate: candidate.tokens)
        if not best.heavy:
            break
        # Too many bytes of text: aim for fewer tokens.
        tried = replace(tried, terms=replace(tried.terms, budget=min(tried.terms.budget, draft.tokens) * 3 // 4))
    raise CannotFit(_explain(best))


def _measures(draft: Draft) -> Iterator[tuple[list[Edit], str]]:
    length, last = len(draft.history.messages), (cuts(draft) or [draft.start])[-1]
    aim, tail = int(_AIM * draft.room), draft.used_from(last)
    modest = draft.user_share

    def folding(allowance: int, most: int) -> list[Edit]:
        """Fold all but the newest step, if that is a gain."""
        edits: list[Edit] = [checkpoint(draft, last, allowance, most)] if last else []
        return edits if draft.apply(edits).used < draft.used else []

    def clipping(edits: list[Edit], aim: int, precious: bool) -> list[Edit]:
        return edits + _clips(draft.apply(edits), last, aim, precious)

    if draft.room - tail >= 1.5 * modest:
        yield folding(min(draft.target, aim - tail), draft.room - tail), "folded all but the newest step"
    half = max(modest, draft.room // 2)
    words_only = folding(0, half)
    yield words_only, "kept only the user's words and the newest step"
    yield clipping(folding(modest, half), aim, precious=False), "clipped the newest results"
    yield clipping(words_only, aim, precious=False), "clipped the newest results"
    yield clipping(words_only, aim, precious=True), "clipped the newest step's text"
    # Arguments are kept whole or not at all. Calls that still await their results must stay.
    if length and not draft.history.steps[-1].pending:
        yield [checkpoint(draft, length, draft.target, aim)], "folded the newest step too"
    yield clipping(folding(0, 0), draft.room, precious=True), "cut all but the newest step's outline"


def _clips(draft: Draft, start: int, aim: int, precious: bool) -> list[Edit]:
    """Cap the largest parts from `start` on. Precious ones are pins, media, and what the user or the model wrote."""
    spots = [spot for spot in draft.spots(start) if _may_clip(draft, spot, precious)]
    sizes = [draft.size_of(spot).tokens for spot in spots]
    cap = max(_MARKER, fair_share(sizes, aim - (draft.used - sum(sizes))))
    edits: list[Edit] = []
    for spot, size in zip(spots, sizes, strict=True):
        if size > cap:
            left = cap - spot.part.extra_tokens
            if spot.part.kind is not Kind.MEDIA and left >= _MARKER:
                edits.append(clip_part(draft, spot, left))
            elif spot.part.kind is not Kind.TEXT:
                edits.append(stub(draft, spot))
    return edits


def _may_clip(draft: Draft, spot: Spot, precious: bool) -> bool:
    role, kind = draft.history.messages[spot.at].role, spot.part.kind
    if spot.part.rigid:
        return False
    if precious:
        return kind in (Kind.RESULT, Kind.MEDIA, Kind.TEXT) and role != "system"
    injected = kind is Kind.TEXT and role == "user" and not typed(spot.part)
    return (kind is Kind.RESULT or injected) and not draft.protected(spot.at)


def _explain(draft: Draft) -> str:
    terms, config = draft.terms, draft.terms.config
    if draft.tokens <= terms.budget:
        size, images = draft.size.bytes + draft.fixed.bytes, draft.size.images + draft.fixed.images
        return (
            f"cannot fit max_bytes={config.max_bytes:,} and max_images={config.max_images}: the system prompt, "
            f"the tool definitions and the newest step come to {size:,} bytes and {images} images"
        )
    shares = {label: terms.fixed[name].tokens for name, label in _FIXED.items()}
    if draft.room > 0:
        shares["the smallest form of the conversation, with its newest step,"] = draft.used
    needs = [f"{name} {ceil(tokens * terms.calibration.scale):,}" for name, tokens in shares.items() if tokens]
    if terms.calibration.hidden:
        needs.append(f"what the provider counts beyond the request as shown {terms.calibration.hidden:,}")
    return f"cannot fit a budget of {terms.budget:,} tokens; these may not be touched: {'; '.join(needs)}"
