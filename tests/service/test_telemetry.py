"""The log at DEBUG and the spans: they give the report's figures, and nothing of the conversation."""

import asyncio
import logging
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from ctxfold import CannotFit, Compactor, StoreError
from ctxfold._exchange.fallback import or_as_it_came
from ctxfold._service import telemetry

SECRET = "zebra"


def history(steps=12):
    messages = [{"role": "user", "content": f"Find the {SECRET}."}]
    for step in range(steps):
        call = {"id": f"{SECRET}{step}", "type": "function", "function": {"name": SECRET, "arguments": "{}"}}
        messages += [
            {"role": "assistant", "content": f"{SECRET} {step} " * 60, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": f"{SECRET} line {step}\n" * 100},
        ]
    return messages


def failing_summarizer(request):
    raise RuntimeError(SECRET)


@pytest.fixture
def tracing(monkeypatch):
    """A provider of its own, since the global one can be set only once."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(telemetry, "_tracer", lambda: provider.get_tracer("ctxfold"))
    return provider.get_tracer("agent"), exporter


def test_the_log_gives_each_decision_and_no_content(caplog):
    caplog.set_level(logging.DEBUG, "ctxfold")
    compactor = Compactor(budget=2000, summarizer=failing_summarizer)
    view = compactor.compact(history(), focus=SECRET, plan=[SECRET], scope=SECRET, conversation="ticket-7")
    report = view.report
    assert f"ticket-7: {report.tokens_before} -> {report.tokens_after} tokens of 2000 in " in caplog.messages[0]
    assert any(layer.edits for layer in report.layers)
    for layer in report.layers:
        assert f"{layer.name} freed {layer.tokens_freed} tokens: {layer.reason}" in caplog.text or not layer.edits
    assert "summary: source=ledger" in caplog.text
    compactor.observe(view, 1)
    assert caplog.messages[-1].endswith(f"counted 1 tokens for our {report.tokens_after}, which is ignored")
    assert SECRET not in caplog.text and {record.levelname for record in caplog.records} == {"DEBUG"}


def test_the_log_says_what_a_refusal_was_taken_for(caplog):
    caplog.set_level(logging.DEBUG, "ctxfold")
    errors = [RuntimeError(f"prompt is too long: 9000 tokens > 4000 maximum, at {SECRET}")]

    def send(request):
        if errors:
            raise errors.pop()

    Compactor(budget=50_000).call(send, history())
    assert "failed: kind=tokens limit=4000 used=9000" in caplog.messages[1] and SECRET not in caplog.text


def test_nothing_is_logged_above_debug(caplog):
    caplog.set_level(logging.INFO, "ctxfold")
    assert Compactor(budget=2000).prepare(history()).report.compacted and not caplog.records


def test_a_request_is_a_span_under_the_callers(tracing):
    tracer, exporter = tracing
    with tracer.start_as_current_span("step"):
        report = asyncio.run(Compactor(budget=2000).aprepare(history(), scope=SECRET)).report
    span, step = exporter.get_finished_spans()
    assert span.name == "ctxfold.prepare" and span.parent == step.context and span.end_time > span.start_time
    for name in ("tokens_before", "tokens_after", "budget", "compacted", "conversation"):
        assert span.attributes[f"ctxfold.{name}"] == getattr(report, name)
    acted = {layer.name: layer.tokens_freed for layer in report.layers if layer.edits}
    assert "fold" in acted and span.attributes["ctxfold.layers"] == tuple(acted)
    assert span.attributes["ctxfold.layer.fold.tokens_freed"] == acted["fold"]
    assert SECRET not in span.to_json()


def test_a_failure_is_told_by_its_type_alone(tracing, caplog):
    caplog.set_level(logging.DEBUG, "ctxfold")
    with pytest.raises(CannotFit):
        Compactor(budget=100).prepare(history(), system=f"{SECRET} " * 500)
    [span] = tracing[1].get_finished_spans()
    assert span.status.status_code is StatusCode.ERROR and not span.status.description and not span.events
    assert dict(span.attributes) == {"error.type": "CannotFit"}
    assert caplog.messages == ["no view was made: CannotFit"]


def test_nothing_is_imported_until_the_program_does_and_a_later_provider_is_followed():
    program = """if True:
        import sys, ctxfold
        prepare = lambda: ctxfold.Compactor(budget=500).call(print, [])
        prepare()
        assert not {"opentelemetry", "aiohttp"} & set(sys.modules)
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        prepare()
        provider = TracerProvider()
        provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
        trace.set_tracer_provider(provider)
        prepare()
        import ctxfold.integrations.sdk
        assert not {"aiohttp", "prometheus_client", "openai", "anthropic"} & set(sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", program], env={}, text=True).count("ctxfold.prepare") == 1


def test_spans_say_why_a_request_was_only_forwarded(tracing):
    def fail():
        raise StoreError(SECRET)

    Compactor(budget=2000).prepare({"previous_response_id": "r", "input": SECRET})
    or_as_it_came(fail, "anthropic")
    spans = tracing[1].get_finished_spans()
    assert [(span.name, span.attributes["ctxfold.forwarded"]) for span in spans] == [
        ("ctxfold.prepare", "server_history"),
        ("ctxfold.forward", "store"),
    ]
    assert not any(SECRET in span.to_json() for span in spans)
