"""Each kind of large result, as the model sees it."""

import csv
import io
import json
import random
import re
import subprocess
import sys
from collections import Counter

import pytest
from support.dialects import text_of
from support.histories import Script, lines

from ctxfold import Compactor, Config, InvalidInput
from ctxfold._text.reducers.choosing import ChosenLines


def words(text):
    return len(text) // 4 + 1


def prepared(output, tool="lookup", arguments=None, request="Go.", limit=1000, **settings):
    history = Script().user(request).call(tool, arguments or {}, output).messages
    compactor = Compactor(budget="1m", max_result=limit, counter=words, **settings)
    view = compactor.prepare(history)
    assert compactor.restore(view.messages) == history
    return view


def shown(*given, **named):
    return prepared(*given, **named).messages[-1]["content"]


def run(command, output, **named):
    return shown(output, "bash", {"command": command}, **named)


def tickets(number, rng):
    return [
        {"id": f"T{n:05}", "team": rng.choice(["north", "south", "error desk"]), "hours": rng.randint(10, 90)}
        for n in range(number)
    ]


def delimited(records, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([records[0], *(record.values() for record in records)])
    return out.getvalue()


def markdown(records):
    rows = [records[0], ["---"] * len(records[0]), *(record.values() for record in records)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


TABLES = {
    "json": lambda records: json.dumps({"data": {"tickets": records}, "next": "page-2"}, indent=2),
    "json lines": lambda records: "\n".join(map(json.dumps, records)),
    "csv": delimited,
    "tsv": lambda records: delimited(records, "\t"),
    "markdown": markdown,
}


def log(number, rng):
    forms = ["INFO served /item/{} in {}ms", "DEBUG cache has {} of {} keys", "INFO worker {} took job {}"]
    return [f"09:{n % 60:02} " + rng.choice(forms).format(n, rng.randint(10, 50)) for n in range(number)]


def diff(counts):
    text = ""
    for path, hunks in counts.items():
        text += f"diff --git a/{path} b/{path}\nindex 1..2 100644\n--- a/{path}\n+++ b/{path}\n"
        for n in range(1, hunks + 1):
            text += f"@@ -{n}0,2 +{n}0,3 @@\n context\n--- old comment {n}\n+limit_{n} = {n}\n+++ counter\n"
    return text


def grep(counts):
    return "\n".join(f"{path}:{n}:    retry(job_{n})" for path, count in counts.items() for n in range(1, count + 1))


def page(sections):
    body = "".join(
        f"<h2>Part {n}</h2><p class='x'>Fee number {n} is {n * 7} euros. {'More. ' * 30}</p>" for n in sections
    )
    return f"<html><head><title>Fees</title><style>{'a{b:c}' * 3000}</style></head><body>{body}</body></html>"


def snapshot(total, items=300):
    links = "".join(f'    - link "Hat {n}" [ref=e{total}{n:03}]\n' for n in range(items))
    end = f'  - heading "Your basket"\n  - text: Total {total} euros\n  - button "Pay" [ref=p{total}]\n'
    more = links.replace("Hat", "Cap")
    return f"- Page URL: https://example.com/shop\n- main:\n  - list:\n{links}{end}  - list:\n{more}"


# Records and tables.


@pytest.mark.parametrize("shape", TABLES)
def test_a_table_keeps_its_counts_and_the_odd_and_the_mentioned_rows(shape):
    records = tickets(2000, random.Random(1))
    records[700]["team"], records[900]["hours"], records[1100]["id"] = "légal", 4000, ""
    text = shown(TABLES[shape](records), request="What about T01500?")
    for at in (0, 700, 900, 1100, 1500):
        assert "\n" + ",".join(map(str, records[at].values())) + "\n" in text
    assert "2,000 rows" in text and "not a fair sample" in text and "- hours: 10 to 4000" in text
    assert text.count(",error desk,") < text.count(",north,") + text.count(",south,")


def test_all_records_stay_if_a_compact_form_fits():
    records = [{**record, "currency": "EUR"} for record in tickets(150, random.Random(1))]
    note, around, constants, header, *rows = shown(TABLES["json"](records)).split("\n")
    assert "All 150 rows of data.tickets" in note and "page-2" in around
    assert (constants, header) == ("In every row: currency=EUR", "id,team,hours")
    assert rows == [f"{record['id']},{record['team']},{record['hours']}" for record in records]


def test_a_table_says_how_to_query_it_if_the_agent_can():
    table = delimited(tickets(900, random.Random(1)))
    assert "ctxfold query REF SQL" in shown(table, recall_hint="Run ctxfold recall REF.").partition("\n")[0]
    assert "query" not in shown(table)


def test_long_cells_are_cut_before_any_hit_goes():
    hits = [{"url": f"https://example.com/{n}", "text": f"About {n},\n" + "and so on " * 300} for n in range(8)]
    rows = shown(json.dumps(hits)).split("\n")[2:]
    assert [row.partition(",")[0] for row in rows] == [hit["url"] for hit in hits]
    assert all(row.endswith('…"') for row in rows)


def test_a_long_cell_keeps_the_sentence_that_was_asked_about():
    filler = "Nothing was decided. " * 200
    hits = [{"url": f"https://example.com/{n}", "text": f"{filler}Ferry {n} costs {n}9. {filler}"} for n in range(6)]
    text = shown(json.dumps(hits), request="What does a ferry cost?")
    assert all(f"… Ferry {n} costs {n}9.…" in text for n in range(6))


def test_a_data_file_is_a_table_in_spite_of_its_line_numbers():
    rows = delimited(tickets(900, random.Random(1))).splitlines()
    text = shown("\n".join(f"{n:6}\t{row}" for n, row in enumerate(rows, 1)), "Read", {"file_path": "t.csv"})
    assert "900 rows" in text and "\n     1\tid,team,hours\n" in text


def test_totals_are_shown_apart_and_amounts_have_a_range():
    rows = [f'A{n},"${n * 10:,}.50"' for n in range(1, 601)]
    text = shown("\n".join(["id,paid", *rows, 'Total,"$1,803,300.00"']))
    assert "] 600 rows" in text and '- paid: $10.50 to "$6,000.50"' in text
    assert 'Its totals, not counted as a row: id=Total, paid="$1,803,300.00"' in text


def test_json_keeps_the_mentioned_items_of_any_list():
    ids = [f"O{n:04}" for n in range(3000)]
    *_, gap, item, rest = json.loads(shown(json.dumps({"ids": ids}), request="Is O2000 there?"))["result"]["ids"]
    assert (item, rest) == ("O2000", "[… 999 more items left out …]") and "left out" in gap
    beside = {"tickets": tickets(900, random.Random(1)), "users": [{"name": f"user{n}"} for n in range(300)]}
    assert '{"name":"user250"}' in shown(json.dumps(beside), request="I am user250.")


# Logs.


def test_a_log_keeps_a_trace_a_rare_line_a_slow_request_and_its_end():
    rows = log(3000, random.Random(2))
    trace = ["Traceback (most recent call last):", '  File "pay.py", line 3, in charge', "    bank()", "Declined: no"]
    rows[800:800] = trace
    rows[1500], rows[2200] = "09:00 INFO switched to the replica", "09:00 INFO served /item/7 in 9000ms"
    text = run("docker logs shop", "\n".join([*rows, "stopped after 3000 jobs"]))
    assert "\n".join(trace) in text and rows[1500] in text and rows[2200] in text
    assert text.endswith("stopped after 3000 jobs") and text.count("cache has") < 10


def test_test_output_keeps_each_failure_and_not_the_tests_that_are_named_for_errors():
    rows = [f"\x1b[32m--- PASS: TestHandles_{n}Error (0.0{n % 9}s)\x1b[0m" for n in range(2000)]
    for n in (300, 900, 1400):
        rows[n] = f"--- FAIL: TestSum{n} (0.00s)\n    sum_test.go:{n}: got {n}, want {n + 1}"
    text = run("go test -v ./...", "\n".join([*rows, "FAIL\tshop\t1.2s"]))
    assert all(f"got {n}, want {n + 1}" in text for n in (300, 900, 1400))
    assert "[×1,997 like this]" in text and "\x1b" not in text and text.count("PASS") < 15


def test_pytests_heading_names_a_failure_that_is_far_below_it():
    rows = [f"tests/test_shop.py::test_case_{n} PASSED" for n in range(1500)]
    names = [f"test_{word}_total" for word in ("net", "gross", "daily", "late", "void", "split", "tax", "tip")]
    rng = random.Random(0)
    for name in names:
        source = [f"    {''.join(rng.choices('abcdefgh', k=9))} = total" for _ in range(120)]
        rows += [f"________ {name} ________", *source, "E   assert 3 == 4"]
    text = run("pytest -v", "\n".join([*rows, "8 failed, 1500 passed"]), limit=400)
    assert all(name in text for name in names)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("bash", {"command": "ctxfold recall 5b128bf6f5fe"}), ("mcp__ctxfold__recall", {"ref": "5b"})],
)
def test_a_recalled_original_is_clipped_and_not_reduced_again(tool, arguments):
    text = shown("\n".join(f"entry {n}" for n in range(3000)), tool, arguments)
    assert "\n".join(f"entry {n}" for n in range(100)) in text and "like this" not in text


