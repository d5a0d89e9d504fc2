"""A credential stays out of the checkpoint, whatever a tool has written it in."""

import json

import pytest
from support.checkpoints import begin, fold

from ctxfold._text.redact import hide_credentials

GENERATED = "q7Rw2ZkP0vXe5LmT8yBn3HdC"
KEY = f"sk-ant-{GENERATED}"


@pytest.mark.parametrize(
    "call",
    [
        ("send_message", {"to": "bob", "text": f"Here it is:\n{KEY}"}, "sent"),
        ("create_key", {"name": "ci"}, json.dumps({"id": "k1", "note": f"Yours:\n{KEY}"})),
        ("subagent", {"task": "Find it"}, json.dumps({"result": f"The file has this:\n{KEY}"})),
        ("bash", {"command": "./deploy.sh"}, f"\x1b[32m{KEY}\x1b[0m"),
        ("bash", {"command": "./deploy.sh"}, f"\x1b[1mDB_PASSWORD\x1b[0m=\x1b[01;32m{GENERATED}\x1b[0m"),
        (
            "open_page",
            {"page": "settings"},
            f"<html><body><pre><b>API_KEY</b>=<i>&quot;{GENERATED}&quot;</i></pre></body></html>",
        ),
    ],
    ids=["arguments", "result", "report", "colours", "coloured name", "page"],
)
def test_a_checkpoint_has_no_credential(call):
    text = fold(begin().call(*call))
    assert "[redacted]" in text and GENERATED not in text


@pytest.mark.parametrize("before", [r"line\n", r"cell\t", r"text\u003d", "next%3D", r"\u001b[32m"])
@pytest.mark.parametrize("key", [KEY, "AKIA" + "Q7RW2ZKP0VXE5LMT", f"eyJ{GENERATED}.eyJ{GENERATED}.{GENERATED}"])
def test_an_escape_does_not_hide_the_start_of_a_key(before, key):
    assert key not in hide_credentials(before + key)


def test_tabs_may_line_up_a_value():
    assert hide_credentials(f"password\t=\t{GENERATED}") == "password\t=\t[redacted]"


@pytest.mark.parametrize("text", ["\x1b[32mok\x1b[0m", f"task-{GENERATED}"])
def test_a_text_without_a_credential_stays_as_it_is(text):
    assert hide_credentials(text) == text


def numbered(text):
    return "".join(f"{number:6}\t{line}\n" for number, line in enumerate(text.split("\n"), 1))


@pytest.mark.parametrize("wrapped", [numbered, lambda text: json.dumps({"body": text})], ids=["numbered", "JSON"])
@pytest.mark.parametrize(
    "text",
    [
        f"<property>\n  <name>db.password</name>\n  <value>{GENERATED}</value>\n</property>",
        f"<password>\n  {GENERATED}\n</password>",
        f"ENV API_TOKEN {GENERATED}",
        f"| Secret key | {GENERATED} |",
        json.dumps({"db_password": {"type": "string", "value": GENERATED}}),
        json.dumps({"Authorization": f"Token {GENERATED}"}),
        json.dumps({"SecretString": json.dumps({"password": GENERATED})}),
    ],
)
def test_what_a_tool_wraps_a_file_in_hides_no_credential(wrapped, text):
    assert hide_credentials(wrapped(text)) == wrapped(text).replace(GENERATED, "[redacted]")
