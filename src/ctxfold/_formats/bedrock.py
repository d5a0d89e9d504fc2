"""Bedrock Converse."""

from base64 import b64decode
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from .._core.data import Json, Path, readable
from .._core.history import Image, Part, Role
from .._providers import media
from .base import Format, MessageParts, nested, opaque, role_of, string, thinking
from .steps import Grammar

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "assistant": "assistant"}
_MEDIA = ("image", "document", "video", "audio")
_BLOCKS = {"text", "toolUse", "toolResult", "reasoningContent", "cachePoint", "guardContent", *_MEDIA}


class Bedrock(Format):
    """Laid out like Anthropic's, but a block is named by its one key, and content is always a list."""

    name = "bedrock"
    grammar = Grammar(long_replies=True, gathered_results=True)
    fixed_keys = ("system", "toolConfig", "outputConfig")
    model_key, output_paths = "modelId", (("inferenceConfig", "maxTokens"),)
    carried = ("citationsContent", "searchResult", "toolAddition", "toolRemoval")
    stored_prompt_keys = ("promptVariables",)
    system_may_lead = False

    def claims(self, raw: Json) -> bool:
        blocks = raw["content"] if isinstance(raw.get("content"), list) else ()
        return any(isinstance(block, dict) and len(block) == 1 and block.keys() <= _BLOCKS for block in blocks)

    def knows(self, block: Json) -> bool:
        return bool(block.keys() & {*_BLOCKS, *self.carried})

    def read(self, raw: Json) -> MessageParts:
        return MessageParts(role_of(raw, _ROLES), list(self.read_content(raw.get("content"), ("content",))))

    def read_block(self, block: Json, path: Path) -> Part:
        kind = next(iter(block), "")
        value = nested(block, kind)
        if kind == "text":
            return Part("text", path, string(block, "text"))
        if kind == "json":
            return Part("text", path, readable(block["json"]))
        if kind == "toolUse" and value.get("type") != "server_tool_use":
            return Part("call", path, readable(value.get("input")), string(value, "toolUseId"), string(value, "name"))
        if kind == "toolResult" and not value.get("type"):
            return self.read_result(
                value.get("content"), path, string(value, "toolUseId"), value.get("status") == "error"
            )
        if kind == "reasoningContent":
            text = nested(value, "reasoningText")
            return thinking(path, text.get("text"), text.get("signature") or value.get("redactedContent"))
        if kind in _MEDIA and not (source := nested(value, "source")).keys() & {"text", "content"}:
            return media.part(path, kind, source.get("bytes"))
        if kind in _MEDIA:
            return replace(opaque(block, path, "media"), name=kind)
        return Part("other", path) if kind == "cachePoint" else opaque(block, path)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"toolSpec": {"name": name, "description": description, "inputSchema": {"json": schema}}}

    def with_images(self, text: str, images: Sequence[Image]) -> Any:
        content = [self.text_block(text)]
        for media_type, data in images:  # boto3 takes bytes, and would encode base64 a second time.
            content.append(
                {"image": {"format": media_type.removeprefix("image/"), "source": {"bytes": b64decode(data)}}}
            )
        return content

    def answer(self, call: Part, original: Json, error: str) -> Json:
        # Only some models take a `status`.
        return {"role": "user", "content": [{"toolResult": {"toolUseId": call.id, "content": [{"text": error}]}}]}

    def say(self, role: Role, text: str) -> Json:
        return {"role": role, "content": [self.text_block(text)]}

    def text_block(self, text: str, role: Role = "user") -> Json:
        return {"text": text}

    def rewrite(self, value: Any, part: Part, text: str, keeps_media: bool) -> Any:
        if part.kind != "result" or part.loose:
            return self.text_block(text)
        content = [self.text_block(text), *self.media_in(value["toolResult"].get("content") if keeps_media else None)]
        return {"toolResult": {**value["toolResult"], "content": content}}


FORMAT = Bedrock()
