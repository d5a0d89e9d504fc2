"""The side that has the state. Its messages are store records whose keys start with "h"."""

import json
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .._compactor import Compactor
from .._core import checks
from .._core.data import Json, plain
from .._core.errors import InvalidInput
from .._driver.planning import terms_for
from .._engine.draft import Draft
from .._formats.request import open_request
from . import _ledger
from ._changes import applied, changes
from ._cold import Cold
from ._messages import Copy, OutOfSync, decode, encode, owner_of


class Sender:
    """Turns each new state into a message for the receivers of the handoff called `name`. Use it from one thread.

    It keeps the state in the compactor's store, and carries on from there after a restart.
    """

    def __init__(self, compactor: Compactor, name: str, *, scope: str = "", threshold: int = 400) -> None:
        self._owner, self._driver = owner_of(compactor, name, scope), compactor._driver
        try:
            self._threshold = checks.size(threshold)
        except InvalidInput as error:
            raise InvalidInput(f"threshold: {error}") from None
        self._sent = Copy(name, 0, 0, {})
        stored = [decode(record["message"]) for record in self._driver.store.starting(self._owner, "h")]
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
        if _ledger.REQUESTS in state:
            raise InvalidInput(f"state: {_ledger.REQUESTS!r} is kept for the user's own words, which follow sends")
        return self._send(state, done, Cold(self._driver, self._owner))

    def follow(self, messages: Any, *, format: str | None = None) -> str:
        """Return the message for the ledger of a history or a view. An answer to the user completes a task."""
        driver, cold = self._driver, Cold(self._driver, self._owner)
        request, given, *_ = driver.archive.unfold(open_request(messages, format), self._owner.scope)
        # The ledger has limits of its own, so the compactor need not have a budget.
        terms = terms_for(replace(driver.config, budget=1, window=None), request, driver.count, given.original)
        history = given.history
        done = any(history.messages[step.start].role == "assistant" and not step.pairs for step in history.steps[-1:])
        return self._send(_ledger.state_of(Draft(history, (), terms), cold), done, cold, _ledger.VERBATIM)

    def checkpoint(self) -> str:
        """Return the state as of the last message, for a receiver that is new or out of sync. No other needs it."""
        if not self._sent.number:
            raise InvalidInput(f"nothing has been sent in the handoff {self._sent.name!r}, in this store and scope")
        return encode(self._sent.message())

    def _send(self, state: Mapping[str, Any], done: bool, cold: Cold, verbatim: Collection[str] = ()) -> str:
        try:
            given: Json = json.loads(encode(plain(state)))
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"state: {error}") from None
        hot = self._driver.count(encode(list(changes(self._settled, given))))
        opening, delta = self._sent.run != self._run, None
        if opening or done or hot > self._threshold:
            shown = {name: value if name in verbatim else cold.warm(value) for name, value in given.items()}
        else:
            shown = applied(self._sent.state, delta := list(changes(self._given, given)))
        sent = Copy(self._sent.name, self._run, 1 if opening else self._sent.number + 1, shown)
        message = encode(sent.message(delta))
        self._driver.store.put(self._owner, cold.originals, {f"h{sent.run}-{sent.number}": {"message": message}})
        # Only now, so that a store that fails leaves no gap.
        self._sent, self._given, self._settled = sent, given, given if delta is None else self._settled
        return message
