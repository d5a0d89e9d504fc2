"""What a request cost, and what the agent would have paid for it without ctxfold.

The side that was sent is billed as the provider reported it. The other side is an estimate, by the cache's rules. By
itself the agent has none of ctxfold's tools, makes no look-ups, and sends its whole history until that reaches its
limit, where it compacts. Sizes are in the counter's units until a `Scale` turns them into the provider's.
"""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

from ..._core.data import dumps
from ..._core.edits import Drop, Edits, Fold, Omit, Replace
from ..._core.history import FIND_TOOLS, History, Pair, is_tool
from ..._core.report import Receipt, Report
from ..._meaning.calls import is_recall
from ..._providers.prices import Tokens
from ..._providers.prompt_cache import CacheRules
from ..prepared import Prepared

# What an agent is taken to keep when it compacts, as a share of its limit. In real logs the median is a little more.
_KEPT_SHARE = 0.05
_SUMMARY = 4000  # The most of that which its model has to write.
_SAMPLE = 200  # Characters from the middle of a result, by which it is known again.
_BYTES_A_TOKEN = 4


class Input(NamedTuple):
    """The input of one call to a model."""

    tokens: int
    cached: int
    """How many of the tokens are in the cache, unless that has expired."""
    output: int = 0
    """The output that only this side has, in the provider's tokens."""


class Scale(NamedTuple):
    """Turns our counts into the provider's, starting from one view that both have counted."""

    counted: int
    reported: float
    slope: float
    """The provider's tokens for each of ours that the history gains."""

    def tokens(self, counted: int) -> int:
        """What the provider would report for a prompt of this count."""
        return max(0, round(self.reported + self.slope * (counted - self.counted)))

    def in_our_units(self, tokens: float) -> float:
        """The way back from `tokens`."""
        return self.counted + (tokens - self.reported) / self.slope


class DroppedSoFar(NamedTuple):
    """How much of its history the agent by itself would have been rid of after some request."""

    number: int
    history_size: int
    tokens: int


