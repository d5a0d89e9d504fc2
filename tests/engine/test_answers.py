"""What the user answers through a tool stays whole, and under the question that it answers."""

import json

import pytest
from support.checkpoints import begin, dialogue, fold, section, users_words

DELETE, KEEP = "Delete the backups?", "Keep the logs?"
BOTH = {"questions": [{"id": "backups", "question": DELETE}, {"id": "type", "question": KEEP}]}


def asked_and_answered(arguments, result):
    return [words for _, words in dialogue(fold(begin().call("ask_user", arguments, json.dumps(result))))][1:]


@pytest.mark.parametrize(
    "answers",
    [
        {"type": {"answers": ["yes"]}, "backups": {"answers": ["no"]}},
        {"type": "yes", "backups": "no"},
        {KEEP: "yes", DELETE: "no"},
        {"1": "yes", "0": "no"},
        [{"question": KEEP, "answer": "yes"}, {"question": DELETE, "answer": "no"}],
        [{"id": "type", "value": "yes"}, {"id": "backups", "value": "no"}],
        ["no", "yes"],
    ],
)
def test_an_answer_follows_the_question_that_it_names(answers):
    assert asked_and_answered(BOTH, {"answers": answers})[:4] == [DELETE, "no", KEEP, "yes"]


def test_two_choices_for_one_question_do_not_answer_another():
    said = asked_and_answered(BOTH, {"answers": {"type": {"answers": ["yes", "for a week"]}}})
    assert said[:2] == [KEEP, "yes\nfor a week"] and DELETE not in said


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        (BOTH, {"answers": {"b": "yes", "a": "no"}}),
        (BOTH, {"answers": ["yes"]}),
        ({"question": "Which setup?"}, {"answers": {"type": "postgres", "timeline": "by Friday", "region": "eu"}}),
        ({"question": "Who is coming?"}, {"name": "Ann", "guests": 5, "notes": "no nuts"}),
    ],
)
def test_a_result_stays_whole_if_its_values_alone_would_mislead(arguments, result):
    assert asked_and_answered(arguments, result)[1] == json.dumps(result)


@pytest.mark.parametrize(
    "result",
    [
        "Error handling in the parser, and never touch billing.",
        "Timeout: whatever the gateway allows, never more.",
        "What matters most here? Postgres, and never MySQL.",
        '{"city": "Oslo", "start_time": "9am"}',
    ],
)
def test_an_answer_that_reads_like_a_harnesss_notice_stays_as_tool_output(result):
    text = fold(begin().call("ask_user", {"question": "What matters most here?"}, result))
    assert section(text, "Calls with effects") == f"- ask_user What matters most here? → {result}"
    assert len(users_words(text)) == 1


@pytest.mark.parametrize("result", ["Timeout: 30 s", "Timeout: 30 seconds, never more."])
def test_a_value_for_a_timeout_is_the_users(result):
    assert users_words(fold(begin().call("ask_user", {"question": "Which limits?"}, result)))[1:] == [result]


@pytest.mark.parametrize("choice", ["Timeout", "No response", "Error handling", "User declined"])
def test_a_choice_that_the_call_offered_is_the_users_however_it_reads(choice):
    flat = {"question": "What did you see?", "options": ["A crash", choice]}
    nested = {"questions": [{"question": "What did you see?", "options": [{"label": choice}]}]}
    for arguments in (flat, nested):
        assert users_words(fold(begin().call("ask_user", arguments, choice)))[1:] == [choice]
    other = {"questions": [{"question": "What did you see?", "header": choice, "options": ["A crash"]}]}
    assert users_words(fold(begin().call("ask_user", other, choice)))[1:] == []
