"""What to send after a provider has refused a view. It sends nothing itself, so every way in can share it."""

import time
from contextlib import suppress
from functools import partial
from typing import Any

from .._core.errors import CannotFit
from .._core.owner import Owner
from .._core.report import View
from .._formats.usage import Reported
from .._providers.overflow import ErrorClass, classify_error
from . import telemetry
from .archive.unfolding import Unfolded
from .ask import Ask
from .limits import Kind, Learnt
from .preparation import Preparer

# Of the size just refused. The last is a hard clip, for when three retries were not enough.
_SHRINK = (0.9, 0.7, 0.6, 0.5)
_SHRINK_BYTES = 0.7


class Attempts:
    """The views to try for one request, each smaller than the last."""

    def __init__(self, preparer: Preparer, unfolded: Unfolded, owner: Owner, ask: Ask) -> None:
        self._preparer, self._prepare, self._ask = preparer, partial(preparer.prepare, unfolded, owner), ask
        self._deadline = time.monotonic() + preparer.config.timeout
        # Limits that were found by trial. If the request gets through, they hold for the conversation.
        self._tried_budget: int | None = None
        self._tried_bytes: int | None = None
        self.prepared = self._prepare(ask)
        self.retries = 0

    @property
    def view(self) -> View:
        """The view last made."""
        return self.prepared.view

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
        return classify_error(status, body, patterns=self._preparer.config.overflow_patterns)

    def retry(self, error: ErrorClass) -> bool:
        """Move `view` on after a refusal. False means that nothing here can help, and the refusal stands."""
        telemetry.refused(self.view.report, error, self.retries)
        if self.retries >= len(_SHRINK) or time.monotonic() > self._deadline:
            return False
        ask = self._after(error)
        if ask is None:
            return False
        try:
            prepared = self._prepare(ask)
        except CannotFit:
            if error.limit:
                raise
            return False  # The size that would not fit was only our guess.
        if prepared.view.request == self.view.request:
            return False
        self.prepared, self._ask, self.retries = prepared, ask, self.retries + 1
        return True

    def learn(self, error: ErrorClass) -> bool:
        """Take in the figures of an overflow. Returns whether its count of the view was plausible."""
        if error.limit:
            self._note("window", error.limit)
        if error.used is None:
            return False
        return self._observe(Reported(error.used, is_one_reading=True))

    def succeeded(self, reported: Reported | None) -> None:
        """Learn from the request that got through."""
        learnt, tokens = self.learnt, self.view.report.tokens_after
        if learnt.window and tokens > learnt.window:
            self._note("window", None)
        if self._tried_budget or (learnt.budget and tokens > learnt.budget):
            self._note("budget", self._tried_budget)
        if self._tried_bytes or (learnt.max_bytes and self.prepared.receipt.bytes > learnt.max_bytes):
            self._note("max_bytes", self._tried_bytes)
        if reported is not None:
            is_plausible = self._observe(reported)
            telemetry.observed(self.view.report, reported.tokens, is_plausible)

    def failed(self, error: ErrorClass) -> None:
        """Learn from an error in the middle of a stream. After an overflow, the caller's own retry gets less."""
        with suppress(CannotFit):  # That retry will be told so.
            if self.retry(error):
                self.succeeded(None)

    @property
    def learnt(self) -> Learnt:
        """The limits that refusals have taught for this request."""
        return self._preparer.limits.of(self.prepared.receipt.owner, self.prepared.receipt.model, self._ask)

    def _note(self, kind: Kind, value: int | None) -> None:
        self._preparer.limits.note(self.prepared.receipt.owner, self.prepared.receipt.model, self._ask, kind, value)

    def _observe(self, reported: Reported) -> bool:
        receipt = self.prepared.receipt
        return self._preparer.live.of(receipt.owner).observe(receipt, reported)

    def _after(self, error: ErrorClass) -> Ask | None:
        ask = self._ask._replace(topic=None, commands=False, off_limits=None, stated=error.limit or self._ask.stated)
        if error.kind == "thinking":
            if ask.refused_thinking:
                return None
            return ask._replace(refused_thinking=True)
        if error.kind == "bytes":
            self._tried_bytes = max(1, int(_SHRINK_BYTES * self.prepared.receipt.bytes))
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
