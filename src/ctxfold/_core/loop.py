"""The async forms run the one synchronous service in a thread, so that they never block the caller's event loop.

The threads are ctxfold's own. One may wait for an async summarizer, whose client needs the loop's default executor to
resolve a host's name.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Future

T = TypeVar("T")
caller_loop: ContextVar["AbstractEventLoop | None"] = ContextVar("caller_loop", default=None)
"""Where an async summarizer must run, since its client belongs to that loop."""
before_waiting: ContextVar[Callable[[], None] | None] = ContextVar("before_waiting", default=None)
"""Called, perhaps more than once and from any thread, when the work is about to wait for a model."""

_AT_ONCE = 16  # More would only wait for the interpreter, or for the store's connections.
_THREADS = 10_000  # Threads are started only as they are needed.


async def in_thread(function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Await a blocking function."""
    import asyncio  # Importing asyncio is slow, but whoever awaits this has done so already.

    context, loop, outer = copy_context(), asyncio.get_running_loop(), before_waiting.get()

    def work(leave: Callable[[], None]) -> T:
        def step_aside() -> None:
            leave()
            if outer:
                outer()

        caller_loop.set(loop)
        before_waiting.set(step_aside)
        return function(*arguments, **options)

    return await asyncio.wrap_future(_pool().submit(lambda leave: context.run(work, leave)))


class _Pool:
    """Runs `_AT_ONCE` jobs at a time. A job is given a function by which it leaves its place to the next."""

    def __init__(self) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="ctxfold")
        self._lock, self._free = threading.Lock(), _AT_ONCE
        self._queue: deque[tuple[Future[Any], Callable[[Callable[[], None]], Any]]] = deque()

    def submit(self, job: Callable[[Callable[[], None]], T]) -> "Future[T]":
        from concurrent.futures import Future

        future: Future[T] = Future()
        self._queue.append((future, job))
        self._start_next(freed=0)
        return future

    def _start_next(self, freed: int) -> None:
        with self._lock:
            self._free += freed
            if self._free and self._queue:
                future, job = self._queue.popleft()
                self._threads.submit(self._run, future, job)
                self._free -= 1

    def _run(self, future: "Future[T]", job: Callable[[Callable[[], None]], T]) -> None:
        has_left = threading.Lock()

        def leave() -> None:
            if has_left.acquire(blocking=False):
                self._start_next(freed=1)

        try:
            if future.set_running_or_notify_cancel():
                future.set_result(job(leave))
        except BaseException as error:
            future.set_exception(error)
        finally:
            leave()


_pool = cache(_Pool)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_pool.cache_clear)  # Threads do not survive a fork.
