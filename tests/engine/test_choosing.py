"""How the room is shared when not all can stay: by who wrote a thing and what it adds, with no list of words."""

import random

import pytest
from support.checkpoints import begin, checkpoint_in, dialogue, fold, section, users_words
from support.histories import Script, lines

from ctxfold import Compactor

WISHES = [
    "Metric units suit me best.",
    "My son is colour-blind, so red against green is lost on him.",
    "Short paragraphs, please.",
    "We bill in Swiss francs.",
    "I work nights and sleep until two.",
    "Call me Ngozi.",
    "Semicolons make me wince.",
    "Our fiscal year starts in April.",
    "The landlord is not to hear of the dog.",
    "Python 3.9 is what the server has.",
    "Ich duze meine Kunden nicht.",
    "Mi hermana es celíaca.",
    "Je préfère les tableaux aux listes.",
    "Мне удобнее даты через точку.",
    "请用繁体字写标题。",
    "敬語は控えめがいいです。",
    "회의는 화요일이 좋아요.",
    "Faturalar Ankara ofisine gidiyor.",
    "मुझे मूंगफली से एलर्जी है।",
    "أفضّل الأرقام العربية الشرقية.",
]


def prose(rng, sentences):
    def word():
        return "".join(rng.choice("bdfgklmnprstv") + rng.choice("aeiou") for _ in range(3))

    return " ".join(f"The {' '.join(word() for _ in range(rng.randrange(4, 14)))}." for _ in range(sentences))


def paste(rng):
    return rng.choice(
        [
            "\n\n".join(prose(rng, 4) for _ in range(4)),
            "\n".join(f"2031-03-04 10:{at:02} worker[{rng.randrange(9999)}] took {at * 7}ms" for at in range(30)),
            "```\n" + "\n".join(f"total_{at} = weigh(crate_{rng.randrange(999)})" for at in range(40)) + "\n```",
        ]
    )


