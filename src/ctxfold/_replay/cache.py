"""A provider's prompt cache, as replay imagines it: the leading messages that are unchanged since the last request."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from .._core.history import History, Message
from .._formats.request import Request
from .as_recorded import Size
from .recording import Recording


class Sent(NamedTuple):
    """A view, beside the one before it."""

    history: History
    messages: Sequence[Message]
    """The messages that the provider reads."""
    same: int
    """How many of the messages opened the view before too."""
    size: Size
    broke: bool
    """Whether the view fails to extend the one before."""


class Cache:
    """Remembers the last view of one conversation."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._reader = recording, recording.reader()
        self.last: Sequence[Message] = ()
        self._last_fixed: object = None

    def send(self, view: Request) -> Sent:
        """Measure a view, and remember it."""
        history = self._reader.read(view).history
        messages = _in_force(history.messages)
        same = _shared(messages, self.last)
        steady = (view.prompt, view.fixed) == self._last_fixed
        broke = self._last_fixed is not None and (same < len(self.last) or not steady)
        sizes = list(accumulate((message.size.tokens for message in messages), initial=self._recording.fixed_in(view)))
        self.last, self._last_fixed = messages, (view.prompt, view.fixed)
        return Sent(history, messages, same, Size(sizes[-1], sizes[same] if steady else None), broke)


def _in_force(messages: Sequence[Message]) -> Sequence[Message]:
    """The messages from the provider's own newest compaction on. It ignores what comes before."""
    return messages[max((at for at, message in enumerate(messages) if message.resets), default=0) :]


def _shared(new: Sequence[Message], old: Sequence[Message]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(new, old, strict=False)) if a.digest != b.digest)
    return next(differing, min(len(new), len(old)))
