"""A view says only what is known of outcomes, commands, effects and text that has since changed."""

import json

import pytest
from support.checkpoints import begin, fold, section
from support.dialects import strings
from support.histories import Script, lines

from ctxfold import Compactor
from ctxfold._meaning.calls import unwrapped

EFFECTS, IN_RESULTS = "Calls with effects", "Blocks that came inside results"


def exited(output, status=0):
    return f"Chunk ID: 7c\nWall time: 0.4 seconds\nProcess exited with code {status}\nOutput:\n{output}"


def ran(*commands):
    script = begin()
    for command, result in commands:
        script.call("exec_command", {"cmd": command}, result)
    return fold(script)


def worked(text):
    return [line[2:] for line in section(text, "Commands").splitlines() if "./status" not in line]


# Outcomes.


def stub_of(tool, arguments, result):
    script = Script().user("Check the pumps.").call(tool, arguments, result).work(30, size=40)
    view = Compactor(budget=20_000, layers=["clear"], tail=0).compact(script.messages)
    return next(text for text in strings(view.messages) if "cleared ref=" in text)


@pytest.mark.parametrize(
    "command",
    [
        "make prüfen 2>&1 | tail -80",
        "make prüfen; echo",
        "make prüfen || true",
        "bash -c 'make prüfen | tee log'",
        "ssh pump 'make prüfen | tail -80'",
    ],
)
def test_a_status_that_is_another_stages_is_not_ok(command):
    stub = stub_of("exec_command", {"cmd": command}, exited(f"{lines(80)}\n3 Prüfungen fehlgeschlagen\n====\n"))
    assert "…3 Prüfungen fehlgeschlagen', " in stub and ": ok" not in stub


def test_a_stub_of_a_programs_report_says_what_that_was_about():
    stub = stub_of(
        "bash", {"command": "./shop ticket 702"}, f"Ticket 702, parcel lost\n{lines(80)}\nOld order: delivered"
    )
    assert ": printed 'Ticket 702, parcel lost …Old order: delivered', " in stub


@pytest.mark.parametrize(
    "command", ["cd fw && make test 2>&1", "set -o pipefail; make test | tail -80", "ls; cat plan | make test"]
)
def test_a_commands_own_status_is_ok(command):
    assert ": ok, " in stub_of("exec_command", {"cmd": command}, exited(lines(80)))


@pytest.mark.parametrize(("tool", "arguments"), [("bash", {"command": "make test"}), ("open_vent", {"vent": 2})])
def test_a_result_without_a_status_is_not_ok(tool, arguments):
    assert ": ok" not in stub_of(tool, arguments, lines(80))


def test_a_complaint_tells_more_than_the_last_line():
    output = f"{lines(80)}\nvalve.c:31:7: no member 'flow'\nLeaving the folder"
    assert "no member 'flow'" in stub_of("exec_command", {"cmd": "make | tail -90"}, exited(output))


def test_a_piped_failure_is_one_whatever_the_status():
    text = ran(("cargo test | tail", exited("test result: FAILED. 8 passed; 2 failed")))
    assert "2 failed" in section(text, "Failures") and not worked(text)


@pytest.mark.parametrize(
    ("retry", "output", "said"),
    [
        ("make test | tail", "Zwei Ventile klemmen", "has not succeeded since"),
        ("make test | tail", "Ein Ventil klemmt", ""),
        ("make test", "Alles gut", "succeeded later"),
    ],
)
def test_only_a_status_mends_a_failure(retry, output, said):
    text = ran(("make test", exited("Zwei Ventile klemmen", 2)), (retry, exited(output)))
    assert section(text, "Failures").partition("(")[2].partition(")")[0].removeprefix("this call ") == said


def test_an_effect_quotes_the_complaint_that_a_pipe_hid():
    output = "[main 4be91c0] Frost\nremote: Error 403\nhint: see the manual"
    effects = section(ran(("git commit -m Frost && git push 2>&1 | tail", exited(output))), EFFECTS)
    assert effects.endswith("→ [main 4be91c0]; remote: Error 403")


# Commands.


