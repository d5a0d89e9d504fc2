"""SQL over a stored table: as a method, as a command and as an argument of the agent's tool."""

import asyncio
import csv
import io
import json
import random
import re
from collections import Counter
from pathlib import Path

import pytest
from support.dialects import text_of
from support.histories import Script, lines

from ctxfold import Compactor, Conversation, InvalidInput, MissingRef, count_tokens, tool_definitions

RNG = random.Random(4)
PARCELS = [
    {"id": n, "depot": RNG.choice(["Graz", "Turku", "Porto"]), "grams": RNG.randint(5, 2000)} for n in range(900)
]


def delimited(records, **options):
    file = io.StringIO()
    csv.writer(file, **options).writerows([records[0].keys(), *(record.values() for record in records)])
    return file.getvalue()


SHAPES = {
    "json": json.dumps({"ok": True, "data": {"parcels": PARCELS}}, indent=1),
    "lines": "\n".join(map(json.dumps, PARCELS)),
    "excel": "\ufeff" + delimited(PARCELS),
    "tsv": delimited(PARCELS, delimiter="\t"),
    "markdown": "| id | depot | grams |\n|--|--|--|\n"
    + "".join("| {id} | {depot} | {grams} |\n".format(**p) for p in PARCELS),
}


def history(output):
    return Script().user("Weigh them.").call("fetch", {}, output).work(12).messages


def stored(output, tools=None, settings=None, **owner):
    """A compactor, a view in which the output is a stub, and that stub's ref."""
    compactor = Compactor(**{"budget": 6000, "layers": ["clear"]} | (settings or {}))
    view = compactor.compact(history(output), tools=tools, **owner)
    return compactor, view, re.search(r"cleared ref=(\w+)", view.messages[2]["content"])[1]


def asking(output):
    compactor, _, ref = stored(output)
    return lambda sql, **options: compactor.query(ref, sql, **options)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_exact_answer(shape):
    totals = Counter()
    for parcel in PARCELS:
        totals[parcel["depot"]] += parcel["grams"] * (parcel["grams"] > 99)
    answer = asking(SHAPES[shape])("select depot, sum(grams) as total from result where grams > 99 group by 1;")
    assert answer.split("\n") == ["depot,total", *(f"{depot},{total}" for depot, total in sorted(totals.items()))]


def test_values_keep_their_meaning():
    first = {"zip": "01067", "big": 2**70, "price": "0.10", "n": "9", "land": "NA", "to": {"city": 'A "b",\nc'}}
    second = {"zip": "75001", "big": 1, "price": "0.20", "n": "unknown", "land": "NA", "tags": ["x", "三"]}
    third = {"zip": "", "n": "10", "paid": True, "odd": "\ud83d", 'a"); drop table result; --\0': 1}
    ask = asking(json.dumps([first, second, third] * 40))
    assert ask('select zip, big, land, "to.city" from result limit 3').split("\n", 1)[1] == (
        f'01067,{2**70},NA,"A ""b"",\nc"\n75001,1,NA,\n"",,,'
    )
    assert ask("select sum(price) p, sum(paid) q from (select * from result limit 3)") == "p,q\n0.3,1"
    assert ask("select distinct n from result order by 1").startswith('n\n9\n10\nunknown\n[In "n", values such')
    assert ask("select distinct value from result, json_each(tags)") == "value\nx\n三"
    assert ask("select max(odd) odd from result") == "odd\n\\ud83d"
    assert ask("select zip from result where 0") == "zip\n[No rows.]"
    assert "price,REAL" in ask("pragma table_info(result)")


