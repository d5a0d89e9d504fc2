"""What can be recalled of a step. It comes from the step's facts, so it is redacted, and its speaker is known."""

import re
from collections.abc import Iterator
from math import sqrt
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ..._core.history import Spot
from ..._meaning.actions import Action
from ..._meaning.results import files_shown
from ..._meaning.rules import length_in_words
from ..._text.escapes import unescaped
from ..._text.passages import LONGEST_CHUNK, chunks
from ..._text.prose import pieces_of
from ..._text.words import terms
from .. import tuning
from ..facts.said import UserWords
from ..facts.step import StepFacts

PassageSpeaker = Literal["user", "agent", "report", "call", "output", "note"]

_QUESTION_MARK = re.compile(r"\?(?!\w)|[？؟]")  # In a URL, a word follows it.
_FILE = re.compile(r"(?<![\w./:-])[\w./-]*\w\.[A-Za-z]\w*")
_OPENING = re.compile(r"(?m)^[^\s:]{1,400}(?=:)")
REPLIES = 2
"""How many short turns in a row may still be about what came before them."""
_LONGEST_INDEXED = 2_000_000  # Characters of one text.


class OtherConversation(NamedTuple):
    """Where and when a step of another conversation was stored."""

    conversation: str
    ref: str
    date: str


class Passage(Struct, frozen=True, eq=False, gc=False):
    """A chunk of one text."""

    at: int
    speaker: PassageSpeaker
    whole: str
    start: int
    end: int
    call: str = ""
    """For a call's arguments or its output: the call on one line."""
    source: Spot | None = None
    """The part that it is from, where that is known at once."""
    path: str = ""
    """The file whose text it is, as that was read or written."""
    key: tuple[int, ...] = ()
    """That of its call, if it may have the text of some files."""
    author: str = ""
    """The name that its message had."""
    is_inherited: bool = False
    """Whether the agent of an earlier session said it, as a brief tells."""
    origin: OtherConversation | None = None
    """For one of another conversation. Its `at` then only says which passages are earlier."""

    @property
    def text(self) -> str:
        return self.whole[self.start : self.end].strip()

    @property
    def is_whole(self) -> bool:
        return self.end - self.start == len(self.whole)

    @property
    def is_dialogue(self) -> bool:
        return not self.call

    @property
    def is_record(self) -> bool:
        """Whether it is a tool's answer in JSON, or some of one."""
        return self.speaker == "output" and self.whole.startswith(("{", "[{", "[\n"))

    @property
    def weight(self) -> float:
        """How much a match counts. A long turn or answer touches on many things in passing."""
        return sqrt((self.end - self.start) / len(self.whole)) if self.speaker in ("user", "agent") else 1

    @property
    def is_listing(self) -> bool:
        """Whether it is output that only names things, one on each line."""
        lines = self.text.split("\n")
        return (
            self.speaker == "output"
            and not self.path
            and len(lines) > 1
            and all(" " not in line.strip() for line in lines)
        )

    @property
    def files(self) -> list[str]:
        """The paths whose text it may be: those that its call names, and those that open its lines, as in a search."""
        if self.path or not self.key or self.is_listing:
            return [self.path] if self.path else []
        return list(dict.fromkeys(_FILE.findall(" ".join([self.call, *_OPENING.findall(self.text)]))))

    @property
    def conversation(self) -> str | None:
        """The other conversation that it is from. Passages of two are never question and answer, or neighbours."""
        return self.origin.conversation if self.origin else None

    @property
    def is_embedded(self) -> bool:
        """Logs and files would take an embedder ten times as long as all the rest, and are found by their names."""
        return self.is_dialogue or len(self.whole) <= LONGEST_CHUNK

    def terms(self) -> set[str]:
        """The words by which it is found."""
        return terms(f"{self.call}\n{self.whole[self.start : self.end]}")


def questions_in(text: str) -> list[str]:
    """The sentences that have a question mark."""
    if not _QUESTION_MARK.search(text):
        return []
    sentences = (text[piece.start : piece.end].strip() for piece in pieces_of(text) if piece.shape != "code")
    return list(filter(_QUESTION_MARK.search, sentences))


def is_short_reply(text: str) -> bool:
    """Whether a turn is too short to have a subject of its own, and so is about what came just before it."""
    return length_in_words(text) <= tuning.ASIDE // 2


def passages_of(step: StepFacts) -> list[Passage]:
    """Those of one step, in order."""
    found: list[Passage] = []
    for said in step.recorded_words:
        speaker: PassageSpeaker = "agent"
        if isinstance(said, UserWords):
            speaker = "user"
        elif said.kind == "report":
            speaker = "report"
        is_inherited = not isinstance(said, UserWords) and said.is_inherited
        passages = _cut(said.at, speaker, said.text)
        if said.author or is_inherited:
            passages = (replace(passage, author=said.author, is_inherited=is_inherited) for passage in passages)
        found += passages
    for action in step.recorded_actions:
        found += _of_action(action)
    return sorted(found, key=lambda passage: passage.at)


def _of_action(action: Action) -> Iterator[Passage]:
    call, result = action.pair
    if action.kind in ("ask", "agent", "plan") or action.refusal is not None:  # The dialogue or the plan has those.
        return
    path = action.path if action.kind in ("read", "write") else ""
    is_native = call.slot >= 0  # Otherwise the reply has it.
    prints = action.kind == "run" and (action.only_looks or files_shown(action))
    prints = prints or (action.kind == "search" and "pattern" in action.arguments)  # Not a search of the web.
    of_call, of_output = (action.key if path or has_text else () for has_text in (action.changed_files, prints))
    if is_native and not terms(action.argument_text[:LONGEST_CHUNK]) <= terms(action.brief):
        yield from _cut(call.at, "call", action.argument_text, action.brief, call, path, of_call)
    # A write's confirmation only repeats the path, and would match whenever the file does.
    if result and not (is_native and action.kind == "write" and action.path and action.worked):
        yield from _cut(result.at, "output", _readable(action), action.brief, result, path, of_output)


def _readable(action: Action) -> str:
    """A result's text. JSON is redacted again once its escapes are read, since they may have hidden a credential."""
    output = action.readable.text
    if "\\u" in output and output.startswith(("{", "[")):
        return action.redacted(unescaped(output))
    return output


def _cut(
    at: int,
    speaker: PassageSpeaker,
    text: str,
    call: str = "",
    source: Spot | None = None,
    path: str = "",
    key: tuple[int, ...] = (),
) -> Iterator[Passage]:
    text = text[:_LONGEST_INDEXED]
    ranges = ((start, end) for start, end in chunks(text) if text[start:end].strip())
    return (Passage(at, speaker, text, start, end, call, source, path, key) for start, end in ranges)
