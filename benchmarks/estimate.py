"""Compare the estimate with o200k, on the views that agents would have sent.

    python benchmarks/estimate.py FOLDER [--every N]

Each transcript under FOLDER goes through `Compactor(budget=32_000)` request by request. A sampled view is counted
twice, by the estimate and by o200k, so images and each message's overhead are the same on both sides. Needs rs-bpe.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from rs_bpe.bpe import openai

from ctxfold import Compactor, CtxfoldError, count_tokens
from ctxfold._agents.readers import open_log
from ctxfold._formats.request import open_request
from ctxfold._providers.counting import remembering

BUDGET = 32_000
O200K = remembering(openai.o200k_base().count)


def requests(recorded: Any, format: str | None) -> Iterator[Any]:
    """What the agent sent before each reply. None names a model, so that no family's factor applies."""
    whole = open_request(recorded, format)
    roles = [whole.format.read(message).role for message in whole.messages]
    for at in range(1, len(roles)):
        if roles[at] == "assistant" and roles[at - 1] != "assistant":
            request = whole.rebuilt(whole.messages[:at])[1]
            yield request if whole.body is None else {k: v for k, v in request.items() if k != whole.format.model_key}


def ratios(path: Path, every: int) -> Iterator[float]:
    """The estimate over the o200k count, for the sampled views of one transcript."""
    with path.open("rb") as stream:
        log = open_log(stream)
    compactor = Compactor(budget=BUDGET)
    # The first few messages may not show their format.
    options = {**log.options, "format": open_request(log.recorded, log.format).format.name}
    for number, request in enumerate(requests(log.recorded, options["format"])):
        view = compactor.prepare(request, **options)
        if number % every == 0:
            yield count_tokens(view.request, **options) / count_tokens(view.request, counter=O200K, **options)


def show(name: str, found: list[float]) -> None:
    print(f"{name:56}{len(found):>7,}{min(found):>8.3f}{fmean(found):>8.3f}{max(found):>9.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the estimate with o200k on a folder of transcripts.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="Count only every Nth view.")
    arguments = parser.parse_args()
    if arguments.every < 1:
        parser.error("--every must be 1 or more")

    print(f"{'transcript':56}{'views':>7}{'lowest':>8}{'mean':>8}{'highest':>9}")
    everything: list[float] = []
    for path in sorted(path for path in arguments.folder.rglob("*.json*") if path.is_file()):
        try:
            found = list(ratios(path, arguments.every))
        except CtxfoldError as error:
            print(f"skipped {path}: {error}", file=sys.stderr)
            continue
        if found:
            show(str(path.relative_to(arguments.folder)), found)
            everything += found
    if not everything:
        sys.exit(f"no transcripts with a reply in {arguments.folder}")
    show("all" if arguments.every == 1 else f"all (one view in {arguments.every})", everything)
    print(f"{sum(ratio < 1 for ratio in everything):,} views are below o200k")


if __name__ == "__main__":
    main()
