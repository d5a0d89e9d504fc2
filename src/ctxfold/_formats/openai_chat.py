"""OpenAI Chat Completions, and the servers that copy it."""

from msgspec.structs import replace

from .._core.data import Json, Path, readable
from .._core.history import Part, Role
from .._providers import media
from .base import Format, MessageParts, block_types, nested, objects, opaque, role_of, string
from .ollama import lacks_ids
from .steps import Grammar

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
# A block's type, what it holds, and the field that has the data.
_MEDIA = {"image_url": ("image", "url"), "input_audio": ("audio", "data"), "file": ("document", "file_data")}
_LEGACY = "function:"  # The deprecated `function_call` pairs by name.


class OpenAIChat(Format):
    """Calls are a field of the reply, and each result is a message of its own."""

    name = "openai-chat"
    grammar = Grammar(long_replies=False, gathered_results=False)
    fixed_keys = ("system", "tools", "functions", "response_format")

    def claims(self, raw: Json) -> bool:
        calls = raw.get("tool_calls") or raw.get("function_call")
        own = raw.get("role") in ("tool", "function") or calls or block_types(raw) & _MEDIA.keys()
        return bool(own) and "role" in raw and "parts" not in raw and not lacks_ids(raw)

    def read(self, raw: Json) -> MessageParts:
        role = role_of(raw, _ROLES)
        if role == "tool":
            return MessageParts(role, [self.read_result(raw.get("content"), ("content",), _answered(raw))])
        parts = [
            Part("thinking", (k,), raw[k]) for k in ("reasoning_content", "reasoning") if isinstance(raw.get(k), str)
        ]
        if raw.get("reasoning_details"):
            parts.append(_reasoning(raw, "reasoning_details"))
        parts += self.read_content(raw.get("content"), ("content",))
        parts += [Part("other", (key,), raw[key]) for key in ("name", "refusal") if isinstance(raw.get(key), str)]
        for index, call in enumerate(objects(raw, "tool_calls")):
            parts.append(_call(_called(call), ("tool_calls", index), string(call, "id")))
        if legacy := nested(raw, "function_call"):
            parts.append(_call(legacy, ("function_call",), _LEGACY + string(legacy, "name")))
        if raw.get("thinking_blocks"):  # This part comes last, since stored edits name a part by its place.
            parts.append(_reasoning(raw, "thinking_blocks"))
        return MessageParts(role, parts)

    def read_block(self, block: Json, path: Path) -> Part:
        kind = str(block.get("type"))
        if kind == "text":
            return Part("text", path, string(block, "text"))
        if kind in _MEDIA:
            sort, key = _MEDIA[kind]
            data = nested(block, kind).get(key, block.get(kind))
            if (stated := str(block.get("mime_type")).partition("/")[0]) in ("image", "audio", "video"):
                sort = stated
            return media.part(path, sort, data or block.get("base64") or block.get("data"))  # LangChain's spellings.
        return media.in_block(block, path) or opaque(block, path)

    def answer(self, call: Part, original: Json, error: str) -> Json:
        if call.path == ("function_call",):
            return {"role": "function", "name": call.name, "content": error}
        return {"role": "tool", "tool_call_id": call.id, "content": error}


def _reasoning(raw: Json, key: str) -> Part:
    """Another API's reasoning, as LiteLLM or OpenRouter passes it on. OpenRouter says whose it is, in `format`."""
    blocks = [block for block in raw[key] if isinstance(block, dict)] if isinstance(raw[key], list) else []
    sealed = [block for block in blocks if block.get("signature") or block.get("data")]
    signed = any(str(block.get("format") or "unknown").startswith(("anthropic", "unknown")) for block in sealed)
    return replace(opaque({key: raw[key]}, (key,), "thinking"), signed=signed)


def _called(call: Json) -> Json:
    """A call's name and arguments, which are in the field that its type names."""
    if known := nested(call, "function") or nested(call, "custom"):
        return known
    kind = str(call.get("type") or "function")
    if kind in ("function", "custom"):
        return {}
    return {"name": kind, "arguments": nested(call, kind)}


def _call(function: Json, path: Path, id: str) -> Part:
    arguments = function.get("arguments", function.get("input", ""))
    text = arguments if isinstance(arguments, str) else readable(arguments)
    return Part("call", path, text, id=id, name=string(function, "name"))


def _answered(raw: Json) -> str:
    if raw["role"] == "function":
        return _LEGACY + string(raw, "name")
    several = raw.get("tool_call_ids")  # SWE-agent's spelling.
    return str(several[0]) if isinstance(several, list) and several else string(raw, "tool_call_id")


FORMAT = OpenAIChat()
