"""Whose model a request is for, and what that provider charges for media and allows of them."""

import re
from functools import lru_cache
from typing import NamedTuple


class Provider(NamedTuple):
    """The defaults are for a model that is not known. They are the dearest and strictest of the common ones."""

    binds_thinking: bool = True
    """Whether its signed thinking is valid only while all before it is unchanged. A model with no name may be such."""
    max_images: int = 100
    page: int = 2300
    """The usual tokens for a page of a PDF. Most providers read both its text and its picture."""
    least_page: int = 258
    audio: int = 32
    """Tokens for a second."""
    video: int = 300
    """Tokens for a second, with its sound."""


UNKNOWN = Provider()
CLAUDE = Provider(least_page=1000)
OPENAI = Provider(binds_thinking=False, max_images=500, audio=10)
GEMINI = Provider(binds_thinking=False, max_images=3600, page=560, video=102)

# The first that matches counts. Gateways and clouds put prefixes and suffixes around these names.
_BY_NAME = (
    (r"claude-(?!haiku)[a-z]+-(?:4[-.][6-9]|[5-9])(?!\d)", CLAUDE._replace(max_images=600)),  # A window of a million.
    (r"claude", CLAUDE),
    (r"gemini-[12]\b", GEMINI._replace(page=258, video=300)),
    (r"gemini", GEMINI),
    (r"\b(?:(?:chat)?gpt|o[134]\b|codex)", OPENAI),
    (r"deepseek|kimi|glm|minimax|qwen|[ae]stral|mistral|grok|llama|gemma|\bnova\b", Provider(binds_thinking=False)),
)
# Binding began with Fable 5.1, and with the 5.5 releases of the other lines. A date is no minor version.
_BEFORE_BINDING = re.compile(
    r"claude-(?:[a-z]+-)?(?:[1-4](?!\d)|5(?![-.]\d\d?(?!\d)|\d))|claude-(?:opus|sonnet|haiku)-5[-.][0-4](?!\d)"
)


@lru_cache(maxsize=256)
def provider_of(model: str | None, usual: Provider = UNKNOWN) -> Provider:
    """The provider that a model's name shows, or else the usual one."""
    name = (model or "").lower()
    provider = next((provider for pattern, provider in _BY_NAME if re.search(pattern, name)), usual)
    if _BEFORE_BINDING.search(name):
        return provider._replace(binds_thinking=False)
    return provider
