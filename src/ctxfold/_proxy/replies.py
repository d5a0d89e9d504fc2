"""Reading usage and errors off a reply as it passes, without holding it up or holding it whole."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .._core.errors import InvalidInput
from .._formats.usage import prompt_tokens
from .bodies import DAMAGED, decompressor

_KEPT = 1 << 14  # Bytes at each end, which is where every API reports usage.
_LONGEST_ERROR = 2000
_MOST = 1 << 24  # From one compressed chunk.
_USAGE = re.compile(r'(?<!\\)"usage(?:Metadata)?"\s*:\s*(?=\{)')
_ERROR = re.compile(r'(?<!\\)"error"\s*:\s*(?=\{)|(?=\{"type":\s*"error")')


class Watcher:
    """Called with each chunk of a reply."""

    def __init__(self, encoding: str) -> None:
        self._decoder = decompressor(encoding)
        self._head = self._tail = b""
        self.error: Any = None
        """The first error that a stream has reported."""

    def __call__(self, chunk: bytes) -> None:
        with suppress(*DAMAGED):
            chunk = self._decoder.decompress(chunk, _MOST) if self._decoder else chunk
        if self.error is None and b'"error"' in (recent := self._tail[-_LONGEST_ERROR:] + chunk):
            self.error = next(_objects(_ERROR, recent), None)
        self._head += chunk[: _KEPT - len(self._head)]
        self._tail = (self._tail + chunk[-_KEPT:])[-_KEPT:]

    def usage(self) -> int | None:
        """The input tokens that the reply reports."""
        found = list(_objects(_USAGE, self._tail))[::-1]
        if b'"message_start"' in self._head:  # Anthropic's last figure adds up all rounds of its own tools.
            found = [*_objects(_USAGE, self._head), *found]
        for usage in found:
            with suppress(InvalidInput):
                if tokens := prompt_tokens(usage):
                    return tokens
        return None


def _objects(before: re.Pattern[str], data: bytes) -> Iterator[Any]:
    text = data.decode(errors="replace")
    for match in before.finditer(text):
        with suppress(ValueError, RecursionError):
            yield json.JSONDecoder().raw_decode(text, match.end())[0]
