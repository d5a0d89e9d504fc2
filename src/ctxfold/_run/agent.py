"""An agent's data file. Its values are Jinja templates, and `docs/development.md` lists their variables."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import ChainableUndefined, Environment, Template

DATA = Path(__file__).with_name("agents")
_ANY_OTHER = "other"
_JINJA = Environment(undefined=ChainableUndefined, trim_blocks=True, lstrip_blocks=True)


@dataclass(frozen=True, kw_only=True)
class Source:
    """One place that the agent takes settings from."""

    files: Sequence[str] = ()
    """The first of these that exists. A relative path is a project's file."""
    upwards: bool = False
    """Whether a project's file is also sought in each folder above."""
    replaced_flag: str = ""
    """A flag with a file or JSON. It is taken out of the user's arguments, since the launch has to give it too."""
    override_flags: Sequence[str] = ()
    """Flags with `key=value`. They are moved to before ours, since the agent reads only one group of them."""


@dataclass(frozen=True, kw_only=True)
class Agent:
    """How to point one agent at a proxy."""

    install: str = ""
    """The command that installs it."""
    sources: Sequence[Source] = ()
    """Weakest first."""
    trusts_folder: str = "false"
    """An expression that says whether it obeys the files of the present folder, which may have come from anyone."""
    environment: str = "env"
    """An expression for the variables that it works with, once it has read its settings."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Expressions, whose values the later ones and all the templates below get under these names."""
    refusal: str = ""
    """Why it must not be started, if it must not: it would lose a policy, or its work would not pass the proxy."""
    losses: str = ""
    """What it cannot do behind a proxy, one on each line."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """One that comes out empty is left as it was."""
    arguments: str = ""
    """One on each line. They go before the user's."""
    files: Mapping[str, str] = field(default_factory=dict)
    """They are written to the launch's folder."""
    compacts_at: str = ""
    """The size at which it compacts by itself, for a request with a `model`, its `window` and some `betas`."""
    always_has_tools: bool = False
    """Whether every step offers tools, so that a request with none is on the side even if it opens the run."""
    takes_tools: bool = True
    """If it does not, the stubs say how to recall from its shell."""


def known_agents() -> list[str]:
    """The names that have a file."""
    return sorted(file.stem for file in DATA.glob("*.toml") if file.stem != _ANY_OTHER)


def agent_for(name: str) -> Agent:
    """The agent whose program has this name, or what is done for any other command."""
    file = DATA / f"{name if name in known_agents() else _ANY_OTHER}.toml"
    data = tomllib.loads(file.read_text(encoding="utf-8"))
    sources = [Source(**source) for source in data.pop("sources", ())]
    return Agent(sources=sources, **data)


def rendered(template: str, names: Mapping[str, Any]) -> str:
    """A template's text, without the space around it."""
    return _compiled(template).render(names).strip()


def evaluated(expression: str, names: Mapping[str, Any]) -> Any:
    """An expression's value."""
    return _JINJA.compile_expression(expression)(**names)


@cache
def _compiled(template: str) -> Template:
    return _JINJA.from_string(template)
