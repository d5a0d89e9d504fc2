"""Reading the size of a prompt from a provider's usage figures.

When a provider runs a tool itself, such as a web search, it reads the prompt again after each result, and reports the
sum. The sum is the right figure for the bill, and says nothing of the prompt's size.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from .._core.data import Json, plain
from .._core.errors import InvalidInput
from .._providers.prices import Tokens

# OpenAI's and Gemini's totals include cached tokens. Anthropic's and Bedrock's leave them out.
_TOTALS = (
    "prompt_tokens",
    "promptTokenCount",
    "prompt_token_count",
    "input_tokens",
    "inputTokens",
    "prompt_eval_count",
)
_APART = ("cache_read_input_tokens", "cache_creation_input_tokens", "cacheReadInputTokens", "cacheWriteInputTokens")
_READ = (
    "cache_read_input_tokens",
    "cacheReadInputTokens",
    "cached_tokens",
    "prompt_cache_hit_tokens",
    "cachedContentTokenCount",
    "cached_content_token_count",
    "cache_read",
    "prompt_eval_cached_count",
)
_WRITTEN = ("cache_creation_input_tokens", "cacheWriteInputTokens", "cache_write_tokens", "cache_creation")
_OUTPUT = (
    "output_tokens",
    "completion_tokens",
    "outputTokens",
    "candidatesTokenCount",
    "candidates_token_count",
    "eval_count",
)
_THOUGHTS = ("thoughtsTokenCount", "thoughts_token_count")  # Gemini counts these apart from its output.
OLLAMAS_FIELDS = ("prompt_eval_count", "prompt_eval_cached_count", "eval_count")  # Of the reply, which has no usage.
_USES_OF_HOSTED_TOOLS = ("server_tool_use", "server_side_tool_usage_details", "num_server_side_tools_used")

# The two patterns name what a client runs, so that a tool or a call of a new type is taken to be the provider's.
_CLIENTS_TOOL = r"function|custom|namespace|local_shell|apply_patch|(?:computer|bash|text_editor|memory)(?:_\w+)?"
_CLIENTS_CALL = r"(?:function|custom_tool|local_shell|shell|apply_patch|computer|tool_search|tool)_call\b"
HOSTED_ITEM = rf"(?!{_CLIENTS_CALL})\w+_call|\w+_(?:call|search)_output|program_output|(?:server|mcp)_tool_use"
"""The types of the items and blocks of a reply that show that the provider ran a tool."""
_SEARCHING_MODEL = re.compile(r"search|sonar|compound|:online")


class Reported(NamedTuple):
    """A provider's count of input tokens."""

    tokens: int
    is_one_reading: bool = False
    """Whether the figure is known to count the prompt once, and nothing else."""
    billed: Tokens | None = None
    """All that the request was billed for, if the report says how much of it the cache had."""


def offers_hosted_tools(body: Json, tools: object) -> bool:
    """Whether the provider may run tools of its own for a request. Gemini's have no type, and are counted apart."""
    if not (body or tools):
        return False
    if any(body.get(key) is not None for key in ("web_search_options", "search_parameters", "mcp_servers", "plugins")):
        return True
    if _SEARCHING_MODEL.search(str(body.get("model"))):
        return True
    kinds = {str(_field(tool, "type") or "function") for tool in (tools if isinstance(tools, (list, tuple)) else ())}
    return not all(re.fullmatch(_CLIENTS_TOOL, kind) for kind in kinds)


def report_in(reply: object) -> Reported | None:
    """What a whole reply says of the size of its prompt. A stream says nothing yet."""
    items = _field(reply, "output") or _field(reply, "content")
    ran_tools = None
    if isinstance(items, list):
        ran_tools = any(re.fullmatch(HOSTED_ITEM, str(_field(item, "type"))) for item in items)
    for key in ("usage", "usage_metadata", "usageMetadata"):
        if usage := _field(reply, key):
            with suppress(InvalidInput):
                return report_of(usage, ran_tools)
    if isinstance(_field(reply, "prompt_eval_count"), int):
        return report_of({key: _field(reply, key) for key in OLLAMAS_FIELDS})
    return None


def usage_in(reply: object) -> int | None:
    """The size of a whole reply's prompt, as a plain number."""
    reported = report_in(reply)
    return reported.tokens if reported else None


def report_of(usage: object, ran_tools: bool | None = None) -> Reported | None:
    """What a usage object or a number says of the prompt's size. `ran_tools` is None if the reply is not at hand."""
    figures = plain(usage)
    tokens = prompt_tokens(figures)
    if tokens is None:
        return None
    if isinstance(figures, dict):
        # Only the first round read the prompt alone. The later ones read the tools' results with it.
        if rounds := _rounds(figures):
            return Reported(prompt_tokens(rounds[0]) or 0, is_one_reading=True, billed=billed_in(figures))
        if any(_is_used(figures.get(key)) for key in _USES_OF_HOSTED_TOOLS):
            return None
    if ran_tools:
        return None
    return Reported(tokens, is_one_reading=ran_tools is not None, billed=billed_in(figures))


def billed_in(usage: object) -> Tokens | None:
    """A usage object's tokens by how they are billed. None if it says nothing of the cache, or has no count."""
    figures = plain(usage)
    if not isinstance(figures, dict):
        return None
    details = [figures, *(value for value in figures.values() if isinstance(value, dict))]

    def found(names: tuple[str, ...]) -> int | None:
        return next((one[name] for name in names for one in details if isinstance(one.get(name), int)), None)

    read, written = found(_READ), found(_WRITTEN)
    if (read is None and written is None) or not any(isinstance(figures.get(key), int) for key in _TOTALS):
        return None
    uncached = max(0, (prompt_tokens(figures) or 0) - (read or 0) - (written or 0))
    output = (found(_OUTPUT) or 0) + (found(_THOUGHTS) or 0)
    return Tokens.reported(uncached, read or 0, written or 0, found(("ephemeral_1h_input_tokens",)) or 0, output)


def prompt_tokens(usage: object) -> int | None:
    """All the tokens that the provider read, from its usage object or a plain number. None if it reported none."""
    figures = plain(usage)
    if figures is None or (isinstance(figures, int) and not isinstance(figures, bool)):
        return figures
    if isinstance(figures, dict):
        for key in _TOTALS:
            if isinstance(tokens := figures.get(key), int):
                apart = [figures.get(name) for name in _APART if key.startswith("input")]
                return tokens + sum(cached for cached in apart if isinstance(cached, int))
        if rounds := _rounds(figures):
            return sum(prompt_tokens(one) or 0 for one in rounds)
    raise InvalidInput(f"usage has no count of input tokens: {usage!r:.80}")


def _rounds(figures: Json) -> list[Json]:
    rounds = figures["iterations"] if isinstance(figures.get("iterations"), list) else []
    return [one for one in rounds if isinstance(one, dict) and one.get("type") == "message"]


def _is_used(counts: object) -> bool:
    return any(counts.values()) if isinstance(counts, dict) else bool(counts)


def _field(holder: object, key: str) -> Any:
    return holder.get(key) if isinstance(holder, Mapping) else getattr(holder, key, None)
