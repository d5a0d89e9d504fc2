"""A checkpoint tells of each effect that there may have been, and of none that there may not."""

import json

import pytest
from support.checkpoints import begin, fold, section

from ctxfold._meaning import outcome, shell, tools
from ctxfold._text.escapes import without_colours
from ctxfold._text.shortening import common_folder

EFFECTS = "Calls with effects"
LONG_PATH = "/var/lib/greenhouse/" + "releases/" * 12 + "marker"


def ran(command, result="", script=None):
    return fold((script or begin()).call("bash", {"command": command}, result))


@pytest.mark.parametrize("command", ["helm upgrade api ./chart --version 1.2.3", "./deploy.sh --version v2"])
def test_a_command_that_names_a_version_is_no_rehearsal(command):
    assert command in section(ran(command), EFFECTS)


@pytest.mark.parametrize("command", ["helm --version", "./deploy.sh --version 2>&1", "helm --version --short"])
def test_a_command_that_asks_for_a_version_has_no_effect(command):
    assert not shell.effects(command)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (f"grep -q sent {LONG_PATH} || ./publish.sh", "- grep -q sent /var"),
        (f"test -f {LONG_PATH} && ./publish.sh; ls", "- test -f /var"),
        (f"if [ -f {LONG_PATH} ]; then echo new; ./publish.sh; fi", "- if [ -f /var"),
        (f"ls {LONG_PATH} || true; ./publish.sh", "- … ./publish.sh"),
    ],
)
def test_an_effect_that_may_have_been_skipped_is_shown_with_its_condition(command, shown):
    assert section(ran(command), EFFECTS).startswith(shown)


@pytest.mark.parametrize(("command", "hides"), [('echo "at $(./deploy.sh)"', True), ("url=$(./deploy.sh)", False)])
def test_a_status_is_not_that_of_a_command_inside_an_argument(command, hides):
    assert shell.hides_status(command) is hides


@pytest.mark.parametrize(
    ("command", "is_gone"),
    [
        ("rm pump.py", True),
        ("cd . && rm pump.py && git add pump.py; ls pump.py", True),
        ("ls x || true; mv pump.py old.py", True),
        ("if [ -f x ]; then ls; fi; rm pump.py", True),
        ("mv pump.py pump.bak && pytest; mv pump.bak pump.py", False),
        ("rm pump.py; echo x > pump.py", False),
        ("rm pump.py && git restore pump.py", False),
        ("test -f lock && rm pump.py; ls", False),
        ("pytest || rm pump.py", False),
        ("if [ -f lock ]; then ls; rm pump.py; fi", False),
        ("git rm --dry-run pump.py", False),
    ],
)
def test_a_file_is_called_deleted_only_if_it_is_known_to_be(command, is_gone):
    script = begin().call("write", {"path": "pump.py", "content": "print('the pump is running')\n"}, "Written.")
    assert ("deleted: pump.py" in section(ran(command, script=script), "Files")) is is_gone


@pytest.mark.parametrize(
    "result",
    [
        "hook exit code: 0\n{}Exit code: 2",
        "Exit code: 0\n{}Exit code: 2",
        "Output:\n{}Exit code: 2",
        "Command: ./release.sh\nDirectory: (root)\nOutput: Build Output:\n{}Error: (none)\nExit Code: 2",
        "check exit code 0\nOutput:\n{}[The command completed with exit code 2.]",
    ],
)
def test_what_a_command_prints_does_not_hide_its_failure(result):
    assert "./release.sh" in section(ran("./release.sh", result.format("working on it\n" * 20)), "Failures")


@pytest.mark.parametrize(
    "result",
    [
        "Wall time: 1 s\nProcess exited with code 0\nOutput:\nExit code: 2",
        '<returncode>0</returncode>\n<output>\n{"ExitCode": 137}\n</output>',
        'Exit code: 0\n{\n  "name": "greenhouse-worker",\n  "ExitCode": 137\n}',
    ],
)
def test_what_a_command_prints_does_not_hide_its_success(result):
    assert outcome.exit_status(result) == "0"


@pytest.mark.parametrize(
    ("tool", "arguments", "is_effect"),
    [
        ("execute_sql", {"sql": "SELECT count(*) FROM beds; DELETE FROM beds WHERE id = 7"}, True),
        ("query", {"sql": "SELECT 1; -- it's old\nDROP TABLE beds;"}, True),
        ("execute_sql", {"sql": "/* a; b */ SELECT '; delete from beds'; SELECT 2; -- done"}, False),
        ("delete_rows", {"query": "select * from beds where id = 4"}, True),
        ("find_and_replace", {"doc": "d1", "find": "a", "replace": "b"}, True),
        ("get_date_and_time", {"zone": "UTC"}, False),
        ("search_and_read", {"topic": "ferns"}, False),
    ],
)
def test_a_call_that_looks_first_may_still_change_something(tool, arguments, is_effect):
    assert (tool in section(fold(begin().call(tool, arguments, "3")), EFFECTS)) is is_effect


def test_either_half_of_a_name_may_say_that_a_tool_changes_something():
    assert {tools.verb_of(name) for name in ("get_or_create_user", "create_and_get_user")} == {"changes"}


