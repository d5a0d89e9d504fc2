"""Choosing the part of an original to give back, so that recalling cannot overflow the window again."""

import re
from collections.abc import Iterator

from .._core.config import Config, budget
from .._core.counting import Count
from .._core.errors import InvalidInput
from .._engine.clip import fit

Lines = str | int | tuple[int, int] | None
_MOST, _SHARE = 20_000, 0.2
_WINDOW = 1500
_AROUND = 150  # Characters on each side of a match in a long line.


def limit_for(config: Config) -> int:
    """The most tokens that one recall gives by default."""
    sized = config.budget or config.window or config.model
    return min(_MOST, max(100, int(_SHARE * budget(config)))) if sized else _MOST


def select(text: str, lines: Lines, pattern: str | None, offset: int, limit: int | None, count: Count) -> str:
    """Apply the range, then the pattern, then skip `offset` characters, and stop at `limit` tokens."""
    first = 1
    if lines is not None:
        first, last = _range(lines)
        rows = text.split("\n")
        if first > len(rows):
            raise InvalidInput(f"lines: the original has only {len(rows):,} lines")
        text = "\n".join(rows[first - 1 : last])
    if pattern is not None:
        text = "\n".join(_matches(text, pattern, first)) or "[No line matches.]"
    if offset > len(text):
        raise InvalidInput(f"offset: there are only {len(text):,} characters")
    if limit is None:
        return text[offset:]

    def page(size: int) -> str:
        if offset + size >= len(text):
            return text[offset:]
        end = text.rfind("\n", offset + size // 2, offset + size) + 1 or offset + size
        onward = f"offset={end}"
        if pattern is None and text[end - 1 : end] == "\n":
            onward = f"lines={first + text.count(chr(10), 0, end)}-"
        return f"{text[offset:end].removesuffix(chr(10))}\n[Cut for size. The rest: {onward}]"

    # Runs of blanks take few tokens, so a text can be far longer than `fit` would try and still be whole.
    whole = len(text) - offset <= 100 * limit and count(text[offset:]) <= limit
    return text[offset:] if whole else fit(page, len(text) - offset, limit, count)


def _range(lines: Lines) -> tuple[int, int | None]:
    typed = "-".join(map(str, lines)) if isinstance(lines, (tuple, list)) else str(lines)
    if match := re.fullmatch(r" *(\d{0,12}) *([-:,])? *(\d{0,12}) *", typed):
        first = int(match[1] or 1)
        last = int(match[3]) if match[3] else None if match[2] else first
        if 0 < first <= (first if last is None else last):
            return first, last
    raise InvalidInput(f"lines: expected a range such as 10-40, counted from 1, not {lines!r:.40}")


def _matches(text: str, pattern: str, first: int) -> Iterator[str]:
    try:
        compiled = re.compile(pattern)
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise InvalidInput(f"pattern: {pattern!r:.60} is not a regular expression: {error}") from None
    for number, line in enumerate(text.split("\n"), first):
        if len(line) <= 4 * _AROUND:
            yield from [f"{number}: {line}"] if compiled.search(line) else ()
            continue
        at = 0
        while at < len(line):
            # A pattern such as `.*x` takes quadratic time, so a long line is searched a window at a time.
            if (match := compiled.search(line, at, at + _WINDOW)) is None:
                at += _WINDOW - 2 * _AROUND
                continue
            start, at = max(0, match.start() - _AROUND), match.end() + _AROUND
            yield f"{number}: {'…' * bool(start)}{line[start:at]}{'…' * (at < len(line))}"
