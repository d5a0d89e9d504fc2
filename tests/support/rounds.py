"""A scripted model for hidden rounds, and a caller that talks to it through a real SDK.

The model streams in small pieces, thinks before each reply, and refuses a history whose calls and results do not pair.
"""

import asyncio
import hashlib
import json
import re
from inspect import isawaitable

import anthropic
import openai

from .dialects import ANTHROPIC, CHAT, RESPONSES
from .upstream import Call, Failure, Raw

APIS = {"chat": CHAT, "responses": RESPONSES, "messages": ANTHROPIC}
_BY_FORMAT = {dialect.name: api for api, dialect in APIS.items()}


def tool(api, name, description="", parameters=None):
    schema = parameters or {"type": "object", "properties": {}}
    if api == "messages":
        return {"name": name, "description": description, "input_schema": schema}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", **(function if api == "responses" else {"function": function})}


def names_in(tools):
    return [tool.get("function", tool).get("name") for tool in tools]


def results_in(messages):
    """The content of each result, by the id of its call."""
    blocks = [b for m in messages for b in (m["content"] if isinstance(m.get("content"), list) else [m])]
    ids = ((b.get("tool_use_id") or b.get("tool_call_id") or ("output" in b and b["call_id"]), b) for b in blocks)
    return {id: block.get("content", block.get("output")) for id, block in ids if id}


def last_result(request):
    """The result that a request ends with, if it does."""
    last = [message for message in request.messages if message.get("type") != "additional_tools"][-1:]
    return next(reversed(results_in(last).values()), None)


def shown_in(request):
    """The names of the tools that a model can call directly, and of those that a result has described as text."""
    body = request.body
    direct = set(names_in(tool for tool in body["tools"] if not tool.get("defer_loading")))
    described = set()
    for item in body[APIS[_BY_FORMAT[request.format]].key]:
        direct.update(names_in(item.get("tools", ())))
        for result in results_in([item]).values():
            if isinstance(result, str):
                described.update(json.loads(line)["name"] for line in result.splitlines() if line.startswith('{"name"'))
            else:
                direct.update(block["tool_name"] for block in result if block["type"] == "tool_reference")
    return direct, described


