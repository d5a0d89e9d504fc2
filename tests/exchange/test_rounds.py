"""ctxfold's own tools, answered out of sight, through real clients of both SDKs: wrapped, and behind the proxy."""

import gc
import json
import re
import shutil
import threading
from contextlib import ExitStack, closing, nullcontext
from itertools import pairwise
from pathlib import Path

import anthropic
import openai
import pydantic
import pytest
from support.dialects import text_of
from support.histories import Script, lines
from support.own_store import SqliteStore
from support.paths import FIXTURES
from support.proxy import Proxy
from support.rounds import (
    APIS,
    Model,
    Seen,
    client_for,
    last_result,
    methods_of,
    names_in,
    request_for,
    results_in,
    shown_in,
    tool,
)
from support.upstream import Call, Failure, Raw, Upstream, events

from ctxfold import Compactor, InvalidInput, StoreError, count_tokens
from ctxfold._compactor import service_of
from ctxfold._core.owner import Owner
from ctxfold._exchange.apis import api_request_of, routes_of
from ctxfold._exchange.tools.rounds import with_tools
from ctxfold._service import Service
from ctxfold.integrations.sdk import wrap

pytestmark = [pytest.mark.xdist_group("rounds"), pytest.mark.usefixtures("fresh_home")]
BUDGET, CODE = 3000, "QX-7731"
SSE = [("content-type", "text/event-stream")]
LOOK = Call("search_history", {"query": "gate 31"})
each_api = pytest.mark.parametrize("api", APIS)
streamed_or_not = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
each_way = pytest.mark.parametrize("way", ["wrap", "proxy"])


