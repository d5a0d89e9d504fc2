"""Replay: its scoring, on histories whose misses are known, and the command. `tests/web` has its page."""

import gzip
import json
import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support.dialects import ANTHROPIC, CHAT, TEXTUAL
from support.histories import Script, conversation, lines
from support.paths import ROOT

from ctxfold import Config, count_tokens
from ctxfold._replay import Recording, Strategy, choose, play
from ctxfold._replay.figures import figures, misses, verdict
from ctxfold._replay.needs import ViewSearch
from ctxfold._replay.prose import sentences

EXAMPLE = ROOT / "examples" / "session.json"
LINE = "total = round(price * quantity)"


def transcript(script, **settings):
    return Recording("test", script.dialect.body(script.messages), {}, Config(**{"budget": 4000, **settings}))


def scored(script, change, **settings):
    """The figures of a strategy that changes the message list, with its system prompt."""
    strategy = Strategy("test", lambda _: lambda request: {**request, "messages": change(request["messages"])})
    return figures([play(transcript(script, **settings), strategy)])


def built_in(played):
    return {strategy.name: figures([play(played, strategy)]) for strategy in choose(None, played.config)}


def blanking(text):
    return lambda messages: [
        {**message, "content": "gone"} if text in (message["content"] or "") else message for message in messages
    ]


def save(value, name="chat.json"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(value))
    return name


def chat(dialect=CHAT):
    return Script(dialect).user("Check each job, and never restart one.").work(30).say("All are well.")


def test_built_in_strategies_in_every_format(dialect):
    played = transcript(chat(dialect))
    found = built_in(played)
    assert len(played.replies) == 31
    assert all(figures["invalid"] == 0 for figures in found.values())
    assert found["none"]["bill"] == pytest.approx(1) and found["none"]["oversized"] > 0
    assert found["none"]["cache_breaks"] == found["none"]["recent_miss"] == 0
    assert found["none"]["peak_tokens"] == count_tokens(dialect.body(chat(dialect).messages[:-1]))
    assert found["default"]["oversized"] == found["recency"]["oversized"] == 0
    assert found["default"]["user_kept"] == found["masking"]["user_kept"] == 1 > found["recency"]["user_kept"]
    assert 0 < found["recency"]["cache_breaks"] < 10 and found["masking"]["cache_breaks"] == 20


def test_results_in_user_messages_are_not_turns():
    found = built_in(transcript(chat(TEXTUAL)))
    assert found["none"]["needed"]["turns"] == 31 and found["masking"]["cache_breaks"] == 20


@pytest.mark.parametrize("seed", range(3))
def test_no_strategy_is_blamed_for_a_broken_history(dialect, seed):
    found = built_in(transcript(conversation(dialect, seed, broken=True), budget=6000))
    assert [figures["invalid"] for figures in found.values()] == [0] * len(found)
    assert found["default"]["oversized"] == 0 and found["none"]["user_kept"] == 1
    assert not (found["none"]["name_miss"] or found["none"]["line_miss"] or found["none"]["recent_miss"])


def test_a_name_is_missed_only_if_it_came_earlier_and_is_out_of_view():
    script = Script().user("Look around.").call("bash", {"command": "ls"}, "src/billing.py and something")
    script.call("bash", {"command": "echo something > brand_new.txt"}, "ok")  # Prose, and a name that is new.
    script.call("read", {"path": "src/billing.py"}, "ok").call("read", {"path": "brand_new.txt"}, "ok")
    found = scored(script, blanking("billing"))
    assert found["needed"]["names"] == 2 and found["name_miss"] == 0.5


