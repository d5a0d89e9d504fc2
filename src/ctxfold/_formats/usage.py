"""Reading the size of a prompt from a provider's usage figures."""

from collections.abc import Mapping
from contextlib import suppress

from .._core.data import plain
from .._core.errors import InvalidInput

# OpenAI's and Gemini's totals include cached tokens. Anthropic's and Bedrock's leave them out.
_TOTALS = ("prompt_tokens", "promptTokenCount", "prompt_token_count", "input_tokens", "inputTokens")
_APART = ("cache_read_input_tokens", "cache_creation_input_tokens", "cacheReadInputTokens", "cacheWriteInputTokens")


def usage_in(reply: object) -> int | None:
    """The tokens that the provider read, from its whole reply. A stream has none yet."""
    for key in ("usage", "usage_metadata", "usageMetadata"):
        if usage := reply.get(key) if isinstance(reply, Mapping) else getattr(reply, key, None):
            with suppress(InvalidInput):
                return prompt_tokens(usage)
    return None


def prompt_tokens(usage: object) -> int | None:
    """The tokens that the provider read, from its usage object or a plain number. None if it reported none."""
    figures = plain(usage)
    if figures is None or (isinstance(figures, int) and not isinstance(figures, bool)):
        return figures
    if isinstance(figures, dict):
        # With server tools the top level adds up several readings of the prompt.
        rounds = figures["iterations"] if isinstance(figures.get("iterations"), list) else []
        rounds = [r for r in rounds if isinstance(r, dict) and r.get("type") == "message"]
        figures = rounds[-1] if rounds else figures
        for key in _TOTALS:
            if isinstance(tokens := figures.get(key), int):
                apart = [figures.get(name) for name in _APART if key.startswith("input")]
                return tokens + sum(cached for cached in apart if isinstance(cached, int))
    raise InvalidInput(f"usage has no count of input tokens: {usage!r:.80}")
