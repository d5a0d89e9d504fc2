"""How to write a conversation in each wire format, and what its provider would refuse. Shares no code with ctxfold."""

import base64
import json
import re
import struct


def png(width=200, height=100, size=300):
    head = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)
    return base64.b64encode(head.ljust(size, b"\0")).decode()


def strings(value):
    """Every string in a value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def text_of(value):
    return "\n".join(strings(value))


class Chat:
    name, key = "openai-chat", "messages"

    def body(self, messages, system="Be careful."):
        tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
        return {"messages": [{"role": "system", "content": system}, *messages], "tools": tools, "temperature": 0}

    def user(self, text, image=None):
        if image is None:
            return {"role": "user", "content": text}
        picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}
        return {"role": "user", "content": [{"type": "text", "text": text}, picture]}

    def reply(self, text="", calls=(), thinking=None):
        message = {"role": "assistant", "content": text or None}
        if calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
                for id, name, arguments in calls
            ]
        return [{**message, "reasoning_content": thinking} if thinking else message]

    def results(self, results):
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, _, text, _ in results]

    def check(self, messages):
        spoken = [message for message in messages if message["role"] not in ("system", "developer")]
        assert spoken[0]["role"] == "user"
        owed = []
        for message in messages:
            if message["role"] == "tool":
                assert message["tool_call_id"] in owed, "a result without its call"
                owed.remove(message["tool_call_id"])
                assert isinstance(message["content"], str) or all(b["type"] == "text" for b in message["content"])
            else:
                assert not owed, "a call without its result"
                assert message.get("content") or message.get("tool_calls"), "an empty message"
                owed = [call["id"] for call in message.get("tool_calls") or []]
                for call in message.get("tool_calls") or []:
                    json.loads(call["function"]["arguments"])
        assert not owed, "a call without its result"

    def voices(self, messages):
        """The roles that a strict template checks for alternation."""
        return [m["role"] for m in messages if m["role"] != "tool" and not m.get("tool_calls")]


class Ollama(Chat):
    """As Ollama's Python client writes it, with no ids."""

    name, has_ids = "ollama", False

    def body(self, messages, system="Be careful."):
        return super().body(messages, system) | {"options": {"temperature": 0}}

    def user(self, text, image=None):
        return {"role": "user", "content": text} | ({"images": [image]} if image else {})

    def reply(self, text="", calls=(), thinking=None):
        message = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = [{"function": {"name": name, "arguments": given}} for _, name, given in calls]
        return [{**message, "thinking": thinking} if thinking else message]

    def results(self, results):
        return [
            {"role": "tool", "tool_name": name, "content": text} | ({"images": [image]} if image else {})
            for _, name, text, image in results
        ]

    def check(self, messages):
        assert next(message["role"] for message in messages if message["role"] != "system") == "user"
        owed = []
        for message in messages:
            assert isinstance(message["content"], str), "content that is not text"
            for image in message.get("images", ()):
                base64.b64decode(image, validate=True)
            if message["role"] == "tool":
                assert message["tool_name"] in owed, "a result without its call"
                owed.remove(message["tool_name"])
            else:
                assert not owed, "a call without its result"
                owed = [call["function"]["name"] for call in message.get("tool_calls", ())]
                assert all(isinstance(call["function"]["arguments"], dict) for call in message.get("tool_calls", ()))
        assert not owed, "a call without its result"


