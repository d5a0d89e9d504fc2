"""The messages that pi and OpenClaw keep, before they are put in a provider's format."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from .._core.data import Json, Path, readable
from .._core.history import Image, Part, Role
from .._providers import media
from .base import Format, MessageParts, block_types, opaque, role_of, string, thinking
from .steps import Grammar

_SUMMARIES = ("compactionSummary", "branchSummary")
_INJECTED = ("bashExecution", "custom", "hookMessage")
_ROLES: dict[str, Role] = {"system": "system", "user": "user", "assistant": "assistant", "toolResult": "tool"}
_ROLES |= dict.fromkeys((*_SUMMARIES, *_INJECTED), "user")


class PiMessages(Format):
    """Calls are blocks of the reply, and each result is a message of its own."""

    name = "pi-messages"
    grammar = Grammar(long_replies=False, gathered_results=False)
    fixed_keys = ("systemPrompt", "tools")

    def claims(self, raw: Json) -> bool:
        if raw.get("role") == "assistant" and "api" in raw:
            return True
        return raw.get("role") in ("toolResult", *_SUMMARIES, *_INJECTED) or "toolCall" in block_types(raw)

    def read(self, raw: Json) -> MessageParts:
        role, kind = role_of(raw, _ROLES), raw["role"]
        if kind == "toolResult":
            id, failed = string(raw, "toolCallId"), bool(raw.get("isError"))
            return MessageParts(role, [self.read_result(raw.get("content"), ("content",), id, failed)])
        if kind in _SUMMARIES:
            return MessageParts(role, [Part("text", ("summary",), string(raw, "summary"), speaker="earlier")])
        if kind == "bashExecution":
            output = Part("text", ("output",), str(raw.get("output") or ""), speaker="passing")
            return MessageParts(role, [Part("other", ("command",), string(raw, "command")), output])
        parts = list(self.read_content(raw.get("content"), ("content",)))
        if role == "system" and raw.keys() - {"role", "content"}:
            parts.append(opaque({key: value for key, value in raw.items() if key != "content"}, ("sections",)))
        # For other providers the signature is a reasoning item, which the calls after it need.
        binds = any(name in str(raw.get("api")) for name in ("anthropic", "bedrock"))
        parts = [
            replace(p, signed=p.signed and binds, speaker="standing" if kind in _INJECTED else "typed") for p in parts
        ]
        return MessageParts(role, parts)

    def read_block(self, block: Json, path: Path) -> Part:
        match block.get("type"):
            case "text":
                return Part("text", path, string(block, "text"))
            case "toolCall":
                return Part("call", path, readable(block.get("arguments")), string(block, "id"), string(block, "name"))
            case "thinking":
                return thinking(path, block.get("thinking"), block.get("thinkingSignature"))
        return media.in_block(block, path) or opaque(block, path)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "parameters": schema}

    def with_images(self, text: str, images: Sequence[Image]) -> Any:
        blocks = [{"type": "image", "data": image.data, "mimeType": image.media_type} for image in images]
        return [self.text_block(text), *blocks]

    def answer(self, call: Part, original: Json, error: str) -> Json:
        content = [self.text_block(error)]
        return {"role": "toolResult", "toolCallId": call.id, "toolName": call.name, "content": content, "isError": True}

    def result(self, call: Part, original: Json, text: str) -> Json:
        return {**self.answer(call, original, text), "isError": False}

    def say(self, role: Role, text: str) -> Json:
        return {"role": role, "content": [self.text_block(text)]}

    def rewrite(self, value: Any, part: Part, text: str, keeps_media: bool) -> Any:
        new = super().rewrite(value, part, text, keeps_media)
        return [self.text_block(text)] if isinstance(value, list) and new == text else new

    def join(self, first: Json, second: Json) -> list[Json]:
        return [first, second]  # pi itself joins messages for the providers that need it.


FORMAT = PiMessages()
