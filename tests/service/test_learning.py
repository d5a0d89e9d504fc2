"""What usage reports and refusals teach, and how far each lesson reaches."""

import json
import shutil
import time

import pytest
from support.dialects import ANTHROPIC, CHAT, png
from support.histories import Script
from support.paths import FIXTURES

from ctxfold import CannotFit, Compactor, Config, StoreError, classify_error, count_tokens
from ctxfold._core.owner import Owner
from ctxfold._formats.request import open_request
from ctxfold._formats.usage import Reported
from ctxfold._service import Ask, Outline, Service, limits
from ctxfold._settings.budget import Window


class Refusal(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status_code, self.body = status, {"error": {"message": message}}


def refusing_once(message):
    refusals = [Refusal(message)]

    def send(request):
        if refusals:
            raise refusals.pop()

    return send


def body(model="m", system="Be careful."):
    return CHAT.body(Script().user("Go.").work(10).messages, system) | {"model": model}


def test_a_usage_report_holds_only_for_its_model():
    compactor = Compactor(budget=50_000)
    counted = (view := compactor.prepare(body())).report.tokens_after
    assert compactor.observe(view, {"input_tokens": counted + 1000})
    assert compactor.prepare(body("another")).report.tokens_after == counted
    assert compactor.prepare(body()).report.tokens_after == pytest.approx(counted + 1000, abs=1)


def test_what_no_tokenizer_could_explain_is_counted_once():
    compactor = Compactor(budget=50_000)
    assert compactor.observe(compactor.prepare(body()), {"input_tokens": 25_000})
    assert compactor.prepare(body()).report.tokens_after == pytest.approx(25_000, abs=1)


def test_a_low_report_is_not_believed_under_another_system_prompt():
    compactor, changed = Compactor(budget=50_000), body(None, "Be careful, and be quick about it.")
    counted = (view := compactor.prepare(body(None))).report.tokens_after
    assert compactor.observe(view, {"input_tokens": counted - 1000})
    assert compactor.prepare(body(None)).report.tokens_after == counted - 1000
    assert compactor.prepare(changed).report.tokens_after == count_tokens(changed)


def test_the_request_as_given_does_not_jump_after_a_compaction_when_reports_are_low():
    compactor, script, was_compacted = Compactor(budget=6000), Script().user("Go.").work(50), False
    for length in script.requests:
        view = compactor.prepare(script.messages[:length])
        if was_compacted:
            assert view.report.tokens_before == pytest.approx(0.6 * count_tokens(script.messages[:length]), rel=0.02)
        was_compacted |= view.report.compacted
        assert compactor.observe(view, {"input_tokens": int(0.6 * count_tokens(view.messages))})
    assert was_compacted


def test_a_stated_window_holds_for_its_model_throughout_its_scope():
    def budget(model, scope):
        return compactor.prepare(body(model), scope=scope, conversation="next").report.budget

    compactor = Compactor(budget=50_000)
    compactor.call(refusing_once("This model's maximum context length is 4000 tokens."), body(), scope="a")
    assert budget("m", "a") < 4000 and budget("m", "b") == budget("another", "a") == 50_000


def test_a_stated_window_never_raises_the_budget():
    compactor = Compactor(budget=8000)
    compactor.call(refusing_once("This model's maximum context length is 90000 tokens."), body())
    assert compactor.prepare(body(), conversation="next").report.budget == 8000


def test_a_limit_on_bytes_is_learnt():
    def send(request):
        sizes.append(len(json.dumps(request)))
        if sizes[-1] > 100_000:
            raise Refusal("request_too_large: Request exceeds the maximum size", 413)

    sizes, script, compactor = [], Script(ANTHROPIC).user("Look."), Compactor(budget=100_000)
    for n in range(15):
        compactor.call(send, script.call("screenshot", {}, f"shot {n}", image=png(size=15_000)).messages)
    assert sum(size > 100_000 for size in sizes) == 1


def test_a_refusal_stands_once_the_time_is_up():
    def slow(request):
        time.sleep(0.02)
        send(request)

    send = refusing_once("The input is too long.")
    with pytest.raises(Refusal):
        Compactor(budget=50_000, timeout=0.01).call(slow, body())


def test_a_refusal_of_thinking_stands_if_there_is_none_to_leave_out():
    send = refusing_once("messages.1.content.0: Invalid `signature` in `thinking` block")
    with pytest.raises(Refusal):
        Compactor(budget=50_000).call(send, Script(ANTHROPIC).user("Go.").work(2).messages)


# Hosted tools.

QUESTION = [{"role": "user", "content": "Which harbour is open? " * 300}]
SEARCH = {"type": "web_search_20260318", "name": "web_search"}


def raised_by(reply, request):
    """By how much a reply, whose usage has 9,000 tokens, raises the count of the same request."""
    compactor = Compactor(budget=50_000)
    before = compactor.prepare(request).report.tokens_after
    compactor.call(lambda _: reply | {"usage": {"input_tokens": 9000} | reply.get("usage", {})}, request)
    return compactor.prepare(request).report.tokens_after - before


@pytest.mark.parametrize(
    "reply",
    [
        {"output": [{"type": "reasoning"}, {"type": "file_search_call"}, {"type": "message"}]},
        {"output": [{"type": "shell_call"}, {"type": "shell_call_output"}]},
        {"output": [{"type": "not_yet_invented_call"}]},
        {"content": [{"type": "server_tool_use"}, {"type": "text"}]},
        {"content": [{"type": "mcp_tool_use"}]},
        {"usage": {"server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 2}}},
        {"usage": {"num_server_side_tools_used": 1}},
    ],
    ids=str,
)
def test_usage_is_ignored_if_the_reply_shows_that_a_hosted_tool_ran(reply):
    assert raised_by(reply, {"messages": QUESTION}) == 0


@pytest.mark.parametrize(
    "offer",
    [{"tools": [SEARCH]}, {"web_search_options": {}}, {"mcp_servers": [{"name": "maps"}]}, {"model": "o3:online"}],
    ids=str,
)
def test_high_usage_is_ignored_if_a_hosted_tool_may_have_run(offer):
    assert raised_by({}, {"messages": QUESTION, **offer}) == 0
    compactor = Compactor(budget=50_000)
    view = compactor.prepare({"messages": QUESTION, **offer})
    assert not compactor.observe(view, 9000) and compactor.observe(view, view.report.tokens_after - 100)


@pytest.mark.parametrize(
    ("reply", "tool"),
    [
        ({"content": [{"type": "tool_use"}], "usage": {"server_tool_use": {"web_search_requests": 0}}}, SEARCH),
        ({"output": [{"type": "function_call"}, {"type": "shell_call"}]}, SEARCH),
        ({}, {"type": "bash_20250124", "name": "bash"}),
        ({}, {"name": "bash", "input_schema": {}}),
    ],
    ids=str,
)
def test_high_usage_counts_if_no_hosted_tool_ran(reply, tool):
    assert raised_by(reply, {"messages": QUESTION, "tools": [tool]}) > 5000


def test_of_several_rounds_the_first_is_the_prompt():
    compactor, request = Compactor(budget=50_000), {"messages": QUESTION, "tools": [SEARCH]}
    rounds = [{"type": "message", "input_tokens": tokens} for tokens in (4000, 15_000)]
    assert compactor.observe(compactor.prepare(request), {"input_tokens": 19_000, "iterations": rounds})
    assert compactor.prepare(request).report.tokens_after == pytest.approx(4000, abs=1)


# Wrong reports.


@pytest.mark.parametrize("reported", [7990, 8001, 25_000])
def test_no_usage_report_stops_a_request(reported):
    compactor, request = Compactor(budget=8000), CHAT.body([CHAT.user("Hello.")], "Be careful. " * 200)
    assert compactor.observe(compactor.prepare(request), reported)
    request["messages"] += [*CHAT.reply("Hello."), CHAT.user("Is the harbour open?")]
    assert "Is the harbour open?" in json.dumps(compactor.prepare(request).messages)


def test_a_wrong_window_fails_one_request_and_ends_with_the_next():
    compactor, request = Compactor(budget=50_000), body(system="Be careful. " * 200)
    with pytest.raises(CannotFit):
        compactor.call(refusing_once("This model's maximum context length is 64 tokens."), request)
    assert compactor.call(lambda sent: sent, request) == request
    assert compactor.prepare(body(system="Hi.") | {"messages": [CHAT.user("Hi.")]}).report.budget == 50_000


def test_a_wrong_window_does_not_stop_the_retry_after_a_refusal_without_figures():
    compactor, request = Compactor(budget=50_000), body(system="Be careful. " * 200)
    with pytest.raises(CannotFit):
        compactor.call(refusing_once("This model's maximum context length is 64 tokens."), request)
    compactor.call(refusing_once("The input is too long."), request)
    assert 1000 < compactor.prepare(request).report.budget < count_tokens(request)


def test_a_limit_found_by_trial_does_not_stop_a_request_with_a_larger_prompt():
    compactor = Compactor(budget=50_000)
    compactor.call(refusing_once("The input is too long."), body())
    assert compactor.prepare(body()).report.budget < 5000
    assert compactor.prepare(body(system="Be careful. " * 3000)).report.tokens_after > 9000


def test_a_limit_lasts_for_a_day(monkeypatch):
    compactor, now = Compactor(budget=50_000), time.time()
    compactor.call(refusing_once("This model's maximum context length is 4000 tokens."), body())
    monkeypatch.setattr(limits, "time", lambda: now + 23 * 3600)
    assert compactor.prepare(body()).report.budget < 4000
    monkeypatch.setattr(limits, "time", lambda: now + 25 * 3600)
    assert compactor.prepare(body()).report.budget == 50_000


# Only the proxy keeps a tally, so these go to the service itself.


def outline_of(service, request):
    return Outline.of(service.prepare(open_request(request), Owner("", "one"), Ask()))


def attempts_for(service, request, owner, ask):
    return service.attempts(service.read(open_request(request), owner.scope), owner, ask)


def test_a_saved_usage_report_holds_only_for_its_model(tmp_path):
    config = Config(budget=50_000, store=tmp_path)
    service = Service(config, keeps_usage=True)
    counted = (view := outline_of(service, body())).report.tokens_after
    service.add_to_tally(view, Reported(counted + 1000), shadow=False)
    service.save_tally()

    restarted = Service(config, keeps_usage=True)
    assert outline_of(restarted, body("another")).report.tokens_after == counted
    assert outline_of(restarted, body()).report.tokens_after == pytest.approx(counted + 1000, abs=1)


def test_figures_that_cannot_be_stored_are_kept_for_the_next_time(monkeypatch):
    def full(*arguments):
        raise StoreError("the disk is full")

    service = Service(Config(budget=50_000))
    view = outline_of(service, body())
    service.add_to_tally(view, None, shadow=False)
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(service.store, "put", full)
        service.save_tally()
    service.add_to_tally(view, None, shadow=False)
    service.save_tally()
    assert [row["requests"] for row in service.overview.conversations("")] == [2]


def test_usage_with_a_hosted_tools_rounds_is_not_saved(tmp_path):
    config, request = Config(budget=50_000, store=tmp_path), {"messages": QUESTION, "tools": [SEARCH]}
    service = Service(config, keeps_usage=True)
    service.add_to_tally(view := outline_of(service, request), Reported(9000), shadow=False)
    service.save_tally()
    assert outline_of(Service(config, keeps_usage=True), request).report.tokens_after == view.report.tokens_after


HERE = Ask(server="http://127.0.0.1:8000")


def started(store):
    return Service(Config(budget=50_000, store=store), keeps_usage=True)


def refuse(service, conversation, message, status=400):
    attempts = attempts_for(service, body(), Owner("a", conversation), HERE)
    assert attempts.retry(classify_error(status, message))
    attempts.succeeded(None)
    service.save_tally()
    return attempts.learnt


def learnt(service, conversation="new", scope="a", model="m", ask=HERE):
    return attempts_for(service, body(model), Owner(scope, conversation), ask).learnt


def test_saved_limits_hold_after_a_restart_and_only_where_they_were_learnt(tmp_path):
    service = started(tmp_path)
    by_trial = refuse(service, "one", "The input is too long.")
    of_bytes = refuse(service, "two", "Request entity too large", 413)
    refuse(service, "three", "prompt is too long: 4100 tokens > 4000 maximum")
    assert by_trial.budget and of_bytes.max_bytes

    service = started(tmp_path)
    assert learnt(service) == (4000, None, None)
    assert learnt(service, "one") == (4000, by_trial.budget, None)
    assert learnt(service, "two") == (4000, None, of_bytes.max_bytes)
    others = [{"scope": "b"}, {"model": "n"}, {"ask": Ask(server="http://127.0.0.1:9000")}]
    for other in [*others, {"ask": HERE._replace(window=Window(32_000, 32_000))}]:
        assert learnt(service, "one", **other) == (None, None, None)


def test_a_saved_limit_that_proved_wrong_stays_ended(tmp_path):
    refuse(service := started(tmp_path), "one", "prompt is too long: 4100 tokens > 4000 maximum")
    attempts_for(service, body(system="Be careful. " * 3000), Owner("a", "two"), HERE).succeeded(None)
    service.save_tally()
    assert learnt(started(tmp_path)).window is None


def test_forget_removes_limits_both_saved_and_unsaved(tmp_path):
    refuse(service := started(tmp_path), "one", "The input is too long.")
    attempts = attempts_for(service, body(), Owner("a", "two"), HERE)
    attempts.learn(classify_error(400, "This model's maximum context length is 4000 tokens."))
    service.forget(Owner("a"))
    service.save_tally()
    assert not service.owners() and learnt(service, "one") == (None, None, None)


def test_limits_of_version_1_are_read(tmp_path, monkeypatch):
    store = shutil.copytree(FIXTURES / "limits-1", tmp_path / "copy")
    monkeypatch.setattr(limits, "time", lambda: 1_800_000_060)
    assert learnt(started(store), "one") == (8000, 6500, 900_000)
    assert learnt(started(store), "two") == (8000, None, None)


@pytest.mark.parametrize("limits", [(1, 0.8), (0.8, 1)], ids=["falls", "rises"])
def test_the_agents_own_compaction_is_charged_once_though_its_limit_moves(limits):
    service, script = Service(Config(budget=3000)), Script().user("Go.").work(30)
    outlines = [
        Outline.of(service.prepare(open_request(script.messages[:length]), Owner("", "one"), Ask()))
        for length in script.requests
    ]
    settled, summaries = (), 0
    for number, outline in enumerate(outlines):
        limit = outlines[23].receipt.whole * limits[number > 21]
        calls, settled = outline.by_itself(limit, (), True, settled)
        summaries += len(calls) - 1
    assert summaries == 1
