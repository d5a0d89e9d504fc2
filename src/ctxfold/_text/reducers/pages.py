"""Web pages and prose: the main text or, if that is too long, its headings and what was asked about."""

import re
from bisect import bisect_left
from functools import cached_property

from ..page_text import page_text
from .choosing import ChosenLines, mentioned
from .source import LongText, Shorten

_HEADING = re.compile(r"(#{1,6}) \S")
_SENTENCE_END, _NOT_PROSE = re.compile(r"\w[.!?] [A-Z]|。"), re.compile(r"[\d=_{}<>|/:;]")
_SAMPLE = 4000  # Characters.
_FEWEST_HEADINGS = 3
_LONGEST_PARAGRAPH = 1200  # Characters.
_SENTENCES = re.compile(r".{1,600}(?:[.!?] |。|$)|.{1,600}(?: |$)|.{1,600}")


def reducer(source: LongText) -> Shorten | None:
    """Takes what a tool fetched, and never a file, whose markup the agent may have to quote in an edit."""
    if source.origin not in ("other", "program", "snapshot"):
        return None
    text = page_text(source.text)
    if text is not None:
        return _Paragraphs(source, text.split("\n"), is_converted=True).within
    levels = [heading[1] for line in source.lines if (heading := _HEADING.match(line))]
    # Comments in code look like headings of the first level.
    has_headings = len(levels) - levels.count("#") >= _FEWEST_HEADINGS
    if source.origin == "other" and (has_headings or _is_prose(source.text)):
        return _Paragraphs(source, source.lines, is_converted=False).within
    return None


def _is_prose(text: str) -> bool:
    """Whether a text is sentences, with few of the digits and signs that logs and data have."""
    sample = text[len(text) // 2 :][:_SAMPLE]
    has_sentences = len(_SENTENCE_END.findall(sample)) > len(sample) / 400
    return has_sentences and not text.startswith(("{", "[", "<")) and len(_NOT_PROSE.findall(sample)) < len(sample) / 25


class _Paragraphs:
    def __init__(self, source: LongText, lines: list[str], is_converted: bool) -> None:
        self._source, self._is_converted = source, is_converted
        self._lines: list[str] = []
        headings, in_code = [], False
        for line in filter(str.strip, lines):
            in_code ^= line.startswith("```")
            if not in_code and (heading := _HEADING.match(line)):
                headings.append((len(heading[1]), len(self._lines)))
            self._lines += [line] if len(line) <= _LONGEST_PARAGRAPH else _SENTENCES.findall(line)
        self._in_order = [at for _, at in headings]
        self._headings = [at for _, at in sorted(headings)]
        self._length = sum(map(len, self._lines)) + len(self._lines)

    def within(self, size: int) -> str:
        what = "The page's main text, without its markup" if self._is_converted else "The text"
        if self._length <= size:
            return "\n".join([self._source.note(f"{what}."), *self._lines])
        chosen = ChosenLines(self._lines, size, headers=self._heading_of, numbered=False, longest=_LONGEST_PARAGRAPH)
        chosen.take(range(3), 0.1)
        chosen.take(self._mentioned[:3], 0.3)
        chosen.take(self._headings, 0.25)
        chosen.take_groups((range(at, at + 2) for at in self._mentioned), 0.35)
        chosen.take([len(self._lines) - 1], 0.05)
        chosen.take_unbroken(range(len(self._lines)))
        about = f"{what}, cut to its start, its headings and what matches the request."
        return f"{self._source.note(about)}\n{chosen}"

    def _heading_of(self, at: int) -> list[int]:
        before = bisect_left(self._in_order, at + 1)
        return self._in_order[max(0, before - 1) : before]

    @cached_property
    def _mentioned(self) -> list[int]:
        return mentioned(self._lines, self._source.asked)
