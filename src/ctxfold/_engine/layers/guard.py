"""The guard layer: clips a result that is too large as it first arrives, which costs no cache."""

from ..._core.history import Spot
from ..._core.report import pluralize
from ..._meaning import tools
from ..._meaning.calls import is_recall
from ..._meaning.results import origin_of
from ..._settings.groups import LayerSettings
from .. import tuning
from ..budget import Budget
from ..checkpoint import Checkpoints
from ..facts import Facts
from ..stand_ins import clip, with_problems
from ..tail import newest_cuts
from ..view import DraftView
from . import Phase, Proposal, nothing


class Guard:
    """Clips each result whose text is above `max_result`. A result that has been answered waits for a compaction.

    An agent that is given part of what it asked for asks for the rest at once. So an answer of `recall` arrives whole
    if it can fit. Where `is_lenient`, so does a file, a skill, and any result that a clip would shorten by less than a
    third, which would save less than asking for the rest costs.
    """

    name = "guard"
    phases = (Phase.ARRIVAL, Phase.COMPACTION)

    def __init__(self, settings: LayerSettings, checkpoints: Checkpoints, is_lenient: bool) -> None:
        self._settings, self._checkpoints, self._is_lenient = settings, checkpoints, is_lenient

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        messages, start = view.history.messages, view.reset or view.start
        replies = (at for at in reversed(range(start, view.length)) if messages[at].role == "assistant")
        first_new = next(replies, start)
        limit = max(tuning.SHORTEST_CLIP, budget.of_room(self._settings.max_result))
        too_large = []
        for at in range(start if budget.compacting else first_new, view.length):
            if messages[at].size.tokens <= limit or facts.protected(at):
                continue
            for spot in view.spots(at, at + 1):
                is_too_large = view.size_of(spot).tokens - spot.part.extra_tokens > limit
                if is_too_large and _is_output(spot, facts) and (budget.compacting or not view.edit_of(spot)):
                    too_large.append(spot)
        spared = self._spared([spot for spot in too_large if spot.at >= first_new], limit, view, budget, facts)
        head_only = self._settings.clip == "head"
        clips = [clip(view, facts, spot, limit, head_only) for spot in too_large if spot.place not in spared]
        if not clips:
            return nothing(f"no new result needs clipping to {limit:,} tokens")
        return Proposal([one.edit for one in clips], with_problems(f"clipped {pluralize(len(clips), 'result')}", clips))

    def _spared(
        self, results: list[Spot], limit: int, view: DraftView, budget: Budget, facts: Facts
    ) -> set[tuple[int, int]]:
        """The places of the new results that stay whole, the smallest first. Older steps give way to them."""
        excess = {spot.place: view.size_of(spot).tokens - spot.part.extra_tokens - limit for spot in results}
        wanted = [
            spot.place
            for spot in results
            if not view.edit_of(spot) and self._is_better_whole(spot, excess[spot.place] / limit, facts)
        ]
        if not wanted:
            return set()
        newest = next(newest_cuts(view), view.start)
        least = self._checkpoints.least(budget, self._checkpoints.sections(facts, newest))
        before = min(view.used - view.used_from(newest), least)
        left = budget.room - before - view.used_from(newest) + sum(excess.values())
        spared = set()
        for place in sorted(wanted, key=excess.__getitem__):
            left -= excess[place]
            if left >= 0:
                spared.add(place)
        return spared

    def _is_better_whole(self, result: Spot, excess: float, facts: Facts) -> bool:
        """`excess` is the share of the limit by which the result passes it."""
        action = facts.action_of(result)
        if action is None or action.reducer:
            return False
        if is_recall(action.pair.call.part):
            return True
        is_file = action.kind != "write" and origin_of(action) in ("source", "data")
        is_file |= action.only_looks and "read" in tools.words_in(action.name) and "://" not in action.argument_text
        is_skill = any(block.source == "loaded" for block in facts.standing_in(result))
        return self._is_lenient and (is_file or is_skill or excess < tuning.FAIR_SHARE)


def _is_output(spot: Spot, facts: Facts) -> bool:
    """Whether a program wrote this part, and other text can stand in for it."""
    part = spot.part
    if part.rigid or facts.has_users_words(spot):
        return False
    return part.kind == "result" or (part.kind == "text" and part.speaker in ("passing", "report"))
