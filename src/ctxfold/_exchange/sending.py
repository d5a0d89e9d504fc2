"""Sending views through a caller's function until the provider takes one, and learning from the reply as it is read.

The sync and the async form are the same steps. Whatever may compact runs in a thread in the async one.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from inspect import isawaitable
from typing import Any, Protocol, TypeVar, cast

from .._core.data import parse, plain
from .._core.errors import InvalidInput
from .._core.loop import in_thread
from .._formats.usage import Reported, report_in
from .._providers.overflow import ErrorClass
from .answers import AnswerReader, final_answer
from .replies import PATIENCE, Decoder, Opening, Watcher

T = TypeVar("T")

_SDKS = ("openai", "anthropic")
_HTTP_CLIENTS = ("httpx", "httpx2")
# The attribute that holds the HTTP response: in raw responses, in streams, and in OpenAI's helpers.
_HOLDERS = ("http_response", "response", "_response")


class Views(Protocol):
    """What `Exchange` and the service's `Attempts` have in common."""

    @property
    def outgoing(self) -> Any: ...
    @property
    def remembers(self) -> bool: ...
    def remember(self, answer: str) -> None: ...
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
            if _is_unsent(reply) and hasattr(reply, "__enter__"):
                opened = reply.__enter__()
                reply = _Entered(reply, opened)
        except Exception as error:
            if views.retry(views.classify(error)):
                continue
            raise

        reader = _ReplyReader(views, opened, is_async=False)
        try:
            reader.open()
            if reader.is_taken() or not views.retry(reader.refusal()):
                if answer := reader.whole_answer():
                    views.remember(answer)
                return cast(T, reply)
        except BaseException:
            reader.close()
            raise
        reader.close()


async def asend_until_taken(views: Views, send: Callable[[Any], Awaitable[T] | T]) -> T:
    """`send_until_taken` for an async client."""
    while True:
        try:
            reply: Any = send(views.outgoing)
            if isawaitable(reply):
                reply = await reply
            opened = reply
            if _is_unsent(reply) and hasattr(reply, "__aenter__"):
                opened = await reply.__aenter__()
                reply = _AsyncEntered(reply, opened)
        except Exception as error:
            if await in_thread(views.retry, views.classify(error)):
                continue
            raise

        reader = _ReplyReader(views, opened, is_async=True)
        try:
            await reader.aopen()
            if reader.is_taken() or not await in_thread(views.retry, reader.refusal()):
                if answer := reader.whole_answer():
                    await in_thread(views.remember, answer)
                return cast(T, reply)
        except BaseException:
            await reader.aclose()
            raise
        await reader.aclose()


