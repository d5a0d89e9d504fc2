"""Choosing what stays of the agent's answers and remarks, and of its sub-agents' reports.

They are cut into sentences. The sentence that tells most for its size is taken, again and again, and a word that has
been shown counts for less from then on. So findings stay, and "Let me check" and the third telling of a thing do not.
"""

import heapq
from collections.abc import Iterable, Sequence
from math import fsum

from ..._providers.counting import Count
from ..._text.prose import joined
from .. import tuning
from ..facts.said import Speech
from .rarity import Rarity


class SpeechChooser:
    """Pieces are only ever added, so a checkpoint that has room left over can ask for more."""

    def __init__(self, speeches: Sequence[Speech], weights: Sequence[float], rarity: Rarity, count: Count) -> None:
        self._speeches, self._weights, self._count = speeches, weights, count
        self._worth = dict(rarity.weights)
        self.kept: dict[Speech, set[int]] = {}
        self._added: list[tuple[Speech, list[int]]] = []
        self._queue: list[tuple[float, int, int, float]] | None = None
        self._sizes: dict[Speech, list[int]] = {}

    def discount(self, stems: Iterable[str], factor: float) -> None:
        """Count some words for less, because the view has them."""
        worth = self._worth
        for stem in stems:
            if stem in worth:
                worth[stem] *= factor

    def closing(self, speech: Speech) -> list[int]:
        """The pieces at its end, where a question or a proposal stands. A list there is taken with all its items."""
        pieces, size = speech.pieces, 0
        found: list[int] = []
        is_in_list, lacks_question = False, speech.asks
        for number in reversed(range(len(pieces))):
            piece = pieces[number]
            starts_line = piece.start == 0 or speech.text[piece.start - 1] == "\n"
            is_item = piece.shape == "item"
            is_wanted = size < tuning.CLOSING or is_item or lacks_question
            is_done = not is_wanted and (starts_line or not is_in_list)
            if is_done or (found and size + self._size(speech, number) > tuning.LONGEST_CLOSING):
                break
            is_in_list |= is_item
            lacks_question &= not any(mark in speech.text[piece.start : piece.end] for mark in "?？")
            if piece.shape != "code" and is_wanted:
                found.append(number)
                size += self._size(speech, number)
        return found

    def opening(self, speech: Speech) -> list[int]:
        """The pieces at its start, where the main point of an answer usually is."""
        found, size = [], 0
        for number, piece in enumerate(speech.pieces):
            if piece.shape == "code" or size + self._size(speech, number) > tuning.LONGEST_CLOSING:
                break
            found.append(number)
            size += self._size(speech, number)
            if size >= tuning.OPENING and not _leads_on(speech, number):
                break
        return found

    def add_pieces(self, speech: Speech, numbers: list[int]) -> int:
        """Keep some pieces for as long as there is room for them. Returns the tokens that they add."""
        cost = self.cost(speech, numbers)
        self._added.append((speech, [number for number in numbers if number not in self.kept.get(speech, ())]))
        self.require(speech, numbers)
        return cost

    def cost(self, speech: Speech, numbers: Iterable[int]) -> int:
        """The tokens that some pieces would add."""
        kept = self.kept.get(speech, ())
        cost = 0 if kept else tuning.SPEECH_LABEL
        for number in numbers:
            if number not in kept:
                cost += self._size(speech, number)
        return cost

    def require(self, speech: Speech, numbers: Iterable[int]) -> None:
        """Keep some pieces, whatever they tell."""
        numbers = list(numbers)
        self.kept.setdefault(speech, set()).update(numbers)
        for number in numbers:
            self.discount(speech.stems[number], tuning.ALREADY_SHOWN)

    def add(self, limit: int) -> None:
        """Keep the best pieces that fit in this many more tokens."""
        if self._queue is None:
            self._queue = self._first_queue()
        queue = self._queue
        too_large: list[tuple[float, int, int, float]] = []
        while queue and limit > tuning.SPEECH_LABEL and len(too_large) < tuning.BLOCKS_TOO_LARGE:
            _, place, number, weight = heapq.heappop(queue)
            speech = self._speeches[-place]
            numbers = self._with_what_it_needs(speech, number)
            if not numbers:
                continue
            cost = self.cost(speech, numbers)
            told = sum(self._told(speech, one) for one in numbers)
            entry = -weight * told / (cost + tuning.ENTRY_COST), place, number, weight
            if -entry[0] < tuning.WORTH_SAYING:
                continue
            # What it tells has fallen since it was queued, so another may now be better.
            if queue and entry[0] > queue[0][0] * tuning.NEARLY_AS_GOOD:
                heapq.heappush(queue, entry)
            elif cost > limit:
                too_large.append(entry)
            else:
                limit -= self.add_pieces(speech, numbers)
        for entry in too_large:
            heapq.heappush(queue, entry)

    def take_back(self, tokens: int) -> bool:
        """Give up the last pieces that were added, since sizes here are estimates. Returns whether there were any."""
        had_any = bool(self._added)
        while self._added and tokens > 0:
            speech, numbers = self._added.pop()
            self.kept[speech].difference_update(numbers)
            tokens -= self.cost(speech, numbers)
        return had_any

    @property
    def has_more(self) -> bool:
        """Whether something worth saying is still left out."""
        return bool(self._queue) or (self._queue is None and bool(self._speeches))

    def text(self, speech: Speech) -> str:
        """What stays of a speech."""
        kept = self.kept.get(speech)
        if not kept:
            return ""
        if len(kept) == len(speech.pieces):
            return speech.text
        return joined(speech.text, speech.pieces, kept)

    def _first_queue(self) -> list[tuple[float, int, int, float]]:
        """Each piece with the most that it can be worth, as a heap. Of equals, the later speech comes first."""
        queue = []
        for place, (speech, weight) in enumerate(zip(self._speeches, self._weights, strict=True)):
            if speech.kind == "remark" and len(speech.all_stems) < tuning.LEAST_REMARK:
                continue
            if self._is_short(speech):
                told = sum(self._told(speech, number) for number in range(len(speech.pieces)))
                queue.append((-weight * told / (self._count(speech.text) + tuning.ENTRY_COST), -place, 0, weight))
                continue
            for number, piece in enumerate(speech.pieces):
                if piece.start > tuning.LONGEST_SPEECH:
                    break
                if piece.shape != "heading":
                    own = weight * _weight_of(speech, number)
                    best = own * self._told(speech, number) / (self._size(speech, number) + tuning.ENTRY_COST)
                    queue.append((-best, -place, number, own))
        heapq.heapify(queue)
        return queue

    def _with_what_it_needs(self, speech: Speech, number: int) -> list[int]:
        kept = self.kept.get(speech, ())
        if self._is_short(speech):
            return [one for one in range(len(speech.pieces)) if one not in kept]
        numbers = []
        needed: int | None = number
        while needed is not None and needed not in kept:
            numbers.append(needed)
            needed = speech.pieces[needed].needs
        while numbers and _leads_on(speech, number) and self._size(speech, number + 1) <= tuning.LONGEST_SEQUEL:
            number += 1
            if number in kept:
                break
            numbers.append(number)
        numbers += [one for one in _items_before(speech, numbers) if one not in kept and one not in numbers]
        if speech.kind == "report" and numbers and not kept and 0 not in numbers:  # It says what the report is on.
            numbers.append(0)
        return numbers

    def _is_short(self, speech: Speech) -> bool:
        """Whether it stays whole or not at all, since cutting it would save little more than the mark takes."""
        return len(speech.text) <= tuning.SHORT_SPEECH and speech.kind != "remark"

    def _told(self, speech: Speech, number: int) -> float:
        return fsum(map(self._worth.__getitem__, speech.stems[number]))

    def _size(self, speech: Speech, number: int) -> int:
        """Counting each piece apart would be slow, so it gets its part of the whole."""
        if speech not in self._sizes:
            rate = self._count(speech.text) / len(speech.text)
            self._sizes[speech] = [round((piece.end - piece.start) * rate) + 1 for piece in speech.pieces]
        return self._sizes[speech][number]


