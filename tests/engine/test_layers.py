"""Guard, clear and snip, and the gates before them."""

import json
from datetime import timedelta

import pytest
from support.dialects import ANTHROPIC, png, text_of
from support.histories import Script, lines

from ctxfold import Compactor, Config, count_tokens, should_compact


def clipped(output, command="cat source.txt", **settings):
    script = Script().user("Go.").call("bash", {"command": command}, output)
    view = Compactor(budget=4000, **settings).prepare(script.messages)
    assert not view.report.compacted
    return view.messages[-1]["content"]


def turns(number):
    script = Script()
    for turn in range(number):
        script.user(f"Turn {turn}.").work(2).say("Done.")
    return script.user("Last.")


def test_the_guard_keeps_the_head_the_errors_and_the_tail_in_whole_lines():
    rows = lines(3000).split("\n")
    rows[1500] = "ValueError: bad checksum"
    _, *shown = clipped("\n".join(rows)).split("\n")
    assert (shown[0], shown[-1]) == (rows[0], rows[-1]) and rows[1500] in shown
    gaps = [line for line in shown if line not in rows]
    assert len(gaps) == 2 and gaps[0].endswith("-1500 left out …]") and gaps[1].startswith("[… lines 1502-")


def test_the_guard_clips_one_long_line():
    text = clipped("start " + "word " * 50_000 + "end")
    assert "\nstart word" in text and text.endswith("word end") and "characters left out" in text


def test_clipped_json_is_json_with_whole_items():
    orders = [{"id": number, "tags": ["a", "b"]} for number in range(2000)]
    result = json.loads(clipped(json.dumps({"orders": orders, "next": "page-2"}), "./orders", clip="head"))["result"]
    *kept, note = result["orders"]
    assert len(kept) > 20 and kept == orders[: len(kept)] and f"{2000 - len(kept):,} more items" in note
    assert result["next"] == "page-2"


def test_the_guard_leaves_an_image_beside_the_text():
    script = Script(ANTHROPIC).user("Go.").call("browse", {}, lines(900), image=png())
    assert png() in text_of(Compactor(budget=4000).prepare(script.messages).messages)


def test_clear_takes_duplicates_and_superseded_reads_first_and_failures_last():
    script = Script().user("Go.").call("bash", {"command": "make"}, "Error: no rule\n" + lines(30, "failure"))
    script.call("bash", {"command": "ls"}, lines(30, "ordinary")).call("Read", {"path": "a.py"}, lines(30, "before"))
    script.call("bash", {"command": "ps"}, lines(30, "twice")).call("bash", {"command": "ps"}, lines(30, "twice"))
    script.call("Read", {"path": "a.py"}, lines(30, "after")).work(1, size=1)
    full, order = count_tokens(script.messages), []
    for target in range(full - 200, 300, -200):
        view = Compactor(budget=full - 1, target=target, tail=0, layers=["clear"]).prepare(script.messages)
        order += [at for at, m in enumerate(view.messages) if " cleared ref=" in text_of(m) and at not in order]
    assert order == [6, 8, 4, 10, 12, 2]
    assert "bash make: failed with 'Error: no rule'" in view.messages[2]["content"]
    assert "Read a.py: ok" in view.messages[6]["content"]


def test_snip_leaves_a_marker_and_the_live_request(dialect):
    script = Script(dialect).user("Old.").work(5).say("Done.").user("Live.").work(30)
    compactor = Compactor(budget=5000, layers=["snip"])
    view = compactor.prepare(script.messages)
    marker = text_of(view.messages[0])
    assert "snipped ref=" in marker and "Live." in marker and "Old." not in marker and "the queue" not in marker
    assert view.messages[1:] == script.messages[1 - len(view.messages) :] and len(view.messages) > 9
    assert compactor.restore(view.messages) == script.messages


def test_a_huge_paste_is_clipped_last_and_restored(dialect):
    messages, compactor = [dialect.user(f"Summarize.\n{lines(3000)}\nBe brief.")], Compactor(budget=2000)
    view = compactor.prepare(messages)
    assert "Summarize." in text_of(view.messages) and "Be brief." in text_of(view.messages)
    assert compactor.restore(view.messages) == messages


