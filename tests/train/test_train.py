"""Generated workflows, their targets, and fitting the ranker."""

import json
import re
import sys
from math import exp
from pathlib import Path
from random import Random

import pytest
from support.dialects import CHAT
from support.paths import FIXTURES

from ctxfold import Compactor, Config, InvalidInput
from ctxfold._replay import Recording, strategies
from ctxfold._text.passages import entry, header, is_record
from ctxfold._text.ranker import DEFAULT, Ranker
from ctxfold._train import targets as teacher
from ctxfold._train.fit import Batch, fit
from ctxfold._train.lesson import Example, Lesson, examples
from ctxfold._train.targets import solve, targets, workflows
from ctxfold._train.workflow import DOMAINS, Fact, Workflow, domain, read, write

SMALL = Config(budget=8000)
RECORDS = [
    {"host": "web-canary", "port": "81", "team": "otter"},
    {"host": "web", "port": "80", "team": "maple"},
    {"host": "db", "port": "54", "team": "comet"},
]


def everything(history, plan):
    return history


def planned(**settings):
    compactor = Compactor(**settings)
    return lambda history, plan: compactor.prepare(history, plan=plan).messages


def transcripts(number):
    Path("logs").mkdir()
    for workflow in workflows(number):
        Path("logs", f"{workflow.name}.json").write_text(json.dumps(solve(workflow, everything).history))


# Workflows.


