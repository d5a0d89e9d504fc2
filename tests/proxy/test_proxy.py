"""What the proxy does to conversations: budgets, recovery, commands, summaries, its store and its life."""

import gzip
import json
import os
import re
import socket
import threading
import time
from contextlib import ExitStack
from itertools import pairwise, takewhile
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.dialects import ANTHROPIC, CHAT, GEMINI, RESPONSES, label, text_of
from support.histories import Script, lines
from support.provider import PATHS, Provider, body_of, cap_of, too_long
from support.proxy import Proxy
from support.recalled import BUDGET, booking, recalled_in
from support.summaries import GIST, faithful
from support.upstream import Failure, Raw, Reply, Upstream, events

from ctxfold import classify_error, count_tokens

pytestmark = pytest.mark.xdist_group("proxy")
APIS = pytest.mark.parametrize("dialect", PATHS, ids=label)
TASK, WINDOW, PATIENCE = "Drain the queue. Never restart the workers.", 4000, 20
SSE = [("Content-Type", "text/event-stream")]


class Caller:
    """Someone with a key of their own, and a provider that only they use."""

    def __init__(self, upstream, proxy, provider, key):
        self.upstream, self.proxy, self.provider, self.key = upstream, proxy, provider, key

    def post(self, dialect, messages, path=None, headers=(), **fields):
        path = path or PATHS[dialect]
        if dialect is GEMINI and fields.pop("stream", False):
            path = path.replace(":generate", ":streamGenerate") + "?alt=sse"
        headers = {"Authorization": f"Bearer {self.key}", **dict(headers)}
        return self.proxy.post(path, body_of(dialect, messages, **fields), headers)

    def send(self, dialect, messages, **fields):
        """The request that the provider took."""
        answer = self.post(dialect, messages, **fields)
        assert answer.status == 200, answer.data
        return self.provider.taken[-1]

    def play(self, script, **fields):
        return [self.send(script.dialect, script.messages[:length], **fields) for length in script.requests]

    def logged(self):
        """The log's line for the last request. A request for no route marks the place."""
        self.proxy.request("GET", mark := f"/mark/{time.monotonic_ns()}")
        earlier = self.proxy.log[: self.proxy.wait_for(mark)]
        return json.loads(next(line for line in reversed(earlier) if '"method"' in line))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """One upstream, and a proxy for each set of flags."""
    with ExitStack() as stack:
        store = tmp_path_factory.mktemp("store")
        yield SimpleNamespace(upstream=stack.enter_context(Upstream(None)), stack=stack, proxies={}, store=store)


@pytest.fixture
def start(running, o200k, request):
    """Gives a caller of the proxy with these flags. One that is `own` is new, and has `store` in the test's folder."""
    upstream, provider = running.upstream, Provider(o200k)
    upstream.script, upstream.other, upstream.requests, upstream.others = provider, None, [], []

    def start(*flags, own=False):
        if own:
            proxy = stack.enter_context(Proxy(upstream.url, *flags))
        elif not (proxy := running.proxies.get(flags)):
            proxy = running.stack.enter_context(Proxy(upstream.url, "--store", running.store, *flags))
            running.proxies[flags] = proxy
        return Caller(upstream, proxy, provider, request.node.name)

    with ExitStack() as stack:
        yield start


@pytest.fixture
def told(start):
    caller = start("--window", WINDOW)
    caller.provider.window = WINDOW
    return caller


@pytest.fixture
def untold(start):
    return start()


def work(dialect=CHAT, steps=20, size=20):
    return Script(dialect).user(TASK).work(steps, size)


def extends(later, earlier):
    return later.messages[: len(earlier.messages)] == earlier.messages


def breaks(views):
    return sum(not extends(later, earlier) for earlier, later in pairwise(views))


def edited(request):
    return "ctxfold" in text_of(request.messages)


def status(run):
    return json.loads(run("status", "--json")[1])


# Views.


@APIS
def test_what_was_forwarded_stays_as_it_was_between_rare_compactions(told, dialect):
    views = told.play(work(dialect, 30))
    assert not told.provider.refused and 2 <= breaks(views) <= 7
    assert all(TASK in text_of(view.messages) for view in views) and not told.upstream.others


@APIS
def test_what_a_turn_refers_to_is_sent_beside_it(start, dialect):
    sent = start("--budget", BUDGET).send(dialect, booking(dialect).user("Find the door code of CABIN-4471").messages)
    assert "908172" in recalled_in(sent.messages[-1:])


