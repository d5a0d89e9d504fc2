"""What the agent needs whole stays whole while it fits: a file that it asked for, and the images of its request."""

import re

import pytest
from support.checkpoints import begin, checkpoint_in, section
from support.dialects import ANTHROPIC, png, strings, text_of
from support.histories import Script, lines

from ctxfold import Compactor, tool_definitions


def play(script, compactor):
    for end in script.requests:
        view = compactor.prepare(script.messages[:end], format=script.dialect.name)
        script.dialect.check(view.messages)
        assert view.report.tokens_after <= view.report.budget
    return view


def has(view, text):
    return any(text in one for one in strings(view.messages))


@pytest.mark.parametrize("size", [350, 600, 760])
@pytest.mark.parametrize(
    "call",
    [
        ("Read", {"file_path": "src/pump.py"}),
        ("bash", {"command": "cat beds.csv"}),
        ("skill", {"name": "watering"}),
        ("mcp__fs__read_multiple_files", {"paths": ["a.py", "b.py"]}),
    ],
    ids=lambda call: call[0],
)
def test_a_file_arrives_whole_and_older_steps_give_way(call, size):
    rules = "<system-reminder>\nUse metric units.\n</system-reminder>"
    script = (
        Script().user(rules).user("Mend the pump.").call("bash", {"command": "git push"}, "pushed").work(9, size=60)
    )
    view = play(script.call(*call, lines(size, "source")), Compactor(budget=16_000))
    assert view.messages[-1] == script.messages[-1] and view.report.compacted
    assert has(view, rules) and has(view, "Mend the pump.") and has(view, "git push")


def test_a_file_that_cannot_fit_is_clipped_and_costs_no_older_step():
    script = begin().call("Read", {"file_path": "src/pump.py"}, lines(1200))
    view = play(script, Compactor(budget=16_000))
    assert view.messages[:-1] == script.messages[:-1] and " clipped ref=" in view.messages[-1]["content"]


def test_of_several_files_as_many_as_fit_arrive_whole():
    texts = [lines(size, f"file{size}") for size in (500, 320, 300)]
    script = begin().calls([(f"r{n}", "Read", {"file_path": f"{n}.py"}, text, None) for n, text in enumerate(texts)])
    view = play(script, Compactor(budget=22_000))
    assert [has(view, text) for text in texts] == [False, True, True]


@pytest.mark.parametrize(
    ("call", "settings"),
    [(("bash", {"command": "make test"}), {}), (("Read", {"file_path": "src/pump.py"}), {"max_result": 0.3})],
)
def test_other_output_and_a_limit_that_the_user_set_are_still_clipped(call, settings):
    view = Compactor(budget=16_000, **settings).prepare(Script().user("Look.").call(*call, lines(600)).messages)
    assert " clipped ref=" in view.messages[-1]["content"]


@pytest.mark.parametrize(("settings", "is_whole"), [({}, True), ({"max_result": 0.3}, False)])
def test_output_that_a_clip_would_shorten_but_little_arrives_whole(settings, is_whole):
    script = Script().user("Look.").call("bash", {"command": "./archive survey elm"}, lines(360))
    assert (Compactor(budget=16_000, **settings).prepare(script.messages).messages == script.messages) == is_whole


def test_an_answer_of_recall_is_not_clipped_again():
    compactor, script = Compactor(budget=60_000, max_result=600), begin().call("fetch", {"url": "x"}, lines(2000))
    body = {"messages": script.messages, "tools": tool_definitions("openai-chat")}
    view = compactor.prepare(body)
    arguments = {"ref": re.search(r"ref=(\w+)", view.messages[-1]["content"])[1], "lines": "300-600"}
    script.call("recall", arguments, answer := compactor.run_tool(view, "recall", arguments))
    assert "row 450:" in answer and compactor.prepare(body).messages[-1]["content"] == answer


# Images.

MOCK_UP = png(400, 300)


@pytest.mark.parametrize("layers", ["guard,clear,fold", "guard,clear", "guard,snip"])
def test_the_image_of_the_request_in_progress_stays(dialect, layers):
    script = Script(dialect).user("Make the page look like this.", MOCK_UP).work(30, size=60)
    compactor = Compactor(budget=8000, layers=layers)
    view = play(script, compactor)
    assert text_of(view.messages).count(MOCK_UP) == 1 and "no longer shown" not in text_of(view.messages)
    assert compactor.restore(view.messages, format=dialect.name) == script.messages


def test_it_stays_when_the_originals_are_gone(dialect):
    script = Script(dialect).user("Make the page look like this.", MOCK_UP)
    for _ in range(3):
        view = Compactor(budget=8000).compact(script.work(5, size=60).messages, format=dialect.name)
        script.messages = list(view.messages)
        assert text_of(view.messages).count(MOCK_UP) == 1


def test_it_stays_before_the_system_messages_that_outlive_the_fold():
    script = Script(ANTHROPIC).user("Make the page look like this.", MOCK_UP)
    script.messages.append({"role": "system", "content": "The folder is /srv/site."})
    view = play(script.work(30, size=60), Compactor(budget=8000))
    assert [message["role"] for message in view.messages[:3]] == ["user", "system", "assistant"]
    assert MOCK_UP in text_of(view.messages[0])


def test_it_stays_when_it_is_the_whole_request_and_outlasts_screenshots():
    script = Script(ANTHROPIC).user("x", MOCK_UP)
    script.messages[0]["content"] = [ANTHROPIC.image(MOCK_UP)]
    for number in range(30):
        script.call("screenshot", {}, lines(30), image=png(size=310 + number))
    assert MOCK_UP in text_of(play(script, Compactor(budget=8000, max_images=4)).messages)


@pytest.mark.parametrize("why", ["answered", "too large"])
def test_an_image_that_goes_has_its_own_ref(why):
    image = png(1500, 1500) if why == "too large" else MOCK_UP
    script = Script(ANTHROPIC).user("Make the page look like this.", image).work(3)
    if why == "answered":
        script.say("It looks the same now.").user("Next, rewrite the deployment scripts for the staging servers.")
    compactor = Compactor(budget=3000, layers="guard,fold")
    view = play(script.work(12, size=30), compactor)
    ref = re.search(r"\[image ref=(\w+)\], no longer shown", section(checkpoint_in(view.messages), "Requests"))[1]
    assert image not in text_of(view.messages) and image in compactor.recall(ref, max_tokens=0)
