"""Real clients of both SDKs, wrapped or under `call`, against a scripted model on loopback."""

import asyncio
import base64
import copy
import gzip
import json
import threading
from contextlib import AsyncExitStack
from inspect import isawaitable

import anthropic
import openai
import pytest
from support.dialects import ANTHROPIC, CHAT, RESPONSES, text_of
from support.histories import lines
from support.provider import Provider, too_long
from support.upstream import Call, Failure, Raw, Reply, Upstream, events, frame

from ctxfold import CannotFit, Compactor, InvalidInput
from ctxfold.integrations.sdk import wrap

pytestmark = [pytest.mark.xdist_group("sdks"), pytest.mark.usefixtures("fresh_home")]
WINDOW, RULE = 3000, "Never restart the workers."
SSE = [("content-type", "text/event-stream")]
APIS = {
    "chat": (CHAT, lambda client: client.chat.completions),
    "responses": (RESPONSES, lambda client: client.responses),
    "messages": (ANTHROPIC, lambda client: client.messages),
    "beta": (ANTHROPIC, lambda client: client.beta.messages),
}
WAYS = ["create", "stream=True", "stream", "parse", "raw", "raw stream", "streaming response"]
both = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
each_api = pytest.mark.parametrize("api", ["chat", "responses", "messages"])


@pytest.fixture
def fresh_home(bare_environment, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def server():
    with Upstream(None) as upstream:
        yield upstream


@pytest.fixture
def upstream(server):
    server.script, server.other, server.requests, server.others = (lambda request: Reply("Done.")), None, [], []
    return server


def client_for(api, url, is_async=False):
    # Loading certificates is most of the time that it takes to make a client, and loopback needs none.
    sdk = openai if api in ("chat", "responses") else anthropic
    http = (sdk.DefaultAsyncHttpxClient if is_async else sdk.DefaultHttpxClient)(verify=False)
    kind = getattr(sdk, "Async" * is_async + ("OpenAI" if sdk is openai else "Anthropic"))
    return kind(base_url=url + "/v1" * (sdk is openai), api_key="dummy", max_retries=0, http_client=http)


def request_for(api, turns=12):
    messages = [{"role": "user", "content": RULE}]
    for turn in range(turns):
        messages += [{"role": "assistant", "content": lines(30, f"job{turn}")}, {"role": "user", "content": "Go on."}]
    if api == "responses":
        return {"model": "m", "input": messages, "max_output_tokens": 200}
    return {"model": "m", "messages": messages, "max_tokens": 200}


def sender(api, client, way):
    methods = APIS[api][1](client)
    return {
        "create": lambda request: methods.create(**request),
        "stream=True": lambda request: methods.create(**request, stream=True),
        "stream": lambda request: methods.stream(**request),
        "parse": lambda request: methods.parse(**request),
        "raw": lambda request: methods.with_raw_response.create(**request),
        "raw stream": lambda request: methods.with_raw_response.create(**request, stream=True),
        "streaming response": lambda request: methods.with_streaming_response.create(**request, stream=True),
    }[way]


async def awaited(value):
    return await value if isawaitable(value) else value


async def read(reply, way):
    """All that a caller gets out of a reply, sync or async, as text."""
    async with AsyncExitStack() as stack:
        reply = await awaited(reply)
        if way in ("stream", "streaming response"):
            is_async = hasattr(reply, "__aenter__") and not hasattr(reply, "__enter__")
            reply = await stack.enter_async_context(reply) if is_async else stack.enter_context(reply)
        if way.startswith("raw"):
            reply = await awaited(reply.parse())
        if way == "streaming response":
            reply = reply.iter_lines()
        if "stream" not in way:
            return repr(reply)
        return repr([item async for item in reply] if hasattr(reply, "__aiter__") else list(reply))


def ask(api, url, compactor, *requests, way="create", is_async=False, through="wrap"):
    """Send each request in turn, and return what was read of the last reply."""

    async def run():
        client = client_for(api, url, is_async)
        try:
            for request in requests:
                if through == "wrap":
                    reply = sender(api, wrap(client, compactor), way)(request)
                else:
                    reply = (compactor.acall if is_async else compactor.call)(sender(api, client, way), request)
                text = await read(reply, way)
            return text
        finally:
            await awaited(client.close())

    return asyncio.run(run())


def refusal_in_a_stream(api):
    error = too_long(APIS[api][0].name, 9000, WINDOW).body
    if api == "messages":
        return b'event: ping\ndata: {"type": "ping"}\n\nevent: error\n' + events(error)
    if api == "responses":
        created = {"type": "response.created", "response": {"output": [], "error": None}}
        return events(created, {"type": "response.failed", "response": error})
    return b": waiting\n\n" + events(error)


@both
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("api", "through"), [*((api, "wrap") for api in APIS), ("chat", "call"), ("messages", "call")])
def test_an_overflow_is_retried_and_the_reply_is_whole(upstream, o200k, api, through, way, is_async):
    upstream.script = provider = Provider(o200k, WINDOW)
    request = request_for(api)
    given = copy.deepcopy(request)
    said = ask(api, upstream.url, Compactor(budget=50_000), request, way=way, is_async=is_async, through=through)
    assert "Done." in said and request == given
    assert len(provider.refused) == len(provider.taken) == 1
    assert RULE in text_of(provider.taken[0].messages)