def test_the_tail_in_messages_turns_or_tokens():
    def kept(**settings):
        report = Compactor(**{"budget": 50_000, "tail": 0, **settings}).compact(messages).report
        return len(messages) - report.messages_folded

    messages = turns(10).messages
    assert (kept(), kept(tail_messages=9), kept(tail_turns=3)) == (1, 10, 13)
    assert count_tokens(messages[-(number := kept(tail=2100)) :]) <= 2100 < count_tokens(messages[-number - 2 :])


@pytest.mark.parametrize(
    ("settings", "due"),
    [
        ({}, False),
        ({"trigger": 5000}, True),
        ({"trigger": "10%"}, True),
        ({"trigger_turns": 10}, True),
        ({"trigger_turns": 11}, False),
        ({"trigger": 5000, "min_messages": 100}, False),
        ({"budget": 5000, "min_messages": 100, "cooldown_turns": 9, "tail_turns": 50}, True),
    ],
    ids=str,
)
def test_the_gates(settings, due):
    config, messages = Config(**{"budget": 50_000, **settings}), turns(10).messages
    report = Compactor(config).prepare(messages).report
    assert should_compact(messages, config) == report.compacted == due
    assert report.tokens_after <= config.budget


def test_a_cooldown_holds_until_enough_turns_have_passed():
    def compacting_turns(**settings):
        script, compactor = turns(12), Compactor(budget=50_000, trigger=2000, **settings)
        return [n for n, (at, _) in enumerate(script.typed) if compactor.prepare(script.messages[:at]).report.compacted]

    assert len(compacting_turns()) > 3
    assert compacting_turns(cooldown_turns=5) == [3, 8]


@pytest.mark.parametrize("folder", [False, True])
def test_events_and_the_audit_record(folder, tmp_path):
    events, messages = [], turns(10).messages
    compactor = Compactor(
        budget=50_000, on_event=events.append, actor="night shift", store=tmp_path if folder else None
    )
    compactor.prepare(messages)
    assert events == []
    view = compactor.compact(messages, conversation="c1")
    compactor.compact(messages, conversation="c1")
    assert [(event.kind, event.reason) for event in events] == [
        ("started", "asked for"),
        ("finished", "asked for"),
        ("skipped", "nothing new since the last compaction"),
    ]
    (record,) = compactor.audit(conversation="c1")
    assert record == events[1]
    assert (record.actor, record.trigger, record.policy) == ("night shift", "manual", view.report.policy)
    assert (record.tokens_before, record.tokens_after) == (count_tokens(messages), view.report.tokens_after)
    assert compactor.audit(scope="other") == []
    assert compactor.gc(timedelta(0)) == 2  # The conversation without a name has the record of its day.
    assert compactor.audit() == []


def test_every_layer_says_why_it_did_not_act():
    report = Compactor(budget=5000).prepare(turns(1).messages).report
    names = [layer.name for layer in report.layers]
    assert names == ["repair", "guard", "recall", "focus", "clear", "release", "fold", "shed", "squeeze"]
    assert all(layer.reason and not layer.edits for layer in report.layers)


def compactions(script, **settings):
    compactor = Compactor(**settings)
    reports = [compactor.prepare(script.messages[:length]).report for length in script.requests]
    return [report for report in reports if report.compacted], reports


def test_timing_by_cost_waits_until_the_rent_equals_the_rewrite():
    script = Script().user("Go.").work(60)
    with pytest.warns(UserWarning, match="cost_target has no effect"):
        assert compactions(script, budget="1m", cost_target=4000)[0] == []
    made, reports = compactions(script, budget="1m", cost_target=4000, timing="cost", tail=0)
    assert len(made) > 1 and all(report.tokens_after <= 4000 for report in made)
    rents = [0.1 * max(0, report.tokens_after - 4003) for report in reports[: reports.index(made[0])]]
    look_up = 0.1 * 4000 + 1.25 * (reports[2].tokens_after - reports[1].tokens_after) + 5 * 150
    assert sum(rents[:-1]) < 1.15 * 4000 + look_up <= sum(rents)
    dearer, _ = compactions(script, budget="1m", cost_target=4000, timing="cost", cache_read=0.5)
    assert len(dearer) > len(made)


