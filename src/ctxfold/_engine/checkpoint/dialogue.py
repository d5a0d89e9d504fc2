"""The section that holds the dialogue: the user's turns and the agent's words, in the order in which they were said."""

from collections import Counter
from collections.abc import Collection, Sequence
from math import inf
from typing import NamedTuple

from ..._core import markers
from ..._text.pack import Item, Packing, rarities
from ..._text.quoting import quote, section
from ..._text.shortening import fair_share
from .. import tuning
from ..dates import date_line, last_before
from ..facts import Facts
from ..facts.dialogue import Turn
from ..facts.said import Speech
from ..kept import Place
from ..wording import Wording, for_a_brief, named
from .offers import Chosen, Tier, heading
from .speech import SpeechOffer
from .turns import TurnOffer, likeliest_changes

_FRAME = 3  # Tokens that an entry takes beside its label: a fence, or its part in a note on turns that are left out.
_OFFERED = 12  # Characters of the agent's words for each token of room. Offering more would only take time.


class DialogueText(NamedTuple):
    """The section's text. For a provider that reviews actions, the user's turns stand apart from the replies."""

    requests: str
    replies: str = ""


class DialogueSection:
    """`media` has the places of the user's images and documents that stay in view."""

    def __init__(
        self, facts: Facts, entries: Sequence[Turn | Speech], wording: Wording, room: int, media: Collection[Place] = ()
    ) -> None:
        self._facts, self._wording, self._media = facts, wording, media
        self._copies = _copies(facts, entries)
        self._entries = [entry for entry in entries if isinstance(entry, Speech) or self._copies.get(entry, 1)]
        turns = [entry for entry in self._entries if isinstance(entry, Turn)]
        speeches = [entry for entry in self._entries if isinstance(entry, Speech)]
        self._plans = facts.dialogue.plans
        self._pages = {turn.answer: turn.pages for turn in turns if turn.answer and turn.pages}
        typed, spoken = sum(len(turn.words.text) for turn in turns), sum(len(speech.text) for speech in speeches)
        self.drowning = min(1, max(0, (spoken / max(1, typed) - 1) / 2))
        """How far the agent's words would drown out the user's: 0 if they are no more, and 1 from thrice as many."""
        self.rarities = _what_words_tell(turns, speeches, tuning.LESSER**self.drowning)

        # A notice of the date would point to the wrong day if it stood apart from the turns that followed it.
        self._dates = facts.dates.notices if len(facts.dates.notices) > 1 else []
        self._date_items: dict[str, Item] = {}
        self.turns: dict[Turn, TurnOffer] = {}
        self._speeches: dict[Speech, SpeechOffer] = {}
        reach = max(tuning.SHORT_TEXT, fair_share([len(speech.text) for speech in speeches], _OFFERED * room))
        self._offer(heading(wording["dialogue"], facts.count), reach)
        for turn, later in likeliest_changes(turns, self.rarities).items():
            opening = self.turns[turn].opening
            opening.needs = [*opening.needs, *self._lead_in(turn)]
            if opening.tier != Tier.ESSENTIAL:
                opening.needs = [*opening.needs, *(item for other in later for item in self.turns[other].own)]
        self.users_items = [item for offer in self.turns.values() for item in offer.items]
        # The turn after the last one here may be a "yes" too, and then the tail has it.
        for turn in facts.dialogue.turns:
            if turn.follows in entries[-1:] and turn.leans_on:
                self.users_items.append(Item(0, 1, Tier.ESSENTIAL, needs=self._lead_in(turn)))
        self.items = [*self.users_items, *(item for offer in self._speeches.values() for item in offer.items)]

    def _offer(self, section_heading: Item, reach: int) -> None:
        """Newest first, so that of two things that are worth the same the later stays."""
        facts, count = self._facts, self._facts.count
        is_answered = False
        needed_whole = {*self._plans, *(turn.leans_on for turn in facts.dialogue.turns)}
        for later, entry in enumerate(reversed(self._entries)):
            weight = 1 + tuning.RECENCY * (1 - later / len(self._entries))
            if isinstance(entry, Turn):
                frame = count(self._turn_entry(entry, "")) + _FRAME
                label = Item(frame, needs=[section_heading, *self._date_item(entry)])
                self.turns[entry] = TurnOffer(entry, weight, facts.is_essential(entry), label, count)
                is_answered &= entry.words.way != "message"
                continue
            shares_label = entry.kind == "remark" and not entry.is_inherited
            frame = _FRAME if shares_label else _FRAME + count("\n".join(self._speech_lines(entry, "")))
            # The agent's answer passes on what mattered of its remarks, and its own words what matters of a report.
            if entry.kind == "report" or (entry.kind == "remark" and is_answered):
                weight *= tuning.LESSER
            # Where both say as much, a short answer weighs what a short turn does, or only one side would stay.
            if entry.is_short:
                weight *= (tuning.GREATER + tuning.OWN_TURN / tuning.SHORT_REPLY) ** (1 - self.drowning)
            is_answered |= entry.kind == "answer"
            label = Item(frame, needs=[section_heading, *self._date_item(entry)])
            offer = SpeechOffer(entry, weight, label, count, inf if entry in needed_whole else reach)
            self._speeches[entry] = offer
            # A plan that has been carried out gives way to the answer that tells how it went.
            if entry in self._plans and self._is_open(entry):
                offer.make_vital()

    def _date_item(self, entry: Turn | Speech) -> list[Item]:
        """The line with an entry's date, which it shares with the others of that day."""
        if not (self._dates and (line := self._date_line(entry))):
            return []
        return [self._date_items.setdefault(line, Item(self._facts.count(line) + 1))]

    def _date_line(self, entry: Turn | Speech) -> str:
        date = last_before(self._dates, entry.at)
        return date_line(date, self._wording) if date else ""

    def _is_open(self, plan: Speech) -> bool:
        """Whether no answer has closed the work on it. One does not if the todo list or a "go on" shows more to do."""
        turns = self._facts.dialogue.turns
        answered = [turn for turn in turns if turn.answer and turn.answer.at > plan.at]
        if not answered:
            return True
        requests = sum(not turn.is_bare for turn in turns if turn.at > answered[0].at)
        goes_on = bool(self._facts.open_todo) or turns[-1].is_bare
        return goes_on and requests <= tuning.OPEN_TURNS

    def _lead_in(self, turn: Turn) -> list[Item]:
        """The words that a turn answers and cannot do without."""
        speech = turn.leans_on
        return self._speeches[speech].detach_closing() if speech in self._speeches else []

    def keep_request(self, packing: Packing) -> None:
        """Without the request in progress the agent could do nothing, so it stays even if the view then cannot fit."""
        packing.require([offer.opening for offer in self.turns.values() if offer.opening.tier == Tier.ESSENTIAL][:1])

    def keep_users_words(self, packing: Packing, share: int, most: int, in_chat: int = 0) -> None:
        """Within `share` tokens all turns stay whole, and the request in progress may take up to `most`.

        Where `in_chat` is more than the share, turns get that, and pastes get what their own words leave of it.
        """
        end = packing.spent + most
        essential, in_progress, others = (
            [item for item in self.users_items if item.tier == tier] for tier in (Tier.ESSENTIAL, Tier.VITAL, Tier.OPEN)
        )
        packing.add(essential, most)
        # However long the request in progress is, it leaves the others some room.
        taken = sum(item.cost for item in (*essential, *in_progress))
        has_more, share, start = in_chat > share, max(share, in_chat), packing.spent
        share = min(end - start, max(share - taken, share // 2))
        if packing.cost(others) <= share:
            packing.require(others)
        else:  # Pastes have no claim on the share then. They compete with tool output, as which most of them began.
            self._tie_answers_to_questions()
            pasted = {item for offer in self.turns.values() for item in offer.pasted}
            packing.add((item for item in others if item not in pasted), share, tuning.WORTH_SAYING)
            if has_more:
                packing.add(others, start + share - packing.spent, tuning.WORTH_SAYING)
        if packing.spent + packing.cost(in_progress) <= end:
            packing.require(in_progress)
        else:  # It has to be cut anyway, so it leaves room for what has been done about it.
            packing.add(in_progress, int(tuning.MAIN_SHARE * (end - packing.spent)))

    def _tie_answers_to_questions(self) -> None:
        """A question that stayed without its short answer would tell little, and seem still open."""
        for turn, offer in self.turns.items():
            answer = self._speeches.get(turn.answer) if turn.answer and turn.answer.is_short else None
            if answer and turn.words.asks and offer.opening.tier == Tier.OPEN:
                offer.opening.needs = [*offer.opening.needs, *answer.items]

    def has_losses(self, chosen: Chosen) -> bool:
        """Whether some of the user's words are missing."""
        return not all(offer.is_whole(chosen) for offer in self.turns.values())

    def text(self, chosen: Chosen) -> str:
        return "\n\n".join(filter(None, self.said(chosen)))

    def said(self, chosen: Chosen) -> DialogueText:
        lines: list[str] = []
        # A reviewer must see the user's words apart. The agent's are then tied to them by numbers.
        requests, number = [] if self._facts.is_reviewed else lines, 0
        remarks: list[str] = []
        left_out, day = 0, ""

        def flush() -> None:
            # Remarks with nothing between them share a label.
            if remarks:
                lines.append(self._wording["remark"] + quote("\n".join(remarks)))
                remarks.clear()

        for entry in self._entries:
            if isinstance(entry, Turn):
                text = self.turns[entry].text(chosen)
                left_out += text is None
            else:
                text = self._speeches[entry].text(chosen) or None
            if text is None:
                continue
            if left_out:
                flush()
                requests.append(self._wording["turns_left_out"].format(count=left_out))
                left_out = 0
            if self._dates and day != (line := self._date_line(entry)):
                flush()
                requests.append(day := line)
            if isinstance(entry, Speech) and entry.kind == "remark" and not (entry.author or entry.is_inherited):
                remarks.append(text)
                continue
            flush()
            if isinstance(entry, Speech):
                lines += self._speech_lines(entry, text)
            elif requests is lines or entry.words.way != "message":  # An answer came in a result, by its question.
                lines.append(self._turn_entry(entry, text))
            else:
                number += 1
                lines.append(self._wording["request_number"].format(number=number))
                requests += [lines[-1], self._turn_entry(entry, text)]
        flush()
        if lines and left_out:
            requests.append(self._wording["turns_left_out"].format(count=left_out))
        replies = lines if requests is not lines and len(lines) > number else []
        return DialogueText(section(self._wording["dialogue"], requests), section(self._wording["replies"], replies))

    def _turn_entry(self, turn: Turn, text: str) -> str:
        wording, words = self._wording, turn.words
        notes = []
        if words.way != "message":
            notes.append(wording[words.way])
        if turn.status != "answered":
            notes.append(wording[turn.status])
        if (text != words.text and not words.is_short) or words.was_cut:
            notes.append(wording["shortened"])
        if turn in self._copies:
            notes.append(wording["repeated"].format(count=self._copies[turn]))
        speaker = named(wording, "user", words.author) if words.author else wording["user"]
        label = wording["label_with_notes" if notes else "label"].format(speaker=speaker, notes="; ".join(notes))
        entry = label + quote(text)
        if shown := [spot.part.name for spot in words.media if spot.place in self._media]:
            entry += "\n" + wording["still_attached"].format(what=", ".join(shown))
        messages = self._facts.history.messages
        gone = (spot for spot in words.media if spot.place not in self._media)
        if refs := [markers.own_ref(part.name, messages[at].ref(slot)) for at, slot, part in gone]:
            entry += "\n" + wording["attached"].format(what=" ".join(refs))
        return entry

    def _speech_lines(self, speech: Speech, text: str) -> list[str]:
        wording = for_a_brief(self._wording["language"]) if speech.is_inherited else self._wording
        label = wording[speech.kind]
        if speech.author:
            label = wording["label"].format(speaker=named(wording, "assistant", speech.author))
        elif speech in self._plans and speech.kind == "answer":
            label = wording["plan_answer"]
        lines = [label + quote(text)]
        if speech in self._plans and text != speech.text:
            lines.append(wording["plan_is_cut"])
        # An answer that cites nothing rests on the pages that were fetched for it.
        cited = speech.urls if speech.kind in ("answer", "report") else []
        if sources := [url for url in dict.fromkeys(cited or self._pages.get(speech, [])) if url not in text]:
            lines.append(f"{wording['sources']} {' '.join(sources[: tuning.MOST_NAMED])}")
        return lines


def _what_words_tell(turns: Sequence[Turn], speeches: Sequence[Speech], in_passing: float) -> dict[str, float]:
    """Their rarity in the dialogue. A word that the agent said once, and that nobody took up, tells `in_passing`."""
    typed = [turn.words.all_stems for turn in turns]
    found = rarities([*typed, *(speech.all_stems for speech in speeches)])
    users = set().union(*typed)
    return {word: in_passing if tells == 1 and word not in users else tells for word, tells in found.items()}


def _copies(facts: Facts, entries: Sequence[Turn | Speech]) -> dict[Turn, int]:
    """A prompt that is sent again and again is shown once. Its newest turn has their number here, and the others 0."""
    turns = [entry for entry in entries if isinstance(entry, Turn) and entry.words.way == "message"]
    # The same reply to two questions says two things.
    turns = [turn for turn in turns if not (turn.leans_on or (turn.follows and turn.follows.asks))]
    turns = [turn for turn in turns if not (turn.is_bare or turn.words.media or facts.is_essential(turn))]
    times = Counter((turn.words.author, turn.words.text) for turn in turns)
    often = {said: count for said, count in times.items() if count > tuning.OPEN_TURNS}
    repeated = [turn for turn in reversed(turns) if (turn.words.author, turn.words.text) in often]
    return {turn: often.pop((turn.words.author, turn.words.text), 0) for turn in repeated}
