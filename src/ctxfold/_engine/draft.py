"""A view in the making: a history, the edits so far, and the terms that it must meet.

There are two units. `tokens` is what the provider is expected to report. Everything that layers work with (`used`,
`room`, `target`, the sizes) is in the counter's own units, and leaves out what no layer may touch.
"""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

from .._core import markers
from .._core.config import Config
from .._core.counting import MESSAGE_TOKENS, Count, measure
from .._core.edits import Drop, Edit, Edits, Fold, Mend, Omit, Replace, combine
from .._core.history import History, Kind, Part, Size, Spot, Step, total
from .._core.ranker import DEFAULT, Ranker


class Proposal(NamedTuple):
    """What a layer wants done, and why, or why nothing."""

    edits: Sequence[Edit]
    reason: str


class Calibration(NamedTuple):
    """How the provider's count relates to the counter's."""

    scale: float = 1.0
    hidden: int = 0
    """Tokens that the provider reads and we are not shown."""
    credit: int = 0
    """By how much we overcount the first `length` messages, for as long as they have exactly these `edits`."""
    length: int = 0
    edits: int = 0


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What one request must meet, and what it asks for."""

    config: Config
    budget: int
    fixed: Mapping[str, Size]
    """The system prompt and the tool definitions."""
    count: Count
    calibration: Calibration = Calibration()
    ranker: Ranker = DEFAULT
    pinned: Callable[[int], bool] = lambda at: False
    drops_thinking: bool = True
    cache_expired: bool = False
    folder: str | None = None
    """Where the agent can read originals back."""
    recall_tool: Callable[[], str | None] = lambda: None
    """The name under which the agent has ctxfold's tool, if it has."""
    summary: tuple[str, int] | None = None
    """A model's summary, and how many messages it covers."""
    plan: tuple[str, ...] | None = None
    """The steps still to do, if the caller has said."""
    plan_advanced: bool = False
    """The step that was next on the request before is done."""
    refused_thinking: bool = False
    forced: bool = False
    focus: str = ""


