"""Middleware for LangChain's `create_agent`. The graph's state keeps the whole history."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from .._compactor import Compactor
from .._core.cache import Cache
from .._core.data import Json, digest, dumps
from .._core.loop import in_thread
from .._exchange.fallback import forgiven
from .._formats import named
from .._service import Reach, Tool, offered_tools
from ._adapter import (
    Mirror,
    OnReport,
    ReportingCaller,
    Scope,
    as_reply,
    cache_options,
    checked,
    extra,
    jsonable,
    reach,
    resolve,
    run_tool,
)

with extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.tools import ToolRuntime
    from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
    from langchain_core.tools import BaseTool, StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from pydantic import TypeAdapter

__all__ = ["CtxfoldMiddleware"]

_CLASSES: dict[str, type[BaseMessage]] = {
    "system": SystemMessage,
    "human": HumanMessage,
    "ai": AIMessage,
    "tool": ToolMessage,
}
_CHAT_ROLES = {"system": "system", "developer": "system", "assistant": "ai"}
# What a model reads. The rest, such as a tool's artifact, may be any object and stays on the original.
_FIELDS = ("content", "name", "tool_calls", "invalid_tool_calls", "tool_call_id", "status", "additional_kwargs")


class CtxfoldMiddleware(AgentMiddleware[Any, Any, Any]):
    """Sends the model a view of the agent's messages. List it last, so that it counts what other middleware adds.

    `scope` may be a function of the runtime. `tools` offers recall and search, and `focus` the focus tools too.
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
        self.tools = [self._tool(tool) for tool in offered_tools(focus)] if tools or focus else []
        # Where other middleware changed what was sent, the state does not say what the tools may reach.
        self._reaches: Cache[Reach] = Cache(1000)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        mirror = Mirror((_dump(message), message) for message in request.messages)

        def send(body: Json) -> _ResponseAsReply:
            return _ResponseAsReply(handler(_viewed(request, mirror, body)))

        response = self._sender.call(send, _body(request, mirror), **self._options(request)).response
        forgiven(self._note_reach, request, mirror, response)
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        mirror = Mirror((_dump(message), message) for message in request.messages)

        async def send(body: Json) -> _ResponseAsReply:
            return _ResponseAsReply(await handler(_viewed(request, mirror, body)))

        response = (await self._sender.acall(send, _body(request, mirror), **self._options(request))).response
        await in_thread(forgiven, self._note_reach, request, mirror, response)
        return response

    def _note_reach(self, request: ModelRequest[Any], mirror: Mirror[AnyMessage], response: ModelResponse[Any]) -> None:
        called = {call["name"] for reply in response.result for call in getattr(reply, "tool_calls", ())}
        if called.isdisjoint(tool.name for tool in self.tools) or request.messages == request.state["messages"]:
            return
        owner = self._owner(request.runtime, request.state)
        within = reach(self._compactor, mirror.messages, "langchain", **owner)
        self._reaches.put(_key(owner, request.state["messages"]), within)

    def _reach(self, runtime: ToolRuntime[Any, Any]) -> Reach:
        owner, messages = self._owner(runtime, runtime.state), runtime.state["messages"]
        reply = max((at for at, message in enumerate(messages) if isinstance(message, AIMessage)), default=0)
        if noted := self._reaches.get(_key(owner, messages[:reply])):
            return noted
        mirror = Mirror((_dump(message), message) for message in messages)
        return reach(self._compactor, mirror.messages, "langchain", **owner)

    def _options(self, request: ModelRequest[Any]) -> Json:
        return {"format": "langchain", **self._owner(request.runtime, request.state)}

    def _owner(self, runtime: Any, state: Any) -> Json:
        """A run's scope and conversation. Without a thread, the id of the first message names the conversation."""
        thread = getattr(getattr(runtime, "execution_info", None), "thread_id", None)
        conversation = thread or next((message.id for message in state["messages"]), None)
        return {"scope": resolve(self._scope, runtime), "conversation": conversation and str(conversation)}

    def _tool(self, tool: Tool) -> BaseTool:
        def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> Any:
            text, images, _ = run_tool(self._compactor, lambda: self._reach(runtime), tool.name, arguments)
            if images and _has_image_in_a_result(runtime.state["messages"]):
                return named("langchain").with_images(text, images)
            return text

        return StructuredTool(name=tool.name, description=tool.description, args_schema=tool.schema, func=run)


class _ResponseAsReply(dict[str, Any]):
    """A response, with its text and usage where `Compactor.call` looks for them."""

    def __init__(self, response: ModelResponse[Any]) -> None:
        self.response = response
        if said := next((message for message in response.result if isinstance(message, AIMessage)), None):
            self.update(as_reply(str(said.text), bool(said.tool_calls)), usage=said.usage_metadata)


def _body(request: ModelRequest[Any], mirror: Mirror[AnyMessage]) -> Json:
    model, output = request.model, request.response_format
    tools = list(map(_definition, request.tools))
    if output is not None:
        specs = getattr(output, "schema_specs", None) or [getattr(output, "schema_spec", None)]
        tools += [spec.json_schema if spec else _schema(getattr(output, "schema", output)) for spec in specs]
    return {
        "model": getattr(model, "model_name", None) or getattr(model, "model", None),
        "max_tokens": request.model_settings.get("max_tokens") or getattr(model, "max_tokens", None),
        "system": request.system_message and request.system_message.content,
        "tools": tools,
        "messages": mirror.messages,
        **cache_options(getattr(model, "model_kwargs", None), request.model_settings),
    }


def _has_image_in_a_result(messages: Sequence[BaseMessage]) -> bool:
    """Whether a result has had an image, which shows that this API takes one. LangChain sends it to any API."""
    results = (message for message in messages if isinstance(message, ToolMessage))
    return any(block["type"] == "image" for result in results for block in result.content_blocks)


def _definition(tool: BaseTool | Json) -> Json:
    if isinstance(tool, dict):
        return tool
    if (tool.extras or {}).get("defer_loading"):
        return {**convert_to_openai_tool(tool), "defer_loading": True}
    return convert_to_openai_tool(tool)


def _key(owner: Json, messages: Sequence[BaseMessage]) -> str:
    return digest(dumps([owner, *map(_dump, messages)]))


def _schema(schema: Any) -> Json:
    return schema if isinstance(schema, dict) else TypeAdapter(schema).json_schema()


def _dump(message: BaseMessage) -> Json:
    kind = next((name for name, sort in _CLASSES.items() if isinstance(message, sort)), None)
    fields = {key: getattr(message, key) for key in _FIELDS if key in type(message).model_fields}
    return {"type": kind or _CHAT_ROLES.get(getattr(message, "role", ""), "human"), **jsonable(fields)}


def _viewed(request: ModelRequest[Any], mirror: Mirror[AnyMessage], body: Json) -> ModelRequest[Any]:
    def load(message: Json) -> Any:
        fields = {key: message[key] for key in _FIELDS if key in message}
        if (source := mirror.source(message)) is None:
            return _CLASSES[message["type"]](**fields)
        given, original = source
        changes = {key: value for key, value in fields.items() if value != given.get(key)}
        return original.model_copy(update=changes) if changes else original

    return request.override(messages=list(map(load, body["messages"])))
