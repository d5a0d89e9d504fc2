"""What a reduced text says is true of the original: its counts, its ranges, and what stands under which header."""

import json
import random
import re
import subprocess
import sys
from collections import Counter

import pytest
from support.histories import Script

from ctxfold import Compactor
from ctxfold._text.reducers import LongText, reduce

GAP = re.compile(r"\[… lines (\d+)-(\d+) left out …\]")
COUNT = re.compile(r" \[×([\d,]+) like this\]$")
TALLY = re.compile(r"\[Of ([\d,]+) lines in that form: (.*)\]")


def reduced(text, origin, limit, request=""):
    """The note, and the lines after it."""
    source = LongText(text, "[{}]".format, (request,), origin)
    note, *lines = reduce(source, limit, lambda text: len(text) // 4 + 1).text.split("\n")
    return note, lines


def number(written):
    return int(written.replace(",", ""))


def places(shown, original):
    """The place of each line that is shown. Every line must be where the stated ranges put it."""
    at, found = 0, []
    for line in shown:
        if TALLY.fullmatch(line) or not line.strip():
            continue
        gap = GAP.fullmatch(line)
        while not original[at].strip() and not (gap and int(gap[1]) == at + 1):
            at += 1
        if gap:
            assert int(gap[1]) == at + 1 <= int(gap[2]) <= len(original)
            at = int(gap[2])
        else:
            assert COUNT.sub("", line) == original[at]
            found.append(at)
            at += 1
    assert not "".join(original[at:]).strip()
    return found


LOGS = [
    "{time} INFO job={id} state={value} took={ms}ms",
    '10.1.{ms}.7 [{time}] "PUT /beds/{id}" {value} {id}',
    "{time}|ward|{id}|{value}|done in {ms}ms",
    "{time} sent /beds/{id}/{value} to the ward",
    "{time} a b c d e f g h i j k l m {id} {value}",
    "{time} 病房 {id} 结果:{value}",
]
VALUES = [("201", "503", "409"), ("bed_taken", "bed_freed", "bed_lost"), ("E_A1", "E_B2", "E_C3")]


@pytest.mark.parametrize("values", VALUES)
@pytest.mark.parametrize("form", LOGS)
def test_a_count_is_true_of_its_line_and_the_rare_value_is_shown(form, values):
    chance = random.Random(form + values[0])
    drawn = chance.choices(values[:2], [chance.random() + 0.2, 1], k=chance.randint(400, 900))
    drawn[chance.choice([0, 200])] = values[2]
    lines = [
        form.format(time=f"08:{n // 60:02}:{n % 60:02}", id=70_000 + n, value=value, ms=chance.randint(1, 99))
        for n, value in enumerate(drawn)
    ]
    note, shown = reduced("\n".join(lines) + "\n", "program", chance.randint(500, 1500))
    assert f"({len(lines)} lines)" in note and values[2] in {drawn[at] for at in places(shown, lines)}
    counts = {drawn[lines.index(COUNT.sub("", line))]: number(n[1]) for line in shown if (n := COUNT.search(line))}
    assert counts == {value: drawn.count(value) for value in values[:2]}


def test_lines_that_differ_in_several_ways_have_a_true_tally():
    chance = random.Random(0)
    rows = [(chance.choice(["eu_1", "us_2", "ap_3"]), chance.choice(["200", "200", "502"])) for _ in range(900)]
    _, shown = reduced("\n".join(f"call {9000 + n} {a} got {b}" for n, (a, b) in enumerate(rows)), "program", 600)
    [tally] = filter(None, map(TALLY.fullmatch, shown))
    stated = {value: number(count) for count, value in re.findall(r"(\d[\d,]*) with (\w+)", tally[2])}
    assert number(tally[1]) == 900 and stated == Counter(value for row in rows for value in row)
    counted = [(line.split(), number(count[1])) for line in shown if (count := COUNT.search(line))]
    assert len(counted) > 2 and all(rows.count((words[2], words[4])) == count for words, count in counted)


RECORDS = {
    "framed": ("______ case{n} ______", "E   AssertionError: {}"),
    "ruled": ("=" * 20 + "\nFAIL: case{n}\n" + "-" * 20, "ValueError: {}"),
    "indented": ("not ok - case{n}", "    Error: {}"),
    "fields": ("\nentry case{n}\nBy: someone\n", "    Error: {}"),
    "files": ("==> case{n}.log <==", "Error: {}"),
    "listing": ("\ncase{n}:", "Error {}"),
}


@pytest.mark.parametrize("origin", ["program", "source"])
@pytest.mark.parametrize("kind", RECORDS)
def test_a_line_is_shown_only_under_its_own_header(kind, origin):
    header, body = RECORDS[kind]
    for seed in range(4):
        chance, lines = random.Random(seed), []
        for n in range(40):
            lines += header.format(n=n).split("\n")
            lines += (
                body.format(f"of{n} {''.join(chance.choices('abcdef', k=8))}") for _ in range(chance.randint(2, 30))
            )
        _, shown = reduced("\n".join(lines), origin, chance.randint(300, 1500), request=f"And {lines[300]}?")
        current, checked = None, 0
        for at in places(shown, lines):
            if opened := re.search(r"case(\d+)", lines[at]):
                current = opened[1]
            elif owner := re.search(r"of(\d+) ", lines[at]):
                assert owner[1] == current
                checked += 1
        assert checked > 3


def test_pytests_own_failures_stay_under_their_tests(tmp_path):
    test = "import pytest\n@pytest.mark.parametrize('n', range(90))\ndef test_bed(n):\n"
    test += "    assert n % 3, f'bed {n} ' + 'z' * n\n"
    (tmp_path / "test_beds.py").write_text(test)
    command = [sys.executable, "-m", "pytest", "-v"]
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True).stdout
    _, shown = reduced(output, "program", 1600)
    text = "\n".join(shown)
    under = re.findall(r"(?s)_ test_bed\[(\d+)\] _(?:(?!_ test_bed).)*?E  +AssertionError: bed (\d+)", text)
    assert len(under) == len(re.findall(r"E  +AssertionError", text)) > 2 and all(a == b for a, b in under)
    assert re.search(r"PASSED.*×60 like", text)


