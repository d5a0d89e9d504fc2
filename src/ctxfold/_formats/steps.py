"""Grouping messages into steps, and pairing calls with results.

Call ids repeat in real histories, so a result is only ever matched within the newest reply, and in order.
Failing that, it may answer an earlier call that has stayed open.

Agents without native calls get their results as user messages. Whether a message is one depends only on it and on the
messages before it. In doubt it is the user's, because taking it for output would lose their words.
"""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._core.data import digest
from .._core.history import COMPLETE_FOCUS, START_FOCUS, History, Kind, Message, Pair, Part, Spot, Step, is_tool, total
from .._meaning.speakers import EXPLICIT_CALL, WRAPPED_RESULT, WRITTEN_CALL, typed
from . import named_results, ties

EMPTY = History((), (), (digest(),))

_QUESTION_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")
_SENTENCE_ENDS = (".", "!", "\N{IDEOGRAPHIC FULL STOP}", "\N{FULLWIDTH EXCLAMATION MARK}")
_PLAIN_WORDS = re.compile(r"[^\W\d_]+(?:[ ,.'\N{RIGHT SINGLE QUOTATION MARK}-]+[^\W\d_]+)*+")
_NAMES_A_TOOL = re.compile(r"(?:for|from|of) \S+")
_FEWEST_LINES = 4  # With fewer, and nothing else to go by, a label opens a person's note.


class Grammar(NamedTuple):
    """How a format lays a step out."""

    long_replies: bool
    """Neighbouring assistant messages are one reply."""
    gathered_results: bool
    """All of a reply's results are in one message."""
    mixed_items: bool = False
    """Items of other kinds may come among a reply's results, as long as the user does not speak."""
    mixed_parts: bool = False
    """Parts of other kinds may come among the results in one message."""


def build(messages: Sequence[Message], grammar: Grammar, like: History = EMPTY, same: int = 0) -> History:
    """Make a history, reusing the work done for one that begins the same way, as its first `same` are known to."""
    messages = list(messages)
    ties.mark_program_results(messages, same)
    unchanged = same
    shared = min(len(messages), len(like.messages))
    while same < shared and messages[same].digest == like.messages[same].digest:
        same += 1
    # These say the same as before, and so are read as before, but they may be new objects.
    for at in range(unchanged, same):
        messages[at] = messages[at].as_spoken or messages[at]
        if like.messages[at].as_spoken is not None:
            messages[at] = _as_output(messages, at)

    chain, totals = list(like.chain[: same + 1]), list(like.totals[: same + 1])
    marked = [at for at in like.marked if at < same]
    focused = [at for at in like.focused if at < same]
    reset = like.reset
    if reset >= same:
        reset = max((at for at in range(same) if messages[at].resets), default=-1)
    first_typed, first_call = _if_before(like.first_typed, same), _if_before(like.first_call, same)
    typed = list(like.typed[: bisect_left(like.typed, same)])
    outputs = list(like.outputs[: bisect_left(like.outputs, same)])
    for at in range(same, len(messages)):
        message = messages[at] = messages[at].as_spoken or messages[at]
        if message.as_output and at > 0:
            if first_typed is None:
                # Until someone has spoken this is a harness at work. Which message is the first typed one must also
                # stay the same from one release to the next, because conversation ids derive from it.
                is_output = _may_ask_for_output(messages[at - 1])
            elif _answers_named_call(messages, at, is_native=first_call is not None):
                is_output = True
            elif not WRAPPED_RESULT.match(message.parts[0].text):
                is_output = False
            elif first_call is None:
                is_output = _answers_written_call(messages, at, outputs)
            else:
                is_output = _answers_native_call(messages, at)
            if is_output:
                message = messages[at] = _as_output(messages, at)
                outputs.append(at)
        if first_typed is None and message.typed:
            first_typed = at
        if first_call is None and _has(message, Kind.CALL):
            first_call = at
        chain.append(digest(chain[-1], message.digest))
        totals.append(total([totals[-1], message.size]))
        if message.resets:
            reset = at
        if message.typed:
            typed.append(at)
        if message.marked:
            marked.append(at)
        if any(map(_is_focus_call, message.parts)):
            focused.append(at)

    # A reply can gain results until the next one begins, so the last shared reply is grouped afresh.
    steps, start = list(like.steps), 0
    while steps:
        step = steps.pop()
        if step.start < same and messages[step.start].role == "assistant":
            start = step.start
            break
    open_calls = [call for call in like.open_calls if call.at < start]
    new_steps = list(_steps(messages, start, grammar, ties.EarlierCalls(messages, open_calls)))
    return History(
        messages=messages,
        steps=steps + new_steps,
        chain=chain,
        totals=totals,
        marked=marked,
        focused=focused,
        reset=reset,
        typed=typed,
        first_typed=first_typed,
        first_call=first_call,
        outputs=outputs,
        open_calls=open_calls + [call for step in new_steps for call in ties.open_calls_of(step)],
        providing=[*(spot for spot in like.providing if spot.at < start), *ties.providing(messages, start)],
        ties=[*(tie for tie in like.ties if tie.later.at < start), *ties.ties_of(messages, new_steps)],
    )


