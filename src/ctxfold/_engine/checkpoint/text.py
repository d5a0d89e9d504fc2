"""The text of a checkpoint.

Sections offer items, and one packing chooses among them all. Room goes first to what binds the agent, then to what it
would otherwise do twice or leave undone. What it has said and what it can read again compete for the rest.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..._core.cache import cached_property
from ..._settings.groups import CheckpointSettings
from ..._text.pack import Item, Packing
from ..._text.words import stems
from .. import tuning
from ..budget import Budget
from ..facts import Facts
from ..facts.dialogue import Turn
from ..facts.said import Speech
from ..kept import Kept
from ..view import DraftView
from .dialogue import DialogueSection
from .names import Names
from .offers import Chosen, Section, Tier
from .sections import Sections
from .standing import StandingSections
from .wanted import candidates
from .working_set import WorkingSet

_ORDER = (
    *("earlier", "standing", "set_apart", "in_results", "pinned", "requests", "replies", "summary", "notes"),
    *("effects", "jobs", "plan", "failures", "commands", "files", "steps", "working_set", "names"),
)
_FROM_USER_MESSAGES = ("standing", "set_apart", "requests")
_FILLED = 0.99  # Of the allowance. The rest is for estimates that were too low, which would mean writing it all again.


class Written(NamedTuple):
    """A checkpoint's text. For a provider that reviews actions, that has only what came in the user's role."""

    text: str
    rest: str | None = None
    """All else, in that case."""


class Room(NamedTuple):
    """The tokens that a checkpoint may take."""

    allowance: int
    most: int
    """Only what is essential or vital may go past the allowance, up to this."""

    def less(self, tokens: int) -> "Room":
        return Room(self.allowance - tokens, self.most - tokens)


@dataclass(frozen=True)
class CheckpointText:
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
        count, packing = self.facts.count, Packing(self._dialogue.rarities)
        left = room.less(sum(map(count, self._frame(room, has_gaps=True))) + self._standing_tokens + len(_ORDER))
        self._dialogue.keep_request(packing)
        least = packing.spent
        offered = self._what_binds(packing, left)
        if not self.bare:
            offered |= self._records(packing, left)
        needed = packing.spent
        if not self.bare:
            offered |= self._all_else(packing, left.allowance, offered)
        while True:
            written = self._joined(self._texts(offered, packing.chosen), room, packing.chosen)
            # Sizes were estimates until now.
            limit, floor = (room.allowance, needed) if packing.spent > needed else (room.most, least)
            excess = count(written.text) + count(written.rest or "") - limit
            if excess <= 0 or packing.spent <= least:
                return written
            packing.give_back(min(excess, packing.spent - floor))

    def _what_binds(self, packing: Packing, room: Room) -> dict[str, Section]:
        pinned, user_share = self.sections.pinned(), self.budget.of_room(self.settings.user_share)
        packing.add(pinned.items, max(room.most // 2, room.most - user_share) - packing.spent)
        # The less tool output there is to compete, the more the user gets.
        spoken = min(1, self.facts.dialogue_tokens / max(1, self.facts.history.totals[-1].tokens))
        in_chat = int(tuning.NEARLY_FULL * spoken * self._dialogue.drowning * room.allowance)
        self._dialogue.keep_users_words(packing, user_share, room.most - packing.spent, in_chat)
        return {"pinned": pinned}

    def _records(self, packing: Packing, room: Room) -> dict[str, Section]:
        sections = self.sections
        offered = {
            "summary": sections.summary(self.view.summary),
            "jobs": sections.jobs(),
            "effects": sections.effects,
            "earlier": sections.earlier(),
            "notes": sections.notes(),
            "plan": sections.plan(),
            "failures": sections.failures(),
            "commands": sections.commands(),
            "files": sections.files(),
            "steps": sections.latest_steps(),
        }
        items = [item for section in (self._dialogue, *offered.values()) for item in section.items]
        # What is vital may go past the allowance, but not so far that the next compaction is due at once.
        allowance, most = room.less(packing.spent)
        limit = min(most, max(allowance, int(tuning.FAIR_SHARE * room.allowance)))
        packing.add((item for item in items if item.tier == Tier.VITAL), limit)
        packing.add((item for item in items if item.tier == Tier.RECORD), room.allowance - packing.spent)
        packing.discount(set(stems(offered["summary"].text(packing.chosen))))
        return offered

    def _all_else(self, packing: Packing, allowance: int, offered: dict[str, Section]) -> dict[str, Section]:
        """Lets the rest compete. Neither the working set nor the names repeat what is in view elsewhere."""
        limit, ledger, wording = allowance - packing.spent, self.sections.ledger, self.sections.wording
        if limit <= 0:
            return {}
        if not self.sections.offers_what_can_be_read:
            packing.add(_still_open(packing, self._dialogue, *offered.values()), limit, tuning.WORTH_SAYING)
            return {}
        spots = self.view.spots(ledger.end)
        tail = "\n".join(self.view.text_of(spot) for spot in spots if spot.part.kind != "thinking")
        # The user may have pasted a file that the agent then read.
        in_view = "\n".join([*self._standing_texts.values(), self._dialogue.text(packing.chosen), tail])
        spans = candidates(ledger, limit, self.settings.recent_files)
        file_limit = self.settings.file_tokens if self.settings.recent_files else None
        more: dict[str, Section] = {
            "in_results": self.standing.from_results(),
            "working_set": WorkingSet(self.facts, wording, spans, in_view, limit, file_limit),
        }
        told = _still_open(packing, self._dialogue, *offered.values())
        items = told + _still_open(packing, *more.values())
        # Names join for the last part, when it is known which of them are shown anyway, and how large the rest is.
        before_names = min(tuning.HANDOVER, sum(item.cost for item in told))
        for_names = int(tuning.FAIR_SHARE * max(0, limit - before_names))
        packing.add(items, limit - for_names, tuning.WORTH_SAYING)
        texts = self._texts(offered | more, packing.chosen).values()
        names = Names(ledger, wording, spans, self.budget.room, "\n".join([*texts, tail]), for_names)
        spare = int(_FILLED * allowance) + self._standing_tokens - sum(map(self.facts.count, texts))
        packing.add([*items, *names.items], spare, tuning.WORTH_SAYING)
        return more | {"names": names}

    def _texts(self, offered: dict[str, Section], chosen: Chosen) -> dict[str, str]:
        texts = self._standing_texts | self._dialogue.said(chosen)._asdict()
        return texts | {name: section.text(chosen) for name, section in offered.items()}

    def _joined(self, texts: dict[str, str], room: Room, chosen: Chosen) -> Written:
        def joined(*texts: str | None) -> str:
            return "\n\n".join(filter(None, texts))

        opening, closing = self._frame(room, self._has_gaps(chosen))
        if not self.facts.is_reviewed:
            return Written(joined(opening, *map(texts.get, _ORDER), closing))
        # An agent's own summary came in the user's role. What ctxfold wrote earlier may quote tool output.
        own = _FROM_USER_MESSAGES if self.facts.history.marked else ("earlier", *_FROM_USER_MESSAGES)
        rest = (texts.get(name) for name in _ORDER if name not in own)
        return Written(joined(opening, *map(texts.get, own), closing), joined(*rest))

    def _frame(self, room: Room, has_gaps: bool) -> tuple[str, str]:
        wording, recall = self.sections.wording, self.facts.recall
        turns = self._dialogue.turns
        is_mid_turn = any(turn.status == "in_progress" for turn in turns)
        if self.bare or room.most < 2 * tuning.FRAME:  # Explanations would crowd out the user's words.
            return wording["bare"], self.settings.continuation or wording["bare_mid_turn"] * is_mid_turn
        opening = [wording["intro"], wording["rules_in_doubt" if has_gaps else "rules_hold"]]
        if any(turn.words.author for turn in turns):
            opening.append(wording["named"])
        if any(isinstance(entry, Speech) and entry.is_inherited for entry in self._said):
            opening.append(wording["inherited"])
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
        go_on = wording["mid_turn" if is_mid_turn else "new_turn"]
        return " ".join(opening), f"{stored}\n{self.settings.continuation or go_on}"

    def _has_gaps(self, chosen: Chosen) -> bool:
        """Whether some of the user's words are missing."""
        facts, ledger = self.facts, self.sections.ledger
        is_withheld = any(turn.at < ledger.end and not facts.is_recorded(turn) for turn in facts.dialogue.turns)
        was_lost = any(step.read_back and step.read_back.has_gaps for step in ledger.steps[:2])
        return self._dialogue.has_losses(chosen) or is_withheld or was_lost

    @cached_property
    def _standing_texts(self) -> dict[str, str]:
        return self.standing.sections()

    @cached_property
    def _standing_tokens(self) -> int:
        return sum(map(self.facts.count, self._standing_texts.values()))

    @cached_property
    def _dialogue(self) -> DialogueSection:
        return DialogueSection(self.facts, self._said, self.sections.wording, self.budget.room, self.kept.media)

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


def _still_open(packing: Packing, *sections: Section) -> list[Item]:
    """The items that have to compete, and that have not been chosen yet."""
    chosen = packing.chosen
    return [item for section in sections for item in section.items if item.tier == Tier.OPEN and item not in chosen]