@pytest.fixture(scope="module")
def git(tmp_path_factory):
    """Runs git in a repository whose commit N adds lines that say `byN` to the same files. Some change nothing."""
    folder, stream = tmp_path_factory.mktemp("commits"), ""
    for n in range(30):
        message = f"Subject{n} here\n\nWhy it was done.\n"
        stream += f"commit refs/heads/main\ncommitter A <a@example.com> {n} +0000\ndata {len(message)}\n{message}"
        for path in ("a.txt", "b.txt") * bool(n % 7):
            text = "".join(f"by{k} line {line}\n" for k in range(n + 1) if k % 7 for line in range(k))
            stream += f"M 644 inline {path}\ndata {len(text)}\n{text}"

    def run(*arguments, given=None):
        done = subprocess.run(["git", *arguments], cwd=folder, input=given, capture_output=True, text=True, check=True)
        return done.stdout

    run("init")
    run("fast-import", given=stream)
    return run


@pytest.mark.parametrize("origin", ["lookup", "data"])
@pytest.mark.parametrize("options", ["-p", "-p --oneline", "-p --stat", "-p --format=fuller", "-p --format=email"])
def test_hunks_and_counts_stay_under_their_own_commit(git, options, origin):
    output = git("log", "main", *options.split())
    ids = {id[:7]: 29 - n for n, id in enumerate(git("rev-list", "main").split())}
    for limit in (700, 2500):
        _, shown = reduced(output, origin, limit, request="What about by13?")
        current, seen = None, set()
        for line in shown:
            if opened := re.match(r"(?:commit |From )?([0-9a-f]{7})", line):
                current = ids[opened[1]]
            if owned := re.search(r"Subject(\d+)|^\+by(\d+)|\.txt \(.*\+(\d+) -0", line):
                assert int(owned[owned.lastindex]) == current
                seen.add(current)
        assert len(seen) > 1 and (13 in seen or origin == "data")