def test_the_prefix_is_unchanged_after_a_restart(start):
    script, first = work(steps=13), start("--budget", 3000, own=True)
    before = first.play(script)[-1]
    while count_tokens(before.body) <= 3000 or not edited(before):  # Until it fits only by the provider's count.
        before = first.send(CHAT, script.work(1, size=5).messages)
    first.proxy.stop()
    second = start("--budget", 3000, own=True)
    assert second.send(CHAT, script.messages).data == before.data
    assert extends(second.send(CHAT, script.work(1, size=1).messages), before)
    before = second.send(CHAT, script.work(3).messages)
    second.proxy.kill()
    assert start("--budget", 3000, own=True).send(CHAT, script.messages).data == before.data


def test_conversations_under_one_id_header_are_told_apart(told):
    scripts = [
        work(),
        Script().user("Write a title.").work(20, 25),
        Script().user(TASK).say("No.").user("Do.").work(19),
    ]
    told.provider.answer = lambda _: Raw(b"{}")  # Two of them open alike, and would share their usage reports.
    views, headers = [[], [], []], {"x-session-id": "same", "x-claude-code-session-id": "same"}
    for step in range(21):
        for script, seen in zip(scripts, views, strict=True):
            seen.append(told.send(CHAT, script.messages[: script.requests[step]], headers=headers))
    for number, (script, seen) in enumerate(zip(scripts, views, strict=True)):
        told.key = f"alone {number}"
        assert [view.data for view in seen] == [view.data for view in told.play(script)]


@pytest.mark.parametrize(
    ("dialect", "path"),
    [(ANTHROPIC, "/v1/messages/count_tokens"), (RESPONSES, "/v1/responses/input_tokens"), (GEMINI, "/m:countTokens")],
    ids=["anthropic", "responses", "gemini"],
)
def test_a_count_route_counts_the_view(told, dialect, path):
    told.upstream.other, messages = lambda _: Raw(b'{"input_tokens": 1}'), work(dialect).messages
    assert told.post(dialect, messages, path).body == {"input_tokens": 1}
    view = told.send(dialect, messages)
    assert edited(view) and told.upstream.others[0].body == view.body
    if dialect is GEMINI:
        wrapped = {"generateContentRequest": body_of(GEMINI, messages)}
        told.proxy.post(path, wrapped, {"Authorization": f"Bearer {told.key}"})
        assert told.upstream.others[1].body == {"generateContentRequest": view.body}


def test_a_history_that_the_server_holds_is_left_alone(told):
    told.upstream.script, items = lambda _: Reply("Done."), work(RESPONSES).messages[3:]
    told.post(RESPONSES, items, **(fields := {"previous_response_id": "resp_1", "max_output_tokens": 3000}))
    assert told.upstream.requests[0].data == json.dumps(body_of(RESPONSES, items, **fields)).encode()


@pytest.mark.parametrize("command", ["/compact", "/compact the job3 queue", "ctxfold: compact the job3 queue"])
@pytest.mark.parametrize("dialect", [CHAT, ANTHROPIC], ids=label)
def test_a_command_forces_one_compaction_once(start, dialect, command):
    flags = ("--auto-recall", "0") if command == "/compact" else ()
    caller, script = start("--budget", "50k", *flags), work(dialect, 8).say("All are drained.")
    assert not edited(caller.send(dialect, script.messages))
    forced = caller.send(dialect, script.user(command).messages)
    assert edited(forced) and caller.logged()["outcome"] == "compacted"
    said = re.search(r"compacted the conversation to about ([\d,]+) tokens", json.dumps(forced.messages[-1]))
    assert int(said[1].replace(",", "")) == pytest.approx(caller.provider.tokens(forced.body), 0.5)
    assert caller.send(dialect, script.messages).data == forced.data and caller.logged()["outcome"] == "edited"
    views = [forced, *(caller.send(dialect, script.work(1).messages) for _ in range(3))]
    assert not breaks([*views, caller.send(dialect, script.say("Done.").user("Why /compact it?").messages)])


def test_a_command_that_can_remove_nothing_is_answered_too(start):
    caller, script = start("--budget", "50k"), Script().user("Hello.").say("Hello.").user("ctxfold: compact")
    told = caller.send(CHAT, script.messages)
    assert "could not make the conversation any smaller" in json.dumps(told.messages[-1])
    assert told.messages[1:-1] == script.messages[:-1] and caller.logged()["outcome"] == "edited"
    assert caller.send(CHAT, script.messages).data == told.data and caller.logged()["outcome"] == "edited"
    assert not breaks([told, caller.send(CHAT, script.say("It is small.").user("Good.").messages)])


def test_stubs_can_give_the_path_of_the_original(start):
    view = start("--budget", 4000, "--layers", "clear", "--stub-paths", "true").send(CHAT, work(steps=9).messages)
    stub = view.messages[3]["content"]
    assert Path(re.search(r"/\S+\.txt", stub)[0]).read_text() == lines(20, "job1")


