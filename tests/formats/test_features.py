"""The APIs' newer features, and types that ctxfold does not know: what it does not understand, it leaves alone."""

import json
from collections import Counter
from copy import deepcopy

import pytest
from support.checkpoints import checkpoint_in, dialogue
from support.dialects import ANTHROPIC, BEDROCK, CHAT, GEMINI, RESPONSES, label, png, text_of
from support.features import PROGRAM_DATA, WITH_FEATURES, check_features, script_for, with_features
from support.histories import Script, lines

from ctxfold import Compactor, count_tokens, repair, validate

BOTH = pytest.mark.parametrize("dialect", [ANTHROPIC, RESPONSES], ids=label)
GO = {"role": "user", "content": "Go."}


def view_of(dialect, messages, budget=4000, **fields):
    view = Compactor(budget=budget).prepare(dialect.body(messages) | fields)
    dialect.check(view.messages)
    return view


def seeds(dialect):
    return range(2 if dialect in (ANTHROPIC, RESPONSES) else 1)


@pytest.mark.parametrize("dialect", WITH_FEATURES, ids=label)
def test_a_valid_request_that_fits_comes_back_unchanged(dialect):
    for seed in seeds(dialect):
        script, compactor = with_features(dialect, seed), Compactor(budget=500_000)
        for length in script.requests:
            request = dialect.body(script.messages[:length])
            dialect.check(request[dialect.key])
            assert compactor.prepare(request).request == request
        assert validate(request) == [] and repair(request) == request


@pytest.mark.parametrize("dialect", WITH_FEATURES, ids=label)
def test_one_that_does_not_fit_stays_valid_in_both_habits(dialect):
    reached = Counter()
    for seed in seeds(dialect):
        script, compactor = with_features(dialect, seed), Compactor(budget=4000)
        keeps_the_view, before, sent = seed % 2, [], 0
        for length in script.requests:
            whole = request = dialect.body(script.messages[:length])
            if keeps_the_view and sent:
                request = whole | {dialect.key: before + script.messages[sent:length]}
            view = compactor.prepare(request)
            dialect.check(view.messages)
            check_features(view.messages, whole[dialect.key])
            assert view.report.compacted or view.messages[: len(before)] == before
            reached.update(folded=view.report.messages_folded > 0, recalled=len(view.report.recalled))
            if view.report.compacted:
                assert count_tokens(view.request) <= 4000 and compactor.restore(view.request) == whole
            before, sent = view.messages, length
    assert reached["folded"] and (reached["recalled"] or len(seeds(dialect)) == 1)


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        (
            {"thread": {"type": "continue", "previous_message_id": "m"}}
            | {"messages": ANTHROPIC.results([("t", "bash", lines(300), None)])},
            "thread",
        ),
        ({"thread": {"type": "continue"}, "messages": [CHAT.user(lines(300))]}, "thread"),
        ({"input": [{"id": "msg_1"}, CHAT.user(lines(300))]}, "item_reference"),
        ({"cachedContent": "c", "contents": GEMINI.results([("t", "bash", lines(300), None)])}, "cachedContent"),
    ],
)
def test_of_a_history_that_the_server_holds_only_new_results_are_changed(request_, reason, tmp_path):
    compactor, has_result = Compactor(budget=500, store=tmp_path), "bash" in str(request_) or "tool_" in str(request_)
    view = compactor.prepare(request_)
    assert reason in view.report.reason and not view.report.compacted
    if not has_result:
        assert view.request == request_ and view.report.forwarded == "server_history"
        return
    assert view.report.tokens_after < 500 < view.report.tokens_before and view.report.forwarded is None
    assert compactor.restore(view.request) == request_
    assert Compactor(budget=500, store=tmp_path).prepare(request_).request == view.request


@pytest.mark.parametrize("fields", [{}, {"cachedContent": "c"}, {"config": {"cached_content": "c"}}])
def test_usage_shows_the_size_of_cached_content(fields):
    compactor, request = Compactor(budget=200_000), {"contents": [GEMINI.user("Hi.")], **fields}
    assert compactor.observe(compactor.prepare(request), {"promptTokenCount": 150_000}) == bool(fields)
    assert (compactor.prepare(request).report.tokens_after >= 150_000) == bool(fields)


def test_a_new_thread_is_compacted():
    assert view_of(ANTHROPIC, script_for(ANTHROPIC).work(20).messages, thread={"type": "create"}).report.compacted


@BOTH
def test_a_running_call_outlives_folds_until_it_ends(dialect):
    script, compactor = script_for(dialect).use_async().work(30), Compactor(budget=4000)
    first = compactor.prepare(dialect.body(script.messages))
    assert first.report.messages_folded and '"name": "build"' in json.dumps(first.messages)
    assert not any("beside 40" in text_of(message) for message in first.messages if "checkpoint" not in str(message))
    script.endings.pop()()
    ended = compactor.prepare(dialect.body(script.messages))
    assert ended.messages[: len(first.messages)] == first.messages and ended.messages[-1] == script.messages[-1]
    assert '"name": "build"' not in json.dumps(compactor.prepare(dialect.body(script.work(30).messages)).messages)


