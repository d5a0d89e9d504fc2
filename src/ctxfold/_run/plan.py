"""From an agent's `launch.toml` and its own settings to a command line, variables and files."""

import math
import os
import re
import shlex
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from jinja2 import TemplateError

from .._core.checks import is_base_url
from .._core.data import Json
from .._core.errors import InvalidInput
from .._service import Brief
from .._settings.config import Config
from . import settings
from .agent import Agent, compacts_at, evaluated, rendered
from .settings import AgentSettings, SettingsLayer, merged
from .upstreams import UpstreamServer

RUN_VARIABLE = "CTXFOLD_RUN"
STATUS_FILE = "status"
HOST, TOOLS_PATH = "127.0.0.1", "/tools"


@dataclass(frozen=True, kw_only=True)
class Address:
    """Where one launch can be found."""

    port: int
    token: str
    """The secret that opens the proxy. Some agents get it on their command line, where other users can see it."""
    run: str
    """The launch's id, which opens its tools and is never on a command line."""
    folder: Path

    @property
    def proxy(self) -> str:
        """The URL under which each upstream has a name."""
        return f"http://{HOST}:{self.port}/token/{self.token}"


@dataclass(frozen=True, kw_only=True)
class LaunchPlan:
    """What to start for one launch. Making a plan writes nothing."""

    agent: Agent
    arguments: list[str]
    variables: dict[str, str]
    """The variables to add to the environment."""
    files: dict[str, str]
    servers: list[UpstreamServer]
    environment: dict[str, str]
    """The variables that the agent would have worked with by itself."""
    losses: list[str]
    """What the agent cannot do in this launch, and could by itself."""
    names: Mapping[str, Any]
    """What the templates were given."""

    def compacts_at(self, model: str | None, window: int | None, betas: str = "") -> int:
        """The size at which the agent compacts by itself, or 0 if that is not known."""
        return compacts_at(self.agent, self.names, model, window, betas)


class ProxyJob(NamedTuple):
    """What the launcher hands to the proxy's process."""

    config: Config
    name: str
    plan: LaunchPlan
    address: Address
    listener: socket.socket
    group: int
    """The process group of the launcher and the agent."""
    shadow: bool
    brief: Brief | None
    """What the agent's session starts with."""


def plan_for(agent: Agent, arguments: Sequence[str], address: Address, shadow: bool = False) -> LaunchPlan:
    """What to start, for the user's arguments in the present folder and environment."""
    names = {
        "env": dict(os.environ),
        "home": Path.home(),
        "cwd": Path.cwd(),
        "arguments": list(arguments),
        "flag": lambda *flags: next(reversed(settings.take(list(arguments), flags)), ""),
        "flags": settings.flags_in(arguments),
        "commands": settings.commands_in(arguments),
        "shadow": shadow,
        "age": lambda path: time.time() - os.path.getmtime(path) if os.path.exists(path) else math.inf,
        "read": lambda path: settings.read(Path(path)) if Path(path).is_file() else {},
        "parsed": lambda variable: settings.parsed(os.environ.get(variable, ""), variable),
        "merged": merged,
        "folder": address.folder,
        "status_command": shlex.join(["cat", str(address.folder / STATUS_FILE)]),
        "data": agent.folder,
        "run": address.run,
        "tools": f"http://{HOST}:{address.port}{TOOLS_PATH}",
    }
    found = settings.find(agent.sources, arguments, names)
    own = [layer for layer in found.layers if not layer.is_of_project]
    try:
        plan = _plan(agent, found, found.layers, address, names)
        if len(own) < len(found.layers) and not evaluated(agent.trusts_folder, names):
            trusted = _plan(agent, found, own, address, names)
            _check_same_servers(plan, trusted, found.layers)
            plan = replace(plan, environment=trusted.environment)
        plan.compacts_at(None, None)  # A value of the wrong type should fail now, not on a request.
    except InvalidInput:
        raise
    except (TemplateError, TypeError, ValueError) as error:
        places = ", ".join(dict.fromkeys(layer.place for layer in found.layers)) or "the environment"
        raise InvalidInput(f"a setting in {places} has a value of the wrong type: {error}") from None
    return plan


def _plan(agent: Agent, found: AgentSettings, layers: list[SettingsLayer], address: Address, names: Json) -> LaunchPlan:
    servers: list[UpstreamServer] = []

    def add(url: object, by_header: Mapping[str, str], ending: str = "", accounts: str = "") -> str:
        base = str(url).strip().rstrip("/")
        if not is_base_url(base):
            shown = re.sub(r"(?<![^/])[^/]*@", "***@", base.partition("?")[0])
            raise InvalidInput(f"the agent's base URL {shown!r} must be an http(s) URL with no query or password")
        others = {header: add(other, {}, accounts=accounts) for header, other in by_header.items()}
        servers.append(UpstreamServer(base, others, ending, accounts and add(accounts, {})))
        return servers[-1].name

    def proxy(url: object, by_header: Mapping[str, str] | None = None, ending: str = "", accounts: str = "") -> str:
        return f"{address.proxy}/{add(url, by_header or {}, ending, accounts)}{ending}"

    names = names | {
        "settings": merged(*(layer.values for layer in layers)),
        "places": [Path(layer.place) for layer in layers],
        "given": found.given,
        "proxy": proxy,
    }
    names["env"] = evaluated(agent.environment, names)
    for name, expression in agent.facts.items():
        names[name] = evaluated(expression, names)
    if refusal := rendered(agent.refusal, names):
        raise InvalidInput(" ".join(refusal.split()))
    variables = {name: value for name, template in agent.variables.items() if (value := rendered(template, names))}
    variables |= _without_web_proxy(names["env"])
    variables |= {RUN_VARIABLE: address.run, "CTXFOLD_PROXY": address.proxy, "CTXFOLD_FOLDER": str(address.folder)}
    variables["CTXFOLD_STATUS"] = str(address.folder / STATUS_FILE)
    names["variables"] = variables
    return LaunchPlan(
        agent=agent,
        arguments=[*found.moved, *_lines(agent.arguments, names), *found.rest],
        variables=variables,
        files={name: rendered(template, names) for name, template in agent.files.items()},
        servers=servers,
        environment={name: str(value) for name, value in names["env"].items()},
        losses=_lines(agent.losses, names),
        names=names,
    )


def _lines(template: str, names: Json) -> list[str]:
    return [line.strip() for line in rendered(template, names).splitlines() if line.strip()]


def _without_web_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    """An agent would send its requests for us to `HTTP_PROXY`, which cannot reach our loopback."""
    hosts = environment.get("no_proxy") or environment.get("NO_PROXY")
    if hosts != "*":
        hosts = f"{hosts},{HOST}" if hosts else HOST
    return {"no_proxy": hosts, "NO_PROXY": hosts}


def _check_same_servers(plan: LaunchPlan, trusted: LaunchPlan, layers: list[SettingsLayer]) -> None:
    """The agent may or may not obey a file that the user has not trusted, and either guess could give a key away."""
    for server in plan.servers:
        if server not in trusted.servers:
            places = " or ".join(layer.place for layer in layers if layer.is_of_project)
            raise InvalidInput(
                f"{places} sends requests to {urlsplit(server.url).netloc}. If you trust that, "
                "set the same variable in your shell; a project's file alone does not decide where your key goes"
            )
