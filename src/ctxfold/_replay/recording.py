"""A recorded conversation, the terms under which every strategy plays it, and how each view follows the last."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

from .._agents.log import Charge, Log
from .._core.data import Json
from .._core.errors import InvalidInput
from .._core.history import History, Message, total
from .._formats.reader import Reader
from .._formats.request import Request, open_request
from .._pure import repair
from .._service import Meter
from .._settings.budget import budget_for
from .._settings.config import Config, configure
from .as_recorded import AsRecorded, RequestSize
from .needs import Needs, needs
from .prose import Prose
from .texts import Texts


class Recording:
    """A conversation to play. `options` are the request's keywords, and `model` is the one that its log names."""

    def __init__(self, name: str, recorded: Any, options: Json, config: Config, model: str | None = None) -> None:
        given = open_request(recorded, **options)
        if given.off_limits:
            raise InvalidInput(f"cannot be replayed: {given.off_limits}")
        # A prefix may hold nothing that is particular to its format, so the format is settled here.
        self.name, self.options = name, {**options, "format": given.format.name}
        # The agent mended its own broken pairs before it sent them. No strategy is to blame for those.
        self.request = self.open(repair(recorded, format=given.format.name))
        self.model = config.model or given.model or model
        sized = config.budget or config.window
        self.config = config if sized else configure(config, {"model": self.model})
        self.budget = budget_for(self.config, output=given.output)
        self.cache = replace(given, named_model=self.model).cache_rules(config)
        self._meter = Meter(self.config)
        self.count, self._factor = self._meter.count, self._meter.factor(given)
        self.fixed = self.fixed_in(self.request)
        self.history = self.reader().read(self.request).history
        messages = self.history.messages
        self.replies = [step for step in self.history.steps if step.start and messages[step.start].role == "assistant"]
        """The steps before which a request was sent."""
        self._charges: list[Charge | None] = [None] * len(self.replies)
        self._lacks_compactions = False
        if not self.replies:
            raise InvalidInput("nothing to replay: the assistant never replies")

    @classmethod
    def of(cls, name: str, log: Log, config: Config) -> "Recording":
        """All that a log records, without the agent's own compactions."""
        recording = cls(name, log.recorded, log.options, config, log.model)
        recording._note_charges(log)
        return recording

    @cached_property
    def whole_sizes(self) -> list[RequestSize]:
        """The size of each request if nothing is compacted."""
        sizes: list[RequestSize] = []
        counted, read = self.fixed, 0
        for reply in self.replies:
            unchanged = counted if sizes else None
            for message in self.history.messages[read : reply.start]:
                if message.resets:  # The provider ignores what comes before its own compaction.
                    counted, unchanged = self.fixed, self.fixed if sizes else None
                counted += message.size.tokens
            sizes.append(RequestSize(counted, unchanged))
            read = reply.start
        return sizes

    @cached_property
    def as_recorded(self) -> AsRecorded | None:
        """The run as the agent made it. None if the agent compacted, and no usage shows what it sent afterwards."""
        if self._lacks_compactions:
            return None
        return AsRecorded(self.whole_sizes, self._charges, self.cache, self._factor)

    @cached_property
    def needs(self) -> list[Needs]:
        """What each request should have had in view."""
        return list(needs(self.request, self.history, self.replies, self.budget / self._factor))

    @cached_property
    def prose(self) -> Prose:
        """What the agent said, indexed once for all strategies."""
        return Prose(self.history.messages)

    @cached_property
    def texts(self) -> Texts:
        """The recording's messages for the page. Each strategy adds those that it writes."""
        texts = Texts(self.count)
        for message in self.history.messages[: self.replies[-1].start]:
            texts.add(message.digest, message, is_original=True)
        return texts

    def open(self, request: Any) -> Request:
        """Take apart a request of this conversation, or a view of one."""
        return open_request(request, **self.options)

    def reader(self) -> Reader:
        """A reader that remembers nothing yet."""
        return Reader(self.count, self.config.tool_output)

    def fixed_in(self, request: Request, history: History | None = None) -> int:
        """The count of the system prompt and the tool definitions."""
        return total(self._meter.fixed(request, history).values()).tokens

    def tokens(self, counted: int) -> int:
        """A count, in the model's tokens."""
        return ceil(counted * self._factor)

    def _note_charges(self, log: Log) -> None:
        given = self.open(log.recorded)
        # Repair adds and drops results, and leaves the replies the objects that they were.
        charges = dict(zip(map(id, [*given.prompt, *given.messages]), log.charges_of_recorded(), strict=False))
        seen: set[str] = set()
        for number, reply in enumerate(self.replies):
            charge = charges.get(id(self.request.messages[reply.start]))
            if charge and charge.key not in seen:
                seen.add(charge.key)
                self._charges[number] = charge
        self._lacks_compactions = not seen and log.request != log.recorded


# What a provider's cache can hold of a view: the leading messages that are unchanged since the last request.


class SentView(NamedTuple):
    """A view, beside the one before it."""

    history: History
    messages: Sequence[Message]
    """The messages that the provider reads."""
    same: int
    """How many of the messages opened the view before too."""
    size: RequestSize
    broke: bool
    """Whether the view fails to extend the one before."""


class LastView:
    """Remembers the last view of one conversation."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._reader = recording, recording.reader()
        self.last: Sequence[Message] = ()
        self._last_fixed: object = None

    def send(self, view: Request) -> SentView:
        """Measure a view, and remember it."""
        history = self._reader.read(view).history
        start = max(history.reset, 0)  # The provider ignores what comes before its own newest compaction.
        messages = history.messages[start:]
        same = _shared(messages, self.last)
        steady = (view.prompt, view.fixed) == self._last_fixed
        broke = self._last_fixed is not None and (same < len(self.last) or not steady)
        fixed = self._recording.fixed_in(view, history)
        whole, kept = (fixed + history.totals[at].less(history.totals[start]).tokens for at in (-1, start + same))
        self.last, self._last_fixed = messages, (view.prompt, view.fixed)
        return SentView(history, messages, same, RequestSize(whole, kept if steady else None), broke)


def _shared(new: Sequence[Message], old: Sequence[Message]) -> int:
    if new[: len(old)] == old:
        return len(old)
    differing = (at for at, (a, b) in enumerate(zip(new, old, strict=False)) if a.digest != b.digest)
    return next(differing, min(len(new), len(old)))
