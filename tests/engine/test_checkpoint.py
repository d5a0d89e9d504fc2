"""What a checkpoint says."""

import json
import re

import pytest
from support.dialects import CHAT, text_of
from support.histories import Script, lines

from ctxfold import Compactor
from ctxfold._text.redact import hide_credentials as redact

SOURCE = "def total(items):\n    result = 0\n    for item in items:\n        result += item.price\n    return result"
EDITED = SOURCE.replace("item.price", "item.price * item.quantity")
NUMBERED = "\n".join(f"{number:6}→{line}" for number, line in enumerate(SOURCE.split("\n"), 1))


def begin(request="Fix the total."):
    return Script().user(request).work(25)


def folded(script, focus=None, **settings):
    view = Compactor(**{"budget": 50_000, "tail": 0, **settings}).compact(script.work(1).messages, focus=focus)
    return view.messages[0]["content"]


def section(text, title):
    return re.search(rf"(?s)## {title}[^\n]*\n(.*?)\n\n(?:## |If you need a detail)", text)[1]


@pytest.mark.parametrize(
    ("read", "edit"),
    [
        (
            ("Read", {"file_path": "/app/cart.py"}, NUMBERED),
            ("Edit", {"file_path": "/app/cart.py", "old_string": "price", "new_string": "price * item.quantity"}),
        ),
        (
            ("read", {"path": "cart.py"}, SOURCE),
            ("edit", {"path": "/app/cart.py", "edits": [{"oldText": ".price", "newText": ".price * item.quantity"}]}),
        ),
        (
            ("exec_command", {"cmd": "cat cart.py"}, f"Chunk ID: 1\nProcess exited with code 0\nOutput:\n{SOURCE}\n"),
            (
                "apply_patch",
                {
                    "input": "*** Begin Patch\n*** Update File: /app/cart.py\n@@\n     for item in items:\n"
                    "-        result += item.price\n+        result += item.price * item.quantity\n*** End Patch"
                },
            ),
        ),
        (
            ("mcp__fs__peek", {"path": "/app/cart.py"}, "gone"),
            ("Write", {"file_path": "/app/cart.py", "content": EDITED}),
        ),
    ],
)
def test_the_working_set_has_the_file_once_as_it_now_is(read, edit):
    text = folded(begin().call(*read).call(*read).call(*edit, "Done."), tool_kinds={"peek": "read"})
    assert f"### /app/cart.py (whole)\n```\n{EDITED}\n```" in text
    assert text.count("def total") == 1
    assert section(text, "Files") == "- changed: /app/cart.py"


def test_a_file_that_the_user_pasted_is_not_shown_again_until_it_has_changed():
    script = begin().user(f"This is cart.py:\n{SOURCE}").call("Read", {"file_path": "cart.py"}, NUMBERED)
    assert folded(script).count("def total") == 1
    assert EDITED in folded(script.call("Write", {"file_path": "cart.py", "content": EDITED}, "Done."))


def test_a_reset_is_shown_with_the_branch_that_saved_its_commit():
    moved = "git branch articles && git reset --hard HEAD~1"
    script = begin().call("Bash", {"command": moved}, "").call("Bash", {"command": "git branch 2>&1"}, "* main")
    assert section(folded(script), "Calls with effects") == f"- {moved}"


def test_a_failed_edit_changes_nothing():
    edit = {"file_path": "cart.py", "old_string": "price", "new_string": "cost"}
    text = folded(begin().call("Read", {"file_path": "cart.py"}, NUMBERED).call("Edit", edit, "Error: no permission"))
    assert SOURCE in text
    assert section(text, "Failures") == '- Edit cart.py (this call has not succeeded since): "Error: no permission"'


def test_gaps_and_staleness_are_stated():
    script = begin().call("read", {"path": "cart.py", "offset": 40, "limit": 5}, SOURCE)
    text = folded(script.call("bash", {"command": "ruff format cart.py"}, "(no output)"))
    assert f"### cart.py (excerpts; stale: a later command may have changed it)\n```\n⋮\n{SOURCE}\n⋮\n```" in text


def test_failures_have_their_own_words_and_their_outcome():
    noise = lines(40)
    script = begin().call("bash", {"command": "make test"}, f"Exit code 2\n{noise}\nKeyError: 'sku'\n{noise}")
    script.call("bash", {"command": "make lint"}, "Exit code 1\nunused import").call(
        "bash", {"command": "make lint"}, "ok"
    )
    failures = section(folded(script), "Failures")
    assert "- bash make test (this call has not succeeded since): \"KeyError: 'sku'\"" in failures
    assert '- bash make lint (succeeded later): "Exit code 1 unused import"' in failures


