"""What to send after a provider has refused a view. This module sends nothing, so every way in can share it."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .._core.errors import CannotFit
from .._core.owner import Owner
from .._formats.usage import Reported
from .._providers.overflow import ErrorClass, classify_error
from . import telemetry
from .archive.unfolding import Unfolded
from .ask import Ask
from .limits import Learnt, LimitKind
from .preparation import Preparer
from .prepared import Prepared

# Of the size just refused. The last is a hard clip, for when three retries were not enough.
_SHRINK = (0.9, 0.7, 0.6, 0.5)
_SHRINK_BYTES = 0.7


def may_cure(error: ErrorClass) -> bool:
    """Whether another view could get past a refusal."""
    return error.overflow or error.kind in ("thinking", "bytes")


class Attempts:
    """The views to try for one request, each smaller than the last.

    Between `release` and `reopen` this holds no text. It can then learn from a reply, but not make another view.
    """

    def __init__(self, preparer: Preparer, unfolded: Unfolded, owner: Owner, ask: Ask) -> None:
        self._preparer, self._unfolded, self._owner, self._ask = preparer, unfolded, owner, ask
        self._deadline = time.monotonic() + preparer.config.timeout
        # Limits that were found by trial. If the request gets through, they hold for the conversation.
        self._tried_budget: int | None = None
        self._tried_bytes: int | None = None
        self.retries = 0
        self._adopt(preparer.prepare(unfolded, owner, ask))

    def _adopt(self, prepared: Prepared) -> None:
        self._prepared: Prepared | None = prepared
        self.report, self._receipt = prepared.view.report, prepared.receipt

    def release(self) -> None:
        """Let go of the request and its view."""
        del self._unfolded
        self._prepared = None

    def reopen(self, unfolded: Unfolded) -> None:
        """Take the same request back, read again."""
        self._unfolded = unfolded

    def with_other_tools(self, unfolded: Unfolded) -> None:
        """Make the view again, for the same history with other tools. The report still says what was done."""
        self._unfolded = unfolded
        prepared = self._preparer.prepare(unfolded, self._owner, self._ask._replace(commands=False))
        report = replace(self.report, tokens_after=prepared.view.report.tokens_after)
        self._adopt(prepared._replace(view=replace(prepared.view, report=report)))

    @property
    def prepared(self) -> Prepared:
        """The view last made, unless it has been released."""
        assert self._prepared
        return self._prepared

    @property
    def off_limits(self) -> str | None:
        """Why the caller wanted the request sent as it came, until a refusal has ended that."""
        return self._ask.off_limits

    @property
    def outgoing(self) -> Any:
        """What to send now."""
        return self.prepared.view.request

    @property
    def size(self) -> tuple[int, int]:
        """The tokens and bytes of the view last made. Another view of the same size would fare no better."""
        return self._receipt.counted, self._receipt.bytes

    def classify(self, status: int | BaseException | None, body: object = None) -> ErrorClass:
        """Why the provider refused."""
        return classify_error(status, body, patterns=self._preparer.config.overflow_patterns)

    def retry(self, error: ErrorClass) -> bool:
        """Move `prepared` on after a refusal. False means that nothing here can help, and the refusal stands."""
        telemetry.refused(self.report, error, self.retries)
        if self.retries >= len(_SHRINK) or time.monotonic() > self._deadline or not may_cure(error):
            return False
        ask = self._after(error)
        if ask is None:
            return False
        try:
            prepared = self._preparer.prepare(self._unfolded, self._owner, ask)
        except CannotFit:
            if error.limit:
                raise
            return False  # The size that would not fit was only our guess.
        if (prepared.receipt.counted, prepared.receipt.bytes) == self.size:
            return False
        self._adopt(prepared)
        self._ask, self.retries = ask, self.retries + 1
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
        learnt, tokens = self.learnt, self.report.tokens_after
        if learnt.window and tokens > learnt.window:
            self._note("window", None)
        if self._tried_budget or (learnt.budget and tokens > learnt.budget):
            self._note("budget", self._tried_budget)
        if self._tried_bytes or (learnt.max_bytes and self._receipt.bytes > learnt.max_bytes):
            self._note("max_bytes", self._tried_bytes)
        if reported is not None:
            is_plausible = self._observe(reported)
            telemetry.observed(self.report, reported.tokens, is_plausible)

    @property
    def remembers(self) -> bool:
        """Whether the reply's answer is wanted for `remember`."""
        return self._preparer.crosses_conversations(self._owner) and not self.off_limits

    def remember(self, answer: str) -> None:
        """Store the model's final answer for the scope's other conversations."""
        self._preparer.remember(self._unfolded, self._owner, answer)

    def failed(self, error: ErrorClass) -> None:
        """Learn from an error in the middle of a stream. After an overflow, the caller's own retry gets less."""
        with suppress(CannotFit):  # The caller's retry will be told so.
            if self.retry(error):
                self.succeeded(None)

    @property
    def learnt(self) -> Learnt:
        """The limits that refusals have taught for this request."""
        return self._preparer.limits.of(self._receipt.owner, self._receipt.model, self._ask)

    def _note(self, kind: LimitKind, value: int | None) -> None:
        self._preparer.limits.note(self._receipt.owner, self._receipt.model, self._ask, kind, value)

    def _observe(self, reported: Reported) -> bool:
        return self._preparer.live.of(self._receipt.owner).observe(self._receipt, reported)

    def _after(self, error: ErrorClass) -> Ask | None:
        ask = self._ask._replace(topic=None, commands=False, off_limits=None, stated=error.limit or self._ask.stated)
        if error.kind == "thinking":
            if ask.refused_thinking:
                return None
            return ask._replace(refused_thinking=True)
        if error.kind == "bytes":
            self._tried_bytes = max(1, int(_SHRINK_BYTES * self._receipt.bytes))
            return ask._replace(max_bytes=self._tried_bytes)

        refused_size, is_anchored = self.report.tokens_after, self.learn(error)
        if is_anchored and error.used:
            refused_size = error.used
        budget = max(1, min(self.report.budget, int(_SHRINK[self.retries] * refused_size)))
        # Once the provider's own count is the anchor, a stated window is all that later requests need.
        if self.retries or not (is_anchored and error.limit):
            self._tried_budget = budget
        return ask._replace(budget=budget, last_try=self.retries == len(_SHRINK) - 1)
