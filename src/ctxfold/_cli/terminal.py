"""Output and progress bars. Transcripts hold escape sequences, and a terminal would obey them."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Control characters spelt out, in the way that JSON also understands."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def harmless_line(text: str, width: int) -> str:
    """A harmless text for a cell of a table."""
    line = harmless(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def encoded(text: str) -> bytes:
    """UTF-8, with a lone surrogate as the escape that it was in the JSON."""
    return text.encode(errors="backslashreplace")


def show(text: str) -> None:
    """Write a result to standard output: exactly, unless that is a terminal."""
    sys.stdout.buffer.write(encoded(harmless(text) if sys.stdout.isatty() else text))
    sys.stdout.buffer.flush()


def tell(text: object) -> None:
    """Write a report, a warning or an error to standard error."""
    if sys.stderr:  # If standard error was closed, `print` would write among the output.
        print(harmless(str(text)), file=sys.stderr)


# A progress bar on standard error, if that is a terminal.


class Bar:
    """A progress bar that counts items, and shares of the one in hand."""

    def __init__(self, progress: "Progress", items: int) -> None:
        self._progress, self._task = progress, progress.add_task("", total=items)

    def start(self, number: int, name: str) -> None:
        """Go on to an item. They are counted from 0."""
        self._progress.update(self._task, completed=number, description=harmless(name))

    def advance(self, share: float) -> None:
        """Note that a share of an item is done."""
        self._progress.advance(self._task, share)


@contextmanager
def progress_bar(items: int) -> Iterator[Bar]:
    """A bar that is gone when the work is done."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        yield Bar(progress, items)


def tracked(items: Sequence[T], doing: str) -> Iterator[T]:
    """The items, with a progress bar while they are worked through."""
    with progress_bar(len(items)) as bar:
        for number, item in enumerate(items):
            bar.start(number, doing)
            yield item
