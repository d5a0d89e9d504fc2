"""`ctxfold serve` beside `cliff serve`: added latency, concurrent streams, stalls and memory.

    pip install '.[proxy]' -r benchmarks/requirements.txt
    python benchmarks/proxy.py [latency] [streams] [stall] [memory] [--conversations 1000]

Requests are generated Chat Completions of about 100,000 tokens, and the upstream is a local one that answers at once.
Both proxies have their defaults, but for the size at which they compact, which is the same. ctxfold stores what it
removes in a folder; cliff keeps its summaries in memory. Each measurement has new processes. Memory is read from /proc.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import NamedTuple

import aiohttp
from aiohttp import web
from scale import history

from ctxfold import Compactor, count_tokens
from ctxfold._core.data import Json

PROXIES = ("ctxfold", "cliff")
TOKENS, STREAMS, EVENTS = 100_000, 200, 20
ROOMY, TIGHT = 400_000, 64_000  # Budgets.
_ROUTE = "/v1/chat/completions"


class Server(NamedTuple):
    url: str
    pid: int


def main() -> None:
    measures = {measure.__name__: measure for measure in (latency, streams, stall, memory)}
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measures", nargs="*", default=list(measures), help=", ".join(measures))
    parser.add_argument("--conversations", type=int, default=1000)
    parser.add_argument("--upstream", type=int, help=SUPPRESS)
    arguments = parser.parse_args()
    if arguments.upstream:
        return serve_upstream(arguments.upstream)
    if unknown := set(arguments.measures) - measures.keys():
        parser.error(f"no such measure: {', '.join(unknown)}")

    async def run(upstream: Server) -> None:
        headers = {"Authorization": "Bearer dummy", "Content-Type": "application/json"}
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
        async with aiohttp.ClientSession(connector=connector, headers=headers, raise_for_status=True) as client:
            for name in arguments.measures:
                await measures[name](client, upstream, *[arguments.conversations] * (name == "memory"))
                print(flush=True)

    with started(__file__, "--upstream") as upstream:
        return asyncio.run(run(upstream))


async def latency(client: aiohttp.ClientSession, upstream: Server) -> None:
    """One conversation grows step by step. Each request goes directly and through each proxy, in rotating order."""
    print(f"Median added latency, from {0.8 * TOKENS:,.0f} to {1.2 * TOKENS:,.0f} tokens")
    messages = history(int(1.2 * TOKENS))
    ends = [at for at, message in enumerate(messages, 1) if message["role"] == "tool"]
    first = next(end for end in ends if count_tokens(messages[:end]) >= 0.8 * TOKENS)
    for label, budget in (("no compaction", ROOMY), ("compacted to 64k", TIGHT), ("compacted to 16k", 16_000)):
        with proxy("ctxfold", upstream, budget) as ours, proxy("cliff", upstream, budget) as theirs:
            times: dict[Server, list[float]] = {upstream: [], ours: [], theirs: []}
            for turn, end in enumerate(ends):
                data, servers = body(messages[:end]), list(times)
                for server in servers[turn % 3 :] + servers[: turn % 3]:
                    seconds, received = await ask(client, server, data)
                    if end >= first:
                        assert (received < len(data) * 0.9) == (budget < TOKENS and server is not upstream)
                        times[server].append(seconds)
        a, b = (median(t - d for t, d in zip(times[s], times[upstream], strict=True)) for s in (ours, theirs))
        added = f"ctxfold{a * 1e3:6.2f} ms, cliff{b * 1e3:6.2f} ms, ratio {a / b:.2f}"
        print(f"{label:18}{added}, {len(times[ours])} requests")


async def streams(client: aiohttp.ClientSession, upstream: Server) -> None:
    """New conversations, each to be compacted. The upstream holds them until all are open or no more arrive."""
    print(f"{STREAMS} streams at once")

    async def stream(server: Server, data: bytes) -> int:
        async with client.post(server.url + _ROUTE, data=data) as reply:
            *events, last, done = (await reply.text()).split("\n\n")[:-1]
        assert len(events) == EVENTS and done == "data: [DONE]"
        return json.loads(last.removeprefix("data: "))["together"]

    bodies = [conversation(number, stream=True) for number in range(STREAMS)]
    for name in PROXIES:
        with proxy(name, upstream, TIGHT) as server:
            start = time.perf_counter()
            ended = await asyncio.gather(*(stream(server, data) for data in bodies), return_exceptions=True)
            whole, seconds = [most for most in ended if isinstance(most, int)], time.perf_counter() - start
            counts = f"{len(whole)} complete, {max(whole, default=0)} open together"
            counts += "".join({f", {type(error).__name__}" for error in ended if isinstance(error, Exception)})
            print(f"{name:8}{counts}, {seconds:.1f} s, peak {resident(server, 'VmHWM'):.0f} MB")


async def stall(client: aiohttp.ClientSession, upstream: Server) -> None:
    """Small requests, one after another, alone and then while new histories of 2M tokens are compacted in turn."""
    print("Latency of small requests: median, 99th percentile and worst")
    small, large = body(history(2000)), [conversation(number, 2_000_000) for number in range(3)]

    async def compact(server: Server) -> float:
        return median([(await ask(client, server, data))[0] for data in large])

    for name in PROXIES:
        with proxy(name, upstream, TIGHT) as server:
            await ask(client, server, conversation(0))  # Whatever is imported on first use.
            alone, during = [(await ask(client, server, small))[0] for _ in range(300)], []
            compacting = asyncio.create_task(compact(server))
            while not compacting.done() or len(during) < 2:
                during.append((await ask(client, server, small))[0])
        for label, times in (("alone", alone), ("during", during)):
            figures = median(times), quantiles(times, n=100, method="inclusive")[-1], max(times)
            print(
                f"{name:8}{label:7}{''.join(f'{1e3 * seconds:8.1f}' for seconds in figures)} ms, {len(times)} requests"
            )
        slower, worst = median(during) / median(alone), max(during) / compacting.result()
        print(
            f"{name:8}median {slower:.1f} times; the worst is {worst:.2f} of a compaction's {compacting.result():.2f} s"
        )


async def memory(client: aiohttp.ClientSession, upstream: Server, conversations: int) -> None:
    """Conversations that share no text, four at a time. Each is compacted, and then sent once more."""
    quarter = conversations // 4
    print(f"Resident memory at the start, and after each {quarter} conversations")

    async def converse(server: Server, numbers: Iterator[int]) -> None:
        for data in map(conversation, numbers):
            for _ in range(2):
                assert (await ask(client, server, data))[1] < 0.9 * len(data)

    for name in PROXIES:
        with proxy(name, upstream, TIGHT) as server:
            sizes = [resident(server)]
            for start in range(0, 4 * quarter, quarter):
                numbers = iter(range(start, start + quarter))
                await asyncio.gather(*(converse(server, numbers) for _ in range(4)))
                sizes.append(resident(server))
            shown = "".join(f"{size:6.0f}" for size in sizes)
            print(f"{name:8}{shown} MB, last against first quarter {sizes[-1] / sizes[1]:.2f}", flush=True)


async def ask(client: aiohttp.ClientSession, server: Server, data: bytes) -> tuple[float, int]:
    """The seconds until the whole reply, and the bytes that reached the upstream."""
    start = time.perf_counter()
    async with client.post(server.url + _ROUTE, data=data) as reply:
        answer = await reply.read()
    return time.perf_counter() - start, json.loads(answer)["received"]


def body(messages: list[Json], stream: bool = False) -> bytes:
    return json.dumps({"stream": stream, "model": "m", "messages": messages}, separators=(",", ":")).encode()


def conversation(number: int, tokens: int = TOKENS, stream: bool = False) -> bytes:
    """A request whose task and results are in no other."""
    tag = f"# {number}\n"
    tagged = [{**m, "content": tag + m["content"]} if m["role"] in ("user", "tool") else m for m in _history(tokens)]
    return body(tagged, stream)


_history = cache(history)


def resident(server: Server, field: str = "VmRSS") -> float:
    """Megabytes."""
    return int(Path(f"/proc/{server.pid}/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def proxy(name: str, upstream: Server, budget: int) -> Iterator[Server]:
    if name == "ctxfold":
        flags = "ctxfold", "serve", "--upstream", upstream.url, "--budget", budget, "--store", "store"
    else:  # Its threshold is ctxfold's trigger, in its own estimate of four characters to a token.
        sample = _history(TOKENS)
        trigger = Compactor(budget=budget).prepare(sample[:2]).report.trigger
        threshold = trigger * len(json.dumps(sample)) // 4 // count_tokens(sample)
        upstreams = "--openai-upstream", upstream.url, "--anthropic-upstream", upstream.url
        flags = "cliffcompaction", "serve", *upstreams, "--threshold", threshold
    with started("-m", *flags, "--port") as server:
        yield server


@contextmanager
def started(*arguments: object) -> Iterator[Server]:
    """Run Python with these arguments and a port, in a new folder and with nothing else in its environment."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    command = [sys.executable, *map(str, arguments), str(address[1])]
    with TemporaryDirectory() as home, (log := Path(home, "log")).open("wb") as output:
        process = subprocess.Popen(command, cwd=home, env={"HOME": home}, stdout=output, stderr=output)
        try:
            while True:
                with socket.socket() as probe:
                    if not probe.connect_ex(address):
                        break
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield Server(f"http://127.0.0.1:{address[1]}", process.pid)
        finally:
            process.kill()
            process.wait()


