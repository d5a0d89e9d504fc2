"""The async forms run the one synchronous service in a thread, so that they never block the caller's event loop."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")
caller_loop: ContextVar["AbstractEventLoop | None"] = ContextVar("caller_loop", default=None)
"""Where an async summarizer must run, since its client belongs to that loop."""
before_waiting: ContextVar[Callable[[], None] | None] = ContextVar("before_waiting", default=None)
"""Called, perhaps more than once and from any thread, when the work is about to wait for a model."""


async def in_thread(function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Await a blocking function."""
    import asyncio  # Importing asyncio is slow, but whoever awaits this has done so already.

    token = caller_loop.set(asyncio.get_running_loop())
    try:
        return await asyncio.to_thread(function, *arguments, **options)
    finally:
        caller_loop.reset(token)
