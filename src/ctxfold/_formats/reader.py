"""Reading requests into histories. A request that adds a step costs that step, and a comparison of the rest."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._core.cache import Cache, LiveCache
from .._core.data import Json, fingerprint, unmarked
from .._core.history import History, Kind, Message, Part
from .._meaning.speakers import WRAPPED_RESULT, typed
from .._providers.counting import Count
from .._providers.providers import Provider, provider_of
from . import named_results, steps
from .base import Format
from .request import Request, as_message, at_message, read

# What remembered histories may weigh, in bytes: in any case, and for conversations that are live.
_CAPACITY, _CEILING = 48_000_000, 1_000_000_000
_OPENINGS = 10_000
_OVERHEAD = 1500  # What a message's objects weigh beside its text.


class Given(NamedTuple):
    """A history, and the caller's own object for each message. None means that a view cannot reuse one."""

    history: History
    originals: Sequence[Json | None]

    def original(self, at: int) -> Json:
        """A message that is safe to hand to the caller."""
        given = self.originals[at]
        if given is None:
            return as_message(self.history.messages[at].raw)
        return given

    def reusable(self, at: int) -> Json:
        """The same for a view. A stored message's cache markers are old, and providers allow only a few."""
        given = self.originals[at]
        if given is None:
            return unmarked(self.original(at))
        return given


class Reader:
    """Remembers recent histories, so that it need not read the same messages on every request."""

    def __init__(self, count: Count, is_output: Callable[[Json], bool] | None = None, model: str | None = None) -> None:
        self._count, self._is_output, self._model = count, is_output, model
        self._histories: LiveCache[History] = LiveCache(_CAPACITY, _CEILING)
        self._latest: Cache[Hashable] = Cache(_OPENINGS)  # The key of the newest history with each opening.

    def provider(self, request: Request) -> Provider:
        """Whose prices and rules hold for a request."""
        return provider_of(self._model or request.model, request.format.provider)

    def read(self, request: Request, scope: str = "") -> Given:
        """Read the messages after the system prompt."""
        given, format, provider = request.messages, request.format, self.provider(request)
        if not given:
            return Given(steps.build([], format.grammar), [])
        # Some clients write the time into their first message, and many first replies are alike.
        early = min(2, len(given) - 1)
        with at_message(len(request.prompt) + early):
            opening, _ = fingerprint(as_message(given[early]))
        latest = self._histories.get(self._latest.get((scope, format.name, provider, opening))) or steps.EMPTY
        fresh: dict[int, Message] = {}

        def read_once(at: int) -> Message:
            if at not in fresh:
                with at_message(len(request.prompt) + at):
                    fresh[at] = self.message(format, as_message(given[at]), provider)
            return fresh[at]

        def key(length: int) -> Hashable:
            """A history is remembered by its length, an early message and its last. The rest is checked below."""
            if length == len(latest.messages) and latest.messages[-1].raw == given[length - 1]:
                last = latest.messages[-1]
            else:
                last = read_once(length - 1)
            return scope, format.name, provider, opening, length, last.digest

        # If no prefix is remembered, the latest history may have been rewound, or its last message edited.
        known, known_key = latest, None
        for length in range(len(given), 0, -1):
            if remembered := self._histories.get(key(length)):
                known, known_key = remembered, key(length)
                break

        reused = known.messages[: len(given)]
        messages = list(reused)
        changed = _changed(reused, given)
        for at in changed:
            messages[at] = read_once(at)
        messages += map(read_once, range(len(messages), len(given)))
        history = steps.build(messages, format.grammar, known, min(changed, default=len(reused)))
        self._histories.put(key(len(given)), history, _weight(history), replacing=known_key)
        self._latest.put((scope, format.name, provider, opening), key(len(given)))

        originals = list(given)
        for at, message in fresh.items():
            if not isinstance(given[at], dict) or message.raw != given[at]:  # It held an SDK's objects.
                originals[at] = as_message(message.raw)
        return Given(history, originals)

    def message(self, format: Format, raw: Json, provider: Provider | None = None) -> Message:
        """Read one message, which the reader then owns."""
        message = read(format, raw, self._count, provider)
        if message.role != "user" or not message.parts:
            return message
        opens_with_text = message.parts[0].kind is Kind.TEXT
        if opens_with_text and self._is_output is not None and self._is_output(as_message(raw)):
            return _as_output(message)
        if named_results.has_any(message):
            return replace(message, as_output=_with_named_results(message))
        if opens_with_text and WRAPPED_RESULT.match(message.parts[0].text):
            return replace(message, as_output=_as_output(message))
        return message

    def forget(self, scope: str) -> None:
        """Drop a scope's histories, whose keys start with it. One that was only measured was read with no scope."""
        for cache in (self._histories, self._latest):
            cache.discard(lambda key: key[0] in (scope, ""))

    def assembled(self, key: Hashable) -> History:
        """The history last assembled under this key, or an empty one."""
        return self._histories.get(key) or steps.EMPTY

    def assemble(self, key: Hashable, format: Format, messages: Sequence[Message]) -> History:
        """A history of messages that have been read already."""
        history = steps.build(messages, format.grammar, self.assembled(key))
        self._histories.put(key, history, _weight(history))
        return history


def _changed(known: Sequence[Message], given: Sequence[object]) -> list[int]:
    """The remembered messages that must be read again. They are private copies, so a change in place shows too."""
    return [at for at, message in enumerate(known) if message.raw != given[at]]


def _as_output(message: Message) -> Message:
    """A user message, read as the result of a call that a reply has written out."""
    return replace(message, role="tool", parts=tuple(map(_as_result, message.parts)), typed=False)


def _with_named_results(message: Message) -> Message:
    """The same for a message in which only some texts are results."""
    parts = tuple(named_results.as_results(message.parts))
    if all(part.kind is Kind.RESULT for part in parts):
        return replace(message, role="tool", parts=parts, typed=False)
    return replace(message, parts=parts, typed=any(map(typed, parts)))


def _as_result(part: Part) -> Part:
    if part.kind is Kind.TEXT:
        return replace(part, kind=Kind.RESULT, loose=True)
    return part


def _weight(history: History) -> int:
    return history.totals[-1].bytes + _OVERHEAD * len(history.messages)
