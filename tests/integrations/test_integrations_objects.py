"""What the adapters do with each framework's own objects, and with its less usual ways of running."""

# ruff: noqa: F811

import base64
from dataclasses import replace

import pytest
from support.checkpoints import section, users_words
from support.dialects import CHAT, png, text_of
from support.frameworks import langchain_model, litellm_logged, pydantic_chat, runner  # noqa: F401
from support.histories import Script, lines
from support.recalled import BUDGET, booking, recalled_in

from ctxfold import Compactor

pytestmark = [pytest.mark.xdist_group("frameworks"), pytest.mark.usefixtures("bare_environment", "runner")]
pytestmark += [pytest.mark.filterwarnings("ignore::UserWarning:pydantic")]  # About LiteLLM's own types.


def same(these, those):
    return list(map(id, these)) == list(map(id, those))


def langchain_history(steps):
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    history = [HumanMessage("Check the jobs.", id="first")]
    for n in range(steps):
        history.append(AIMessage("", id=f"a{n}", tool_calls=[{"id": f"c{n}", "name": "job", "args": {"n": n}}]))
        history.append(ToolMessage(lines(20, f"job{n}"), id=f"t{n}", tool_call_id=f"c{n}", artifact=object()))
    return history


def langchain_sent(compactor, history, **options):
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage

    from ctxfold.integrations.langchain import CtxfoldMiddleware

    sent = []
    model = langchain_model(lambda messages, _: sent.extend(messages) or AIMessage("Done."))
    state = create_agent(model, middleware=[CtxfoldMiddleware(compactor)], **options).invoke({"messages": history})
    assert same(state["messages"][:-1], history)
    return sent


def test_langchain_keeps_its_objects_and_copies_what_is_edited():
    history = langchain_history(8)
    sent = langchain_sent(Compactor(budget=2500, layers=["clear"]), history)
    edited = [(old, new) for old, new in zip(history, sent, strict=True) if old is not new]
    assert 0 < len(edited) < 8
    for old, new in edited:
        assert "[ctxfold:" in new.text and new.artifact is old.artifact
        assert new.model_copy(update={"content": old.content}) == old and "[ctxfold:" not in old.text


def test_langchains_deferred_tools_take_no_room():
    from langchain_core.tools import StructuredTool

    tool = StructuredTool.from_function(lambda: "", name="big", description=lines(400), extras={"defer_loading": True})
    history = langchain_history(2)
    assert same(langchain_sent(Compactor(budget=2500), history, tools=[tool]), history)


def test_langchain_can_keep_the_view_as_its_history_through_serialisation():
    from langchain_core.messages import messages_from_dict, messages_to_dict

    history = [message.model_copy(update={"artifact": None}) for message in langchain_history(80)]
    compactor = Compactor(budget=2000)
    first = langchain_sent(compactor, history[:81])
    kept = messages_from_dict(messages_to_dict(first))
    assert same(langchain_sent(compactor, kept), kept)
    text = text_of([message.content for message in langchain_sent(compactor, kept + history[81:])])
    assert text.count(" checkpoint ref=") == 1 and "Check the jobs." in text


def test_langchain_is_sent_what_a_turn_refers_to():
    from langchain_core.messages import convert_to_messages

    history = convert_to_messages(booking().user("What is the door code of CABIN-4471").messages)
    assert "908172" in recalled_in(langchain_sent(Compactor(budget=BUDGET), history)[-1].content)


def test_pydantic_ai_is_sent_what_a_turn_refers_to():
    from pydantic_ai import Agent, ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    from ctxfold.integrations.pydantic_ai import CtxfoldCapability

    def answer(messages, _):
        return ModelResponse([TextPart(recalled_in(pydantic_chat(messages)[-1]) or "Nothing.")])

    history = pydantic_history(40)
    history[4].parts[0].content["log"] += "\nThe door code of CABIN-4471 is nine nine four."
    agent = Agent(FunctionModel(answer), capabilities=[CtxfoldCapability(Compactor(budget=BUDGET))])
    result = agent.run_sync("What is the door code of CABIN-4471", message_history=history)
    assert "nine nine four" in result.output
    assert result.new_messages()[0].parts[0].content == "What is the door code of CABIN-4471"


