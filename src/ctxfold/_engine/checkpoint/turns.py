"""What the user's turns offer to a checkpoint.

What the user wrote themselves is known by where it stands: it is a short turn, or the opening or the close of a long
one. That counts for most, and the shorter and the less like the rest it is, the more. Other prose is offered by the
sentence, and a paste is reduced by its kind. No turn stays without the later one that is likeliest to have changed it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from math import fsum

from ..._providers.counting import Count
from ..._text.pack import Item
from ..._text.prose import Fragment, joined
from ..._text.reducers import reduced_paste
from .. import tuning
from ..facts.dialogue import Turn
from ..recall.passages import REPLIES
from .offers import Chosen, Sizes, Tier
from .speech import sentence_items


class TurnOffer:
    """`label` stands for what is written around the turn. All of it needs `opening`, which is all of a short one."""

    def __init__(self, turn: Turn, weight: float, is_essential: bool, label: Item, count: Count) -> None:
        self._words, self._count, self._weight, self._is_essential = turn.words, count, weight, is_essential
        self._label = label
        self.own: list[Item] = []
        """The items of what the user wrote themselves."""
        self._pastes: dict[int, Sizes] = {}
        self._pieces: list[Item] = []
        words = turn.words
        if words.is_short:
            self.opening = self._own(Item(count(words.text) + 1, words=words.own_stems, needs=[label]), words.own_stems)
            self.items = [self.opening]
            return
        # A turn that opens with a paste still has its place in the dialogue.
        self.opening = self._own(Item(0, needs=[label]), words.own_stems)
        self.items = [self.opening]
        self._pieces = sentence_items(words.text, words.pieces, words.stems, weight * tuning.GREATER, label, count)
        for number, (piece, item) in enumerate(zip(words.pieces, self._pieces, strict=True)):
            if piece.shape == "code":
                self._pastes[number] = self._paste(piece, item)
                continue
            if not number:
                self.opening = self._own(item, item.words)
                self.items.clear()
            elif number in words.own:
                self._own(item, words.own_stems).worth *= tuning.LESSER
            elif is_essential:
                item.tier, item.words, item.worth = Tier.VITAL, (), max(item.worth, weight) * item.cost
            self.items.append(item)
        self.items += self.pasted
        label.needs = [*label.needs, self.opening]
        if 0 in self._pastes:
            self.opening.needs = [label, self._pastes[0].items[0]]

    def _own(self, item: Item, beside: Collection[str]) -> Item:
        """Mark the user's own words. The fewer they are, with those `beside` them, the more each counts."""
        item.worth = self._weight * (tuning.GREATER + tuning.OWN_TURN / max(1, len(beside)))
        item.tier = Tier.ESSENTIAL if self._is_essential else Tier.OPEN
        # Numbers are all that is new in a scheduled prompt.
        item.words = frozenset(filter(str.isalpha, item.words)) or item.words
        self.own.append(item)
        return item

    @property
    def pasted(self) -> list[Item]:
        """The items of what is not prose."""
        return [item for sizes in self._pastes.values() for item in sizes.items]

    def _paste(self, piece: Fragment, place: Item) -> Sizes:
        """The sizes of a paste. Those that would only add repeated lines are worth little, even in an open request."""
        text = self._words.text[piece.start : piece.end]
        tier = Tier.VITAL if self._is_essential else Tier.OPEN
        reduced = partial(reduced_paste, text, count=self._count)
        sizes = Sizes(text, self._count, reduced, self._weight * tuning.LOOK_UPS, tier, [self._label])
        distinct = sum(map(len, set(text.splitlines(keepends=True)))) / len(text)
        for item in sizes.beyond(round(2 * distinct * self._count(text))):
            item.tier, item.worth = Tier.OPEN, item.worth * distinct
        place.cost, place.worth, place.words, place.needs = 0, 0, (), [sizes.items[0]]
        return sizes

    def is_whole(self, chosen: Chosen) -> bool:
        return all(item in chosen for item in self.items)

    def text(self, chosen: Chosen) -> str | None:
        """What stays of it, if anything does."""
        if self.opening not in chosen:
            return None
        if self.is_whole(chosen):
            return self._words.text
        pasted = {number: text for number, sizes in self._pastes.items() if (text := sizes.text(chosen))}
        kept = {number for number, item in enumerate(self._pieces) if item in chosen}
        return joined(self._words.text, self._words.pieces, kept | pasted.keys(), pasted)


def likeliest_changes(turns: Sequence[Turn], rarities: Mapping[str, float]) -> dict[Turn, list[Turn]]:
    """For each turn, the later one that shares most of its rare words, and the next ones that name no subject."""

    def told(stems: Iterable[str]) -> float:
        return fsum(map(rarities.__getitem__, stems))

    def tells_little(turn: Turn) -> bool:
        is_short = turn.words.length <= tuning.SHORT_REPLY and not turn.words.asks
        return turn.is_bare or (is_short and told(turn.words.own_stems) <= tuning.BARE_TURN)

    def takes_up(later: Turn, stems: frozenset[str]) -> bool:
        """Whether the words that two turns share are a fair part of the earlier, and of a sentence of the later."""
        shared = frozenset(
            stem for stem in stems & later.words.own_stems if len(holders[stem]) <= tuning.SUBJECT_HOLDERS
        )
        sentence = max((later.words.stems[number] for number in later.words.own), key=lambda one: told(one & shared))
        return told(shared) >= tuning.SUBJECT_OF_CHANGE * (told(stems) + told(sentence))

    holders: defaultdict[str, list[int]] = defaultdict(list)
    for number, turn in enumerate(turns):
        for stem in turn.words.own_stems:
            holders[stem].append(number)
    found: dict[Turn, list[Turn]] = {}
    for number, turn in enumerate(turns):
        shared: defaultdict[int, float] = defaultdict(float)
        for stem in sorted(turn.words.own_stems):
            if len(holders[stem]) <= tuning.SUBJECT_HOLDERS:
                for other in holders[stem]:
                    if other > number:
                        shared[other] += rarities[stem]
        best = max(shared, key=lambda other: (shared[other], other), default=None)
        found[turn] = [turns[best]] if best is not None and takes_up(turns[best], turn.words.own_stems) else []
        if not turn.is_bare:
            found[turn] += takewhile(tells_little, turns[number + 1 : number + 1 + REPLIES])
    return found