def test_callers_never_see_each_others_data(told, running, run):
    script = work(steps=40)
    view = told.send(CHAT, script.messages).messages[1:]
    hidden = {f"job{n} 20:" for n in range(1, 80, 2)} - set(re.findall(r"job\d+ 20:", text_of(view)))
    refs = re.findall(r"ref=(\w+)", text_of(view))
    assert hidden and refs
    theirs = [*view, *CHAT.reply("Done."), CHAT.user(f"/compact {refs[0]} job1 job3")]
    own = told.send(CHAT, theirs)
    for headers in ({"Authorization": "Bearer another"}, {"Authorization": ""}, {"x-api-key": "and another"}):
        other = told.send(CHAT, theirs, headers=headers)
        assert not [text for text in hidden if text in text_of(other.messages)]
        assert other.data != own.data
    assert run("recall", refs[0], "--store", running.store)[0] == 1


@pytest.mark.parametrize("place", ["x-api-key", "api-key", "x-goog-api-key", "key"])
def test_a_credential_counts_wherever_it_is(start, place):
    caller, script = start("--budget", "50k"), work(steps=8).say("Done.").user("/compact")

    def send(key):
        where = {"path": f"{PATHS[CHAT]}?key={key}"} if place == "key" else {"headers": {place: key}}
        return caller.send(CHAT, script.messages, **where)

    send("one")
    script.work(1)
    assert edited(send("one")) and not edited(send("two"))


# The budget.


@pytest.mark.parametrize(
    ("dialect", "route", "listing"),
    [
        (CHAT, "/v1/models", {"data": [{"id": "a.gguf", "meta": {"n_ctx": WINDOW, "n_ctx_train": 99_999}}]}),
        (RESPONSES, "/v1/models", {"data": [{"id": "n", "max_model_len": 9}, {"id": "m", "max_model_len": WINDOW}]}),
        (CHAT, "/v1/models", {"data": [{"id": "m", "context_length": WINDOW}, {"id": "n"}, 7]}),
        (ANTHROPIC, "/v1/models", {"data": [{"id": "m", "max_input_tokens": WINDOW}, {"id": "n"}]}),
        (GEMINI, "/v1beta/models", {"models": [{"name": "models/m", "inputTokenLimit": WINDOW}, {"name": "n"}]}),
    ],
    ids=["llama.cpp", "vLLM", "OpenRouter", "Anthropic", "Gemini"],
)
def test_the_window_comes_from_the_upstreams_list(untold, dialect, route, listing):
    untold.provider.window, untold.upstream.other = WINDOW, lambda _: Raw(json.dumps(listing).encode())
    assert edited(untold.play(work(dialect, 14))[-1]) and not untold.provider.refused
    [asked] = untold.upstream.others
    assert (asked.method, asked.path, asked.headers["authorization"]) == ("GET", route, f"Bearer {untold.key}")


def test_a_known_models_window_needs_no_list(untold):
    untold.provider.window, untold.upstream.other = 8192, lambda _: Raw()
    assert edited(untold.send(CHAT, work(steps=40).messages, model="gpt-4"))
    assert not untold.provider.refused and not untold.upstream.others


def test_the_output_that_a_request_asks_for_is_reserved_up_to_a_quarter(told):
    def largest(cap):
        told.key += "+"
        views = takewhile(lambda view: not edited(view), told.play(work(steps=30, size=8), max_tokens=cap))
        return max(count_tokens(view.body) for view in views)

    told.provider.answer = lambda request: Reply("Done.", input_tokens=count_tokens(request.body))
    assert WINDOW - 400 < largest(100) <= WINDOW - 100
    assert WINDOW * 3 // 4 - 300 < largest(32_000) <= WINDOW * 3 // 4


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        (CHAT, {"max_tokens": 32_000}),
        (CHAT, {"max_completion_tokens": 32_000}),
        (RESPONSES, {"max_output_tokens": 32_000}),
        (ANTHROPIC, {"max_tokens": 32_000, "thinking": {"type": "enabled", "budget_tokens": 31_999}}),
        (GEMINI, {"generationConfig": {"maxOutputTokens": 32_000, "temperature": 0}}),
    ],
    ids=["max_tokens", "max_completion_tokens", "responses", "anthropic", "gemini"],
)
def test_an_output_cap_that_would_not_fit_is_lowered(told, dialect, fields):
    for view in told.play(work(dialect, 10), **fields):
        assert WINDOW // 4 <= cap_of(view.body) <= WINDOW - told.provider.tokens(view.body)
        thinking = view.body.get("thinking", {"type": "disabled"})
        assert thinking["type"] == "disabled" or 1024 <= thinking["budget_tokens"] < cap_of(view.body)
    assert not told.provider.refused


