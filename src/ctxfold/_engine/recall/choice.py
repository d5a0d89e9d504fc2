"""Choosing the passages that come back, each with those that it would mislead without."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from itertools import islice, takewhile, tee

from ..._meaning import rules
from ..._providers.counting import Count
from ..._text.pack import Item, Packing
from ..._text.words import terms
from .. import tuning
from .changes import Changes
from .in_view import InView
from .matching import PassageMatch, TurnQuery, is_name
from .passages import REPLIES, Passage, is_short_reply, questions_in
from .text import RecalledText

_OFFERED = 3  # Times the limit. Working out what further matches need would only take time.
_ANSWER_WITHIN = 400  # Passages after a question or a call that are searched for its answer.


class Chooser:
    """Chooses for one view."""

    def __init__(self, in_view: InView, changes: Changes, text: RecalledText, count: Count) -> None:
        self._in_view, self._changes, self._text, self._count = in_view, changes, text, count
        self._lines: dict[str, Item] = {}
        self._shown: dict[tuple[object, ...], Item] = {}
        self._packing = Packing()

    @property
    def spent(self) -> int:
        """The tokens of all that has been chosen."""
        return self._packing.spent

    def choose(self, query: TurnQuery, most: int) -> list[Passage]:
        """More passages, in their order. The surer the best match is, the more of `most` tokens they take."""
        passages, matches, reading = query.index.words.passages, query.matches(), query.reading
        strong = [match for match in matches if match.score >= tuning.FAINT_MATCH * matches[0].score]
        # Finding what is in view is slow, so it is asked of as few passages as can be.
        likely = sorted((match for match in strong if match.sureness > reading.least), key=lambda one: -one.sureness)
        sureness = next((match.sureness for match in likely if self._unseen(passages[match.number])), None)
        if sureness is None:
            return []
        beyond_doubt = (sureness - max(reading.least, tuning.UNSURE)) / (tuning.SURE - tuning.UNSURE)
        limit = min(most, int(tuning.RECALLED * beyond_doubt))
        for_dialogue = min(most, max(limit, int(tuning.ASKED * query.asks * sureness / tuning.SURE)))

        offers, numbers = self._offers(query, strong, limit, for_dialogue)
        packing, start, earlier = self._packing, self.spent, set(self._packing.chosen)
        # The best match takes what it needs, or a weak sign would only ever bring back scraps.
        packing.add(nlargest(1, offers, key=lambda item: item.worth), most)
        packing.add(offers, start + limit - self.spent)
        packing.add((item for item in offers if offers[item].is_dialogue), start + for_dialogue - self.spent)
        return [
            passages[number] for number in sorted(map(numbers.__getitem__, numbers.keys() & packing.chosen - earlier))
        ]

    def _offers(
        self, query: TurnQuery, matches: list[PassageMatch], limit: int, for_dialogue: int
    ) -> tuple[dict[Item, Passage], dict[Item, int]]:
        """An item for each way to show a match, with its passage, and the passage's number for each item needed."""
        passages, bundles = query.index.words.passages, _Bundles(query, matches)

        def is_useful(match: PassageMatch) -> bool:
            passage = passages[match.number]
            if query.reading.asks and passage.speaker == "user":  # Its answer may be out of view.
                return True
            return (passage.is_dialogue or limit > 0) and self._unseen(passage) > 0

        offers: dict[Item, Passage] = {}
        numbers: dict[Item, int] = {}
        useful = tee(_without_repeats(filter(is_useful, matches), passages))
        # The matches have an allowance of their own, or the rest of one long text would keep the others out.
        for bundles_of, found in zip((bundles.of, bundles.more_of), useful, strict=True):
            offered = 0
            for match in found:
                for shown, needed, share in bundles_of(match.number):
                    unseen = (one for one in [shown, *needed] if self._unseen(passages[one]))
                    needs = {self._item_of(passages[one]): one for one in unseen}
                    offered += sum(item.cost for item in needs.keys() - numbers.keys())
                    numbers = needs | numbers
                    worth = (share * match.score * self._unseen(passages[shown])) ** tuning.SHARPNESS
                    offers[Item(0, worth, needs=list(needs))] = passages[match.number]
                if offered > _OFFERED * max(for_dialogue, tuning.RECALLED):
                    break
        return offers, numbers

    def _unseen(self, passage: Passage) -> float:
        """From 0 to 1: how much a passage would add."""
        share = self._in_view.share(passage)
        return 0 if share == 1 or self._changes.is_replaced(passage) else 1 - share

    def _item_of(self, passage: Passage) -> Item:
        """A passage may come with several matches, so it is an item of its own, which theirs need."""
        key: tuple[object, ...] = passage.speaker + passage.call, passage.author, passage.text
        if len(passage.text) <= tuning.SMALLEST_EXCERPT:  # The same "yes" says something else in each place.
            key += (passage,)
        if key not in self._shown:
            lines = [self._lines.setdefault(line, Item(self._count(line) + 1)) for line in self._text.around(passage)]
            self._shown[key] = Item(self._count(self._text.own(passage)) + 2, needs=lines)
        return self._shown[key]


