"""Getting one audited summary from one summarizer: ask, or chunk and merge, and ask again with the findings."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .._core.cache import cached_property
from .._core.data import digest
from .._core.protocols import Summary, SummaryRequest
from .._providers.counting import Count
from .._settings.groups import SummarySettings
from . import audit
from .template import WORDING, Template

_MARGIN = 1.2  # The summarizer's tokenizer may not be the one that was estimated.
_MOST_OUTPUT = 32_000
_REASONING_TOKENS = 4000
_MOST_SUMMARY_TOKENS = 8000  # Models do not write longer summaries, however large the share.
_ASKING_SHARE = 0.2  # Of the input, for what a prompt says after the material.
_LEAST_SUMMARY_TOKENS = 20  # Beside the headings.
_WORDS_A_TOKEN = 0.5  # The length is asked for in words. Models overshoot, and names take many tokens.

LabelledText = tuple[str, str]
"""A label that says who wrote a text, and the text."""


class ChunkKey(NamedTuple):
    """Names a chunk by what it holds."""

    entries: int
    digest: str


class Chunk(NamedTuple):
    """Neighbouring entries that one call can take."""

    key: ChunkKey
    text: str


def _fenced(label: str, text: str) -> str:
    """The text exactly as it is, between delimiters that it does not contain."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{label}\n{fence}\n{text}\n{fence}"