@APIS
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_reported_usage_calibrates_the_count(told, o200k, dialect, stream):
    told.provider.count = lambda text: o200k(text) * 8 // 5
    assert edited(told.play(work(dialect, 10), stream=stream)[-1]) and not told.provider.refused


def test_usage_is_read_from_a_compressed_stream_that_the_client_leaves_at_its_last_event(told):
    script, left = work(steps=5), threading.Event()
    usage = {"prompt_tokens": 2 * count_tokens(body_of(CHAT, script.messages))}
    data = gzip.compress(b"data: {}\n\n" * 9000 + f"data: {json.dumps({'usage': usage})}\n\ndata: [DONE]\n\n".encode())

    def lingering(request):
        yield data
        request.connection.recv(1)
        left.set()

    told.provider.answer = lambda request: Raw(lingering(request), headers=[*SSE, ("Content-Encoding", "gzip")])
    connection = told.proxy.open("POST", PATHS[CHAT], body_of(CHAT, script.messages), {"Authorization": told.key})
    assert connection.getresponse().read(len(data)) == data and not edited(told.provider.taken[0])
    connection.close()
    assert left.wait(PATIENCE)
    told.provider.answer = lambda _: Reply("Done.")
    assert edited(told.send(CHAT, script.work(1, 1).messages))


def test_usage_from_before_a_compaction_does_not_start_another(told):
    script = work(steps=5)
    views = [told.send(CHAT, script.messages), told.send(CHAT, script.work(5).messages)]
    views += [told.send(CHAT, script.work(1, 1).messages) for _ in range(3)]
    assert [edited(view) for view in views[:2]] == [False, True] and breaks(views) == 1


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_usage_that_adds_up_a_servers_own_rounds_is_not_the_size_of_the_prompt(told, stream):
    def summed(request):
        once = {"type": "message", "input_tokens": told.provider.tokens(request.body)}
        usage = {"input_tokens": 2 * once["input_tokens"]}
        if not stream:
            return Raw(json.dumps({"usage": usage | {"iterations": [once, once]}}).encode())
        events = [{"type": "message_start", "message": {"usage": once}}, {"type": "message_delta", "usage": usage}]
        return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode(), headers=SSE)

    told.provider.answer = summed
    assert not any(map(edited, told.play(work(ANTHROPIC, 7), stream=stream)))


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(("kind", "is_believed"), [("code_interpreter_call", False), ("function_call", True)])
def test_high_usage_is_believed_only_of_a_reply_in_which_no_hosted_tool_ran(told, stream, kind, is_believed):
    words = [{"type": "message", "content": lines(500)}]  # The call is at neither end of the reply.
    response = {"output": [*words, {"type": kind}, *words], "usage": {"input_tokens": 2900}}
    data = events({"type": "response.completed", "response": response}) if stream else json.dumps(response).encode()
    told.provider.answer, script = lambda _: Raw(data), work(RESPONSES, 3)
    told.send(RESPONSES, script.messages, tools=[{"type": "code_interpreter"}])
    assert edited(told.send(RESPONSES, script.work(1).messages, tools=[{"type": "code_interpreter"}])) == is_believed


def test_usage_from_a_server_that_truncates_is_not_believed(told):
    told.provider.answer = lambda _: Reply("Done.", input_tokens=100)
    assert max(count_tokens(view.body) for view in told.play(work())) <= WINDOW * 3 // 4


# Overflow, and faults.


@APIS
def test_without_a_window_it_forwards_and_learns_from_the_first_overflow(untold, dialect):
    untold.provider.window, script = WINDOW, work(dialect)
    untold.send(dialect, script.messages)
    assert untold.logged()["retries"] == 1
    untold.play(Script(dialect).user("Another task.").work(16))
    assert [request.data for request in untold.provider.refused] == [
        json.dumps(body_of(dialect, script.messages)).encode()
    ]


def test_when_only_the_output_cap_overflows_only_that_is_lowered(untold):
    untold.provider.window, messages = WINDOW, work(steps=4).messages
    view = untold.send(CHAT, messages, max_tokens=3500)
    assert view.messages[1:] == messages and len(untold.provider.refused) == 1


def test_an_overflow_without_figures_is_retried_with_less_and_the_last_refusal_stands(untold):
    refusal = Failure(400, {"error": {"message": "Your input exceeds the context window of this model."}})
    untold.upstream.script = lambda request: refusal if len(request.data) > 9000 else Reply("Done.")
    assert untold.post(CHAT, work().messages).status == 200
    untold.upstream.script, untold.upstream.requests, untold.key = lambda _: refusal, [], "always refused"
    answer = untold.post(CHAT, work().messages)
    sizes = [len(request.data) for request in untold.upstream.requests]
    assert (answer.status, answer.body) == (400, refusal.body)
    assert 1 < len(sizes) <= 5 and sizes == sorted(set(sizes), reverse=True)


