"""Compare what sessions' input really cost with our estimate of the same runs, and with ctxfold's.

    python benchmarks/real_cost.py FOLDER... [--gaps]

It takes the logs under the folders that record usage, and plays each as `ctxfold sessions --estimate` does. `--gaps`
instead takes the estimate apart: from the log's text alone, and then with each thing that the usage adds.
"""

import argparse
import sys
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

from ctxfold import Config, CtxfoldError
from ctxfold._agents.log import Log
from ctxfold._agents.readers import open_log
from ctxfold._cli.sessions import under_run
from ctxfold._replay import Cost, Recording
from ctxfold._replay.as_recorded import AsRecorded

AGENTS = {"claude-code": "claude", "gemini-cli": "gemini"}


def logs(folders: list[Path]) -> Iterator[tuple[str, Log]]:
    for path in sorted(path for folder in folders for path in folder.rglob("*.json*") if path.is_file()):
        try:
            with path.open("rb") as stream:
                log = open_log(stream)
        except CtxfoldError as error:
            print(f"skipped {path}: {error}", file=sys.stderr)
            continue
        charges = log.charges()
        if charges and all(charge.dollars for charge in charges):
            yield f"{log.name}/{path.name.partition('.')[0]}", log


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


def dollars(costs: list[Cost]) -> float:
    return reduce(Cost.plus, costs).dollars or 0.0


def prices(real: float, estimated: float, with_ctxfold: float) -> list[str]:
    gap, saved = estimated / real - 1, 1 - with_ctxfold / estimated
    return [f"${real:.2f}", f"${estimated:.2f}", f"{gap:+.1%}", f"${with_ctxfold:.2f}", f"{saved:.0%}"]


def compare(folders: list[Path]) -> None:
    heading(
        "Log",
        "Real",
        "Estimate",
        "Gap",
        "With ctxfold",
        "Saved",
        "Budget",
        "Agent's compactions",
        "ctxfold's",
        "Look-ups",
    )
    results = []
    for name, log in logs(folders):
        result = under_run(AGENTS.get(log.name, log.name), log, Config())
        results.append([dollars([cost]) for cost in (result.reported, result.as_recorded, result.with_ctxfold)])
        row(name, *prices(*results[-1]), f"{result.budget:,}", *result[-3:])
    if not results:
        sys.exit("no log records usage at a known price")
    row("All", *prices(*map(sum, zip(*results, strict=True))), "", "", "", "")


def stages(agent: AsRecorded, factor: float) -> list[float]:
    """The estimate with more and more of what the usage tells. All have the agent's compactions and prices."""
    unseen, scale, cold = agent.unseen, agent.scale, agent.cold
    found = []
    for terms in ((0, factor, set()), (unseen, scale, set()), (unseen, scale, cold)):
        agent.unseen, agent.scale, agent.cold = terms
        found.append(dollars(agent.estimated()))
    return found


def gaps(folders: list[Path]) -> None:
    heading("Log", "Real", "From the text", "With its sizes", "With its lost caches", "Unseen", "Scale", "Lost caches")
    results = []
    for name, log in logs(folders):
        recording = Recording.of(name, log, Config(budget="100m", model=log.model))
        agent = recording.as_recorded
        real, estimates = dollars(agent.reported()), stages(agent, recording.tokens(1000) / 1000)
        results.append([real, *estimates])
        shares = (f"{each / real - 1:+.0%}" for each in estimates)
        row(name, f"${real:.2f}", *shares, f"{agent.unseen:,}", f"{agent.scale:.2f}", len(agent.cold) - 1)
    if not results:
        sys.exit("no log records usage at a known price")
    real, *estimates = map(sum, zip(*results, strict=True))
    row("All", f"${real:.2f}", *(f"{each / real - 1:+.0%}" for each in estimates), "", "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare real input costs with estimates, with and without ctxfold.")
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--gaps", action="store_true", help="Show what the estimate owes to the recorded usage.")
    arguments = parser.parse_args()
    (gaps if arguments.gaps else compare)(arguments.folders)


if __name__ == "__main__":
    main()