def _without_repeats(matches: Iterable[PassageMatch], passages: list[Passage]) -> Iterator[PassageMatch]:
    """Some matches, but for those whose lines an earlier one has, as when a file was written and then read."""
    earlier: list[set[str]] = []
    for match in matches:
        passage = passages[match.number]
        lines = set(map(str.strip, passage.text.split("\n")))
        if passage.speaker == "call":  # A write's path is a line of its arguments.
            lines = {line for line in lines if line not in passage.call}
        if not any(map((lines - {""}).issubset, earlier)):
            earlier.append(lines)
            yield match


class _Bundles:
    """What must come with each passage. Passages are known here by their numbers."""

    def __init__(self, query: TurnQuery, matches: list[PassageMatch]) -> None:
        self._query, self._index, self._passages = query, query.index, query.index.words.passages
        self._outputs: defaultdict[str, list[int]] = defaultdict(list)
        """The matches among each call's output, the best first."""
        for match in matches:
            if self._passages[match.number].speaker == "output":
                self._outputs[self._passages[match.number].call].append(match.number)
        self._needed: dict[int, list[int]] = {}

    def of(self, number: int) -> Iterator[tuple[int, list[int], float]]:
        """Each way to show a match: its passage, those that must come too, and its share of the match's worth.

        The agent's answer is often long, so a question can lack it.
        """
        together, answer = [number, *self._question_before(number)], self._answer_to(number)
        if self._passages[number].speaker == "user" and answer:
            yield number, self._with_changes(together), 1
        self._needed[number] = self._with_changes(together + answer)
        yield number, self._needed[number], 1

    def more_of(self, number: int) -> Iterator[tuple[int, list[int], float]]:
        """The same for what else a match speaks for, if it has been offered: the rest of its text, and its reply."""
        passage, needed = self._passages[number], self._needed.get(number)
        if needed is None:
            return
        if passage.is_dialogue:
            yield from ((other, needed, tuning.LESSER) for other in self._rest_of(number))
        for reply in self._reply_to(number) if passage.speaker == "user" and self._query.reading.asks else ():
            replies = self._with_changes([reply])[1:]
            yield from ((other, needed + replies, tuning.LESSER**2) for other in [reply, *self._rest_of(reply)])

    def _rest_of(self, number: int) -> Iterator[int]:
        """The other passages of a passage's text."""
        passage = self._passages[number]
        for direction in (range(number - 1, -1, -1), range(number + 1, self._index.length)):
            for other in islice(direction, tuning.MOST_TRACKED):
                if self._passages[other].whole is not passage.whole or self._passages[other].at != passage.at:
                    break
                yield other

    def _with_changes(self, numbers: list[int]) -> list[int]:
        later: list[int] = []
        for number in numbers:
            passage = self._passages[number]
            if passage.is_dialogue:
                later += self._short_replies(number)
            else:
                later += self._later_results(number)
            if passage.is_dialogue or passage.is_record:
                later += self._later_words(number)
        return list(dict.fromkeys([*numbers, *later]))

    def _short_replies(self, number: int) -> list[int]:
        """The user's next turns, while they are short. Such a turn may take a passage back without any of its words."""
        passages, at = self._passages, self._passages[number].at
        turns = (
            other for other in self._after(number) if passages[other].speaker == "user" and passages[other].at > at
        )
        short = takewhile(lambda other: is_short_reply(passages[other].whole), islice(turns, REPLIES))
        return [other for other in short if not rules.only_goes_on(passages[other].text)]

    def _question_before(self, number: int) -> list[int]:
        """What a short answer leans on."""
        passage = self._passages[number]
        if passage.is_dialogue and number and rules.length_in_words(passage.whole) <= tuning.SHORT_REPLY:
            before = self._passages[number - 1]
            if before.is_dialogue and before.speaker != passage.speaker and before.conversation == passage.conversation:
                return [number - 1]
        return []

    def _answer_to(self, number: int) -> list[int]:
        """A call's result, or the reply to a question."""
        asking = self._passages[number]
        if asking.speaker == "call":
            return list(islice((other for other in self._after(number) if self._is_output_of(other, asking)), 1))
        # The question must be in the words that matched, and not only "And you?" at the end.
        if not asking.is_dialogue or terms(" ".join(questions_in(asking.text))).isdisjoint(self._query.weights):
            return []
        return self._reply_to(number)

    def _reply_to(self, number: int) -> list[int]:
        """The user's next words or, for the user's own, the opening of the agent's last words before those."""
        is_users = self._passages[number].speaker == "user"
        reply: list[int] = []
        for other in self._after(number):
            passage = self._passages[other]
            if passage.speaker == "user" and not is_users:
                return [other]
            if passage.speaker == "user" and reply:
                break
            if passage.speaker == "agent" and is_users and passage.start == 0:
                reply = [other]
        return reply

    def _after(self, number: int) -> Iterator[int]:
        """The passages that soon follow one, in its conversation."""
        conversation = self._passages[number].conversation
        near = range(number + 1, min(self._index.length, number + _ANSWER_WITHIN))
        if conversation is None:  # An index has either this conversation's passages, or those of others.
            return iter(near)
        return (other for other in near if self._passages[other].conversation == conversation)

    def _is_output_of(self, number: int, call: Passage) -> bool:
        passage = self._passages[number]
        return passage.call == call.call and passage.speaker == "output"

    def _later_results(self, number: int) -> list[int]:
        """Of the same call, the one that matches best and the last. For a record, also the last call on its id."""
        passage, index = self._passages[number], self._index
        found = [other for other in self._outputs[passage.call] if self._passages[other].at > passage.at][:1]

        # These need not have any of the turn's words. Part of a long one would say nothing, so they must be whole.
        if rarest := min(sorted(terms(passage.call)), key=index.count, default=None):
            found += [other for other in self._whole_results(rarest, passage) if self._is_output_of(other, passage)][:1]
        if passage.is_record:
            ids = [term for term in passage.terms() if is_name(term) and index.count(term) <= tuning.SUBJECT_HOLDERS]
            later = ((id, other) for id in ids for other in self._whole_results(id, passage))
            found += sorted(other for id, other in later if id in terms(self._passages[other].call))[-1:]
        return found

    def _whole_results(self, term: str, after: Passage) -> Iterator[int]:
        """The later results that have a term and are one passage long, the newest first."""
        for number in reversed(self._index.holders(term)):
            other = self._passages[number]
            if other.at > after.at and other.speaker == "output" and other.is_whole:
                yield number

    def _later_words(self, number: int) -> list[int]:
        """Later words, of its speaker or the user, that share a passage's rare ones: the likest, and the last."""
        passage, index = self._passages[number], self._index
        own = sorted(passage.terms())
        shared: defaultdict[int, float] = defaultdict(float)
        for term in own:
            if 1 < index.count(term) <= tuning.SUBJECT_HOLDERS:
                for other in index.holders(term):
                    later = self._passages[other]
                    if later.at > passage.at and later.is_dialogue and later.speaker in (passage.speaker, "user"):
                        shared[other] += index.rarity(term)
        if not shared:
            return []
        # A long statement shares little of itself with its correction, so the shorter of the two is the measure.
        total, sizes = sum(map(index.rarity, own)), index.words.sizes
        alike = [other for other in shared if shared[other] >= tuning.SUBJECT_OF_CHANGE * min(total, sizes[other])]
        alike.sort(reverse=True)
        return [max(alike, key=shared.__getitem__), alike[0]] if alike else []
