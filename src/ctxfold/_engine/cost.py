"""Timing by cost.

Removable tokens pay rent on every request, at the price of a cache read. A compaction ends that, and costs one
rewrite of what is left. Nobody knows how many requests are to come, so it starts once the rent paid equals the cost of
the rewrite, which is never worse than twice what foresight would have paid.
"""

from .draft import Draft

_WORTHWHILE = 1.25  # Times the target. Even a free compaction takes something from the agent.


def pays(draft: Draft, last: int) -> tuple[str, int] | None:
    """Why a compaction would save money, and its target. The one before it ran when the history was `last` long."""
    config = draft.terms.config
    aim = int(config.cost_target / draft.terms.calibration.scale)
    if draft.used < _WORTHWHILE * aim or aim > draft.target:
        return None
    if draft.terms.cache_expired:
        return "the cache has expired, so a compaction is free", aim
    replies = (s.start for s in draft.steps if s.start >= last and draft.history.messages[s.start].role == "assistant")
    rent = config.cache_read * sum(max(0, draft.used - draft.used_from(at) - aim) for at in replies)
    if rent < (config.cache_write - config.cache_read) * aim:
        return None
    return "old steps have cost as much to keep as a compaction does", aim
