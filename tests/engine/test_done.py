"""What has been done: effects, running jobs, commands, failures and the live task."""

import json
import time

import pytest
from support.agents import ClaudeCode
from support.checkpoints import begin, checkpoint_in, dialogue, flagged, fold, section
from support.dialects import ANTHROPIC, RESPONSES, text_of
from support.histories import Script, lines
from support.upstream import Call, Reply, Upstream

from ctxfold import Compactor

EFFECTS, JOBS = "Calls with effects", "Started"


def codex(output, status=0):
    return f"Chunk ID: 7c\nWall time: 0.4 seconds\nProcess exited with code {status}\nOutput:\n{output}"


def gemini(command, output, status=0):
    return (
        f"Command: {command}\nDirectory: (root)\nOutput: {output}\nError: (none)\nExit Code: {status}\n"
        "Signal: (none)\nBackground PIDs: (none)\nProcess Group PGID: 48213"
    )


# Effects.


def test_a_payment_outlasts_many_reads_in_every_format(dialect):
    script = begin("Settle the nursery's bill.", dialect)
    script.call("pay_invoice", {"invoice": "R-2291", "eur": 340}, '{"payment_id": "pay_81x", "status": "settled"}')
    for number in range(25):
        script.call("get_invoice", {"invoice": f"R-{number}"}, lines(15))
    effects = section(fold(script, budget=4000), EFFECTS)
    assert effects == "- pay_invoice invoice=R-2291 eur=340 → payment_id=pay_81x status=settled"


@pytest.mark.parametrize(
    ("tool", "arguments", "result", "told"),
    [
        (
            "exec_command",
            {"cmd": "git commit -am 'Ventil zu'"},
            codex("[main 4be91c0] Ventil zu"),
            ["Ventil", "4be91c0"],
        ),
        ("bash", {"command": "glab mr create --fill"}, "Creating\nhttps://example.org/mr/88", ["example.org/mr/88"]),
        ("run_shell_command", {"command": "npm publish"}, gemini("npm publish", "+ fern@2.1.0"), ["fern@2.1.0"]),
        ("shell", {"command": ["bash", "-lc", "cd x && git push origin v2"]}, "", ["git push origin v2"]),
        ("bash", {"command": "git -c user.name=Ida commit -m Frost"}, "[main 77aa012] Frost", ["77aa012"]),
        ("bash", {"command": "bash -c 'git push origin frost'"}, "Done", ["git push origin frost"]),
        ("bash", {"command": "ssh pump 'sudo systemctl restart valves'"}, "", ["pump", "restart valves"]),
        ("bash", {"command": "curl --json @order.json https://example.org/o"}, '{"id": 9917}', ["id=9917"]),
        ("bash", {"command": "kubectl -n farm scale deploy/pump --replicas=0"}, "scaled", ["replicas=0", "scaled"]),
        ("mcp__line__push_message", {"to": "田中", "text": "明日届きます"}, "送信しました", ["田中", "送信しました"]),
        ("ueberweisung", {"iban": "DE02 1203", "betrag": 75}, "Gebucht, Beleg 5512", ["betrag=75", "Beleg 5512"]),
        ("发送短信", {"号码": "13800000000"}, "已发送", ["13800000000", "已发送"]),
        ("run_sql", {"sql": "DELETE FROM beds WHERE id = 4"}, "1 row", ["DELETE FROM beds", "1 row"]),
        ("query", {"sql": "-- tidy\nDELETE FROM beds"}, "9 rows", ["DELETE FROM beds"]),
        ("http", {"method": "put", "url": "https://example.org/v/2"}, "204", ["https://example.org/v/2"]),
        ("check_in_passenger", {"booking": "XK29PL"}, "Seat 14C", ["XK29PL", "14C"]),
        ("list_and_archive_mail", {"label": "old"}, "12 archived", ["12 archived"]),
        ("reset_view_count", {"page": "ferns"}, "Reset", ["ferns"]),
        ("change_status", {"ticket": "T-77", "to": "closed"}, "ok", ["T-77"]),
        ("clear_history", {"user": "ida"}, "ok", ["ida"]),
        (
            "use_mcp_tool",
            {"server_name": "mail", "tool_name": "send_mail", "arguments": {"to": "ida@example.org"}},
            "Sent",
            ["send_mail", "ida@example.org"],
        ),
    ],
)
def test_an_effect_has_its_key_arguments_and_its_outcome(tool, arguments, result, told):
    effects = section(fold(begin().call(tool, arguments, result)), EFFECTS)
    assert [words for words in told if words not in effects] == []


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("mcp__crm__searchContacts", {"name": "Ida"}),
        ("order_status", {"order": "A-19"}),
        ("run_sql", {"sql": "select * from beds"}),
        ("http", {"method": "GET", "url": "https://example.org"}),
        ("google_web_search", {"query": "ferns"}),
        ("use_mcp_tool", {"server_name": "mail", "tool_name": "list_mail", "arguments": {}}),
        ("attempt_completion", {"result": "The pump is mended."}),
        ("bash", {"command": "git push --dry-run"}),
        ("bash", {"command": "grep -rn 'git push' docs"}),
        ("bash", {"command": "cat scripts/deploy.sh | head"}),
        ("bash", {"command": "cargo build --release"}),
        ("bash", {"command": "pytest tests/test_migrate.py tests/deploy"}),
        ("bash", {"command": "mkdir release"}),
        ("bash", {"command": "git add scripts/deploy.sh"}),
    ],
)
def test_a_look_or_a_rehearsal_is_no_effect(tool, arguments):
    assert section(fold(begin().call(tool, arguments, "fine")), EFFECTS) == ""


