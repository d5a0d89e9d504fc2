"""Sending views through a caller's function until the provider takes one, and learning from the reply as it is read.

The sync and the async form are the same steps. Whatever may compact runs in a thread in the async one.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from inspect import isawaitable
from typing import Any, Protocol, TypeVar, cast

from .._core.loop import in_thread
from .._formats.usage import Reported, report_in
from .._providers.overflow import ErrorClass
from . import sdk_replies
from .events import Decoder
from .replies import PATIENCE, Opening, Watcher

T = TypeVar("T")


class Views(Protocol):
    """What `Exchange` and the service's `Attempts` have in common."""

    @property
    def outgoing(self) -> Any: ...
    def classify(self, status: int | BaseException | None, body: object = None) -> ErrorClass: ...
    def retry(self, error: ErrorClass) -> bool: ...
    def succeeded(self, reported: Reported | None) -> None: ...
    def failed(self, error: ErrorClass) -> None: ...


def send_until_taken(views: Views, send: Callable[[Any], T]) -> T:
    """The reply. A refusal that nothing cures reaches the caller as it came: raised, or inside the reply."""
    while True:
        try:
            reply: Any = send(views.outgoing)
            opened = reply
            if sdk_replies.is_unsent(reply) and hasattr(reply, "__enter__"):
                opened = reply.__enter__()
                reply = sdk_replies.Entered(reply, opened)
        except Exception as error:
            if views.retry(views.classify(error)):
                continue
            raise

        reading = _Reading(views, opened, is_async=False)
        try:
            reading.open()
            if reading.is_taken() or not views.retry(reading.refusal()):
                return cast(T, reply)
        except BaseException:
            reading.close()
            raise
        reading.close()


async def asend_until_taken(views: Views, send: Callable[[Any], Awaitable[T] | T]) -> T:
    """`send_until_taken` for an async client."""
    while True:
        try:
            reply: Any = send(views.outgoing)
            if isawaitable(reply):
                reply = await reply
            opened = reply
            if sdk_replies.is_unsent(reply) and hasattr(reply, "__aenter__"):
                opened = await reply.__aenter__()
                reply = sdk_replies.AsyncEntered(reply, opened)
        except Exception as error:
            if await in_thread(views.retry, views.classify(error)):
                continue
            raise

        reading = _Reading(views, opened, is_async=True)
        try:
            await reading.aopen()
            if reading.is_taken() or not await in_thread(views.retry, reading.refusal()):
                return cast(T, reply)
        except BaseException:
            await reading.aclose()
            raise
        await reading.aclose()


class _Reading:
    """Reads a reply. Of a stream only the opening is read here, and the rest is watched as the caller reads it."""

    def __init__(self, views: Views, reply: object, is_async: bool) -> None:
        self._views = views
        self._response = response = sdk_replies.unread_response(reply)
        if response is not None and not hasattr(response.stream, "__aiter__" if is_async else "__iter__"):
            self._response = None
        self._answer = sdk_replies.whole(reply) if response is None else None
        content_type = "" if response is None else response.headers.get("content-type", "")
        self._opening, self._watcher = Opening(Decoder(content_type)), Watcher(Decoder(content_type))
        self._deadline = time.monotonic() + PATIENCE
        self._broken: Exception | None = None
        self._has_learnt = False

    def is_taken(self) -> bool:
        """Whether the provider took the view. If it did, that is noted."""
        if self._error():
            self._has_learnt = True
            return False
        self._views.succeeded(report_in(self._answer))
        return True

    def refusal(self) -> ErrorClass:
        """Why the provider did not take the view."""
        return self._views.classify(None, self._error())

    def open(self) -> None:
        """Read a stream until it says something."""
        if self._response is None:
            return
        chunks = self._response.iter_bytes()
        try:
            while self._is_opening():
                self._opening.add(next(chunks, b""))
        except Exception as error:
            self._broken = error
        sdk_replies.read_from(self._response, self._watched(chunks))

    async def aopen(self) -> None:
        """`open` for an async client."""
        if self._response is None:
            return
        chunks = self._response.aiter_bytes()
        try:
            while self._is_opening():
                self._opening.add(await anext(chunks, b""))
        except Exception as error:
            self._broken = error
        sdk_replies.read_from(self._response, self._awatched(chunks))

    def close(self) -> None:
        """Give up a reply that the caller will never get."""
        if self._response is not None:
            self._response.close()

    async def aclose(self) -> None:
        """`close` for an async client."""
        if self._response is not None:
            await self._response.aclose()

    def _error(self) -> Any:
        return self._opening.error or sdk_replies.error_of(self._answer)

    def _is_opening(self) -> bool:
        return not self._opening.is_over and time.monotonic() < self._deadline

    def _watched(self, rest: Iterator[bytes]) -> Iterator[bytes]:
        chunk: bytes | None = bytes(self._opening.head)
        while chunk is not None:
            if error := self._watch(chunk):
                self._views.failed(error)
            yield chunk
            chunk = next(rest, None)
        if self._broken:  # Raised here, it is the SDK that makes an error of its own of it.
            raise self._broken

    async def _awatched(self, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        chunk: bytes | None = bytes(self._opening.head)
        while chunk is not None:
            if error := self._watch(chunk):
                await in_thread(self._views.failed, error)
            yield chunk
            chunk = await anext(rest, None)
        if self._broken:
            raise self._broken

    def _watch(self, chunk: bytes) -> ErrorClass | None:
        """Learn from usage as it passes, since callers seldom read a stream to its very end. Returns a failure."""
        if self._has_learnt:
            return None
        self._watcher(chunk)
        if reported := self._watcher.new_usage():
            self._has_learnt = True
            self._views.succeeded(reported)
        elif error := self._watcher.failure():
            self._has_learnt = True
            return self._views.classify(None, error)
        return None
