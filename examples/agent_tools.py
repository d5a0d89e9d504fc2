"""An agent explores inside a focus, and later gets back a detail that its note left out. A script plays the model."""

import json
import re

from ctxfold import Compactor, tool_definitions

compactor = Compactor(budget=8000)
tools = tool_definitions("openai-chat", focus=True)  # Add your own to these.
messages = [{"role": "user", "content": "Which shard is failing?"}]


def read_log(shard):
    lines = [f"shard {shard} request {n}: ok" for n in range(80)]
    return "\n".join([*lines, "disk full on volume vol-7731"] if shard == 2 else lines)


def step(name, **arguments):
    """One round of the agent's loop, in which the model makes this call."""
    view = compactor.prepare({"messages": messages, "tools": tools})
    result = read_log(**arguments) if name == "read_log" else compactor.run_tool(view, name, arguments)
    call = {"id": f"call{len(messages)}", "type": "function"}
    call["function"] = {"name": name, "arguments": json.dumps(arguments)}
    messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    print(f"{view.report.tokens_after:>6,} tokens in view, then {name}")
    return result


step("start_focus", topic="Find the failing shard.")
for shard in range(4):
    step("read_log", shard=shard)
step("complete_focus", summary="Shard 2 has a full disk. The others are fine.")
ref = re.search(r"ref=(\w+)", step("search_history", query="disk full"))[1]
print(step("recall", ref=ref, pattern="volume"))
