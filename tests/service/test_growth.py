"""Work grows no faster than the job. It is counted here, and timed in `benchmarks/scale.py`."""

import copy
import sys

import pytest
from support.dialects import ANTHROPIC, CHAT
from support.histories import Script

from ctxfold import Compactor
from ctxfold._engine.view import DraftView
from ctxfold._formats.writer import Writer


def lines_run(work):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += event == "line"
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(previous)
    return count


def test_a_first_compaction_is_linear_in_the_steps():
    def work_for(steps):
        messages = Script().user("Go.").work(steps, size=12).messages
        return lines_run(lambda: Compactor(budget=4000).prepare(messages))

    assert work_for(600) < 4.4 * work_for(150)


def test_a_request_costs_the_same_however_many_conversations_are_live():
    def work_for(conversations):
        compactor = Compactor(budget=100_000)
        # They end alike, so only their openings tell them apart.
        scripts = [
            Script().user("Go.").call("ls", {}, f"{number}.txt").work(40, size=3) for number in range(conversations)
        ]
        for script in scripts:
            compactor.prepare(script.messages)
        longer = [script.work(1, size=3).messages for script in scripts]
        return lines_run(lambda: [compactor.prepare(messages) for messages in longer]) / conversations

    assert work_for(20) < 1.1 * work_for(1)


def test_a_first_message_that_changes_leaves_no_copies_of_the_history_behind():
    compactor = Compactor(budget=100_000)
    rest = Script().user("Go.").work(40, size=3).messages[1:]
    for minute in range(5):
        compactor.prepare([{"role": "user", "content": f"Go. It is 10:0{minute}."}, *rest])
    assert len(compactor._service._live._branches) == 1


def test_a_stub_is_neither_written_nor_measured_again_by_a_later_request(monkeypatch):
    compactor = Compactor(preset="offload", budget=100_000, clear_trigger=1000, clear_target=500)
    script = Script().user("Go.").work(40)
    stubs = str(compactor.prepare(script.messages).messages).count(" cleared ref=")
    monkeypatch.delattr(Writer, "_changes")
    monkeypatch.delattr(DraftView, "_size_after")
    view = compactor.prepare(script.call("ls", {}, "a.txt").messages)
    assert str(view.messages).count(" cleared ref=") == stubs > 20


@pytest.mark.parametrize("dialect", [CHAT, ANTHROPIC])
def test_a_change_to_a_view_reaches_no_other_view_and_a_change_to_the_history_is_seen(dialect):
    settings = {"budget": 100_000, "clear_trigger": 1000, "clear_target": 500, "auto_recall": 0}
    compactor, messages = Compactor(**settings), Script(dialect).user("Go.").work(20).messages
    first, second = (compactor.prepare(messages).messages for _ in range(2))
    expected = copy.deepcopy(first)
    stubs = [message for message in second if " cleared ref=" in str(message)]
    for stub in stubs:
        (stub["content"][0] if dialect is ANTHROPIC else stub)["content"] = "Spoilt."
    assert stubs and first == compactor.prepare(messages).messages == expected

    if dialect is ANTHROPIC:  # A marker is no part of a message's hash, so the edits stand.
        result = messages[2]["content"][0]
        result["content"] = [{"type": "text", "text": result["content"], "cache_control": {"type": "ephemeral"}}]
        assert "cache_control" in str(compactor.prepare(messages).messages[2])
