"""What the proxy must know of each API beside its wire format: its routes, its errors and its plainest request."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

from .._core.data import Json


class Api(NamedTuple):
    """`route` matches the end of a path. Its groups are `count`, for a route that only counts, and `model`."""

    format: str
    route: re.Pattern[str]
    error: Callable[[int, str], Json]
    overflow: Callable[[str], Json]
    question: Callable[[str | None, str, str, int], Json]
    """A body from a model, a system prompt, a user message and a cap on output."""


class Route(NamedTuple):
    """A path that carries a conversation."""

    api: Api
    counts: bool
    model: str | None


_ANTHROPIC_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large", 502: "api_error"}
_GEMINI_STATUSES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 502: "UNAVAILABLE"}


def openai_error(status: int, message: str, code: str | None = None) -> Json:
    """Also the shape for a route that is of no known API."""
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _openai_overflow(cause: str) -> Json:
    return openai_error(400, f"Your input exceeds the context window of this model. {cause}", "context_length_exceeded")


def _anthropic_error(status: int, message: str) -> Json:
    return {
        "type": "error",
        "error": {"type": _ANTHROPIC_TYPES.get(status, "invalid_request_error"), "message": message},
    }


def _gemini_error(status: int, message: str) -> Json:
    return {"error": {"code": status, "message": message, "status": _GEMINI_STATUSES.get(status, "INVALID_ARGUMENT")}}


_APIS = (
    Api(
        "openai-chat",
        re.compile(r"/chat/completions"),
        openai_error,
        _openai_overflow,
        lambda model, system, prompt, cap: {
            "model": model,
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": prompt}],
            "max_tokens": cap,  # Some servers ignore the newer name. Those that refuse this one say so.
        },
    ),
    Api(
        "openai-responses",
        re.compile(r"/responses(?P<count>/input_tokens)?"),
        openai_error,
        _openai_overflow,
        lambda model, system, prompt, cap: {
            "model": model,
            "instructions": system,
            "input": [{"role": "user", "content": prompt}],
            "max_output_tokens": cap,
            "store": False,
        },
    ),
    Api(
        "anthropic",
        # OpenAI's threads have a route of this name too.
        re.compile(r"(?:^|/(?!thread_)[^/]*)/messages(?P<count>/count_tokens)?"),
        _anthropic_error,
        lambda cause: _anthropic_error(400, f"prompt is too long: {cause}"),
        lambda model, system, prompt, cap: {
            "model": model,
            "system": system,
            "messages": [{"role": "user", "content": prompt}],
            "max_tokens": cap,
        },
    ),
    Api(
        "gemini",
        re.compile(r"/(?P<model>[^/:]+):(?:generateContent|streamGenerateContent|(?P<count>countTokens))"),
        _gemini_error,
        lambda cause: _gemini_error(
            400, f"The input token count exceeds the maximum number of tokens allowed. {cause}"
        ),
        lambda model, system, prompt, cap: {
            "systemInstruction": {"parts": [{"text": system}]},
            "contents": [{"role": "user", "parts": [{"text": prompt}]}],
            "generationConfig": {"maxOutputTokens": cap},
        },
    ),
)


def route_of(method: str, target: str) -> Route | None:
    """The API that a request speaks, if it carries a conversation."""
    path = unquote(target.partition("?")[0]).rstrip("/")
    for api in _APIS if method == "POST" else ():
        if (match := api.route.search(path)) and match.end() == len(path):
            return Route(api, bool(match.groupdict().get("count")), match.groupdict().get("model"))
    return None
