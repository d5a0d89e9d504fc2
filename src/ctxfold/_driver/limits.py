"""Limits that providers' refusals have taught. They are held in memory, and only ever tighten the settings."""

from collections.abc import Hashable
from copy import copy
from functools import lru_cache

from .._core.config import Config, budget
from .._formats.request import Request
from .._stores.base import Owner
from .cache import Cache


class Limits:
    """A stated window holds for a model throughout a scope. A limit found by trial holds for one conversation."""

    def __init__(self) -> None:
        self._learnt: Cache[int] = Cache(10_000)

    def learn_window(self, owner: Owner, model: str | None, window: int) -> None:
        """Note a window that the provider has stated."""
        self._learnt.put((owner.scope, model), window)

    def learn(self, owner: Owner, model: str | None, setting: str, value: int) -> None:
        """Note a `budget` or `max_bytes` with which a request got through."""
        self._learnt.put((owner, model, setting), value)

    def window(self, scope: str, model: str | None) -> int | None:
        """The window that the provider has stated, if it has."""
        return self._learnt.get((scope, model))

    def applied(self, config: Config, owner: Owner, request: Request) -> Config:
        """The settings within what has been learnt."""
        keys: list[Hashable] = [(owner, request.model, "budget"), (owner, request.model, "max_bytes")]
        window, (tokens, size) = self.window(owner.scope, request.model), map(self._learnt.get, keys)
        if not (window or tokens or size):
            return config
        budgets = [budget(config, request.model, request.output), *filter(None, [tokens])]
        if window:
            reserve = config.reserve if config.reserve is not None and config.reserve < window else None
            budgets.append(budget(_sized(window, reserve), output=request.output))
        return tightened(config, budget=min(budgets), max_bytes=min(size or config.max_bytes, config.max_bytes))


@lru_cache(maxsize=64)
def _sized(window: int, reserve: int | None) -> Config:
    return Config(window=window, reserve=reserve)


def tightened(config: Config, **settings: float | None) -> Config:
    """Settings for one request. The policy stays the compactor's, so its edits serve later requests too."""
    changed = copy(config)  # Checking every setting again would take longer than most requests do.
    vars(changed).update(settings)
    return changed
