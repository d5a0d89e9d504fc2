"""Reading escapes: JSON's, which many programs write for all that is not ASCII, and a terminal's."""

import json
import re

# A whole run is read at once, so that the halves of a surrogate pair meet.
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
# A string ends with its line at the latest, so that a stray quote does not turn the rest inside out.
_STRING = re.compile(r'"(?:[^"\\\n]|\\.?)*+"?')
_STRAY = re.compile(r"\\[^\"\\/bfnrtu]")
_CHARACTERS = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})+")
_PUNCTUATION = re.compile(r"\\(?<!\\\\)u00(?!22)([23][0-9a-fA-F])")
_AFTER_ESCAPE = r"\[[0-9;?]*+[A-Za-z]"
TERMINAL_CODE = re.compile(rf"\x1b{_AFTER_ESCAPE}")
_COLOUR = re.compile(rf"(?:\x1b|\\u001[bB]){_AFTER_ESCAPE}")


def without_colours(text: str) -> str:
    """A text without a terminal's codes, also where JSON has escaped them."""
    return _COLOUR.sub("", text) if "\x1b" in text or "\\u001" in text else text


def with_plain_punctuation(text: str) -> str:
    """A text without the escapes that some encoders write for `=`, `&` and the like, and that JSON does not need."""
    return _PUNCTUATION.sub(lambda escape: chr(int(escape[1], 16)), text) if "\\u00" in text else text


def unescaped(text: str) -> str:
    r"""A text with its escapes read. It need not be valid JSON, and `\n` adds a line.

    `\u4e0a` is read anywhere. The short escapes are read only between double quotes, so that C:\new stays a path.
    """
    if "\\" not in text:
        return text
    pieces, end = [], 0
    for string in _STRING.finditer(text):
        pieces += [_characters(text[end : string.start()]), _string(string[0])]
        end = string.end()
    return "".join([*pieces, _characters(text[end:])])


def _string(text: str) -> str:
    if "\\" not in text:
        return text
    if _STRAY.search(text.replace("\\\\", "")):  # JSON has no such escape, so this is a path or a pattern.
        return _characters(text)
    return _ESCAPES.sub(_read, text)


def _characters(text: str) -> str:
    return _CHARACTERS.sub(lambda match: match[0] if match[0] == "\\\\" else _read(match), text)


def _read(escapes: re.Match[str]) -> str:
    return str(json.loads(f'"{escapes[0]}"'))
