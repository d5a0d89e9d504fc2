"""The proxy of one launch: `ctxfold serve`'s server, with the launch's upstreams and its tools."""

import asyncio
import gc
import os
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from aiohttp import web

from .._proxy import closing_lines, server
from .._proxy.options import LOCAL_SCOPE, Local, Options
from .._service import Answer, Service
from .._settings.budget import known_window
from .._settings.config import Config
from .network import Network
from .plan import HOST, TOOLS_PATH
from .proxy_process import Job
from .tools import Tools
from .upstreams import Upstreams

_MAX_BODY = 512_000_000  # An agent that never compacts keeps sending all of its images.
_EXPIRE, _DRAIN = 30 * 24 * 3600, 1  # Seconds.


class _Launch(Upstreams):
    """Follows `Launch` in the proxy's options."""

    def __init__(self, job: Job) -> None:
        super().__init__(job.address.folder)
        self._plan, self._network = job.plan, Network(job.plan.environment)

    def connection(self, url: str) -> dict[str, Any]:
        return self._network.connection(url)

    def compacts_at(self, model: str | None, window: int | None, betas: str) -> int:
        return self._plan.compacts_at(model, window, betas)


def serve(job: Job, pipe: Connection) -> list[str]:
    """Serve until the pipe can be read, and return the closing lines."""
    options = Options(
        upstream=_Launch(job),
        host=HOST,
        port=job.address.port,
        access_token=job.address.token,
        allowed_hosts=(),
        allowed_origins=(),
        max_body=_MAX_BODY,
        expire=_EXPIRE,
        drain=_DRAIN,
        shadow=job.shadow,
        local=Local(job.name, os.getcwd(), job.address.run, job.plan.agent.always_has_tools),
    )
    service = server.service_for(job.config, options)
    # `asyncio.run` would wait for threads that wait for summaries.
    unreachable = asyncio.new_event_loop().run_until_complete(_serve(service, options, job, pipe))
    return closing_lines(job.config, job.address.run, unreachable)


async def _serve(service: Service, options: Options, job: Job, pipe: Connection) -> list[str]:
    """The result has a line for each upstream that could not be reached."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def finish() -> None:
        loop.remove_reader(pipe.fileno())
        stop.set()

    async def listen(runner: web.AppRunner) -> None:
        await web.SockSite(runner, job.listener).start()
        loop.run_in_executor(None, _finish_loading)

    loop.add_reader(pipe.fileno(), finish)
    tools = Tools(job.address.run, partial(_answer, service, job.address.run))
    parts = await server.run(service, options, listen, stop, [web.route("*", TOOLS_PATH, tools.handle)])
    return list(parts.upstream.unreachable.values())


def _finish_loading() -> None:
    """Load the table of models, while the agent is still starting."""
    try:
        known_window(Config(), "gpt-4o")
    finally:
        gc.freeze()
        gc.enable()


def _answer(service: Service, run: str, name: str, arguments: Any) -> Answer:
    return service.run_tool(service.reached_by(LOCAL_SCOPE, run), name, arguments)
