"""Whether a compaction starts, and whether a fold is called for and worth making.

From the strongest gate down: the budget, a manual request, the minimum length and the cooldown, and then the
thresholds and the cost.
"""

from enum import Enum
from typing import NamedTuple

from .._core.edits import Fold
from . import cost, tuning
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
    UNPAID = "a compaction would free too little to pay for itself"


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

    @property
    def is_by_choice(self) -> bool:
        """Whether there is a compaction that only saves money."""
        return self.due and self.cause in (Cause.RENT, Cause.CACHE_EXPIRED)

    def held_by(self, hold: Hold, budget: Budget) -> "Verdict":
        """This verdict, with its compaction stopped by a hold."""
        return Verdict(hold.value.format(cause=self.reason, timing=budget.timing), self.cause, hold)


def decide(view: DraftView, budget: Budget, facts: Facts) -> Verdict:
    """Check the gates."""
    if budget.too_heavy(view):
        return _due(Cause.OVER_LIMITS)
    if not budget.fits(view):
        return _due(Cause.OVER_BUDGET, _aim_when_full(view, budget, facts))
    if facts.occasion.forced:
        if view.just_folded_for(facts.occasion.topic):
            return _due(Cause.ASKED).held_by(Hold.NOTHING_NEW, budget)
        return _due(Cause.ASKED)

    verdict = _threshold(view, budget, facts) or _saving(view, budget, facts)
    if verdict is None and view.edits:
        return Verdict("under the trigger, with the edits made so far")
    if verdict is None:
        return Verdict("under the trigger")
    if hold := _hold(view, budget, facts, verdict):
        return verdict.held_by(hold, budget)
    return verdict


def is_saving(before: DraftView, after: DraftView, budget: Budget, facts: Facts) -> bool:
    """Whether a compaction by choice pays for itself, now that its view is known."""
    return cost.pays(before, after.used, cost.unchanged(before, after), budget, facts)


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


def _aim_when_full(view: DraftView, budget: Budget, facts: Facts) -> int | None:
    """A target in place of the usual one, for a view that has reached the trigger or the budget."""
    if budget.timing.timing == "cost" and (aim := cost.aim_of(view, budget, facts)):
        return aim  # Whatever the cause, a smaller view is cheaper to write.
    return _aim_without_recalled(view, budget, facts)


def _aim_without_recalled(view: DraftView, budget: Budget, facts: Facts) -> int | None:
    """A higher target, if recalled passages alone can free enough, so that the checkpoint stays cached."""
    recalled = sum(view.count(edit.text) for edit in view.recalls if edit.text)
    aim = int(budget.target + tuning.MAIN_SHARE * (budget.trigger - budget.target))
    if recalled and view.used - recalled <= aim and not facts.occasion.forced:
        return aim
    return None


def _threshold(view: DraftView, budget: Budget, facts: Facts) -> Verdict | None:
    if budget.tokens(view) > budget.trigger_tokens:
        return _due(Cause.TRIGGER, _aim_when_full(view, budget, facts))
    if _too_many_turns(view, budget, facts):
        return Verdict(Cause.TURNS.value.format(turns=len(facts.turn_starts(view.start))), Cause.TURNS)
    if view.used > (1 - tuning.LITTLE) * budget.trigger and view.steps and facts.finishes_item(view.steps[-1]):
        return _due(Cause.MILESTONE)
    return None


def _saving(view: DraftView, budget: Budget, facts: Facts) -> Verdict | None:
    """Timing by cost, by the size that a compaction is meant to reach. `is_saving` judges the size that it does."""
    occasion = facts.occasion
    if budget.timing.timing != "cost":
        return None
    # Trying takes time, so a compaction that did not pay is tried again only once there is more to free.
    if occasion.unpaid_at <= view.used < (1 + tuning.LITTLE) * occasion.unpaid_at and not occasion.cache_expired:
        return None
    if (aim := cost.due_aim(view, budget, facts)) is None:
        return None
    return _due(Cause.CACHE_EXPIRED if occasion.cache_expired else Cause.RENT, aim)


def _hold(view: DraftView, budget: Budget, facts: Facts, verdict: Verdict) -> Hold | None:
    timing, last = budget.timing, view.last_compaction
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
