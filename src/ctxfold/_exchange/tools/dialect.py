"""What hidden rounds need of an API, beside its wire format.

A reply is taken apart into items: Anthropic's blocks, the output of Responses, or Chat's message and each of its calls.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from ..._core.data import Json, dumps
from ..._formats.base import Format


class FunctionCall(NamedTuple):
    """A call of a function. The arguments are an object, or its JSON."""

    id: str
    name: str
    arguments: Any


class Stream(ABC):
    """Turns the events of several rounds into those of one reply, without the calls of the `hidden` tools."""

    ping: ClassVar[bytes] = b": ping\n\n"

    def __init__(self, request: Json, hidden: Collection[str]) -> None:
        self.request, self.hidden = request, hidden
        self.id: str | None = None
        """The reply's id, once the client has been told one."""
        self.is_spliced = False
        """Whether the client's reply differs from the model's. Until it does, nothing is held back."""
        self.calls_passed: set[str] = set()
        self._shown = 0
        self._places: dict[int, int] = {}  # The client's number for each item of this round that it sees.
        self._ending: list[Json] = []  # This round's closing events, which wait until it is known to be the last.

    def next_round(self) -> None:
        """Get ready for the events of another round."""
        self.is_spliced, self._places, self._ending = True, {}, []

    def written(self, event: Json) -> bytes:
        """An event as it is sent."""
        return f"event: {event.get('type')}\ndata: {dumps(event)}\n\n".encode()

    @abstractmethod
    def passed(self, event: Json) -> Json | None:
        """What the client gets for an event now. An event that needs no change is returned itself."""

    @abstractmethod
    def call(self, item: Json) -> Iterator[Json]:
        """The events of a whole call that the client has not seen yet."""

    @abstractmethod
    def closing(self, whole: Json) -> Iterator[Json]:
        """The events that end the stream, as they would for this whole reply."""

    @abstractmethod
    def failure(self, error: Json) -> Iterator[Json]:
        """The events that end the stream with an error, which is the field `error` of a refusal."""

    def _next_place(self) -> int:
        self._shown += 1
        return self._shown - 1

    def _admits(self, call: FunctionCall) -> bool:
        """Whether the client is to see a call that has just begun."""
        if call.name in self.hidden:
            self.is_spliced = True
            return False
        self.calls_passed.add(call.id)
        return True

    def _renumbered(self, event: Json, key: str, opens: bool = False) -> Json | None:
        """An event with the client's number for its item under `key`. None if no event has opened the item."""
        if opens and event[key] not in self._places:
            self._places[event[key]] = self._next_place()
        if not self.is_spliced:
            return event
        return {**event, key: self._places[event[key]]} if event[key] in self._places else None

    def _held(self, event: Json) -> Json | None:
        if not self.is_spliced:
            return event
        self._ending.append(event)
        return None


class Dialect(ABC):
    """An API in which ctxfold answers its own tools."""

    format: ClassVar[Format]
    stream: ClassVar[type[Stream]]
    no_calls: ClassVar[Any] = "none"
    """The `tool_choice` that forbids all calls."""
    output_keys: ClassVar[tuple[str, ...]] = ("output_tokens", "total_tokens")
    """The figures of usage that count the output, the first of them alone."""
    continues_by: ClassVar[str | None] = None
    """The field in which a request may name an earlier reply, in place of bringing the history."""
    sends_deferred_tools: ClassVar[bool] = False
    """Whether a tool that the provider is to load later must be in every request, marked `defer_loading`."""

    # Requests.

    def has_one_reply(self, body: Json) -> bool:
        """Whether a request is answered at once, by one reply that may call `tools`."""
        return True

    @abstractmethod
    def wants_json(self, body: Json) -> bool:
        """Whether a request asks for structured output."""

    # Whole replies.

    @abstractmethod
    def items(self, reply: Json) -> list[Json]:
        """A reply's items, in order."""

    @abstractmethod
    def call_in(self, item: Json) -> FunctionCall | None:
        """The call that an item makes of a tool that the provider does not run."""

    @abstractmethod
    def with_call(self, item: Json, call: FunctionCall) -> Json:
        """An item that makes another call, whose arguments are an object."""

    @abstractmethod
    def is_cut_off(self, reply: Json) -> bool:
        """Whether the model was stopped before it had finished."""

    @abstractmethod
    def whole(self, last: Json, items: Sequence[Json]) -> Json:
        """The last round's reply with these items in place of its own."""

    def as_answer_to(self, reply: Json, request: Json) -> Json:
        """A reply with the client's own tools wherever it repeats the request. If it does not, the reply itself."""
        return reply

    # Histories.

    def able_to_stand(self, items: Sequence[Json]) -> list[Json]:
        """What a history can hold of a round's items, once some of its calls have been taken out."""
        return list(items)

    def without_bound_thinking(self, messages: list[Json]) -> list[Json]:
        """A client's history without the thinking that is valid only with ctxfold's tools and their rounds."""
        return messages

    @abstractmethod
    def messages(self, items: Sequence[Json]) -> list[Json]:
        """Some items as the messages of a history."""

    @abstractmethod
    def result(self, call: FunctionCall, content: Any) -> Json:
        """The result of a call."""

    @abstractmethod
    def answered(self, result: Json) -> str | None:
        """The id of the call that something is the result of, if it is a result."""

    def with_results(self, ids: Sequence[str], results: Sequence[Json], following: Sequence[Json]) -> list[Json]:
        """The messages that follow a reply, with more results among the first, in the order of the calls' `ids`."""
        theirs = next((at for at, one in enumerate(following) if not self.answered(one)), len(following))
        order: dict[str | None, int] = {id: at for at, id in enumerate(ids)}
        merged = sorted([*following[:theirs], *results], key=lambda one: order.get(self.answered(one), len(order)))
        return [*merged, *following[theirs:]]

    # The provider's own way to add a tool later, with the cache intact.

    def loads_tools(self, model: str) -> bool:
        """Whether a model has one."""
        return False

    def loading(self, call: FunctionCall, tools: Sequence[Json]) -> list[Json]:
        """The result of a call that loads these definitions, with anything that must follow it."""
        raise NotImplementedError

    def loaded_by(self, hidden: Sequence[Json]) -> set[str]:
        """The names of the tools that some messages and results load."""
        return set()

    # Streams.

    @abstractmethod
    def called_in(self, event: Json) -> str | None:
        """The name of the function whose call an event opens, as far as the event has it."""

    @abstractmethod
    def text_in(self, event: Json) -> str:
        """What an event adds to the reply's text."""
