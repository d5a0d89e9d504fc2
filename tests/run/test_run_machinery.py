"""Real agents keep their own machinery under `ctxfold run`: summaries, reviews, windows and a workspace's routing."""

import json
import re

import pytest
from support.agents import ClaudeCode, Codex, GeminiCli, OpenCode, Pi
from support.dialects import text_of
from support.upstream import Call, Raw, Reply, Upstream, events

from ctxfold._run.agent import agent_for
from ctxfold._run.plan import Address, plan_for

pytestmark = pytest.mark.real_parts


class BuiltInCodex(Codex):
    """Its own provider asks the server to compact."""

    config = Codex.config.replace('model_provider = "p"', 'openai_base_url = "{url}/v1"')

    def _start(self, *arguments, **variables):
        return super()._start(*arguments, CODEX_API_KEY="dummy")


def entries(agent):
    [log] = agent.home.glob("**/run.log")
    return [entry for entry in map(json.loads, log.read_text().splitlines()) if "conversation" in entry]


def rows(agent, shard):
    return Reply(f"Shard {shard}.", agent.shell(f"seq -f 'shard {shard} holds the row that is numbered %g' 340"))


@pytest.mark.parametrize(
    ("kind", "format", "window"),
    [
        (Codex, "openai-responses", 40_000),
        (BuiltInCodex, "openai-responses", 40_000),
        (Pi, "openai-chat", 50_000),
        (OpenCode, "openai-chat", 45_000),
        (GeminiCli, "gemini", 40_000),
    ],
)
def test_the_agents_own_summary_is_of_its_whole_history(kind, format, window, tmp_path):
    steps, summaries = [], []

    def model(request):
        is_marked = "compaction" in request.headers.get("x-codex-turn-metadata", "")
        if is_marked or not request.body.get("tools"):
            if len(steps) > 12:
                summaries.append(request)
            if b'"compaction_trigger"' not in request.data:
                return Reply("A summary.")
            item = {"type": "compaction", "encrypted_content": "c3VtbWFyeQ=="}
            end = {"type": "response.completed", "response": {"id": "r"}}
            return Raw(events({"type": "response.output_item.done", "item": item}, end))
        steps.append(request)
        if len(steps) == 13:  # This much usage makes the agent compact.
            return Reply("More.", agent.shell("true"), input_tokens=window)
        return rows(agent, len(steps)) if len(steps) < 13 else Reply("Done.")

    with Upstream(model) as upstream:
        agent = kind(tmp_path, upstream.url, format)
        agent.window, agent.launched = window, True
        agent.run("Count the rows.")
        if kind is GeminiCli:  # It compacts on resuming, so its summary is the first request of a run.
            agent.run("Go on.", resume=True)

    logged = entries(agent)
    assert "compacted" in [entry["outcome"] for entry in logged[: summaries[0].number]]
    assert "Shard 1." in text_of(summaries[0].messages)
    for summary in summaries:
        assert logged[summary.number]["outcome"] == "unchanged" and "side request" in logged[summary.number]["reason"]


def test_claude_codes_compact_command_gets_the_whole_history(tmp_path):
    def model(request):
        return rows(agent, request.number) if request.number < 22 else Reply("Done.")

    with Upstream(model) as upstream:
        agent = ClaudeCode(tmp_path, upstream.url, "anthropic")
        agent.window, agent.launched = 100_000, True
        agent.run("Count the rows.")
        agent.run("/compact", resume=True)
    step, summary = upstream.requests[22:24]
    early = "shard 0 holds the row that is numbered 200"
    assert early not in text_of(step.messages) and early in text_of(summary.messages)
    assert entries(agent)[-1]["outcome"] == "unchanged"


def test_codexs_reviewer_is_sent_what_codex_wrote(tmp_path):
    def model(request):
        if request.headers.get("x-openai-subagent"):
            return Reply('{"outcome": "allow"}')
        arguments = {"cmd": "true", "sandbox_permissions": "require_escalated", "justification": "It is needed."}
        return Reply("Done.") if request.number else Reply("", Call("exec_command", arguments))

    with Upstream(model) as upstream:
        agent = Codex(tmp_path, upstream.url)
        agent.launched = True
        agent._configure(".codex/config.toml", agent.config.format(url=upstream.url))
        agent._start("exec", "--skip-git-repo-check", "--approve-for-me", "Go.", OPENAI_API_KEY="dummy")
    assert ["side request" in entry.get("reason", "") for entry in entries(agent)] == [False, True, False]


@pytest.mark.parametrize(
    "model", ["claude-sonnet-4-6", "claude-sonnet-4-6[1m]", "claude-opus-4-8", "claude-opus-4-8[1m]", "sonnet", "local"]
)
def test_claude_codes_window_is_the_one_that_it_shows(model, tmp_path, monkeypatch):
    with Upstream(lambda request: Reply("Done.")) as upstream:
        agent = ClaudeCode(tmp_path, upstream.url, "anthropic")
        variables = {"ANTHROPIC_BASE_URL": upstream.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        shown, _ = (
            agent._start("--model", model, "-p", task, ANTHROPIC_API_KEY="dummy", **variables)
            for task in ("/context", "Hello.")
        )
    size, unit = re.search(r"/ (\d+)([km]) ", shown).groups()
    monkeypatch.setattr("os.environ", {"HOME": str(agent.home)})
    plan = plan_for(agent_for("claude"), [], Address(port=1, token="t", run="r", folder=tmp_path))
    request = upstream.requests[-1]
    ours = plan.compacts_at(request.body["model"], None, request.headers["anthropic-beta"])
    assert ours == int(size) * {"k": 1000, "m": 1_000_000}[unit] - 33_000


def test_codex_does_not_compact_for_reasoning_that_no_view_holds(tmp_path):
    def model(request):
        number, size = request.number, len(request.data) // 5
        call = {"type": "function_call", "call_id": f"c{number}", "name": "exec_command", "arguments": '{"cmd":"true"}'}
        answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        thought = {"type": "reasoning", "summary": [], "encrypted_content": f"{number:04}" * 12_000}
        usage = {"input_tokens": size, "output_tokens": 1, "total_tokens": size + 1}
        done = [{"type": "response.output_item.done", "item": item} for item in (thought, (call, answer)[number % 2])]
        return Raw(events(*done, {"type": "response.completed", "response": {"id": "r", "usage": usage}}))

    with Upstream(model) as upstream:
        agent = Codex(tmp_path, upstream.url)
        agent.window, agent.launched = 60_000, True
        for turn in range(8):  # Its reasoning comes to more than twice the window.
            agent.run(f"Do part {turn}.", resume=turn > 0)
    kinds = [json.loads(request.headers["x-codex-turn-metadata"])["request_kind"] for request in upstream.requests]
    assert kinds == ["turn"] * 16
