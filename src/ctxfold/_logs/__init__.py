"""Files that hold conversations."""

from typing import BinaryIO

from .base import Log as Log
from .plain import Plain
from .source import read


def open_log(stream: BinaryIO, format: str | None = None) -> Log:
    """Read a file."""
    return Plain(read(stream), format)
