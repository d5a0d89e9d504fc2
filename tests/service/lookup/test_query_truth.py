"""No figure from a query is wrong in silence."""

import json
import random
from decimal import Decimal

import pytest

from ctxfold import InvalidInput
from ctxfold._service.lookup.query import query
from ctxfold._text.tables import table_in

FIGURES = "select count(*), sum(v), sum(v > 500), max(v) from result"
MARKS = [("", "."), (",", "."), (".", ","), (" ", ","), ("\u202f", ","), ("’", "."), ("", ",")]
UNITS = ["{}", "{}", "${}", "{} €", "{} zł", "CHF {}", "R$ {}", "{}ms", "{}%", "{}円"]
SIGNS = ["-{}", "−{}", "({})", "{}-"]


def ask(text, sql=FIGURES):
    """The first row of the answer, and its remarks."""
    _, row, *rest = query(text, sql, None, len).split("\n")
    return row, "\n".join(line for line in rest if line.startswith("["))


def word(rng):
    return "".join(rng.choices("aeiklmnorst", k=7)).title()


def written(rng, rows):
    """The rows as some tool prints them."""
    lines = [["name", "v"], *rows]
    return rng.choice(
        [
            "\n".join(";".join(line) for line in lines),
            "\n".join("\t".join(line) for line in lines),
            "\r\n".join(",".join(f'"{cell}"' for cell in line) for line in lines),
            "\n".join(f"| {name} | {v} |" for name, v in [lines[0], ["---", "--:"], *rows]),
            json.dumps([dict(zip(lines[0], row, strict=True)) for row in rows]),
        ]
    )


def generated(seed):
    """A table, its true figures, and whether all its records are there."""
    rng = random.Random(seed)
    (group, point), unit, sign = rng.choice(MARKS), rng.choice(UNITS), rng.choice(SIGNS)
    decimals, lowest = rng.choice([0, 2]), rng.choice([1, 1, -3000])
    values = [Decimal(rng.randint(lowest * 10**decimals, 9000 * 10**decimals)) / 10**decimals for _ in range(120)]

    def cell(value):
        digits = f"{abs(value):,.{decimals}f}".translate({ord(","): group, ord("."): point})
        return unit.format(digits) if value >= 0 else sign.format(unit.format(digits))

    has_ids = rng.random() < 0.5
    rows = [[f"N{n}" if has_ids else word(rng), cell(value)] for n, value in enumerate(values)]
    change = rng.choice(["none", "total", "mean", "subtotals", "header", "gaps", "end", "middle", "pages"])
    place = rng.choice([0, 57, 120])
    count = len(values)
    if change in ("total", "mean"):
        rows.insert(place, [rng.choice(["", word(rng)]), cell(sum(values) / (count if change == "mean" else 1))])
    elif change == "subtotals":
        for end in range(120, 0, -20):
            rows.insert(end, [word(rng), cell(sum(values[end - 20 : end]))])
    elif change == "header":
        rows.insert(place, ["name", "v"])
    elif change == "gaps":
        for row in rows[::3]:
            row[1] = rng.choice(["-", "?", word(rng)])
        del values[::3]
    elif change == "middle":
        rows[50:90] = [[rows[50][0], rng.choice(["1…40 rækker udeladt…7", "2[coupé]3", "..."])]]
    text = written(rng, rows[:70] if change == "end" else rows)
    if change == "end":
        text += rng.choice(["\n\n(weitere folgen)", "\n-- 70 / 120 --", "\n[以下省略]"])
    elif change == "pages":
        records = [{"name": name, "v": v} for name, v in rows]
        text = json.dumps([{"at": at, "rows": records[at : at + 50]} for at in range(0, 120, 50)])
    return (
        text,
        [count, sum(values), sum(value > 500 for value in values), max(values)],
        change not in ("end", "middle"),
    )


def test_every_answer_is_true_or_refused_or_has_a_remark():
    whole = true = 0
    for seed in range(60):
        text, figures, is_whole = generated(seed)
        whole += is_whole
        try:
            row, remarks = ask(text)
        except InvalidInput:
            continue
        is_true = row == ",".join(f"{Decimal(figure).normalize():f}" for figure in figures)
        true += is_true
        # To say how a cell was read does not warn of anything.
        warning = "only a part" if not is_whole else "perhaps|not to be trusted|may instead"
        assert is_true or any(words in remarks for words in warning.split("|")), (seed, row, remarks)
    assert true > 0.85 * whole


