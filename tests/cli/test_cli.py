"""The command, as people run it."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.dialects import CHAT
from support.histories import Script, lines
from support.paths import FIXTURES

from ctxfold import Compactor, count_tokens
from ctxfold._agents import json_file

MESSAGES = Script().user("Fix the café's 队列 🙂\u2028\ud83d.").work(20).call("bash", {}, lines(900)).messages


def save(value, name="chat.json"):
    Path(name).write_text(json.dumps(value))
    return name


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda messages: messages, lambda value: value),
        (CHAT.body, lambda value: value),
        (lambda messages: {"score": 1, "traj": messages}, lambda value: value["traj"]),
        (lambda messages: [{"run": {"request": CHAT.body(messages)}}], lambda value: value[0]["run"]["request"]),
    ],
)
def test_compact_keeps_the_files_shape_and_restore_undoes_it(run, wrap, unwrap):
    status, out, err = run("compact", save(wrap(MESSAGES)), "--budget", "4k")
    assert status == 0 and re.search(r"[\d,]+ -> [\d,]+ tokens of 4,000", err)
    assert count_tokens(unwrap(json.loads(out))) <= 4000
    assert json.loads(run("restore", save(json.loads(out), "small.json"))[1]) == wrap(MESSAGES)


@pytest.mark.parametrize("as_lines", [False, True])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\n\n" + text.replace("\n", "\n\n  ")).encode(),
    ],
)
def test_files_as_people_save_them(run, saved, as_lines):
    text = "".join(json.dumps(m) + "\n" for m in MESSAGES) if as_lines else json.dumps(MESSAGES, indent=2)
    Path("CHAT.JSON").write_bytes(saved(text))
    out = run("compact", "CHAT.JSON", "--budget", "4000")[1]
    view = [json.loads(line) for line in out.split("\n")[:-1]] if as_lines else json.loads(out)
    assert view == json.loads(run("compact", save(MESSAGES), "--budget", "4000")[1])


def test_a_pipe_between_two_processes():
    command = [sys.executable, "-m", "ctxfold"]
    options = {"capture_output": True, "check": True, "env": {**os.environ, "PYTHONIOENCODING": "ascii"}}
    small = subprocess.run([*command, "compact", "-", "--budget=4000"], input=json.dumps(MESSAGES).encode(), **options)
    assert json.loads(subprocess.run([*command, "restore", "-"], input=small.stdout, **options).stdout) == MESSAGES


def test_a_file_that_fits_is_left_as_it_is_unless_forced(run):
    name = save(MESSAGES)
    assert run("compact", name, "--budget", "30k")[:2] == (0, Path(name).read_text())
    assert not Path("store").exists()
    assert run("compact", name, "--budget", "30k", "--force", "-o", "out.json.GZ")[:2] == (0, "")
    assert "checkpoint ref=" in gzip.decompress(Path("out.json.GZ").read_bytes()).decode()


def test_the_input_is_never_overwritten(run):
    os.link(save(MESSAGES), "same.json")
    status, _, err = run("compact", "chat.json", "--budget", "4000", "-o", "same.json")
    assert status == 2 and "never overwritten" in err
    assert json.loads(Path("chat.json").read_text()) == MESSAGES


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b" \n", "it is empty"),
        (b"[]", "not a conversation"),
        (b'{"messages": []}', "not a conversation"),
        (b'{"a": [1, 2]}', "not a conversation"),
        (b"hello", "not JSON at line 1, column 1"),
        (b'[\n{"role": "user", "content": "He', "cut off at line 2, column 29"),
        (b'{"role": "user", "content": ""}\n{oops}\n{}', "not JSON at line 2, column 2"),
        (b'[{"role": "user", "content": "caf\xe9 au lait"}]', "not utf-8 text at byte 33"),
        (b'[{"role": "user", "content": ""}, {"content": ""}]', "message 1: 'role' is missing"),
        (b'{"messages": [{"role": "user"}]}\n' * 2, "it holds 2 conversations"),
        (gzip.compress(json.dumps(MESSAGES).encode())[:200], "gzip data is cut off"),
        (b"[" * 100_000, "nested more than 200 levels"),
        (b"[" + b"1" * 5000 + b"]", "too many digits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("command", [["compact", "--budget", "99", "-o", "out"], ["inspect"], ["restore"]], ids=str)
def test_bad_input_gets_one_line_and_status_2(run, command, data, cause):
    Path("bad.json").write_bytes(data)
    status, out, err = run(*command, "bad.json")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("ctxfold: bad.json: ") and cause in err
    assert not Path("out").exists()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_holds_before_and_after_unpacking(run, monkeypatch, pack):
    monkeypatch.setattr(json_file, "MAX_BYTES", 1_000_000)
    Path("big").write_bytes(pack(b" " * 1_000_001))
    assert run("inspect", "big") == (2, "", "ctxfold: big: larger than the limit of 1 MB\n")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("", 2, "required: COMMAND"),
        ("compact chat.json", 2, "set budget, window or model"),
        ("compact chat.json --budget lots", 2, "budget: expected a whole number"),
        ("compact chat.json --budjet 5", 2, "did you mean '--budget'"),
        ("compact absent.json --budget 5k", 2, "absent.json: No such file"),
        ("compact chat.json --budget 5k -o no/out.json", 2, "its folder does not exist"),
        ("compact chat.json --budget 5k --config absent.toml", 2, "absent.toml: No such file"),
        ("compact chat.json --budget 20", 3, "cannot fit a budget of 20 tokens"),
        ("compact chat.json --budget 5k --store chat.json", 1, "cannot use the store"),
        ("inspect chat.json --format antropic", 2, "did you mean 'anthropic'"),
        ("recall 0123456789ab", 1, "no original under ref"),
        ("gc --older-than soon", 2, "expected an age"),
    ],
)
def test_exit_statuses(run, arguments, status, cause):
    save(MESSAGES)
    result, out, err = run(*arguments.split())
    assert (result, out, err.count("\n")) == (status, "", 1) and cause in err


def test_search_recall_and_gc(run):
    run("compact", save(MESSAGES), "--budget", "4000", "-o", "small.json")
    ref, line, text = run("search", "row", "451", "--limit", "1")[1].split(":", 2)
    assert (line, text) == ("451", f" {lines(451).splitlines()[-1]}\n")
    assert run("recall", ref, "--lines", "451")[1] == text[1:]
    assert run("recall", ref)[1] == lines(900)
    assert json.loads(run("search", "row 451", "--json")[1])[0]["ref"] == ref
    assert "removed 0 conversations" in run("gc")[2]
    assert "removed 1 conversation " in run("gc", "--older-than", "0")[2]
    assert run("restore", "small.json")[:2] == (1, "")


def test_inspect_shows_where_the_tokens_are_and_what_is_wrong(run):
    hostile = Script().call("\x1b]0;title\x07[red]x[/bold]", {}, "\x1b[2J" * 900).messages
    name = save(messages := [*MESSAGES, *hostile, {"role": "tool", "tool_call_id": "\x1b[2J", "content": ""}])
    figures = json.loads(run("inspect", name, "--json")[1])
    assert figures["tokens"] == sum(figures["by_role"].values()) + count_tokens([]) == count_tokens(messages)
    assert (next(iter(figures["by_tool"])), figures["largest"][0]["index"]) == ("bash", 42)
    assert [(problem["kind"], problem["index"]) for problem in figures["problems"]] == [("orphan_result", 45)]
    out = run("inspect", name)[1]
    assert re.search(r"tool +[\d,]+ +9\d% +█+", out) and "[red]x" in out and "\x1b" not in out


def test_inspect_gives_the_budget_that_a_requests_own_window_leaves(run):
    body = {"model": "unknown", "messages": [{"role": "user", "content": "Hello"}], "options": {"num_ctx": 8192}}
    figures = json.loads(run("inspect", save(body), "--budget", "100k", "--json")[1])
    assert figures["budget"] == Compactor(budget="100k").prepare(body).report.budget < 8192


def test_a_wrapper_is_not_taken_for_a_message_and_its_system_prompt_counts(run):
    figures = json.loads(run("inspect", save({"role": "tester", "system": lines(9), "chat": MESSAGES}), "--json")[1])
    assert figures["tokens"] == count_tokens(MESSAGES, system=lines(9))


@pytest.mark.parametrize("command", ["compact", "serve"])
def test_help_opens_with_what_is_required_and_offers_no_flag_without_effect(command, run, capfd):
    with pytest.raises(SystemExit):
        run(command, "--help-all")
    usage, _, rest = capfd.readouterr().out.partition("\n\n")
    assert re.fullmatch(rf"usage: ctxfold {command} (FILE|--upstream URL) .*", usage)
    assert "--background BOOL" in rest and "--memory" not in rest and "--successors" not in rest


def test_a_miss_in_the_proxys_store_says_how_to_name_a_scope(run):
    store = shutil.copytree(FIXTURES / "store-1b", "proxied")
    scope = json.loads(run("status", "--json", "--store", store)[1])["conversations"][0]["scope"]
    ref = run("search", "call00004 retry limit", "--store", store, "--scope", scope)[1].partition(":")[0]
    assert run("recall", ref, "--store", store, "--scope", scope)[0] == 0
    for command in (("recall", ref), ("search", "retry")):
        assert "--scope from ctxfold status" in run(*command, "--store", store)[2]
        assert "--scope" not in run(*command)[2]


def test_a_name_that_a_caller_chose_is_never_completed(ok):
    ok("compact", save(MESSAGES), "--budget", "4k", "--scope", "adam", "--conversation", "job-10")
    assert ok("search", "queue", "--scope", "adam", "--conversation", "job-10")[0]
    assert not ok("search", "queue", "--scope", "adam", "--conversation", "job-1")[0]
    assert not ok("search", "queue", "--scope", "ada")[0] and not ok("search", "queue")[0]
