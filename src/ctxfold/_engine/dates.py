"""When things were said, as far as that is known.

A message may have its time in a field. Otherwise an earlier message may state a date, which is quoted and never parsed,
since "3/4" has two readings and a date in a text need not be today's. Last, the service knows when it first saw a turn.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from .._core.history import Message
from .._meaning.speakers import utterances
from .._text.quoting import quote
from . import tuning
from .wording import Wording

_YEAR, _DAY = r"(?<!\d)(?:19|20)\d\d(?!\d)", r"(?<!\d)[0-3]?\d(?!\d)"
_DATE = re.compile(rf"{_YEAR}\D{{1,2}}{_DAY}|{_DAY}\D{{1,16}}{_YEAR}")
_STAMP = re.compile(r"[\[(（]([^\n\])）]{6,60})[\])）]")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_LONGEST_LINE = 120
_FIRST_SECOND, _LAST_SECOND = 10**9, 10**10  # From 2001 to 2286. A time beyond that is in milliseconds.


class Date(NamedTuple):
    """What is known of the day of a message, and of those after it."""

    at: int
    source: Literal["sent", "notice", "stamp", "seen"]
    text: str


class Dates:
    """The dates of one history. `seen` has the first turn of each day on which the service saw it grow."""

    def __init__(self, messages: Sequence[Message], stated: Iterable[Date], seen: Sequence[Date]) -> None:
        self._messages = messages
        self._known = sorted([*seen, *stated], key=lambda date: date.at)
        self.notices = [date for date in self._known if date.source == "notice"]
        """Those that a system message or a harness stated."""

    def of(self, at: int, follows_a_date: bool = False) -> Date | None:
        """A message's date. One that was sent on the day of the newest message needs none, unless it follows one."""
        if day := day_sent(self._messages[at]):
            return Date(0, "sent", day) if follows_a_date or day != day_sent(self._messages[-1]) else None
        return last_before(self._known, at)


def last_before(dates: Sequence[Date], at: int) -> Date | None:
    """The latest of some dates, in order, that holds for a message."""
    number = bisect_right(dates, at, key=lambda date: date.at)
    return dates[number - 1] if number else None


def stated_in(message: Message, at: int) -> Iterator[Date]:
    """The dates in a short notice, or in a stamp that opens what someone said."""
    for part in message.parts:
        if part.kind != "text":
            continue
        texts = utterances(part) if message.role == "user" else [(message.role, part.text)]
        for speaker, text in texts:
            if is_spoken := speaker in ("typed", "assistant"):
                lines = [stamp[1]] if (stamp := _STAMP.match(text)) else []
            else:
                lines = text.split("\n") if len(text) <= tuning.SHORT_TEXT and speaker != "report" else []
            dated = (line.strip() for line in lines if len(line) <= _LONGEST_LINE and _DATE.search(line))
            yield from (Date(at, "stamp" if is_spoken else "notice", line) for line in dated)


def date_line(date: Date, wording: Wording) -> str:
    """The line that stands above what was said on that day."""
    if date.source in ("notice", "stamp"):
        return wording["date_stated"] + quote(date.text)
    return wording[f"date_{date.source}"].format(date=date.text)


def without_stamp(line: str) -> str:
    """A line without the date in brackets that opens it."""
    stamp = _STAMP.match(line)
    return line[stamp.end() :] if stamp and _DATE.search(stamp[1]) else line


def day_of(seconds: float) -> str:
    """The day of a time, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).date().isoformat()


def day_sent(message: Message) -> str:
    """The day in a message's own time field, or nothing."""
    time = message.raw.get("timestamp") or message.raw.get("created_at")
    if isinstance(time, str):
        return day[0] if (day := _ISO_DAY.match(time)) else ""
    if isinstance(time, (int, float)):
        return next((day_of(one) for one in (time, time // 1000) if _FIRST_SECOND <= one < _LAST_SECOND), "")
    return ""