def test_a_log_inside_a_harnesss_json_is_reduced_there():
    output = "\n".join(log(3000, random.Random(2)))
    result = json.loads(run("make", json.dumps({"output": output, "metadata": {"exit_code": 2}})))["result"]
    assert result["metadata"] == {"exit_code": 2} and "like this]" in result["output"]


# Pages.


def test_a_page_becomes_its_text():
    html = f"""HTTP/1.1 200 OK\n\n<!DOCTYPE html><title>Plans</title><script>{"track();" * 2000}</script>
    <nav><a href="/home">Home</a></nav><article><h1>Plans &amp; prices</h1>
    <p>Now <del>30</del> 20 for 10<sup>3</sup> calls. <a href="/terms">Terms</a><p hidden>Secret
    <ul><li>One<li>Two</ul><table><tr><th>Plan<th>Seats<tr><td>Team<td>5</table><pre>if a:\n  b()</pre></article>"""
    assert run("curl -i https://example.com", html).split("\n")[1:] == [
        *("HTTP/1.1 200 OK", "Title: Plans", "# Plans & prices", "Now ~~30~~ 20 for 10^3 calls. [Terms](/terms)"),
        *("- One", "- Two", "Plan | Seats", "Team | 5", "```", "if a:", "  b()", "```"),
    ]


