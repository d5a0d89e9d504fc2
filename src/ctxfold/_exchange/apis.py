"""What must be known of each API beside its wire format: its routes, errors, plainest request and wrappers."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from .._core.data import Json, dumps, parse
from .._core.errors import InvalidInput
from .._service import Footing

_LONGEST_PATH = 4096  # No route is this long, and matching a longer one could be slow.
_OLLAMA_LOADING = ("num_ctx", "num_batch", "num_gpu", "main_gpu", "use_mmap", "num_thread")


class Api(NamedTuple):
    """A provider's way of taking a conversation."""

    format: str
    route: re.Pattern[str]
    """Matches a whole path. The groups are `base`, `model`, and `count` or `compact` for a route that does that."""
    error: Callable[[int, str], Json]
    overflow: Callable[[str], Json]
    question: Callable[[str | None, str, str, int], Json]
    """A body from a model, a system prompt, a user message and a cap on output."""
    asks: str
    """The path under the base that takes a question."""
    streams: str | None = None
    """The path that answers one with server-sent events. If it is the same path, the body must ask for them."""
    wrappers: tuple[tuple[str, ...], ...] = ((),)
    """The keys under which a body may hold the request itself. No keys means that the body is the request."""
    marker: str | None = None
    """A field that the request must have, on a route that takes other bodies too."""
    lists_models: bool = True
    has_plain_events: bool = True
    """Whether its streams are server-sent events, and not AWS's binary frames."""


class Route(NamedTuple):
    """A path that carries a conversation."""

    api: Api
    base: str
    model: str | None
    counts: bool
    compacts: bool

    def path(self, template: str, model: str | None) -> str:
        """Another path of the same API."""
        return quote(self.base, safe="/:@") + template.format(model=quote(model or "", safe=":@"))


# Errors.

_ANTHROPIC_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large", 502: "api_error"}
_GEMINI_STATUSES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 502: "UNAVAILABLE"}
_BEDROCK_TYPES = {401: "AccessDeniedException", 403: "AccessDeniedException", 502: "ServiceUnavailableException"}


def openai_error(status: int, message: str, code: str | None = None) -> Json:
    """An error in OpenAI's shape, which also serves for a route of no known API."""
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _openai_overflow(cause: str) -> Json:
    return openai_error(400, f"Your input exceeds the context window of this model. {cause}", "context_length_exceeded")


def _anthropic_error(status: int, message: str) -> Json:
    return {
        "type": "error",
        "error": {"type": _ANTHROPIC_TYPES.get(status, "invalid_request_error"), "message": message},
    }


def _anthropic_overflow(cause: str) -> Json:
    return _anthropic_error(400, f"prompt is too long: {cause}")


def _gemini_error(status: int, message: str) -> Json:
    return {"error": {"code": status, "message": message, "status": _GEMINI_STATUSES.get(status, "INVALID_ARGUMENT")}}


def _gemini_overflow(cause: str) -> Json:
    return _gemini_error(400, f"The input token count exceeds the maximum number of tokens allowed. {cause}")


def _bedrock_error(status: int, message: str) -> Json:
    return {"__type": _BEDROCK_TYPES.get(status, "ValidationException"), "message": message}


def _bedrock_overflow(cause: str) -> Json:
    return _bedrock_error(400, f"Input is too long for requested model. {cause}")


def _ollama_error(status: int, message: str) -> Json:
    return {"error": message}


def _ollama_overflow(cause: str) -> Json:
    return _ollama_error(400, f"the input length exceeds the context length: {cause}")


# Questions.


def _chat_question(model: str | None, system: str, prompt: str, cap: int) -> Json:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    # Some servers ignore the newer name for the cap. Those that refuse this one say so.
    return {"model": model, "messages": messages, "max_tokens": cap}


def _responses_question(model: str | None, system: str, prompt: str, cap: int) -> Json:
    items = [{"role": "user", "content": prompt}]
    return {"model": model, "instructions": system, "input": items, "max_output_tokens": cap, "store": False}


def _anthropic_question(model: str | None, system: str, prompt: str, cap: int) -> Json:
    return {"model": model, **_cloud_claude_question(model, system, prompt, cap)}