def _pieces(label: str, text: str, capacity: int, count: Count) -> Iterator[str]:
    """A labelled text as entries within `capacity`. Each entry has the label, so that no piece loses its source."""
    if count(entry := _fenced(label, text)) <= capacity or len(text) < 2:
        yield entry
        return
    middle = text.rfind("\n", len(text) // 4, len(text) // 2) + 1 or len(text) // 2
    yield from _pieces(label, text[:middle], capacity, count)
    yield from _pieces(label, text[middle:], capacity, count)


def _chunks(entries: Sequence[str], capacity: int, count: Count, known: Collection[ChunkKey]) -> Iterator[Chunk]:
    """Chunks within `capacity`. Chunks that have been summarized before keep their bounds."""
    digests, sizes = [digest(entry) for entry in entries], sorted({key.entries for key in known}, reverse=True)
    at = 0
    while at < len(entries):
        keys = (ChunkKey(size, digest(*digests[at : at + size])) for size in sizes)
        if (key := next((key for key in keys if key in known), None)) is None:
            end, spare = at + 1, capacity - count(entries[at])
            while end < len(entries) and (spare := spare - count(entries[end]) - 1) >= 0:
                end += 1
            key = ChunkKey(end - at, digest(*digests[at:end]))
        yield Chunk(key, "\n".join(entries[at : at + key.entries]))
        at += key.entries


class Rejected(Exception):
    """No summary passed. The reasons have been noted."""


class Material(NamedTuple):
    """What is to be summarized, already redacted."""

    entries: Sequence[LabelledText]
    request: str
    """The user's latest request."""
    identifiers: Sequence[str]
    """Ids that the summary should keep, the most needed first."""


@dataclass(frozen=True, kw_only=True)
class Author:
    """Writes one summary. All I/O is in the functions among its fields."""

    settings: SummarySettings
    window: int | None
    """The summarizer's window. If it is not known, a call may be as large as the budget."""
    template: Template
    material: Material
    topic: str
    share: int
    """The most tokens that the summary may take."""
    budget: int
    count: Count
    call: Callable[[SummaryRequest], Summary]
    each: Callable[[Callable[[Chunk], str], Sequence[Chunk]], list[str]]
    """Like `map`, but concurrent."""
    redacted: Callable[[str], str]
    note: Callable[[str], None]
    """Told of each answer that is refused."""
    known: Mapping[ChunkKey, str]
    keep: Callable[[ChunkKey, str], None]
    """Stores a chunk's summary, to be `known` next time."""

    def check_room(self) -> None:
        """Raise `Rejected` if no answer could pass, so that none is paid for."""
        if not self.material.entries:
            self.note("not asked, since there is nothing that it may read")
        elif self._limit < self.count("\n## ".join(self.template.headings)) + _LEAST_SUMMARY_TOKENS:
            self.note("not asked, since the summary's share or the summarizer's window is too small")
        else:
            return
        raise Rejected

    def write(self) -> str:
        """The summary. A merged summary is never input to a later compaction's, so errors do not compound."""
        entries = [piece for entry in self.material.entries for piece in _pieces(*entry, self._capacity, self.count)]
        level = list(_chunks(entries, self._capacity, self.count, self.known))
        if len(level) == 1:
            [(key, material)] = level
            if key not in self.known or self._findings(self.known[key], "", material, self._all_text, whole=True):
                self.keep(key, text := self._ask("steps", material, whole=True))
                return text
            return self.known[key]
        texts = self.each(lambda chunk: self._part("part", chunk), level)
        while True:
            entries = [_fenced("Summary:", text) for text in texts]
            if self.count(material := "\n".join(entries)) <= self._capacity or len(entries) <= 2:
                return self._ask("merge", material, whole=True)
            level = list(_chunks(entries, self._capacity, self.count, self.known))
            if len(level) == len(entries):
                self.note("its window is too small to merge summaries")
                raise Rejected
            alone = dict(zip(entries, texts, strict=True))
            texts = self.each(lambda chunk: alone.get(chunk.text) or self._part("merge", chunk), level)  # noqa: B023

    @cached_property
    def instruction(self) -> str:
        """What to append to the agent's own request."""
        return "\n\n".join([WORDING["prefix"], self.template.system, self._asking(whole=True)])

    def on_prefix(self, request: Any, format: str, view: Sequence[LabelledText], seen: str) -> str:
        """Ask once on the agent's own `request`, which shows `view` and has the text `seen`. Empty if that fails."""
        material = "\n".join(_fenced(*entry) for entry in view)
        asked = self._request("steps", material, True, self._cap)
        text, stop = self._answer(replace(asked, request=request, format=format))
        if findings := self._findings(text, stop, material, f"{self._all_text}\n{seen.lower()}", whole=True):
            self.note(f"on the prefix, {' and '.join(findings)}")
        return "" if findings else text

    def takes(self, tokens: float) -> bool:
        """Whether the summarizer can take a request of this size."""
        return tokens <= (self.window - self._cap if self.window else self.budget)

    def _part(self, task: str, chunk: Chunk) -> str:
        if (text := self.known.get(chunk.key)) is None:
            self.keep(chunk.key, text := self._ask(task, chunk.text, whole=False))
        return text

    def _ask(self, task: str, material: str, whole: bool) -> str:
        cap, findings = self._cap, ""
        for _ in range(1 + self.settings.summary_retries):
            text, stop = self._answer(self._request(task, material, whole, cap, findings))
            if not (findings := " and ".join(self._findings(text, stop, material, self._all_text, whole))):
                return text
            self.note(findings)
            if stop in audit.CUT_OFF:  # Reasoning may have used up the cap.
                cap = min(2 * cap, self._most_output)
        raise Rejected

    def _answer(self, request: SummaryRequest) -> tuple[str, str]:
        answer = self.call(request)
        return self.redacted(audit.stripped(answer.text)), str(answer.stop_reason or "").lower()

    def _request(self, task: str, material: str, whole: bool, cap: int, findings: str = "") -> SummaryRequest:
        prompt = f"{WORDING[task]}\n\n{material}\n\n{self._asking(whole, findings)}"
        return SummaryRequest(system=self.template.system, prompt=prompt, max_tokens=cap)

    def _asking(self, whole: bool, findings: str = "") -> str:
        lines = (
            self._latest and _fenced(WORDING["latest" if whole else "language"], self._latest),
            WORDING["identifiers"].format(" ".join(self._kept)) if whole and self._kept else "",
            self.topic and _fenced(WORDING["focus"], self.topic),
            findings and WORDING["findings"].format(self._start_of(findings)),
            WORDING["length"].format(int(_WORDS_A_TOKEN * self._limit)),
        )
        return "\n".join(filter(None, lines))

    def _findings(self, text: str, stop: str, material: str, source: str, whole: bool) -> list[str]:
        findings = list(audit.unusable(text, stop, material, self.count(text), self._limit))
        if findings or not self.settings.summary_audit:
            return findings
        request, kept = (self._latest, self._kept) if whole else ("", [])
        return list(audit.unfaithful(text, self.template.headings, request, kept, source))

    def _start_of(self, text: str) -> str:
        """As much of a text as a prompt has room for after the material."""
        text = text[:1000]
        while text and self.count(text) > _ASKING_SHARE * self._input / 4:
            text = text[: len(text) * 3 // 4]
        return text

    @cached_property
    def _latest(self) -> str:
        return self._start_of(self.material.request)

    @cached_property
    def _kept(self) -> list[str]:
        """The identifiers that the summary must have, which may take a fifth of it."""
        spare = min(self._limit / 5, _ASKING_SHARE * self._input / 4) if self.settings.identifiers == "strict" else 0
        return [name for name in self.material.identifiers if (spare := spare - self.count(name) - 1) >= 0]

    @cached_property
    def _all_text(self) -> str:
        text = "\n".join(
            [self.template.system, self.topic, *(f"{label} {text}" for label, text in self.material.entries)]
        )
        return f"{text}\n{text.replace(',', '')}".lower()  # A number may lose its separators.

    @property
    def _most_output(self) -> int:
        return min(_MOST_OUTPUT, self.window // 3) if self.window else _MOST_OUTPUT

    @property
    def _input(self) -> int:
        return int((self.window - self._most_output if self.window else self.budget) / _MARGIN)

    @cached_property
    def _capacity(self) -> int:
        """The tokens of the material that one call takes."""
        return int(self._input * (1 - _ASKING_SHARE)) - self.count(self.template.system + WORDING["merge"] + self.topic)

    @property
    def _limit(self) -> int:
        """The most tokens for a summary. Any two must fit in one call, or merging would never end."""
        return min(self.share, _MOST_SUMMARY_TOKENS, self._capacity // 2 - 10)

    @property
    def _cap(self) -> int:
        return min(2 * self._limit + _REASONING_TOKENS, self._most_output)
