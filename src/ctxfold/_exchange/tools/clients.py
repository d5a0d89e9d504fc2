"""Driving `Rounds` through an SDK's client. The first round's HTTP response gets the spliced reply as its body.

`ask` sends the present round, and returns the SDK's raw reply. A refusal raises the SDK's own error.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from ..._core.loop import in_thread
from ..sending import read_from, response_of
from .rounds import Rounds


def splice_into(reply: Any, rounds: Rounds, ask: Callable[[], Any]) -> None:
    """Have the other rounds follow a raw reply: at once if it has come whole, and else as the caller reads it."""
    first = response_of(reply)

    def spliced(chunks: Iterator[bytes]) -> Iterator[bytes]:
        while True:
            for chunk in chunks:
                yield from rounds.read(chunk)
            if not rounds.go_on():
                break
            later = response_of(ask())
            chunks, first.close = later.iter_bytes(), later.close  # The caller knows only the first.
        yield rounds.closing

    if hasattr(first, "_content"):
        first._content = b"".join(spliced(first.iter_bytes()))
    else:
        read_from(first, spliced(first.iter_bytes()))


async def asplice_into(reply: Any, rounds: Rounds, ask: Callable[[], Awaitable[Any]]) -> None:
    """`splice_into` for an async client."""
    first = response_of(reply)

    async def spliced(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        while True:
            async for chunk in chunks:
                for shown in rounds.read(chunk):
                    yield shown
            if not await in_thread(rounds.go_on):
                break
            later = response_of(await ask())
            chunks, first.aclose = later.aiter_bytes(), later.aclose
        yield rounds.closing

    if hasattr(first, "_content"):
        first._content = b"".join([chunk async for chunk in spliced(first.aiter_bytes())])
    else:
        read_from(first, spliced(first.aiter_bytes()))
