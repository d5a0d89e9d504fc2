"""Ollama's own chat API, which cuts a long conversation in silence. The shapes follow its `api/types.go`."""

import json

import pytest
from support.dialects import OLLAMA, text_of
from support.histories import Script, lines
from support.proxy import Proxy
from support.upstream import Raw, Upstream

from ctxfold import Compactor, validate

PATH, RULE = "/api/chat", "Never restart the workers."


def line(content, **more):
    said = {"model": "m", "created_at": "2026-01-01T00:00:00Z", "message": {"role": "assistant", "content": content}}
    return json.dumps(said | {"done": False} | more, separators=(",", ":")).encode() + b"\n"


def answer(request, tokens=None):
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": tokens or len(request.data) // 4, "eval_count": 4}
    if request.body.get("stream") is False:
        return Raw(line("The agent checked the queues of some jobs.", **end))
    return Raw(
        [line("Use the "), line("teal valve."), line("", **end)], headers=[("content-type", "application/x-ndjson")]
    )


def body(steps=30, **options):
    return OLLAMA.body(Script(OLLAMA).user(RULE).work(steps).messages) | {"model": "m", "options": options}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    flags = ("--store", tmp_path_factory.mktemp("store"), "--across-conversations", "true", "--summarizer", "upstream")
    with Upstream(None) as upstream, Proxy(upstream.url, *flags) as proxy:
        yield upstream, proxy


@pytest.fixture
def post(served):
    upstream, proxy = served

    def post(request, user, script=answer):
        upstream.other, upstream.others, count = script, [], len(proxy.entries(0))
        reply = proxy.post(PATH, request, {"x-ctxfold-user": user})
        return reply, upstream.others, proxy.entries(count + 1)[-1]

    return post


def test_a_conversation_is_compacted_to_its_own_window_and_so_is_its_summary(post):
    reply, sent, entry = post(body(num_ctx=8192, stop=["x"]), "ann")
    *summaries, view = (request.body for request in sent)
    OLLAMA.check(view["messages"])
    assert entry["outcome"] == "compacted" and entry["tokens_after"] < 6200 and RULE in text_of(view)
    assert view["options"] == {"num_ctx": 8192, "stop": ["x"]}
    assert reply.data == b"".join(answer(sent[-1]).body)
    assert all(set(one["options"]) == {"num_ctx", "num_predict"} for one in summaries)


def test_a_summary_on_the_prefix_is_asked_for_whole_and_with_its_own_cap(tmp_path):
    flags = ("--store", tmp_path, "--summarizer", "upstream", "--summary-on-prefix", "true", "--budget", 6000)
    with Upstream(None) as upstream, Proxy(upstream.url, *flags, "--summary-window", "100k") as proxy:
        upstream.other = answer
        for steps in range(2, 30):
            proxy.post(PATH, body(steps, num_ctx=8192, num_predict=50, stop=["x"]))
        asked = [one.body for one in upstream.others if "Pause the work." in text_of(one.body["messages"][-1:])]
    assert asked
    for one in asked:
        assert one["stream"] is False  # Ollama streams unless it is told not to.
        assert set(one["options"]) == {"num_ctx", "num_predict"} and one["options"]["num_predict"] > 50


def test_without_a_window_the_log_says_why_nothing_was_done(post):
    _, [sent], entry = post(request := body(), "bob")
    assert sent.body == request and entry["forwarded"] == "no_window" and "window" in entry["reason"]


@pytest.mark.parametrize("stream", [True, False])
def test_the_reported_count_corrects_ours(post, stream):
    request = body(3, num_ctx=16_000) | {"stream": stream}
    ours = post(request, f"first{stream}")[2]["tokens_after"]
    post(request, f"cy{stream}", lambda sent: answer(sent, ours + 300))
    assert post(request, f"cy{stream}")[2]["tokens_after"] >= ours + 300


def test_a_streamed_answer_is_remembered(post):
    def asking(text):
        return {"model": "m", "messages": [OLLAMA.user(text)], "options": {"num_ctx": 8192}}

    post(asking("Which valve drains the boiler in hall B-17?"), "dee")
    _, [sent], _ = post(asking("Remind me which valve drains the boiler in hall B-17."), "dee")
    OLLAMA.check(sent.body["messages"])
    assert "Use the teal valve." in text_of(sent.body)


def test_what_cannot_fit_is_refused_in_ollamas_shape(post):
    request = OLLAMA.body([OLLAMA.user("Go.")], system=lines(400)) | {"options": {"num_ctx": 2048}}
    reply, sent, _ = post(request, "eve")
    assert reply.status == 400 and "context length" in reply.body["error"]
    assert not any(b"row 400" in request.data for request in sent)


@pytest.mark.parametrize("fields", [{}, {"tool_call_id": "made-up"}])
def test_results_that_name_no_call_are_paired_in_order(fields):
    calls = OLLAMA.reply(calls=[("", "read", {"path": "a"}), ("", "grep", {"pattern": "b"})])
    results = [{"role": "tool", "content": text, **fields} for text in ("one", "two")]
    assert validate([OLLAMA.user("Go."), *calls, *results]) == []
    [problem] = validate([OLLAMA.user("Go."), *calls, results[0], OLLAMA.user("Well?")])
    assert problem.kind == "missing_result" and "grep" in problem.detail


def test_in_the_library_num_ctx_gives_the_window_and_only_ever_lowers_a_budget():
    request = body(num_ctx=4000, num_predict=500)
    assert Compactor().prepare(request).report.budget == Compactor(budget=9000).prepare(request).report.budget == 3500
    assert Compactor(budget=3000).prepare(request).report.budget == 3000
