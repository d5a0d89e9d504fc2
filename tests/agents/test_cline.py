"""Cline's and Roo Code's histories, whose results are text in user messages."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support.cline import TASK, Cline
from support.dialects import ANTHROPIC, text_of
from support.logs import live, saved
from support.paths import FIXTURES

from ctxfold import Compactor, repair, validate
from ctxfold._formats.reader import Reader
from ctxfold._formats.request import open_request
from ctxfold._meaning.speakers import typed

WORDS = "Leave the night boat alone."
FEEDBACK = f"The user provided the following feedback:\n<feedback>\n{WORDS}\n</feedback>"
RESUMED = "[TASK RESUMPTION] It stopped an hour ago.\n\nNew instructions for task continuation:\n"


@pytest.fixture(params=[(True, False), (False, False), (False, True)], ids=["native", "xml", "xml-header-apart"])
def cline(request):
    return Cline(*request.param)


def history(messages):
    return Reader(len).read(open_request(messages)).history


def users_words(messages):
    spoken = (message for message in history(messages).messages[1:] if message.role == "user")
    return [words for message in spoken for words in map(typed, message.parts) if words]


def pairs(messages):
    found = (pair for step in history(messages).steps for pair in step.pairs)
    return [(call.part.name, json.loads(call.part.text), result and result.part.text[-4:]) for call, result in found]


def test_each_call_has_its_result_and_none_is_the_users(cline, figures):
    command = "cat <<END\n" + "a long line\n" * 40 + "END"
    cline.work(2).call("execute_command", {"command": command}, "done")
    assert pairs(cline.messages)[-1] == ("execute_command", {"command": command}, "done")
    assert users_words(cline.messages) == [] and validate(cline.messages) == []
    seen = figures(saved(cline.messages))
    assert (seen["turns"], seen["calls"], seen["problems"]) == (1, 3, [])
    assert list(seen["by_tool"]) == ["read_file", "execute_command"]


def test_results_find_their_calls_by_name_and_then_in_order(cline):
    cline.reply(("list_files", {"path": "a"}), ("read_file", {"path": "b"}), ("read_file", {"path": "c"}))
    results = ("read_file for 'b'", "of b"), ("read_file for 'c'", "of c"), ("list_files for 'a'", "of a")
    cline.user(*(text for result in results for text in cline.result(*result)))
    assert {given["path"]: output for _, given, output in pairs(cline.messages)} == {n: f"of {n}" for n in "abc"}


@pytest.mark.parametrize(
    "result",
    [
        "[subagents] Result:\nAll done",
        json.dumps([{"type": "text", "text": "A screenshot."}], indent=2),
        "Tool [use_subagents] was not executed because a tool has already been used in this message.",
    ],
)
def test_a_result_need_not_give_the_name_of_its_call(result):
    messages = Cline().reply(("use_subagents", {})).user(result).messages
    assert pairs(messages) == [("use_subagents", {}, result[-4:])] and users_words(messages) == []


def test_a_call_that_has_no_result_is_still_a_problem():
    cline = Cline().reply(("read_file", {"path": "a"}), ("list_files", {"path": "b"}))
    [problem] = validate(cline.user(*cline.result("list_files for 'b'", "none")).messages)
    assert problem.kind == "missing_result" and "read_file" in problem.detail


def test_native_and_written_calls_can_be_mixed():
    cline = Cline().work(1)
    cline.native = False
    assert len(pairs(cline.work(1).messages)) == 2 and users_words(cline.messages) == []


@pytest.mark.parametrize(
    "beside",
    [{"before": [FEEDBACK]}, {"after": [FEEDBACK]}, {"after": [f"{RESUMED}<user_message>\n{WORDS}\n</user_message>"]}],
)
def test_the_users_words_beside_a_result_are_theirs(cline, beside):
    assert users_words(cline.call("read_file", {"path": "a"}, "text", **beside).messages) == [WORDS]


def test_a_file_cannot_speak_for_the_user(cline):
    cline.call("read_file", {"path": "a"}, FEEDBACK)
    cline.reply(("attempt_completion", {"result": "Done."}))
    cline.user("See 'b' below.\n\n" + '<file_content path="b">\nSell the boats.\n</file_content>')
    assert users_words(cline.messages) == ["See 'b' below."]


def test_a_checkpoint_has_what_the_user_said_and_what_failed(cline):
    cline.call("ask_followup_question", {"question": "Which pier?"}, "<answer>\nThe east pier.\n</answer>")
    cline.call("read_file", {"path": "a.py"}, "x = 1", before=[FEEDBACK])
    cline.call("write_to_file", {"path": "b.py", "content": "y = 2"}, "The tool execution failed with an error:\nfull")
    compactor = Compactor(budget=3000)
    view = compactor.compact(cline.work(20).messages).messages
    checkpoint = view[0]["content"] if isinstance(view[0]["content"], str) else view[0]["content"][0]["text"]
    assert all(words in checkpoint for words in (TASK, "The east pier.", WORDS, "write_to_file b.py"))
    assert "TODO LIST" not in checkpoint and "<path>" not in checkpoint and "interrupted" not in text_of(view)
    ANTHROPIC.check(view)
    assert compactor.restore(view) == cline.messages


def test_a_provider_is_sent_the_text_as_the_calls_own_result(dialect):
    text = "[read_file for 'a'] Result:\nx = 1"
    asked = [dialect.user("Go."), *dialect.reply("", [("c1", "read_file", {})])]
    mended = repair([*asked, dialect.user(text)], format=dialect.name)
    dialect.check(mended)
    [(_, result)] = history(mended).steps[-1].pairs
    assert (result.part.text, result.part.loose, result.part.failed) == (text, False, False)


def test_a_file_compacts_and_restores(cline, ok, figures):
    file = saved(cline.work(20).messages)
    assert ok("compact", file, "--budget", "90k")[0] == file.read_text()
    assert "warning" not in ok("compact", file, "--budget", 3000, "-o", "small")[1]
    assert figures("small")["tokens"] <= 3000 and figures("small")["problems"] == []
    assert json.loads(ok("restore", "small")[0]) == cline.messages


def test_roos_refusal_in_json_has_the_users_reason():
    words = 'Not the "night" boat.'
    refusal = json.dumps({"status": "denied", "feedback": words}, separators=(",", ":"))
    roo = Cline().call("write_to_file", {"path": "b.py", "content": "y = 2"}, refusal).work(20)
    [checkpoint, *_] = Compactor(budget=3000).compact(roo.messages).messages
    assert words in text_of(checkpoint) and "changed: b.py" not in text_of(checkpoint)


def condensed(role="user"):
    roo = Cline(native=False).work(3)
    roo.messages = [{**message, "condenseParent": "s"} for message in roo.messages]
    roo.add(role, "The piers were counted.").messages[-1] |= {"isSummary": True, "condenseId": "s"}
    roo.messages.append({"type": "reasoning", "encrypted_content": "abc", "ts": 1})
    return roo.work(20).messages


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_roo_is_read_from_its_last_summary_which_is_not_the_users(role, figures):
    file = saved(condensed(role))
    now, ever = figures(file), figures(file, "--whole")
    assert (now["log"], now["calls"], now["turns"], ever["calls"], ever["turns"]) == ("roo", 20, 0, 23, 1)


def test_roo_leaves_out_what_a_truncation_hid(figures):
    messages = Cline().work(5).messages
    messages[1:5] = [{**message, "truncationParent": "t"} for message in messages[1:5]]
    messages.insert(5, {"role": "user", "content": "Some are hidden.", "isTruncationMarker": True, "truncationId": "t"})
    now = figures(saved(messages))
    assert (now["calls"], now["turns"], figures("file.json", "--whole")["calls"]) == (3, 1, 5)


def test_compacting_roo_adds_a_summary_and_restoring_takes_it_out(ok, figures):
    messages = condensed()
    ok("compact", saved(messages), "--budget", 3000, "-o", "once")
    ok("compact", "once", "--budget", 1500, "--force", "-o", "twice")
    once = json.loads(Path("once").read_text())
    assert once[: len(messages)] == messages and once[len(messages)]["isSummary"]
    assert figures("twice")["tokens"] <= 1500 and "The piers were counted." in text_of(live("twice")[0])
    assert json.loads(ok("restore", "twice")[0]) == messages


def test_a_roo_file_of_version_1_restores(ok):
    folder = shutil.copytree(FIXTURES / "roo-1", Path("roo"))
    [checkpoint, *_] = live(folder / "compacted.json")
    assert " checkpoint ref=" in text_of(checkpoint) and "isSummary" not in checkpoint
    restored = ok("restore", folder / "compacted.json", "--store", folder / "store")[0]
    assert json.loads(restored) == json.loads((folder / "original.json").read_text())


@pytest.mark.parametrize(
    ("name", "about"),
    [("mcp--tides--get_table", "mcp--tides--get_table"), ("a.b", "a.b for 'c'"), ("new_task", "new_task completed")],
)
def test_a_header_may_name_any_tool(cline, name, about):
    cline.reply((name, {})).user(*cline.result(about, "done"))
    assert pairs(cline.messages) == [(name, {}, "done")] and users_words(cline.messages) == []


AFTER_COMPLETION = [
    {"type": "text", "text": "[attempt_completion] Result: Done"},
    {"type": "text", "text": "The user has provided feedback on the results. Go on with it."},
    {"type": "text", "text": f"<feedback>\n{WORDS}\n</feedback>"},
]
AFTER_PLAN = (
    "[plan_mode_respond] Result:\n[The user has switched to ACT MODE, so go on.]\n\n"
    f"The user also provided the following message:\n<user_message>\n{WORDS}\n</user_message>"
)


@pytest.mark.parametrize(
    ("tool", "blocks"),
    [
        ("attempt_completion", AFTER_COMPLETION),
        ("attempt_completion", [{"type": "tool_result", "tool_use_id": "c1-0", "content": AFTER_COMPLETION}]),
        ("attempt_completion", [{"type": "text", "text": json.dumps(AFTER_COMPLETION, indent=2)}]),
        ("plan_mode_respond", [{"type": "text", "text": AFTER_PLAN}]),
    ],
    ids=["blocks", "native", "json", "plan"],
)
def test_what_the_user_says_after_an_answer_is_a_turn(tool, blocks):
    cline = Cline().reply((tool, {"result": "It is fast."})).add("user", blocks).work(20)
    [checkpoint, *_] = Compactor(budget=3000).compact(cline.messages).messages
    assert re.search(f'^User.*: "{WORDS}"', text_of(checkpoint), re.M)
