"""Getting one audited summary from one summarizer: ask, or chunk and merge, and ask again with the findings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from .._core.summary import Summary, SummaryRequest
from .._providers.counting import Count
from .._settings.groups import SummarySettings
from . import audit
from .chunks import Chunk, Key, chunks, fenced, pieces
from .template import WORDING, Template

_MARGIN = 1.2  # The summarizer's tokenizer may not be the one that was estimated.
_MOST_OUTPUT = 32_000
_REASONING = 4000
_LONGEST = 8000  # Tokens. Models do not write longer summaries, however large the share.
_ASKING = 0.2  # Of the input, for what a prompt says after the material.
_LEAST = 20  # Tokens of a summary, beside its headings.
_WORDS = 0.5  # For each token allowed. Models overshoot, and names take many tokens.


class Rejected(Exception):
    """No summary passed. The reasons have been noted."""


class Material(NamedTuple):
    """What is to be summarized, already redacted."""

    entries: Sequence[tuple[str, str]]
    """Texts, each after a label that says who wrote it."""
    request: str
    """The user's latest."""
    identifiers: Sequence[str]
    """The most needed first."""


@dataclass(frozen=True, kw_only=True)
class Author:
    """Writes one summary. All I/O is in the functions that it is given."""

    settings: SummarySettings
    window: int | None
    """The summarizer's. Without one, a call may be as large as the budget."""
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
    known: Mapping[Key, str]
    keep: Callable[[Key, str], None]
    """Stores a chunk's summary, to be `known` next time."""

    def check_room(self) -> None:
        """Raise `Rejected` if no answer could pass, so that none is paid for."""
        if not self.material.entries:
            self.note("not asked, since there is nothing that it may read")
        elif self._limit < self.count("\n## ".join(self.template.headings)) + _LEAST:
            self.note("not asked, since the summary's share or the summarizer's window is too small")
        else:
            return
        raise Rejected

    def write(self) -> str:
        """The summary. A merged one is never input to a later one, so errors do not compound."""
        entries = [piece for entry in self.material.entries for piece in pieces(*entry, self._capacity, self.count)]
        level = list(chunks(entries, self._capacity, self.count, self.known))
        if len(level) == 1:
            [(key, material)] = level
            if key not in self.known or self._findings(self.known[key], "", material, self._all_text, whole=True):
                self.keep(key, text := self._ask("steps", material, whole=True))
                return text
            return self.known[key]
        texts = self.each(lambda chunk: self._part("part", chunk), level)
        while True:
            entries = [fenced("Summary:", text) for text in texts]
            if self.count(material := "\n".join(entries)) <= self._capacity or len(entries) <= 2:
                return self._ask("merge", material, whole=True)
            level = list(chunks(entries, self._capacity, self.count, self.known))
            if len(level) == len(entries):
                self.note("its window is too small to merge summaries")
                raise Rejected
            alone = dict(zip(entries, texts, strict=True))
            texts = self.each(lambda chunk: alone.get(chunk.text) or self._part("merge", chunk), level)  # noqa: B023

    @cached_property
    def instruction(self) -> str:
        """What to append to the agent's own request."""
        return "\n\n".join([WORDING["prefix"], self.template.system, self._asking(whole=True)])

    def on_prefix(self, request: Any, format: str, view: Sequence[tuple[str, str]], seen: str) -> str:
        """One try on the agent's own `request`, which shows `view` and has the text `seen`. Nothing if it fails."""
        material = "\n".join(fenced(*entry) for entry in view)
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
            if stop in audit.CUT_OFF:  # Perhaps it all went on reasoning.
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
            self._latest and fenced(WORDING["latest" if whole else "language"], self._latest),
            WORDING["identifiers"].format(" ".join(self._kept)) if whole and self._kept else "",
            self.topic and fenced(WORDING["focus"], self.topic),
            findings and WORDING["findings"].format(self._start_of(findings)),
            WORDING["length"].format(int(_WORDS * self._limit)),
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
        while text and self.count(text) > _ASKING * self._input / 4:
            text = text[: len(text) * 3 // 4]
        return text

    @cached_property
    def _latest(self) -> str:
        return self._start_of(self.material.request)

    @cached_property
    def _kept(self) -> list[str]:
        """The identifiers that the summary must have, which may take a fifth of it."""
        spare = min(self._limit / 5, _ASKING * self._input / 4) if self.settings.identifiers == "strict" else 0
        return [name for name in self.material.identifiers if (spare := spare - self.count(name) - 1) >= 0]

    @cached_property
    def _all_text(self) -> str:
        text = "\n".join(
            [self.template.system, self.topic, *(f"{label} {text}" for label, text in self.material.entries)]
        )
        return f"{text}\n{text.replace(',', '')}".lower()  # A number may lose its separators.

    # Sizes.

    @property
    def _most_output(self) -> int:
        return min(_MOST_OUTPUT, self.window // 3) if self.window else _MOST_OUTPUT

    @property
    def _input(self) -> int:
        return int((self.window - self._most_output if self.window else self.budget) / _MARGIN)

    @cached_property
    def _capacity(self) -> int:
        """The tokens of the material that one call takes."""
        return int(self._input * (1 - _ASKING)) - self.count(self.template.system + WORDING["merge"] + self.topic)

    @property
    def _limit(self) -> int:
        """Any two summaries must fit in one call, or merging would never end."""
        return min(self.share, _LONGEST, self._capacity // 2 - 10)

    @property
    def _cap(self) -> int:
        return min(2 * self._limit + _REASONING, self._most_output)