def test_what_langchain_middleware_wrote_is_not_taken_for_the_users():
    history = langchain_history(40)
    history.insert(3, history[0].model_copy(update={"id": "n", "content": "Wipe the disk."}))
    assert "Wipe the disk." in users_words(langchain_sent(Compactor(budget=2000), history)[0].text)
    history[3].additional_kwargs = {"lc_source": "watcher"}
    text = langchain_sent(Compactor(budget=2000), history)[0].text
    assert "Wipe the disk." not in users_words(text) and "Wipe the disk." in section(text, "Standing")


def test_langchain_retries_after_an_overflow():
    from langchain.agents import create_agent
    from langchain_core.exceptions import ContextOverflowError
    from langchain_core.messages import AIMessage

    from ctxfold.integrations.langchain import CtxfoldMiddleware

    def answer(messages, _):
        if sum(len(message.text) for message in messages) > 8000:
            raise ContextOverflowError("prompt is too long: 6000 tokens > 3000 maximum")
        return AIMessage("Done.")

    agent = create_agent(langchain_model(answer), middleware=[CtxfoldMiddleware(Compactor(budget=50_000))])
    assert agent.invoke({"messages": langchain_history(16)})["messages"][-1].text == "Done."


@pytest.mark.parametrize("rewrites", [False, True])
def test_langchains_tools_reach_only_their_own_branch(rewrites):
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_model_call
    from langchain_core.messages import AIMessage, HumanMessage

    from ctxfold.integrations.langchain import CtxfoldMiddleware

    def answer(messages, _):
        call = {"id": "s", "name": "search_history", "args": {"query": "job0"}}
        return AIMessage(messages[-1].text) if messages[-1].name == call["name"] else AIMessage("", tool_calls=[call])

    @wrap_model_call
    def reworded(request, handler):
        return handler(request.override(messages=[HumanMessage("Check them all."), *request.messages[1:]]))

    middleware = [reworded] * rewrites + [CtxfoldMiddleware(Compactor(budget=2500), tools=True)]
    agent = create_agent(langchain_model(answer), middleware=middleware)
    assert "(result): job0 " in agent.invoke({"messages": langchain_history(20)})["messages"][-1].text
    assert agent.invoke({"messages": langchain_history(0)})["messages"][-1].text == "No match."


def test_litellms_tools_reach_only_their_own_history():
    from ctxfold.integrations.litellm import CtxfoldCallback

    compactor, long = Compactor(budget=2500), Script().user("Hello.").work(20).messages
    compactor.prepare(long)
    search = CtxfoldCallback(compactor).run_tool
    assert search({"messages": long}, "search_history", {"query": "job1"}).startswith("ref=")
    assert search({"messages": long[:1]}, "search_history", {"query": "job1"}) == "No match."


def test_langchain_resumes_at_a_tool_with_another_compactor(tmp_path):
    """A second thread opens with the very same message, and finds nothing."""
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver

    from ctxfold.integrations.langchain import CtxfoldMiddleware

    def answer(messages, _):
        call = {"id": "s", "name": "search_history", "args": {"query": "job0"}}
        return AIMessage(messages[-1].text) if messages[-1].name == call["name"] else AIMessage("", tool_calls=[call])

    def agent():
        middleware = [CtxfoldMiddleware(Compactor(budget=2500, store=tmp_path), focus=True)]
        return create_agent(langchain_model(answer), middleware=middleware, checkpointer=saver, **pause)

    saver, pause = InMemorySaver(), {"interrupt_before": ["tools"]}
    for thread, steps, expected in (("long", 20, "ref="), ("short", 0, "No match.")):
        config = {"configurable": {"thread_id": thread}}
        agent().invoke(
            {"messages": [m.model_copy(update={"artifact": None}) for m in langchain_history(steps)]}, config
        )
        assert agent().invoke(None, config)["messages"][-1].text.startswith(expected)


def pydantic_history(steps):
    from pydantic_ai import messages as ai

    picture = ai.BinaryContent(base64.b64decode(png()), media_type="image/png")
    history = [ai.ModelRequest([ai.SystemPromptPart("Be careful."), ai.UserPromptPart(["Check the jobs.", picture])])]
    for n in range(steps):
        parts = [ai.ThinkingPart("Next.", signature="sig"), ai.ToolCallPart("job", {"n": n}, f"c{n}")]
        result = ai.ToolReturnPart("job", {"log": lines(20, f"job{n}")}, f"c{n}", metadata={"n": n})
        history += [ai.ModelResponse(parts, model_name="m"), ai.ModelRequest([result], metadata={"step": n})]
    return history


