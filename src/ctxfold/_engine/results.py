"""What `plan` returns: the plan, a request for something that takes I/O, or the reason why nothing can fit."""

from typing import NamedTuple

from msgspec import Struct

from .._core.edits import Edits
from .._core.report import LayerReport
from .budget import Budget
from .gate import Verdict
from .view import DraftView


class Result(Struct, frozen=True, kw_only=True):
    """What every result says."""

    verdict: Verdict
    """What the gates decided. A verdict that is due means that a compaction has started."""
    tokens_before: int
    """The size that the view would have without a compaction."""


class SummaryTask(NamedTuple):
    """A summary of the first `end` messages, within `limit` tokens."""

    view: DraftView
    budget: Budget
    topic: str
    end: int
    limit: int
    cached_edits: Edits
    """The edits of the view that the provider has in its cache."""


class NeedSummary(Result, frozen=True, kw_only=True):
    """Plan again with `Terms.summary` set, to an empty summary if none can be had."""

    task: SummaryTask


class NeedFiles(Result, frozen=True, kw_only=True):
    """Plan again with these paths in `Terms.files`."""

    paths: list[str]


class NeedPassages(Struct, frozen=True, kw_only=True):
    """Plan again with the answer as `found`. This request comes before the gates are checked, and has no verdict."""

    words: str
    """The words of the new turn."""
    texts: list[str]
    """The passages whose closeness in meaning is wanted."""


class Unfit(Result, frozen=True, kw_only=True):
    """What may not be touched is larger than the budget."""

    explanation: str


class Plan(Result, frozen=True, kw_only=True):
    """The view to send."""

    view: DraftView
    budget: Budget
    outcome: Verdict
    """The verdict as it turned out. A compaction that could remove nothing counts as held."""
    edited: bool = False
    """Whether there are new edits to store."""
    layers: tuple[LayerReport, ...] = ()
    summary_ahead: SummaryTask | None = None
    """A summary that a fold will soon need, which can be written in the background."""