def test_a_declined_payment_is_a_failure_and_no_effect():
    text = fold(begin().call("charge_card", {"order": "A-19"}, '{"success": false, "reason": "Karte abgelaufen"}'))
    assert "Karte abgelaufen" in section(text, "Failures") and not section(text, EFFECTS)


def test_a_commit_counts_even_if_the_push_after_it_failed():
    output = codex("[main 4be91c0] Frost\nfatal: no route to host", 128)
    text = fold(begin().call("exec_command", {"cmd": "git commit -m Frost && git push"}, output))
    assert "4be91c0" in section(text, EFFECTS) and "failed" in section(text, EFFECTS)
    assert "no route to host" in section(text, "Failures")


def test_many_small_effects_do_not_push_out_one_refund():
    script = begin().call("refund_order", {"order": "A-19"}, "Refunded")
    for number in range(120):
        script.call("add_label", {"ticket": f"T-{number}", "label": "triaged"}, "Labelled")
    effects = section(fold(script, budget=3000), EFFECTS)
    assert "refund_order order=A-19" in effects and "of add_label" in effects


# Jobs.


@pytest.mark.parametrize(
    ("start", "id", "purpose", "poll", "end"),
    [
        (
            ("spawn_agent", {"message": "配線を調べて"}, '{"agent_id": "019a-77f2", "nickname": "Fern"}'),
            "019a-77f2",
            "配線を調べて",
            ("wait_agent", {"ids": ["019a-77f2"]}, '{"status": {}, "timed_out": true}'),
            ("wait_agent", {"ids": ["019a-77f2"]}, '{"status": {"019a-77f2": {"completed": "断線なし"}}}'),
        ),
        (
            (
                "Bash",
                {"command": "make soak", "run_in_background": True},
                "Command running in background with ID: b71c",
            ),
            "b71c",
            "make soak",
            ("BashOutput", {"bash_id": "b71c"}, "<status>running</status>\n<stdout>cycle 3 done</stdout>"),
            ("BashOutput", {"bash_id": "b71c"}, "<status>completed</status>\n<exit_code>0</exit_code>"),
        ),
        (
            ("exec_command", {"cmd": "make soak"}, "Chunk ID: 1\nProcess running with session ID 4471\nOutput:\n"),
            "4471",
            "make soak",
            ("write_stdin", {"session_id": 4471}, "Chunk ID: 2\nProcess running with session ID 4471\nOutput:\ndone"),
            ("write_stdin", {"session_id": 4471}, codex("all cycles")),
        ),
        (
            ("start_export", {"table": "harvests"}, '{"job_id": "exp_5521", "state": "queued"}'),
            "exp_5521",
            "harvests",
            ("get_export", {"id": "exp_5521"}, '{"job_id": "exp_5521", "done": false, "failed": 0}'),
            ("get_export", {"id": "exp_5521"}, '{"job_id": "exp_5521", "state": "succeeded"}'),
        ),
    ],
    ids=["codex agent", "claude shell", "codex shell", "service"],
)
def test_a_job_is_listed_until_it_ends(start, id, purpose, poll, end):
    script = begin().call(*start).call(*poll)
    jobs = section(fold(script), JOBS)
    assert jobs.startswith(f"- {id}: ") and purpose in jobs
    assert section(fold(script.call(*end)), JOBS) == ""


