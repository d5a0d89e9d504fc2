"""What the user or the agent said, and what can be told from its words alone, each worked out once."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from ..._core.cache import cached_property
from ..._core.history import Spot
from ..._meaning import rules
from ..._text.prose import Fragment, pieces_of, urls_in
from ..._text.words import stems
from .. import tuning

_STEP = re.compile(r"(?mi)^[#* ]{0,6}(?:(?:step|phase) )?\d{1,2}[.):、]")
_LOOKED_AT = 4000  # Characters. A paste is known well enough by its start.


@dataclass(frozen=True, eq=False)
class _SaidText:
    at: int
    text: str
    author: str = field(default="", kw_only=True)
    """The name that its message had, where several people or agents take part."""

    @cached_property
    def pieces(self) -> list[Fragment]:
        return pieces_of(self.text)

    @cached_property
    def stems(self) -> list[frozenset[str]]:
        """The stems of each piece."""
        return [frozenset(stems(self.text[piece.start : piece.end][:_LOOKED_AT])) for piece in self.pieces]

    @cached_property
    def all_stems(self) -> frozenset[str]:
        return frozenset().union(*self.stems)


@dataclass(frozen=True, eq=False)
class UserWords(_SaidText):
    """Something that the user typed."""

    way: Literal["message", "answering", "refusing"] = "message"
    """How it came: as a message, or in the result of a call."""
    media: tuple[Spot, ...] = ()
    """The images and documents that came with the words."""
    tag: str = ""
    """If the words are a block in a tag that no harness is known to use, its name."""
    was_cut: bool = False
    """The words were read back from a checkpoint that had shortened them."""

    @property
    def is_short(self) -> bool:
        """Whether it stays whole or not at all, since cutting it would save little more than the mark takes."""
        return len(self.text) <= tuning.SHORT_TEXT

    @cached_property
    def pieces(self) -> list[Fragment]:
        return pieces_of(self.text, finds_pastes=True)

    @cached_property
    def own(self) -> set[int]:
        """The pieces that the user most likely wrote themselves: a short opening, and a short last paragraph."""
        text, pieces = self.text, self.pieces
        if self.is_short:
            return set(range(len(pieces)))
        # A paste parts two paragraphs, as a blank line does.
        breaks = [
            number
            for number, (before, piece) in enumerate(pairwise(pieces), 1)
            if "code" in (before.shape, piece.shape) or text.count("\n", before.end, piece.start) > 1
        ]
        first, last = pieces[: min(breaks, default=len(pieces))], pieces[max(breaks, default=0) :]
        if first and first[-1].end > tuning.SHORT_TEXT:  # Then the opening is its first line, or its first sentence.
            line_end = text.find("\n", 0, tuning.SHORT_TEXT)
            first = [piece for piece in first if piece.end <= line_end] or first[:1]
        if last and len(text) - last[0].start > tuning.SHORT_TEXT:
            last = []
        numbers = [*range(len(first)), *range(len(pieces) - len(last), len(pieces))]
        return {number for number in numbers if pieces[number].shape != "code"}

    @cached_property
    def own_stems(self) -> frozenset[str]:
        """The stems of the user's own pieces."""
        return frozenset().union(*(self.stems[number] for number in self.own))

    @cached_property
    def length(self) -> int:
        """In words."""
        return rules.length_in_words(self.text)

    @property
    def asks(self) -> bool:
        """Whether it ends as a question."""
        return self.text.rstrip().endswith(("?", "？"))

    @cached_property
    def agrees(self) -> bool:
        return rules.agrees(self.text)


SpeechKind = Literal["answer", "remark", "question", "attempt", "approved_plan", "plan_answer", "report"]


@dataclass(frozen=True, eq=False)
class Speech(_SaidText):
    """Something that the agent or one of its sub-agents said. An answer ends a turn, and a remark goes with calls."""

    kind: SpeechKind
    is_inherited: bool = False
    """The agent of an earlier session said it, as a brief tells."""

    @property
    def is_short(self) -> bool:
        """Whether it stays whole or not at all. Of a remark, a finding can stay without the announcement after it."""
        return len(self.text) <= tuning.SHORT_TEXT and self.kind != "remark"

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
