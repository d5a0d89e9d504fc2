"""Choosing the part of an original to give back, so that recalling cannot overflow the window again."""

import re
from collections.abc import Iterator

from ..._core.errors import InvalidInput
from ..._providers.counting import Count
from ..._settings.budget import budget_for
from ..._settings.groups import BudgetSettings
from ..._text.shortening import fit

Lines = str | int | tuple[int, int] | None
_MOST, _SHARE = 20_000, 0.2
_WINDOW = 1500
_AROUND = 150  # Characters on each side of a match in a long line.


def limit_for(settings: BudgetSettings) -> int:
    """The most tokens that one recall gives by default."""
    if not (settings.budget or settings.window or settings.model):
        return _MOST
    return min(_MOST, max(100, int(_SHARE * budget_for(settings))))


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
    if len(text) - offset <= 100 * limit and count(text[offset:]) <= limit:
        return text[offset:]
    return fit(page, len(text) - offset, limit, count)


def _range(lines: Lines) -> tuple[int, int | None]:
    """The first and the last line. None for the last means up to the end."""
    typed = str(lines)
    if isinstance(lines, (tuple, list)):
        typed = "-".join(map(str, lines))
    if match := re.fullmatch(r" *(\d{0,12}) *([-:,])? *(\d{0,12}) *", typed):
        first = int(match[1] or 1)
        last = int(match[3] or first)
        if first > 0 and match[2] and not match[3]:
            return first, None
        if 0 < first <= last:
            return first, last
    raise InvalidInput(f"lines: expected a range such as 10-40, counted from 1, not {lines!r:.40}")


def _matches(text: str, pattern: str, first: int) -> Iterator[str]:
    try:
        compiled = re.compile(pattern)
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise InvalidInput(f"pattern: {pattern!r:.60} is not a regular expression: {error}") from None
    for number, line in enumerate(text.split("\n"), first):
        if len(line) <= 4 * _AROUND:
            if compiled.search(line):
                yield f"{number}: {line}"
            continue
        at = 0
        while at < len(line):
            # A pattern such as `.*x` takes quadratic time, so a long line is searched a window at a time.
            if (match := compiled.search(line, at, at + _WINDOW)) is None:
                at += _WINDOW - 2 * _AROUND
                continue
            start, at = max(0, match.start() - _AROUND), match.end() + _AROUND
            yield f"{number}: {'…' * bool(start)}{line[start:at]}{'…' * (at < len(line))}"
