"""How a section offers its content to the packer, and shows what was chosen. It has no share of its own.

Worth is counted in telling words: one that nothing else in the dialogue has is worth 1. Good prose comes to about a
fifth of that for each token, and every other rate in `tuning.py` is set against it.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Final, Protocol

from ..._providers.counting import Count
from ..._text.pack import Item, pack
from ..._text.quoting import quote, section
from ..._text.shortening import shorten
from ..._text.words import stems
from .. import tuning

Chosen = Collection[Item]


class Tier:
    """The tiers of a checkpoint's items. What cannot be looked up comes first."""

    ESSENTIAL: Final = 0
    """Pins, and the user's own words in the request that is being worked on."""
    VITAL: Final = 1
    """What would be done twice or left undone without it. It may go past the allowance."""
    RECORD: Final = 2
    """Short records of where the work stands."""
    OPEN: Final = 3
    """All else, which competes by its worth."""


class Section(Protocol):
    """A part of a checkpoint, under its heading."""

    @property
    def items(self) -> Sequence[Item]: ...

    def text(self, chosen: Chosen) -> str:
        """The section as far as it was chosen, or nothing."""


def within(limit: int, *sections: Section) -> list[str]:
    """The texts of some sections that share a limit, without those that are empty."""
    chosen = pack((item for section in sections for item in section.items), limit)
    return [text for section in sections if (text := section.text(chosen))]


def heading(title: str, count: Count) -> Item:
    """What every item of a section needs."""
    return Item(count(title) + 4)


def fading(place: float) -> float:
    """What is left of the worth of a text's words, this many tokens into it. A text says its main things first."""
    faded: float = (1 + place / tuning.OPENING) ** -tuning.FADING
    return faded


class Listing:
    """A section of entries that each stay whole or not at all. They are added with the most needed first."""

    def __init__(self, title: str, count: Count) -> None:
        self._title, self._count = title, count
        self.heading = heading(title, count)
        self.items: list[Item] = []
        self._entries: list[tuple[float, Item, str]] = []
        self._offered = 0

    def add(self, entry: str, rate: float, place: float = 0, tier: int = Tier.OPEN, by_words: bool = False) -> Item:
        """Offer an entry, which is shown in the order of `place`. Its rate falls with the length of those before.

        The rate is for each token, or `by_words` for each telling word.
        """
        cost = self._count(entry) + 1
        words = frozenset(stems(entry)) if by_words else ()
        worth = rate * fading(self._offered) if words else rate * cost / (1 + self._offered / tuning.OPENING)
        item = Item(cost, worth, tier, words, (self.heading,))
        self._offered += cost
        self.items.append(item)
        self._entries.append((place, item, entry))
        return item

    def entries(self, chosen: Chosen) -> list[str]:
        return [entry for _, item, entry in sorted(self._entries, key=lambda one: one[0]) if item in chosen]

    def text(self, chosen: Chosen) -> str:
        return section(self._title, self.entries(chosen))


class Sizes:
    """A text that can stay at any of several sizes. Each item is the step from one size to the next."""

    def __init__(
        self, text: str, count: Count, shortened: Callable[[int], str], rate: float, tier: int, needs: Sequence[Item]
    ) -> None:
        self._text, self._shortened = text, shortened
        self._sizes: dict[Item, int] = {}
        whole, size = count(text) + 1, 0
        while size < whole:
            cost = max(tuning.SMALLEST_EXCERPT, size // 4)
            if whole - size < 2 * cost:
                cost = whole - size
            item = Item(cost, rate * cost * fading(size), tier, needs=needs)
            size, needs = size + cost, (item,)
            self._sizes[item] = size
        self.items = list(self._sizes)

    def beyond(self, size: int) -> list[Item]:
        """The steps that start at this size or above it."""
        return [item for item, reached in self._sizes.items() if reached - item.cost >= size]

    def text(self, chosen: Chosen) -> str:
        if self.items[-1] in chosen:
            return self._text
        size = max((size for item, size in self._sizes.items() if item in chosen), default=0)
        return self._shortened(size) if size else ""


class Quotations:
    """A section of whole texts, each after its label. Long ones are shortened before the oldest goes."""

    def __init__(self, title: str, labelled: Iterable[tuple[str, str]], count: Count, tier: int) -> None:
        self._title, self._count, self._tier = title, count, tier
        self._heading = heading(title, count)
        self._texts = [(label, self._sizes(label, text)) for label, text in labelled]
        self.items = [item for _, sizes in reversed(self._texts) for item in sizes.items]

    def _sizes(self, label: str, text: str) -> Sizes:
        count = self._count
        frame = Item(count(label) + 6, needs=(self._heading,))
        return Sizes(text, count, lambda size: shorten(text, size, count), tuning.DIGEST, self._tier, (frame,))

    def text(self, chosen: Chosen) -> str:
        texts = ((label, sizes.text(chosen)) for label, sizes in self._texts)
        return section(self._title, (label + quote(text) for label, text in texts if text))