def test_a_diff_with_a_damaged_hunk_gets_no_counts():
    hunks = [f"--- a/{n}\n+++ b/{n}\n@@ -0,0 +1,20 @@\n" + "+new\n" * 20 for n in range(90)]
    hunks[40] = hunks[40].replace("+new\n" * 9, "(cut)\n", 1)
    original = "".join(hunks)
    assert places(reduced(original, "lookup", 400)[1], original.splitlines())


@pytest.mark.parametrize("has_headings", [False, True])
def test_matches_stay_under_their_own_file_whatever_its_name(has_headings):
    counts = {"COPYING": 7, "src/data.py": 40, "my notes": 5, "a.py": 60, "src/a.py": 90}
    if has_headings:
        counts = {"b.py": 3, **counts}
        blocks = (path + "".join(f"\n{n + 1}:in {path}" for n in range(count)) for path, count in counts.items())
    else:
        blocks = ("\n".join(f"{path}:{n + 1}:in {path}" for n in range(count)) for path, count in counts.items())
    note, shown = reduced(("\n\n" if has_headings else "\n").join(blocks), "lookup", 300)
    assert f"{sum(counts.values())} matching lines in {len(counts)} files" in note
    for line in shown:
        if heading := re.fullmatch(r"(\S.*) \((\d+).*\)", line):
            path = heading[1]
            assert int(heading[2]) == counts[path]
        else:
            assert line.endswith(f":in {path}")


def test_counts_of_matches_are_not_taken_for_matches():
    assert "matching" not in reduced("\n".join(f"src/m{n}.py:{n % 3}" for n in range(900)), "lookup", 300)[0]


BEDS = [{"id": f"bed_{n}", "fee": 1.5, "ward": "north" if n != 300 else "annex"} for n in range(600)]
FILES = {
    "list.json": (json.dumps(BEDS, indent=4), '"id": "bed_411",\n        "fee": 1.5,\n        "ward": "north"\n    }'),
    "map.json": (json.dumps({bed["id"]: bed for bed in BEDS}, indent=1), '"bed_411": {\n  "id": "bed_411",'),
    "small.json": (json.dumps(BEDS, separators=(",", ":")), '{"id":"bed_411","fee":1.5,"ward":"north"}'),
    "beds.geojson": (json.dumps({"beds": BEDS}, indent=1), '   "id": "bed_411",\n   "fee": 1.5,'),
    "beds.jsonl": ("\n".join(map(json.dumps, BEDS)), json.dumps(BEDS[411])),
    "beds.tsv": ("id\tfee\tward\n" + "".join(f"{b['id']}\t1.50\t{b['ward']}\n" for b in BEDS), "bed_411\t1.50\tnorth"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_shown_as_it_is_written_with_the_named_entry(name):
    text, entry = FILES[name]
    history = Script().user("Change bed_411.").call("Read", {"file_path": name}, text).messages
    shown = Compactor(budget=2500).prepare(history).messages[-1]["content"]
    quoted = shown.partition("as it is written:\n")[2] or shown.partition("\n")[2]
    assert entry in quoted and len(quoted) < len(text) // 2
    assert all(piece in text for piece in re.split(r"\n?\[… [^\n]* left out …\]\n", quoted))
    if "Columns" in shown:
        assert "600 rows" in shown and "annex" in quoted


def test_a_large_object_keeps_the_key_that_was_asked_about():
    text = json.dumps({f"key_{n}": n for n in range(3000)})
    assert '"key_1500": 1500' in reduced(text, "other", 300, request="And key_1500?")[0]


@pytest.mark.parametrize("limit", [300, 900])
def test_an_element_of_a_snapshot_comes_with_all_its_parents(limit):
    original = ["- main"]
    for ward in range(60):
        original += [f'  - region "Ward {ward}"', *(f"{'  ' * depth}- generic" for depth in range(2, 12))]
        original.append("  " * 12 + ('- button "Discharge"' if ward % 25 == 24 else "- text: occupied"))
    shown = places(reduced("\n".join(original), "snapshot", limit)[1], original)
    assert original.index("  " * 12 + '- button "Discharge"') in shown
    assert all(at - 1 in shown for at in shown if original[at].startswith("    "))
