"""What the SDKs return, and the HTTP response in it. OpenAI's and Anthropic's are built alike, on httpx or httpx2."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from .._core.data import parse, plain
from .._core.errors import InvalidInput

_SDKS = ("openai", "anthropic")
_HTTP_CLIENTS = ("httpx", "httpx2")
# The attribute that holds the HTTP response: in raw responses, in streams, and in OpenAI's helpers.
_HOLDERS = ("http_response", "response", "_response")


def is_unsent(reply: object) -> bool:
    """Whether a reply is the manager from `stream` or `with_streaming_response`, which sends only when entered."""
    return _comes_from(reply, _SDKS) and type(reply).__name__.endswith("Manager")


class Entered:
    """Stands in for an unsent reply once we have entered it, so that the caller's `with` sends nothing again."""

    def __init__(self, manager: Any, reply: Any) -> None:
        self._manager, self._reply = manager, reply

    def __enter__(self) -> Any:
        return self._reply

    def __exit__(self, *error: object) -> Any:
        return self._manager.__exit__(*error)


class AsyncEntered:
    """`Entered` for an async client."""

    def __init__(self, manager: Any, reply: Any) -> None:
        self._manager, self._reply = manager, reply

    async def __aenter__(self) -> Any:
        return self._reply

    async def __aexit__(self, *error: object) -> Any:
        return await self._manager.__aexit__(*error)


def unread_response(reply: object) -> Any:
    """The HTTP response of a reply whose body is still to come, or None."""
    response = _response(reply)
    if response is None or response.is_stream_consumed or response.is_closed:
        return None
    return response


def whole(reply: object) -> Any:
    """What holds the fields of a reply that has come in full: the reply itself, or the body of a raw response."""
    response = _response(reply)
    if response is None:
        return reply
    with suppress(RuntimeError):  # The caller has streamed it already.
        return parse(response.content)
    return None


def error_of(answer: object) -> Any:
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


def _response(reply: object) -> Any:
    if not _comes_from(reply, _SDKS):
        return None
    held = (getattr(reply, name, None) for name in _HOLDERS)
    return next((response for response in held if _comes_from(response, _HTTP_CLIENTS)), None)


def _comes_from(value: object, packages: tuple[str, ...]) -> bool:
    return type(value).__module__.partition(".")[0] in packages