def test_a_notification_ends_only_its_own_job():
    script = begin()
    for id, purpose in [("a11f00d", "Audit the valves"), ("b22c0de", "Audit the lamps")]:
        script.call(
            "Agent", {"description": purpose, "run_in_background": True}, f"Async agent launched.\nagentId: {id}"
        )
    script.say("Both are under way.")
    script.user("<task-notification>\n<task-id>a11f00d</task-id>\n<status>completed</status>\n</task-notification>")
    assert section(fold(script), JOBS) == "- b22c0de: Agent Audit the lamps"


# Commands and failures.


def test_a_command_that_worked_is_listed_once():
    script = begin()
    for command in ["go test ./...", "cd /srv && go test ./... | tail", "go test ./pump -run Dry", "ls", "git status"]:
        script.call("execute_command", {"command": command}, "ok")
    script.call("execute_command", {"command": "make lint"}, "Exit code 2\nno such target")
    listed = section(fold(script), "Commands").split("\n")
    assert [line for line in listed if not line.startswith("- ./status")] == ["- go test ./..."]


@pytest.mark.parametrize(
    ("tool", "arguments", "result", "words"),
    [
        ("exec_command", {"cmd": "make flash"}, codex("Gerät antwortet nicht", 3), "Gerät antwortet nicht"),
        ("bash", {"command": "make flash"}, "デバイスなし\n\nCommand exited with code 1", "デバイスなし"),
        ("run_shell_command", {"command": "make flash"}, gemini("make flash", "no device", 2), "no device"),
        ("shell", {"command": ["make"]}, json.dumps({"output": "no rule", "metadata": {"exit_code": 2}}), "no rule"),
        ("send_sms", {"to": "138"}, '{"errcode": 40013, "errmsg": "号码无效"}', "40013"),
        ("book_table", {"at": "19:00"}, '{"status": 409, "detail": "taken"}', "taken"),
        ("read_file", {"path": "pump.c"}, "File not found: pump.c", "File not found"),
        (
            "replace",
            {"file_path": "pump.c", "old_string": "a", "new_string": "b"},
            "Failed to edit, 0 found",
            "0 found",
        ),
    ],
)
def test_a_failure_is_known_by_its_structure(tool, arguments, result, words):
    failures = section(fold(begin().call(tool, arguments, result)), "Failures")
    assert "has not succeeded since" in failures and words in failures


def test_the_error_flag_needs_no_words():
    script = flagged(begin(dialect=ANTHROPIC).call("open_vent", {"vent": 2}, "窓が凍っています"))
    assert "窓が凍っています" in section(fold(script), "Failures")


@pytest.mark.parametrize(
    ("tool", "arguments", "result"),
    [
        ("read", {"path": "errors.md"}, "Error: E12 means a dry pump.\nError: E13 means frost.\nError: E14 is unused."),
        ("exec_command", {"cmd": "./replay old.log"}, codex("Traceback (most recent call last):\nValueError: x")),
        ("exec_command", {"cmd": "rg frost src"}, codex("", 1)),
        ("run_shell_command", {"command": "./replay"}, gemini("./replay", "Error: E12\n3 failed")),
        ("run_shell_command", {"command": "grep x a"}, gemini("grep x a", "(empty)", 1)),
        ("bash", {"command": "tail -n 3 pump.log"}, "started\nworker ended with exit code 9"),
        ("bash", {"command": "grep -rn returncode src"}, "src/run.py:9: if returncode == 2:"),
        ("search_file_content", {"pattern": "frost"}, 'No matches found for pattern "frost"'),
        ("get_build", {"id": "b7"}, '{"id": "b7", "status": "failed", "error": "out of memory"}'),
        ("import_rows", {"file": "a.csv"}, '{"imported": 40, "errors": [], "error": null}'),
        ("bash", {"command": "npm test"}, "12 passed, 0 failed"),
    ],
)
def test_talk_of_errors_and_an_empty_search_are_no_failures(tool, arguments, result):
    assert section(fold(begin().call(tool, arguments, result)), "Failures") == ""


@pytest.mark.parametrize(
    ("failed", "worked", "is_resolved"),
    [
        ("pytest tests/pump", "uv run pytest -x tests/pump", True),
        ("cargo test valve", "cargo test", True),
        ("git push", "git push -u origin frost", True),
        ("python seed.py", "python3 seed.py", True),
        ("./flash.sh", "bash flash.sh", True),
        ("systemctl restart pump", "sudo systemctl restart pump", True),
        ("pytest tests/pump", "pytest tests/lamp", False),
        ("git push origin main", "git push --dry-run origin main", False),
        ("make test", "make", False),
        ("npm run test:e2e", "npm run test", False),
    ],
)
def test_a_failure_stands_until_the_same_thing_works_in_some_form(failed, worked, is_resolved):
    script = begin().call("exec_command", {"cmd": failed}, codex("nope", 2))
    failures = section(fold(script.call("exec_command", {"cmd": worked}, codex("fine"))), "Failures")
    assert ("succeeded later" if is_resolved else "has not succeeded since") in failures


