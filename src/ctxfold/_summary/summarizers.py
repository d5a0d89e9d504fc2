"""Summarizers by name, as `PROVIDER:MODEL`. The built-in ones call models through their makers' SDKs."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from inspect import signature
from typing import Any, ClassVar

from .._core import checks
from .._core.data import Json
from .._core.errors import InvalidInput, missing_extra, unknown
from .._core.protocols import Summarizer, Summary, SummaryRequest
from .._settings.groups import SummarySettings

Factory = Callable[[str, str | None], Summarizer]

_CAP = re.compile(r"max_(?:completion_|output_)?tokens")
_NO_KEY = "none"  # Local servers need no key, but the SDKs insist on one.
_BUILT_IN = ("openai", "anthropic")
_registered: dict[str, Factory] = {}


def register_summarizer(name: str, factory: Factory) -> None:
    """Make `summarizer="NAME:MODEL"` mean `factory(model, url)`. The model may be empty, and the URL None."""
    if not checks.text(name) or ":" in name:
        raise InvalidInput(f"a summarizer's name must be text without a colon, not {name!r:.40}")
    _registered[name] = checks.function(factory)


def resolve(given: str | Summarizer, settings: SummarySettings) -> Summarizer:
    """The function that a setting stands for."""
    if not isinstance(given, str):
        return given
    name, _, model = given.partition(":")
    # The URL is the main summarizer's. A fallback of another provider must not send its key there.
    main = settings.summarizer.partition(":")[0] if isinstance(settings.summarizer, str) else ""
    url = None if main in _BUILT_IN and name != main else settings.summarizer_url
    if name in _BUILT_IN and name not in _registered:
        return (_OpenAISummarizer if name == "openai" else _AnthropicSummarizer)(model, url, settings.timeout)
    from importlib.metadata import entry_points

    installed = {point.name: point for point in entry_points(group="ctxfold.summarizers")}
    if name not in _registered and name not in installed:
        raise unknown("summarizer", name, [*_BUILT_IN, *_registered, *installed])
    try:
        summarizer: Summarizer = checks.function((_registered.get(name) or installed[name].load())(model, url))
    except Exception as error:
        raise InvalidInput(f"summarizer {given!r} cannot be loaded: {error}") from error
    return summarizer


class _SdkSummarizer(ABC):
    name: ClassVar[str]
    formats: ClassVar[tuple[str, ...]]
    keys: ClassVar[tuple[str, ...]]
    """The variables in which the SDK looks for a key."""

    def __init__(self, model: str, url: str | None, timeout: float) -> None:
        if not model:
            raise InvalidInput(f"summarizer {self.name!r} needs a model: {self.name}:MODEL")
        if url is not None and not re.match("https?://.", url):
            raise InvalidInput(f"summarizer_url: expected an http or https URL, not {url!r:.40}")
        try:
            self._sdk = import_module(self.name)
        except ImportError:
            raise missing_extra(self.name) from None
        self._model, self._url, self._timeout = model, url, timeout
        self._most_output: int | None = None

    def __call__(self, request: SummaryRequest) -> Summary:
        # Only the same model has the prefix in its cache.
        usable = isinstance(request.request, dict) and request.request.get("model") == self._model
        body = None
        if usable and request.format in self.formats:
            body = {k: v for k, v in request.request.items() if not (k.startswith("stream") or _CAP.fullmatch(k))}
        cap = min(request.max_tokens, self._most_output or request.max_tokens)
        try:
            return self._send(request, body, cap)
        except self._sdk.BadRequestError as error:
            # No table has every model's cap on output, but a refusal names it.
            named = [n for n in map(int, re.findall(r"\b\d{4,6}\b", str(error))) if n < cap]
            if not (_CAP.search(str(error)) and named) or "context" in str(error):
                raise
            self._most_output = max(named)
            return self._send(request, body, self._most_output)

    @property
    def _options(self) -> Json:
        keyless = self._url and not any(map(os.environ.get, self.keys))
        return {"base_url": self._url, "timeout": self._timeout, "api_key": _NO_KEY if keyless else None}

    @abstractmethod
    def _send(self, request: SummaryRequest, body: Json | None, cap: int) -> Summary:
        """Send the agent's own body, or else the request's texts."""


class _OpenAISummarizer(_SdkSummarizer):
    """OpenAI, and any server that speaks Chat Completions."""

    name, formats, keys = "openai", ("openai-chat", "openai-responses"), ("OPENAI_API_KEY",)

    def _send(self, request: SummaryRequest, body: Json | None, cap: int) -> Summary:
        with self._sdk.OpenAI(**self._options) as client:
            if body and body.get("tools"):
                body = body | {"tool_choice": "none"}
            if body and request.format == "openai-responses":
                reply = _create(client.responses.create, body | {"max_output_tokens": cap, "store": False})
                called = any(item.type.endswith("_call") for item in reply.output)
                stop = getattr(reply.incomplete_details, "reason", None) or ("tool_calls" if called else reply.status)
                return Summary(text=reply.output_text, stop_reason=stop, usage=reply.usage)
            messages = [{"role": "system", "content": request.system}, {"role": "user", "content": request.prompt}]
            body = body or {"model": self._model, "messages": messages}
            # Some servers know only the older name, and OpenAI's reasoning models only the newer.
            name = "max_tokens" if self._url else "max_completion_tokens"
            try:
                reply = _create(client.chat.completions.create, body | {name: cap})
            except self._sdk.BadRequestError as error:
                if name != "max_tokens" or "max_completion_tokens" not in str(error):
                    raise
                reply = _create(client.chat.completions.create, body | {"max_completion_tokens": cap})
        message, stop = reply.choices[0].message, reply.choices[0].finish_reason
        stop = "refusal" if message.refusal else "tool_calls" if message.tool_calls else stop
        return Summary(text=message.content or "", stop_reason=stop, usage=reply.usage)


class _AnthropicSummarizer(_SdkSummarizer):
    """Anthropic, and any server that speaks its Messages API."""

    name, formats, keys = "anthropic", ("anthropic",), ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")

    def _send(self, request: SummaryRequest, body: Json | None, cap: int) -> Summary:
        # The agent's `tool_choice` and `thinking` stay, since changing either would miss the cache.
        messages = [{"role": "user", "content": request.prompt}]
        body = body or {"model": self._model, "system": request.system, "messages": messages}
        thinking = (body.get("thinking") or {}).get("budget_tokens", 0)
        with self._sdk.Anthropic(**self._options) as client:
            reply = _create(client.messages.create, body | {"max_tokens": cap if cap > thinking else cap + thinking})
        text = "".join(block.text for block in reply.content if block.type == "text")
        return Summary(text=text, stop_reason=reply.stop_reason, usage=reply.usage)


def _create(method: Callable[..., Any], body: Json) -> Any:
    """Call an SDK's method with a body that may have fields that it does not know."""
    known = signature(method).parameters
    extra = {key: value for key, value in body.items() if key not in known} | (body.get("extra_body") or {})
    return method(**{key: value for key, value in body.items() if key in known} | {"extra_body": extra})
