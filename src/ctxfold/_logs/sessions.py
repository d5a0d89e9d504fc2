"""The sessions in the agents' logs, and what each one cost."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from .._core.errors import InvalidInput
from .._providers.prices import USUAL
from . import Charge, Log, open_log, opencode_database
from .agent import AgentLog
from .base import Header
from .homes import Found
from .opencode import OpenCode


@dataclass
class Session:
    """A log, with those of its sub-agents."""

    log: Found
    header: Header
    model: str | None
    last_used: datetime
    charges: list[Charge]
    sub_agents: list[Found] = field(default_factory=list)
    paid_elsewhere: set[str] = field(default_factory=set)
    """The keys of the requests that it copied from an earlier session, which is the one that paid for them."""

    @classmethod
    def of(cls, file: Found, log: Log) -> "Session":
        """The session in one file, with all the requests that it records."""
        charges = log.charges()
        times = [charge.time for charge in charges if charge.time]
        last_used = max(times) if times else datetime.fromtimestamp(file.path.stat().st_mtime, UTC)
        return cls(file, log.header, log.model, last_used, charges)

    @property
    def id(self) -> str:
        """What its agent calls it."""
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


def logs_in(file: Found) -> list[Found]:
    """The sessions in a file that was found. Most hold one."""
    if file.format != OpenCode.name:
        return [file]
    return [file._replace(session=id) for id in opencode_database.session_ids(file.path)]


def opened(file: Found) -> Log:
    """Read a log that was found. Errors do not name it."""
    if file.session is not None:
        return opencode_database.session(file.path, file.session)
    try:
        with file.path.open("rb") as stream:
            log = open_log(stream, file.format, checked=False)
    except OSError as error:
        raise InvalidInput(error.strerror) from None
    except RecursionError:
        raise InvalidInput("it is nested too deeply") from None
    # Claude Code leaves logs that hold nothing but a title. Those have no messages, and nothing is wrong with them.
    is_familiar = isinstance(log, AgentLog) and any(map(log.is_known, log.rows))
    if not is_familiar and not log.claims(log.source):
        raise InvalidInput(f"not {log.described}")
    return log


def ranked(files: Iterable[Session]) -> list[Session]:
    """The dearest first, with each request counted once, and each sub-agent under the session that started it."""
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
    """A copy may claim its original's start. It is then the one that went on for longer."""
    return session.header.started or session.last_used, bool(session.header.parent), session.last_used


def _weight(session: Session) -> tuple[float, float]:
    return session.dollars or 0, sum(USUAL.of(charge.tokens) for charge in session.charges)
