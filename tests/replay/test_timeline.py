"""A timeline gives back every view, and accounts for all that left one."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.dialects import ANTHROPIC, CHAT, DIALECTS, label
from support.histories import Script, conversation, lines
from support.local import store_request
from support.recalled import booking

from ctxfold import Config
from ctxfold._core.stretches import spelt_out, stretches
from ctxfold._replay import Recording, choose, play
from ctxfold._service import Service
from ctxfold._web.stored import StoreDocuments


def started(script, strategy, settings):
    recording = Recording("test", script.dialect.body(script.messages), {}, Config(**{"budget": 4000, **settings}))
    return recording, choose([strategy], recording.config)[0]


def replayed(script, strategy="default", **settings):
    """The page's data for a replay."""
    timeline = play(*started(script, strategy, settings), detailed=True).timeline
    return json.loads(json.dumps({**timeline.texts.data(), "requests": timeline.requests}))


def sent(script, strategy, **settings):
    """The text of each view that a strategy returns."""
    recording, strategy = started(script, strategy, settings)
    prepare, reader, whole = strategy.start(recording), recording.reader(), recording.request
    for reply in recording.replies:
        view = recording.open(prepare(whole.rebuilt(whole.messages[: reply.start])[1]))
        yield "".join(part.text for message in reader.read(view).history.messages for part in message.parts)


def stored(service):
    [owner] = service.owners()
    data = StoreDocuments(service, service.owners).conversation(owner, "")
    return data | data["timelines"][0]


def views(data):
    """The numbers of the pieces of each."""
    found = []
    for request in data["requests"]:
        found.append(spelt_out([] if request["after"] is None else found[request["after"]], request["view"]))
    return [[piece for message in view for piece in data["messages"][message]] for view in found]


def text(data, pieces):
    return "".join(data["pieces"][piece]["text"] for piece in pieces)


def changes(data, how=None):
    found = [(request, change) for request in data["requests"] for change in request.get("changes", ())]
    return [(request, change) for request, change in found if how in (None, change["how"])]


@given(st.lists(st.sampled_from("abcd")), st.lists(st.sampled_from("abcde")), st.integers(0, 5))
def test_stretches_spell_out_the_list(earlier, rest, kept):
    later = earlier[:kept] + rest
    assert spelt_out(earlier, stretches(earlier, later)) == later


@pytest.mark.parametrize(
    ("dialect", "strategy"),
    [*((one, "default") for one in DIALECTS), (ANTHROPIC, "claude-code"), (CHAT, "recency"), (ANTHROPIC, "masking")],
    ids=lambda value: value if isinstance(value, str) else label(value),
)
def test_every_view_comes_back_and_all_that_left_is_in_a_change(dialect, strategy):
    script = conversation(dialect, 1).work(12).say("Done.")
    data, last = replayed(script, strategy, budget=6000), []
    for request, view, expected in zip(data["requests"], views(data), sent(script, strategy, budget=6000), strict=True):
        assert text(data, view).replace("\n", "") == expected.replace("\n", "")  # Merged messages are shown apart.
        listed = {piece for change in request.get("changes", ()) for piece in change["original"]}
        assert set(Counter(last) - Counter(view)) <= listed
        assert abs(sum(request["split"]) - request["tokens"]) <= len(request["split"]) and min(request["split"]) >= 0
        last = view
    assert changes(data)
    if strategy in ("default", "claude-code"):
        assert all(change["layer"] in request["layers"] for request, change in changes(data))


def test_a_result_that_is_clipped_as_it_arrives_is_a_change(dialect):
    huge = lines(2000, "huge")
    data = replayed(Script(dialect).user("Go.").call("bash", {}, huge).say("Done."))
    [(request, change)] = changes(data)
    assert (change["how"], change["layer"], change["on_arrival"]) == ("clipped", "guard", True)
    assert huge in text(data, change["original"]) and huge not in text(data, change["stand_in"])
    assert "reason" not in request and request["before"] > 5 * request["tokens"]


def test_each_stub_stands_beside_its_own_original_though_the_results_share_a_message():
    script = Script(ANTHROPIC).user("Go.")
    for step in range(12):
        jobs = [f"job {step}-{n}" for n in range(3)]
        script.calls([(next(script.ids), "bash", {"command": job}, lines(20, job), None) for job in jobs])
    data = replayed(script.say("Done."), layers=["clear", "snip"], budget=9000)
    cleared = [change for _, change in changes(data, "cleared")]
    assert len(cleared) > 5
    for change in cleared:
        call = data["pieces"][data["pieces"][change["original"][0]]["call"]]
        job = json.loads(call["text"])["command"]
        assert text(data, change["original"]) == lines(20, job) and job in text(data, change["stand_in"])


def test_a_message_that_is_merged_with_the_checkpoint_has_not_left():
    script = Script()
    for turn in range(30):
        script.user(f"Question {turn}?").say(lines(15, f"answer {turn}"))
    data = replayed(script, auto_recall=0)
    for request, change in changes(data, "checkpoint"):
        assert [data["pieces"][piece]["mark"] for piece in change["stand_in"]] == ["checkpoint"]
        assert not set(change["original"]) & set(views(data)[data["requests"].index(request)])
    assert len(changes(data)) == len(changes(data, "checkpoint")) > 1


def test_recalled_passages_stand_beside_what_they_are_from():
    service, script = Service(Config(budget=3000)), booking(CHAT).user("What is the door code of CABIN-4471?")
    for length in script.requests:
        store_request(service, CHAT.body(script.messages[:length]))
    data = stored(service)
    _, change = changes(data, "recalled")[-1]
    quoted = [line for line in text(data, change["stand_in"]).splitlines() if line in text(data, change["original"])]
    assert change["layer"] == "recall" and max(map(len, quoted)) > 20 and not change["elsewhere"]


def test_a_store_gives_the_changes_that_a_replay_does(dialect):
    script, service = (
        Script(dialect).user("Go.").call("bash", {}, lines(900)).work(25).say("Done."),
        Service(Config(budget=4000)),
    )
    for length in script.requests[:27]:
        store_request(service, dialect.body(script.messages[:length]))

    def outline(data):
        return [
            (request["before"], request["tokens"], change["how"], change["layer"], text(data, change["original"]))
            for request, change in changes(data)
        ]

    assert outline(stored(service)) == outline(replayed(script))


def test_what_the_agent_drops_itself_is_not_put_down_to_a_layer():
    script, service = Script().user("Go.").work(6, 2), Service(Config(budget=4000))
    for messages in (script.messages, script.messages[:1] + script.messages[7:]):
        store_request(service, CHAT.body(messages), session="one")
    [(request, change)] = changes(stored(service))
    assert (change["how"], change["layer"], len(change["original"])) == ("agent", "", 3 * 3) and "before" not in request


def test_in_shadow_mode_the_history_is_what_was_seen():
    script, service = Script().user("Go.").work(30), Service(Config(budget=4000))
    view = store_request(service, CHAT.body(script.messages), "shadow")
    [request] = stored(service)["requests"]
    assert (request["tokens"], request["shadow"]) == (view.report.tokens_before, view.report.tokens_after)
    assert "changes" not in request and len(request["view"]) == len(script.messages)


@pytest.mark.parametrize("strategy", ["none", "masking", "default"])
def test_the_data_grows_with_the_transcript_and_not_with_requests_times_views(strategy):
    short, long = (len(json.dumps(replayed(Script().user("Go.").work(steps, 3), strategy))) for steps in (100, 200))
    assert long < 2.4 * short
