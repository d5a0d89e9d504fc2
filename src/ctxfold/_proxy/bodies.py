"""Bodies as they travel: perhaps compressed, and never trusted to be small."""

import sys
import zlib
from collections.abc import Mapping
from typing import Any, Protocol

import msgspec
from aiohttp import web

from .._core.data import parse
from .._exchange.replies import Decoder
from .access import Refused

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class Decompressor(Protocol):
    """What zlib's and zstd's have in common."""

    def decompress(self, data: bytes, /, max_length: int = ...) -> bytes: ...


_MOST_FROM_A_CHUNK = 1 << 24
_DAMAGED = (zlib.error, zstd.ZstdError, EOFError)
_ZLIB = ("gzip", "x-gzip", "deflate")


def with_known_encodings(accepted: str) -> str:
    """An Accept-Encoding without the encodings that we cannot read."""
    known = (*_ZLIB, "zstd", "identity")
    kept = [offer for offer in accepted.split(",") if offer.partition(";")[0].strip().lower() in known]
    return ",".join(kept).strip() or "identity"


def decompressor(encoding: str) -> Decompressor | None:
    """The decompressor for a Content-Encoding. A body in an unknown one is left as it is, and will not parse."""
    if (encoding := encoding.strip().lower()) in _ZLIB:
        return zlib.decompressobj(zlib.MAX_WBITS | 32)
    return zstd.ZstdDecompressor() if encoding == "zstd" else None


def decoder_for(headers: Mapping[str, str]) -> Decoder:
    """What makes plain text of a reply with these headers."""
    compression = decompressor(headers.get("Content-Encoding", ""))

    def expand(chunk: bytes) -> bytes:
        try:
            return compression.decompress(chunk, _MOST_FROM_A_CHUNK) if compression else chunk
        except _DAMAGED:
            return chunk

    return Decoder(headers.get("Content-Type", ""), expand)


async def read(request: web.Request, most: int) -> bytes:
    """A request's body as it was sent."""
    if (request.content_length or 0) > most:
        raise _too_large(most)
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise _too_large(most) from None


def expanded(data: bytes, encoding: str, most: int) -> bytes:
    """A body without its compression."""
    if (decoder := decompressor(encoding)) and len(data := decoder.decompress(data, most + 1)) > most:
        raise _too_large(most)
    return data


def decoded(data: bytes) -> Any:
    """A body's value, or None. Parsing is most of a request's time, but the fast parser refuses lone surrogates."""
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        return parse(data)


def _too_large(most: int) -> Refused:
    return Refused(413, f"the request is larger than this proxy's limit of {most:,} bytes; see --max-body")
