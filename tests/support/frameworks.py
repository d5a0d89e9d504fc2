"""One scripted agent, in each framework's own loop. The frameworks are slow to import, so each is imported when used.

A loop takes a compactor, a `Mind`, a conversation's id and a dict through which runs share one adapter. It returns a
blocking function and an async one. Each gives the answer, and how many messages the framework has at the end.
"""

import asyncio
import json
import re
import sys

import pytest

from .dialects import CHAT, text_of
from .histories import lines

TASK = "Check every job, then tell me what the operator of the third one said."
SYSTEM = "You check jobs, one at a time. " * 40


@pytest.fixture
def runner():
    """The thread's event loop. Blocking runs use it too, and would leave it open."""
    with asyncio.Runner() as runner:
        runner.get_loop()
        yield runner
        runner.run(litellm_logged())


async def litellm_logged():
    """LiteLLM logs a call in the background."""
    if module := sys.modules.get("litellm.litellm_core_utils.logging_worker"):
        await asyncio.sleep(0.01)
        await module.GLOBAL_LOGGING_WORKER.flush()


def check_job(job: int, word: str) -> str:
    """Read the log of a job. The log lists what each worker has in its queue, and may have a remark by the operator."""
    remark = f"\nthe operator said {word} twice\n" if job == 3 else "\n"
    return lines(6, f"job{job}") + remark + lines(6, f"job{job} again")


def job_tool(word):
    def tool(job: int) -> str:
        return check_job(job, word)

    tool.__name__, tool.__doc__ = "check_job", check_job.__doc__
    return tool


class Mind:
    """A model that checks jobs, and then looks for what it has lost. It is shown requests as Chat Completions."""

    def __init__(self, count, jobs=100, word="marmalade", dearer=1.0):
        self.count, self.jobs, self.word, self.dearer = count, jobs, word, dearer
        self.requests, self.sizes = [], []

    def __call__(self, messages, tools):
        """The answer or None, a call or None, and the tokens read."""
        CHAT.check(messages)
        assert text_of(messages[0]).count(SYSTEM.strip()) == 1 and TASK in text_of(messages)
        self.requests.append(messages)
        self.sizes.append(size := int(self.dearer * self.count(text_of([messages, tools]))))
        step, last = len(self.requests), text_of(messages[-1]["content"])
        if step <= self.jobs:
            return None, (f"call{step}", "check_job", {"job": step}), size
        if step == self.jobs + 1:
            assert self.word not in text_of(messages) and "recall" in text_of(messages)
            return None, ("search", "search_history", {"query": "operator said twice"}), size
        if step == self.jobs + 2:
            self.found = last
            return None, ("recall", "recall", {"ref": re.search(r"ref=(\w+)", last)[1], "pattern": "operator"}), size
        return re.search(r"said (\w+) twice", last)[1], None, size


def _reply(text, calls):
    return CHAT.reply(text, calls)[0]


def _result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def langchain_model(answer):
    """A chat model that asks `answer`, with the messages and the tools' definitions."""
    from langchain_core.language_models import BaseChatModel
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.utils.function_calling import convert_to_openai_tool

    class Model(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **_):
            return self.bind(tools=list(map(convert_to_openai_tool, tools)))

        def _generate(self, messages, stop=None, run_manager=None, tools=()):
            return ChatResult(generations=[ChatGeneration(message=answer(messages, tools))])

    return Model()


def langchain(compactor, mind, conversation, shared, scope="", focus=False):
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage, convert_to_openai_messages

    from ctxfold.integrations.langchain import CtxfoldMiddleware

    def answer(messages, tools):
        text, call, size = mind(convert_to_openai_messages(messages), tools)
        calls = [dict(zip(("id", "name", "args"), call, strict=True))] if call else []
        usage = {"input_tokens": size, "output_tokens": 1, "total_tokens": size + 1}
        return AIMessage(text or "", tool_calls=calls, usage_metadata=usage)

    adapter = shared.setdefault("adapter", CtxfoldMiddleware(compactor, scope=scope, tools=True, focus=focus))
    agent = create_agent(langchain_model(answer), [job_tool(mind.word)], system_prompt=SYSTEM, middleware=[adapter])
    arguments = {"messages": [("user", TASK)]}, {"configurable": {"thread_id": conversation}}

    def outcome(state):
        return state["messages"][-1].text, len(state["messages"])

    async def arun():
        return outcome(await agent.ainvoke(*arguments))

    return lambda: outcome(agent.invoke(*arguments)), arun


def pydantic_chat(messages, instructions=None):
    chat = [{"role": "system", "content": instructions}] if instructions else []
    for message in messages:
        if message.kind == "response":
            calls = [(call.tool_call_id, call.tool_name, call.args_as_dict()) for call in message.tool_calls]
            chat.append(_reply(message.text, calls))
            continue
        for part in message.parts:
            if part.part_kind == "tool-return":
                chat.append(_result(part.tool_call_id, part.model_response_str()))
            else:
                chat.append({"role": part.part_kind.removesuffix("-prompt"), "content": part.content})
    return chat


