"""The clear layer, which turns old results and media into stubs."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from ..._core import markers
from ..._core.data import readable, well_formed
from ..._core.edits import Replace
from ..._core.history import Spot, Step
from ..._core.report import pluralize
from ..._meaning.actions import Action
from ..._settings.groups import LayerSettings
from ..._text.relevance import matching
from .. import tuning
from ..budget import Budget
from ..facts import Facts
from ..stand_ins import stub
from ..tail import Tail
from ..view import DraftView
from . import Phase, Proposal, nothing


class _Rank(IntEnum):
    """The order in which results go. A result that the plan or the topic is about moves back `_WANTED` places."""

    SPENT = 0
    """A duplicate, or a read that a later one has superseded."""
    OUTPUT = 1
    RECORD = 2
    FAILURE = 3


_WANTED = 3


class _Clearable(NamedTuple):
    rank: int
    spot: Spot
    action: Action | None = None


class Clear:
    """With `spares_records`, file contents, records and failures are left for a checkpoint to keep the best of."""

    name = "clear"
    phases = (Phase.OWN_CONDITION, Phase.COMPACTION)

    def __init__(self, settings: LayerSettings, tail: Tail, spares_records: bool) -> None:
        self._settings, self._tail, self._spares_records = settings, tail, spares_records

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        if budget.compacting:
            return self._down_to_target(view, budget, facts)
        if self._settings.clear_trigger is None or facts.occasion.forced:
            return nothing("no compaction is due")
        return self._above_own_trigger(budget.of_room(self._settings.clear_trigger), view, budget, facts)

    def _down_to_target(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        """Stub what lies before the tail, least missed first."""
        candidates = self._before_tail(view, budget, facts) if view.used > budget.target else []
        if candidates is None:
            return nothing("clearing could not spare a fold")
        edits = self._stubs(_least_missed_first(candidates, view, facts), view, budget, facts)
        if not edits:
            return nothing("nothing needs clearing before the tail")
        return _cleared(edits)

    def _before_tail(self, view: DraftView, budget: Budget, facts: Facts) -> list[_Clearable] | None:
        """The candidates, or None as soon as a fold is certain, which would discard their stubs."""
        end = self._tail.start(view, budget, facts)
        # A snip in between may still spare the fold, but not when this much is left.
        most = budget.target if self._settings.layers[-2:] == ("clear", "fold") else budget.room
        candidates, cleared = [], 0
        checkpoint, tail = view.used - view.used_from(view.start), view.used_from(end)
        for candidate in _candidates(view, budget, facts, end):
            candidates.append(candidate)
            if candidate.rank <= _Rank.OUTPUT:
                cleared += view.size_of(candidate.spot).tokens
            if self._spares_records and checkpoint + view.used_from(candidate.spot.at) - tail - cleared > most:
                return None
        return candidates

    def _stubs(self, candidates: list[_Clearable], view: DraftView, budget: Budget, facts: Facts) -> list[Replace]:
        excess, stubs = view.used - budget.target, []
        for rank, spot, action in candidates:
            if excess > 0 and self._spares_records and rank > _Rank.OUTPUT:
                break
            # No fold will follow now, and a compaction should leave no old state of a page behind.
            if excess <= 0 and not (action and action.is_snapshot and action in facts.outdated):
                continue
            if edit := _worthwhile_stub(view, facts, spot, action):
                stubs.append(edit)
                excess -= _freed(view, spot, edit)
        return stubs

    def _above_own_trigger(self, trigger: int, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        """Stub the chosen kinds, from the oldest on. When the cache has expired, that is free at any size."""
        if view.used <= trigger and not facts.occasion.cache_expired:
            return nothing("under its own trigger")
        least = tuning.WORTH_A_BREAK * trigger
        too_little = nothing("too little to clear for a break of the cache")
        # A plan can only lengthen the tail, and most requests have too little before even the shortest.
        end = self._tail.start_for(self._tail.size(budget), view, budget, facts)
        steps = [step for step in view.steps if step.end <= end and not self._is_cleared(step, view)]
        if sum(view.used_from(step.start) - view.used_from(step.end) for step in steps) < least:
            return too_little
        end, target = self._tail.start(view, budget, facts), budget.of_room(self._settings.clear_target)
        edits, freed = [], 0
        for action in (action for step in steps if step.end <= end for action in facts.of(step).actions):
            if view.used - freed <= target:
                break
            call, result = action.pair
            if result and self._takes_result(action) and _may_clear(result, view, facts):
                spot, edit = result, stub(view, facts, result, action)
            elif self._takes_arguments(action) and _may_clear(call, view, facts):
                spot, edit = call, _without_arguments(view, facts, action)
            else:
                continue
            if (gain := _freed(view, spot, edit)) > 0:
                edits.append(edit)
                freed += gain
        return too_little if freed < least else _cleared(edits)

    def _is_cleared(self, step: Step, view: DraftView) -> bool:
        """Whether a step has nothing left to clear. Most old steps have not, and each request passes them all."""
        if self._settings.clear_arguments or not step.pairs:
            return False
        for _, result in step.pairs:
            edit = result and view.measured.of_parts.get((result.at, result.slot))
            if not isinstance(edit, Replace) or edit.keeps_media:
                return False
        return True

    def _takes_result(self, action: Action) -> bool:
        if action.binds:
            return False
        if action.failed:
            return "failure" in self._settings.clear_kinds
        return action.broad_kind in self._settings.clear_kinds

    def _takes_arguments(self, action: Action) -> bool:
        is_native_call = action.pair.call.slot >= 0
        return self._settings.clear_arguments and action.kind == "write" and bool(action.path) and is_native_call


def _cleared(edits: list[Replace]) -> Proposal:
    return Proposal(edits, f"cleared {pluralize(len(edits), 'old result')}")


def _worthwhile_stub(view: DraftView, facts: Facts, spot: Spot, action: Action | None) -> Replace | None:
    """The stub for a part that may be cleared, if the stub is smaller."""
    if not _may_clear(spot, view, facts):
        return None
    edit = stub(view, facts, spot, action)
    return edit if _freed(view, spot, edit) > 0 else None


def _freed(view: DraftView, spot: Spot, edit: Replace) -> int:
    return view.size_of(spot).tokens - view.count(edit.text)


def _may_clear(spot: Spot, view: DraftView, facts: Facts) -> bool:
    """Whether a part may be cleared, and is worth it."""
    edit = view.edit_of(spot)
    if spot.part.rigid or (isinstance(edit, Replace) and not edit.keeps_media):
        return False
    if view.size_of(spot).tokens <= tuning.SMALLEST_EXCERPT or facts.protected(spot.at):
        return False
    return not any(block.source == "loaded" for block in facts.standing_in(spot))


def _without_arguments(view: DraftView, facts: Facts, action: Action) -> Replace:
    """The edit that leaves a write its path and its other short arguments."""
    call = action.pair.call
    ref = view.history.messages[call.at].ref(call.slot)
    note = f"{markers.mark('cleared', ref, call.part.id)} Long arguments removed. {facts.recall.for_ref(ref)}"
    arguments = {"note": note.rstrip()}
    for key, value in action.arguments.items():
        if key != "note" and len(readable(value)) <= tuning.SHORT_TEXT:
            arguments[key] = value
    return Replace(at=call.at, slot=call.slot, text=well_formed(readable(arguments)))


def _candidates(view: DraftView, budget: Budget, facts: Facts, end: int) -> Iterator[_Clearable]:
    """The results and media before `end`, the newest first."""
    # Going backwards, these sets hold what later results show in full.
    later_texts: set[str] = set()
    later_reads: set[tuple[str, str]] = set()
    for step in reversed(view.steps):
        found = [_Clearable(_Rank.OUTPUT, spot) for spot in (*_unused_media(view, budget, facts, step), *step.orphans)]
        for action in reversed(facts.of(step).actions):
            spot = action.pair.result
            if spot is None or action.binds:
                continue
            is_duplicate = spot.part.text in later_texts and not spot.part.images
            is_superseded = action.kind == "read" and later_reads & {(action.path, ""), (action.path, action.range)}
            if is_duplicate or is_superseded:
                found.append(_Clearable(_Rank.SPENT, spot, action))
            else:
                found.append(_Clearable(_rank(action, spot), spot, action))
            if not view.edit_of(spot) and not _may_be_notice(action):
                later_texts.add(spot.part.text)
                if not action.failed and (action.kind == "read" or action.content is not None):
                    later_reads.add((action.path, action.range))
        if step.start < end:
            yield from sorted(found, key=lambda candidate: candidate.spot.place, reverse=True)


def _least_missed_first(candidates: list[_Clearable], view: DraftView, facts: Facts) -> list[_Clearable]:
    wanted = _wanted(view, facts) if candidates else set()
    ranked = (
        one._replace(rank=one.rank + _WANTED) if one.rank != _Rank.SPENT and one.spot.place in wanted else one
        for one in candidates
    )
    return sorted(ranked, key=lambda one: (one.rank, one.spot.place))


def _unused_media(view: DraftView, budget: Budget, facts: Facts, step: Step) -> Iterator[Spot]:
    """A step's media, apart from those of the open turns that are small enough to stay."""
    for spot in view.spots(step.start, step.end):
        if spot.part.kind != "media":
            continue
        if spot not in facts.open_media or view.size_of(spot).tokens > tuning.FAIR_SHARE * budget.room:
            yield spot


def _may_be_notice(action: Action) -> bool:
    """Whether a read may only say that the earlier one still holds, which must then stay."""
    return action.kind == "read" and (action.says_unchanged or "\n" not in action.raw_output)


def _rank(action: Action, result: Spot) -> _Rank:
    if action.failed:
        return _Rank.FAILURE
    if action.broad_kind in ("read", "other") and not result.part.images:
        return _Rank.RECORD
    return _Rank.OUTPUT


def _wanted(view: DraftView, facts: Facts) -> set[tuple[int, int]]:
    """The places of the results that the topic or the plan's next items are about."""
    if not facts.queries:
        return set()
    pairs = [(call, result) for step in view.steps for call, result in step.pairs if result]
    texts = [f"{call.part.text[:200]}\n{result.part.text}" for call, result in pairs]
    return {pairs[number][1].place for number in matching(facts.queries, texts)}
