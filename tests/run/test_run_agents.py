"""Real agents under `ctxfold run`. `.ci/real-parts` installs them and runs these."""

import json
import re
from contextlib import suppress

import pytest
from support.agents import AgentFailed, ClaudeCode, Codex, CopilotCli, GeminiCli, OpenClaw, OpenCode, Pi
from support.dialects import strings, text_of
from support.upstream import Call, Failure, Reply, Upstream

from ctxfold._meaning.calls import unwrapped

pytestmark = pytest.mark.real_parts
FIRST, SECOND = "Read the ledger.", "Now count the rows of each shard."
VALUE = "voucher 7006652"  # Only the shell works it out, so it is in one result and nowhere else.
LEDGER = "seq -f 'entry %g' 150; echo voucher $((1234 * 5678)); seq -f 'entry %g' 151 300"


class BuiltInCodex(Codex):
    """Its own provider, which tries WebSocket first, and its usual model, which has its tools among its messages."""

    config = Codex.config.replace('model = "m"\nmodel_provider = "p"', 'openai_base_url = "{url}/v1"')

    def shell(self, command):
        arguments = json.dumps({"cmd": command, "login": False})
        return Call("exec", f"text((await tools.exec_command({arguments})).output)")

    def _start(self, *arguments, **variables):
        return super()._start(*arguments, CODEX_API_KEY="dummy")


# The window that each is told of. Claude Code takes none below 100,000.
AGENTS = [
    (ClaudeCode, "anthropic", 100_000),
    (Codex, "openai-responses", 40_000),
    (BuiltInCodex, "openai-responses", 50_000),
    (Pi, "openai-chat", 50_000),
    (Pi, "anthropic", 50_000),
    (OpenCode, "openai-chat", 45_000),
    (GeminiCli, "gemini", 40_000),
    (OpenClaw, "openai-chat", 48_000),
]
each_agent = pytest.mark.parametrize(("kind", "format", "window"), AGENTS)


class Model:
    """It follows a generator, which is sent the last message of each request. Usage is a token for four bytes."""

    def __init__(self, window):
        self.script, self.work = iter(()), []
        self.window, self.refused = window, 0

    def follow(self, script):
        self.script, self.work = script, []
        next(script)

    def __call__(self, request):
        if b"exec_command" not in request.data and not request.body.get("tools"):  # A title, or a summary.
            return Reply("A summary.")
        if len(request.data) // 4 > self.window:
            self.refused += 1
            return Failure(400, {"error": {"message": "prompt is too long", "code": "context_length_exceeded"}})
        self.work.append(request)
        try:
            return self.script.send(text_of(request.messages[-2:]))
        except StopIteration:
            return Reply("Done.")


def asks_the_server_to_compact(model):
    return any(b'"compaction_trigger"' in request.data for request in model.work)


def reading(agent):
    yield
    assert VALUE in (yield Reply("I will read it.", agent.shell(LEDGER)))


def counting(agent, found=None):
    """Results that come to twice the window. Then it looks for the value that it read at first."""
    yield
    for shard in range(agent.window // 1750):
        yield Reply(f"Shard {shard}.", agent.shell(f"seq -f 'shard {shard} holds the row that is numbered %g' 340"))
    if found is not None:
        matches = yield Reply("Now the voucher.", agent.tool("search_history", query="voucher"))
        ref = re.search(rf"\b([0-9a-f]{{8,}})\b[^\n]*{VALUE}", matches)
        assert ref, matches[-2000:]
        found.append((yield Reply("I will see all of it.", agent.tool("recall", ref=ref[1]))))


# OpenClaw by itself takes minutes over this.
@pytest.mark.parametrize(("kind", "format", "window"), [row for row in AGENTS if row[0] is not OpenClaw])
def test_by_itself_the_agent_compacts_or_overflows(kind, format, window, tmp_path):
    model = Model(window)
    with Upstream(model) as upstream, suppress(AgentFailed):
        agent = kind(tmp_path, upstream.url, format)
        agent.window = window
        model.follow(counting(agent))
        agent.run(SECOND)
    holds_first = ["shard 0 holds the row that is numbered 300" in text_of(r.messages) for r in model.work]
    assert any(holds_first) and (not holds_first[-1] or asks_the_server_to_compact(model) or model.refused)


@each_agent
def test_it_resumes_a_session_finishes_and_recalls(kind, format, window, tmp_path):
    model, found = Model(window), []
    with Upstream(model) as upstream:
        agent = kind(tmp_path, upstream.url, format)
        agent.window = window
        model.follow(reading(agent))
        assert "Done." in agent.run(FIRST)

        agent.launched = True
        model.follow(counting(agent, found))
        assert "Done." in agent.run(SECOND, resume=True)
        first, *_, before_the_search, _, _ = model.work
        closing = agent.errors

    assert FIRST in text_of(first.messages) and VALUE in text_of(first.messages)
    assert VALUE not in text_of(before_the_search.messages)
    assert "ctxfold recall REF" in text_of(before_the_search.messages) or re.search(
        r"Call \S*recall with", text_of(before_the_search.messages)
    )
    assert VALUE in found[0] and "entry 299" in found[0]
    assert not any(name.startswith("x-ctxfold") for request in model.work for name in request.headers)

    # After a compaction of the agent's own, its history would open differently, and so be another conversation.
    assert not asks_the_server_to_compact(model) and not model.refused
    [log] = agent.home.glob("**/run.log")
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    entries = [entry for entry in entries if entry.get("api", "other") != "other"]
    assert len(entries) == len(model.work) and len({entry["conversation"] for entry in entries}) == 1
    assert entries[-1]["tokens_before"] > 1.5 * window and not any("fault" in entry for entry in entries)
    compactions = re.search(rf"ctxfold: {len(entries)} requests, (\d+) compactions", closing)
    assert int(compactions[1]) < len(entries) / 3

    assert {file: file.read_text() for file in agent.configured} == agent.configured


@pytest.mark.parametrize(("kind", "format", "window"), [*AGENTS, (CopilotCli, "openai-chat", 50_000)])
def test_a_commands_output_is_read_without_what_the_agent_puts_around_it(kind, format, window, tmp_path):
    def summing():
        yield
        yield Reply("I will sum it.", agent.shell("echo total $((6 * 7))"))

    model = Model(10 * window)
    with Upstream(model) as upstream:
        agent = kind(tmp_path, upstream.url, format)
        model.follow(summing())
        agent.run(FIRST)
    [result] = (text for text in strings(model.work[-1].messages) if "total 42" in text)
    assert unwrapped(result).strip() == "total 42"


@each_agent
def test_a_session_goes_on_without_ctxfold(kind, format, window, tmp_path):
    model = Model(window)
    with Upstream(model) as upstream:
        agent = kind(tmp_path, upstream.url, format)
        agent.launched = True
        model.follow(reading(agent))
        assert "Done." in agent.run(FIRST) and "ctxfold: " in agent.errors
        agent.launched = False
        assert "Done." in agent.run(SECOND, resume=True) and "ctxfold: " not in agent.errors
    assert all(text in text_of(model.work[-1].messages) for text in (FIRST, VALUE, SECOND))
