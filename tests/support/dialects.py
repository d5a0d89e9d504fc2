"""How to write a conversation in each wire format, and what its provider would refuse. Shares no code with ctxfold."""

import base64
import json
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
        owed, served = [], set()
        for index, message in enumerate(messages):
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            assert blocks, "an empty message"
            assert all(block["text"].strip() for block in blocks if block["type"] == "text"), "blank text"
            if message["role"] == "system":
                assert messages[index - 1]["role"] == "user"
                assert all(following["role"] == "assistant" for following in messages[index + 1 : index + 2])
            results = [block for block in blocks if block["type"] == "tool_result"]
            assert sorted(block["tool_use_id"] for block in results) == sorted(owed), "calls and results differ"
            assert blocks[: len(results)] == results, "text before a result"
            owed = [block["id"] for block in blocks if block["type"] == "tool_use"]
            served |= {block["id"] for block in blocks if block["type"] == "server_tool_use"}
            assert all(b["tool_use_id"] in served for b in blocks if b["type"].endswith("_search_tool_result"))
        assert not owed, "a call without its result"
        assert json.dumps(messages).count('"cache_control"') <= 4

    def voices(self, messages):
        return [message["role"] for message in messages]


CHAT, ANTHROPIC = Chat(), Anthropic()
DIALECTS = [CHAT, ANTHROPIC]


def alternates(roles):
    spoken = roles[1:] if roles[:1] == ["system"] else roles
    return all(role == ("user", "assistant")[index % 2] for index, role in enumerate(spoken))
