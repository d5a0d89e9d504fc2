"""Work grows no faster than the job. It is counted here, and timed in `benchmarks/scale.py`."""

import sys

from support.histories import Script

from ctxfold import Compactor


def lines_run(work):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += event == "line"
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(previous)
    return count


def test_a_first_compaction_is_linear_in_the_steps():
    def work_for(steps):
        messages = Script().user("Go.").work(steps, size=12).messages
        return lines_run(lambda: Compactor(budget=4000).prepare(messages))

    assert work_for(600) < 4.4 * work_for(150)


def test_a_request_costs_the_same_however_many_conversations_are_live():
    def work_for(conversations):
        compactor = Compactor(budget=100_000)
        # They end alike, so only their openings tell them apart.
        scripts = [
            Script().user("Go.").call("ls", {}, f"{number}.txt").work(40, size=3) for number in range(conversations)
        ]
        for script in scripts:
            compactor.prepare(script.messages)
        longer = [script.work(1, size=3).messages for script in scripts]
        return lines_run(lambda: [compactor.prepare(messages) for messages in longer]) / conversations

    assert work_for(20) < 1.1 * work_for(1)


def test_a_first_message_that_changes_leaves_no_copies_of_the_history_behind():
    compactor = Compactor(budget=100_000)
    rest = Script().user("Go.").work(40, size=3).messages[1:]
    for minute in range(5):
        compactor.prepare([{"role": "user", "content": f"Go. It is 10:0{minute}."}, *rest])
    assert len(compactor._service._live._branches) == 1
