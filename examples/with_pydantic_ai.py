"""A pydantic-ai agent reads more than its window holds, and searches for what was removed. The model is scripted."""

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from ctxfold import Compactor
from ctxfold.integrations.pydantic_ai import CtxfoldCapability


def read_page(page: int) -> str:
    """Read a page of the manual."""
    return "Nothing of note.\n" * 40 + ("The code is 7421." if page == 2 else "")


calls = [*(("read_page", {"page": page}) for page in range(20)), ("search_history", {"query": "code"})]


def model(messages, info):
    return ModelResponse([ToolCallPart(*calls.pop(0)) if calls else TextPart(messages[-1].parts[0].content)])


compactor = Compactor(budget=2000)
agent = Agent(FunctionModel(model), tools=[read_page], capabilities=[CtxfoldCapability(compactor, tools=True)])
result = agent.run_sync("Find the code in the manual.")

print(f"After {len(compactor.audit())} compactions, the search gave: {result.output}")