@dataclass(frozen=True)
class Draft:
    """Immutable, so a layer can try edits out by applying them."""

    history: History
    edits: Edits
    terms: Terms
    due: bool = False
    """Whether a compaction has started."""
    ceiling: int | None = None
    """The use when the compaction started, which bounds its aims: one that starts early must still shrink it."""
    aim: int | None = None
    """A target of its own, for a compaction that is not there to make room."""

    def begin(self, aim: int | None = None) -> "Draft":
        """The draft with a compaction under way."""
        return replace(self, due=True, ceiling=min(self.used, 2 * aim) if aim else self.used, aim=aim)

    def apply(self, edits: Sequence[Edit], layer: str = "") -> "Draft":
        """The draft with more edits, and without the signed thinking that they make stale."""
        if not edits:
            return self
        if self.terms.drops_thinking:
            first = min(edit.end if isinstance(edit, Fold) else edit.at + 1 for edit in edits)
            stale = [spot for spot in self.spots(first) if spot.part.signed and not self.edit_of(spot)]
            edits = [*edits, *(Omit(at=at, slot=slot) for at, slot, _ in stale)]
        stamped = (replace(edit, since=len(self.history.messages), layer=layer, due=self.due) for edit in edits)
        return replace(self, edits=combine(self.edits, stamped))

    # What is in view.

    @cached_property
    def fold(self) -> Fold | None:
        """The edit that stands in for the oldest steps."""
        return next((edit for edit in self.edits if isinstance(edit, Fold)), None)

    @property
    def start(self) -> int:
        """The first message that is not folded."""
        return self.fold.end if self.fold else 0

    @property
    def outgrown(self) -> bool:
        """Whether the fold took the newest step too, and then a late result or the user came in place of a reply."""
        fold, messages = self.fold, self.history.messages
        return fold is not None and fold.through == fold.end < len(messages) and messages[fold.end].role != "assistant"

    @cached_property
    def reset(self) -> int | None:
        """The message before which the provider reads nothing, if it has compacted the view itself."""
        return self.history.reset if self.history.reset >= self.start else None

    @cached_property
    def steps(self) -> Sequence[Step]:
        """The steps that are in view."""
        steps = self.history.steps[bisect_left(self.history.steps, self.start, key=lambda step: step.start) :]
        return [step for step in steps if step.start not in self.dropped] if self.drops else steps

    @cached_property
    def drops(self) -> Sequence[Drop]:
        """The edits that stand for completed focuses."""
        return [edit for edit in self.edits if isinstance(edit, Drop)]

    @cached_property
    def dropped(self) -> frozenset[int]:
        """The messages that those leave out."""
        step_at = self.history.step_at
        return frozenset(
            at for drop in self.drops for at in range(drop.at, drop.end) if step_at(at).start not in drop.kept
        )

    def spots(self, start: int, end: int | None = None) -> Iterator[Spot]:
        """The parts in view of a range of messages that are not folded."""
        return (spot for spot in self.history.spots(start, end) if spot.at not in self.dropped)

    @property
    def summary(self) -> tuple[str, int]:
        """The newest summary, and how many messages it covers. One that a model fails to renew stays."""
        return self.terms.summary or ((self.fold.summary, self.fold.summarized) if self.fold else ("", 0))

    def edit_of(self, spot: Spot) -> Replace | Omit | None:
        """What has been done to a part."""
        return self._part_edits.get(spot[:2])

    def size_of(self, spot: Spot) -> Size:
        """A part's size in the view."""
        edit = self.edit_of(spot)
        if edit is None:
            return self.history.messages[spot.at].sizes[spot.slot]
        if isinstance(edit, Omit):
            return self._note_size(markers.NO_THINKING)
        part = spot.part if edit.keeps_media or spot.part.kind is Kind.CALL else Part(Kind.TEXT, ())
        return measure(replace(part, text=edit.text), self.terms.count)

    def protected(self, at: int) -> bool:
        """Whether the user wants this message kept word for word."""
        return self.terms.config.roles.get(self.history.messages[at].role) == "keep" or self.terms.pinned(at)

    def hint(self, ref: str) -> str:
        """Tells the agent how to get an original back, if it has a way."""
        path = self.terms.folder and f"Full text: {os.path.join(self.terms.folder, ref)}.txt"
        tool = (name := self.terms.recall_tool()) and f"Call {name} with this ref to see it."
        return self.terms.config.recall_hint or tool or path or ""

    # How large it is.

    @cached_property
    def size(self) -> Size:
        """The size of the view's history."""
        messages, totals = self.history.messages, self.history.totals
        sizes = [totals[-1].less(totals[self.start]), *self._changes.values()]
        if self.fold:
            sizes += [self._note_size(text) for _, text in self.fold.notes] + [
                messages[at].size for at in self.fold.kept
            ]
        return total(sizes) if self.reset is None else total(sizes)._replace(tokens=self.used_from(self.reset))

    @property
    def used(self) -> int:
        """The tokens of the view's history."""
        return self.size.tokens

    def used_from(self, start: int) -> int:
        """The tokens of the messages from `start` on, none of which may be folded."""
        changed = sum(change.tokens for at, change in self._changes.items() if at >= start)
        return self.history.totals[-1].tokens - self.history.totals[start].tokens + changed

    @cached_property
    def fixed(self) -> Size:
        """The size of what no layer may touch."""
        return total(list(self.terms.fixed.values()))

    @cached_property
    def tokens(self) -> int:
        """The whole view, as the provider is expected to count it."""
        scale, hidden, credit, length, edits = self.terms.calibration
        holds = credit and edits == hash(tuple(edit for edit in self.edits if edit.at < length))
        return ceil((self.fixed.tokens + self.used) * scale) + hidden - (credit if holds else 0)

    @property
    def heavy(self) -> bool:
        """Whether it has too many bytes or images."""
        config, size = self.terms.config, total([self.fixed, self.size])
        return size.bytes > config.max_bytes or size.images > config.max_images

    @property
    def fits(self) -> bool:
        """Promise 1."""
        return self.tokens <= self.terms.budget and not self.heavy

    # How large it may be.

    def within(self, tokens: float) -> int:
        """What the history may use of a view with this many tokens."""
        return int((tokens - self.terms.calibration.hidden) / self.terms.calibration.scale) - self.fixed.tokens

    @property
    def room(self) -> int:
        """The most that the history may use."""
        return self.within(self.terms.budget)

    def amount(self, setting: float) -> int:
        """A setting that is either tokens or a share of the room."""
        room = self.room if self.ceiling is None else min(self.room, self.ceiling)
        return int(setting * room if isinstance(setting, float) else setting / self.terms.calibration.scale)

    def of_room(self, setting: float) -> int:
        """The same, however early the compaction."""
        return int(setting * self.room) if isinstance(setting, float) else self.amount(setting)

    @property
    def user_share(self) -> int:
        """What the user's words may take of a checkpoint."""
        return self.of_room(self.terms.config.user_share)

    @property
    def trigger(self) -> int:
        """The use above which a compaction starts. One that the fixed part alone exceeds could only thrash."""
        setting = self.terms.config.trigger
        trigger = int(setting * self.room) if isinstance(setting, float) else self.within(setting)
        headroom = min(int(self.terms.config.headroom / self.terms.calibration.scale), max(0, self.room) // 5)
        return trigger if 0 < trigger < self.room - headroom else self.room - headroom

    @property
    def trigger_tokens(self) -> int:
        """The same, as the size of the whole view."""
        return int(self.terms.budget - (self.room - self.trigger) * self.terms.calibration.scale)

    @property
    def target(self) -> int:
        """The use that a compaction gets down to."""
        if self.aim:
            return self.aim
        setting = self.terms.config.target
        top = self.trigger if self.ceiling is None else min(self.trigger, self.ceiling)
        if isinstance(setting, float):
            return int(setting * top)
        return target if 0 < (target := self.within(setting)) < top else int(Config.target * top)

    @cached_property
    def _part_edits(self) -> Mapping[tuple[int, int], Replace | Omit]:
        return {(edit.at, edit.slot): edit for edit in self.edits if isinstance(edit, Replace | Omit)}

    @cached_property
    def _changes(self) -> Mapping[int, Size]:
        """By how much edits short of a fold have changed each message."""
        messages, changes = self.history.messages, dict[int, Size]()
        for at, slot in self._part_edits:
            new = self.size_of(Spot(at, slot, messages[at].parts[slot]))
            changes[at] = total([changes.get(at, Size()), new]).less(messages[at].sizes[slot])
        mended = {edit.at for edit in self.edits if isinstance(edit, Mend)}
        for step in (step for step in self.steps if step.start in mended) if mended else ():
            notes = [markers.no_result(call.part.id) for call, result in step.pairs if result is None]
            # An orphan is counted again with its label, since texts can come to more together than apart.
            texts = [(spot, getattr(self.edit_of(spot), "text", spot.part.text)) for spot in step.orphans]
            notes += [markers.orphaned(messages[at].ref(slot), text) for (at, slot, _), text in texts]
            twice = Size(sum(self.terms.count(text) for _, text in texts), sum(len(text) for _, text in texts))
            changes[step.start] = total([changes.get(step.start, Size()), *map(self._note_size, notes)]).less(twice)
        return changes | {at: Size().less(messages[at].size) for at in self.dropped}

    def _note_size(self, text: str) -> Size:
        size = measure(Part(Kind.TEXT, (), text), self.terms.count)
        return Size(size.tokens + MESSAGE_TOKENS, size.bytes + 160)
