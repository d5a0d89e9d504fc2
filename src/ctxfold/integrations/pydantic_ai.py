"""A capability for pydantic-ai. It changes only what is sent, so a run's messages stay the whole history."""

from base64 import b64decode
from copy import copy
from dataclasses import replace
from typing import Any, Self

from .._compactor import Compactor, reach_of
from .._core.data import Json
from .._core.report import View
from .._service import Reach, offered_tools
from .._service import Tool as OfferedTool
from ._adapter import (
    OnReport,
    ReportingCaller,
    Scope,
    as_reply,
    cache_options,
    checked,
    extra,
    reach,
    remember,
    resolve,
    run_tool,
)

with extra("pydantic-ai"):
    from pydantic_ai import BinaryContent, FunctionToolset, ModelResponse, RunContext, Tool
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.models import ModelRequestContext

    from ._pydantic_messages import Projection

__all__ = ["CtxfoldCapability"]


class CtxfoldCapability(AbstractCapability[Any]):
    """Sends the model a view of the run's messages.

    `scope` may be a function of the `RunContext`. `tools` offers recall and search, and `focus` the focus tools too.
    """

    def __init__(
        self,
        compactor: Compactor,
        *,
        scope: Scope = "",
        tools: bool = False,
        focus: bool = False,
        on_report: OnReport | None = None,
    ) -> None:
        self._compactor, self._scope = checked(compactor, scope), scope
        self._sender = ReportingCaller(compactor, on_report)
        self._offered = offered_tools(focus) if tools or focus else ()
        self._view: View | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # A compactor cannot be written in an agent's spec.

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")  # So that it counts what other capabilities add.

    def get_toolset(self) -> FunctionToolset[Any] | None:
        return FunctionToolset([self._tool(tool) for tool in self._offered]) if self._offered else None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy(self)  # Each run has its own latest view.

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        given, projection = request_context.model_request_parameters, Projection(request_context.messages)
        tools: list[Json] = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
            for tool in given.declared_tool_defs.values()
            if given.visibility_of(tool.name) != "deferred" or tool.name in given.revealed_tool_names
        ]
        body = {
            "model": request_context.model.model_name,
            "max_tokens": (request_context.model_settings or {}).get("max_tokens"),
            "system": [part.content for part in given.instruction_parts or ()],
            "tools": [*tools, given.output_object.json_schema] if given.output_object else tools,
            "messages": projection.messages,
            **cache_options(request_context.model.settings, request_context.model_settings),
        }
        self._view = await self._sender.aprepare(body, format="langchain", **self._owner(ctx))
        if self._view is None:
            return request_context
        return replace(request_context, messages=projection.load(self._view.messages))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        # The rounds of a tool that the provider runs are in the usage too.
        if self._view and not any(part.part_kind == "builtin-tool-call" for part in response.parts):
            self._compactor.observe(self._view, response.usage.input_tokens)
        if self._view:
            await remember(self._compactor, self._view, as_reply(response.text or "", bool(response.tool_calls)))
        return response

    def _owner(self, ctx: RunContext[Any]) -> Json:
        return {"scope": resolve(self._scope, ctx), "conversation": ctx.conversation_id}

    def _reach(self, ctx: RunContext[Any]) -> Reach:
        # Other capabilities can have changed what was sent, so the view is the better source.
        if (within := reach_of(self._compactor, self._view)) is not None:
            return within
        return reach(self._compactor, Projection(ctx.messages).messages, "langchain", **self._owner(ctx))

    def _tool(self, tool: OfferedTool) -> Tool[Any]:
        def run(ctx: RunContext[Any], /, **arguments: Any) -> Any:
            text, images, _ = run_tool(self._compactor, lambda: self._reach(ctx), tool.name, arguments)
            if not images:
                return text
            return [text, *(BinaryContent(b64decode(image.data), media_type=image.media_type) for image in images)]

        return Tool.from_schema(run, tool.name, tool.description, tool.schema, takes_ctx=True)
