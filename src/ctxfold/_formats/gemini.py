"""Gemini `generateContent`, whose keys may be in camelCase or snake_case."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace

from .._core.data import Json, Path, plain, readable
from .._core.history import Image, Part, Role
from .._providers import media
from .._providers.models import GEMINI
from .base import Format, MessageParts, nested, opaque, role_of, string
from .steps import Grammar

_ROLES: dict[str, Role] = {"user": "user", "model": "assistant", "function": "user", "tool": "user", "system": "system"}


class Gemini(Format):
    """Calls are parts of the model's turn. The next turn has all their responses, and ctxfold adds nothing to it."""

    name = "gemini"
    grammar = Grammar(long_replies=True, gathered_results=True, mixed_parts=True)
    provider = GEMINI
    list_key, content_key = "contents", "parts"
    fixed_keys = ("systemInstruction", "system_instruction", "tools")
    carried = (
        "executable_code",
        "code_execution_result",
        "tool_call",
        "tool_response",
        "audio_transcription",
        "media_processing",
        "media_resolution",
    )
    output_paths = (
        ("generationConfig", "maxOutputTokens"),
        ("generation_config", "max_output_tokens"),
        ("config", "max_output_tokens"),
    )

    def claims(self, raw: Json) -> bool:
        # Other frameworks' messages have parts too, but give each a type. Gemini's are known by their keys.
        parts = raw["parts"] if isinstance(raw.get("parts"), (list, tuple)) else ()
        is_typed = any(isinstance(part, dict) and part.keys() & {"type", "kind", "part_kind"} for part in parts)
        return "parts" in raw and "content" not in raw and not is_typed

    def knows(self, block: Json) -> bool:
        return any(_get(block, key) for key in self.carried) or all(key.lower().endswith("metadata") for key in block)

    def is_message(self, raw: Json) -> bool:
        return isinstance(raw.get("parts"), list)

    def fixed(self, body: Json) -> Json:
        return super().fixed(_with_config(body))

    def has_unseen_prompt(self, body: Json) -> bool:
        return bool(_get(_with_config(body), "cached_content"))

    def off_limits(self, body: Json, messages: Sequence[Any]) -> str | None:
        if messages and self.has_unseen_prompt(body):
            parts = _get(plain(messages[0]), "parts")
            if isinstance(parts, list) and any(_get(part, "function_response") for part in parts):
                return "its first results answer calls that are on the server (cachedContent)"
        return None

    def listed(self, messages: Any) -> Any:
        """The SDK also takes bare strings and parts, and makes a turn of each run of them."""
        items = messages if isinstance(messages, (list, tuple)) else [messages]
        if all(isinstance(item, dict) and "parts" in item for item in items):
            return items
        turns: list[Any] = []
        made = None
        for item in items:
            value = item if hasattr(item, "parts") else plain(item)
            part = {"text": value} if isinstance(value, str) else value
            if not isinstance(part, dict) or "parts" in part or "role" in part:
                turns.append(item)
                continue
            role = "model" if _get(part, "function_call") else "user"
            if not (turns and turns[-1] is made and made["role"] == role):
                turns.append(made := {"role": role, "parts": []})
            turns[-1]["parts"].append(part)
        return turns

    def read(self, raw: Json) -> MessageParts:
        role = role_of(raw, _ROLES) if raw.get("role") else "user"
        return MessageParts(role, list(self.read_content(raw.get("parts"), ("parts",))))

    def read_block(self, block: Json, path: Path) -> Part:
        part = self._unsigned(block, path)
        signature = len(value) if isinstance(value := _get(block, "thought_signature"), (str, bytes)) else 0
        if not signature:
            return part
        # A signature is billed as input, and must go back on the very part that it came with.
        return replace(part, rigid=True, extra_tokens=part.extra_tokens + signature // 4)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"functionDeclarations": [{"name": name, "description": description, "parametersJsonSchema": schema}]}

    def with_images(self, text: str, images: Sequence[Image]) -> Any:
        parts = [{"inlineData": {"mimeType": image.media_type, "data": image.data}} for image in images]
        return {"response": {"output": text}, "parts": parts}

    def answer(self, call: Part, original: Json, error: str) -> Json:
        id = {"id": call.id} if _get(original, "function_call").get("id") else {}
        key = "function_response" if "function_call" in original else "functionResponse"
        return {"role": "user", "parts": [{key: {**id, "name": call.name, "response": {"error": error}}}]}

    def result(self, call: Part, original: Json, text: str) -> Json:
        message = self.answer(call, original, text)
        return {**message, "parts": [self.rewrite(message["parts"][0], Part("result", ()), text, False)]}

    def say(self, role: Role, text: str) -> Json:
        return {"role": "model" if role == "assistant" else "user", "parts": [self.text_block(text)]}

    def text_block(self, text: str, role: Role = "user") -> Json:
        return {"text": text}

    def rewrite(self, value: Any, part: Part, text: str, keeps_media: bool) -> Any:
        if part.kind != "result" or part.loose:
            return super().rewrite(value, part, text, keeps_media)
        key = "function_response" if value.get("function_response") else "functionResponse"
        kept = {name: item for name, item in value[key].items() if keeps_media or name != "parts"}
        return {**value, key: {**kept, "response": {"error" if part.failed else "output": text}}}

    def join(self, first: Json, second: Json) -> list[Json]:
        sorts = [
            (m.get("role") == "model", any(_get(p, "function_response") for p in m["parts"])) for m in (first, second)
        ]
        if sorts[0] != sorts[1] or sorts[0][0]:
            return [first, second]
        return [{**first, **second, "parts": [*first["parts"], *second["parts"]]}]

    def _unsigned(self, block: Json, path: Path) -> Part:
        if isinstance(call := _get(block, "function_call"), dict):
            name = string(call, "name")
            return Part("call", path, readable(call.get("args") or {}), str(call.get("id") or name), name)
        if isinstance(answer := _get(block, "function_response"), dict):
            name, response = string(answer, "name"), nested(answer, "response")
            only = next(iter(response.values())) if len(response) == 1 else None
            text = only if isinstance(only, str) else readable(answer.get("response"))
            blocks = [{"text": text}, *(answer["parts"] if isinstance(answer.get("parts"), list) else ())]
            result = self.read_result(blocks, path, str(answer.get("id") or name), bool(response.get("error")))
            return replace(result, name=name, stays_open=bool(_get(answer, "will_continue")))
        if isinstance(held := _get(block, "inline_data") or _get(block, "file_data"), dict):
            sort = str(_get(held, "mime_type")).partition("/")[0]
            return media.part(path, sort if sort in ("image", "audio", "video") else "document", held.get("data"))
        if isinstance(block.get("text"), str):
            return Part("thinking" if block.get("thought") else "text", path, block["text"])
        return opaque({key: value for key, value in block.items() if not key.startswith("thought")}, path)


def _with_config(body: Json) -> Json:
    """A body's fields, with those that the SDK takes in `config`."""
    config = body.get("config") or {}
    return {**(config if isinstance(config, dict) else getattr(config, "__dict__", {})), **body}


def _get(holder: object, key: str) -> Any:
    return holder.get(key) or holder.get(_camel(key)) if isinstance(holder, dict) else None


@cache
def _camel(key: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), key)


FORMAT = Gemini()