class Outline(NamedTuple):
    """All that the figures need of a request. It holds no text, so it can wait for a long reply."""

    report: Report
    receipt: Receipt
    cache: CacheRules
    sent: Input
    extends: bool
    """Whether the view goes on from the one before, so that a lost cache is not ctxfold's doing."""
    sizes: Sequence[int]
    """The history's size at each request so far, or nothing if the history went up as the agent had it."""
    own_tools: int
    """The size of the definitions of ctxfold's tools."""
    look_up: int
    """If the newest step only got back what the view lacked, the size of the reply that asked for it."""

    @classmethod
    def of(cls, prepared: Prepared) -> "Outline":
        view, receipt, history, edits, cache = prepared
        asked_at = _earlier_requests(history)
        before, look_up = max(asked_at, default=0), _look_up(history, edits)
        extends = bool(before) and not any(edit.at < before < edit.since for edit in edits)
        cached = receipt.fixed
        if extends:
            freed = sum(layer.tokens_freed for layer in view.report.layers)
            added = history.totals[-1].tokens - history.totals[before].tokens - freed
            cached = max(cached, receipt.counted - max(0, added))
        lengths = (*asked_at, len(history.messages)) if edits or look_up else ()
        sizes = [history.totals[length].tokens for length in lengths]
        sent = Input(receipt.counted, cached)
        return cls(view.report, receipt, cache, sent, extends, sizes, _own_tools(view.request), look_up)

    def by_itself(
        self,
        limit: float,
        look_ups: Container[tuple[int, int]],
        summary_is_cached: bool,
        settled: Sequence[DroppedSoFar],
    ) -> tuple[list[Input], Sequence[DroppedSoFar]]:
        """The calls that the agent would have made for this request. If it had to compact, one is for its summary.

        `look_ups` has the number and the size of each request that brought the result of one, and was not its own.
        `settled` is the second thing that the last call returned. The limit in our units moves with each report, so
        if earlier requests were judged afresh, a compaction could move among them and be charged never or twice.
        """
        if not self.sizes:
            return [Input(self.sent.tokens - self.own_tools, self.sent.cached - self.own_tools)], settled
        fixed = self.receipt.fixed - self.own_tools
        earlier = self.sizes[:-1]
        course = [one for one in settled if one.number < len(earlier) and earlier[one.number] == one.history_size]
        last = course[-1] if course else DroppedSoFar(-1, 0, 0)
        dropped, before = last.tokens, fixed + last.history_size - last.tokens
        calls: list[Input] = []
        for number, history_size in enumerate(self.sizes[last.number + 1 :], last.number + 1):
            size = fixed + history_size - dropped
            calls = [Input(size, before)]
            if (number, history_size) in look_ups:
                dropped, size, calls = dropped + size - before, before, []
            elif size > limit:
                kept = min(size, fixed + round(_KEPT_SHARE * limit))
                read = min(size, round(limit))
                cached = min(read, before) if summary_is_cached else 0
                calls = [Input(read, cached, min(_SUMMARY, (kept - fixed) // 2)), Input(kept, fixed)]
                dropped, size = dropped + size - kept, kept
            before = size
            course.append(DroppedSoFar(number, history_size, dropped))
        return calls, course[-2:]  # A retry, or another ending, goes on from the request before.


class Bills(NamedTuple):
    """The calls of each side."""

    ours: list[Tokens]
    theirs: list[Tokens]


def bills(
    outline: Outline,
    by_itself: Sequence[Input],
    scale: Scale,
    billed: Tokens | None,
    idle: float | None,
    shadow: bool,
    outlasts_edits: bool,
) -> Bills:
    """Both sides of a request. `billed` is the provider's report, which with `shadow` is of the agent's side.

    With `outlasts_edits`, the last compaction still read some of the cache, so reading nothing is not our doing.
    """
    cache = outline.cache.corrected(billed, idle or 0) if billed else outline.cache
    measured = by_itself[-1] if shadow and by_itself else outline.sent
    is_warm = idle is not None and cache.is_warm(idle)
    most_read, missed = math.inf if is_warm else 0, 0
    if billed and (outline.extends or shadow):
        # Whatever the provider missed of an unchanged prefix, it would have missed of the other side's too.
        missed = scale.tokens(measured.cached) - billed.read
        is_lost = missed > scale.slope * max(0, measured.cached - outline.receipt.fixed) / 2
        most_read, missed = (billed.read, 0) if is_lost else (math.inf, missed)
    elif billed and not billed.read and outlasts_edits:
        most_read = 0
    elif billed and billed.read and not is_warm:
        most_read = billed.read if cache.is_cold(idle or 0) else math.inf

    def estimated(call: Input) -> Tokens:
        read = int(min(most_read, scale.tokens(call.cached) - missed)) if call.cached else 0
        return cache.billed(scale.tokens(call.tokens), read, call.output)

    ours, theirs = estimated(outline.sent), list(map(estimated, by_itself))
    if billed:
        real = billed._replace(output=0)
        if by_itself == [outline.sent]:
            ours, theirs = real, [real]
        elif shadow:
            theirs = [real]
        else:
            ours = real
    return Bills([ours._replace(output=round(scale.slope * outline.look_up))], theirs)


def _earlier_requests(history: History) -> list[int]:
    """How long the history was each time that the model was asked for a reply."""
    return [step.start for step in history.steps if step.start and history.messages[step.start].role == "assistant"]


def _own_tools(request: object) -> int:
    """The agents put the name of a tool's server into the tool's."""
    tools = request.get("tools") if isinstance(request, dict) else None
    functions = (tool.get("function", tool) for tool in tools or () if isinstance(tool, dict))
    named = {str(tool.get("name")): tool for tool in functions if isinstance(tool, dict)}
    pair = {"recall", "search_history"}
    unprefixed = pair if pair <= named.keys() else ()
    ours = [tool for name, tool in named.items() if "ctxfold" in name or name in unprefixed]
    return len(dumps(ours)) // _BYTES_A_TOKEN


def _look_up(history: History, edits: Edits) -> int:
    step = history.steps[-1] if history.steps else None
    if not step or not step.pairs:
        return 0
    asks = (pair for pair in step.pairs if not is_tool(pair.call.part.name, FIND_TOOLS))
    if not all(is_recall(pair.call.part) or _is_read_again(pair, history, edits) for pair in asks):
        return 0
    return sum(message.size.tokens for message in history.messages[step.start :] if message.role == "assistant")


def _is_read_again(pair: Pair, history: History, edits: Edits) -> bool:
    """Whether a result repeats an earlier one, which had left the view when the call was made."""
    text = pair.result.part.text if pair.result and edits else ""
    if len(text) < _SAMPLE:
        return False
    sample = text[(len(text) - _SAMPLE) // 2 :][:_SAMPLE]
    for at in reversed(range(pair.call.at)):
        for slot, part in enumerate(history.messages[at].parts):
            if part.kind == "result" and sample in part.text:
                return _is_gone(at, slot, sample, tuple(edit for edit in edits if edit.since <= pair.call.at))
    return False


def _is_gone(at: int, slot: int, sample: str, edits: Edits) -> bool:
    for edit in edits:
        if isinstance(edit, Replace | Omit) and (edit.at, edit.slot) == (at, slot):
            return isinstance(edit, Omit) or sample not in edit.text
        if isinstance(edit, Fold | Drop) and edit.at <= at < edit.end and at not in edit.kept:
            return isinstance(edit, Drop) or not any(sample in text for _, text in edit.notes)
    return False