def text_of_page(body):
    return run("curl https://example.com", f"<html><script>{'track();' * 2000}</script>{body}</html>").split("\n")[1:]


@pytest.mark.parametrize(
    ("rows", "written"),
    [
        ("<tr> <td>Refund</td> <td>&nbsp;</td> <td>50</td> </tr>", ["Refund | | 50"]),
        ("<tr><td> </td><td>7</td><td>50</td></tr>", ["| 7 | 50"]),
        ("<tr><td>Fee</td><!-- net --><td>7</td><td>50</td></tr>", ["Fee | 7 | 50"]),
        ("<tr><td colspan=2>Total<td>50", ["Total | | 50"]),
        ("<tr><td rowspan=2>Rent<td>1<td>2<tr><td>3<td>4<tr><td>Gas<td>5", ["Rent | 1 | 2", "| 3 | 4", "Gas | 5"]),
        ("<tr><td colspan=99999999999999999999>Closed<tr><td>&nbsp;<td>&nbsp;", ["Closed"]),
    ],
)
def test_a_cell_of_a_page_stays_under_its_own_heading(rows, written):
    table = f"<table><tr><th>Item<th>Debit<th>Credit{rows}</table>"
    assert text_of_page(table) == ["Item | Debit | Credit", *written]


def test_a_page_keeps_its_exponents_and_its_lines_of_code():
    body = "<p>10<sup>-3</sup> or 2<sup>1.5</sup> on the 1<sup>st</sup></p><pre>a: 1\n---\na: 2</pre><li></li>"
    assert text_of_page(body) == ["10^-3 or 2^1.5 on the 1st", "```", "a: 1", "---", "a: 2", "```"]


