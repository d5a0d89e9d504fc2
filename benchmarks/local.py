"""What storing each request of a local agent costs, in room and in time.

    python benchmarks/local.py LOG... [--budget 100k]

Each log's requests go through the service as under `ctxfold serve --local`, into a new folder store. Room is that of
the records of requests, against the JSON of the last history and of all histories. Time is that of finding the
conversation and storing the request, against that of making the view.
"""

import argparse
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from ctxfold import Config
from ctxfold._agents.readers import open_log
from ctxfold._core.data import dumps, loads
from ctxfold._replay import Recording
from ctxfold._service import Ask, RequestOrigin, Service

_KINDS = tuple(b'"key":"%c' % letter for letter in b"brgnd")


def measure(path: Path, budget: str, store: Path) -> list[str]:
    config = Config.load(None, budget=budget, store=store)
    with path.open("rb") as stream:
        recording = Recording.of(path.name, open_log(stream), config)
    service, whole, origin = Service(config), recording.request, RequestOrigin(session="s")
    sizes, viewing, storing = [], [], []
    for reply in recording.replies:
        data = dumps(whole.rebuilt(whole.messages[: reply.start])[1]).encode()
        request = recording.open(loads(data))
        reading = perf_counter()
        unfolded = service.read(request, "")
        started = perf_counter()
        place = service.place(unfolded, "", origin)
        placed = perf_counter()
        prepared = service.attempts(unfolded, place.owner, Ask()).prepared
        viewed = perf_counter()
        service.record(place, prepared, "edited", is_for_a_reply=True)
        sizes.append(len(data))
        viewing.append(viewed - placed + started - reading)
        storing.append(perf_counter() - viewed + placed - started)

    lines = (line for log in store.rglob("records.jsonl") for line in log.read_bytes().splitlines())
    room = sum(len(line) for line in lines if any(kind in line[:200] for kind in _KINDS))
    cells = [f"{len(sizes):,}", f"{room / sizes[-1]:.2f}", f"{room / sum(sizes):.1%}"]
    return [
        path.name.partition(".")[0],
        *cells,
        f"{median(storing) * 1000:.1f}",
        f"{median(storing) / median(viewing):.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--budget", default="100k")
    arguments = parser.parse_args()
    print("| Log | Requests | Room, to the last history | To all histories | Median ms | To the view's |")
    print("|---|--:|--:|--:|--:|--:|")
    for path in arguments.logs:
        with TemporaryDirectory() as folder:
            print("|", " | ".join(measure(path, arguments.budget, Path(folder))), "|", flush=True)


if __name__ == "__main__":
    main()
