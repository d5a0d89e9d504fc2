"""The wire formats. Only this package knows what a message looks like."""

from collections.abc import Iterable, Sequence
from importlib import import_module

from .._core.data import Json
from .._core.errors import unknown
from .base import Format

# Each has a FORMAT. Plain text reads the same in several, so the first with the right list key is the default.
_MODULES = (
    "openai_chat",
    "anthropic",
    "openai_responses",
    "gemini",
    "bedrock",
    "langchain",
    "pi",
)
FORMATS: dict[str, Format] = {f.name: f for f in (import_module(f".{name}", __name__).FORMAT for name in _MODULES)}


def named(name: str) -> Format:
    """The format of this name."""
    if not isinstance(name, str) or name not in FORMATS:
        raise unknown("format", name, FORMATS)
    return FORMATS[name]


def recognise(messages: Iterable[Json], body: Json, candidates: Sequence[Format]) -> Format | None:
    """The format that claims the earliest message, or failing that the body."""
    if len(candidates) == 1:
        return candidates[0]
    for raw in messages:
        for format in candidates:
            if format.claims(raw):
                return format
    return next((format for format in candidates if format.claims_body(body)), None)