def test_a_long_page_keeps_its_headings_and_what_was_asked():
    text = shown(page(range(40)), request="How much is fee 33?")
    assert "is 231 euros" in text and all(f"## Part {n}\n" in text for n in range(40))


def test_prose_keeps_what_was_asked():
    filler = "The committee met again. Nothing was decided. " * 300
    assert "A ferry costs nine crowns." in shown(f"{filler}A ferry costs nine crowns. {filler}", request="Any ferry?")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Read", {"file_path": "site/index.html"}),
        ("bash", {"command": "make && cat site/index.html"}),
        ("mcp__repo__download", {"path": "site/index.html"}),
    ],
)
def test_a_source_file_is_never_converted(tool, arguments):
    assert "\n<html><head><title>Fees</title><style>" in shown(page(range(40)), tool, arguments)


def test_a_source_file_keeps_the_lines_that_the_request_mentions_and_not_its_errors():
    code = [f"def step_{n}(error): raise Error(error + {n})" for n in range(900)]
    code[450] = "def apply_discount(total): return total * 0.9"
    text = shown("\n".join(code), "Read", {"file_path": "billing.py"}, request="Is the discount right?")
    assert f"\n{code[450]}\n[… lines 452-" in text and text.count("left out") == 2


@pytest.mark.parametrize("word", ["queries", "based", "Falling", "String", "applyDiscount"])
def test_a_mentioned_line_stays_wherever_it_is(word):
    for at in range(0, 300, 7):
        code = [f"value_{n} = compute({n}, {n + 1})" for n in range(300)]
        code[at] = f"# {word} here"
        assert f"# {word} here" in shown("\n".join(code), "Read", {"file_path": "a.py"}, request=f"And {word}?")


def test_the_words_of_a_call_do_not_crowd_out_the_request():
    code = [f"import shop.billing.core.part_{n}" if n % 9 == 0 else f"x{n} = {n}" for n in range(2000)]
    code[1000] = "refund(order)"
    code[1100:1200:5] = ["refund(other)"] * 20
    for call in [("Read", {"file_path": "shop/billing/core.py"}), ("bash", {"command": "shop billing core"})]:
        assert "refund(order)" in shown("\n".join(code), *call, request="Where is the refund?", limit=300)


# Diffs and searches.

FILES = {"app/big.py": 200, **{f"lib/part_{n}.py": 2 for n in range(15)}}


def test_every_file_of_a_diff_has_a_hunk_before_any_has_two():
    text = run(
        "git diff", diff(FILES) + "diff --git a/a.png b/a.png\nBinary files a/a.png and b/a.png differ\n", limit=600
    )
    assert "app/big.py (200 hunks, +400 -200;" in text and "a.png (binary)" in text
    assert text.count("+limit_1 = 1\n") == 16 and "+limit_3 " not in text


def test_a_diff_says_all_that_happened_to_a_file():
    gone = "diff --git a/a.png b/a.png\ndeleted file mode 100644\nBinary files a/a.png and /dev/null differ\n"
    moved = "diff --git a/a.sh b/b.sh\nold mode 100644\nnew mode 100755\nrename from a.sh\nrename to b.sh\n"
    text = run("git diff", diff(FILES) + gone + moved, limit=600)
    assert "a.png (deleted, binary)" in text and "b.sh (mode changed, was a.sh)" in text


def test_matches_under_headings_are_counted_as_those_with_paths():
    listed = "\n\n".join(f"{path}\n" + grep({path: count}).replace(f"{path}:", "") for path, count in FILES.items())
    text = run("rg retry", listed)
    for one in (text, run("rg retry", grep(FILES))):
        assert "230 matching lines in 16 files" in one and "app/big.py (200; " in one
        assert re.search(r"lib/part_14.py \(2\)\n  1: *retry\(job_1\)", one)


