"""What can be recalled of a step. It comes from the step's facts, so it is redacted, and its speaker is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..._core.history import Spot
from ..._meaning.actions import Action
from ..._text.escapes import unescaped
from ..._text.passages import chunks
from ..._text.words import terms
from .. import tuning
from ..facts.said import UserWords
from ..facts.step import StepFacts

Speaker = Literal["user", "agent", "report", "call", "output"]


class OtherConversation(NamedTuple):
    """Where and when a step of another conversation was stored."""

    conversation: str
    ref: str
    date: str


@dataclass(slots=True, eq=False)
class Passage:
    """A chunk of one text."""

    at: int
    speaker: Speaker
    whole: str
    start: int
    end: int
    call: str = ""
    """For a call's arguments or its output: the call on one line."""
    source: Spot | None = None
    """The part that it is from, where that is known at once."""
    origin: OtherConversation | None = None
    """For one of another conversation. Its `at` then only says which passages are earlier."""

    @property
    def text(self) -> str:
        return self.whole[self.start : self.end].strip()

    @property
    def is_dialogue(self) -> bool:
        return not self.call

    @property
    def is_record(self) -> bool:
        """Whether it is a tool's answer in JSON, or some of one."""
        return self.speaker == "output" and self.whole.startswith(("{", "[{", "[\n"))

    @property
    def conversation(self) -> str | None:
        """The other conversation that it is from. Passages of two are never question and answer, or neighbours."""
        return self.origin.conversation if self.origin else None

    @property
    def is_embedded(self) -> bool:
        """Logs and files would take an embedder ten times as long as all the rest, and are found by their names."""
        return self.is_dialogue or len(self.whole) <= tuning.LONGEST_EMBEDDED

    def terms(self) -> set[str]:
        """The words by which it is found."""
        return terms(f"{self.call}\n{self.whole[self.start : self.end]}")


def passages_of(step: StepFacts) -> list[Passage]:
    """Those of one step, in order."""
    found: list[Passage] = []
    for said in step.recorded_words:
        speaker: Speaker = "agent"
        if isinstance(said, UserWords):
            speaker = "user"
        elif said.kind == "report":
            speaker = "report"
        found += _cut(said.at, speaker, said.text)
    for action in step.recorded_actions:
        found += _of_action(action)
    return sorted(found, key=lambda passage: passage.at)


def _of_action(action: Action) -> Iterator[Passage]:
    call, result = action.pair
    if action.kind in ("ask", "agent", "plan") or action.refusal is not None:  # The dialogue or the plan has those.
        return
    is_native = call.slot >= 0  # Otherwise the reply has it.
    if is_native and len(action.argument_text) > len(action.brief) + tuning.ARGUMENTS_BEYOND_BRIEF:
        yield from _cut(call.at, "call", action.argument_text, action.brief, call)
    if result:
        yield from _cut(result.at, "output", _readable(action.readable.text), action.brief, result)


def _readable(output: str) -> str:
    if "\\u" in output and output.startswith(("{", "[")):
        return unescaped(output)
    return output


def _cut(at: int, speaker: Speaker, text: str, call: str = "", source: Spot | None = None) -> Iterator[Passage]:
    text = text[: tuning.LONGEST_INDEXED]
    return (
        Passage(at, speaker, text, start, end, call, source) for start, end in chunks(text) if text[start:end].strip()
    )