def _cloud_claude_question(model: str | None, system: str, prompt: str, cap: int) -> Json:
    return {"system": system, "messages": [{"role": "user", "content": prompt}], "max_tokens": cap}


def _gemini_question(model: str | None, system: str, prompt: str, cap: int) -> Json:
    return {
        "systemInstruction": {"parts": [{"text": system}]},
        "contents": [{"role": "user", "parts": [{"text": prompt}]}],
        "generationConfig": {"maxOutputTokens": cap},
    }


def _converse_question(model: str | None, system: str, prompt: str, cap: int) -> Json:
    return {
        "system": [{"text": system}],
        "messages": [{"role": "user", "content": [{"text": prompt}]}],
        "inferenceConfig": {"maxTokens": cap},
    }


def _ollama_question(model: str | None, system: str, prompt: str, cap: int) -> Json:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    return {"model": model, "messages": messages, "stream": False, "options": {"num_predict": cap}}


# The APIs.


def _ending(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?P<base>.*){pattern}")


_BEDROCK_MODEL = "/model/(?P<model>[^/]++(?:/[^/]++){0,3})"  # An ARN has slashes of its own.
_GEMINI_METHODS = r":(?:generateContent|streamGenerateContent|(?P<count>countTokens))"
_CHAT = Api(
    format="openai-chat",
    route=_ending("/chat/completions"),
    error=openai_error,
    overflow=_openai_overflow,
    question=_chat_question,
    asks="/chat/completions",
    streams="/chat/completions",
)
_RESPONSES = Api(
    format="openai-responses",
    route=_ending("/responses(?:(?P<count>/input_tokens)|(?P<compact>/compact))?"),
    error=openai_error,
    overflow=_openai_overflow,
    question=_responses_question,
    asks="/responses",
    streams="/responses",
)
_ANTHROPIC = Api(
    format="anthropic",
    # OpenAI's threads have a route of this name too.
    route=re.compile(r"(?P<base>|.*/(?!thread_)[^/]*)/messages(?P<count>/count_tokens)?"),
    error=_anthropic_error,
    overflow=_anthropic_overflow,
    question=_anthropic_question,
    asks="/messages",
    streams="/messages",
)
_CLAUDE_ON_VERTEX = _ANTHROPIC._replace(
    route=_ending("/publishers/anthropic/models/(?:(?P<count>count-tokens)|(?P<model>[^/:]+)):(?:r|streamR)awPredict"),
    question=_cloud_claude_question,
    asks="/publishers/anthropic/models/{model}:rawPredict",
    streams=None,
    lists_models=False,
)
_GEMINI = Api(
    format="gemini",
    route=_ending(f"/(?!v1internal:)(?P<model>[^/:]+){_GEMINI_METHODS}"),
    error=_gemini_error,
    overflow=_gemini_overflow,
    question=_gemini_question,
    asks="/{model}:generateContent",
    streams="/{model}:streamGenerateContent?alt=sse",
    wrappers=(("generateContentRequest",), ()),
)
# Where Gemini CLI goes after a login with Google.
_CODE_ASSIST = _GEMINI._replace(
    route=_ending(f"/v1internal{_GEMINI_METHODS}"),
    asks="/v1internal:generateContent",
    streams="/v1internal:streamGenerateContent?alt=sse",
    wrappers=(("request",),),
    lists_models=False,
)
_CONVERSE = Api(
    format="bedrock",
    route=_ending(_BEDROCK_MODEL + "/(?:converse|converse-stream|(?P<count>count-tokens))"),
    error=_bedrock_error,
    overflow=_bedrock_overflow,
    question=_converse_question,
    asks="/model/{model}/converse",
    wrappers=(("input", "converse"), ()),
    marker="messages",
    has_plain_events=False,
    lists_models=False,
)
_CLAUDE_ON_BEDROCK = _CONVERSE._replace(
    format="anthropic",
    route=_ending(_BEDROCK_MODEL + "/(?:invoke|invoke-with-response-stream|(?P<count>count-tokens))"),
    question=_cloud_claude_question,
    asks="/model/{model}/invoke",
    wrappers=(("input", "invokeModel", "body"), ()),
    marker="anthropic_version",
)
_OLLAMA = Api(
    format="ollama",
    route=_ending("/api/chat"),
    error=_ollama_error,
    overflow=_ollama_overflow,
    question=_ollama_question,
    asks="/api/chat",
    marker="messages",  # A body without any only loads the model.
    lists_models=False,
)
_APIS = (
    _CHAT,
    _RESPONSES,
    _ANTHROPIC,
    _CLAUDE_ON_VERTEX,
    _GEMINI,
    _CODE_ASSIST,
    _CONVERSE,
    _CLAUDE_ON_BEDROCK,
    _OLLAMA,
)


