"""What the commands share: their settings, their input and output, and whose data they reach."""

import gzip
import os
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from .._agents.log import Log
from .._agents.readers import open_log
from .._core.checks import Check
from .._core.data import REF_LENGTH
from .._core.errors import InvalidInput
from .._core.files import write_whole
from .._core.owner import SCOPES, Owner, caller_of, owner_of
from .._proxy.options import LOCAL_SCOPE
from .._service import Service
from .._settings.config import Config, configure
from .terminal import encoded, show, tell

OWN_SCOPES = ("", LOCAL_SCOPE)
_LISTED = 5
_SHORT_SCOPE = re.compile(f"{SCOPES}.+|[0-9a-f]{{8,}}|{LOCAL_SCOPE.removeprefix(SCOPES)}")
_DERIVED = re.compile(f"[0-9a-f]{{{REF_LENGTH}}}")


def config_from(arguments: Namespace) -> Config:
    """The settings from the file, the environment and the flags. The store is a folder in any case."""
    flags = {name: value for name in arguments.settings if (value := getattr(arguments, name)) is not None}
    config = Config.load(arguments.config, **flags)
    return config if config.store else configure(config, {"store": user_data_path("ctxfold", appauthor=False)})


def checked(arguments: Namespace, flag: str, check: Check) -> Any:
    """The value of a flag that is not a setting."""
    try:
        return check(getattr(arguments, flag.replace("-", "_")))
    except InvalidInput as error:
        raise InvalidInput(f"--{flag}: {error}") from None


@contextmanager
def opened(file: str, format: str | None = None, checked: bool = True) -> Iterator[Log]:
    """An input file, or standard input for "-". While it is in use, errors about input get its name."""
    piped = file == "-"
    name = "standard input" if piped else file
    try:
        try:
            with open(0 if piped else name, "rb", closefd=not piped) as stream:
                log = open_log(stream, format, checked=checked)
        except OSError as error:
            raise InvalidInput(error.strerror) from None
        yield log
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None
    for warning in dict.fromkeys(log.warnings):
        tell(f"warning: {name}: {warning}")


def check_output(name: str | None, input_file: str) -> None:
    """Refuse an output that cannot or must not be written, before any work is done."""
    if name is None or name == "-":
        return
    output = Path(name)
    if output.is_dir() or not output.parent.is_dir():
        raise InvalidInput(f"{output}: {'is a folder' if output.is_dir() else 'its folder does not exist'}")
    source = 0 if input_file == "-" else input_file
    if output.is_file() and os.path.exists(source) and os.path.samestat(output.stat(), os.stat(source)):
        raise InvalidInput(f"{output}: is the input, which is never overwritten; name another file")


def write_output(name: str | None, text: str) -> None:
    """Write the result, whole or not at all. Without a name, or with "-", it goes to standard output."""
    if name is None or name == "-":
        show(text)
        return
    output = Path(name)
    data = gzip.compress(encoded(text), mtime=0) if output.suffix.lower() == ".gz" else encoded(text)
    try:
        if output.exists() and not output.is_file():  # A device or a pipe must not be replaced.
            output.write_bytes(data)
        else:
            write_whole(output.resolve(), [data])
    except OSError as error:
        raise OSError(f"cannot write {output}: {error.strerror}") from None


# Which stored conversations a command means. Any id can be cut short, as long as it fits only one.


def run_of(arguments: Namespace) -> str:
    """The run to which a command is confined, if any. A command that an agent starts inherits the agent's run."""
    if arguments.run_id == "":
        raise InvalidInput("--run: expected the id of a run")
    if arguments.scope is not None or getattr(arguments, "key_env", None):
        return ""
    return arguments.run_id or os.environ.get("CTXFOLD_RUN", "")


def reached(arguments: Namespace, service: Service) -> tuple[Service, list[Owner]]:
    """The owners that a command reaches, and the service to ask. A run's service knows only the run's project."""
    scope, conversation = owner_of(arguments.scope or "", arguments.conversation)
    if run := run_of(arguments):
        service = service.for_run(LOCAL_SCOPE, run)
        return service, [Owner(LOCAL_SCOPE)] if conversation is None else matching(conversation, service.owners())
    return service, _owners_outside_a_run(arguments, service, scope, conversation)


def _owners_outside_a_run(arguments: Namespace, service: Service, scope: str, conversation: str | None) -> list[Owner]:
    """Without a scope, the owners are what `compact` and the user's own agents stored."""
    stored, scopes = service.owners(), list(OWN_SCOPES)
    if arguments.scope is not None:
        scopes = [whole_scope(scope, {owner.scope for owner in stored})]
    if conversation is None:
        return [Owner(scope) for scope in scopes]
    named = matching(conversation, (owner for owner in stored if {owner.scope, caller_of(owner.scope)} & {*scopes}))
    return named or [Owner(scopes[0], conversation)]


def matching(start: str, owners: Iterable[Owner]) -> list[Owner]:
    """The owners whose conversation has this id, or else the one id that starts this way."""
    candidates = list(owners)
    ids = {owner.conversation or "" for owner in candidates}
    # An id that a caller chose is a name, and `job-1` is not `job-10`.
    whole = completed("conversation", start, {id for id in ids if id == start or _DERIVED.fullmatch(id)})
    return [owner for owner in candidates if owner.conversation == whole]


def completed(what: str, start: str, known: set[str]) -> str:
    """The id that starts this way, or the start itself if there is none."""
    found = sorted(name for name in known if name.startswith(start))
    if start in known or not found:
        return start
    if len(found) > 1:
        more = f" and {len(found) - _LISTED:,} more" if len(found) > _LISTED else ""
        raise InvalidInput(f"{start!r} is the start of more than one {what}: {', '.join(found[:_LISTED])}{more}")
    return found[0]


def whole_scope(given: str, known: set[str]) -> str:
    """The scope that a user means. Only the proxy's can be cut short. Others are names, and `ada` is not `adam`."""
    start, slash, end_user = given.partition("/")
    if given in known or not _SHORT_SCOPE.fullmatch(start):
        return given
    callers = set(map(caller_of, known))
    whole = completed("scope", SCOPES + start.removeprefix(SCOPES), callers)
    return whole + slash + end_user if whole in callers else given
