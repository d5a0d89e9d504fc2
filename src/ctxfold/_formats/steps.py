"""Grouping messages into steps, and pairing calls with results.

Call ids repeat in real histories, so a result is only ever matched within the newest reply, and in order.
Failing that, it may answer an earlier call that has stayed open.

Some things reach past one step: calls that stay open, programs' calls, and parts that name earlier ones.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from .._core.data import digest
from .._core.history import (
    History,
    Message,
    Pair,
    Part,
    Spot,
    Step,
    Tie,
    is_focus_tool,
)
from . import text_results
from .lifetimes import last_marker

_NEEDS = attrgetter("needs")
EMPTY = History((), (), (digest(),))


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
    results_in_order: bool = False
    """A result that names no call answers the first that has no result yet."""


def build(messages: Sequence[Message], grammar: Grammar, like: History = EMPTY, same: int = 0) -> History:
    """Make a history, reusing the work done for `like`, with which it is known to share its first `same` messages."""
    messages = list(messages)
    _mark_program_results(messages, same)
    unchanged = same
    shared = min(len(messages), len(like.messages))
    while same < shared and messages[same].digest == like.messages[same].digest:
        same += 1
    # Messages with unchanged hashes are read as before, though they may be new objects.
    for at in range(unchanged, same):
        messages[at] = messages[at].as_spoken or messages[at]
        if like.messages[at].as_spoken is not None:
            messages[at] = text_results.as_output(messages, at)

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
        if message.as_output and text_results.is_output(messages, at, first_typed, first_call, outputs):
            message = messages[at] = text_results.as_output(messages, at)
            outputs.append(at)
        if first_typed is None and message.typed:
            first_typed = at
        called = [part.name for part in message.parts if part.kind == "call"]
        if called and first_call is None:
            first_call = at
        chain.append(digest(chain[-1], message.digest))
        totals.append(totals[-1].plus(message.size))
        if message.resets:
            reset = at
        if message.typed:
            typed.append(at)
        if message.marked:
            marked.append(at)
        if any(map(is_focus_tool, called)):
            focused.append(at)

    # A reply can gain results until the next one begins, so the last shared reply is grouped afresh.
    steps, start = list(like.steps), 0
    while steps:
        step = steps.pop()
        if step.start < same and messages[step.start].role == "assistant":
            start = step.start
            break
    open_calls = [call for call in like.open_calls if call.at < start]
    new_steps = list(_steps(messages, start, grammar, _EarlierCalls(messages, open_calls)))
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
        open_calls=open_calls + [call for step in new_steps for call in _open_calls_of(step)],
        providing=[*(spot for spot in like.providing if spot.at < start), *_providing(messages, start)],
        ties=[*(tie for tie in like.ties if tie.later.at < start), *_ties_of(messages, new_steps)],
        weight=like.weight - _weight(like.messages[unchanged:]) + _weight(messages[unchanged:]),
        lacks_cache_markers=like.lacks_cache_markers and not last_marker([one.raw for one in messages[unchanged:]]),
    )


def _weight(messages: Sequence[Message]) -> int:
    return sum([message.weight for message in messages])


def _if_before(place: int | None, end: int) -> int | None:
    if place is not None and place < end:
        return place
    return None


class _EarlierCalls:
    """The calls of earlier steps that a result can still answer. Ids may repeat, so the newest counts."""

    def __init__(self, messages: Sequence[Message], open_calls: Iterable[Spot]) -> None:
        self._messages = messages
        self._open = {call.part.id: call for call in open_calls}
        self._all: dict[str, Spot] = {}
        self._searched = 0  # Few histories repeat a result, so messages are searched only once one does.

    def note(self, step: Step) -> None:
        """Take in the step that has just ended."""
        for call in _open_calls_of(step):
            self._open[call.part.id] = call

    def answered_by(self, result: Part, start: int) -> Spot | None:
        """The call of a result in the step that starts here."""
        if result.id in self._open or not result.may_repeat:
            return self._open.get(result.id)
        spots = _spots(self._messages, self._searched, start)
        self._all |= {spot.part.id: spot for spot in spots if spot.part.kind == "call"}
        self._searched = start
        return self._all.get(result.id)


def _steps(messages: Sequence[Message], start: int, grammar: Grammar, before: _EarlierCalls) -> Iterator[Step]:
    while start < len(messages):
        step = _step(messages, start, grammar, before)
        # A repair may end in a user message. Taking in the user's next one lets the two be merged.
        if step.broken and step.end < len(messages) and messages[step.end].role == "user":
            step = _step(messages, start, grammar, before, at_least=step.end + 1)
        yield step
        before.note(step)
        start = step.end


def _step(messages: Sequence[Message], start: int, grammar: Grammar, before: _EarlierCalls, at_least: int = 0) -> Step:
    replied = start
    while replied < len(messages) and messages[replied].role == "assistant":
        replied += 1
        if not grammar.long_replies:
            break
    calls: list[Spot] = []
    owed: defaultdict[str, deque[int]] = defaultdict(deque)  # The numbers of the calls that have no result yet.
    due: set[int] = set()  # Those of the calls that must have one in this step.
    offered: set[str] = set()  # A block that is not known to be a call may be one.
    for at in range(start, replied):
        for slot, part in enumerate(messages[at].parts):
            offered.update(part.offers)
            if part.kind == "call":
                owed[part.id].append(len(calls))
                if not part.stays_open:
                    due.add(len(calls))
                calls.append(Spot(at, slot, part))

    end = max(start + 1, replied, at_least)
    results: dict[int, Spot] = {}
    orphans, loose, late = [], [], []
    interrupted = disordered = False
    for at in range(replied, len(messages)):
        is_complete = results.keys() >= due
        is_aside = grammar.mixed_items and _is_aside(messages[at]) and not is_complete
        if (messages[at].role == "assistant" and not is_aside) or (at > end and is_complete):
            break
        for slot, part in enumerate(messages[at].parts):
            if part.kind == "other" and (named := next(filter(None, map(owed.get, part.needs)), None)):
                results[named.popleft()] = Spot(at, slot, replace(part, rigid=True))  # A result of an unknown type.
                end = max(end, at + 1)
            elif part.kind != "result":
                is_among_results = grammar.mixed_parts and bool(results)
                interrupted |= part.kind != "other" and not is_aside and not is_among_results
            elif part.loose and owed[part.id]:
                results[owed[part.id].popleft()] = Spot(at, slot, part)
                end = max(end, at + 1)
            elif part.loose:
                interrupted = True
                loose.append(Spot(at, slot, part))
                end += at == end
            elif waiting := owed[part.id] or _namesake(part, calls, owed) or _next_in_order(part, owed, grammar):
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
    pairs = [Pair(call, results.get(number)) for number, call in enumerate(calls)]
    if late:
        pairs += [pair for pair in late if pair.result and pair.result.at < end]
    if loose and replied > start:
        inside = [result for result in loose if result.at < end]
        pairs += text_results.written_pairs(messages, replied - 1, inside)
    strays = tuple(orphan for orphan in orphans if orphan.at < end) if orphans else ()
    pending = bool(calls) and replied == len(messages)
    broken = disordered or bool(strays) or not (results.keys() >= due or pending)
    for result in results.values():
        broken |= result.part.loose  # A provider wants a native call answered in kind.
    return Step(start, end, tuple(pairs), strays, disordered, pending, broken)


def _is_aside(message: Message) -> bool:
    """Whether an item is neither the user's message nor the start of a new reply."""
    if message.role == "assistant":
        return all(part.kind == "other" for part in message.parts)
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


