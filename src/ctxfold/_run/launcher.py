"""A launch, from the user's command to the agent's exit status.

There are three processes. The launcher starts the proxy and the agent, and waits. If the agent or the proxy ends, the
launcher ends the other. If the launcher is killed, the proxy sees their pipe close, and ends the agent and itself.
"""

import errno
import gc
import os
import secrets
import shlex
import shutil
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NamedTuple, NoReturn

import psutil
from platformdirs import user_log_path

from .._core.errors import CtxfoldError, InvalidInput
from .._service import Brief, Service
from .._settings.config import Config, warn_of_unused
from .agent import agent_for, with_defaults
from .plan import HOST, Address, LaunchPlan, ProxyJob, plan_for
from .processes import Child, end_agent
from .upstreams import Upstreams

_SHELL = "/bin/sh"

_FINISH = "finish"
_LARGEST_LOG = 5_000_000


class LaunchResult(NamedTuple):
    """How a launch ended."""

    status: int
    lines: list[str]
    """What to tell the user."""


def launch(
    config: Config, command: Sequence[str], shadow: bool, tell: Callable[[str], None], brief: Brief | None = None
) -> LaunchResult:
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
        if brief:
            tell(f"{name} gets a brief of the earlier session ({brief.record['source']}) with your first message")
        job = ProxyJob(config, name, plan, address, listener, os.getpgrp(), shadow, brief)
        pipe, its_end = Pipe()
        if (proxy := os.fork()) == 0:
            pipe.close()
            _be_the_proxy(job, its_end)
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


def _prepare(plan: LaunchPlan, folder: Path, config: Config) -> dict[str, str]:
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


def _attend(child: Child, proxy: int, pipe: Connection, job: ProxyJob) -> LaunchResult:
    with suppress(OSError):  # A proxy that has ended is dealt with below.
        pipe.send(child.pid)
    child.wait(proxy)
    end_agent(child.process, job.group, job.address.run)
    with suppress(OSError):
        pipe.send(_FINISH)
    try:
        lines = _received(pipe)
    except CtxfoldError as error:
        if child.status is None:
            raise type(error)(f"{error}, so {job.name} was ended") from None
        lines = [str(error)]
    if child.status is None:
        raise CtxfoldError(f"the proxy was stopped, so {job.name} was ended")
    return LaunchResult(child.status, lines)


def _received(pipe: Connection) -> list[str]:
    """The proxy's next message. An error that the proxy sends is raised."""
    try:
        message: list[str] | CtxfoldError = pipe.recv()
    except (EOFError, OSError):
        raise CtxfoldError(f"the proxy has stopped (its log is {_log_file()})") from None
    if isinstance(message, CtxfoldError):
        raise message
    return message


def _log_file() -> Path:
    """Where all launches write the lines that `ctxfold serve` prints."""
    return user_log_path("ctxfold", appauthor=False) / "run.log"


# The proxy's process.


def _be_the_proxy(job: ProxyJob, pipe: Connection) -> NoReturn:
    """Serve until the launcher says to finish, or has gone. This runs in a fork, so it must never return.

    The launcher is sent an empty list when the store has opened, and the closing lines at the end.
    """
    agent: psutil.Process | None = None
    try:
        os.setsid()  # Ctrl-C and a kill of the whole group are for the agent. The proxy cleans up afterwards.
        _leave_the_terminal()
        Service(Config(store=job.config.store)).owners()
        pipe.send([])
        with suppress(psutil.Error):
            agent = psutil.Process(pipe.recv())

        # The agent waits for these imports, and what they make lives to the end. `serve` turns the collector back on.
        gc.disable()
        from .serving import serve

        lines = serve(job, pipe)
        pipe.send(lines)
    except (EOFError, ConnectionError):  # The launcher has gone.
        pass
    except (CtxfoldError, OSError) as error:
        with suppress(OSError):
            pipe.send(InvalidInput(str(error)) if isinstance(error, InvalidInput) else CtxfoldError(str(error)))
    except Exception:
        traceback.print_exc()
    finally:
        try:
            end_agent(agent, job.group, job.address.run)
            shutil.rmtree(job.address.folder, ignore_errors=True)
        finally:
            os._exit(0)


def _leave_the_terminal() -> None:
    file = _log_file()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists() and file.stat().st_size > _LARGEST_LOG:
            file.replace(file.with_suffix(".old.log"))
        log = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError:  # The log is no reason to keep an agent from its work.
        log = os.open(os.devnull, os.O_WRONLY)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
