"""Telling a result that comes as a user message from a person's words that open in the same way."""

import random

import pytest
from support.dialects import CHAT, text_of
from support.histories import Script, lines

from ctxfold import Compactor, validate
from ctxfold._formats.reader import Reader
from ctxfold._formats.request import open_request

ADVICE = "Run this:\n```sh\nnpm run build\n```"
CLINE_RESULT = "[read_file for 'app.js'] Result:\nconst ready = true"
PEOPLE = [
    "Observation: it only fails on Mondays",
    "Observation:\nit only fails on Mondays.\nLeave the cron file alone.",
    "Observation about the build: it is slow",
    f"Tool output seems cut off:\n{lines(6)}",
    "Function result is empty: keep the old name.",
    "<result> needs a namespace",
    "<output> and </output> must stay on one line",
    f"<output>\n{lines(6)}\n</output>\nWhat does the third line mean?",
    f"```output\n{lines(6)}\n```\nKeep the workers as they are",
    f"Code output:\n{lines(6)}\nis that normal",
    f"Observation: what is worker_3?\n{lines(6)}",
    f"Execution logs:\n{lines(6)}\n这正常吗\N{FULLWIDTH QUESTION MARK}",
    "exitcode: 2 is all that I get",
    "exitcode: 2 (execution failed)\nCode output: no such script\n\nDo not add one.",
]
AGENTS = {
    "react": ("Thought: I need the year.\nAction: search\nAction Input: first flight", "Observation: It was in 1903."),
    "numbered react": ("Action 1: Search[first flight]", "Observation 1: Did you mean first light?"),
    "smolagents": ("Adding up.\n```py\nprint(2 + 2)\n```", "Observation:\nExecution logs:\n4"),
    "smolagents with tags": ("Thought: add.\n<code>\nprint(2 + 2)\n</code>", "Observation:\n4"),
    "swe-agent": ("DISCUSSION\nMake it.\n```\ntouch a\n```", "OBSERVATION:\nThe command printed nothing."),
    "mini-swe-agent": ("```bash\nls\n```", "<returncode>0</returncode>\n<output>\na.py\n</output>"),
    "autogen": ("```python\nprint(4)\n```\nRun that.", "exitcode: 0 (execution succeeded)\nCode output: 4"),
    "cline": ("<read_file>\n<path>app.js</path>\n</read_file>", CLINE_RESULT),
    "terminus": ('{"analysis": "", "commands": [{"keystrokes": "rm -i a"}]}', "New Terminal Output:\nremove a?"),
    "hermes": ('<tool_call>\n{"name": "now"}\n</tool_call>', "<tool_response>\nnoon\n</tool_response>"),
}


def typed(messages, dialect=CHAT, reader=None):
    """For each message, whether the user speaks in it."""
    request = open_request(messages, format=dialect.name)
    return [message.typed for message in (reader or Reader(len)).read(request).history.messages]


def chat(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


@pytest.mark.parametrize("text", PEOPLE, ids=range(len(PEOPLE)))
def test_a_person_in_a_plain_chat_stays_the_user(text):
    assert typed(chat("The build fails.", ADVICE, text, ADVICE, text)) == [True, False, True, False, True]


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agents_results_are_recognised_from_the_first(agent):
    assert typed(chat("Go.", *AGENTS[agent] * 2)) == [True, False, False, False, False]


def test_a_wrapper_that_an_agent_has_used_needs_no_more_evidence():
    messages = chat("Go.", ADVICE, f"Observation: {lines(6)}", ADVICE, "Observation: Built.", ADVICE, PEOPLE[3])
    assert typed(messages)[::2] == [True, False, False, True]


def test_a_person_can_speak_between_an_agents_results():
    reply, result = AGENTS["mini-swe-agent"]
    assert typed(chat("Go.", reply, result, reply, PEOPLE[0]))[-1]
    assert typed([*chat("Go.", reply, result), CHAT.user(result), CHAT.user(PEOPLE[0])])[-2:] == [False, True]


@pytest.mark.parametrize("agent", AGENTS)
def test_after_a_native_call_every_message_is_the_users(dialect, agent):
    reply, result = AGENTS[agent]
    assert typed(Script(dialect).user("Go.").work(1).say(reply).user(result).messages, dialect)[-1]


def test_a_native_call_can_be_answered_in_plain_text_or_interrupted(dialect):
    messages = Script(dialect).user("Go.").work(1).messages + dialect.reply("", [("c1", "read_file", {})])
    assert not typed([*messages, dialect.user(CLINE_RESULT)], dialect)[-1]
    assert all(typed([*messages, dialect.user(text)], dialect)[-1] for text in PEOPLE)


def test_calls_answered_in_plain_text_give_a_valid_view(dialect):
    messages, compactor = Script(dialect).user("Go.").work(1).messages, Compactor(budget=3000)
    for number in range(20):
        messages += [*dialect.reply("", [(f"c{number}", "read_file", {})]), dialect.user(CLINE_RESULT + lines(20))]
        view = compactor.prepare(messages).messages
        assert not validate(view) and compactor.restore(view) == messages


def test_the_first_typed_message_is_never_one_that_opens_like_a_result_after_code():
    messages = chat("<system-reminder>Build it.</system-reminder>", ADVICE, PEOPLE[0], ADVICE, "Thanks.")
    assert typed(messages).index(True) == 4


@pytest.mark.parametrize("seed", range(5))
def test_a_reading_depends_only_on_the_messages_before(seed):
    rng, reader = random.Random(seed), Reader(len)
    exchanges = [chat("", *pair)[1:] for pair in [*AGENTS.values(), *((ADVICE, text) for text in PEOPLE)]]
    exchanges += [Script().work(1).messages, chat("", ADVICE, f"Observation: {lines(6)}")[1:]] * 2
    messages = chat("Go.") + [message for exchange in rng.choices(exchanges, k=10) for message in exchange]
    for _ in range(60):
        at = rng.randrange(1, len(messages), 2)
        messages[at : at + 2] = rng.choice(exchanges)
        whole = typed(messages)
        assert typed(messages, reader=reader) == whole and typed(messages[:at]) == whole[:at]


@pytest.mark.parametrize("keeps_the_view", [False, True])
def test_the_words_outlast_compactions(keeps_the_view):
    words, compactor = "Observation: the old tables must never be dropped.", Compactor(budget=4000)
    script = Script().user("Tidy the schema.").work(20)
    view, sent = compactor.compact(script.messages).messages, len(script.messages)
    script.say(ADVICE).user(words).work(30)
    messages = script.messages
    if keeps_the_view:
        messages = [*view, *messages[sent:]]
    assert words in text_of(compactor.compact(messages).messages)


@pytest.mark.parametrize("flag", ["isMeta", "isSummary"])
@pytest.mark.parametrize("text", ["Observation:\nthe build is slow", "Tool output:\ndone"])
def test_a_message_that_a_harness_marks_as_its_own_may_open_like_a_result(text, flag):
    messages = [CHAT.user("Build it."), *CHAT.reply(ADVICE), {"role": "user", "content": text, flag: True}]
    assert Compactor(budget=5000).prepare(messages, format="anthropic").messages == messages
