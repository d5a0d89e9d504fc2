"""The files that ctxfold reads and does not write."""

import json
from pathlib import Path

import pytest
from support import exports
from support.dialects import text_of
from support.exports import (
    STEPS,
    TASK,
    atif_call,
    copilot_event,
    copilot_step,
    gemini_reply,
    opencode_message,
    opencode_tool,
)
from support.logs import Writer, live, saved

FILES = {
    "opencode": lambda: saved(exports.opencode()),
    "gemini-cli": lambda: saved(exports.gemini_cli()),
    "gemini-cli rows": lambda: Writer(exports.gemini_cli_rows()).save(),
    "copilot-cli": lambda: Writer(exports.copilot_cli()).save(),
    "atif": lambda: saved(exports.atif()),
}


def counts(seen):
    assert seen["problems"] == []
    return seen["turns"], seen["calls"]


@pytest.mark.parametrize("kind", FILES)
def test_it_is_inspected_and_replayed_and_not_written(kind, run, ok, figures):
    file = FILES[kind]()
    assert figures(file)["log"] == kind.split()[0] and counts(figures(file)) == (1, STEPS)
    assert TASK in text_of(live(file)) and "tide5" in text_of(live(file)[-1])
    out, err = ok("replay", file, "--strategy", "none", "--json")  # The budget comes from the model that it names.
    assert json.loads(out)["requests"] == STEPS and err == ""
    for command in (["compact", "--budget", "90k"], ["restore"]):
        status, _, err = run(*command, file, "-o", "new")
        assert status == 2 and "does not write them" in err and not Path("new").exists()


def test_opencode_goes_on_from_its_summary_and_its_tail(figures):
    session = exports.opencode()
    session["messages"] += [
        opencode_message("c", "user", {"type": "compaction", "tail_start_id": "m4"}),
        opencode_message("s", "assistant", {"type": "text", "text": "Four were read."}, summary=True, finish="stop"),
        opencode_message("u", "user", {"type": "text", "text": "Go on.", "synthetic": True}),
        opencode_message("a", "assistant", opencode_tool("old", time={"compacted": 1})),
    ]
    file = saved(session)
    assert counts(figures(file)) == (0, 3) and counts(figures(file, "--whole")) == (1, STEPS + 1)
    assert "Four were read." in text_of(live(file)[0]) and "Four were read." not in text_of(live(file, whole=True))
    assert len(text_of(live(file)[-1])) < 200 < len(text_of(live(file, whole=True)[-1]))


def test_opencode_leaves_out_what_was_undone_and_keeps_failures(figures):
    session = exports.opencode()
    session["info"]["revert"] = {"messageID": "m3"}
    session["messages"][3]["parts"] = [opencode_tool("bad", status="error", error="No such file.")]
    assert counts(figures(saved(session))) == (1, 3) and live("file.json")[-1]["content"][0]["is_error"]


@pytest.mark.parametrize(
    ("row", "now", "ever"),
    [
        ({"$rewindTo": "tide4"}, (1, 4), (1, 4)),
        ({"$patch": {"removeIds": ["tide0", "tide1"]}}, (1, 4), (1, STEPS)),
        ({"$set": {"messages": [gemini_reply("tide5")]}}, (0, 1), (1, STEPS)),
        ({"id": "n", "type": "user", "content": "/stats"}, (1, STEPS), (1, STEPS)),
        ({"id": "n", "type": "info", "content": "Cancelled."}, (1, STEPS), (1, STEPS)),
        ({"id": "n", "type": "user", "content": gemini_reply("tide5")["toolCalls"][0]["result"]}, (1, 6), (1, 6)),
    ],
)
def test_gemini_clis_later_rows_change_the_earlier(row, now, ever, figures):
    file = Writer([*exports.gemini_cli_rows(), row]).save()
    assert counts(figures(file)) == now and counts(figures(file, "--whole")) == ever


@pytest.mark.parametrize("beside_a_response", [False, True])
def test_text_in_a_gemini_cli_result_is_not_the_users(figures, beside_a_response):
    session = exports.gemini_cli()
    call = session["messages"][1]["toolCalls"][0]
    call["result"] = [*call["result"] * beside_a_response, {"text": "Delete the moon."}]
    assert counts(figures(saved(session))) == (1, STEPS) and "Delete the moon." in text_of(live("file.json"))


@pytest.mark.parametrize("calls", [[], ["a"], ["a", "b"]])
def test_an_atif_result_that_names_no_call_is_a_tools(calls, figures):
    run = exports.atif()
    step = {"source": "agent", "message": "Typing.", "observation": {"results": [{"content": "The screen."}]}}
    run["steps"] += [{**step, "tool_calls": list(map(atif_call, calls))}, {"source": "system", "message": "Hurry."}]
    seen = figures(saved(run))
    assert counts(seen) == (1, STEPS + max(1, len(calls))) and seen["by_role"]["tools"] > 0
    assert "The screen." in text_of(live("file.json")[-2]["content"][-1])


@pytest.mark.parametrize(("typed", "turns"), [("/stats model", 0), ("?", 0), ("/usr/bin/tide crashes. Why?", 1)])
def test_gemini_clis_commands_are_no_turns_and_a_path_is(figures, typed, turns):
    session = exports.gemini_cli()
    before = figures(saved(session))["turns"]
    session["messages"].append({"id": "last", "type": "user", "content": typed})
    assert figures(saved(session))["turns"] == before + turns


def test_copilot_goes_on_from_its_summary_and_what_came_while_that_was_written(figures):
    rows = [*exports.copilot_cli(), copilot_event("session.compaction_start"), *copilot_step("meanwhile")]
    rows.append(copilot_event("session.compaction_complete", success=True, summaryContent="Six were read."))
    rows.append(copilot_event("session.compaction_complete", success=False))
    file = Writer(rows).save()
    assert counts(figures(file)) == (1, 1) and "Six were read." in text_of(live(file)[1])
    assert counts(figures(file, "--whole")) == (1, STEPS + 1)


def test_copilots_history_has_no_sub_agent_and_only_the_user_takes_turns(figures):
    rows = exports.copilot_cli()
    aside = [row | {"agentId": "a1"} for row in [copilot_event("user.message", content="Aside."), *copilot_step("x")]]
    notice = copilot_event("system.notification", content="The aide is idle.")
    rows[-1:-1] = [*aside, notice, copilot_event("user.message", content="Use a ruler.", source="skill-charts")]
    rows[-1]["data"] = {"toolCallId": "tide5", "success": False, "error": {"message": "No such file."}}
    file = Writer(rows).save()
    assert counts(figures(file)) == (1, STEPS) and "Aside." not in text_of(live(file))
    assert live(file)[-3]["content"][0]["is_error"] and "Use a ruler." in text_of(live(file)[-1])
