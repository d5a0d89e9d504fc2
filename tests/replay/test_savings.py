"""A saving is measured against the run as the agent made it."""

import json

import pytest
from support.dialects import CHAT
from support.histories import Script, lines
from support.homes import Claude
from support.logs import ClaudeLog, saved, started

from ctxfold._agents.log import Charge
from ctxfold._providers.prices import Tokens
from ctxfold._providers.prompt_cache import cache_rules
from ctxfold._replay.as_recorded import AsRecorded, RequestSize

READ, WRITE = 0.3e-6, 3.75e-6


def replayed(ok, file, *flags):
    return json.loads(ok("replay", file, "--json", "--strategy", "none,default", *flags)[0])


def test_the_terms_come_from_the_usage():
    """The provider counts 1.5 to our 1, and 5,000 more. The cache is lost once, and the agent compacts once."""
    counts = [10_000, 20_000, 30_000, 40_000, 50_000]
    usage = [(0, 20_000), (20_000, 15_000), (1000, 49_000), (4000, 6000), (10_000, 15_000)]
    charges = [Charge(str(pair), "claude-sonnet-4-5", None, Tokens(read=pair[0], written=pair[1])) for pair in usage]
    sizes = [RequestSize(counted, before) for counted, before in zip(counts, [None, *counts], strict=False)]
    agent = AsRecorded(sizes, charges, cache_rules("claude-sonnet-4-5"), 1.0)
    assert (agent.scale, agent.unseen, agent.compactions) == (1.5, 5000, {3})
    real = [READ * read + WRITE * written for read, written in usage]
    assert [cost.dollars for cost in agent.estimated()] == pytest.approx(real)
    assert [cost.dollars for cost in agent.reported()] == pytest.approx(real)

    # Another view pays for what was unseen, loses the cache when the agent did, and not when the agent compacted.
    view = RequestSize(2000, 1000)
    assert agent.price(2, view).dollars == pytest.approx(READ * 1000 + WRITE * 7000)
    assert agent.price(3, view).dollars == pytest.approx(READ * 6500 + WRITE * 1500)


def test_never_compacting_is_a_loss_if_the_agent_compacted(ok):
    log = Claude("s")
    for turn in range(40):
        since = turn % 10
        if turn and not since:
            log.compact("The story so far.")
        log.ask(f"r{turn:02}", read=1000 * since, written=1000, text="word " * 700)
    found = replayed(ok, log.save(), "--budget", "100k")
    real = 4 * (READ * 45_000 + WRITE * 10_000)
    assert found["reported_dollars"] == pytest.approx(real)
    assert found["baseline_dollars"] == pytest.approx(real, rel=0.01)
    never = found["strategies"]["none"]
    assert never["bill"] == pytest.approx(1)
    assert never["saved_dollars"] == pytest.approx(-READ * (780_000 - 180_000), rel=0.02)
    out = ok("replay", "log.jsonl", "--budget", "100k", "--strategy", "none")[0]
    assert f"${-never['saved_dollars']:.2f} lost" in out and f"{-never['saved']:.1%} lost" in out


def test_plain_messages_were_sent_whole(ok):
    file = saved(CHAT.body(Script().user("Go.").work(30).say("Done.").messages))
    found = replayed(ok, file, "--budget", "4k", "--model", "claude-sonnet-4-5")
    none, default = found["strategies"].values()
    assert found["reported_dollars"] is None and none["saved_dollars"] == pytest.approx(0)
    assert default["saved"] == pytest.approx(1 - default["dollars"] / none["dollars"], abs=0.001)

    # A model without prices has the usual ones, as the bill does.
    # With this system prompt every prefix is long enough to be cached, which the bill takes for granted.
    file = saved([{"role": "system", "content": lines(80)}, *Script().user("Go.").work(30).say("Done.").messages])
    unpriced = replayed(ok, file, "--budget", "6k", "--model", "house-model")["strategies"]["default"]
    assert unpriced["saved_dollars"] is None and unpriced["cache_breaks"]
    assert unpriced["saved"] == pytest.approx(1 - unpriced["bill"], abs=0.001)


def test_no_saving_is_claimed_if_the_agent_compacted_and_recorded_no_usage(ok):
    log = started(ClaudeLog)
    log.compact("The story so far.")
    log.work("second")
    found = replayed(ok, log.save(), "--budget", "4k", "--model", "claude-sonnet-4-5")
    default = found["strategies"]["default"]
    assert (found["baseline_dollars"], default["saved"], default["saved_dollars"]) == (None, None, None)
    assert default["dollars"] > 0 and default["bill"] > 0


def test_an_edit_of_lines_that_are_out_of_view_costs_a_look_up(ok):
    def input_dollars(quoted):
        script = Script().user("Go.").call("bash", {"command": "./dump"}, lines(80, "dump")).work(30)
        for _ in range(2):
            script.call("edit", {"path": "dump", "old_string": quoted}, "ok")
        flags = "--json", "--strategy", "none,masking", "--budget", "100k", "--model", "claude-sonnet-4-5"
        found = json.loads(ok("replay", saved(CHAT.body(script.say("Done.").messages)), *flags)[0])
        return [strategy["input_dollars"] - strategy["dollars"] for strategy in found["strategies"].values()]

    assert input_dollars("a line that no result has had") == pytest.approx([0, 0], abs=1e-4)
    whole, masked = input_dollars(lines(1, "dump"))
    asking = 150 * 15e-6
    assert whole == pytest.approx(0, abs=1e-4) and masked > asking + WRITE * 500
