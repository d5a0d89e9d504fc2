"""How well each passage matches a turn."""

from collections import defaultdict
from collections.abc import Mapping
from heapq import nlargest

from msgspec import Struct

from ..._text.words import terms
from .. import tuning
from . import SoughtWords
from .index import PassageIndex

# These limits keep a search as fast in a long history, and for a long turn, as in a short one.
_MOST_TERMS = 24  # Of a turn, the rarest first.
_CANDIDATES = 40  # Passages that are rated in full, with their neighbours.
_REACH = 3  # Passages on either side. One further away would lend next to nothing.


class PassageMatch(Struct, frozen=True, gc=False):
    """A passage that a turn may refer to."""

    number: int
    score: float
    """For putting matches in order."""
    sureness: float
    """From 0 to 1: that the turn refers to the passage, and does not only happen to share some words with it."""


class TurnQuery:
    """The words of a turn, each with how much it tells, and how close in meaning each passage is, if that is known."""

    def __init__(
        self, reading: SoughtWords, last_reply: str, index: PassageIndex, similarity: Mapping[str, float]
    ) -> None:
        self.reading, self.index, self._similarity = reading, index, similarity
        self._held: defaultdict[int, list[str]] = defaultdict(list)
        """The turn's terms in each of the passages that are being rated."""
        self._near: dict[int, dict[int, float]] = {}
        # An answer follows its question, so a later passage counts as one further away.
        self._shares = [(at, tuning.LESSER ** (abs(at) + (at > 0))) for at in range(-_REACH, _REACH + 1) if at]
        rarity = {term: index.rarity(term) for term in sorted(terms(reading.words))}
        known = [term for term in rarity if index.count(term)]
        self.weights = {term: rarity[term] for term in nlargest(_MOST_TERMS, known, key=rarity.__getitem__)}
        # A new word shows that a turn is about something new. A new pair of characters may only straddle two words.
        unknown = sum(term not in self.weights and (term.isascii() or len(term) > 2) for term in rarity)
        self._total = max(tuning.LEAST_EVIDENCE, sum(self.weights.values()) + tuning.LESSER * unknown)

        # A turn that takes up the words of the last reply is about that, and not about something earlier.
        taken_up = terms(last_reply)
        self._names = {term for term in self.weights if is_name(term) and term not in taken_up}
        new = sum(rarity[term] for term in rarity if term not in taken_up)
        self._novelty = new / (sum(rarity.values()) or 1)

    @property
    def asks(self) -> float:
        """From 0 to 1: how far the turn asks about something earlier. "What was it like?" names nothing."""
        names_something = min(1, sum(self.weights.values()) / (2 * tuning.LEAST_EVIDENCE))
        if self.index.words.passages[0].origin:  # A search chose these for the turn's words, so those seem common.
            names_something = 1
        return self.reading.asks * (self._novelty * names_something) ** 3

    def matches(self) -> list[PassageMatch]:
        """The best first."""
        rough: defaultdict[int, float] = defaultdict(float)
        for term, weight in self.weights.items():
            for number in self.index.holders(term):
                rough[number] += weight
        weights = self.index.words.weights
        rated = nlargest(_CANDIDATES, [(score * weights[number], number) for number, score in rough.items()])
        likeliest = [number for _, number in rated]
        if self._similarity:
            likeliest += nlargest(_CANDIDATES, range(self.index.length), key=self._closeness)
        numbers = {other for number in likeliest for other in (number, *self._neighbours(number))}
        self._find_terms({other for number in numbers for other in (number, *self._neighbours(number))})
        return sorted(map(self._match, numbers), key=lambda match: (-match.score, -match.number))

    def _match(self, number: int) -> PassageMatch:
        """A word counts for less if only a neighbour has it, as a question has the words that its answer leaves out."""
        own, neighbours = self._held[number], self._neighbours(number)
        shares = dict.fromkeys(own, 1.0)
        for other, share in neighbours.items():
            for term in self._held[other]:
                if share > shares.get(term, 0):
                    shares[term] = share
        score = sum([self.weights[term] * share for term, share in shares.items()]) / self._total
        # Nobody uses an id or a symbol twice by chance, so a rare one is enough however long the turn is.
        name = max([0, *map(self.weights.__getitem__, self._names.intersection(own))])
        sureness = max(score * self._novelty, tuning.SURE * name)
        if len(shares) < 2 and not name and not self.reading.asks:  # "Now commit it" is about no earlier commit.
            sureness = 0
        passage = self.index.words.passages[number]
        score += tuning.SURE * name  # Otherwise a name would be the reason to recall, and chance words would come back.
        score *= passage.weight * (tuning.LESSER if passage.is_listing else 1)
        if self._similarity:
            around = max((share * self._closeness(other) for other, share in neighbours.items()), default=0)
            score += tuning.SURE * (self._closeness(number) + around)
            sureness = max(sureness, tuning.SURE * self._closeness(number) * self._novelty**2)
        return PassageMatch(number, score, sureness)

    def _closeness(self, number: int) -> float:
        """From 0 for a passage that is no closer in meaning than many are, to 1 for one that stands out clearly."""
        deviations = self._similarity.get(self.index.words.passages[number].text, 0)
        # Any passage may be one standard deviation from the mean.
        return min(1, max(0, (deviations - 1) / (tuning.CLOSE - 1)))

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
            conversation, length = passages[number].conversation, self.index.length
            for distance, share in self._shares:
                at = number + distance
                if 0 <= at < length and passages[at].is_dialogue and passages[at].conversation == conversation:
                    found[at] = share
        return found


def is_name(term: str) -> bool:
    """Whether a term is an id or a symbol. A shorter one is as likely a year or an amount."""
    return not term.isalpha() and len(term) > 4
