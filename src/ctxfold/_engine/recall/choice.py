"""Choosing the passages that come back, each with those that it would mislead without."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from ..._meaning import rules
from ..._text.pack import Item, Packing
from ..._text.words import terms
from .. import tuning
from .in_view import InView
from .matching import PassageMatch, TurnQuery, is_name
from .passages import Passage, questions_in

_OFFERED = 2  # Times the limit, beyond `most`. Working out what further matches need would only take time.
_ANSWER_WITHIN = 400  # Passages after a question or a call that are searched for its answer.


def choose(query: TurnQuery, least: float, in_view: InView, cost: Callable[[Passage], int], most: int) -> list[Passage]:
    """The passages in their order. The surer the best match is than `least`, the more of `most` tokens they take."""
    passages, matches = query.index.words.passages, query.matches()
    strong = [match for match in matches if match.score >= tuning.FAINT_MATCH * matches[0].score]

    def unseen(number: int) -> float:
        return 1 - in_view.share(passages[number])

    # Finding what is in view is slow, so it is asked of as few passages as can be.
    surest_first = sorted(strong, key=lambda match: -match.sureness)
    sureness = next((one.sureness for one in surest_first if one.sureness > least and unseen(one.number)), None)
    if sureness is None:
        return []
    limit = int(most * min(1, (sureness - least) / (tuning.SURE - tuning.UNSURE)))

    # A passage may come with several matches, so it is an item of its own, which theirs need.
    shown: dict[int, Item] = {}
    items, bundles = [], _Bundles(query, strong)
    for match in _without_repeats((match for match in strong if unseen(match.number)), passages):
        for bundle in bundles.of(match.number):
            new = list(filter(unseen, bundle))
            shown |= {other: Item(cost(passages[other])) for other in new if other not in shown}
            worth = (match.score * unseen(match.number)) ** tuning.SHARPNESS
            items.append(Item(0, worth, needs=[shown[other] for other in new]))
        if sum(item.cost for item in shown.values()) > most + _OFFERED * limit:
            break
    packing = Packing()
    # The best match takes what it needs, or a weak sign would only ever bring back scraps.
    packing.add([max(items, key=lambda item: item.worth)], most)
    packing.add(items, limit - packing.spent)
    return [passages[number] for number in sorted(shown) if shown[number] in packing.chosen]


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
        self._query, self._matches = query, matches
        self._index, self._passages = query.index, query.index.words.passages

    def of(self, number: int) -> Iterator[list[int]]:
        """The ways to show a passage, the least first. The agent's answer is often long, so a question can lack it."""
        passage = self._passages[number]
        together, answer = [number, *self._question_before(number)], self._answer_to(number)
        if passage.speaker == "user" and answer:
            yield self._with_changes(together)
        yield self._with_changes(together + answer)

    def _with_changes(self, numbers: list[int]) -> list[int]:
        later: list[int] = []
        for number in numbers:
            passage = self._passages[number]
            if not passage.is_dialogue:
                later += self._later_results(number)
            if passage.is_dialogue or passage.is_record:
                later += self._later_words(number)
        return list(dict.fromkeys([*numbers, *later]))

    def _question_before(self, number: int) -> list[int]:
        """What a short answer leans on."""
        passage = self._passages[number]
        if passage.is_dialogue and number and rules.length_in_words(passage.whole) <= tuning.SHORT_REPLY:
            before = self._passages[number - 1]
            if before.is_dialogue and before.speaker != passage.speaker and before.conversation == passage.conversation:
                return [number - 1]
        return []

    def _answer_to(self, number: int) -> list[int]:
        """A call's result. For a question, the user's next words, or the opening of the agent's last before those."""
        asking = self._passages[number]
        near = range(number + 1, min(self._index.length, number + _ANSWER_WITHIN))
        following = (other for other in near if self._passages[other].conversation == asking.conversation)
        if asking.speaker == "call":
            return list(islice((other for other in following if self._is_output_of(other, asking)), 1))
        # The question must be in the words that matched, and not only "And you?" at the end.
        if not asking.is_dialogue or terms(" ".join(questions_in(asking.text))).isdisjoint(self._query.weights):
            return []
        answer: list[int] = []
        for other in following:
            passage = self._passages[other]
            if passage.speaker == "user" and asking.speaker != "user":
                return [other]
            if passage.speaker == "user" and answer:
                break
            if passage.speaker == "agent" and asking.speaker == "user" and passage.start == 0:
                answer = [other]
        return answer

    def _is_output_of(self, number: int, call: Passage) -> bool:
        return self._passages[number].speaker == "output" and self._passages[number].call == call.call

    def _later_results(self, number: int) -> list[int]:
        """Of the same call, the one that matches best and the last. For a record, also the last call on its id."""
        passage, index = self._passages[number], self._index
        again = [match.number for match in self._matches if self._is_output_of(match.number, passage)]
        found = [other for other in again if self._passages[other].at > passage.at][:1]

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
            if other.at > after.at and other.speaker == "output" and other.end - other.start == len(other.whole):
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
