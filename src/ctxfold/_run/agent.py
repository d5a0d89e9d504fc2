"""An agent's `launch.toml`, and the settings that a launch has where the user has set nothing.

The file's values are Jinja templates, and `docs/development.md` lists their variables.
"""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import ChainableUndefined, Environment, Template

from .._meaning.agents import FOLDER
from .._settings.config import Config, configure, is_given

_ANY_OTHER = "common"
_JINJA = Environment(undefined=ChainableUndefined, trim_blocks=True, lstrip_blocks=True)

_BY_SHELL = "In a shell, `ctxfold recall REF` shows a ref's text, and `ctxfold search WORDS` finds one."


@dataclass(frozen=True, kw_only=True)
class SettingsSource:
    """A place that the agent takes settings from."""

    files: Sequence[str] = ()
    """The first of these files that exists is read. A relative path is a project's file."""
    upwards: bool = False
    """Whether a project's file is also sought in each folder above."""
    replaced_flag: str = ""
    """A flag with a file or JSON. It is taken out of the user's arguments, since the launch has to give it too."""
    override_flags: Sequence[str] = ()
    """Flags with `key=value`. They are moved to before ours, since the agent reads only one group of them."""


@dataclass(frozen=True, kw_only=True)
class Agent:
    """How to point one agent at a proxy."""

    folder: Path
    """The agent's folder under `_agents`."""
    install: str = ""
    """The command that installs the agent."""
    sources: Sequence[SettingsSource] = ()
    """Where the agent takes its settings from, weakest first."""
    trusts_folder: str = "false"
    """An expression that says whether the agent obeys the present folder's files, which anyone may have written."""
    environment: str = "env"
    """An expression for the variables that the agent works with, once it has read its settings."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Expressions, whose values the later ones and all the templates below get under these names."""
    refusal: str = ""
    """Any reason not to start the agent: it would lose a policy, or its work would not pass the proxy."""
    losses: str = ""
    """What the agent cannot do behind a proxy, one on each line."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Variables to set. A variable whose template comes out empty is left as it was."""
    arguments: str = ""
    """Arguments that go before the user's, one on each line."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Files to write to the launch's folder, by name."""
    compacts_at: str = ""
    """The size at which the agent compacts by itself, for a request with a `model`, `window` and `betas`."""
    summary_is_cached: str = "true"
    """An expression that says whether the agent asks for its own summary in a request that the cache holds."""
    always_has_tools: bool = False
    """Whether every step offers tools, so that a request with none is on the side even if it opens the run."""
    takes_tools: bool = True
    """Whether the agent can be given ctxfold's tools. If not, the stubs say how to recall from its shell."""


def known_agents() -> list[str]:
    """The names of the programs that have a `launch.toml`."""
    return sorted(file.parent.name for file in FOLDER.glob("*/launch.toml") if file.parent.name != _ANY_OTHER)


def agent_for(name: str) -> Agent:
    """The agent whose program has this name, or what is done for any other command."""
    folder = FOLDER / (name if name in known_agents() else _ANY_OTHER)
    data = tomllib.loads((folder / "launch.toml").read_text(encoding="utf-8"))
    sources = [SettingsSource(**source) for source in data.pop("sources", ())]
    return Agent(folder=folder, sources=sources, **data)


def rendered(template: str, names: Mapping[str, Any]) -> str:
    """A template's text, without the space around it."""
    return _compiled(template).render(names).strip()


def evaluated(expression: str, names: Mapping[str, Any]) -> Any:
    """An expression's value."""
    return _JINJA.compile_expression(expression)(**names)


@cache
def _compiled(template: str) -> Template:
    return _JINJA.from_string(template)


def with_defaults(config: Config, agent: Agent) -> Config:
    """The user's settings, over those of `run`. Estimates for past sessions are made on the same terms."""
    defaults = {"timing": "cost"}
    if not agent.takes_tools and not config.stub_paths:
        defaults["recall_hint"] = _BY_SHELL
    return configure(config, {name: value for name, value in defaults.items() if not is_given(config, name)})


def compacts_at(agent: Agent, names: Mapping[str, Any], model: str | None, window: int | None, betas: str = "") -> int:
    """The size at which an agent compacts by itself, or 0 if that is not known. `names` give its settings."""
    text = rendered(agent.compacts_at, {**names, "model": model or "", "window": window, "betas": betas})
    return max(0, int(float(text or 0)))


def usually_compacts_at(agent: Agent, model: str | None, window: int | None) -> int:
    """The size at which an agent with no settings of its own compacts, or 0 if that is not known."""
    return compacts_at(agent, {"env": {}, "settings": {}, "flag": lambda *_: ""}, model, window)
