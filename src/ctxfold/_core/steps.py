"""Grouping messages into steps, and pairing calls with results.

Call ids repeat in real histories, so a result is only ever matched within the newest reply, and in order.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from .data import digest
from .history import History, Kind, Message, Pair, Spot, Step

EMPTY = History((), (), (digest(),))


class Grammar(NamedTuple):
    """How a format lays a step out."""

    long_replies: bool
    """Neighbouring assistant messages are one reply."""
    gathered_results: bool
    """All of a reply's results are in one message."""


def build(messages: Sequence[Message], grammar: Grammar, like: History = EMPTY) -> History:
    """Make a history, reusing the work done for one that begins the same way."""
    same = 0
    for new, old in zip(messages, like.messages, strict=False):
        if new.digest != old.digest:
            break
        same += 1
    chain = list(like.chain[: same + 1])
    for message in messages[same:]:
        chain.append(digest(chain[-1], message.digest))

    # A reply can gain results until the next one begins, so the last shared reply is grouped afresh.
    steps, start = list(like.steps), 0
    while steps:
        step = steps.pop()
        if step.start < same and messages[step.start].role == "assistant":
            start = step.start
            break
    steps += _steps(messages, start, grammar)
    return History(messages, steps, chain)


def _steps(messages: Sequence[Message], start: int, grammar: Grammar) -> Iterator[Step]:
    while start < len(messages):
        step = _step(messages, start, grammar)
        # A repair may end in a user message. Taking in the user's next one lets the two be merged.
        if step.broken and step.end < len(messages) and messages[step.end].role == "user":
            step = _step(messages, start, grammar, at_least=step.end + 1)
        yield step
        start = step.end


def _step(messages: Sequence[Message], start: int, grammar: Grammar, at_least: int = 0) -> Step:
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
    orphans = []
    interrupted = disordered = False
    for at in range(replied, len(messages)):
        if messages[at].role == "assistant" or (at > end and len(results) == len(calls)):
            break
        for slot, part in enumerate(messages[at].parts):
            if part.kind is not Kind.RESULT:
                interrupted = True
            elif owed[part.id]:
                results[owed[part.id].popleft()] = Spot(at, slot, part)
                disordered |= interrupted or at > end or (grammar.gathered_results and at > replied)
                end = max(end, at + 1)
            else:
                orphans.append(Spot(at, slot, part))
                end += at == end
    pairs = tuple(Pair(call, results.get(number)) for number, call in enumerate(calls))
    step = Step(start, end, pairs, tuple(orphan for orphan in orphans if orphan.at < end), disordered)
    return replace(step, pending=True) if calls and replied == len(messages) else step
