"""pydantic-ai's messages, as `all_messages_json` and `ModelMessagesTypeAdapter` dump them."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from .._core.data import Json, Path, readable
from .._core.history import Image, Part, Role, Speaker
from .._providers import media
from .base import Format, MessageParts, nested, objects, opaque, role_of, string, thinking
from .steps import Grammar

_ROLES: dict[str, Role] = {"request": "user", "response": "assistant"}
_PROMPT_PARTS = ("system-prompt", "instruction-baseline")
_PROMPT = "ctxfold-prompt"  # The kind of the message that `listed` makes, which never leaves ctxfold.
_MEDIA = ("binary", "image-url", "audio-url", "video-url", "document-url", "uploaded-file")


class PydanticAI(Format):
    """Calls are parts of a response, and all their results open the next request."""

    name = "pydantic-ai"
    grammar = Grammar(long_replies=True, gathered_results=True)
    content_key, role_key, user_role = "parts", "kind", "request"

    def claims(self, raw: Json) -> bool:
        return raw.get("kind") in ("request", "response") and isinstance(raw.get("parts"), list)

    def knows(self, block: Json) -> bool:
        return "part_kind" in block

    def is_message(self, raw: Json) -> bool:
        return self.claims(raw)

    def listed(self, messages: Any) -> Any:
        """The system prompt becomes a message of its own, since it must outlive the first request, which holds it."""
        if not (isinstance(messages, (list, tuple)) and messages and isinstance(messages[0], dict)):
            return messages
        first, *rest = messages
        parts = first["parts"] if self.claims(first) else []
        prompt = list(takewhile(_is_prompt, parts))
        # Each request records the agent's instructions, and only the newest are sent.
        requests = (raw for raw in reversed(messages) if isinstance(raw, dict) and raw.get("kind") == "request")
        instructions = next(requests, {}).get("instructions")
        if len(prompt) == len(parts):
            prompt = []
        if not prompt and not instructions:
            return messages
        if prompt:
            first = {**first, "parts": parts[len(prompt) :]}
        return [{"kind": _PROMPT, "parts": prompt, "instructions": instructions}, first, *rest]

    def unlisted(self, messages: list[Json]) -> list[Json]:
        if not messages or messages[0].get("kind") != _PROMPT:
            return messages
        prompt, *rest = messages
        if not prompt["parts"]:
            return rest
        if rest and rest[0].get("kind") == "request":
            return [{**rest[0], "parts": [*prompt["parts"], *rest[0]["parts"]]}, *rest[1:]]
        return [{"kind": "request", "parts": prompt["parts"]}, *rest]

    def read(self, raw: Json) -> MessageParts:
        blocks = objects(raw, "parts")
        parts = [part for slot, block in enumerate(blocks) for part in self._parts(block, ("parts", slot))]
        if raw.get("kind") == _PROMPT:
            return MessageParts("system", [*parts, Part("text", ("instructions",), str(raw.get("instructions") or ""))])
        role = role_of(raw, _ROLES, "kind")
        if role == "user" and blocks and all(map(_is_prompt, blocks)):
            role = "system"
        return MessageParts(role, parts)

    def read_block(self, block: Json, path: Path) -> Part:
        """Read an item of a prompt or of a result."""
        kind = block.get("kind")
        if kind in _MEDIA:
            sort = str(block.get("media_type") or kind).replace("-", "/").partition("/")[0]
            return media.part(path, sort if sort in ("image", "audio", "video") else "document", block.get("data"))
        if kind in ("text-content", "structured-content"):
            return Part("text", (*path, "content"), string(block, "content"))
        return opaque(block, path)

    def with_images(self, text: str, images: Sequence[Image]) -> Any:
        return [text, *({"kind": "binary", "data": image.data, "media_type": image.media_type} for image in images)]

    def answer(self, call: Part, original: Json, error: str) -> Json:
        [part] = self.result(call, original, error)["parts"]
        return {"kind": "request", "parts": [{**part, "outcome": "failed"}]}

    def result(self, call: Part, original: Json, text: str) -> Json:
        part = {"part_kind": "tool-return", "tool_name": call.name, "tool_call_id": call.id, "content": text}
        return {"kind": "request", "parts": [part]}

    def say(self, role: Role, text: str) -> Json:
        return {"kind": "response" if role == "assistant" else "request", "parts": [self.text_block(text, role)]}

    def text_block(self, text: str, role: Role = "user") -> Json:
        kind = {"assistant": "text", "system": "system-prompt"}.get(role, "user-prompt")
        return {"part_kind": kind, "content": text}

    def rewrite(self, value: Any, part: Part, text: str, keeps_media: bool) -> Any:
        if part.kind != "result" or part.loose:
            return text  # Wherever a text or an attachment can be, so can a string.
        files = _files(value.get("content")) if keeps_media else []
        # A `tool_kind` promises content of a certain type, which this no longer is.
        kept = {key: item for key, item in value.items() if key != "tool_kind"}
        return {**kept, "content": [text, *files] if files else text}

    def _parts(self, block: Json, path: Path) -> Sequence[Part]:
        kind, content = block.get("part_kind"), block.get("content")
        if kind == "tool-call":
            arguments = block.get("args") or {}
            text = arguments if isinstance(arguments, str) else readable(arguments)
            return [Part("call", path, text, string(block, "tool_call_id"), string(block, "tool_name"))]
        if kind == "tool-return" or (kind == "retry-prompt" and block.get("tool_name")):
            return [self._result(block, path)]
        if kind == "thinking":
            part = thinking(path, content, block.get("signature"))
            # Another provider's signature is a reasoning item, which the calls after it need.
            return [replace(part, signed=part.signed and block.get("provider_name") in ("anthropic", "bedrock"))]
        if kind in ("text", "user-prompt"):
            return list(self.read_content(content, (*path, "content")))
        if kind in ("system-prompt", "retry-prompt", "retry-feedback", "capability") and isinstance(content, str):
            speaker: Speaker = "passing" if kind.startswith("retry") else "standing"
            return [Part("text", (*path, "content"), content, speaker=speaker)]
        if kind == "file":
            return [replace(self.read_block(nested(block, "content"), path), rigid=True)]
        return [opaque(block, path)]

    def _result(self, block: Json, path: Path) -> Part:
        content = block.get("content")
        failed = block["part_kind"] == "retry-prompt" or block.get("outcome", "success") != "success"
        if files := _files(content):
            others = (item for item in _items(content) if item not in files)
            texts = (item if isinstance(item, str) else readable(item) for item in others)
            content = [*({"kind": "text-content", "content": text} for text in texts), *files]
        elif not isinstance(content, str):
            content = readable(content)
        return self.read_result(content, path, string(block, "tool_call_id"), failed)


def _is_prompt(part: object) -> bool:
    return isinstance(part, dict) and part.get("part_kind") in _PROMPT_PARTS


def _items(content: object) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _files(content: object) -> list[Json]:
    """The files in a result. A tool's own data may have a `kind` too, but then has no media type."""
    held = (item for item in _items(content) if isinstance(item, dict))
    return [item for item in held if item.get("kind") in _MEDIA and "media_type" in item]


FORMAT = PydanticAI()