def test_the_context_of_matches_stays_while_there_is_room():
    paths = [f"{'deep/' * 30}m{n}.py" for n in range(12)]
    text = run("grep -rnC1 go .", "\n--\n".join(f"{p}-1-if a.b: x\n{p}:2:    go()\n{p}-3-done" for p in paths))
    assert text.count(".py (1)\n  1-if a.b: x\n  2:    go()\n  3-done") == 12


def test_a_mentioned_line_stays_deep_in_a_hunk_in_context_and_among_many_files():
    added = [f"+value_{n} = {n}" for n in range(900)]
    added[700] = "+zeppelin = 1"
    text = run("git diff", "--- a/x\n+++ b/x\n@@ -0,0 +1,900 @@\n" + "\n".join(added), request="And zeppelin?")
    assert "A diff of 1 file" in text and "+zeppelin = 1" in text
    found = [f"m{n % 9}.py:{n}:go()\nm{n % 9}.py-{n + 1}-{'zeppelin' if n == 700 else 'done'}" for n in range(900)]
    assert "700:go()\n  701-zeppelin" in run("grep -rnA1 go .", "\n--\n".join(found), request="And zeppelin?")
    many = grep({f"src/unit_{n}.py": 9 for n in range(400)}) + "".join(f"\nz.py:{n}:zeppelin({n})" for n in range(5))
    assert run("grep -rn e .", many, request="And zeppelin?").count("zeppelin(") == 5


def test_files_that_cannot_all_be_named_are_counted():
    text = run("grep -rn retry .", grep({f"src/unit_{n}.py": 3 for n in range(2000)}))
    assert text.count(".py (3)") + int(re.search(r"([\d,]+) more files", text)[1].replace(",", "")) == 2000


# Snapshots.


def test_the_outline_of_a_snapshot_survives():
    text = shown(snapshot(55), "mcp__playwright__browser_click", request="Add hat 217.")
    assert all(part in text for part in ("example.com/shop", '"Your basket"', "[ref=p55]", '"Hat 217"'))


@pytest.mark.parametrize("indent", ["", "  "])
def test_a_lone_button_survives_among_hundreds_of_others(indent):
    items = "".join(f'{indent}- text: Hat {n}\n{indent}- button "Add hat {n}" [ref=e{n}]\n' for n in range(300))
    assert '"Check out" [ref=c]' in shown(f'{items}- button "Check out" [ref=c]\n{items}', "browser_snapshot")


# Bad input, and the user's own reducers.


@pytest.mark.parametrize(
    "output",
    [
        "a,b,c\n" + "1,2,3\n" * 500 + "4,5\n" + "6,7,8,9\n" * 500,
        "[" * 5000 + "]" * 5000,
        json.dumps(tickets(500, random.Random(1)), indent=1)[:-40],
        "<html><body>" + "<div>" * 50_000 + "lost",
        "<html><body>" + "<div>" * 1500 + "lost",
        "<html><script>" + "never closed " * 2000,
    ],
    ids=["ragged", "deep JSON", "cut JSON", "very deep HTML", "deep HTML", "no text"],
)
def test_bad_input_is_clipped_plainly(output):
    note, _, rest = shown(output).partition("\n")
    assert (
        note.endswith(("line).", "lines).")) and rest.startswith(output[:100]) and rest.endswith(output.rstrip()[-100:])
    )


def test_a_result_that_fits_is_never_touched():
    output = TABLES["json"](tickets(20, random.Random(1)))
    assert shown(output, reducers={"lookup": lambda text, limit: "changed"}) == output


def test_clip_head_keeps_the_head():
    output = delimited(tickets(2000, random.Random(1)))
    assert shown(output, clip="head").partition("\n")[2].startswith(output[:2000])