@pytest.mark.parametrize(
    "command",
    [
        "BOARD='rev b' make test",
        "cd firmware && uv run pytest -q",
        ". .venv/bin/activate; export TZ=UTC; python -m pytest",
        "cargo build && cargo test",
    ],
)
def test_a_command_is_listed_as_it_was_run(command):
    assert worked(ran((command, exited("")))) == [command]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("exec_command", {"cmd": "{}", "workdir": "/srv/glass house"}),
        ("run_shell_command", {"command": "{}", "dir_path": "/srv/glass house"}),
        ("bash", {"command": "cd '/srv/glass house' && {}"}),
    ],
)
@pytest.mark.parametrize(("command", "result"), [("make test", ""), ("make test", "Error: dry"), ("./ring bell", "")])
def test_a_command_is_never_without_its_folder(tool, arguments, command, result):
    text = fold(begin().call(tool, {key: value.format(command) for key, value in arguments.items()}, result))
    assert text.count(command) == text.count(f"cd '/srv/glass house' && {command}") > 0


@pytest.mark.parametrize(
    ("command", "output", "listed"),
    [
        ("pytest | tail -3", "41 passed in 2s", ["pytest | tail -3 # → 41 passed in 2s"]),
        ("pytest | tail -3", "41 passed, 2 errors in 2s", []),
        ("pytest | tail -3", "三个测试没有通过", []),
        ("pytest -v | head -3", "test_vent PASSED", []),
        ("sed -i s/a/b/ vent.py && pytest", "41 passed", []),
        ("pytest && git push", "41 passed", []),
        ("pytest" + " tests/test_vent.py" * 20, "41 passed", []),
    ],
)
def test_a_command_is_listed_only_whole_and_on_evidence(command, output, listed):
    assert worked(ran((command, exited(output)))) == listed


def test_a_form_that_never_showed_a_pass_gives_way_to_one_that_did():
    unclear = ("pytest | tail -3", exited("41 passed, 2 errors in 2s"))
    assert worked(ran(unclear, ("pytest -x -q tests", exited("")), unclear, unclear)) == ["pytest -x -q tests"]


@pytest.mark.parametrize("output", ["", "12 passed"])
def test_a_harnesss_trailer_is_no_part_of_the_output_even_when_alone(output):
    assert unwrapped(f"{output}\nShell cwd was reset to /srv".lstrip()) == output


# Effects.


@pytest.mark.parametrize(
    "command",
    [
        "./bin/läuten 'Schicht 2'",
        "STAGE=live python3 tools/remind.py --all",
        "echo 'Frost tonight' | wall",
        "for to in ida jon; do ./page $to; done",
        "cat growers.txt | xargs -n 1 ./page",
        "id=$(./open-ticket frost)",
        "test-alarm --loud",
        "make test announce",
        "./page 'try --help first'",
        "find /backups -mtime +9 -delete",
        "rm -rf /srv/harvests",
        "ssh pump ./flush",
        "echo '1 << shift'; ./page ida",
    ],
)
def test_a_program_that_is_not_known_to_be_harmless_is_on_record(command):
    assert section(ran((command, exited("queued as 7731"))), EFFECTS).startswith(f"- {command}")


@pytest.mark.parametrize(
    "command",
    [
        "kubectl get pods | grep pump",
        "for f in *.c; do wc -l $f; done",
        "cd fw && BOARD=b make -j4 test",
        "n=$(git rev-parse HEAD); echo $n  # don't ./page anybody",
        "cat > notes.md <<'EOF'\n./page ida\nEOF",
        "curl -s https://example.org/weather",
        "ssh pump 'tail /var/log/pump'",
    ],
)
def test_a_harmless_command_is_not(command):
    assert section(ran((command, exited("fine"))), EFFECTS) == ""


@pytest.mark.parametrize(
    ("command", "line"),
    [
        ("cd ops; " + "ls beds; " * 4000 + "./page ida", "cd ops; … ./page ida"),
        (f"cat > note <<EOF\n{lines(900)}\nEOF\nTO=ida ./page note; git status", "… TO=ida ./page note; …"),
        ("cat <<EOF | ./page ida\nIt's frosty.\n\nClose the vents.\nEOF", 'cat <<"It\'s frosty.…" | ./page ida'),
        (f"./pay --note '{'x' * 500}' --eur 340 --to DE02", f"./pay --note '{'x' * 99}…' --eur 340 --to DE02"),
        (
            "".join(f"./page {n} && " for n in range(50)) + "npm publish",
            "".join(f"./page {n} && " for n in range(6)) + "… npm publish",
        ),
    ],
    ids=["many looks", "a long document", "a message", "a long word", "many effects"],
)
def test_a_long_command_keeps_its_effects_and_marks_its_cuts(command, line):
    assert section(ran((command, exited(""))), EFFECTS) == f"- {line}"


