"""A streamed reply reads as the whole one would, for a summary and for a final answer."""

import json

import pytest
from support.rounds import APIS, written
from support.upstream import Call, events

from ctxfold._exchange.answers import AnswerReader, summary_in
from ctxfold._exchange.replies import Decoder


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("said", "answer"), [(["Top it up."], "Top it up."), (["Top it up.", Call("bash", {})], "")])
def test_a_stream_gives_what_the_whole_reply_gives(api, said, answer):
    whole, stream = (written(api, said, "m", {"input": [], "stream": streams}, 70)[0] for streams in (False, True))
    summary = summary_in(APIS[api].name, stream)
    assert summary == summary_in(APIS[api].name, whole) and summary.text == "Top it up."
    assert AnswerReader(Decoder("")).add(stream) == answer
    with pytest.raises(ConnectionError, match="did not end as it should"):
        summary_in(APIS[api].name, stream[: len(stream) // 2])


def test_only_the_first_of_several_choices_is_read():
    def chunk(index, text, reason=None):
        return {"choices": [{"index": index, "delta": {"content": text}, "finish_reason": reason}]}

    stream = events(chunk(0, "Top "), chunk(1, "Drain it.", "stop"), chunk(0, "it up.", "stop"))
    assert summary_in("openai-chat", stream).text == AnswerReader(Decoder("")).add(stream) == "Top it up."


def test_a_response_that_is_incomplete_for_no_stated_reason_is_cut_off():
    text, response = {"type": "response.output_text.delta", "delta": "Top it"}, {"status": "incomplete", "output": []}
    summary = summary_in("openai-responses", events(text, {"type": "response.incomplete", "response": response}))
    assert (summary.text, summary.stop_reason) == ("Top it", "incomplete")
    assert summary_in("openai-responses", json.dumps(response).encode()).stop_reason == "incomplete"
