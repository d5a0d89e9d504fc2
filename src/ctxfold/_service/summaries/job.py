"""One summary that is being written for a conversation, and what has come of it so far."""

from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..._core.data import plain
from ..._core.errors import InvalidInput
from ..._core.report import SummaryReport
from ..._core.summary import Summarizer, Summary, SummaryRequest
from ..._engine.results import SummaryTask
from ..._formats.usage import prompt_tokens
from .calls import call

WrittenBy = Literal["summarizer", "fallback", "ledger"]


class Written(NamedTuple):
    """A summary of the first `end` messages. Its text is empty if there is none."""

    text: str
    end: int
    report: SummaryReport


@dataclass
class Progress:
    """What a job has done so far. Its threads only append."""

    calls: list[None] = field(default_factory=list)
    usage: list[tuple[int, int]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def call(self, summarizer: Summarizer, deadline: float, request: SummaryRequest) -> Summary:
        self.calls.append(None)
        answer = call(summarizer, request, deadline)
        with suppress(InvalidInput):  # Odd figures are no reason to refuse a summary.
            usage = plain(answer.usage)
            if isinstance(usage, dict):
                written = usage.get("output_tokens") or usage.get("completion_tokens")
                self.usage.append((prompt_tokens(usage) or 0, written if isinstance(written, int) else 0))
        return answer

    def report(self, written_by: WrittenBy, *problems: str) -> SummaryReport:
        return SummaryReport(
            source=written_by,
            calls=len(self.calls),
            problems=(*self.problems, *problems),
            input_tokens=sum(read for read, _ in self.usage),
            output_tokens=sum(written for _, written in self.usage),
        )


class Job(NamedTuple):
    """A summary that is being written, or has been."""

    end: int
    link: str
    """The hash of the messages that it covers."""
    topic: str
    progress: Progress
    future: Future[Written]

    def serves(self, task: SummaryTask) -> bool:
        """Whether it covers steps of this history that are still in view, or just those that the task asks for."""
        chain = task.view.history.chain
        is_unchanged = self.end < len(chain) and chain[self.end] == self.link
        return is_unchanged and self.topic == task.topic and (self.end > task.view.start or self.end == task.end)

    def has_failed(self, task: SummaryTask) -> bool:
        """Whether it has ended without a summary that would do."""
        if not self.future.done():
            return False
        if self.future.exception():
            return True
        text = self.future.result().text
        return not text or task.view.count(text) > task.limit
