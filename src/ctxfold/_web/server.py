"""The server behind `ctxfold ui`. It is on loopback, answers only GET, and needs no extra."""

import re
import secrets
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl

from .._core.checks import without_password
from .._core.data import Json, dumps
from .._core.errors import CtxfoldError, InvalidInput, MissingRef
from .._core.owner import Owner
from .._proxy.access import Refused, foreign_header, past_token
from .page import page, policy
from .stored import StoreDocuments

_HOST = "127.0.0.1"
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",  # The address holds the token.
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Server(ThreadingTCPServer):
    """Serves a store's page. Other users of the machine can reach loopback too, so each start has its own token."""

    daemon_threads = allow_reuse_address = True

    def __init__(self, stored: StoreDocuments, port: int) -> None:
        try:
            super().__init__((_HOST, port), _PageHandler)
        except OSError as error:
            raise InvalidInput(f"cannot listen on {_HOST}:{port}: {error.strerror}") from None
        self.stored, self.token = stored, secrets.token_urlsafe(24)
        self.origins = [f"http://{host}:{self.server_address[1]}" for host in (_HOST, "localhost")]
        self.url = f"{self.origins[0]}/token/{self.token}/"


class _PageHandler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        try:
            path, _, query = self._admitted().partition("?")
            if path == "":  # The page asks for its documents by relative paths.
                self._answer(308, "text/plain", "", {"Location": f"/token/{self.server.token}/"})
            elif path == "/":
                self._answer(200, "text/html", page())
            else:
                self._answer(200, "application/json", dumps(self._document(path, dict(parse_qsl(query)))))
        except Refused as error:
            self._answer(error.status, "text/plain", f"ctxfold: {error}")
        except MissingRef as error:
            self._answer(404, "text/plain", f"ctxfold: {without_password(error)}")
        except CtxfoldError as error:
            self._answer(500, "text/plain", f"ctxfold: {without_password(error)}")

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, since each line would hold the token."""

    def _admitted(self) -> str:
        if header := foreign_header(self.headers.get("Host", ""), self.headers.get("Origin"), (), self.server.origins):
            raise Refused(403, f"this {header} is not allowed")
        target = past_token(self.server.token, self.path)
        if target is None:
            raise Refused(401, "the token is missing or wrong; open the address that ctxfold ui printed")
        return target

    def _document(self, path: str, asked: dict[str, str]) -> Json:
        stored, owner = self.server.stored, Owner(asked.get("scope", ""), asked.get("conversation", ""))
        match path:
            case "/home":
                return stored.home()
            case "/conversation":
                return stored.conversation(owner, asked.get("known", ""))
            case "/search":
                return stored.search(asked.get("query", ""), _most_hits(asked.get("most", "50")))
            case "/original":
                return stored.original(owner, asked.get("ref", ""))
        raise Refused(404, "no such page")

    def _answer(self, status: int, type: str, text: str, more: dict[str, str] | None = None) -> None:
        body = text.encode(errors="backslashreplace")
        headers = {
            "Content-Type": f"{type}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": f"{policy(is_served=True)}; frame-ancestors 'none'",
        }
        with suppress(ConnectionError):  # The reader has gone on to another page.
            self.send_response(status)
            for name, value in (_HEADERS | headers | (more or {})).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


def _most_hits(given: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", given):
        raise Refused(400, "most must be a number of hits")
    return int(given)
