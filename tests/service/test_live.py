"""One object holds a live conversation, in one cache that is bounded in true bytes."""

import gc
import json
import tracemalloc

import pytest
from support.dialects import ANTHROPIC, CHAT
from support.histories import Script, conversation, lines

from ctxfold import Compactor, Config
from ctxfold._core.cache import clear_text_caches
from ctxfold._core.owner import Owner
from ctxfold._formats.request import open_request
from ctxfold._meaning.actions import Action
from ctxfold._service.meter import Meter


def coding(number, dialect=CHAT, text=lines):
    script = Script(dialect).user(f"Mend part {number} of the stock service.")
    for step in range(40):
        script.call("Read", {"file_path": f"src/part_{step}.py"}, text(60, f"item_{number}_{step}"), "Reading.")
    return script.say("It is mended.").user("Which item did worker_3 hold first?").messages


def chat(number):
    script = Script()
    for day in range(150):
        script.user(f"Day {day} of trip {number}: where next?").say(f"Go to harbour {day * 7}. It is near. " * 8)
    return script.user("Which harbour was the first?").messages


def traced():
    gc.collect()
    clear_text_caches()
    return tracemalloc.get_traced_memory()[0]


@pytest.mark.parametrize(
    "history",
    [
        coding,
        lambda number: coding(number, ANTHROPIC, lambda size, label: f"🙂 {lines(size, label)}"),
        chat,
        lambda number: conversation(ANTHROPIC, 4 + number).messages,
    ],
    ids=["coding", "wide characters", "chat", "random"],
)
@pytest.mark.parametrize("budget", [8000, 1_000_000])
def test_the_weight_is_near_the_memory_that_is_kept(history, budget, tmp_path):
    compactor = Compactor(budget=budget, store=tmp_path)
    live, bodies = compactor._service._live, [json.dumps(history(number)) for number in range(2)]
    tracemalloc.start()
    try:
        for body in bodies:
            compactor.prepare(json.loads(body), scope="a")
        weight, with_them = live.weight, traced()
        live.forget(Owner("a"))
        kept = with_them - traced()
    finally:
        tracemalloc.stop()
    assert 0.8 * kept <= weight <= 2.5 * kept and live.weight == 0


def test_the_oldest_histories_go_and_what_the_provider_taught_stays():
    compactor = Compactor(budget=200_000, cache_bytes=1_500_000)
    live, first = compactor._service._live, coding(0)
    view = compactor.prepare(first)
    assert compactor.observe(view, view.report.tokens_after + 5000)
    for number in range(1, 12):
        compactor.prepare(coding(number))
        assert live.weight <= 1_500_000
    assert 2 <= len(live._branches) < 11
    assert compactor.prepare(first).report.tokens_after == pytest.approx(view.report.tokens_after + 5000, abs=1)


def test_conversations_that_have_no_history_left_are_bounded_too():
    compactor = Compactor(budget=8000, cache_bytes=200_000)
    for number in range(300):
        compactor.prepare(Script().user(f"Hello {number}.").messages)
    assert compactor._service._live.weight <= 200_000


def test_a_conversation_larger_than_the_cache_is_still_read_only_once():
    compactor, script = Compactor(budget=8000, cache_bytes=1), Script().user("Go.").work(20)
    compactor.prepare(script.messages)
    [branch] = next(iter(compactor._service._live._conversations.values())).conversation.branches.values()
    compactor.prepare(script.work(1).messages)
    [longer] = next(iter(compactor._service._live._conversations.values())).conversation.branches.values()
    assert longer.history.messages[5] is branch.history.messages[5]


def test_a_caller_who_keeps_the_view_has_one_branch_through_its_folds():
    compactor, script = Compactor(budget=4000), Script().user("Go.")
    refs = set()
    for step in range(40):
        view = compactor.prepare(script.call("Read", {"file_path": f"{step}.py"}, lines(30, step)).messages)
        script.messages = list(view.messages)
        refs.add(view.report.ref)
    assert len(refs) > 3 and len(compactor._service._live._branches) <= 2


def test_the_recall_index_waits_until_something_is_out_of_view():
    compactor = Compactor(budget=1_000_000)
    compactor.prepare(coding(0))
    [filed] = compactor._service._live._branches.values()
    assert [branch.workings.indexes.weight for branch in filed.conversation.branches.values()] == [0]


def test_a_history_weighs_what_its_messages_do_however_it_was_reached():
    reader, messages = Meter(Config()).reader, coding(1)
    edited = [*messages[:10], {**messages[10], "content": "Gone."}, *messages[11:]]
    for given in (messages[:21], messages, edited, messages[:5], messages):
        history = reader.read(open_request(given)).history
        assert history.weight == sum(message.weight for message in history.messages)


def test_a_conversation_that_is_given_up_is_freed_without_the_garbage_collector():
    compactor, history = Compactor(budget=8000), coding(0)
    gc.collect()
    gc.disable()
    try:
        before = sum(isinstance(one, Action) for one in gc.get_objects())
        assert compactor.prepare(history, scope="a").report.messages_folded
        compactor._service._live.forget(Owner("a"))
        assert sum(isinstance(one, Action) for one in gc.get_objects()) == before
    finally:
        gc.enable()
