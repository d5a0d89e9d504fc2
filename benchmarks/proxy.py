"""`ctxfold serve` beside `cliff serve`: added latency, concurrent streams, stalls and memory.

    pip install '.[proxy]' -r benchmarks/requirements.txt
    python benchmarks/proxy.py [latency] [streams] [stall] [memory] --logs LOG ... [--conversations 200 1000]

Requests have about 100,000 tokens. For `latency` and `stall` they are generated. For `streams` and `memory` they are
the openings of the agents' logs that you name, in turn, with a number before every text so that no two share a message.
The upstream is a local one that answers at once. Both proxies have their defaults, but for the size at which they
compact, which is the same. ctxfold stores what it removes in a folder; cliff keeps its summaries in memory. Each
measurement has new processes. Memory is the resident size in /proc.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from argparse import SUPPRESS, ArgumentParser
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import aiohttp
from aiohttp import web
from scale import history

from ctxfold import Compactor, count_tokens
from ctxfold._agents.readers import open_log
from ctxfold._core.data import Json
from ctxfold._formats.request import open_request

PROXIES = ("ctxfold", "ctxfold --local", "cliff")
TOKENS, STREAMS, EVENTS = 100_000, 200, 20
ROOMY, TIGHT = 400_000, 64_000  # Budgets.
_ROUTES = {"openai-chat": "/v1/chat/completions", "openai-responses": "/v1/responses", "anthropic": "/v1/messages"}
_TEXT_KEYS = ("text", "content", "output")


class Server(NamedTuple):
    url: str
    pid: int


class Request(NamedTuple):
    route: str
    data: bytes


class Sample(NamedTuple):
    """The opening of a conversation, from which any number of different ones are made."""

    format: str
    model: str
    messages: list[Json]

    @classmethod
    def of_log(cls, path: Path) -> "Sample":
        """The first request in a log that has enough tokens."""
        with path.open("rb") as stream:
            log = open_log(stream)
        request = open_request(log.recorded, **log.options)
        messages, format = [*request.prompt, *request.messages], request.format.name
        replies = [at for at, message in enumerate(messages) if message.get("role") == "assistant"]
        enough = bisect_left(replies, TOKENS, key=lambda at: count_tokens(messages[:at], format=format))
        if enough == len(replies) or format not in _ROUTES:
            sys.exit(f"{path} has no request of {TOKENS:,} tokens in {' or '.join(_ROUTES)}")
        return cls(format, log.model or "m", messages[: replies[enough]])

    def request(self, number: int | None = None, stream: bool = False) -> Request:
        """With a number, the request has no text that one with another number has."""
        key = "input" if self.format == "openai-responses" else "messages"
        messages = self.messages if number is None else _tagged(self.messages, f"# {number}\n")
        body = {"stream": stream, "model": self.model, key: messages}
        return Request(_ROUTES[self.format], json.dumps(body, separators=(",", ":")).encode())


def _tagged(value: Any, tag: str, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _tagged(item, tag, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_tagged(item, tag) for item in value]
    return tag + value if isinstance(value, str) and key in _TEXT_KEYS else value


@cache
def generated(tokens: int = TOKENS) -> Sample:
    return Sample("openai-chat", "m", history(tokens))


def main() -> None:
    names = "latency", "streams", "stall", "memory"
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measures", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--logs", nargs="+", type=Path, default=[], help="agents' logs, for streams and memory")
    parser.add_argument("--conversations", nargs="+", type=int, default=[200, 1000], help="when to read the memory")
    parser.add_argument("--upstream", type=int, help=SUPPRESS)
    arguments = parser.parse_args()
    if arguments.upstream:
        return serve_upstream(arguments.upstream)
    if unknown := set(arguments.measures) - set(names):
        parser.error(f"no such measure: {', '.join(unknown)}")
    if {"streams", "memory"} & set(arguments.measures) and not arguments.logs:
        parser.error("streams and memory need --logs")
    samples = [Sample.of_log(path) for path in arguments.logs]
    measures = {
        "latency": latency,
        "streams": partial(streams, samples=samples),
        "stall": stall,
        "memory": partial(memory, samples=samples, counts=sorted(arguments.conversations)),
    }

    async def run(upstream: Server) -> None:
        headers = {"Authorization": "Bearer dummy", "Content-Type": "application/json"}
        connector, timeout = aiohttp.TCPConnector(limit=0, keepalive_timeout=2), aiohttp.ClientTimeout()
        async with aiohttp.ClientSession(
            connector=connector, headers=headers, timeout=timeout, raise_for_status=True
        ) as client:
            for name in arguments.measures:
                await measures[name](client, upstream)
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
                request, servers = Sample("openai-chat", "m", messages[:end]).request(), list(times)
                for server in servers[turn % 3 :] + servers[: turn % 3]:
                    seconds, received = await ask(client, server, request)
                    if end >= first:
                        assert (received < len(request.data) * 0.9) == (budget < TOKENS and server is not upstream)
                        times[server].append(seconds)
        a, b = (median(t - d for t, d in zip(times[s], times[upstream], strict=True)) for s in (ours, theirs))
        added = f"ctxfold{a * 1e3:6.2f} ms, cliff{b * 1e3:6.2f} ms, ratio {a / b:.2f}"
        print(f"{label:18}{added}, {len(times[ours])} requests")


async def streams(client: aiohttp.ClientSession, upstream: Server, samples: Sequence[Sample]) -> None:
    """New conversations, each to be compacted. The upstream holds them until all are open or no more arrive."""
    print(f"{STREAMS} streams at once")

    async def stream(server: Server, request: Request) -> int:
        async with client.post(server.url + request.route, data=request.data) as reply:
            *events, last, done = (await reply.text()).split("\n\n")[:-1]
        assert len(events) == EVENTS and done == "data: [DONE]"
        return json.loads(last.removeprefix("data: "))["together"]

    requests = [samples[number % len(samples)].request(number, stream=True) for number in range(STREAMS)]
    peaks = {}
    for name in reversed(PROXIES):
        with proxy(name, upstream, TIGHT, samples) as server:
            start = time.perf_counter()
            ended = await asyncio.gather(*(stream(server, one) for one in requests), return_exceptions=True)
            whole, seconds = [most for most in ended if isinstance(most, int)], time.perf_counter() - start
            counts = f"{len(whole)} complete, {max(whole, default=0)} open together"
            counts += "".join({f", {type(error).__name__}" for error in ended if isinstance(error, Exception)})
            peaks[name] = peak = resident(server, "VmHWM")
            times = f"{seconds:.1f} s ({processor_time(server):.1f} s of processor)"
            print(f"{name:16}{counts}, {times}, peak {peak:.0f} MB, {peak / peaks['cliff']:.2f} of cliff's")


async def stall(client: aiohttp.ClientSession, upstream: Server) -> None:
    """Small requests one after another, and new histories of 2M tokens: each kind alone, and then both at once."""
    print("Latency of small requests: median, 99th percentile and worst")
    small, large = generated(2000).request(), [generated(2_000_000).request(number) for number in range(6)]

    async def compact(server: Server, requests: Sequence[Request]) -> float:
        return median([(await ask(client, server, request))[0] for request in requests])

    for name in ("ctxfold", "cliff"):
        with proxy(name, upstream, TIGHT) as server:
            await ask(client, server, generated().request(0))  # Whatever is imported on first use.
            alone, during = [(await ask(client, server, small))[0] for _ in range(300)], []
            undisturbed = await compact(server, large[:3])
            compacting = asyncio.create_task(compact(server, large[3:]))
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
        print(f"{name:8}a compaction alone takes {undisturbed:.2f} s")


async def memory(client: aiohttp.ClientSession, upstream: Server, samples: Sequence[Sample], counts: list[int]) -> None:
    """Conversations that share no message, four at a time. Each is compacted, and then sent once more."""
    print(f"Resident memory at the start, after {' and '.join(map(str, counts))} conversations, and at its peak")

    async def converse(server: Server, numbers: Iterator[int], shares: list[float]) -> None:
        for number in numbers:
            request = samples[number % len(samples)].request(number)
            for _ in range(2):
                shares.append((await ask(client, server, request))[1] / len(request.data))

    for name in PROXIES:
        with proxy(name, upstream, TIGHT, samples) as server:
            sizes, shares = [resident(server)], list[float]()
            for start, end in zip([0, *counts], counts, strict=False):
                numbers = iter(range(start, end))
                await asyncio.gather(*(converse(server, numbers, shares) for _ in range(4)))
                sizes.append(resident(server))
            shown = "".join(f"{size:6.0f}" for size in (*sizes, resident(server, "VmHWM")))
            sent = f"{min(shares):.0%} to {max(shares):.0%} of a request's bytes went upstream"
            print(f"{name:16}{shown} MB; {sent}", flush=True)


async def ask(client: aiohttp.ClientSession, server: Server, request: Request) -> tuple[float, int]:
    """The seconds until the whole reply, and the bytes that reached the upstream."""
    start = time.perf_counter()
    async with client.post(server.url + request.route, data=request.data) as reply:
        answer = await reply.read()
    return time.perf_counter() - start, json.loads(answer)["received"]


def resident(server: Server, field: str = "VmRSS") -> float:
    """Megabytes."""
    return int(Path(f"/proc/{server.pid}/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def processor_time(server: Server) -> float:
    """Seconds, in the process and in the system on its behalf."""
    user, system = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def proxy(name: str, upstream: Server, budget: int, samples: Sequence[Sample] = ()) -> Iterator[Server]:
    if name.startswith("ctxfold"):
        mode = name.split()[1:]
        flags = "ctxfold", "serve", *mode, "--upstream", upstream.url, "--budget", budget, "--store", "store"
    else:  # cliff's threshold is ctxfold's trigger, in cliff's own estimate of four characters to a token.
        trigger = Compactor(budget=budget).prepare([{"role": "user", "content": "Hello"}]).report.trigger
        histories = [sample.messages for sample in samples or [generated()]]
        threshold = min(trigger * len(json.dumps(messages)) // 4 // count_tokens(messages) for messages in histories)
        upstreams = "--openai-upstream", upstream.url, "--anthropic-upstream", upstream.url
        flags = "cliffcompaction", "serve", *upstreams, "--threshold", threshold
    with started("-m", *flags, "--port") as server:
        yield server


@contextmanager
def started(*arguments: object) -> Iterator[Server]:
    """Run Python with these arguments and a port, in a new folder and with only the path of modules set."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    command = [sys.executable, *map(str, arguments), str(address[1])]
    with TemporaryDirectory() as home, (log := Path(home, "log")).open("wb") as output:
        environment = {"HOME": home, "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        process = subprocess.Popen(command, cwd=home, env=environment, stdout=output, stderr=output)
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
    """The upstream parses nothing. Its replies say how much it received, or how many streams were open together."""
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
    app.add_routes(web.post(route, answer) for route in _ROUTES.values())
    web.run_app(app, host="127.0.0.1", port=port, backlog=1024, access_log=None)


if __name__ == "__main__":
    main()
