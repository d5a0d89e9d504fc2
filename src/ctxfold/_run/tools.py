"""Recall and search for the agent, as an MCP server over HTTP on the proxy's own port.

`ctxfold mcp` offers the same tools, but an agent waits for its servers, and that one takes over a second to start.
A server that keeps no session and sends no events needs only these four methods.
"""

import asyncio
from hmac import compare_digest

from aiohttp import web

from .. import __version__
from .._core.data import Json, parse
from .._service import McpTools

_VERSIONS = ("2025-03-26", "2025-06-18", "2025-11-25")
_INVALID_REQUEST, _NO_SUCH_METHOD = -32600, -32601


class McpServer:
    """Serves the tools to whoever has the secret."""

    def __init__(self, secret: str, tools: McpTools) -> None:
        self._authorization, self._tools = f"Bearer {secret}".encode(), tools

    async def handle(self, request: web.Request) -> web.Response:
        """Answer one message."""
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if "Origin" in request.headers or not compare_digest(given, self._authorization):
            return web.Response(status=403)
        if request.method != "POST":
            return web.Response(status=405, headers={"Allow": "POST"})
        message = parse(await request.read())
        if not isinstance(message, dict) or not isinstance(parameters := message.get("params") or {}, dict):
            error = _error(_INVALID_REQUEST, "expected one JSON-RPC message")
            return web.json_response({"jsonrpc": "2.0", "id": None, **error}, status=400)
        if "id" not in message:
            return web.Response(status=202)
        outcome = await self._outcome(message.get("method"), parameters)
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], **outcome})

    async def _outcome(self, method: object, parameters: Json) -> Json:
        match method:
            case "initialize":
                asked = parameters.get("protocolVersion")
                version = asked if asked in _VERSIONS else _VERSIONS[-1]
                server = {"name": "ctxfold", "version": __version__}
                return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}}
            case "ping":
                return {"result": {}}
            case "tools/list":
                return {"result": self._tools.listing()}
            case "tools/call":
                name, arguments = str(parameters.get("name")), parameters.get("arguments")
                return {"result": await asyncio.to_thread(self._tools.call, name, arguments)}
        return _error(_NO_SUCH_METHOD, "Method not found")


def _error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}
