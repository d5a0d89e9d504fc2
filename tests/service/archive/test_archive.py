"""Which stored edits a request gets, and what becomes of a view that cannot be unfolded."""

import json
from itertools import pairwise

import pytest
from support.dialects import CHAT
from support.histories import Script, lines

from ctxfold import Compactor, MissingRef


def history():
    return Script().user("Go.").work(30).messages


def test_the_loser_of_a_race_sends_the_winners_view(tmp_path):
    def overtake(event):
        if not won:
            won.append(Compactor(**settings).prepare(history(), system=lines(100)))

    won, settings = [], {"budget": 10_000, "layers": "clear", "store": tmp_path}
    alone = Compactor(budget=10_000, layers="clear").prepare(history())
    view = Compactor(**settings, on_event=overtake).prepare(history())
    assert view.messages == won[0].messages != alone.messages


def test_the_newest_edits_of_a_history_are_found_after_a_restart(tmp_path):
    settings = {"budget": 10_000, "layers": "clear", "store": tmp_path}
    compactor = Compactor(**settings)
    first = compactor.prepare(history())
    second = compactor.prepare(history(), system=lines(300))
    assert Compactor(**settings).prepare(history()).messages == second.messages != first.messages


def test_a_history_rewound_to_between_two_compactions_gets_the_edits_of_the_first():
    messages, compactor = history(), Compactor(budget=50_000)
    first = compactor.compact(messages[:21])
    assert compactor.compact(messages).report.compacted
    assert compactor.prepare(messages[:23]).messages == first.messages + messages[21:23] != messages[:23]


@pytest.mark.parametrize("steps_between", [3, 32, 200])
def test_a_fold_stores_only_the_steps_since_the_fold_before_it(steps_between, tmp_path):
    script, compactor = Script().user("Go.").work(30), Compactor(budget=500_000, tail=0, store=tmp_path)
    first = compactor.compact(script.messages).report
    second = compactor.compact(script.work(steps_between).messages).report
    (log,) = tmp_path.rglob("records.jsonl")
    records = [json.loads(line).get("data", {}) for line in log.read_bytes().splitlines()]
    assert [(record["earlier"], len(record["messages"])) for record in records if "earlier" in record] == [
        (None, first.messages_folded),
        (first.ref, second.messages_folded - first.messages_folded),
    ]


def test_a_kept_view_holds_still_under_another_policy(tmp_path):
    view = Compactor(budget=5000, store=tmp_path).prepare(history())
    assert Compactor(budget=50_000, store=tmp_path).prepare(view.messages).messages == view.messages != history()


def test_a_checkpoint_that_was_moved_stays_as_it_is():
    compactor = Compactor(budget=50_000)
    moved = [CHAT.user("Hello."), *CHAT.reply("Hello."), *compactor.compact(history()).messages]
    assert compactor.prepare(moved).messages == moved
    with pytest.raises(MissingRef):
        compactor.restore(moved)


def test_a_checkpoint_whose_steps_are_gone_stays_as_it_is(tmp_path):
    view = Compactor(budget=50_000, store=tmp_path / "whole").compact(history())
    (log,) = (tmp_path / "whole").rglob("records.jsonl")
    kept = [line for line in log.read_bytes().splitlines(True) if "earlier" not in json.loads(line).get("data", {})]
    copy = tmp_path / "damaged" / log.relative_to(tmp_path / "whole")
    copy.parent.mkdir(parents=True)
    copy.write_bytes(b"".join(kept))

    compactor = Compactor(budget=50_000, store=tmp_path / "damaged")
    assert compactor.prepare(view.messages).messages == view.messages
    with pytest.raises(MissingRef):
        compactor.restore(view.messages)


def test_edits_are_found_again_when_each_request_ends_with_a_notice_that_the_next_lacks():
    notice = CHAT.user("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nNo commands are running.")
    messages, compactor = Script().user("Go.").work(70).messages, Compactor(budget=10_000)
    views = [compactor.prepare([*messages[:length], notice]) for length in range(3, len(messages) + 1, 2)]
    assert all(view.messages[-1] == notice for view in views)
    for before, after in pairwise(views):
        assert after.report.compacted or after.messages[: len(before.messages) - 1] == before.messages[:-1]
    assert 0 < sum(view.report.compacted for view in views) < len(views) / 3
