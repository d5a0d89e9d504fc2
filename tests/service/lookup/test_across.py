"""Recall from a scope's other conversations."""

import json
import random
import re
import shutil
import time
from pathlib import Path

import pytest
from support.dialects import text_of
from support.histories import Script
from support.paths import FIXTURES
from support.recalled import BUDGET, bury, passages, recalled_in, view_after

from ctxfold import Compactor

SAID, TURN = "My boiler is a Vaillant ecoTEC, serial VX-20931.", "Book a service for my Vaillant boiler"


def last_week(compactor, scope="ann", **owner):
    script = Script().user(SAID).say("I have noted the boiler.").user("Thanks, bye.")
    compactor.prepare(script.messages, scope=scope, **owner)


def test_a_new_thread_finds_a_short_one_that_was_never_compacted(dialect):
    last_week(Compactor(budget=BUDGET, across_conversations=True, store="store"))
    compactor = Compactor(budget=BUDGET, across_conversations=True, store="store")
    view = view_after(Script(dialect), TURN, compactor, scope="ann")
    assert passages(view)[0][1] == SAID
    assert time.strftime("In another conversation, on %Y-%m-", time.gmtime()) in recalled_in(view.messages)
    assert SAID in compactor.run_tool(view, "recall", {"ref": view.report.recalled[0]})
    assert compactor.restore(view.messages, scope="ann", format=dialect.name) == [dialect.user(TURN)]


@pytest.mark.parametrize(("across", "first", "second"), [(False, "ann", "ann"), (True, "ann", "bo"), (True, "", "")])
def test_it_takes_the_choice_and_one_named_scope(across, first, second):
    compactor = Compactor(budget=BUDGET, across_conversations=across)
    last_week(compactor, first)
    assert view_after(Script(), TURN, compactor, scope=second).messages == [{"role": "user", "content": TURN}]


def test_a_retry_gets_the_same_view_whatever_was_stored_meanwhile():
    compactor = Compactor(budget=BUDGET, across_conversations=True)
    first = view_after(Script(), TURN, compactor, scope="ann")
    last_week(compactor)
    assert view_after(Script(), TURN, compactor, scope="ann").messages == first.messages


def test_what_is_forgotten_is_not_recalled():
    compactor = Compactor(budget=BUDGET, across_conversations=True)
    last_week(compactor, conversation="old")
    compactor.forget(scope="ann", conversation="old")
    assert "VX-20931" not in text_of(view_after(Script(), TURN, compactor, scope="ann").messages)


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_no_view_has_text_from_another_scope_or_unless_chosen_another_history(seed, across):
    rng, compactor = random.Random(seed), Compactor(budget=1500, across_conversations=across)
    chats = []
    for number in range(5):
        owner = {"scope": rng.choice(["", "a", "ab"]), "conversation": rng.choice([None, "same"])}
        script = Script().user("Hi").call("get_locker", {}, f"the locker combination is heron{number}x").say("Seen.")
        compactor.prepare(bury(script, 25).user("Go on.").messages, **owner)
        chats.append((owner, script.say("That is all."), str(number)))

    for owner, script, own in chats:
        allowed = {own}
        if across and owner["scope"]:
            allowed = {number for other, _, number in chats if other["scope"] == owner["scope"]}
        view = view_after(script, "What was the locker combination", compactor, **owner)
        assert own in (found := set(re.findall(r"heron(\d)x", text_of(view.messages)))) and found <= allowed
        assert len(found) > 1 or len(allowed) == 1


def test_stored_turns_vectors_and_recalled_passages_of_format_1_open_whole():
    shutil.copytree(FIXTURES / "store-recall-1", "store")
    case, embedded = json.loads(Path("store/cases.json").read_text()), []

    class Letters:
        def __call__(self, texts):
            embedded.extend(texts)
            return [[text.count(letter) for letter in "aeiost"] for text in texts]

    compactor = Compactor(budget=BUDGET, across_conversations=True, store="store", embedder=Letters())
    assert compactor.prepare(case["history"], scope="ann").messages == case["view"] != case["history"]
    assert compactor.restore(case["view"], scope="ann") == case["history"]
    assert SAID in recalled_in(
        view_after(Script(), "Find a manual for the ecoTEC boiler", compactor, scope="ann").messages
    )
    assert embedded and SAID not in embedded