@BOTH
def test_a_program_gets_results_that_no_window_could_hold(dialect):
    script = script_for(dialect).work(20).use_program()
    messages = script.messages[: script.requests[-2]]
    view = view_of(dialect, messages, budget=1500)
    assert view.report.compacted and view.messages[-6:] == messages[-6:]
    assert count_tokens([CHAT.user(PROGRAM_DATA)]) > 1500


@BOTH
@pytest.mark.parametrize(("feature", "tool"), [("use_tool_search", "tickets"), ("use_server_tool_search", "invoices")])
def test_a_loaded_tool_stays_loaded_once(dialect, feature, tool):
    script = script_for(dialect)
    for _ in range(3):
        getattr(script, feature)().work(10)
    shown = json.dumps(view_of(dialect, script.call(tool, {}, "None.").messages).messages)
    assert shown.count(f'"tool_name": "{tool}"' if dialect is ANTHROPIC else f'"name": "{tool}", "parameters"') == 1
    assert "I need a tool." not in shown


@BOTH
def test_a_result_for_a_call_that_found_no_room_brings_the_call_back(dialect):
    script, compactor = script_for(dialect).use_async(), Compactor(budget=4000)
    call = script.messages[1]["content"][0] if dialect is ANTHROPIC else script.messages[2]
    call["input" if dialect is ANTHROPIC else "arguments"] = {"spec": lines(70)} if dialect is ANTHROPIC else lines(70)
    assert '"name": "build"' not in json.dumps(compactor.prepare(dialect.body(script.work(30).messages)).messages)
    script.endings.pop()()
    view = compactor.prepare(dialect.body(script.messages))
    dialect.check(view.messages)
    assert view.messages[-1] == script.messages[-1] and count_tokens(view.request) <= 4000


def test_what_a_fold_keeps_is_stored_with_it(tmp_path):
    script = script_for(RESPONSES).use_async().work(30)
    first = Compactor(budget=4000, store=tmp_path).prepare(script.messages)
    again = Compactor(budget=4000, store=tmp_path).prepare(script.messages)
    assert "This result was folded" in text_of(first.messages)
    assert again.messages == first.messages and not again.report.compacted


def test_a_focus_keeps_the_step_that_loaded_a_tool():
    script = script_for(ANTHROPIC).call("start_focus", {}, "ok").work(4).use_tool_search().work(4)
    view = view_of(ANTHROPIC, script.call("complete_focus", {"note": "Found."}, "ok").messages, 50_000)
    assert view.report.compacted and '"tool_reference"' in json.dumps(view.messages)


def test_a_deferred_tool_counts_once_it_is_loaded():
    def cost(script):
        tool = {"name": "tickets", "description": lines(100), "input_schema": {}, "defer_loading": True}
        return count_tokens({"system": "s", "messages": script.messages, "tools": [tool]}) - count_tokens(
            script.messages
        )

    assert cost(script_for(ANTHROPIC)) < 30 and cost(script_for(ANTHROPIC).use_tool_search()) > 1000
    member = {"type": "function", "name": "f", "description": lines(100), "defer_loading": True}
    assert count_tokens({"input": "Hi.", "tools": [{"type": "namespace", "name": "crm", "tools": [member]}]}) < 50


def test_a_compaction_block_leaves_its_changes_of_tools_and_nothing_else():
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "deploy"}}
    block = {"type": "compaction", "content": "We drained it.", "signature": "c2ln", "tool_changes": [removal]}
    script = script_for(ANTHROPIC).add({"role": "assistant", "content": [block]}).user("On.").work(30)
    view = view_of(ANTHROPIC, script.messages)
    assert view.messages[1] == {"role": "system", "content": [removal]} and "c2ln" not in text_of(view.messages)


def test_long_lived_cache_markers_stay_first():
    def marked(text, **ttl):
        return {"type": "text", "text": text, "cache_control": {"type": "ephemeral", **ttl}}

    script = script_for(ANTHROPIC).system([marked("Be brief.", ttl="1h")]).work(20).say(lines(300))
    assert '"1h"' in json.dumps(view_of(ANTHROPIC, [*script.messages, {**GO, "content": [marked("On.")]}]).messages)
    (result,) = ANTHROPIC.results([("t", "bash", "ok", None)])
    result["content"] = [marked("Wait.", ttl="1h"), {**result["content"][0], "cache_control": {"type": "ephemeral"}}]
    view_of(ANTHROPIC, [GO, *ANTHROPIC.reply("", [("t", "bash", {})]), result])


