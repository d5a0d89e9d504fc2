"""The dialogue: what the user and the agent said, in order, and what came of each of the user's turns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from ..._meaning.rules import calls_off, length_in_words
from .. import tuning
from .said import Speech, UserWords
from .step import StepFacts


@dataclass(slots=True, eq=False)
class Turn:
    """Some words of the user's, in their place in the conversation."""

    words: UserWords
    status: Literal["answered", "interrupted", "in_progress"] = "answered"
    follows: Speech | None = None
    """What the agent said just before."""
    answer: Speech | None = None
    """The agent's last word on it."""
    is_resumed: bool = False
    """The turn was answered, but the agent is at work on it again, after a turn such as "go on"."""
    subjects: set[str] = field(default_factory=set)
    """The folders and the tools that the agent went to in answer to it."""
    pages: list[str] = field(default_factory=list)
    """The URLs that it fetched."""

    @property
    def at(self) -> int:
        return self.words.at

    @property
    def is_bare(self) -> bool:
        """Whether it says next to nothing by itself."""
        return self.words.length <= tuning.BARE_TURN or (
            self.words.agrees and self.words.length <= 2 * tuning.BARE_TURN
        )

    @property
    def leans_on(self) -> Speech | None:
        """What it answers, if it cannot be understood without that."""
        if self.follows is None:
            return None
        is_short_reply = self.follows.asks and self.words.length <= tuning.SHORT_REPLY
        if self.words.way != "message" or self.words.agrees or self.is_bare or is_short_reply:
            return self.follows
        return None


class Dialogue:
    """What was said in some steps. Everything in a pinned message counts as the user's."""

    def __init__(self, steps: Sequence[StepFacts], is_pinned: Callable[[int], bool]) -> None:
        self.set_apart = {words for words in _set_apart(steps) if not is_pinned(words.at)}
        """The blocks in user messages that are no turns, since a harness may have added them."""
        self.entries: list[Turn | Speech] = []
        self.turns: list[Turn] = []
        self._open: list[Turn] = []  # The turns that have had no answer, oldest first.
        self._latest: list[Turn] = []  # Messages that are sent one after another share their answer.
        self._last_answered: list[Turn] = []
        self._has_replied = self._has_worked = False
        for step, following in pairwise([*steps, None]):
            if step and not (following and following.is_command_output and step.is_only_command):
                self._follow(step)
        self._settle()
        if self._latest and self._latest[-1].status == "in_progress" and self._latest[-1].is_bare:
            job = next(
                (turn for turn in reversed(self.turns) if turn.words.way == "message" and not turn.is_bare), None
            )
            if job:
                job.is_resumed = True

    @property
    def plans(self) -> list[Speech]:
        """What the user may have approved, newest first: the latest marked plan, and a later answer with steps."""
        found: list[Speech] = []
        later_requests = 0
        for entry in reversed(self.entries):
            if isinstance(entry, Speech):
                if entry.kind in ("approved_plan", "plan_answer"):
                    return [*found, entry]
                continue
            proposal = entry.follows
            is_taken_up = entry.words.way == "message" and entry.subjects and entry.words.length <= tuning.ASIDE
            if proposal and is_taken_up and proposal.is_marked_as_plan:
                return [*found, proposal]
            is_agreed = (
                entry.words.agrees or entry.is_bare or "plan" in entry.words.own_stems
            ) and not entry.words.asks
            if proposal and is_taken_up and is_agreed and not found and later_requests <= tuning.PLAN_LASTS:
                found += [proposal] * proposal.has_steps
            later_requests += not entry.is_bare
        return found

    def _follow(self, step: StepFacts) -> None:
        self._has_replied |= step.is_reply
        if step.has_calls:
            self._has_worked = True
            if not self._open:  # The agent is at work again after an answer, woken by its harness.
                self._open = self._last_answered
                for turn in self._open:
                    turn.status = "in_progress"
            for turn in self._latest:
                turn.subjects |= step.subjects
                turn.pages += step.pages
        elif step.is_answer:
            self._answered()
        for said in step.said:
            if said in self.set_apart:
                continue
            if isinstance(said, UserWords):
                self._add_turn(said, is_read_back=step.read_back is not None and said in step.read_back.said)
                continue
            self.entries.append(said)
            if said.kind == "answer" and self._latest:
                last = self._latest[-1].answer
                # A word of acknowledgement to the harness does not replace a real answer.
                if last is None or len(said.text) > len(last.text) or length_in_words(said.text) > tuning.SHORT_REPLY:
                    self._latest[-1].answer = said
        if step.read_back:
            for turn in self.turns:
                if turn.words in step.read_back.interrupted:
                    turn.status = "interrupted"
            self._open = [turn for turn in self.turns if turn.words in step.read_back.in_progress] + self._open
            for turn in self._open:
                turn.status = "in_progress"
            self._latest = self._latest or self._open[-1:]

    def _add_turn(self, words: UserWords, is_read_back: bool) -> None:
        turn = Turn(words)
        if self.entries and isinstance(before := self.entries[-1], Speech) and before.kind not in ("remark", "report"):
            turn.follows = before
        self.entries.append(turn)
        self.turns.append(turn)
        if words.way != "message" or is_read_back:  # It is part of the work on another turn, or it is long over.
            return
        if self._has_replied:
            self._settle()
            self._latest, self._has_replied, self._has_worked = [], False, False
        turn.status = "in_progress"
        self._open.append(turn)
        self._latest.append(turn)

    def _answered(self) -> None:
        """An answer that took no work is only to the latest turn. One that took work is to all that it went on with."""
        self._settle()
        if self._open:
            self._last_answered = self._open if self._has_worked else self._latest
        for turn in self._last_answered:
            turn.status = "answered"
        self._open = [turn for turn in self._open if turn.status == "in_progress"]

    def _settle(self) -> None:
        """Decide whether the latest turn has replaced the jobs that were open before it, or was only an aside."""
        if not self._latest:
            return
        jobs = self._open[: -len(self._latest)] if self._latest[-1] in self._open else self._open
        for job in _replaced_by(self._latest, jobs) if jobs else ():
            job.status = "interrupted"
        self._open = [turn for turn in self._open if turn.status == "in_progress"]
        # Asides are over once the next turn comes, and the job is what must not be forgotten.
        for aside in set(self._open[1 : -tuning.OPEN_TURNS]).difference(self._latest):
            aside.status = "interrupted"
        self._open = [turn for turn in self._open if turn.status == "in_progress"]