class Anthropic:
    name, key = "anthropic", "messages"

    def body(self, messages, system="Be careful."):
        tools = [{"name": "bash", "input_schema": {"type": "object"}}]
        return {"system": system, "messages": list(messages), "tools": tools, "max_tokens": 100}

    def user(self, text, image=None):
        return {"role": "user", "content": [{"type": "text", "text": text}, self.image(image)] if image else text}

    def image(self, data):
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}

    def reply(self, text="", calls=(), thinking=None):
        blocks = [{"type": "thinking", "thinking": thinking, "signature": f"sig-{len(thinking)}"}] if thinking else []
        blocks += [{"type": "text", "text": text}] if text else []
        blocks += [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls]
        return [{"role": "assistant", "content": blocks}]

    def results(self, results):
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": id,
                "content": [{"type": "text", "text": text}, self.image(image)] if image else text,
            }
            for id, _, text, image in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def check(self, messages):
        assert messages[0]["role"] == "user"
        owed, running, served = [], set(), set()
        for index, message in enumerate(messages):
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            # Claude Code sets the effort by a system message that has nothing else.
            assert blocks or (message["role"] == "system" and "output_config" in message), "an empty message"
            assert all(block["text"].strip() for block in blocks if block["type"] == "text"), "blank text"
            if message["role"] == "system":
                assert messages[index - 1]["role"] == "user"
                assert all(following["role"] == "assistant" for following in messages[index + 1 : index + 2])
            results = [block for block in blocks if block["type"] == "tool_result"]
            first = [block["tool_use_id"] for block in results if block["tool_use_id"] not in running]
            assert sorted(first) == sorted(owed), "calls and results differ"
            for block in results:
                (running.add if block.get("status") == "running" else running.discard)(block["tool_use_id"])
            assert blocks[: len(results)] == results, "text before a result"
            owed = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for block in blocks:
                if block["type"].endswith("_tool_use"):
                    served.add(block["id"])
                assert "caller" not in block or block["caller"]["tool_id"] in served, "a call without its program"
                assert not block["type"].endswith("_tool_result") or block["tool_use_id"] in served, "no server call"
            assert "clear_at" not in message or message["role"] == "system"
        assert not owed, "a call without its result"
        lifetimes = re.findall(r'"cache_control": {[^}]*}', json.dumps(messages))
        assert len(lifetimes) <= 4
        assert lifetimes == sorted(lifetimes, key=lambda marker: '"1h"' not in marker), "an hour after five minutes"

    def voices(self, messages):
        return [message["role"] for message in messages]


class Responses:
    name, key = "openai-responses", "input"

    def body(self, messages, system="Be careful."):
        tools = [{"type": "function", "name": "bash", "parameters": {"type": "object"}, "strict": False}]
        added = {"type": "additional_tools", "role": "developer", "tools": tools}
        return {"input": [added, {"role": "developer", "content": system}, *messages], "store": False}

    def blocks(self, text, image):
        picture = {"type": "input_image", "detail": "auto", "image_url": f"data:image/png;base64,{image}"}
        return [{"type": "input_text", "text": text}, *[picture] * bool(image)]

    def user(self, text, image=None):
        return {"type": "message", "role": "user", "content": self.blocks(text, image)}

    def reply(self, text="", calls=(), thinking=None):
        items = [{"type": "message", "role": "assistant", "content": text}] if text else []
        for id, name, arguments in calls:
            kind, key = ("custom_tool_call", "input") if name == "Write" else ("function_call", "arguments")
            items.append({"type": kind, "call_id": id, "name": name, key: json.dumps(arguments)})
        # The id says how many items depend on it.
        reasoning = {"type": "reasoning", "id": f"rs_{len(items)}", "summary": [], "encrypted_content": thinking}
        return [reasoning, *({**item, "needs": reasoning["id"]} for item in items)] if thinking else items

    def results(self, results):
        return [
            {
                "type": "custom_tool_call_output" if name == "Write" else "function_call_output",
                "call_id": id,
                "output": self.blocks(text, image) if image else text,
            }
            for id, name, text, image in results
        ]

    def check(self, items):
        assert next(item for item in items if item.get("role") not in ("developer", "system")).get("role") == "user"
        owed, running, served, dependants = [], [], set(), 0
        for item in items:
            kind = item.get("type", "message")
            assert ("needs" in item) == (dependants > 0), "reasoning and what follows it were parted"
            dependants = int(item["id"][3:]) if kind == "reasoning" else dependants - ("needs" in item)
            assert "caller" not in item or item["caller"]["caller_id"] in served, "a call without its program"
            assert "approval_request_id" not in item or item["approval_request_id"] in served, "no approval request"
            is_servers = item.get("execution") == "server" or kind.startswith(("program", "mcp_", "multi_agent"))
            if is_servers and kind.endswith("_output"):
                assert item["call_id"] in served, "an output without its call"
            elif is_servers:
                served.add(item.get("call_id") or item.get("id"))
            elif kind.endswith("_call"):
                answer = "tool_search_output" if kind == "tool_search_call" else f"{kind}_output"
                (running if item.get("async") else owed).append((answer, item["call_id"]))
            elif kind.endswith("_output"):
                (owed if (kind, item["call_id"]) in owed else running).remove((kind, item["call_id"]))
            assert not owed or item.get("role") != "user", "a call without its result"
        assert not owed and not dependants

    def voices(self, items):
        return []


