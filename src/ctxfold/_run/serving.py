"""The proxy of one launch: `ctxfold serve`'s server, with the launch's upstreams, network and tools."""

import asyncio
import gc
import os
import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import truststore
from aiohttp import web

from .._core.errors import InvalidInput
from .._core.owner import Owner
from .._core.report import pluralize
from .._meaning import agents
from .._proxy import server
from .._proxy.options import LOCAL_SCOPE, Local, Options, is_loopback
from .._service import McpTools, Service, saving_in_words, status_line
from .._settings.budget import known_window
from .._settings.config import Config
from .agent import evaluated, known_agents
from .plan import HOST, STATUS_FILE, TOOLS_PATH, Address, ProxyJob
from .tools import McpServer
from .upstreams import Upstreams

_MAX_BODY = 512_000_000  # An agent that never compacts keeps sending all of its images.
_EXPIRE, _DRAIN, _STATUS_EVERY = 30 * 24 * 3600, 1, 0.25  # Seconds.


class Network:
    """Reaches an upstream as the agent would have: through the user's web proxy, and with their certificates.

    aiohttp can read the same variables itself, but would then add credentials from `.netrc` too.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._proxies = {
            scheme: value
            for scheme in ("http", "https", "all", "no")
            if (value := environment.get(f"{scheme}_proxy") or environment.get(f"{scheme.upper()}_PROXY"))
        }
        self._certificates = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for variable in agents.listed("network", "certificates"):
            if os.path.isfile(file := environment.get(variable, "")):  # The agents pass over a missing one.
                try:
                    self._certificates.load_verify_locations(file)
                except OSError:
                    raise InvalidInput(f"{variable}: {file} cannot be read as certificates") from None

    def connection(self, url: str) -> dict[str, Any]:
        """aiohttp's arguments for a request to this URL."""
        return {"ssl": self._certificates, "proxy": self._proxy_for(url)}

    def _proxy_for(self, url: str) -> str | None:
        parts = urlsplit(url)
        is_here = is_loopback(parts.hostname or "")
        proxy = self._proxies.get(parts.scheme) or self._proxies.get("all")
        if is_here or not proxy or proxy_bypass_environment(parts.netloc, self._proxies):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


class _RunningLaunch(Upstreams):
    """What the proxy needs of a launch. See the protocol `Launch` in `_proxy/options.py`."""

    def __init__(self, job: ProxyJob) -> None:
        super().__init__(job.address.folder)
        self._plan, self._network = job.plan, Network(job.plan.environment)

    def connection(self, url: str) -> dict[str, Any]:
        return self._network.connection(url)

    def compacts_at(self, model: str | None, window: int | None, betas: str) -> int:
        return self._plan.compacts_at(model, window, betas)


def serve(job: ProxyJob, pipe: Connection) -> list[str]:
    """Serve until the pipe can be read, and return the closing lines."""
    agent = job.plan.agent
    summary_is_cached = bool(evaluated(agent.summary_is_cached, job.plan.names))
    options = Options(
        upstream=_RunningLaunch(job),
        host=HOST,
        port=job.address.port,
        access_token=job.address.token,
        allowed_hosts=(),
        allowed_origins=(),
        max_body=_MAX_BODY,
        expire=_EXPIRE,
        drain=_DRAIN,
        shadow=job.shadow,
        local=Local(job.name, os.getcwd(), job.address.run, agent.always_has_tools, summary_is_cached),
    )
    service = server.service_for(job.config, options)
    if job.brief:
        service.start_with(job.brief, needs_tools=job.name in known_agents())
    # `asyncio.run` would wait for threads that wait for summaries.
    unreachable = asyncio.new_event_loop().run_until_complete(_serve(service, options, job, pipe))
    return closing_lines(job.config, job.address.run, unreachable)


def closing_lines(config: Config, run: str, unreachable: Sequence[str] = ()) -> list[str]:
    """A run's requests, compactions, recalls and saving. They are read from the store, so its proxy must have saved.

    `unreachable` has a line for each upstream whose last call got no reply.
    """
    figures = Service(Config(store=config.store)).overview.of_run(LOCAL_SCOPE, run)
    if not figures["requests"]:
        return list(unreachable) or ["no request reached a model through ctxfold"]
    counts = f"{pluralize(figures['requests'], 'request')}, {pluralize(figures['compactions'], 'compaction')}"
    recalled = []
    if figures["passages"]:
        recalled.append(f"{pluralize(figures['passages'], 'passage')} beside your messages")
    if figures["asked"]:
        recalled.append(f"{pluralize(figures['asked'], 'look-up')} by the agent")
    saving = saving_in_words(figures)
    if figures["shadowed"]:
        saving = f"shadow mode changed nothing; otherwise: {saving}"
    return [counts, f"recalled: {', '.join(recalled) or 'nothing'}", saving, *unreachable]


async def _serve(service: Service, options: Options, job: ProxyJob, pipe: Connection) -> list[str]:
    """Serve, and return a line for each upstream that could not be reached."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def finish() -> None:
        loop.remove_reader(pipe.fileno())
        stop.set()

    async def listen(runner: web.AppRunner) -> None:
        await web.SockSite(runner, job.listener).start()
        loop.run_in_executor(None, _finish_loading)

    loop.add_reader(pipe.fileno(), finish)
    tools = McpServer(job.address.run, _tools_of(service, job.address.run))
    writing = asyncio.create_task(_keep_status_file(service, job.address))
    parts = await server.run(service, options, listen, stop, [web.route("*", TOOLS_PATH, tools.handle)])
    writing.cancel()
    return list(parts.upstream.unreachable.values())


async def _keep_status_file(service: Service, address: Address) -> None:
    """Keep the run's line in a file, which a status bar can read without loading ctxfold."""
    written, draft = "", address.folder / f"{STATUS_FILE}.new"
    while True:
        if (line := status_line(service.overview.so_far(address.run))) != written:
            with suppress(OSError):
                draft.write_text(f"{line}\n", encoding="utf-8")
                draft.replace(address.folder / STATUS_FILE)
                written = line
        await asyncio.sleep(_STATUS_EVERY)


def _finish_loading() -> None:
    """Load the table of models, while the agent is still starting."""
    try:
        known_window(Config(), "gpt-4o")
    finally:
        gc.freeze()
        gc.enable()


def _tools_of(service: Service, run: str) -> McpTools:
    return McpTools(lambda: (service.for_run(LOCAL_SCOPE, run), [Owner(LOCAL_SCOPE)]), focus=False, is_of_a_run=True)