def test_a_users_reducer_is_found_by_the_tools_name_and_made_to_fit():
    text = shown("x" * 9000 + "y" * 9000, "mcp__db__dump", reducers={"dump": lambda text, limit: text[-limit:]})
    assert set(text.partition("\n")[2]) == {"y"} and 900 < words(text) <= 1000


@pytest.mark.parametrize(
    ("reducer", "problem"),
    [
        (lambda text, limit: {}[text], "raised KeyError"),
        (lambda text, limit: text, "characters for a limit of"),
        (lambda text, limit: [text], "returned list, not text"),
        (lambda text, limit: None, None),
    ],
)
@pytest.mark.parametrize("layers", [["guard"], ["fold"]])
def test_a_reducer_that_fails_gives_way_to_the_built_in_one(reducer, problem, layers):
    history = Script().user("Go.").call("dump", {}, delimited(tickets(2000, random.Random(1)))).messages
    view = Compactor(budget=4000, layers=layers, reducers={"dump": reducer}).prepare(history)
    assert view.messages == Compactor(budget=4000, layers=layers).prepare(history).messages
    report = str(view.report)
    assert "T0000" not in report and (problem in report if problem else "reducer" not in report)


def test_reducers_are_checked_and_are_part_of_the_policy():
    with pytest.raises(InvalidInput, match="reducers: expected a function"):
        Config(reducers={"dump": "short"})
    tables = [{}, {"a": lambda text, limit: "1"}, {"a": lambda text, limit: "1"}, {"a": lambda text, limit: "2"}]
    policies = [prepared("", reducers=table).report.policy for table in tables]
    assert policies[0] == prepared("").report.policy and policies[1] == policies[2] and len(set(policies)) == 3


def test_no_parser_is_loaded_until_it_is_needed():
    request = "ctxfold.Compactor(budget=999).prepare([{'role': 'user', 'content': 'Hi'}])"
    code = f"import sys, ctxfold; {request}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "ctxfold" in loaded
    assert not [name for name in loaded if re.search(r"selectolax|tables\.delimited|reducers\.records", name)]


# Properties.