@pytest.mark.parametrize(
    "sql",
    [
        "delete from result",
        "with t as (select 1) update result set id = 0 returning id",
        "create temp table t as select 1",
        "attach 'made.db' as other",
        "vacuum into 'made.db'",
        "pragma temp_store = file",
        "pragma hard_heap_limit = 0",
        "select 1; select 2",
        "select load_extension('made')",
        "-- nothing",
    ],
)
def test_only_reading_is_allowed(sql):
    with pytest.raises(InvalidInput, match=r"only one SELECT|not authorized to use"):
        asking(SHAPES["tsv"])(sql)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n", "stopped after"),
        ("select instr(printf('%.*c', 4e6, 'a'), printf('%.*c', 2e6, 'a') || 'b')", "stopped after"),
        ("select length(randomblob(9e8))", "MB of memory"),
        ("select printf('%.*c', 1e5, 'a') || a.id from result a, result b order by 1", "MB of memory"),
    ],
)
def test_a_statement_is_stopped_at_its_limits(sql, cause, monkeypatch):
    monkeypatch.setattr("ctxfold._service.lookup.query.SECONDS", 0.3 if cause == "stopped after" else 60)
    monkeypatch.setattr("ctxfold._service.lookup.query.MEMORY", 20_000_000)
    with pytest.raises(InvalidInput, match=cause):
        asking(SHAPES["tsv"])(sql)


def test_an_answer_is_cut_at_whole_rows_and_says_how_many():
    ask = asking(SHAPES["tsv"])
    whole = ask("select * from result", max_tokens=0).split("\n")
    *rows, note = (answer := ask("select * from result")).split("\n")
    assert len(whole) == 901 and rows == whole[: len(rows)] and f"after {len(rows) - 1} rows" in note
    assert 600 < count_tokens([{"role": "user", "content": answer}]) < 1220
    assert "Cut for size after" in ask("select * from result a, result b, result c, result d")
    assert "inside the first row" in (long := ask("select printf('%.*c', 1e6, 'é')")) and len(long) < 10_000


def test_a_mistake_is_explained(monkeypatch):
    with pytest.raises(InvalidInput, match=r"no such table: parcels.*named result.*id, depot, grams"):
        asking(SHAPES["json"])("select * from parcels")
    with pytest.raises(InvalidInput, match="null character"):
        asking(SHAPES["json"])("select '\ud83d\0'")
    for output in (lines(90), "[" * 1000 + "]" * 1000, "a,b\n" + "1,2\n1,2,3\n" * 99):
        with pytest.raises(InvalidInput, match="not a table"):
            asking(output)("select 1")
    monkeypatch.setattr("ctxfold._service.lookup.query.LARGEST_ORIGINAL", 1000)
    with pytest.raises(InvalidInput, match="more than 1,000 characters"):
        asking(SHAPES["json"])("select 1")


def test_it_reaches_what_recall_reaches_and_no_more():
    compactor, view, ref = stored(SHAPES["tsv"], scope="ann")
    call = {"ref": ref, "sql": "select count(*) n from result", "lines": "", "offset": "0"}
    assert compactor.run_tool(view, "recall", call) == "n\n900"
    assert asyncio.run(compactor.aquery(ref, call["sql"], scope="ann")) == "n\n900"
    assert "cannot be combined" in compactor.run_tool(view, "recall", call | {"pattern": "Graz"})
    assert compactor.run_tool(view, "recall", call | {"sql": "selec"}).startswith("Error: sql: near")
    other_branch = compactor.compact(history(SHAPES["lines"]), scope="ann")
    assert compactor.run_tool(other_branch, "recall", call).startswith("Error: no original")
    for owner in ({}, {"scope": "bob"}, {"scope": "ann", "conversation": "other"}):
        with pytest.raises(MissingRef):
            compactor.query(ref, "select 1", **owner)


def test_the_command_and_a_conversation(run):
    _, _, ref = stored(SHAPES["excel"], settings={"store": "store"})
    assert run("query", ref[:6], "select max(id) m from result", "--store", "store")[:2] == (0, "m\n899\n")
    status, _, said = run("query", ref, "drop table result", "--store", "store")
    assert status and "only one SELECT" in said
    assert Conversation("chat.jsonl", budget=6000, store="store").query(ref, "select 1 n") == "n\n1"


