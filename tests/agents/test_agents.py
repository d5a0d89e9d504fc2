"""The agents themselves take up the logs that ctxfold writes. `.ci/real-parts` installs them and runs these tests."""

import json
import shlex
import subprocess
from pathlib import Path

import anthropic
import openai
import pytest
from support.agents import ClaudeCode, Codex, CopilotCli, OpenCode, Pi, real_part
from support.dialects import ANTHROPIC, CHAT, RESPONSES, text_of
from support.paths import FIXTURES
from support.upstream import Call, Failure, Reply, Upstream

from ctxfold import Compactor
from ctxfold._agents.readers import open_log

TASK, STEPS = "Count the rows. Never edit orders.csv.", 20
DIALECTS = {dialect.name: dialect for dialect in (CHAT, RESPONSES, ANTHROPIC)}


def rows_in(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def upstream():
    with Upstream(lambda request: Reply("Done.")) as upstream:
        yield upstream


def work(agent, upstream, task, resume=False):
    """Have the agent run some commands, and return its first request and its last."""
    start = len(upstream.requests)

    def script(request):
        if request.number - start == STEPS:
            return Reply("Done.")
        return Reply("Counting.", agent.shell(f"seq -f 'step {request.number} row %g' 40"))

    upstream.script = script
    assert agent.run(task, resume).strip() == "Done."
    assert len(upstream.requests) == start + STEPS + 1
    return upstream.requests[start], upstream.requests[-1]


def compact_in_place(run, log):
    untouchable = json.loads(run("inspect", log, "--json")[1])["by_role"].get("system", 0)
    status, _, err = run("compact", log, "--budget", untouchable + 4000, "-o", "small.jsonl")
    assert status == 0 and "warning" not in err, err
    Path("small.jsonl").replace(log)


def check_resumed(request, before):
    DIALECTS[request.format].check(request.messages)
    sent = text_of(request.messages)
    assert sent.count(" checkpoint ref=") == 1 and TASK in sent
    assert "step 0 row 20" not in sent and f"step {before.number - 1} row 40" in sent
    assert len(request.data) < len(before.data) - 10_000
    assert request.body["tools"] == before.body["tools"]


@pytest.mark.real_parts
@pytest.mark.parametrize(("kind", "format"), [(Codex, "openai-responses"), *((Pi, name) for name in DIALECTS)])
def test_an_agent_resumes_its_compacted_log(kind, format, upstream, run, tmp_path):
    agent = kind(tmp_path, upstream.url, format)
    _, last = work(agent, upstream, TASK)
    assert "step 0 row 20" in text_of(last.messages)
    original = agent.log.read_text(encoding="utf-8")

    for task in ("Count them again.", "And once more."):
        compact_in_place(run, agent.log)
        before, (first, last) = last, work(agent, upstream, task, resume=True)
        check_resumed(first, before)
        assert task in text_of(first.messages[-1])
        assert first.body.get("system", first.messages[0]) == before.body.get("system", before.messages[0])

    status, restored, err = run("restore", agent.log)
    assert (status, err) == (0, "") and restored.startswith(original)
    agent.log.write_text(restored, encoding="utf-8")
    first, _ = work(agent, upstream, "From the whole history.", resume=True)
    DIALECTS[format].check(first.messages)
    sent = text_of(first.messages)
    assert "[ctxfold:" not in sent and sent.count(" row 20\n") == 3 * STEPS


@pytest.mark.real_parts
@pytest.mark.parametrize(
    ("kind", "format"), [(ClaudeCode, "anthropic"), (Codex, "openai-responses"), (Pi, "anthropic")]
)
def test_an_agent_resumes_a_log_that_was_shrunk_in_its_place(kind, format, upstream, ok, home, tmp_path):
    agent = kind(tmp_path, upstream.url, format)
    assert agent.home == home
    _, last = work(agent, upstream, TASK)

    for task in ("Count them again.", "And once more."):
        [session] = json.loads(ok("sessions", "--json")[0])["sessions"]
        assert (session["path"], session["requests"]) == (str(agent.log), len(upstream.requests))
        untouchable = json.loads(ok("inspect", agent.log, "--json")[0])["by_role"].get("system", 0)
        which = "--last" if task == "Count them again." else session["id"][:8]
        err = ok("shrink", which, "--budget", round(1.4 * untouchable) + 4000)[1]
        assert "warning" not in err
        before, (first, last) = last, work(agent, upstream, task, resume=True)
        check_resumed(first, before)
        assert task in text_of(first.messages)

    subprocess.run(shlex.split(err.rpartition("goes on: ")[2]), check=True)
    sent = text_of(work(agent, upstream, "From the backup.", resume=True)[0].messages)
    assert f"step {STEPS + 1} row 20" in sent and "And once more." not in sent


@pytest.mark.real_parts
@pytest.mark.parametrize(("kind", "format"), [(ClaudeCode, "anthropic"), (Codex, "openai-responses")])
def test_the_log_of_a_running_agent_is_not_shrunk(kind, format, upstream, run, home, tmp_path):
    agent, outcomes = kind(tmp_path, upstream.url, format), []
    agent.run(TASK)

    def script(request):
        outcomes.append(run("shrink", "--last"))
        return Reply("Done.")

    upstream.script = script
    agent.run("Count them again.", resume=True)
    [(status, _, err)] = outcomes
    assert status == 2 and "has the session open" in err


@pytest.mark.real_parts
def test_opencodes_session_is_listed(upstream, ok, home, tmp_path):
    upstream.script = lambda request: Reply("Done.", input_tokens=7000)
    OpenCode(tmp_path, upstream.url, "openai-chat").run(TASK)
    out, err = ok("sessions", "--json", "--estimate")
    [session] = json.loads(out)["sessions"]
    assert (session["agent"], session["input_tokens"], err) == ("opencode", 7000, "")
    # Nothing is compacted, and ctxfold is charged for the definitions of its tools.
    assert 200 < -session["estimate"]["saved"] * 7000 < 250


@pytest.mark.real_parts
def test_copilots_log_has_what_it_sent(upstream, ok, home, tmp_path):
    agent = CopilotCli(tmp_path, upstream.url, "openai-chat")
    helper = {"name": "aide", "description": "Help", "prompt": "Aside.", "agent_type": "explore", "mode": "background"}
    calls = [agent.shell("seq 3000"), agent.shell("echo Dry; exit 3"), Call("task", helper), agent.shell("sleep 2")]

    def script(request):
        is_own = TASK in text_of(request.messages)
        return Reply("Done.", calls.pop(0) if is_own and calls else None, input_tokens=7000)

    upstream.script = script
    agent.run(TASK)
    sent = upstream.requests[-1].messages
    with agent.log.open("rb") as file:
        log = open_log(file)
    results = [block["content"] for one in log.request for block in one["content"] if block["type"] == "tool_result"]
    assert results == [message["content"] for message in sent if message["role"] == "tool"]
    assert log.options["system"] == sent[0]["content"] and log.warnings == []

    checkpoint = text_of(Compactor(budget=30_000, tail=0).compact(log.request, **log.options).messages)
    assert "exit 3 (this call has not succeeded since)" in checkpoint and "## Started" not in checkpoint
    out, err = ok("sessions", "--json", "--estimate")
    [session] = json.loads(out)["sessions"]
    assert (session["agent"], session["input_tokens"], err) == ("copilot", 7000 * len(upstream.requests), "")


@pytest.mark.real_parts
def test_codex_resumes_a_compacted_fork_with_what_it_inherited(upstream, run, tmp_path):
    agent = Codex(tmp_path, upstream.url)
    work(agent, upstream, TASK)
    upstream.script = lambda request: Reply("Done.")
    fork = agent.fork("Try another way.")
    assert TASK not in fork.read_text(encoding="utf-8")

    compact_in_place(run, fork)
    agent.run("Count them again.", resume=True)
    sent = text_of(upstream.requests[-1].messages)
    assert sent.count(" checkpoint ref=") == 1 and TASK in sent and "Try another way." in sent


@pytest.mark.real_parts
def test_pi_resumes_a_compacted_version_1_log(upstream, run, tmp_path):
    agent = Pi(tmp_path, upstream.url, "openai-chat")
    _, last = work(agent, upstream, TASK)
    header, *rows = rows_in(agent.log.read_text(encoding="utf-8"))
    del header["version"]
    rows = [row for row in rows if row.get("message", {}).get("role") != "system"]
    rows = [{key: value for key, value in row.items() if key not in ("id", "parentId")} for row in rows]
    agent.log.write_text("".join(json.dumps(row) + "\n" for row in [header, *rows]), encoding="utf-8")

    compact_in_place(run, agent.log)
    check_resumed(work(agent, upstream, "Count them again.", resume=True)[0], last)

    # pi has rewritten the file in its newest version.
    assert run("restore", agent.log, "-o", "back")[0] == 0
    assert "[ctxfold:" not in Path("back").read_text(encoding="utf-8")
    figures = json.loads(run("inspect", "back", "--json")[1])
    assert (figures["calls"], figures["problems"]) == (2 * STEPS, [])


READ_SESSION = """
import json, sys
from claude_agent_sdk import get_session_messages
print(json.dumps([row.message for row in get_session_messages(sys.argv[1])]))
"""


@pytest.mark.real_parts
def test_the_claude_agent_sdk_reads_a_compacted_log_as_the_view(tmp_path):
    python, session = real_part("python/bin/python"), "00000000-0000-4000-8000-000000000001"
    with (FIXTURES / "log-1" / "original" / "claude-code.jsonl").open("rb") as stream:
        log = open_log(stream)
    view = Compactor(budget=2000).compact(log.request, **log.options)
    project = tmp_path / ".claude" / "projects" / "work"
    project.mkdir(parents=True)
    (project / f"{session}.jsonl").write_text(log.compacted(view), encoding="utf-8")

    read = json.loads(subprocess.check_output([python, "-c", READ_SESSION, session], env={"HOME": str(tmp_path)}))
    assert [{"role": message["role"], "content": message["content"]} for message in read] == view.messages
    assert " checkpoint ref=" in text_of(read[0]) and len(read) > 1
    ANTHROPIC.check(read)


@pytest.mark.parametrize("streamed", [False, True])
def test_the_providers_sdks_understand_the_test_server(upstream, streamed):
    upstream.script = lambda request: Reply("Looking.", Call("bash", {"command": "ls"}), input_tokens=7)
    messages = [{"role": "user", "content": "Hello."}]

    def ask(api, final, **arguments):
        if not streamed:
            return api.create(model="m", **arguments)
        with api.stream(model="m", **arguments) as stream:
            return getattr(stream, f"get_final_{final}")()

    with openai.OpenAI(api_key="dummy", base_url=f"{upstream.url}/v1") as client:
        chat = ask(client.chat.completions, "completion", messages=messages)
        response = ask(client.responses, "response", input=messages)
    with anthropic.Anthropic(api_key="dummy", base_url=upstream.url) as client:
        message = ask(client.messages, "message", messages=messages, max_tokens=100)

    said = chat.choices[0].message
    assert said.content == response.output_text == message.content[0].text == "Looking."
    assert said.tool_calls[0].function.arguments == response.output[1].arguments == json.dumps(message.content[1].input)
    assert chat.usage.prompt_tokens == response.usage.input_tokens == message.usage.input_tokens == 7
    assert [(request.format, request.messages) for request in upstream.requests] == [(n, messages) for n in DIALECTS]


def test_the_test_server_can_refuse(upstream):
    upstream.script = lambda request: Failure(400, {"error": {"message": "Too long."}})
    client = openai.OpenAI(api_key="dummy", base_url=f"{upstream.url}/v1")
    with client, pytest.raises(openai.BadRequestError, match="Too long"):
        client.responses.create(model="m", input="Hello.")
