"""A loop over LiteLLM reads more than its window holds, and searches for what was removed. The model is scripted."""

import asyncio
import json
import os
import warnings

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or it downloads its prices when it is imported.

import litellm

from ctxfold import Compactor, tool_definitions
from ctxfold.integrations.litellm import CtxfoldCallback

warnings.filterwarnings("ignore", "Pydantic serializer warnings")  # LiteLLM warns about its own mock replies.


def read_page(page: int) -> str:
    return "Nothing of note.\n" * 40 + ("The code is 7421." if page == 2 else "")


calls = [*(("read_page", {"page": page}) for page in range(20)), ("search_history", {"query": "code"})]

compactor = Compactor(budget=2000)
fold = CtxfoldCallback(compactor)
litellm.callbacks = [fold]


async def main():
    messages = [{"role": "user", "content": "Find the code in the manual."}]
    tools = [{"type": "function", "function": {"name": "read_page"}}, *tool_definitions()]
    request = {"model": "openai/scripted", "messages": messages, "tools": tools}
    request |= {"api_key": "dummy", "api_base": "http://127.0.0.1:9"}  # Mock calls go nowhere.
    for n, (name, arguments) in enumerate(calls):
        call = {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        response = await litellm.acompletion(**request, mock_tool_calls=[call])
        result = read_page(**arguments) if name == "read_page" else fold.run_tool(request, name, arguments)
        messages += [response.choices[0].message, {"role": "tool", "tool_call_id": call["id"], "content": result}]
    print(f"After {len(compactor.audit())} compactions, the search gave: {result}")


asyncio.run(main())
