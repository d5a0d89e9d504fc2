"""The agents' readers, and the choice of one for a file."""

from importlib import import_module
from typing import BinaryIO

from .._core.errors import unknown
from .._formats import FORMATS
from .._meaning.agents import FOLDER
from .json_file import read
from .log import Log, LogFolder
from .plain import PlainLog

_MODULES = {
    file.parent.name: import_module(f".{file.parent.name}.log", __package__) for file in sorted(FOLDER.glob("*/log.py"))
}
_READERS: list[type[Log]] = [module.READER for module in _MODULES.values() if hasattr(module, "READER")]
LOGS = {reader.name: reader for reader in sorted(_READERS, key=lambda reader: -reader.precedence)}
"""The readers by name, in the order in which they are tried."""


def log_folders() -> list[tuple[str, LogFolder]]:
    """Each agent's name with a folder of its logs, as the agent would work that out in this environment."""
    keepers = {agent: module for agent, module in _MODULES.items() if hasattr(module, "log_folders")}
    return [(agent, folder) for agent, module in keepers.items() for folder in module.log_folders()]


def open_log(stream: BinaryIO, format: str | None = None, *, checked: bool = True) -> Log:
    """Read a file. `format` names a kind of log, or the wire format of plain messages.

    With `checked`, what was not understood is a warning. If that is most of the file and no format was named, it is
    an error.
    """
    if format is not None and format not in LOGS and format not in FORMATS:
        raise unknown("format", format, [*FORMATS, *LOGS])
    log = _recognised(stream, format)
    if checked:
        log.check_coverage(refuses=format is None)
    return log


def _recognised(stream: BinaryIO, format: str | None) -> Log:
    source = read(stream)
    if format in LOGS:
        return LOGS[format](source)
    # A wire format's name does not hide a log that holds messages in that format.
    log = next((log(source) for log in LOGS.values() if log.claims(source)), None)
    return log if log and format in (None, log.format) else PlainLog(source, format)
