"""The terms of a launch where the user has set nothing. Estimates for past sessions are made on the same terms."""

from .._settings.config import Config, configure, is_given
from .agent import Agent, rendered

_BY_SHELL = "In a shell, `ctxfold recall REF` shows a ref's text, and `ctxfold search WORDS` finds one."


def with_defaults(config: Config, agent: Agent) -> Config:
    """The user's settings, over those of `run`."""
    defaults = {"timing": "cost"}
    if not agent.takes_tools and not config.stub_paths:
        defaults["recall_hint"] = _BY_SHELL
    return configure(config, {name: value for name, value in defaults.items() if not is_given(config, name)})


def usually_compacts_at(agent: Agent, model: str | None, window: int | None) -> int:
    """The size at which an agent with no settings of its own compacts, or 0 if that is not known."""
    names = {"env": {}, "settings": {}, "flag": lambda *_: "", "model": model or "", "window": window, "betas": ""}
    return int(float(rendered(agent.compacts_at, names) or 0))
