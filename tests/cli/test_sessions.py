"""Finding past sessions, and adding up what they cost."""

import gzip
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support.histories import lines
from support.homes import Claude, Codex, Pi, at, put
from support.logs import Writer

from ctxfold import Config
from ctxfold._agents.readers import open_log
from ctxfold._cli.sessions import under_run

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture
def listed(ok):
    def listed(*flags):
        out, err = ok("sessions", "--json", *flags)
        assert not err
        return {row["id"]: row for row in json.loads(out)["sessions"]}

    return listed


def keep(home, *logs):
    return [put(log, log.path(home)) for log in logs]


def test_sessions_are_ranked_by_what_they_cost(home, listed, ok):
    hour = {"cache_creation": {"ephemeral_1h_input_tokens": 4000}}
    claude = Claude("cc").ask("a", plain=1000, read=100_000, written=10_000, output=2000, **hour)
    paths = keep(home, Pi("pp").ask(500, 0.25), Codex("xx").ask(200_000, cached=40_000, output=1000), claude)
    rows = listed()
    assert [(id, row["agent"], row["requests"]) for id, row in rows.items()] == [
        ("xx", "codex", 1),
        ("pp", "pi", 1),
        ("cc", "claude", 1),
    ]
    assert rows["cc"]["dollars"] == pytest.approx((1000 * 3 + 100_000 * 0.3 + 6000 * 3.75 + 4000 * 6 + 2000 * 15) / 1e6)
    assert rows["xx"]["dollars"] == pytest.approx((160_000 * 2.5 + 40_000 * 0.25 + 1000 * 15) / 1e6)
    assert rows["pp"]["dollars"] == 0.25
    assert [rows["cc"][f"{kind}_tokens"] for kind in ("input", "cached", "output")] == [111_000, 100_000, 2000]
    assert (rows["cc"]["path"], rows["cc"]["folder"]) == (str(paths[2]), "/shop")
    out = ok("sessions")[0]
    assert all(str(path) in out for path in paths) and "3 sessions, 3 requests, $0.78" in out


def test_a_copied_request_counts_for_the_session_that_made_it(home, listed):
    claude, codex, pi = Claude("c2").ask("a", 1000), Codex("x2").ask(1000), Pi("p2").ask(1000, 1.0)
    fork = Codex("x1", 60, codex.rows, forked_from_id="x2")
    fork.total = codex.total
    copies = Claude("c1", 60, claude.rows[1:]).ask("b", 30), fork.ask(30), Pi("p1", 60, pi.rows[1:]).ask(30, 0.1, 70)
    keep(home, *copies)
    assert [row["input_tokens"] for row in listed().values()] == [1030] * 3

    keep(home, claude, codex, pi)
    expected = {"c1": 30, "x1": 30, "p1": 30, "c2": 1000, "x2": 1000, "p2": 1000}
    assert {id: row["input_tokens"] for id, row in listed().items()} == expected


def test_a_log_that_was_saved_as_one_list_gives_the_same(home, listed):
    log = Claude("cc").ask("a", 1000)
    [path] = keep(home, log)
    expected = listed()
    path.write_text(json.dumps(log.rows, indent=2))
    assert listed() == expected and expected["cc"]["model"] == "claude-sonnet-4-5"


def test_unrelated_sessions_with_the_same_usage_both_count(home, listed):
    keep(home, Codex("x1").ask(1000).ask(1000), Codex("x2").ask(1000))
    assert [row["requests"] for row in listed().values()] == [2, 1]


def test_a_sub_agent_counts_once_under_its_session(home, listed):
    parent = Claude("cc").ask("a", 1000)
    child = Claude("cc", 5, isSidechain=True, agentId="a1").ask("b", 200).ask("c", 30)
    parent.add("progress", data={"type": "agent_progress", "message": child.rows[2]})
    spawned = {"subagent": {"thread_spawn": {"parent_thread_id": "xx"}}}
    keep(home, parent, Codex("xx").ask(1000), Codex("yy", 5, source=spawned).ask(230))
    path = put(child, parent.path(home).with_suffix("") / "subagents" / "agent-a1.jsonl")
    rows = listed()
    assert {id: row["input_tokens"] for id, row in rows.items()} == {"cc": 1230, "xx": 1230}
    assert rows["cc"]["sub_agents"] == [str(path)]