def test_a_compressed_refusal_is_understood(untold):
    refusal = gzip.compress(json.dumps(too_long("anthropic", 6000, WINDOW).body).encode())
    untold.upstream.script = lambda r: (
        Reply("Done.") if edited(r) else Raw(refusal, 400, [("Content-Encoding", "gzip")])
    )
    assert untold.post(ANTHROPIC, work(ANTHROPIC).messages).status == 200


OVERFLOW = {"code": "context_length_exceeded", "message": "Your input exceeds the context window of this model."}
CREATED = events({"type": "response.created", "response": {"error": None}}, {"type": "response.in_progress"})


@pytest.mark.parametrize(
    ("dialect", "opening"),
    [
        (RESPONSES, CREATED + events({"type": "response.failed", "response": {"error": OVERFLOW}})),
        (RESPONSES, CREATED + events({"type": "error", **OVERFLOW})),
        (CHAT, b": PROCESSING\r\n\r\n" + events({"choices": [], "error": OVERFLOW})),
        (CHAT, b"\n \n" + json.dumps({"error": OVERFLOW}).encode()),
        (CHAT, b"event: error\n" + events({"error": OVERFLOW}).rstrip()),
        (CHAT, b"error: %b\n\ndata: [DONE]\n\n" % json.dumps(OVERFLOW).encode()),
        (ANTHROPIC, events({"type": "ping"}, too_long("anthropic", 6000, WINDOW).body)),
        (GEMINI, json.dumps([too_long("gemini", 6000, WINDOW).body], indent=1).encode()),
    ],
    ids=[
        "response.failed",
        "error event",
        "after a comment",
        "no stream",
        "unended",
        "llama.cpp",
        "anthropic",
        "gemini's array",
    ],
)
def test_an_overflow_that_opens_a_reply_with_status_200_is_retried_unseen(untold, dialect, opening):
    pieces = [opening[at : at + 7] for at in range(0, len(opening), 7)]
    untold.provider.answer = lambda request: Reply("Done.") if edited(request) else Raw(pieces, headers=SSE)
    answer = untold.post(dialect, work(dialect).messages, stream=True)
    assert answer.status == 200 and b"Done." in answer.data and b"error" not in answer.data
    assert untold.logged()["retries"] == 1


def test_another_error_that_opens_a_stream_is_passed_on(untold):
    data = gzip.compress(CREATED + events({"type": "error", "code": "rate_limit_exceeded", "message": "Slow down."}))
    untold.provider.answer = lambda _: Raw(data, headers=[*SSE, ("Content-Encoding", "gzip")])
    assert untold.post(RESPONSES, work(RESPONSES).messages, stream=True).data == data
    assert len(untold.upstream.requests) == 1


def test_a_stream_that_says_nothing_for_long_is_not_held_back_for_ever(untold):
    go_on = threading.Event()
    pieces = (piece for piece in (CREATED, b"last") if piece == CREATED or go_on.wait(2 * PATIENCE))
    untold.provider.answer = lambda _: Raw(pieces, headers=SSE)
    connection = untold.proxy.open("POST", PATHS[RESPONSES], body_of(RESPONSES, [RESPONSES.user("Think.")]))
    response = connection.getresponse()
    assert response.read(len(CREATED)) == CREATED
    go_on.set()
    assert response.read() == b"last"
    connection.close()


def test_a_learnt_window_survives_a_restart(start):
    first = start(own=True)
    first.provider.window = WINDOW
    first.send(CHAT, work().messages)
    first.proxy.stop()
    assert edited(start(own=True).send(CHAT, Script().user("Another task.").work(20).messages))
    assert len(first.provider.refused) == 1


def test_a_wrong_window_neither_blocks_the_next_request_nor_cuts_its_output(untold):
    untold.provider.window, messages = 16, work(steps=2).messages
    assert untold.post(CHAT, messages, max_tokens=500).status == 400
    untold.provider.window = WINDOW
    assert untold.send(CHAT, messages, max_tokens=500).body == body_of(CHAT, messages, max_tokens=500)


