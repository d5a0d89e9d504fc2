"""Gathering a stream's events into the reply that would have come whole.

Hidden rounds send a reply back to the model, so in their three formats all of it is gathered. In the others only the
text, the reason to stop and the usage are wanted.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from .._core.data import Json, parse
from .._formats.base import nested

RESPONSE_ENDINGS = ("response.completed", "response.incomplete")
_STOP_REASONS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_SAID_ONCE = ("role", "id", "type", "index", "format")  # Some servers repeat these in every delta.


def gathered(format: str, events: Sequence[Json]) -> Json | None:
    """The reply that would have come whole, or None if the stream did not end as it should."""
    return _GATHERERS[format](events)


def first_choice(reply: Json) -> Json:
    """The first choice or candidate of a reply or an event, in the APIs that can give several."""
    return next(iter(reply.get("choices") or reply.get("candidates") or ()), {})


def stop_reason_in(*holders: Json) -> Any:
    """The first reason to stop that any of these gives, under any API's name for it."""
    return next((holder[key] for holder in holders for key in _STOP_REASONS if holder.get(key)), None)


def _latest(events: Sequence[Json], key: str) -> Json:
    return next((nested(event, key) for event in reversed(events) if event.get(key)), {})


# OpenAI Chat Completions.


def _chat(events: Sequence[Json]) -> Json | None:
    message: Json = {"role": "assistant"}
    reason = None
    for choice in map(first_choice, events):
        _add(message, nested(choice, "delta"))
        reason = stop_reason_in(choice) or reason
    choices = [{"message": message, "finish_reason": reason}]
    return {"choices": choices, "usage": _latest(events, "usage")} if reason else None


def _add(held: Json, delta: Json) -> None:
    """Add a delta to what the earlier ones have made. In a list, a piece with an `index` goes on from its like."""
    for key, value in delta.items():
        if isinstance(value, dict):
            held[key] = held.get(key) or {}
            _add(held[key], value)
        elif isinstance(value, list):
            held[key] = pieces = held.get(key) or []
            for piece in value:
                add_piece(pieces, piece)
        elif isinstance(value, str) and held.get(key):
            is_repeat = key in _SAID_ONCE or (key == "name" and value == held[key])
            held[key] += "" if is_repeat else value
        elif value is not None:
            held[key] = value


def add_piece(pieces: list[Any], piece: Any) -> int:
    """Add a piece to a list in a delta, and return its place.

    Some servers give every call the same index, or none, so a new id starts a new one.
    """
    if not isinstance(piece, dict):
        pieces.append(piece)
        return len(pieces) - 1
    place = len(pieces)
    if "index" in piece or "function" in piece:
        alike = (at for at in reversed(range(len(pieces))) if _goes_on(pieces[at], piece))
        place = next(alike, place)
    if place == len(pieces):
        pieces.append({})
    _add(pieces[place], piece)
    return place


def _goes_on(earlier: Json, piece: Json) -> bool:
    has_another = (earlier.get(key) and piece.get(key) and earlier[key] != piece[key] for key in ("id", "type"))
    return earlier.get("index") == piece.get("index") and not any(has_another)


# OpenAI Responses.


def _responses(events: Sequence[Json]) -> Json | None:
    reply = next((nested(event, "response") for event in events if event.get("type") in RESPONSE_ENDINGS), None)
    if reply is None:
        return None
    # ChatGPT's backend leaves the output out of the last event.
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return {**reply, "output": reply.get("output") or items or _items_of_bare_text(events)}


def _items_of_bare_text(events: Sequence[Json]) -> list[Json]:
    text = "".join(event["delta"] for event in events if event.get("type") == "response.output_text.delta")
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return [{"type": "message", "role": "assistant", "content": content}] if text else []


# Anthropic Messages.


def _anthropic(events: Sequence[Json]) -> Json | None:
    reply: Json = {"role": "assistant"}
    blocks: dict[int, Json] = {}
    pieces: defaultdict[tuple[int, str], list[Any]] = defaultdict(list)
    for event in events:
        match event.get("type"):
            case "message_start":
                reply |= event["message"]
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                for key in event["delta"].keys() - {"type"}:
                    pieces[event["index"], key].append(event["delta"][key])
            case "message_delta":
                usage = {key: value for key, value in nested(event, "usage").items() if value is not None}
                reply |= {**event["delta"], "usage": nested(reply, "usage") | usage}
    for (index, key), values in sorted(pieces.items()):
        blocks[index] |= _field(blocks[index], key, values)
    return {**reply, "content": list(blocks.values())} if reply.get("stop_reason") else None


def _field(block: Json, key: str, values: list[Any]) -> Json:
    """The field of a block that its deltas of one kind make."""
    if key == "citation":
        return {"citations": values}
    if not all(isinstance(value, str) for value in values):
        return {key: values[-1]}
    if key == "partial_json":
        return {"input": parse("".join(values)) or {}}
    return {key: (block.get(key) or "") + "".join(values)}


# The formats without hidden rounds.


def _gemini(events: Sequence[Json]) -> Json | None:
    candidates = [first_choice(event) for event in events]
    parts = [part for candidate in candidates for part in nested(candidate, "content").get("parts", ())]
    reason = stop_reason_in(*candidates)
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": reason}
    return {"candidates": [candidate], "usageMetadata": _latest(events, "usageMetadata")} if reason else None


def _bedrock(events: Sequence[Json]) -> Json | None:
    text = "".join(nested(event, "delta").get("text", "") for event in events)
    message, reason = {"role": "assistant", "content": [{"text": text}]}, stop_reason_in(*events)
    return {"output": {"message": message}, "stopReason": reason, "usage": _latest(events, "usage")} if reason else None


def _ollama(events: Sequence[Json]) -> Json | None:
    if not (events and events[-1].get("done")):
        return None
    pieces = [nested(event, "message") for event in events]
    text = "".join(piece.get("content") or "" for piece in pieces)
    calls = [call for piece in pieces for call in piece.get("tool_calls") or ()]
    return {**events[-1], "message": {"role": "assistant", "content": text, "tool_calls": calls}}


_GATHERERS: dict[str, Callable[[Sequence[Json]], Json | None]] = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
    "ollama": _ollama,
}
