"""The text that holds recalled passages. They are labelled and quoted as in a checkpoint."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..._core import markers
from ..._core.history import History, Kind, Spot
from ..._text.passages import header
from ..._text.prose import CUT
from ..._text.quoting import quote
from ..wording import Wording
from .passages import Passage


class RecalledText:
    """That for the turn at one place of a history."""

    def __init__(self, history: History, at: int, wording: Wording) -> None:
        self._history, self._at, self._wording = history, at, wording

    def write(self, passages: Sequence[Passage]) -> str:
        """Passages of one text share a label, and those of one turn share the line that says when it was."""
        lines = [self._wording["recalled"]]
        for (when, _), of_turn in groupby(passages, key=lambda passage: (self._when(passage), passage.conversation)):
            lines.append(when)
            lines += (self._entry(list(of_text)) for _, of_text in groupby(of_turn, key=_text_of))
        return "\n".join(lines)

    def frame(self) -> str:
        """What stands around the passages, for its size."""
        return markers.enclose("recalled", self._history.messages[self._at].ref(0), self.write([]))

    def alone(self, passage: Passage) -> str:
        """The most that a passage adds, which is when it shares no line with another."""
        return f"{self._when(passage)}\n{self._entry([passage])}"

    def _entry(self, passages: Sequence[Passage]) -> str:
        """Some passages of one text, under their label."""
        first = passages[0]
        if first.origin:
            ref = first.origin.ref
        else:
            at, slot, _ = self.source(first)
            ref = self._history.messages[at].ref(slot)
        label = self._wording[f"recalled_{first.speaker}"].format(ref=ref, call=first.call)
        return label + quote("".join(_with_cuts(passages)).strip())

    def source(self, passage: Passage) -> Spot:
        """The part that a passage is from. Its text may have been redacted or unwrapped, so a match may be lacking."""
        if passage.source:
            return passage.source
        spots = self._history.spots(passage.at, self._history.step_at(passage.at).end)
        with_text = [spot for spot in spots if spot.part.text and spot.part.kind is not Kind.THINKING]
        return next((spot for spot in with_text if passage.whole[:30] in spot.part.text), with_text[0])

    def _when(self, passage: Passage) -> str:
        if passage.origin:
            return self._wording["other_conversation"].format(date=passage.origin.date)
        turns = self._history.typed
        count = bisect_left(turns, self._at) - bisect_right(turns, passage.at) + 1
        if count == 1:
            return self._wording["one_turn_ago"]
        return self._wording["turns_ago"].format(count=count)


def _text_of(passage: Passage) -> tuple[int, str, str]:
    return passage.at, passage.call, passage.whole


def _with_cuts(passages: Sequence[Passage]) -> Iterator[str]:
    """The passages of one text, with a mark wherever some of it is left out. Rows come under their table's head."""
    first, whole, shown = passages[0], passages[0].whole, 0
    row = first.start, whole.find("\n", first.start) + 1
    if not first.is_dialogue and row[1] and (columns := header(whole, row)):
        shown = columns[1]
        yield whole[:shown]
    for passage in passages:
        if passage.start > shown:
            yield f"{CUT}\n"
        yield whole[max(shown, passage.start) : passage.end]
        shown = max(shown, passage.end)
    if shown < len(whole):
        yield CUT
