"""Finding the cells of a table that stand under a name or beside it, in any text and without parsing the table."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

_LONGEST_HEADER = 4000  # Characters.
_LONGEST_NAME = 30  # Characters, with the word before it, as in `private key`.
_LONGEST_LEAD = 120  # Characters of a line before a name.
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
_NAME = re.compile(r"\w{1,40}+")
# What a table's text is wrapped in when it is a string in JSON, or in a value that Python printed.
_WRAPPING = re.compile(r"""\\["\\nrt]|"|'(?<=: ')(?=\w)""")
_BEFORE_ESCAPE = re.compile(rf"[^\n\\]{{0,{_LONGEST_HEADER}}}+\\")
_UNWRAPPED = {r"\"": '"', r"\\": "\\", r"\n": "\n", r"\r": "\r", r"\t": "\t"}
# Names in brackets, and what leads from them to rows in brackets: SQL's keyword, a comma, or the next field.
_LISTED_NAMES = re.compile(
    r"""[\[(]((?:[\w\s,"'`.-]|\[\w++\])++)[\])]\s*+"""
    r"""(?:((?i:values))|(?:,\s*+(?:["']\w++["']:\s*+)?(?:\[(?=\s*+[\[(]))?))\s*+(?=[\[(])"""
)
# A dump names its columns once, when it makes the table or before rows that have tabs.
_IN_DUMP = re.compile(
    r"CREATE TABLE (?:IF NOT EXISTS )?(?P<made>[\w.`\"]++) ?\((?P<columns>(?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+)"
    r"|INSERT INTO (?P<filled>[\w.`\"]++) VALUES\s*+(?=\()"
    r"|COPY \S{1,200}+ \((?P<copied>[^()]++)\) FROM stdin;\r?\n(?P<rows>(?:[^\t\n]*+\t.*+\n?)*+)"
)
_DEFINITION = re.compile(r"(?:^|,)\s*+[`\"]?(\w++)(?:[^,(]|\([^()]*+\))*+")
_IN_ROW = re.compile(r"""'((?:[^'\\]|\\.|'')*+)'?|"((?:[^"\\]|\\.)*+)"?|(?<![\w$:.])(\d++)(?=\s*+[,\])])|[\[\](){},]""")
_OWN_LIST = re.compile(r"""(\w++)["']: ?\[((?:\s*+(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\w++),?)*+)""")
_NEXT_ROW = re.compile(r"\s*+,\s*+(?=[\[(])")
# A tag of an HTML table, and the first text after it.
_TABLE_TAG = re.compile(r"(?i)<(table|t[rhd])\b[^<>]*+>(?:\s|<(?!/?(?:table|t[rhd])\b)[^<>]*+>)*+([^<]*+)")


class _Pairing(NamedTuple):
    """A way to write one value beside its name."""

    before: re.Pattern[str]
    """How the line ends, as far as the end of the name."""
    after: re.Pattern[str]
    """What follows the name, with the value as its only group."""
    is_sure: bool

    @classmethod
    def of(cls, before: str, after: str, is_sure: bool = False) -> "_Pairing":
        return cls(re.compile(f"(?:{before})$"), re.compile(after), is_sure)


_VALUE = r"""(?!&#?\w++;)((?:(?!\\[rnt]|\]\]>)[^\s<"`]){1,200}+)"""
_CONTENT = rf"(?:<!\[CDATA\[)?{_VALUE}(?:\]\]>)?"
# Markup and line numbers, within one row of a table.
_GAP = r"(?:\n *+\d++[\t→]|[\s*`>]|[|│┃](?! *+\r?\n)|&nbsp;|<(?!\\?/?tr\b|th\b)[^<>]{1,200}>){1,99}+"
_INDENT = r"\s*+(?:\d++[\t→])?\s*+"  # With any line number.
_QUOTED = r"""["']([^\s"'<]{1,200}+)["']"""
_OTHER_FIELD = rf"""(?:,?{_INDENT}["']?\w++["']?(?:: ?|=)(?:"[^"\n]{{0,200}}+"|'[^'\n]{{0,200}}+'|true|false))"""
_ARGUMENT = r"""["']?([^\s"'<(\\]{1,200}+)["']?"""
_LINE_END = r'(?=\r?\n|\Z|"[,}])'  # A string in JSON ends its last line.
_CLOSING = r"<\\?/"
_PAIRINGS = (
    # An element that is named for its text.
    _Pairing.of(r"<[\w.:-]++", rf">{_VALUE}{_CLOSING}", is_sure=True),
    _Pairing.of(r"<[\w.:-]++", rf"(?: [^<>]{{0,200}}+)?(?<!/)>{_INDENT}{_CONTENT}{_INDENT}{_CLOSING}"),
    # A label with a colon, and markup on either side of the value.
    _Pairing.of("", rf"(?=[\s:`]*+(?:[<|>]|\*\*))(?:{_GAP})?:{_GAP}{_VALUE}"),
    _Pairing.of("", rf" ?: ?{_VALUE} ?(?:{_CLOSING}|<br)"),
    _Pairing.of("", rf": [|>][-+]?\r?\n{_INDENT}{_VALUE}{_LINE_END}"),  # YAML's block of text.
    # A label that fills its element or its cell. Two words after a row's first cell are likelier a subject.
    _Pairing.of(
        r'(?:(?:>|\*\*|(?:^|")[^a-zA-Z"|│┃]*+[|│┃])[ *`]{0,120}+(?:\w++ )?|(?:^|[|│┃→\t])[ *`]*+)[\w.-]++',
        rf"(?=[ `]*+(?:[<|│┃]|\*\*)){_GAP}{_VALUE}(?=[ \t]*+(?:[<|│┃\"`\r\n]|\Z))",
    ),
    # A record that has the name in one field and the value in another, in JSON, YAML or attributes.
    _Pairing.of("", rf"""["'](?:: ?\{{)?{_OTHER_FIELD}{{0,3}}?,?{_INDENT}["']?\w*[vV]alue["']?(?:: ?|=){_QUOTED}"""),
    _Pairing.of("", rf"""["']?\r?\n{_INDENT}value: {_ARGUMENT}{_LINE_END}"""),
    _Pairing.of(r"""(?:name|key)=["'][\w.:-]++""", rf"""["'][^<>]{{0,200}}+(?<!/)>{_VALUE}{_CLOSING}"""),
    # A default or a definition, as in `${NAME:-value}` and `define("NAME", "value")`.
    _Pairing.of(r"\$\{[\w.-]++", r":-?+([^\s{}?+]{1,200}+)\}"),
    _Pairing.of(r"""\w\( ?["'][\w.-]++""", rf"""["'], ?{_QUOTED} ?\)"""),
    # A directive or a command that ends in the value. A name such as `reset_password` may be an order, so after
    # that the value must be quoted or long.
    _Pairing.of(r"(?:^|[\t→]) *+[a-z]++|\b(?<!\$)[A-Z]++_[A-Z_]++", rf"[ \t]++{_ARGUMENT}{_LINE_END}"),
    _Pairing.of(r"(?:^|[\t→]) *+\w++", rf" ++{_QUOTED}{_LINE_END}"),
    _Pairing.of(r"_[A-Za-z]++", rf" ([A-Za-z\d+/=]{{20,200}}+){_LINE_END}"),
)


class Cell(NamedTuple):
    """A value under one of the wanted names."""

    start: int
    end: int
    name: str
    is_sure: bool
    """Whether only a table is written like this. Lines of code and prose can have commas or gaps at the same places."""


def cells_under(text: str, places: Sequence[int], is_wanted: Callable[[str], bool]) -> Iterator[Cell]:
    """The cells under the wanted names, which may stand at these places. The places are in order."""
    yield from _as_written(text, places, is_wanted)
    if not any(_BEFORE_ESCAPE.match(text, at) for at in places):
        return
    # Each escape is one character shorter when it is undone, so a place moves by the count of those before it.
    escapes = [found.end() for found in _WRAPPING.finditer(text) if found[0] in _UNWRAPPED]
    undone = [end - count for count, end in enumerate(escapes, 1)]
    unwrapped = _WRAPPING.sub(lambda found: _UNWRAPPED.get(found[0], "\n"), text)
    for start, end, name, is_sure in _as_written(
        unwrapped, (at - bisect_right(escapes, at) for at in places), is_wanted
    ):
        yield Cell(start + bisect_right(undone, start), end + bisect_right(undone, end), name, is_sure)


def _as_written(text: str, places: Iterable[int], is_wanted: Callable[[str], bool]) -> Iterator[Cell]:
    read_to = -1
    for at in places:
        yield from _beside(text, at, is_wanted)
        if (own := _OWN_LIST.match(text, at)) and is_wanted(own[1]):  # Each column may be a list under its name.
            literals = _IN_ROW.finditer(text, *own.span(2))
            yield from (Cell(*one.span(one.lastindex), own[1], is_sure=False) for one in literals if one.lastindex)
        elif at > read_to:
            cells, read_to = _in_lines(text, at, is_wanted)
            yield from cells
    at = 0
    while header := _LISTED_NAMES.search(text, at):
        # Outside SQL, a name without quotes is a variable.
        names = [name if header[2] or name.lstrip().startswith(("'", '"')) else "" for name in header[1].split(",")]
        # After another list, this may be a row too, as in a list of a table's columns.
        is_first = not text[max(0, header.start() - 40) : header.start()].rstrip().endswith(("],", "),"))
        cells, at = _in_brackets(text, header.end(), _Columns.of(names, is_wanted), is_first or bool(header[2]))
        yield from cells
    if "CREATE TABLE" in text or "FROM stdin" in text:
        yield from _in_dump(text, is_wanted)
    if "</t" in text or "</T" in text:
        yield from _in_html(text, is_wanted)


def _beside(text: str, at: int, is_wanted: Callable[[str], bool]) -> Iterator[Cell]:
    """The value that is paired with the name at a place."""
    if not (word := _NAME.match(text, at)):
        return
    line = text[max(0, at - _LONGEST_LEAD) : word.end()].rpartition("\n")[2]
    if not is_wanted(name := " ".join(line[-_LONGEST_NAME:].split()[-2:])):
        return
    for pairing in _PAIRINGS:
        if (found := pairing.after.match(text, word.end())) and pairing.before.search(line):
            yield Cell(found.start(1), found.start(1) + len(found[1].rstrip("*|")), name, pairing.is_sure)


def _in_html(text: str, is_wanted: Callable[[str], bool]) -> Iterator[Cell]:
    """The cells under the wanted names in the first row of each table."""
    wanted: dict[int, str] = {}
    rows, place, has_header = 0, 0, True
    for tag in _TABLE_TAG.finditer(text):
        element, value = tag[1].lower(), tag[2].rstrip()
        if element == "table":
            wanted, rows, has_header = {}, 0, True
        elif element == "tr":
            rows, place = rows + 1, 0
        else:
            place += 1
            if rows <= 1:
                has_header &= element == "th"
                wanted |= {place: value} if is_wanted(value) else {}
            elif place in wanted:
                yield Cell(tag.start(2), tag.start(2) + len(value), wanted[place], has_header and element == "td")


class _Columns(NamedTuple):
    width: int
    wanted: dict[int, str]
    """The wanted names by their places."""

    @classmethod
    def of(cls, written: Sequence[str], is_wanted: Callable[[str], bool]) -> "_Columns":
        names = (name.strip().strip("\"'`[]") for name in written)
        return cls(len(written), {place: name for place, name in enumerate(names) if is_wanted(name)})


def _in_dump(text: str, is_wanted: Callable[[str], bool]) -> Iterator[Cell]:
    tables: dict[str, _Columns] = {}
    at = 0
    while found := _IN_DUMP.search(text, at):
        at = found.end()
        if found["made"]:
            tables[found["made"].strip('`"')] = _Columns.of(_DEFINITION.findall(found["columns"]), is_wanted)
        elif found["copied"]:
            wanted, start = _Columns.of(found["copied"].split(","), is_wanted).wanted, found.start("rows")
            for line in found["rows"].split("\n") if wanted else ():
                for place, value in enumerate(line.split("\t")):
                    if place in wanted:
                        yield Cell(start, start + len(value.rstrip("\r")), wanted[place], is_sure=True)
                    start += len(value) + 1
        elif columns := tables.get(found["filled"].strip('`"')):
            # A table's keys are defined among its columns, so a row may be shorter than their list.
            cells, at = _in_brackets(text, at, columns, is_sure=True)
            yield from (cell._replace(is_sure=True) for cell in cells)


def _in_brackets(text: str, at: int, columns: _Columns, is_sure: bool) -> tuple[list[Cell], int]:
    """The wanted literals in the rows that start at a place, each in brackets, and where those rows end."""
    width, wanted = columns
    cells: list[Cell] = []
    while wanted:
        row: dict[int, Cell] = {}
        depth = place = 0
        for token in _IN_ROW.finditer(text, at):
            at = token.end()
            if token.lastindex and place in wanted:
                row.setdefault(place, Cell(*token.span(token.lastindex), wanted[place], is_sure))
            place += token[0] == "," and depth == 1
            depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
            if not depth:
                break
        cells += (cell._replace(is_sure=is_sure and place + 1 == width) for cell in row.values())
        if not (gap := _NEXT_ROW.match(text, at)):
            break
        at = gap.end()
    return cells, at


def _in_lines(text: str, at: int, is_wanted: Callable[[str], bool]) -> tuple[list[Cell], int]:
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
    if not wanted or not (is_ruled or any(names[1:])):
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