def test_an_answer_says_what_would_otherwise_mislead():
    rows = [f"P{n};{n}.000,50 €;{n if n else 'lost'};1,{n:03}" for n in range(1, 100)]
    ask = asking("\n".join(["id;price;grams;code", *rows, "P100;0,50 €;lost;1,100"]))
    assert ask("select sum(price) s from result") == 's\n4950050\n[In "price", "99.000,50 €" was read as 99000.5.]'
    assert ask("select max(grams) m from result") == (
        'm\n99\n[In "grams", values such as "lost" are text, and were left out as NULL (1 cell).]'
    )
    assert 'values such as "1,001" are text' in ask("select sum(code) from result")
    assert ask("select grams from result where id = 'P7'") == "grams\n7"
    with_total = asking(SHAPES["tsv"] + f"Total\t\t{sum(parcel['grams'] for parcel in PARCELS)}")
    assert with_total("select count(*) n from result").startswith(
        "n\n900\n[result is without the original's row of totals: \"Total | "
    )


@pytest.mark.parametrize("tool", [("weigh", {}), ("fetch", {}), ("bash", {"command": "psql -f parcels"})])
def test_a_table_in_a_checkpoint_has_a_ref_of_its_own(tool, tmp_path):
    messages = Script().user("Weigh them.").call(*tool, SHAPES["tsv"]).say("Done.").user("Thanks.").messages
    settings = {"budget": 60_000, "tail": 0, "store": tmp_path / "store"}
    compactor = Compactor(**settings)
    view = compactor.compact(messages, tools=tool_definitions())
    ref = re.search(r"\[table ref=(\w+)\] To query it", text_of(view.messages))[1]
    call = {"ref": ref, "sql": "select count(*) n from result"}
    assert view.report.messages_folded and compactor.run_tool(view, "recall", call) == "n\n900"
    later = Compactor(**settings)
    assert later.run_tool(later.prepare(view.messages), "recall", call) == "n\n900"
    assert later.restore(view.messages) == messages


def test_a_clipped_table_says_how_to_query_it():
    messages = Script().user("Weigh them.").call("fetch", {}, SHAPES["lines"]).messages
    for tools in (tool_definitions(), None):
        clipped = Compactor(budget=4000).prepare(messages, tools=tools).messages[-1]["content"]
        assert "clipped ref=" in clipped and ("the ref and sql" in clipped) == bool(tools)


def test_a_stubs_columns_are_redacted():
    token = "ghp_" + "a1B2c3D4e5" * 3 + "abcdef"
    table = f"day,ann@example.com,{token}\n" + "\n".join(f"{day},{day % 13},{day * 3}" for day in range(900))
    settings = {"redact": lambda text: text.replace("ann@example.com", "someone")}
    stub = text_of(stored(table, settings=settings)[1].messages[2])
    assert "with the columns day, someone, " in stub and token not in stub


def test_a_stub_gives_the_columns_and_only_a_way_that_the_agent_has():
    def stub(output, **options):
        return text_of(stored(output, **options)[1].messages[2])

    with_tool, without = stub(SHAPES["json"], tools=tool_definitions()), stub(SHAPES["json"])
    assert all("a table of 900 rows, with the columns id, depot, grams." in text for text in (with_tool, without))
    assert "the ref and sql" in with_tool and "sql" not in without.lower()
    assert "ctxfold query REF SQL" in stub(SHAPES["tsv"], settings={"recall_hint": "Run `ctxfold recall REF`."})
    go_test = "?\texample.com/cmd\t[no test files]\n" + "".join(f"ok\texample.com/p{n}\t0.{n}s\n" for n in range(40))
    for output in (lines(90), go_test):
        assert not re.search("table|sql", stub(output, tools=tool_definitions()))
    wide = stub(json.dumps([{f"a b\n{n}": n for n in range(300)}] * 3))
    assert re.search(r'columns "a b 0", .* and 2\d\d more', wide) and len(wide) < 500
