"""Reading usage and errors off a reply as it passes, without holding it whole."""

import json
import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from .._core.data import dumps, parse
from .._core.errors import InvalidInput
from .._formats.usage import HOSTED_ITEM, OLLAMAS_FIELDS, Reported, report_of

LONGEST_HEAD = 1 << 20  # Bytes that are read before any are passed on. Some events repeat the prompt and the tools.
PATIENCE = 2  # Seconds for which a reply that has said nothing yet is held back.
_SAYS_NOTHING = ("ping", "keepalive", "response.created", "response.queued", "response.in_progress")
_ASIDES = ("codex.", "response.metadata")  # Rate limits and the like.
_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b"error:", b":")
_JSON_ERRORS = (b'{"error"', b'[{"error"', b'{"type":"error"', b'{"object":"error"')

_KEPT = 1 << 14  # Bytes at each end, which is where every API reports usage.
_LONGEST_ERROR = _LONGEST_USAGE = 2000
_LONGEST_TYPE = 100
_USAGE = re.compile(r'(?<!\\)"usage(?:Metadata)?"\s*:\s*(?=\{)')
# Ollama's figures are fields of its last line.
_OWN_FIGURES = re.compile(rb'(?<!\\)"(%b)"\s*:\s*(\d{1,12})\s*[,}]' % "|".join(OLLAMAS_FIELDS).encode())
_ERROR = re.compile(r'(?<!\\)"error"\s*:\s*(?=\{)|(?=\{"type":\s*"error")')
_HOSTED_ITEM = re.compile(rf'"type"\s*:\s*"(?:{HOSTED_ITEM})"'.encode())
_ITEMS = re.compile(rb'"(?:output|content)"\s*:\s*\[')

_LONGEST_FRAME = 1 << 24  # Bytes in a frame of AWS's.
_END_OF_EVENT = re.compile(rb"\r?\n\r?\n")
# A frame of AWS's has its length, its headers' length and a checksum, then headers and payload, then a checksum.
_PRELUDE, _CHECKSUM = 12, 4


# Decoding. The caller always gets the bytes that came, never the decoded ones.


class Decoder:
    """Makes plain text of each chunk of a reply. Bedrock's binary frames become server-sent events."""

    def __init__(self, content_type: str, expand: Callable[[bytes], bytes] | None = None) -> None:
        """`expand` undoes a chunk's compression, where the HTTP client has not."""
        self._expand = expand
        self._is_framed = content_type.startswith("application/vnd.amazon.eventstream")
        self._pending = bytearray()

    def __call__(self, chunk: bytes) -> bytes:
        if self._expand:
            chunk = self._expand(chunk)
        if not self._is_framed:
            return chunk
        self._pending += chunk
        return b"".join(b"data: %s\n\n" % dumps(event).encode() for event in self._frames())

    def _frames(self) -> Iterator[Any]:
        while len(self._pending) >= _PRELUDE:
            length, start = int.from_bytes(self._pending[:4]), _PRELUDE + int.from_bytes(self._pending[4:8])
            if not start + _CHECKSUM <= length <= _LONGEST_FRAME:
                self._is_framed = False
                return
            if len(self._pending) < length:
                return
            frame = bytes(self._pending[:length])
            del self._pending[:length]
            payload = parse(frame[start:-_CHECKSUM])
            if b":exception-type" in frame[:start]:
                payload = {"error": payload}
            elif isinstance(payload, dict) and isinstance(payload.get("bytes"), str):  # The model's own event.
                with suppress(ValueError):
                    payload = parse(b64decode(payload["bytes"]))
            yield payload


def split(text: bytes) -> tuple[list[Any], bytes]:
    """The values of the whole server-sent events in a text, and what follows them. Comments have no value."""
    *whole, rest = _END_OF_EVENT.split(text)
    return [value for event in whole for value in _values(event)], rest


def split_as_sent(text: bytes) -> tuple[list[tuple[bytes, Any]], bytes]:
    """Like `split`, with each event's bytes before its value. A comment is there too, with None."""
    ends = [0, *(match.end() for match in _END_OF_EVENT.finditer(text))]
    whole = (text[start:end] for start, end in pairwise(ends))
    return [(event, next(_values(event), None)) for event in whole], text[ends[-1] :]


def _values(event: bytes) -> Iterator[Any]:
    lines = [line.removeprefix(b"data:") for line in event.splitlines() if line.startswith(b"data:")]
    if lines:
        yield parse(b"\n".join(lines))
    elif event.startswith(b"error:"):  # Earlier releases of llama.cpp's server have a field of their own.
        yield {"error": parse(event.removeprefix(b"error:"))}