@pytest.mark.parametrize(
    "arguments",
    [
        {"old_string": f"    {LINE}\n}}", "new_string": "x"},
        {"edits": [{"oldText": LINE, "newText": "x"}]},
        {"input": f"*** Begin Patch\n*** Update File: a\n@@\n-    {LINE}\n+x\n*** End Patch"},
        {"diff": f"<<<<<<< SEARCH\n{LINE}\n=======\nx\n>>>>>>> REPLACE"},
    ],
)
def test_quoted_lines(arguments):
    script = Script().user("Fix it.").call("read", {}, f"  12→    {LINE}\n  13→}}")
    script.call("edit", {"old_string": "a line that was never seen", "new_string": LINE[:-1]}, "no match")
    script.call("edit", arguments, "ok")
    assert scored(script, list)["line_miss"] == 0
    found = scored(script, blanking(LINE))
    assert found["needed"]["lines"] == 1 and found["line_miss"] == 1


def test_a_step_is_recent_for_three_requests_unless_it_is_huge():
    script = Script().user("Go.").call("bash", {}, "small").call("bash", {}, lines(500, "huge")).work(7, 1).say("Done.")
    assert scored(script, blanking("small"))["recent_miss"] == 3 / 10
    assert scored(script, blanking("huge"))["recent_miss"] == 0


def test_turns_are_what_the_user_typed():
    command = "<command-name>/review</command-name>\n<command-args>the parser</command-args>"
    script = Script().user("yes").call("bash", {}, "yes").user("<system-reminder>Hm.</system-reminder>").say("So.")
    script.user("x" * 3000).say("Long.").user(command).say("Done.")
    assert scored(script, list)["user_kept"] == 1
    found = scored(script, lambda messages: [messages[0], CHAT.user("-"), *messages[2:]])
    assert found["needed"]["turns"] == 5 and found["user_kept"] == 1 / 5


CAUSE, REMEDY = "The cache is keyed by the wrong field.", "Key it by order id, and clear it on each deploy."


def test_prose_is_split_into_sentences_of_some_substance():
    chinese = "缓存的键用错了字段所以每次部署之后订单都会重复出现。"
    reply = f"Found it. {CAUSE} {REMEDY}\n```py\n{LINE}\n```\n"
    reply += f"{'|---' * 9}|\n  2. Upgrade to v1.2 of the client\n{chinese}好。"
    assert list(sentences(reply)) == [CAUSE, REMEDY, "Upgrade to v1.2 of the client", chinese]


@pytest.mark.parametrize(
    ("instead", "kept"),
    [
        (f"{CAUSE} {REMEDY}", CAUSE + REMEDY),
        (f'Earlier I said:"{REMEDY}"', REMEDY),
        (f"{CAUSE} {REMEDY[:-9]}", CAUSE),
        ("The cache has a wrong key.", ""),
    ],
)
def test_prose_is_kept_by_whole_sentences_and_weighted_by_length(instead, kept):
    script = Script().user("Why?").say(f"{CAUSE} {REMEDY}").user("Go on.").say("Nothing comes after this last reply.")
    found = scored(script, lambda view: [{**m, "content": instead} if m["role"] == "assistant" else m for m in view])
    assert found["needed"]["prose"] == len(CAUSE + REMEDY)
    assert found["prose_kept"] == len(kept) / len(CAUSE + REMEDY)


def test_prose_counts_once_and_only_after_the_agent_has_said_it():
    script = Script().user(f"Is it true? {CAUSE}").say("Hm.").user("Well?").say(CAUSE).user("Sure?").say(CAUSE)
    found = scored(script.user("Good.").say("Yes."), list)
    assert (found["needed"]["prose"], found["prose_kept"]) == (2 * len(CAUSE), 1)
    assert scored(Script().user("Hello.").say(CAUSE), list)["prose_kept"] is None


def test_a_copy_of_the_prose_in_a_result_is_not_kept():
    script = (
        Script().user("Why?").say(f"So. {CAUSE}").user("Note it.").call("bash", {"command": CAUSE}, CAUSE).say("OK.")
    )
    assert scored(script, blanking("So."))["prose_kept"] == 0


