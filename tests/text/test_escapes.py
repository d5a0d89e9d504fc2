import json

import pytest

from ctxfold._text.escapes import unescaped


@pytest.mark.parametrize("text", ["東京 🚲", 'a\nb\t"c"', "C:\\new\\u0041", "\ud83d alone"])
def test_what_json_escapes_is_read_back(text):
    assert unescaped(json.dumps({"note": text})) == f'{{"note": "{text}"}}'


@pytest.mark.parametrize("text", [r"C:\new\table", r'open "C:\Users\new"', r"\u12", '"ends in \\', r"\\u0041"])
def test_other_backslashes_stay(text):
    assert unescaped(text) == text


def test_a_character_is_read_outside_a_string_too():
    assert unescaped(r"city=\u6771\u4eac") == "city=東京"