def _if_before(place: int | None, end: int) -> int | None:
    if place is not None and place < end:
        return place
    return None


def _is_focus_call(part: Part) -> bool:
    return part.kind is Kind.CALL and (is_tool(part.name, START_FOCUS) or is_tool(part.name, COMPLETE_FOCUS))


def _has(message: Message, kind: Kind) -> bool:
    return any(part.kind is kind for part in message.parts)


def _as_output(messages: Sequence[Message], at: int) -> Message:
    """The second reading of a message that opens like a wrapper, with its results tied to any native calls."""
    message = messages[at]
    if message.as_output is None:
        return message
    parts = message.as_output.parts
    if calls := _unanswered(messages, at):
        parts = named_results.answering(parts, calls)
    return replace(message.as_output, parts=parts, as_spoken=message)


def _unanswered(messages: Sequence[Message], at: int) -> list[Part]:
    """The native calls of the reply just before a message, to which that message has no native result."""
    answered = {part.id for part in messages[at].parts if part.kind is Kind.RESULT}
    parts = (part for message in reversed(list(_reply_before(messages, at))) for part in message.parts)
    return [part for part in parts if part.kind is Kind.CALL and part.id not in answered]


class _Wrapped(NamedTuple):
    """The text of a user message that opens like a result."""

    wrapper: str
    remark: str | None
    """For a label that people use too, such as `Observation:`, what stands before its colon."""
    text: str

    @classmethod
    def of(cls, message: Message) -> "_Wrapped":
        """Notes that a harness adds to the message are left out, since they would hide how it ends."""
        spoken = message.as_spoken or message
        opening = WRAPPED_RESULT.match(spoken.parts[0].text)
        if opening is None:  # Its result is in a later block.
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
        """Whether there is no sign that a person has added to it."""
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
    if message.as_output is None or messages[at - 1].role != "assistant" or not named_results.has_any(message):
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
    """An agent with native calls has no use for wrappers, unless it answers a call in plain text."""
    if _has(messages[at], Kind.RESULT) or not any(_has(message, Kind.CALL) for message in _reply_before(messages, at)):
        return False
    # A person who interrupts a call also leaves it without a result.
    wrapped = _Wrapped.of(messages[at])
    if wrapped.remark is not None or wrapped.is_sentence():
        return False
    return wrapped.is_all_output()


def _answers_written_call(messages: Sequence[Message], at: int, outputs: Sequence[int]) -> bool:
    """A code block may be an action or advice to a person. The less the reply shows, the more the message must."""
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
    return "\n".join(part.text for part in message.parts if part.kind is Kind.TEXT)


def _reply_before(messages: Sequence[Message], at: int) -> Iterator[Message]:
    while at > 0 and messages[at - 1].role == "assistant":
        at -= 1
        yield messages[at]


def _may_ask_for_output(message: Message) -> bool:
    if message.role != "assistant":
        return any(part.loose for part in message.parts)
    return any(part.kind is Kind.TEXT and WRITTEN_CALL.search(part.text) for part in message.parts)


def _steps(messages: Sequence[Message], start: int, grammar: Grammar, before: ties.EarlierCalls) -> Iterator[Step]:
    while start < len(messages):
        step = _step(messages, start, grammar, before)
        # A repair may end in a user message. Taking in the user's next one lets the two be merged.
        if step.broken and step.end < len(messages) and messages[step.end].role == "user":
            step = _step(messages, start, grammar, before, at_least=step.end + 1)
        yield step
        before.note(step)
        start = step.end