def test_a_message_to_someone_else_does_not_mend_one_that_failed():
    script = begin().call("send_mail", {"account_id": "farm", "to": "ida@example.org"}, "Error: mailbox full")
    script.call("send_mail", {"account_id": "farm", "to": "jon@example.org"}, "Sent")
    assert "has not succeeded since" in section(fold(script), "Failures")


# The live task.

JOB = "Port every valve driver in firmware/ to the new bus, and keep the old names."


def at_work():
    return Script().user(JOB).work(6, size=60).call("read", {"path": "firmware/valve.c"}, "int open;")


@pytest.mark.parametrize("aside", ["btw what time is it in Oslo?", "顺便问一下，现在几点？", "Danke, sieht gut aus"])
def test_an_aside_does_not_replace_the_job(aside):
    script = at_work().user(aside).call("read", {"path": "firmware/bus.c"}, "int bus;", "Noon. Back to the drivers.")
    assert dialogue(fold(script))[0] == ("User (in progress):", JOB)


@pytest.mark.parametrize("go_on", ["weiter", "続けて", "carry on please"])
def test_the_job_is_live_again_after_an_answered_aside(go_on):
    script = at_work().user("Which bus is that?").say("The CAN bus.").user(go_on)
    assert dialogue(fold(script))[0] == ("User (in progress):", JOB)


@pytest.mark.parametrize(
    "turn", ["Stop, write the manual instead.", "算了，先写说明书", "Schreib zuerst das Handbuch neu."]
)
def test_a_new_job_replaces_the_old(turn):
    said = dialogue(fold(at_work().user(turn).call("write", {"path": "docs/manual.md", "content": "# Manual"}, "ok")))
    assert ("User (interrupted):", JOB) in said and ("User (in progress):", turn) in said


def slow(script, command, session, output, status):
    running = f"Chunk ID: 7c\nWall time: 1.0 seconds\nProcess running with session ID {session}\nOutput:\n"
    script.call("exec_command", {"cmd": command}, running)
    script.call("write_stdin", {"session_id": session, "chars": ""}, running)
    return script.call("write_stdin", {"session_id": session, "chars": ""}, codex(output, status))


def test_a_slow_command_has_the_outcome_that_was_fetched_later():
    script = slow(begin(), "git commit -m 'Vent at dawn'", 4101, "[main 5c1d2e7] Vent at dawn", 0)
    slow(script, "go test ./vents", 4102, "--- FAIL: TestVent", 1)
    text = fold(script)
    assert "git commit -m 'Vent at dawn' → [main 5c1d2e7]" in section(text, EFFECTS)
    assert "go test ./vents (this call has not succeeded since)" in section(text, "Failures")
    text = fold(slow(script, "go test ./...", 4103, "ok", 0))
    assert "go test ./vents (succeeded later)" in section(text, "Failures") and not section(text, JOBS)


def test_an_effect_that_ran_as_a_job_stays_on_record_after_it():
    script = begin().call("send_newsletter", {"list": "growers"}, json.dumps({"job_id": "nl_90417", "state": "queued"}))
    script.call("get_job", {"job_id": "nl_90417"}, json.dumps({"job_id": "nl_90417", "state": "completed"}))
    assert "send_newsletter list=growers" in section(fold(script), EFFECTS)


@pytest.mark.parametrize("command", ["rm -f src/old.py", "git rm src/old.py", "cd /srv && mv ./src/old.py src/new.py"])
def test_a_file_that_a_command_removed_is_listed_as_deleted(command):
    script = begin().call("write", {"path": "/srv/src/old.py", "content": "x = 1"}, "Done.")
    script.call("write", {"path": "/srv/lib/old.py", "content": "x = 2"}, "Done.")
    files = section(fold(script.call("bash", {"command": command}, "")), "Files")
    [deleted] = [line for line in files.split("\n") if line.startswith("- deleted")]
    assert "src/old.py" in deleted and "lib/old.py" not in deleted


# Agents in the background.


