"""Logs and test output: repeated lines once, with their count, and the failures, the rare lines and the summary."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, zip_longest
from sys import intern

from ..escapes import TERMINAL_CODE
from ..shortening import ERROR_WORD
from .choosing import ChosenLines, cut, mentioned
from .columns import odd_rows
from .outline import TextOutline
from .source import LongText, Shorten

# A word that differs from one line of a form to the next: it has a digit, or is a path or a symbol.
_VARIABLE = re.compile(r"\d|\w[/_.,;|]\w|::")
# Every branch opens with a fixed character, which makes the search several times as fast.
_FAILURE = re.compile(f"{ERROR_WORD.pattern}|CRIT|panicked|✕|✖|✗|●|Caused by|Segmentation fault")
_OPENS_FAILURE = re.compile(r"\s*+(?:× |not ok\b)|E  |_{3,}+ .* _{3,}+$")
_PASSED = re.compile(r"\bPASS(?:ED)?\b(?!.{0,400}(?:FAIL|ailed))|^\s*+(?:ok\b|[✓✔]|=== |# Subtest)|\.\.\. ok$")
_WARNING = re.compile(r"WARN|arning\b")
_GAP = r"\s*+(?:\d++[→\t]\s*+)?"  # A tool that reads files may number their lines.
_JSON = re.compile(rf'{_GAP}(?:\{{{_GAP}"|\[{_GAP}[\[{{"])')
_FEWEST_LINES, _REPEATED, _MANY = 20, 4, 20
_SUMMARY, _TRACE_BEFORE, _TRACE_AFTER = 8, 8, 24  # Lines.
_FORM = 12  # Words. Long lines that open alike and are as long have one form.
_MOST = 2000  # Failures and forms that are looked into.


def reducer(source: LongText) -> Shorten | None:
    """Takes a text whose lines mostly repeat, and the output of a program that reports a failure."""
    if len(source.lines) < _FEWEST_LINES or _JSON.match(source.text):
        return None
    if "\n@@ -" in source.text and source.origin != "program":  # The lines of a patch only look like repeats.
        return None
    lines = _LinesByForm(source)
    if lines.is_repetitive or (source.origin in ("program", "other") and lines.has_trace):
        return lines.within
    return None


class _LinesByForm:
    """A log's lines, grouped by form. Lines have the same form if they differ only in numbers, paths and symbols."""

    def __init__(self, source: LongText) -> None:
        self._source = source
        self._lines = [_as_displayed(line) for line in source.lines]
        self._outline = TextOutline(self._lines)
        masked: dict[str, str] = {}
        self._forms: defaultdict[str, list[int]] = defaultdict(list)
        # Lines share most of their words, so each word is held once.
        self._words = [tuple(map(intern, _words_of(line))) for line in self._lines]
        for at, words in enumerate(self._words):
            for word in words[:_FORM]:
                if word not in masked:
                    masked[word] = "#" if _VARIABLE.search(word) else word
            if words:
                self._forms[" ".join(map(masked.__getitem__, words[:_FORM])) + " #" * (len(words) - _FORM)].append(at)
        self._repeated = {form: places for form, places in self._forms.items() if len(places) >= _REPEATED}
        # What comes only a few times may well be a line of each failure's trace.
        self._routine = {at for places in self._repeated.values() if len(places) >= _MANY for at in places}

    @property
    def is_repetitive(self) -> bool:
        # Lines that are all variable are a list or a ragged table, of which one cannot stand for the others.
        worded = (places for form, places in self._repeated.items() if any(map(str.isalpha, form)))
        return 2 * sum(len(self._lines[at]) for places in worded for at in places) > sum(map(len, self._lines))

    @property
    def has_trace(self) -> bool:
        if self._source.origin == "program":
            return bool(self._failures) and any(" " in form for form in self._forms)
        return bool(re.search(r"(?m)^(?:Traceback \(|[ \t]++at \S.*:\d|--- FAIL|FAILED )", self._source.text))

    def within(self, size: int) -> str:
        lines, end = self._lines, len(self._lines)
        chosen = ChosenLines(lines, size, remarks=self._counts, headers=self._outline.above)
        chosen.take(islice((at for at in reversed(range(end)) if lines[at].strip()), _SUMMARY), 0.15)
        chosen.take_unbroken(range(3), 0.1)
        chosen.take(self._mentioned[:3], 0.15)
        for first in self._failures[:1]:  # Later failures often follow from the first.
            chosen.take_unbroken(sorted(self._trace(first), key=lambda at: abs(at - first)), 0.25)
        chosen.take(self._failures, 0.4)
        chosen.take(self._counts, 0.25)
        chosen.take(self._mentioned, 0.1)
        chosen.take(self._rare[:5], 0.15)
        chosen.take(self._odd[:5], 0.15)
        chosen.take_groups(map(self._trace, self._failures), 0.3)
        chosen.take(self._failures)
        chosen.take(chain(self._odd[:_MANY], self._rare, self._counts, self._mentioned))
        chosen.take(self._reworded)
        about = f"Too long to show whole ({end:,} lines). Failures and rare lines come before repeats."
        if self._counts:
            about += " Lines that are counted together may differ in ids, times and amounts."
        return f"{self._source.note(about)}\n{chosen}"

    @cached_property
    def _counts(self) -> dict[int, str]:
        """The remarks on the lines that stand for others. Each form has one before any has a second."""
        in_traces = {at for failure in self._failures[:_MOST] for at in self._trace(failure)}
        of_forms, failures = [], set(self._failures)
        for places in sorted(self._repeated.values(), key=lambda places: -len(places)):
            is_part_of_traces = len(places) < _MANY and in_traces.issuperset(places)
            is_repeated_failure = places[0] in failures and not failures.issuperset(places)
            is_indented_text = self._lines[places[0]][:1].isspace() and len(places) < len(self._lines) // 10
            if is_repeated_failure or not (is_part_of_traces or is_indented_text):
                of_forms.append(self._counts_in(places))
        return dict(filter(None, chain.from_iterable(zip_longest(*(one[:_MANY] for one in of_forms[:_MOST])))))

    def _counts_in(self, places: list[int]) -> list[tuple[int, str]]:
        """A line for each status, event or other such value in one form, with how many lines agree with it."""
        alike = _Alike([self._words[at] for at in places])
        counts = alike.counts()
        if len(places) < _MANY:
            counts = {at: count for at, count in counts.items() if count > 1}
        remarks = [(places[at], f" [×{count:,} like this]" * (count > 1)) for at, count in counts.items()]
        if len(places) >= _MANY and (tally := alike.tally()):
            remarks[0] = remarks[0][0], f"{remarks[0][1]}\n[{tally}]"
        return remarks

    @cached_property
    def _mentioned(self) -> list[int]:
        return mentioned(self._lines, self._source.asked)

    @cached_property
    def _failures(self) -> list[int]:
        """The places of the distinct failures. Every form has its first before any has a second."""
        ranked: list[tuple[int, int]] = []
        for places in self._forms.values():
            failed = (at for at in places if _is_failure(self._lines[at]))
            distinct: dict[str, int] = {}
            for at in islice(failed, _MOST):
                # A few failures are each worth seeing, even if only a number tells them apart.
                key = self._lines[at] if len(places) < _MANY else _NUMBER.sub("", self._lines[at])
                distinct.setdefault(key, at)
            ranked += enumerate(distinct.values())
        return [at for _, at in sorted(ranked)]

    def _trace(self, at: int) -> range:
        """The lines around a failure that are indented, or are not the log's usual ones."""

        def belongs(place: int) -> bool:
            line = self._lines[place]
            return not _PASSED.search(line) and (place not in self._routine or line.startswith((" ", "\t", "E  ", ">")))

        start, end = at, at + 1
        while start > max(0, at - _TRACE_BEFORE) and belongs(start - 1):
            start -= 1
        while end < min(len(self._lines), at + _TRACE_AFTER) and belongs(end):
            end += 1
        return range(start, end)

    @cached_property
    def _rare(self) -> list[int]:
        """Warnings first, then the lines whose words the rest of the log has least, so that a family comes last."""
        holders: Counter[str] = Counter()
        for form, places in self._forms.items():
            for word in set(form.split()) - {"#"}:
                holders[word] += len(places)

        def usualness(form: str) -> tuple[int, int]:
            counts = sorted(holders[word] for word in form.split() if word != "#") or [len(self._lines)]
            return 2 * bool(_PASSED.search(form)) + (not _WARNING.search(form)), counts[len(counts) // 2]

        rare = sorted((form for form in self._forms if form not in self._repeated), key=usualness)
        return [at for form in rare for at in self._forms[form]]

    @cached_property
    def _odd(self) -> list[int]:
        """Lines of a common form with an unusual value, such as one status of 500 among thousands of 200."""
        ranked = []
        for places in self._repeated.values():
            if len(places) >= _MANY:
                fields = zip(*map(self._words.__getitem__, places), strict=True)
                values = (_values(field) for field in fields if len(set(field)) > 1)
                ranked += [(rank, places[row]) for rank, row in enumerate(odd_rows(values, is_log=True))]
        return [at for _, at in sorted(ranked)]

    @cached_property
    def _reworded(self) -> list[int]:
        """For what room is left: from both ends inward, the lines that are new in more than their numbers."""
        first: dict[str, int] = {}
        for at in self._inward():
            first.setdefault(_NUMBER.sub("", self._lines[at]), at)
        return list(first.values())

    def _inward(self) -> Iterator[int]:
        for at in range(min(len(self._lines) // 2 + 1, 5 * _MOST)):
            yield from (at, len(self._lines) - 1 - at)


_MEASURE = re.compile(r"(?:[A-Za-z_]+[=:]|\()?(-?\d+(?:\.\d+)?)[a-zA-Z%]{0,3}[),]?")


def _values(words: Sequence[str]) -> list[str]:
    """The number in each word such as `took=12ms`, so that a slow request stands out."""
    numbers = {word: measure[1] for word in set(words) if (measure := _MEASURE.fullmatch(word))}
    return list(map(numbers.get, words, words))


def _is_failure(line: str) -> bool:
    return bool(_FAILURE.search(line) or _OPENS_FAILURE.match(line)) and not _PASSED.search(line)


def _as_displayed(line: str) -> str:
    """A line without colours, and with only the last state of a progress bar."""
    if "\x1b" in line:
        line = TERMINAL_CODE.sub("", line)  # An escaped code is text, as in a failed assertion.
    return line.rstrip("\r").rpartition("\r")[2]


# Which lines of one form may be counted together: those that agree in every word that has few values.

_FEW, _FEW_QUANTITIES = 24, 3  # Values.
_USES = 10  # Lines for each value, from which names are those of kinds, however many there are.
_DOMINANT = 0.25  # Of the lines. No id is as common as this.
_TALLIED, _VALUE = 8, 40  # The values of one word in a tally, and the characters of one.
# What joins several values in one word. A colon between digits is part of a time.
_JOINT = re.compile(r"[,;|&?/]|:(?:(?<!\d:)|(?!\d\d(?!\d)))")
# A hash or a run of digits. A pattern that opens with a set of characters is searched for much faster.
_NUMBER = re.compile(r"[\da-f](?:(?<!\w.)[0-9a-f]{6,}+\b|(?<=\d)\d*+)")
_WHEN = re.compile(r"\d\d:\d\d|\d{4}-\d\d-\d\d")
_TIME = re.compile(r"\[?(?:[\d-]{10}T)?\d\d:\d\d:\d\d(?:\.\d++)?Z?\]?")
_QUANTITY = re.compile(r"(?<![^\W_])(?<!\.)\d++(?:\.\d++(?!\.)|[a-zA-Zµ%]{1,3}(?!\w))")
_VERSION = re.compile(r"\d\.\d+[.-]\d")
_PADDING = re.compile(r"(?<=[\[(]) +(?=\d)")


def _words_of(line: str) -> list[str]:
    """A line's words. A number that is padded inside brackets, as in `[  7%]`, is one word at any width."""
    return (_PADDING.sub("", line) if "[ " in line or "( " in line else line).split()


class _Alike:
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
        unnumbered = _NUMBER.sub("#", "\n".join(words)).split("\n")
        if len(counts := Counter(unnumbered)) > 1 and _has_few_values(counts):
            yield unnumbered


def _has_few_values(counts: Counter[str]) -> bool:
    [(commonest, most)], total = counts.most_common(1), counts.total()
    if _WHEN.search(commonest) and len({_NUMBER.sub("", value) for value in counts}) == 1:
        return False
    if _QUANTITY.search(commonest) and all(map(_QUANTITY.search, counts)):
        return len(counts) <= _FEW_QUANTITIES
    if len(counts) <= _FEW or most >= _DOMINANT * total:
        return True
    return len(counts) * _USES <= total and not any(map(_NUMBER.search, counts))
