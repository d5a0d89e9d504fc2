"""What ctxfold's own tools cost: tool definitions on demand beside sending them all, and the delay of a plain reply.

    python benchmarks/tools.py reach FOLDER [--budget 32000]
    python benchmarks/tools.py delay [--requests 200]

FOLDER has `tools.json.gz`, a list of tools in Chat Completions' shape, and `tasks.json.gz`, a list of tasks with a
`request`, its `steps` and the `tools` that it needs. The scripted model searches once for each step, in the step's own
words, and then calls each needed tool that it has been shown, one reply at a time. Tokens are o200k's, of the JSON that
the model reads. The bill is for input, in plain tokens: what the request before had is read from the cache at 0.1, and
the rest is written to it at 1.25. With all tools sent, they are either written once for each task, or always cached.
"""

import gzip
import json
import statistics
import sys
import time
from argparse import ArgumentParser
from contextlib import ExitStack
from itertools import cycle, islice, permutations, product
from pathlib import Path
from tempfile import TemporaryDirectory

from rs_bpe.bpe import openai as tokenizers

from ctxfold import Compactor, tool_definitions
from ctxfold.integrations.sdk import wrap

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.histories import Script
from support.proxy import Proxy
from support.rounds import APIS, Model, Seen, client_for, methods_of, names_in, request_for, shown_in, tool
from support.upstream import Call, Upstream

_READ, _WRITTEN = 0.1, 1.25
_MODELS = (("chat", "gpt-5"), ("responses", "gpt-5.4"), ("messages", "claude-sonnet-4-5"))
_O200K = tokenizers.o200k_base()


def tokens(value: object) -> int:
    return _O200K.count(json.dumps(value, ensure_ascii=False))


def bill(sizes: list[int], cached: int = 0) -> float:
    """The price of some requests, each of which extends the one before."""
    earlier = [cached, *sizes]
    return sum(
        _READ * min(old, size) + _WRITTEN * max(0, size - old) for old, size in zip(earlier, sizes, strict=False)
    )


def solve(api: str, name: str, client: object, upstream: Upstream, tools: list, task: dict) -> dict:
    """One task's figures."""
    called: list[str] = []

    def answer(request):
        if len(model.requests) == 1:
            return [Call("find_tools", {"query": step}) for step in task["steps"]]
        direct, described = shown_in(request)
        for needed in task["tools"]:
            if needed not in called and needed in direct | described:
                return [Call(needed, {}) if needed in direct else Call("call_tool", {"name": needed, "arguments": {}})]
        return ["Done."]

    upstream.script = model = Model(answer)
    messages, histories = [APIS[api].user(task["request"])], []
    while True:
        histories.append(tokens(messages))
        seen = Seen(api, client, messages, tools=tools, model=name)
        if not seen.calls:
            break
        called += [name for _, name, _ in seen.calls]
        messages += seen.answered()

    def read(request) -> list:
        direct = shown_in(request)[0]
        return [one for one in request.body["tools"] if names_in([one])[0] in direct]

    def defined(request) -> list:
        return read(request) + [one for item in request.messages for one in item.get("tools", ())]

    everything = tokens(tools)
    return {
        "needed": len(task["tools"]),
        "reached": len(called),
        "declared": max(tokens(defined(request)) for request in model.requests[:2]),
        "bill": bill([tokens(read(request)) + tokens(request.messages) for request in model.requests]),
        "all": bill([everything + size for size in histories]),
        "all, cached": bill([everything + size for size in histories], everything),
    }


def reach(folder: Path, budget: int) -> None:
    functions, tasks = (
        json.loads(gzip.decompress((folder / f"{name}.json.gz").read_bytes())) for name in ("tools", "tasks")
    )
    print(
        "| API, model | Most declared and loaded | Needed tools reached | Bill | All sent | All sent and cached |\n"
        + "|---" * 6
        + "|"
    )
    with Upstream(None) as upstream:
        for api, name in _MODELS:
            tools = [tool(api, **one["function"]) for one in functions]
            client = wrap(client_for(api, upstream.url), Compactor(budget=budget), tools=True)
            rows = [solve(api, name, client, upstream, tools, task) for task in tasks]
            upstream.requests.clear()
            share = sum(row["reached"] for row in rows) / sum(row["needed"] for row in rows)
            bills = (f"{statistics.mean(row[key] for row in rows):,.0f}" for key in ("bill", "all", "all, cached"))
            print(f"| {api}, `{name}` | {max(row['declared'] for row in rows):,} | {share:.1%} | {' | '.join(bills)} |")


def delay(requests: int) -> None:
    """The sides take turns, with the same 100 steps of history and 20 tools, on a folder store.

    The control has ctxfold's tools off, and sends their two definitions as its own. It runs twice, to show the noise.
    The figure is the first decile of the times to the first event, which other work on the machine disturbs least.
    """
    print("| Way in | API | Without the tools | Control | Control again | With the tools |\n" + "|---" * 6 + "|")
    sides = (False, False, False, True)
    with Upstream(Model(lambda request: ["Done."])) as upstream, TemporaryDirectory() as folder, ExitStack() as stack:
        flags = [("--store", f"{folder}/proxy{side}", *["--tools"] * on) for side, on in enumerate(sides)]
        proxies = [stack.enter_context(Proxy(upstream.url, "--budget", 100_000, *more)) for more in flags]
        for way, api in product(("wrap", "proxy"), APIS):
            clients = [client_for(api, proxy.url if way == "proxy" else upstream.url) for proxy in proxies]
            if way == "wrap":
                clients = [
                    wrap(client, Compactor(budget=100_000, store=f"{folder}/{side}"), tools=sides[side])
                    for side, client in enumerate(clients)
                ]
            history = Script(APIS[api]).user("Check the jobs.").work(100, size=5).messages
            tools = [tool(api, f"tool_{number}", "Does one thing. " * 20) for number in range(20)]
            with_ours = [*tool_definitions(APIS[api].name), *tools]
            times: list[list[float]] = [[] for _ in sides]
            for order in islice(cycle(permutations(range(len(sides)))), requests):
                for side in order:
                    # The SDK's own checks of a long request would hide the difference.
                    body = {APIS[api].key: history, "tools": with_ours if side in (1, 2) else tools}
                    request, started = request_for(api, [], stream=True, extra_body=body), time.perf_counter()
                    with methods_of(api, clients[side]).create(**request) as stream:
                        next(stream)
                        times[side].append(time.perf_counter() - started)
                        list(stream)
            upstream.requests.clear()
            deciles = (f"{1000 * statistics.quantiles(one, n=10)[0]:.2f} ms" for one in times)
            print(f"| {way} | {api} | {' | '.join(deciles)} |")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["reach", "delay"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--budget", type=int, default=32_000)
    parser.add_argument("--requests", type=int, default=200)
    given = parser.parse_args()
    reach(given.folder, given.budget) if given.what == "reach" else delay(given.requests)
