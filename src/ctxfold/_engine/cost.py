"""Timing by cost: whether a compaction that nothing forces pays for itself. Prices are in plain input tokens.

Removable tokens pay rent on every request, at the price of a cache read. A compaction ends that, and costs a rewrite of
what it changes, a look-up and any summary. Nobody knows how many requests are to come. So a compaction is due once the
rent paid equals its cost, which is never worse than twice what foresight would have paid.
"""

from collections.abc import Iterator
from statistics import median_high

from .._meaning.file_text import Replacement
from .._text.passages import significant_lines
from . import tuning
from .budget import Budget
from .facts import Facts
from .facts.step import StepFacts
from .view import DraftView

# The terms on which the default `cost_target` was measured.
_USUAL_BUDGET, _USUAL_READ, _USUAL_WRITE = 135_000, 0.1, 1.25
_MOST_GROWTH = 8  # A window can be unknown, and reads free.
_PAYBACK = 0.3  # A compaction must pay back within this share of the requests so far.
_LOOK_UP_OUTPUT = 150  # Tokens of the call.


def due_aim(view: DraftView, budget: Budget, facts: Facts) -> int | None:
    """The use that a compaction should get down to now, or None if none would pay."""
    least, most = _aims(budget, facts)
    # The lower aim pays first, and is quicker to check than what the agent's edits need.
    if most > budget.target or not pays(view, least, 0, budget, facts):
        return None
    aim = aim_of(view, budget, facts)
    return aim if aim and pays(view, aim, 0, budget, facts) else None


def aim_of(view: DraftView, budget: Budget, facts: Facts) -> int | None:
    """The use that a compaction gets down to under timing by cost. None if the usual target is lower."""
    least, most = _aims(budget, facts)
    if most > budget.target:
        return None
    return least if least < most and _edits_from_nearby(most, view, facts) else most


def pays(view: DraftView, left: int, kept: int, budget: Budget, facts: Facts) -> bool:
    """Whether to compact a view so that it uses `left` tokens, of which the first `kept` stay cached."""
    freed, cache = view.used - left, budget.cache
    if freed < tuning.WORTH_A_BREAK * view.used:
        return False
    cost = _look_up(view, left, budget) + _summary(view, budget)
    if facts.occasion.cache_expired:
        return cache.write * freed >= cost
    cost += (cache.write - cache.read) * (left - kept)
    # A conversation tends to go on for about as long as it has run, so a young one may well end before the payback.
    requests = sum(view.history.messages[step.start].role == "assistant" for step in view.history.steps)
    if cache.read * freed * requests * _PAYBACK < cost:
        return False
    # At the start of a turn recall can act, and no running round of calls loses its thinking.
    return _rent(view, left, budget) >= cost * (tuning.LESSER if _opens_turn(view) else 1)


def unchanged(before: DraftView, after: DraftView) -> int:
    """How many of a view's first tokens a compaction leaves as they were."""
    if after.fold is not before.fold:
        return 0
    first = min((edit.at for edit in set(after.edits) - set(before.edits)), default=before.length)
    return before.used - before.used_from(first) if first >= before.start else 0


def _aims(budget: Budget, facts: Facts) -> tuple[int, int]:
    """The aims for an agent that edits from nearby, and for any other."""
    aim = budget.counted(budget.timing.cost_target)
    if not budget.adapts_aim:
        return aim, aim
    if not facts.occasion.cache_expired:  # Otherwise all that stays has the price of a write.
        budgets = min(budget.limit / _USUAL_BUDGET, _MOST_GROWTH)
        reads = _USUAL_READ / max(budget.cache.read, _USUAL_READ / _MOST_GROWTH)
        # The aim grows slowly, and stays far below the budget, which would otherwise force many large rewrites.
        aim = max(aim, min(int(aim * (budgets * reads) ** 0.25), int(tuning.LESSER * budget.target)))
    # Each compaction writes again all that it keeps, so the aim falls as slowly where writes are dear.
    aim = int(aim * (_USUAL_WRITE / max(budget.cache.write, _USUAL_WRITE)) ** 0.25)
    return int(tuning.LESSER * aim), aim


def _edits_from_nearby(reach: int, view: DraftView, facts: Facts) -> bool:
    """Whether the agent's latest edits all quote text that was at most `reach` tokens back.

    Some agents read a file just before they change it, and others quote what they saw an hour ago. Only the second kind
    has to look things up after a deep compaction.
    """
    totals, edits = view.history.totals, 0
    for number in reversed(range(len(facts.steps))):
        step = facts.steps[number]
        changes = (event for action in step.actions if action.worked for _, event in action.written)
        lines = {
            line for change in changes if isinstance(change, Replacement) for line in significant_lines(change.old)
        }
        edits += bool(lines)
        for earlier in (facts.steps[at] for at in reversed(range(number))):
            if not lines or totals[step.start].tokens - totals[earlier.end].tokens > reach:
                break
            shown = "\n".join(_file_texts(earlier))
            lines = {line for line in lines if line not in shown}
        if lines:
            return False
        if edits >= tuning.MOST_TRACKED:
            break
    return edits >= tuning.JUST_NOW


def _file_texts(step: StepFacts) -> Iterator[str]:
    """All in a step that an edit may quote."""
    for action in step.actions:
        yield action.raw_output
        yield from (event.new if isinstance(event, Replacement) else event or "" for _, event in action.written)


def _rent(view: DraftView, left: int, budget: Budget) -> float:
    """What the requests since the last compaction have paid to read more than `left` tokens."""
    messages, last = view.history.messages, view.last_compaction
    replies = (step.start for step in view.steps if step.start >= last and messages[step.start].role == "assistant")
    return budget.cache.read * sum(max(0, view.used - view.used_from(at) - left) for at in replies)


def _look_up(view: DraftView, left: int, budget: Budget) -> float:
    """The price of one more request, in which the agent reads something again. Most compactions cause none."""
    totals, cache = view.history.totals, budget.cache
    step = median_high([totals[step.end].tokens - totals[step.start].tokens for step in view.steps] or [0])
    return cache.read * (budget.fixed.tokens + left) + cache.write * step + cache.relative().output * _LOOK_UP_OUTPUT


def _summary(view: DraftView, budget: Budget) -> float:
    """The price of having a model read the steps."""
    return budget.summary_price * view.used_from(view.start)


def _opens_turn(view: DraftView) -> bool:
    """Whether the user has just spoken, and not into a running round of calls."""
    history = view.history
    if not history.typed or history.typed[-1] < history.steps[-1].start:
        return False
    return not any(step.pairs for step in history.steps[-2:])
