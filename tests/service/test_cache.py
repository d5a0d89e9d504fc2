"""What keeps the provider's cache of use: markers of our own, and edits that outlive passing text."""

import copy
import json
import shutil

import pytest
from support.dialects import ANTHROPIC
from support.histories import Script, lines
from support.paths import FIXTURES

from ctxfold import Compactor, Config
from ctxfold._core.owner import Owner
from ctxfold._formats.request import open_request
from ctxfold._service import Service
from ctxfold._service.archive.records import Record
from ctxfold._service.cache_use import last_stored_use
from ctxfold._service.meter import Meter
from ctxfold._stores import open_store
from ctxfold.integrations._adapter import cache_options

AN_HOUR = {"type": "ephemeral", "ttl": "1h"}


def marked(messages, on_system=0, model="claude-sonnet-4-5"):
    """A request as an agent sends it, with a marker on its newest block."""
    messages = copy.deepcopy(messages)
    messages[-1]["content"][-1]["cache_control"] = AN_HOUR
    system = [{"type": "text", "text": f"Rule {number}.", "cache_control": AN_HOUR} for number in range(on_system)]
    return {"model": model, "system": system or "Work.", "messages": messages}


def marked_places(request):
    return [at for at, message in enumerate(request["messages"]) if "cache_control" in json.dumps(message)]


def test_the_checkpoint_has_a_marker_if_one_is_spare_and_restore_takes_it_off():
    messages = Script(ANTHROPIC).user("Go.").work(20).messages
    compactor = Compactor(budget=6000, layers="fold")
    view = compactor.prepare(marked(messages, on_system=2))
    assert view.request["messages"][0]["content"][0]["cache_control"] == AN_HOUR
    assert compactor.restore(view.request) == marked(messages, on_system=2)
    for request in (marked(messages, on_system=3), marked(messages, model="glm-5")):
        assert 0 not in marked_places(compactor.prepare(request).request)
    assert marked_places(compactor.prepare({"model": "claude-sonnet-4-5", "messages": messages}).request) == []


def test_a_compaction_that_leaves_an_opening_marks_where_it_starts():
    script = Script(ANTHROPIC).user("Go.").call("Read", {"file_path": "a.py"}, lines(60, "code")).work(30)
    compactor = Compactor(budget=15_000)
    view = compactor.prepare(marked(script.messages))
    first_stub = next(at for at, message in enumerate(view.messages) if " cleared ref=" in json.dumps(message))
    assert marked_places(view.request) == [first_stub, len(view.messages) - 1]
    assert compactor.restore(view.request) == marked(script.messages)
    assert len(marked_places(compactor.prepare(marked(script.work(1).messages)).request)) == 1


def test_a_summary_on_the_prefix_has_a_marker_before_its_instruction():
    asked = []
    compactor = Compactor(
        budget=9000,
        summary_window=100_000,
        layers="fold",
        summary_on_prefix=True,
        summarizer=lambda request: asked.append(request.request) or "The agent built some parts.",
    )
    compactor.prepare(marked(Script(ANTHROPIC).user("Go.").work(24).messages))
    *_, last_of_history, instruction = asked[0]["messages"][-1]["content"]
    assert last_of_history["cache_control"] == AN_HOUR and "cache_control" not in instruction


def with_the_time(messages, minute):
    content, note = messages[-1]["content"], f"It is minute {minute}."
    content = f"{note} {content}" if isinstance(content, str) else [*content, {"type": "text", "text": note}]
    return [*messages[:-1], {**messages[-1], "content": content}]


def with_a_notice(messages, minute):
    return [*messages, {"role": "user", "content": f"<system-reminder>It is minute {minute}.</system-reminder>"}]


def chat():
    script = Script(ANTHROPIC)
    for number in range(10):
        script.user(f"Tell me of part {number}.").say(lines(60, f"part_{number}"))
    return script


