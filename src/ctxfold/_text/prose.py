"""Cutting prose into the pieces that can be left out one by one, and putting those that stay together again."""

import re
from collections.abc import Container, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from msgspec import Struct

CUT = "[…]"
# A block is what stands inside a fence, or so much blank space that it is worth leaving out.
_FENCED = r"^[ \t]*+(`{3,}+(?![^\n]*`)|~{3,}+)[^\n]*+\n.*?(?:^[ \t]*+\2(?=[ \t\r]*$)|\Z)"
_LINE = re.compile(rf"(?ms)({_FENCED}|(?<!\s)\s{{600,}}(?=\n|\Z))|^[^\S\n]*+\S[^\n]*")
_ITEM = re.compile(r"[ \t]*(?:[-*+•]|\d{1,3}[.)])[ \t]")
_HEADING = re.compile(r"#{1,6} |\*\*[^*\n]{1,80}\*\*:?\s*$")
# A sentence ends at its mark, unless that is an abbreviation's or a list number's, or a small letter follows.
_SENTENCE_END = re.compile(
    r"[.!?。！？](?:(?<=[。！？])[。！？]*[”」）]?"
    r"|(?<![ .(]\w.)(?<!^\d.)(?<!^\d\d.)(?<! vs.)(?<!etc.)[*\"')]*[ \t]+(?![a-z]))"
)
# A bracket belongs to a URL only as one of a pair.
_URL = re.compile(r"https?://(?:[^\s\"'`<>()\]\\，。、；！？（）「」【】]|\([^\s()]{1,80}\)){4,300}")
_LONGEST_SENTENCE = 600  # Characters. A longer sentence is cut between words, or it could never stay.
_NOT_IN_PROSE = re.compile(r"[\d_#$%&*+/<=>@\[\\\]^{|}~:;()\t]")
_SYMBOLS, _PASTED_LINES = 0.1, 4  # The share of those that prose has at most, and the fewest lines of a paste.


class _LineSpan(NamedTuple):
    start: int
    end: int
    is_block: bool


class Fragment(Struct, frozen=True, gc=False):
    """A sentence, a row of a table, a heading or a block of code."""

    start: int
    end: int
    needs: int | None
    """The place of the piece that this one depends on: the sentence before, or what its list or table stands under."""
    shape: str = "sentence"
    """Either "sentence", "row", "heading", "code", or "item" for the first sentence of a list's item."""


def pieces_of(text: str, finds_pastes: bool = False) -> list[Fragment]:
    """A text's pieces, in order. If it `finds_pastes`, many lines that are not prose are code even without a fence."""
    pieces: list[Fragment] = []
    heading = introduction = outer_item = table_head = None
    lines = [_LineSpan(*match.span(), is_block=bool(match[1])) for match in _LINE.finditer(text)]
    for start, end, is_block in _with_pastes(text, lines) if finds_pastes else lines:
        line = text[start:end]
        words = line.strip()
        if not words.startswith("|"):
            table_head = None
        if is_block:
            pieces.append(Fragment(start, end, len(pieces) - 1 if pieces else None, "code"))
        elif _HEADING.match(words):
            heading, introduction, outer_item = len(pieces), None, None
            pieces.append(Fragment(start, end, None, "heading"))
        elif words.startswith("|"):
            is_rule = not words.strip("|-: ")
            pieces.append(
                Fragment(start, end, _first(table_head, introduction, heading), "heading" if is_rule else "row")
            )
            if table_head is None or is_rule:
                table_head = len(pieces) - 1
        else:
            is_item, is_indented = bool(_ITEM.match(line)), line[0] in " \t"
            if not is_item and not is_indented:
                introduction = outer_item = None
            needs = _first(outer_item if is_indented else None, introduction, heading)
            if pieces and not is_item and words[0].islower() and not words.startswith("http"):
                needs = len(pieces) - 1  # The sentence began before a list or a block of code.
            if is_item and not is_indented:
                outer_item = len(pieces)
            for number, (first, last) in enumerate(_sentences(text, start, end)):
                pieces.append(Fragment(first, last, needs, "item" if is_item and not number else "sentence"))
                needs = len(pieces) - 1
            if not is_item and not is_indented and words.endswith((":", "：")):
                introduction = needs
    return pieces


def _with_pastes(text: str, lines: list[_LineSpan]) -> Iterator[_LineSpan]:
    """The lines, with each long run of those that are not prose as one block. One sentence inside does not end it."""
    is_prose = [line.is_block or _reads_as_prose(text[line.start : line.end]) for line in lines]
    for number in range(1, len(lines) - 1):
        before, line, after = lines[number - 1 : number + 2]
        is_close = line.start - before.end == after.start - line.end == 1
        if is_close and not (line.is_block or is_prose[number - 1] or is_prose[number + 1]):
            is_prose[number] = False
    for prose, group in groupby(zip(is_prose, lines, strict=True), key=itemgetter(0)):
        run = [line for _, line in group]
        if not prose and (len(run) >= _PASTED_LINES or run[-1].end - run[0].start > _LONGEST_SENTENCE):
            yield _LineSpan(run[0].start, run[-1].end, is_block=True)
        else:
            yield from run


def _reads_as_prose(line: str) -> bool:
    """Whether it is an item of a list, or starts at the margin and has few digits and symbols, in whatever script."""
    if _ITEM.match(line) or _HEADING.match(line):
        return True
    start = line[:_LONGEST_SENTENCE]
    return not line[0].isspace() and len(_NOT_IN_PROSE.findall(start)) <= _SYMBOLS * len(start)


def joined(text: str, pieces: list[Fragment], kept: Container[int], shorter: Mapping[int, str] | None = None) -> str:
    """The pieces that are kept, as they were laid out, with a mark wherever some are left out.

    `shorter` has what stands in for some of them.
    """
    parts: list[str] = []
    last, has_cut = None, False
    for number, piece in enumerate(pieces):
        if number not in kept:
            has_cut = True
            continue
        if last is not None and not has_cut:
            parts.append(text[last.end : piece.start])
        elif has_cut:
            starts_line = piece.start == 0 or text[piece.start - 1] == "\n"
            parts += [_space_after(last), CUT, "\n" if starts_line else " "]
        parts.append(shorter[number] if shorter and number in shorter else text[piece.start : piece.end])
        last, has_cut = piece, False
    if has_cut:
        parts += [_space_after(last), CUT]
    return "".join(parts)


def urls_in(text: str) -> list[str]:
    """The distinct URLs in a text, in order."""
    if "://" not in text:
        return []
    return list(dict.fromkeys(url.rstrip(".,;:*") for url in _URL.findall(text)))


def _sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    line, at = text[start:end], 0
    for stop in [*(match.end() for match in _SENTENCE_END.finditer(line)), len(line)]:
        while stop - at > _LONGEST_SENTENCE:
            cut = line.rfind(" ", at + _LONGEST_SENTENCE // 2, at + _LONGEST_SENTENCE) + 1 or at + _LONGEST_SENTENCE
            yield start + at, start + cut
            at = cut
        # A full stop inside inline code or emphasis ends nothing.
        is_inside = stop < len(line) and (line.count("`", at, stop) % 2 or line.count("**", at, stop) % 2)
        if stop > at and not is_inside:
            yield start + at, start + at + len(line[at:stop].rstrip())
            at = stop


def _first(*places: int | None) -> int | None:
    for place in places:
        if place is not None:
            return place
    return None


def _space_after(piece: Fragment | None) -> str:
    """A mark on the same line would spoil the end of a block of code or a table."""
    if piece is None:
        return ""
    if piece.shape in ("code", "row", "heading"):
        return "\n"
    return " "
