"""JSON values: copying, encoding and hashing them."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from hashlib import sha256
from sys import intern
from typing import Any

from .errors import InvalidInput

Json = dict[str, Any]
Path = tuple[str | int, ...]

MAX_DEPTH = 200
REF_LENGTH = 12
AT_ONCE = 100  # Most messages, or pieces of a text, that are encoded together. Fewer is slower, and more takes memory.
# Clients move cache markers from request to request, so they are no part of what a message says.
CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")

_TAGS = frozenset(("role", "type", "name"))
_BYTES = "\0bytes"  # boto3 takes media as bytes. No JSON in the wild has this key.


def _bytes_as_json(value: bytes) -> Json:
    return {_BYTES: b64encode(value).decode()}


_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=_bytes_as_json)
dumps = _ENCODER.encode
_canonical = json.JSONEncoder(
    separators=(",", ":"), check_circular=False, default=_bytes_as_json, sort_keys=True
).encode
readable = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str).encode


def loads(data: bytes) -> Any:
    """The inverse of `dumps`."""
    if b"\\u0000bytes" not in data:
        return json.loads(data)
    return json.loads(data, object_hook=lambda held: b64decode(held[_BYTES]) if held.keys() == {_BYTES} else held)


def dumps_in_pieces(value: Any, depth: int = 3) -> Iterator[str]:
    """The text of `dumps`, cut between the items of the outer levels, so that no copy of a whole history is made."""
    if not (depth and value and isinstance(value, (dict, list))):
        yield dumps(value)
    elif isinstance(value, list):
        for start in range(0, len(value), AT_ONCE):
            yield "," if start else "["
            yield dumps(value[start : start + AT_ONCE])[1:-1]
        yield "]"
    else:
        for number, (key, item) in enumerate(value.items()):
            yield f"{',' if number else '{'}{dumps(str(key))}:"
            yield from dumps_in_pieces(item, depth - 1)
        yield "}"


def plain(value: Any, depth: int = 0) -> Any:
    """Copy a value as plain JSON data. Strings are shared, so the copy is cheap."""
    if value is None or isinstance(value, (str, int, float, bytes)):
        return value
    if depth > MAX_DEPTH:
        raise InvalidInput(f"nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, (dict, Mapping)):
        copy = {}
        for key, item in value.items():
            if not isinstance(key, str):
                raise InvalidInput("an object has a key that is not a string")
            # Each request is compared with the copies, which is quicker if they all share their keys and roles.
            if type(item) is not str:
                item = plain(item, depth + 1)
            elif key in _TAGS:
                item = intern(item)
            copy[intern(key) if type(key) is str else key] = item
        return copy
    if isinstance(value, (list, tuple)):
        return [plain(item, depth + 1) for item in value]
    if hasattr(value, "model_dump"):  # The providers' SDKs all return pydantic models.
        unsent = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=unsent, warnings=False)
    raise InvalidInput(f"a {type(value).__name__} is not JSON data")


def value_at(value: Any, path: Path) -> Any:
    """What lies at the end of a path. A field that is absent is None."""
    for key in path:
        value = value.get(key) if isinstance(key, str) else value[key]
    return value


def with_value_at(value: Any, path: Path, new: Any) -> Any:
    """A copy of a value, with something else at the end of a path."""
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = with_value_at(value[path[0]], path[1:], new) if len(path) > 1 else new
    return copy


def parse(text: str | bytes) -> Any:
    """The value of a text that may hold JSON, or None.

    A string comes from a tool or a model, and gives None too if it is nested too deeply for code to walk through.
    """
    try:
        if isinstance(text, bytes):
            return loads(text)
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if len(text) > MAX_DEPTH and text.count("{") + text.count("[") > MAX_DEPTH and _is_too_deep(value):
        return None
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        inner: list[Any] = []
        for item in level:
            if type(item) is dict:
                inner += item.values()
            elif type(item) is list:
                inner += item
        if not inner:
            return False
        level = inner
    return True


def digest(*texts: str) -> str:
    """A 128-bit hash of some texts."""
    return sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()[:32]


def short_digest(*texts: str) -> str:
    """A hash of some texts, as long as a ref."""
    return digest(*texts)[:REF_LENGTH]


def fingerprint(message: Json) -> tuple[str, int]:
    """A message's hash, whatever its cache markers, and its size on the wire."""
    text = _canonical(unmarked(message, unwrap=True))
    return digest(text), len(text)


def unmarked(holder: Json, unwrap: bool = False) -> Json:
    """A message without cache markers. To mark a string, a client wraps it in a block, which `unwrap` undoes."""
    bare = dict(holder)
    for marker in CACHE_MARKERS:
        bare.pop(marker, None)
    if isinstance(content := bare.get("content"), list):
        blocks = [unmarked(block, unwrap) if isinstance(block, dict) else block for block in content]
        blocks = [block for block in blocks if not (isinstance(block, dict) and block.keys() == {"cachePoint"})]
        only = blocks[0] if unwrap and len(blocks) == 1 and isinstance(blocks[0], dict) else {}
        bare["content"] = only["text"] if only.keys() == {"type", "text"} else blocks
    return bare


def well_formed(text: str) -> str:
    """Lone surrogates as the escapes that they were before some JSON was parsed. Providers refuse the real ones."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
