"""An OpenAI agent reads more than its window holds, and searches for what was removed. The model is scripted."""

from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from ctxfold import Compactor
from ctxfold.integrations.openai_agents import CtxfoldFilter


@function_tool
def read_page(page: int) -> str:
    """Read a page of the manual."""
    return "Nothing of note.\n" * 40 + ("The code is 7421." if page == 2 else "")


calls = [*(("read_page", {"page": page}) for page in range(20)), ("search_history", {"query": "code"})]
replies = [[function_call(*call, call_id=f"c{n}")] for n, call in enumerate(calls)]
model = ScriptedModel([*replies, [assistant_message("Found it.")]])

compactor = Compactor(budget=2000)
fold = CtxfoldFilter(compactor)
agent = Agent("reader", model=model, tools=[read_page, *fold.tools()])
config = RunConfig(call_model_input_filter=fold, tracing_disabled=True)
result = Runner.run_sync(agent, "Find the code in the manual.", run_config=config, hooks=fold, max_turns=30)

print(f"After {len(compactor.audit())} compactions, the search gave: {result.new_items[-2].output}")
