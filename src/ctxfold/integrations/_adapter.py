"""What the adapters share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from .._compactor import Compactor, service_of
from .._core.data import Json
from .._core.errors import InvalidInput, missing_extra
from .._core.loop import in_thread
from .._core.owner import owner_of
from .._core.report import View
from .._exchange.answers import final_answer
from .._formats.request import open_request
from .._service import Answer, Reach

T = TypeVar("T")
Scope = str | Callable[[Any], str]
"""Whose data it is, or a function that tells from the framework's context."""


class MissingExtra(InvalidInput, ImportError):
    """An adapter's framework is missing. Code that treats an adapter as optional expects an `ImportError`."""


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Surrounds the imports of a framework. A release that is too old lacks a name, which the extra mends too."""
    try:
        yield
    except ImportError as error:
        raise MissingExtra(f"{missing_extra(name)} ({error})") from None


def checked(compactor: object, scope: Scope, conversation: Any = None) -> Compactor:
    """The compactor, once an adapter's arguments are checked. A mistake would surface deep inside the framework."""
    if not isinstance(compactor, Compactor):
        raise InvalidInput(f"expected a Compactor, not {compactor!r:.40}")
    owner_of("" if callable(scope) else scope, None if callable(conversation) else conversation)
    return compactor


def resolve(setting: T | Callable[[Any], T], context: object) -> T:
    """The value of a setting that may depend on the run."""
    return setting(context) if callable(setting) else setting


def jsonable(value: Any) -> Any:
    """A copy as plain data. Frameworks let any object into their metadata, and only its type is the same each time."""
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [jsonable(item) for item in value]
    return value if value is None or isinstance(value, (str, int, float, bytes)) else type(value).__name__


def reach(compactor: Compactor, messages: list[Json], format: str, scope: str, conversation: str | None) -> Reach:
    """What the tools may get at. A run may resume at a call in another process, which never had the view."""
    return service_of(compactor).reach(open_request(messages, format), owner_of(scope, conversation))


def run_tool(compactor: Compactor, within: Reach, name: str, arguments: Any) -> Answer:
    """`Compactor.run_tool` without the view, and with any images."""
    return service_of(compactor).run_tool(within, name, arguments)


async def remember(compactor: Compactor, view: View, reply: object) -> None:
    """Store the final answer to a view for the scope's other conversations, as `Compactor.call` does by itself."""
    service, receipt = service_of(compactor), view._receipt
    if receipt and service.remembers(receipt.owner) and (answer := final_answer(reply)):
        await in_thread(service.remember, open_request(view.messages, view.report.format), receipt.owner, answer)


def as_reply(text: str, has_calls: bool) -> Json:
    """A framework's own kind of reply, in a shape that a provider could have sent."""
    return {"role": "assistant", "content": text, "stop_reason": "tool_use" if has_calls else "end_turn"}


class Mirror(Generic[T]):
    """Messages that stand for a framework's objects, and the way back from a view of them.

    An edit copies only what it changes. So each message is given an empty list, whose identity outlives any edit
    and which, unlike a number, is the same to a hash wherever the message is.
    """

    def __init__(self, pairs: Iterable[tuple[Json, T]]) -> None:
        tagged = [({**message, "origin": []}, original) for message, original in pairs]
        self.messages = [message for message, _ in tagged]
        self._sources = {id(pair[0]["origin"]): pair for pair in tagged}

    def source(self, message: Json) -> tuple[Json, T] | None:
        """A message of the view as it was given, and its object. None if it is new, or came from the store."""
        return self._sources.get(id(message.get("origin")))
