"""What the layers must leave alone."""

import pytest
from support.dialects import ANTHROPIC, CHAT, png, text_of
from support.histories import Script, lines

from ctxfold import CannotFit, Compactor, count_tokens


def pin(message):
    return "precious 1:" in text_of(message)


def test_the_guard_spares_a_pinned_result():
    messages = Script().user("Go.").call("bash", {}, lines(100, "precious")).messages
    assert Compactor(budget=4000).prepare(messages).messages != messages
    assert Compactor(budget=4000, pin=pin).prepare(messages).messages == messages


def test_clear_spares_a_pinned_result():
    messages = Script().user("Go.").call("bash", {}, lines(20, "precious")).work(10).messages
    view = Compactor(budget=4000, layers="clear", pin=pin).prepare(messages)
    assert view.messages[2] == messages[2] and view.messages[4] != messages[4]


def test_a_focus_spares_a_pinned_step():
    script = Script().user("Go.").call("start_focus", {"topic": "the queue"}, "Focus started.").work(3)
    script.call("bash", {}, lines(20, "precious")).work(3).call("complete_focus", {"summary": "Full."}, "Done.")
    view = Compactor(budget=50_000, pin=pin).prepare(script.messages)
    assert view.report.compacted and any(message.get("content") == lines(20, "precious") for message in view.messages)


def test_the_squeeze_spares_a_pinned_result_while_another_can_give_way():
    calls = [("a", "bash", {}, lines(130, "precious"), None), ("b", "bash", {}, lines(300), None)]
    messages = Script().user("Go.").calls(calls).messages
    view = Compactor(budget=4000, layers="fold", pin=pin).prepare(messages)
    assert view.messages[-2] == messages[-2] and count_tokens(view.messages) <= 4000


def test_the_squeeze_never_folds_a_call_that_awaits_its_result():
    messages = [CHAT.user("Go."), *CHAT.reply(calls=[("a", "Write", {"file_path": "a.py", "content": lines(400)})])]
    with pytest.raises(CannotFit):
        Compactor(budget=4000).prepare(messages)


def test_the_guard_leaves_a_result_that_the_model_has_answered_until_a_compaction():
    messages = Script().user("Go.").work(1, size=100).work(1).messages
    compactor = Compactor(budget=50_000, max_result=1000, layers="guard")
    assert compactor.prepare(messages).messages == messages
    assert " clipped ref=" in compactor.compact(messages).messages[2]["content"]


def test_a_read_that_failed_does_not_supersede_one_that_worked():
    script = Script().user("Go.").call("Read", {"file_path": "a.py"}, lines(30, "code"))
    messages = script.call("Read", {"file_path": "a.py"}, "Error: no such file").work(16).messages
    view = Compactor(budget=count_tokens(messages) - 1).prepare(messages)
    assert view.report.compacted and view.messages[:5] == messages[:5]


@pytest.mark.parametrize(("results", "cleared"), [(1, False), (5, True)])
def test_clearing_early_waits_until_it_is_worth_a_break_of_the_cache(results, cleared):
    messages = Script().user(lines(300, "wish")).work(results).work(4, size=1).messages
    view = Compactor(budget=50_000, clear_trigger=4000, tail=0).prepare(messages)
    assert view.report.tokens_before > 4000 and (view.messages != messages) == cleared


def test_shed_spares_the_newest_images_if_they_fit_and_its_stubs_say_what_went():
    script = Script(ANTHROPIC).user("Look.")
    for step in ("old", "new"):
        script.calls([(f"{step}{n}", "screenshot", {}, f"shot {n}", png()) for n in range(4)])
    view = Compactor(budget=50_000, max_images=4, layers="guard").prepare(script.messages)
    assert view.messages[-1] == script.messages[-1]
    assert png() not in text_of(view.messages[2]) and text_of(view.messages[2]).count("1 image") == 4


def test_shed_counts_the_images_of_the_system_prompt():
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png()}"}}
    script = Script(CHAT)
    for number in range(4):
        script.user(f"Frame {number}.", png()).say("Seen.")
    history = [{"role": "system", "content": [image] * 6}, *script.user("Compare them.").messages]
    view = Compactor(budget=100_000, max_images=8, layers="guard").prepare(history)
    assert view.report.messages_folded == 0 and 6 <= text_of(view.messages).count(png()) <= 8


def test_a_tail_that_cannot_be_as_long_as_was_asked_is_as_long_as_there_is_room_for():
    messages = Script().user("Go.").work(40).messages
    report = Compactor(budget=10_000, tail_messages=1000, layers="fold").prepare(messages).report
    assert 6000 < count_tokens(messages[report.messages_folded :]) <= 7000


def test_a_stretched_tail_takes_no_room_from_what_a_plan_needs():
    script = Script().user("Go.")
    for number in range(12):
        script.call("bash", {"command": f"./status job{number}"}, lines(55, f"job{number}"))
    plain, planned = (Compactor(budget=6000).compact(script.messages, plan=plan) for plan in (None, ["Restart job2"]))
    assert plain.messages[1:] == planned.messages[1:]
    assert count_tokens(planned.messages[:1]) > 1.2 * count_tokens(plain.messages[:1])


def test_a_tail_does_not_begin_with_a_system_message():
    script = Script().user("Go.").work(10)
    script.messages.append({"role": "system", "content": "The queue is paused."})
    messages = script.work(1).messages
    report = Compactor(budget=50_000, tail=0, tail_messages=3).compact(messages).report
    assert report.messages_folded == len(messages) - 5


def test_the_squeeze_clips_other_results_before_the_users_answer():
    answer = " ".join(f"Rule {number}: never touch valve {number * 7}." for number in range(100))
    asking = "ask000001", "AskUserQuestion", {"questions": [{"question": "Rules?"}]}, answer, None
    others = [(f"run00000{number}", "bash", {"command": "./status"}, lines(100), None) for number in range(9)]
    view = Compactor(budget=5000, layers=["fold"]).prepare(Script().user("Go.").calls([asking, *others]).messages)
    assert "squeeze" in str(view.report) and answer in text_of(view.messages)