@both
@each_api
@pytest.mark.parametrize("through", ["wrap", "call"])
@pytest.mark.parametrize("way", ["create", "raw", "stream=True", "stream", "streaming response"])
def test_usage_is_fed_back(upstream, api, through, way, is_async):
    compactor, request = Compactor(budget=50_000), request_for(api, turns=2)
    counted = int(1.3 * compactor.prepare(request).report.tokens_after)
    upstream.script = lambda request: Reply("Done.", input_tokens=counted)
    ask(api, upstream.url, compactor, request, way=way, is_async=is_async, through=through)
    assert compactor.prepare(request).report.tokens_after == pytest.approx(counted, abs=2)


@both
@each_api
@pytest.mark.parametrize("through", ["wrap", "call"])
def test_a_refusal_that_opens_a_stream_is_never_shown(upstream, api, through, is_async):
    data = refusal_in_a_stream(api)
    in_pieces = [data[at : at + 7] for at in range(0, len(data), 7)]
    upstream.script = lambda request: Reply("Done.") if request.number else Raw(in_pieces, headers=SSE)
    compactor = Compactor(budget=50_000)
    said = ask(api, upstream.url, compactor, request_for(api), way="stream", is_async=is_async, through=through)
    assert "Done." in said and str(WINDOW) not in said
    first, second = upstream.requests
    assert len(second.data) < len(first.data) / 2


@pytest.mark.parametrize("way", ["create", "raw"])
def test_a_refusal_with_status_200_is_retried(upstream, way):
    refusal = Failure(200, too_long("openai-chat", 9000, WINDOW).body)
    upstream.script = lambda request: Reply("Done.") if request.number else refusal
    assert "Done." in ask("chat", upstream.url, Compactor(budget=50_000), request_for("chat"), way=way)


@both
@pytest.mark.parametrize("through", ["wrap", "call"])
def test_after_an_overflow_in_mid_stream_the_callers_own_retry_is_smaller(upstream, through, is_async):
    broken = Raw([events({"choices": [{"delta": {"content": "Do"}}]}), refusal_in_a_stream("chat")], headers=SSE)
    upstream.script = lambda request: Reply("Done.") if request.number else broken
    compactor, how = Compactor(budget=50_000), {"way": "stream=True", "is_async": is_async, "through": through}
    with pytest.raises(openai.APIError, match="maximum context length"):
        ask("chat", upstream.url, compactor, request_for("chat"), **how)
    assert len(upstream.requests) == 1
    assert "Done." in ask("chat", upstream.url, compactor, request_for("chat"), **how)
    assert len(upstream.requests[1].data) < len(upstream.requests[0].data) / 2


@both
@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Failure(429, {"error": {"message": "Rate limit reached"}}), openai.RateLimitError),
        (Raw([events({"error": {"message": "Overloaded"}})], headers=SSE), openai.APIError),
        (Raw(b": wait\n\n", headers=[*SSE, ("content-encoding", "gzip")]), openai.APIConnectionError),
    ],
    ids=["status", "event", "damaged"],
)
def test_other_errors_are_the_sdks_own_and_are_not_retried(upstream, reply, error, is_async):
    upstream.script = lambda request: reply
    with pytest.raises(error) as raised:
        ask("chat", upstream.url, Compactor(budget=2000), request_for("chat"), way="stream=True", is_async=is_async)
    assert type(raised.value) is error and len(upstream.requests) == 1


def test_a_stream_is_passed_on_as_it_comes_and_closing_it_closes_the_response(upstream):
    seen = threading.Event()

    def pieces():
        yield events({"choices": [{"delta": {"content": "first"}}]})
        yield events({"choices": [{"delta": {"content": "second" if seen.wait(20) else "held back"}}]})

    upstream.script = lambda request: Raw(pieces(), headers=SSE)
    with wrap(client_for("chat", upstream.url), Compactor(budget=2000)) as client:
        with client.chat.completions.create(**request_for("chat"), stream=True) as stream:
            assert type(stream) is openai.Stream and next(stream).choices[0].delta.content == "first"
            seen.set()
            assert next(stream).choices[0].delta.content == "second"
        assert stream.response.is_closed


