"""A scripted model server on loopback. It speaks Chat Completions, Responses, Anthropic Messages and Gemini.

with Upstream(lambda request: Reply("Hello.")) as upstream:
    ...  # Point a client at `upstream.url`, then look at `upstream.requests`.
"""

import json
import socket
import struct
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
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
    method: str = "POST"
    connection: socket.socket | None = field(default=None, repr=False)
    reused: bool = False
    """Whether its connection has carried a request before."""

    @property
    def body(self) -> Json:
        return json.loads(self.data)

    @property
    def messages(self) -> list[Json]:
        return self.body[{"openai-responses": "input", "gemini": "contents"}.get(self.format, "messages")]


class Call(NamedTuple):
    """A tool call. Arguments that are a string make a custom tool call, which only Responses has."""

    name: str
    arguments: Json | str
    namespace: str = ""
    """Only Responses has these too."""


@dataclass(frozen=True)
class Reply:
    """What the model says. Usage is a token for every four bytes, unless `input_tokens` is given."""

    text: str = ""
    call: Call | None = None
    input_tokens: int | None = None
    usage: Json | None = None
    """The whole usage object, for the APIs that call it so."""


@dataclass(frozen=True)
class Failure:
    """An error response, such as a provider's refusal of a request that is too long."""

    status: int
    body: Json


@dataclass(frozen=True)
class Raw:
    """A response with just these headers. Unless its body is bytes, each piece is sent as a chunk when it comes."""

    body: bytes | Iterable[bytes] = b""
    status: int = 200
    headers: Sequence[tuple[str, str]] = ()


Script = Callable[[Request], Reply | Failure | Raw]


class Upstream(ThreadingHTTPServer):
    """Answers each request as `script` says, and keeps the requests in order.

    Routes that are of no API go to `other`, and are kept in `others`. A script hangs up by raising `ConnectionError`.
    """

    def __init__(self, script: Script, other: Script | None = None, keep_alive: bool = False) -> None:
        super().__init__(("127.0.0.1", 0), _Lasting if keep_alive else _Handler)
        self.script, self.other = script, other
        self.others: list[Request] = []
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
    reused = False

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = urlsplit(self.path).path
        api = _APIS.get(path[path.find(":") :] if ":" in path else path.removeprefix("/v1"))
        known = api is not None and self.command == "POST"
        script, kept = (self.server.script, self.server.requests) if known else (self.server.other, self.server.others)
        if script is None:
            return self.send_error(404)
        format, write, stream = api or ("", _chat, _chat_stream)
        headers = {name.lower(): ", ".join(self.headers.get_all(name, ())) for name in self.headers}
        with self.server.lock:
            request = Request(len(kept), format, self.path, headers, data, self.command, self.connection, self.reused)
            kept.append(request)
        self.reused = True

        reply = script(request)
        if isinstance(reply, Raw):
            return self._send_raw(reply)
        if isinstance(reply, Failure):
            return self._send(reply.status, "application/json", json.dumps(reply.body))
        read = len(data) // 4 if reply.input_tokens is None else reply.input_tokens
        written = len(f"{reply.text}{reply.call or ''}") // 4 + 1
        response = {"model": request.body.get("model"), **write(reply, request.number, read, written)}
        if reply.usage:
            response["usage"] = reply.usage
        if request.body.get("stream") or ":stream" in path:
            return self._send(200, "text/event-stream", "".join(stream(response)))
        return self._send(200, "application/json", json.dumps(response))

    do_GET = do_HEAD = do_PUT = do_DELETE = do_OPTIONS = do_POST

    def _send_raw(self, reply: Raw) -> None:
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            self.send_header(name, value)
        if isinstance(reply.body, bytes):
            if reply.status not in (204, 304):
                self.send_header("content-length", str(len(reply.body)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else reply.body)
            return
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for piece in filter(None, reply.body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def _send(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


class _Lasting(_Handler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True


def events(*values: Json) -> bytes:
    """Server-sent events."""
    return "".join(f"data: {json.dumps(value)}\n\n" for value in values).encode()


def frame(kind: str, payload: Json) -> bytes:
    """An event of Bedrock's streams, or an exception if its kind is named like one."""
    role = "exception" if kind.endswith("Exception") else "event"
    fields = {f":{role}-type": kind, ":content-type": "application/json", ":message-type": role}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return message + struct.pack(">I", zlib.crc32(message))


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
        name, arguments, namespace = reply.call
        if isinstance(arguments, str):
            call = {"type": "custom_tool_call", "id": f"ctc_{n}", "input": arguments}
        else:
            call = {"type": "function_call", "id": f"fc_{n}", "arguments": json.dumps(arguments)}
        if namespace:
            call["namespace"] = namespace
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


def _gemini(reply: Reply, n: int, read: int, written: int) -> Json:
    parts: list[Json] = [{"text": reply.text}] if reply.text else []
    if reply.call:
        call = {"id": f"call_{n}", "name": reply.call.name, "args": reply.call.arguments}
        parts.append({"functionCall": call, "thoughtSignature": "c2lnbmVk"})
    usage = {"promptTokenCount": read, "candidatesTokenCount": written, "totalTokenCount": read + written}
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}


def _gemini_stream(response: Json) -> Iterator[str]:
    [candidate] = response["candidates"]
    *early, last = candidate["content"]["parts"]
    for part in early:
        yield f"data: {json.dumps({'candidates': [{'content': {'role': 'model', 'parts': [part]}}]})}\r\n\r\n"
    candidate = {**candidate, "content": {"role": "model", "parts": [last]}}
    yield f"data: {json.dumps({**response, 'candidates': [candidate]})}\r\n\r\n"


_APIS = {
    ":generateContent": ("gemini", _gemini, _gemini_stream),
    ":streamGenerateContent": ("gemini", _gemini, _gemini_stream),
    "/chat/completions": ("openai-chat", _chat, _chat_stream),
    "/responses": ("openai-responses", _responses, _responses_stream),
    "/messages": ("anthropic", _anthropic, _anthropic_stream),
}