def test_after_an_overflow_inside_a_stream_the_clients_own_retry_is_smaller(untold):
    failed = {"type": "response.failed", "response": {"error": OVERFLOW, "instructions": lines(999), "usage": None}}
    data, messages = events({"type": "response.output_text.delta", "delta": "Well"}, failed), work(RESPONSES).messages
    untold.provider.answer = lambda _: Raw(data, headers=SSE)
    assert untold.post(RESPONSES, messages, stream=True).data == data
    untold.provider.answer = lambda _: Reply("Done.")
    assert edited(untold.send(RESPONSES, messages, stream=True))


@APIS
def test_what_cannot_fit_is_an_overflow_in_the_providers_own_shape(told, dialect):
    body = dialect.body([dialect.user("Hello")], system=lines(400)) | {"model": "m"}
    answer = told.proxy.post(PATHS[dialect], body)
    error = answer.body["error"]
    assert answer.status == 400 and classify_error(400, answer.body).overflow and not told.upstream.requests
    assert "system" in error["message"]
    if dialect is ANTHROPIC:
        assert answer.body["type"] == "error" and error["message"].startswith("prompt is too long")
    else:
        assert error["code"] == (400 if dialect is GEMINI else "context_length_exceeded")


def test_on_a_fault_of_its_own_it_forwards_the_original_and_says_so(start, run):
    Path("store").write_text("A file is in the way.")
    caller, messages = start("--budget", 3000, own=True), work().messages
    caller.send(CHAT, messages[:1])
    assert caller.send(CHAT, messages).data == json.dumps(body_of(CHAT, messages)).encode()
    assert caller.proxy.entries(2)[1].items() >= {"outcome": "fault", "fault": "StoreError", "status": 200}.items()
    assert b"ctxfold_faults_total 1.0" in caller.proxy.request("GET", "/metrics").data
    caller.proxy.wait_for("cannot use the store")
    Path("store").unlink()
    assert edited(caller.send(CHAT, messages))
    caller.proxy.stop()
    assert status(run)["total"]["requests"] == 2


# Summaries.


def is_question(request):
    return "Write the summary now" in text_of(request.body)


def summarizing(request):
    return Reply(faithful(text_of(request.body)) if is_question(request) else "Done.")


FOLDING = ("--summary-share", 400, "--layers", "fold")
SUMMARIES = ("--summarizer", "upstream", *FOLDING)


@APIS
@pytest.mark.parametrize("on_prefix", [False, True], ids=["as text", "on the prefix"])
def test_the_upstream_summarizes_once_with_the_callers_credential(start, dialect, on_prefix):
    caller = start(*SUMMARIES, "--window", 15_000, "--trigger", 4000, "--summary-on-prefix", on_prefix)
    caller.provider.window, caller.provider.answer = 15_000, summarizing
    views = caller.play(work(dialect, 14), stream=True)
    [question] = filter(is_question, caller.provider.taken)
    assert GIST in text_of(views[-1].messages) and breaks(views) == 1 and not caller.provider.refused
    assert (question.path, question.headers["authorization"]) == (PATHS[dialect], f"Bearer {caller.key}")
    assert not question.body.get("stream") and 800 < cap_of(question.body) <= 15_000 // 3
    assert (question.messages[:4] == views[5].messages[:4]) == on_prefix


@APIS
def test_the_upstream_summarizes_in_the_background_with_another_model(start, dialect):
    caller = start(
        *FOLDING,
        "--summarizer",
        "upstream:small",
        "--budget",
        6000,
        "--background",
        "true",
        "--summary-window",
        "50k",
    )
    script, asked, go_on = work(dialect, 8), threading.Event(), threading.Event()

    def slowly(request):
        if is_question(request):
            asked.set()
            go_on.wait(PATIENCE)
        return summarizing(request)

    caller.provider.answer = slowly
    while caller.post(dialect, script.work(1, 10).messages) and caller.logged()["tokens_after"] < 5400:
        pass
    assert asked.wait(PATIENCE) and not any(map(edited, caller.provider.taken))
    go_on.set()
    assert GIST in text_of(caller.send(dialect, script.work(3).messages).messages)
    [question] = filter(is_question, caller.provider.taken)
    assert question.body.get("model") == "small" or question.path == "/v1beta/models/small:generateContent"


