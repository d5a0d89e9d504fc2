"""The agents' sessions on this machine: finding their logs, what each cost, and whether one is still open."""

import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from .._core.errors import InvalidInput
from .._providers.prices import USUAL
from .log import Charge, Header, Log
from .readers import LOGS, log_folders
from .row_log import RowLog


class FoundLog(NamedTuple):
    """A file that should be a log, or a session in one."""

    agent: str
    format: str
    path: Path
    session: str | None = None
    """The session's id, if the file is a database of many."""


@dataclass
class Session:
    """A log, with those of its sub-agents."""

    log: FoundLog
    header: Header
    model: str | None
    last_used: datetime
    charges: list[Charge]
    sub_agents: list[FoundLog] = field(default_factory=list)
    paid_elsewhere: set[str] = field(default_factory=set)
    """The keys of the requests that were copied from an earlier session, which paid for them."""

    @classmethod
    def of(cls, file: FoundLog, log: Log) -> "Session":
        """The session in one file, with all the requests that it records."""
        charges = log.charges()
        times = [charge.time for charge in charges if charge.time]
        last_used = max(times) if times else datetime.fromtimestamp(file.path.stat().st_mtime, UTC)
        return cls(file, log.header, log.model, last_used, charges)

    @property
    def id(self) -> str:
        """What the agent calls the session."""
        return self.header.id or self.log.path.stem

    @property
    def dollars(self) -> float | None:
        """What the requests with a known price cost. None if there are none."""
        prices = [price for charge in self.charges if (price := charge.dollars) is not None]
        return sum(prices) if prices else None

    @property
    def unpriced(self) -> int:
        """How many requests have no known price."""
        return sum(charge.dollars is None for charge in self.charges)


def found() -> Iterator[FoundLog]:
    """Every log in the agents' folders, once. An agent leaves empty files behind when it is stopped at once."""
    seen: set[str] = set()
    for agent, folder in log_folders():
        for path in (path for pattern in folder.patterns for path in sorted(folder.path.glob(pattern))):
            real = os.path.realpath(path)
            is_unpacked = path.suffix == ".zst" and os.path.exists(path.with_suffix(""))
            if real not in seen and not is_unpacked and os.path.isfile(path) and os.path.getsize(path):
                seen.add(real)
                yield FoundLog(agent, folder.format, path)


def writable_logs() -> list[FoundLog]:
    """The logs to which ctxfold can add a compaction."""
    return [file for file in found() if issubclass(LOGS[file.format], RowLog)]


def logs_in(file: FoundLog) -> list[FoundLog]:
    """The sessions in a file that was found. Most files hold one."""
    return [file._replace(session=id) for id in LOGS[file.format].sessions_in(file.path)]


def opened(file: FoundLog) -> Log:
    """Read a log that was found. Errors do not name the file."""
    try:
        log = LOGS[file.format].kept_at(file.path, file.session)
    except OSError as error:
        raise InvalidInput(error.strerror) from None
    except RecursionError:
        raise InvalidInput("it is nested too deeply") from None
    # Agents leave logs that hold nothing but a title, and empty sessions in a database. Nothing is wrong with those.
    is_familiar = isinstance(log, RowLog) and any(map(log.is_known, log.rows))
    if file.session is None and not is_familiar and not log.claims(log.source):
        raise InvalidInput(f"not {log.described}")
    return log


def ranked(files: Iterable[Session]) -> list[Session]:
    """The sessions, dearest first, with each request counted once and each sub-agent under its parent."""
    sessions = sorted(files, key=_age)
    seen: set[tuple[str, str]] = set()
    for session in sessions:
        format = session.log.format
        session.paid_elsewhere = {charge.key for charge in session.charges if (format, charge.key) in seen}
        session.charges = [charge for charge in session.charges if charge.key not in session.paid_elsewhere]
        seen.update((format, charge.key) for charge in session.charges)

    # A parent is older than its sub-agents, so it is known by the time that they come.
    owners: dict[tuple[str, str | None], Session] = {}
    listed = []
    for session in sessions:
        owner = owners.get((session.log.agent, session.header.parent), session)
        owners.setdefault((session.log.agent, session.id), owner)
        if owner is session:
            listed.append(session)
        else:
            owner.charges += session.charges
            owner.sub_agents.append(session.log)
    return sorted(listed, key=_weight, reverse=True)


def _age(session: Session) -> tuple[datetime, bool, datetime]:
    """A copy may claim its original's start. The copy is then the session that went on for longer."""
    return session.header.started or session.last_used, bool(session.header.parent), session.last_used


def _weight(session: Session) -> tuple[float, float]:
    return session.dollars or 0, sum(USUAL.of(charge.tokens) for charge in session.charges)


def sign_of_use(path: Path, log: Log) -> str | None:
    """What shows that a log is in use, if anything does. Some agents leave no sign while they wait for the user.

    An agent that has its session open would go on from the history in its memory, or lose rows.
    """
    if sys.platform == "win32":  # Windows itself refuses to replace a file that is open.
        return None
    if sign := log.sign_of_use(path):
        return sign
    if _is_open_for_writing(path):
        return "a program has it open for writing"
    return None


def _is_open_for_writing(path: Path) -> bool:
    """Linux grants a lease for reading only on a file that nobody has open for writing."""
    if sys.platform != "linux":
        return False
    import fcntl

    with suppress(OSError), path.open("rb") as file:  # Some file systems have no leases.
        # A writer that came during the lease would be announced by SIGIO, which ends a process. SIGURG is ignored.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
    return False
