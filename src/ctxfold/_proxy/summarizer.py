"""`--summarizer upstream`: summaries from the upstream itself, in the caller's API and with the caller's credential."""

from contextvars import ContextVar
from typing import NamedTuple

from .._core.data import Json, dumps
from .._core.protocols import Summarizer, Summary, SummaryRequest
from .._exchange.answers import LONGEST_REPLY, summary_in
from .._exchange.apis import ApiRequest
from .._formats.base import nested
from .._providers.overflow import classify_error
from .upstream import Upstream, UpstreamCall, head_of

_LOW_CAP = 4096  # Any model can write this much.
_NOT_ASKED = ("stream", "stream_options", "background", "max_completion_tokens", "generation_config", "compaction")
# The agent's own `generationConfig` may ask for JSON. Ollama has its cap in `options`, and streams unless told not to.
_OF_THE_QUESTION = ("max_tokens", "max_output_tokens", "store", "generationConfig", "options", "stream")


class Caller(NamedTuple):
    """The request on whose behalf a summary is asked for."""

    upstream: Upstream
    call: UpstreamCall
    api_request: ApiRequest


class _Manner(NamedTuple):
    """How a summary is asked for, in the points on which servers differ."""

    cap: int
    streams: bool = False
    renames_cap: bool = False
    omits_cap: bool = False


caller: ContextVar[Caller] = ContextVar("caller")


def from_upstream(other_model: str) -> Summarizer:
    """A summarizer that asks the model that the request names, unless another is given."""

    async def summarize(request: SummaryRequest) -> Summary:
        upstream, call, api_request = caller.get()
        model = other_model or api_request.model
        manner: _Manner | None = _first_manner(upstream.url(call), call, request.max_tokens)
        while manner:
            body = _question(api_request, request, other_model, manner)
            async with upstream.send(_call(call, api_request, model, body, manner.streams)) as reply:
                data = await head_of(reply, LONGEST_REPLY)
            if reply.status == 200:
                return summary_in(api_request.route.api.format, data)
            manner = _next_manner(manner, api_request, body, reply.status, data)
        raise ConnectionError(f"the upstream answered {reply.status}")

    return summarize


def _first_manner(url: str, call: UpstreamCall, cap: int) -> _Manner:
    """The backend of a ChatGPT login is known to take only streams, and no cap. Other servers say so by refusing."""
    if "/backend-api/codex/responses" in url or (call.header("chatgpt-account-id") and "/responses" in url):
        return _Manner(cap, streams=True, omits_cap=True)
    return _Manner(cap)


def _next_manner(manner: _Manner, api_request: ApiRequest, body: Json, status: int, refusal: bytes) -> _Manner | None:
    """Another way to ask, if a refusal suggests one. Each way is tried only once."""
    if "max_tokens" in body and b"max_completion_tokens" in refusal:
        return manner._replace(renames_cap=True)
    if manner.cap > _LOW_CAP and not manner.omits_cap and classify_error(status, refusal).kind == "output":
        return manner._replace(cap=_LOW_CAP)
    if "max_output_tokens" in body and b"max_output_tokens" in refusal:
        return manner._replace(omits_cap=True)
    if not manner.streams and api_request.route.api.streams and b"stream" in refusal.lower().replace(b"upstream", b""):
        return manner._replace(streams=True)
    return None


def _question(api_request: ApiRequest, request: SummaryRequest, other_model: str, manner: _Manner) -> Json:
    api = api_request.route.api
    body = api.question(other_model or api_request.model, request.system, request.prompt, manner.cap)
    if request.request is not None and not other_model:
        body = _on_prefix(request.request, body)
    if version := api_request.body.get("anthropic_version"):  # Each cloud has its own version.
        body["anthropic_version"] = version
    if manner.renames_cap:
        body["max_completion_tokens"] = body.pop("max_tokens")
    if manner.omits_cap:
        body.pop("max_output_tokens", None)
    if manner.streams and api.streams == api.asks:
        body["stream"] = True
    return body


def _call(
    original: UpstreamCall, api_request: ApiRequest, model: str | None, body: Json, streams: bool
) -> UpstreamCall:
    route = api_request.route
    headers = original.without("accept", "accept-encoding", "content-encoding", "idempotency-key")
    target = route.path(route.api.asks, model)
    if streams and route.api.streams:
        target = route.path(route.api.streams, model)
        headers.append(("Accept", "text/event-stream"))
    for pair in original.target.partition("?")[2].split("&"):
        if pair and pair != "alt=sse":
            target += ("&" if "?" in target else "?") + pair
    return UpstreamCall("POST", target, headers, b"").with_body(dumps(api_request.asking(body, model)).encode())


def _on_prefix(request: Json, question: Json) -> Json:
    """The agent's own request, with the question's cap on output. All that the cache depends on stays."""
    body = {key: value for key, value in request.items() if key not in _NOT_ASKED}
    body |= {key: question[key] for key in _OF_THE_QUESTION if key in question}
    if "inferenceConfig" in question:
        thinking = nested(nested(body, "additionalModelRequestFields"), "thinking").get("budget_tokens", 0)
        body["inferenceConfig"] = {"maxTokens": question["inferenceConfig"]["maxTokens"] + thinking}
    if (thinking := nested(body, "thinking").get("budget_tokens", 0)) >= body.get("max_tokens", thinking + 1):
        body["max_tokens"] += thinking
    return body
