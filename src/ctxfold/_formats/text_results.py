"""Results that come as the text of a user message, as agents without native calls get them.

Some open with a wrapper, such as `Observation:`. Others are text blocks headed by their tool's name, as Cline and Roo
Code write them. The name ties a result to its call, which is a native one or is written out in the reply as XML. The
other blocks of such a message are the harness's notes and the user's own words, and stay text.

Whether a message is output depends only on that message and those before it. In doubt it is the user's, because
taking it for output would lose their words.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from .._core.data import readable
from .._core.history import Kind, Message, Pair, Part, Spot
from .._meaning import agents
from .._meaning.speakers import EXPLICIT_CALL, RESULT_HEADER, WRAPPED_RESULT, WRITTEN_CALL, typed

_OPENING = re.compile(f"{RESULT_HEADER.pattern}|{agents.any_of('results', 'headless')}")
_TAG = re.compile(r"<(\w+)>")
_HOLDERS = ("args", "file")  # Roo Code nests a read's path in these tags.
_QUESTION_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")
_SENTENCE_ENDS = (".", "!", "\N{IDEOGRAPHIC FULL STOP}", "\N{FULLWIDTH EXCLAMATION MARK}")
_PLAIN_WORDS = re.compile(r"[^\W\d_]+(?:[ ,.'\N{RIGHT SINGLE QUOTATION MARK}-]+[^\W\d_]+)*+")
_NAMES_A_TOOL = re.compile(r"(?:for|from|of) \S+")
_FEWEST_LINES = 4  # With fewer, and nothing else to go by, a label opens a person's note.


def with_second_reading(message: Message) -> Message:
    """A user message that also has its reading as a tool's output, if it opens like one."""
    if _has_named_results(message):
        return replace(message, as_output=_with_named_results(message))
    if message.parts[0].kind == "text" and WRAPPED_RESULT.match(message.parts[0].text):
        return replace(message, as_output=all_as_results(message))
    return message


def all_as_results(message: Message) -> Message:
    """A user message with each of its texts read as the result of a call that a reply has written out."""
    return replace(message, role="tool", parts=tuple(map(_as_result, message.parts)), typed=False)


def _with_named_results(message: Message) -> Message:
    """A user message with the texts that are headed by a tool's name read as results."""
    parts = tuple(_named_results(message.parts))
    if all(part.kind == "result" for part in parts):
        return replace(message, role="tool", parts=parts, typed=False)
    return replace(message, parts=parts, typed=any(map(typed, parts)))


def _as_result(part: Part) -> Part:
    if part.kind == "text":
        return replace(part, kind="result", loose=True)
    return part


def _has_named_results(message: Message) -> bool:
    """Whether some text of a message opens with the header of a named result."""
    return any(part.kind == "text" and _OPENING.match(part.text) for part in message.parts)


def _named_results(parts: Sequence[Part]) -> Iterator[Part]:
    """The parts, with each text that has a header as a result, named after its tool if the header says which."""
    announced = None
    for part, following in zip(parts, [*parts[1:], None], strict=True):
        if announced is not None:
            yield replace(part, kind="result", loose=True, name=announced)
            announced = None
        elif part.kind == "text" and (opening := _OPENING.match(part.text)):
            name = next(filter(None, opening.groups()), "")
            # Earlier releases of these agents give the header a block of its own.
            is_bare = opening.end() == len(part.text) and RESULT_HEADER.match(part.text)
            if is_bare and following and following.kind == "text":
                announced = name
                yield replace(part, speaker="passing")
            else:
                yield replace(part, kind="result", loose=True, name=name)
        else:
            yield part


def is_output(
    messages: Sequence[Message], at: int, first_typed: int | None, first_call: int | None, outputs: Sequence[int]
) -> bool:
    """Whether a message that has a second reading is a tool's output. The last three are as in `History`, so far."""
    if at == 0:
        return False
    if first_typed is None:
        # Until someone has spoken, a harness is at work. Which message is the first typed one must also
        # stay the same from one release to the next, because conversation ids derive from it.
        return _may_ask_for_output(messages[at - 1])
    if _answers_named_call(messages, at, is_native=first_call is not None):
        return True
    if not WRAPPED_RESULT.match(messages[at].parts[0].text):
        return False
    if first_call is None:
        return _answers_written_call(messages, at, outputs)
    return _answers_native_call(messages, at)


