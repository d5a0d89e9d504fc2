"""What search is in every store: how a text is cut into passages, which words are sought, and how hits are ranked."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._core.report import Hit
from .._text.escapes import unescaped
from .._text.words import keyword_share, keywords, opening, stems, words
from .base import to_text

_PASSAGE = 1500  # The most characters in a passage.
_OVERLAP = 100  # A line that is longer is cut into pieces that overlap by this much, so that no word is lost.
_CANDIDATES = 200
_QUERY_WORDS = 64
_SHOWN = 240  # The most characters of a line that a hit shows.
_OPENING = 80  # The most characters that a hit shows of the start of a record that is longer.
_HITS_PER_ORIGINAL = 3  # Any more come after those of other originals.
_RECORD = re.compile(r'\s*\[?\{"|\||[^\s,]*(?:\t|,\S)')
_BETWEEN_RECORDS = re.compile(r'(?<=\}), ?(?=\{")')


class FoundPassage(NamedTuple):
    """A passage that an index found."""

    conversation: str
    ref: str
    first_line: int
    data: bytes
    weight: float
    """How well the passage matches. The sign differs between indexes, so only ratios are used."""


def passages(text: str) -> Iterator[tuple[int, str]]:
    """The pieces in which a text is indexed, each with the number of its first line. Escapes are read."""
    if "\\" in text:
        # An escaped line break becomes a space, so that lines keep the numbers that they have in the original.
        text = "\n".join(" ".join(unescaped(line).splitlines()) for line in text.split("\n"))
    start, line = 0, 1
    while len(text) - start > _PASSAGE:
        last_newline = text.rfind("\n", start, start + _PASSAGE)
        if last_newline != -1:
            passage = text[start : last_newline + 1]
            yield line, passage
            start += len(passage)
            line += passage.count("\n")
        elif gaps := _gaps(text, start, start + _PASSAGE):
            yield line, text[start : gaps[-1].start()]
            start = gaps[-1].end()
        else:
            yield line, text[start : start + _PASSAGE]
            start += _PASSAGE - _OVERLAP
    if start < len(text):
        yield line, text[start:]


def _gaps(text: str, start: int, end: int) -> list[re.Match[str]]:
    """The gaps between the outermost JSON records in part of a line. Records in their own lists stay with them."""
    by_depth: dict[int, list[re.Match[str]]] = {0: []}
    depth, at = 0, start
    for gap in _BETWEEN_RECORDS.finditer(text, start, end):
        depth += text.count("{", at, gap.start()) - text.count("}", at, gap.start())
        by_depth.setdefault(depth, []).append(gap)
        at = gap.end()
    return by_depth[min((depth for depth, gaps in by_depth.items() if gaps), default=0)]


class _Site(NamedTuple):
    """What can be a hit: a line, or a record in a line of JSON."""

    line: int
    text: str
    holder: str = ""
    """The start of the object in whose list the record is."""


def _sites(number: int, line: str) -> Iterator[_Site]:
    """A line whole, or its JSON records if it is long or is the end of a list that was."""
    start, holder = 0, ""
    if len(line) > _SHOWN or line.count("[") < line.count("]"):
        for gap in _gaps(line, 0, len(line)):
            record = line[start : gap.start()]
            yield _Site(number, record, holder)
            if start == 0 and record.count("{") > record.count("}"):
                holder = record.lstrip("[ ").partition("[")[0][:_OPENING] + "[… "
            start = gap.end()
    yield _Site(number, line[start:], holder)


def spaced(text: str) -> str:
    """A passage as it is indexed."""
    return " ".join(words(text))


def sought(query: str) -> tuple[str, ...]:
    """The words to look for in an index."""
    return keywords(query)[:_QUERY_WORDS]


def is_prefix(word: str) -> bool:
    """Unspaced text is indexed in pairs of characters, so a lone character matches the start of one."""
    return len(word) == 1 and not word.isascii()


def candidate_limit(limit: int) -> int:
    """How many passages to take from an index, for this many hits."""
    return max(_CANDIDATES, 4 * limit)


def ranked(candidates: Sequence[FoundPassage], query: str, limit: int) -> list[Hit]:
    """The best lines of the passages that an index found, which come with the best first.

    Variety decides only the order: first the best line of each passage, unless it repeats a text or an original has
    had its share, and then every other line that matches.
    """
    found = [_Sites(candidate, query, candidates[0].weight) for candidate in candidates]
    varied: dict[tuple[str, str], Hit] = {}
    others: list[Hit] = []
    taken: Counter[str] = Counter()
    for hit in sorted((sites.best_hit() for sites in found), key=_order):
        if taken[hit.ref] < _HITS_PER_ORIGINAL and (hit.conversation, hit.text) not in varied:
            varied[hit.conversation, hit.text] = hit
            taken[hit.ref] += 1
        else:
            others.append(hit)
    if len(varied) < limit:
        others += [hit for sites in found for hit in sites.other_hits()]
    return [*varied.values(), *sorted(others, key=_order)][:limit]


class _Sites:
    """A candidate, as the sites that can be hits: its lines, and the records in a long line of JSON."""

    def __init__(self, candidate: FoundPassage, query: str, top_weight: float) -> None:
        self._candidate, self._query = candidate, query
        text = to_text(candidate.data)
        self._score = keyword_share(query, text) + candidate.weight / top_weight
        lines = enumerate(text.split("\n"), candidate.first_line)
        self._sites = [site for number, line in lines for site in _sites(number, line)]
        self._sites.sort(key=lambda site: -_fit(query, site.text))
        self._rest = self._matching()
        # An index also matches forms that are not known here, such as a word without its accents.
        self._best = next(self._rest, self._sites[0])

    def best_hit(self) -> Hit:
        return self._hit(self._best)

    def other_hits(self) -> list[Hit]:
        return [self._hit(site) for site in self._rest]

    def _matching(self) -> Iterator[_Site]:
        """The sites that have a word of the query, in some form, the best first."""
        wanted = sought(self._query)
        stemmed = stems(" ".join(wanted))
        forms = {*wanted, *stemmed}
        # Splitting a line into words is slow, and most lines lack even the start of one that is wanted.
        starts = {*wanted, *map(opening, stemmed)}
        characters = [word for word in wanted if is_prefix(word)]
        for site in self._sites:
            text, lowered = site.text, site.text.lower()
            if any(start in lowered for start in starts):
                held = words(text)
                if forms.intersection([*held, *stems(" ".join(held))]) or any(one in text for one in characters):
                    yield site

    def _hit(self, site: _Site) -> Hit:
        return Hit(
            ref=self._candidate.ref,
            line=site.line,
            text=site.holder + _excerpt(site.text, self._query),
            score=_fit(self._query, site.text) + self._score,
            conversation=self._candidate.conversation,
        )


def _order(hit: Hit) -> tuple[float, int]:
    return -round(hit.score, 6), hit.line


def _fit(query: str, line: str) -> float:
    # A line that has the whole query outranks one that has its words scattered, however rare those are.
    has_whole_query = query.strip().lower() in line.lower()
    return keyword_share(query, line) + has_whole_query


def _excerpt(line: str, query: str) -> str:
    """The part of a line where the query is. The start of a record or a row stays too, since its id is there."""
    if len(line) <= _SHOWN:
        return line.strip()
    lowered = line.lower()
    places = (lowered.find(word) for word in (query.lower(), *keywords(query)))
    match = next((place for place in places if place >= 0), 0)
    start = max(0, match - _SHOWN // 3)
    excerpt = line[start : start + _SHOWN]
    if start > 0:
        excerpt = "…" + excerpt
        if _RECORD.match(line):
            excerpt = line[: min(start, _OPENING)].lstrip() + excerpt
    if start + _SHOWN < len(line):
        excerpt += "…"
    return excerpt
