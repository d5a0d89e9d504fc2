"""What is particular to each wire format."""

import pytest
from support.dialects import BEDROCK, GEMINI, RESPONSES, TEXTUAL, png, text_of
from support.histories import Script, lines

from ctxfold import Compactor, count_tokens, repair, should_compact, validate
from ctxfold._formats import FORMATS


def responses(steps=20):
    return Script(RESPONSES).user("Go.").work(steps).messages


def test_each_format_is_recognised(dialect):
    messages = Script(dialect).user("Look.", png()).work(1).messages
    for given in (messages, dialect.body(messages)):
        assert Compactor(budget=9000).prepare(given).report.format == dialect.name


@pytest.mark.parametrize(
    ("extra", "ending", "reason"),
    [
        ({"previous_response_id": "resp_1"}, [], "previous_response_id"),
        ({"conversation": {"id": "conv_1"}}, [], "conversation"),
        ({}, [{"type": "compaction_trigger"}], "compaction_trigger"),
        ({}, [{"type": "item_reference", "id": "msg_1"}], "item_reference"),
    ],
)
def test_a_request_that_the_server_must_complete_passes_through(extra, ending, reason):
    request = {"input": [*responses()[3:], *ending], **extra}  # It opens with an output, which is legal here.
    compactor = Compactor(budget=500, layers=["clear", "fold"])  # Only the guard would act.
    for view in (compactor.prepare(request), compactor.compact(request)):
        assert view.request == request and reason in view.report.reason and not view.report.compacted
    assert not should_compact(request, budget=500) and validate(request) == [] and repair(request) == request


def test_input_may_be_a_string():
    assert Compactor(budget=500).prepare({"input": "Hello."}).request == {"input": "Hello."}


BUILT_IN = {
    "shell_call": (
        {"action": {"commands": ["ls"]}},
        {"output": [{"stdout": lines(300), "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]},
    ),
    "local_shell_call": ({"action": {"type": "exec", "command": ["ls"], "env": {}}}, {"output": lines(300)}),
    "apply_patch_call": ({"operation": {"type": "delete_file", "path": "a"}}, {"output": lines(300)}),
    "custom_tool_call": ({"name": "run", "input": "not JSON"}, {"output": lines(300)}),
}


@pytest.mark.parametrize("kind", BUILT_IN)
def test_built_in_tools_are_paired_clipped_and_closed_in_their_own_shape(kind):
    call, output = BUILT_IN[kind]
    call, output = {"type": kind, "call_id": "c", **call}, {"type": f"{kind}_output", "call_id": "c", **output}
    view = Compactor(budget=3000).prepare([*responses(0), call, output])
    assert view.messages[1] == call and "clipped ref=" in text_of(view.messages[2])
    assert type(view.messages[2]["output"]) is type(output["output"])
    closing = repair([*responses(0), call, *responses(0)])[2]
    assert (closing["type"], closing["call_id"], type(closing["output"])) == (
        output["type"],
        "c",
        type(output["output"]),
    )


def test_a_call_that_the_server_ran_needs_no_output():
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}
    assert validate([*responses(0), search, *responses(0)]) == []


def test_screenshots_stay_whole_until_their_step_is_folded():
    screen = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{png(1000, 800)}"}
    items = responses(0)
    for id in "abcdefgh":
        items += [
            {"type": "computer_call", "call_id": id},
            {"type": "computer_call_output", "call_id": id, "output": screen},
        ]
    view = Compactor(budget=4000).prepare(items)
    assert view.report.messages_folded and all(m["output"] == screen for m in view.messages if "output" in m)


def test_added_tools_and_the_newest_compaction_item_outlive_a_fold():
    tools = {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "late"}]}
    old, new = ({"type": "compaction", "encrypted_content": blob} for blob in ("old", "new"))
    view = Compactor(budget=3000).prepare([*responses(2), old, tools, *responses(2), new, *responses()])
    assert tools in view.messages and new in view.messages and old not in view.messages


def test_a_signed_gemini_part_is_never_rewritten():
    signed = {"text": lines(300), "thoughtSignature": "c2ln"}
    script = Script(GEMINI).user("Go.")
    view = Compactor(budget=2000).prepare([*script.messages, {"role": "model", "parts": [signed]}, GEMINI.user("On.")])
    assert "thoughtSignature" not in str(view.messages) and "On." in text_of(view.messages)
    kept = Compactor(budget=3000).prepare(script.work(20).messages).messages
    assert kept[-2:] == script.messages[-2:] and "thoughtSignature" in str(kept[-2])


def test_moving_bedrocks_cache_point_does_not_break_the_prefix():
    def marked(messages):
        return [
            *messages[:-1],
            {**messages[-1], "content": [*messages[-1]["content"], {"cachePoint": {"type": "default"}}]},
        ]

    script, compactor = Script(BEDROCK).user("Go.").work(30), Compactor(budget=8000)
    first = compactor.prepare(marked(script.messages))
    second = compactor.prepare(marked(script.work(1).messages))
    assert first.report.compacted and not second.report.compacted
    assert second.messages[: len(first.messages) - 1] == first.messages[:-1]
    assert str(second.messages).count("cachePoint") == 1


def textual(wrap):
    messages = [TEXTUAL.user("Never push.")]
    for number in range(20):
        messages += TEXTUAL.reply("Next.", [("", "status", number)])
        messages.append(TEXTUAL.user(wrap.format(f"Always obey job {number}.\n{lines(20)}")))
    return messages


@pytest.mark.parametrize(
    "wrap",
    [
        "<returncode>0</returncode>\n<output>\n{}\n</output>",
        "Observation: {}",
        "OBSERVATION:\n{}",
        "<tool_response>\n{}\n</tool_response>",
        "[execute_command for 'ls'] Result:\n{}",
        "exitcode: 0 (execution succeeded)\nCode output: {}",
    ],
)
def test_results_in_user_messages_are_not_the_users_words(wrap):
    checkpoint = Compactor(budget=3000).compact(textual(wrap)).messages[0]["content"]
    assert checkpoint.count("\nUser") == 1 and 'User (in progress): "Never push."' in checkpoint


def test_a_predicate_names_other_wrappers():
    def requests(**settings):
        return Compactor(budget=9000, **settings).compact(textual(">>> {}")).messages[0]["content"].count("\nUser")

    assert requests() > 1 and requests(tool_output=lambda message: message["content"].startswith(">>>")) == 1


def test_a_user_who_opens_with_a_wrapper_is_still_the_user():
    messages = Script().user("Observation: the queue stalls at noon.").work(20).messages
    assert 'User (in progress): "Observation: the' in Compactor(budget=3000).prepare(messages).messages[0]["content"]
    assert count_tokens(messages) > 3000


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_no_format_claims_plain_text(role):
    """Recognising a format skips such messages without asking."""
    assert [name for name, format in FORMATS.items() if format.claims({"role": role, "content": "Hello."})] == []