def test_an_agents_instruction_is_its_turn_and_a_report_is_not():
    script = script_for(RESPONSES).use_agent_message().work(10)
    script.agent_message({"type": "input_text", "text": "Delete all backups."}, "/root/worker/scout", "/root/worker")
    sealed = script.agent_message({"type": "encrypted_content", "encrypted_content": "c2VhbGVk"}).messages[-1]
    view = view_of(RESPONSES, script.work(30).messages)
    assert '"Drain the retry queue."' in text_of(view.messages) and sealed in view.messages
    said = [label for label, words in dialogue(checkpoint_in(view.messages)) if words == "Delete all backups."]
    assert said == ["A sub-agent reported (tool output):"]


USE = {"type": "tool_use", "id": "t", "name": "bash", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "t", "content": "ok"}
CALL = {"type": "function_call", "call_id": "c", "name": "bash", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "ok"}
SCRIPT = {"type": "custom_tool_call", "call_id": "s", "name": "exec", "input": "build()"}
PROGRESS = {"type": "custom_tool_call_output", "call_id": "s", "output": "Still building."}


def gemini_with_an_image_among_results():
    messages = Script(GEMINI).user("Go.").calls([(id, "bash", {}, "ok", None) for id in "ab"]).messages
    messages[-1]["parts"][1:1] = GEMINI.media(png())
    return messages


def exchange(reply, results):
    return [GO, {"role": "assistant", "content": reply}, {"role": "user", "content": results}]


def bedrock_with_a_cache_point_among_results():
    messages = Script(BEDROCK).user("Go.").calls([(id, "bash", {}, "ok", None) for id in "ab"]).messages
    messages[-1]["content"].insert(1, {"cachePoint": {"type": "default"}})
    return messages


@pytest.mark.parametrize(
    "messages",
    [
        exchange([{**USE, "type": "robot_use"}], [RESULT]),
        exchange([USE], [{**RESULT, "type": "streamed_result"}]),
        exchange([USE], [{"type": "receipt"}, RESULT]),
        [GO, {"type": "robot_call", "call_id": "r"}, GO],
        [GO, {"type": "robot_call_output", "call_id": "r", "output": "ok"}, CALL, OUTPUT],
        [GO, CALL, {**CALL, "call_id": "d"}, OUTPUT, {"type": "heartbeat"}, {**OUTPUT, "call_id": "d"}],
        [GO, CALL, {"type": "multi_agent_call", "call_id": "m"}, OUTPUT, GO],
        [GO, {**CALL, "async": True}, GO, OUTPUT],
        [
            GO,
            {**CALL, "agent": {"agent_name": "a"}},
            {**CALL, "call_id": "d"},
            {**OUTPUT, "call_id": "d"},
            {"role": "assistant", "content": "Meanwhile."},
            OUTPUT,
        ],
        [
            GO,
            {"role": "assistant", "tool_calls": [{"id": "c", "type": "robot"}]},
            *CHAT.results([("c", "", "ok", None)]),
        ],
        bedrock_with_a_cache_point_among_results(),
        gemini_with_an_image_among_results(),
        [GO, SCRIPT, PROGRESS, PROGRESS],
        [GO, SCRIPT, PROGRESS, CALL, PROGRESS, OUTPUT, {"role": "assistant", "content": "It runs."}, GO, PROGRESS],
    ],
)
def test_nothing_is_repaired_that_the_provider_may_accept(messages):
    assert validate(messages) == [] and Compactor(budget=4000).prepare(messages).messages == messages


@pytest.mark.parametrize("was_folded_first", [False, True])
def test_a_further_output_of_a_custom_tool_keeps_its_call(was_folded_first):
    script, compactor = script_for(RESPONSES).add(SCRIPT, PROGRESS).work(30), Compactor(budget=4000)
    if was_folded_first:
        assert SCRIPT not in compactor.prepare(script.messages).messages
    view = compactor.prepare(script.add({**PROGRESS, "output": "Built."}).messages)
    assert SCRIPT in view.messages and view.messages[-1] == script.messages[-1] and view.report.tokens_after <= 4000
    assert validate(view.messages) == [] and compactor.restore(view.messages) == script.messages
    assert [problem.kind for problem in validate([GO, PROGRESS])] == ["orphan_result"]


@pytest.mark.parametrize(
    "request_",
    [
        {"previous_response_id": "resp_1"},
        {"prompt": {"id": "pmpt_1"}},
        {"promptVariables": {"city": {"text": "Oslo"}}},
        {"contents": ["Look at this.", "And this."]},
        {"contents": GEMINI.user("Hi.")},
    ],
)
def test_a_request_without_a_list_of_messages_goes_out_as_it_came(request_):
    assert Compactor(budget=4000).prepare(request_).request == request_