@pytest.mark.parametrize(
    ("variable", "inside", "log"),
    [
        ("CLAUDE_CONFIG_DIR", "projects/p/s.jsonl", Claude("s").ask("a", 7)),
        ("CODEX_HOME", "archived_sessions/s.jsonl", Codex("s").ask(7)),
        ("PI_CODING_AGENT_DIR", "sessions/p/s.jsonl", Pi("s").ask(7, 1)),
        ("PI_CODING_AGENT_SESSION_DIR", "s.jsonl", Pi("s").ask(7, 1)),
        ("OPENCLAW_STATE_DIR", "agents/main/sessions/s.jsonl", Pi("s").ask(7, 1)),
        (
            "GEMINI_CLI_HOME",
            ".gemini/tmp/p/chats/session-s.jsonl",
            Writer([{"sessionId": "s", "projectHash": "p"}, *[{"id": "m", "tokens": {"input": 7}}] * 2]),
        ),
    ],
)
def test_an_agents_home_can_be_moved(home, listed, monkeypatch, variable, inside, log):
    put(log, home / "else [where]" / inside)
    assert not listed()
    monkeypatch.setenv(variable, "~/else [where]")
    assert listed()["s"]["input_tokens"] == 7


def test_pi_may_name_its_folder_in_its_settings(home, listed):
    put(Pi("s").ask(7, 1), home / "kept" / "s.jsonl")
    put(Writer([{"sessionDir": "~/kept"}]), home / ".pi" / "agent" / "settings.json")
    assert list(listed()) == ["s"]


