"""What is known of a model by its name: its window, its tokenizer's family, and its provider's prices for media."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from .._core.errors import InvalidInput, due_to

_CLAUDE, _OTHERS = 1.4, 1.15
_O200K = ("gpt-4o", "gpt-4.1", "gpt-5", "gpt-6", "gpt-oss", "o1", "o3", "o4", "codex")

# Where genai-prices is wrong or silent. Models that cost the same can share one entry there, whatever their windows.
_CORRECTIONS = {
    r"gpt-5[\d.-]*-chat.*": 128_000,
    r"gpt-5\.5(-pro)?(-[\d-]+)?": 1_050_000,
    r"gemini-2\.5-flash-image.*": 32_768,
    r"gemini-3[\d.]*-(pro|flash)-image.*": 65_536,
    r"gemini-3-pro-preview|gemini-pro-latest": 1_048_576,
    r"deepseek-(chat|reasoner)": 131_072,
}
# From GPT-5 on, OpenAI sets this much of a large window aside for output, whatever the request asks for.
_OPENAI_OUTPUT, _OPENAI_LARGE = 128_000, 400_000
_GPT_5_OR_LATER = r"gpt-[5-9]"
_ON_BEDROCK = r"(?:[a-z-]+\.){1,2}(?=[a-z])(?P<name>.{1,200}?)(?:-v\d+)?(?::\w+)*"  # us.anthropic.NAME-v1:0
_SUFFIX = (
    r"(?:\[\w+\]|@\w+|:(?:free|online|nitro|floor|thinking|exacto)){1,9}$"  # Claude Code's, Vertex's, OpenRouter's.
)
# pydantic-ai and LangChain write PROVIDER:NAME. Ollama's NAME:TAG looks the same, so the providers are listed.
_FRAMEWORK_PREFIX = (
    r"^(openai|anthropic|azure|google|gemini|bedrock|deepseek|xai|grok|moonshotai|openrouter|litellm)"
    r"(?:[_-][a-z_-]+)?:(?=[a-z][\w.]*[-/]|o\d|arn:)"
)
_BEDROCK_REGIONS = ("", "us.", "global.")
_CLAUDE_RELEASE = r"(?P<line>claude-[a-z]+-\d+)[-.](?P<minor>[1-9]\d?)(?:-\d{8})?"


@lru_cache(maxsize=256)
def factor(model: str | None) -> float:
    """How many of this model's tokens to allow for each one estimated."""
    name = _with_slash(model or "").rpartition("/")[2]
    if not name or name.startswith(_O200K):
        return 1.0
    return _CLAUDE if "claude" in name else _OTHERS


@lru_cache(maxsize=256)
def limits(model: str) -> tuple[int, int]:
    """A model's window, and the most of it that can be input."""
    given = re.sub(_SUFFIX, "", _with_slash(model[-200:]))
    name = given.rpartition("/")[2]
    on_bedrock = re.fullmatch(_ON_BEDROCK, name)
    if on_bedrock:
        name = on_bedrock["name"]
    elif name.startswith("ft:"):  # ft:BASE:ORGANISATION:SUFFIX:ID is a model that was tuned at OpenAI.
        name = name.split(":")[1]
    name = name.replace("claude-mythos-", "claude-fable-")  # The two lines differ only in safeguards.
    window = next((size for pattern, size in _CORRECTIONS.items() if re.fullmatch(pattern, name)), None)
    for provider, entry in _entries(given, name, bool(on_bedrock)):
        window = window or _listed(provider, entry)
    if not window:
        raise due_to("window", InvalidInput(f"the window of model {model!r} is not known; set window or budget"))
    if window >= _OPENAI_LARGE and re.match(_GPT_5_OR_LATER, name):
        return window, window - _OPENAI_OUTPUT
    return window, window


def makers_name(model: str) -> str:
    """A model's name without what a gateway, a cloud or a framework puts around it."""
    name = re.sub(_SUFFIX, "", _with_slash(model)).rpartition("/")[2]
    on_bedrock = re.fullmatch(_ON_BEDROCK, name)
    return on_bedrock["name"] if on_bedrock else name


def _with_slash(model: str) -> str:
    """A name in lower case, with any provider before it written as gateways write it."""
    return re.sub(_FRAMEWORK_PREFIX, r"\1/", model.lower())


def _entries(given: str, name: str, is_on_bedrock: bool) -> Iterator[tuple[str | None, str]]:
    """Under which provider and name the table may have a model, the surest first. No provider means its maker."""
    if is_on_bedrock:
        yield "aws", given.rpartition("/")[2]
        # The table may have a model under only some of its regions.
        without_region = re.sub(r"^[a-z-]+\.(?=[a-z-]+\.[a-z])", "", given.rpartition("/")[2])
        yield from (("aws", region + without_region) for region in _BEDROCK_REGIONS)
    yield None, name
    # A host's figure holds for its own copy of a model. So it is taken only where the name says who the host is, or
    # where all copies are the maker's. An open model may be running on a small machine under the same name.
    host, slash, hosted = given.partition("/")
    if slash:
        yield host, hosted
    if name.startswith(("chatgpt-", "codex-")):
        yield "openai", name
    if name.startswith("gemini-"):
        yield "openrouter", "google/" + name.removesuffix("-customtools")
        yield "openrouter", "google/" + re.sub(r"-(?:preview|exp)-[\d-]+$", "", name)
    # The table trails a release by some weeks, and within a line of Claude's the window has never shrunk.
    if release := re.fullmatch(_CLAUDE_RELEASE, name):
        yield None, f"{release['line']}-{int(release['minor']) - 1}".removesuffix("-0")


def _listed(provider: str | None, name: str) -> int | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(name, None, provider, None)[1].context_window
    except LookupError:
        return None


class Provider(NamedTuple):
    """What a provider charges for media, and allows. The defaults are the dearest and strictest known."""

    binds_thinking: bool = True
    """Whether signed thinking is valid only while all before it is unchanged."""
    max_images: int = 100
    page: int = 2300
    """The usual tokens for a page of a PDF. Most providers read both its text and its picture."""
    least_page: int = 258
    audio: int = 32
    """Tokens for a second of sound."""
    video: int = 300
    """Tokens for a second of video, with its sound."""


UNKNOWN = Provider()
CLAUDE = Provider(least_page=1000)
OPENAI = Provider(binds_thinking=False, max_images=500, audio=10)
GEMINI = Provider(binds_thinking=False, max_images=3600, page=560, video=102)

OPENAI_NAMES = r"\b(?:(?:chat)?gpt|o[134]\b|codex)"

# The first pattern that matches counts. Gateways and clouds put prefixes and suffixes around these names.
_BY_NAME = (
    (r"claude-(?!haiku)[a-z]+-(?:4[-.][6-9]|[5-9])(?!\d)", CLAUDE._replace(max_images=600)),  # A window of a million.
    (r"claude", CLAUDE),
    (r"gemini-[12]\b", GEMINI._replace(page=258, video=300)),
    (r"gemini", GEMINI),
    (OPENAI_NAMES, OPENAI),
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
