"""Timing by cost: a compaction that nothing forces must pay for itself."""

import pytest
from support.histories import Script, lines

from ctxfold import Compactor
from ctxfold._engine.layers.fold import FoldLayer

SMALL = {"budget": "1m", "cost_target": 4000, "timing": "cost"}


def reports(script, body=(), **settings):
    compactor = Compactor(**settings)
    return [compactor.prepare({**dict(body), "messages": script.messages[:n]}).report for n in script.requests]


def first_compaction(script, body=(), **settings):
    return next(number for number, report in enumerate(reports(script, body, **settings)) if report.compacted)


def test_the_prices_are_those_of_the_requests_model_and_lifetime():
    script = Script().user("Go.").work(110)
    usual = first_compaction(script, {"model": "claude-sonnet-4-5"}, **SMALL)
    an_hour = {"model": "claude-sonnet-4-5", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    assert first_compaction(script, an_hour, **SMALL) > usual
    assert first_compaction(script, {"model": "claude-fable-5-1"}, **SMALL) > usual
    assert first_compaction(script, an_hour, cache_write=1.25, **SMALL) == usual


def test_a_report_of_an_hours_cache_keeps_a_pause_from_counting_as_expiry(monkeypatch):
    def compacts_after_a_pause(lifetime):
        script, compactor = Script().user("Go.").work(16), Compactor(**SMALL)
        monkeypatch.setattr("time.time", lambda: 1000.0)
        view = compactor.prepare({"model": "claude-sonnet-4-5", "messages": script.messages})
        size = view.report.tokens_after
        written = {"cache_creation_input_tokens": size, "cache_creation": {f"ephemeral_{lifetime}_input_tokens": size}}
        compactor.observe(view, {"input_tokens": 1, **written})
        monkeypatch.setattr("time.time", lambda: 1400.0)
        return compactor.prepare({"model": "claude-sonnet-4-5", "messages": script.work(1).messages}).report.compacted

    assert compacts_after_a_pause("5m") and not compacts_after_a_pause("1h")


def test_a_pause_is_known_to_every_compactor_that_shares_a_store(monkeypatch, tmp_path):
    script, first, second = Script().user("Go.").work(14), *(Compactor(store=tmp_path, **SMALL) for _ in range(2))

    def compacts(compactor, now):
        monkeypatch.setattr("time.time", lambda: now)
        return compactor.prepare({"model": "claude-sonnet-4-5", "messages": script.work(1).messages}).report.compacted

    assert not any([compacts(first, 1000.0), compacts(second, 1200.0), compacts(first, 1400.0)])
    assert compacts(Compactor(store=tmp_path, **SMALL), 1800.0)


def test_a_compaction_that_frees_too_little_is_dropped_and_seldom_tried_again(monkeypatch):
    script, folds, propose = Script(), [], FoldLayer.propose
    for number in range(60):
        script.user(f"Keep rule {number} in mind.\n" + lines(20, f"rule_{number}")).say("Noted.")
    monkeypatch.setattr(FoldLayer, "propose", lambda *arguments: folds.append(1) or propose(*arguments))
    events = []
    made = reports(script, roles={"user": "keep"}, on_event=events.append, **SMALL)
    assert not any(report.compacted for report in made) and {event.kind for event in events} == {"skipped"}
    assert all("too little to pay" in event.reason for event in events)
    assert 0 < len(folds) <= 15


def test_the_start_of_a_turn_is_preferred():
    def working(steps):
        return Script().user("Go.").work(30, size=1).work(steps)

    due = first_compaction(working(40), tail=0, **SMALL)
    assert first_compaction(working(due - 32).say("Done so far.").user("Next."), tail=0, **SMALL) == due - 1


def editing(quoted):
    """A long session in which each edit quotes the file that `quoted` picks from those read so far."""
    script = Script().user("Go.")
    for number in range(70):
        script.call("Read", {"file_path": f"f{number}.py"}, lines(200, f"code_{number}"))
        old = lines(200, f"code_{quoted(number)}").splitlines()[number]
        script.call("Edit", {"file_path": f"f{quoted(number)}.py", "old_string": old, "new_string": "pass"}, "Edited.")
    return script.messages


@pytest.mark.parametrize(
    ("quoted", "settings", "least", "most"),
    [
        (lambda number: number, {}, 20_000, 29_000),
        (lambda number: number // 2, {}, 33_000, 43_000),
        (lambda number: number // 2, {"cache_write": 5}, 22_000, 31_000),
        (lambda number: number // 2, {"budget": "1m"}, 55_000, 70_000),
        (lambda number: number // 2, {"budget": "200k", "cache_read": 0.025}, 50_000, 65_000),
        (lambda number: number, {"budget": "1m", "cost_target": 40_000}, 33_000, 43_000),
    ],
)
def test_the_target_follows_the_agents_edits_the_window_and_the_prices(quoted, settings, least, most):
    report = Compactor(**{"budget": "135k", "timing": "cost", **settings}).prepare(editing(quoted)).report
    assert report.compacted and least < report.tokens_after < most
