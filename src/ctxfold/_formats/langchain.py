"""LangChain's messages, as they are dumped to JSON."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from .._core.data import Json, Path, readable
from .._core.errors import InvalidInput
from .._core.history import Image, Part, Role
from .._providers.models import provider_of
from . import anthropic, openai_chat
from .base import Format, MessageParts, nested, objects, opaque, role_of, string, thinking
from .steps import Grammar

_ROLES: dict[str, Role] = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}


class LangChain(Format):
    """Laid out like Chat Completions. Content holds the blocks of whichever provider is in use."""

    name = "langchain"
    grammar = Grammar(long_replies=False, gathered_results=False)
    role_key, user_role = "type", "human"

    def claims(self, raw: Json) -> bool:
        return "role" not in raw and self.is_message(raw)

    def is_message(self, raw: Json) -> bool:
        return str(raw.get("type")) in _ROLES and "content" in raw

    def knows(self, block: Json) -> bool:
        """A message holds the blocks of whichever provider wrote it."""
        return True

    def read(self, raw: Json) -> MessageParts:
        role = role_of(raw, _ROLES, "type")
        if "content" not in raw:
            raise InvalidInput("'content' is missing")
        if role == "tool":
            id, failed = string(raw, "tool_call_id"), raw.get("status") == "error"
            return MessageParts(role, [self.read_result(raw["content"], ("content",), id, failed)])
        parts = list(self.read_content(raw["content"], ("content",)))
        if source := nested(raw, "additional_kwargs").get("lc_source"):  # Middleware wrote the message, not the user.
            parts = [replace(part, speaker="earlier" if source == "summarization" else "standing") for part in parts]
        if isinstance(reasoning := nested(raw, "additional_kwargs").get("reasoning_content"), str):
            parts.append(Part("thinking", ("additional_kwargs", "reasoning_content"), reasoning))
        if not _is_from_claude(nested(raw, "response_metadata")):
            parts = [replace(part, signed=False) for part in parts]
        for key in ("tool_calls", "invalid_tool_calls"):
            for index, call in enumerate(objects(raw, key)):
                id, name = str(call.get("id") or ""), str(call.get("name") or "")
                parts.append(Part("call", (key, index), readable(call.get("args")), id, name))
        return MessageParts(role, parts)

    def read_block(self, block: Json, path: Path) -> Part:
        if block.get("type") in ("tool_use", "tool_call", "function_call"):  # Such blocks repeat `tool_calls`.
            return Part("other", path)
        if block.get("type") == "reasoning_content":  # langchain-aws.
            reasoning = nested(block, "reasoning_content")
            return thinking(path, reasoning.get("text"), reasoning.get("signature"))
        if block.get("type") == "reasoning" and (signature := nested(block, "extras").get("signature")):
            return thinking(path, block.get("reasoning"), signature)
        if block.get("type") == "reasoning":
            return opaque(block, path, "thinking")
        is_anthropic = block.get("type") in ("thinking", "redacted_thinking") or "source" in block
        return (anthropic.FORMAT if is_anthropic else openai_chat.FORMAT).read_block(block, path)

    def with_images(self, text: str, images: Sequence[Image]) -> Any:
        blocks = [{"type": "image", "base64": image.data, "mime_type": image.media_type} for image in images]
        return [self.text_block(text), *blocks]

    def answer(self, call: Part, original: Json, error: str) -> Json:
        return {"type": "tool", "tool_call_id": call.id, "name": call.name, "content": error, "status": "error"}

    def result(self, call: Part, original: Json, text: str) -> Json:
        return {**self.answer(call, original, text), "status": "success"}

    def say(self, role: Role, text: str) -> Json:
        return {"type": next(name for name in _ROLES if _ROLES[name] == role), "content": text}


def _is_from_claude(metadata: Json) -> bool:
    """Whether a reply may be Claude's. Several providers' signatures come in blocks of the same type."""
    if metadata.get("model_provider") in ("openai", "google_genai"):
        return False
    return provider_of(str(metadata.get("model_name") or metadata.get("model"))).binds_thinking


FORMAT = LangChain()