class _ReplyReader:
    """Reads a reply. Of a stream only the opening is read here, and the rest is watched as the caller reads it."""

    def __init__(self, views: Views, reply: object, is_async: bool) -> None:
        self._views = views
        self._response = response = _unread_response(reply)
        if response is not None and not hasattr(response.stream, "__aiter__" if is_async else "__iter__"):
            self._response = None
        self._answer = _whole(reply) if response is None else None
        content_type = "" if response is None else response.headers.get("content-type", "")
        self._opening, self._watcher = Opening(Decoder(content_type)), Watcher(Decoder(content_type))
        self._gathering = AnswerReader(Decoder(content_type)) if views.remembers else None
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

    def whole_answer(self) -> str:
        """What is to be remembered of a reply that has come in full."""
        return final_answer(self._answer) if self._gathering else ""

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
        read_from(self._response, self._watched(chunks))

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
        read_from(self._response, self._awatched(chunks))

    def close(self) -> None:
        """Give up a reply that the caller will never get."""
        if self._response is not None:
            self._response.close()

    async def aclose(self) -> None:
        """`close` for an async client."""
        if self._response is not None:
            await self._response.aclose()

    def _error(self) -> Any:
        return self._opening.error or _error_of(self._answer)

    def _is_opening(self) -> bool:
        return not self._opening.is_over and time.monotonic() < self._deadline

    def _watched(self, rest: Iterator[bytes]) -> Iterator[bytes]:
        chunk: bytes | None = bytes(self._opening.head)
        while chunk is not None:
            if error := self._watch(chunk):
                self._views.failed(error)
            if answer := self._gathering and self._gathering.add(chunk):
                self._views.remember(answer)
            yield chunk
            chunk = next(rest, None)
        if self._broken:  # Raised here, it is the SDK that makes an error of its own of it.
            raise self._broken

    async def _awatched(self, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        chunk: bytes | None = bytes(self._opening.head)
        while chunk is not None:
            if error := self._watch(chunk):
                await in_thread(self._views.failed, error)
            if answer := self._gathering and self._gathering.add(chunk):
                await in_thread(self._views.remember, answer)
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


# What the SDKs return, and the HTTP response in it. OpenAI's and Anthropic's are built alike, on httpx or httpx2.


def _is_unsent(reply: object) -> bool:
    """Whether a reply is the manager from `stream` or `with_streaming_response`, which sends only when entered."""
    return _comes_from(reply, _SDKS) and type(reply).__name__.endswith("Manager")


class _Entered:
    """Stands in for an unsent reply once we have entered it, so that the caller's `with` sends nothing again."""

    def __init__(self, manager: Any, reply: Any) -> None:
        self._manager, self._reply = manager, reply

    def __enter__(self) -> Any:
        return self._reply

    def __exit__(self, *error: object) -> Any:
        return self._manager.__exit__(*error)


class _AsyncEntered:
    """`_Entered` for an async client."""

    def __init__(self, manager: Any, reply: Any) -> None:
        self._manager, self._reply = manager, reply

    async def __aenter__(self) -> Any:
        return self._reply

    async def __aexit__(self, *error: object) -> Any:
        return await self._manager.__aexit__(*error)


def _unread_response(reply: object) -> Any:
    """The HTTP response of a reply whose body is still to come, or None."""
    response = response_of(reply)
    if response is None or response.is_stream_consumed or response.is_closed:
        return None
    return response


def _whole(reply: object) -> Any:
    """What holds the fields of a reply that has come in full: the reply itself, or the body of a raw response."""
    response = response_of(reply)
    if response is None:
        return reply
    with suppress(RuntimeError):  # The caller has streamed it already.
        return parse(response.content)
    return None


def _error_of(answer: object) -> Any:
    """The error that a whole reply holds in spite of its status, as some gateways' do."""
    if isinstance(answer, dict):
        return answer.get("error")
    with suppress(InvalidInput):
        return plain(getattr(answer, "error", None)) if _comes_from(answer, _SDKS) else None
    return None


def read_from(response: Any, chunks: Iterator[bytes] | AsyncIterator[bytes]) -> None:
    """Have whoever reads a response get these chunks, which are its body without any compression.

    The response stays the same object, since the SDK's stream holds it and closes it.
    """
    body = type(response)(response.status_code, content=chunks, request=response.request)
    prefix = "aiter" if isinstance(chunks, AsyncIterator) else "iter"

    def read_once(chunk_size: int | None = None) -> Any:
        delattr(response, f"{prefix}_bytes")  # The response's own method knows what a second reading should give.
        return getattr(body, f"{prefix}_bytes")(chunk_size)

    setattr(response, f"{prefix}_bytes", read_once)
    if response.headers.get("content-encoding", "identity") == "identity":
        setattr(response, f"{prefix}_raw", getattr(body, f"{prefix}_raw"))


def response_of(reply: object) -> Any:
    """The HTTP response in what an SDK has returned, or None."""
    if not _comes_from(reply, _SDKS):
        return None
    held = (getattr(reply, name, None) for name in _HOLDERS)
    return next((response for response in held if _comes_from(response, _HTTP_CLIENTS)), None)


def _comes_from(value: object, packages: tuple[str, ...]) -> bool:
    return type(value).__module__.partition(".")[0] in packages
