"""Matching by meaning, with an embedder that knows a few synonyms, and with a real one."""

import logging
import os
import random
import re
import subprocess
from pathlib import Path

import pytest
from support.histories import Script
from support.paths import TESTS
from support.recalled import BUDGET, bury, recalled_in, view_after

from ctxfold import Compactor

SYNONYMS = {"automobile": "car", "sedan": "car", "mechanic": "garage", "workshop": "garage"}
FACT, TURN = "The sedan is at Virtanen's workshop.", "Which mechanic has my automobile?"


class Embedder:
    """A text's vector is the sum of a random one for each word, and synonyms share theirs."""

    def __init__(self, seed=""):
        self.seed, self.texts = seed, []

    def __call__(self, texts):
        self.texts += texts
        return [
            list(map(sum, zip(*map(self.of_word, re.findall(r"\w+", text.lower())), strict=True))) for text in texts
        ]

    def of_word(self, word):
        rng = random.Random(self.seed + SYNONYMS.get(word, word))
        weight = 4 if word in SYNONYMS else 1
        return [weight * (rng.random() - 0.5) for _ in range(96)]


def told(fact=FACT):
    return bury(Script().user("Look at my notes.").call("get_note", {"n": 1}, fact).say("Seen."))


def test_recall_finds_what_shares_no_word_with_the_turn():
    assert FACT not in recalled_in(view_after(told(), TURN).messages)
    assert FACT in recalled_in(view_after(told(), TURN, Compactor(budget=BUDGET, embedder=Embedder())).messages)


def test_search_and_its_tool_find_it_too_at_its_line():
    compactor = Compactor(budget=BUDGET, embedder=Embedder())
    view = view_after(told(), "Go on.", compactor)
    hit = compactor.search("automobile mechanic")[0]
    assert hit.text == FACT and FACT in compactor.recall(hit.ref, lines=f"{hit.line}-{hit.line}")
    assert FACT in compactor.run_tool(view, "search_history", {"query": "automobile"}).split("\n")[0]
    assert "P-5007" in compactor.search("P-5007")[0].text


def test_meaning_reaches_no_further_than_words_do():
    compactor = Compactor(budget=BUDGET, embedder=Embedder())
    view_after(told(), "Go on.", compactor, scope="a")
    other = view_after(told("Nothing is noted."), "Go on.", compactor, scope="a")
    assert FACT not in compactor.run_tool(other, "search_history", {"query": "automobile"})
    assert compactor.search("automobile", scope="b") == []


def test_vectors_are_kept_in_the_store_for_that_model_alone():
    def embedded(seed, turn):
        embedder = Embedder(seed)
        view = view_after(told(), turn, Compactor(budget=BUDGET, embedder=embedder, store="store"))
        assert FACT in recalled_in(view.messages)
        return embedder.texts

    assert FACT in embedded("one", TURN)
    assert FACT not in embedded("one", f"Tell me again. {TURN}")
    assert FACT in embedded("another", f"Once more. {TURN}")


@pytest.mark.parametrize("embedder", [lambda texts: 1 / 0, lambda texts: [], lambda texts: [["x"]] * len(texts)])
def test_if_it_fails_words_still_match(embedder, caplog):
    compactor = Compactor(budget=BUDGET, embedder=embedder)
    with caplog.at_level(logging.WARNING, "ctxfold"):
        assert FACT in recalled_in(view_after(told(), "Is the sedan with Virtanen", compactor).messages)
        assert compactor.search("Virtanen")[0].text == FACT
    assert "the embedder failed" in caplog.text


def test_it_is_sent_no_credential():
    embedder, key = Embedder(), "ghp_" + "Zx81" * 9
    compactor = Compactor(budget=BUDGET, embedder=embedder)
    view_after(told(f"{FACT} Its token is {key}"), f"{TURN} Mine is {key}", compactor)
    compactor.search(key)
    assert any(FACT in text for text in embedder.texts) and key not in "".join(embedder.texts)


def test_another_conversation_is_found_by_meaning_and_its_vectors_go_with_it():
    embedder = Embedder()
    compactor = Compactor(budget=BUDGET, embedder=embedder, across_conversations=True)
    compactor.prepare(told().user("Bye.").messages, scope="ann", conversation="old")
    view = view_after(Script(), TURN, compactor, scope="ann", conversation="new")
    assert FACT in recalled_in(view.messages)

    compactor.forget(scope="ann", conversation="old")
    embedder.texts.clear()
    compactor.prepare(told().user("Bye.").messages, scope="ann", conversation="old")
    compactor.search("automobile", scope="ann")
    assert FACT in embedder.texts


@pytest.mark.real_parts
def test_a_model_by_its_name():
    python = Path(os.environ.get("TEST_REAL_PARTS", "missing"), "embed/bin/python")
    if not python.exists():
        pytest.skip("no embedding model: run .ci/real-parts")
    program = f"""
import sys; sys.path[:0] = {[str(TESTS)]}
from support.histories import Script
from support.recalled import *
script = bury(Script().user("Look at my notes.").call("get_note", {{}}, {FACT!r}).say("Seen."))
compactor = Compactor(budget=BUDGET, embedder={str(python.parents[2] / "minilm")!r})
print(recalled_in(view_after(script, {TURN!r}, compactor).messages), compactor.search("car repair")[0].text)
"""
    done = subprocess.run([python, "-c", program], capture_output=True, text=True, env={"HOME": os.getcwd()})
    assert done.stdout.count(FACT) == 2, done.stderr


def test_the_embedder_is_sent_no_password_that_tags_part_from_its_name():
    compactor = Compactor(budget=BUDGET, embedder=(embedder := Embedder()))
    compactor.prepare(told("<p><b>password:</b> Tr0ub4dor-x9</p>").messages)
    compactor.search("password")
    assert "<b>password:</b> [redacted]" in str(embedder.texts) and "Tr0ub4dor" not in str(embedder.texts)
