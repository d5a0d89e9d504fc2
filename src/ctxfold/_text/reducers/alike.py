"""Which lines of one form may be counted together: those that agree in every word that has few values."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from .choosing import cut

_FEW, _FEW_QUANTITIES = 24, 3  # Values.
_USES = 10  # Lines for each value, from which names are those of kinds, however many there are.
_DOMINANT = 0.25  # Of the lines. No id is as common as this.
_TALLIED, _VALUE = 8, 40  # The values of one word in a tally, and the characters of one.
# What joins several values in one word. A colon between digits is part of a time.
_JOINT = re.compile(r"[,;|&?/]|:(?:(?<!\d:)|(?!\d\d(?!\d)))")
# A hash or a run of digits. A pattern that opens with a set of characters is searched for much faster.
NUMBER = re.compile(r"[\da-f](?:(?<!\w.)[0-9a-f]{6,}+\b|(?<=\d)\d*+)")
_WHEN = re.compile(r"\d\d:\d\d|\d{4}-\d\d-\d\d")
_TIME = re.compile(r"\[?(?:[\d-]{10}T)?\d\d:\d\d:\d\d(?:\.\d++)?Z?\]?")
_QUANTITY = re.compile(r"(?<![^\W_])(?<!\.)\d++(?:\.\d++(?!\.)|[a-zA-Zµ%]{1,3}(?!\w))")
_VERSION = re.compile(r"\d\.\d+[.-]\d")
_PADDING = re.compile(r"(?<=[\[(]) +(?=\d)")


def words_of(line: str) -> list[str]:
    """A line's words. A number that is padded inside brackets, as in `[  7%]`, is one word at any width."""
    return (_PADDING.sub("", line) if "[ " in line or "( " in line else line).split()


class Alike:
    """Lines, each as the same number of words, in groups. A place is an index of those lines."""

    def __init__(self, lines: Sequence[Sequence[str]]) -> None:
        self._size = len(lines)
        words = zip(*lines, strict=True)
        self._fields = sorted((field for column in words for field in _telling(column)), key=lambda one: len(set(one)))

    def counts(self) -> dict[int, int]:
        """The size of each group that shows a new value, by its first line. The largest comes first, then the rare."""
        if not self._fields:
            return {0: self._size}
        groups: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        for at, values in enumerate(zip(*self._fields, strict=True)):
            groups[values].append(at)
        by_size = sorted(groups, key=lambda values: -len(groups[values]))
        chosen = by_size[:1]
        for place, field in enumerate(self._fields):
            largest = {values[place]: values for values in reversed(by_size)}
            for values in chosen:
                largest.pop(values[place], None)
            chosen += (largest[value] for value, _ in reversed(Counter(field).most_common()) if value in largest)
        return {groups[values][0]: len(groups[values]) for values in chosen}

    def tally(self) -> str:
        """How often each value comes in all, where the groups are too many to show that."""
        tallies = [Counter(field).most_common() for field in self._fields]
        if len(tallies) < 2:
            return ""
        listed = [
            ", ".join(f"{count:,} with {cut(value, _VALUE)}" for value, count in tally)
            for tally in tallies[:3]
            if len(tally) <= _TALLIED and all(value and "#" not in value for value, _ in tally)
        ]
        return f"Of {self._size:,} lines in that form: {'; '.join(listed)}" if listed else ""


def _telling(words: Sequence[str], is_part: bool = False) -> Iterator[Sequence[str]]:
    """What tells the lines apart in the words at one place: the words, their parts, or what is around their numbers."""
    counts = Counter(words)
    if len(counts) == 1:
        return
    if _has_few_values(counts):
        yield words
    elif all(map(_TIME.fullmatch, counts)):
        return  # A time tells no lines apart, and is the slowest word to take apart.
    elif not is_part and _JOINT.search("\n".join(counts)):
        parts = {word: _JOINT.split(word, _FEW) for word in counts}
        for column in zip_longest(*map(parts.__getitem__, words), fillvalue=""):
            yield from _telling(column, is_part=True)
    elif not _VERSION.search(words[0]):
        unnumbered = NUMBER.sub("#", "\n".join(words)).split("\n")
        if len(counts := Counter(unnumbered)) > 1 and _has_few_values(counts):
            yield unnumbered


def _has_few_values(counts: Counter[str]) -> bool:
    [(commonest, most)], total = counts.most_common(1), counts.total()
    if _WHEN.search(commonest) and len({NUMBER.sub("", value) for value in counts}) == 1:
        return False
    if _QUANTITY.search(commonest) and all(map(_QUANTITY.search, counts)):
        return len(counts) <= _FEW_QUANTITIES
    if len(counts) <= _FEW or most >= _DOMINANT * total:
        return True
    return len(counts) * _USES <= total and not any(map(NUMBER.search, counts))