def _set_apart(steps: Sequence[StepFacts]) -> Iterator[UserWords]:
    """The blocks in unknown tags that come beside the user's own words, or in the middle of the agent's work.

    Any other such block is all that there is of a request. So it is the user's, and so are later ones in its tag.
    """
    users_tags = {""}
    for words, follows_calls in _between_replies(steps):
        if follows_calls or any(one.tag in users_tags for one in words):
            yield from (one for one in words if one.tag not in users_tags)
        elif words:
            users_tags.add(words[-1].tag)


def _between_replies(steps: Sequence[StepFacts]) -> Iterator[tuple[list[UserWords], bool]]:
    """The words in each run of user messages, and whether the reply before that run made calls."""
    words: list[UserWords] = []
    follows_calls = False
    for step in steps:
        if step.is_reply:
            yield words, follows_calls
            words, follows_calls = [], step.has_calls
        words += [said for said in step.said if isinstance(said, UserWords) and said.way == "message"]
    yield words, follows_calls


def _replaced_by(turns: Sequence[Turn], jobs: list[Turn]) -> list[Turn]:
    """The jobs to which some turns, sent one after another, are more than an aside."""
    if any(turn.words.length > tuning.ASIDE or calls_off(turn.words.text) for turn in turns):
        return jobs
    subjects = {subject for turn in turns if not turn.is_bare for subject in turn.subjects}
    return [job for job in jobs if subjects and job.subjects and not _overlap(subjects, job.subjects)]


def _overlap(subjects: set[str], others: set[str]) -> bool:
    """Whether two pieces of work are in the same folders or, if either has no files, use the same tools."""
    folders, other_folders = ({subject for subject in some if subject.endswith("/")} for some in (subjects, others))
    if folders and other_folders:
        return any(one.startswith(other) or other.startswith(one) for one in folders for other in other_folders)
    return bool(subjects & others)
