import json
from datetime import date, datetime
from decimal import Decimal

import pytest

from ctxfold._text.tables import main_table, table_in
from ctxfold._text.tables.numbers import numbers_in

ROWS = [["A1", "Lyon", "5"], ["A2", "São Paulo", "70"], ["A3", "Oslo", "12"]]
RECORDS = [dict(zip(["id", "city", "total"], row, strict=True)) for row in ROWS]
CSV = "id,city,total\nA1,Lyon,5\nA2,São Paulo,70\nA3,Oslo,12\n"
SHAPES = {
    "json": json.dumps(RECORDS),
    "nested": json.dumps({"ok": True, "errors": [], "data": {"pages": [{"orders": RECORDS}]}}, indent=2),
    "json after a status line": "HTTP 200\n" + json.dumps(RECORDS, indent=1),
    "json lines": "\n".join(map(json.dumps, RECORDS)) + "\n",
    "lists": json.dumps({"columns": [{"name": name} for name in RECORDS[0]], "rows": ROWS}),
    "columns": json.dumps({name: [record[name] for record in RECORDS] for name in RECORDS[0]}),
    "json in a string": json.dumps({"content": [{"type": "text", "text": json.dumps(RECORDS, indent=8)}]}),
    "python": str(RECORDS),
    "csv": CSV,
    "read with line numbers": "".join(f"{n:6}\t{line}\n" for n, line in enumerate(CSV.splitlines(), 1)),
    "units": CSV.replace("total\n", "total\n,-,EUR\n"),
    "totals": CSV + "Total,,87\n",
    "totals in another language": CSV + "Yhteensä,,87\n",
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "titled": "Orders in May,,\n\n" + CSV + ",,\n\n3 rows\n",
    "old mac": CSV.replace("\n", "\r"),
    "padded": CSV.replace(",", " , "),
    "trailing commas": CSV.replace("\n", ",\n"),
    "grouped": "Order,,Amount\n" + CSV,
    "fenced": f"```json\n{json.dumps(RECORDS, indent=1)}\n```\n",
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "sqlite": CSV.replace(",", "|"),
    "markdown": "| id | city | total |\n|:-|--|--:|\n| A1 | Lyon | 5 |\n| A2 | São Paulo | 70 |\n| A3 | Oslo | 12 |",
    "psql": """\
 id |   city    | total
----+-----------+-------
 A1 | Lyon      |     5
 A2 | São Paulo |    70
 A3 | Oslo      |    12
(3 rows)
""",
    "mysql": """\
+----+-----------+-------+
| id | city      | total |
+----+-----------+-------+
| A1 | Lyon      |     5 |
| A2 | São Paulo |    70 |
| A3 | Oslo      |    12 |
+----+-----------+-------+
3 rows in set (0.00 sec)
""",
    "duckdb": """\
┌─────────┬───────────┬───────┐
│   id    │   city    │ total │
│ varchar │  varchar  │ int32 │
├─────────┼───────────┼───────┤
│ A1      │ Lyon      │     5 │
│ A2      │ São Paulo │    70 │
│ A3      │ Oslo      │    12 │
└─────────┴───────────┴───────┘
""",
    "aligned": "id  city       total\n--  ---------  -----\nA1  Lyon       5\nA2  São Paulo  70\nA3  Oslo       12\n",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_table(shape):
    table = table_in(SHAPES[shape])
    assert table.columns == ["id", "city", "total"]
    assert list(map(list, table.rows)) == ROWS


def test_nested_fields_are_columns_and_the_envelope_is_kept():
    table = table_in(json.dumps({"next": "p2", "users": {"u1": {"at": {"city": "Lyon"}}, "u2": {"at": {}, "age": 3}}}))
    assert table.columns == ["key", "at.city", "at", "age"]
    assert table.rows == [("u1", "Lyon", None, None), ("u2", None, {}, 3)]
    assert (table.path, table.around["next"]) == ("users", "p2")


def test_quoted_cells_and_repeated_names():
    table = table_in('id,ID,note\n1,2,"a, ""b""\nc"\n3,4,d\n')
    assert table.columns == ["id", "ID_2", "note"]
    assert table.rows == [("1", "2", 'a, "b"\nc'), ("3", "4", "d")]
    assert table_in('id\tnote\n1\t"a\tb\nc"\n2\td\n').rows == [("1", "a\tb\nc"), ("2", "d")]
    assert table_in('id\tnote\n1\t"a" b\n2\td\n').rows == [("1", '"a" b'), ("2", "d")]


@pytest.mark.parametrize(
    "text",
    [
        "",
        CSV + "A4,Rome,1\n" * 20 + "A5,Rome\nA6,Bern,2\n",
        SHAPES["json lines"] + '{"id": "A4",}',
        "[" * 1000 + "]" * 1000,
        json.dumps(RECORDS)[:-9],
        "".join(f"2024-05-01 10:00:{n:02},120 INFO started\n" for n in range(50)),
        "".join(f"{n:6}\tx = f({n})\n" for n in range(1, 50)),
        "import (\n" + "".join(f"\tpackage{n}\n" for n in range(30)),
        "".join(f"\tmodified:   src/file{n}.go\n" for n in range(30)),
        "?\texample.com/cmd\t[no test files]\n" + "".join(f"ok\texample.com/p{n}\t0.{n}s\n" for n in range(30)),
        "".join(f"src/app.ts({n},8): error TS2304: Cannot find name 'x{n}'.\n" for n in range(30)),
        "".join(f"{n}→\t// Step {n}\n" for n in range(40, 70)),
        SHAPES["duckdb"].replace("│ A2      │ São Paulo │    70 │", "│ ·       │   ·       │     · │"),
        "[{'a': '" + "x" * 100_000,
        "Title\n-----\nSome words.\nMore words.\n",
    ],
)
def test_what_is_no_table(text):
    assert table_in(text) is None


def test_numbers_are_told_from_codes():
    assert numbers_in(["1", "-2.5", "", None, 7]) == [1, -2.5, None, None, 7]
    assert numbers_in(["01234"]) is numbers_in([True]) is numbers_in(["1", "x"]) is numbers_in([[1]]) is None


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,200.50", "-3.25", "n/a"], [1200.5, -3.25, None]),
        (["1.200,50", "3,25"], [1200.5, 3.25]),
        (["1\u202f200,50 €", "7 €"], [1200.5, 7]),
        (["-$1,200", "$950"], [-1200, 950]),
        (["€1.200", "€950"], [1200, 950]),
        (["12.5%", "3%"], [12.5, 3]),
        (["1,200", "3,400"], None),
        (["$5", "€5"], None),
        (["1,200.50", "1.200,50"], None),
        (["555 123 456", "555 654 321"], None),
        (["192.168.100.200"], None),
    ],
)
def test_amounts_are_numbers_if_only_one_reading_fits(cells, numbers):
    assert numbers_in(cells) == numbers


