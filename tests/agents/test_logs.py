"""Agents' logs and other wrappers, through the command."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from support.checkpoints import checkpoint_in, section, users_words
from support.dialects import ANTHROPIC, PI, RESPONSES, text_of
from support.logs import (
    TASK,
    ClaudeLog,
    CodexLog,
    PiLog,
    PiLog1,
    PiLog2,
    langchain,
    line,
    live,
    rollout,
    rows_in,
    started,
)
from support.paths import FIXTURES

from ctxfold import Compactor
from ctxfold._agents.readers import open_log

LOGS = FIXTURES / "log-1"


@pytest.fixture(params=[ClaudeLog, CodexLog, PiLog1, PiLog2, PiLog])
def log(request):
    return started(request.param)


def test_a_log_is_recognised(log, figures):
    seen = figures(log.save())
    assert (seen["log"], seen["format"]) == (log.name, log.dialect.name)
    assert (seen["turns"], seen["calls"], seen["problems"]) == (1, 6, [])


def test_the_live_history_starts_at_the_agents_own_compaction(log, figures):
    log.compact("What came before.")
    log.user("Carry on.")
    log.work("second", 2)
    file = log.save()
    assert (figures(file)["calls"], figures(file, "--whole")["calls"]) == (2, 8)
    assert "What came before." in text_of(live(file)[0]) and TASK not in text_of(live(file))
    assert "What came before." not in text_of(live(file, whole=True)) and TASK in text_of(live(file, whole=True))


def test_compacting_only_adds_rows_and_restoring_takes_them_out(log, ok, figures):
    file = log.save()
    original = file.read_bytes()
    assert "warning" not in ok("compact", file, "--budget", 2000, "-o", "small")[1]
    assert file.read_bytes() == original and Path("small").read_bytes().startswith(original)
    assert {row["ctxfold"]["version"] for row in rows_in("small")[len(log.rows) :]} == {1}

    assert figures("small")["tokens"] <= 2000 < figures(file)["tokens"]
    assert " checkpoint ref=" in text_of(live("small")[0]) and TASK in text_of(live("small"))
    log.dialect.check(live("small"))
    assert live("small", whole=True) == live(file)
    assert ok("restore", "small")[0].encode() == original


def test_a_log_that_fits_is_left_alone(log, ok):
    file = log.save()
    assert ok("compact", file, "--budget", "32k")[0].encode() == file.read_bytes()


def test_restoring_keeps_what_the_agent_added_between_and_after_compactions(log, ok):
    resumed = type(log)(list(log.rows))
    for label in ("second", "third"):
        ok("compact", resumed.save(), "--budget", 2000, "-o", "small")
        resumed = type(log)(rows_in("small"))
        for writer in (log, resumed):
            writer.user(f"Now the {label} part.")
            writer.work(label)
    for writer in (log, resumed):
        writer.compact("The agent's own summary.")
    assert ok("restore", resumed.save())[0].encode() == log.save("expected").read_bytes()


def test_compacting_twice_leaves_one_checkpoint(log, ok, figures):
    ok("compact", log.save(), "--budget", 2500, "-o", "once")
    ok("compact", "once", "--budget", 900, "--force", "-o", "twice")
    assert len(rows_in("twice")) > len(rows_in("once")) and figures("twice")["tokens"] <= 900
    assert text_of(live("twice")).count(" checkpoint ref=") == 1 and TASK in text_of(live("twice"))
    assert ok("restore", "twice")[0].encode() == log.save().read_bytes()


@pytest.mark.parametrize("torn", [b'{"type":"mess', b'{"type":', b"\0\0\0\0"])
def test_a_torn_last_line_is_a_warning_and_is_restored(log, ok, torn):
    file = log.save()
    file.write_bytes(file.read_bytes() + torn)
    assert f"at line {len(log.rows) + 1}" in ok("compact", file, "--budget", 2000, "-o", "small")[1]
    assert "ctxfold" in rows_in("small")[-1]
    assert ok("restore", "small")[0].encode() == file.read_bytes()


def test_a_line_torn_inside_a_character_is_a_warning(log, ok):
    file = log.save()
    file.write_bytes(file.read_bytes() + '{"text":"é'.encode()[:-1])
    assert "skipped a line that is cut off" in ok("inspect", file)[1]


def test_lines_that_are_not_rows_go_back_to_their_places(log, ok):
    ok("compact", log.save(), "--budget", 2000, "-o", "once")
    resumed = type(log)(rows_in("once"))
    for writer, name in ((log, "expected"), (resumed, "damaged")):
        writer.user("Carry on.")
        writer.work("second")
        texts = [line(row) for row in writer.rows]
        Path(name).write_bytes(b"".join([*texts[:2], b"null\n", *texts[2:-2], b"oops\n", b"7\n", *texts[-2:]]))
    assert "not an object" in ok("compact", "damaged", "--budget", 2000, "-o", "twice")[1]
    assert ok("restore", "twice")[0] == ok("restore", "damaged")[0] == Path("expected").read_text(encoding="utf-8")


def test_an_unknown_row_is_a_warning_and_is_kept(log, ok):
    log.add("weather")
    log.user("Carry on.")
    assert "1 row of unknown type 'weather'" in ok("compact", log.save(), "--budget", 2000, "-o", "small")[1]
    assert rows_in("small")[: len(log.rows)] == log.rows


@pytest.mark.parametrize("kind", [ClaudeLog, PiLog])
def test_a_missing_parent_is_a_warning(kind, ok):
    log = started(kind)
    expected = live(log.save())
    log.rows[5]["parentUuid" if kind is ClaudeLog else "parentId"] = "gone"
    assert "row 6 names a parent that is missing" in ok("inspect", log.save())[1]
    assert live(log.save()) == expected


@pytest.mark.parametrize(("kind", "id", "parent"), [(ClaudeLog, "uuid", "parentUuid"), (PiLog, "id", "parentId")])
def test_an_abandoned_branch_is_left_out(kind, id, parent):
    log = started(kind)
    fork = log.rows[-1][id]
    log.user("A wrong turn.")
    log.user("The right turn.")
    log.rows[-1][parent] = fork
    assert "wrong turn" not in text_of(live(log.save())) and "right turn" in text_of(live(log.save()))


def test_claude_codes_parallel_results_are_found_on_side_branches():
    log = ClaudeLog()
    log.user(TASK)
    [reply] = ANTHROPIC.reply("", [("a", "bash", {}), ("b", "bash", {})])
    for id, parent in zip("ab", log.message(reply), strict=True):
        log.add("user", message=ANTHROPIC.results([(id, "bash", "ok", None)])[0], parentUuid=parent)
    log.add("user", message=ANTHROPIC.user("For a subagent."), isSidechain=True)
    _, calls, results = live(log.save())
    assert calls == reply and [block["tool_use_id"] for block in results["content"]] == ["a", "b"]


def test_codex_leaves_out_turns_that_were_rolled_back():
    log = started(CodexLog)
    expected = live(log.save())
    log.user("A wrong turn.")
    log.work("second", 1)
    log.add("event_msg", {"type": "thread_rolled_back", "num_turns": 1})
    assert live(log.save()) == expected


def test_codex_rows_continue_the_ordinals_and_correct_the_count(ok):
    log = started(CodexLog)
    log.add("event_msg", {"type": "token_count", "info": {"last_token_usage": {"total_tokens": 250_000}}})
    ok("compact", log.save(), "--budget", 2000, "-o", "small")
    rows = rows_in("small")
    assert [row["ordinal"] for row in rows] == list(range(len(log.rows) + 2))
    assert 0 < rows[-1]["payload"]["info"]["last_token_usage"]["total_tokens"] <= 2000


def test_pi_leaves_out_replies_that_were_aborted():
    log = started(PiLog)
    expected = live(log.save())
    log.message({**PI.reply("", [("cut", "bash", {})])[0], "stopReason": "aborted"})
    assert live(log.save()) == expected


def test_pi_keeps_what_follows_a_call_that_was_aborted_before_it_had_an_id():
    log, expected = started(PiLog), started(PiLog)
    log.message({**PI.reply("", [("", "bash", {})])[0], "stopReason": "aborted"})
    for writer in (log, expected):
        writer.user("Carry on.")
        writer.work("second", 1)
    assert live(log.save()) == live(expected.save())


@pytest.mark.parametrize("broken", [False, True])
def test_pi_can_reach_the_tail_without_crossing_a_missing_parent(ok, broken):
    log = started(PiLog)
    log.user("Carry on.")
    log.message(PI.reply("Nearly there.")[0])
    if broken:
        log.rows[-1]["parentId"] = "gone"
    ok("compact", log.save(), "--budget", 2000, "--tail", 100, "-o", "small")
    rows = rows_in("small")
    by_id, path = {row["id"]: row for row in rows}, [rows[-1]]
    while path[-1]["parentId"] in by_id:
        path.append(by_id[path[-1]["parentId"]])
    assert rows[len(log.rows)]["firstKeptEntryId"] in {row["id"] for row in path}
    assert (len(rows) > len(log.rows) + 1) == broken
    assert "Nearly there." in text_of(live("small")[-1]) and "Carry on." in text_of(live("small")[-2])


@pytest.mark.parametrize("role", ["system", "assistant"])
def test_a_logs_checkpoint_is_a_user_message_whatever_the_setting(log, ok, role):
    _, err = ok("compact", log.save(), "--budget", 2000, "--checkpoint-role", role, "-o", "small")
    assert "checkpoint_role is ignored" in err
    ok("compact", log.save(), "--budget", 2000, "-o", "expected")
    assert live("small") == live("expected")


def test_a_codex_row_without_an_ordinal_is_restored_as_it_is(ok):
    ok("compact", started(CodexLog).save(), "--budget", 2000, "-o", "small")
    row = {"type": "event_msg", "ordinal": None, "payload": {}}
    assert ok("restore", CodexLog([*rows_in("small"), row]).save())[0].encode().endswith(line(row))


def test_a_result_whose_call_is_on_the_server_is_no_problem(ok):
    body = {"previous_response_id": "resp_1", "input": RESPONSES.results([("a", "bash", "ok", None)])}
    Path("file.json").write_text(json.dumps(body))
    out, err = ok("inspect", "file.json", "--json")
    assert json.loads(out)["problems"] == [] and "the history is on the server" in err
    out, err = ok("compact", "file.json", "--budget", 2000, "--force")
    assert json.loads(out) == body and "the history is on the server" in err and "originals" not in err


@pytest.mark.parametrize(
    ("document", "kind"),
    [(rollout(), "rollout"), (rollout(TASK), "rollout"), (langchain(), "json")],
    ids=["rollout", "rollout-of-a-string", "langchain"],
)
def test_wrappers_compact_twice_and_restore(document, kind, ok, figures):
    Path("file.json").write_text(json.dumps(document))
    assert (figures("file.json")["log"], figures("file.json")["calls"]) == (kind, 6)
    ok("compact", "file.json", "--budget", 2000, "-o", "once")
    ok("compact", "once", "--budget", 900, "--force", "-o", "twice")
    assert figures("twice")["tokens"] <= 900 and figures("twice")["problems"] == []
    assert json.loads(ok("restore", "twice")[0]) == document


def test_format_overrides_recognition(run, figures):
    log = started(PiLog)
    del log.rows[0]
    assert figures(log.save(), "--format", "pi")["calls"] == 6
    for name, cause in (("codex", "reading it as a codex log"), ("rollout", "expected one"), ("codx", "mean 'codex'")):
        status, _, err = run("inspect", log.save(), "--format", name)
        assert status == 2 and cause in err


def test_a_wire_format_does_not_hide_a_log(log, figures):
    assert figures(log.save(), "--format", log.dialect.name) == figures(log.save())


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank-lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "indented": lambda text: "\n".join(json.dumps(json.loads(row), indent=2) for row in text.splitlines()).encode(),
    "one-list": lambda text: f"[{','.join(text.splitlines())}]".encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_logs_as_people_save_them(log, ok, form):
    clean = log.save()
    Path("LOG.JSONL.TXT").write_bytes(SAVED[form](clean.read_text(encoding="utf-8")))
    assert ok("inspect", "LOG.JSONL.TXT") == ok("inspect", clean)
    ok("compact", "LOG.JSONL.TXT", "--budget", 2000, "-o", "small")
    assert ok("restore", "small")[0].encode() == clean.read_bytes()


def test_another_encoding_is_named(log, run):
    file = log.save()
    file.write_bytes(file.read_text(encoding="utf-8").encode("cp1252"))
    status, _, err = run("inspect", file)
    assert status == 2 and "save it as UTF-8" in err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("size", ['"32k"', '"32K"', '"32,000"', "32_000"])
def test_settings_as_people_save_them(figures, encoding, size):
    Path("ctxfold.toml").write_bytes(f"# Café\r\n\r\n  budget = {size}\r\n".encode(encoding))
    assert figures(started(PiLog).save())["budget"] == 32_000


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"budget = 32k", "put the value in quotes: budget = '32k'"),
        (b"# Ours\r\nbudget = 32,000  # tokens\r\n", "put the value in quotes: budget = '32,000'"),
        (b"model = gpt-5\n", "put the value in quotes: model = 'gpt-5'"),
        (b"budget = 32.000\n", "budget: expected a whole number such as 32000 or 32k, not '32.000'"),
        (b'store = "C:\\Users\\me"\n', "put a path with backslashes in single quotes"),
        (b"budget: 32000\n", "in 'budget: 32000'"),
        (b"# Caf\xe9\n", "save it as UTF-8"),
    ],
)
def test_a_settings_file_that_cannot_be_read_says_what_to_change(run, data, cause):
    Path("ctxfold.toml").write_bytes(data)
    status, _, err = run("inspect", started(PiLog).save())
    assert status == 2 and err.startswith("ctxfold: ctxfold.toml: ") and cause in err


@pytest.mark.parametrize(("note", "cause"), [({"version": 2}, "upgrade ctxfold"), ({"skipped": [1]}, "is damaged")])
def test_a_note_that_cannot_be_read_stops_a_restore(run, note, cause):
    log = started(PiLog)
    log.add("compaction", summary="Later.", ctxfold=note)
    status, _, err = run("restore", log.save())
    assert status == 2 and cause in err


def test_a_rollout_from_a_later_release_is_not_restored(run):
    Path("file.json").write_text(json.dumps({**rollout(), "ctxfold": {"version": 2}}))
    status, _, err = run("restore", "file.json")
    assert status == 2 and "upgrade ctxfold" in err


@pytest.mark.parametrize("name", ["claude-code.jsonl", "codex.jsonl", "pi-1.jsonl", "pi-3.jsonl", "rollout.json"])
def test_version_1_files_restore(ok, name):
    shutil.copytree(LOGS / "store", "old-store")
    assert " checkpoint ref=" in text_of(live(LOGS / "compacted" / name)[0])
    ok("restore", LOGS / "compacted" / name, "--store", "old-store", "-o", "back")
    assert Path("back").read_bytes().splitlines() == (LOGS / "original" / name).read_bytes().splitlines()


@pytest.mark.parametrize("served_before", [False, True])
def test_recalled_passages_are_never_written_into_a_log(log, ok, served_before):
    call = log.dialect.reply("", [("key", "bash", {"command": "cat vault.txt"})])
    for message in [*call, *log.dialect.results([("key", "bash", "The zanzibar locker opens with 4471.", None)])]:
        log.message(message)
    log.work("second", 20)
    question = "What opens the zanzibar locker?"
    log.user(question)
    file = log.save()
    # The proxy shares the command's store, so its edits for this very history may be there.
    with file.open("rb") as stream:
        read = open_log(stream)
    served = Compactor(budget=4000, store="store" if served_before else None).prepare(read.request, **read.options)
    assert " recalled ref=" in text_of(served.messages)

    ok("compact", file, "--budget", 4000, "-o", "small")
    assert " recalled ref=" not in Path("small").read_text(encoding="utf-8")
    assert question in text_of(live("small")[-1]) and ok("restore", "small")[0].encode() == file.read_bytes()


@pytest.mark.parametrize("cleared_first", [False, True])
def test_claude_codes_summary_is_earlier_context_however_it_opens(ok, cleared_first):
    log = started(ClaudeLog)
    log.compact("So far: the pump was mended.")
    log.user("Carry on.")
    log.work("second", 12)
    file = log.save()
    if cleared_first:
        ok("compact", file, "--budget", 4000, "--layers", "clear", "--force", "-o", file := "cleared")
        assert [row.get("isCompactSummary") for row in rows_in(file) if "So far" in str(row)] == [True, True]
    ok("compact", file, "--budget", 1200, "--force", "-o", "small")
    text = checkpoint_in(live("small"))
    assert users_words(text) == ["Carry on."] and "the pump was mended" in section(text, "Earlier")
    assert ok("restore", "small")[0].encode() == log.save().read_bytes()


@pytest.mark.parametrize("opening", ["So far:", "Another language model started to solve this problem."])
@pytest.mark.parametrize("cleared_first", [False, True])
def test_an_early_summary_of_codex_is_earlier_context_however_it_opens(ok, opening, cleared_first):
    log = started(CodexLog)
    log.add("compacted", {"message": f"{opening} The valve was oiled."})
    log.add("compacted", {"message": f"{opening} The pump was mended."})
    log.user("Carry on.")
    log.work("second", 12)
    file = log.save()
    if cleared_first:
        ok("compact", file, "--budget", 4000, "--layers", "clear", "--force", "-o", file := "cleared")
    ok("compact", file, "--budget", 1200, "--force", "-o", "small")
    text = checkpoint_in(live("small"))
    assert users_words(text) == [TASK, "Carry on."] and "The pump was mended" in section(text, "Earlier")
    assert "oiled" not in text and text.count("Another language model") == 1
    assert ok("restore", "small")[0].encode() == log.save().read_bytes()