def test_records_are_not_taken_for_totals_by_chance():
    for seed in range(150):
        rng = random.Random(seed)
        rows = [
            f"{n},{word(rng)},{rng.choice('aaabbc')},{rng.randint(1, 5)},{rng.randint(-50, 900)},{n % 3 + 1},"
            + rng.choice(["", *["x"] * 20])
            for n in range(rng.choice([7, 31, 101]))
        ]
        assert not table_in("\n".join(["id,name,kind,stars,cents,turn,note", *rows])).margins, seed


AMOUNTS = [n * n * 37 % 991 + 5 for n in range(40)]
ROWS = [f"P{n},{amount}" for n, amount in enumerate(AMOUNTS)]
RECORDS = [{"id": n, "v": amount} for n, amount in enumerate(AMOUNTS)]
TOTAL = sum(AMOUNTS)


def csv(*rows):
    return "\n".join(["id,v", *rows])


@pytest.mark.parametrize(
    "text",
    [
        csv(f"Razem,{TOTAL}", *ROWS, f"Razem,{TOTAL}"),
        csv(*ROWS, f"**Summa**,**{TOTAL}**"),
        csv(*ROWS, f"FY24,{TOTAL}"),
        csv(*ROWS, f"合计,{TOTAL}", f"平均,{TOTAL / 40:.2f}"),
        "┌───┐\n│ id ┆ v │\n│ --- ┆ --- │\n│ str ┆ i64 │\n╞═══╡\n"
        + "".join(f"│ {row.replace(',', ' ┆ ')} │\n" for row in ROWS),
        csv(*ROWS[:2], "ID,V", *ROWS[2:]),
        json.dumps({"values": [["id", "v"], *(row.split(",") for row in ROWS)]}),
        "\n".join(json.dumps({"data": {"list": RECORDS[at : at + 15]}}) for at in (0, 15, 30)),
    ],
)
def test_only_the_records_are_counted_and_all_of_them(text):
    assert ask(text, "select count(*), sum(v) from result")[0] == f"40,{TOTAL}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (csv(*ROWS, f"P40,{TOTAL}"), "perhaps a total"),
        (csv(*ROWS, f"Alle,{3 * TOTAL}"), "perhaps a total"),
        (csv(*ROWS, "", "sku,stock", *ROWS), 'Another table may start at "sku | stock"'),
        (csv(*ROWS, "(fortsetzung folgt),"), "only one cell"),
        ("Abridged\n" + csv(*ROWS), '"Abridged"'),
        (json.dumps({"data": RECORDS, "fertig": False}), "fertig=false"),
        (json.dumps([*RECORDS, {"omitted": 7}]), "may have only a part"),
        (json.dumps([RECORDS[:25], RECORDS[20:]]), "5 came on an earlier page"),
        (json.dumps([{"list": RECORDS[:5]}, {"list": RECORDS[5:30]}, {"list": RECORDS[30:]}]), "hold 40 records"),
    ],
)
def test_a_count_that_is_in_doubt_says_why(text, said):
    assert said in ask(text, "select count(*) from result")[1]


def test_a_total_is_found_among_values_that_are_all_the_same():
    assert ask(csv(*(f"P{n},10" for n in range(30)), "Somme,300"), "select sum(v) from result")[0] == "300"


def test_what_says_that_the_table_is_whole_needs_no_remark():
    psql = "id | v\n---+---\n" + "".join(row.replace(",", " | ") + "\n" for row in ROWS) + "(40 rows)"
    for text in (psql, json.dumps({"data": RECORDS, "total": 40, "next": None, "has_more": False})):
        assert ask(text, "select sum(v) from result") == (str(TOTAL), "")


MIXED = """\
code;version;price;stamp;paid;size;day;ok
007;3.10;0.10;1700000000.000010;1.200,50 €;2 GB;01/02/2024;True
12;3.1;0.20;1700000000.000021;7,00 €;900 MB;15/01/2024;NULL
13;3.9;-0.30;1700000000.000032;20,00 €;5 kB;03/03/2023;False
"""