def as_output(messages: Sequence[Message], at: int) -> Message:
    """The second reading of a message that opens like a wrapper, with its results tied to any native calls."""
    message = messages[at]
    if message.as_output is None:
        return message
    parts = message.as_output.parts
    if calls := _unanswered(messages, at):
        parts = _answering(parts, calls)
    return replace(message.as_output, parts=parts, as_spoken=message)


def _answering(parts: Sequence[Part], calls: Sequence[Part]) -> tuple[Part, ...]:
    """The parts, with each result in plain text given the id of one of these native calls."""
    waiting = list(calls)
    ids: dict[int, str] = {}
    slots = [slot for slot, part in enumerate(parts) if part.loose]
    # A header may use a shorter name than the call, or be absent. Those results take the remaining calls in order.
    for by_name in (True, False):
        for slot in slots:
            call = next((call for call in waiting if not by_name or call.name == parts[slot].name), None)
            if call and slot not in ids:
                ids[slot] = call.id
                waiting.remove(call)
    paired = list(parts)
    for slot in slots:
        if slot in ids:
            paired[slot] = replace(parts[slot], id=ids[slot])
        else:
            paired[slot] = replace(parts[slot], kind="text", loose=False, name="", speaker="passing")
    return tuple(paired)


def _unanswered(messages: Sequence[Message], at: int) -> list[Part]:
    """The native calls of the reply just before a message, to which that message has no native result."""
    answered = {part.id for part in messages[at].parts if part.kind == "result"}
    parts = (part for message in reversed(list(_reply_before(messages, at))) for part in message.parts)
    return [part for part in parts if part.kind == "call" and part.id not in answered]


class _Wrapped(NamedTuple):
    """The text of a user message that opens like a result."""

    wrapper: str
    remark: str | None
    """For a label that people use too, such as `Observation:`, what stands before its colon."""
    text: str

    @classmethod
    def of(cls, message: Message) -> "_Wrapped":
        """A message's text without the notes that a harness has added, which would hide how the text ends."""
        spoken = message.as_spoken or message
        opening = WRAPPED_RESULT.match(spoken.parts[0].text)
        if opening is None:  # The message's result is in a later block.
            return cls("", None, "")
        return cls(opening[0].strip(), opening["remark"], "\n".join(map(typed, spoken.parts)).strip())

    def is_sentence(self) -> bool:
        """Whether the wrapper is only the first words of a sentence, as in `Tool output looks wrong:`."""
        if self.wrapper.startswith("<"):
            return f"</{self.wrapper.strip('<>')}>" not in self.text and not self.text.endswith("/>")
        if self.remark is None:
            return "\n" not in self.text and not self.wrapper.endswith(":")
        remark = self.remark.strip(" ,")
        return bool(_PLAIN_WORDS.fullmatch(remark)) and not _NAMES_A_TOOL.fullmatch(remark)

    def is_all_output(self) -> bool:
        """Whether there is no sign that a person has added to the output."""
        if not self.text:  # A harness has marked the whole message as its own, and the message stays that.
            return False
        if self.wrapper.startswith(("<", "`")):
            return self.text.endswith((">", "```"))
        lines = self.text.splitlines()
        last = lines[-1].strip()
        ends_in_prose = last.endswith(_SENTENCE_ENDS) or (" " in last and bool(_PLAIN_WORDS.fullmatch(last)))
        if self.remark is None:
            return not (ends_in_prose and "\n\n" in self.text[-len(last) - 4 :])
        return len(lines) >= _FEWEST_LINES and not ends_in_prose and not lines[0].endswith(_QUESTION_MARKS)


def _answers_named_call(messages: Sequence[Message], at: int, *, is_native: bool) -> bool:
    """Whether a message has results that name their tools, after a reply that called one."""
    message = messages[at]
    if message.as_output is None or messages[at - 1].role != "assistant" or not _has_named_results(message):
        return False
    if _unanswered(messages, at):
        return True
    # After a change of model an agent may go back to writing its calls out. Its harness always adds other blocks.
    if is_native and len(message.parts) == 1:
        return False
    reply = _text_of(messages[at - 1])
    if any(f"<{part.name}>" in reply for part in message.as_output.parts if part.loose and part.name):
        return True
    return bool(EXPLICIT_CALL.search(reply.rstrip()))


