"""Which of some texts a query is about.

A word tells more the fewer texts have it, so "the" and "file" need no list, in any language.
"""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from string import ascii_lowercase, digits
from typing import NamedTuple

from .pack import rarity
from .words import opening, stems, terms, terms_of_word

_WORDS = 24  # The most words of one query that are looked for.
_FAINT = 0.15  # A match whose strength against the best one is below this does not count.
_PLACES = 4  # The most places that are given for one term in one text.
_LONGEST_PART = 80  # Characters of a word that are read on either side of a match.
_WORD, _REST_OF_WORD = re.compile(r"\w+"), re.compile(rf"[^\W_]{{1,{_LONGEST_PART}}}")
_IN_WORD = frozenset(ascii_lowercase + digits)


class SearchedTexts:
    """Texts in which a few words are sought. That is far faster than splitting them all into words."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._joined = "\n".join(texts)
        self._lowered = self._joined.replace("İ", "I").lower()  # No other letter gets longer in lower case.
        self._ends = list(accumulate(len(text) + 1 for text in texts))

    def __len__(self) -> int:
        return len(self._ends)

    def with_stem(self, stem: str) -> Iterator[int]:
        """The places of the texts that have a word in any form, also as a piece of an identifier."""
        joined = self._joined

        def in_a_form(at: int, end: int) -> bool:
            start = at
            while start and at - start < _LONGEST_PART and joined[start - 1].isalnum():
                start -= 1
            rest = _REST_OF_WORD.match(joined, end)
            return stem in terms_of_word(joined[start : rest.end() if rest else end])

        return self._holding(opening(stem), in_a_form)

    def with_phrase(self, phrase: str) -> Iterator[int]:
        """The places of the texts that have these very lower-case words, whole: order 17 is not order 170."""
        lowered = self._lowered

        def is_whole(start: int, end: int) -> bool:
            return lowered[start - 1 : start] not in _IN_WORD and lowered[end : end + 1] not in _IN_WORD

        return self._holding(phrase, is_whole)

    def _holding(self, text: str, counts: Callable[[int, int], bool]) -> Iterator[int]:
        start = 0
        while (at := self._lowered.find(text, start)) >= 0:
            start = at + len(text)
            if counts(at, start):
                place = bisect(self._ends, at)
                yield place
                start = self._ends[place]


class Search(NamedTuple):
    """What one query found."""

    weight: float
    terms: Mapping[str, float]
    """The rarity of each stem and phrase of the query."""
    evidence: Mapping[int, float]
    """What the terms in a text tell together, by the place of each text that has any."""

    def evidence_in(self, text: str) -> float:
        """The evidence in any text."""
        return sum(self.terms[term] for term in self._terms_in(text))

    def places(self, text: str) -> list[int]:
        """Some places where a text may have the two terms that tell most, in order."""
        lowered = text.lower()[: len(text)]  # Lowering can lengthen a text.
        found = []
        for term in map(opening, sorted(self._terms_in(text), key=lambda term: self.terms[term])[-2:]):
            at = -1
            for _ in range(min(_PLACES, lowered.count(term))):
                at = lowered.find(term, at + 1)
                found.append(at)
        return sorted(found)

    def strengths(self, evidence: Mapping[int, float]) -> dict[int, float]:
        """A figure up to the weight for each match that is not faint, the best first, and of equals the later."""
        # Where even the best match tells less than a word that only one text has, none counts for much.
        best = max([1, *evidence.values()])
        strong = [at for at, amount in evidence.items() if (amount / best) ** 2 > _FAINT]
        strong.sort(key=lambda at: (-evidence[at], -at))
        return {at: self.weight * (evidence[at] / best) ** 2 for at in strong}

    def _terms_in(self, text: str) -> list[str]:
        texts, lowered = SearchedTexts([text]), text.lower()
        return [term for term in self.terms if opening(term) in lowered and _holders(texts, term)]


def matching(queries: Mapping[str, float], texts: Sequence[str]) -> set[int]:
    """The places of the texts that match any of the queries."""
    return {at for search in searches(queries, texts) for at in search.strengths(search.evidence)}


def searches(queries: Mapping[str, float], texts: Sequence[str]) -> Iterator[Search]:
    """Look for each query, which comes with its weight, in some texts."""
    searched = SearchedTexts(texts)
    holders: dict[str, list[int]] = {}  # The places of the texts that have each term.
    for query, weight in queries.items():
        rarities: dict[str, float] = {}
        evidence: defaultdict[int, float] = defaultdict(float)
        for term in _sought(query):
            if term not in holders:
                holders[term] = _holders(searched, term)
            if holders[term]:
                rarities[term] = rarity(len(holders[term]), len(texts))
            for at in holders[term]:
                evidence[at] += rarities[term]
        yield Search(weight, rarities, evidence)


def _sought(query: str) -> list[str]:
    """A query's first stems, and each two words in a row: billing and api may be everywhere, and billing-api not."""
    found = dict.fromkeys(term for word in _WORD.findall(query) for term in sorted(terms(word)))
    kept = list(found)[:_WORDS]
    for first, second in pairwise(_WORD.finditer(query.lower())):
        phrase = first.string[first.start() : second.end()]
        if "\n" not in phrase and all(set(stems(word[0])).intersection(kept) for word in (first, second)):
            kept.append(phrase)
    return list(dict.fromkeys(kept))


def _holders(texts: SearchedTexts, term: str) -> list[int]:
    return list(texts.with_stem(term) if term.isalnum() else texts.with_phrase(term))
