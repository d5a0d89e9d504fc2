"""Finding the cells of a table that stand under a name, in any text and without parsing the table."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_LONGEST_HEADER = 4000  # Characters.
_MOST_COLUMNS = 50  # Wanted ones.
_STRAY = 3  # Lines in a row that are no rows, after which a table has ended.
_NUMBERED = re.compile(r" +\d+\t| *\d+→|1\t(?=\w+[,;])")
_LINE_NUMBER = re.compile(r" *\d+[\t→]")
_HEADER = re.compile(r"""\ufeff?[\w ,;\t|│┃"'#./%$?-]++(?:\([\w %$]*+\)[ ,;\t|│"][\w ,;\t|│"'-]*+)*+\r?""")
_RULE = re.compile(r"[-─═=━+|:│┼├┤┌┐└┘┬┴╞╪╡┏┓┳┡┩╇ ]{3,}+\r?")
_BARS = "|│┃"
_CELLS = {
    sign: re.compile(rf'[{signs}](?: *+"((?:[^"]|"")*+)" *+(?![^{signs}])|([^{signs}]*+))')
    for signs in (_BARS, "\t", ";", ",")
    for sign in signs
}
_ALIGNED = re.compile(r"\S++(?: \S++)*+")
_WORD = re.compile(r"\S+")


class Cell(NamedTuple):
    """A value under one of the wanted names."""

    start: int
    end: int
    name: str
    is_sure: bool
    """Whether only a table is written like this. Lines of code and prose can have commas or gaps at the same places."""


def cells_under(text: str, at: int, is_wanted: Callable[[str], bool]) -> tuple[list[Cell], int]:
    """The cells under the wanted names, if the line at a place is a header, and where the lines that were read end."""
    start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at)
    if end < 0:
        return [], len(text)
    number = _NUMBERED.match(text, start, end)
    header = text[number.end() if number else start : end].rstrip("\r")
    if len(header) > _LONGEST_HEADER or not _HEADER.fullmatch(header):
        return [], end
    sign = next((sign for sign in _CELLS if sign in header.strip()), "")
    spans = _spans(header, sign)
    names = [header[left:right] for left, right in spans]
    wanted = [place for place, name in enumerate(names) if is_wanted(name)][:_MOST_COLUMNS]
    is_ruled = bool(_RULE.fullmatch(text, end + 1, max(end, text.find("\n", end + 1))))
    if not wanted or not (sign or is_ruled or len(names) > 1):
        return [], end
    is_tight = sign != "" and sign not in _BARS and f"{sign} " not in header and not header[0].isspace()
    # Under another row, this may be a row too, as in a list of a table's columns.
    before = text[text.rfind("\n", 0, max(0, start - 1)) + 1 : start]
    is_first = bool(_RULE.fullmatch(before.rstrip())) or len(_spans(before.rstrip("\r\n"), sign)) != len(names)
    is_sure = is_first and (is_tight or (is_ruled and len(names) > 1))
    cells: list[Cell] = []
    strays = 0
    for offset, line in _lines_after(text, end, is_numbered=bool(number)):
        if not line.strip() or strays >= _STRAY:
            break
        if _RULE.fullmatch(line) or line.startswith("[… "):
            continue
        row = _spans(line, sign) if sign else [_word_under(line, *span) for span in spans[: len(line)]]
        if len(row) <= wanted[0] or len(row) < min(2, len(names)):
            strays += 1
            continue
        others = (line[left:right] for at, (left, right) in enumerate(row) if at not in wanted)
        if not is_sure and _HEADER.fullmatch(line) and any(map(is_wanted, others)):
            break  # This line may be the real header.
        fits = is_sure and len(row) == len(names) and not strays
        cells += (Cell(offset + row[at][0], offset + row[at][1], names[at], fits) for at in wanted if at < len(row))
        end, strays = offset + len(line), 0
    return cells, end


def _lines_after(text: str, end: int, is_numbered: bool) -> Iterator[tuple[int, str]]:
    while end < len(text):
        start, end = end + 1, text.find("\n", end + 1)
        if end < 0:
            end = len(text)
        if is_numbered and (number := _LINE_NUMBER.match(text, start, end)):
            start = number.end()
        yield start, text[start:end].rstrip("\r")


def _spans(line: str, sign: str) -> list[tuple[int, int]]:
    """Where each cell's value is, without its quotes and padding."""
    if not sign:
        return [cell.span() for cell in _ALIGNED.finditer(line)]
    spans = []
    # A delimiter before the line gives an empty first cell its own match.
    for cell in _CELLS[sign].finditer(sign + line):
        group = 2 if cell[1] is None else 1
        start = cell.end(group) - len(cell[group].lstrip()) - 1
        spans.append((start, start + len(cell[group].strip())))
    return spans


def _word_under(line: str, start: int, end: int) -> tuple[int, int]:
    """The word that lines up with a name at its left or its right edge."""
    if line[start - 1 : start].strip() == "" and (word := _WORD.match(line, start)):
        return word.span()
    if line[end - 1 : end].strip() and not line[end : end + 1].strip():
        return line.rfind(" ", 0, end) + 1, end
    return start, start