def _answers_native_call(messages: Sequence[Message], at: int) -> bool:
    """Whether a message answers a native call in plain text, the only use that such an agent has for a wrapper."""
    if _has(messages[at], "result") or not any(_has(message, "call") for message in _reply_before(messages, at)):
        return False
    # A person who interrupts a call also leaves it without a result.
    wrapped = _Wrapped.of(messages[at])
    if wrapped.remark is not None or wrapped.is_sentence():
        return False
    return wrapped.is_all_output()


def _answers_written_call(messages: Sequence[Message], at: int, outputs: Sequence[int]) -> bool:
    """Whether a message answers a call that the reply before it wrote out.

    A code block may be an action or advice to a person. The less the reply shows, the more the message must.
    """
    wrapped = _Wrapped.of(messages[at])
    if wrapped.is_sentence() or not _may_ask_for_output(messages[at - 1]):
        return False
    reply = _text_of(messages[at - 1]).rstrip()
    follows_reply = messages[at - 1].role == "assistant"
    if follows_reply and EXPLICIT_CALL.search(reply):
        return True
    if wrapped.text.endswith(_QUESTION_MARKS):
        return False
    if wrapped.remark is not None and follows_reply and not reply.endswith("```"):
        return False  # An agent stops at its action, to wait for the result.
    if follows_reply and outputs and _Wrapped.of(messages[outputs[-1]]).wrapper == wrapped.wrapper:
        return True
    return wrapped.is_all_output()


def _text_of(message: Message) -> str:
    return "\n".join(part.text for part in message.parts if part.kind == "text")


def _reply_before(messages: Sequence[Message], at: int) -> Iterator[Message]:
    while at > 0 and messages[at - 1].role == "assistant":
        at -= 1
        yield messages[at]


def _may_ask_for_output(message: Message) -> bool:
    if message.role != "assistant":
        return any(part.loose for part in message.parts)
    return any(part.kind == "text" and WRITTEN_CALL.search(part.text) for part in message.parts)


def _has(message: Message, kind: Kind) -> bool:
    return any(part.kind == kind for part in message.parts)


def written_pairs(messages: Sequence[Message], at: int, results: Sequence[Spot]) -> Iterator[Pair]:
    """Each result with the call that the reply at this place spells out for it."""
    reply = _text_of(messages[at])
    names = {result.part.name for result in results} - {""}
    named = {name: deque(_written_calls(reply, name)) for name in names}
    action = _written_action(reply)
    for result in results:
        calls = named.get(result.part.name)
        yield Pair(Spot(at, -1, calls.popleft() if calls else action), result)


def _written_action(text: str) -> Part:
    """The call that a reply spells out: its last fenced block, which is usually for a shell, or else its ending."""
    pieces = text.split("```")
    language, _, code = pieces[-2].partition("\n") if len(pieces) > 2 else ("action", "", text[-200:])
    name = "bash" if re.search("sh|^$", language) else language
    return Part("call", (), code.strip(), name=name)


def _written_calls(reply: str, name: str) -> list[Part]:
    """The calls to one tool that a reply writes out as XML."""
    calls = []
    for piece in reply.split(f"</{name}>")[:-1]:
        _, is_opened, inside = piece.rpartition(f"<{name}>")
        if is_opened:
            calls.append(Part("call", (), readable(_arguments(inside)), name=name))
    return calls


def _arguments(text: str) -> dict[str, str]:
    """The arguments of a call in XML. Agents escape nothing, so an argument is whatever lies between its tags."""
    arguments: dict[str, str] = {}
    at = 0
    while tag := _TAG.search(text, at):
        name, at = tag[1], tag.end()
        if name in _HOLDERS:
            continue
        # A file's text may well hold the tag that ends it.
        find = text.rfind if name == "content" else text.find
        if (end := find(f"</{name}>", at)) < 0:
            break
        arguments.setdefault(name, text[at:end].strip("\n"))
        at = end
    return arguments
