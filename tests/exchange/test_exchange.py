"""What an exchange reads, and what it keeps while its reply is awaited."""

import gc
import json
import weakref

import pytest

from ctxfold import Config, classify_error
from ctxfold._core.owner import Owner
from ctxfold._exchange.apis import api_request_of, routes_of
from ctxfold._exchange.exchange import Exchange
from ctxfold._formats.reader import Reader
from ctxfold._service import RequestOrigin, Service

MODES = pytest.mark.parametrize("origin", [None, RequestOrigin(run="one")], ids=["shared", "local"])
TOO_LONG = classify_error(400, "Your input exceeds the context window of this model.")


class Parsed(dict):
    """A plain dict cannot be referred to weakly."""


def api_request():
    messages = [{"role": "user", "content": "Drain the queue."}]
    for number in range(30):
        call = {"id": f"c{number}", "type": "function", "function": {"name": "bash", "arguments": "{}"}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": f"job {number} is done\n" * 60})
    text = json.dumps({"model": "m", "tools": [{"name": "bash"}], "messages": messages})
    return api_request_of(routes_of("POST", "/v1/chat/completions"), json.loads(text, object_hook=Parsed))


def started(service, origin):
    exchange = Exchange(service, "http://127.0.0.1", Owner(""), api_request(), origin)
    exchange.start()
    exchange.record("compacted")
    return exchange


@MODES
def test_a_request_is_read_once(origin, monkeypatch):
    lengths, read_among = [], Reader.read_among

    def counting(reader, remembered, request, scope):
        lengths.append(len(request.messages))
        return read_among(reader, remembered, request, scope)

    monkeypatch.setattr(Reader, "read_among", counting)
    assert started(Service(Config(budget=6000)), origin).report.compacted
    assert lengths == [61]


@MODES
def test_a_released_exchange_holds_nothing_that_was_parsed(origin):
    exchange = started(Service(Config(budget=6000)), origin)
    parsed = [weakref.ref(value) for value in (exchange.api_request.outer, *exchange.api_request.body["messages"])]
    gc.disable()  # Memory must come back at once, and not at some later collection.
    try:
        exchange.release()
        assert not any(reference() for reference in parsed)
    finally:
        gc.enable()


@MODES
def test_a_released_exchange_still_teaches_the_next_request(origin):
    service = Service(Config(budget=6000))
    exchange = started(service, origin)
    refused = exchange.report.tokens_after
    exchange.release()
    exchange.reopen(api_request())
    exchange.failed(TOO_LONG)
    assert started(service, origin).report.budget < refused
