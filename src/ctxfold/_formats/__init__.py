"""The wire formats. Only this package knows what a message looks like."""

from collections.abc import Iterable, Sequence

from .._core.data import Json
from .._core.errors import unknown
from .anthropic import Anthropic
from .base import Format
from .openai_chat import OpenAIChat

# Plain text reads the same in several formats, so the first with the right list key is the default.
FORMATS: dict[str, Format] = {format.name: format for format in (OpenAIChat(), Anthropic())}


def named(name: str) -> Format:
    """The format of this name."""
    if not isinstance(name, str) or name not in FORMATS:
        raise unknown("format", name, FORMATS)
    return FORMATS[name]


def recognise(messages: Iterable[Json], body: Json, candidates: Sequence[Format]) -> Format:
    """The format that claims the earliest message, or failing that the body."""
    for raw in messages:
        for format in candidates:
            if format.claims(raw):
                return format
    return next((format for format in candidates if format.claims_body(body)), candidates[0])