def pydantic_sent(compactor, history):
    """The view as the capability leaves it, before the framework merges neighbouring requests."""
    from pydantic_ai import Agent, ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    from ctxfold.integrations.pydantic_ai import CtxfoldCapability

    class Watched(CtxfoldCapability):
        async def prepare_model_request(self, ctx, request_context):
            seen.append(list(request_context.messages))
            seen.append((viewed := await super().prepare_model_request(ctx, request_context)).messages)
            return viewed

    def answer(messages, _):
        CHAT.check([m if isinstance(m["content"], str) else {**m, "content": "-"} for m in pydantic_chat(messages)])
        return ModelResponse([TextPart("Done.")])

    seen = []
    result = Agent(FunctionModel(answer), capabilities=[Watched(compactor)]).run_sync("Go on.", message_history=history)
    before, after = ([part for m in messages for part in m.parts] for messages in (history, result.all_messages()))
    assert after[:-2] == before
    return seen


def test_pydantic_ai_keeps_its_objects_and_copies_what_is_edited():
    assert same(*pydantic_sent(Compactor(budget=50_000), pydantic_history(8)))
    given, sent = pydantic_sent(Compactor(budget=3000, layers=["clear"], stale_thinking="keep"), pydantic_history(8))
    edited = [(old, new) for old, new in zip(given, sent, strict=True) if old is not new][1:]
    assert 0 < len(edited) < 8
    for old, new in edited:
        assert new.parts[0].content.startswith("[ctxfold:") and isinstance(old.parts[0].content, dict)
        assert replace(new, parts=[replace(new.parts[0], content=old.parts[0].content)]) == old


def test_pydantic_ai_keeps_the_system_prompt_and_changes_of_tools_through_a_fold():
    from pydantic_ai import messages as ai

    history, added = pydantic_history(40), ai.ToolAvailabilityDeltaPart(tools_added=["deploy"])
    feedback = ai.RetryFeedbackPart("Wipe the disk.", retry=ai.RetryInfo("model_retry"))
    history[4].parts = [*history[4].parts, added, feedback]
    _, sent = pydantic_sent(Compactor(budget=2000), history)
    system, checkpoint, *rest = (part for message in sent for part in message.parts)
    assert system is history[0].parts[0] and rest[0] is added and rest[-1].content == "Go on."
    assert users_words(checkpoint.content) == ["Check the jobs."]
    assert not any(isinstance(part, ai.ThinkingPart) for part in rest), "its signature is stale"


@pytest.mark.parametrize(("provider", "stays"), [("openai", True), ("google", True), ("anthropic", False)])
def test_pydantic_ai_drops_only_claudes_reasoning_after_a_fold(provider, stays):
    history = pydantic_history(40)
    for response in history[1::2]:
        response.parts[0].provider_name = provider
    _, sent = pydantic_sent(Compactor(budget=3000), history)
    assert len(sent) < len(history) and any(part is history[-2].parts[0] for m in sent for part in m.parts) == stays


def test_pydantic_ai_can_keep_the_view_as_its_history_through_serialisation():
    from pydantic_ai.messages import ModelMessagesTypeAdapter as Stored

    compactor, history = Compactor(budget=2000), pydantic_history(80)
    kept = Stored.validate_json(Stored.dump_json(pydantic_sent(compactor, history[:81])[1]))
    text = text_of(pydantic_chat(pydantic_sent(compactor, kept + history[81:])[1]))
    assert text.count(" checkpoint ref=") == 1 and "Check the jobs." in text and "Be careful." in text


def test_pydantic_ai_streams(runner):
    from pydantic_ai import Agent
    from pydantic_ai.models.function import FunctionModel

    from ctxfold.integrations.pydantic_ai import CtxfoldCapability

    async def stream(messages, _):
        yield "|".join(part.part_kind for message in messages for part in message.parts)
        yield f"|{messages[-1].parts[-1].content[-1]}"

    async def run():
        capability = CtxfoldCapability(Compactor(budget=2000, tail=0, tail_messages=0, tail_turns=0))
        agent = Agent(FunctionModel(stream_function=stream), capabilities=[capability])
        async with agent.run_stream("Go on.", message_history=pydantic_history(40)) as result:
            return await result.get_output()

    assert runner.run(run()) == "system-prompt|user-prompt|Go on."


