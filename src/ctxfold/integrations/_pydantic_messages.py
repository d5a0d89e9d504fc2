"""pydantic-ai's messages in the `langchain` format, and back.

A request can hold the system prompt, results and the user's words. A fold treats those differently, so each part of
a request is a message of its own here. A response is one message, with a block for each part.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import fields, is_dataclass
from itertools import groupby
from typing import Any, TypeVar

from pydantic_ai import messages as ai

from .._core.data import Json
from ._adapter import Mirror, jsonable

T = TypeVar("T")
# Providers whose signature is encrypted reasoning, which later calls need. For the rest the model's name decides.
_OWN_REASONING = ("openai", "azure", "xai", "google", "google-gla")


class Projection:
    """`messages` stands for a history, and `load` turns a view of it into the framework's own objects."""

    def __init__(self, history: Sequence[ai.ModelMessage]) -> None:
        self._items: dict[int, tuple[Json, Any]] = {}  # What each block stands for. A view reuses the blocks.
        self._mirror = Mirror(pair for message in history for pair in self._split(message))
        self.messages = self._mirror.messages

    def load(self, view: Sequence[Json]) -> list[ai.ModelMessage]:
        """The framework's messages for a view. A message with all its parts unchanged is the original."""
        loaded: list[ai.ModelMessage] = []
        for _, run in groupby((pair for message in view for pair in self._load(message)), lambda pair: id(pair[0])):
            owners, found = zip(*run, strict=True)
            parts = [part for part in found if part is not None]
            whole = len(parts) == len(owners[0].parts) and set(map(id, parts)) == set(map(id, owners[0].parts))
            loaded.append(owners[0] if whole else _with(owners[0], parts=parts))
        return loaded

    def _split(self, message: ai.ModelMessage) -> Iterator[tuple[Json, tuple[Any, Any]]]:
        if isinstance(message, ai.ModelResponse):
            calls = [{"id": c.tool_call_id, "name": c.tool_name, "args": c.args_as_dict()} for c in message.tool_calls]
            yield {"type": "ai", "content": self._blocks(message.parts), "tool_calls": jsonable(calls)}, (message, None)
            return
        if not message.parts:
            yield {"type": "system", "content": []}, (message, None)
        for part in sorted(message.parts, key=lambda part: not _is_result(part)):  # As the framework sends them.
            yield self._part(part), (message, part)

    def _part(self, part: Any) -> Json:
        if _is_result(part):
            returned = isinstance(part, ai.ToolReturnPart)
            items = [part.model_response_str(wrap_if_error=False), *part.files] if returned else [part.model_response()]
            status = "success" if returned and part.outcome == "success" else "error"
            return {"type": "tool", "tool_call_id": part.tool_call_id, "content": self._blocks(items), "status": status}
        if isinstance(part, ai.UserPromptPart):
            return {"type": "human", "content": self._blocks(part.content)}
        if isinstance(part, (ai.SystemPromptPart, ai.InstructionCapabilityPart)):
            return {"type": "system", "content": self._blocks(part.content)}
        if part.part_kind in ("capability", "retry-feedback", "retry-prompt"):  # The user did not write these.
            content = part.model_content() if isinstance(part, ai.CapabilityPart) else part.model_response()
            return {"type": "human", "content": self._blocks(content), "additional_kwargs": {"lc_source": "agent"}}
        if isinstance(part, ai.SpeechPart):
            return {"type": "human", "content": self._blocks(part.content)}
        # The rest record changes of tools, settings and instructions. As more than text, they outlive a fold.
        return {"type": "system", "content": self._blocks(part)}

    def _blocks(self, content: Any) -> list[Json]:
        pairs = [(_block(item), item) for item in (content if isinstance(content, (list, tuple)) else [content])]
        self._items |= {id(pair[0]): pair for pair in pairs}
        return [block for block, _ in pairs]

    def _load(self, message: Json) -> Iterator[tuple[Any, Any]]:
        """Parts, each with the message that it belongs in."""
        content = message["content"]
        blocks = [{"text": content}] if isinstance(content, str) else content
        items = [self._items[id(block)][1] if id(block) in self._items else block.get("text") for block in blocks]
        items = [item for item in items if item is not None]
        given, (owner, part) = self._mirror.source(message) or ({}, (None, None))
        if message["type"] == "ai":
            yield from _reply(message, given, items, owner)
        elif owner is None:
            yield ai.ModelRequest([]), _new(message, items)
        else:
            # A checkpoint is joined to a user message after it. In another kind of part it would be framed as that.
            framed = message["type"] == "human" and not isinstance(part, ai.UserPromptPart)
            joined = max(0, len(items) - len(given["content"])) if framed else 0
            if joined:
                yield ai.ModelRequest([]), _new(message, items[:joined])
            yield owner, part if blocks[joined:] == given["content"] else _edited(part, message, items[joined:])