def serve_upstream(port: int) -> None:
    """It does not parse requests. Its replies say how much it received, or how many streams were open together."""
    open_streams: set[int] = set()
    deadline = 0.0

    async def answer(request: web.Request) -> web.StreamResponse:
        nonlocal deadline
        data = await request.read()
        usage = {"prompt_tokens": len(data) // 3, "completion_tokens": 1}
        if b"true" not in data[:20]:  # `stream` is the first field.
            choice = {"index": 0, "message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
            return web.json_response({"choices": [choice], "usage": usage, "received": len(data)})
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        open_streams.add(id(request))
        try:
            deadline = time.monotonic() + 10
            while len(open_streams) < STREAMS and time.monotonic() < deadline:
                await asyncio.sleep(0.2)
            together = len(open_streams)
            for _ in range(EVENTS):
                await response.write(b'data: {"choices":[{"index":0,"delta":{"content":"word "}}]}\n\n')
                await asyncio.sleep(0.05)
            last = json.dumps({"choices": [], "usage": usage, "together": together})
            await response.write(f"data: {last}\n\ndata: [DONE]\n\n".encode())
        finally:
            open_streams.remove(id(request))
        return response

    app = web.Application(client_max_size=1 << 30)
    app.router.add_post(_ROUTE, answer)
    web.run_app(app, host="127.0.0.1", port=port, backlog=1024, access_log=None)


if __name__ == "__main__":
    main()