@pytest.mark.parametrize(
    "calls",
    [
        [
            (
                "TodoWrite",
                {"todos": [{"content": "Read", "status": "completed"}, {"content": "Mend", "status": "pending"}]},
            )
        ],
        [
            ("update_plan", {"plan": [{"step": "Guess", "status": "pending"}]}),
            ("update_plan", {"plan": [{"step": "Read", "status": "completed"}, {"step": "Mend", "status": "pending"}]}),
        ],
        [
            ("TaskCreate", {"subject": "Read"}),
            ("TaskCreate", {"subject": "Mend"}),
            ("TaskUpdate", {"taskId": "1", "status": "completed"}),
        ],
    ],
)
def test_the_plan_is_the_latest_one(calls):
    script = begin()
    for call in calls:
        script.call(*call, "Saved.")
    assert section(folded(script), "Plan") == "- [x] Read\n- [ ] Mend"


def test_names_are_grouped_by_source_and_capped():
    script = Script().user("Go.").call("get_order", {}, "Order ORD-55821 is at https://shop.example/o?id=55821.")
    for number in range(60):
        script.call("bash", {"command": f"ls {number}"}, "\n".join(f"module_{number}_{n}.py" for n in range(60)))
    script.call("refund", {"order": "ORD-55821"}, "ok").work(12)
    text = folded(script, budget=8000)
    assert "ORD-55821" in text
    assert re.search(r"(?m)^- bash: .*module_59_", section(text, "Names")) or "module_59_" in text
    assert len(section(text, "Names")) / 4 < 0.15 * 8000


def test_focus_decides_what_stays():
    def script():
        early = Script().user("Go.").call("Read", {"file_path": "auth.py"}, "def refresh_session(cookie):\n    pass")
        for number in range(90):
            early.call("Read", {"file_path": f"{number}.py"}, lines(6 - number % 6, f"file {number}"))
        return early

    assert "def refresh_session(cookie)" not in folded(script(), budget=3000)
    assert "def refresh_session(cookie)" in folded(script(), "session refresh", budget=3000)


def test_long_pastes_are_clipped_before_any_turn_goes():
    paste = f"Here is the log.\n{lines(200)}\nNever restart the database.\n{lines(200)}\nWhat went wrong?"
    text = folded(
        Script().user("Hello there.").say("Hi.").user(paste).say("Disk.").user("Mend it.").work(9), budget=4000
    )
    assert all(words in text for words in ("Hello there.", "Never restart the database.", "What went wrong?"))
    assert "User (shortened)" in text and paste not in text


def test_pinned_messages_stay_word_for_word():
    contract = "CONTRACT\n" + lines(45, "clause")
    script = Script().user("Go.").call("fetch_contract", {}, contract).work(40)
    compactor = Compactor(budget=4000, max_result=0.1, pin=lambda message: "CONTRACT" in text_of(message))
    assert all(contract in text_of(compactor.prepare(script.messages[:n]).messages) for n in script.requests[1:])


def test_role_policies():
    def script():
        return Script().user("Old request.").work(20).say("Old answer.").user("New request.").work(3)

    assert "Checking job1." not in folded(script(), budget=2500)
    assert "Checking job1." in folded(script(), budget=5000, roles={"assistant": "keep"})
    assert "Old answer." not in folded(script(), roles={"assistant": "drop"})
    assert "the queue holds" not in folded(script(), roles={"tool": "drop"})
    without_user = folded(script(), roles={"user": "drop"})
    assert "Old request." not in without_user and "New request." in without_user


def test_wording_follows_the_user_or_the_settings():
    assert '## 请求\n用户（进行中）： "请修复购物车的总价。"' in folded(begin("请修复购物车的总价。"))
    assert "## Requests" in folded(begin("カートの合計を修正してください。"))
    text = folded(begin(), language="zh", continuation="Weiter!", recall_hint="Run `ctxfold recall REF`.")
    assert "## 请求" in text and "Run `ctxfold recall REF`.\nWeiter!\n[/ctxfold" in text


def test_the_checkpoint_can_take_another_role():
    messages = CHAT.body(begin().messages)
    for role, roles in [("system", "system system user"), ("assistant", "system user assistant user")]:
        view = Compactor(budget=3000, checkpoint_role=role).prepare(messages)
        assert " ".join(message["role"] for message in view.messages).startswith(roles + " assistant tool")


