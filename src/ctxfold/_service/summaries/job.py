"""A summary that is being written for a conversation: its threads, its deadline and its progress.

A summarizer may hang. So it runs in daemon threads, since a pool's threads would hold up the process's exit.
"""

import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from inspect import isawaitable
from typing import Literal, NamedTuple, TypeVar

from ..._core.data import plain
from ..._core.errors import InvalidInput
from ..._core.loop import before_waiting, caller_loop
from ..._core.protocols import Summarizer, Summary, SummaryRequest
from ..._core.report import SummaryReport
from ..._engine.results import SummaryTask
from ..._formats.usage import prompt_tokens

T = TypeVar("T")
U = TypeVar("U")
_AT_ONCE = 4
_LATE = "no answer before the deadline"


def spawn(work: Callable[[], T]) -> Future[T]:
    """Start some work in a thread that sees the caller's context variables."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        except BaseException as error:  # An exit or a cancellation in this thread must not end the waiting one.
            future.set_exception(RuntimeError(repr(error)))

    threading.Thread(target=copy_context().run, args=(run,), name="ctxfold-summary", daemon=True).start()
    return future


def done_by(future: Future[T], deadline: float) -> bool:
    """Wait for some work, until a time on the monotonic clock at the latest."""
    if not future.done() and (notify := before_waiting.get()):
        notify()
    return bool(wait([future], min(threading.TIMEOUT_MAX, max(0, deadline - time.monotonic()))).done)


def each(work: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Like `map`, a few at a time. After a failure no more items are started."""
    waiting, results = list(enumerate(items))[::-1], dict[int, U]()
    lock = threading.Lock()

    def take() -> tuple[int, T] | None:
        with lock:
            return waiting.pop() if waiting else None

    def drain() -> None:
        try:
            for at, item in iter(take, None):
                results[at] = work(item)
        finally:
            with lock:
                waiting.clear()

    workers = [spawn(drain) for _ in items[:_AT_ONCE]]
    wait(workers)
    for worker in workers:
        worker.result()
    return [results[at] for at in range(len(items))]


def call(summarizer: Summarizer, request: SummaryRequest, deadline: float) -> Summary:
    """A summarizer's answer, or its error, or `TimeoutError`."""

    def run() -> object:
        answer = summarizer(request)
        return _awaited(answer, deadline) if isawaitable(answer) else answer

    if time.monotonic() >= deadline or not done_by(future := spawn(run), deadline):
        raise TimeoutError(_LATE)
    answer = future.result()
    answer = Summary(text=answer) if isinstance(answer, str) else answer
    if not isinstance(answer, Summary) or not isinstance(answer.text, str):
        raise TypeError(f"a summarizer must return text or a Summary, not {answer!r:.40}")
    return answer


def _awaited(answer: Awaitable[T], deadline: float) -> T:
    import asyncio

    async def in_time() -> T:
        async with asyncio.timeout(deadline - time.monotonic()):
            return await answer

    # An async client belongs to the loop on which it was first used.
    if (loop := caller_loop.get(None)) is None or not loop.is_running():
        return asyncio.run(in_time())
    return asyncio.run_coroutine_threadsafe(in_time(), loop).result()


WrittenBy = Literal["summarizer", "fallback", "ledger"]


class WrittenSummary(NamedTuple):
    """A summary of the first `end` messages. The text is empty if no summarizer gave one."""

    text: str
    end: int
    report: SummaryReport


@dataclass
class Progress:
    """What a job has done so far. Its threads only append to the lists, so they need no lock."""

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


class SummaryJob(NamedTuple):
    """A summary that is being written, or has been."""

    end: int
    link: str
    """The hash of the messages that it covers."""
    topic: str
    progress: Progress
    future: Future[WrittenSummary]

    def serves(self, task: SummaryTask) -> bool:
        """Whether the job covers steps of this history that are still in view, or just those that the task asks for."""
        chain = task.view.history.chain
        is_unchanged = self.end < len(chain) and chain[self.end] == self.link
        return is_unchanged and self.topic == task.topic and (self.end > task.view.start or self.end == task.end)

    def has_failed(self, task: SummaryTask) -> bool:
        """Whether the job has ended without a summary that would do."""
        if not self.future.done():
            return False
        if self.future.exception():
            return True
        text = self.future.result().text
        return not text or task.view.count(text) > task.limit