@pytest.mark.parametrize("name", DOMAINS)
def test_a_workflow_is_seeded_valid_and_solved_from_the_whole_history(name):
    workflow = Workflow(domain(name), 1)
    outcome = solve(workflow, everything)
    assert outcome.succeeded and solve(workflow, everything, todos=True).succeeded
    CHAT.check(outcome.history[:-2])
    assert outcome == solve(Workflow(domain(name), 1), everything) != solve(Workflow(domain(name), 2), everything)
    distances = []
    for item, attempt in zip(workflow.plan, outcome.attempts, strict=True):
        if item.needs:
            assert attempt.found_value.value not in item.text.replace(item.needs.subject, "")
            shown = [
                attempt.found_value.passages[-1] in (m["content"] or "") for m in outcome.history[: attempt.length]
            ]
            distances.append(shown[::-1].index(True) // 2)
    assert min(distances) < 3 and max(distances) > 15


def test_a_missing_or_wrong_value_fails_the_call():
    workflow = Workflow(domain("operations"), 0)
    blind = solve(workflow, lambda history, plan: history[:2])
    assert [attempt.succeeded for attempt in blind.attempts] == [not item.needs for item in workflow.plan]
    item = next(item for item in workflow.plan if item.needs)
    right = workflow.value(item.needs.subject, item.needs.field)
    assert "Error" not in workflow.call(item.tool, {**item.arguments, item.needs.field: right}, 0)
    assert "Error" in workflow.call(item.tool, {**item.arguments, item.needs.field: right + "1"}, 0)


@pytest.mark.parametrize("style", ["json", "compact", "yaml", "ini", "log", "table", "csv"])
def test_a_value_is_read_only_with_its_subject_and_its_field(style):
    fact, text = Fact("web", "team", style, tuple(RECORDS[0])), write(style, RECORDS)
    assert read(fact, text).value == "maple"
    assert read(fact, "\n".join(read(fact, text).passages)).value == "maple"
    assert read(fact, write(style, RECORDS[::2]) + "\nNames: web team maple") is None
    assert read(fact, text.replace("80", "\n⋮\n")) is None
    assert read(fact, text.replace("team", "")) is None


def test_a_later_line_of_a_log_supersedes_an_earlier_one():
    text = write("log", [*RECORDS, {**RECORDS[1], "team": "quartz"}])
    assert read(Fact("web", "team", "log", tuple(RECORDS[0])), text).value == "quartz"


def test_with_the_plan_tasks_succeed_that_recency_and_the_default_fail():
    won = dict.fromkeys(["recency", "default", "plan"], 0)
    for workflow in workflows(12, seed=50):
        recency = strategies.recency(Recording("", solve(workflow, everything).history[:4], {}, Config(budget=12_000)))
        plain = Compactor(budget=12_000)
        won["recency"] += solve(workflow, lambda history, plan, keep=recency: keep(history)).succeeded
        won["default"] += solve(workflow, lambda history, plan, c=plain: c.prepare(history).messages).succeeded
        won["plan"] += solve(workflow, planned(budget=12_000, plan_steps=20)).succeeded
    assert max(won["recency"], won["default"]) <= 6 and won["plan"] >= 11


@pytest.mark.parametrize("style", ["json", "compact", "yaml", "ini", "log", "table", "csv"])
def test_an_entry_is_one_whole_record(style):
    records = [{"host": f"web-{n}", "port": str(n), "team": f"crew{n}"} for n in range(60)]
    text = write(style, records) + "\n"
    where = entry(text, text.index("web-31"))
    kept = "".join(text[slice(*part)] for part in (header(text, where), where) if part)
    assert read(Fact("web-31", "team", style, tuple(records[0])), kept).value == "crew31"
    assert is_record(text, where) and kept.count("web-") == 1


def test_tools_that_are_called_with_the_same_arguments_both_reach_the_working_set():
    history = [{"role": "user", "content": "Look around."}]
    outputs = {"owners": "The owner is the otter team.", "limits": "The limit is nine a minute."}
    for n, (name, output) in enumerate([*outputs.items(), *[("wait", "ok")] * 60]):
        call = {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": '{"site": "north"}'}}
        history.append({"role": "assistant", "content": "Let me think. " * 30, "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": f"c{n}", "content": output})
    checkpoint = Compactor(budget=6000).compact(history).messages[0]["content"]
    assert all(output in checkpoint for output in outputs.values())


# Targets.


def test_targets_hold_only_what_has_been_seen_and_rebuild_the_history():
    workflow = Workflow(domain("warehouse"), 0)
    rows, seen = targets(workflow), ""
    assert [message for row in rows for message in row["added"]] == solve(workflow, everything).history
    for row in rows:
        assert [message["role"] for message in row["messages"]] == ["system", "user", "assistant"]
        _, given, target = (message["content"] for message in row["messages"])
        assert all(passage in target and passage in seen for passage in row["needs"])
        assert target == "(nothing)" or all(line in given for line in target.split("\n"))
        seen += "".join(message["content"] or "" for message in row["added"])
    assert max(len(row["messages"][2]["content"]) for row in rows) < len(seen) / 10


def test_targets_with_which_the_task_fails_are_dropped(monkeypatch):
    notes = teacher._notes
    monkeypatch.setattr(teacher, "_notes", lambda outcome: [text[: len(text) // 2] for text in notes(outcome)])
    assert targets(Workflow(domain("release"), 0)) == []


def test_targets_of_version_1_are_read():
    rows = [json.loads(line) for line in (FIXTURES / "targets-1.jsonl").read_text(encoding="utf-8").splitlines()]
    lesson = Lesson.of_targets(*teacher.grouped(rows), SMALL)
    assert [set(needs.lines) for needs in lesson.recording.needs] == [set(), {"host=web port=80"}]
    assert list(lesson.plans.values()) == [("List the hosts", "Open web"), ("Open web",)]


# Fitting.


def test_the_future_changes_labels_and_no_features():
    rows = targets(Workflow(domain("accounts"), 0))

    def blocks(rows):
        return [e for e in examples(Lesson.of_targets(rows, SMALL)) if "block" in e.sightings[0]]

    whole, cut = blocks(rows), blocks(rows[:24])
    assert cut and [e.sightings for e in cut] == [e.sightings for e in whole[: len(cut)]]
    assert sum(e.needed for e in whole[: len(cut)]) > sum(e.needed for e in cut)


def test_fitting_finds_the_weights_behind_the_labels_and_keeps_those_it_never_saw():
    random, made = Random(0), []
    for _ in range(8000):
        sightings = [{"name": 1, "name.age": random.random() * 2} for _ in range(random.randint(1, 3))]
        odds = sum(exp(-2 + 0.8 * sighting["name.age"]) for sighting in sightings)
        made.append(Example(sightings, random.random() < odds / (1 + odds)))
    weights = fit([Batch(made[:3000]), Batch([]), Batch(made[3000:])]).weights
    assert weights == {**DEFAULT.weights, "name": pytest.approx(-2, abs=0.2), "name.age": pytest.approx(0.8, abs=0.15)}


def test_training_from_nothing_learns_that_the_plan_matters():
    batches = [Batch(examples(Lesson.of_targets(targets(workflow), SMALL))) for workflow in workflows(4)]
    assert fit(batches, Ranker({})).weights["block.wanted"] > 1


# The ranker's file.


def test_a_ranker_of_version_1_is_read_and_changes_the_view():
    path, history = FIXTURES / "ranker-1.json", solve(workflows(1)[0], everything).history
    assert Ranker.load(path).dump() == path.read_text()
    results = {at: m["content"][:80] for at, m in enumerate(history) if len(m["content"] or "") > 500}
    old, new = (Compactor(SMALL, ranker=r).prepare(history).messages[1]["content"] for r in (path, None))
    # This one prefers what is old.
    assert max(at for at in results if results[at] in old) < max(at for at in results if results[at] in new)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("", "not a file that ctxfold train wrote"),
        ('{"weights": {}}', "not a file that ctxfold train wrote"),
        ('{"format": "ctxfold-ranker", "version": 2}', "version 2"),
        *(
            (f'{{"format": "ctxfold-ranker", "version": 1, "weights": {weights}}}', "weights must be numbers")
            for weights in ("[]", '{"name": "1"}', '{"name": NaN}', '{"name": 1e9}', '{"name": true}')
        ),
    ],
)
def test_a_bad_ranker_is_refused(text, cause):
    if text is not None:
        Path("bad.json").write_text(text)
    with pytest.raises(InvalidInput, match=f"bad.json: .*{cause}"):
        Compactor(SMALL, ranker="bad.json")


# The command.


def test_a_file_of_targets_trains_the_same_ranker_as_its_workflows(run):
    status, out, err = run("train", "--synthetic", 3, "--targets", "t.jsonl.gz", "-o", "a.json")
    assert status == 0 and "trained on 2 conversations" in err
    assert "from 1 transcript" in out and re.search(r"default +trained", out)
    assert run("train", "t.jsonl.gz", "-o", "b.json")[0] == 0
    assert Ranker.load("a.json").weights == Ranker.load("b.json").weights != DEFAULT.weights


def test_transcripts_train_by_hindsight_and_the_one_reported_on_is_not_learnt_from(run):
    transcripts(3)
    Path("logs/package.json").write_text('{"name": "x"}')
    status, _, err = run("train", "logs", "--budget", "8k", "-o", "a.json")
    assert status == 0 and "skipped logs/package.json" in err
    Path("logs/laboratory-0.json").write_text(json.dumps(solve(workflows(1, seed=9)[0], everything).history))
    assert run("train", "logs", "--budget", "8k", "-o", "b.json")[0] == 0
    assert Ranker.load("a.json").weights == Ranker.load("b.json").weights != DEFAULT.weights


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o r.json", "either files"),
        ("logs --synthetic 2 -o r.json", "either files"),
        ("logs --budget 8k", "-o OUT"),
        ("logs --budget 8k -o r.json.gz", "plain JSON"),
        ("logs --budget 8k -o logs/accounts-0.json", "never overwritten"),
        ("logs --targets t.jsonl", "go with --synthetic"),
        ("logs --budget 8k -o r.json", "needs two conversations.*found 1"),
        ("logs --budget 1m -o r.json", "found 0.*smaller --budget"),
        ("logs -o r.json", "no file could be.*budget"),
        ("absent.json -o r.json", "No such file"),
        ("--synthetic many -o r.json", "--synthetic"),
        ("--synthetic 2 --domain suport -o r.json", "support"),
        ("--synthetic 2 -o r.json --targets r.json", "same file"),
        ("--synthetic 2 --targets absent/t.jsonl", "folder does not exist"),
    ],
)
def test_bad_usage_names_its_cause(run, arguments, cause):
    transcripts(1)
    status, _, err = run("train", *arguments.split())
    assert status == 2 and re.search(cause, err.splitlines()[-1]) and not Path("r.json").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "row 2: it has version 2"),
        ({"format": None}, "row 2: not a target"),
        ({"plan": "x"}, "row 2: plan must be a list"),
        ({"added": []}, "must add one reply"),
    ],
)
def test_bad_targets_name_their_cause(run, change, cause):
    first, second = (FIXTURES / "targets-1.jsonl").read_text(encoding="utf-8").splitlines()
    Path("t.jsonl").write_text(f"{first}\n{json.dumps(json.loads(second) | change)}\n")
    status, _, err = run("train", "t.jsonl", "-o", "r.json")
    assert status == 2 and "t.jsonl" in err and cause in err


def test_only_fitting_needs_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    monkeypatch.delitem(sys.modules, "ctxfold._train.fit")
    assert run("train", "--synthetic", 1, "--targets", "t.jsonl")[0] == 0
    status, _, err = run("train", "t.jsonl", "-o", "r.json")
    assert status == 2 and "[train]" in err


@pytest.mark.parametrize(("name", "seed"), [("accounts", 2002), ("accounts", 2007), ("warehouse", 2006)])
def test_a_plan_finds_its_rows_among_many_small_tables(name, seed):
    [workflow], compactor = workflows(1, [name], seed), Compactor(budget=12_000)
    assert solve(workflow, lambda history, plan: compactor.prepare(history, plan=plan).messages).succeeded
