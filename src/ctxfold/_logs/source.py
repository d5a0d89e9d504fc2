"""From a file's bytes to JSON values, and back."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from .._core.data import MAX_DEPTH
from .._core.errors import InvalidInput

MAX_BYTES = 200_000_000
_BLANK = re.compile(r"[ \t\r\n\ufeff]*")  # Joining files leaves byte-order marks between them.


@dataclass(frozen=True)
class Source:
    """A file's text, and the JSON values that follow one another in it."""

    text: str
    values: list[Any] = field(default_factory=list)
    flaw: str = ""
    """What is wrong with the rest of the text, if it does not all parse."""
    torn: bool = False
    """The flaw is in the last line, as when a writer was stopped."""

    def dump(self, value: Any) -> str:
        """One value, indented as this file is."""
        indent = re.match(r"\s*[\[{]\r?\n([ \t]+)", self.text)
        return json.dumps(value, ensure_ascii=False, indent=indent[1] if indent else None) + "\n"


def dump_lines(values: Iterable[Any]) -> str:
    """JSON Lines."""
    return "".join(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n" for value in values)


def read(stream: BinaryIO) -> Source:
    """Read JSON or JSON Lines, gzipped or not."""
    data = stream.read(MAX_BYTES + 1)
    if data.startswith(b"\x1f\x8b") and len(data) <= MAX_BYTES:
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InvalidInput(f"the gzip data is cut off or damaged: {error}") from None
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"larger than the limit of {MAX_BYTES // 1_000_000} MB")
    try:
        text = data.decode(json.detect_encoding(data), "surrogatepass")
    except UnicodeDecodeError as error:
        if error.end < len(error.object):
            raise InvalidInput(f"not {error.encoding} text at byte {error.start:,}; save it as UTF-8") from None
        text = data.decode(json.detect_encoding(data), "replace")  # Cut off inside a character: parsing will say so.
    return _parse(text)


def _parse(text: str) -> Source:
    decode, values, at = json.JSONDecoder().raw_decode, list[Any](), 0
    while (blank := _BLANK.match(text, at)) and (at := blank.end()) < len(text):
        try:
            value, at = decode(text, at)
        except RecursionError:
            raise InvalidInput(f"nested more than {MAX_DEPTH} levels deep") from None
        except json.JSONDecodeError as error:
            unfinished = error.pos >= len(text.rstrip()) - 1 or error.msg.startswith("Unterminated")
            cause = "cut off" if unfinished and text[at] in "[{" else "not JSON"
            flaw = f"{cause} at line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at').lower()}"
            return Source(text, values, flaw, torn="\n" not in text[at:].rstrip())
        except ValueError:
            raise InvalidInput(f"line {text.count(chr(10), 0, at) + 1}: a number has too many digits") from None
        values.append(value)
    if not values:
        raise InvalidInput("it is empty")
    return Source(text, values)
