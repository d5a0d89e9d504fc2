"""Records as Python prints them, which is what a framework sends for a tool that returns a list.

They are rewritten as JSON. `ast.literal_eval` would take a hundred times their memory, and refuses dates and decimals.
"""

import json
import re
from ast import literal_eval
from typing import Any

from ..._core.data import parse

_OPENING = re.compile(r"\s*(?:\[\(|\[?\{'|\[\[)")
_ESCAPE = r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})"""
_STRING = rf"""'(?:[^'\\\n]|{_ESCAPE})*+'|"(?:[^"\\\n]|{_ESCAPE})*+\""""
_TOKEN = re.compile(
    rf"(?P<string>{_STRING})|(?:Decimal|UUID|Timestamp)\('(?P<wrapped>[-+\w.: ]+)'\)"
    r"|datetime\.date(?:time)?\((?P<date>\d{1,6}(?:, \d{1,6}){2,6})\)"
    r"""|None|True|False|nan|,\)|[()]|(?P<unclosed>['"])"""
)
_AS_JSON = {"None": "null", "nan": "null", "True": "true", "False": "false", "(": "[", ")": "]", ",)": "]"}


def value_in(text: str) -> Any:
    """The list or the dict that a text is, or None."""
    if not _OPENING.match(text):
        return None
    try:
        return parse(_TOKEN.sub(_as_json, text))
    except (ValueError, SyntaxError):
        return None


def _as_json(token: re.Match[str]) -> str:
    if token["unclosed"]:
        raise ValueError("a string has no end")
    if string := token["string"]:
        return json.dumps(literal_eval(string) if "\\" in string else string[1:-1])
    if token["wrapped"]:
        return json.dumps(token["wrapped"])
    if token["date"]:
        parts = [int(part) for part in token["date"].split(",")]
        written = "{:04}-{:02}-{:02}".format(*parts)
        if len(parts) > 3:
            written += " {:02}:{:02}:{:02}".format(*parts[3:], 0, 0)
        if len(parts) > 6:
            written += f".{parts[6]:06}"
        return json.dumps(written)
    return _AS_JSON[token[0]]
