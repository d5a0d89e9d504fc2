"""The side that has the state."""

import json
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from .._compactor import Compactor, service_of
from .._core import checks
from .._core.data import Json, plain
from .._core.errors import InvalidInput
from .._formats.request import open_request
from .._service import REQUESTS_KEY, Handoff
from ._messages import Copy, OutOfSync, applied, changes, decode, encode, owner_for

# These parts of a ledger have limits of their own, and hold words that must stay exact.
_VERBATIM = (REQUESTS_KEY, "context")


class Sender:
    """Turns each new state into a message for the receivers of the handoff called `name`. Use it from one thread.

    A sender keeps the state in the compactor's store, and carries on from there after a restart.
    """

    def __init__(self, compactor: Compactor, name: str, *, scope: str = "", threshold: int = 400) -> None:
        self._owner, self._service = owner_for(compactor, name, scope), service_of(compactor)
        try:
            self._threshold = checks.size(threshold)
        except InvalidInput as error:
            raise InvalidInput(f"threshold: {error}") from None
        self._sent = Copy(name, 0, 0, {})
        stored = [decode(message) for message in self._service.handoff(self._owner).stored_messages()]
        stored.sort(key=lambda message: (message["run"], message["number"]))
        start = max((at for at, message in enumerate(stored) if "checkpoint" in message), default=0)
        with suppress(OutOfSync):  # `gc` has taken the checkpoint from under a sender that went on.
            for message in stored[start:]:
                self._sent = self._sent.after(message)
        # The clock keeps runs in order where the store is lost, and the store where the clock goes back.
        self._run = max([time.time_ns() // 1000, *(message["run"] + 1 for message in stored)])
        # What the caller gave for the last checkpoint, and for the last message. Hot state is the difference.
        self._settled: Json = {}
        self._given: Json = {}

    def send(self, state: Mapping[str, Any], *, done: bool = False) -> str:
        """Return the message for the whole of the present state. `done` says that a task is complete."""
        if not isinstance(state, Mapping):
            raise InvalidInput(f"state: expected a mapping of names to JSON data, not {state!r:.40}")
        if REQUESTS_KEY in state:
            raise InvalidInput(f"state: {REQUESTS_KEY!r} is kept for the user's own words, which follow sends")
        return self._send(state, done, self._service.handoff(self._owner))

    def follow(self, messages: Any, *, format: str | None = None) -> str:
        """Return the message for the ledger of a history or a view. An answer to the user completes a task."""
        handoff = self._service.handoff(self._owner)
        state, is_answered = handoff.ledger(open_request(messages, format))
        return self._send(state, is_answered, handoff, _VERBATIM)

    def checkpoint(self) -> str:
        """Return the state as of the last message, for a receiver that is new or out of sync. No other needs it."""
        if not self._sent.number:
            raise InvalidInput(f"nothing has been sent in the handoff {self._sent.name!r}, in this store and scope")
        return encode(self._sent.message())

    def _send(self, state: Mapping[str, Any], done: bool, handoff: Handoff, verbatim: Collection[str] = ()) -> str:
        try:
            given: Json = json.loads(encode(plain(state)))
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"state: {error}") from None
        hot = handoff.count(encode(list(changes(self._settled, given))))
        opening, delta = self._sent.run != self._run, None
        if opening or done or hot > self._threshold:
            shown = {name: value if name in verbatim else handoff.warm(value) for name, value in given.items()}
        else:
            shown = applied(self._sent.state, delta := list(changes(self._given, given)))
        sent = Copy(self._sent.name, self._run, 1 if opening else self._sent.number + 1, shown)
        message = encode(sent.message(delta))
        handoff.store(sent.run, sent.number, message)
        # Only now, so that a store that fails leaves no gap.
        self._sent, self._given, self._settled = sent, given, given if delta is None else self._settled
        return message
