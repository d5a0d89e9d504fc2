"""Files that hold conversations."""

from typing import BinaryIO

from .._core.errors import unknown
from .._formats import FORMATS
from .atif import Atif
from .base import Log as Log
from .charges import Charge as Charge
from .claude_code import ClaudeCode
from .codex import Codex
from .copilot_cli import CopilotCli
from .gemini_cli import GeminiCli
from .opencode import OpenCode
from .pi import Pi
from .plain import Plain
from .rollout import Rollout
from .roo import Roo
from .source import read

LOGS: dict[str, type[Log]] = {
    log.name: log for log in (Pi, Codex, ClaudeCode, Rollout, Roo, OpenCode, GeminiCli, CopilotCli, Atif)
}


def open_log(stream: BinaryIO, format: str | None = None, *, checked: bool = True) -> Log:
    """Read a file. `format` names a kind of log, or the wire format of plain messages.

    If it is `checked`, what was not understood is a warning. Where that is most of it and no format was named, it is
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
    return log if log and format in (None, log.format) else Plain(source, format)