def routes_of(method: str, target: str) -> list[Route]:
    """The APIs that a request may speak, if it carries a conversation. Among several, its body decides."""
    path = unquote(target.partition("?")[0]).rstrip("/")
    if method != "POST" or len(path) > _LONGEST_PATH:
        return []
    routes = []
    for api in _APIS:
        if match := api.route.fullmatch(path):
            found = match.groupdict()
            counts, compacts = bool(found.get("count")), bool(found.get("compact"))
            routes.append(Route(api, found["base"], found.get("model"), counts, compacts))
    return routes


# Taking a request out of what some routes put around it, and putting its view back in the same place.


class ApiRequest(NamedTuple):
    """A request as an API takes it: its route, its whole body as it came, and the request itself in that."""

    route: Route
    outer: Json
    keys: tuple[str, ...]
    """The keys that lead from the outer body to the request."""
    body: Json
    trigger: Json | None
    """The last item of a client that asks the server to compact. It is no part of the history, and must stay last."""
    declare: Callable[[Footing], list[Json] | None] | None = None
    """Gives the tools to send in place of the request's own, if there is no room for those."""

    @property
    def model(self) -> str | None:
        """The model, wherever it is named."""
        names = (self.route.model, self.outer.get("model"), self.body.get("model"))
        return next((name for name in names if isinstance(name, str)), None)

    @property
    def is_for_a_reply(self) -> bool:
        """Whether the request asks the model for its next step, and not for a count or a compaction."""
        return not (self.route.counts or self.route.compacts or self.trigger)

    def holding(self, body: Json) -> Json:
        """The same body with another request in it."""
        if self.trigger:
            body = {**body, "input": [*body["input"], self.trigger]}
        whole: Json = _with(self.outer, self.keys, body)
        return whole

    def around(self, body: Json) -> "ApiRequest":
        """Another request in the same place."""
        return self if body is self.body else self._replace(outer=self.holding(body), body=body)

    def asking(self, question: Json, model: str | None) -> Json:
        """The body for a question of ours. It is wrapped only if the API takes no bare request."""
        if self.route.api.format == "ollama" and isinstance(options := self.body.get("options"), dict):
            # With other options Ollama would load the model again, perhaps with too small a window.
            loading = {key: value for key, value in options.items() if key in _OLLAMA_LOADING}
            return {**question, "options": {**loading, **question["options"]}}
        if () in self.route.api.wrappers:
            return question
        return {**_with(self.outer, self.keys, question), "model": model}


def api_request_of(routes: Sequence[Route], outer: Any) -> ApiRequest | None:
    """The request in a body. None means that the body is of another kind, which the same route takes too."""
    for route in routes:
        if not isinstance(outer, dict):
            if route.api.marker:
                continue
            raise InvalidInput("the body is not a JSON object")
        for keys in route.api.wrappers:
            body = _under(outer, keys)
            if isinstance(body, dict) and (route.api.marker is None or route.api.marker in body):
                return ApiRequest(route, outer, keys, *_without_trigger(body))
    return None


def _without_trigger(body: Json) -> tuple[Json, Json | None]:
    match body.get("input"):
        case [*history, {"type": "compaction_trigger"} as trigger] if history:
            return {**body, "input": history}, dict(trigger)
    return body, None


def _under(value: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, str):  # Bedrock's count route holds a whole body as base64.
        return parse(b64decode(value))
    return value


def _with(value: Any, keys: Sequence[str], body: Json) -> Any:
    if keys:
        return {**value, keys[0]: _with(value[keys[0]], keys[1:], body)}
    if isinstance(value, str):
        return b64encode(dumps(body).encode()).decode()
    return body
