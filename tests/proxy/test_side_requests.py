"""A request that serves the agent's own machinery goes up as it came, while it fits the model's window."""

import json

import pytest
from support.dialects import ANTHROPIC, CHAT, RESPONSES
from support.histories import Script, lines
from support.provider import PATHS, body_of
from support.proxy import LocalProxy, Proxy
from support.upstream import Failure, Reply, Upstream

TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
LIMITS = ("--budget", "3k", "--window", "40k")
CLASS = "x-claude-code-request-class"
REVIEWER = {"x-openai-subagent": "guardian"}


def work(steps=20, dialect=CHAT, task="Drain the queue.", **fields):
    return body_of(dialect, Script(dialect).user(task).work(steps, 40).messages, **fields)


def goes_whole(proxy, upstream, body, headers=(), dialect=CHAT):
    data = json.dumps(body, indent=1).encode()
    assert proxy.post(PATHS[dialect], data, headers).status == 200
    return upstream.requests[-1].data == data


@pytest.fixture
def upstream():
    with Upstream(lambda request: Reply("Yes.", input_tokens=0)) as upstream:
        yield upstream


def test_headers_tell_a_side_request_from_a_sub_agents_step(upstream):
    side = [
        REVIEWER,
        {"x-openai-subagent": "a kind that is new"},
        {"x-codex-turn-metadata": '{"request_kind": "compaction"}', "x-openai-subagent": "collab_spawn"},
        {CLASS: "compaction", "x-claude-code-agent-id": "a1"},
        {CLASS: "auxiliary"},
    ]
    steps = [
        {},
        {"x-openai-subagent": "collab_spawn", "x-codex-turn-metadata": '{"request_kind": "turn"}'},
        {"x-codex-turn-metadata": "not JSON"},
        {CLASS: "subagent"},
        {CLASS: "main"},
    ]
    with Proxy(upstream.url, *LIMITS) as proxy:
        for number, headers in enumerate(side + steps):
            assert goes_whole(proxy, upstream, work(task=f"Task {number}.", tools=TOOLS), headers) == (headers in side)


def test_a_summary_gets_the_whole_history_while_a_fork_and_the_next_step_keep_the_view(upstream):
    step = work(tools=TOOLS)
    asked = {**step, "messages": [*step["messages"], CHAT.user("And now?")]}
    with LocalProxy(upstream.url, {"run": "one"}, *LIMITS) as proxy:
        assert not goes_whole(proxy, upstream, step)
        view = upstream.requests[0].messages
        assert goes_whole(proxy, upstream, asked, {CLASS: "compaction"})
        for kind in ("auxiliary", "main"):
            assert not goes_whole(proxy, upstream, asked, {CLASS: kind})
            assert upstream.requests[-1].messages[: len(view)] == view


def test_a_request_to_compact_on_the_server_is_one(upstream):
    body = work(dialect=RESPONSES)
    with Proxy(upstream.url, *LIMITS) as proxy:
        assert not goes_whole(proxy, upstream, body, dialect=RESPONSES)
        body["input"].append({"type": "compaction_trigger"})
        assert goes_whole(proxy, upstream, body, dialect=RESPONSES)


def test_codex_is_told_not_to_count_old_reasoning_once_the_view_has_edits(upstream):
    with Proxy(upstream.url, *LIMITS) as proxy:
        short, long = (proxy.post(PATHS[RESPONSES], work(steps, RESPONSES)).headers for steps in (0, 20))
    assert "x-reasoning-included" in long and "x-reasoning-included" not in short


def test_without_headers_it_is_known_by_offering_no_tools(upstream):
    transcript = body_of(CHAT, [CHAT.user(lines(900))], tools=[])
    with LocalProxy(upstream.url, {"run": "one"}, *LIMITS) as proxy:
        assert goes_whole(proxy, upstream, transcript)
        assert not goes_whole(proxy, upstream, work(task="A chat.", tools=[]))
        assert not goes_whole(proxy, upstream, work(tools=TOOLS))
        assert goes_whole(proxy, upstream, work(tools=[]))
        assert not goes_whole(proxy, upstream, work(task="A sub-agent.", tools=[{"name": "grep"}]))
    with LocalProxy(upstream.url, {"run": "two", "always_has_tools": True}, *LIMITS) as proxy:
        assert goes_whole(proxy, upstream, work(task="Resumed.", tools=[]))
    with Proxy(upstream.url, *LIMITS) as proxy:  # Its callers can be any program.
        assert not goes_whole(proxy, upstream, transcript)


@pytest.mark.parametrize(("flags", "steps"), [(LIMITS, 200), (("--budget", "3k"), 20)], ids=["window", "only a budget"])
def test_one_that_is_too_long_is_made_to_fit(upstream, flags, steps):
    with Proxy(upstream.url, *flags) as proxy:
        assert not goes_whole(proxy, upstream, work(steps, model="unheard-of"), REVIEWER)
        assert len(upstream.requests) == 1 and proxy.entries(1)[0]["tokens_after"] <= 3000


@pytest.mark.parametrize("message", ["prompt is too long", "This model's maximum context length is 5000 tokens."])
def test_one_that_the_upstream_refuses_is_made_to_fit(message):
    def model(request):
        refusal = Failure(400, {"error": {"message": message, "code": "context_length_exceeded"}})
        return refusal if len(request.data) > 20_000 else Reply("Yes.")

    with Upstream(model) as upstream, Proxy(upstream.url, "--window", "40k") as proxy:
        assert not goes_whole(proxy, upstream, work(), REVIEWER)
    assert upstream.requests[0].body == work()


def test_its_cap_on_output_is_lowered_only_after_a_refusal():
    def model(request):
        refusal = Failure(400, {"error": {"message": "prompt is too long"}})
        return refusal if request.body["max_tokens"] == 39_000 else Reply("Yes.")

    body = work(max_tokens=39_000)
    with Upstream(model) as upstream, Proxy(upstream.url, *LIMITS) as proxy:
        assert not goes_whole(proxy, upstream, body, REVIEWER)
    first, second = upstream.requests
    assert first.body == body and second.messages == body["messages"]


def test_the_beta_for_a_million_tokens_widens_the_window_of_that_request(upstream):
    body = body_of(ANTHROPIC, [ANTHROPIC.user(lines(30_000))], model="claude-haiku-4-5")
    with Proxy(upstream.url) as proxy:
        assert goes_whole(proxy, upstream, body, {"anthropic-beta": "other,context-1m-2025-08-07"}, ANTHROPIC)
        assert not goes_whole(proxy, upstream, body, dialect=ANTHROPIC)
        assert proxy.entries(2)[1]["tokens_after"] < 200_000
