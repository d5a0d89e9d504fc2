"""The command that fits the ranker to a user's transcripts, or to generated workflows."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TypeVar

from .._core import checks
from .._core.data import Json, readable
from .._core.errors import InvalidInput
from .._core.report import pluralize
from .._replay import Recording, summary
from .._settings.config import Config, warn_of_unused
from .._text.ranker import DEFAULT, Ranker
from .replay import draw, find
from .setup import check_output, checked, config_from, opened, write_output
from .terminal import tell

if TYPE_CHECKING:
    from .._train.lesson import Lesson

T = TypeVar("T")
_HELD_OUT = 5  # Of this many conversations, one is kept for testing.
_BUDGET = 8000  # For generated workflows, which are two or three times as long.


def train(arguments: Namespace) -> None:
    """Fit the ranking of names and text to your own transcripts, or to generated workflows."""
    config, files = config_from(arguments), find(arguments.files)
    _check(arguments, files)
    warn_of_unused(config)
    if arguments.synthetic is None:
        _fit(arguments, config, _recorded(files, config, arguments.format))
        return
    from .._train.lesson import Lesson

    made = _generate(arguments)
    if arguments.targets:
        write_output(Namespace(output=arguments.targets), "".join(f"{readable(r)}\n" for rows in made for r in rows))
    if arguments.output:
        _fit(arguments, config, (Lesson.of_targets(rows, _sized(config)) for rows in _tracked(made, "Reading")))


def _check(arguments: Namespace, files: dict[str, bool]) -> None:
    if bool(files) == (arguments.synthetic is not None):
        raise InvalidInput("give either files to learn from or --synthetic N")
    if files and (arguments.domain or arguments.targets or arguments.seed):
        raise InvalidInput("--domain, --seed and --targets go with --synthetic")
    if not (arguments.output or arguments.targets):
        raise InvalidInput("name the ranker's file with -o OUT")
    if arguments.output and (arguments.output == "-" or arguments.output.lower().endswith(".gz")):
        raise InvalidInput("-o: a ranker is a plain JSON file, so name one")
    if arguments.output == arguments.targets:
        raise InvalidInput("-o and --targets name the same file")
    for file in files or [""]:
        for output in (arguments.output, arguments.targets):
            check_output(Namespace(file=file, output=output))


def _generate(arguments: Namespace) -> list[list[Json]]:
    from .._train.domain import DOMAINS
    from .._train.targets import targets, workflows

    names = [name.strip() for given in arguments.domain or DOMAINS for name in given.split(",")]
    every = workflows(checked(arguments, "synthetic", checks.size), names, checked(arguments, "seed", checks.number))
    made = list(filter(None, map(targets, _tracked(every, "Generating"))))
    tell(f"{len(made):,} of {pluralize(len(every), 'workflow')} succeeded with their targets alone, and were kept")
    return made


def _recorded(files: dict[str, bool], config: Config, format: str | None) -> Iterator["Lesson"]:
    """Read each file's lessons in turn. Other JSON in a folder is skipped."""
    from .._train.lesson import Lesson
    from .._train.targets import grouped

    skipped: list[InvalidInput] = []
    for file in _tracked(list(files), "Reading"):
        try:
            with opened(Namespace(file=file, format=format), checked=False) as log:
                if workflows := grouped(log.source.values):
                    yield from (Lesson.of_targets(rows, _sized(config)) for rows in workflows)
                else:
                    log.check_coverage(refuses=format is None)
                    yield Lesson(Recording.of(file, log, config))
        except InvalidInput as error:
            if files[file]:
                raise
            skipped.append(error)
    if len(skipped) == len(files):  # The cause is then likely to be the same for all, such as a missing budget.
        raise InvalidInput(f"no file could be read; {skipped[0]}")
    for reason in skipped:
        tell(f"warning: skipped {reason}")


def _fit(arguments: Namespace, config: Config, lessons: Iterator["Lesson"]) -> None:
    from .._train.examples import examples
    from .._train.fit import Batch, fit

    prior = Ranker.load(config.ranker) if config.ranker else DEFAULT
    batches: list[Batch] = []
    held_out: list[Lesson] = []
    for lesson in lessons:
        # A conversation that is never folded can neither teach a ranker nor tell two apart.
        if (batch := Batch(examples(lesson))).sizes:
            if (len(batches) + len(held_out)) % _HELD_OUT == 1:
                held_out.append(lesson)
            else:
                batches.append(batch)
    if not held_out:
        raise InvalidInput(
            f"training needs two conversations that outgrow the budget, one of them to test on, and found "
            f"{len(batches)}; give more, or a smaller --budget"
        )
    text = fit(batches, prior).dump()
    write_output(arguments, text)
    tell(f"trained on {pluralize(len(batches), 'conversation')}, and wrote {arguments.output}; testing on the others")
    with TemporaryDirectory() as folder:  # The output may be a pipe, or the very file that training began from.
        rankers = {"given" if config.ranker else "default": prior.dump(), "trained": text}
        for name, weights in rankers.items():
            Path(folder, name).write_text(weights)
        tests = _tracked(held_out, "Testing")
        draw(summary([[lesson.played(name, str(Path(folder, name))) for name in rankers] for lesson in tests]))


def _sized(config: Config) -> Config:
    return config if config.budget or config.window or config.model else replace(config, budget=_BUDGET)


def _tracked(items: Sequence[T], doing: str) -> Iterator[T]:
    """The items, with a progress bar if standard error is a terminal."""
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    yield from track(items, doing, console=console, transient=True, disable=not console.is_terminal)
