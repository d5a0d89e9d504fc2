"""Which texts a focus, or the plan's next items, are about.

A word tells more the fewer texts have it, so "the" and "file" need no list, in any language.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import log

from ..._core.words import keywords
from ..draft import Draft
from .plan import open_items

_FOCUS = 1.5  # Against 1 for the plan's next item.
_OWN = 0.5  # An agent's own todo items say less about what it will need than a plan that the caller gives.
_LATER = 0.93  # Each item counts this much of the one before.
_WORDS = 24  # Of one query.
_FAINT = 0.15


def wants(draft: Draft) -> dict[str, float]:
    """The queries, each with its weight."""
    items = open_items(draft)[: draft.terms.config.plan_steps]
    first = _OWN if draft.terms.plan is None else 1
    found = {item: first * _LATER**number for number, item in reversed(list(enumerate(items)))}
    return found | ({draft.terms.focus: _FOCUS} if draft.terms.focus else {})


def matches(queries: Mapping[str, float], texts: Sequence[str]) -> dict[int, float]:
    """The places of the texts that match, each with a figure up to its query's weight, the best first."""
    lowered, most = [text.lower() for text in texts], log(1 + len(texts))
    holders: dict[str, list[int]] = {}
    found: defaultdict[int, float] = defaultdict(float)
    for query, weight in queries.items():
        evidence: defaultdict[int, float] = defaultdict(float)
        for word in keywords(query)[:_WORDS]:
            if word not in holders:
                holders[word] = _holders(word, lowered)
            for at in holders[word]:
                evidence[at] += log((1 + len(texts)) / len(holders[word]))
        # Where even the best match is weak, none counts for much.
        best = max([most, *evidence.values()])
        for at, amount in evidence.items():
            if (share := (amount / best) ** 2) > _FAINT:
                found[at] = max(found[at], weight * share)
    return {at: found[at] for at in sorted(found, key=lambda at: (-found[at], at))}


def _holders(word: str, texts: Sequence[str]) -> list[int]:
    places = [at for at, text in enumerate(texts) if word in text]
    if word[-1].isdigit():  # Order 17 is not order 170.
        whole = re.compile(rf"(?<!\d){re.escape(word)}(?!\d)")
        return [at for at in places if whole.search(texts[at])]
    return places
