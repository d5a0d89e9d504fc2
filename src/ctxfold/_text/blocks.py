"""Cutting a text into blocks of a few lines, which are kept or left out as one."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate

SIGNIFICANT = 12  # Characters. Shorter lines repeat by chance.
# Up to ten lines, ending early at a blank one, or else a piece of a long line.
_BLOCK = re.compile(r"(?:.{0,300}+\n){1,4}+(?:.{1,300}+\n){0,5}+\n?|.{0,900}+\n|.{300,900}[,;.] |.{1,900}")


def blocks_of(text: str) -> list[str]:
    """The blocks of a text whose lines all end. Together they are the text."""
    return _BLOCK.findall(text)


def blocks_containing(passages: list[str], text: str, blocks: list[str]) -> Iterator[int]:
    """The places of the blocks of a text that hold some of these passages."""
    if not passages:
        return
    ends = list(accumulate(map(len, blocks)))
    for passage in passages:
        start = text.find(passage)
        if start >= 0:
            yield from range(bisect(ends, start), bisect(ends, start + len(passage) - 1) + 1)


def significant_lines(text: str) -> set[str]:
    """The lines by which a text can be recognised, without their indentation."""
    return {line for line in map(str.strip, text.split("\n")) if len(line) > SIGNIFICANT}