def _leads_on(speech: Speech, number: int) -> bool:
    """Whether a piece only introduces the next one, as a heading, the head of a table or "The cause is:" does."""
    piece, *following = speech.pieces[number : number + 2]
    if not following:
        return False
    if piece.shape == "row":
        return following[0].shape == "heading"
    return piece.shape == "heading" or speech.text[piece.start : piece.end].rstrip("*").endswith((":", "："))


def _items_before(speech: Speech, numbers: list[int]) -> list[int]:
    """The earlier items of a numbered list. People refer to them by number, and the first is often the one chosen."""
    found = []
    for number in numbers:
        item = speech.pieces[number]
        if item.shape == "item" and speech.text[item.start].isdigit():
            for earlier in reversed(range(number)):
                other = speech.pieces[earlier]
                if speech.text.startswith(("1.", "1)"), item.start):
                    break
                if other.shape == "item" and speech.text[other.start].isdigit():
                    found.append(earlier)
                    item = other
    return list(dict.fromkeys(found))


def _weight_of(speech: Speech, number: int) -> float:
    """A speech says its main things first, and code can be read again."""
    piece = speech.pieces[number]
    weight: float = (1 + piece.start / tuning.OPENING_OF_SPEECH) ** -tuning.FADING
    if piece.shape == "code":
        return weight * tuning.CODE
    # "Now I will update the tests:" only announces the call that follows.
    if speech.kind == "remark" and number == len(speech.pieces) - 1:
        return weight * tuning.ANNOUNCEMENT
    return weight