@pytest.mark.parametrize(("idle", "compacted"), [(299, False), (301, True)])
def test_timing_by_cost_compacts_once_the_cache_has_expired(monkeypatch, idle, compacted):
    script, compactor = Script().user("Go.").work(16), Compactor(budget="1m", cost_target=4000, timing="cost")
    monkeypatch.setattr("time.time", lambda: 1000.0)
    assert not compactor.prepare(script.messages).report.compacted
    monkeypatch.setattr("time.time", lambda: 1000.0 + idle)
    assert compactor.prepare(script.work(1).messages).report.compacted == compacted


@pytest.mark.parametrize(
    ("fields", "marker", "settings", "idle", "compacted"),
    [
        ({}, {"ttl": "1h"}, {}, 3000, False),
        ({}, {"ttl": "1h"}, {}, 3700, True),
        ({}, {"ttl": "1h"}, {"cache_ttl": 300}, 3000, True),
        ({}, {}, {}, 3000, True),
        ({"prompt_cache_options": {"ttl": "30m"}}, {}, {}, 1700, False),
        ({"prompt_cache_options": {"ttl": "30m"}}, {}, {}, 1900, True),
    ],
)
def test_a_cache_lives_as_long_as_the_request_asks(monkeypatch, fields, marker, settings, idle, compacted):
    script = Script().user("Go.").work(16)
    compactor = Compactor(budget="1m", cost_target=4000, timing="cost", **settings)
    monkeypatch.setattr("time.time", lambda: 1000.0)
    assert not compactor.prepare({"messages": script.messages, **fields}).report.compacted
    monkeypatch.setattr("time.time", lambda: 1000.0 + idle)
    block = {"type": "text", "text": "Go on.", "cache_control": {"type": "ephemeral", **marker}}
    messages = [*script.say("Done.").messages, {"role": "user", "content": [block]}]
    assert compactor.prepare({"messages": messages, **fields}).report.compacted == compacted


def test_clear_leaves_file_text_to_a_fold_that_follows():
    script = Script().user("Go.").call("Read", {"file_path": "a.py"}, lines(60, "code")).work(16)
    view = Compactor(budget=count_tokens(script.messages) - 1).prepare(script.messages)
    assert not view.report.messages_folded and " cleared ref=" in text_of(view.messages)
    assert lines(60, "code") in text_of(view.messages)


def test_clear_makes_no_stubs_when_a_fold_is_certain():
    script = Script().user("Go.")
    for number in range(30):
        script.call("Read", {"file_path": f"part_{number}.py"}, lines(40, f"code_{number}"))
        script.call("bash", {"command": f"make part_{number}"}, lines(40, f"output_{number}"))

    def edits(layers):
        report = Compactor(budget=6000, layers=layers).prepare(script.messages).report
        return {layer.name: layer.edits for layer in report.layers if layer.edits}

    assert edits(["clear", "fold"]) == {"fold": 1}
    assert edits(["clear"])["clear"] > 50


def test_the_guard_clips_the_output_of_a_command_that_the_user_ran():
    messages = [
        {"role": "user", "content": "Look."},
        {"role": "bashExecution", "command": "make", "output": lines(300)},
    ]
    compactor = Compactor(budget=8000)
    view = compactor.prepare(messages)
    assert " clipped ref=" in view.messages[1]["output"] and compactor.restore(view.messages) == messages


def test_a_message_stops_being_output_when_the_reply_before_it_is_edited():
    texts = ["Go.", "```bash\nls\n```", f"<output>\n{lines(300)}\n</output>", "Done.", "Thanks."]
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    compactor = Compactor(budget="1m", trigger_turns=2, tail=0)
    assert compactor.prepare(messages).report.reason == "under the trigger"
    messages[1]["content"] = "What did it print?"
    assert compactor.prepare(messages).report.reason.startswith("3 turns in view")