def test_opencodes_sessions_are_read_from_its_database(home, ok, monkeypatch):
    path = home / "data?" / "opencode" / "mine.db"
    path.parent.mkdir(parents=True)
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data?"))
    monkeypatch.setenv("OPENCODE_DB", "mine.db")
    reply = {"role": "assistant", "cost": 0.5, "tokens": {"input": 30, "cache": {"read": 1000}}}
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            create table session (id, parent_id, directory, time_created, revert);
            create table message (id, session_id, time_created, data);
            create table part (id, message_id, session_id, data);
            insert into session values ('a', null, '/shop', 1, null);
            insert into session values ('b', 'a', '/shop', 2, null), ('c', null, '', 3, '{');
        """)
        for time, id in enumerate("ab"):
            data = json.dumps({**reply, "time": {"created": time}})
            database.execute("insert into message values (?, ?, ?, ?)", [id, id, time, data])
    out, err = ok("sessions", "--json")
    [row] = json.loads(out)["sessions"]
    assert (row["id"], row["dollars"], row["input_tokens"]) == ("a", 1, 2060) and f"skipped c in {path}" in err

    path.write_text("Not a database. " * 10)
    assert "cannot be read as opencode's database" in ok("sessions")[1]


def test_a_log_that_cannot_be_read_is_a_warning(home, ok):
    [good] = keep(home, Codex("xx").ask(1000))
    good.with_name("junk.jsonl").write_text("<html>")
    good.with_name("other.jsonl").write_text('{"some": "thing"}')
    good.with_name("packed.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd....")
    good.with_name("empty.jsonl").touch()
    good.write_bytes(good.read_bytes() + b'{"type": "event_')
    out, err = ok("sessions")
    assert "1 session, 1 request" in out and err.count("warning: ") == 4
    assert all(cause in err for cause in ("junk.jsonl: not JSON", "other.jsonl: not a", "with zstd", "is cut off"))


def test_a_price_that_is_not_known_is_left_out_and_said_to_be(home, listed, ok):
    log = Claude("cc").ask("a", 100_000).ask("b", 7000, output=2, model="house-model")
    keep(home, log)
    out = ok("sessions")[0]
    assert ">$0.30" in out and "The price of 1 request is not known" in out

    usage = {"house-model": {"inputTokens": 14_000, "outputTokens": 4, "costUSD": 0.2}}
    log.rows.append({"type": "cost-state", "modelUsage": usage, "hasUnknownModelCost": False})
    keep(home, log)
    assert listed()["cc"]["dollars"] == pytest.approx(0.4, abs=0.001)


@pytest.mark.parametrize("odd", [None, "many", -5, float("nan"), float("inf"), 10**400, [], {"a": 1}])
def test_usage_that_makes_no_sense_counts_as_none(home, listed, odd):
    log = Claude("cc").ask("a", 1000, read=odd, output=odd)
    log.rows[-1]["timestamp"] = odd
    keep(home, log, Pi("pp").ask(1000, odd), Codex("xx").ask(1000, odd, odd))
    assert [row["input_tokens"] for row in listed("--estimate").values()] == [1000] * 3


def test_nothing_found_says_where_it_looked(home, ok):
    out, err = ok("sessions")
    assert not out and str(home / ".codex" / "sessions") in err


def test_ids_are_long_enough_to_differ_and_are_harmless(home, ok):
    hostile = Pi("\x1b[2J").ask(1, 1)
    put(hostile, Pi("a").path(home))
    keep(home, Codex("019d7739-95cb").ask(1), Codex("019d7739-a000").ask(1))
    out = ok("sessions")[0]
    assert " 019d7739-9 " in out and " 019d7739-a " in out and "\x1b" not in out


def long_session(id, turns, pause=10):
    """Each turn adds the same text. The usage is that of an agent that sends it all, and never loses its cache."""
    log = Claude(id)
    for turn in range(turns):
        log.user("Read on.")
        call = {"type": "tool_use", "id": f"{id}{turn}", "name": "Bash", "input": {"command": f"cat {turn}.log"}}
        read = turn and 6000 + 4000 * turn
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": 4000 if turn else 10_000}
        reply = {"id": f"{id}{turn}", "role": "assistant", "model": "claude-sonnet-4-5", "content": [call]}
        log.add("assistant", message={**reply, "usage": usage}, timestamp=at(pause * turn))
        log.message(log.dialect.results([(call["id"], "Bash", lines(220, f"job{turn}"), None)])[0])
    return log


def test_the_estimate_gives_a_saving_as_one_and_a_loss_as_one(home, listed, ok):
    # After a pause ctxfold takes the cache to have expired. Here it has not, and the session ends at once.
    keep(home, long_session("long", 45), long_session("paused", 16, pause=1000), long_session("short", 3))
    found = {id: row["estimate"] for id, row in listed("--estimate").items()}
    for estimate in found.values():
        assert estimate["baseline_dollars"] == pytest.approx(estimate["reported_dollars"], rel=0.02)
        assert estimate["saved_dollars"] == pytest.approx(estimate["baseline_dollars"] - estimate["input_dollars"])
    assert found["long"]["saved"] > 0.1 and found["paused"]["saved"] < 0
    assert -0.02 < found["short"]["saved"] < 0  # Nothing is compacted, and the definitions of the tools cost a little.
    total = json.loads(ok("sessions", "--estimate", "--json")[0])["total"]["estimate"]
    shares = [estimate["saved"] for estimate in found.values()]
    assert (total["least_saved"], total["most_saved"]) == (min(shares), max(shares))
    out = ok("sessions", "--estimate")[0]
    assert all(words in out for words in ("saves $", "loses $", f"lost to {found['long']['saved']:.0%} saved"))
    assert not os.path.exists(os.environ["CTXFOLD_STORE"])


@pytest.mark.parametrize(
    ("agent", "log", "settings", "budget"),
    [
        ("claude", Claude("s").ask("a", 9000), {}, 147_000),
        ("claude", Claude("s").ask("a", 9000), {"budget": 50_000}, 50_000),
        ("claude", Claude("s").ask("a", 90_000).ask("b", 9000), {}, 0.8 * 90_000),
        ("claude", Claude("s").ask("a", 9000).ask("b", 500_000), {}, 480_000),
        ("codex", Codex("s").ask(9000), {}, 224_800),
    ],
)
def test_the_estimates_budget_is_under_the_agents_own_compaction(agent, log, settings, budget):
    with log.save().open("rb") as stream:
        assert under_run(agent, open_log(stream), Config(**settings)).budget == budget


def test_the_estimate_has_the_price_of_the_lifetime_that_the_log_shows():
    log = Claude("s")
    usage = {"input_tokens": 0, "cache_creation_input_tokens": 9000}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 9000}
    log.user("Go.")
    reply = {"id": "a", "role": "assistant", "model": "claude-sonnet-4-5", "content": [{"type": "text", "text": "Ok."}]}
    log.add("assistant", message={**reply, "usage": usage}, timestamp=at(0))
    with log.save().open("rb") as stream:
        found = under_run("claude", open_log(stream), Config())
    assert found.reported.dollars == found.as_recorded.dollars == pytest.approx(9000 * 6e-6)


def test_the_estimate_of_a_copy_is_for_its_own_requests(home, listed):
    first = long_session("first", 3)
    keep(home, first, Claude("copy", 60, first.rows[1:]).ask("more", read=18_000, written=4000))
    assert listed("--estimate")["copy"]["estimate"]["reported_dollars"] == pytest.approx(0.0054 + 0.015)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(home):
    keep(home, long_session("short", 3))
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "ctxfold", "sessions", "--estimate", "--json"]
    with open(ours, "rb", 0) as terminal, open(theirs, "wb") as stderr:
        out = subprocess.check_output(command, stderr=stderr, env={"TERM": "xterm", "HOME": str(home)}, timeout=120)
        assert b"%" in terminal.read(65536) and json.loads(out)["total"]["requests"] == 3


def test_totals_agree_with_the_agents_own(corpus):
    for path in [*corpus.glob("codex/*.gz"), *corpus.glob("pi/*.gz")]:
        with path.open("rb") as stream:
            charges = open_log(stream).charges()
        rows = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
        if path.parent.name == "codex":
            infos = [row["payload"]["info"] for row in rows if row["payload"].get("info")]
            assert sum(sum(charge.tokens) for charge in charges) == infos[-1]["total_token_usage"]["total_tokens"]
        else:
            stated = sum(row["message"]["usage"]["cost"]["total"] for row in rows if "usage" in row.get("message", ()))
            assert sum(charge._replace(stated_dollars=None).dollars for charge in charges) == pytest.approx(stated)
