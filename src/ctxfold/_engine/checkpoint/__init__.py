"""The checkpoint: a handover, rebuilt from the originals each time, so the twentieth is as true as the first."""

from math import ceil
from statistics import median_high
from typing import cast

from ..._core import markers
from ..._core.edits import Fold, Notes
from ..._core.history import Role, Size
from ..._providers.counting import MESSAGE_TOKENS
from ..._settings.groups import CheckpointSettings
from ..._text.pack import pack
from .. import tuning
from ..budget import Budget
from ..facts import Facts
from ..facts.ledger import Ledger
from ..kept import kept_by_fold
from ..view import DraftView
from ..wording import Wording, load
from .candidates import files_to_read
from .offers import Tier
from .sections import Sections
from .standing import StandingSections
from .text import CheckpointText, Written
from .text import Room as Room

_LABEL = 8  # Tokens for what stands around a quoted text.


class Checkpoints:
    """Makes the edits that fold steps, for any layer that wants one."""

    def __init__(self, settings: CheckpointSettings) -> None:
        self._settings = settings

    def fold(
        self, view: DraftView, budget: Budget, sections: Sections, room: Room, what: markers.What = "checkpoint"
    ) -> Fold:
        """The edit that folds the messages of some sections."""
        history, facts, end = view.history, sections.ledger.facts, sections.ledger.end
        through = end
        if end < view.length and history.messages[end].role != "assistant":
            through = history.step_at(end).end
        ref = history.ref(through)
        for_words, standing = self._what_binds(sections, budget)
        for_media = Size(
            min(int(tuning.FAIR_SHARE * budget.room), room.most - for_words - standing.wanted),
            int(tuning.FAIR_SHARE * budget.max_bytes),
            ceil(tuning.FAIR_SHARE * budget.max_images),
        )
        kept = kept_by_fold(view, facts, end, min(tuning.SIDE_SHARE * budget.room, room.most), for_media)
        standing.keep(room.most - for_words - kept.tokens, says_what_is_missing=room.most >= 2 * tuning.FRAME)

        empty = self._notes(Written("", "" if facts.is_reviewed else None), what, ref, sections.wording)
        overhead = sum(view.note_size(note, role).tokens + MESSAGE_TOKENS for role, note in empty)
        overhead += kept.tokens + sum(history.messages[at].size.tokens for at in standing.system_messages)
        # Injected text is like the system prompt, so however long it is, it leaves all else half of the allowance.
        beyond_half = max(0, min(standing.wanted, room.most) - max(0, room.allowance) // 2)
        if room.allowance > 0:
            room = Room(max(room.allowance, min(room.most, room.allowance + beyond_half)), room.most)
        text = CheckpointText(self._settings, view, budget, sections, standing, kept, bare=what == "snipped")
        return Fold(
            at=0,
            end=end,
            through=through,
            notes=self._notes(text.write(room.less(overhead)), what, ref, sections.wording),
            kept=tuple(sorted([*kept.messages, *standing.system_messages])),
            trimmed=kept.trimmed,
            topic=facts.occasion.topic,
            summary=view.summary.text,
            summarized=view.summary.end,
        )

    def user_share(self, budget: Budget) -> int:
        """What the user's words can count on."""
        return budget.of_room(self._settings.user_share)

    def least(self, budget: Budget, sections: Sections) -> int:
        """What a checkpoint needs for all that cannot be looked up: what binds the agent, and what it has done."""
        facts, end = sections.ledger.facts, sections.ledger.end
        for_words, standing = self._what_binds(sections, budget)
        vital = (item for section in (sections.effects, sections.jobs()) for item in section.items)
        done = pack((item for item in vital if item.tier == Tier.VITAL), int(tuning.FAIR_SHARE * budget.target))
        media = sum(facts.history.messages[at].sizes[slot].tokens for at, slot, _ in facts.open_media if at < end)
        media = min(media, int(tuning.FAIR_SHARE * budget.room))
        return for_words + standing.wanted + media + sum(item.cost for item in done)

    def allowance(self, view: DraftView, budget: Budget, facts: Facts, end: int, for_tail: int) -> int:
        """What the target leaves. In mid-turn it is less, down to half, if the next steps would not fit after it."""
        tail = view.used_from(end)
        # However small the tail is meant to be, it has the newest step.
        allowance = budget.target - max(for_tail, min(tail, budget.target // 8))
        if not facts.steps[-1].has_calls:
            # Between turns, a checkpoint that is smaller than a written handover need not make room for the tail.
            return max(allowance, min(budget.target, 2 * tuning.HANDOVER, facts.dialogue_tokens))
        messages, totals = facts.history.messages, facts.history.totals
        results = (deed.action.pair.result for deed in facts.deeds if deed.action.kind == "read")
        reads = [messages[result.at].sizes[result.slot].tokens for result in results if result]
        most = budget.trigger - tail - 2 * median_high(reads or [0])
        if not facts.queries:  # What the plan or the topic needs is worth an earlier next compaction.
            steps = [totals[step.end].tokens - totals[step.start].tokens for step in facts.steps]
            view_after = max(budget.target, budget.trigger - tuning.JUST_NOW * median_high(steps))
            # Only what can be read again gives way to that. The records take about as much as the dialogue.
            most = min(most, max(view_after - tail, 2 * (tuning.FRAME + facts.dialogue_tokens)))
        return min(allowance, max(allowance // 2, most))

    def largest(self, view: DraftView, budget: Budget, sections: Sections) -> int:
        """The user's words keep their share even beside a huge step. If that overflows, the step has to be clipped."""
        tail = view.used_from(sections.ledger.end)
        most = max(int(tuning.NEARLY_FULL * budget.room) - tail, self.user_share(budget) + tuning.FRAME)
        return max(most, min(self.least(budget, sections), budget.room - tail))

    def files_to_read(self, facts: Facts, end: int) -> list[str]:
        """The paths whose present text a checkpoint of the first `end` messages should have."""
        if self._settings.read_file is None:
            return []
        return [file.path for file in files_to_read(Ledger(facts, end), self._settings.recent_files)]

    def wording(self, facts: Facts) -> Wording:
        """The phrases for this conversation."""
        if self._settings.language == "auto":
            return load(facts.language)
        return load(self._settings.language)

    def sections(self, facts: Facts, end: int, start: int = 0) -> Sections:
        """The short sections for a range of messages."""
        return Sections(Ledger(facts, end, start), self.wording(facts))

    def _what_binds(self, sections: Sections, budget: Budget) -> tuple[int, StandingSections]:
        """The tokens that the frame, the pins and the user's turns can count on, and the injected blocks."""
        ledger, share = sections.ledger, self.user_share(budget)
        facts, essential, others = ledger.facts, 0, 0
        for turn in facts.dialogue.turns:
            if turn.at < ledger.end:
                size = facts.count(turn.words.text) + _LABEL + tuning.CLOSING * bool(turn.leans_on)
                if facts.is_essential(turn):
                    essential += size
                else:
                    others += size
        pinned = sum(facts.count(text) + _LABEL for _, text in ledger.pinned)
        standing = StandingSections(ledger, sections.wording, budget.trigger, budget.target, crowded=others > share)
        return tuning.FRAME + pinned + min(essential, budget.room // 2) + min(others, share), standing

    def _notes(self, written: Written, what: markers.What, ref: str, wording: Wording) -> Notes:
        """In another role the checkpoint still needs a user message after it and, as a reply, one before it."""
        text = markers.enclose(what, ref, written.text)
        if written.rest is not None:
            return ("user", text), ("tool", markers.enclose(what, ref, written.rest))
        role = cast(Role, self._settings.checkpoint_role)
        notes: list[tuple[Role, str]] = [(role, text)]
        if role == "assistant":
            notes.insert(0, ("user", markers.enclose("note", ref, wording["before"])))
        if role != "user":
            notes.append(("user", markers.enclose("note", ref, wording["after"])))
        return tuple(notes)


def is_checkpoint(fold: Fold) -> bool:
    """Whether a fold has left a checkpoint, and not only a boundary marker."""
    return any(markers.kind_of(text) == "checkpoint" for _, text in fold.notes)


def shows_summary(view: DraftView) -> bool:
    """Whether the checkpoint had room for the newest summary, or for its start. The user's words come first."""
    summary = view.summary.text
    if view.fold is None or view.fold.summary != summary:
        return False
    return any(summary[:20] in text for _, text in view.fold.notes)
