"""Calling code that may hang. It runs in daemon threads, since a pool's threads would hold up the process's exit."""

import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, wait
from contextvars import copy_context
from inspect import isawaitable
from typing import TypeVar

from ..._core.loop import before_waiting, caller_loop
from ..._core.summary import Summarizer, Summary, SummaryRequest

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
        except BaseException as error:  # An exit or a cancellation there is none for whoever waits.
            future.set_exception(RuntimeError(repr(error)))

    threading.Thread(target=copy_context().run, args=(run,), name="ctxfold-summary", daemon=True).start()
    return future


def done_by(future: Future[T], deadline: float) -> bool:
    """Wait for some work, until a time on the monotonic clock at the latest."""
    if not future.done() and (notify := before_waiting.get()):
        notify()
    return bool(wait([future], min(threading.TIMEOUT_MAX, max(0, deadline - time.monotonic()))).done)


def each(work: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Like `map`, a few at a time. After a failure no more are started."""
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