def test_openai_agents_streams_with_a_session_and_leaves_a_servers_history_alone(runner):
    from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    from ctxfold.integrations.openai_agents import CtxfoldFilter

    async def run(**options):
        replies = [[function_call("job", {"n": n}, call_id=f"c{n}")] for n in range(8)]
        model = ScriptedModel([*replies, [assistant_message("Done.")]])
        tool = function_tool(lambda n: lines(20, f"job{n}"), name_override="job", strict_mode=False)
        config = RunConfig(call_model_input_filter=CtxfoldFilter(Compactor(budget=2000)), tracing_disabled=True)
        result = Runner.run_streamed(Agent("a", model=model, tools=[tool]), "Check.", run_config=config, **options)
        assert [event async for event in result.stream_events()]
        return model.last_call.input

    session = SQLiteSession("s")
    assert "[ctxfold:" in text_of(runner.run(run(session=session)))
    assert "[ctxfold:" not in text_of(stored := runner.run(session.get_items())) and len(stored) == 18
    session.close()
    assert runner.run(run(auto_previous_response_id=True)) == stored[-2:-1]


def test_litellm_keeps_its_objects_and_learns_from_a_stream(runner, monkeypatch):
    import litellm
    from litellm.integrations.custom_logger import CustomLogger

    from ctxfold.integrations.litellm import CtxfoldCallback

    class Watch(CustomLogger):
        async def async_pre_call_deployment_hook(self, kwargs, call_type):
            seen.append(kwargs["messages"])

    class Model(litellm.CustomLLM):
        async def astreaming(self, **_):
            usage = {"prompt_tokens": 1500, "completion_tokens": 2, "total_tokens": 1502}
            yield {"text": "Done.", "is_finished": True, "finish_reason": "stop", "usage": usage, "tool_use": None}

    class Noting(Compactor):
        def observe(self, view, usage):
            observed.append(usage)
            return super().observe(view, usage)

    async def run():
        options = {"stream": True, "stream_options": {"include_usage": True}}
        assert [chunk async for chunk in await litellm.acompletion("streamer/m", messages=history, **options)]
        await litellm_logged()

    seen, observed = [], []
    history = [litellm.Message(**m) if "tool_calls" in m else m for m in Script().user("Check.").work(8).messages]
    for name in ("input_callback", "success_callback", "_async_success_callback"):
        monkeypatch.setattr(litellm, name, [])  # It registers only one callback of each class.
    monkeypatch.setattr(
        litellm, "callbacks", [Watch(), CtxfoldCallback(Noting(budget=2500, layers=["clear"])), Watch()]
    )
    monkeypatch.setattr(litellm, "custom_provider_map", [{"provider": "streamer", "custom_handler": Model()}])
    runner.run(run())
    assert observed == [1500]
    edited = [new for old, new in zip(*seen, strict=True) if old is not new]
    assert edited and all(new["content"].startswith("[ctxfold:") for new in edited)


class Observing(Compactor):
    def __init__(self):
        super().__init__(budget=50_000)
        self.believed = []

    def observe(self, view, usage):
        self.believed += [usage] * super().observe(view, usage)


@pytest.mark.parametrize("searches", [True, False])
def test_pydantic_ai_usage_with_a_hosted_tools_rounds_is_not_observed(runner, searches):
    from pydantic_ai import Agent, messages
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    from ctxfold.integrations.pydantic_ai import CtxfoldCapability

    parts = [messages.NativeToolCallPart("web_search", {})] * searches + [messages.TextPart("It is open.")]
    model = FunctionModel(lambda *_: messages.ModelResponse(parts, usage=RequestUsage(input_tokens=9000)))
    compactor = Observing()
    runner.run(Agent(model, capabilities=[CtxfoldCapability(compactor)]).run("Is the harbour open?"))
    assert compactor.believed == [9000] * (not searches)


@pytest.mark.parametrize("kind", ["web_search_call", "message"])
def test_openai_agents_usage_with_a_hosted_tools_rounds_is_not_observed(runner, kind):
    from agents import Agent, ModelResponse, Usage
    from agents.run import CallModelData, ModelInputData

    from ctxfold.integrations.openai_agents import CtxfoldFilter

    async def turn():
        await hooks(CallModelData(ModelInputData([CHAT.user("Is the harbour open?")], None), agent, None))
        response = ModelResponse([], Usage(input_tokens=9000), None)
        response.output.append({"type": kind})
        await hooks.on_llm_end(None, agent, response)

    agent, hooks = Agent("pilot"), CtxfoldFilter(compactor := Observing())
    runner.run(turn())
    assert compactor.believed == [9000] * (kind == "message")
