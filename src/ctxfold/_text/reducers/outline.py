"""Which lines a line stands under, so that nothing is shown under the header of another record."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

_LINE_NUMBER = re.compile(r" *+\d++[→\t]")
# A title between two runs of one sign, as `____ test_total ____` and `==> app.log <==` are.
_FRAMED = re.compile(r"([^\w\s]|_(?=[_ ]))(?:\1++|(?<=_))>? (?=.*[^\W_]).* <?\1++$")
_RULE = re.compile(r"([^\w\s])\1{9,}+$")
# The levels of a patch, by the group that matches. `git log --graph` draws before them.
_IN_PATCH = re.compile(r"[*|\\/ ]*?(?:((?:commit |From )?[0-9a-f]{7,64}+(?!\S))|(diff -)|(@@+ -\d))")
_HUNK = "patch 3"
_LONGEST_HEADER = 300  # Characters.
_FIELDS, _DEEPEST, _LONGEST_ENTRY = 6, 32, 40  # Lines.


class TextOutline:
    """The headers in a text, known by indentation, by a frame or a rule, and by the syntax of a patch."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._given = lines

    def above(self, at: int) -> Iterator[int]:
        """The headers of a line, nearest first."""
        for _ in range(_DEEPEST):
            at = self._parents[at]
            if at < 0:
                return
            yield at

    def entry(self, at: int) -> range:
        """The short block that a line opens or, failing that, is in. Otherwise only the line."""
        parents = self._parents
        for start in (at, parents[at]):
            end = start + 1
            while 0 < end < min(len(parents), start + _LONGEST_ENTRY) and parents[end] >= start:
                end += 1
            if max(at, start + 1) < end < start + _LONGEST_ENTRY:
                is_closed = end < len(parents) and self._lines[end].lstrip().startswith(("}", "]", ")", "</"))
                return range(start, end + is_closed)
        return range(at, at + 1)

    @cached_property
    def _lines(self) -> Sequence[str]:
        """The lines without the numbers that a tool for reading files puts before them."""
        if not all(map(_LINE_NUMBER.match, self._given[:3])):
            return self._given
        return [line[number.end() :] if (number := _LINE_NUMBER.match(line)) else line for line in self._given]

    @cached_property
    def _parents(self) -> list[int]:
        parents: list[int] = []
        titles: dict[str, int] = {}  # The open sections by their style, outermost first.
        indented: list[tuple[int, int]] = []  # The depth and the place of each line that a later one may be under.
        section, paragraph, is_list = -1, 0, False
        for at, line in enumerate(self._lines):
            depth = len(line) - len(line.lstrip())
            if at == paragraph:  # A list is under a label or a name, as those of `ls -R` are.
                is_list = not depth and (line.rstrip().endswith(":") or (at > 0 and " " not in line))
            if depth == len(line):
                parents.append(indented[-1][1] if indented else section)
                paragraph = at + 1
            elif not depth and (style := self._style(at)):
                while style in titles:
                    titles.popitem()
                parents.append(next(reversed(titles.values()), -1))
                titles[style], section, indented = at, at, []
            elif _HUNK in titles:
                parents.append(section)
            else:
                while indented and indented[-1][0] >= depth:
                    indented.pop()
                if indented:
                    parents.append(indented[-1][1])
                elif not depth and section < paragraph < at and (is_list or (paragraph and at < paragraph + _FIELDS)):
                    parents.append(paragraph)  # The first line of a record names it.
                else:
                    parents.append(section)
                indented.append((depth, at))
        return parents

    def _style(self, at: int) -> str:
        """What the titles of one level have in common, if this line is a title."""
        lines, line = self._lines, self._lines[at][:_LONGEST_HEADER].rstrip()
        if patch := _IN_PATCH.match(line):
            return f"patch {patch.lastindex}"
        if not line[0].isalnum():
            framed = line[-1] == line[0] and _FRAMED.match(line)
            return framed[1] if framed else ""
        rule = at > 0 and _RULE.match(lines[at - 1])
        if rule and any(map(_RULE.match, lines[at + 1 : at + 3])):
            return rule[1] * 2
        return ""
