"""The command that runs an agent through a proxy of its own."""

import os
import sys
from argparse import Namespace
from contextlib import suppress
from importlib.util import find_spec

from .._core.errors import InvalidInput
from .._settings.loading import gather
from .setup import config_from
from .terminal import tell

# The proxy imports these packages once the agent has started, which is too late to say that one is missing.
_OF_THE_EXTRA = ("aiohttp", "dotenv", "msgspec", "prometheus_client", "psutil", "truststore")


def run(arguments: Namespace) -> None:
    """Run a coding agent, or any command, through a proxy of its own."""
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not hasattr(os, "fork"):
        raise InvalidInput("run needs Linux, macOS or WSL; here, use ctxfold serve")
    if not all(map(find_spec, _OF_THE_EXTRA)):
        raise InvalidInput(
            "run needs the proxy extra: in ctxfold's source folder, run uv tool install '.[proxy]', "
            "or pipx install --force '.[proxy]', or pip install '.[proxy]'"
        )
    from .._run.agent import known_agents
    from .._run.launcher import launch

    if not command:
        raise InvalidInput(f"name an agent ({', '.join(known_agents())}) or any command (see ctxfold run --help)")
    if arguments.config is None:
        _check_the_folders_file()
    status, lines = launch(config_from(arguments), command, arguments.shadow, _tell)
    for line in lines:
        _tell(line)
    sys.exit(status)


def _tell(line: str) -> None:
    with suppress(OSError):  # The terminal may have been closed.
        tell(f"ctxfold: {line}")


def _check_the_folders_file() -> None:
    """An agent is often started in someone else's project, whose ctxfold.toml must not send the conversation away."""
    for place, settings in gather(None, ()):
        for name in ("store", "summarizer_url"):
            if "://" in str(settings.get(name)):
                raise InvalidInput(f"{place} names a server in {name}. If you trust it, add --config {place}")
