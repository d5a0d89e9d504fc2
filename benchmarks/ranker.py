"""The trained ranker beside the default, on each repository's transcripts with that repository left out of training.

    pip install '.[train]'
    python benchmarks/ranker.py FOLDER [--table SOURCES.tsv] [--only claude-code,codex] [--budget 32k]

The table has the columns `file` and `repository`. If the default weights were fitted to these transcripts, that favours
both the default and the ranker that starts from it. The one that starts from zero has seen nothing that it is tested
on, though the features are the same.
"""

import csv
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from ctxfold import Config
from ctxfold._cli.setup import opened
from ctxfold._replay import Playthrough, Recording
from ctxfold._replay.figures import figures
from ctxfold._text.ranker import DEFAULT, Ranker
from ctxfold._train.fit import Batch, fit
from ctxfold._train.lesson import Lesson, examples

RECENCY = Ranker({"name.age": -1, "block.age": -1})


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--table", default="SOURCES.tsv", help="In the folder.")
    parser.add_argument("--only", metavar="A,B", default="", help="Only the files whose paths begin like this.")
    parser.add_argument("--budget", default="32k")
    arguments = parser.parse_args()
    config, repositories = Config(budget=arguments.budget), defaultdict(list)
    if not (path := arguments.folder / arguments.table).is_file():
        parser.error(f"there is no table at {path}")
    with open(path, encoding="utf-8") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            if row["file"].startswith(tuple(arguments.only.split(","))):
                repositories[row["repository"]].append(str(arguments.folder / row["file"]))

    batches = [(name, Batch(examples(lesson(file, config)))) for name, files in repositories.items() for file in files]
    everywhere = defaultdict(list)
    print("| Left out | Ranker | Names missed | Quoted lines missed | Prose kept | Bill | ms |\n" + "|---" * 7 + "|")
    for left_out, files in repositories.items():
        others = [batch for name, batch in batches if name != left_out]
        rankers = {"default": DEFAULT, "trained": fit(others), "trained from zero": fit(others, Ranker({}))}
        for name, runs in played(files, rankers | {"recency only": RECENCY}, config).items():
            everywhere[name] += runs
            show(left_out, name, runs)
    for name, runs in everywhere.items():
        show("each in turn", name, runs)


def lesson(file: str, config: Config) -> Lesson:
    with opened(file) as log:
        return Lesson(Recording.of(file, log, config))


def played(files: list[str], rankers: dict[str, Ranker], config: Config) -> dict[str, list[Playthrough]]:
    runs = defaultdict(list)
    with TemporaryDirectory() as folder:
        for name, ranker in rankers.items():
            Path(folder, name).write_text(ranker.dump())
        for file in files:
            test = lesson(file, config)
            for name in rankers:
                runs[name].append(test.played(name, str(Path(folder, name))))
    return runs


def show(left_out: str, name: str, runs: list[Playthrough]) -> None:
    found, cells = figures(runs), [left_out, name]
    for what in ("names", "lines"):
        missed, needed = sum(run.counts[f"{what}_missed"] for run in runs), found["needed"][what]
        cells.append(f"{missed / needed:.1%} ({missed} of {needed})" if needed else "-")
    cells.append(f"{found['prose_kept']:.1%}" if found["needed"]["prose"] else "-")
    print("|", " | ".join([*cells, f"{found['bill']:.3f}", f"{found['ms']:.2f}"]), "|", flush=True)


if __name__ == "__main__":
    main()
