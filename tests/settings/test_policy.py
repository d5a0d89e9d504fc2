"""Stored edits are found by the policy, so it changes with what shapes a view, and with nothing else."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.dialects import text_of
from support.histories import Script

from ctxfold import Compactor, Config
from ctxfold._settings.policy import policy


def test_each_change_that_shapes_a_view_gives_another_policy():
    changes = [
        {},
        {"budget": 9000},
        {"window": 9000},
        {"tail": 0.1},
        {"preset": "offload"},
        {"layers": ["fold"]},
        {"roles": {"tool": "drop"}},
        {"roles": {"tool": "keep"}},
        {"summarizer": "openai:a"},
        {"summarizer": "openai:b"},
        {"summarizer": lambda request: "a"},
        {"summarizer": lambda request: "b"},
    ]
    assert len({policy(Config(**change)) for change in changes}) == len(changes)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"store": "folder", "actor": "me", "on_event": print, "timeout": 1, "auto_recall": 0, "cache_bytes": 9}),
        ({}, {"cache_ttl": "300", "tail": "7%"}),
        ({"budget": 9000}, {"budget": "9k"}),
        ({"ranker": "r.json"}, {"ranker": Path("r.json")}),
        ({"tool_kinds": "a=read,b=run"}, {"tool_kinds": {"b": "run", "a": "read"}}),
    ],
)
def test_settings_that_give_the_same_edits_share_a_policy(one, other):
    assert policy(Config(**one)) == policy(Config(**other))


def test_the_policy_is_the_same_in_every_process_whatever_a_summarizers_client_holds():
    program = """
import os, ssl
from ctxfold import Config
from ctxfold._proxy.summarizer import from_upstream
from ctxfold._settings.policy import policy
client, WORDS = (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), os.getpid()), {"a", "b", "c"}
print(policy(Config(
    summarizer=from_upstream(""),
    fallback_summarizer=lambda request: client and request.prompt in {"x", "y", "z"},
    pin=lambda message: message["content"] in WORDS,
    reducers={"dump": lambda text, limit: text[:limit]},
)))
"""
    first, second = (subprocess.check_output([sys.executable, "-c", program], env={"PYTHONHASHSEED": n}) for n in "12")
    assert first == second


def test_a_message_is_pinned_once_the_same_function_looks_for_its_words(tmp_path):
    def shown(word):
        compactor = Compactor(budget=3000, store=tmp_path, pin=lambda message: word in str(message.get("content")))
        return text_of(compactor.prepare(messages).messages)

    notice = "NOTICE " + "and so on " * 150
    messages = Script().user("Go.").call("Bash", {"command": "motd"}, notice).work(30).messages
    assert notice not in shown("WARNING")
    assert notice in shown("NOTICE")
