"""One short session in the shapes of the files that ctxfold only reads, and as pydantic-ai dumps it."""

from .histories import lines

TASK = "Chart the tides. Never edit moon.csv."
STEPS = 6


def opencode_message(id, role, *parts, **info):
    return {"info": {"id": id, "role": role, **info}, "parts": list(parts)}


def opencode_tool(id, **state):
    state = {"status": "completed", "input": {"command": f"cat {id}"}, "output": lines(25, id), **state}
    return {"type": "tool", "tool": "bash", "callID": id, "state": state}


def opencode():
    messages = [opencode_message("m", "user", {"type": "text", "text": TASK}, summary={"diffs": []})]
    for n in range(STEPS):
        parts = [{"type": "step-start"}, {"type": "reasoning", "text": "Look first."}, opencode_tool(f"tide{n}")]
        messages.append(opencode_message(f"m{n}", "assistant", *parts, modelID="gpt-4o", finish="tool-calls"))
    return {"info": {"id": "ses_1"}, "messages": messages}


def copilot_event(type, id=None, **data):
    return {"type": type, "data": data, "id": id, "timestamp": "2026-05-04T10:00:00.000Z"}


def copilot_step(id):
    call = {"toolCallId": id, "name": "bash", "arguments": {"command": f"cat {id}"}}
    return [
        copilot_event("assistant.message", id, content="Looking.", toolRequests=[call], model="gpt-4o"),
        copilot_event("tool.execution_start", toolCallId=id, toolName="bash", arguments=call["arguments"]),
        copilot_event("tool.execution_complete", toolCallId=id, success=True, result={"content": lines(25, id)}),
    ]


def copilot_cli():
    rows = [copilot_event("session.start", sessionId="s", producer="copilot-agent")]
    rows.append(copilot_event("user.message", content=TASK, transformedContent=f"<now>Noon</now>\n\n{TASK}"))
    return rows + [row for n in range(STEPS) for row in copilot_step(f"tide{n}")]


def gemini_reply(id):
    names = {"id": id, "name": "run_shell_command"}
    result = [{"functionResponse": {**names, "response": {"output": lines(25, id)}}}]
    call = {**names, "args": {"command": f"cat {id}"}, "result": result, "status": "success"}
    return {"id": id, "type": "gemini", "content": "Looking.", "model": "gpt-4o", "toolCalls": [call]}


def gemini_cli():
    messages = [{"id": "m", "type": "user", "content": [{"text": TASK}]}]
    messages += [gemini_reply(f"tide{n}") for n in range(STEPS)]
    return {"sessionId": "s", "projectHash": "p", "messages": messages}


def gemini_cli_rows():
    """Each reply is written before its calls have run, and again afterwards."""
    first, *replies = gemini_cli()["messages"]
    rows = [{"sessionId": "s", "projectHash": "p"}, first]
    for reply in replies:
        rows += [{**reply, "toolCalls": []}, {"$set": {"lastUpdated": "now"}}, reply]
    return rows


def atif_call(id):
    return {"tool_call_id": id, "function_name": "bash", "arguments": {"command": f"cat {id}"}}


def atif():
    steps = [{"source": "system", "message": "Be careful."}, {"source": "user", "message": TASK}]
    for id in (f"tide{n}" for n in range(STEPS)):
        observation = {"results": [{"source_call_id": id, "content": lines(25, id)}]}
        steps.append({"source": "agent", "message": "", "tool_calls": [atif_call(id)], "observation": observation})
    agent = {"name": "a", "model_name": "gpt-4o", "tool_definitions": [{"function": {"name": "bash"}}]}
    return {"schema_version": "ATIF-v1.6", "agent": agent, "steps": steps}


def pydantic_ai():
    def request(*parts):
        return {"kind": "request", "parts": list(parts), "instructions": "Answer briefly."}

    prompt = {"part_kind": "system-prompt", "content": "Be careful."}
    messages = [request(prompt, {"part_kind": "user-prompt", "content": TASK})]
    for id in (f"tide{n}" for n in range(STEPS)):
        names = {"tool_name": "bash", "tool_call_id": id}
        call = {"part_kind": "tool-call", **names, "args": {"command": f"cat {id}"}}
        messages.append({"kind": "response", "parts": [{"part_kind": "text", "content": "Looking."}, call]})
        messages.append(request({"part_kind": "tool-return", **names, "content": lines(25, id)}))
    return messages
