"""The command that offers the agent's tools over MCP, on standard input and output."""

import os
from argparse import Namespace

from .. import __version__
from .._compactor import Compactor, service_of
from .._core.checks import without_password
from .._core.errors import InvalidInput, missing_extra
from .._core.owner import Owner, owner_of
from .._core.report import pluralize
from .._proxy.access import scope_for
from .._service import McpTools, Service, conversations_held
from .setup import config_from, reached, run_of
from .terminal import tell


def mcp(arguments: Namespace) -> None:
    """Offer recall, search and focus to an agent, as an MCP server on standard input and output."""
    scope = scope_for(*map(_credential, arguments.key_env)) if arguments.key_env else arguments.scope or ""
    owner, service = owner_of(scope, arguments.conversation), service_of(Compactor(config_from(arguments)))
    run = run_of(arguments)
    tools = McpTools(
        lambda: reached(arguments, service) if run else (service, [owner]),
        focus=not arguments.no_focus,
        is_of_a_run=bool(run),
    )
    try:
        import asyncio

        from mcp import types
        from mcp.server.lowlevel import Server
        from mcp.server.stdio import stdio_server
    except ImportError:
        raise missing_extra("mcp") from None

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate(tools.listing())

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        return types.CallToolResult.model_validate(await asyncio.to_thread(tools.call, call.name, call.arguments))

    async def serve() -> None:
        server = Server("ctxfold", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    if not run:
        tell(_holdings(service, owner))
    asyncio.run(serve())


def _holdings(service: Service, owner: Owner) -> str:
    """A line on what the scope holds. An empty one is no error, since servers start before the first request."""
    held, where = conversations_held(service, [owner]), without_password(service.config.store)
    named = f" with the id {owner.conversation!r}" if owner.conversation else ""
    advice = "" if held else "; if that lasts, check --store, and --key-env or --scope"
    return f"ctxfold mcp: scope {owner.scope!r} of {where} holds {pluralize(held, 'conversation')}{named}{advice}"


def _credential(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        # The name is not repeated, since the likeliest wrong name is the credential itself.
        raise InvalidInput(
            "--key-env: that variable is unset or empty. Give its name, not its value, and have the agent pass it on: "
            "MCP clients start a server with few variables"
        )
    return value
