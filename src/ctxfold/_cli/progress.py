"""A progress bar on standard error, if that is a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .terminal import harmless

if TYPE_CHECKING:
    from rich.progress import Progress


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
