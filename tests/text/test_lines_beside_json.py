"""Lines that stand beside a table's JSON."""

import json

import pytest

from ctxfold._text.tables import table_in
from ctxfold._text.tables.partial import beside_rows

ROWS = [{"id": number, "litres": number * number % 17} for number in range(40)]


@pytest.mark.parametrize("value", [ROWS, {"items": ROWS}])
def test_the_lines_are_read_alike_whatever_holds_the_records(value):
    assert beside_rows(table_in(json.dumps(value) + "\nExit code: 0")) == ""
    lines = "\na note on something else" * 11 + "\nShowing 40 of 900"
    assert '"Showing 40 of 900"' in beside_rows(table_in(json.dumps(value) + lines))


def test_a_little_json_does_not_hide_the_table_after_it():
    text = json.dumps(ROWS[:3]) + "\nbed,plants\n" + "".join(f"bed{n},{n * n}\n" for n in range(25))
    assert table_in(text).columns == ["bed", "plants"]
