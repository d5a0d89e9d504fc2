"""The command that compares strategies on a user's own transcripts."""

import json
import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from .._agents.log import Log
from .._core.data import Json
from .._core.errors import InvalidInput
from .._core.report import pluralize
from .._replay import Playthrough, Recording, Strategy, choose, play, summary
from .._replay.figures import COLUMNS, against_what, misses, verdict
from .._settings.config import Config, warn_of_unused
from .._web.replayed import replay_page
from .setup import check_output, config_from, opened, write_output
from .terminal import harmless, progress_bar, show, tell

T = TypeVar("T")
_SUFFIXES = (".json", ".jsonl", ".ndjson")
MakeRecording = Callable[[str, Log, Config], Recording]


def replay(arguments: Namespace) -> None:
    """Compare strategies on your own transcripts, request by request."""
    config = config_from(arguments)
    warn_of_unused(config)
    names = arguments.strategy and [name.strip() for given in arguments.strategy for name in given.split(",")]
    strategies = choose(names and list(filter(None, names)), config)
    files = find(arguments.files)
    if arguments.html == "-" and arguments.json:
        raise InvalidInput("--json and --html - would both write to standard output")
    for file in files:
        check_output(arguments.html, file)
    played = compare(
        files, strategies, config, format=arguments.format, detailed=bool(arguments.html), with_misses=arguments.json
    )
    if arguments.html:  # Before the table, whose reader may have gone.
        write_output(arguments.html, harmless(replay_page(played)))
    if arguments.json:
        show(json.dumps(summary(played) | {"misses": misses(played)}, ensure_ascii=False, indent=2) + "\n")
    elif arguments.html != "-":
        draw(summary(played))
    if arguments.html not in (None, "-"):
        tell(f"The page is in {arguments.html}")


def find(paths: Sequence[str]) -> dict[str, bool]:
    """The files to play, and for each whether it was named or only found in a folder."""
    files: dict[str, bool] = {}
    for path in paths:
        if path == "-" or not os.path.isdir(path):
            if path != "-" and not os.path.exists(path):  # Say so now, not after playing all the others.
                raise InvalidInput(f"{path}: No such file or directory")
            files[path] = True
            continue
        inside = sorted(Path(path).rglob("*"))
        found = [str(file) for file in inside if file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)]
        if not (found := list(filter(os.path.isfile, found))):
            raise InvalidInput(f"{path}: the folder has no .json or .jsonl file")
        files |= {file: False for file in found if file not in files}
    return files


def compare(
    files: dict[str, bool],
    strategies: Sequence[Strategy],
    config: Config,
    *,
    format: str | None = None,
    detailed: bool = False,
    with_misses: bool = False,
    make_recording: MakeRecording = Recording.of,
) -> list[list[Playthrough]]:
    """Play each file through each strategy, with a progress bar if standard error is a terminal."""
    played = []
    with progress_bar(len(files)) as bar:
        for number, recording in _recordings(files, config, format, make_recording):
            bar.start(number, Path(recording.name).name)
            advance = partial(bar.advance, 1 / (len(strategies) * len(recording.replies)))
            runs = [play(recording, one, detailed=detailed or with_misses, advance=advance) for one in strategies]
            if not detailed:  # A timeline holds all of its transcript.
                runs = [replace(run, timeline=None) for run in runs]
            played.append(runs)
    return played


def draw(figures: Json) -> None:
    """Print a row for each figure, and a column for each strategy that the terminal has room for."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console, recordings, strategies = Console(), figures["transcripts"], figures["strategies"]
    budgets = " to ".join(dict.fromkeys(f"{pick(t['budget'] for t in recordings):,}" for pick in (min, max)))
    title = (
        f"{pluralize(figures['requests'], 'request')} from {pluralize(len(recordings), 'transcript')}, budget {budgets}"
    )
    console.print(Text(title, "bold"))
    console.print(Text(harmless(verdict(figures))))
    names, at_once = list(strategies), max(1, (console.width - 20) // 15)
    for start in range(0, len(names), at_once):
        table, shown = Table("", box=box.SIMPLE_HEAD, pad_edge=False), names[start : start + at_once]
        for name in shown:
            table.add_column(Text(harmless(name)), justify="right", overflow="fold")
        for column in COLUMNS:
            cells = [
                Text(column.show(strategies[n]), "red" if column.is_alarming(strategies[n]) else "") for n in shown
            ]
            table.add_row(column.title, *cells)
        console.print(table)
    console.print(Text("The bill is input at cache prices, where a history that is never compacted is 1.", "dim"))
    console.print(Text(against_what(figures), "dim"))


def _recordings(
    files: dict[str, bool], config: Config, format: str | None, make_recording: MakeRecording
) -> Iterator[tuple[int, Recording]]:
    def read(file: str) -> list[Recording]:
        with opened(file, format) as log:
            return [make_recording(file, log, config)]

    return read_each(files.items(), read, "replayed")


def read_each(
    files: Iterable[tuple[str, bool]], read: Callable[[str], Iterable[T]], purpose: str
) -> Iterator[tuple[int, T]]:
    """What is read from each of `find`'s files in turn, with the file's place. Other JSON in a folder is skipped."""
    skipped: list[InvalidInput] = []
    any_read = False
    for number, (file, named) in enumerate(files):
        try:
            yield from ((number, item) for item in read(file))
            any_read = True
        except InvalidInput as error:
            if named:
                raise
            skipped.append(error)
    if not any_read:  # The cause is then likely to be the same for all, such as a missing budget.
        raise InvalidInput(f"no file could be {purpose}; {skipped[0]}")
    for reason in skipped:
        tell(f"warning: skipped {reason}")
