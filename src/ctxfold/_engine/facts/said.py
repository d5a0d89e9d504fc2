"""One thing that was said, and what can be told from its words alone. Each is worked out once."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..._core.history import Spot
from ..._meaning import rules
from ..._text.prose import Fragment, pieces_of, urls_in
from ..._text.words import stems

_TIME = re.compile(
    r"\d{1,4}[-/:.年月]\d{1,2}[\w:.+/-]*"
    r"|\b\d{1,2}(?:st|nd|rd|th|am|pm)\b|\b(?:day|week) \d+|\b(?:19|20)\d\d\b|\b[ap]m\b"
    r"|\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.? \d{1,2}\b"
)
_STEP = re.compile(r"(?mi)^[#* ]{0,6}(?:(?:step|phase) )?\d{1,2}[.):、]")
_LOOKED_AT = 4000  # Characters. A paste is known well enough by its start.


@dataclass(frozen=True, eq=False)
class UserWords:
    """Something that the user typed."""

    at: int
    text: str
    way: Literal["message", "answering", "refusing"] = "message"
    """How it came: as a message, or in the result of a call."""
    media: tuple[Spot, ...] = ()
    """The images and documents that came with the words."""
    tag: str = ""
    """If the words are a block in a tag that no harness is known to use, its name."""
    was_cut: bool = False
    """It was read back from a checkpoint that had shortened it."""

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(stems(self.text[:_LOOKED_AT]))

    @cached_property
    def length(self) -> int:
        """In words."""
        return rules.length_in_words(self.text)

    @cached_property
    def timeless(self) -> str:
        """Its text without dates and times, which is the same for every beat of a scheduled prompt."""
        return _TIME.sub("", self.text.lower())

    @cached_property
    def outline(self) -> tuple[str, ...]:
        """Its words without any that have a digit, which are the same in turns made from one template."""
        return tuple(stem for stem in stems(self.timeless[:_LOOKED_AT]) if stem.isalpha())

    @cached_property
    def states_rule(self) -> bool:
        return rules.states_rule(self.text)

    @cached_property
    def retracts(self) -> bool:
        return rules.retracts(self.text)

    @cached_property
    def tells_of_change(self) -> bool:
        return self.retracts or rules.tells_of_change(self.text)

    @cached_property
    def agrees(self) -> bool:
        return rules.agrees(self.text)


SpeechKind = Literal["answer", "remark", "question", "attempt", "approved_plan", "plan_answer", "report"]


@dataclass(frozen=True, eq=False)
class Speech:
    """Something that the agent or one of its sub-agents said. An answer ends a turn, and a remark goes with calls."""

    at: int
    text: str
    kind: SpeechKind

    @cached_property
    def pieces(self) -> list[Fragment]:
        return pieces_of(self.text)

    @cached_property
    def stems(self) -> list[frozenset[str]]:
        """Those of each piece."""
        return [frozenset(stems(self.text[piece.start : piece.end][:_LOOKED_AT])) for piece in self.pieces]

    @cached_property
    def all_stems(self) -> frozenset[str]:
        return frozenset().union(*self.stems)

    @cached_property
    def urls(self) -> list[str]:
        return urls_in(self.text)

    @cached_property
    def asks(self) -> bool:
        """Whether it ends in a question, or nearly."""
        return any(mark in self.text[-200:] for mark in "?？")

    @cached_property
    def is_marked_as_plan(self) -> bool:
        return self.kind in ("approved_plan", "plan_answer") or "<proposed_plan>" in self.text

    @cached_property
    def has_steps(self) -> bool:
        """Whether it has a numbered list, as a plan does."""
        return len(_STEP.findall(self.text)) >= 3
