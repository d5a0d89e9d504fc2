"""The agent's own tools: recall, search and focus."""

import json
import random
import re
from itertools import pairwise

import pytest
from support.dialects import ANTHROPIC, CHAT, RESPONSES, alternates, text_of
from support.histories import Script, lines, random_call

from ctxfold import Compactor, InvalidInput, count_tokens, tool_definitions, validate


def start(script, prefix=""):
    return script.call(f"{prefix}start_focus", {"topic": "the retry bug"}, "Focus started.")


def complete(script, note="The retry limit is in queue.py.", prefix=""):
    return script.call(f"{prefix}complete_focus", {"summary": note}, "Focus complete.")


def explored(dialect=CHAT, prefix=""):
    script = start(Script(dialect).user("Fix the retries.").work(2), prefix)
    script.call("Read", {"file_path": "queue.py"}, lines(40, "code"), thinking="Hm.")
    script.call("bash", {"command": "make check"}, "Error: limit_42 is undefined")
    return script.work(3)


def views(script, **settings):
    compactor = Compactor(**{"budget": 100_000} | settings)
    return [compactor.prepare(script.messages[:length]) for length in script.requests]


@pytest.mark.parametrize("prefix", ["", "mcp__ctxfold__", "ctxfold_"])
def test_a_completed_focus_folds_at_once_and_leaves_its_note_and_the_ledger(dialect, prefix):
    script = complete(explored(dialect, prefix), prefix=prefix).work(2)
    *_, before, folded, _, last = views(script)
    opened, shown = script.requests[3], text_of(folded.messages)
    dialect.check(folded.messages)
    assert folded.report.compacted and not before.report.compacted and not last.report.compacted
    assert (
        folded.messages[:opened] == script.messages[:opened]
        and last.messages[: len(folded.messages)] == folded.messages
    )
    assert "The retry limit is in queue.py." in shown and "code 9:" not in shown
    assert "- read: queue.py" in shown and "limit_42 is undefined" in shown


def test_a_user_turn_inside_a_focus_is_kept_with_its_answer(dialect):
    script = complete(explored(dialect).say("Shall I go on?").user("Yes, but never touch main.").work(3))
    view = views(script)[-1]
    shown = text_of(view.messages)
    dialect.check(view.messages)
    assert alternates(dialect.voices(view.messages)) and shown.count("holds 37 items") == 2
    assert shown.index("Shall I go on?") < shown.index("Yes, but never touch main.") < shown.index("The retry limit")


def test_nested_focuses_fold_from_the_inside_out():
    script = complete(start(explored()).work(3), "Inner.")
    inner = text_of(views(script)[-1].messages)
    assert "Inner." in inner and "code 9:" in inner and inner.count("holds 37 items") == 6
    outer = text_of(views(complete(script.work(1), "Outer."))[-1].messages)
    assert "Outer." in outer and "Inner." not in outer and outer.count("holds 37 items") == 2


def test_unclosed_unmatched_empty_and_failed_calls_change_nothing():
    failed = complete(explored(ANTHROPIC))
    failed.messages[-1]["content"][0]["is_error"] = True
    empty = complete(start(Script().user("Go.")))
    refused = explored().call("complete_focus", {}, "Error: summary is required.")
    namesakes = complete(explored(prefix="re"), prefix="auto")
    for script in (explored(), refused, namesakes, complete(Script().user("Go.").work(5)), empty, failed):
        assert views(script)[-1].messages == script.messages


def test_notes_outlive_a_fold():
    view = views(complete(explored()).work(30), budget=5000)[-1]
    assert view.report.messages_folded > 20 and "The retry limit is in queue.py." in text_of(view.messages[0])


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_calls_keeps_the_promises_in_both_habits(dialect, seed):
    rng, script = random.Random(seed), Script(dialect).user("Go.")
    for n in range(45):
        if (roll := rng.random()) < 0.3:
            (start if roll < 0.15 else complete)(script)
        elif roll < 0.4:
            script.say("Well?").user(f"Turn {n}.")
        else:
            script.calls([random_call(rng, next(script.ids))], thinking="Hm." if roll < 0.6 else None)
    settings = {"budget": [3000, 8000, 50_000][seed], "focus_reminder": 4}
    keeper, kept, seen, made = Compactor(**settings), [], 0, views(script, **settings)
    for length, view in zip(script.requests, made, strict=True):
        dialect.check(view.messages)
        assert count_tokens(view.messages) <= view.report.tokens_after <= settings["budget"] and not validate(
            view.messages
        )
        assert all(text in text_of(view.messages) for at, text in script.typed if at <= length)
        kept, seen = json.loads(json.dumps(keeper.prepare(kept + script.messages[seen:length]).messages)), length
        assert kept == view.messages and keeper.restore(kept) == script.messages[:length]
    assert all(b.report.compacted or b.messages[: len(a.messages)] == a.messages for a, b in pairwise(made))


def test_the_reminder_comes_every_fifteen_calls_and_breaks_no_cache():
    script = start(Script().user("Go.").work(20)).work(16)
    made = views(script, focus_reminder=15)
    results = [message["content"] for message in made[-1].messages if message["role"] == "tool"]
    assert [n for n, text in enumerate(results, 1) if "call start_focus" in text] == [15, 36]
    assert results[14].endswith(script.messages[30]["content"])
    assert all(b.messages[: len(a.messages)] == a.messages for a, b in pairwise(made))
    assert views(script)[-1].messages == script.messages


