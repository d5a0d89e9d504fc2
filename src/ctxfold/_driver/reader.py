"""Reading requests into histories. A request that adds a step costs that step, and a comparison of the rest."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import compress, count
from operator import attrgetter, ne
from typing import Any, NamedTuple

from .._core import steps
from .._core.counting import Count
from .._core.data import Json, unmarked
from .._core.history import History, Kind, Message
from .._core.speakers import OUTPUT
from .._formats.base import Format
from .._formats.request import Request, as_message, at_message, read
from .cache import Cache

_RAW = attrgetter("raw")
_CAPACITY = 48_000_000  # Bytes of JSON.
_OVERHEAD = 1500  # What a message's objects weigh beside its text.


class Given(NamedTuple):
    """A history, and the objects that a view may reuse for it. None means that it came from the store."""

    history: History
    originals: Sequence[Json | None]

    def original(self, at: int) -> Json:
        """A message that is safe to hand to the caller."""
        given = self.originals[at]
        return as_message(self.history.messages[at].raw) if given is None else given

    def reusable(self, at: int) -> Json:
        """The same for a view. A stored message's cache markers are old, and providers allow only a few."""
        given = self.originals[at]
        return unmarked(self.original(at)) if given is None else given


class Reader:
    """Remembers recent histories by their length and their last message."""

    def __init__(self, count: Count, is_output: Callable[[Json], bool] | None = None) -> None:
        self._count, self._is_output = count, is_output
        self._histories: Cache[History] = Cache(_CAPACITY)
        self._keys: Cache[Hashable] = Cache(1000)

    def read(self, request: Request, scope: str = "") -> Given:
        """Read the messages after the system prompt."""
        given, format, offset = request.messages, request.format, len(request.prompt)
        fresh: dict[int, Message] = {}

        def message(at: int) -> Message:
            if at not in fresh:
                with at_message(at + offset):
                    fresh[at] = self.message(format, as_message(given[at]))
            return fresh[at]

        def key(length: int) -> Hashable:
            return scope, format.name, length, message(length - 1).digest

        known, replaced = steps.EMPTY, None
        for length in range(len(given), 0, -1):
            # Comparing with the last history of this length is cheaper than reading a message to make its key.
            likely = self._keys.get((scope, format.name, length))
            earlier = self._histories.get(likely) if likely else None
            if not (earlier and earlier.messages[-1].raw == given[length - 1]):
                earlier = self._histories.get(likely := key(length))
            if earlier:
                known, replaced = earlier, likely
                break
        # The cache holds private copies, so a message that the caller has changed in place compares unequal.
        messages = list(known.messages)
        changed = list(compress(count(), map(ne, map(_RAW, messages), given)))
        # Whether a message is a tool's output can depend on the one before it.
        changed += [
            at
            for at in range(min(changed, default=len(messages)), len(messages))
            if any(part.loose for part in messages[at].parts)
        ]
        for at in changed:
            messages[at] = message(at)
        messages += map(message, range(len(messages), len(given)))
        history = steps.build(messages, format.grammar, known, min(changed, default=len(known.messages)))
        if messages:
            latest = scope, format.name, len(messages), messages[-1].digest
            self._histories.put(latest, history, _weight(history), replaced)
            self._keys.put(latest[:3], latest)

        originals: list[Any] = list(given)
        for at, new in fresh.items():
            if not isinstance(given[at], dict) or new.raw != given[at]:  # It held an SDK's objects.
                originals[at] = as_message(new.raw)
        return Given(history, originals)

    def message(self, format: Format, raw: Json) -> Message:
        """Read one message, which the reader then owns."""
        message = read(format, raw, self._count)
        if message.role != "user" or not message.parts or message.parts[0].kind is not Kind.TEXT:
            return message
        certain = self._is_output is not None and self._is_output(as_message(raw))
        if not certain and not OUTPUT.match(message.parts[0].text):
            return message
        parts = tuple(replace(p, kind=Kind.RESULT, loose=True) if p.kind is Kind.TEXT else p for p in message.parts)
        output = replace(message, role="tool", parts=parts, typed=False)
        return output if certain else replace(message, as_output=output)

    def recalled(self, key: Hashable) -> History:
        """The history last assembled under this key, or an empty one."""
        return self._histories.get(key) or steps.EMPTY

    def assemble(self, key: Hashable, format: Format, messages: Sequence[Message]) -> History:
        """A history of messages that have been read already."""
        history = steps.build(messages, format.grammar, self.recalled(key))
        self._histories.put(key, history, _weight(history))
        return history


def _weight(history: History) -> int:
    return history.totals[-1].bytes + _OVERHEAD * len(history.messages)