@pytest.mark.parametrize(
    "header", ["नाम,शहर", ",total", "Speed (km/h),Happy?", "user.id,user.name", "Region,2023", "No.,Unit price ($)"]
)
def test_names_need_not_be_plain(header):
    assert len(table_in(f"{header}\na,1\nb,2\nc,3").rows) == 3


@pytest.mark.parametrize("last", ["A4,Rome,87", "Total,,88", "A4,,3"])
def test_a_row_that_is_only_like_units_or_totals_is_data(last):
    table = table_in(CSV.replace("total\n", "total\nA0,Graz,unknown\n") + last)
    assert len(table.rows) == 5 and len(table_in(CSV + last).rows) == 4


def test_rows_as_python_and_pandas_print_them():
    row = ("it's (None)", 'a "b"\n\x00é', None, True, Decimal("1.50"), date(2024, 5, 1), datetime(2024, 5, 1, 9, 30))
    assert table_in(str([row] * 2)).rows[1] == [*row[:4], "1.50", "2024-05-01", "2024-05-01 09:30:00"]
    assert table_in(str([(1,), (2,)])).rows == [[1], [2]]
    table = table_in(json.dumps({"city": {"0": "Lyon", "1": "Oslo", "2": "Graz"}, "n": {"0": 5, "1": 6, "2": 7}}))
    assert table.columns == ["key", "city", "n"] and table.rows[2] == ("2", "Graz", 7)


def test_a_record_with_a_short_list_in_it_is_not_called_a_table():
    text = json.dumps({"notes": "word " * 100, "legs": RECORDS})
    assert table_in(text).path == "legs" and main_table(text) is None