def test_prose_kept_agrees_with_searching_each_view_afresh():
    rng, script, said, totals = random.Random(0), Script().user("Go."), [], [0, 0]
    for number in range(40):
        said.append(f"Finding {number} is that {'very ' * rng.randrange(9)}little changed.")
        script.say(said[-1]).user("Go on.")

    def forget(messages):
        same = rng.randint(1, len(messages))
        view = messages[:same] + [message for message in messages[same:] if rng.random() < 0.5]
        for total, shown in enumerate((view, messages)):
            totals[total] += sum(len(sentence) for sentence in said if sentence in json.dumps(shown))
        return view

    assert scored(script, forget)["prose_kept"] == totals[0] / totals[1] < 1


def test_prose_kept_in_every_format(dialect):
    script = Script(dialect).user("Check each job.")
    for number in range(12):
        script.call("bash", {}, lines(40), f"Job {number} is slow because its queue is long.")
    found = built_in(transcript(script.say("Done.")))
    assert found["none"]["prose_kept"] == found["masking"]["prose_kept"] == 1 > found["recency"]["prose_kept"] > 0


def test_prose_kept_is_in_the_table_the_page_and_the_json(run):
    arguments = "replay", EXAMPLE, "--budget", "5k", "--strategy", "recency"
    share = json.loads(run(*arguments, "--json")[1])["strategies"]["recency"]["prose_kept"]
    for shown in (run(*arguments)[1], run(*arguments, "--html", "-")[1]):
        assert "Agent prose kept" in shown and f"{share:.1%}" in shown


@pytest.mark.parametrize(
    ("change", "invalid"),
    [
        (lambda messages: [m for m in messages if m["role"] != "tool"], 2),
        (lambda messages: [m for m in messages if m["role"] != "assistant"], 2),
        (lambda messages: [m for m in messages if m["role"] != "user"], 3),
        (lambda messages: messages[1:], 3),
        (lambda messages: [*messages, *CHAT.reply("Well")], 3),
        (lambda messages: [m.update(content="changed") or m if m["role"] == "tool" else m for m in messages], 2),
    ],
)
def test_invalid_views(change, invalid):
    assert scored(Script().user("Go.").work(2).say("Done."), change)["invalid"] == invalid


def test_the_bill_charges_for_what_follows_the_first_change():
    script = Script().user("Go. " * 300).work(2).say("Done.")
    messages = CHAT.body(script.messages)["messages"]
    first, second, _, opening = (count_tokens(CHAT.body(script.messages[:n]), counter=len) for n in (1, 3, 5, 2))
    change = blanking(messages[3]["content"])
    last = count_tokens({**CHAT.body([]), "messages": change(messages[:6])}, counter=len)
    found = scored(script, lambda m: change(m) if len(m) == 6 else m, counter=len, model="claude-sonnet-4-5")
    cached, written = first + opening, second + last - opening
    plain = 0.1 * (first + second) + 1.25 * count_tokens(CHAT.body(script.messages[:5]), counter=len)
    assert (found["cache_breaks"], found["total_tokens"]) == (1, first + second + last)
    assert found["bill"] == pytest.approx((0.1 * cached + 1.25 * written) / plain)
    assert found["dollars"] == pytest.approx((0.30 * cached + 3.75 * written) / 1e6)


def test_sight_agrees_with_searching_afresh():
    rng, sight, view = random.Random(0), ViewSearch(str), []
    for _ in range(500):
        same = rng.choice([len(view), rng.randint(0, len(view))])
        view[same:] = rng.choices("abcdefghij", k=rng.randint(0, 3))
        sight.turn_to(view, same)
        assert all((letter in sight) == (letter in view) for letter in rng.sample("abcdefghij", 4))


def test_the_table(run):
    status, out, err = run("replay", EXAMPLE, "--budget", "5k")
    assert (status, err) == (0, "") and "41 requests from 1 transcript, budget 5,000" in out
    assert all(word in out for word in ("default", "masking", "Names missed", "Cache breaks", "100.0%"))
    assert not os.listdir()  # Nothing is stored.


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_the_output_stays_clean():
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "ctxfold", "replay", str(EXAMPLE), "--budget", "5k", "--json"]
    with open(ours, "rb", 0) as terminal, open(theirs, "wb") as stderr:
        out = subprocess.check_output(command, stderr=stderr, env={"TERM": "xterm"}, timeout=120)
        assert b"%" in terminal.read(65536) and json.loads(out)["requests"] == 41


