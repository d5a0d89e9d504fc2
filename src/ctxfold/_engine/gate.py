"""Whether a compaction starts, and whether a fold is called for and worth making.

From the strongest gate down: the budget, a manual request, the minimum length and the cooldown, and then the
thresholds and the cost.
"""

from enum import Enum
from typing import NamedTuple

from .._core.edits import Fold
from . import tuning
from .budget import Budget
from .facts import Facts
from .view import DraftView


class Cause(Enum):
    """What calls for a compaction. The value is the wording for a report."""

    OVER_LIMITS = "it was over the limit on bytes or images"
    OVER_BUDGET = "it was over the budget"
    ASKED = "asked for"
    TRIGGER = "over the trigger"
    TURNS = "{turns} turns in view"
    MILESTONE = "near the trigger, and an item of the plan is finished"
    CACHE_EXPIRED = "the cache has expired, so a compaction is free"
    RENT = "old steps have cost as much to keep as a compaction does"
    LAYER = "a layer's own condition"


class Hold(Enum):
    """What stops a compaction that was called for."""

    NOTHING_NEW = "nothing new since the last compaction"
    FEW_MESSAGES = "{cause}, but fewer than {timing.min_messages} messages are in view"
    COOLDOWN = "{cause}, but cooling down for {timing.cooldown_turns} turns"
    NO_PROGRESS = "{cause}, but the last compaction could shrink it no further"
    NOTHING_TO_REMOVE = "{cause}, but nothing could be removed"


class Verdict(NamedTuple):
    """A decision. Code goes by `cause` and `hold`, and `reason` is only for people."""

    reason: str
    cause: Cause | None = None
    hold: Hold | None = None
    aim: int | None = None
    """A target for this compaction, in place of the usual one."""

    @property
    def due(self) -> bool:
        """Whether there is a compaction."""
        return self.cause is not None and self.hold is None

    def held_by(self, hold: Hold, budget: Budget) -> "Verdict":
        """This verdict, with its compaction stopped by a hold."""
        return Verdict(hold.value.format(cause=self.reason, timing=budget.timing), self.cause, hold)


def decide(view: DraftView, budget: Budget, facts: Facts) -> Verdict:
    """Check the gates."""
    if budget.too_heavy(view):
        return _due(Cause.OVER_LIMITS)
    if not budget.fits(view):
        return _due(Cause.OVER_BUDGET, _aim_without_recalled(view, budget, facts))
    if facts.occasion.forced:
        if view.just_folded_for(facts.occasion.topic):
            return _due(Cause.ASKED).held_by(Hold.NOTHING_NEW, budget)
        return _due(Cause.ASKED)

    last = max((edit.since for edit in view.edits if edit.due), default=0)
    verdict = _threshold(view, budget, facts) or _saving(view, budget, facts, last)
    if verdict is None and view.edits:
        return Verdict("under the trigger, with the edits made so far")
    if verdict is None:
        return Verdict("under the trigger")
    if hold := _hold(view, budget, facts, verdict, last):
        return verdict.held_by(hold, budget)
    return verdict


def steps_must_go(view: DraftView, budget: Budget, facts: Facts) -> bool:
    """Whether steps must go even if the view is small enough."""
    if view.just_folded_for(facts.occasion.topic):
        return False
    return facts.occasion.forced or _too_many_turns(view, budget, facts)


def is_gain(edit: Fold, view: DraftView, budget: Budget, facts: Facts) -> bool:
    """Whether a fold makes the view smaller, or else brings in a new topic."""
    if view.fold and edit.topic not in ("", view.fold.topic):
        return True
    before = view.used
    if budget.ceiling and steps_must_go(view, budget, facts):
        before = budget.ceiling  # The compaction as a whole must gain, and the fold alone need not.
    return view.apply([edit]).used < before


def _too_many_turns(view: DraftView, budget: Budget, facts: Facts) -> bool:
    """Whether the view has more turns than `trigger_turns`."""
    most = budget.timing.trigger_turns
    return most is not None and len(facts.turn_starts(view.start)) > most


def _due(cause: Cause, aim: int | None = None) -> Verdict:
    return Verdict(cause.value, cause, aim=aim)


def _aim_without_recalled(view: DraftView, budget: Budget, facts: Facts) -> int | None:
    """A higher target, if recalled passages alone can free enough, so that the checkpoint stays cached."""
    recalled = sum(view.count(edit.text) for edit in view.recalls if edit.text)
    aim = int(budget.target + tuning.MAIN_SHARE * (budget.trigger - budget.target))
    if recalled and view.used - recalled <= aim and not facts.occasion.forced:
        return aim
    return None


def _threshold(view: DraftView, budget: Budget, facts: Facts) -> Verdict | None:
    if budget.tokens(view) > budget.trigger_tokens:
        return _due(Cause.TRIGGER, _aim_without_recalled(view, budget, facts))
    if _too_many_turns(view, budget, facts):
        return Verdict(Cause.TURNS.value.format(turns=len(facts.turn_starts(view.start))), Cause.TURNS)
    if view.used > (1 - tuning.LITTLE) * budget.trigger and view.steps and facts.finishes_item(view.steps[-1]):
        return _due(Cause.MILESTONE)
    return None


def _saving(view: DraftView, budget: Budget, facts: Facts, last: int) -> Verdict | None:
    """Timing by cost. The compaction before this one ran when the history was `last` long.

    Removable tokens pay rent on every request, at the price of a cache read. A compaction ends that, and costs one
    rewrite of what is left. Nobody knows how many requests are to come, so it starts once the rent paid equals the
    cost of the rewrite, which is never worse than twice what foresight would have paid.
    """
    timing = budget.timing
    aim = budget.counted(timing.cost_target)
    if timing.timing != "cost" or view.used - aim < tuning.WORTH_A_BREAK * view.used or aim > budget.target:
        return None
    if facts.occasion.cache_expired:
        return _due(Cause.CACHE_EXPIRED, aim)
    removable, left_over = 0, max(aim, view.used - view.used_from(view.start))  # Injected text can outgrow the aim.
    for step in view.steps:
        if step.start >= last and view.history.messages[step.start].role == "assistant":
            sent_then = view.used - view.used_from(step.start)
            removable += max(0, sent_then - left_over)
    rewrite = (timing.cache_write - timing.cache_read) * left_over
    if timing.cache_read * removable < rewrite:
        return None
    return _due(Cause.RENT, aim)


def _hold(view: DraftView, budget: Budget, facts: Facts, verdict: Verdict, last: int) -> Hold | None:
    timing = budget.timing
    if view.length - view.start < timing.min_messages:
        return Hold.FEW_MESSAGES
    if last and len(facts.turn_starts(last)) < timing.cooldown_turns:
        return Hold.COOLDOWN
    if last >= view.length:
        return Hold.NO_PROGRESS
    # If the last compaction could not get below the trigger, every request would start another.
    if last and verdict.cause in (Cause.TRIGGER, Cause.MILESTONE):
        added = view.used_from(max(last, view.start))
        if added < tuning.LITTLE * budget.trigger:
            return Hold.NO_PROGRESS
    return None
