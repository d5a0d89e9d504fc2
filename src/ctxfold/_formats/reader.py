"""Reading requests into histories. A request that adds a step costs that step, and a comparison of the rest."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, Protocol

from .._core.data import Json, unmarked
from .._core.history import History, Message
from .._providers.counting import Count
from .._providers.models import Provider, provider_of
from . import steps, text_results
from .base import Format
from .request import Request, as_message, at_message, read


class Ending(NamedTuple):
    """What a history is remembered by. Only a comparison of all its messages shows that a request goes on from it."""

    opening: Hashable
    """The history's scope, format and provider, and the gist of an early message."""
    length: int
    last: str
    """The hash of the history's last message."""


class Remembered(Protocol):
    """The histories that a reader need not read again."""

    def ending_in(self, ending: Ending) -> History | None:
        """The history that ends in this way."""

    def latest(self, opening: Hashable) -> History | None:
        """The newest history that opens in this way."""


class Given(NamedTuple):
    """A history, and the caller's own object for each message. None means that a view cannot reuse one."""

    history: History
    originals: Sequence[Json | None]
    ending: Ending = Ending(None, 0, "")
    """What the messages as they came should be remembered by."""
    like: Ending | None = None
    """The remembered history whose reading this one took over, as far as they agree."""
    extends: bool = False
    """Whether the request had that history's last message too, so that this one can take its place."""

    def original(self, at: int) -> Json:
        """A message that is safe to hand to the caller."""
        given = self.originals[at]
        if given is None:
            return as_message(self.history.messages[at].raw)
        return given

    def reusable(self, at: int) -> Json:
        """A message to put in a view. A stored message loses its old cache markers: providers allow only a few."""
        given = self.originals[at]
        if given is None:
            return unmarked(self.original(at))
        return given


class _LastRead:
    """The memory of a reader that serves one conversation."""

    def __init__(self) -> None:
        self.given = Given(steps.EMPTY, [])

    def ending_in(self, ending: Ending) -> History | None:
        return self.given.history if ending == self.given.ending else None

    def latest(self, opening: Hashable) -> History | None:
        return self.given.history if opening == self.given.ending.opening else None


class Reader:
    """Reads only the messages that it has not seen. `read` remembers only the last history."""

    def __init__(
        self, count: Count, is_output: Callable[[Json], object] | None = None, model: str | None = None
    ) -> None:
        self._count, self._is_output, self._model = count, is_output, model
        self._last_read = _LastRead()

    def provider(self, request: Request) -> Provider:
        """Whose prices and rules hold for a request."""
        return provider_of(self._model or request.model, request.format.provider)

    def read(self, request: Request) -> Given:
        """Read the messages after the system prompt."""
        self._last_read.given = given = self.read_among(self._last_read, request, "")
        return given

    def read_among(self, remembered: Remembered, request: Request, scope: str) -> Given:
        """Read a request of one of many conversations, whose histories the caller remembers."""
        given, format, provider = request.messages, request.format, self.provider(request)
        if not given:
            return Given(steps.build([], format.grammar), [])
        # Some clients write the time into their first message, and many first replies are alike.
        early = min(2, len(given) - 1)
        with at_message(len(request.prompt) + early):
            opening = scope, format.name, provider, _gist(format, as_message(given[early]))
        latest = remembered.latest(opening) or steps.EMPTY
        fresh: dict[int, Message] = {}

        def read_once(at: int) -> Message:
            if at not in fresh:
                with at_message(len(request.prompt) + at):
                    fresh[at] = self.message(format, as_message(given[at]), provider)
            return fresh[at]

        def ending(length: int) -> Ending:
            if length == len(latest.messages) and latest.messages[-1].raw == given[length - 1]:
                return Ending(opening, length, latest.messages[-1].digest)
            return Ending(opening, length, read_once(length - 1).digest)

        # If no prefix is remembered, the latest history may have been rewound, or its last message edited.
        prefixes = (remembered.ending_in(ending(length)) for length in range(len(given), 0, -1))
        extended = next(filter(None, prefixes), None) if latest.messages else None
        known = extended or latest
        reused = known.messages[: len(given)]
        messages = list(reused)
        changed = _changed(reused, given)
        for at in changed:
            messages[at] = read_once(at)
        messages += map(read_once, range(len(messages), len(given)))
        history = steps.build(messages, format.grammar, known, min(changed, default=len(reused)))

        originals = list(given)
        for at, message in fresh.items():
            if not isinstance(given[at], dict) or message.raw != given[at]:  # The message held an SDK's objects.
                originals[at] = as_message(message.raw)
        like = Ending(opening, len(known.messages), known.messages[-1].digest) if known.messages else None
        return Given(history, originals, Ending(opening, len(given), messages[-1].digest), like, bool(extended))

    def message(self, format: Format, raw: Json, provider: Provider | None = None) -> Message:
        """Read one message, which the reader then owns."""
        message = read(format, raw, self._count, provider)
        if message.role != "user" or not message.parts:
            return message
        if self._is_output and message.parts[0].kind == "text" and self._is_output(as_message(raw)):
            return text_results.all_as_results(message)
        return text_results.with_second_reading(message)


def _gist(format: Format, raw: Json) -> int:
    """A quick hash of a message's ids and texts. Histories that share it are only taken for alike until compared."""
    return hash(tuple([(part.id, part.text) for part in format.read(raw).parts]))


def _changed(known: Sequence[Message], given: Sequence[object]) -> list[int]:
    """The remembered messages that must be read again. They are private copies, so a change in place shows too."""
    return [at for at, message in enumerate(known) if message.raw != given[at]]