@pytest.fixture
def fresh_home(bare_environment, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    store = tmp_path_factory.mktemp("proxy") / "store"
    with Upstream(None) as upstream, Proxy(upstream.url, "--tools", "--budget", BUDGET, "--store", store) as proxy:
        yield upstream, proxy


class Rig:
    """The clients of one test. Each wrapped one has a compactor of its own on the same store, as a replica would."""

    def __init__(self, upstream, proxy, test, stack):
        self.upstream, self.proxy, self.test, self.stack = upstream, proxy, test, stack

    def model(self, answer):
        self.upstream.script = Model(answer)
        return self.upstream.script

    def client(self, api, way="wrap", is_async=False):
        if way == "proxy":
            client = client_for(api, self.proxy.url, is_async).with_options(api_key=f"dummy-{hash(self.test)}")
            return client if is_async else self.stack.enter_context(client)
        return wrap(client_for(api, self.upstream.url, is_async), compactor(), scope="ann", tools=True)


@pytest.fixture
def rig(servers, request):
    with ExitStack() as stack:
        yield Rig(*servers, request.node.name, stack)


def compactor():
    return Compactor(budget=BUDGET, store="store")


def history(api):
    """A tool loop in which an early result has been removed."""
    script = Script(APIS[api]).user("Check the depot's jobs.")
    script.call("bash", {"command": "cat depot.log"}, "\n".join(f"gate {n} has code QX-{7700 + n}" for n in range(70)))
    return script.work(12).messages


def in_turn(*replies):
    waiting = iter(replies)
    return lambda request: next(waiting)


def looks_it_up(request):
    result = last_result(request)
    if CODE not in text_of(request.messages):
        return [LOOK] if request.format == "openai-responses" else ["Let me look.", LOOK]
    if result and result.startswith("ref="):
        return [Call("recall", {"ref": re.match(r"ref=(\w+)", result)[1], "pattern": "gate 31"})]
    return [f"It is {re.search('QX-[0-9]+', result)[0]}." if result else "You are welcome."]


@each_api
@each_way
@streamed_or_not
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_removed_value_comes_back_and_the_rounds_stay_in_later_requests(rig, api, way, streams, is_async):
    model, messages, tools = rig.model(looks_it_up), history(api), [tool(api, "bash")]
    seen = Seen(api, rig.client(api, way, is_async), messages, streams, tools=tools)

    assert seen.text.replace("\n", "") == "Let me look." * (api != "responses") + f"It is {CODE}." and seen.calls == []
    assert not re.search("search_history|recall", seen.reply.model_dump_json(warnings=False) + str(seen.events))
    assert seen.usage == (len(model.requests[2].data) // 4, 30)
    if api == "responses" and streams:
        assert [event.sequence_number for event in seen.events] == list(range(len(seen.events)))
    else:
        assert api == "responses" or re.search("'(stop|end_turn)'", repr(seen.reply))

    thanks = APIS[api].user("Thanks.")
    Seen(api, rig.client(api, way, is_async), [*messages, *seen.messages, thanks], streams, tools=tools)
    assert model.requests[3].messages == [*model.requests[2].messages, *model.made[2], thanks]
    for request, made, following in zip(model.requests, model.made, model.requests[1:], strict=False):
        assert following.messages[: len(request.messages) + len(made)] == request.messages + made
        assert names_in(following.body["tools"]) == names_in(request.body["tools"]) == ["recall", LOOK.name, "bash"]


@each_api
@streamed_or_not
def test_a_call_beside_the_clients_own_gets_its_result_in_the_order_of_the_calls(rig, api, streams):
    calls = [Call("bash", {"command": "ls"}), LOOK, Call("search", {})]
    model, messages = rig.model(in_turn(calls, ["Done."])), history(api)
    seen = Seen(api, rig.client(api), messages, streams)
    assert [(name, arguments) for _, name, arguments in seen.calls] == [calls[0][:2], calls[2][:2]]

    Seen(api, rig.client(api), [*messages, *seen.answered("Theirs.")], streams)
    first, second = model.requests
    added = second.messages[len(first.messages) :]
    assert added[: len(model.made[0])] == model.made[0]
    assert [CODE in text or text for text in results_in(added).values()] == ["Theirs.", True, "Theirs."]


@each_api
@each_way
def test_a_reply_with_no_hidden_call_is_passed_on_byte_for_byte_as_it_comes(rig, api, way):
    sent, has_started = [], threading.Event()

    def slowly(request):
        whole = model(request).body.replace(json.dumps(request.body["tools"]).encode(), b"[]")
        sent.append(whole)
        first, rest = whole.split(b"Hel", 1)
        yield first + b"Hel" + rest[: rest.index(b"\n\n") + 2]
        assert has_started.wait(20)
        yield rest[rest.index(b"\n\n") + 2 :]

    model = Model(lambda request: ["Hello."])
    rig.upstream.script = lambda request: Raw(slowly(request), headers=SSE)
    request, got = request_for(api, [APIS[api].user("Hi.")], stream=True), b""
    with methods_of(api, rig.client(api, way)).with_streaming_response.create(**request) as response:
        for chunk in response.iter_bytes():
            got += chunk
            if b"Hel" in got:
                has_started.set()
    assert got == sent[0]
    assert compactor().export(scope="ann")["conversations"] == []


@each_api
@streamed_or_not
def test_a_model_that_never_stops_looking_is_stopped(rig, api, streams):
    model = rig.model(lambda request: ["Hm.", Call("recall", {"ref": "0" * 12})])
    seen = Seen(api, rig.client(api), [APIS[api].user("Hi.")], streams)
    assert len(model.requests) == 10 and seen.calls == [] and not re.search("'tool_(use|calls)'", repr(seen.reply))
    assert "no more look-ups" in last_result(model.requests[-1])
    assert model.requests[-1].body["tool_choice"] in ("none", {"type": "none"})


@each_api
def test_a_client_that_requires_a_call_gets_one_of_its_own(rig, api):
    choice = {"type": "any"} if api == "messages" else "required"
    model = rig.model(lambda request: [Call(names_in(request.body["tools"])[0], {"ref": "0" * 12})])
    seen = Seen(api, rig.client(api), [APIS[api].user("Hi.")], tools=[tool(api, "bash")], tool_choice=choice)
    assert [name for _, name, _ in seen.calls] == ["bash"]
    assert all(request.body["tool_choice"] == choice for request in model.requests)


@each_api
def test_a_clients_tool_of_the_same_name_stays_its_own(rig, api):
    ours = Call("ctxfold_search_history", LOOK.arguments)
    model = rig.model(in_turn([ours], [Call("recall", {"product": "kettle"})]))
    seen = Seen(api, rig.client(api), history(api), True, tools=[tool(api, "recall")])
    assert [call[1:] for call in seen.calls] == [("recall", {"product": "kettle"})]
    assert names_in(model.requests[0].body["tools"]) == ["ctxfold_recall", ours.name, "recall"]
    assert "ctxfold_recall" in text_of(model.requests[0].messages) and CODE in last_result(model.requests[1])


class Gate(pydantic.BaseModel):
    code: str


@each_api
@streamed_or_not
def test_structured_output_is_one_json_text(rig, api, streams):
    rig.model(in_turn(["Let me look.", LOOK], [json.dumps({"code": CODE})]))
    key = {"chat": "response_format", "responses": "text_format", "messages": "output_format"}[api]
    if streams:
        text = Seen(api, rig.client(api), history(api), True, **{key: Gate}).text
    else:
        reply = methods_of(api, rig.client(api)).parse(**request_for(api, history(api), **{key: Gate}))
        parsed = reply.choices[0].message.parsed if api == "chat" else getattr(reply, "output_parsed", None)
        text = (parsed or reply.parsed_output).model_dump_json()
    assert json.loads(text) == {"code": CODE}


@each_api
def test_a_call_of_the_clients_streams_at_once_under_structured_output(rig, api):
    has_started = threading.Event()

    def slowly(request):
        whole = model(request).body
        middle = whole.index(b"\n\n", whole.index(b"ls -")) + 2
        yield whole[:middle]
        assert has_started.wait(5)
        yield whole[middle:]

    model = Model(lambda request: [Call("bash", {"command": "ls -l" + " /a/folder" * 5})])
    rig.upstream.script = lambda request: Raw(slowly(request), headers=SSE)
    kind = {"type": "json_schema", "schema": {"type": "object"}}
    fields = {"response_format": kind} if api == "chat" else {"text": {"format": kind}}
    fields = {"output_config": {"format": kind}} if api == "messages" else fields
    request = request_for(api, [APIS[api].user("Hi.")], stream=True, extra_body=fields)
    for event in methods_of(api, rig.client(api)).create(**request):
        if "ls -" in repr(event):
            has_started.set()
    assert has_started.is_set()


@each_api
@each_way
@streamed_or_not
def test_a_refusal_in_the_middle_is_the_providers_own_error(rig, api, way, streams):
    refusal = Failure(429, {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}})
    rig.model(in_turn(["Let me look.", LOOK], refusal))
    sdk = anthropic if api == "messages" else openai
    with pytest.raises(sdk.APIError if streams and way == "proxy" else sdk.RateLimitError, match="Slow down"):
        Seen(api, rig.client(api, way), history(api), streams)


@each_api
@each_way
def test_a_later_stream_that_stops_short_is_an_error(rig, api, way):
    rig.model(in_turn(["Let me look.", LOOK], Raw(b": hello\n\n", headers=SSE)))
    with pytest.raises((anthropic.APIError, openai.APIError), match="did not end as it should"):
        Seen(api, rig.client(api, way), history(api), True)


@each_way
@streamed_or_not
def test_a_client_that_goes_on_by_the_replys_id_goes_on_from_the_last_round(rig, way, streams):
    model = rig.model(in_turn([LOOK], [LOOK, Call("bash", {})], ["Done."]))
    seen = Seen("responses", rig.client("responses", way), history("responses"), streams)
    theirs = seen.answered()[-1]
    Seen("responses", rig.client("responses", way), [theirs], streams, previous_response_id=seen.reply.id)
    last = model.requests[-1].body
    assert last["previous_response_id"] == "resp_" + model.made[1][0]["encrypted_content"].split()[1]
    assert CODE in last["input"][0]["output"] and last["input"][1:] == [theirs]


def test_calls_that_a_server_streams_whole_and_all_under_one_index_are_told_apart(rig):
    def chunk(id, name, reason=None):
        call = {"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": '{"query":"gate"}'}}
        choice = {"index": 0, "delta": {"role": "assistant", "tool_calls": [call]}, "finish_reason": reason}
        return {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]}

    rig.model(in_turn(Raw(events(chunk("a", LOOK.name), chunk("b", "bash", "tool_calls")), headers=SSE)))
    assert Seen("chat", rig.client("chat"), history("chat"), True).calls == [("b", "bash", {"query": "gate"})]