def _next_in_order(result: Part, owed: dict[str, deque[int]], grammar: Grammar) -> deque[int] | None:
    if not grammar.results_in_order or result.name:
        return None
    return min(filter(None, owed.values()), key=lambda waiting: waiting[0], default=None)


def _open_calls_of(step: Step) -> Iterator[Spot]:
    """The calls of a step that later steps may have results for."""
    for call, result in step.pairs:
        if call.at >= step.start and (call.part.stays_open or (result and result.part.stays_open)):
            yield call


def _ties_of(messages: Sequence[Message], steps: Sequence[Step]) -> Iterator[Tie]:
    """The ties whose later parts are in the last steps of a history. Ids may repeat, so the newest counts."""
    offered: dict[str, Spot] = {}
    noted = 0  # Most requests name no id, so messages are searched only once a part does.
    for step in steps:
        for call, result in step.pairs:
            if result and call.at < step.start:
                yield Tie(call, result)
        for at in range(step.start, step.end):
            if not any(map(_NEEDS, messages[at].parts)):
                continue
            for earlier in _spots(messages, noted, at):
                offered |= dict.fromkeys(_ids(earlier), earlier)
            for spot in _spots(messages, at, at + 1):
                yield from (Tie(offered[id], spot) for id in spot.part.needs if id in offered)
                offered |= dict.fromkeys(_ids(spot), spot)
            noted = at + 1


def _providing(messages: Sequence[Message], start: int) -> Iterator[Spot]:
    """The parts from a place on that provide something."""
    for at in range(start, len(messages)):
        for slot, part in enumerate(messages[at].parts):
            if part.provides:
                yield Spot(at, slot, part)


def _spots(messages: Sequence[Message], start: int, end: int) -> Iterator[Spot]:
    return (Spot(at, slot, part) for at in range(start, end) for slot, part in enumerate(messages[at].parts))


def _ids(spot: Spot) -> tuple[str, ...]:
    if spot.part.kind == "call":
        return (spot.part.id, *spot.part.offers)
    return spot.part.offers


def _mark_program_results(messages: list[Message], start: int) -> None:
    """From a place on, read the results of programs' calls as such. Only the call says whose a result is."""
    first = start
    for role_is_reply in (False, True):  # Back to where the reply before that place began.
        while first > 0 and (messages[first - 1].role == "assistant") == role_is_reply:
            first -= 1
    calls: set[str] = set()
    for at in range(first, len(messages)):
        message = messages[at]
        if message.role == "assistant":
            if calls and messages[at - 1].role != "assistant":
                calls.clear()
            for part in message.parts:
                if part.for_program:
                    calls.add(part.id)
        elif at >= start and (calls or message.as_shown):
            messages[at] = _for_program(message.as_shown or message, calls)


def _for_program(message: Message, calls: set[str]) -> Message:
    """A program parses what it gets, so those results stay whole. They take up none of the model's window."""
    slots = [slot for slot, part in enumerate(message.parts) if part.kind == "result" and part.id in calls]
    if not slots:
        return message
    parts, sizes, size = list(message.parts), list(message.sizes), message.size
    for slot in slots:
        size = replace(size, tokens=size.tokens - sizes[slot].tokens)
        sizes[slot] = replace(sizes[slot], tokens=0)
        parts[slot] = replace(parts[slot], rigid=True, for_program=True, doubt=0)
    return replace(message, parts=tuple(parts), sizes=tuple(sizes), size=size, as_shown=message)
