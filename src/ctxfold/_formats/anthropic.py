"""Anthropic Messages."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from .._core import markers
from .._core.data import Json, Path, readable
from .._core.history import TOOL_CHANGES, Image, Part, Role
from .._providers import media
from .._providers.models import CLAUDE
from .base import Format, MessageParts, block_types, made_by, nested, opaque, role_of, string, thinking
from .steps import Grammar

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "assistant": "assistant"}
_OWN_BLOCKS = {"tool_use", "tool_result", "redacted_thinking", "compaction", "tool_addition", "tool_removal"}


class Anthropic(Format):
    """Calls are blocks of the reply, and all their results open the next user message."""

    name = "anthropic"
    grammar = Grammar(long_replies=True, gathered_results=True)
    fixed_keys = ("system", "tools", "output_config")
    carried = ("search_result", "container_upload", "fallback", "mcp_tool_listing", "browser_state", "tool_reference")
    system_may_lead = False
    provider = CLAUDE

    def claims(self, raw: Json) -> bool:
        types = block_types(raw)
        # Other formats have blocks of these types too, with other fields.
        shared = types & {"thinking", "image", "document"}
        telling = shared and any(isinstance(b, dict) and b.keys() & {"signature", "source"} for b in raw["content"])
        own = any(kind in _OWN_BLOCKS or kind.endswith(("_tool_use", "_tool_result")) for kind in types)
        return bool(telling or own or raw.keys() & {"clear_at", "output_config"}) and "role" in raw

    def claims_body(self, body: Json) -> bool:
        return bool(body.keys() & {"system", "anthropic_version", "safeguards"}) or "type" in nested(body, "thread")

    def off_limits(self, body: Json, messages: Sequence[Any]) -> str | None:
        if nested(body, "thread").get("type", "create") != "create":
            return "the history is on the server (thread)"
        return None

    def checks_thinking_itself(self, body: Json) -> bool:
        return nested(nested(body, "thinking"), "block_binding").get("prefix_mismatch_behavior") == "drop_block"

    def reviews_actions(self, body: Json) -> bool:
        return bool(body.get("safeguards"))

    def read(self, raw: Json) -> MessageParts:
        role = role_of(raw, _ROLES)
        content = raw.get("content")
        parts = list(self.read_content(content, ("content",)))
        if raw.get("isMeta"):  # Claude Code's flag for what the user did not type.
            parts = [replace(part, speaker="standing") for part in parts]
        elif raw.get("isSummary"):  # Roo Code's, for what stands in for earlier messages.
            parts = [replace(part, speaker="earlier") for part in parts]
        if raw.get("clear_at") not in (None, "never"):
            parts = [replace(part, expires=part.kind == "text") for part in parts]
        # Stored edits name a part by its place, so parts that earlier releases did not read come last.
        parts += _tool_changes(content)
        if raw.get("output_config"):
            parts.append(opaque(nested(raw, "output_config"), ("output_config",)))
        # A reply goes on from the one before if it has the result of a server's tool, or a program's next call.
        begun = {id for part in parts for id in part.offers}
        owed = [
            block.get("tool_use_id") or nested(block, "caller").get("tool_id") for block in _blocks(content).values()
        ]
        goes_on = role == "assistant" and any(id and str(id) not in begun for id in owed)
        return MessageParts(role, parts, attached=goes_on or role == "system")

    def read_block(self, block: Json, path: Path) -> Part:
        match block.get("type"):
            case "text":
                return Part("text", path, string(block, "text"))
            case "tool_use":
                call = Part("call", path, readable(block.get("input")), string(block, "id"), string(block, "name"))
                return made_by(call, nested(block, "caller").get("tool_id"))
            case "tool_result":
                failed = bool(block.get("is_error")) or block.get("status") == "failed"
                result = self.read_result(block.get("content"), path, string(block, "tool_use_id"), failed)
                return replace(result, stays_open=True) if block.get("status") == "running" else result
            case "thinking" | "redacted_thinking":
                return thinking(path, block.get("thinking"), block.get("signature") or block.get("data"))
            case "compaction" if block.get("content"):
                return replace(opaque(block, path, "summary"), text=str(block["content"]), provides=())
            case "image":
                return media.part(path, "image", nested(block, "source").get("data"))
            case "document":
                source = nested(block, "source")
                if source.get("type") in ("text", "content"):
                    part = self.read_result(source.get("data", source.get("content")), path, "")
                else:
                    part = media.part(path, "document", source.get("data"))
                texts = (str(text) for text in (block.get("title"), block.get("context"), part.text) if text)
                return replace(part, kind="media", name="document", text="\n".join(texts))
        return media.in_block(block, path) or opaque(block, path)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def with_images(self, text: str, images: Sequence[Image]) -> Any:
        sources = [{"type": "base64", "media_type": image.media_type, "data": image.data} for image in images]
        return [self.text_block(text), *({"type": "image", "source": source} for source in sources)]

    def answer(self, call: Part, original: Json, error: str) -> Json:
        result = {"type": "tool_result", "tool_use_id": call.id, "content": error, "is_error": True}
        return {"role": "user", "content": [result]}

    def result(self, call: Part, original: Json, text: str) -> Json:
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": text}]}

    def as_result(self, text: str) -> list[Json]:
        id = markers.carrier_id(text)
        call = {"type": "tool_use", "id": id, "name": markers.CARRIER_TOOL, "input": dict(markers.CARRIER_ARGUMENTS)}
        return [{"role": "assistant", "content": [call]}, self.result(Part("call", (), id=id), call, text)]

    def rewrite(self, value: Any, part: Part, text: str, keeps_media: bool) -> Any:
        if part.kind == "result" and not part.loose:
            content = value.get("content")
            return {
                **value,
                "content": super().rewrite(content if isinstance(content, list) else "", part, text, keeps_media),
            }
        return super().rewrite(value, part, text, keeps_media)

    def join(self, first: Json, second: Json) -> list[Json]:
        """`clear_at` holds for all the text of a message, so texts that last differently stay apart."""
        if first.get("role") != "system" or second.get("role") != "system":
            return super().join(first, second)
        with_text = [m for m in (first, second) if isinstance(m.get("content"), str) or "text" in block_types(m)]
        lifetimes = {message.get("clear_at") or "never" for message in with_text}
        if len(lifetimes) > 1:
            return [first, second]
        (joined,) = super().join(first, second)
        joined.pop("clear_at", None)
        if lifetimes - {"never"}:
            joined["clear_at"] = lifetimes.pop()
        return [joined]


def _blocks(content: object) -> dict[int, Json]:
    if not isinstance(content, list):
        return {}
    return {index: block for index, block in enumerate(content) if isinstance(block, dict)}


def _tool_changes(content: object) -> list[Part]:
    """What a compaction block records of the tools that were added and removed before it."""
    parts = []
    for index, block in _blocks(content).items():
        if block.get("type") == "compaction" and block.get("content") and block.get("tool_changes"):
            changes = opaque({TOOL_CHANGES: block["tool_changes"]}, ("content", index, "tool_changes"))
            parts.append(replace(changes, name=TOOL_CHANGES))
    return parts


FORMAT = Anthropic()
