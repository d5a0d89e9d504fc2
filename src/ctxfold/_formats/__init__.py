"""The wire formats. Only this package knows what a message looks like."""

from collections.abc import Iterable, Sequence
from importlib import import_module

from .._core.data import Json
from .._core.errors import InvalidInput, unknown
from .base import Format

# Each module has a FORMAT. Plain text reads the same in several, so the first with the right list key is the default.
_MODULES = (
    "openai_chat",
    "anthropic",
    "openai_responses",
    "pydantic_ai",
    "gemini",
    "bedrock",
    "langchain",
    "pi",
    "ollama",
)
_COMMON_ROLES = ("user", "assistant", "system")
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
    for index, raw in enumerate(messages):
        if len(raw) == 2 and raw.get("role") in _COMMON_ROLES and isinstance(raw.get("content"), str):
            continue  # No format claims plain text, and a chat may have thousands of such messages.
        for format in candidates:
            if format.claims(raw):
                return format
        # Any format that was guessed would look for `content`, and take this for an empty message.
        if raw.get("parts") and "content" not in raw:
            raise InvalidInput(
                f"message {index}: its 'parts' are in no format that ctxfold reads: {raw['parts']!r:.80}"
            )
    return next((format for format in candidates if format.claims_body(body)), None)
