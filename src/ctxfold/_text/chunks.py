"""Cutting a text into chunks that can each be found, and read, without the rest."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

_SIZE, _LONGEST = 500, 1200  # Characters: of a usual chunk, and of one that is a single record or paragraph.
_KEY = r'"[^"\n]{1,60}": ?'
_OPENING = r'(\{\s*"[^"\n]{1,60}"\s*:)'
_FIRST_LISTED, _FIRST_KEYED = re.compile(rf"\[\s*{_OPENING}"), re.compile(_KEY + _OPENING)
_BREAKS = ("\n\n", "\n", ". ", "。", ", ", " ")  # The best first.


def chunks(text: str) -> Iterator[Span]:
    """Each ends where a record, a paragraph, a line or a sentence does, if it can."""
    records = _Records.of(text)
    is_json = records is not None or text.startswith("{")
    start = 0
    while len(text) - start > (_LONGEST if is_json and not start else _SIZE * 3 // 2):
        end = (records and records.next_after(start)) or _next_break(text, start)
        yield start, end
        start = end
    if start < len(text):
        yield start, len(text)


class _Records:
    """Those of a JSON list, or of an object that has them under their ids. They all open like the first."""

    def __init__(self, text: str, opening: re.Pattern[str], first: int) -> None:
        self._text, self._opening, self._last = text, opening, first

    @classmethod
    def of(cls, text: str) -> "_Records | None":
        if not text.startswith(("[", "{")):
            return None
        listed, keyed = _FIRST_LISTED.search(text, 0, _LONGEST), _FIRST_KEYED.search(text, 0, _LONGEST)
        if keyed and not (listed and listed.start() < keyed.start()):
            opening = re.compile(_KEY + re.escape(keyed[1]))
            if opening.search(text, keyed.end(), keyed.end() + _LONGEST):
                return cls(text, opening, keyed.start())
        if listed:
            return cls(text, re.compile(re.escape(listed[1])), listed.start(1))
        return None

    def next_after(self, start: int) -> int | None:
        """Where the record starts that should open the next chunk, if one is within reach."""
        text = self._text
        places = [match.start() for match in self._opening.finditer(text, start + _SIZE // 3, start + _LONGEST)]
        if not places:
            return None
        # A record's own items may open as it does, but then its braces are not closed yet.
        closed = (at for at in places if text.count("{", self._last, at) == text.count("}", self._last, at))
        self._last = next(closed, places[0])
        return self._last


def _next_break(text: str, start: int) -> int:
    for separator in _BREAKS:
        at = text.rfind(separator, start + _SIZE // 2, start + _SIZE * 5 // 4)
        if at < 0 and separator == "\n":  # A long line may be one record.
            at = text.find(separator, start + _SIZE, start + _LONGEST)
        if at >= 0:
            return at + len(separator)
    return start + _SIZE
