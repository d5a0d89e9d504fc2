"""Ollama's own chat API. Its route under `/v1` speaks Chat Completions."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from .._core.data import Json, Path, readable
from .._core.errors import InvalidInput
from .._core.history import Image, Part, Role
from .._providers import media
from .base import Format, MessageParts, nested, objects, opaque, role_of, string
from .steps import Grammar

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "assistant": "assistant", "tool": "tool"}


class Ollama(Format):
    """Content is always one string, with images in a field beside it. Ids are optional, and so is a result's name."""

    name = "ollama"
    grammar = Grammar(long_replies=False, gathered_results=False, results_in_order=True)
    fixed_keys = ("tools",)
    output_paths = (("options", "num_predict"),)

    def claims(self, raw: Json) -> bool:
        images = raw.get("images")
        has_images = isinstance(images, list) and any(isinstance(image, str) for image in images)
        return "role" in raw and (has_images or lacks_ids(raw))

    def claims_body(self, body: Json) -> bool:
        return isinstance(body.get("options"), dict) or "keep_alive" in body

    def window(self, body: Json) -> int | None:
        size = nested(body, "options").get("num_ctx")
        return int(size) if isinstance(size, (int, float)) and 1 < size < 2**31 else None

    def read(self, raw: Json) -> MessageParts:
        role = role_of({"role": string(raw, "role").lower()}, _ROLES)
        content = "" if raw.get("content") is None else string(raw, "content")
        if not isinstance(images := raw.get("images") or [], list):
            raise InvalidInput("'images' must be a list")
        pictures = [media.part(("images", at), "image", data) for at, data in enumerate(images)]
        if role == "tool":  # The result is the whole message, so that its images leave the view with its text.
            name = str(raw.get("tool_name") or raw.get("name") or "")
            result = Part("result", (), content, id=str(raw.get("tool_call_id") or name), name=name)
            return MessageParts(role, [media.holding(result, [one for part in pictures for one in part.attachments])])
        parts = [Part("thinking", ("thinking",), string(raw, "thinking"))] if raw.get("thinking") else []
        if content:
            parts.append(Part("text", ("content",), content))
        # No stub can stand in a list of images, so these leave the view only with their message.
        parts += [replace(picture, rigid=True) for picture in pictures]
        for at, call in enumerate(objects(raw, "tool_calls")):
            function = nested(call, "function")
            name, arguments = string(function, "name"), readable(function.get("arguments") or {})
            parts.append(Part("call", ("tool_calls", at), arguments, id=str(call.get("id") or name), name=name))
        return MessageParts(role, parts)

    def read_block(self, block: Json, path: Path) -> Part:
        return opaque(block, path)

    def answer(self, call: Part, original: Json, error: str) -> Json:
        id = {"tool_call_id": call.id} if original.get("id") else {}
        return {"role": "tool", "tool_name": call.name, **id, "content": error}

    def with_images(self, text: str, images: Sequence[Image]) -> Any:
        return {"content": text, "images": [image.data for image in images]}

    def text_block(self, text: str, role: Role = "user") -> Any:
        return text

    def rewrite(self, value: Any, part: Part, text: str, keeps_media: bool) -> Any:
        if part.kind != "result":
            return text
        return {key: item for key, item in value.items() if keeps_media or key != "images"} | {"content": text}

    def join(self, first: Json, second: Json) -> list[Json]:
        first, second = _with_one_text(first), _with_one_text(second)
        if not first.get("role") == second.get("role") == "user":
            return [first, second]
        joined = {**first, **second, "content": "\n\n".join(filter(None, (first["content"], second["content"])))}
        if images := [*(first.get("images") or ()), *(second.get("images") or ())]:
            joined["images"] = images
        return [joined]


def lacks_ids(raw: Json) -> bool:
    """Whether a result or a call is as only Ollama has it: with no id, but a `tool_name` or an object as arguments."""
    if raw.get("role") == "tool":
        return "tool_name" in raw and not raw.keys() & {"tool_call_id", "tool_call_ids"}
    calls = raw.get("tool_calls")
    return isinstance(calls, list) and any(
        isinstance(call, dict) and not call.get("id") and isinstance(nested(call, "function").get("arguments"), dict)
        for call in calls
    )


def _with_one_text(message: Json) -> Json:
    content = message.get("content")
    if isinstance(content, str) or message.get("role") != "user":
        return message
    return {**message, "content": "\n\n".join(content or ())}


FORMAT = Ollama()
