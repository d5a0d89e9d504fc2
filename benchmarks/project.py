"""How the time of an agent's search grows with the number of its project's sessions.

    python benchmarks/project.py [--sessions 100 1000]

Each session is generated, has ten steps with about 1 kB in each, and is stored in a folder as `ctxfold run` stores it.
Words are drawn by Zipf's law from 20,000. Times are medians of the processor's, in milliseconds. The first search,
which writes out and indexes all sessions, is timed by itself.
"""

import argparse
import resource
import subprocess
import sys
from collections.abc import Callable
from itertools import accumulate
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time

from ctxfold import Config
from ctxfold._core.owner import Owner
from ctxfold._formats.request import open_request
from ctxfold._proxy.options import LOCAL_SCOPE
from ctxfold._service import Ask, RequestOrigin, Service

_WORDS = [f"w{number}x" for number in range(20_000)]
_WEIGHTS = list(accumulate(1 / (rank + 1) for rank in range(len(_WORDS))))
_QUERIES = {"a name in one session": "TICKET7", "three usual words": "w40x w300x w2000x", "the commonest word": "w0x"}
_TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]


def store_session(service: Service, number: int) -> None:
    random = Random(number)
    messages: list[object] = [{"role": "user", "content": f"Work on TICKET{number}."}]
    for step in range(10):
        call = {"id": f"c{step}", "type": "function", "function": {"name": "bash", "arguments": '{"command": "ls"}'}}
        output = "\n".join(" ".join(random.choices(_WORDS, cum_weights=_WEIGHTS, k=12)) for _ in range(15))
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{step}", "content": output},
        ]
    unfolded = service.read(open_request({"model": "gpt-5", "tools": _TOOLS, "messages": messages}), LOCAL_SCOPE)
    origin = RequestOrigin(agent="generated", folder="/project", run=str(number), session=str(number))
    place = service.place(unfolded, LOCAL_SCOPE, origin)
    service.record(place, service.attempts(unfolded, place.owner, Ask()).prepared, "unchanged", True)


def timed(work: Callable[[], object], times: int) -> float:
    def now() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return process_time() + children.ru_utime + children.ru_stime

    taken = []
    for _ in range(times):
        started = now()
        work()
        taken.append(1000 * (now() - started))
    return median(taken)


def measure(sessions: int, store: str) -> dict[str, float]:
    service = Service(Config(store=store, budget=100_000))
    for number in range(sessions):
        store_session(service, number)

    def tool(query: str) -> None:
        answer = service.for_run(LOCAL_SCOPE, "0").run_tool([Owner(LOCAL_SCOPE)], "search_history", {"query": query})
        assert "generated" in answer.text

    def command(query: str) -> None:
        words = [sys.executable, "-m", "ctxfold", "search", query, "--run", "0", "--store", store]
        subprocess.run(words, check=True, capture_output=True)

    figures = {"The first search": timed(lambda: tool("TICKET7"), 1)}
    for name, query in _QUERIES.items():
        figures[f"The tool, for {name}"] = timed(lambda query=query: tool(query), 15)
    figures["The command, for three usual words"] = timed(lambda: command(_QUERIES["three usual words"]), 3)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sessions", type=int, nargs=2, default=[100, 1000])
    few, many = parser.parse_args().sessions
    with TemporaryDirectory() as one, TemporaryDirectory() as other:
        small, large = measure(few, one), measure(many, other)
    print(f"| | {few:,} sessions | {many:,} sessions | Ratio |\n|---|--:|--:|--:|")
    for name in small:
        print(f"| {name} | {small[name]:,.1f} | {large[name]:,.1f} | {large[name] / small[name]:.1f} |")


if __name__ == "__main__":
    main()