def test_a_push_outlasts_many_commits():
    script = begin().call("bash", {"command": "git push origin frost"}, "")
    for number in range(200):
        script.call("bash", {"command": f"git commit -m 'Water bed {number}'"}, f"[frost 4be9{number:03}] Water")
    effects = section(fold(script, budget=3000), EFFECTS)
    assert "git push origin frost" in effects and "left out" in effects


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("resolve_alarm", {"id": "A-19"}), ("fetch", {"url": "https://example.org/A-19", "method": "DELETE"})],
)
def test_a_tool_that_only_sounds_harmless_is_on_record(tool, arguments):
    assert "A-19" in section(fold(begin().call(tool, arguments, "Done")), EFFECTS)


FILLING = {f"bed_{number}": "tomatoes and basil" for number in range(30)}
ENTRIES = [{"konto": f"DE{number}", "betrag": number} for number in range(1, 30)]


@pytest.mark.parametrize(
    ("record", "told"),
    [
        ({**FILLING, "buchungen": [*ENTRIES, {"konto": "AT61", "betrag": -75}]}, "{konto: AT61, betrag: -75}]"),
        ({"id": "o1", **FILLING, "refund": {"amount": "12.50", "card": "visa 4410"}}, "12.50, card: visa 4410"),
        ({"data": {"id": "t1", "payee": "Ida's nursery", **FILLING, "amount": 340}}, "payee='Ida's nursery'"),
        ({"data": {"id": "t1", "payee": "Ida's nursery", **FILLING, "amount": 340}}, "amount=340 …"),
    ],
)
def test_a_long_record_keeps_a_sum_and_where_it_went(record, told):
    assert told in section(fold(begin().call("cancel_order", {"order": "A-19"}, json.dumps(record))), EFFECTS)


def test_a_long_record_without_a_sum_only_says_what_it_is():
    votes = {"url": "https://example.org/c/5/votes", "total_count": 0, "+1": 0}
    record = {"node_id": "Zm9v", "id": 5, "html_url": "https://example.org/c/5", **FILLING, "votes": votes}
    effects = section(ran(("gh api issues/1/comments -f body=Done", exited(json.dumps(record)))), EFFECTS)
    assert effects.endswith("→ id=5 html_url=https://example.org/c/5 …")


def test_what_a_sub_agent_used_is_passing():
    usage = "<usage>total_tokens: 900\ntool_uses: 3\nduration_ms: 5100</usage>"
    text = fold(
        begin().call("Task", {"description": "Audit"}, f"All valves shut.\nagentId: a77c0 (to resume)\n{usage}")
    )
    assert "All valves shut." in text and "duration_ms" not in text


# Text that has changed.

OLD, NEW = "Water every bed at noon.", "Water every bed at dawn."
SKILL = f"# Watering\n{OLD}\nThen close the vents."


def edit(path):
    return "edit", {"path": path, "oldText": OLD, "newText": NEW}, "Done."


@pytest.mark.parametrize(
    ("path", "later"),
    [
        ("/home/ida/.pi/skills/watering/SKILL.md", edit("/home/ida/.pi/skills/watering/SKILL.md")),
        ("/srv/.agents/skills/watering/SKILL.md", ("bash", {"command": "sed -i s/a/b/ .agents/skills/*/SKILL.md"}, "")),
        ("/srv/skills/watering/SKILL.md", edit("skills/pruning/SKILL.md")),
        ("skills/watering/SKILL.md", ("bash", {"command": "ls"}, "")),
    ],
)
def test_a_skill_that_is_being_worked_on_is_no_instruction(path, later):
    assert section(fold(begin().call("read", {"path": path}, SKILL).call(*later)), IN_RESULTS) == ""


def test_a_skill_in_use_stays_while_another_is_written():
    script = begin().call("read", {"path": "/home/ida/.pi/skills/watering/SKILL.md"}, SKILL)
    assert OLD in section(fold(script.call(*edit("/srv/skills/pruning/SKILL.md"))), IN_RESULTS)


@pytest.mark.parametrize(
    "look",
    [
        ("read", {"path": "docs/rota.md"}, SKILL),
        ("bash", {"command": "cat docs/beds.md; cat docs/rota.md"}, SKILL),
    ],
)
@pytest.mark.parametrize(
    "change",
    [
        edit("docs/rota.md"),
        ("write", {"path": "docs/rota.md", "content": NEW}, "Done."),
        ("bash", {"command": "sed -i 's/noon/dawn/;s/x/y/' 'docs/rota.md'"}, ""),
        ("bash", {"command": f"cat > docs/rota.md <<EOF\n{NEW}\nEOF"}, ""),
        ("bash", {"command": "git checkout main -- docs/rota.md"}, ""),
    ],
)
def test_text_that_was_changed_is_not_shown_as_it_was(look, change):
    assert OLD in section(fold(begin().call(*look)), "Working set")
    assert OLD not in section(fold(begin().call(*look).call(*change)), "Working set")


