"""The one way to choose what stays, for checkpoints, recall and reducers alike.

Tier by tier, the item that adds the most worth for each token is taken, again and again. A word counts for less each
time that it has been shown, so the third telling of a thing gives way to the first of another.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from heapq import heapify, heappop, heappush
from itertools import chain, repeat
from math import fsum, inf, log
from typing import TypeVar

from msgspec import Struct

_Thing = TypeVar("_Thing")

_ALREADY_SHOWN = 0.75  # What is left of a word's worth each time that it is shown.
_NEARLY_AS_GOOD = 0.8  # The best item is taken if it still has this much of its worth, which saves most of the sorting.


class Item(Struct, eq=False):
    """Something that stays whole or not at all. One without worth, such as a heading, comes only when it is needed."""

    cost: int
    worth: float = 0
    """If it has words, this is multiplied by what they still tell."""
    tier: int = 0
    """Lower ones go first, whatever they are worth."""
    words: Collection[str] = ()
    needs: Sequence["Item"] = ()
    """What must come with it, such as its heading, its question or its correction."""


class Leaf(Item, gc=False, eq=False):
    """An item that no other needs. It can be in no circle, so a thousand of them cost the garbage collector nothing."""


def rarity(holders: int, total: int) -> float:
    """How much a word tells, by how many of some texts have it: 1 if only one has, and nearly 0 if all have."""
    return log((total + 1) / max(1, holders)) / log(total + 1) if total else 0


def rarities(texts: Sequence[Collection[str]]) -> dict[str, float]:
    """The rarity of each word in some texts, which are given as their distinct words."""
    holders = Counter(chain.from_iterable(texts))
    by_count = {count: rarity(count, len(texts)) for count in set(holders.values())}
    return {word: by_count[count] for word, count in holders.items()}


class Packing:
    """A choice that can be added to. `rarities` says what each word tells, and one that it lacks tells 1."""

    def __init__(self, rarities: Mapping[str, float] | None = None) -> None:
        self._tells = dict(rarities or {})
        self._taken: list[Item] = []
        self._starts: list[int] = []
        """Where each choice starts among those, with all that it needed."""
        self.chosen: set[Item] = set()
        self.spent = 0

    def add(self, items: Iterable[Item], limit: int, least: float = 0) -> None:
        """Take the best items within this many more tokens, but none that is worth only `least` for each token."""
        end, chosen, gain = self.spent + limit, self.chosen, self._gain
        offered = [item for item in items if item.worth and item.cost <= limit and item not in chosen]
        queue = [(item.tier, -gain(item) / (item.cost or 1), place, item) for place, item in enumerate(offered)]
        heapify(queue)
        cheapest = min([item.cost for item in offered], default=0)
        while queue and (left := end - self.spent) >= cheapest:
            tier, queued_at, place, item = heappop(queue)
            if item.cost > left or item in chosen:
                continue
            bundle = [item]
            cost = item.cost if chosen.issuperset(item.needs) else self._complete(bundle, left)
            if cost > left:
                continue
            worth = 0.0
            for one in bundle:
                worth += gain(one)
            if (density := worth / (cost or 1)) <= least:
                continue
            # The item was queued without what it needs, and before its words were shown, so another may be better.
            if density < -queued_at * _NEARLY_AS_GOOD:
                heappush(queue, (tier, -density, place, item))
            else:
                self._take(bundle)

    def require(self, items: Iterable[Item]) -> None:
        """Take some items, whatever they cost."""
        bundle = self._not_chosen(items)
        self._complete(bundle)
        self._take(bundle)

    def cost(self, items: Iterable[Item]) -> int:
        """What some items would add, with all that they need."""
        return self._complete(self._not_chosen(items))

    def discount(self, words: Iterable[str]) -> None:
        """Count some words for less, because the reader has them."""
        tells = self._tells
        for word in words:
            tells[word] = tells.get(word, 1) * _ALREADY_SHOWN

    def give_back(self, tokens: int) -> None:
        """Undo the last choices, until this many tokens are free."""
        end = self.spent - tokens
        while self._starts and self.spent > end:
            bundle = self._taken[self._starts[-1] :]
            del self._taken[self._starts.pop() :]
            self.chosen.difference_update(bundle)
            self.spent -= sum(item.cost for item in bundle)

    def _gain(self, item: Item) -> float:
        if not item.words:
            return item.worth
        # The sum is exact, since a set's order differs from process to process.
        return item.worth * fsum(map(self._tells.get, item.words, repeat(1)))

    def _not_chosen(self, items: Iterable[Item]) -> list[Item]:
        return [item for item in dict.fromkeys(items) if item not in self.chosen]

    def _complete(self, bundle: list[Item], most: float = inf) -> int:
        """Add to a bundle all that it needs and that is not chosen, and return its cost. Stops once past `most`."""
        chosen, seen, cost = self.chosen, set(bundle), 0
        for item in bundle:
            cost += item.cost
            if cost > most:
                break
            for needed in item.needs:
                if needed not in chosen and needed not in seen:
                    seen.add(needed)
                    bundle.append(needed)
        return cost

    def _take(self, bundle: list[Item]) -> None:
        self._starts.append(len(self._taken))
        self._taken += bundle
        for item in bundle:
            self.chosen.add(item)
            self.spent += item.cost
            if item.words:
                self.discount(item.words)


def pack(items: Iterable[Item], limit: int) -> set[Item]:
    """The best items within a limit."""
    packing = Packing()
    packing.add(items, limit)
    return packing.chosen


def pack_in_order(things: Iterable[_Thing], cost: Callable[[_Thing], int], limit: int) -> list[_Thing]:
    """The same for things that are ranked already. One that does not fit is passed over."""
    items = {Item(cost(thing), 1, tier): thing for tier, thing in enumerate(things)}
    chosen = pack(items, limit)
    return [thing for item, thing in items.items() if item in chosen]