class Model:
    """A script for the upstream. `answer` gives a request's texts and calls as a list, or else any other response."""

    def __init__(self, answer):
        self.answer, self.requests, self.made = answer, [], []

    def __call__(self, request):
        api, body = _BY_FORMAT[request.format], request.body
        try:
            if "previous_response_id" not in body:
                APIS[api].check(request.messages)
        except (AssertionError, ValueError) as error:
            return Failure(400, {"error": {"message": f"invalid history: {error}"}})
        self.requests.append(request)
        said = self.answer(request)
        if not isinstance(said, list):
            return said
        mark = hashlib.sha256(request.data + repr(said).encode()).hexdigest()[:10]
        data, messages = written(api, said, mark, body, len(request.data) // 4)
        self.made.append(messages)
        return Raw(data, headers=[("content-type", "text/event-stream" if body.get("stream") else "application/json")])


def written(api, said, mark, body, read=1):
    """The body of a reply, and the messages that it adds to a history. `mark` goes into its ids."""
    whole, messages, events = _WRITERS[api](said, mark, body, read)
    if not body.get("stream"):
        return json.dumps(whole).encode(), messages
    named = api != "chat"
    text = "".join(f"event: {one.get('type')}\n" * named + f"data: {json.dumps(one)}\n\n" for one in events)
    return (text + "data: [DONE]\n\n" * (not named)).encode(), messages


def seen_in(api, data):
    """The messages that a forgetful client keeps of a reply with one call of `bash`, and that call's id."""
    values = [json.loads(line[6:]) for line in data.decode().splitlines() if line.startswith("data: {")]
    if not values:
        values = [json.loads(data)]
    elif api == "responses":
        values = [values[-1]["response"]]
    objects = list(_objects(values))
    text = "".join(one[key] for one in objects for key in ("text", "content") if isinstance(one.get(key), str))
    pieces = [one[key] for one in objects for key in ("arguments", "partial_json") if key in one]
    arguments = json.loads("".join(pieces)) if pieces else next(one["input"] for one in objects if "input" in one)
    [id] = re.findall(r'"((?:call|toolu)_\d\w+)"', json.dumps(values))
    return APIS[api].reply(text, [(id, "bash", arguments)]), id


def _objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _objects(inner)


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _chat(said, mark, body, read):
    text = "".join(one for one in said if isinstance(one, str))
    calls = [
        {"id": f"call_{mark}_{at}", "type": "function", "function": {"name": one.name, "arguments": json.dumps(one[1])}}
        for at, one in enumerate(said)
        if isinstance(one, Call)
    ]
    message = {"role": "assistant", "content": text or None, "reasoning_content": f"thought {mark}"}
    message |= {"tool_calls": calls} if calls else {}
    deltas = [{"role": "assistant"}, *({"reasoning_content": half} for half in _halves(f"thought {mark}"))]
    deltas += [{"content": half} for half in _halves(text) if text]
    for at, call in enumerate(calls):
        deltas.append({"tool_calls": [{**call, "index": at, "function": {**call["function"], "arguments": ""}}]})
        pieces = _halves(call["function"]["arguments"])
        deltas += [{"tool_calls": [{"index": at, "function": {"arguments": half}}]} for half in pieces]
    frame, reason = {"id": f"chatcmpl-{mark}", "created": 0, "model": "m"}, "tool_calls" if calls else "stop"
    usage = {"prompt_tokens": read, "completion_tokens": 10, "total_tokens": read + 10}
    choices = [[{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas]
    choices.append([{"index": 0, "delta": {}, "finish_reason": reason}])
    chunk = {**frame, "object": "chat.completion.chunk"}
    events = [*({**chunk, "choices": one} for one in choices), {**chunk, "choices": [], "usage": usage}]
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return {**frame, "object": "chat.completion", "choices": [choice], "usage": usage}, [message], events


def _responses(said, mark, body, read):
    id = f"rs_{len(said):0{len(body['input']) + 1}}"  # The checker reads how many items need it. Zeros make it unique.
    items = [{"type": "reasoning", "id": id, "summary": [], "encrypted_content": f"thought {mark}"}]
    for at, one in enumerate(said):
        if isinstance(one, str):
            content = [{"type": "output_text", "text": one, "annotations": []}]
            items.append({"type": "message", "id": f"msg_{mark}_{at}", "role": "assistant", "content": content})
        else:
            call = {"call_id": f"call_{mark}_{at}", "name": one.name, "arguments": json.dumps(one.arguments)}
            items.append({"type": "function_call", "id": f"fc_{mark}_{at}", **call})
        items[-1]["needs"] = id
    usage = {"input_tokens": read, "output_tokens": 10, "total_tokens": read + 10}
    head = {"id": f"resp_{mark}", "object": "response", "model": "m", "tools": body.get("tools", [])}
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    events = [{"type": f"response.{kind}", "response": {**head, "output": []}} for kind in ("created", "in_progress")]
    for at, item in enumerate(items):
        empty = {key: type(item[key])() for key in ("content", "arguments") if key in item}
        place = {"output_index": at, "item_id": item["id"]}
        events.append({"type": "response.output_item.added", "output_index": at, "item": item | empty})
        for part in item.get("content", ()):
            place["content_index"] = 0
            events.append({"type": "response.content_part.added", **place, "part": {**part, "text": ""}})
            events += [{"type": "response.output_text.delta", **place, "delta": h} for h in _halves(part["text"])]
        for half in _halves(item["arguments"]) if "arguments" in item else ():
            events.append({"type": "response.function_call_arguments.delta", **place, "delta": half})
        events.append({"type": "response.output_item.done", "output_index": at, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return whole, items, [{**event, "sequence_number": at} for at, event in enumerate(events)]


def _messages(said, mark, body, read):
    blocks = [{"type": "thinking", "thinking": f"thought {mark}", "signature": mark}]
    for at, one in enumerate(said):
        call = isinstance(one, Call) and {"id": f"toolu_{mark}_{at}", "name": one.name, "input": one.arguments}
        blocks.append({"type": "tool_use", **call} if call else {"type": "text", "text": one})
    reason = "tool_use" if any(isinstance(one, Call) for one in said) else "end_turn"
    head = {"id": f"msg_{mark}", "type": "message", "role": "assistant", "model": "m"}
    opening = {**head, "content": [], "usage": {"input_tokens": read, "output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for at, block in enumerate(blocks):
        streamed = [key for key in ("thinking", "signature", "text", "input") if key in block]
        empty = {key: type(block[key])() for key in streamed}
        events.append({"type": "content_block_start", "index": at, "content_block": block | empty})
        for key in streamed:
            if key == "input":
                deltas = [{"type": "input_json_delta", "partial_json": h} for h in _halves(json.dumps(block[key]))]
            else:
                pieces = [block[key]] if key == "signature" else _halves(block[key])
                deltas = [{"type": f"{key}_delta", key: piece} for piece in pieces]
            events += [{"type": "content_block_delta", "index": at, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": at})
    events.append({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}})
    whole = {**head, "content": blocks, "stop_reason": reason, "usage": {"input_tokens": read, "output_tokens": 10}}
    return whole, [{"role": "assistant", "content": blocks}], [*events, {"type": "message_stop"}]


_WRITERS = {"chat": _chat, "responses": _responses, "messages": _messages}


def client_for(api, url, is_async=False):
    # Loading certificates is most of the time that it takes to make a client, and loopback needs none.
    sdk = anthropic if api == "messages" else openai
    http = (sdk.DefaultAsyncHttpxClient if is_async else sdk.DefaultHttpxClient)(verify=False)
    kind = getattr(sdk, "Async" * is_async + ("OpenAI" if sdk is openai else "Anthropic"))
    return kind(base_url=url + "/v1" * (sdk is openai), api_key="dummy", max_retries=0, http_client=http)


def methods_of(api, client):
    return client.chat.completions if api == "chat" else getattr(client, api)


def request_for(api, messages, **fields):
    return {"model": "m", APIS[api].key: messages, **({"max_tokens": 200} if api == "messages" else {}), **fields}


class Seen:
    """A reply as the SDK gives it to its caller, whole or from its own accumulator of the stream."""

    def __init__(self, api, client, messages, streams=False, **fields):
        self.api, self.events = api, []
        methods, request = methods_of(api, client), request_for(api, messages, **fields)
        final = {"chat": "completion", "responses": "response", "messages": "message"}[api]
        if streams and api == "chat":  # The SDK's helper takes only strict tools, unless it does not see them.
            request["extra_body"] = {"tools": request.pop("tools")} if "tools" in request else None

        async def asked():
            async with client:
                if not streams:
                    return await methods.create(**request)
                async with methods.stream(**request) as stream:
                    self.events = [event async for event in stream]
                    reply = getattr(stream, f"get_final_{final}")()
                    return await reply if isawaitable(reply) else reply

        if type(client).__name__.startswith("Async"):
            self.reply = asyncio.run(asked())
        elif streams:
            with methods.stream(**request) as stream:
                self.events = list(stream)
                self.reply = getattr(stream, f"get_final_{final}")()
        else:
            self.reply = methods.create(**request)

    @property
    def messages(self):
        """What the caller adds to its history."""
        data = self.reply.model_dump(mode="json", exclude_none=True, warnings=False)
        if self.api == "messages":
            return [{"role": "assistant", "content": data["content"]}]
        return [data["choices"][0]["message"]] if self.api == "chat" else data["output"]

    @property
    def text(self):
        if self.api == "chat":
            return self.reply.choices[0].message.content or ""
        if self.api == "responses":
            return self.reply.output_text
        return "".join(block.text for block in self.reply.content if block.type == "text")

    @property
    def calls(self):
        """The id, name and arguments of each."""
        if self.api == "messages":
            return [(one.id, one.name, one.input) for one in self.reply.content if one.type == "tool_use"]
        if self.api == "responses":
            calls = [(one.call_id, one) for one in self.reply.output if one.type == "function_call"]
        else:
            calls = [(one.id, one.function) for one in self.reply.choices[0].message.tool_calls or ()]
        return [(id, call.name, json.loads(call.arguments)) for id, call in calls]

    @property
    def usage(self):
        usage = self.reply.usage
        return (
            (usage.prompt_tokens, usage.completion_tokens)
            if self.api == "chat"
            else (usage.input_tokens, usage.output_tokens)
        )

    def answered(self, text="Done."):
        """The same messages, with a result for each call."""
        return [*self.messages, *APIS[self.api].results([(id, name, text, None) for id, name, _ in self.calls])]
