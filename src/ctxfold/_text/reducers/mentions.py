"""Which parts of a result the request or the call mentions."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, zip_longest
from math import log

from ..words import stems

_TOKEN = re.compile(r"[\w@./:-]+", re.ASCII)
_SELECT = re.compile(r"(?is)\bselect\b.{1,500}?\bfrom\b")
_KEYWORD = re.compile(r"(?i)\b(?:select|order by|group by|limit|join|like|desc|asc|count|sum|distinct)\b")
_MOST_TERMS, _MOST_HOLDERS = 60, 2000
_SEARCHED = 2000  # Characters at each end of a long request.
_FAINT = 0.3  # Of the best score.


def mentioned(parts: Sequence[str], asked: Sequence[str]) -> list[int]:
    """The places of the parts that have words of these texts, best first.

    The texts take turns, so that the many words of a long command cannot crowd out the one that the user asked about.
    """
    if not any(asked):
        return []
    lowered = [part.lower() for part in parts]
    text, ends = "\n".join(lowered), list(accumulate(len(part) + 1 for part in lowered))
    in_turns = chain.from_iterable(zip_longest(*(_ranked(text, ends, one) for one in asked)))
    return [at for at in dict.fromkeys(in_turns) if at is not None]


def _ranked(text: str, ends: list[int], asked: str) -> list[int]:
    """A word counts by how few parts have it, and again if they have it in the very form that was asked for."""
    if len(asked) > 2 * _SEARCHED:
        asked = f"{asked[:_SEARCHED]} {asked[-_SEARCHED:]}"
    as_asked = set(re.findall(r"\w+", asked.lower()))
    scores: defaultdict[int, float] = defaultdict(float)
    for pattern in islice(dict.fromkeys(_patterns(asked)), _MOST_TERMS):
        matches = list(islice(re.finditer(pattern, text), _MOST_HOLDERS))
        if len(matches) == _MOST_HOLDERS:
            continue
        exact = [match for match in matches if match[0] in as_asked or not match[0].isalpha()]
        for found in (matches, exact):
            holders = {bisect(ends, match.start()) for match in found}
            if len(holders) <= max(1, len(ends) // 3):
                for place in holders:
                    scores[place] += log(len(ends) / len(holders)) ** 2
    best = max(scores.values(), default=0)
    return sorted((at for at in scores if scores[at] >= _FAINT * best), key=lambda at: (-scores[at], at))


def _patterns(asked: str) -> Iterator[str]:
    """An id must match whole, and a word by its stem. Ids come first, since they say most."""
    if _SELECT.search(asked):
        asked = _KEYWORD.sub(" ", asked)
    for token in _TOKEN.findall(asked.lower()):
        token = token.strip("./:-")
        if 1 < len(token) < 200 and not token.isalpha():
            yield _opening_word(token) + r"(?![a-z0-9])"
    for word in dict.fromkeys(re.findall(r"\w+", asked.lower())):
        for stem in stems(word):
            if not stem.isascii():
                yield re.escape(stem)
            elif stem.isalpha():
                pattern = _opening_word(stem) + r"[a-z]{0,4}" * (len(stem) > 3) + r"(?![a-z])"
                yield pattern
                if word.isascii() and not re.match(pattern, word):  # As with "query" for "queries".
                    yield _opening_word(word) + r"(?![a-z])"


def _opening_word(word: str) -> str:
    # A pattern that opens with plain text is searched for many times as fast, so it looks behind afterwards.
    return rf"{re.escape(word)}(?<![a-z0-9].{{{len(word)}}})"