def _step(
    messages: Sequence[Message], start: int, grammar: Grammar, before: ties.EarlierCalls, at_least: int = 0
) -> Step:
    replied = start
    while replied < len(messages) and messages[replied].role == "assistant":
        replied += 1
        if not grammar.long_replies:
            break
    calls = [
        Spot(at, slot, part)
        for at in range(start, replied)
        for slot, part in enumerate(messages[at].parts)
        if part.kind is Kind.CALL
    ]
    owed: defaultdict[str, deque[int]] = defaultdict(deque)
    for number, call in enumerate(calls):
        owed[call.part.id].append(number)

    end = max(start + 1, replied, at_least)
    results: dict[int, Spot] = {}
    orphans, loose, late = [], [], []
    due = {number for number, call in enumerate(calls) if not call.part.stays_open}
    # A block that is not known to be a call may be one.
    offered = {id for message in messages[start:replied] for part in message.parts for id in part.offers}
    interrupted = disordered = False
    for at in range(replied, len(messages)):
        is_complete = results.keys() >= due
        is_aside = grammar.mixed_items and _is_aside(messages[at]) and not is_complete
        if (messages[at].role == "assistant" and not is_aside) or (at > end and is_complete):
            break
        for slot, part in enumerate(messages[at].parts):
            if part.kind is Kind.OTHER and (named := next(filter(None, map(owed.get, part.needs)), None)):
                results[named.popleft()] = Spot(at, slot, replace(part, rigid=True))  # A result of an unknown type.
                end = max(end, at + 1)
            elif part.kind is not Kind.RESULT:
                is_among_results = grammar.mixed_parts and bool(results)
                interrupted |= part.kind is not Kind.OTHER and not is_aside and not is_among_results
            elif part.loose and owed[part.id]:
                results[owed[part.id].popleft()] = Spot(at, slot, part)
                end = max(end, at + 1)
            elif part.loose:
                interrupted = True
                loose.append(Spot(at, slot, part))
                end += at == end
            elif waiting := owed[part.id] or _namesake(part, calls, owed):
                results[number := waiting.popleft()] = Spot(at, slot, part)
                is_apart = (at > end and not grammar.mixed_items) or (grammar.gathered_results and at > replied)
                disordered |= number in due and (interrupted or is_apart)
                end = max(end, at + 1)
            elif earlier := _running(part, calls, results) or before.answered_by(part, start):
                late.append(Pair(earlier, Spot(at, slot, part)))
                end += at == end
            elif part.unknown or part.id in offered:
                end += at == end
            else:
                orphans.append(Spot(at, slot, part))
                end += at == end
    pairs = tuple(Pair(call, results.get(number)) for number, call in enumerate(calls))
    pairs += tuple(pair for pair in late if pair.result and pair.result.at < end)
    if loose and replied > start:
        pairs += tuple(_written_pairs(messages, replied - 1, [result for result in loose if result.at < end]))
    strays, pending = tuple(orphan for orphan in orphans if orphan.at < end), bool(calls) and replied == len(messages)
    broken = disordered or bool(strays) or not (results.keys() >= due or pending)
    broken |= any(result.part.loose for result in results.values())  # A provider wants a native call answered in kind.
    return Step(start, end, pairs, strays, disordered, pending, broken)


def _is_aside(message: Message) -> bool:
    """Whether an item is neither the user's message nor the start of a new reply."""
    if message.role == "assistant":
        return all(part.kind is Kind.OTHER for part in message.parts)
    return message.raw.get("role") != "user"


def _running(result: Part, calls: list[Spot], results: dict[int, Spot]) -> Spot | None:
    """The call of this very step that has had a result, and may have this one too."""
    running = (calls[number] for number, first in results.items() if first.part.stays_open or result.may_repeat)
    return next((call for call in running if call.part.id == result.id), None)


def _namesake(result: Part, calls: list[Spot], owed: dict[str, deque[int]]) -> deque[int] | None:
    """Where ids are optional, a part without one has its name for an id, and pairs by that."""
    if not result.name:
        return None
    ids = (call.id for _, _, call in calls if call.name == result.name and result.name in (call.id, result.id))
    return next((owed[id] for id in ids if owed[id]), None)


def _written_pairs(messages: Sequence[Message], at: int, results: Sequence[Spot]) -> Iterator[Pair]:
    """Each result with the call that the reply at this place spells out for it."""
    reply = _text_of(messages[at])
    names = {result.part.name for result in results} - {""}
    named = {name: deque(named_results.written_calls(reply, name)) for name in names}
    action = _written_action(reply)
    for result in results:
        calls = named.get(result.part.name)
        yield Pair(Spot(at, -1, calls.popleft() if calls else action), result)


def _written_action(text: str) -> Part:
    """The call that a reply spells out: its last fenced block, which is usually for a shell, or else its ending."""
    pieces = text.split("```")
    language, _, code = pieces[-2].partition("\n") if len(pieces) > 2 else ("action", "", text[-200:])
    name = "bash" if re.search("sh|^$", language) else language
    return Part(Kind.CALL, (), code.strip(), name=name)
