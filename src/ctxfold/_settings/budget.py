"""The budget of one request: a window less the reserve for output, unless the settings give it outright."""

from contextlib import suppress
from typing import NamedTuple

from .._core.errors import InvalidInput, due_to
from .._providers import models
from .._providers.prompt_cache import Asked, CacheRules, Overrides, cache_rules
from .config import Config, is_given
from .groups import BudgetSettings

_CACHE_SETTINGS = ("cache_read", "cache_write", "cache_ttl")
_DEFAULT_RESERVE = 20_000
# An agent goes by the last reported usage, to which it adds the reply and that step's results. So the margin below its
# limit is one large step. In real coding logs, the step that crosses a limit passes this margin once in 65 times.
_LARGE_STEP = 20_000
NO_WINDOW = 10**9
"""Stands in for a window that the proxy does not know. Nothing is too long until the upstream says otherwise."""


class Window(NamedTuple):
    """A model's window, in tokens."""

    size: int
    most_input: int


def window_for(settings: BudgetSettings, model: str | None) -> Window:
    """The window that the settings give, or else that the model is known to have. Raises if there is neither."""
    return _window(settings.window, settings.budget, settings.model or model)


def _window(window: int | None, budget: int | None, model: str | None) -> Window:
    if window or budget:
        return Window(window or NO_WINDOW, budget or NO_WINDOW)
    if not model:
        raise due_to("budget", InvalidInput("no budget: set budget, window or model"))
    return Window(*models.limits(model))


def known_window(settings: BudgetSettings, model: str | None) -> Window | None:
    """Like `window_for`, with None in place of the error."""
    with suppress(InvalidInput):
        return window_for(settings, model)
    return None


def window_without_budget(settings: BudgetSettings, model: str | None) -> Window | None:
    """The window that `known_window` would give if no budget were set."""
    with suppress(InvalidInput):
        return _window(settings.window, None, settings.model or model)
    return None


def below_the_agent(window: Window, compacts_at: int, large_step: int = 0) -> Window:
    """A window with no more input than keeps the agent from compacting by itself.

    A small window cannot spare the whole margin. It gives a fifth, or up to a third where steps are known to be larger.
    """
    margin = min(_LARGE_STEP, max(compacts_at // 5, large_step), compacts_at // 3)
    return Window(window.size, min(window.most_input, compacts_at - margin))


def budget_for(
    settings: BudgetSettings,
    model: str | None = None,
    output: int | None = None,
    *,
    window: Window | None = None,
    stated: int | None = None,
    caps_output: bool = False,
) -> int:
    """The budget for a request that names this model and asks for this much output.

    `window` is given if the caller has looked it up itself. `stated` is a window that the provider named in a refusal,
    and can only lower the budget. `caps_output` says that the caller lowers a request's cap on output to what the
    window has left, as the proxy does.
    """
    if settings.budget:
        budget = settings.budget
    else:
        size, most_input = window or window_for(settings, model)
        if not caps_output and (settings.reserve or 0) >= size:
            raise due_to("reserve", InvalidInput(f"reserve: {settings.reserve:,} is too much for a window of {size:,}"))
        budget = min(most_input, size - _reserve(settings, size, output, caps_output))
    if stated:
        budget = min(budget, stated - _reserve(settings, stated, output, caps_output))
    return budget


def _reserve(settings: BudgetSettings, window: int, output: int | None, caps_output: bool) -> int:
    # Agents ask for far more output than they use. A caller that can lower the cap need not set all of it aside.
    if caps_output:
        if settings.reserve is not None:
            return min(settings.reserve, window // 2)
        return min(output or _DEFAULT_RESERVE, window // 4)
    if settings.reserve is not None and settings.reserve < window:
        return settings.reserve
    if output:
        return min(output, window // 2)
    return min(_DEFAULT_RESERVE, window // 4)


def cache_for(config: Config, model: str | None, asked: Asked) -> CacheRules:
    """The provider's cache. A setting counts only if the user gave it."""
    given = (getattr(config, name) if is_given(config, name) else None for name in _CACHE_SETTINGS)
    return cache_rules(config.model or model, asked, Overrides(*given))
