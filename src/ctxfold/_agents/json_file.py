"""From a file's bytes to JSON values, and back."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from .._core.data import MAX_DEPTH, Json
from .._core.errors import InvalidInput

MAX_BYTES = 200_000_000
_MOST_FLAWS = 20
_BLANK = re.compile(r"[ \t\r\n\ufeff]*")  # Joining files leaves byte-order marks between them.


class Flaw(NamedTuple):
    """A line that does not parse, and how many values came before it."""

    cause: str
    text: str
    after: int


@dataclass(frozen=True)
class JsonFile:
    """A file's text, and the JSON values that follow one another in it."""

    text: str
    values: list[Any] = field(default_factory=list)
    flaws: list[Flaw] = field(default_factory=list)
    spans: dict[int, slice] = field(default_factory=dict)
    """Where each value is in the text, by the value's `id`."""
    path: Path | None = None
    """The file, unless it was piped in."""

    @property
    def entries(self) -> list[Any]:
        """The values or, if the file is one JSON list, its items."""
        return self.values[0] if len(self.values) == 1 and isinstance(self.values[0], list) else self.values

    @cached_property
    def rows(self) -> list[Json]:
        """The entries that are objects."""
        return [entry for entry in self.entries if isinstance(entry, dict)]

    @property
    def only_object(self) -> Json:
        """The object that is all of the file, or an empty one."""
        if len(self.values) == 1 and isinstance(self.values[0], dict) and not self.flaws:
            return self.values[0]
        return {}

    def lines(self, values: Iterable[Any]) -> Iterator[str]:
        """JSON Lines. A value that was a line of this file is that very line."""
        for value in values:
            line = self.text[self.spans[id(value)]] if id(value) in self.spans else "\n"
            yield (json.dumps(value, ensure_ascii=False, separators=(",", ":")) if "\n" in line else line) + "\n"

    def dump(self, value: Any) -> str:
        """A value's JSON, indented as this file is."""
        indent = re.match(r"\s*[\[{]\r?\n([ \t]+)", self.text)
        return json.dumps(value, ensure_ascii=False, indent=indent[1] if indent else None) + "\n"


def read(stream: BinaryIO) -> JsonFile:
    """Read JSON or JSON Lines, gzipped or not."""
    data = stream.read(MAX_BYTES + 1)
    if data.startswith(b"\x1f\x8b") and len(data) <= MAX_BYTES:
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InvalidInput(f"the gzip data is cut off or damaged: {error}") from None
    if data.startswith(b"\x28\xb5\x2f\xfd"):
        raise InvalidInput("it is compressed with zstd; unpack it with zstd -dk")
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"larger than the limit of {MAX_BYTES // 1_000_000} MB")
    try:
        # Incremental, because a log can be cut off inside a character.
        text = codecs.getincrementaldecoder(json.detect_encoding(data))("surrogatepass").decode(data)
    except UnicodeDecodeError as error:
        raise InvalidInput(f"not {error.encoding} text at byte {error.start:,}; save it as UTF-8") from None
    name = getattr(stream, "name", None)
    return _parse(text, Path(name) if isinstance(name, str) else None)


def _parse(text: str, path: Path | None) -> JsonFile:
    decode, source, at = json.JSONDecoder().raw_decode, JsonFile(text, path=path), 0
    while (blank := _BLANK.match(text, at)) and (at := blank.end()) < len(text):
        try:
            value, end = decode(text, at)
        except RecursionError:
            raise InvalidInput(f"nested more than {MAX_DEPTH} levels deep") from None
        except json.JSONDecodeError as error:
            end = text.find("\n", at) % (len(text) + 1)
            unfinished = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
            cause = "cut off" if unfinished and text[at] in "[{" else "not JSON"
            cause += f" at line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at').lower()}"
            source.flaws.append(Flaw(cause, text[at:end], len(source.values)))
            # Only a file of lines can be picked up again at the next one.
            if not source.values or len(source.flaws) > _MOST_FLAWS:
                raise InvalidInput(source.flaws[0].cause) from None
        except ValueError:
            raise InvalidInput(f"line {text.count(chr(10), 0, at) + 1}: a number has too many digits") from None
        else:
            source.values.append(value)
            source.spans[id(value)] = slice(at, end)
        at = end
    if not source.values:
        raise InvalidInput("it is empty")
    return source
