"""The section that holds the dialogue: the user's turns and the agent's words, in the order in which they were said."""

from collections.abc import Collection, Sequence

from ..._text.quoting import quote, section
from ..._text.words import stems
from .. import tuning
from ..facts import Facts
from ..facts.dialogue import Turn
from ..facts.said import Speech
from ..kept import Place
from ..wording import Wording
from .rarity import Rarity
from .speech import SpeechChooser
from .turns import KeptTurns, TurnChooser


class DialogueSection:
    """First call `keep_turns`, then `keep_plans`, and then `keep_speech` as often as there is room.

    `media` has the places of the user's images and documents that stay in view.
    """

    def __init__(
        self, facts: Facts, entries: Sequence[Turn | Speech], wording: Wording, media: Collection[Place] = ()
    ) -> None:
        self._facts, self._entries, self._wording = facts, entries, wording
        turns = [entry for entry in entries if isinstance(entry, Turn)]
        speeches = [entry for entry in entries if isinstance(entry, Speech)]
        self._speeches = set(speeches)
        self._plans = [plan for plan in facts.dialogue.plans if plan in self._speeches]
        self._sources = {turn.answer: turn.pages for turn in turns if turn.answer and turn.pages}
        rarity = Rarity([*(turn.words.stems for turn in turns), *(speech.all_stems for speech in speeches)])
        self._speech = SpeechChooser(speeches, self._weights(speeches), rarity, facts.count)
        self._turn_chooser = TurnChooser(facts, turns, wording, rarity, self._lead_in, media)
        self.turns = KeptTurns({}, 0, False)
        self.text = ""
        self.requests = ""
        """For a provider that reviews actions: the start of the text, which has the user's turns and nothing else."""
        self.tokens = 0

    @property
    def has_more(self) -> bool:
        """Whether it could use more room."""
        return self.turns.has_losses or self._speech.has_more

    def keep_turns(self, share: int, most: int) -> None:
        """Choose the user's turns, each with the words that it answers if it needs them."""
        before, self.turns = self.turns, self._turn_chooser.choose(min(share, most), most)
        for turn in self.turns.entries.keys() - before.entries.keys():
            self._speech.discount(turn.words.stems, tuning.SAID_BY_USER)
        leaning = [turn.leans_on for turn in self.turns.entries]
        # The turn after the last one here may be a "yes" too, and then the tail has it.
        for turn in self._facts.dialogue.turns:
            if turn.follows in self._entries[-1:] and self.turns.tokens + self._lead_in(turn) <= most:
                leaning.append(turn.leans_on)
        for speech in leaning:
            if speech in self._speeches:
                self._speech.require(speech, self._speech.closing(speech))
        self._write()

    def keep_plans(self, limit: int) -> None:
        """Keep each approved plan whole, if it fits."""
        for plan in reversed(self._plans):
            cost = self._speech.cost(plan, range(len(plan.pieces)))
            if cost <= limit:
                limit -= cost
                self._speech.require(plan, range(len(plan.pieces)))
        if self._plans:
            self._write()

    def avoid_repeating(self, text: str) -> None:
        """Prefer what another part of the view does not say."""
        self._speech.discount(set(stems(text)), tuning.ALREADY_SHOWN)

    def keep_speech(self, limit: int) -> None:
        """Add the agent's words, within this many more tokens."""
        most = self.tokens + limit
        limit = int(limit * tuning.SPEECH_FILL)
        self._speech.add(limit - self._answer_each_turn(int(limit * tuning.OPENINGS)))
        self._write()
        while self.tokens > most and self._speech.take_back(self.tokens - most):
            self._write()

    def _answer_each_turn(self, limit: int) -> int:
        """Keep the opening of each long answer, newest first, so that no request looks unanswered. Returns the cost."""
        spent = 0
        for turn in sorted(self.turns.entries, key=lambda turn: -turn.at):
            answer = turn.answer
            if answer not in self._speeches or (len(answer.text) <= tuning.SHORT_SPEECH and not turn.subjects):
                continue
            opening = self._speech.opening(answer)
            if opening and spent + self._speech.cost(answer, opening) <= limit:
                spent += self._speech.add_pieces(answer, opening)
        return spent

    def _lead_in(self, turn: Turn) -> int:
        speech = turn.leans_on
        if speech not in self._speeches:
            return 0
        return self._speech.cost(speech, self._speech.closing(speech))

    def _weights(self, speeches: list[Speech]) -> list[float]:
        """What the user took up counts more, and so does what was said last."""
        taken_up = {turn.leans_on for turn in self._facts.dialogue.turns}
        weights, later_answers, later_words = [], 0, 0
        for number in reversed(range(len(speeches))):
            speech = speeches[number]
            weight = tuning.SPEECH_WEIGHTS.get(speech.kind, 1.0) * (1 + tuning.RECENCY * (number + 1) / len(speeches))
            if speech in self._plans or (speech.kind == "answer" and later_answers < tuning.LATEST_ANSWERS):
                weight *= tuning.LATEST_ANSWER
            elif speech.kind == "remark" and not later_answers:
                weight *= tuning.LATEST_WORK
            elif speech in taken_up:
                weight *= tuning.TAKEN_UP
            elif speech.kind == "report" and later_words > len(speech.text):
                weight *= tuning.DIGESTED
            later_answers += speech.kind == "answer"
            later_words += len(speech.text) * (speech.kind != "report")
            weights.append(weight)
        return weights[::-1]

    def _write(self) -> None:
        lines: list[str] = []
        # A reviewer must see the user's words apart. The agent's are then tied to them by numbers.
        requests, number = [] if self._facts.is_reviewed else lines, 0
        remarks: list[str] = []
        left_out = 0

        def flush() -> None:
            # Remarks with nothing between them share a label.
            if remarks:
                lines.append(self._wording["remark"] + quote("\n".join(remarks)))
                remarks.clear()

        for entry in self._entries:
            if isinstance(entry, Turn):
                text = self.turns.entries.get(entry, "")
                left_out += not text
            else:
                text = self._speech.text(entry)
            if not text:
                continue
            if left_out:
                flush()
                requests.append(self._wording["turns_left_out"].format(count=left_out))
                left_out = 0
            if isinstance(entry, Speech) and entry.kind == "remark":
                remarks.append(text)
                continue
            flush()
            if isinstance(entry, Speech):
                lines += self._speech_lines(entry, text)
            elif requests is lines or entry.words.way != "message":  # An answer came in a result, by its question.
                lines.append(text)
            else:
                number += 1
                lines.append(self._wording["request_number"].format(number=number))
                requests += [lines[-1], text]
        flush()
        if lines and left_out:
            requests.append(self._wording["turns_left_out"].format(count=left_out))
        self.text = section(self._wording["dialogue"], requests)
        if requests is not lines:
            self.requests = self.text
            if len(lines) > number:
                self.text += "\n\n" + section(self._wording["replies"], lines)
        self.tokens = self._facts.count(self.text)

    def _speech_lines(self, speech: Speech, text: str) -> list[str]:
        label = self._wording[speech.kind]
        if speech in self._plans and speech.kind == "answer":
            label = self._wording["plan_answer"]
        lines = [label + quote(text)]
        if speech in self._plans and text != speech.text:
            lines.append(self._wording["plan_is_cut"])
        # An answer that cites nothing rests on the pages that were fetched for it.
        cited = speech.urls if speech.kind in ("answer", "report") else []
        if sources := [url for url in dict.fromkeys(cited or self._sources.get(speech, [])) if url not in text]:
            lines.append(f"{self._wording['sources']} {' '.join(sources[: tuning.SOURCES])}")
        return lines
