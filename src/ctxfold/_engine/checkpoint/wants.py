"""Which texts a focus, or the plan's next items, are about.

A word tells more the fewer texts have it, so "the" and "file" need no list, in any language.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import log
from typing import NamedTuple

from ..._core.words import keywords
from ..draft import Draft
from .plan import open_items

_FOCUS = 1.5  # Against 1 for the plan's next item.
_OWN = 0.5  # An agent's own todo items say less about what it will need than a plan that the caller gives.
_LATER = 0.93  # Each item counts this much of the one before.
_WORDS = 24  # Of one query.
_FAINT = 0.15
_PLACES = 4  # Of one term in one text.
_WORD = re.compile(r"\w+")


class Search(NamedTuple):
    """What one query found."""

    weight: float
    terms: Mapping[str, float]
    """How much each of its words and phrases tells."""
    evidence: Mapping[int, float]
    """The sum of those, by the place of each text that has any."""
    enough: float
    """What a word tells that only one text has. Where even the best match is weaker, none counts for much."""

    def rate(self, text: str) -> float:
        """The evidence in any text."""
        return sum(map(self.terms.__getitem__, self._held(text.lower())))

    def places(self, text: str) -> list[int]:
        """Some places where a text has the terms that tell most, in order."""
        lowered, found = text.lower()[: len(text)], []  # Lowering can lengthen it.
        for term in sorted(self._held(lowered), key=self.terms.__getitem__)[-2:]:
            at = -1
            for _ in range(min(_PLACES, lowered.count(term))):
                found.append(at := lowered.find(term, at + 1))
        return sorted(found)

    def shares(self, evidence: Mapping[int, float]) -> dict[int, float]:
        """A figure up to the weight for each match that is not faint, the best first, and of equals the later."""
        best = max([self.enough, *evidence.values()])
        strong = [at for at, amount in evidence.items() if (amount / best) ** 2 > _FAINT]
        strong.sort(key=lambda at: (-evidence[at], -at))
        return {at: self.weight * (evidence[at] / best) ** 2 for at in strong}

    def _held(self, lowered: str) -> list[str]:
        return [term for term in self.terms if term in lowered and _whole(term, lowered)]


def wants(draft: Draft) -> dict[str, float]:
    """The queries, each with its weight."""
    items = open_items(draft)[: draft.terms.config.plan_steps]
    first = _OWN if draft.terms.plan is None else 1
    found = {item: first * _LATER**number for number, item in reversed(list(enumerate(items)))}
    return found | ({draft.terms.focus: _FOCUS} if draft.terms.focus else {})


def matches(queries: Mapping[str, float], texts: Sequence[str]) -> set[int]:
    """The places of the texts that match."""
    return {at for search in searches(queries, texts) for at in search.shares(search.evidence)}


def searches(queries: Mapping[str, float], texts: Sequence[str]) -> Iterator[Search]:
    """Look for each query in some texts."""
    lowered, holders = [text.lower() for text in texts], dict[str, list[int]]()
    for query, weight in queries.items():
        words = keywords(query)[:_WORDS]
        for word in words:
            if word not in holders:
                places = [at for at, text in enumerate(lowered) if word in text]
                holders[word] = [at for at in places if _whole(word, lowered[at])] if word[-1].isdigit() else places
        # Both words of a name such as billing-api may be everywhere, and the two together in few places.
        phrases = []
        for first, second in pairwise(_WORD.finditer(query.lower())):
            if first[0] in words and (second[0] in words or second[0].isdigit()):
                phrases.append(phrase := first.string[first.start() : second.end()])
                holders[phrase] = [at for at in holders[first[0]] if _whole(phrase, lowered[at])]
        terms = {term: log((1 + len(texts)) / len(holders[term])) for term in (*words, *phrases) if holders[term]}
        evidence = defaultdict[int, float](float)
        for term, amount in terms.items():
            for at in holders[term]:
                evidence[at] += amount
        yield Search(weight, terms, evidence, log(1 + len(texts)))


def _whole(term: str, text: str) -> bool:
    """Whether a text has a term. Order 17 is not order 170."""
    return term in text and (not term[-1].isdigit() or bool(re.search(rf"(?<!\d){re.escape(term)}(?!\d)", text)))
