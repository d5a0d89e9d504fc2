"""Choosing among the parts of a result: which the request or the call mentions, and which lines fit."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import TypeVar

from ..pack import Item, pack, pack_in_order, rarity
from ..relevance import SearchedTexts
from ..shortening import lines_left_out
from ..words import stems

_Thing = TypeVar("_Thing")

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
    texts = SearchedTexts(parts)
    in_turns = chain.from_iterable(zip_longest(*(_ranked(texts, one) for one in asked)))
    return [at for at in dict.fromkeys(in_turns) if at is not None]


def _ranked(texts: SearchedTexts, asked: str) -> list[int]:
    """The parts that one text mentions, best first. A word counts by how few parts have it."""
    if len(asked) > 2 * _SEARCHED:
        asked = f"{asked[:_SEARCHED]} {asked[-_SEARCHED:]}"
    scores: defaultdict[int, float] = defaultdict(float)
    most = min(_MOST_HOLDERS, max(1, len(texts) // 3))
    for found in islice(_holders(texts, asked), 2 * _MOST_TERMS):
        holders = list(islice(found, most + 1))
        if len(holders) <= most:
            tells = rarity(len(holders), len(texts)) ** 2
            for place in holders:
                scores[place] += tells
    best = max(scores.values(), default=0)
    return sorted((at for at in scores if scores[at] >= _FAINT * best), key=lambda at: (-scores[at], at))


def _holders(texts: SearchedTexts, asked: str) -> Iterator[Iterator[int]]:
    """The parts that have each term. A word counts by its stem, and again in the very form that was asked for.

    An id has only that form, and counts twice. Ids come first, since they say most.
    """
    if _SELECT.search(asked):
        asked = _KEYWORD.sub(" ", asked)
    for token in dict.fromkeys(token.strip("./:-") for token in _TOKEN.findall(asked.lower())):
        if 1 < len(token) < 200 and not token.isalpha():
            yield from (texts.with_phrase(token), texts.with_phrase(token))
    seen = set()
    for word in re.findall(r"\w+", asked.lower()):
        for stem in stems(word):
            if stem not in seen and (stem.isalpha() or not stem.isascii()):
                seen.add(stem)
                yield from (texts.with_stem(stem), texts.with_phrase(word))


_LONGEST_LINE = 400  # Characters of a line, unless a reducer says otherwise.
_BEYOND = 20  # How many things are offered to the packer beyond those that fill the room. A result may have millions.


def best_that_fit(ranked: Iterable[_Thing], cost: Callable[[_Thing], int], size: int) -> list[_Thing]:
    """The first of some different things that are within a size together. One that is too large is passed over."""
    costs = dict(_offered(((thing, cost(thing)) for thing in ranked), size))
    return pack_in_order(costs, costs.__getitem__, size)


def _offered(with_costs: Iterator[tuple[_Thing, int]], size: int) -> Iterator[tuple[_Thing, int]]:
    for thing, cost in with_costs:
        yield thing, cost
        if (size := size - cost) < 0:
            break
    yield from islice(with_costs, _BEYOND)


class ChosenLines:
    """Some of a text's lines, within a size in characters, shown in their own order.

    `remarks` go at their ends. `headers` gives the lines that a line stands under, without which it is not shown.
    """

    def __init__(
        self,
        lines: Sequence[str],
        size: int,
        *,
        remarks: Mapping[int, str] | None = None,
        headers: Callable[[int], Iterable[int]] = lambda at: (),
        numbered: bool = True,
        longest: int = _LONGEST_LINE,
    ) -> None:
        self._lines, self._remarks, self._numbered, self._longest = lines, remarks or {}, numbered, longest
        self._headers = headers
        self._gap_size = len(self._gap(len(lines) - 2, len(lines))) + 1
        self._size, self._spare = size, size - self._gap_size
        self._chosen: dict[int, str] = {}

    def take(self, places: Iterable[int], share: float = 1) -> None:
        """Add these lines in turn, within a share of the size."""
        self.take_groups(([at] for at in places), share)

    def take_unbroken(self, places: Iterable[int], share: float = 1) -> None:
        """Add these lines in turn, up to the first that does not fit."""
        self.take_groups(([at] for at in places), share, unbroken=True)

    def take_groups(self, groups: Iterable[Iterable[int]], share: float = 1, unbroken: bool = False) -> None:
        """Add groups of lines that each come whole or not at all."""
        limit = min(self._spare, int(share * self._size))
        offered: dict[int, Item] = {}
        items = [item for item, _ in _offered(self._items(groups, offered, limit, unbroken), limit)]
        chosen = pack(items, limit)
        self._spare -= sum(item.cost for item in chosen)
        self._chosen |= {at: self._shown(at) for at, item in offered.items() if item in chosen}

    def _items(
        self, groups: Iterable[Iterable[int]], offered: dict[int, Item], limit: int, unbroken: bool
    ) -> Iterator[tuple[Item, int]]:
        """Each group's item, with its cost. `offered` is filled with the item that brings each line.

        A line may split a gap in two, or close one. So an item needs the earlier ones that its cost counts on.
        """
        previous: list[Item] = []
        for rank, group in enumerate(groups):
            lines = {at for at in group if 0 <= at < len(self._lines) and at not in self._chosen}
            lines |= {above for at in lines for above in self._headers(at) if above not in self._chosen}
            if not (new := lines.difference(offered)):
                continue
            cost = 0
            for at in new:
                has_before = at == 0 or any(at - 1 in places for places in (self._chosen, offered, new))
                has_after = at + 1 == len(self._lines) or at + 1 in self._chosen or at + 1 in offered
                cost += len(self._shown(at)) + 1 + self._gap_size * (1 - has_before - has_after)
            touched = [offered[near] for at in lines for near in (at - 1, at, at + 1) if near in offered]
            item = Item(max(0, cost), 1, rank, needs=[*previous, *touched])
            if cost <= limit:
                offered |= dict.fromkeys(new, item)
            if unbroken:
                previous = [item]
            yield item, item.cost

    def __str__(self) -> str:
        shown, expected = [], 0
        for at in [*sorted(self._chosen), len(self._lines)]:
            if at - expected == 1 and len(self._shown(expected)) < self._gap_size:
                shown.append(self._shown(expected))
            elif any(self._lines[skipped].strip() for skipped in range(expected, at)):
                shown.append(self._gap(expected, at))
            if at in self._chosen:
                shown.append(self._chosen[at])
            expected = at + 1
        return "\n".join(shown)

    def _shown(self, at: int) -> str:
        return cut(self._lines[at], self._longest) + self._remarks.get(at, "")

    def _gap(self, start: int, end: int) -> str:
        if not self._numbered:
            return "[…]"
        return lines_left_out(start + 1, end)


def cut(text: str, size: int) -> str:
    """The start of a text, with a mark if there is more, cut between words if possible so no number is halved."""
    if len(text) <= size:
        return text
    end = text.rfind(" ", size // 2, size + 1)
    return text[: end if end > 0 else size] + "…"
