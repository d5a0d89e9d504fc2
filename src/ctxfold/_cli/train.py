"""The command that fits the ranker to a user's transcripts, or to generated workflows."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from .._core import checks
from .._core.data import Json, readable
from .._core.errors import InvalidInput
from .._core.report import pluralize
from .._replay import Recording, summary
from .._settings.config import Config, warn_of_unused
from .._text.ranker import DEFAULT, Ranker
from .replay import draw, find, read_each
from .setup import check_output, checked, config_from, opened, write_output
from .terminal import tell, tracked

if TYPE_CHECKING:
    from .._train.lesson import Lesson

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
        write_output(arguments.targets, "".join(f"{readable(r)}\n" for rows in made for r in rows))
    if arguments.output:
        _fit(arguments, config, (Lesson.of_targets(rows, _sized(config)) for rows in tracked(made, "Reading")))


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
            check_output(output, file)


def _generate(arguments: Namespace) -> list[list[Json]]:
    from .._train.targets import targets, workflows
    from .._train.workflow import DOMAINS

    names = [name.strip() for given in arguments.domain or DOMAINS for name in given.split(",")]
    every = workflows(checked(arguments, "synthetic", checks.size), names, checked(arguments, "seed", checks.number))
    made = list(filter(None, map(targets, tracked(every, "Generating"))))
    tell(f"{len(made):,} of {pluralize(len(every), 'workflow')} succeeded with their targets alone, and were kept")
    return made


def _recorded(files: dict[str, bool], config: Config, format: str | None) -> Iterator["Lesson"]:
    """Read each file's lessons in turn. Other JSON in a folder is skipped."""
    from .._train.lesson import Lesson
    from .._train.targets import grouped

    def read(file: str) -> Iterator[Lesson]:
        with opened(file, format, checked=False) as log:
            if workflows := grouped(log.source.values):
                yield from (Lesson.of_targets(rows, _sized(config)) for rows in workflows)
            else:
                log.check_coverage(refuses=format is None)
                yield Lesson(Recording.of(file, log, config))

    return (lesson for _, lesson in read_each(tracked(list(files.items()), "Reading"), read, "read"))


def _fit(arguments: Namespace, config: Config, lessons: Iterator["Lesson"]) -> None:
    from .._train.fit import Batch, fit
    from .._train.lesson import examples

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
    write_output(arguments.output, text)
    tell(f"trained on {pluralize(len(batches), 'conversation')}, and wrote {arguments.output}; testing on the others")
    with TemporaryDirectory() as folder:  # The output may be a pipe, or the very file that training began from.
        rankers = {"given" if config.ranker else "default": prior.dump(), "trained": text}
        for name, weights in rankers.items():
            Path(folder, name).write_text(weights)
        tests = tracked(held_out, "Testing")
        draw(summary([[lesson.played(name, str(Path(folder, name))) for name in rankers] for lesson in tests]))


def _sized(config: Config) -> Config:
    return config if config.budget or config.window or config.model else replace(config, budget=_BUDGET)
