"""Where a history can be cut, and which recent steps a compaction leaves alone."""

from collections.abc import Iterator
from heapq import merge
from itertools import islice, takewhile

from .._settings.groups import TailSettings
from . import tuning
from .budget import Budget
from .facts import Facts
from .view import DraftView


def cuts(view: DraftView) -> list[int]:
    """The places where a tail can begin, oldest first."""
    return list(newest_cuts(view))[::-1]


def newest_cuts(view: DraftView) -> Iterator[int]:
    """The same places, newest first. Most requests need only a few."""
    inside_focus = {at for drop in view.drops for at in range(drop.at, drop.end)}
    starts = (step.start for step in reversed(view.steps) if step.start not in inside_focus)
    for at in merge(starts, sorted({drop.at for drop in view.drops}, reverse=True), reverse=True):
        message = view.history.messages[at]
        if at == view.start or not (message.attached or message.role == "system" or _precedes_system(view, at)):
            yield at


def _precedes_system(view: DraftView, at: int) -> bool:
    """Whether a user message has a system message attached, in the one place where those that outlive a fold can go."""
    messages = view.history.messages
    if messages[at].role == "assistant" or at + 1 == len(messages):
        return False
    return messages[at + 1].role == "system" and messages[at + 1].attached


class Tail:
    """Finds the first message of the tail, which always has the newest step.

    With `widens`, a tail stretches further in a small window. A preset's does not, since the agent that it copies has
    no such rule.
    """

    def __init__(self, settings: TailSettings, widens: bool) -> None:
        self._settings, self._widens = settings, widens

    def size(self, budget: Budget) -> int:
        """The usual size of a tail."""
        return budget.of_ceiling(self._settings.tail)

    def charged(self, used: int, budget: Budget, facts: Facts) -> int:
        """What a tail takes from the checkpoint. Only the further stretch in a small window counts."""
        size = self.size(budget)
        if facts.queries:  # What the plan or the topic needs is worth an earlier next compaction.
            return min(used, size)
        further = min(used, self._stretched(budget, facts)) - int(tuning.TAIL_STRETCH * size)
        return min(used, size) + max(0, further)

    def start(self, view: DraftView, budget: Budget, facts: Facts) -> int:
        """The start of a tail of the usual size."""
        start = self.start_for(self.size(budget), view, budget, facts)
        if not facts.follows_plan:
            return start
        # The step that ticks an item off begins the next one, so a tail that starts there splits no piece of work.
        longest = min(tuning.TAIL_STRETCH * self.size(budget), tuning.MAIN_SHARE * budget.room)
        last_stub = _last_new_stub(view)
        candidates = (at for at in islice(newest_cuts(view), 1, None) if last_stub < at <= start)
        near = takewhile(lambda at: view.used_from(at) <= longest, candidates)
        return next((at for at in near if facts.is_milestone(view.history.step_at(at))), start)

    def start_for(self, size: int, view: DraftView, budget: Budget, facts: Facts) -> int:
        """The start of a tail of about this size, grown backwards a step at a time."""
        messages = view.history.messages
        required = self._required_start(view, facts)
        last_stub = _last_new_stub(view)

        earlier = newest_cuts(view)
        start = next(earlier, view.length)
        replies = sum(message.role == "assistant" for message in messages[start:])
        for at in earlier:
            used = view.used_from(at)
            may_stretch = replies < tuning.RECENT_STEPS and used <= self._stretched(budget, facts)
            has_room = at > last_stub and (used <= size or may_stretch)
            if used > tuning.MAIN_SHARE * budget.room or not (start > required or has_room):
                break
            start = at
            replies += messages[at].role == "assistant"
        return start

    def _stretched(self, budget: Budget, facts: Facts) -> int:
        """The size that a tail may have for the sake of the last few steps."""
        size = self.size(budget)
        usual = int(tuning.TAIL_STRETCH * size)
        further = min(usual, tuning.THREE_STEPS - usual)
        if not self._widens or further <= 0:
            return usual
        # The checkpoint pays for this. Steps can be read again, so they get none of the dialogue's room.
        return usual + max(0, min(further, budget.target - size - tuning.FRAME - facts.dialogue_tokens))

    def _required_start(self, view: DraftView, facts: Facts) -> int:
        """How far back the tail must reach, whatever its size."""
        start = view.length - self._settings.tail_messages
        if view.new_summary:  # The steps after the new summary's end are in no summary.
            start = min(start, view.new_summary.end)
        if self._settings.tail_turns:
            turns = [0, *facts.turn_starts(view.start)]
            start = min(start, turns[-self._settings.tail_turns :][0])
        return start


def _last_new_stub(view: DraftView) -> int:
    """Stubs are small, but a tail that took in those just made would hide their text from the working set."""
    new_edits = (edit for edit in view.edits if edit.since == view.length)
    return max((edit.at for edit in new_edits if view.stands_for(edit) == "cleared"), default=-1)