def _is_result(part: Any) -> bool:
    return part.part_kind in ("tool-return", "retry-prompt") and part.tool_name is not None


def _block(item: Any) -> Json:
    if isinstance(item, (str, ai.TextContent, ai.TextPart)):
        return {"type": "text", "text": item if isinstance(item, str) else item.content}
    if isinstance(item, ai.ThinkingPart):
        if item.signature and item.provider_name in _OWN_REASONING:
            return {"type": "reasoning", "reasoning": item.content, "encrypted_content": item.signature}
        return {"type": "thinking", "thinking": item.content, "signature": item.signature}
    if isinstance(item, ai.ToolCallPart):
        return {"type": "tool_call"}
    item = item.content if isinstance(item, ai.FilePart) else item
    if isinstance(item, (ai.BinaryContent, ai.FileUrl, ai.UploadedFile)):
        data = item.data_uri if isinstance(item, ai.BinaryContent) else None
        if isinstance(item, ai.ImageUrl) or (isinstance(item, ai.BinaryContent) and item.is_image):
            return {"type": "image_url", "image_url": {"url": data}, "id": item.identifier}
        if isinstance(item, ai.BinaryContent) and (item.is_audio or item.is_video):
            return {"type": "input_audio", "input_audio": {"data": data}}
        return {"type": "file", "file": {"file_data": data}, "id": item.identifier}
    shown = (field.name for field in (fields(item) if is_dataclass(item) else ()) if field.name != "timestamp")
    return {**{name: jsonable(getattr(item, name)) for name in shown}, "type": type(item).__name__}


def _reply(message: Json, given: Json, items: list[Any], owner: Any) -> Iterator[tuple[Any, Any]]:
    owner = owner or ai.ModelResponse([])
    calls = zip(message.get("tool_calls", ()), given.get("tool_calls", ()), strict=False)
    for item in items or [None]:  # An empty response may be one that is to be resumed.
        if isinstance(item, ai.ToolCallPart):
            call, before = next(calls)
            item = item if call == before else _with(item, args=call["args"])
        yield owner, ai.TextPart(item) if isinstance(item, str) else item


def _new(message: Json, items: list[Any]) -> Any:
    content: Any = items[0] if len(items) == 1 and isinstance(items[0], str) else items
    if message["type"] == "tool":
        outcome: Any = "failed" if message["status"] == "error" else "success"
        return ai.ToolReturnPart(message.get("name", ""), content, message["tool_call_id"], outcome=outcome)
    return ai.SystemPromptPart("\n".join(items)) if message["type"] == "system" else ai.UserPromptPart(content)


def _edited(part: Any, message: Json, items: list[Any]) -> Any:
    content = items[0] if len(items) == 1 and isinstance(items[0], str) else items
    if getattr(part, "tool_kind", None):  # The part's content has a type, which a stub would break.
        return ai.ToolReturnPart(part.tool_name, content, part.tool_call_id, outcome=part.outcome)
    return _new(message, items) if isinstance(part, ai.SpeechPart) else _with(part, content=content)


def _with(original: T, **changes: Any) -> T:
    """A changed copy. `dataclasses.replace` would run the checks and conversions of a constructor again."""
    changed = copy(original)
    vars(changed).update(changes)
    return changed
