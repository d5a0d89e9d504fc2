"""The commands that rewrite a file: `compact` and `restore` into another, and `shrink` in its place."""

import gzip
import os
import shlex
import time
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from .._agents import sessions as past
from .._agents.log import Log
from .._agents.sessions import sign_of_use
from .._compactor import Compactor
from .._core.checks import without_password
from .._core.errors import InvalidInput
from .._core.files import write_whole
from .._formats.request import open_request
from .._pure import count_tokens, should_compact, validate
from .._settings.budget import budget_for, known_window
from .._settings.config import Config
from .sessions import folders_searched
from .setup import check_output, config_from, opened, write_output
from .terminal import encoded, tell

QUIET_SECONDS = 3.0
"""How long a log must have gone unchanged."""
_BUDGET = 80_000  # A compaction gets down to about half of this, which leaves most of any agent's window free.
_OPENING = 65_536  # Bytes.


def compact(arguments: Namespace) -> None:
    """Make a conversation fit a budget, storing whatever is removed."""
    config = config_from(arguments)
    check_output(arguments.output, arguments.file)
    with opened(arguments.file, arguments.format) as log:
        log.check_writable()
        config = _for_a_file(config, log)
        options = {**log.options, "scope": arguments.scope, "conversation": arguments.conversation}
        forced = arguments.force or arguments.focus
        if not forced and not should_compact(log.request, config, **log.options):
            write_output(arguments.output, log.source.text)
            tokens = count_tokens(log.request, config, **log.options)
            reason = open_request(log.request, log.format).off_limits or "it fits (--force compacts it anyway)"
            tell(f"{tokens:,} tokens, unchanged: {reason}")
            log.warnings += (f"{problem} (--force repairs it)" for problem in validate(log.request, format=log.format))
            return
        compactor = Compactor(config)
        if forced or log.needs_checkpoint:
            view = compactor.compact(log.request, focus=arguments.focus, **options)
        else:
            view = compactor.prepare(log.request, **options)
        changed = view.request != log.request
        write_output(arguments.output, log.compacted(view) if changed else log.source.text)
        tell(f"{view.report}\noriginals are in {without_password(config.store)}" if changed else view.report)


def _for_a_file(config: Config, log: Log) -> Config:
    """The settings, less what a view that is saved in this file cannot have."""
    if log.needs_checkpoint and config.checkpoint_role != "user":
        log.warnings.append(f"checkpoint_role is ignored: in a {log.name} log the checkpoint is a user message")
        config = replace(config, checkpoint_role="user")
    # Recalled passages are for one request. In a file they would stay for good, inside the user's own message.
    return replace(config, auto_recall=0)


def restore(arguments: Namespace) -> None:
    """Give back the original of a compacted file."""
    compactor = Compactor(config_from(arguments))
    check_output(arguments.output, arguments.file)
    with opened(arguments.file, arguments.format, checked=False) as log:  # Whatever was compacted must come back.
        text = log.restored(lambda view: compactor.restore(view, format=log.format, scope=arguments.scope))
        write_output(arguments.output, text)


# An agent's log in its place.


def shrink(arguments: Namespace) -> None:
    """Compact an agent's session in its place, so that it can be resumed. The old log is kept beside it."""
    config = config_from(arguments)
    path = (_latest() if arguments.last else _named(arguments.log)).resolve()
    state = _state(path)
    with opened(str(path)) as log:
        log.check_writable()
        _check_unused(path, log, state)
        config = _sized(_for_a_file(config, log), log)
        tokens = count_tokens(log.request, config, **log.options)
        if tokens <= budget_for(config) / 2 and not _has_a_fault(log, config):
            tell(f"{path}: {tokens:,} tokens, unchanged: it is small already (a lower --budget shrinks it anyway)")
            return
        view = Compactor(config).compact(log.request, **log.options)
        if view.request == log.request:
            tell(f"{path}: {tokens:,} tokens, unchanged: there is nothing to remove")
            return
        backup = _replace(path, log, log.compacted(view), state)
    tell(f"{path}\n{view.report}\noriginals are in {without_password(config.store)}")
    tell(f"to undo it, before the session goes on: {shlex.join(['mv', str(backup), str(path)])}")


