"""What a checkpoint left out is still counted after its originals are gone."""

import re

import pytest
from support.checkpoints import checkpoint_in
from support.histories import Script

from ctxfold import Compactor


@pytest.mark.parametrize("language", ["en", "zh"])
def test_effects_are_counted_once_and_in_full_through_restarts_without_a_store(language):
    view = Script().user("Pay them all.").messages
    for paid in (60, 120, 180):
        script = Script()
        for number in range(paid - 60, paid):
            script.call("send_payment", {"invoice": f"INV-{number}"}, f"paid, receipt R{number * 991}")
        compactor = Compactor(budget=1500, tail=0, language=language)
        view = compactor.compact([*view, *script.work(2, size=2).messages]).messages
        text = checkpoint_in(view)
        [left_out] = re.findall(r"(\d+) of send_payment", text)
        assert int(left_out) + len(re.findall(r"(?m)^- send_payment .* → ", text)) == paid


def test_the_effects_of_tools_that_are_not_named_are_counted_too():
    view = Script().user("Send them all.").messages
    for sent in (70, 140):
        script = Script()
        for number in range(sent - 70, sent):
            script.call(f"send_{'abcdefg'[number % 7]}", {"to": f"U{number}"}, f"sent, id M{number * 991}")
        view = Compactor(budget=1500, tail=0).compact([*view, *script.work(2, size=2).messages]).messages
        text = checkpoint_in(view)
        left_out = re.findall(r"(\d+) of (?:send_\w|…)", text)
        assert len(left_out) == 5
        assert sum(map(int, left_out)) + len(re.findall(r"(?m)^- send_\w .* → ", text)) == sent