class Gemini:
    name, key = "gemini", "contents"

    def __init__(self, snake_case=False):
        self.spelt = (lambda key: re.sub("[A-Z]", lambda m: "_" + m[0].lower(), key)) if snake_case else str
        self.call, self.response = self.spelt("functionCall"), self.spelt("functionResponse")
        self.label, self.has_ids = "gemini-snake" if snake_case else "gemini", not snake_case

    def body(self, messages, system="Be careful."):
        return {"contents": list(messages), self.spelt("systemInstruction"): {"parts": [{"text": system}]}}

    def media(self, image):
        return [{self.spelt("inlineData"): {self.spelt("mimeType"): "image/png", "data": image}}] if image else []

    def user(self, text, image=None):
        return {"role": "user", "parts": [{"text": text}, *self.media(image)]}

    def reply(self, text="", calls=(), thinking=None):
        parts = [{"text": thinking, "thought": True}] * bool(thinking) + [{"text": text}] * bool(text)
        for number, (id, name, arguments) in enumerate(calls):
            signature = {self.spelt("thoughtSignature"): "c2lnbmVk"} if number == 0 else {}
            parts.append(
                {self.call: {**({"id": id} if self.has_ids else {}), "name": name, "args": arguments}, **signature}
            )
        return [{"role": "model", "parts": parts}]

    def results(self, results):
        parts = []
        for id, name, text, image in results:
            optional = {"id": self.has_ids and id, "parts": self.media(image)}
            parts.append(
                {self.response: {"name": name, "response": {"result": text}} | {k: v for k, v in optional.items() if v}}
            )
        return [{"role": "user", "parts": parts}] if parts else []

    def check(self, contents):
        assert contents[0]["role"] == "user"
        owed = []
        for content in contents:
            assert content["parts"] and content["role"] in ("user", "model")
            responses = [part[self.response] for part in content["parts"] if self.response in part]
            assert sorted((r.get("id"), r["name"]) for r in responses) == sorted(owed), "calls and responses differ"
            assert len(responses) in (0, len(content["parts"])), "a response turn holds something else"
            assert all(isinstance(response["response"], dict) for response in responses)
            calls = [part for part in content["parts"] if self.call in part]
            assert all(self.spelt("thoughtSignature") in part for part in calls[:1])
            owed = [(part[self.call].get("id"), part[self.call]["name"]) for part in calls]
        assert not owed

    def voices(self, contents):
        return [content["role"].replace("model", "assistant") for content in contents]


class Bedrock:
    name, key = "bedrock", "messages"

    def body(self, messages, system="Be careful."):
        tools = [{"toolSpec": {"name": "bash", "inputSchema": {"json": {"type": "object"}}}}]
        return {"modelId": "", "system": [{"text": system}], "messages": list(messages), "toolConfig": {"tools": tools}}

    def blocks(self, text, image):
        return [{"text": text}, *[{"image": {"format": "png", "source": {"bytes": image}}}] * bool(image)]

    def user(self, text, image=None):
        return {"role": "user", "content": self.blocks(text, image)}

    def reply(self, text="", calls=(), thinking=None):
        blocks = [{"reasoningContent": {"reasoningText": {"text": thinking, "signature": "sig"}}}] * bool(thinking)
        blocks += [{"text": text}] * bool(text)
        blocks += [{"toolUse": {"toolUseId": id, "name": name, "input": arguments}} for id, name, arguments in calls]
        return [{"role": "assistant", "content": blocks}]

    def results(self, results):
        blocks = [{"toolResult": {"toolUseId": id, "content": self.blocks(*rest)}} for id, _, *rest in results]
        return [{"role": "user", "content": blocks}] if blocks else []

    def check(self, messages):
        assert messages[0]["role"] == "user"
        owed = []
        for message in messages:
            blocks = message["content"]
            assert blocks and all(len(block) == 1 and block.get("text", "-").strip() for block in blocks)
            results = [block["toolResult"] for block in blocks if "toolResult" in block]
            assert sorted(result["toolUseId"] for result in results) == sorted(owed), "calls and results differ"
            assert all(isinstance(result["content"], list) for result in results)
            owed = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        assert not owed

    def voices(self, messages):
        return [message["role"] for message in messages]