def test_the_redaction_hook_sees_tool_text_and_not_the_users():
    script = begin("Write to ann@example.org.").call(
        "get_customer", {"email": "bob@example.org"}, "bob@example.org " * 9
    )
    text = folded(script, redact=lambda text: re.sub(r"\w+@example\.org", "[email]", text))
    assert "ann@example.org" in text and "[email]" in text and "bob@" not in text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<system-reminder>Be brief.</system-reminder>\nFix it.", "Fix it."),
        ("Fix it. <system-reminder>Be brief.</system-reminder>", "Fix it."),
        ("<environment_context>\n<cwd>/a</cwd>\n</environment_context>", ""),
        ("<command-name>/review</command-name>\n  <command-args>the parser</command-args>", "/review the parser"),
        ("<local-command-stdout>Never do this.</local-command-stdout>", ""),
        ("<bash-stdout>ok</bash-stdout><bash-stderr></bash-stderr>", ""),
        ("[Request interrupted by user]", ""),
        ("# AGENTS.md instructions for /a\nUse tabs.", ""),
        ("Send:\n<payment_reminder>Pay.</payment_reminder>", "Send:\n<payment_reminder>Pay.</payment_reminder>"),
        ("<my_rules>Never push.</my_rules>", "<my_rules>Never push.</my_rules>"),
        ("Why is <system-reminder>x</system-reminder> shown?", "Why is <system-reminder>x</system-reminder> shown?"),
        ("<system-reminder> is never closed", "<system-reminder> is never closed"),
    ],
)
def test_injected_text_is_told_from_typed(text, words):
    requests = section(folded(Script().user(text).say("Yes.").user("Go.").work(20)), "Requests")
    assert len(re.findall(r"(?m)^User\b", requests)) == 1 + bool(words)
    assert not words or f'"{words}"' in requests or f"```\n{words}\n```" in requests


@pytest.mark.parametrize(
    "line",
    [
        "AWS_SECRET_ACCESS_KEY=§",
        "export DB_PASSWORD='§'",
        '{"api_key": "§"}',
        "password: §",
        "postgres://app:§@db/main",
        "Authorization: Bearer §",
        "ghp_§",
        "-----BEGIN RSA PRIVATE KEY-----\n§\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_credentials_are_recognised(line):
    assert "Xk29" not in redact(line.replace("§", "Xk29fJq81mZp0LwT5vRc7"))


@pytest.mark.parametrize(
    "line",
    [
        "token := response.AccessToken",
        "password = read_password(prompt)",
        "max_tokens=4096",
        'secret = os.environ["APP_SECRET"]',
        "API_KEY=$OTHER_KEY",
        "task-management-dashboard-v2-final",
        '"sort_key": "created_at"',
    ],
)
def test_code_that_only_mentions_credentials_is_left_alone(line):
    assert redact(line) == line


def test_a_command_that_only_runs_or_compares_is_neither_a_change_nor_a_failure():
    script = begin().call("Read", {"file_path": "cart.py"}, NUMBERED)
    script.call("bash", {"command": "python cart.py | tee out.txt"}, "3")
    text = folded(script.call("bash", {"command": "grep sku cart.py"}, "Exit code 1"))
    assert "### cart.py (whole)" in text and "## Failures" not in text


def test_a_traceback_gives_its_last_line():
    trace = 'Exit code 1\nTraceback (most recent call last):\n  File "a.py", line 1\n    f()\ndecimal.InvalidOperation'
    assert '"decimal.InvalidOperation"' in section(folded(begin().call("bash", {"command": "./a"}, trace)), "Failures")


def test_a_failure_wrapped_in_json_keeps_the_errors_own_words():
    output = json.dumps({"returncode": 1, "output": f"{lines(30)}\ncat: plan.txt: Error: No such file\n"}, indent=2)
    script = Script().user("Go.").call("bash", {"command": "./show"}, output).work(30)
    failures = Compactor(budget=5000).compact(script.messages).messages[0]["content"].partition("## Failures")[2]
    assert "cat: plan.txt: Error: No such file" in failures.partition("\n## ")[0]


def test_the_tail_holds_no_stub_that_the_same_compaction_made():
    view = Compactor(budget=5000).compact(Script().user("Go.").work(30, 8).messages)
    assert view.report.messages_folded and " cleared ref=" not in text_of(view.messages)
