"""The command. Exit status is 0, 2 for bad input or usage, 3 for a conversation that cannot fit, and 1 otherwise."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .._core.checks import without_password
from .._core.data import MAX_DEPTH
from .._core.errors import CannotFit, CtxfoldError, InvalidInput
from .terminal import tell


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # A status bar asks often. Under `run` the proxy keeps the line in a file, and nothing else need be loaded.
    if list(sys.argv[1:] if argv is None else argv) == ["status", "--line"]:
        with suppress(KeyError, OSError):
            sys.stdout.write(Path(os.environ["CTXFOLD_STATUS"]).read_text(encoding="utf-8"))
            return 0
    try:
        from .arguments import parser

        arguments = parser().parse_args(argv)
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: tell(f"ctxfold: warning: {message}")
            arguments.run(arguments)
    except BrokenPipeError:  # The reader has seen enough. Python would complain again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except RecursionError:
        return _fail(f"the input is nested more than {MAX_DEPTH} levels deep", 2)
    except (CtxfoldError, OSError) as error:
        return _fail(error, 2 if isinstance(error, InvalidInput) else 3 if isinstance(error, CannotFit) else 1)
    return 0


def _fail(cause: object, status: int) -> int:
    tell(f"ctxfold: {' '.join(without_password(cause).splitlines())}")
    return status
