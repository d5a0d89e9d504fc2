"""An input filter for the OpenAI Agents SDK. A run's items, and its session, stay the whole history."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from .._compactor import Compactor, reach_of
from .._core.data import Json
from .._core.loop import in_thread
from .._core.report import View
from .._formats.usage import usage_in
from .._service import Reach, offered_tools
from ._adapter import OnReport, ReportingCaller, Scope, checked, extra, remember, resolve, run_tool

with extra("openai-agents"):
    from agents import (
        Agent,
        AgentOutputSchema,
        AgentOutputSchemaBase,
        FunctionTool,
        Handoff,
        ModelResponse,
        RunContextWrapper,
        RunHooks,
        Tool,
        ToolOutputImage,
        ToolOutputText,
        get_current_trace,
        handoff,
    )
    from agents.run_config import CallModelData, ModelInputData
    from agents.tool_context import ToolContext

__all__ = ["CtxfoldFilter"]

# The SDK tells a filter nothing of its run, but a turn's hooks and tools run in the filter's task or in its children.
_sent: ContextVar[tuple[tuple[object, ...], View] | None] = ContextVar("ctxfold_sent", default=None)


class CtxfoldFilter(RunHooks[Any]):
    """A `call_model_input_filter`. Given as the run's `hooks` too, it learns from each reply.

    `scope` and `conversation` may be functions of the run's context. The latter defaults to the trace's `group_id`.
    """

    def __init__(
        self,
        compactor: Compactor,
        *,
        scope: Scope = "",
        conversation: str | Callable[[Any], str | None] | None = None,
        on_report: OnReport | None = None,
    ) -> None:
        self._compactor = checked(compactor, scope, conversation)
        self._scope, self._conversation = scope, conversation
        self._sender = ReportingCaller(compactor, on_report)

    def tools(self, *, focus: bool = False) -> list[Tool]:
        """Recall and search, to add to an agent's tools, and with `focus` the focus tools too."""
        return [
            FunctionTool(tool.name, tool.description, tool.schema, self._run_tool, strict_json_schema=False)
            for tool in offered_tools(focus)
        ]

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        agent, given = data.agent, data.model_data
        _sent.set(None)
        tools = [*await agent.get_mcp_tools(RunContextWrapper(data.context)), *agent.tools]
        body = {
            "model": agent.model if isinstance(agent.model, str) else getattr(agent.model, "model", None),
            "max_output_tokens": agent.model_settings.max_tokens,
            "instructions": given.instructions,
            "tools": list(_definitions(agent, tools)),
            "input": given.input,
        }
        # With `previous_response_id` or `conversation_id` only new items come here. Their calls are on the server.
        if given.input and str(given.input[0].get("type")).endswith(("_output", "_response")):
            body["conversation"] = "on the server"
        view = await self._sender.aprepare(
            body,
            format="openai-responses",
            scope=resolve(self._scope, data.context),
            conversation=resolve(self._conversation, data.context) or getattr(get_current_trace(), "group_id", None),
        )
        if view is None:
            return given
        _sent.set(((self, agent, get_current_trace()), view))
        return ModelInputData(view.request["input"], given.instructions)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        if view := self._view(agent):
            reply = {"output": response.output, "usage": response.usage.input_tokens}
            self._compactor.observe(view, usage_in(reply))
            await remember(self._compactor, view, reply)

    async def _run_tool(self, context: ToolContext[Any], arguments: str) -> Any:
        if (view := self._view(context.agent)) is None:
            return "Error: this conversation is not being compacted, so there is nothing to get back."

        def within() -> Reach:
            reach = reach_of(self._compactor, view)
            assert reach is not None
            return reach

        text, images, _ = await in_thread(run_tool, self._compactor, within, context.tool_name, arguments)
        if not images:
            return text
        return [ToolOutputText(text=text), *(ToolOutputImage(image_url=image.url) for image in images)]

    def _view(self, agent: object) -> View | None:
        """This turn's view, and never one that an earlier or an enclosing run left in the task."""
        sent, turn = _sent.get(), (self, agent, get_current_trace())
        return sent[1] if sent and all(a is b for a, b in zip(sent[0], turn, strict=True)) else None


def _definitions(agent: Agent[Any], tools: list[Tool]) -> Iterator[Json]:
    for tool in tools:
        schema = getattr(tool, "params_json_schema", None)
        definition = {"name": tool.name, "description": getattr(tool, "description", None), "parameters": schema}
        if getattr(tool, "defer_loading", False):
            definition["defer_loading"] = True
        yield definition
    for to in (to if isinstance(to, Handoff) else handoff(to) for to in agent.handoffs):
        yield {"name": to.tool_name, "description": to.tool_description, "parameters": to.input_json_schema}
    if (output := agent.output_type) is not None:
        output = output if isinstance(output, AgentOutputSchemaBase) else AgentOutputSchema(output, False)
        yield {} if output.is_plain_text() else output.json_schema()
