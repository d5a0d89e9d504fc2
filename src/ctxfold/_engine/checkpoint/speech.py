"""What the agent's answers and remarks, and its sub-agents' reports, offer to a checkpoint.

They are offered sentence by sentence, each for what its words tell. So findings stay, and "Let me check" and the third
telling of a thing do not.
"""

from bisect import bisect
from collections.abc import Sequence

from ..._providers.counting import Count
from ..._text.pack import Item
from ..._text.prose import Fragment, joined
from .. import tuning
from ..facts.said import Speech
from .offers import Chosen, Tier, fading


def sentence_items(
    text: str, pieces: Sequence[Fragment], words: Sequence[frozenset[str]], weight: float, label: Item, count: Count
) -> list[Item]:
    """An item for each piece of some prose, which needs the pieces that it makes no sense without."""
    rate = count(text) / max(1, len(text))  # Counting each piece apart would be slow, so it gets its part of the whole.
    items: list[Item] = []
    only_label = (label,)
    last_numbered: Item | None = None
    for piece, its_words in zip(pieces, words, strict=True):
        cost, worth = round((piece.end - piece.start) * rate) + 2, 0.0
        if its_words and piece.shape != "heading":
            worth = weight * fading(piece.start * rate) * _substance(cost)
        if piece.shape == "code":
            worth *= tuning.LESSER
        needs = only_label if piece.needs is None else (items[piece.needs],)
        item = Item(cost, worth, Tier.OPEN, its_words, needs)
        # People refer to a list's items by number, and the first is often the one chosen.
        if piece.shape == "item" and text[piece.start].isdigit():
            if last_numbered and not text.startswith(("1.", "1)"), piece.start):
                item.needs = (*needs, last_numbered)
            last_numbered = item
        if items and cost <= tuning.CLOSING and _leads_on(text, pieces[len(items) - 1], piece):
            items[-1].needs = [*items[-1].needs, item]
        items.append(item)
    return items


class SpeechOffer:
    """`label` stands for what is written around the speech. Only its first `reach` characters are offered."""

    def __init__(self, speech: Speech, weight: float, label: Item, count: Count, reach: float) -> None:
        self._speech, self._label = speech, label
        if speech.is_short:
            cost = count(speech.text) + 1
            self.items = [Item(cost, weight * _substance(cost), Tier.OPEN, speech.all_stems, [label])]
            return
        if speech.kind == "remark" and len(speech.all_stems) <= tuning.BARE_TURN:
            weight = 0  # "Running the tests" says nothing that its call does not.
        offered = bisect(speech.pieces, reach, key=lambda piece: piece.start)
        pieces, words = speech.pieces[:offered], speech.stems[:offered]
        self.items = items = sentence_items(speech.text, pieces, words, weight, label, count)
        if not items:
            return
        for piece, item in zip(pieces, items, strict=True) if "**" in speech.text else ():
            if piece.shape != "code" and speech.text.find("**", piece.start, piece.end) >= 0:
                item.worth *= tuning.GREATER
        # The end of a remark announces the call that follows, and that of an answer offers more work.
        if offered == len(speech.pieces) and (offered > 1 or speech.text.endswith((":", "："))):
            items[-1].worth *= tuning.LESSER
        if speech.kind == "report":  # Its opening says what it is on.
            label.needs = [*label.needs, items[0]]

    def make_vital(self) -> None:
        """Offer all of it before what merely competes, from its start on."""
        for number, item in enumerate(self.items):
            item.tier, item.words, item.worth = Tier.VITAL, (), item.cost / (1 + number)

    def detach_closing(self) -> list[Item]:
        """The pieces at its end, where a question or a proposal stands, which then no longer need those before them.

        A list there is taken with all its items.
        """
        speech, size = self._speech, 0
        if speech.is_short:
            return self.items
        found: list[Item] = []
        is_in_list, lacks_question = False, speech.asks
        for piece, item in zip(reversed(speech.pieces), reversed(self.items), strict=True):
            starts_line = piece.start == 0 or speech.text[piece.start - 1] == "\n"
            is_item = piece.shape == "item"
            is_wanted = size < tuning.CLOSING or is_item or lacks_question
            is_done = not is_wanted and (starts_line or not is_in_list)
            if is_done or (found and size + item.cost > tuning.OPENING):
                break
            is_in_list |= is_item
            lacks_question &= not any(mark in speech.text[piece.start : piece.end] for mark in "?？")
            if piece.shape != "code" and is_wanted:
                item.needs = [self._label]
                found.append(item)
                size += item.cost
        return found

    def text(self, chosen: Chosen) -> str:
        """What stays of it."""
        if self._label not in chosen:
            return ""
        kept = {number for number, item in enumerate(self.items) if item in chosen}
        if not kept:
            return ""
        if len(kept) == len(self._speech.pieces) or self._speech.is_short:
            return self._speech.text
        return joined(self._speech.text, self._speech.pieces, kept)


def _substance(cost: int) -> float:
    """From 0 to 1, by a text's tokens. Scraps such as "Great!" have rare words too, but tell nothing by themselves."""
    return cost / (cost + tuning.SHORT_REPLY)


def _leads_on(text: str, piece: Fragment, following: Fragment) -> bool:
    """Whether a piece only introduces the next one, as the head of a table or "The cause is:" does."""
    if piece.shape == "row":
        return following.shape == "heading"
    return piece.shape == "heading" or text[piece.end - 3 : piece.end].rstrip("*").endswith((":", "："))
