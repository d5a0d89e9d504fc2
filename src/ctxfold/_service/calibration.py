"""Anchoring the count on what the provider reports."""

from typing import NamedTuple

from .._core.history import History
from .._core.owner import Owner
from .._core.report import Receipt
from .._engine.results import Plan
from .._engine.terms import Calibration
from .._formats.request import Request
from .._formats.usage import Reported, offers_hosted_tools

_STEEPEST = 1.7  # No tokenizer is this much dearer. What is reported beyond it is content that we were not shown.
_MOST_HIDDEN = 30_000
_MARGIN = 0.05  # Of what was added since a report. The estimate errs high on a whole view, but not on every step.
_DRIFT = 0.01  # A high report's scale is an average with no margin left in it, and newer text may be dearer.
_TRUNCATED = 0.5  # Some servers drop the front of a long prompt, and report what is left.


def receipt_for(owner: Owner, request: Request, plan: Plan) -> Receipt:
    """What a usage report on this view will be compared with."""
    view, fixed = plan.view, plan.budget.fixed
    has_hosted_tools = offers_hosted_tools(request.body or {}, request.fixed.get("tools"))
    return Receipt(
        owner=owner,
        model=request.model,
        link=view.history.chain[-1],
        length=view.length,
        edits=view.measured.edits_hash,
        fixed=fixed.tokens,
        counted=fixed.tokens + view.used,
        bytes=fixed.bytes + view.size.bytes,
        whole=fixed.tokens + view.history.totals[-1].tokens,
        has_unseen_prompt=request.format.has_unseen_prompt(request.body or {}),
        expected=plan.budget.tokens(view) if has_hosted_tools else None,
    )


def is_believable(receipt: Receipt, reported: Reported) -> bool:
    """Whether a report can be taken for the size of a view."""
    if receipt.expected and reported.tokens > receipt.expected and not reported.is_one_reading:
        return False
    if receipt.has_unseen_prompt and reported.tokens > receipt.counted:
        return True
    return _TRUNCATED * receipt.counted <= reported.tokens <= _STEEPEST * receipt.counted + _MOST_HIDDEN


class Anchor(NamedTuple):
    """A view, and the provider's count of it."""

    receipt: Receipt
    reported: int

    @property
    def is_low(self) -> bool:
        """Whether the provider counted less than we did."""
        return self.reported < self.receipt.counted

    def measures_start_of(self, history: History) -> bool:
        """Whether a history goes on from the one that was measured."""
        length = self.receipt.length
        return length < len(history.chain) and history.chain[length] == self.receipt.link

    def calibration(self, history: History, fixed: int) -> Calibration:
        """A high report raises every later count. A low one is believed only for the very prefix that it measured."""
        receipt, reported = self
        scale = steepness(receipt.counted, reported)
        if scale >= 1:
            drift = _DRIFT if len(history.messages) > receipt.length else 0
            return Calibration(scale * (1 + drift), hidden=max(0, round(reported - scale * receipt.counted)))
        if not self.measures_start_of(history) or fixed != receipt.fixed:
            return Calibration()
        added = history.totals[-1].tokens - history.totals[receipt.length].tokens
        credit = max(0, receipt.counted - reported - int(_MARGIN * added))
        return Calibration(credit=credit, length=receipt.length, edits=receipt.edits)


def steepness(counted: int, reported: int) -> float:
    """The provider's tokens for each of ours."""
    return min(reported / max(1, counted), _STEEPEST)
