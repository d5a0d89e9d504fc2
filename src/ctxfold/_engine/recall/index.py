"""The words of a history's passages. It grows with the history, and a search costs the same however long it is.

It is made from the history in hand and not from the store, so it can hold nothing that this history did not.
"""

import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..._core.history import History, Step
from ..._text.pack import rarity
from ..facts.step import StepFacts
from .passages import Passage, passages_of

_MOST_HOLDERS = 200  # Of one term, so that a long history takes no longer to search.
_READ_THROUGH = 10  # Reading this many of a term's holders takes as long as looking one passage up among them.
_STEP_BYTES, _PASSAGE_BYTES, _TERM_BYTES, _HOLDER_BYTES = 200, 250, 190, 12


class Postings:
    """Passages, and which of them have each term. It is only ever added to, so readers need no lock."""

    def __init__(self) -> None:
        self.passages: list[Passage] = []
        self.sizes: list[int] = []
        """How many distinct terms each has."""
        self.weights: list[float] = []
        """How much a match of each counts."""
        self.holders: defaultdict[str, list[int]] = defaultdict(list)

    @property
    def weight(self) -> int:
        """About the bytes that this keeps in memory."""
        return _PASSAGE_BYTES * len(self.passages) + _TERM_BYTES * len(self.holders) + _HOLDER_BYTES * sum(self.sizes)

    def add(self, passages: Iterable[Passage]) -> None:
        holders = self.holders
        for passage in passages:
            number, terms = len(self.passages), passage.terms()
            self.sizes.append(len(terms))
            self.weights.append(passage.weight)
            self.passages.append(passage)
            for term in terms:
                holders[term].append(number)

    def first(self, length: int) -> "Postings":
        """A copy of the first passages."""
        copy = Postings()
        copy.passages, copy.sizes, copy.weights = self.passages[:length], self.sizes[:length], self.weights[:length]
        for term, numbers in self.holders.items():
            if numbers[0] < length:
                copy.holders[term] = numbers[: bisect_left(numbers, length)]
        return copy


class PassageIndex(NamedTuple):
    """The first `length` passages of some words. The others belong to a longer history."""

    words: Postings
    length: int

    @classmethod
    def of(cls, passages: Sequence[Passage]) -> "PassageIndex":
        """That of some passages alone."""
        words = Postings()
        words.add(passages)
        return cls(words, len(passages))

    def holders(self, term: str) -> list[int]:
        """The newest passages that have a term."""
        numbers = self.words.holders.get(term, [])
        end = bisect_left(numbers, self.length)
        return numbers[max(0, end - _MOST_HOLDERS) : end]

    def count(self, term: str) -> int:
        """How many passages have a term."""
        return bisect_left(self.words.holders.get(term, ()), self.length)

    def holders_among(self, term: str, numbers: set[int]) -> set[int]:
        """Those of some passages that have a term."""
        holders = self.words.holders.get(term, [])
        if len(holders) <= _READ_THROUGH * len(numbers):
            return numbers.intersection(holders)
        last = len(holders) - 1
        return {number for number in numbers if holders[bisect_left(holders, number, hi=last)] == number}

    def rarity(self, term: str) -> float:
        """From 1 for a term that one passage has, or none, to nearly 0 for one that all have."""
        return rarity(self.count(term), self.length)


class Indexes:
    """The index up to each step, for as long as the step lives. Histories that begin alike share their steps."""

    def __init__(self, facts_of: Callable[[History, Step], StepFacts]) -> None:
        self._facts_of = facts_of
        self._up_to: WeakKeyDictionary[Step, PassageIndex] = WeakKeyDictionary()
        self._lock = threading.Lock()
        self.weight = 0
        """About the bytes of the index that was asked for last."""

    def of(self, history: History) -> PassageIndex:
        """A history's index, which is built when it is first asked for and then only added to."""
        steps = _settled_steps(history)
        with self._lock:
            done = len(steps)
            while done and steps[done - 1] not in self._up_to:
                done -= 1
            index = self._up_to[steps[done - 1]] if done else PassageIndex.of(())
            for step in steps[done:]:
                words = index.words
                if len(words.passages) > index.length:  # Another branch has gone on from here.
                    words = words.first(index.length)
                words.add(passages_of(self._facts_of(history, step)))
                index = self._up_to[step] = PassageIndex(words, len(words.passages))
            self.weight = index.words.weight + _STEP_BYTES * len(steps)
            return index


def _settled_steps(history: History) -> Sequence[Step]:
    """Those before the newest reply. That one may yet gain results, and is in view."""
    for number in reversed(range(len(history.steps))):
        if history.messages[history.steps[number].start].role == "assistant":
            return history.steps[:number]
    return ()