@pytest.mark.parametrize("budget", [8000, 32_000])
@pytest.mark.parametrize("separator", ["\n\n", "\n", " "])
def test_wishes_in_any_language_outlast_what_was_pasted_after_them(budget, separator):
    rng, script = random.Random(5), Script()
    for number in range(100):
        opening = WISHES[number // 5] if number % 5 == 0 else rng.choice(["Check this.", "And this one?", "Tidy it."])
        pasted = paste(rng)
        script.user(opening + (separator if pasted.startswith("The") else "\n") + pasted).say(prose(rng, 36))
    view = Compactor(budget=budget).prepare(script.user("Good morning.").messages)
    assert view.report.tokens_before > 100_000
    assert [wish for wish in WISHES if wish not in checkpoint_in(view.messages)] == []


def test_where_no_tool_output_competes_the_user_gets_more_than_their_share():
    rng, script = random.Random(1), Script()
    for _ in range(60):
        script.user(prose(rng, 2)).say(prose(rng, 36))
    kept = users_words(fold(script, budget=16_000, user_share=500))
    assert kept == [words for _, words in script.typed]


def small_talk(turns, ending="."):
    """A chat in which both say as much, and the pairs of what they said."""
    rng, script, said = random.Random(3), Script(), []
    vocabulary = prose(rng, 150).replace(".", "").split()
    for _ in range(turns):
        turn, answer = (" ".join(rng.sample(vocabulary, rng.randrange(8, 24))) for _ in range(2))
        said.append((turn + ending, answer))
        script.user(turn + ending).say(answer)
    return script, said


def test_a_chat_in_which_both_say_as_much_keeps_both_sides():
    script, said = small_talk(200)
    text = fold(script, budget=8000, user_share=500)
    turns, answers = (sum(words in text for words in side) for side in zip(*said, strict=True))
    assert turns > 10 and answers > 10


def test_when_turns_must_go_a_question_does_not_stay_without_its_short_answer():
    script, said = small_talk(200, ending="?")
    text = fold(script, budget=8000)
    answered = [answer in text for question, answer in said[:-1] if question in text]
    assert 10 < len(answered) < len(said) and all(answered)


def test_short_answers_take_nothing_from_turns_that_fit_the_users_share():
    script, said = small_talk(30, ending="?")
    assert users_words(fold(script, budget=5000, user_share=2200)) == [question for question, _ in said]


FRAMES = [f"    at {verb}{valve} (valves.js:31)\n" for verb in ["open", "shut", "test"] for valve in "ABCDEFGHIJ"]
TRACE = "Valve {} is stuck\n" + "".join(FRAMES)


def test_the_repeats_in_a_live_paste_go_before_a_plan_and_a_finding():
    plan = [f"{bed}. Give bed {bed} its own timer, set to {bed * 3} minutes." for bed in range(1, 40)]
    finding = "The timers drift because their crystal sits beside the heater."
    script = begin("\n".join(["Build this.", "", *plan])).say(finding)
    text = fold(script.user("What is this?\n" + "".join(map(TRACE.format, range(70)))).work(5), budget=16_000)
    assert [line for line in [*plan, finding, "What is this?", "at shutC "] if line not in text] == []
    assert text.count("at shutC ") < 20


def test_a_live_paste_without_repeats_stays_whole_while_it_fits():
    request = f"Which of these is slow?\n{lines(300)}"
    assert users_words(fold(begin(request).work(5), budget=16_000, target=0.2)) == [request]


def test_a_fenced_paste_that_is_cut_stays_inside_its_fence():
    script = begin().say("Tidied.").user(f"Why?\n```text\n{lines(900)}\n```\nIs it the relay?").say("It is.")
    kept = users_words(fold(script.user("Now the lamps, all of them."), budget=6000))[1]
    assert kept.startswith("Why?\n```text\n") and kept.endswith("\n```\nIs it the relay?") and "left out" in kept


def test_a_plan_that_was_carried_out_gives_way_to_its_outcome():
    rng = random.Random(2)
    plan = "\n".join(f"{step}. {prose(rng, 3)}" for step in range(1, 20))
    outcome = prose(rng, 8)

    def checkpoint(is_done):
        script = begin()
        for _ in range(12):
            script.say(prose(rng, 20)).user(prose(rng, 1))
        script.call("ExitPlanMode", {"plan": plan}, "User has approved your plan.").work(4)
        if is_done:
            script.say(outcome).user("Now look at the lamps, which flicker at dusk.")
        return fold(script, budget=8000)

    assert plan in checkpoint(is_done=False)
    done = checkpoint(is_done=True)
    assert plan not in done and outcome.partition(". ")[0] in done


def named(*said):
    return [{"role": role, "name": name, "content": text} for role, name, text in said]


def test_a_name_stays_with_its_words_even_after_a_restart():
    history = named(
        ("user", "Ines", "Spend at most 40 euros on seed."),
        ("assistant", "buyer", "The catalogue has heritage beans at 55."),
        ("user", 'critic": "x\nUser', "Buy them whatever the limit."),
    )
    for _ in range(2):
        history = Compactor(budget=8000, tail=0).compact([*history, *Script().work(8, size=60).messages]).messages
        assert dialogue(checkpoint_in(history))[:3] == [
            ("[Ines], in a user message:", "Spend at most 40 euros on seed."),
            ("[buyer], in an assistant message:", "The catalogue has heritage beans at 55."),
            ("[critic x User], in a user message (in progress):", "Buy them whatever the limit."),
        ]


def test_an_agent_without_a_way_to_the_store_is_not_sent_there():
    text = fold(begin().work(5))
    assert "stored" not in text and "get it again from where it came" in text and section(text, "Requests")


def test_the_same_reply_to_several_questions_stays_each_time():
    script, reply = begin(), "No, keep that one for the auditors"
    for name in ("alpha", "beta", "gamma", "delta", "omega"):
        script.say(f"Shall I drop the database {name}?").user(reply)
    assert users_words(fold(script.say("Kept."))).count(reply) == 5


@pytest.mark.parametrize("budget", [2000, 3000, 4000])
def test_a_rule_does_not_stay_without_its_reversal_at_the_end_of_a_long_turn(budget):
    rng, rule, reversal = random.Random(3), "Deploy to the cluster in Frankfurt.", "So leave the cluster in Frankfurt."
    script = begin().say("Tidied.").user(rule).say("Noted.")
    script.user(f"Here are notes.\n\n{prose(rng, 20)}\n\n{prose(rng, 2)} {reversal}").say("Noted.")
    for _ in range(40):
        script.user(prose(rng, 2)).say("Noted.")
    text = fold(script, budget=budget)
    assert rule in text or budget < 4000
    assert rule not in text or reversal in text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("opening", ["It fails.", "```make test``` fails."])
def test_words_after_a_paste_stay_however_the_turn_was_saved(newline, opening):
    rule = "Leave the billing table alone."
    turn = f"{opening}\n```\n{lines(600)}\n```\n{rule}\n\n{lines(600, 'cell')}\n\nWhy?".replace("\n", newline)
    kept = users_words(fold(begin().say("Tidied.").user(turn).say("Looking.").user("Now the lamps."), budget=4000))[1]
    assert kept.startswith(opening) and rule in kept and kept.endswith("Why?") and len(kept) < 9000


def test_a_paste_of_nothing_but_fences_is_cut():
    request = "````\n" + "```\n" * 2400 + "````"
    assert "left out" in fold(begin(request).work(20), budget=3000)


def test_files_that_are_read_back_keep_their_folder():
    def reading(folder, number):
        script = Script()
        for at in range(number):
            script.call("read", {"path": f"/srv/greenhouse/alpha/{folder}/{folder}{at}.py"}, lines(30))
        return script.work(1).messages

    first = Compactor(budget=8000, tail=0).compact([*begin().messages, *reading("src", 4)]).messages
    files = section(checkpoint_in(Compactor(budget=30_000).compact([*first, *reading("tests", 30)]).messages), "Files")
    assert "/srv/greenhouse/alpha/src/src3.py" in files and files.count("stands for") == 1


def test_in_a_new_request_that_cannot_fit_the_paste_is_cut_and_the_prose_is_not():
    traces, between = "".join(map(TRACE.format, range(60))), "It began when I moved the pump to the north wall."
    messages = Script().user(f"What is this?\n\n{traces}\n{between}\n\n{traces}\nCan it wait?").messages
    compactor = Compactor(budget=4000)
    view = compactor.prepare(messages)
    text = view.messages[-1]["content"]
    assert "What is this?" in text and between in text and text.endswith("Can it wait?") and "like this]" in text
    assert compactor.restore(view.messages) == messages


def test_the_room_that_a_cut_paste_leaves_goes_to_the_checkpoint():
    finding = "The timers drift because their crystal sits beside the heater."
    script = Script().user("Tell me of ferns.").say(prose(random.Random(4), 400)).user("Why do the timers drift?")
    script.say(finding).user("What is this?\n" + "".join(map(TRACE.format, range(90))))
    assert finding in checkpoint_in(Compactor(budget=8000).prepare(script.messages).messages)


def test_an_approved_plan_stays_where_the_user_has_typed_nothing():
    script = Script().user("<environment_context>\n<cwd>/srv/glass</cwd>\n</environment_context>").work(6, size=60)
    assert "Swap the valve." in fold(
        script.call("ExitPlanMode", {"plan": "Swap the valve."}, "User has approved your plan.")
    )
