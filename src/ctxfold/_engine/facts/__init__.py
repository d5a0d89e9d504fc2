"""What is known of one request: what its history says, and what the caller has asked for.

`StepFacts` has the facts of one step, `Facts` those of the whole history, and `Ledger` those of a range of steps.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from functools import partial
from itertools import chain
from math import log

from msgspec import Struct

from ..._core.cache import cached_property
from ..._core.history import History, Spot, Step
from ..._meaning.actions import Action
from ..._meaning.calls import Call
from ..._meaning.outdated import outdated
from ..._meaning.standing import Standing, still_standing
from ..._meaning.todo import TodoItem, TodoList
from ..._settings.groups import ContentSettings
from ..._text.names import names_in
from ..._text.redact import redacted
from .. import tuning
from ..dates import Dates
from ..terms import Terms
from ..wording import language_of
from .dialogue import Dialogue, Turn
from .record import Deed, deeds_in
from .said import UserWords
from .step import FactCache, StepFacts


class Age(Struct, frozen=True, gc=False):
    """How long ago a step was. Both figures are logarithms, since old things do come back."""

    steps: float
    turns: float


class Facts:
    """Each is worked out when it is first wanted, so a request that needs no compaction pays for few."""

    def __init__(self, history: History, terms: Terms, cache: FactCache) -> None:
        self.history = history
        self.count, self.ranker = terms.count, cache.ranker
        self.occasion, self.recall, self.is_reviewed = terms.occasion, terms.recall, terms.is_reviewed
        self._settings: ContentSettings = terms.config
        self._days = terms.days
        self._cache, self._pinned, self._files = cache, terms.pinned, terms.files
        self.looks_far = False

    def look_far(self) -> None:
        """Choose from now on for a view that must serve dozens of steps."""
        self.ranker, self.looks_far = self._cache.ranker.looking_far(), True

    def of(self, step: Step) -> StepFacts:
        """The facts of one step."""
        return self._cache.of(self.history, step)

    @cached_property
    def steps(self) -> list[StepFacts]:
        """The facts of every step."""
        return list(map(partial(self._cache.of, self.history), self.history.steps))

    def action_of(self, result: Spot) -> Action | None:
        """The call that a part answers, if it answers one."""
        return self.of(self.history.step_at(result.at)).actions_by_result.get(result.place)

    def has_users_words(self, result: Spot) -> bool:
        """Whether a part brings the user's answer to a call, or their reason for refusing it."""
        action = self.action_of(result)
        return bool(action and (action.answers or action.refusal))

    @cached_property
    def deeds(self) -> list[Deed]:
        """Every call that a checkpoint may tell of, with its final result."""
        return deeds_in(self.steps)

    def deeds_between(self, start: int, end: int) -> list[Deed]:
        """Those whose calls are in a range of messages. A history may have hundreds of focuses that each ask."""
        places = self._places_of_deeds
        inside = places[bisect_left(places, (start, 0)) : bisect_left(places, (end, 0))]
        return [self.deeds[number] for number in sorted(number for _, number in inside)]

    @cached_property
    def _places_of_deeds(self) -> list[tuple[int, int]]:
        return sorted((deed.action.pair.call.at, number) for number, deed in enumerate(self.deeds))

    @cached_property
    def outdated(self) -> set[Call]:
        """The snapshots and records that later ones have replaced."""
        return outdated([action for step in self.steps for action in step.actions])

    @cached_property
    def standing(self) -> Collection[Standing]:
        """What a harness has injected, or may have, as far as it still stands, in order."""
        blocks = [block for step in self.steps for block in step.standing]
        for words in sorted(self.dialogue.set_apart, key=lambda words: (words.at, words.text)):
            blocks.append(self.of(self.history.step_at(words.at)).unattributed(words.at, words.text))
        return dict.fromkeys(still_standing(sorted(blocks, key=lambda block: (block.at, block.slot))))

    def standing_in(self, result: Spot) -> list[Standing]:
        """The blocks in a result that still stand."""
        blocks = self.of(self.history.step_at(result.at)).standing
        return [block for block in blocks if (block.at, block.slot) == result.place and block in self.standing]

    def protected(self, at: int) -> bool:
        """Whether the user wants this message kept word for word."""
        return self._settings.roles.get(self.history.messages[at].role) == "keep" or self._pinned(at)

    @property
    def system_policy(self) -> str:
        """What becomes of system messages in mid-conversation: keep, fold or drop."""
        return self._settings.roles.get("system", "fold")

    def is_shown(self, block: Standing) -> bool:
        """Whether a checkpoint is to see to a block. A pinned one is shown with its message."""
        if block.source == "system":
            return self.system_policy == "fold"
        if block.source == "unknown" and self._settings.roles.get("user") == "drop":
            return False
        return not self.protected(block.at)

    @property
    def has_own_reducers(self) -> bool:
        """Whether the user has given any."""
        return bool(self._settings.reducers)

    def present_text(self, path: str) -> str | None:
        """A file's text as it is now, if it has been read for this request."""
        text = self._files.get(path)
        return None if text is None else self.redacted(text)

    def redacted(self, text: str) -> str:
        """A tool's or the agent's text, as it may be copied."""
        return redacted(text, self._settings)

    # Turns.

    def turn_starts(self, start: int) -> list[int]:
        """The messages from `start` on in which the user speaks."""
        return list(self.history.typed[bisect_left(self.history.typed, start) :])

    def request_before(self, at: int) -> str:
        """What the user last typed before a message."""
        turns = bisect_left(self.history.typed, at)
        if not turns:
            return ""
        step = self.of(self.history.step_at(self.history.typed[turns - 1]))
        return "\n".join(passage.text for _, passage in step.passages if passage.speaker == "typed")

    @cached_property
    def dialogue(self) -> Dialogue:
        """All that the user and the agent have said."""
        return Dialogue(self.steps, self.protected)

    @cached_property
    def dialogue_tokens(self) -> int:
        """About the size of the dialogue."""
        said = (entry.words if isinstance(entry, Turn) else entry for entry in self.dialogue.entries)
        return sum(self.count(one.text) for one in said)

    def is_essential(self, turn: Turn) -> bool:
        """Whether a turn is being worked on, or is pinned."""
        return (
            turn.status == "in_progress" or turn.is_resumed or (turn.words.way == "message" and self.protected(turn.at))
        )

    @cached_property
    def open_turns(self) -> list[Turn]:
        """The requests that are being worked on, oldest first."""
        return [turn for turn in self.dialogue.turns if turn.status == "in_progress" or turn.is_resumed]

    @cached_property
    def open_media(self) -> list[Spot]:
        """The images and documents of the open turns."""
        return [spot for turn in self.open_turns for spot in turn.words.media]

    @cached_property
    def asked_about(self) -> set[str]:
        """The paths and symbols that the open turns open with."""
        return {name for turn in self.open_turns for name in names_in(turn.words.text[: tuning.SHORT_TEXT])}

    def is_recorded(self, turn: Turn) -> bool:
        """Whether a checkpoint may quote a turn. The role policy cannot drop an essential one."""
        return self._settings.roles.get("user") != "drop" or self.is_essential(turn)

    @cached_property
    def language(self) -> str:
        """The one that the user writes in, as far as there is wording for it."""
        spoken_in = dict.fromkeys(map(self.history.step_at, reversed(self.history.typed)))
        passages = (passage for step in spoken_in for _, passage in self.of(step).passages)
        first = [self.of(step) for step in self.history.steps[:2]]
        read_back = (said for step in first if step.read_back for said in step.said if isinstance(said, UserWords))
        typed = (passage.text for passage in passages if passage.speaker == "typed")
        return language_of(chain(typed, (words.text for words in read_back)))

    @cached_property
    def ages(self) -> list[Age]:
        """The age of each step."""
        ages, later_turns = [], 0
        for later_steps, step in enumerate(reversed(self.steps)):
            ages.append(Age(log(1 + later_steps / tuning.JUST_NOW), log(1 + later_turns)))
            for _, passage in step.passages:
                later_turns += passage.speaker == "typed"
        return ages[::-1]

    @cached_property
    def dates(self) -> Dates:
        """When each message was."""
        return Dates(self.history.messages, (date for step in self.steps for date in step.dates), self._days)

    # The plan.

    @property
    def follows_plan(self) -> bool:
        """Whether a plan may steer a compaction."""
        return self._settings.plan_steps > 0

    @cached_property
    def open_todo(self) -> list[TodoItem]:
        """The items of the agent's todo list that are still to be done."""
        return [item for item in todo_after(self.steps) if item.is_open]

    @cached_property
    def milestones(self) -> set[int]:
        """The starts of the steps in which the agent ticked an item off."""
        found, todo = set(), TodoList()
        for step in self.steps:
            if step.changes_todo:
                ticks = todo.ticks
                _follow(todo, step)
                if todo.ticks > ticks:
                    found.add(step.start)
        return found

    def is_milestone(self, step: Step) -> bool:
        """Whether the agent ticked an item off in a step. Most steps tell that without a pass over the history."""
        return self.of(step).changes_todo and step.start in self.milestones

    def finishes_item(self, newest: Step) -> bool:
        """Whether an item of the plan has only just been finished."""
        if not self.follows_plan:
            return False
        if self.occasion.plan is not None:
            return self.occasion.plan_advanced
        return self.is_milestone(newest)

    @cached_property
    def queries(self) -> dict[str, float]:
        """What the next steps are about, each with its weight: the plan's open items, and the topic."""
        if self.occasion.plan is None:
            items = [item.title for item in self.open_todo]
            weight = tuning.LESSER
        else:
            items, weight = list(self.occasion.plan), 1
        numbered = list(enumerate(items[: self._settings.plan_steps]))
        # Backwards, so that an item that is there twice has the weight of its first place.
        found = {item: weight * tuning.LATER_ITEM**number for number, item in reversed(numbered)}
        if self.occasion.topic:
            found[self.occasion.topic] = tuning.NAMED
        return found


def todo_after(steps: Iterable[StepFacts]) -> list[TodoItem]:
    """The todo list that some steps leave."""
    todo = TodoList()
    for step in steps:
        if step.changes_todo:
            _follow(todo, step)
    return todo.items


def _follow(todo: TodoList, step: StepFacts) -> None:
    if step.checklist:
        todo.replace(step.checklist)
    for call in step.todo_calls:
        todo.apply(call)
