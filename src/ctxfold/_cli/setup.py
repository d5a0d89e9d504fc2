"""What the commands share: their settings, their input and their output."""

import gzip
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from .._agents.log import Log
from .._agents.readers import open_log
from .._core.checks import Check
from .._core.errors import InvalidInput
from .._core.files import write_whole
from .._settings.config import Config, configure
from .terminal import encoded, show, tell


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
def opened(arguments: Namespace, checked: bool = True) -> Iterator[Log]:
    """The input file. While it is in use, errors about input get its name."""
    piped = arguments.file == "-"
    name = "standard input" if piped else arguments.file
    try:
        try:
            with open(0 if piped else name, "rb", closefd=not piped) as stream:
                log = open_log(stream, arguments.format, checked=checked)
        except OSError as error:
            raise InvalidInput(error.strerror) from None
        yield log
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None
    for warning in dict.fromkeys(log.warnings):
        tell(f"warning: {name}: {warning}")


def check_output(arguments: Namespace) -> None:
    """Refuse an output that cannot or must not be written, before any work is done."""
    if arguments.output in (None, "-"):
        return
    output = Path(arguments.output)
    if output.is_dir() or not output.parent.is_dir():
        raise InvalidInput(f"{output}: {'is a folder' if output.is_dir() else 'its folder does not exist'}")
    source = 0 if arguments.file == "-" else arguments.file
    if output.is_file() and os.path.exists(source) and os.path.samestat(output.stat(), os.stat(source)):
        raise InvalidInput(f"{output}: is the input, which is never overwritten; name another file")


def write_output(arguments: Namespace, text: str) -> None:
    """Write the result, whole or not at all."""
    if arguments.output in (None, "-"):
        show(text)
        return
    output = Path(arguments.output)
    data = gzip.compress(encoded(text), mtime=0) if output.suffix.lower() == ".gz" else encoded(text)
    try:
        if output.exists() and not output.is_file():  # A device or a pipe must not be replaced.
            output.write_bytes(data)
        else:
            write_whole(output.resolve(), [data])
    except OSError as error:
        raise OSError(f"cannot write {output}: {error.strerror}") from None