def test_a_config_file_is_a_strategy_under_the_shared_budget(run):
    Path("snip.toml").write_text('layers = ["guard", "snip"]\nwindow = 1000000')
    found = json.loads(run("replay", EXAMPLE, "--budget", "5k", "--json", "--strategy", "snip.toml, default")[1])
    snip, default = found["strategies"].values()
    assert list(found["strategies"]) == ["snip.toml", "default"]
    assert snip["oversized"] == 0 and snip["total_tokens"] != default["total_tokens"]


def test_a_request_that_cannot_fit_is_oversized(run):
    file = save(CHAT.body(chat().messages, system=lines(400)))
    status, out, _ = run("replay", file, "--budget", "1000", "--json", "--strategy", "default")
    assert status == 0 and json.loads(out)["strategies"]["default"]["oversized"] == 31


def test_folders_logs_and_the_models_that_they_name(run):
    rows = [
        {"type": m["role"], "uuid": str(n), "parentUuid": str(n - 1) if n else None, "message": m}
        for n, m in enumerate(chat(ANTHROPIC).messages)
    ]
    rows[1]["message"]["model"] = "claude-sonnet-4-5"
    save({"not": "a conversation"}, "logs/other.json")
    Path("logs/a.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    status, out, err = run("replay", "logs", "--json")
    (log,) = json.loads(out)["transcripts"]
    assert status == 0 and err.startswith(f"warning: skipped {Path('logs/other.json')}: not a conversation")
    assert log["model"] == "claude-sonnet-4-5" and log["budget"] > 100_000 and log["strategies"]["none"]["dollars"] > 0

    found = json.loads(run("replay", "logs", save(chat().messages), "--budget", "4k", "--json")[1])
    assert found["requests"] == 62 and found["strategies"]["none"]["dollars"] is None


def test_it_says_where_the_page_is_unless_it_prints_it(run):
    arguments = "replay", save(chat().messages), "--budget", "4k", "--strategy", "none", "--html"
    assert run(*arguments, "page.html")[2] == "The page is in page.html\n"
    assert run(*arguments, "-")[2] == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("chat.json", "chat.json: no budget"),
        (".", "no file could be replayed; chat.json: no budget"),
        ("chat.json missing.json --budget 4k", "missing.json: No such file"),
        ("empty --budget 4k", "empty: the folder has no"),
        ("silent.json --budget 4k", "silent.json: nothing to replay"),
        ("chat.json --budget 4k --strategy recenzy", "did you mean 'recency'"),
        ("chat.json --budget 4k --strategy ,", "no strategy named"),
        ("chat.json --budget 4k --strategy mine.toml", "mine.toml: No such file"),
        ("chat.json --budget 4k --html chat.json", "is the input"),
        ("chat.json --budget 4k --html nowhere/page.html", "its folder does not exist"),
        ("chat.json --budget 4k --json --html -", "both write to standard output"),
    ],
)
def test_bad_input(run, arguments, cause):
    save(chat().messages), save([CHAT.user("Hello?")], "silent.json"), os.mkdir("empty")
    status, out, err = run("replay", *arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


def listed(script, change):
    strategy = Strategy("test", lambda _: lambda request: {**request, "messages": change(request["messages"])})
    return misses([[play(transcript(script), strategy, detailed=True)]])


def test_a_miss_names_its_request_its_text_and_when_that_last_left_the_view():
    script = Script().user("Fix it.").call("read", {}, f"src/billing.py\n{LINE}").work(6, 1)
    script.call("edit", {"path": "src/billing.py", "old_string": LINE}, "ok")
    # The result is out of view on the fifth request, back on the sixth, and gone from the seventh on.
    found = listed(script, lambda view: view if len(view) in (2, 4, 6, 8, 12) else blanking(LINE)(view))
    assert [(miss["request"], miss["kind"], miss["text"]) for miss in found] == [
        (8, "name", "src/billing.py"),
        (8, "line", LINE),
    ]
    assert found[0]["removed_by"] == found[1]["removed_by"]
    assert found[0]["removed_by"] == {"request": 7, "how": "replaced", "layer": None, "reason": None}


def test_what_a_clip_cut_is_not_put_down_to_the_stub_that_later_replaced_the_clip():
    script = Script().user("Go.").call("bash", {}, lines(900).replace("row 450:", "row_450.log:")).work(16)
    recording = transcript(
        script.call("bash", {"command": "cat row_450.log"}, "ok"), layers=["guard", "clear"], budget=8000
    )
    run = play(
        recording,
        choose(["default"], replace(recording.config, reducers={"bash": lambda *_: "Cut." * 600}))[0],
        detailed=True,
    )
    [miss] = [miss for miss in misses([[run]]) if miss["kind"] == "name"]
    again = [c for request in run.timeline.requests for c in request.get("changes", ()) if len(c["original"]) == 2]
    assert again and (miss["removed_by"]["request"], miss["removed_by"]["layer"]) == (2, "guard")


def test_a_lost_turn_is_listed_once():
    script = Script().user("Never restart a job.").work(8, 1)
    found = listed(script, lambda view: view if len(view) < 10 else blanking("Never")(view))
    assert [(miss["request"], miss["kind"], miss["removed_by"]["request"]) for miss in found] == [(5, "turn", 5)]


def test_the_json_lists_every_miss_that_it_counts(run):
    found = json.loads(run("replay", EXAMPLE, "--budget", "5k", "--json")[1])
    for strategy, own in found["strategies"].items():
        for kind, cases in (("name", "names"), ("line", "lines"), ("recent", "recent")):
            requests = {m["request"] for m in found["misses"] if (m["strategy"], m["kind"]) == (strategy, kind)}
            assert len(requests) == round(own[f"{kind}_miss"] * own["needed"][cases])
    assert all(miss["removed_by"]["request"] <= miss["request"] for miss in found["misses"])
    causes = {(m["strategy"], m["removed_by"]["layer"], m["removed_by"]["how"]) for m in found["misses"]}
    assert {("offload", "guard", "clipped"), ("recency", None, "removed"), ("masking", None, "replaced")} <= causes


@pytest.mark.parametrize(
    ("strategies", "expected"),
    [
        (
            {"a": (0.5, 0.0, 0), "b": (0.4, 0.5, 0)},
            "b cost least (40% of the bill for never compacting) and a lost least",
        ),
        ({"a": (0.5, 0.2, 0), "b": (0.1, 0.0, 1)}, "Of the strategies that always fitted the budget, a cost least"),
        ({"a": (0.5, 0.2, 1), "b": (0.1, 0.4, 1)}, "No strategy always fitted the budget. b cost least"),
        ({"a": (1, 0.0, 0), "b": (1, 0.0, 0), "c": (1, 0.0, 0)}, "a, b and c cost least"),
        ({"a": (0.5, 0.2, 0)}, "a had a bill of 0.500, and lost 10.0%"),
    ],
)
def test_the_verdict(strategies, expected):
    rest = {"invalid": 0, "line_miss": None, "recent_miss": None, "user_kept": 1, "prose_kept": None}
    own = {
        name: dict(zip(("bill", "name_miss", "oversized"), one, strict=True)) | rest for name, one in strategies.items()
    }
    assert verdict({"strategies": own}).startswith(expected)


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_the_page_is_written_though_nobody_reads_the_output(flags):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "ctxfold", "replay", EXAMPLE, "--budget", "5k", "--strategy", "none", *flags]
    with open(writing, "wb") as closed:
        ended = subprocess.run(
            [*command, "--html", "page.html"], stdout=closed, stderr=subprocess.PIPE, env={}, timeout=120
        )
    assert Path("page.html").read_text(encoding="utf-8").endswith("</html>\n") and b"Traceback" not in ended.stderr