def _latest() -> Path:
    """The log that was last written to, other than a sub-agent's or one in which nothing was said."""
    for file in sorted(past.writable_logs(), key=lambda file: file.path.stat().st_mtime, reverse=True):
        try:
            header = past.opened(file).header
        except InvalidInput as error:  # To go on to an older one would shrink a session that was not meant.
            raise InvalidInput(f"{file.path}: {error}") from None
        if header.id and not header.parent:
            return file.path
    raise InvalidInput(f"no sessions in {folders_searched()}")


def _named(name: str) -> Path:
    """A file, or the log whose id starts this way."""
    if os.path.exists(name) or os.sep in name or ".json" in name or not name:
        if not os.path.isfile(name):
            raise InvalidInput(f"{name}: {'not a file' if os.path.exists(name) else 'No such file or directory'}")
        return Path(name)
    matches = []
    for file in _likely_logs(name):
        try:
            id = past.opened(file).header.id or ""
        except InvalidInput as error:
            tell(f"warning: skipped {file.path}: {error}")
            continue
        if id.lower().startswith(name.lower()):
            matches.append(file.path)
    if not matches:
        raise InvalidInput(f"{name}: neither a file nor the id of a session of Claude Code, Codex, pi or OpenClaw")
    if len(matches) > 1:
        raise InvalidInput(f"{name}: {len(matches):,} sessions have such an id; name one of {_some(matches)}")
    return matches[0]


def _likely_logs(id: str) -> list[past.FoundLog]:
    """The logs that may have an id, found without reading them all. Agents put it in a log's name and opening."""
    logs = past.writable_logs()
    if by_name := [log for log in logs if id.lower() in log.path.name.lower()]:
        return by_name
    return [log for log in logs if os.fsencode(f'"{id}').lower() in _opening(log.path).lower()]


def _opening(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(_OPENING)
    return b""


def _some(paths: list[Path]) -> str:
    return ", ".join(map(str, paths[:3])) + (" and more" if len(paths) > 3 else "")


def _sized(config: Config, log: Log) -> Config:
    """The settings with the log's model, and with a budget if they have none."""
    config = replace(config, model=config.model or log.model)
    if config.budget or config.window:
        return config
    if known_window(config, None):
        return replace(config, budget=min(_BUDGET, budget_for(config)))
    return replace(config, budget=_BUDGET)


def _has_a_fault(log: Log, config: Config) -> bool:
    """Whether a session is stuck whatever its size, on a broken pair or on too many images."""
    return bool(validate(log.request, format=log.format)) or should_compact(log.request, config, **log.options)


def _state(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _check_unused(path: Path, log: Log, state: tuple[int, int, int]) -> None:
    sign = sign_of_use(path, log)
    if not sign and _state(path) != state:
        sign = "it is being written"
    if sign:
        raise InvalidInput(f"{sign}; quit the agent and try again")


def _replace(path: Path, log: Log, text: str, state: tuple[int, int, int]) -> Path:
    """Put the text in the log's place, and return the backup."""
    # A user who has just quit the agent should not be refused, so a fresh log is watched for a moment.
    status = path.stat()
    time.sleep(min(max(status.st_mtime + QUIET_SECONDS - time.time(), 0), QUIET_SECONDS))
    old = path.read_bytes()
    new = gzip.compress(encoded(text), mtime=0) if old.startswith(b"\x1f\x8b") else encoded(text)
    # No agent takes a file with this ending for a session.
    backups = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
    backup = next(backup for backup in backups if not os.path.lexists(backup))
    try:
        write_whole(backup, [old], like=status)
        os.utime(backup, ns=(status.st_atime_ns, status.st_mtime_ns))
        write_whole(path, [new], like=status, last_check=lambda: _check_unused(path, log, state))
    except (InvalidInput, OSError) as error:
        if os.path.lexists(backup):
            backup.unlink()
        if isinstance(error, OSError):
            raise OSError(f"cannot replace {path}: {error.strerror}") from None
        raise
    return backup
