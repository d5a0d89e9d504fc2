"""The day on which a turn was first seen, where conversations open alike."""

import time

import pytest
from support.histories import Script
from support.recalled import BUDGET, bury, recalled_in

from ctxfold import Compactor

DAY, MARCH_FIRST = 86_400, 1_772_366_400


@pytest.mark.parametrize(("second", "date"), [("one", "2026-03-01"), ("two", "2026-03-02")])
def test_a_turn_is_not_dated_by_another_conversation_that_opened_alike(second, date, monkeypatch):
    compactor = Compactor(budget=BUDGET, layers=["snip"])

    def prepare(day, conversation, script):
        monkeypatch.setattr(time, "time", lambda: MARCH_FIRST + day * DAY)
        return compactor.prepare(script.messages, conversation=conversation)

    script = Script().user("Hello.").say("Welcome.").user("The greenhouse lost a pane in the storm.")
    prepare(0, "one", script)
    prepare(1, second, script)
    view = prepare(2, second, bury(script.say("Oh dear.")).user("What happened to the greenhouse in the storm?"))
    assert f"First seen on {date}:" in recalled_in(view.messages)
