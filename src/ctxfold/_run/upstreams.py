"""The servers that a launch may reach.

Each server is a file in the launch's private folder, which the launcher or its plugin in the agent has written. A
request's path opens with a server's name, so it picks among those that the agent's settings name, and cannot add one.
Only the backend of a ChatGPT login can, by naming the host of a workspace.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from .._core.data import digest
from .._proxy.access import Refused

FOLDER = "upstreams"
_NAME = re.compile(r"/([a-z0-9][a-z0-9.-]{0,200})(?=[/?]|$)")


class UpstreamServer(NamedTuple):
    """A server, as its file in the table describes it."""

    url: str
    by_header: Mapping[str, str] = {}
    """The name of the server that takes its place for a request with this header."""
    ending: str = ""
    """What the agent's base URL has after the server's name, for the agent's eyes alone."""
    accounts: str = ""
    """The name of the server that knows a ChatGPT workspace's routing, if that applies to this one."""

    @property
    def name(self) -> str:
        """Agents know some providers by their hosts, so the name holds the host."""
        host = re.sub(r"[^a-z0-9.]", "-", self.url.split("/")[2].lower()).strip(".-")
        return f"{host[:150]}-{digest(json.dumps(self))[:8]}"


class Upstreams:
    """The table in one launch's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / FOLDER
        self._known: dict[str, UpstreamServer] = {}

    def write(self, servers: list[UpstreamServer]) -> None:
        """Start the table."""
        self._folder.mkdir()
        for server in servers:
            (self._folder / server.name).write_text(json.dumps(server._asdict()), encoding="utf-8")

    def routed(self, target: str, headers: Mapping[str, str]) -> str:
        """A path and query, under the name of the server that the request is for."""
        server, rest = self._split(target)
        for header, name in server.by_header.items():
            if header in headers:
                return f"/{name}{rest}"
        return target

    def locate(self, target: str) -> tuple[str, str]:
        """The base URL of a path's server, and the rest of the path."""
        server, rest = self._split(target)
        return server.url, rest

    def accounts(self, target: str) -> str | None:
        """The path at which a ChatGPT login learns of its workspace's routing, if that applies to this path."""
        name = self._split(target)[0].accounts
        return f"/{name}" if name else None

    def moved(self, target: str, origin: str) -> str:
        """A path like the given one, for its server at another scheme, host and port."""
        server, rest = self._split(target)
        moved = UpstreamServer(origin + urlsplit(server.url).path)
        self._known[moved.name] = moved
        return f"/{moved.name}{rest}"

    def _split(self, target: str) -> tuple[UpstreamServer, str]:
        match = _NAME.match(target)
        if match and match[1] not in self._known and (file := self._folder / match[1]).is_file():
            self._known[match[1]] = UpstreamServer(**json.loads(file.read_bytes()))
        if not match or match[1] not in self._known:
            raise Refused(404, "the path names no upstream of this run")
        server = self._known[match[1]]
        return server, target[match.end() :].removeprefix(server.ending)
