"""The routing that a ChatGPT workspace requires, such as to servers in one country.

Codex asks its backend for that routing, and applies it only to a base URL at that backend. A launch's base URL is the
proxy's, so the proxy asks in the same way and applies the answer. As in Codex, a workspace's request is never sent
without an answer. This module has Codex's rules, and `_proxy/workspaces.py` does the asking.
"""

from base64 import urlsafe_b64decode
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from ..._core.checks import is_base_url
from ..._core.data import parse
from ..._formats.base import nested

ACCOUNT_HEADER, REGION_HEADER = "chatgpt-account-id", "x-openai-account-routing-override"
LOGIN_HEADERS = ("authorization", ACCOUNT_HEADER, "user-agent", "originator", "x-openai-fedramp")
NOT_SENT = (
    "the request was not sent, since your ChatGPT workspace may restrict where it goes, and ChatGPT {cause} "
    "when asked about that. If this lasts, run codex without ctxfold"
)
_USUAL_ORIGIN, _UNCONSTRAINED = "https://chatgpt.com", "NO_CONSTRAINT"
_PERSONAL_PLANS = ("free", "go", "plus", "pro", "prolite")


class Routing(NamedTuple):
    """Where a workspace's requests must go."""

    origin: str = _UNCONSTRAINED
    region: str = _UNCONSTRAINED

    def destination(self, base_url: str, backend_url: str) -> str | None:
        """The origin that takes the place of a base URL's. None for the user's own gateway, which is not routed."""
        if _origin(base_url) not in (_USUAL_ORIGIN, _origin(backend_url), self.origin):
            return None
        return _origin(backend_url) if self.origin == _UNCONSTRAINED else self.origin

    @property
    def headers(self) -> list[tuple[str, str]]:
        """The headers to add to a request."""
        return [] if self.region == _UNCONSTRAINED else [(REGION_HEADER, self.region)]


def routing_for(answer: object, account: str, authorization: str) -> Routing | None:
    """The routing in the backend's answer. A personal plan needs no answer, since no organisation stands behind it."""
    return _routing_in(answer, account) or (Routing() if _plan(authorization) in _PERSONAL_PLANS else None)


def _routing_in(answer: object, account: str) -> Routing | None:
    entries = answer.get("accounts") if isinstance(answer, dict) else None
    listed = entries if isinstance(entries, list) else []
    match [entry for entry in listed if isinstance(entry, dict) and entry.get("id") == account]:
        case [{"workspace_backend_origin": str(origin), "account_routing_override": str(region)}]:
            origin = origin.removesuffix("/")
            is_secure = origin.startswith("https://") and is_base_url(origin) and _origin(origin) == origin
            if (is_secure or origin == _UNCONSTRAINED) and region.isascii() and region.isidentifier():
                return Routing(origin, region)
    return None


def _plan(authorization: str) -> object:
    """The plan that a login's token names."""
    with suppress(IndexError, ValueError):
        claims = parse(urlsafe_b64decode(authorization.split(".")[1] + "=="))
        if isinstance(claims, dict):
            return nested(claims, "https://api.openai.com/auth").get("chatgpt_plan_type")
    return None


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"
