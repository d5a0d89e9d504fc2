"""The threads that make views. Only so many compute at once, and one that waits for a server is not counted."""

import asyncio
import ctypes
import gc
import platform
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from .._core.loop import before_waiting, caller_loop, in_thread

T = TypeVar("T")
# Python runs one thread at a time, so more would only hold more parsed requests. With fewer, small requests would
# sooner wait behind large ones.
_AT_ONCE = 8
_TURN = 0.001  # Seconds for which a thread that compacts may keep the others waiting.
_COLLECT_AFTER = 10_000  # New objects.
_M_ARENA_MAX = -8  # From glibc's malloc.h.


def set_up_threads() -> None:
    """Ready this process for workers."""
    sys.setswitchinterval(_TURN)
    # Reading a long history makes many objects and no garbage, so frequent collections would only take time. Rare
    # collections would cost memory, since the items of a checkpoint refer to each other.
    gc.freeze()
    gc.set_threshold(_COLLECT_AFTER)
    # glibc gives each thread a heap of its own, and what one has freed is of no use to the others.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


class Workers:
    """The places in which threads compute. Only the event loop may use this."""

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_AT_ONCE)

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Await a blocking function, once there is a place for it."""
        loop, has_place = asyncio.get_running_loop(), True

        def leave() -> None:
            nonlocal has_place
            if has_place:
                has_place = False
                self._places.release()

        def step_aside() -> None:
            loop.call_soon_threadsafe(leave)

        def finish(task: asyncio.Task[T]) -> None:
            leave()
            task.exception()  # Otherwise asyncio would log the error, which may quote the conversation.

        async def in_place() -> T:
            before_waiting.set(step_aside)
            return await in_thread(work, *arguments)

        await self._places.acquire()
        task = loop.create_task(in_place())
        task.add_done_callback(finish)
        await asyncio.wait([task])  # A thread goes on when its client leaves, so it must keep its place.
        return task.result()


def wait_for(call: Coroutine[Any, Any, T]) -> T:
    """From a worker, run a call to a server on the event loop. The worker's place goes to another meanwhile."""
    loop, step_aside = caller_loop.get(), before_waiting.get()
    assert loop and step_aside
    step_aside()
    return asyncio.run_coroutine_threadsafe(call, loop).result()
