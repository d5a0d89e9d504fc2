"""One launch, from the user's command to the agent's exit status.

There are three processes. The launcher starts the proxy and the agent, and waits. If the agent or the proxy ends, the
launcher ends the other. If the launcher is killed, the proxy sees their pipe close, and ends the agent and itself.
"""

import errno
import os
import secrets
import shlex
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NamedTuple

from .._core.errors import CtxfoldError, InvalidInput
from .._settings.config import Config, warn_of_unused
from . import proxy_process
from .agent import agent_for
from .defaults import with_defaults
from .plan import HOST, Address, Plan, plan_for
from .processes import Child, end_agent
from .proxy_process import Job
from .upstreams import Upstreams

_SHELL = "/bin/sh"


class Ending(NamedTuple):
    """How a launch ended."""

    status: int
    lines: list[str]
    """What to tell the user."""


def launch(config: Config, command: Sequence[str], shadow: bool, tell: Callable[[str], None]) -> Ending:
    """Run a command through a proxy, until it ends. `tell` gets what the user should know before it starts."""
    name = Path(command[0]).name
    agent = agent_for(name)
    program = shutil.which(command[0])
    if program is None and os.sep in command[0] and os.path.exists(command[0]):
        raise InvalidInput(f"{command[0]}: not an executable file")
    if program is None:
        advice = f"; install it with: {agent.install}" if agent.install else ""
        raise InvalidInput(f"{command[0]}: no such program{advice}")
    config = with_defaults(config, agent)
    warn_of_unused(config)
    _fill_closed_streams()

    with (
        socket.create_server((HOST, 0), backlog=1024) as listener,
        tempfile.TemporaryDirectory(prefix="ctxfold-run-", ignore_cleanup_errors=True) as folder,
    ):
        address = Address(
            port=listener.getsockname()[1], token=secrets.token_hex(16), run=secrets.token_hex(16), folder=Path(folder)
        )
        plan = plan_for(agent, command[1:], address, shadow)
        environment = _prepare(plan, address.folder, config)
        if plan.losses:
            tell(f"in this run {name} goes without: {'; '.join(plan.losses)}")
        job = Job(config, name, plan, address, listener, os.getpgrp(), shadow)
        pipe, its_end = Pipe()
        if (proxy := os.fork()) == 0:
            pipe.close()
            proxy_process.main(job, its_end)
        its_end.close()
        listener.close()
        try:
            _received(pipe)  # The store opens. The rest of the proxy loads while the agent does.
            return _attend(_start(program, [command[0], *plan.arguments], environment), proxy, pipe, job)
        finally:
            pipe.close()
            with suppress(ChildProcessError):
                os.waitpid(proxy, 0)


def _fill_closed_streams() -> None:
    """A socket would get a closed stream's number, and be lost when the proxy redirects its streams."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # The agent does not inherit it, and so finds that stream closed as it would have by itself.
    os.close(number)


def _prepare(plan: Plan, folder: Path, config: Config) -> dict[str, str]:
    """Fill the launch's folder, and return the agent's environment."""
    Upstreams(folder).write(plan.servers)
    for name, content in plan.files.items():
        (folder / name).write_text(content, encoding="utf-8")

    # ctxfold may have been started by its path, and the agent's shell must find it too.
    script = folder / "bin" / "ctxfold"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m ctxfold "$@"\n', encoding="utf-8")
    script.chmod(0o700)
    path = os.environ.get("PATH", os.defpath) + os.pathsep + str(script.parent)

    return {**os.environ, **plan.variables, "PATH": path, "CTXFOLD_STORE": _usable_store(str(config.store))}


def _usable_store(store: str) -> str:
    """The store, as a shell in any folder would name it. Without one, a whole session would go uncompacted."""
    if "://" in store:
        return store
    folder = Path(store).expanduser().absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InvalidInput(f"the store {folder} cannot be written; name another with --store")
    return str(folder)


def _start(program: str, words: list[str], environment: dict[str, str]) -> Child:
    try:
        return Child(program, words, environment)
    except OSError as error:
        if error.errno == errno.ENOEXEC and program != _SHELL:  # A shell takes a file with no #! line for a script.
            return _start(_SHELL, [_SHELL, "--", program, *words[1:]], environment)
        raise InvalidInput(f"{program}: cannot be started: {error.strerror}") from None


def _attend(child: Child, proxy: int, pipe: Connection, job: Job) -> Ending:
    with suppress(OSError):  # A proxy that has ended is dealt with below.
        pipe.send(child.pid)
    child.wait(proxy)
    end_agent(child.process, job.group, job.address.run)
    with suppress(OSError):
        pipe.send(proxy_process.FINISH)
    try:
        lines = _received(pipe)
    except CtxfoldError as error:
        if child.status is None:
            raise type(error)(f"{error}, so {job.name} was ended") from None
        lines = [str(error)]
    if child.status is None:
        raise CtxfoldError(f"the proxy was stopped, so {job.name} was ended")
    return Ending(child.status, lines)


def _received(pipe: Connection) -> list[str]:
    """The proxy's next message. If that is an error, it is raised."""
    try:
        message: list[str] | CtxfoldError = pipe.recv()
    except (EOFError, OSError):
        raise CtxfoldError(f"the proxy has stopped (its log is {proxy_process.log_file()})") from None
    if isinstance(message, CtxfoldError):
        raise message
    return message