def pydantic_ai(compactor, mind, conversation, shared, scope="", focus=False):
    from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, ToolCallPart, UsageLimits
    from pydantic_ai.models.function import FunctionModel

    from ctxfold.integrations.pydantic_ai import CtxfoldCapability

    async def answer(messages, info):
        tools = [[tool.name, tool.description, json.dumps(tool.parameters_json_schema)] for tool in info.function_tools]
        text, call, size = mind(pydantic_chat(messages, info.instructions), tools)
        part = ToolCallPart(call[1], call[2], call[0]) if call else TextPart(text)
        return ModelResponse([part], usage=RequestUsage(input_tokens=size, output_tokens=1))

    adapter = shared.setdefault("adapter", CtxfoldCapability(compactor, scope=scope, tools=True, focus=focus))
    agent = Agent(FunctionModel(answer), instructions=SYSTEM, tools=[job_tool(mind.word)], capabilities=[adapter])
    options = {"conversation_id": conversation, "usage_limits": UsageLimits(request_limit=None)}

    def outcome(result):
        return result.output, len(result.all_messages())

    async def arun():
        return outcome(await agent.run(TASK, **options))

    return lambda: outcome(agent.run_sync(TASK, **options)), arun


def openai_agents(compactor, mind, conversation, shared, scope="", focus=False):
    from agents import Agent, RunConfig, Runner, Usage, function_tool
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    from ctxfold.integrations.openai_agents import CtxfoldFilter

    def as_chat(item):
        if item.get("type") == "function_call":
            return _reply("", [(item["call_id"], item["name"], json.loads(item["arguments"]))])
        return _result(item["call_id"], item["output"]) if "call_id" in item else item

    def answer(request):
        tools = [[tool.name, tool.description, json.dumps(tool.params_json_schema)] for tool in request.tools]
        system = {"role": "system", "content": request.system_instructions}
        text, call, size = mind([system, *map(as_chat, request.input)], tools)
        item = function_call(call[1], call[2], call_id=call[0]) if call else assistant_message(text)
        return ModelStep([item], Usage(requests=1, input_tokens=size))

    adapter = shared.setdefault("adapter", CtxfoldFilter(compactor, scope=scope, conversation=lambda id: id))
    model = ScriptedModel([ModelStep.respond(answer)] * (mind.jobs + 3))
    tools = [function_tool(job_tool(mind.word)), *adapter.tools(focus=focus)]
    agent = Agent("checker", instructions=SYSTEM, model=model, tools=tools)
    config = RunConfig(call_model_input_filter=adapter, tracing_disabled=True)
    options = {"run_config": config, "hooks": adapter, "context": conversation, "max_turns": 200}

    def outcome(result):
        return result.final_output, len(result.to_input_list())

    async def arun():
        return outcome(await Runner.run(agent, TASK, **options))

    return lambda: outcome(Runner.run_sync(agent, TASK, **options)), arun


def litellm(compactor, mind, conversation, shared, scope="", focus=False):
    """LiteLLM has no loop of its own, so this is the one from its documentation."""
    import litellm

    from ctxfold import tool_definitions
    from ctxfold.integrations.litellm import CtxfoldCallback

    class Model(litellm.CustomLLM):
        def completion(self, messages, optional_params, **_):
            messages = [m if isinstance(m, dict) else m.model_dump(exclude_none=True) for m in messages]
            text, call, size = mind(messages, optional_params["tools"])
            usage = {"prompt_tokens": size, "completion_tokens": 1, "total_tokens": size + 1}
            return litellm.ModelResponse(choices=[{"message": _reply(text, [call] * bool(call))}], usage=usage)

        async def acompletion(self, **request):
            return self.completion(**request)

    adapter = shared.setdefault("adapter", CtxfoldCallback(compactor, scope=scope))
    litellm.callbacks = [adapter]
    litellm.custom_provider_map = shared.setdefault("providers", [])
    litellm.custom_provider_map.append({"provider": conversation, "custom_handler": Model()})
    own = {"type": "function", "function": {"name": "check_job", "description": check_job.__doc__, "parameters": {}}}
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    request = {"model": f"{conversation}/m", "messages": messages, "tools": [own, *tool_definitions(focus=focus)]}
    request["litellm_session_id"] = conversation

    def goes_on(response):
        messages.append(message := response.choices[0].message)
        for call in message.tool_calls or ():
            name, arguments = call.function.name, call.function.arguments
            if name == "check_job":
                messages.append(_result(call.id, check_job(**json.loads(arguments), word=mind.word)))
            else:
                messages.append(_result(call.id, adapter.run_tool(request, name, arguments)))
        return message.tool_calls

    def run():
        while goes_on(adapter.completion(**request)):
            pass
        return messages[-1].content, len(messages) - 1

    async def arun():
        while goes_on(await litellm.acompletion(**request)):
            pass
        return messages[-1].content, len(messages) - 1

    return run, arun


LOOPS = [langchain, pydantic_ai, openai_agents, litellm]
