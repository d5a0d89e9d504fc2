"""Any transcript as plain Chat Completions messages, which every contender can read."""

from collections.abc import Iterator

from ctxfold import Config
from ctxfold._agents.log import Log
from ctxfold._core.data import Json, parse, readable, well_formed
from ctxfold._core.history import History, Message, Part, Step
from ctxfold._replay import Recording

_SYSTEM = ("system", "instructions")


def as_chat(name: str, log: Log, config: Config) -> Recording:
    """Text, calls and results. Thinking, media and tool definitions are left out, for all contenders alike."""
    given = Recording.of(name, log, config)
    request = given.request
    system = [part.text for raw in request.prompt for part in request.format.read(raw).parts]
    system += (v if isinstance(v, str) else readable(v) for k, v in request.fixed.items() if k.startswith(_SYSTEM))
    messages = [{"role": "system", "content": "\n\n".join(system)}] if system else []
    messages += (message for step in given.history.steps for message in _step(given.history, step))
    return Recording(name, {"messages": messages}, {"format": "openai-chat"}, config, given.model)


def _step(history: History, step: Step) -> Iterator[Json]:
    messages = history.messages[step.start : step.end]
    # Ids repeat in some logs, which not every contender allows for.
    pairs = {f"call_{step.start}_{n}": p for n, p in enumerate(step.pairs) if p.result and not p.result.part.loose}
    said = "\n".join(filter(None, (_text(message) for message in messages if message.role == "assistant")))
    calls = [{"id": id, "type": "function", "function": _function(pair.call.part)} for id, pair in pairs.items()]
    if said or calls:
        yield {"role": "assistant", "content": said or None, **({"tool_calls": calls} if calls else {})}
    for id, pair in pairs.items():
        yield {"role": "tool", "tool_call_id": id, "content": well_formed(pair.result.part.text)}
    for message in messages:
        if message.role != "assistant" and (text := _text(message)):
            yield {"role": "user", "content": text}


def _function(call: Part) -> Json:
    arguments = call.text if isinstance(parse(call.text), dict) else readable({"input": call.text})
    return {"name": call.name, "arguments": well_formed(arguments)}


def _text(message: Message) -> str:
    """Some logs flag what a harness injected. This format has no flag, so a tag keeps it from passing for a turn."""
    texts = (
        f"<system-reminder>\n{part.text}\n</system-reminder>"
        if message.role == "system" or part.speaker != "typed"
        else part.text
        for part in message.parts
        if part.text and (part.kind == "text" or part.loose)
    )
    return well_formed("\n".join(texts))