@pytest.mark.parametrize(
    ("refuses", "message"),
    [
        (lambda body: "max_tokens" in body, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        (lambda body: "max_completion_tokens" in body, "Extra inputs are not permitted"),
        (
            lambda body: cap_of(body) > 4096,
            "max_tokens is too large. This model supports at most 4096 completion tokens",
        ),
    ],
    ids=["only the new name", "only the old name", "a low cap"],
)
def test_servers_differ_on_the_cap_for_a_summary(start, refuses, message):
    caller = start(*SUMMARIES, "--budget", "50k")
    caller.provider.answer = lambda r: (
        Failure(400, {"error": {"message": message}}) if refuses(r.body) else summarizing(r)
    )
    assert GIST in text_of(caller.send(CHAT, work().say("Done.").user("/compact").messages).messages)


@APIS
def test_a_server_that_only_streams_summarizes(start, dialect):
    def only_streams(request):
        if not (request.body.get("stream") or request.path.endswith(":streamGenerateContent?alt=sse")):
            return Failure(400, {"detail": "This endpoint is for streaming requests"})
        if "max_output_tokens" in request.body:
            return Failure(400, {"detail": "Unknown parameter: max_output_tokens"})
        return summarizing(request)

    caller = start(*SUMMARIES, "--budget", "50k")
    caller.provider.answer = only_streams
    view = caller.send(dialect, work(dialect).say("Done.").user("/compact").messages, stream=True)
    assert GIST in text_of(view.messages) and caller.logged()["summary"] == "summarizer"


@pytest.mark.parametrize("is_whole", [True, False], ids=["whole", "cut short"])
def test_chatgpts_backend_is_asked_in_its_own_way_at_once(start, is_whole):
    def backend(request):
        item = {"type": "message", "role": "assistant", "content": summarizing(request).text}
        end = [{"type": "response.completed", "response": {"output": []}}] * is_whole
        return Raw(events({"type": "response.output_item.done", "item": item}, *end))

    caller, script = start(*SUMMARIES, "--budget", "50k"), work(RESPONSES).say("Done.").user("/compact")
    caller.upstream.other = backend
    caller.post(RESPONSES, script.messages, "/backend-api/codex/responses", stream=True)
    *questions, view = caller.upstream.others
    assert questions and all(asked.body["stream"] and not cap_of(asked.body) for asked in questions)
    assert (GIST in text_of(view.body)) == is_whole


def test_requests_that_wait_for_summaries_do_not_hold_up_another(start):
    caller, asked, go_on = start(*SUMMARIES, "--budget", "50k"), threading.Semaphore(0), threading.Event()

    def slowly(request):
        if is_question(request):
            asked.release()
            go_on.wait(3 * PATIENCE)
        return summarizing(request)

    caller.provider.answer, waiting = slowly, []
    try:
        for number in range(40):  # More than are prepared at once.
            body = body_of(CHAT, work(steps=8).say("Done.").user("/compact").messages)
            waiting.append(caller.proxy.open("POST", PATHS[CHAT], body, {"Authorization": f"waiting {number}"}))
            assert asked.acquire(timeout=PATIENCE)
        assert caller.post(CHAT, [CHAT.user("Hello")]).status == 200
        go_on.set()
        assert {connection.getresponse().status for connection in waiting} == {200}
    finally:
        go_on.set()
        for connection in waiting:
            connection.close()


def test_questions_leave_a_small_window_room_for_their_answers(start):
    caller = start(*SUMMARIES, "--window", 8000)
    caller.provider.window, caller.provider.answer = 8000, summarizing
    assert GIST in text_of(caller.send(CHAT, work().messages).messages) and not caller.provider.refused


def test_a_summary_that_fails_blocks_no_request(start):
    caller = start(*SUMMARIES, "--budget", "50k")
    caller.provider.answer = lambda request: Raw(b"<html>", 503) if is_question(request) else Reply("Done.")
    view = caller.send(CHAT, work().say("Done.").user("/compact").messages)
    assert edited(view) and TASK in text_of(view.messages) and any(map(is_question, caller.provider.taken))
    assert caller.logged()["summary"] == "ledger"


# Its life, and its figures.


def test_sigterm_lets_replies_finish_and_takes_no_more(start, run):
    caller, go_on = start("--budget", 3000, own=True), threading.Event()
    pieces = (piece for piece in (b"first", b"last") if piece == b"first" or go_on.wait(PATIENCE))
    caller.provider.answer = lambda _: Raw(pieces, headers=SSE)
    connection = caller.proxy.open("POST", PATHS[CHAT], body_of(CHAT, work().messages))
    response = connection.getresponse()
    assert response.read(5) == b"first"
    caller.proxy.process.terminate()
    with pytest.raises(ConnectionError):
        for _ in range(100_000):
            socket.create_connection(("127.0.0.1", caller.proxy.port)).close()
    go_on.set()
    assert response.read() == b"last" and caller.proxy.process.wait(PATIENCE) == 0
    connection.close()
    assert status(run)["total"]["compactions"] == 1


@pytest.mark.parametrize(("summarizer", "drain"), [("upstream", "0"), ("openai:small", "0.1s")])
def test_a_summarizer_that_hangs_does_not_hold_up_the_exit(start, running, summarizer, drain):
    flags = ["--summarizer", summarizer, "--summarizer-url", f"{running.upstream.url}/v1", "--drain", drain]
    caller, asked = start(*FOLDING, "--budget", 6000, *flags, own=True), threading.Event()

    def hang(request):
        asked.set()
        request.connection.recv(1)
        raise ConnectionError

    caller.provider.answer = hang
    connection = caller.proxy.open("POST", PATHS[CHAT], body_of(CHAT, work().messages))
    assert asked.wait(PATIENCE)
    caller.proxy.process.terminate()
    try:
        assert caller.proxy.process.wait(PATIENCE) == 0
    finally:
        caller.proxy.kill()
        connection.close()
    assert all(map(json.loads, caller.proxy.log))


def test_stored_data_expires_and_the_conversation_goes_on(start, run):
    Path("in.json").write_text(json.dumps(work().messages))
    run("compact", "in.json", "--budget", 3000)
    [not_the_proxys] = Path("store/conversations").iterdir()
    caller, script = start("--budget", 3000, "--expire", "1h", own=True), work()
    first = caller.send(CHAT, script.messages)
    caller.proxy.stop()
    for log in Path("store").rglob("records.jsonl"):
        os.utime(log, (time.time() - 3700,) * 2)
    caller = start("--budget", 3000, "--expire", "1h", own=True)
    caller.proxy.stop()
    assert list(Path("store/conversations").iterdir()) == [not_the_proxys] and not status(run)["conversations"]

    caller = start("--budget", 3000, "--expire", "0.5s", own=True)
    assert caller.send(CHAT, script.messages).data == first.data
    caller.proxy.wait_for('"expired"')
    assert edited(caller.send(CHAT, script.messages)) and caller.logged()["outcome"] == "compacted"


def bill(bodies, tokens):
    """What a provider with a prefix cache charges, in plain input tokens."""
    total, before = 0, None
    for body in bodies:
        same = [
            a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(body["messages"], before or (), strict=False))
        ]
        cached = tokens(body | {"messages": same}) if before else 0
        total, before = total + 0.1 * cached + 1.25 * (tokens(body) - cached), body["messages"]
    return total


