"""What to send after a provider has refused a view. It sends nothing itself, so every way in can share it."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._core.errors import CannotFit
from .._core.report import View
from .._formats.usage import Reported
from .._providers.overflow import ErrorClass, classify_error
from . import telemetry
from .ask import Ask
from .calibration import Measured
from .limits import Kind, Learnt
from .shared import Shared

# Of the size just refused. The last is a hard clip, for when three retries were not enough.
_SHRINK = (0.9, 0.7, 0.6, 0.5)
_SHRINK_BYTES = 0.7


class Attempts:
    """The views to try for one request, each smaller than the last."""

    def __init__(self, prepare: Callable[[Ask], View], ask: Ask, shared: Shared) -> None:
        self._prepare, self._ask, self._shared = prepare, ask, shared
        self._deadline = time.monotonic() + shared.config.timeout
        # Limits that were found by trial. If the request gets through, they hold for the conversation.
        self._tried_budget: int | None = None
        self._tried_bytes: int | None = None
        self.view = prepare(ask)
        self.retries = 0

    @property
    def off_limits(self) -> str | None:
        """Why the caller wanted the request sent as it came, until a refusal has ended that."""
        return self._ask.off_limits

    @property
    def outgoing(self) -> Any:
        """What to send now."""
        return self.view.request

    def classify(self, status: int | BaseException | None, body: object = None) -> ErrorClass:
        """Why the provider refused."""
        return classify_error(status, body, patterns=self._shared.config.overflow_patterns)

    def retry(self, error: ErrorClass) -> bool:
        """Move `view` on after a refusal. False means that nothing here can help, and the refusal stands."""
        telemetry.refused(self.view.report, error, self.retries)
        if self.retries >= len(_SHRINK) or time.monotonic() > self._deadline:
            return False
        ask = self._after(error)
        if ask is None:
            return False
        try:
            view = self._prepare(ask)
        except CannotFit:
            if error.limit:
                raise
            return False  # The size that would not fit was only our guess.
        if view.request == self.view.request:
            return False
        self.view, self._ask, self.retries = view, ask, self.retries + 1
        return True

    def learn(self, error: ErrorClass) -> bool:
        """Take in the figures of an overflow. Returns whether its count of the view was plausible."""
        if error.limit:
            self._note("window", error.limit)
        if error.used is None:
            return False
        return self._shared.states.observe(self._measured, Reported(error.used, is_one_reading=True))

    def succeeded(self, reported: Reported | None) -> None:
        """Learn from the request that got through."""
        learnt, tokens = self.learnt, self.view.report.tokens_after
        if learnt.window and tokens > learnt.window:
            self._note("window", None)
        if self._tried_budget or (learnt.budget and tokens > learnt.budget):
            self._note("budget", self._tried_budget)
        if self._tried_bytes or (learnt.max_bytes and self._measured.bytes > learnt.max_bytes):
            self._note("max_bytes", self._tried_bytes)
        if reported is not None:
            is_plausible = self._shared.states.observe(self._measured, reported)
            telemetry.observed(self.view.report, reported.tokens, is_plausible)

    def failed(self, error: ErrorClass) -> None:
        """Learn from an error in the middle of a stream. After an overflow, the caller's own retry gets less."""
        with suppress(CannotFit):  # That retry will be told so.
            if self.retry(error):
                self.succeeded(None)

    @property
    def learnt(self) -> Learnt:
        """The limits that refusals have taught for this request."""
        return self._shared.limits.of(self._measured.owner, self._measured.model, self._ask)

    def _note(self, kind: Kind, value: int | None) -> None:
        self._shared.limits.note(self._measured.owner, self._measured.model, self._ask, kind, value)

    @property
    def _measured(self) -> Measured:
        measured: Measured = self.view._measured
        return measured

    def _after(self, error: ErrorClass) -> Ask | None:
        ask = self._ask._replace(topic=None, commands=False, off_limits=None, stated=error.limit or self._ask.stated)
        if error.kind == "thinking":
            if ask.refused_thinking:
                return None
            return ask._replace(refused_thinking=True)
        if error.kind == "bytes":
            self._tried_bytes = max(1, int(_SHRINK_BYTES * self._measured.bytes))
            return ask._replace(max_bytes=self._tried_bytes)
        if not error.overflow:
            return None

        refused_size, is_anchored = self.view.report.tokens_after, self.learn(error)
        if is_anchored and error.used:
            refused_size = error.used
        budget = max(1, min(self.view.report.budget, int(_SHRINK[self.retries] * refused_size)))
        # Once the provider's own count is the anchor, a stated window is all that later requests need.
        if self.retries or not (is_anchored and error.limit):
            self._tried_budget = budget
        return ask._replace(budget=budget, last_try=self.retries == len(_SHRINK) - 1)
