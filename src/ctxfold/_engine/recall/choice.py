"""Choosing the passages that come back, each with those that it would mislead without."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from ..._meaning import rules
from ..._text.prose import pieces_of
from ..._text.words import terms
from .. import tuning
from .in_view import InView
from .matching import PassageMatch, TurnQuery, is_name
from .passages import Passage


def choose(query: TurnQuery, in_view: InView, cost: Callable[[Passage], int], most: int) -> list[Passage]:
    """The passages in their order. The surer the best match, the more of `most` tokens they may take."""
    passages, matches = query.index.words.passages, query.matches()
    strong = [match for match in matches if match.score >= tuning.FAINT_MATCH * matches[0].score]
    # Most turns recall nothing, and finding what is in view is the slow part, so the sure matches are tried first.
    sure = (match for match in strong if match.sureness >= tuning.UNSURE)
    sureness = max((match.sureness for match in sure if _adds_something(match, passages, in_view)), default=None)
    if sureness is None:
        return []
    unseen = [match for match in strong if _adds_something(match, passages, in_view)]
    spare = int(most * min(1, sureness / tuning.SURE) ** tuning.GROWTH)
    unseen.sort(key=lambda match: -match.score * (1 - tuning.PARTLY_SEEN * in_view.share(passages[match.number])))

    chosen: set[int] = set()
    texts: set[str] = set()
    too_large, bundles = 0, _Bundles(query, strong)
    for number, *_ in unseen:
        if number in chosen or passages[number].text in texts:
            continue
        bundle = [other for other in bundles.of(number) if other not in chosen and in_view.share(passages[other]) < 1]
        size = sum(cost(passages[other]) for other in bundle)
        # The best match takes what it needs, or a weak sign would only ever bring back scraps.
        if size <= spare or (number == unseen[0].number and size <= most):
            chosen.update(bundle)
            texts.update(passages[other].text for other in bundle)
            spare -= size
            continue
        too_large += 1
        if too_large > tuning.BUNDLES_TOO_LARGE:
            break
    return [passages[number] for number in sorted(chosen)]


def _adds_something(match: PassageMatch, passages: list[Passage], in_view: InView) -> bool:
    """One that only stood near something that is in view adds nothing, unless it is the answer to that."""
    passage = passages[match.number]
    if in_view.share(passage) >= 1:
        return False
    if not match.lenders or any(in_view.share(passages[lender]) < 1 for lender in match.lenders):
        return True
    before = passages[match.number - 1]
    return match.number - 1 in match.lenders and (before.speaker == "user" or rules.asks(before.text))


class _Bundles:
    """Passages are known here by their numbers."""

    def __init__(self, query: TurnQuery, matches: list[PassageMatch]) -> None:
        self._query, self._matches = query, matches
        self._index, self._passages = query.index, query.index.words.passages

    def of(self, number: int) -> list[int]:
        """A passage, with those that must come with it."""
        together = [number, *self._companions(number)]
        later: list[int] = []
        for one in together:
            passage = self._passages[one]
            if not passage.is_dialogue:
                later += self._later_results(one)
            if passage.is_dialogue or passage.is_record:
                later += self._later_words(one)
        return list(dict.fromkeys([*together, *later]))

    def _companions(self, number: int) -> Iterator[int]:
        """A call's result, a question's answer, and the question that a short answer leans on."""
        passage = self._passages[number]
        near = range(number + 1, min(self._index.length, number + tuning.ANSWER_WITHIN))
        following = (other for other in near if self._passages[other].conversation == passage.conversation)
        if passage.speaker == "call":
            yield from [other for other in following if self._is_output_of(other, passage)][:1]
        elif passage.is_dialogue and self._asks_about_it(passage):
            yield from self._answer_to(passage, following)
        if passage.is_dialogue and number and rules.length_in_words(passage.whole) <= tuning.SHORT_REPLY:
            before = self._passages[number - 1]
            if before.is_dialogue and before.speaker != passage.speaker and before.conversation == passage.conversation:
                yield number - 1

    def _is_output_of(self, number: int, call: Passage) -> bool:
        return self._passages[number].speaker == "output" and self._passages[number].call == call.call

    def _asks_about_it(self, passage: Passage) -> bool:
        """Whether it asks something in the words that matched, and not only "And you?" at its end."""
        text = passage.text
        sentences = (text[piece.start : piece.end] for piece in pieces_of(text))
        questions = [sentence for sentence in sentences if rules.asks(sentence)]
        asked = self._query.weights.keys() & terms(" ".join(questions))
        return any(self._query.weights[term] >= tuning.TELLING_WORD for term in asked)

    def _answer_to(self, question: Passage, following: Iterable[int]) -> list[int]:
        """The user's next words, or the opening of the agent's last ones before the user speaks again."""
        answer: list[int] = []
        for number in following:
            passage = self._passages[number]
            if passage.speaker == "user" and question.speaker != "user":
                return [number]
            if passage.speaker == "user" and answer:
                break
            if passage.speaker == "agent" and question.speaker == "user" and passage.start == 0:
                answer = [number]
        return answer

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
        for number in reversed(self._index.holders(term, tuning.HOLDERS_SEARCHED)):
            other = self._passages[number]
            if other.at > after.at and other.speaker == "output" and other.end - other.start == len(other.whole):
                yield number

    def _later_words(self, number: int) -> list[int]:
        """Those that share its rare ones, and may have changed it."""
        passage, index = self._passages[number], self._index
        own = {term: index.rarity(term) for term in sorted(passage.terms())}
        total = sum(own.values())
        shared: defaultdict[int, float] = defaultdict(float)
        on_subject: set[int] = set()
        for term, rarity in own.items():
            if index.count(term) <= tuning.SUBJECT_HOLDERS:
                holders = index.holders(term, tuning.SUBJECT_HOLDERS)
                for other in holders:
                    shared[other] += rarity / total
                if term in self._query.weights:
                    on_subject.update(holders)
        # A long statement shares little of itself with its correction, but the turn names what both are about.
        for other in on_subject:
            if rules.may_correct(self._passages[other].text):
                shared[other] = max(shared[other], tuning.SUBJECT_OF_CHANGE)
        changing = [other for other in shared if self._may_change(passage, other, shared[other])]
        return sorted(changing)[-tuning.LATER_ONES :]

    def _may_change(self, passage: Passage, number: int, overlap: float) -> bool:
        other = self._passages[number]
        if other.at <= passage.at or not other.is_dialogue or other.speaker not in (passage.speaker, "user"):
            return False
        if overlap < tuning.SUBJECT_OF_CHANGE:
            return False
        if passage.is_dialogue and (overlap >= tuning.SAME_SUBJECT or rules.states_rule(passage.text)):
            return True
        return rules.may_correct(other.text)
