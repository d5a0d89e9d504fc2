"""The agent's process: starting it, passing signals on, and ending what is left of it.

The agent stays in the launcher's process group. So it has the terminal just as it would have had by itself, and the
terminal's own signals reach it directly.
"""

import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

from .plan import RUN_VARIABLE

_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_GRACE = 3  # Seconds in which to save a session and restore the terminal.


class Child:
    """The agent, while it runs."""

    def __init__(self, program: str, words: Sequence[str], environment: Mapping[str, str]) -> None:
        self.status: int | None = None
        """The exit status, as a shell would give it."""
        # A signal that comes before its handler is set must wait, and not be lost.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
        try:
            self.pid = os.posix_spawn(program, list(words), environment, setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON)
            self.process = psutil.Process(self.pid)
            for number in _PASSED_ON:
                signal.signal(number, self._pass_on)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def wait(self, other: int) -> None:
        """Return once the agent has ended, or else another child of the launcher."""
        while self.status is None:
            pid, status = os.waitpid(-1, os.WUNTRACED)
            if pid == other and not os.WIFSTOPPED(status):
                return
            if pid != self.pid:
                continue
            if os.WIFSTOPPED(status):  # The shell gives its prompt back only when the launcher stops too.
                os.kill(os.getpid(), signal.SIGSTOP)
                os.kill(self.pid, signal.SIGCONT)
            elif os.WIFSIGNALED(status):
                self.status = 128 + os.WTERMSIG(status)
            else:
                self.status = os.WEXITSTATUS(status)

    def _pass_on(self, number: int, _: object) -> None:
        # A second Ctrl-C makes most agents quit, so one from the keyboard must not be repeated.
        if self.status is None and not (number in _FROM_THE_KEYBOARD and _has_the_terminal()):
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def end_agent(agent: psutil.Process | None, group: int, run: str) -> None:
    """End the agent, and what it has started in its process group. Several agents are a wrapper around a program.

    The group can hold the rest of a pipeline too, so ours are known by the run's id in their environment. What has
    left the group, such as an editor or a server started with `setsid`, was meant to outlast the agent.
    """
    for number in (signal.SIGTERM, signal.SIGKILL):
        left = _started_by(group, run) | ({agent} if agent else set())
        for process in left:
            with suppress(psutil.Error):
                process.send_signal(number)
                process.resume()
        deadline = time.monotonic() + _GRACE
        while any(map(_is_alive, left)) and time.monotonic() < deadline:
            time.sleep(0.02)


def _started_by(group: int, run: str) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getpgid(pid) == group and (process := psutil.Process(pid)).environ().get(RUN_VARIABLE) == run:
                found.add(process)
    return found


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _has_the_terminal() -> bool:
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
