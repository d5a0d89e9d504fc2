"""The final squeeze, which keeps promise 1 when the other layers have not.

Each measure is harsher than the one before, and starts again from the same view, so none takes more than it must.
"""

from collections.abc import Callable, Iterator
from math import ceil

from msgspec.structs import replace

from ..._core.edits import Edit
from ..._core.errors import CannotFit
from ..._core.history import Spot, Step
from ..._meaning.speakers import typed
from ..._settings.groups import LayerSettings
from ..._text.shortening import fair_share
from .. import tuning
from ..budget import Budget
from ..checkpoint import Checkpoints, Room
from ..facts import Facts
from ..stand_ins import Clip, clip, stub, with_problems
from ..tail import cuts
from ..view import DraftView
from . import Phase, Proposal, nothing

_FIXED = {"system": "the system prompt", "tools": "the tool definitions"}


class Squeeze:
    """Makes the view fit, or raises `CannotFit`."""

    name = "squeeze"
    phases = (Phase.LAST_RESORT,)

    def __init__(self, settings: LayerSettings, checkpoints: Checkpoints) -> None:
        self._settings, self._checkpoints = settings, checkpoints

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        if budget.fits(view):
            return nothing("the view fits")
        # A new attachment that seems too large by itself may not be. Only the provider can tell, so it is sent.
        newest_size = view.used_from(max(cuts(view), default=view.start))
        in_doubt = newest_size > (1 - tuning.LITTLE) * budget.room and not facts.occasion.refused_size

        def allowed(view: DraftView) -> Budget:
            if not in_doubt:
                return budget
            return replace(budget, limit=budget.limit + int(view.doubt * budget.calibration.scale))

        if allowed(view).fits(view):
            return nothing("the new attachments may fit, which only the provider can tell")
        smallest, aimed_at = view, allowed(view)
        while aimed_at.room > 0:
            for edits, measure in self._measures(view, aimed_at, facts):
                squeezed = view.apply(edits)
                if allowed(squeezed).fits(squeezed):
                    return Proposal(edits, measure, wants_summary=True)
                smallest = min(smallest, squeezed, key=budget.tokens)
            if not budget.too_heavy(smallest):
                break
            # The smallest view has too many bytes of text, so aim for fewer tokens.
            aimed_at = replace(aimed_at, limit=min(aimed_at.limit, budget.tokens(view)) * 3 // 4)
        raise CannotFit(_explanation(smallest, budget))

    def _measures(self, view: DraftView, budget: Budget, facts: Facts) -> Iterator[tuple[list[Edit], str]]:
        newest = max(cuts(view), default=view.start)
        room, aim = budget.room, int((1 - tuning.LITTLE) * budget.room)
        newest_size, user_share = view.used_from(newest), self._checkpoints.user_share(budget)
        sections = self._checkpoints.sections(facts, newest)
        least = self._checkpoints.least(budget, sections)
        half = max(user_share, room // 2, min(least, int(tuning.MAIN_SHARE * room)))

        def folding(allowance: int, most: int) -> list[Edit]:
            """Fold all but the newest step, if that is a gain."""
            if newest:
                edit = self._checkpoints.fold(view, budget, sections, Room(allowance, most))
                if view.shrinks_with([edit]):
                    return [edit]
            return []

        made: dict[tuple[tuple[int, int], int], Clip] = {}

        def clipped(spot: Spot, limit: int) -> Clip:
            """The measures often come to the same cap, and a step may have thousands of results."""
            if (spot.place, limit) not in made:
                made[spot.place, limit] = clip(view, facts, spot, limit, head_only=self._settings.clip == "head")
            return made[spot.place, limit]

        def clipping(edits: list[Edit], size: int, measure: str, everything: bool) -> tuple[list[Edit], str]:
            spots = [spot for spot in view.spots(newest) if _may_clip(spot, facts, everything)]
            clips = _clips(view.apply(edits), facts, spots, size, clipped)
            return [*edits, *(one.edit for one in clips)], with_problems(measure, clips)

        if room - newest_size >= min(least, 1.5 * user_share):
            allowance = min(budget.target, max(least, aim - newest_size), room - newest_size)
            yield folding(allowance, room - newest_size), "folded all but the newest step"
        words_only = folding(0, half)
        yield words_only, "kept only the user's words and the newest step"
        yield clipping(folding(user_share, half), aim, "clipped the newest results", everything=False)
        yield clipping(words_only, aim, "clipped the newest results", everything=False)
        edits, measure = clipping(words_only, aim, "clipped the newest step's text", everything=True)
        # A paste that mostly repeats itself leaves room, which the checkpoint can have.
        if words_only and (spare := aim - view.apply(edits).used) > tuning.FRAME:
            yield [*folding(min(spare, budget.target), half), *edits[1:]], measure
        yield edits, measure
        # Arguments are kept whole or not at all. Calls that still await their results must stay.
        if view.length and not _is_awaited(view.history.steps[-1]):
            all_steps = self._checkpoints.sections(facts, view.length)
            whole = self._checkpoints.fold(view, budget, all_steps, Room(budget.target, aim))
            yield [whole], "folded the newest step too"
        yield clipping(folding(0, 0), room, "cut all but the newest step's outline", everything=True)


def _clips(
    view: DraftView, facts: Facts, spots: list[Spot], size: int, clipped: Callable[[Spot, int], Clip]
) -> list[Clip]:
    """Cap the largest of these parts, so that the view has about this size."""
    sizes = [view.size_of(spot).tokens for spot in spots]
    untouched = view.used - sum(sizes)
    cap = max(tuning.SMALLEST_EXCERPT, fair_share(sizes, size - untouched))
    clips = []
    for spot, part_size in zip(spots, sizes, strict=True):
        if part_size <= cap:
            continue
        for_text = cap - spot.part.extra_tokens
        if spot.part.kind != "media" and for_text >= tuning.SMALLEST_EXCERPT:
            clips.append(clipped(spot, for_text))
        elif spot.part.kind != "text":
            clips.append(Clip(stub(view, facts, spot, keeps_blocks=False)))
    return clips


def _is_awaited(step: Step) -> bool:
    """Whether a step's calls await their results, or a program on the server awaits those."""
    return step.pending or any(call.part.for_program for call, _ in step.pairs)


def _may_clip(spot: Spot, facts: Facts, everything: bool) -> bool:
    """Without `everything`, pins, media, and what the user or the model wrote are left alone."""
    role, kind = facts.history.messages[spot.at].role, spot.part.kind
    if spot.part.rigid:
        return False
    if everything:
        return kind in ("result", "media", "text") and role != "system"
    is_injected = kind == "text" and role == "user" and not typed(spot.part)
    return (kind == "result" or is_injected) and not (facts.protected(spot.at) or facts.has_users_words(spot))


def _explanation(smallest: DraftView, budget: Budget) -> str:
    if budget.tokens(smallest) <= budget.limit:
        size = budget.whole_size(smallest)
        return (
            f"cannot fit max_bytes={budget.max_bytes:,} and max_images={budget.max_images}: the system prompt, "
            f"the tool definitions and the newest step come to {size.bytes:,} bytes and {size.images} images"
        )
    sizes = {label: budget.fixed_parts[name].tokens for name, label in _FIXED.items()}
    if budget.room > 0:
        sizes["the smallest form of the conversation, with its newest step,"] = smallest.used
    needs = [f"{label} {ceil(tokens * budget.calibration.scale):,}" for label, tokens in sizes.items() if tokens]
    if budget.calibration.hidden:
        needs.append(f"what the provider counts beyond the request as shown {budget.calibration.hidden:,}")
    return f"cannot fit a budget of {budget.limit:,} tokens; these may not be touched: {'; '.join(needs)}"
