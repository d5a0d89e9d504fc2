"""What the proxy is told beside the compactor's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any, Protocol
from urllib.parse import urlsplit

from .._core.checks import is_base_url
from .._core.errors import InvalidInput
from .._core.owner import SCOPES, caller_of, is_of_a_credential

LOCAL_SCOPE = SCOPES + "local"


@dataclass(frozen=True)
class Local:
    """All requests are one user's. They share a scope, whatever their credentials, and each is stored."""

    agent: str = ""
    """The agent's name. Without one it is taken from each request's `User-Agent`."""
    folder: str = ""
    run: str = ""
    """A random id for one launch of the agent."""
    always_has_tools: bool = False
    summary_is_cached: bool = True
    """Whether the agent asks for its own summary in a request that the cache holds."""


class Launch(Protocol):
    """What `ctxfold run` gives in place of one upstream: several, and what it knows of its agent."""

    def routed(self, target: str, headers: Mapping[str, str]) -> str:
        """A path and query that say which upstream they are for. Raises if there is none."""

    def locate(self, target: str) -> tuple[str, str]:
        """The base URL of such a path's upstream, and the rest of the path."""

    def accounts(self, target: str) -> str | None:
        """The path at which a ChatGPT login learns of its workspace's routing, if that applies to this path."""

    def moved(self, target: str, origin: str) -> str:
        """The same path, for the same upstream at another scheme, host and port."""

    def connection(self, url: str) -> dict[str, Any]:
        """aiohttp's arguments for reaching a URL."""

    def compacts_at(self, model: str | None, window: int | None, betas: str) -> int:
        """The size at which the agent would compact by itself, or 0. `betas` is the `anthropic-beta` header."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of `ctxfold serve`."""

    upstream: str | Launch
    host: str
    port: int
    access_token: str | None = field(repr=False)
    allowed_hosts: tuple[str, ...]
    allowed_origins: tuple[str, ...]
    max_body: int
    expire: float
    drain: float
    shadow: bool
    tools: bool = False
    local: Local | None = None
    record: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.upstream, str) and not is_base_url(self.upstream):
            raise InvalidInput("--upstream: expected a URL such as https://api.example.com, with no query or password")
        if self.port > 65535:
            raise InvalidInput(f"--port: expected at most 65535, not {self.port}")
        if not (self.access_token or is_loopback(self.host)):
            raise InvalidInput(
                f"--host {self.host} is not loopback, so it needs CTXFOLD_ACCESS_TOKEN or --access-token"
            )
        if self.access_token and not (
            self.access_token.isascii() and self.access_token.replace("-", "").replace("_", "").isalnum()
        ):
            raise InvalidInput("the access token may hold only letters, digits, - and _, since it can be part of a URL")
        if self.tools and self.shadow:
            raise InvalidInput("--tools changes requests and replies, so it cannot go with --shadow")
        if not self.expire:
            raise InvalidInput("--expire: must be more than 0")

    @property
    def launch(self) -> Launch | None:
        """The launch that this proxy belongs to, if any."""
        return None if isinstance(self.upstream, str) else self.upstream

    def stores_in(self, scope: str) -> bool:
        """Whether a scope is of the kind in which this proxy stores conversations."""
        return scope == LOCAL_SCOPE if self.local else is_of_a_credential(caller_of(scope))

    def server(self, target: str) -> str:
        """The base URL of the upstream that a path is for."""
        return self.upstream if isinstance(self.upstream, str) else self.upstream.locate(target)[0]

    def url(self, target: str) -> str:
        """The upstream's URL for a path and query. A version that both the base and the path give counts once."""
        if not isinstance(self.upstream, str):  # The agent adds to our URL just what it would have added to its own.
            return "".join(self.upstream.locate(target))
        base = self.upstream.rstrip("/")
        last = urlsplit(base).path.rpartition("/")[2]
        return base + (target.removeprefix(f"/{last}") if last and target.startswith(f"/{last}/") else target)


def is_loopback(host: str) -> bool:
    """Whether a host can only be this machine."""
    return host == "localhost" or (is_address(host) and ip_address(host).is_loopback)


def is_address(host: str) -> bool:
    """Whether a host is an IP address, and not a name."""
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
