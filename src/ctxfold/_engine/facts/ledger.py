"""The ledger: the facts of a range of steps, such as those that a checkpoint stands for."""

from bisect import bisect_left, bisect_right
from collections import Counter

from ..._core.cache import cached_property
from ..._core.history import COMPLETE_FOCUS, is_tool
from ..._meaning.actions import Action
from ..._meaning.standing import Standing
from ..._meaning.todo import TodoItem
from ..._text.shortening import Folder, common_folder
from .. import tuning
from . import Facts, todo_after
from .files import File, files
from .record import Deed, Failure, Job, effects, failures, running_jobs, useful_commands


class Ledger:
    """A time here is a step's number among these steps."""

    def __init__(self, facts: Facts, end: int, start: int = 0) -> None:
        self.facts, self.start, self.end = facts, start, end
        self._first = bisect_left(facts.steps, start, key=lambda step: step.start)
        self.steps = facts.steps[self._first : bisect_right(facts.steps, end, key=lambda step: step.end)]

    @cached_property
    def timeline(self) -> list[tuple[int, Action]]:
        """The actions, each with its time."""
        return [(time, action) for time, step in enumerate(self.steps) for action in step.recorded_actions]

    @cached_property
    def files(self) -> list[File]:
        """The files read or changed, the most recent first."""
        return files(self.timeline)

    @cached_property
    def folder(self) -> Folder:
        """The folder that most of the files are in."""
        return common_folder([file.path for file in self.files])

    @property
    def todo(self) -> list[TodoItem]:
        """The todo list as it was at the end."""
        return todo_after(self.steps)

    @property
    def earlier(self) -> list[str]:
        """Summaries of steps that we do not have."""
        return [text for step in self.steps for text in step.earlier]

    def carried(self, section: str) -> list[str]:
        """The entries of a list in a checkpoint whose originals are gone."""
        return [line for step in self.steps[:2] if step.read_back for line in step.read_back.lists.get(section, ())]

    @cached_property
    def standing(self) -> list[Standing]:
        """The injected blocks that still stand, in the order in which they came. A later step may have replaced one."""
        facts = self.facts
        return [block for block in facts.standing if self.start <= block.at < self.end and facts.is_shown(block)]

    @cached_property
    def effects(self) -> list[Action]:
        """The calls that may have changed something outside the workspace, oldest first."""
        return effects([deed.action for deed in self._deeds], self.jobs)

    @cached_property
    def one_offs(self) -> set[Action]:
        """The effects whose program ran only once. Their output may not be there to be had again."""
        runs = Counter(action.program for action in self.effects)
        return {action for action in self.effects if runs[action.program] == 1}

    @cached_property
    def jobs(self) -> list[Job]:
        """Those that have not reported."""
        return running_jobs(self.facts.steps[self._first :], self.end)

    @cached_property
    def commands(self) -> list[str]:
        """Those that worked and are likely to be needed again, the likeliest first."""
        return useful_commands([deed.action for deed in self._deeds], self.carried("commands"))

    @property
    def focus_notes(self) -> list[str]:
        """What the agent wrote when it completed each focus."""
        if not self.facts.history.focused:
            return []
        notes = (action.text(["summary"]) for _, action in self.timeline if is_tool(action.name, COMPLETE_FOCUS))
        return [note for note in notes if note]

    @cached_property
    def pinned(self) -> list[tuple[str, str]]:
        """The texts of protected messages, apart from what the user typed, each after the key of its label."""
        found: list[tuple[str, str]] = []
        for step in self.steps:
            if step.read_back:
                found += step.read_back.pinned
            for at, message in enumerate(step.messages, step.start):
                if not self.facts.protected(at):
                    continue
                if message.role == "user":
                    found += [
                        ("pinned_user", p.text) for place, p in step.passages if place == at and p.speaker != "typed"
                    ]
                for part in message.parts:
                    if part.kind == "result":
                        found.append(("pinned_tool", part.text))
                    elif message.role == "assistant" and part.kind in ("text", "call"):
                        found.append(("pinned_assistant", " ".join(filter(None, (part.name, part.text)))))
        return [(label, text) for label, text in found if text]

    @cached_property
    def failures(self) -> list[Failure]:
        """The newest failure of each distinct attempt, newest first. Their times count in the whole history."""
        return failures(self._deeds, self.facts.deeds, since=len(self.facts.steps) - tuning.LASTS)

    @cached_property
    def _deeds(self) -> list[Deed]:
        return self.facts.deeds_between(self.start, self.end)
