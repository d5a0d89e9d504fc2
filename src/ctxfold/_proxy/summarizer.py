"""`--summarizer upstream`: summaries from the upstream itself, in the caller's API and with the caller's credential."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from .._core.data import Json, dumps, parse
from .._core.history import Kind
from .._core.summary import Summarizer, Summary, SummaryRequest
from .._formats import named
from .._formats.base import nested
from .apis import Route
from .upstream import Call, Upstream, head_of

_LONGEST = 8_000_000


class Caller(NamedTuple):
    """The request on whose behalf a summary is asked for."""

    upstream: Upstream
    call: Call
    route: Route
    model: str | None


caller: ContextVar[Caller] = ContextVar("caller")


def from_upstream(other_model: str) -> Summarizer:
    """Asks the model that the request names, unless another is given."""

    async def summarize(request: SummaryRequest) -> Summary:
        upstream, call, route, model = caller.get()
        if request.request is not None and not other_model:
            body = {key: value for key, value in request.request.items() if key not in ("stream", "stream_options")}
        else:
            body = route.api.question(other_model or model, request.system, request.prompt, request.max_tokens)
        path, _, query = call.target.partition("?")
        path = path.removesuffix("/count_tokens").removesuffix("/input_tokens")
        if route.model:  # Gemini has the model, and whether to stream, in the URL.
            path = f"{path.rpartition('/')[0]}/{other_model or route.model}:generateContent"
        query = "&".join(pair for pair in query.split("&") if pair != "alt=sse")
        headers = call.without("accept", "accept-encoding", "content-encoding", "idempotency-key")
        async with upstream.send(
            Call("POST", path + "?" * bool(query) + query, headers, dumps(body).encode())
        ) as reply:
            answer = parse(await head_of(reply, _LONGEST))
        if reply.status != 200 or not isinstance(answer, dict):
            raise ConnectionError(f"the upstream answered {reply.status}")
        return _summary(route.api.format, answer)

    return summarize


def _summary(format: str, answer: Json) -> Summary:
    choice = next(iter(answer.get("choices") or answer.get("candidates") or ()), answer)
    parts = [part for message in _messages(answer, choice) for part in named(format).read(message).parts]
    reasons = (choice.get(key) for key in ("finish_reason", "finishReason", "stop_reason"))
    reason = next(filter(None, reasons), nested(answer, "incomplete_details").get("reason"))
    return Summary(
        text="".join(part.text for part in parts if part.kind is Kind.TEXT),
        stop_reason="tool_use" if any(part.kind is Kind.CALL for part in parts) else reason and str(reason).lower(),
        usage=answer.get("usage") or answer.get("usageMetadata"),
    )


def _messages(answer: Json, choice: Json) -> Iterator[Any]:
    if choice is not answer:
        yield choice.get("message") or choice.get("content") or {}
    else:
        yield from answer.get("output", [answer])
