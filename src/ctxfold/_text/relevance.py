"""Which of some texts a query is about.

A word tells more the fewer texts have it, so "the" and "file" need no list, in any language.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import log
from typing import NamedTuple

from .words import keywords

_WORDS = 24  # The most keywords of one query that are looked for.
_FAINT = 0.15  # A match whose strength against the best one is below this does not count.
_PLACES = 4  # The most places that are given for one term in one text.
_WORD = re.compile(r"\w+")


class Search(NamedTuple):
    """What one query found."""

    weight: float
    terms: Mapping[str, float]
    """How much each word and phrase of the query tells."""
    evidence: Mapping[int, float]
    """What the terms in a text tell together, by the place of each text that has any."""
    enough: float
    """What a word tells that only one text has. Where even the best match is weaker, none counts for much."""

    def evidence_in(self, text: str) -> float:
        """The evidence in any text."""
        return sum(self.terms[term] for term in self._terms_in(text.lower()))

    def places(self, text: str) -> list[int]:
        """Some places where a text has the two terms that tell most, in order."""
        lowered = text.lower()[: len(text)]  # Lowering can lengthen a text.
        found = []
        for term in sorted(self._terms_in(lowered), key=lambda term: self.terms[term])[-2:]:
            at = -1
            for _ in range(min(_PLACES, lowered.count(term))):
                at = lowered.find(term, at + 1)
                found.append(at)
        return sorted(found)

    def strengths(self, evidence: Mapping[int, float]) -> dict[int, float]:
        """A figure up to the weight for each match that is not faint, the best first, and of equals the later."""
        best = max([self.enough, *evidence.values()])
        strong = [at for at, amount in evidence.items() if (amount / best) ** 2 > _FAINT]
        strong.sort(key=lambda at: (-evidence[at], -at))
        return {at: self.weight * (evidence[at] / best) ** 2 for at in strong}

    def _terms_in(self, lowered: str) -> list[str]:
        return [term for term in self.terms if term in lowered and _has_term(lowered, term)]


def matching(queries: Mapping[str, float], texts: Sequence[str]) -> set[int]:
    """The places of the texts that match any of the queries."""
    return {at for search in searches(queries, texts) for at in search.strengths(search.evidence)}


def searches(queries: Mapping[str, float], texts: Sequence[str]) -> Iterator[Search]:
    """Look for each query, which comes with its weight, in some texts."""
    lowered = [text.lower() for text in texts]
    holders: dict[str, list[int]] = {}  # The places of the texts that have each term.
    for query, weight in queries.items():
        words = keywords(query)[:_WORDS]
        for word in words:
            if word not in holders:
                holders[word] = [at for at, text in enumerate(lowered) if word in text]
                if word[-1].isdigit():
                    holders[word] = [at for at in holders[word] if _has_term(lowered[at], word)]

        # Both words of a name such as billing-api may be everywhere, and the two together in few places.
        phrases = []
        for first, second in pairwise(_WORD.finditer(query.lower())):
            if first[0] in words and (second[0] in words or second[0].isdigit()):
                phrase = first.string[first.start() : second.end()]
                phrases.append(phrase)
                holders[phrase] = [at for at in holders[first[0]] if _has_term(lowered[at], phrase)]

        terms = {term: log((1 + len(texts)) / len(holders[term])) for term in (*words, *phrases) if holders[term]}
        evidence: defaultdict[int, float] = defaultdict(float)
        for term, amount in terms.items():
            for at in holders[term]:
                evidence[at] += amount
        yield Search(weight, terms, evidence, log(1 + len(texts)))


def _has_term(text: str, term: str) -> bool:
    """Whether a text has a term. A number must match whole: order 17 is not order 170."""
    if term not in text:
        return False
    return not term[-1].isdigit() or bool(re.search(rf"(?<!\d){re.escape(term)}(?!\d)", text))
