"""How large a view may be, and the sizes at which a compaction starts and stops.

There are two units. `limit` and `tokens` are what the provider is expected to report. Everything that layers work with
(`room`, `trigger`, `target` and the amounts) is in the counter's own units, and leaves out what no layer may touch.
"""

from collections.abc import Mapping
from math import ceil

from msgspec import Struct
from msgspec.structs import replace

from .._core.cache import cached_property
from .._core.history import Size, total
from .._providers.prompt_cache import CacheRules
from .._settings.config import is_given
from .._settings.groups import TimingSettings
from . import tuning
from .terms import Calibration, Terms
from .view import DraftView


class Budget(Struct, frozen=True, kw_only=True, dict=True):
    """The limits of one request."""

    limit: int
    max_bytes: int
    max_images: int
    fixed_parts: Mapping[str, Size]
    """The system prompt and the tool definitions."""
    calibration: Calibration
    timing: TimingSettings
    cache: CacheRules
    adapts_aim: bool
    """Whether `cost_target` is left to us."""
    summary_price: float
    """What a summary costs for each token that it covers, in plain tokens."""
    ceiling: int | None = None
    """The use when the compaction started. This bounds the aims, so that an early compaction still shrinks the view."""
    aim: int | None = None
    """A target in place of the usual one, for a compaction that is not there to make room."""

    @classmethod
    def of(cls, terms: Terms) -> "Budget":
        """The budget before any compaction."""
        return cls(
            limit=terms.budget,
            max_bytes=terms.max_bytes,
            max_images=terms.max_images,
            fixed_parts=terms.fixed,
            calibration=terms.calibration,
            timing=terms.config,
            cache=terms.cache,
            adapts_aim=not is_given(terms.config, "cost_target"),
            summary_price=_summary_price(terms),
        )

    def for_compaction(self, view: DraftView, aim: int | None) -> "Budget":
        """The budget while a compaction of this view is under way."""
        if aim:
            return replace(self, ceiling=min(view.used, 2 * aim), aim=aim)
        return replace(self, ceiling=view.used)

    @property
    def compacting(self) -> bool:
        """Whether the gates have started a compaction."""
        return self.ceiling is not None

    # How a view measures up.

    @cached_property
    def fixed(self) -> Size:
        """The size of what no layer may touch."""
        return total(self.fixed_parts.values())

    def tokens(self, view: DraftView) -> int:
        """The whole view, as the provider is expected to count it."""
        scale, hidden, credit, length, measured_edits = self.calibration
        tokens = ceil((self.fixed.tokens + view.used) * scale) + hidden
        if credit and measured_edits == hash(tuple(edit for edit in view.edits if edit.at < length)):
            return tokens - credit
        return tokens

    def whole_size(self, view: DraftView) -> Size:
        """A view together with what no layer may touch. The limits on bytes and images apply to this."""
        return self.fixed.plus(view.size)

    def too_heavy(self, view: DraftView) -> bool:
        """Whether a view has too many bytes or images."""
        size = self.whole_size(view)
        return size.bytes > self.max_bytes or size.images > self.max_images

    def fits(self, view: DraftView) -> bool:
        """Whether a view is within every limit."""
        return self.tokens(view) <= self.limit and not self.too_heavy(view)

    # How large a view may be.

    @cached_property
    def room(self) -> int:
        """The most that the history may use."""
        return self._left_of(self.limit)

    def counted(self, tokens: float) -> int:
        """Some of the provider's tokens, in the counter's units."""
        return int(tokens / self.calibration.scale)

    def of_room(self, setting: float) -> int:
        """An amount, which is either tokens (an int) or a share of the room (a float)."""
        if isinstance(setting, float):
            return int(setting * self.room)
        return self.counted(setting)

    def of_ceiling(self, setting: float) -> int:
        """An amount as `of_room` gives it, except that a share is smaller in a compaction that has started early."""
        if isinstance(setting, float):
            return int(setting * self._within_ceiling(self.room))
        return self.counted(setting)

    @cached_property
    def trigger(self) -> int:
        """The use above which a compaction starts."""
        headroom = min(self.counted(self.timing.headroom), int(tuning.SIDE_SHARE * max(0, self.room)))
        if isinstance(self.timing.trigger, float):
            trigger = int(self.timing.trigger * self.room)
        else:
            trigger = self._left_of(self.timing.trigger)
        if trigger <= 0:  # The fixed part alone exceeds the trigger, so every request would compact.
            return self.room - headroom
        return min(trigger, self.room - headroom)

    @property
    def trigger_tokens(self) -> int:
        """The trigger, as the size of the whole view."""
        return int(self.limit - (self.room - self.trigger) * self.calibration.scale)

    @cached_property
    def target(self) -> int:
        """The use that a compaction gets down to."""
        if self.aim:
            return self.aim
        top = self._within_ceiling(self.trigger)
        if isinstance(self.timing.target, float):
            return int(self.timing.target * top)
        target = self._left_of(self.timing.target)
        if 0 < target < top:
            return target
        return int(TimingSettings.target * top)

    def _left_of(self, tokens: float) -> int:
        """What the history may use of a view with this many tokens."""
        return self.counted(tokens - self.calibration.hidden) - self.fixed.tokens

    def _within_ceiling(self, size: int) -> int:
        if self.ceiling is None:
            return size
        return min(size, self.ceiling)


def _summary_price(terms: Terms) -> float:
    config = terms.config
    if not config.summarizer or config.timing != "cost":
        return 0
    return terms.cache.read if config.summary_on_prefix else 1
