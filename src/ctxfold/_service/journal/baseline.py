"""The input that a request is billed for with ctxfold, and what the agent would have been billed for by itself.

Both are estimates by one rule: what the request before had is read from the cache, and the rest is written to it. By
itself the agent sends its whole history until that reaches its limit, and then compacts. All this follows from the
history and its edits, so a restart or a new credential changes none of it. Sizes are in the counter's units.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..._core.edits import Edits
from ..._core.history import History

# What an agent is taken to keep when it compacts, as a share of its limit. In real logs the median is a little more,
# and writing the summary is not charged to it, so a saving errs low.
_KEPT_SHARE = 0.05


class Input(NamedTuple):
    """The input of one call to a model."""

    tokens: int
    cached: int
    """How many of the tokens are in the cache, unless that has expired."""


def sizes_asked_at(history: History) -> list[int]:
    """The size of a history at each request so far, this one included."""
    return [history.totals[length].tokens for length in (*_earlier_requests(history), len(history.messages))]


def by_itself(sizes: Sequence[int], fixed: int, limit: float) -> list[Input]:
    """The calls that the agent would have made for the last request. If it had to compact, one is for its summary."""
    dropped, before, calls = 0, fixed, []
    for history_size in sizes:
        size = fixed + history_size - dropped
        calls = [Input(size, before)]
        if size > limit:
            kept = min(size, fixed + round(_KEPT_SHARE * limit))
            read = min(size, round(limit))
            calls = [Input(read, min(read, before)), Input(kept, fixed)]
            dropped, size = dropped + size - kept, kept
        before = size
    return calls


def with_view(history: History, edits: Edits, fixed: int, view: int, freed: int) -> Input:
    """The call with the view. `freed` is what this request's own edits took out."""
    before = max(_earlier_requests(history), default=0)
    if not before or any(edit.at < before < edit.since for edit in edits):
        return Input(view, fixed)
    added = history.totals[-1].tokens - history.totals[before].tokens - freed
    return Input(view, max(fixed, view - max(0, added)))


def _earlier_requests(history: History) -> list[int]:
    """How long the history was each time that the model was asked for a reply."""
    return [step.start for step in history.steps if step.start and history.messages[step.start].role == "assistant"]