def random_result(kind, rng):
    """A call, its result, and each count that the result may be said to have, after the pattern that finds it."""
    size = rng.randint(400, 1200)
    files = {f"pkg{n % 3}/file_{n}.py": rng.randint(5, 60) for n in range(rng.randint(20, 50))}
    if kind in TABLES:
        records = tickets(size, rng)
        teams = Counter(record["team"] for record in records)
        counts = {r"([\d,]+) rows": size} | {rf"{team} ×([\d,]*\d)": count for team, count in teams.items()}
        return "lookup", TABLES[kind](records), counts
    if kind == "log":
        rows = log(size, rng)
        counts = {rf"{word}.*×([\d,]+)": sum(word in row for row in rows) for word in ("served", "cache", "worker")}
        return "bash", "\n".join(rows), counts
    if kind == "diff":
        return "bash", diff(files), {rf"{path[5:]} \((\d+) hunks": count for path, count in files.items()}
    if kind == "search":
        return "grep", grep(files), {rf"{path[5:]} \((\d+)": count for path, count in files.items()}
    if kind == "page":
        return "fetch", page(rng.sample(range(10_000), size // 10)), {}
    return "browser_snapshot", snapshot(rng.randint(100, 999), size), {r"of ([\d,]+) lines": 2 * size + 7}


# What a reducer says of a result, as against what it quotes from it.
OWN_WORDS = re.compile(r"\[….*?…\]|×[\d,]+|\(\d.*?\)|[\d,]+ (?:distinct|of the rows|(?:other )?values)")


@pytest.mark.parametrize("kind", [*TABLES, "log", "diff", "search", "page", "snapshot"])
def test_a_reducer_fits_is_deterministic_invents_no_value_and_counts_exactly(kind):
    counted = 0
    for seed in range(8):
        rng = random.Random(seed)
        tool, output, counts = random_result(kind, rng)
        limit = rng.randint(200, min(2500, words(output) - 1))
        text = shown(output, tool, request=f"And {rng.choice(output.split())[:30]}?" * (seed % 2) + " Go.", limit=limit)
        assert words(text) <= limit and not text.partition("\n")[0].endswith("lines).")
        assert shown(output, tool, limit=limit) == shown(output, tool, limit=limit)
        quoted = OWN_WORDS.sub("", text.partition("\n")[2])
        assert set(re.findall(r"\w*\d\w*", quoted)) <= set(re.findall(r"\w+", output))
        if kind in TABLES:
            cells = re.findall(r"\w[\w ]*", output.replace(" |", "|"))
            for id, team, hours in re.findall(r"(?m)^(T\d+),(.*),(\d+)$", text):
                following = [cell for cell in cells[cells.index(id) :][:5] if cell not in ("team", "hours")]
                assert following[:3] == [id, team, hours]
        for pattern, count in counts.items():
            for found in re.findall(pattern, text):
                assert int(found.replace(",", "")) == count
                counted += 1
    assert counted >= 8 or kind == "page"


@pytest.mark.parametrize("kind", [*TABLES, "log", "diff", "search", "page", "snapshot"])
def test_damaged_results_fit_and_are_restored(kind):
    for seed in range(8):
        rng = random.Random(seed)
        tool, output, _ = random_result(kind, rng)
        for _ in range(seed):
            at = rng.randrange(len(output))
            damage = rng.choice(
                ['"', "\n", "\r", "\0", "\\ud800", "<", "|", "9" * 5000, "@@ -1 +1 @@\n", "语", "1e999"]
            )
            output = output[:at] + damage + output[at + rng.choice([0, 1, 300]) :]
        limit = rng.choice([200, 300, 900])
        assert words(shown(output, tool, request="Find (.* and 语?", limit=limit)) <= limit


# In a checkpoint and in recalled passages.


def checkpoint(script, **settings):
    view = Compactor(budget=60_000, tail=0, **settings).compact(script.say("Done.").user("Thanks.").messages)
    return text_of(view.messages).partition("[/ctxfold")[0]


def test_only_the_newest_snapshot_is_in_a_checkpoint_and_a_short_reply_replaces_none():
    script = Script().user("Shop.")
    for total in range(10, 30):
        script.call("look_around", {"step": total}, snapshot(total, 15))
    text = checkpoint(script.call("browser_click", {"ref": "a"}, "Clicked."), tool_kinds={"look_around": "snapshot"})
    assert re.findall(r"Total (\d+)", text) == ["29"] and "e28001" not in text and "browser_click ref=a" in text


def test_clearing_leaves_no_old_snapshot():
    script = Script().user("Shop.").call("take_snapshot", {}, snapshot(10, 15)).work(30, size=60)
    script.call("take_snapshot", {}, snapshot(11, 15))
    view = Compactor(budget=20_000).prepare(script.messages)
    assert not view.report.messages_folded and re.findall(r"Total (\d+)", text_of(view.messages)) == ["11"]


def test_an_entity_keeps_its_latest_record_whole():
    def order(id, state):
        return json.dumps(
            {"order_id": id, "state": state, **{f"line_{n}": f"{id} item {n}" for n in range(40)}}, indent=1
        )

    script = Script().user("Cancel B2.").work(10)
    script.call("get_order", {"id": "A1"}, order("A1", "awaiting pickup"))
    script.call("get_order", {"id": "B2"}, order("B2", "being packed"))
    script.call("cancel_order", {"id": "B2"}, order("B2", "called off"))
    for day in ("monday", "friday"):
        script.call("get_price", {"sku_id": "S7", "day": day}, json.dumps({"sku_id": "S7", "price": f"{day} rate"}))
    text = checkpoint(script)
    assert order("A1", "awaiting pickup") in text and order("B2", "called off") in text and "being packed" not in text
    assert "monday rate" in text and "friday rate" in text


def test_records_in_a_checkpoint_are_whole():
    script = Script().user("Look.")
    for n in range(60):
        record = {"ref": f"R{n}", **{f"field_{k}": f"value {n} {k}" for k in range(30)}, "end": f"E{n}"}
        script.call("get_record", {"n": n}, json.dumps(record, indent=1))
    text = checkpoint(script, target=3000)
    assert 0 < text.count('"ref": "R') == text.count('"end": "E') == text.count('"field_15"') < 60


@pytest.mark.parametrize("columns", [12, 200])
def test_a_query_keeps_its_filters_and_its_table_becomes_an_overview(columns):
    selected = ", ".join(f"sum(amount_{n}) AS s{n}" for n in range(columns))
    script = Script().user("Report.").work(10)
    script.call(
        "run_sql", {"sql": f"SELECT {selected}\nFROM t\nWHERE NOT is_trial"}, delimited(tickets(900, random.Random(1)))
    )
    script.call("run_sql", {"sql": f"UPDATE t SET {selected.replace(' AS ', ' = ')} WHERE id = 41"}, "1 row")
    text = checkpoint(script)
    assert text.count("SELECT") == text.count("WHERE NOT is_trial") > 0 and "WHERE id = 41" in text
    assert "900 rows" in text and "not a fair sample" in text


def test_a_checkpoint_uses_the_users_reducer():
    script = Script().user("Look.").call("dump", {}, lines(400))
    assert "just 400 rows" in checkpoint(script, reducers={"dump": lambda text, limit: "just 400 rows"})


@pytest.mark.parametrize(
    ("reducer", "problem"), [(lambda text, limit: {}[text], "raised KeyError"), (lambda text, limit: None, "")]
)
@pytest.mark.parametrize("output", [lines(400), delimited(tickets(900, random.Random(1)))], ids=["text", "table"])
def test_a_reducer_that_fails_in_a_checkpoint_is_reported_and_changes_nothing(reducer, problem, output):
    history = Script().user("Look.").call("dump", {}, output).say("Done.").user("Thanks.").messages
    view = Compactor(budget=60_000, tail=0, reducers={"dump": reducer}).compact(history)
    assert view.messages == Compactor(budget=60_000, tail=0).compact(history).messages
    [fold] = [layer for layer in view.report.layers if layer.edits]
    assert fold.name == "fold" and (f"the reducer for dump {problem}" in fold.reason) == bool(problem)


def test_a_page_is_recalled_as_text():
    html = page(range(30)).replace("Fee number 17", "The <b>zeppelin</b> surcharge")
    script = Script().user("Read it.").call("fetch", {}, html).say("Read.").user("Work.").work(60).say("Done.")
    compactor = Compactor(budget=6000)
    compactor.prepare(script.messages[:-1])
    view = compactor.prepare(script.user("What was the zeppelin surcharge?").messages)
    assert view.report.recalled and "The zeppelin surcharge is 119 euros" in text_of(view.messages[-2:])


@pytest.mark.parametrize("seed", range(20))
def test_chosen_lines_stay_within_their_size_and_groups_stay_whole(seed):
    chance = random.Random(seed)
    lines = [f"line {at}." + "x" * chance.choice([0, 30, 300]) for at in range(200)]
    groups = [range(at, at + 3) for at in chance.sample(range(0, 195, 5), 30)]
    size = chance.randrange(1000, 4000)
    chosen = ChosenLines(lines, size)

    chosen.take_groups(groups, 0.7)
    kept = [sum(lines[at] in str(chosen).split("\n") for at in group) for group in groups]
    assert set(kept) == {0, 3}

    chosen.take(chance.sample(range(200), 50), 0.2)
    chosen.take_unbroken(range(200))
    assert size / 2 < len(str(chosen)) <= size


@pytest.mark.parametrize("command", ["./export", "cat orders.csv"])
def test_a_count_of_rows_comes_with_any_doubt_about_it(command):
    rows = [f"{number},Graz,{number % 7}" for number in range(3000)]
    rows[1500] = "1500,Gr…4200 tokens truncated…az,3"
    assert "may have been cut" in run(command, "\n".join(["id,town,size", *rows]))