def test_clearing_a_reminder_does_not_bring_on_another_when_the_request_is_retried():
    script, compactor = Script().user("Go.").work(22), Compactor(budget=6000, focus_reminder=8, layers="clear")
    for length in script.requests:
        view = compactor.prepare(script.messages[:length])
        assert compactor.prepare(script.messages[:length]).messages == view.messages
    assert " cleared ref=" in view.messages[16]["content"]


def test_the_agent_searches_and_recalls_only_its_own_conversation():
    compactor = Compactor(budget=5000)
    mine = compactor.prepare(Script().user("Mine.").call("bash", {}, lines(900)).messages)
    other = compactor.prepare(Script().user("Other.").messages)
    found = compactor.run_tool(mine, "mcp__ctxfold__search_history", '{"query": "row 444"}')
    ref, line = re.match(r"ref=(\w+) line (\d+)", found).groups()
    assert compactor.run_tool(mine, "recall", {"ref": ref, "lines": int(line)}) == lines(444).split("\n")[-1]
    assert compactor.run_tool(mine, "recall", {"ref": ref, "pattern": "ROW 444:|(a+)+$"}).startswith("444: row 444")
    assert 900 < count_tokens([CHAT.user(compactor.run_tool(mine, "recall", {"ref": ref, "max_tokens": 0}))]) < 1010
    theirs = {"ref": ref, "conversation": mine.report.conversation}
    assert compactor.run_tool(other, "recall", theirs).startswith("Error: no original")
    assert compactor.run_tool(other, "search_history", {"query": "row"}) == "No match."


@pytest.mark.parametrize("arguments", [None, "{", [], {}, {"ref": "../x"}, {"ref": "0", "offset": "-1"}])
def test_a_models_mistake_is_told_to_the_model(arguments):
    compactor = Compactor(budget=5000)
    view = compactor.prepare(Script().user("Go.").messages)
    assert compactor.run_tool(view, "recall", arguments).startswith("Error: ")
    with pytest.raises(InvalidInput, match="unknown tool"):
        compactor.run_tool(view, "bash", arguments)


def test_a_folded_focus_can_be_recalled():
    compactor = Compactor(budget=100_000)
    view = compactor.prepare(complete(explored()).messages, tools=tool_definitions(focus=True))
    ref = re.search(r"focus ref=(\w+)\].* Call recall with this ref", view.messages[-1]["content"])[1]
    assert lines(40, "code") in compactor.run_tool(view, "recall", {"ref": ref})


def test_a_checkpoint_names_the_tool_only_if_the_agent_has_it(dialect):
    messages, tools = Script(dialect).user("Go.").work(30).messages, tool_definitions(dialect.name)
    prefixed = json.loads(re.sub('"name": "', '"name": "mcp__fold__', json.dumps(tools)))
    for given, hint in (
        (tools, "Call recall with"),
        (prefixed, "Call mcp__fold__recall with"),
        (tools[:1], "get it again"),
    ):
        assert hint in text_of(Compactor(budget=5000).compact(messages, tools=given).messages[0])


def test_the_definitions_pass_the_providers_own_types():
    from anthropic.types import ToolParam
    from botocore.session import Session
    from botocore.validate import validate_parameters
    from google.genai import types
    from openai.types.chat import ChatCompletionToolParam
    from openai.types.responses import FunctionToolParam
    from pydantic import TypeAdapter

    for format, kind in (
        ("openai-chat", ChatCompletionToolParam),
        ("openai-responses", FunctionToolParam),
        ("anthropic", ToolParam),
    ):
        tools = tool_definitions(format, focus=True)
        assert len(tools) == 4 and TypeAdapter(list[kind]).validate_python(tools) == tools
    assert types.Tool.model_validate(tool_definitions("gemini")[0]).function_declarations[0].name == "recall"
    shape = Session().get_service_model("bedrock-runtime").shape_for("ToolConfiguration")
    validate_parameters({"tools": tool_definitions("bedrock", focus=True)}, shape)


@pytest.mark.parametrize("steps", [0, 3], ids=["from the start", "added on a resume"])
def test_stubs_name_the_tool_when_it_is_defined_among_the_messages(steps):
    tools = [{"type": "function", "name": name, "parameters": {}} for name in ("recall", "search_history")]
    items = Script(RESPONSES).user("Go.").work(30).messages
    place = len(Script(RESPONSES).user("Go.").work(steps).messages) if steps else 0
    items.insert(place, {"type": "additional_tools", "role": "developer", "tools": tools})
    view = Compactor(budget=10_000).prepare({"input": items})
    assert "Call recall with" in text_of(view.messages) and "search_history" in text_of(view.messages)
    folded = Compactor(budget=10_000).compact({"input": items})
    assert any(item.get("tools") == tools for item in folded.messages)


@pytest.mark.parametrize("wrapper", ["", "Chunk ID: a5fde3\nOutput:\n", "<untrusted_context>\n"])
@pytest.mark.parametrize("is_folded", [False, True])
def test_a_match_says_which_of_several_like_results_it_is_in(is_folded, wrapper):
    rents = {"alder": 278_500, "birch": 242_000, "cedar": 340_500}
    script, compactor = Script().user("Read the surveys."), Compactor(budget=4000)
    for site, rent in rents.items():
        survey = f"{wrapper}# Survey of {site}\n{lines(150, site[0])}\nThe rent is {rent}."
        script.call("get_survey", {"site": site}, survey)
    script.work(6)
    view = (compactor.compact if is_folded else compactor.prepare)(script.messages)
    found = compactor.run_tool(view, "search_history", {"query": "rent"})
    assert {site: int(rent) for site, rent in re.findall(r": # Survey of (\w+) … The rent is (\d+)", found)} == rents
