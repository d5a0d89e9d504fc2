"""Choosing which of the user's turns stay, which keeps promise 5.

While they fit their share, all stay. Past that, repeats go first, then long pastes are clipped, and then the turns that
tell least go. Rules go last, and no turn stays without the later ones that may have changed it. Pinned turns and those
being worked on outlast all others.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ..._core import markers
from ..._meaning.rules import RULE_WORD
from ..._text.quoting import quote
from ..._text.shortening import fair_share, shorten
from .. import tuning
from ..facts import Facts
from ..facts.dialogue import Turn
from ..kept import Place
from ..wording import Wording
from .rarity import Rarity

_GAP_NOTE = 5  # Tokens for the line that says that turns are left out.


class KeptTurns(NamedTuple):
    """The entries of the turns that stay."""

    entries: dict[Turn, str]
    tokens: int
    """With what each needs of the words that it answers."""
    has_losses: bool
    """Something is left out or shortened that is more than a repeat."""


class TurnChooser:
    """`lead_in` gives the tokens of the words that a turn answers and cannot do without."""

    def __init__(
        self,
        facts: Facts,
        turns: Sequence[Turn],
        wording: Wording,
        rarity: Rarity,
        lead_in: Callable[[Turn], int],
        media: Collection[Place],
    ) -> None:
        self._media = media
        self._facts, self._turns, self._wording, self._rarity = facts, turns, wording, rarity
        self._lead_in = {turn: lead_in(turn) for turn in turns}
        self._copies: dict[Turn, int] = {}
        self._entries: dict[Turn, str] = {}
        self._costs: dict[Turn, int] = {}
        self._is_clipped = False

    def choose(self, share: int, most: int) -> KeptTurns:
        """The turns within `share` tokens, or within `most` for those that outlast the rest."""
        self._copies, self._is_clipped = {}, False
        for turn in self._turns:
            self._write(turn, turn.words.text)
        essential = [turn for turn in self._turns if self._facts.is_essential(turn)]
        others = [turn for turn in self._turns if not self._facts.is_essential(turn)]
        # However long the live request is, it leaves the others some room, where the rules are.
        set_aside = min(share // 2, sum(min(self._costs[turn], tuning.CLIPPED_PASTE) for turn in others))
        self._clip(essential, most - set_aside, least=50, above=50)
        # Without the live request the agent could do nothing, so it stays even if the view then cannot fit.
        kept = essential[-1:] + self._newest_within(essential[:-1], most - set_aside - self._cost(essential[-1:]))

        taken = self._cost(kept)
        allowance = min(most - taken, max(share - taken, share // 2))
        others = self._without_copies(others, exact=self._cost(others) <= allowance)
        wanted = len(essential) + len(others)
        if self._cost(others) > allowance:
            others = self._cut_down(others, allowance)
        kept += others
        entries = {turn: self._entries[turn] for turn in kept}
        return KeptTurns(entries, self._cost(kept), self._is_clipped or len(kept) < wanted)

    def _without_copies(self, turns: list[Turn], exact: bool) -> list[Turn]:
        """Only the newest beat of a scheduled prompt. While all would fit, only exact copies go, as no word is lost."""
        groups: defaultdict[str, list[Turn]] = defaultdict(list)
        for turn in turns:
            if not turn.is_bare and turn.words.way == "message":
                groups[turn.words.text if exact else turn.words.timeless].append(turn)
        copies: set[Turn] = set()
        for *older, newest in groups.values():
            if len(older) + 1 >= tuning.SCHEDULED or (older and not exact and older[0].words.text == newest.words.text):
                copies.update(older)
                self._copies[newest] = len(older) + 1
                self._write(newest, newest.words.text)
        return [turn for turn in turns if turn not in copies]

    def _cut_down(self, turns: list[Turn], allowance: int) -> list[Turn]:
        repeats = _near_repeats(turns)
        distinct = [turn for turn in turns if turn not in repeats]
        paste = min(tuning.PASTE, max(tuning.CLIPPED_PASTE, allowance // 3))
        self._clip(distinct, allowance, least=tuning.CLIPPED_PASTE, above=paste)
        if self._cost(distinct) > allowance:
            return self._most_telling(distinct, allowance)
        again = [turn for turn in turns if turn in repeats]
        return distinct + self._newest_within(again, allowance - self._cost(distinct))

    def _most_telling(self, turns: list[Turn], allowance: int) -> list[Turn]:
        """The newest few, then rules from the newest back, then those that tell most for their size."""
        newest = turns[-tuning.NEWEST_TURNS :]
        rules = [turn for turn in turns if turn.words.states_rule]
        worth = {turn: self._worth(turn, number / len(turns)) for number, turn in enumerate(turns)}
        ranked = [*newest[-1:], *reversed(rules), *reversed(newest), *sorted(turns, key=lambda turn: -worth[turn])]
        later = _LaterTurns(turns, self._rarity)
        kept: set[Turn] = set()
        for turn in ranked:
            if turn in kept or self._costs[turn] > allowance:
                continue
            bundle = later.needed_with(turn, kept)
            cost = self._cost(bundle) + _GAP_NOTE
            if cost <= allowance:
                kept.update(bundle)
                allowance -= cost
        return [turn for turn in turns if turn in kept]

    def _worth(self, turn: Turn, recency: float) -> float:
        told = self._rarity.of(turn.words.stems)
        if turn.words.tells_of_change or turn.words.way != "message":
            told *= tuning.CORRECTION
        return told * (1 + tuning.RECENCY * recency) / (self._costs[turn] + tuning.ENTRY_COST)

    def _newest_within(self, turns: list[Turn], allowance: int) -> list[Turn]:
        if self._cost(turns) <= allowance:
            return turns
        kept, allowance = [], allowance - 2 * _GAP_NOTE
        for turn in reversed(turns):
            allowance -= self._costs[turn]
            if allowance < 0:
                break
            kept.append(turn)
        return kept

    def _clip(self, turns: list[Turn], allowance: int, least: int, above: int) -> None:
        """Shorten the turns that are longer than `above`, to no less than `least`."""
        long = [turn for turn in turns if self._costs[turn] - self._lead_in[turn] > above]
        for_long = allowance - (self._cost(turns) - self._cost(long))
        cap = max(least, fair_share([self._costs[turn] for turn in long], for_long))
        for turn in long:
            if self._costs[turn] > cap:
                size = max(least, cap - self._lead_in[turn]) - 25  # The label and the quotes take the rest.
                self._write(turn, shorten(turn.words.text, size, self._facts.count, RULE_WORD))
                self._is_clipped = True

    def _cost(self, turns: Sequence[Turn]) -> int:
        return sum(self._costs[turn] for turn in turns)

    def _write(self, turn: Turn, text: str) -> None:
        wording, words = self._wording, turn.words
        notes = []
        if words.way != "message":
            notes.append(wording[words.way])
        if turn.status != "answered":
            notes.append(wording[turn.status])
        if text != words.text or words.was_cut:
            notes.append(wording["shortened"])
        if turn in self._copies:
            notes.append(wording["repeated"].format(count=self._copies[turn]))
        label = wording["user"]
        if notes:
            label = wording["user_with_notes"].format(notes="; ".join(notes))
        entry = label + quote(text)
        if shown := [spot.part.name for spot in words.media if spot.place in self._media]:
            entry += "\n" + wording["still_attached"].format(what=", ".join(shown))
        messages = self._facts.history.messages
        gone = (spot for spot in words.media if spot.place not in self._media)
        if refs := [markers.own_ref(part.name, messages[at].ref(slot)) for at, slot, part in gone]:
            entry += "\n" + wording["attached"].format(what=" ".join(refs))
        self._entries[turn] = entry
        self._costs[turn] = self._facts.count(entry) + 1 + self._lead_in[turn]


def _near_repeats(turns: list[Turn]) -> set[Turn]:
    """All but the newest of each group of turns that were made from one template."""
    groups: defaultdict[tuple[str, ...], list[Turn]] = defaultdict(list)
    for turn in turns:
        if turn.words.way == "message" and (turn.words.outline or not turn.leans_on):
            groups[turn.words.outline[: tuning.TEMPLATE_OPENING]].append(turn)
    repeats = set()
    for *older, newest in groups.values():
        # A few rules that differ in a number are a few rules.
        is_template = len(older) + 1 >= tuning.TEMPLATE
        for turn in older:
            words, newest_words = set(turn.words.outline), set(newest.words.outline)
            is_alike = len(words & newest_words) >= tuning.ALIKE * len(words | newest_words)
            if is_alike and (is_template or turn.words.text == newest.words.text) and not turn.leans_on:
                repeats.add(turn)
    return repeats


class _LaterTurns:
    """Finds the later turns that may have changed what a turn says, by the rare words that they share."""

    def __init__(self, turns: list[Turn], rarity: Rarity) -> None:
        self._turns, self._rarity = turns, rarity
        self._numbers = {turn: number for number, turn in enumerate(turns)}
        self._retractions = [number for number, turn in enumerate(turns) if turn.words.retracts]
        self._holders: defaultdict[str, list[int]] = defaultdict(list)
        for number, turn in enumerate(turns):
            for stem in turn.words.stems:
                self._holders[stem].append(number)
        self._known: dict[Turn, list[Turn]] = {}

    def needed_with(self, turn: Turn, kept: set[Turn]) -> list[Turn]:
        """A turn with the later ones on its subject, and theirs, as far as they are not kept already."""
        bundle = [turn]
        for member in bundle:
            if member not in self._known:
                self._known[member] = self._on_same_subject(member)
            bundle += [other for other in self._known[member] if other not in kept and other not in bundle]
        return bundle

    def _on_same_subject(self, turn: Turn) -> list[Turn]:
        number, words = self._numbers[turn], turn.words
        shared: Counter[int] = Counter()
        found = []
        for stem in sorted(words.stems):
            holders = self._holders[stem]
            if len(holders) > tuning.SUBJECT_HOLDERS:
                continue
            later = [other for other in holders if other > number]
            for other in later:
                shared[other] += round(100 * self._rarity.of_stem(stem))
            if words.states_rule and len(holders) <= tuning.RULE_HOLDERS:
                found += later
        own = self._rarity.of(words.stems)
        for other, weight in shared.most_common():
            other_words = self._turns[other].words
            overlap = weight / 100 / max(1e-9, min(own, self._rarity.of(other_words.stems)))
            is_likely_change = words.states_rule or other_words.tells_of_change
            if overlap >= (tuning.SAME_SUBJECT_AS_RULE if is_likely_change else tuning.SAME_SUBJECT):
                found.append(other)
        if words.states_rule:  # "Forget that" names no subject.
            found += [other for other in self._retractions if other > number][:1]
        return [self._turns[other] for other in dict.fromkeys(found)]
