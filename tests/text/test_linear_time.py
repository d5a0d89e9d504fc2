"""The finds of `benchmarks/patterns.py`, at a length at which their former patterns would take minutes.

Nothing is timed. A pattern that goes back to quadratic time shows as a test that does not end.
"""

from importlib import import_module

import pytest
from support.histories import Script

from ctxfold import Compactor
from ctxfold._core.checks import without_password
from ctxfold._engine.layers import squeeze
from ctxfold._meaning import speakers
from ctxfold._providers.models import makers_name
from ctxfold._text.tables import records

LENGTH = 300_000


def repeated(unit):
    return unit * (LENGTH // len(unit))


@pytest.mark.parametrize(
    ("name", "method", "opening", "unit"),
    [
        ("_engine.checkpoint.wanted._FILE_NAME", "search", "a", "."),
        ("_engine.facts.read_back._USER", "fullmatch", "", "[ ]，在用户消息中 ( ) "),
        ("_meaning.file_text._ELISION", "search", "", "[…  "),
        ("_meaning.jobs._SUMMARY_TAG", "search", "", "<summary>a"),
        ("_meaning.jobs._REPORT_TRAILER", "search", "", "\n"),
        ("_meaning.outcome._HARNESS_EXIT", "search", "", "\r\n"),
        ("_meaning.outcome._COUNT_OF_NONE", "search", "", "_"),
        ("_meaning.outcome._RESULT_LINE", "search", "", "a"),
        ("_meaning.shell._REWRITES", "search", "", "git checkout/ "),
        ("_meaning.speakers._QUEUED", "fullmatch", "<system-reminder>The user sent a new message:\n", "\t"),
        ("_meaning.shell_syntax._QUOTED_WORD", "search", "", '"\\'),
        ("_meaning.speakers.HARNESS_TAG", "search", "", "<hook_prompt a "),
        ("_meaning.speakers.PASSING_NOTICE", "match", "Your todo list has changed", " "),
        ("_meaning.speakers.PASSING_NOTICE", "search", "", "<new-diagnostics>\n"),
        ("_exchange.tools.catalogue._NAME", "search", "", "."),
        ("_meaning.speakers.WRITTEN_CALL", "search", "", "\n"),
        ("_meaning.user_words._OPENING", "match", "[The user has switched to ACT MODE", "\t"),
        ("_meaning.user_words._ENDING", "search", "", " "),
        ("_meaning.user_words._ABOUT_KEY", "fullmatch", "", "time"),
        ("_proxy.upstream._AWS_SCHEME", "match", "", "hmac-sha"),
        ("_service.notes.writing._REPLACES", "search", "", " "),
        ("_text.shortening._SELECTED", "search", "", "select "),
        ("_text.tables.partial._HARMLESS_FIELD", "fullmatch", "", "more_"),
    ],
)
def test_a_pattern_gets_through_a_long_run(name, method, opening, unit):
    module, _, pattern = name.rpartition(".")
    apply = getattr(getattr(import_module(f"ctxfold.{module}"), pattern), method)
    assert apply(opening + repeated(unit) + "\0") is None


@pytest.mark.parametrize(
    ("opening", "unit"), [("", "Your todo list has changed [a] "), ("The task tools haven't been used recently", " ")]
)
def test_a_long_line_that_opens_as_a_notice_is_read_once(opening, unit):
    assert speakers.PASSING_NOTICE.fullmatch(opening + repeated(unit) + "\n\0") is None


def test_a_resumption_that_never_ends_is_read_once():
    text = repeated("[TASK RESUMPTION] New message to respond to with plan_mode_respond: ")
    assert not any(pattern.match(text) for pattern in speakers._RELAYED)


def test_long_names_and_urls_come_back_whole():
    assert without_password(text := repeated("postgres://")) == text
    assert without_password("postgres://a/b,postgres://u:pw@c?x=1") == "postgres://a/b,postgres://u:***@c?***"
    assert makers_name(name := repeated(":floor") + "!") == name


@pytest.mark.parametrize("row", ["\t\t\t\r\n", "\n"])
def test_a_result_of_empty_rows_is_clipped(row):
    history = Script().user("Go.").call("read_sheet", {}, "id\tfee\n1\t5\n" + row * 60_000 + "end").messages
    assert len(Compactor(budget=2000).prepare(history).messages[-1]["content"]) < 20_000


def test_squeeze_clips_each_of_many_parallel_results_once(monkeypatch):
    clipped, clip = [], squeeze.clip
    monkeypatch.setattr(squeeze, "clip", lambda *given, **named: clipped.append(given[2]) or clip(*given, **named))
    calls = [{"id": f"c{n}", "type": "function", "function": {"name": "look", "arguments": "{}"}} for n in range(200)]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "one more line\n" * 90} for call in calls]
    history = [{"role": "user", "content": "Go."}, {"role": "assistant", "tool_calls": calls}, *results]
    Compactor(budget=5000).prepare(history)
    assert len(clipped) == 200


def test_an_unclosed_string_is_read_once():
    assert len(records._TOKEN.findall(repeated('"\\') + "\n")) == 1
