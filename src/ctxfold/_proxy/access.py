"""Who may use the proxy, and whose data a request is."""

import re
from collections.abc import Collection, Iterable
from hmac import compare_digest
from urllib.parse import parse_qsl, quote, unquote

from .._core.data import Json, digest, parse
from .._core.owner import SCOPES
from .._formats.base import nested
from .options import Options, is_address

TOKEN_HEADER = "x-ctxfold-token"
USER_HEADER = "x-ctxfold-user"
_LONGEST_USER = 256  # Characters of an id that is part of a scope's name as it is.
_CLAUDE_CODE_1 = re.compile(r"user_[0-9a-f]+_account_[0-9a-f-]*_session_[0-9a-f-]+")
_TOKEN_PATH = re.compile(r"/token/([^/?]*)")
_CREDENTIAL = re.compile(r"authorization|api[-_]?key|subscription-key|(?:auth|access|security)[-_]token|^key$", re.I)
_AWS_KEY = re.compile(r"AWS4-\S+ Credential=[^/]+")
_HOST = re.compile(r"\[(.*)\](?::\d*)?|([^:]*)(?::\d*)?")


class Refused(Exception):
    """The proxy answers this request itself, with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def admit(options: Options, method: str, target: str, host: str, origin: str | None, token: str | None) -> str:
    """Check a request, and return its path and query without any access token."""
    if header := foreign_header(host, origin, (options.host, *options.allowed_hosts), options.allowed_origins):
        raise Refused(403, f"this {header} is not allowed; see --allow-{header.lower()}")
    is_health_check = method in ("GET", "HEAD") and target == "/healthz"  # Any other method would go upstream.
    if options.access_token and not is_health_check:
        rest = past_token(options.access_token, target, token)
        if rest is None:
            raise Refused(401, f"the access token is missing or wrong; send it as {TOKEN_HEADER}, or use /token/TOKEN")
        target = rest
    if not target.startswith("/") or ".." in re.split(r"[/\\]", unquote(target.partition("?")[0])):
        raise Refused(400, "the path must stay under the upstream's")
    return target


def foreign_header(host: str, origin: str | None, hosts: Collection[str], origins: Collection[str]) -> str | None:
    """Which of "Host" and "Origin" shows that a request comes from a site that is not allowed, if either does."""
    # A web page can reach loopback under its own site's name, or send a form there.
    name = "".join(filter(None, match.groups())).lower() if (match := _HOST.fullmatch(host)) else ""
    if not (is_address(name) or name == "localhost" or name in hosts):
        return "Host"
    if origin is not None and origin not in origins:
        return "Origin"
    return None


def past_token(expected: str, target: str, in_header: str | None = None) -> str | None:
    """A path and query without their access token, or None if neither they nor the header have the right one."""
    token = in_header or ""
    if in_path := _TOKEN_PATH.match(target):
        token, target = in_path[1], target[in_path.end() :]
    if not compare_digest(token.encode(errors="replace"), expected.encode()):
        return None
    return target


def scope_of(headers: Iterable[tuple[str, str]], query: str) -> str:
    """The scope of a request's credentials, wherever it has them."""
    fields = [*headers, *parse_qsl(query)]
    found = [_signer(value) or value for name, value in fields if _CREDENTIAL.search(name)]
    return scope_for(*found or [value for name, value in fields if name.lower() == "cookie"])


def with_end_user(caller: str, in_header: str, body: Json) -> str:
    """The scope of the end user whom a request names, or else the caller's own."""
    # `user` comes last, since some clients put their program's name there.
    given = (in_header, body.get("safety_identifier"), nested(body, "metadata").get("user_id"), body.get("user"))
    user = next((str(value) for value in given if _names_a_user(value)), None)
    if user is None:
        return caller
    name = quote(user, safe="@+:=|", errors="surrogatepass")
    return f"{caller}/{name if len(name) <= _LONGEST_USER else '%-' + digest(name)}"


def _names_a_user(value: object) -> bool:
    """Claude Code describes its installation and its session in this field. One installation can serve many people."""
    if not isinstance(value, str):
        return type(value) is int
    record = parse(value) if value.startswith("{") else None
    is_a_session = (isinstance(record, dict) and "session_id" in record) or _CLAUDE_CODE_1.fullmatch(value)
    return bool(value.strip()) and not is_a_session


def _signer(credential: str) -> str | None:
    """The id of the key behind an AWS signature, since the signature itself is new in every request."""
    match = _AWS_KEY.match(credential)
    return match[0] if match else None


def scope_for(*credentials: str) -> str:
    """A scope that does not give its credentials away."""
    return SCOPES + digest("scope", *sorted({re.sub(r"(?i)^bearer +", "", text.strip()) for text in credentials}))
