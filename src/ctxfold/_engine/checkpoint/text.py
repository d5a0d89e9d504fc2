"""The text of a checkpoint.

Room goes first to what cannot be looked up: what binds the agent, then what it has done, then what it has said, and
last what it can read again. Each section has a share, and what it does not use passes on. What is left at the end goes
back to the dialogue and the effects.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from ..._core.history import Kind
from ..._settings.groups import CheckpointSettings
from .. import tuning
from ..budget import Budget
from ..facts import Facts
from ..facts.dialogue import Turn
from ..facts.said import Speech
from ..kept import Kept
from ..view import DraftView
from .dialogue import DialogueSection
from .names import names
from .sections import Sections
from .standing import StandingSections
from .wanted import candidates
from .working_set import working_set

_ORDER = (
    *("earlier", "standing", "set_apart", "in_results", "pinned", "requests", "dialogue", "summary", "notes"),
    *("effects", "jobs", "plan", "failures", "commands", "files", "steps", "working_set", "names"),
)
_FROM_USER_MESSAGES = ("standing", "set_apart", "requests")


class Written(NamedTuple):
    """A checkpoint's text. For a provider that reviews actions, that has only what came in the user's role."""

    text: str
    rest: str | None = None
    """All else, in that case."""


class Room(NamedTuple):
    """The tokens that a checkpoint may take."""

    allowance: int
    most: int
    """Only what binds the agent may go past the allowance, up to this."""

    def less(self, tokens: int) -> "Room":
        return Room(self.allowance - tokens, self.most - tokens)


class _Page:
    """The sections that have been written, and the tokens that they leave."""

    def __init__(self, facts: Facts, room: Room) -> None:
        self._count, self.room = facts.count, room
        self.sections: dict[str, str] = {}
        self._tokens: dict[str, int] = {}

    @property
    def left(self) -> Room:
        return self.room.less(sum(self._tokens.values()))

    def put(self, name: str, text: str) -> None:
        self.sections[name] = text
        self._tokens[name] = self._count(text) + 1 if text else 0

    def write(self, name: str, write: Callable[[int], str], share: float, is_vital: bool = False) -> None:
        """Write a section, or write it again, within a share of the allowance. A vital one may go past what is left."""
        left = self.left.allowance + self._tokens.get(name, 0)
        if is_vital:
            left = max(left, min(self.left.most, self.room.allowance))
        limit = max(int(share * self.room.allowance), min(tuning.SMALLEST_SECTION, left // 4))
        limit = min(limit, left - 2 * tuning.HEADING)
        if limit > 0:
            self.put(name, write(limit))


@dataclass(frozen=True)
class Text:
    """Writes what stands in for the steps of one ledger."""

    settings: CheckpointSettings
    view: DraftView
    budget: Budget
    sections: Sections
    standing: StandingSections
    kept: Kept
    bare: bool
    """The text has only the pins, the injected blocks and the request being worked on."""

    @property
    def facts(self) -> Facts:
        return self.sections.ledger.facts

    def write(self, room: Room) -> Written:
        """The sections, between an opening and a closing."""
        count = self.facts.count
        slack = sum(map(count, self._frame(room, has_gaps=True))) + 4
        while True:
            page, has_gaps = self._page(room.less(slack))
            written = self._joined(page, *self._frame(room, has_gaps))
            # Texts counted apart can come to a little more together.
            excess = count(written.text) + count(written.rest or "") - room.most
            if excess <= 0 or slack > room.most:
                return written
            slack += max(excess, slack // 4)

    def _joined(self, page: _Page, opening: str, closing: str) -> Written:
        def joined(*texts: str | None) -> str:
            return "\n\n".join(filter(None, texts))

        if not self.facts.is_reviewed:
            return Written(joined(opening, *map(page.sections.get, _ORDER), closing))
        # An agent's own summary came in the user's role. What ctxfold wrote earlier may quote tool output.
        own = _FROM_USER_MESSAGES if self.facts.history.marked else ("earlier", *_FROM_USER_MESSAGES)
        rest = (page.sections.get(name) for name in _ORDER if name not in own)
        return Written(joined(opening, *map(page.sections.get, own), closing), joined(*rest))

    def _frame(self, room: Room, has_gaps: bool) -> tuple[str, str]:
        wording, recall = self.sections.wording, self.facts.recall
        if self.bare or room.most < tuning.FULL_FRAME_FROM:
            return wording["bare"], self.settings.continuation or ""
        opening = [wording["intro"], wording["rules_in_doubt" if has_gaps else "rules_hold"]]
        if self.facts.is_reviewed:
            opening.append(wording["rest_follows"])
        if self.standing.system_messages:
            opening.append(wording["system_follows"])
        if recall.hint:
            stored = recall.hint
        elif tool := recall.tool():
            stored = wording["stored_tool"].format(tool=tool)
        elif recall.folder:
            stored = wording["stored_in"].format(folder=recall.folder)
        else:
            stored = wording["stored"]
        go_on = wording["new_turn"]
        if any(isinstance(entry, Turn) and entry.status == "in_progress" for entry in self._said):
            go_on = wording["mid_turn"]
        return " ".join(opening), f"{stored}\n{self.settings.continuation or go_on}"

    def _page(self, room: Room) -> tuple[_Page, bool]:
        """The sections, and whether some of the user's words are missing from them."""
        page = _Page(self.facts, room)
        dialogue = DialogueSection(self.facts, self._said, self.sections.wording, self.kept.media)
        self._what_binds(page, dialogue)
        self._what_was_done(page)
        self._what_was_said(page, dialogue)
        self._what_can_be_read_again(page)
        self._use_what_is_left(page, dialogue)
        if self.facts.is_reviewed:
            page.put("requests", dialogue.requests)
            page.put("dialogue", dialogue.text.removeprefix(dialogue.requests).lstrip())
        ledger = self.sections.ledger
        is_withheld = any(
            turn.at < ledger.end and not self.facts.is_recorded(turn) for turn in self.facts.dialogue.turns
        )
        was_lost = any(step.read_back and step.read_back.has_gaps for step in ledger.steps[:2])
        return page, dialogue.turns.has_losses or is_withheld or was_lost

    def _what_binds(self, page: _Page, dialogue: DialogueSection) -> None:
        for name, text in self.standing.sections().items():
            page.put(name, text)
        user_share, most = self.budget.of_room(self.settings.user_share), page.left.most
        page.put("pinned", self.sections.pinned(max(most // 2, most - user_share) - tuning.HEADING))
        dialogue.keep_turns(user_share, page.left.most - tuning.HEADING)
        page.put("dialogue", dialogue.text)
        if self.bare:
            return
        # A plan may go past the allowance too, but not so far that the next compaction is due at once.
        share = int(tuning.APPROVED_PLAN * min(self.budget.trigger, self.budget.ceiling or self.budget.room))
        before = dialogue.tokens
        limit = min(share, page.left.most - tuning.HEADING, max(page.left.allowance, page.room.allowance // 4))
        dialogue.keep_plans(limit)
        if dialogue.tokens != before:
            page.put("dialogue", dialogue.text)

    def _what_was_done(self, page: _Page) -> None:
        sections = self.sections
        page.write("summary", partial(sections.summary, self.view.summary), 1)
        page.write("jobs", sections.jobs, tuning.JOBS, is_vital=not self.bare)
        page.write("effects", sections.effects, tuning.EFFECTS, is_vital=not self.bare)
        page.write("earlier", sections.earlier, tuning.EARLIER)
        page.write("notes", sections.notes, tuning.NOTES)
        page.write("plan", sections.plan, tuning.PLAN)
        page.write("failures", sections.failures, tuning.FAILURES)
        page.write("commands", sections.commands, tuning.FAILURES)
        page.write("files", sections.files, tuning.FILES)

    def _what_was_said(self, page: _Page, dialogue: DialogueSection) -> None:
        # A summary tells of the same things, so the two share one part of the room.
        summary = page.sections.get("summary", "")
        dialogue.avoid_repeating(summary)
        left = page.left.allowance
        limit = min(int(tuning.SPEECH * page.room.allowance), int(tuning.SPEECH_OF_LEFT * left))
        if self.facts.occasion.plan or self.facts.occasion.topic or self.settings.recent_files:
            limit = min(limit, int(tuning.SPEECH_BESIDE_PLAN * left))
        limit = max(limit // 3, limit - self.facts.count(summary))
        if not self.sections.ledger.timeline:
            limit = left
        if limit > 0:
            dialogue.keep_speech(limit)
            page.put("dialogue", dialogue.text)

    def _what_can_be_read_again(self, page: _Page) -> None:
        """The working set and the names, neither of which repeats what the tail or another section shows."""
        facts, wording, ledger = self.facts, self.sections.wording, self.sections.ledger
        page.write("steps", self.sections.latest_steps, tuning.STEPS if ledger.files else tuning.STEPS_WITHOUT_FILES)
        page.put("in_results", self.standing.with_more_from_results(page.left.allowance // 2))
        left = page.left.allowance
        if left <= 6 * tuning.HEADING:
            return
        spots = self.view.spots(ledger.end)
        tail = "\n".join(self.view.text_of(spot) for spot in spots if spot.part.kind is not Kind.THINKING)
        most_names = int(tuning.MOST_NAMES * self.budget.room)
        for_names = max(
            int(tuning.NAMES * left),
            min(int(tuning.LEAST_NAMES * page.room.allowance), int(tuning.NAMES_AT_MOST * left)),
        )
        for_text = left - min(for_names, most_names) - 3 * tuning.HEADING
        spans = candidates(ledger, for_text, self.settings.recent_files)
        file_limit = self.settings.file_tokens if self.settings.recent_files else None
        # The user may have pasted a file that the agent then read.
        in_view = "\n".join([page.sections["dialogue"], page.sections["in_results"], tail])
        page.put("working_set", working_set(facts, wording, spans, in_view, for_text, file_limit))
        shown = "\n".join([*page.sections.values(), tail])
        for_names = min(page.left.allowance, most_names) - tuning.HEADING
        page.put("names", names(ledger, wording, spans, shown, for_names, self.budget.room))

    def _use_what_is_left(self, page: _Page, dialogue: DialogueSection) -> None:
        def is_worth_using() -> bool:
            return page.left.allowance > max(page.room.allowance // 50, 3 * tuning.HEADING)

        if is_worth_using():
            page.write("effects", self.sections.effects, 1)
        if is_worth_using() and dialogue.turns.has_losses:
            most = dialogue.turns.tokens + page.left.allowance - tuning.HEADING
            dialogue.keep_turns(most, most)
            dialogue.keep_speech(page.left.allowance + self.facts.count(page.sections["dialogue"]) - dialogue.tokens)
            page.put("dialogue", dialogue.text)
        elif is_worth_using() and dialogue.has_more:
            dialogue.keep_speech(page.left.allowance)
            page.put("dialogue", dialogue.text)
        for name in ("failures", "files", "plan"):
            if is_worth_using() and not self.bare:
                page.write(name, getattr(self.sections, name), 1)

    @cached_property
    def _said(self) -> list[Turn | Speech]:
        """The folded part of the dialogue, without what the pins show or the role policy withholds."""
        facts, end = self.facts, self.sections.ledger.end
        said: list[Turn | Speech] = []
        for entry in facts.dialogue.entries:
            if entry.at >= end:
                break
            if isinstance(entry, Turn):
                is_shown = facts.is_essential(entry) if self.bare else facts.is_recorded(entry)
            else:
                is_shown = not self.bare and not facts.protected(entry.at)
            if is_shown:
                said.append(entry)
        return said