class Disguised(Chat):
    """A format that is Chat Completions under other names."""

    def body(self, messages, system="Be careful."):
        return {"messages": list(messages)}

    def check(self, messages):
        super().check(list(map(self.as_chat, messages)))

    def voices(self, messages):
        return []


class LangChain(Disguised):
    name = "langchain"

    def user(self, text, image=None):
        return {"type": "human", "content": super().user(text, image)["content"], "id": None}

    def reply(self, text="", calls=(), thinking=None):
        calls = [{"id": id, "name": name, "args": arguments, "type": "tool_call"} for id, name, arguments in calls]
        return [
            {"type": "ai", "content": text, "tool_calls": calls, "additional_kwargs": {"reasoning_content": thinking}}
        ]

    def results(self, results):
        return [{"type": "tool", "tool_call_id": id, "name": name, "content": text} for id, name, text, _ in results]

    def as_chat(self, message):
        role = {"human": "user", "ai": "assistant"}.get(message["type"], message["type"])
        calls = [
            {"id": c["id"], "function": {"arguments": json.dumps(c["args"])}} for c in message.get("tool_calls", ())
        ]
        return {**message, "role": role, "tool_calls": calls}


class Pi(Disguised):
    name = "pi-messages"

    def blocks(self, text, image):
        return [
            {"type": "text", "text": text},
            *[{"type": "image", "data": image, "mimeType": "image/png"}] * bool(image),
        ]

    def user(self, text, image=None):
        return {"role": "user", "content": self.blocks(text, image)}

    def reply(self, text="", calls=(), thinking=None):
        blocks = [{"type": "thinking", "thinking": thinking, "thinkingSignature": "sig"}] * bool(thinking)
        blocks += [{"type": "text", "text": text}] * bool(text)
        blocks += [
            {"type": "toolCall", "id": id, "name": name, "arguments": arguments} for id, name, arguments in calls
        ]
        return [{"role": "assistant", "content": blocks, "api": "anthropic-messages"}]

    def results(self, results):
        return [
            {"role": "toolResult", "toolCallId": id, "toolName": name, "content": self.blocks(*rest), "isError": False}
            for id, name, *rest in results
        ]

    def as_chat(self, message):
        assert isinstance(message["content"], list)
        if message["role"] == "toolResult":
            return {"role": "tool", "tool_call_id": message["toolCallId"], "content": ""}
        calls = [
            {"id": b["id"], "function": {"arguments": "{}"}} for b in message["content"] if b["type"] == "toolCall"
        ]
        return {**message, "tool_calls": calls}


class Textual(Chat):
    """An agent without native calls: its action is a fenced block, and the result comes back as a user message."""

    label = "textual"

    def reply(self, text="", calls=(), thinking=None):
        actions = [f"```bash\n{name} {json.dumps(arguments)}\n```" for _, name, arguments in calls]
        return [{"role": "assistant", "content": "\n".join([text, *actions])}]

    def results(self, results):
        output = "\n".join(text for _, _, text, _ in results)
        return [self.user(f"<returncode>0</returncode>\n<output>\n{output}\n</output>")] if results else []


CHAT, ANTHROPIC, RESPONSES, GEMINI, BEDROCK, PI = Chat(), Anthropic(), Responses(), Gemini(), Bedrock(), Pi()
TEXTUAL, OLLAMA = Textual(), Ollama()
DIALECTS = [CHAT, ANTHROPIC, RESPONSES, GEMINI, Gemini(snake_case=True), BEDROCK, LangChain(), PI, OLLAMA]


def label(dialect):
    return getattr(dialect, "label", dialect.name)


def alternates(roles):
    spoken = roles[1:] if roles[:1] == ["system"] else roles
    return all(role == ("user", "assistant")[index % 2] for index, role in enumerate(spoken))