@pytest.mark.parametrize("reading", ["chunks", "raw", "twice", "gzip"])
def test_the_bytes_of_a_streaming_response_are_those_that_came(upstream, reading):
    compactor, request = Compactor(budget=50_000), request_for("chat", turns=2)
    counted = int(1.3 * compactor.prepare(request).report.tokens_after)
    data = events({"choices": [{"delta": {"content": "é" * 50}}]}, {"usage": {"prompt_tokens": counted}})
    reply = Raw([bytes([byte]) for byte in data], headers=SSE)
    if reading == "gzip":
        reply = Raw(gzip.compress(data), headers=[*SSE, ("content-encoding", "gzip")])
    upstream.script = lambda request: reply
    with (
        wrap(client_for("chat", upstream.url), compactor) as client,
        client.chat.completions.with_streaming_response.create(**request, stream=True) as response,
    ):
        if reading == "twice":
            assert response.read() == data
        chunks = list(response.http_response.iter_raw(50) if reading == "raw" else response.iter_bytes(50))
    assert b"".join(chunks) == data and {len(chunk) for chunk in chunks[:-1]} == {50}
    assert compactor.prepare(request).report.tokens_after == pytest.approx(counted, abs=2)


@each_api
def test_the_copy_is_a_real_client_and_the_original_is_not_changed(upstream, api):
    with client_for(api, upstream.url) as client:
        sender(api, client, "create")  # Its resources exist by now, and point at it.
        before = dict(vars(client))
        wrapped = wrap(client, Compactor(budget=2000))
        assert type(wrapped) is type(client) and vars(client) == before
        for one in (client, wrapped, wrapped.with_options(timeout=9).copy(default_headers={"x-tag": "1"})):
            sender(api, one, "create")(request_for(api))
    whole, view, of_the_copy = upstream.requests
    assert whole.body == request_for(api) and len(view.data) < len(whole.data) / 2
    assert of_the_copy.body == view.body and of_the_copy.headers["x-tag"] == "1"


@each_api
def test_a_request_that_fits_is_sent_as_the_sdk_would_send_it(upstream, api):
    extra = {"temperature": 0, "max_tokens": 7, "model": (anthropic if api == "messages" else openai).Omit()}
    with client_for(api, upstream.url) as client:
        for one in (client, wrap(client, Compactor(budget=50_000))):
            sender(api, one, "create")(request_for(api) | {"extra_body": extra, "extra_query": {"q": "1"}})
    bare, wrapped = upstream.requests
    assert (wrapped.data, wrapped.path, wrapped.headers) == (bare.data, bare.path, bare.headers)


@each_api
def test_messages_may_be_an_iterator_or_come_in_the_extra_body(upstream, api):
    request, key = request_for(api), "input" if api == "responses" else "messages"
    forms = [request, request | {key: iter(request[key])}, request | {key: [], "extra_body": {key: request[key]}}]
    if api == "responses":  # Its SDK takes no iterator.
        del forms[1]
    ask(api, upstream.url, Compactor(budget=2000), *forms)
    assert len({sent.data for sent in upstream.requests}) == 1 and len(upstream.requests[0].messages) < 12


def test_the_sdks_own_tool_runner_works_past_a_window_that_nobody_has_named(upstream, o200k):
    @anthropic.beta_tool
    def status(job: int) -> str:
        """Shows a job."""
        return lines(30, f"job{job}")

    def answer(request):
        return Reply("Next.", Call("status", {"job": request.number})) if request.number < 14 else Reply("Done.")

    upstream.script = provider = Provider(o200k, WINDOW, answer)
    with wrap(client_for("beta", upstream.url), Compactor()) as client:
        runner = client.beta.messages.tool_runner(**request_for("beta", turns=0), tools=[status], thread=False)
        last = runner.until_done()
    assert last.content[0].text == "Done." and len(provider.refused) == 1
    assert RULE in text_of(provider.taken[-1].messages)


def test_wrapping_again_changes_the_scope_and_compacts_once(upstream):
    compactor = Compactor(budget=2000)
    with wrap(client_for("chat", upstream.url), compactor, scope="ann") as client:
        wrap(client, compactor, scope="bob", conversation="7").chat.completions.create(**request_for("chat"))
    assert not compactor.audit(scope="ann")
    assert [event.conversation for event in compactor.audit(scope="bob")] == ["7"]
    assert compactor.restore(upstream.requests[0].body, scope="bob") == request_for("chat")


