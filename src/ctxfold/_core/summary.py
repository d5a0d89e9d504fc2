"""What a summarizer is asked, and what it answers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True, slots=True)
class SummaryRequest:
    """One call to a model. `system` and `prompt` are always enough to answer it."""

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