@pytest.mark.parametrize(
    "todos",
    [
        "[x] Ship\n[ ] Tag",
        "- [x] Ship\n- [ ] Tag",
        json.dumps([{"content": "Ship", "status": "completed"}, {"content": "Tag", "status": "pending"}]),
        [{"content": "Ship", "status": "Completed"}, {"content": "Tag", "status": "Pending"}],
        [{"content": "Ship", "done": True}, {"content": "Tag", "done": False}],
    ],
)
def test_a_finished_item_is_not_shown_as_open(todos):
    assert section(fold(begin().call("write_todos", {"todos": todos}, "Saved.")), "Plan") == "- [x] Ship\n- [ ] Tag"


def test_an_unknown_status_is_quoted():
    todos = [{"content": "Mail the grower", "status": "skipped"}, {"content": "Tag", "status": "pending"}]
    assert "Mail the grower (skipped)" in section(fold(begin().call("write_todos", {"todos": todos}, "Saved.")), "Plan")


@pytest.mark.parametrize(
    ("id", "result", "still_runs"),
    [
        ("b77", "b77 has not yet finished", True),
        ("b77", "b77 hasn't completed", True),
        ("b771", "b771 completed", True),
        ("b77", "b771 is running, b77 completed", False),
        ("b77", "b77 has finished", False),
    ],
)
def test_a_job_runs_until_its_own_end_is_told(id, result, still_runs):
    started = "Command running in background with ID: b77"
    script = begin().call("bash", {"command": "./sync.sh", "run_in_background": True}, started)
    assert ("b77: bash ./sync.sh" in section(fold(script.call("get_job", {"id": id}, result)), "Started")) is still_runs


def test_a_command_does_not_get_the_result_of_a_session_with_a_longer_id():
    script = begin().call(
        "exec_command", {"cmd": "./deploy.sh"}, "Chunk ID: 1\nProcess running with session ID 123\nOutput:\n"
    )
    script.call("write_stdin", {"session_id": 1234}, "Chunk ID: 2\nProcess exited with code 1\nOutput:\nlint broke")
    assert "./deploy.sh" not in section(fold(script), "Failures")


@pytest.mark.parametrize(
    "arguments",
    [
        lambda folder: {"command": f"cd {folder} && cat package.json"},
        lambda folder: {"command": "cat package.json", "workdir": folder},
        lambda folder: {"command": f"cd ../{folder} && cat ./package.json", "workdir": "docs"},
    ],
    ids=["cd", "argument", "both"],
)
def test_files_of_one_name_that_were_printed_in_two_folders_are_two_files(arguments):
    script = begin()
    for folder in ("web", "api"):
        script.call("bash", arguments(folder), f'{{\n  "name": "the-greenhouse-{folder}"\n}}')
    text = fold(script)
    for folder in ("web", "api"):
        assert f'### {folder}/package.json (whole)\n```\n{{\n  "name": "the-greenhouse-{folder}"' in text


def test_a_password_whose_equals_sign_json_has_escaped_is_hidden():
    result = r'{"url": "jdbc:postgresql://db/shop?user\u003dann\u0026password\u003dS3cr3tXy9\u0026ssl\u003d1"}'
    text = fold(begin().call("get_settings", {}, result))
    assert "password=[redacted]" in text and "S3cr3tXy9" not in text


def test_a_job_does_not_end_with_a_call_that_has_its_id_inside_a_longer_one():
    script = begin().call("bash", {"command": "./deploy.sh", "run_in_background": True}, "Started with ID: 4242")
    script.call("merge_request", {"number": 142421}, "status: completed")
    assert "4242: " in section(fold(script), "Started")


@pytest.mark.parametrize(
    ("commands", "stale", "without_text"),
    [
        (["git checkout main"], "ab", ""),
        (["git checkout main", "cat /srv/a/index.ts"], "b", ""),
        (["sed -i s/1/2/ a/index.ts"], "ab", "a"),
        (["sed -i s/1/2/ /mnt/srv/a/index.ts"], "ab", "a"),
        (["sed -i s/1/2/ b/*.ts", "ls"], "b", "b"),
        (["sed -i s/1/2/ */index.ts", "cat /srv/b/index.ts"], "a", "a"),
        (["rm -r srv/b"], "b", ""),
    ],
)
def test_a_command_concerns_the_files_that_it_may_name_until_they_are_read_again(commands, stale, without_text):
    script, texts = begin(), {name: f"export const {name} = 1;\nexport default {name};" for name in "ab"}
    for name, text in texts.items():
        script.call("read", {"path": f"/srv/{name}/index.ts"}, text)
    for command in commands:
        script.call("bash", {"command": command}, texts[command[9]] if command.startswith("cat") else "")
    text = fold(script)
    doubted = "\n".join(line for line in section(text, "Files").split("\n") if "stale" in line)
    assert "".join(name for name in texts if f"/{name}/" in doubted) == stale
    assert "".join(name for name in texts if texts[name] not in text) == without_text


@pytest.mark.parametrize("root", ["/srv", "~", "$HOME", "C:"])
def test_paths_share_a_folder_from_any_kind_of_root(root):
    paths = [f"{root}/projects/greenhouse/{name}.py" for name in ("pump", "lamp", "vent")]
    assert common_folder(paths).path == f"{root}/projects/greenhouse/"


@pytest.mark.parametrize("escape", ["\x1b", "\\u001b"])
def test_a_code_that_hides_the_cursor_goes_with_the_colours(escape):
    assert without_colours(f"{escape}[?25l{escape}[31m2 failed{escape}[0m{escape}[?25h") == "2 failed"
