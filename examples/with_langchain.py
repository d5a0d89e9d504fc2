"""A LangChain agent reads more than its window holds, and searches for what was removed. The model is scripted."""

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from ctxfold import Compactor
from ctxfold.integrations.langchain import CtxfoldMiddleware


def read_page(page: int) -> str:
    """Read a page of the manual."""
    return "Nothing of note.\n" * 40 + ("The code is 7421." if page == 2 else "")


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


calls = [*(("read_page", {"page": page}) for page in range(20)), ("search_history", {"query": "code"})]
replies = [AIMessage("", tool_calls=[{"id": f"c{n}", "name": c[0], "args": c[1]}]) for n, c in enumerate(calls)]
model = Model(messages=iter([*replies, "Found it."]))

compactor = Compactor(budget=2000)
agent = create_agent(model, [read_page], middleware=[CtxfoldMiddleware(compactor, tools=True)])
messages = agent.invoke({"messages": "Find the code in the manual."})["messages"]

print(f"After {len(compactor.audit())} compactions, the search gave: {messages[-2].text}")