@pytest.mark.parametrize(
    ("notice", "id"),
    [
        ("Async agent launched (never show the agentId given here).\nagentId: a77c0 (internal)", "a77c0"),
        ("Started in the background. Note the task id: keep it private. Task ID: vent-check\n", "vent-check"),
        ("Agent running. Its agentId\nagentId: `moss`.", "moss"),
        ('{"task_name":"/root/valves"}', "/root/valves"),
        ("Async agent launched.\nagentId: a77c0\n" + "Leave its files alone. " * 80, "a77c0"),
    ],
)
def test_a_job_has_its_real_id_whatever_is_said_about_that(notice, id):
    script = begin().call("Agent", {"description": "Audit"}, notice)
    assert section(fold(script), JOBS) == f"- {id}: Agent Audit"


@pytest.mark.parametrize(
    "result",
    [
        "Launched. The agentId follows in a later message.",
        "The pump is running.\nagentId: a77c0 (to resume it)\n<usage>total_tokens: 900</usage>",
    ],
)
def test_talk_of_an_id_and_a_finished_agents_id_start_no_job(result):
    script = begin().call("Agent", {"description": "Audit"}, result)
    assert section(fold(script), JOBS) == ""


@pytest.mark.parametrize("in_result", [False, True])
@pytest.mark.parametrize(
    ("fields", "is_over"),
    [
        (f"<task-id>a77c0</task-id><file>/pending/{'x/' * 300}</file><status>completed</status>", True),
        ("<task-id>a77c0</task-id><status>fertig</status><result>The pump is running.</result>", True),
        ("<task-id>a77c0</task-id><summary>Done with half</summary><status>running</status>", False),
        ("<task-id>a77c01</task-id><status>completed</status>", False),
        ("<task-id>b1</task-id><status>completed</status><result>a77c0 has finished.</result>", False),
    ],
)
def test_a_notification_is_read_by_its_fields(fields, is_over, in_result):
    script = begin().call("Agent", {"description": "Audit"}, "Async agent launched.\nagentId: a77c0")
    notice = f"<task-notification>{fields}</task-notification>"
    if in_result:
        script.call("bash", {"command": "make"}, f"Built.\n<system-reminder>\n{notice}\n</system-reminder>")
    else:
        script.say("It is under way.").user(notice)
    assert section(fold(script), JOBS) == ("" if is_over else "- a77c0: Agent Audit")


@pytest.mark.parametrize(("kind", "is_over"), [("MESSAGE", False), ("FINAL_ANSWER", True)])
def test_a_codex_agent_is_listed_until_its_final_answer(kind, is_over):
    script = begin(dialect=RESPONSES).call("spawn_agent", {"task_name": "vents"}, '{"task_name":"/root/vents"}')
    text = f"Message Type: {kind}\nTask name: /root\nSender: /root/vents\nPayload:\nTwo are done, one is running."
    content = [{"type": "input_text", "text": text}]
    script.messages.append({"type": "agent_message", "author": "/root/vents", "recipient": "/root", "content": content})
    assert section(fold(script), JOBS).startswith("- /root/vents: ") != is_over


@pytest.mark.real_parts
@pytest.mark.parametrize("flag", [{}, {"run_in_background": True}])
def test_the_real_claude_codes_agent_is_listed_until_it_reports(flag, tmp_path):
    start = Call("Agent", {"description": "Audit", "prompt": "Aside.", "subagent_type": "general-purpose", **flag})
    sent = []

    def script(request):
        if "Fit the valves." not in text_of(request.messages):
            time.sleep(2)
            return Reply("All is well.")
        sent.append(request.body)
        return Reply("Done.", calls.pop(0) if calls else None)

    def jobs(body):
        return section(checkpoint_in(Compactor(budget=60_000, tail=0).compact(body).messages), JOBS)

    with Upstream(script) as upstream:
        agent = ClaudeCode(tmp_path, upstream.url, "anthropic")
        calls = [agent.shell("seq 4000"), start, *map(agent.shell, ["true", "true", "sleep 4; true", "true", "true"])]
        agent.run("Fit the valves.")
    [log] = agent.home.glob("**/agent-*.jsonl")
    assert jobs(sent[3]) == f"- {log.stem.removeprefix('agent-')}: Agent Audit" and jobs(sent[-1]) == ""


def test_two_long_runs_of_messages_are_not_compared_pair_by_pair(monkeypatch):
    judged = []
    monkeypatch.setattr("ctxfold._engine.facts.dialogue.calls_off", judged.append)
    script = begin()
    for run in range(2):
        for number in range(100):
            script.user(f"Water bed {number} of row {run} today.")
        script.work(1)
    fold(script)
    assert 0 < len(judged) < 1000
