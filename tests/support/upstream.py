"""A scripted model server on loopback. It speaks Chat Completions, Responses and Anthropic Messages, streamed or not.

with Upstream(lambda request: Reply("Hello.")) as upstream:
    ...  # Point a client at `upstream.url`, then look at `upstream.requests`.
"""

import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    """What a client sent. `format` is ctxfold's name for the API, and header names are in lower case."""

    number: int
    format: str
    path: str
    headers: dict[str, str]
    data: bytes = field(repr=False)

    @property
    def body(self) -> Json:
        return json.loads(self.data)

    @property
    def messages(self) -> list[Json]:
        return self.body["input" if self.format == "openai-responses" else "messages"]


class Call(NamedTuple):
    """A tool call. Arguments that are a string make a custom tool call, which only Responses has."""

    name: str
    arguments: Json | str


@dataclass(frozen=True)
class Reply:
    """What the model says. Usage is a token for every four bytes, unless `input_tokens` is given."""

    text: str = ""
    call: Call | None = None
    input_tokens: int | None = None


@dataclass(frozen=True)
class Failure:
    """An error response, such as a provider's refusal of a request that is too long."""

    status: int
    body: Json


class Upstream(ThreadingHTTPServer):
    """Answers each request as `script` says, and keeps the requests in order."""

    def __init__(self, script: Callable[[Request], Reply | Failure]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests: list[Request] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Upstream

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        if not (api := _APIS.get(urlsplit(self.path).path.removeprefix("/v1"))):
            return self.send_error(404)
        format, write, stream = api
        headers = {name.lower(): value for name, value in self.headers.items()}
        with self.server.lock:
            request = Request(len(self.server.requests), format, self.path, headers, data)
            self.server.requests.append(request)

        reply = self.server.script(request)
        if isinstance(reply, Failure):
            return self._send(reply.status, "application/json", json.dumps(reply.body))
        read = len(data) // 4 if reply.input_tokens is None else reply.input_tokens
        written = len(f"{reply.text}{reply.call or ''}") // 4 + 1
        response = {"model": request.body.get("model"), **write(reply, request.number, read, written)}
        if request.body.get("stream"):
            return self._send(200, "text/event-stream", "".join(stream(response)))
        return self._send(200, "application/json", json.dumps(response))

    def _send(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


def _event(kind: str, **fields: Any) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _chat(reply: Reply, n: int, read: int, written: int) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.call:
        function = {"name": reply.call.name, "arguments": json.dumps(reply.call.arguments)}
        message["tool_calls"] = [{"id": f"call_{n}", "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.call else "stop"}
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {"id": f"chatcmpl-{n}", "object": "chat.completion", "created": 0, "choices": [choice], "usage": usage}


def _chat_stream(response: Json) -> Iterator[str]:
    [choice] = response["choices"]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": at, **call} for at, call in enumerate(delta["tool_calls"])]
    for fields in (
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        {"choices": [], "usage": response["usage"]},
    ):
        yield f"data: {json.dumps({**response, 'object': 'chat.completion.chunk', 'usage': None, **fields})}\n\n"
    yield "data: [DONE]\n\n"


def _responses(reply: Reply, n: int, read: int, written: int) -> Json:
    output: list[Json] = []
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{n}", "role": "assistant", "content": content})
    if reply.call:
        name, arguments = reply.call
        if isinstance(arguments, str):
            call = {"type": "custom_tool_call", "id": f"ctc_{n}", "input": arguments}
        else:
            call = {"type": "function_call", "id": f"fc_{n}", "arguments": json.dumps(arguments)}
        output.append({**call, "call_id": f"call_{n}", "name": name})
    usage: Json = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    head = {"id": f"resp_{n}", "object": "response", "created_at": 0, "status": "completed"}
    return {**head, "output": [{**item, "status": "completed"} for item in output], "usage": usage}


def _responses_stream(response: Json) -> Iterator[str]:
    yield _event("response.created", response={**response, "status": "in_progress", "output": [], "usage": None})
    for at, item in enumerate(response["output"]):
        key, empty = next(pair for pair in (("content", []), ("arguments", ""), ("input", "")) if pair[0] in item)
        place = {"output_index": at, "item_id": item["id"]}
        yield _event("response.output_item.added", output_index=at, item={**item, "status": "in_progress", key: empty})
        if key == "content":
            [part] = item["content"]
            yield _event("response.content_part.added", **place, content_index=0, part={**part, "text": ""})
            yield _event("response.output_text.delta", **place, content_index=0, delta=part["text"], logprobs=[])
        else:
            yield _event(f"response.{item['type']}_{key}.delta", **place, delta=item[key])
        yield _event("response.output_item.done", output_index=at, item=item)
    yield _event("response.completed", response=response)


def _anthropic(reply: Reply, n: int, read: int, written: int) -> Json:
    content: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
    if reply.call:
        content.append({"type": "tool_use", "id": f"toolu_{n}", "name": reply.call.name, "input": reply.call.arguments})
    head = {"id": f"msg_{n}", "type": "message", "role": "assistant"}
    stop = {"stop_reason": "tool_use" if reply.call else "end_turn", "stop_sequence": None}
    return {**head, "content": content, **stop, "usage": {"input_tokens": read, "output_tokens": written}}


def _anthropic_stream(response: Json) -> Iterator[str]:
    opening = {"content": [], "stop_reason": None, "usage": {**response["usage"], "output_tokens": 0}}
    yield _event("message_start", message=response | opening)
    for at, block in enumerate(response["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield _event("content_block_start", index=at, content_block=block | empty)
        yield _event("content_block_delta", index=at, delta=delta)
        yield _event("content_block_stop", index=at)
    stop = {key: response[key] for key in ("stop_reason", "stop_sequence")}
    yield _event("message_delta", delta=stop, usage={"output_tokens": response["usage"]["output_tokens"]})
    yield _event("message_stop")


_APIS = {
    "/chat/completions": ("openai-chat", _chat, _chat_stream),
    "/responses": ("openai-responses", _responses, _responses_stream),
    "/messages": ("anthropic", _anthropic, _anthropic_stream),
}
