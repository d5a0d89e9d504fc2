"""A callback for LiteLLM's chat completions. The caller's messages stay the whole history."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._compactor import Compactor, service_of
from .._core import checks
from .._core.cache import Cache
from .._core.data import Json, plain
from .._core.report import View
from .._formats.usage import usage_in
from .._service import Reach
from ._adapter import OnReport, ReportingCaller, Scope, checked, extra, reach, remember, resolve, run_tool

with extra("litellm"):
    import litellm
    from litellm.integrations.custom_logger import CustomLogger
    from litellm.llms.base_llm.base_utils import type_to_response_format_param

__all__ = ["CtxfoldCallback"]

_READ = ("model", "max_tokens", "max_completion_tokens", "tools", "functions")


class CtxfoldCallback(CustomLogger):
    """In `litellm.callbacks`, it sends each `acompletion` a view of its messages.

    `scope` may be a function of the call's keywords. The conversation is its `litellm_session_id`.
    """

    def __init__(self, compactor: Compactor, *, scope: Scope = "", on_report: OnReport | None = None) -> None:
        super().__init__()
        self._compactor, self._scope = checked(compactor, scope), scope
        self._sender = ReportingCaller(compactor, on_report)
        self._sent: Cache[View | None] = Cache(10_000)

    def completion(self, **request: Any) -> Any:
        """`litellm.completion` with a view. LiteLLM lets no callback change a synchronous call."""
        body = _body(request)

        def send(viewed: Json) -> Any:
            return litellm.completion(**_viewed(request, body, viewed))

        return self._sender.call(send, body, **self._options(request))

    def run_tool(self, request: Mapping[str, Any], name: str, arguments: Any) -> str:
        """Answer a call to one of `tool_definitions`. `request` has the keywords of the completion that made it."""
        return run_tool(self._compactor, lambda: self._reach(request), checks.text(name), arguments).text

    def _reach(self, request: Mapping[str, Any]) -> Reach:
        options, given = self._options(request), request.get("messages") or ()
        within = reach(self._compactor, _body(request)["messages"], **options)
        if not all(isinstance(message, dict) for message in given):
            # LiteLLM can dump its own objects, with their empty fields, before an asynchronous call's hook sees them.
            dumped = [message.model_dump() if hasattr(message, "model_dump") else message for message in given]
            within.include(reach(self._compactor, dumped, **options))
        return within

    async def async_pre_call_deployment_hook(self, kwargs: Json, call_type: Any) -> Json | None:
        if call_type != "acompletion" or not kwargs.get("messages"):
            return None
        body = _body(kwargs)
        view = await self._sender.aprepare(body, **self._options(kwargs))
        if view is None:
            self._sent.put(kwargs.get("litellm_call_id"), None)  # An earlier try of this call may have had a view.
            return None
        # Without its messages, since a call that fails is never heard of again.
        self._sent.put(kwargs.get("litellm_call_id"), replace(view, messages=[], request=None))
        return _viewed(kwargs, body, view.request)

    async def async_post_call_success_deployment_hook(self, request_data: Json, response: Any, call_type: Any) -> None:
        self._observe(request_data, response)
        await self._remember(request_data, response)

    async def async_log_success_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        # Only this hook sees a whole stream. Unless usage was asked for, the figure is LiteLLM's own estimate.
        if (kwargs.get("stream_options") or {}).get("include_usage"):
            self._observe(kwargs, response_obj)
        if kwargs.get("stream"):
            await self._remember(kwargs, response_obj)

    async def _remember(self, request: Json, response: object) -> None:
        view = self._sent.get(request.get("litellm_call_id"))
        if view and view._receipt and service_of(self._compactor).remembers(view._receipt.owner):
            await remember(self._compactor, replace(view, messages=_messages(request)), response)

    def _observe(self, request: Json, response: object) -> None:
        if view := self._sent.get(request.get("litellm_call_id")):
            self._compactor.observe(view, usage_in(response))

    def _options(self, request: Mapping[str, Any]) -> Json:
        conversation = request.get("litellm_session_id") or None
        return {"format": "openai-chat", "scope": resolve(self._scope, request), "conversation": conversation}


def _body(request: Mapping[str, Any]) -> Json:
    return {
        **{key: request.get(key) for key in _READ},
        "response_format": type_to_response_format_param(request.get("response_format")),
        "messages": _messages(request),
    }


def _messages(request: Mapping[str, Any]) -> list[Json]:
    return [message if isinstance(message, dict) else plain(message) for message in request.get("messages") or ()]


def _viewed(request: Mapping[str, Any], body: Json, viewed: Json) -> Json:
    """The request with the view's messages. Those that it keeps are the caller's objects again."""
    originals = dict(zip(map(id, body["messages"]), request.get("messages") or (), strict=True))
    return {**request, "messages": [originals.get(id(message), message) for message in viewed["messages"]]}