def error_in(event: Any) -> Any:
    """The error that an event or a whole body reports, if it does."""
    match event:
        case {"error": error} | {"response": {"error": error}} | [{"error": error}] if error:
            return error
        case {"type": "error"} | {"object": "error"}:
            return event
    return None


# Usage and errors.


class Opening:
    """The start of a reply with status 200, which is held back until it says something, since that may be a refusal."""

    def __init__(self, decode: Decoder) -> None:
        self._decode, self._text = decode, b""
        self.head = bytearray()
        """What has been read, as it came."""
        self.is_over = False
        self.error: Any = None

    def add(self, chunk: bytes) -> None:
        """Take the next chunk. An empty one is the end of the reply."""
        self.head += chunk
        self._text = text = (self._text + self._decode(chunk)).lstrip()
        may_be_json_error = _may_open(b"".join(text[:100].split()), _JSON_ERRORS)
        are_events = not may_be_json_error and _may_open(text, _FIELDS)
        if are_events:
            events, self._text = split(text)
            if said := [event for event in events if not _says_nothing(event)]:
                self.is_over, self.error = True, error_in(said[0])
                return
        is_too_long = len(self.head) + len(self._text) >= LONGEST_HEAD
        if not chunk or is_too_long or not (may_be_json_error or are_events):
            self._end()

    def _end(self) -> None:
        # What is left is a whole body, or a last event that lacks its blank line.
        last = parse(self._text) or next(iter(split(self._text + b"\n\n")[0]), None)
        self.is_over, self.error = True, error_in(last)


def _may_open(text: bytes, openings: tuple[bytes, ...]) -> bool:
    """Whether a text opens in one of these ways, or is too short to tell."""
    return any(opening.startswith(text[: len(opening)]) for opening in openings)


def _says_nothing(event: Any) -> bool:
    kind = str(event.get("type")) if isinstance(event, dict) else ""
    return kind in _SAYS_NOTHING or kind.startswith(_ASIDES)


class Watcher:
    """Finds the usage and the errors in a reply. Call it with each chunk."""

    def __init__(self, decode: Decoder) -> None:
        self._decode = decode
        self._head = self._tail = b""
        self._latest = 0
        self._ran_tools = False
        self.error: Any = None
        """The first error that a stream has reported."""

    def __call__(self, chunk: bytes) -> None:
        chunk = self._decode(chunk)
        self._latest = len(chunk)
        if self.error is None and b'"error"' in (recent := self._tail[-_LONGEST_ERROR:] + chunk):
            self.error = next(_objects(_ERROR, recent), None)
        self._ran_tools = self._ran_tools or bool(_HOSTED_ITEM.search(self._tail[-_LONGEST_TYPE:] + chunk))
        self._head += chunk[: _KEPT - len(self._head)]
        self._tail = (self._tail + chunk[-_KEPT:])[-_KEPT:]

    def failure(self) -> Any:
        """The error that a stream has reported, unless its usage shows that the model did read the prompt."""
        return self.error if self.error and not self.usage() else None

    def new_usage(self) -> Reported | None:
        """`usage`, if the latest chunk may have brought it. This is quick enough to ask after every chunk."""
        recent = self._tail[-self._latest - _LONGEST_USAGE :]
        return self.usage() if _USAGE.search(recent.decode(errors="replace")) else None

    def usage(self) -> Reported | None:
        """What the reply says of the size of its prompt."""
        # Anthropic's first figure comes before any of its own tools has run.
        if b'"message_start"' in self._head and (first := _first_report(list(_objects(_USAGE, self._head))[:1], False)):
            return first
        shows_items = self._ran_tools or _ITEMS.search(self._head) or _ITEMS.search(self._tail)
        usages = list(_objects(_USAGE, self._tail))[::-1]
        if not usages:
            usages = [{name.decode(): int(value) for name, value in _OWN_FIGURES.findall(self._tail)}]
        return _first_report(usages, self._ran_tools if shows_items else None)


def _first_report(usages: list[Any], ran_tools: bool | None) -> Reported | None:
    for usage in usages:
        with suppress(InvalidInput):
            if (reported := report_of(usage, ran_tools)) and reported.tokens:
                return reported
    return None


def _objects(before: re.Pattern[str], data: bytes) -> Iterator[Any]:
    text = data.decode(errors="replace")
    for match in before.finditer(text):
        with suppress(ValueError, RecursionError):
            yield json.JSONDecoder().raw_decode(text, match.end())[0]
