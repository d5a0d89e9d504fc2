"""What users can plug in: a store, a reducer and a summarizer."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


class Store(Protocol):
    """Bytes under keys. Threads share a store, and each call must see all that earlier calls have done.

    A key has only `a-z`, `0-9`, `-`, `.` and `/`. Any exception that a method raises becomes a `StoreError`.
    """

    def get(self, keys: Sequence[str], /) -> Mapping[str, bytes]:
        """The values of those of these keys that are taken."""

    def add(self, values: Mapping[str, bytes], /) -> object:
        """Store each value, in order, unless its key is taken. Of two writers of one key, only the first succeeds."""

    def keys(self, prefix: str, /) -> Iterable[str]:
        """Every key that starts this way, in any order."""

    def delete(self, keys: Sequence[str], /) -> object:
        """Remove these keys. A key that is not there is no error."""


METHODS = ("get", "add", "keys", "delete")
"""The methods of a `Store`."""


class Reducer(Protocol):
    """A function that shortens one tool's results. Only results that are too large are passed to it."""

    def __call__(self, text: str, limit: int, /) -> str | None:
        """At most `limit` characters to show in place of `text`, or None to leave it to the built-in reducers.

        If the shortened text has too many tokens, the reducer is called again with a lower limit.
        """


@dataclass(frozen=True, kw_only=True, slots=True)
class SummaryRequest:
    """A call that a summarizer is to make to a model. `system` and `prompt` are always enough for that."""

    system: str
    """The instructions."""
    prompt: str
    """The user message: the steps as text, or summaries to merge."""
    max_tokens: int
    """The cap on output, with room for reasoning. The prompt says how long the summary itself may be."""
    request: Any = field(default=None, repr=False)
    """With `summary_on_prefix`, the agent's own request with the instructions appended, to send in their place."""
    format: str | None = None
    """The wire format of `request`."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Summary:
    """A model's answer."""

    text: str
    stop_reason: str | None = None
    """In the provider's own word, such as "stop", "length" or "tool_use"."""
    usage: Any = None
    """The provider's usage object, or a dict with `input_tokens` and `output_tokens`."""


Summarizer = Callable[[SummaryRequest], str | Summary | Awaitable[str | Summary]]
