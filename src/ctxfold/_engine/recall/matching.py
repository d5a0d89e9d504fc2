"""How well each passage matches a turn."""

from collections import defaultdict
from collections.abc import Mapping
from heapq import nlargest
from typing import NamedTuple

from ..._text.words import terms
from .. import tuning
from . import NewTurn
from .index import PassageIndex


class PassageMatch(NamedTuple):
    """A passage that a turn may refer to."""

    number: int
    score: float
    """For putting matches in order."""
    sureness: float
    """From 0 to 1: that the turn refers to it, and does not only happen to share some words with it."""
    lenders: tuple[int, ...] = ()
    """If it is like the turn in nothing itself, the neighbours that have the turn's words."""


class TurnQuery:
    """The words of a turn, each with how much it tells, and how close in meaning each passage is, if that is known."""

    def __init__(self, turn: NewTurn, index: PassageIndex, similarity: Mapping[str, float]) -> None:
        self.index, self._similarity = index, similarity
        self._held: defaultdict[int, list[str]] = defaultdict(list)
        """The turn's terms in each of the passages that are being rated."""
        self._near: dict[int, dict[int, float]] = {}
        rarity = {term: index.rarity(term) for term in sorted(terms(turn.words))}
        known = [term for term in rarity if index.count(term)]
        self.weights = {term: rarity[term] for term in nlargest(tuning.QUERY_WORDS, known, key=rarity.__getitem__)}
        unknown = sum(_weight_if_unknown(term) for term in rarity if term not in self.weights)
        self._total = max(tuning.LEAST_EVIDENCE, sum(self.weights.values()) + unknown)

        # A turn that takes up the words of the last reply is about that, and not about something earlier.
        self._taken_up = terms(turn.last_reply)
        new = sum(rarity[term] for term in rarity if term not in self._taken_up)
        self._novelty = new / (sum(rarity.values()) or 1)

    def matches(self) -> list[PassageMatch]:
        """The best first."""
        rough: defaultdict[int, float] = defaultdict(float)
        for term, weight in self.weights.items():
            for number in self.index.holders(term, tuning.HOLDERS_SEARCHED):
                rough[number] += weight
        likeliest = nlargest(tuning.CANDIDATES, rough, key=lambda number: (rough[number], number))
        if self._similarity:
            likeliest += nlargest(tuning.CANDIDATES // 2, range(self.index.length), key=self._closeness)
        numbers = {other for number in likeliest for other in (number, *self._neighbours(number))}
        self._find_terms({other for number in numbers for other in (number, *self._neighbours(number))})
        return sorted(map(self._match, numbers), key=lambda match: (-match.score, -match.number))

    def _match(self, number: int) -> PassageMatch:
        """A word counts for less if only a neighbour has it, as a question has the words that its answer leaves out."""
        own, neighbours = self._held[number], self._neighbours(number)
        shares: dict[str, float] = {}
        for other, share in neighbours.items():
            for term in self._held[other]:
                if term not in own and share > shares.get(term, 0):
                    shares[term] = share
        direct = sum(self.weights[term] for term in own) / self._total
        nearby = sum(self.weights[term] * share for term, share in shares.items()) / self._total
        rarest_name = max((self.weights[term] for term in own if self._is_new_name(term)), default=0)

        # A long passage has more words that can match by chance.
        dilution = 1 + tuning.SIZE_MATTERS * (self.index.words.sizes[number] / tuning.USUAL_TERMS - 1)
        score = direct / dilution + nearby
        sureness = max((direct + nearby) * self._novelty, tuning.RARE_NAME * rarest_name)
        if self._similarity:
            around = max((share * self._closeness(other) for other, share in neighbours.items()), default=0)
            score += tuning.MEANING * (self._closeness(number) + around)
            sureness = max(sureness, tuning.SURE_MEANING * self._closeness(number) * self._novelty**2)
        if own or self._closeness(number):
            return PassageMatch(number, score, sureness)
        lenders = tuple(other for other in neighbours if self._held[other] or self._closeness(other))
        return PassageMatch(number, score, sureness, lenders)

    def _closeness(self, number: int) -> float:
        """From 0 for a passage that is no closer in meaning than many are, to 1 for one that stands out clearly."""
        if not self._similarity:
            return 0
        deviations = self._similarity.get(self.index.words.passages[number].text, 0)
        return min(1, max(0, (deviations - tuning.NOT_CLOSE) / (tuning.CLOSE - tuning.NOT_CLOSE)))

    def _find_terms(self, numbers: set[int]) -> None:
        self._held.clear()
        for term in self.weights:
            for number in self.index.holders_among(term, numbers):
                self._held[number].append(term)

    def _neighbours(self, number: int) -> dict[int, float]:
        """The passages around one in the dialogue, each with the share that its words count."""
        if number in self._near:
            return self._near[number]
        passages = self.index.words.passages
        found = self._near[number] = {}
        if passages[number].is_dialogue:
            for distance, share in tuning.NEIGHBOURS.items():
                if not 0 <= number + distance < self.index.length:
                    continue
                other = passages[number + distance]
                if other.is_dialogue and other.conversation == passages[number].conversation:
                    found[number + distance] = share
        return found

    def _is_new_name(self, term: str) -> bool:
        """Nobody uses an id or a symbol twice by chance."""
        return is_name(term) and term not in self._taken_up


def is_name(term: str) -> bool:
    """Whether a term is an id or a symbol."""
    return not term.isalpha() and len(term) >= tuning.SHORTEST_NAME


def _weight_if_unknown(term: str) -> float:
    """A new word shows that a turn is about something new. A pair of characters may only straddle two words."""
    if len(term) == 2 and not term.isascii():
        return tuning.UNKNOWN_PAIR
    return tuning.UNKNOWN_WORD
