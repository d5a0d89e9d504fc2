"""Anthropic Messages."""

from dataclasses import replace
from typing import Any

from .._core import media
from .._core.data import Json, Path, readable
from .._core.history import Kind, Part, Role
from .._core.steps import Grammar
from .base import Format, Reading, block_types, nested, opaque, role_of, string

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "assistant": "assistant"}
_OWN_BLOCKS = {"tool_use", "tool_result", "redacted_thinking", "server_tool_use", "image", "document", "compaction"}


class Anthropic(Format):
    """Calls are blocks of the reply, and all their results open the next user message."""

    name = "anthropic"
    grammar = Grammar(long_replies=True, gathered_results=True)
    fixed_keys = ("system", "tools")
    system_may_lead = False

    def claims(self, raw: Json) -> bool:
        types = block_types(raw)
        signed = "thinking" in types and any(isinstance(b, dict) and "signature" in b for b in raw["content"])
        return signed or any(kind in _OWN_BLOCKS or kind.endswith(("_tool_use", "_tool_result")) for kind in types)

    def claims_body(self, body: Json) -> bool:
        return "system" in body or "anthropic_version" in body

    def checks_thinking_itself(self, body: Json) -> bool:
        return nested(nested(body, "thinking"), "block_binding").get("prefix_mismatch_behavior") == "drop_block"

    def read(self, raw: Json) -> Reading:
        role = role_of(raw, _ROLES)
        content = raw.get("content")
        parts = list(self.read_content(content, ("content",)))
        if parts and all(part.kind is Kind.RESULT for part in parts):
            role = "tool"
        # A server tool's result opens the next reply when a client tool was called beside it.
        blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
        called = [block.get("id") for block in blocks]
        owed = role == "assistant" and any(b["tool_use_id"] not in called for b in blocks if "tool_use_id" in b)
        return Reading(role, parts, attached=owed)

    def read_block(self, block: Json, path: Path) -> Part:
        match block.get("type"):
            case "text":
                return Part(Kind.TEXT, path, string(block, "text"))
            case "tool_use":
                return Part(Kind.CALL, path, readable(block.get("input")), string(block, "id"), string(block, "name"))
            case "tool_result":
                failed = bool(block.get("is_error"))
                return self.read_result(block.get("content"), path, string(block, "tool_use_id"), failed)
            case "thinking" | "redacted_thinking":
                # The signature holds the whole reasoning, of which the text may be a summary or nothing.
                text, hidden = (
                    str(block.get("thinking", "")),
                    len(str(block.get("signature") or block.get("data") or "")),
                )
                unseen = max(0, hidden - len(text)) // 4
                return Part(Kind.THINKING, path, text, signed=bool(hidden), extra_tokens=unseen, extra_bytes=hidden)
            case "compaction" if block.get("content"):
                return replace(opaque(block, path, Kind.SUMMARY), text=str(block["content"]))
            case "document" if (source := nested(block, "source")).get("type") in ("text", "content"):
                inner = self.read_result(source.get("data", source.get("content")), path, "")
                return replace(inner, kind=Kind.MEDIA, name="document")
            case "image" | "document" as sort:
                return media.part(path, sort, nested(block, "source").get("data"))
        return media.in_block(block, path) or opaque(block, path)

    def answer(self, call: Part, error: str) -> Json:
        result = {"type": "tool_result", "tool_use_id": call.id, "content": error, "is_error": True}
        return {"role": "user", "content": [result]}

    def rewrite(self, value: Any, part: Part, text: str, keeps_media: bool) -> Any:
        if part.kind is Kind.RESULT:
            content = value.get("content")
            return {
                **value,
                "content": super().rewrite(content if isinstance(content, list) else "", part, text, keeps_media),
            }
        return super().rewrite(value, part, text, keeps_media)
