"""What an image, a sound or a document costs. Providers price them by their extent, not by their bytes."""

import re
import struct
from base64 import b64decode, b64encode
from math import ceil

from .data import Json, Path
from .history import Kind, Part

_PATCH, _LONGEST_SIDE, _MOST_TOKENS = 28, 2576, 4784  # Claude's rule, which is the dearest of the common ones.
_LEAST_TOKENS = 260  # Others charge for a whole tile.
_UNSEEN_IMAGE, _UNSEEN_FILE, _PAGE = 1600, 3000, 2300
_HEADER = 1 << 18  # A photograph's metadata can come before its size.


def part(path: Path, sort: str, data: object) -> Part:
    """The part for some media. `data` is bytes, base64 or a data URL; anything else means that it is held elsewhere."""
    data = b64encode(data).decode() if isinstance(data, bytes) else data
    inline = data if isinstance(data, str) and not re.match(r"\w+://", data) else ""
    if sort == "image":
        tokens = _image_tokens(_decode(inline[:_HEADER]))
    elif sort in ("audio", "video"):
        tokens = max(_LEAST_TOKENS, len(inline) // 160) if inline else _UNSEEN_FILE  # 32 a second at 32 kbit/s.
    else:
        tokens = _file_tokens(_decode(inline))
    return Part(Kind.MEDIA, path, name=sort, extra_tokens=tokens, extra_bytes=len(inline), images=int(sort == "image"))


def in_block(block: Json, path: Path) -> Part | None:
    """The part for a block of an unknown type, if it holds media. Counted as text, it would look enormous."""
    kind = str(block.get("type"))
    sort = next((sort for sort in ("image", "audio") if sort in kind), None)
    for holder in (block, *(value for value in block.values() if isinstance(value, dict))):
        for key, value in holder.items():
            if isinstance(value, str) and (url := re.match(r"data:(\w+)/[\w.+-]+;base64,", value)):
                return part(path, url[1] if url[1] in ("image", "audio") else "document", value)
            if sort and key in ("data", "base64"):
                return part(path, sort, value)
    return None


def _decode(inline: str) -> bytes:
    try:
        encoded = inline[inline.find(",", 0, 200) + 1 :]
        return b64decode(encoded[: len(encoded) // 4 * 4], "-_")
    except ValueError:
        return b""


def _file_tokens(data: bytes) -> int:
    if not data.startswith(b"%PDF"):
        return len(data) // 2 or _UNSEEN_FILE
    # Pages inside compressed object streams cannot be seen, so the size is the other clue.
    return _PAGE * (len(re.findall(rb"/Type\s*/Page\b", data)) or ceil(len(data) / 30_000))


def _image_tokens(data: bytes) -> int:
    try:
        width, height = _dimensions(data)
    except struct.error:
        width = height = 0
    if not width or not height:
        return _UNSEEN_IMAGE
    side = _PATCH * max(1, max(width, height) / _LONGEST_SIDE)
    return max(_LEAST_TOKENS, min(_MOST_TOKENS, ceil(width / side) * ceil(height / side)))


def _dimensions(data: bytes) -> tuple[int, ...]:
    if data.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8"):
        return struct.unpack_from("<HH", data, 6)
    if data[8:16] == b"WEBPVP8 ":
        return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
    if data[8:16] == b"WEBPVP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if data[8:16] == b"WEBPVP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    at = 2
    while data.startswith(b"\xff\xd8"):
        segment, length, height, width = struct.unpack_from(">HHxHH", data, at)
        if 0xFFC0 <= segment <= 0xFFC2:
            return width, height
        at += 2 + length
    return 0, 0
