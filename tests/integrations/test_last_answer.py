"""A conversation's last answer comes back in the next, by every way in that sees the reply."""

import json

import anthropic
import openai
import pytest
from support.dialects import text_of
from support.frameworks import LOOPS, litellm_logged, runner  # noqa: F401
from support.upstream import Call, Reply, Upstream, frame

from ctxfold import Compactor, Conversation
from ctxfold._exchange.answers import AnswerReader
from ctxfold._exchange.replies import Decoder
from ctxfold.integrations.sdk import wrap

pytestmark = pytest.mark.usefixtures("bare_environment")
ASKED = [{"role": "user", "content": "My Vaillant boiler shows F22."}]
ANSWER = "Top the Vaillant up to 1.5 bar with the blue valve."
WHOLE = {"choices": [{"message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}]}


@pytest.fixture
def compactor():
    return Compactor(budget=8000, across_conversations=True)


def later(compactor, scope="ann"):
    turn = {"role": "user", "content": "Which valve was it on the Vaillant?"}
    return text_of(compactor.prepare([turn], scope=scope).messages)


def copies(compactor):
    stored = compactor.export(scope="ann")["conversations"]
    return sum(ANSWER in text for one in stored for text in one["originals"].values())


@pytest.mark.xdist_group("sdks")
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_wrapped_client_remembers_a_final_answer_and_no_call(compactor, api, stream):
    replies = iter([Reply("Let me look at the Vaillant.", Call("look", {})), Reply(ANSWER)])
    with Upstream(lambda _: next(replies)) as upstream:
        kind = anthropic.Anthropic if api == "messages" else openai.OpenAI
        url = upstream.url if api == "messages" else f"{upstream.url}/v1"
        with wrap(kind(base_url=url, api_key="dummy"), compactor, scope="ann") as client:
            for _ in range(2):
                if api == "responses":
                    reply = client.responses.create(model="m", input=ASKED, stream=stream)
                else:
                    endpoint = client.messages if api == "messages" else client.chat.completions
                    reply = endpoint.create(model="m", messages=ASKED, max_tokens=99, stream=stream)
                list(reply)
    assert ANSWER in later(compactor) and "Let me look" not in json.dumps(compactor.export(scope="ann"))
    assert ANSWER not in later(compactor, "bob")


@pytest.mark.xdist_group("frameworks")
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.filterwarnings("ignore::UserWarning:pydantic")
@pytest.mark.parametrize("loop", LOOPS, ids=lambda loop: loop.__name__)
def test_an_adapter_remembers_the_answer(compactor, loop, is_async, runner):  # noqa: F811
    def mind(messages, tools):
        return ANSWER, None, 100

    mind.word, mind.jobs = "marmalade", 0
    run, arun = loop(compactor, mind, "first", {}, scope="ann")
    runner.run(arun()) if is_async else run()
    assert ANSWER in later(compactor) and copies(compactor) == 1


@pytest.mark.xdist_group("frameworks")
@pytest.mark.filterwarnings("ignore::UserWarning:pydantic")
def test_litellm_remembers_a_streamed_answer(compactor, runner, monkeypatch):  # noqa: F811
    import litellm

    from ctxfold.integrations.litellm import CtxfoldCallback

    async def chat():
        stream = await litellm.acompletion(model="openai/m", messages=ASKED, stream=True, mock_response=ANSWER)
        async for _ in stream:
            pass
        await litellm_logged()

    for name in ("input_callback", "success_callback", "_async_success_callback"):
        monkeypatch.setattr(litellm, name, [])  # LiteLLM registers only one callback of each class.
    monkeypatch.setattr(litellm, "callbacks", [CtxfoldCallback(compactor, scope="ann")])
    runner.run(chat())
    assert ANSWER in later(compactor)


def test_an_answer_that_comes_back_with_other_fields_is_stored_once_and_is_the_conversations_own(compactor):
    compactor.call(lambda _: WHOLE, ASKED, scope="ann")
    reply = {"role": "assistant", "content": [{"type": "text", "text": ANSWER}], "refusal": None}
    history = [*ASKED, reply, {"role": "user", "content": "Where is the blue valve on a Vaillant?"}]
    view = compactor.prepare(history, scope="ann")
    assert view.messages == history and copies(compactor) == 1
    assert "another conversation" not in compactor.run_tool(view, "search_history", {"query": "1.5 bar"})


def test_a_conversation_remembers_the_reply_that_is_appended_last():
    chat = Conversation("chat.jsonl", budget=8000, scope="ann", across_conversations=True)
    chat.append(*ASKED, {"role": "assistant", "content": ANSWER})
    assert ANSWER in later(Compactor(budget=8000, store=".ctxfold", across_conversations=True))


def test_a_reply_to_a_forgotten_conversation_is_not_stored(compactor):
    compactor.call(lambda _: compactor.forget(scope="ann") and WHOLE, ASKED, scope="ann")
    assert compactor.export(scope="ann")["conversations"] == []


@pytest.mark.parametrize("reply", [None, "text", object(), {"choices": [3]}, {"output": [{}]}, {"role": "assistant"}])
def test_a_reply_of_an_unknown_kind_is_returned_as_it_is(compactor, reply):
    assert compactor.call(lambda _: reply, ASKED, scope="ann") is reply


def test_nothing_is_stored_without_the_choice():
    compactor = Compactor(budget=8000)
    compactor.call(lambda _: WHOLE, ASKED, scope="ann")
    assert compactor.export(scope="ann")["conversations"] == []


def gemini(text, **more):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **more}]}


def sse(*events):
    return b"".join(b"data: %s\r\n\r\n" % json.dumps(event).encode() for event in events)


GEMINI = [gemini("Top it "), gemini("up.", finishReason="STOP")]
CONVERSE = [{"delta": {"text": "Top it "}}, {"delta": {"text": "up."}}, {"stopReason": "end_turn"}]


@pytest.mark.parametrize(
    ("content_type", "data"),
    [
        ("", sse(*GEMINI)),
        ("", sse(*({"response": event} for event in GEMINI))),
        ("", json.dumps(GEMINI, indent=1).encode()),
        ("application/vnd.amazon.eventstream", b"".join(frame("event", event) for event in CONVERSE)),
    ],
    ids=["gemini", "code assist", "gemini list", "converse"],
)
def test_a_stream_gives_its_answer_once_and_only_when_it_is_whole(content_type, data):
    reader = AnswerReader(Decoder(content_type))
    assert [reader.add(data[at : at + 1]) for at in range(len(data))] == [""] * (len(data) - 1) + ["Top it up."]
    assert reader.add(data) == ""
