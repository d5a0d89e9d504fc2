"""In each framework's own loop, the recall tool answers SQL and gives images as images."""

import base64
import json
import re

import pytest
from support.dialects import png, text_of
from support.frameworks import LOOPS, Mind, langchain_model, runner  # noqa: F401
from support.histories import lines

from ctxfold import Compactor

PICTURE, TASK = png(1200, 1200), "Look, work, and look again."
pytestmark = [pytest.mark.xdist_group("frameworks"), pytest.mark.usefixtures("bare_environment")]
pytestmark += [pytest.mark.filterwarnings("ignore::UserWarning:pydantic")]  # About LiteLLM's own types.


def compactor():
    return Compactor(budget=6000, layers=["clear"])


def work() -> str:
    """Do some work."""
    return lines(40)


def next_call(step, shown):
    """One screenshot, enough work for it to be cleared, and then a recall of it."""
    if step < 9:
        return ("work" if step else "screenshot"), {}
    assert PICTURE not in shown
    return "recall", {"ref": re.search(r"cleared ref=(\w+)", shown)[1]}


@pytest.mark.parametrize("loop", LOOPS, ids=lambda loop: loop.__name__)
def test_sql(loop, o200k, runner, monkeypatch):  # noqa: F811
    table = "\n".join(["id,grams", *(f"{n},{n * 3}" for n in range(3000))])

    def check_job(job, word):
        """Export a job's parcels."""
        return table

    monkeypatch.setattr("support.frameworks.check_job", check_job)

    class Analyst(Mind):
        def __call__(self, messages, tools):
            self.requests.append(messages)
            last = text_of(messages[-1]["content"])
            if len(self.requests) == 1:
                return None, ("call1", "check_job", {"job": 1}), 0
            if len(self.requests) == 2:
                arguments = {"ref": re.search(r"ref=(\w+)", last)[1], "sql": "select sum(grams) g from result"}
                return None, ("call2", "recall", arguments), 0
            return last, None, 0

    answer, _ = runner.run(loop(Compactor(budget=6000), Analyst(o200k), "one", {})[1]())
    assert answer == f"g\n{3 * sum(range(3000))}"


@pytest.mark.parametrize("from_a_tool", [True, False])
def test_langchain_gets_an_image_once_a_result_has_shown_that_the_api_takes_one(from_a_tool):
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage

    from ctxfold.integrations.langchain import CtxfoldMiddleware

    image = {"type": "image", "base64": PICTURE, "mime_type": "image/png"}

    def screenshot():
        """Take one."""
        return [{"type": "text", "text": "Taken."}, image] if from_a_tool else "No screen."

    def answer(messages, tools):
        step = len(messages) // 2
        if step == 10:
            return AIMessage("Done.")
        name, arguments = next_call(step, text_of([message.content for message in messages]))
        return AIMessage("", tool_calls=[{"id": f"call{step}", "name": name, "args": arguments}])

    middleware = CtxfoldMiddleware(compactor(), tools=True)
    agent = create_agent(langchain_model(answer), [screenshot, work], middleware=[middleware])
    earlier = [] if from_a_tool else [{"role": "user", "content": [image]}, {"role": "assistant", "content": "Seen."}]
    content = agent.invoke({"messages": [*earlier, {"role": "user", "content": TASK}]})["messages"][-2].content
    if from_a_tool:
        assert content[1:] == [image]
    else:
        assert "[image 1: image/png" in content and PICTURE not in content


def test_pydantic_ai_gets_an_image(runner):  # noqa: F811
    from pydantic_ai import Agent, BinaryContent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    from ctxfold.integrations.pydantic_ai import CtxfoldCapability

    def screenshot():
        return ["Taken.", BinaryContent(base64.b64decode(PICTURE), media_type="image/png")]

    def answer(messages, info):
        step = len(messages) // 2
        if step == 10:
            return ModelResponse([TextPart(messages[-1].parts[0].files[0].base64)])
        return ModelResponse([ToolCallPart(*next_call(step, str(messages)))])

    capability = CtxfoldCapability(compactor(), tools=True)
    agent = Agent(FunctionModel(answer), tools=[screenshot, work], capabilities=[capability])
    assert runner.run(agent.run(TASK)).output == PICTURE


def test_the_agents_sdk_gets_an_image(runner):  # noqa: F811
    from agents import Agent, RunConfig, Runner, ToolOutputImage, function_tool
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    from ctxfold.integrations.openai_agents import CtxfoldFilter

    url = f"data:image/png;base64,{PICTURE}"

    def screenshot():
        return ToolOutputImage(image_url=url)

    def answer(request):
        step = len(request.input) // 2
        if step == 10:
            return ModelStep([assistant_message(request.input[-1]["output"][1]["image_url"])])
        return ModelStep([function_call(*next_call(step, json.dumps(request.input)), call_id=f"call{step}")])

    adapter = CtxfoldFilter(compactor())
    tools = [function_tool(screenshot), function_tool(work), *adapter.tools()]
    agent = Agent("looker", model=ScriptedModel([ModelStep.respond(answer)] * 11), tools=tools)
    config = RunConfig(call_model_input_filter=adapter, tracing_disabled=True)
    assert runner.run(Runner.run(agent, TASK, run_config=config, max_turns=20)).final_output == url
