"""The text that holds recalled passages. They are labelled and quoted as in a checkpoint."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..._core import markers
from ..._core.cache import cached_property
from ..._core.history import Spot
from ..._meaning.speakers import tag_around
from ..._text.passages import header
from ..._text.prose import CUT
from ..._text.quoting import quote
from ..dates import date_line
from ..facts import Facts
from ..wording import Wording, named
from .changes import Changes
from .passages import Passage


class RecalledText:
    """The text for the turn at one place of a history."""

    def __init__(self, facts: Facts, at: int, wording: Wording, changes: Changes) -> None:
        self._facts, self._history, self._at, self._wording = facts, facts.history, at, wording
        self._changes = changes

    def write(self, passages: Sequence[Passage]) -> str:
        """Passages of one text share a label, and those of one turn or one day the line that says when it was."""
        lines, has_dated = [self._wording["recalled"]], False
        for date, group in groupby(passages, key=self._date):
            of_day = list(group)
            if date or has_dated:
                lines.append(date or self._date(of_day[0], follows_a_date=True) or self._wording["date_unknown"])
            has_dated = bool(date)
            for (when, _), of_turn in groupby(of_day, key=lambda passage: (self._when(passage), passage.conversation)):
                lines.append(when)
                lines += (self._entry(list(of_text)) for _, of_text in groupby(of_turn, key=_text_of))
        return "\n".join(lines)

    def frame(self) -> str:
        """What stands around the passages, for its size."""
        return markers.enclose("recalled", self._history.messages[self._at].ref(0), self.write([]))

    def own(self, passage: Passage) -> str:
        """What a passage adds that it shares with no other."""
        return self._entry([passage]) if passage.is_whole else passage.text

    def around(self, passage: Passage) -> list[str]:
        """The lines that a passage comes with, and that it may share with others."""
        lines = [self._date(passage), self._when(passage)]
        if not passage.is_whole:
            lines += [self._label(passage) + quote(CUT) + _header_of(passage), *self._changes_since([passage])]
        return list(filter(None, lines))

    def _entry(self, passages: Sequence[Passage]) -> str:
        """Some passages of one text, under their label."""
        entry = self._label(passages[0]) + quote("".join(_with_cuts(passages)).strip())
        return "\n".join([entry, *self._changes_since(passages)])

    def _label(self, passage: Passage) -> str:
        wording = self._wording
        if self._is_set_apart(passage):
            return wording["recalled_block"].format(ref=self._ref(passage))
        # A ref would add nothing to the whole of a plain statement.
        is_plain = passage.is_whole and not (passage.origin or passage.author or passage.is_inherited)
        if is_plain and passage.speaker == "user":
            return wording["label"].format(speaker=wording["user"])
        if is_plain and passage.speaker == "agent":
            return wording["answer"]
        ref = self._ref(passage)
        if passage.author:
            speaker = named(wording, "user" if passage.speaker == "user" else "assistant", passage.author)
            return wording["recalled_named"].format(speaker=speaker, ref=ref)
        key = "inherited" if passage.is_inherited else passage.speaker
        return wording[f"recalled_{key}"].format(ref=ref, call=passage.call)

    def _ref(self, passage: Passage) -> str:
        if passage.origin:
            return passage.origin.ref
        at, slot, _ = self.source(passage)
        return self._history.messages[at].ref(slot)

    def _is_set_apart(self, passage: Passage) -> bool:
        """Whether a passage is of a block that a harness may have added. Only its own conversation could tell more."""
        if passage.speaker != "user" or not tag_around(passage.whole):
            return False
        return bool(passage.origin) or (passage.at, passage.whole) in self._set_apart

    @cached_property
    def _set_apart(self) -> set[tuple[int, str]]:
        return {(words.at, words.text) for words in self._facts.dialogue.set_apart}

    def _changes_since(self, passages: Sequence[Passage]) -> Iterator[str]:
        wording = self._wording
        changes = dict.fromkeys(change for passage in passages for change in self._changes.since(passage))
        for call, edit in sorted(changes, key=lambda change: change.edit is None):
            if edit:
                yield f"{wording['edited_from']}{quote(edit.old)}\n{wording['edited_to']}{quote(edit.new)}"
            else:
                yield wording["changed_since"].format(call=call)
        if retry := self._changes.retry_of(passages[0]):
            yield wording["tried_since"].format(call=retry.brief)

    def _date(self, passage: Passage, follows_a_date: bool = False) -> str:
        date = None if passage.origin else self._facts.dates.of(passage.at, follows_a_date)
        return date_line(date, self._wording) if date else ""

    def source(self, passage: Passage) -> Spot:
        """The part that a passage is from. Its text may have been redacted or unwrapped, so a match may be lacking."""
        if passage.source:
            return passage.source
        step = self._history.step_at(passage.at)
        # A question or a plan has the place of its result, which need not repeat the call's words.
        spots = [*self._history.spots(passage.at, step.end), *self._history.spots(step.start, passage.at)]
        with_text = [spot for spot in spots if spot.part.text and spot.part.kind != "thinking"]
        return next((spot for spot in with_text if passage.whole[:30] in spot.part.text), with_text[0])

    def _when(self, passage: Passage) -> str:
        if passage.origin:
            return self._wording["other_conversation"].format(date=passage.origin.date)
        turns = self._history.typed
        count = bisect_left(turns, self._at) - bisect_right(turns, passage.at) + 1
        if count == 1:
            return self._wording["one_turn_ago"]
        return self._wording["turns_ago"].format(count=count)


def _text_of(passage: Passage) -> tuple[int, str, str, str]:
    return passage.at, passage.call, passage.author, passage.whole


def _header_of(passage: Passage) -> str:
    """The line that names the columns, if a passage opens with a table's row."""
    row = passage.start, passage.whole.find("\n", passage.start) + 1
    columns = header(passage.whole, row) if row[1] and not passage.is_dialogue else None
    return passage.whole[: columns[1]] if columns else ""


def _with_cuts(passages: Sequence[Passage]) -> Iterator[str]:
    """The passages of one text, with a mark wherever some of it is left out. Rows come under their table's head."""
    whole, head = passages[0].whole, _header_of(passages[0])
    shown = len(head)
    yield head
    for passage in passages:
        if passage.start > shown:
            yield f"{CUT}\n"
        yield whole[max(shown, passage.start) : passage.end]
        shown = max(shown, passage.end)
    if shown < len(whole):
        yield CUT
