"""The command that offers the agent's tools over MCP, on standard input and output."""

import os
from argparse import Namespace

from .. import __version__
from .._compactor import Compactor, service_of
from .._core.checks import without_password
from .._core.errors import CtxfoldError, InvalidInput, missing_extra, unknown
from .._core.owner import Owner, owner_of
from .._core.report import pluralize
from .._proxy.access import scope_for
from .._service import Answer, Service, offered_tools
from .setup import config_from, reached, run_of
from .terminal import tell

_EMPTY = (
    "Nothing is stored for this server. If text was removed from this conversation, tell the user that `ctxfold mcp` "
    "needs the same store and credential (or scope) as whatever removed it."
)
_EMPTY_RUN = "No request of this run has gone through ctxfold, so nothing is stored for it."


def mcp(arguments: Namespace) -> None:
    """Offer recall, search and focus to an agent, as an MCP server on standard input and output."""
    scope = scope_for(*map(_credential, arguments.key_env)) if arguments.key_env else arguments.scope or ""
    owner, service = owner_of(scope, arguments.conversation), service_of(Compactor(config_from(arguments)))
    run = run_of(arguments)

    def answer(name: str, given: object) -> tuple[Answer, bool]:
        # A project gains sessions while the server runs.
        asked, owners = reached(arguments, service) if run else (service, [owner])
        return _answer(asked, owners, name, given, is_of_a_run=bool(run))

    offered = {tool.name: tool for tool in offered_tools(not arguments.no_focus, has_project=bool(run))}
    try:
        import asyncio

        from mcp import types
        from mcp.server.lowlevel import Server
        from mcp.server.stdio import stdio_server
    except ImportError:
        raise missing_extra("mcp") from None

    async def list_tools(*_: object) -> types.ListToolsResult:
        hints = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
        return types.ListToolsResult(
            tools=[
                types.Tool(name=name, description=tool.description, input_schema=tool.schema, annotations=hints)
                for name, tool in offered.items()
            ]
        )

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if call.name not in offered:
                raise unknown("tool", call.name, offered)
            result, failed = await asyncio.to_thread(answer, call.name, call.arguments)
        except CtxfoldError as error:
            result, failed = Answer(f"Error: {without_password(error)}"), True
        return types.CallToolResult.model_validate({"content": result.mcp_content, "isError": failed})

    async def serve() -> None:
        server = Server("ctxfold", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    if not run:
        tell(_holdings(service, owner))
    asyncio.run(serve())


def _holdings(service: Service, owner: Owner) -> str:
    """A line on what the scope holds. An empty one is no error, since servers start before the first request."""
    held, where = _held(service, [owner]), without_password(service.config.store)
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


def _answer(
    service: Service, owners: list[Owner], name: str, arguments: object, is_of_a_run: bool
) -> tuple[Answer, bool]:
    """A tool's result, and whether it is an error."""
    answer = service.run_tool(owners, name, arguments)
    text = answer.text
    reads = name in (tool.name for tool in offered_tools(False))
    if reads and text.startswith(("Error: ", "No match.")) and not _held(service, owners):
        return Answer(f"{text}\n{_EMPTY_RUN if is_of_a_run else _EMPTY}"), True
    # An original can open as an error does. The flag matters for focus, which the engine does not fold if it is set.
    return answer, name != "recall" and text.startswith("Error: ")


def _held(service: Service, owners: list[Owner]) -> int:
    """How many conversations the tools can reach."""
    return sum(any(owner.answers_for(held) for owner in owners) for held in service.owners())