def test_values_come_back_as_they_were_written():
    assert ask(MIXED, "select * from result") == (
        '007,3.10,0.10,1700000000.000010,"1.200,50 €",2 GB,01/02/2024,True',
        "",
    )
    assert ask(MIXED, "select count(*), sum(price) from result where version != '3.1' or code = '12'") == ("3,0", "")
    assert ask(MIXED, "select count(*) from result where version = '3.10'") == ("1", "")
    own_cast = "select sum(cast(replace(replace(paid, '.', ''), ',', '.') as real)) from result"
    assert ask(MIXED, own_cast)[0] == ask(MIXED, "select sum(paid) from result")[0] == "1227.5"


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("select sum(r.size) from result r", "(3 cells), so a sum"),
        ("select sum(x) from (select size as x from result)", "so a sum"),
        ("select * from result order by 6", "letter by letter"),
        ("with t(a) as (select size from result) select max(a) from t", "letter by letter"),
        ("select max(day) from result", "letter by letter"),
        ("select strftime('%Y', day) from result", "no ISO dates"),
        ("select count(*) from result where version > 3.5", '"3.10" was read as 3.1'),
        ("select count(ok) from result", "not NULL (1 cell)"),
        ("select count(*) from result where ok = 'true'", 'the case of "True"'),
        ("select count(*) from result where price < '1,000'", 'the text "1,000"'),
        ("select count(*) from result where paid = '7.0'", 'as written, such as "7,00 €"'),
        ("select count(*) / 2 from result", "drops the remainder"),
    ],
)
def test_a_use_that_does_not_suit_the_column_has_a_remark(sql, said):
    assert said in ask(MIXED, sql)[1]


@pytest.mark.parametrize("value", ['sum("prize")', "sum('price')", 'count(*) filter (where "prize" > 0)'])
def test_an_unknown_column_is_an_error_that_lists_the_real_ones(value):
    with pytest.raises(InvalidInput, match="the columns code, version, price"):
        ask(MIXED, f"select {value} from result")


@pytest.mark.parametrize(
    "rows",
    [
        [*(f"{'ab'[n % 2]},{n % 9}:{n + 10}" for n in range(40)), "Yhteensä,175:40"],
        ["Alle,2900 kr", *(f"{'ab'[n % 2]},{n + 50} {['kr', 'zł'][n % 2]}" for n in range(40))],
        [*(f"P{n},{'ab'[n % 2]}" for n in range(40)), "Antal,40"],
        [*(f"{'ab'[n % 2]},R{n}" for n in range(2500)), f"Totaal,R{sum(range(2500))}"],
    ],
)
def test_a_total_of_what_is_no_number_is_not_counted_in_silence(rows):
    assert "perhaps a total" in ask(csv(*rows), "select count(*) from result")[1]


@pytest.mark.parametrize(
    "sql",
    [
        "select sum(substr(paid, 1, 8)) from result",
        "select sum(x) from (select replace(trim(paid), ' €', '') as x from result)",
        "select count(*) from result where replace(paid, ' €', '') + 0 > 500",
        "select count(*) from result where 500 < rtrim(paid, ' €')",
        "select sum(upper(replace(paid, ' €', ''))) from result",
        "select max(replace(paid, ' €', '')) from result",
    ],
)
def test_a_text_that_the_statement_changes_is_not_calculated_with_in_silence(sql):
    assert 'In "paid"' in ask(MIXED, sql)[1]


def test_a_part_of_a_date_needs_no_remark():
    text = csv(*(f"2025-0{n % 3 + 1}-15,{amount}" for n, amount in enumerate(AMOUNTS)))
    sql = "select substr(id, 1, 7) m, sum(v) from result where cast(substr(id, 1, 4) as int) > 0 group by m order by m"
    assert ask(text, sql) == (f"2025-01,{sum(AMOUNTS[::3])}", "")


@pytest.mark.parametrize("test", ["lower(id) = 'århus'", "upper(id) = 'ÅRHUS'", "id like 'år%'"])
def test_case_is_ignored_in_every_alphabet(test):
    assert ask(csv("Århus,5", "Odense,70", "ÅRHUS,11"), f"select sum(v) from result where {test}")[0] == "16"