def test_other_routes_and_unreadable_requests_go_as_they_came(upstream, caplog):
    upstream.other = lambda request: Failure(200, {"data": []})
    with wrap(client_for("chat", upstream.url), Compactor(budget=500)) as client:
        client.models.list()
        client.moderations.create(input=[lines(300, "job")])
        odd = [{"role": "assistant", "tool_calls": "private"}]
        client.chat.completions.create(model="m", messages=[], extra_body={"messages": odd})
    assert upstream.others[1].body == {"input": [lines(300, "job")]} and upstream.requests[0].messages == odd
    assert "cannot read it" in caplog.text and "private" not in caplog.text


def test_a_count_is_of_the_view_and_is_never_refused(upstream):
    upstream.other = lambda request: Failure(200, {"input_tokens": 5})
    request = {"model": "m", "messages": request_for("messages")["messages"]}
    with wrap(client_for("messages", upstream.url), Compactor(budget=2000)) as client:
        client.messages.count_tokens(**request)
        client.messages.count_tokens(**request, system=lines(300, "rule"))
    view, whole = upstream.others
    assert len(view.messages) < len(whole.messages) == len(request["messages"])


@both
def test_what_cannot_fit_is_an_error_and_nothing_is_sent(upstream, is_async):
    request = request_for("messages")
    with pytest.raises(CannotFit, match="system"):
        ask("messages", upstream.url, Compactor(budget=500), request | {"system": lines(99, "r")}, is_async=is_async)
    assert not upstream.requests


def test_bad_arguments_are_named(upstream):
    with pytest.raises(InvalidInput, match="openai or anthropic package, not a module"):
        wrap(openai, Compactor())
    with client_for("chat", upstream.url) as client:
        with pytest.raises(InvalidInput, match="expected a Compactor"):
            wrap(client, 2000)
        with pytest.raises(InvalidInput, match="scope"):
            wrap(client, Compactor(), scope=7)


AWS = {"aws_region": "us-east-1", "api_key": "dummy"}
CLOUDS = {
    "AzureOpenAI": (
        "/deployments/m/chat/completions",
        {"azure_ad_token_provider": lambda: "dummy", "api_version": "1"},
    ),
    "BedrockOpenAI": ("/chat/completions", AWS),
    "AnthropicBedrock": ("/model/m/invoke", AWS),
    "AnthropicBedrockMantle": ("/v1/messages", AWS),
    "AnthropicAWS": ("/v1/messages", AWS | {"workspace_id": "w"}),
    "AnthropicVertex": ("/models/m:rawPredict", {"region": "r", "project_id": "p", "access_token": "dummy"}),
    "AnthropicFoundry": ("/v1/messages", {"api_key": "dummy"}),
    "AnthropicGoogleCloud": ("/v1/messages", {"skip_auth": True}),
}


@both
@pytest.mark.parametrize("name", CLOUDS)
def test_a_clouds_client_retries_at_its_own_path(upstream, name, is_async):
    sdk, api = (openai, "chat") if "OpenAI" in name else (anthropic, "messages")
    sent = []

    def script(request):
        sent.append(request)
        return too_long("anthropic", 9000, WINDOW) if len(sent) == 1 else Failure(200, {"id": "taken"})

    async def run():
        http = (sdk.DefaultAsyncHttpxClient if is_async else sdk.DefaultHttpxClient)(verify=False)
        client = getattr(sdk, "Async" * is_async + name)(base_url=upstream.url, http_client=http, **CLOUDS[name][1])
        wrapped = wrap(client, Compactor()).with_options(max_retries=0)
        assert type(wrapped) is type(client)
        reply = await awaited(sender(api, wrapped, "create")(request_for(api)))
        await awaited(client.close())
        return reply.id

    upstream.script = upstream.other = script
    assert asyncio.run(run()) == "taken"
    assert all(request.path.partition("?")[0].endswith(CLOUDS[name][0]) for request in sent)
    assert len(sent[1].data) < len(sent[0].data) / 2


def test_a_refusal_is_found_in_bedrocks_frames(upstream):
    start = {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 900, "output_tokens": 0}}}
    frames = [
        frame("validationException", {"message": "Input is too long for requested model."}),
        frame("chunk", {"bytes": base64.b64encode(json.dumps(start).encode()).decode()}),
    ]
    headers = [("content-type", "application/vnd.amazon.eventstream")]
    upstream.other = lambda request: Raw([frames[request.number]], headers=headers)
    with wrap(anthropic.AnthropicBedrock(base_url=upstream.url, **AWS), Compactor()) as client:
        [event] = client.messages.create(**request_for("messages"), stream=True)
    first, second = upstream.others
    assert event.type == "message_start" and len(second.data) < len(first.data)