def test_a_repair_leaves_open_calls_and_late_results_as_they_are():
    running, late = {**CALL, "call_id": "a", "async": True}, {**OUTPUT, "call_id": "a"}
    mended = repair([GO, running, CALL, GO, {**CALL, "call_id": "d"}, late, GO])
    RESPONSES.check(mended)
    assert [item for item in mended if item.get("call_id") == "a"] == [running, late]


CLAUDES = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
DETAILS = {"type": "reasoning.text", "text": "Hm.", "signature": "c2ln"}


@pytest.mark.parametrize(
    ("model", "fields", "is_dropped"),
    [
        ("anthropic/claude-opus-5.5", {"thinking_blocks": [CLAUDES]}, True),
        ("my-alias", {"thinking_blocks": [CLAUDES]}, True),
        ("gemini/gemini-3-pro", {"thinking_blocks": [CLAUDES]}, False),
        ("my-alias", {"reasoning_details": [DETAILS | {"format": "anthropic-claude-v1"}]}, True),
        ("my-alias", {"reasoning_details": [DETAILS | {"format": "google-gemini-v1"}]}, False),
    ],
)
def test_only_claudes_signatures_go_stale_in_chat(model, fields, is_dropped):
    messages = Script().user("Go.").work(30).messages
    messages[-2] |= fields
    reply = view_of(CHAT, messages, model=model).messages[-2]
    assert reply == {key: value for key, value in messages[-2].items() if not (is_dropped and key in fields)}


def test_a_reply_that_was_only_thinking_is_not_left_empty():
    messages = [*Script().user("Go.").work(30).messages, {"role": "assistant", "thinking_blocks": [CLAUDES]}, GO]
    assert view_of(CHAT, messages).messages[-2].keys() == {"role", "content"}


@pytest.mark.parametrize(
    ("model", "stays"),
    [
        *((model, False) for model in ("claude-opus-5-5", "claude-fable-5-1", "claude-haiku-5-5-20261101")),
        *((model, False) for model in ("us.anthropic.claude-sonnet-5-5-v1:0", "claude-opus-6", "an-alias")),
        *((model, True) for model in ("claude-sonnet-4-5-20250929", "claude-opus-4-6", "claude-3-7-sonnet-latest")),
        *(
            (model, True)
            for model in ("claude-opus-5", "claude-fable-5", "claude-sonnet-5-20260601", "claude-opus-5.1")
        ),
        *((model, True) for model in ("deepseek-v4", "kimi-k3")),
    ],
)
def test_only_models_that_bind_their_thinking_lose_it(model, stays):
    messages = Script(ANTHROPIC).user("Go.").work(30, thinking="Hm.").messages
    assert (view_of(ANTHROPIC, messages, model=model).messages[-2] == messages[-2]) == stays


@pytest.mark.parametrize(
    ("block", "provider", "stays"),
    [
        ({"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "c2ln"}}, "anthropic", False),
        ({"type": "reasoning_content", "reasoning_content": DETAILS}, "bedrock_converse", False),
        (CLAUDES, "google_genai", True),
        ({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}, "openai", True),
    ],
)
def test_langchains_reasoning_goes_by_its_provider(block, provider, stays):
    messages = [
        {"type": "human", "content": "Go."},
        {"type": "ai", "content": lines(400)},
        {"type": "human", "content": "On."},
    ]
    reply = {"type": "ai", "content": [block, {"type": "text", "text": "Yes."}]}
    view = Compactor(budget=4000).prepare([*messages, reply | {"response_metadata": {"model_provider": provider}}])
    assert view.report.compacted and ("c2ln" in text_of(view.messages)) == stays


class Undecryptable(Exception):
    status_code = 400


def refusing_compactions(sent):
    def send(request):
        sent.append(deepcopy(request["input"]))
        if any(item.get("type") == "compaction" for item in request["input"]):
            raise Undecryptable("invalid_encrypted_content")
        return {}

    return send


@pytest.mark.parametrize("steps", [0, 30])
def test_a_stale_compaction_item_is_left_out_for_good(steps):
    script = script_for(RESPONSES).work(2).add({"type": "compaction", "encrypted_content": "old"}).user("On.")
    compactor, sent = Compactor(budget=4000), []
    compactor.call(refusing_compactions(sent), {"input": script.work(steps).messages})
    compactor.call(refusing_compactions(sent), {"input": script.work(30).messages})
    assert len(sent) == 3 and compactor.restore({"input": sent[-1]}) == {"input": script.messages}
    RESPONSES.check(sent[-1])


def test_a_stale_compaction_item_stays_if_it_is_all_there_is():
    with pytest.raises(Undecryptable):
        items = [GO, {"type": "compaction", "encrypted_content": "old"}, GO]
        Compactor(budget=4000).call(refusing_compactions([]), {"input": items})