def test_status_agrees_with_the_bill(start, run):
    caller = start("--budget", 6000, own=True)
    tokens, expected = caller.provider.tokens, {}
    long, clipped, once = (
        work(steps=60),
        Script().user("Read it.").work(1, 600).work(4, 2),
        Script().user("Go.").work(40),
    )
    once.requests, short = once.requests[-1:], Script().user("Look.").work(3)
    for script in (long, clipped, once, short):
        views = caller.play(script)
        direct = [body_of(CHAT, script.messages[:length]) for length in script.requests]
        saved = bill(direct, tokens) - bill([view.body for view in views], tokens)
        expected[caller.logged()["conversation"]] = len(views), breaks(views) + (script is once), saved
    caller.proxy.stop()
    rows = {row["conversation"]: row for row in status(run)["conversations"]}
    assert rows.keys() == expected.keys()
    for conversation, (requests, compactions, saved) in expected.items():
        row = rows[conversation]
        assert (row["requests"], row["compactions"], row["saved"]) == (requests, compactions, pytest.approx(saved, 0.1))
        assert re.search(rf"{conversation} .* {row['saved']:,} tokens\n", run("status")[1])


def test_a_compaction_that_has_not_paid_yet_shows_as_a_loss(start, run):
    caller, script = start("--budget", 6000, own=True), work(steps=8)
    while not edited(caller.send(CHAT, script.work(1).messages)):
        pass
    caller.proxy.stop()
    direct = [body_of(CHAT, script.messages[:length]) for length in script.requests[9:]]
    saved = bill(direct, caller.provider.tokens) - bill([r.body for r in caller.provider.taken], caller.provider.tokens)
    assert saved < 0 and status(run)["total"]["saved"] == pytest.approx(saved, 0.2)


def test_shadow_mode_changes_nothing_and_reports_what_it_would_have_saved(start, run):
    caller, script = start("--window", WINDOW, "--shadow", "--summarizer", "upstream", own=True), work(steps=30)
    caller.play(script, max_tokens=32_000)
    caller.provider.window = WINDOW
    assert caller.post(CHAT, script.messages, max_tokens=32_000).status == 400
    sent = [body_of(CHAT, script.messages[:n], max_tokens=32_000) for n in [*script.requests, None]]
    assert [request.data for request in caller.upstream.requests] == [json.dumps(body).encode() for body in sent]
    caller.proxy.stop()
    total = status(run)["total"]
    assert total["shadowed"] == total["requests"] >= 31 and total["compactions"] > 1
    assert total["tokens_after"] < total["tokens_before"] / 2 and "shadow mode" in run("status")[1]