def agent():
    return Script(ANTHROPIC).user("Go.").work(3).call("bash", {"command": "make"}, lines(200)).work(12)


@pytest.mark.parametrize("script", [chat(), agent()], ids=["chat", "agent"])
@pytest.mark.parametrize("dress", [with_the_time, with_a_notice])
def test_passing_text_causes_no_compaction_and_does_not_freeze_the_summary(script, dress, tmp_path):
    def played(dress, store):
        summaries, compactions = [], 0
        for minute, length in enumerate(script.requests):
            # Each request is another process's, so only the store can have kept the edits.
            compactor = Compactor(
                budget=3500, layers="guard,fold", store=store, summarizer=summarize, summary_window="1m"
            )
            request = dress(script.messages[:length], minute)
            view = compactor.prepare(request, conversation="one")
            assert compactor.restore(view.messages) == request
            compactions += view.report.compacted
            summaries += [view.report.messages_folded] * bool(view.report.summary)
        return compactions, len(set(summaries))

    plain, _ = played(lambda messages, _: messages, tmp_path / "plain")
    compactions, summaries = played(dress, tmp_path / "dressed")
    assert plain > 1 and compactions <= plain + 1 and summaries == compactions


def summarize(request):
    return "The agent went through some parts."


def test_a_stored_link_and_time_of_version_1_are_followed(monkeypatch, tmp_path):
    shutil.copytree(FIXTURES / "link-1", tmp_path, dirs_exist_ok=True)
    case, store = json.loads((tmp_path / "case.json").read_text()), open_store(tmp_path / "store")
    # Stored edits are found by their policy, whose hash is free to change.
    monkeypatch.setattr("ctxfold._service.preparation.policy", lambda _: "1-c6afb8a8")
    history = [*case["history"], {"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "Bye."}]
    assert last_stored_use(store, Owner("", "one"), Meter(Config()).history(open_request(history))) == 1798918233.83
    assert Service(Config(store=tmp_path / "store")).overview.conversations("") == []

    compactor = Compactor(store=tmp_path / "store", **case["settings"])
    view = compactor.prepare(history, conversation="one")
    assert view.report.messages_folded == case["folded"] and not view.report.compacted
    assert compactor.restore(view.messages) == history


def test_another_ending_of_the_same_length_is_a_branch_of_its_own():
    script, compactor = Script().user("Go.").work(10).say("Done."), Compactor(budget=6000)
    long = [*script.messages, {"role": "user", "content": lines(100)}]
    assert compactor.prepare(long).report.compacted
    assert compactor.prepare(script.user("Thanks.").messages).messages == script.messages
    assert compactor.prepare(script.say("Welcome.").user("Bye.").messages).messages == script.messages


def test_the_store_tells_how_long_a_conversation_lay_idle_unless_the_agent_went_on_alone(tmp_path):
    store, owner, script = open_store(tmp_path), Owner("", "one"), Script().user("Go.").work(2)

    def last_use():
        return last_stored_use(store, owner, Meter(Config()).history(open_request(script.messages)))

    assert last_use() == 0
    store.put(owner, {}, {Record.USAGE.key("a"): {"time": 500.0, "usage": {"length": len(script.messages)}}})
    script.say("Done.").user("Next.")
    assert last_use() == 500
    script.work(2)
    assert last_use() == 0


@pytest.mark.parametrize(
    ("settings", "lifetime"),
    [
        ({"cache": "1h"}, "1h"),
        ({"cache": {"retention": "12h"}}, "12h"),
        ({"cache_control": AN_HOUR}, "1h"),
        ({"anthropic_cache_instructions": "1h", "anthropic_cache_messages": "5m"}, "5m"),
        ({"cache": True, "openai_prompt_cache_retention": "24h"}, None),
    ],
)
def test_an_adapter_passes_on_the_lifetime_that_its_framework_will_ask_for(settings, lifetime):
    assert cache_options(None, settings).get("prompt_cache_options", {}).get("ttl") == lifetime