@each_way
def test_usage_that_a_gateway_sends_beside_an_empty_choice_reaches_the_client(rig, way):
    def reply(delta, reason, read):
        frame = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m"}
        usage = {"prompt_tokens": read, "completion_tokens": 10, "total_tokens": read + 10}
        said = {**frame, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
        last = {**frame, "choices": [{"index": 0, "delta": {"content": ""}, "finish_reason": None}], "usage": usage}
        return Raw(events(said, last), headers=SSE)

    function = {"name": LOOK.name, "arguments": json.dumps(LOOK.arguments)}
    calling = {"role": "assistant", "tool_calls": [{"index": 0, "id": "a", "type": "function", "function": function}]}
    rig.model(in_turn(reply(calling, "tool_calls", 1500), reply({"content": "Found."}, "stop", 1700)))
    request = request_for("chat", history("chat"), stream=True)
    chunks = list(rig.client("chat", way).chat.completions.create(**request))
    usages = [chunk.usage.model_dump(exclude_none=True) for chunk in chunks if chunk.usage]
    assert usages == [{"prompt_tokens": 1700, "completion_tokens": 20, "total_tokens": 1720}]
    assert [one.finish_reason for chunk in chunks for one in chunk.choices if one.finish_reason] == ["stop"]


def test_a_server_that_numbers_no_item_has_its_hidden_call_hidden_too(rig):
    def reply(item, *between):
        ends = [{"type": f"response.output_item.{kind}", "item": item} for kind in ("added", "done")]
        last = {"type": "response.completed", "response": {"id": item["type"], "output": [item]}}
        return Raw(
            events({"type": "response.created", "response": {"id": "r"}}, ends[0], *between, ends[1], last), headers=SSE
        )

    call = {"type": "function_call", "call_id": "c", "name": LOOK.name, "arguments": json.dumps(LOOK.arguments)}
    piece = {"type": "response.function_call_arguments.delta", "item_id": "c", "delta": call["arguments"]}
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Found."}]}
    model = rig.model(in_turn(reply(call, piece), reply(message)))
    seen = list(rig.client("responses").responses.create(**request_for("responses", history("responses"), stream=True)))
    assert [event.type.rpartition(".")[2] for event in seen] == ["created", "added", "done", "completed"]
    assert seen[-1].response.output_text == "Found." and CODE in last_result(model.requests[1])


def test_a_response_that_fails_after_a_hidden_call_does_not_list_it(rig):
    def fails(request):
        return Raw(model(request).body.replace(b"response.completed", b"response.failed"), headers=SSE)

    model, rig.upstream.script = Model(lambda request: ["Hm.", LOOK]), fails
    request = request_for("responses", [APIS["responses"].user("Hi.")], stream=True)
    failure = next(one for one in rig.client("responses").responses.create(**request) if one.type == "response.failed")
    assert [item.type for item in failure.response.output] == ["reasoning", "message"]


def test_the_newest_cache_marker_follows_the_rounds_and_is_not_stored(rig):
    marker = {"cache_control": {"type": "ephemeral"}}
    hello = {"role": "user", "content": [{"type": "text", "text": "Hi.", **marker}]}
    model = rig.model(in_turn([LOOK], ["Done."], ["Bye."]))
    seen = Seen("messages", rig.client("messages"), [hello])
    Seen("messages", rig.client("messages"), [APIS["messages"].user("Hi."), *seen.messages, hello])
    for request in model.requests:
        assert request.data.count(b"cache_control") == 1 and "cache_control" in request.messages[-1]["content"][-1]
    assert [len(request.messages) for request in model.requests] == [1, 3, 5]


@pytest.mark.parametrize("raw", ["with_raw_response", "with_streaming_response"])
@each_api
def test_a_raw_reply_has_the_spliced_body(rig, api, raw):
    rig.model(in_turn([LOOK], ["Done."]))
    reply = getattr(methods_of(api, rig.client(api)), raw).create(**request_for(api, [APIS[api].user("Hi.")]))
    with nullcontext(reply) if raw == "with_raw_response" else reply as response:
        text = response.parse().model_dump_json(warnings=False)
    assert "Done." in text and LOOK.name not in text


def test_a_store_that_fails_during_a_reply_is_told_to_the_model_and_the_reply_arrives(rig, caplog):
    def answer(request):
        if len(model.requests) > 1:
            return ["Sorry."]
        store.path = "no such folder/kept.db"
        return [LOOK]

    model, store = rig.model(answer), SqliteStore("kept.db")
    client = wrap(rig.client("chat"), Compactor(budget=BUDGET, store=store), tools=True)
    assert Seen("chat", client, history("chat"), True).text == "Sorry."
    assert "cannot be read just now" in last_result(model.requests[1]) and "were not stored" in caplog.text


class FailingProxy(Proxy):
    """Its store fails while there is a file named `down`."""

    program = (
        "-c",
        "import sys, os, ctxfold, ctxfold._cli, ctxfold._service as s\n"
        "def unless_down(method):\n"
        "    def call(*arguments):\n"
        "        if os.path.exists('down'): raise ctxfold.StoreError('down')\n"
        "        return method(*arguments)\n"
        "    return call\n"
        "for name in ('attempts', 'hidden_rounds'): setattr(s.Service, name, unless_down(getattr(s.Service, name)))\n"
        "ctxfold._cli.main(sys.argv[1:])",
    )


@each_way
def test_rounds_in_an_outage_go_on_from_the_latest_view(rig, way, monkeypatch):
    def answer(request):
        Path("down").touch()
        return [LOOK] if len(model.requests) < 3 else ["Done."]

    def attempts(*arguments, real=Service.attempts):
        if Path("down").exists():
            raise StoreError("down")
        return real(*arguments)

    monkeypatch.setattr(Service, "attempts", attempts)
    with FailingProxy(rig.upstream.url, "--tools", "--budget", BUDGET) if way == "proxy" else nullcontext() as proxy:
        rig.proxy = proxy
        for api in APIS:
            model = rig.model(answer)
            assert Seen(api, rig.client(api, way), history(api), True, tools=many_tools(api)).text == "Done."
            for request, made, following in zip(model.requests, model.made, model.requests[1:], strict=False):
                assert following.messages[:-1] == request.messages + made
                assert following.body["tools"] == request.body["tools"]
            Path("down").unlink()

        model = rig.model(lambda request: answer(request) if len(model.requests) == 1 else refusal)
        refusal = Failure(429, {"error": {"message": "Slow down."}})
        with pytest.raises(openai.APIError, match="Slow down"):
            Seen("chat", rig.client("chat", way), history("chat"), True)


@pytest.mark.parametrize("broken", ["run_tool", "keeper_of_rounds"])
def test_a_fault_of_ctxfolds_between_rounds_does_not_cost_the_reply(rig, monkeypatch, caplog, broken):
    def fail(*arguments):
        raise ZeroDivisionError

    monkeypatch.setattr(Service, broken, fail if broken == "run_tool" else lambda *arguments: fail)
    rig.model(in_turn([LOOK], ["Done."]))
    assert Seen("chat", rig.client("chat"), history("chat")).text == "Done." and "ZeroDivisionError" in caplog.text


def needing_what_reasoning_led_to(model):
    def script(request):
        for item, after in pairwise(request.messages):
            if item.get("type") == "reasoning" and after.get("needs") != item["id"]:
                refused.append(item["id"])
                words = f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
                return Failure(400, {"error": {"message": words, "type": "invalid_request_error", "param": "input"}})
        return model(request)

    refused = []
    return script, refused


def test_reasoning_whose_hidden_call_was_forgotten_is_left_out_once_it_is_refused(rig):
    model, messages = rig.model(in_turn([LOOK], [LOOK], ["Done."], ["Bye."], ["Bye."])), [APIS["responses"].user("Hi.")]
    rig.upstream.script, refused = needing_what_reasoning_led_to(model)
    messages += Seen("responses", rig.client("responses"), messages, True).messages
    assert compactor().forget(scope="ann") == 1
    for _ in range(2):
        messages.append(APIS["responses"].user("Thanks."))
        messages += Seen("responses", rig.client("responses"), messages, True).messages
    assert len(refused) == 1 and model.requests[-1].messages[3:] == messages[3:-2]
    assert compactor().restore(model.requests[-1].body, scope="ann")["input"] == messages[:-2]


@pytest.mark.parametrize("way", ["sync", "async", "proxy"])
def test_thinking_that_an_outage_parts_from_its_rounds_is_left_out_once_it_is_refused(rig, way, monkeypatch):
    def needing_its_prefix(request):
        if "tools" not in request.body and b'"thinking"' in request.data:
            return Failure(400, {"error": {"message": "messages.1.content.0: Invalid `signature` in `thinking` block"}})
        return model(request)

    def hidden_rounds(*arguments, real=Service.hidden_rounds):
        if Path("down").exists():
            raise StoreError("down")
        return real(*arguments)

    def ask():
        return Seen(api, rig.client(api, way, is_async=way == "async"), messages, True)

    monkeypatch.setattr(Service, "hidden_rounds", hidden_rounds)
    with FailingProxy(rig.upstream.url, "--tools", "--budget", BUDGET) if way == "proxy" else nullcontext() as proxy:
        rig.proxy = proxy
        for api in ("responses", "messages"):
            model, messages = rig.model(in_turn([LOOK], ["Done."], ["Bye."])), [APIS[api].user("Hi.")]
            rig.upstream.script = needing_what_reasoning_led_to(model)[0] if api == "responses" else needing_its_prefix
            messages += [*ask().messages, APIS[api].user("Thanks.")]
            Path("down").touch()
            assert ask().text == "Bye." and "Done." in text_of(model.requests[-1].messages)
            rig.upstream.script = in_turn(Failure(429, {"error": {"message": "Slow down."}}))
            with pytest.raises((anthropic.RateLimitError, openai.RateLimitError), match="Slow down"):
                ask()
            Path("down").unlink()


@each_api
def test_a_released_request_holds_no_message_and_comes_back_the_same(api):
    def parsed():
        return api_request_of(routes_of("POST", f"/v1/{api.replace('chat', 'chat/completions')}"), json.loads(body))

    def holds_a_message(*values):
        seen, waiting = set(), list(values)
        while waiting:
            if id(value := waiting.pop()) not in seen and not callable(value):
                seen.add(id(value))
                waiting += gc.get_referents(value)
                if isinstance(value, str) and CODE in value:
                    return True
        return False

    body = json.dumps(request_for(api, history(api)))
    asked, rounds = with_tools(service_of(compactor()), Owner("ann"), parsed())
    assert holds_a_message(rounds)
    rounds.release(parsed)
    assert not holds_a_message(rounds)
    assert rounds.api_request.outer == asked.outer


@pytest.mark.parametrize(
    ("scope", "prompt", "gets_them"),
    [("", "This is Ann.", True), ("", "This is Bob.", False), ("ann", "This is Ann. It is noon.", True)],
)
@each_api
def test_in_a_shared_scope_the_same_words_under_another_prompt_get_no_rounds(rig, api, scope, prompt, gets_them):
    def ask(prompt, messages):
        if api == "chat":
            return Seen(api, client, [{"role": "system", "content": prompt}, *messages])
        return Seen(api, client, messages, **{"system" if api == "messages" else "instructions": prompt})

    model = rig.model(in_turn([Call(LOOK.name, {"query": "Ann's card"})], ["Hello."], ["Bye."]))
    client, hello = wrap(rig.client(api), compactor(), scope=scope, tools=True), APIS[api].user("Hi.")
    ask("This is Ann.", [hello])
    ask(prompt, [hello, *APIS[api].reply("Hello."), APIS[api].user("Thanks.")])
    assert ("Ann's card" in text_of(model.requests[-1].messages)) == gets_them


def test_another_history_with_the_same_reply_does_not_get_the_rounds(rig):
    model = rig.model(in_turn([LOOK], ["Done."], ["Fine."]))
    messages = history("chat")
    seen = Seen("chat", rig.client("chat"), messages)
    messages[2] = {**messages[2], "content": "Another customer's log."}
    Seen("chat", rig.client("chat"), [*messages, *seen.messages, APIS["chat"].user("Thanks.")])
    assert CODE not in text_of(model.requests[-1].messages)


@each_api
def test_export_restore_and_forget_cover_the_rounds(rig, api):
    model, messages = rig.model(looks_it_up), history(api)
    seen = Seen(api, rig.client(api), messages)
    [stored] = compactor().export(scope="ann")["conversations"]
    assert "gate 31" in json.dumps([record for key, record in stored["records"].items() if key[0] == "x"])

    last = model.requests[-1]
    hidden = last.messages[len(model.requests[0].messages) :]
    assert compactor().restore(last.body, scope="ann")[APIS[api].key] == messages + hidden

    assert compactor().forget(scope="ann") == 1
    assert not any(b"gate 31" in path.read_bytes() for path in Path("store").rglob("*") if path.is_file())
    rig.model(in_turn(["You are welcome."]))
    assert Seen(api, rig.client(api), [*messages, *seen.messages, APIS[api].user("Thanks.")]).text


def test_a_conversation_that_is_forgotten_during_the_last_round_stays_forgotten(rig):
    def answer(request):
        if len(model.requests) == 1:
            return [LOOK]
        shared.forget(scope="ann")
        return ["Done."]

    model, shared = rig.model(answer), compactor()
    client = wrap(client_for("chat", rig.upstream.url), shared, scope="ann", tools=True)
    assert Seen("chat", client, history("chat")).text == "Done."
    assert shared.export(scope="ann")["conversations"] == []


@each_api
def test_stored_rounds_of_format_1_are_put_back(rig, api):
    shutil.copytree(FIXTURES / "rounds-1", "store")
    case, model = json.loads(Path("store/cases.json").read_text())[api], rig.model(in_turn(["Done."]))
    Seen(api, rig.client(api), case["client"])
    assert model.requests[0].messages == case["model"] != case["client"]


class PingingProxy(Proxy):
    program = (
        "-c",
        "import sys, ctxfold._cli, ctxfold._proxy.spliced as s; s._PING_EVERY = 0.01; ctxfold._cli.main(sys.argv[1:])",
    )


def test_the_proxy_pings_between_rounds_and_counts_every_round(rig, ok):
    def answer(request):
        assert len(model.requests) == 1 or was_pinged.wait(20)
        return looks_it_up(request)

    model, was_pinged = rig.model(answer), threading.Event()
    with PingingProxy(rig.upstream.url, "--tools", "--budget", BUDGET) as proxy:
        request = request_for("chat", history("chat"), stream=True)
        with closing(proxy.open("POST", "/v1/chat/completions", request)) as connection:
            for line in connection.getresponse():
                if line == b": ping\n":
                    was_pinged.set()
        assert [(one["outcome"], one["hidden_rounds"]) for one in proxy.entries(1)] == [("compacted", 2)]
        assert b"ctxfold_hidden_rounds_total 2.0" in proxy.request("GET", "/metrics").data
    assert json.loads(ok("status", "--json", "--store", "store")[0])["total"]["requests"] == 3


def test_the_tools_are_off_unless_asked_for_and_where_one_reply_cannot_be_made(rig, run):
    model, hello = rig.model(lambda request: ["Hello."]), [APIS["chat"].user("Hi.")]
    Seen("chat", wrap(rig.client("chat"), compactor()), hello)
    Seen("chat", rig.client("chat"), hello, n=2)
    assert ["tools" in request.body for request in model.requests] == [False, False]
    with pytest.raises(InvalidInput, match="tools: expected True or False"):
        wrap(rig.client("chat"), compactor(), tools=["recall"])
    assert "cannot go with --shadow" in run("serve", "--upstream", rig.upstream.url, "--tools", "--shadow")[2]


# Tool definitions on demand.

NATIVE = {"responses": "gpt-5.4", "messages": "claude-sonnet-4-5"}
THINGS = ["order", "parcel", "invoice", "voucher", "address", "warranty", "account", "review", "basket", "ticket"]
FIND = Call("find_tools", {"query": "cancel a warranty"})
each_model = pytest.mark.parametrize(("api", "name"), [*((api, "m") for api in APIS), *NATIVE.items()])


def many_tools(api):
    schema = {"type": "object", "properties": {"id": {"type": "string", "description": "As the customer gave it."}}}
    verbs = ("get", "list", "create", "update", "archive", "cancel")
    return [tool(api, f"{verb}_{thing}", f"{verb.title()} one {thing}.", schema) for thing in THINGS for verb in verbs]


def roomy(rig, api):
    return wrap(client_for(api, rig.upstream.url), Compactor(budget=6000, store="store"), tools=True)


def cancels(request):
    direct, described = shown_in(request)
    if "cancel_warranty" in direct:
        return [Call("cancel_warranty", {"id": "W-1"})]
    return [Call("call_tool", {"name": "cancel_warranty", "arguments": {"id": "W-1"}})] if described else [FIND]


@each_model
@streamed_or_not
def test_a_tool_that_was_not_declared_is_found_and_the_client_sees_its_own_call(rig, api, name, streams):
    model, messages, tools = rig.model(cancels), [APIS[api].user("Where is my parcel?")], many_tools(api)
    seen = Seen(api, roomy(rig, api), messages, streams, tools=tools, model=name)
    assert [call[1:] for call in seen.calls] == [("cancel_warranty", {"id": "W-1"})]
    assert not re.search("find_tools|call_tool", seen.reply.model_dump_json(warnings=False) + str(seen.events))

    first, second = model.requests
    assert "get_parcel" in shown_in(first)[0] and "cancel_warranty" not in shown_in(first)[0]
    assert "cancel_warranty" in json.dumps(first.body["tools"][2]) and count_tokens(first.body) < 1550
    assert ("call_tool" in json.dumps(model.made[1])) == (name == "m")

    Seen(api, roomy(rig, api), [*messages, *seen.answered()], streams, tools=tools, model=name)
    assert model.requests[2].messages == [*second.messages, *model.made[1], seen.answered()[-1]]
    assert first.body["tools"] == second.body["tools"] == model.requests[2].body["tools"]


@pytest.mark.parametrize(("api", "name"), NATIVE.items())
def test_tools_that_the_provider_loads_keep_to_the_same_quarter(rig, api, name):
    model = rig.model(in_turn([Call("find_tools", {"query": thing}) for thing in THINGS[:4]], ["Done."]))
    Seen(api, roomy(rig, api), [APIS[api].user("Hi.")], tools=many_tools(api), model=name)
    (declared, _), (direct, described) = map(shown_in, model.requests)
    assert direct > declared and direct | described >= set(names_in(many_tools(api)[:24]))
    shown = {one["name"]: one for one in model.requests[0].body["tools"] + many_tools(api) if one["name"] in direct}
    assert count_tokens({**model.requests[0].body, "tools": list(shown.values())}) < 1550


@each_api
def test_the_proxy_gives_tools_on_demand(rig, api):
    model = rig.model(cancels)
    seen = Seen(api, rig.client(api, "proxy"), [APIS[api].user("Where is my parcel?")], True, tools=many_tools(api))
    assert [call[1] for call in seen.calls] == ["cancel_warranty"] and len(model.requests) == 2


@each_model
def test_the_declared_tools_change_only_at_a_compaction_and_those_in_use_stay(rig, api, name):
    reports, tools = [], many_tools(api)
    client = wrap(roomy(rig, api), Compactor(budget=6000), tools=True, on_report=reports.append)
    model, messages = rig.model(cancels), [APIS[api].user("Where is my parcel?")]
    messages += Seen(api, client, messages, tools=tools, model=name).answered("Cancelled.")
    model.answer = lambda request: [lines(60, f"note{len(model.requests)}")]
    while not reports[-2].messages_folded:
        messages += Seen(api, client, messages, tools=tools, model=name).messages
        messages.append(APIS[api].user("And my basket?"))

    declared = [request.body["tools"] for request in model.requests]
    assert [now != before for before, now in pairwise(declared)] == [False] * (len(declared) - 3) + [True, False]
    assert reports[-2].compacted and all(report.tokens_after <= 6000 for report in reports)
    assert {"cancel_warranty", "get_basket"} <= shown_in(model.requests[-1])[0]
    assert name != "m" or all(len(request.data) // 4 <= 6000 for request in model.requests)  # The model's own count.


def test_a_wrong_name_is_told_to_the_model_and_a_name_from_the_index_gives_that_tool(rig):
    wrong = Call("call_tool", {"name": "void_warranty", "arguments": {}})
    model = rig.model(in_turn([wrong], [Call("find_tools", {"query": "archive_ticket"})], ["Sorry."]))
    assert Seen("chat", roomy(rig, "chat"), [APIS["chat"].user("Hi.")], True, tools=many_tools("chat")).calls == []
    assert "no tool named 'void_warranty'" in last_result(model.requests[1])
    assert shown_in(model.requests[2])[1] == {"archive_ticket"}


def test_a_forced_tool_is_declared_and_a_cache_marker_stays_on_the_last_tool(rig):
    model, tools = rig.model(lambda request: ["Done."]), many_tools("messages")
    tools[-1]["cache_control"] = {"type": "ephemeral"}
    choice = {"type": "tool", "name": "list_review"}
    hello = [APIS["messages"].user("Hi.")]
    Seen("messages", roomy(rig, "messages"), hello, tools=tools, tool_choice=choice, model=NATIVE["messages"])
    sent = model.requests[0].body["tools"]
    assert [one["name"] for one in sent if "cache_control" in one] == ["list_review"] == names_in(sent[-1:])


def test_a_loaded_tool_that_the_client_has_dropped_is_still_defined(rig):
    model, messages, tools = rig.model(cancels), [APIS["messages"].user("Hi.")], many_tools("messages")
    seen = Seen("messages", roomy(rig, "messages"), messages, tools=tools, model=NATIVE["messages"])
    Seen("messages", roomy(rig, "messages"), messages + seen.answered(), tools=tools[:3], model=NATIVE["messages"])
    assert shown_in(model.requests[-1])[0] <= set(names_in(model.requests[-1].body["tools"]))


def test_few_tools_and_tools_that_are_deferred_already_are_left_alone(rig):
    model, tools = rig.model(lambda request: ["Done."]), many_tools("messages")
    deferring = [tools[0], *({**one, "defer_loading": True} for one in tools[1:])]
    for given in (tools[:10], deferring):
        Seen("messages", roomy(rig, "messages"), [APIS["messages"].user("Hi.")], tools=given)
        assert model.requests[-1].body["tools"][2:] == given


def test_a_call_through_call_tool_is_remembered_as_that_tools():
    script = Script().user("Refund my order.")
    script.call("call_tool", {"name": "send_refund", "arguments": {"order": "A-17"}}, "Refunded.").work(12)
    assert (
        "- send_refund order=A-17 → Refunded."
        in Compactor(budget=BUDGET).compact(script.messages).messages[0]["content"]
    )