@pytest.mark.parametrize(("path", "is_shown"), [("docs/rota.md", False), ("docs/beds.md", True)])
def test_a_match_goes_once_its_line_has_been_edited(path, is_shown):
    script = Script().user("Move the watering.").call("bash", {"command": "ls"}, "bed\n" * 4000)
    script.call("grep", {"pattern": "Water"}, f"docs/rota.md:2:{OLD}").call(*edit(path))
    assert (f"rota.md:2:{OLD}" in fold(script)) == is_shown


def test_an_edit_in_an_unknown_form_leaves_no_old_text():
    script = begin().call("read", {"path": "rota.md"}, SKILL)
    assert OLD not in fold(script.call("edit_file", {"path": "rota.md", "code_edit": NEW}, "Done."))


@pytest.mark.parametrize("line", [OLD, NEW])
def test_a_later_read_that_differs_replaces_what_was_known(line):
    rows = [f"Bed {number} grows tomatoes." for number in range(1, 40)]
    script = begin().call("read", {"path": "rota.md"}, "\n".join([*rows[:19], OLD, *rows[20:]]))
    script.call("read", {"path": "rota.md", "offset": 11, "limit": 20}, "\n".join([*rows[10:19], line, *rows[20:30]]))
    shown = section(fold(script), "Working set")
    assert line in shown and (OLD in shown) == (rows[0] in shown) == (line == OLD)


def test_an_edit_does_not_hide_that_git_may_have_changed_the_file():
    script = begin().call("read", {"path": "rota.md"}, SKILL).call("bash", {"command": "git pull"}, "")
    assert "stale" in section(fold(script.call(*edit("rota.md"))), "Files")


def test_a_command_that_sets_its_own_status_can_fail():
    script = begin().call("bash", {"command": "echo Dry; exit 3"}, "Dry\n<shellId: 1 completed with exit code 3>")
    assert "exit 3 (this call has not succeeded since)" in section(fold(script), "Failures")


@pytest.mark.parametrize(
    ("command", "other"), [("pytest tests/test_a.py", "pytest b{}.py"), ("git push", "git tag v{}")]
)
def test_a_failure_stays_mended_however_often_its_program_has_run_since(command, other):
    others = [(other.format(number), exited("")) for number in range(70)]
    text = ran((command, exited("error: no gas", 1)), (command, exited("")), *others)
    assert "has not succeeded" not in text


def read_both(first, second):
    script = begin().call("Read", {"file_path": first}, "# Guide\nHow to water the tomatoes.")
    return script.call("Read", {"file_path": second}, "# Greenhouse\nWhat the controller is for.")


def test_a_file_is_not_taken_for_its_namesake_in_a_subfolder():
    text = fold(read_both("docs/README.md", "README.md"))
    assert "### docs/README.md (whole)\n```\n# Guide" in text and "### README.md (whole)\n```\n# Greenhouse" in text


@pytest.mark.parametrize("root", ["", "/repo/"])
def test_a_write_that_may_be_to_another_file_leaves_that_in_doubt(root):
    script = read_both(f"{root}docs/README.md", f"{root}README.md")
    files = section(fold(script.call("Write", {"file_path": "README.md", "content": "# New"}, "ok")), "Files")
    assert "- changed: README.md\n" in files and "docs/README.md" in files.partition("- read (stale")[2]


@pytest.mark.parametrize(("root", "deleted"), [("", ["- deleted: README.md"]), ("/repo/", [])])
def test_only_the_file_that_a_command_surely_removed_is_deleted(root, deleted):
    script = read_both(f"{root}docs/README.md", f"{root}README.md").call("Bash", {"command": "rm README.md"}, "")
    files = section(fold(script), "Files").splitlines()
    assert [line for line in files if "deleted" in line] == deleted
    assert not any(line.startswith("- read:") for line in files)


def test_effects_that_are_left_out_are_not_called_earlier_than_an_older_one_that_stays():
    script = begin().call("pay_invoice", {"id": "INV-7"}, "paid")
    for number in range(300):
        script.call("send_email", {"to": f"grower{number}@example.org"}, "sent")
    effects = section(fold(script, budget=3000), EFFECTS).splitlines()
    assert effects[0].startswith("- Others, left out: ") and "INV-7" in effects[1]
