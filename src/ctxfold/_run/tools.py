"""Recall and search for the agent, as an MCP server over HTTP on the proxy's own port.

`ctxfold mcp` offers the same tools, but an agent waits for its servers, and that one takes over a second to start.
A server that keeps no session and sends no events needs only these four methods.
"""

import asyncio
from collections.abc import Callable
from hmac import compare_digest
from typing import Any

from aiohttp import web

from .. import __version__
from .._core.checks import without_password
from .._core.data import Json, parse
from .._core.errors import CtxfoldError
from .._service import Answer, offered_tools

_VERSIONS = ("2025-03-26", "2025-06-18", "2025-11-25")
_HINTS = {"readOnlyHint": True, "openWorldHint": False}
_INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMETERS = -32600, -32601, -32602


class McpTools:
    """Serves the tools to whoever has the secret. `answer` gives a tool's result, from its name and arguments."""

    def __init__(self, secret: str, answer: Callable[[str, Any], Answer]) -> None:
        self._authorization, self._answer = f"Bearer {secret}".encode(), answer
        self._offered = {tool.name: tool for tool in offered_tools(focus=False, has_project=True)}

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
                tools = [
                    {"name": name, "description": tool.description, "inputSchema": tool.schema, "annotations": _HINTS}
                    for name, tool in self._offered.items()
                ]
                return {"result": {"tools": tools}}
            case "tools/call":
                return await self._call(str(parameters.get("name")), parameters.get("arguments"))
        return _error(_NO_SUCH_METHOD, "Method not found")

    async def _call(self, name: str, arguments: object) -> Json:
        if name not in self._offered:
            return _error(_INVALID_PARAMETERS, f"the tools are {' and '.join(self._offered)}")
        try:
            answer, failed = await asyncio.to_thread(self._answer, name, arguments), False
        except CtxfoldError as error:
            answer, failed = Answer(f"Error: {without_password(error)}"), True
        return {"result": {"content": answer.mcp_content, "isError": failed}}


def _error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}
