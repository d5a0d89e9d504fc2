"""What a SQL statement does with each column, as far as its tokens show.

SQLite never refuses to add up text, so this decides how a column is loaded and what is said of it. A use that is not
recognised counts as a comparison of size, which at worst costs a remark.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Flag, auto

_TOKEN = re.compile(
    r"""--[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|'(?:[^']|'')*+'?|"(?:[^"]|"")*+"?|`(?:[^`]|``)*+`?|\[[^\]]*+\]?"""
    r"|\.?\d[\w.]*|[\w$\x80-\U0010ffff]+|<>|[<>!=]=|\|\||->>?|\S"
)
_ADDING = {"sum", "avg", "total", "round", "abs", "cast"}
_CLEANING = {"replace", "trim", "ltrim", "rtrim", "substr", "substring", "lower", "upper"}
_ON_TEXT = re.compile(r"length|instr|typeof|group_concat|json.*")
_ON_DATES = {"date", "time", "datetime", "strftime", "julianday", "unixepoch"}
_ON_NULL = {"count", "coalesce", "ifnull"}
_EQUALITY, _SIZE = {"=", "==", "!=", "<>", "in", "is"}, {"<", ">", "<=", ">=", "between"}
_ARITHMETIC = {"+", "-", "*", "/", "%"}
_CLAUSES = {"select", "from", "where", "group", "partition", "order", "having", "limit", "on"}
_BEFORE_ITEM = {"select", "distinct", "all", ",", "by"}
_BEFORE_CONDITION = {"where", "and", "or", "not", "when"}
_AFTER_CONDITION = {"", ";", ")", "and", "or", "then", *_CLAUSES}
_NEAR = 3  # Tokens between an operator and its literal, as in `IN (-1`.


class Use(Flag):
    """Ways to use a column."""

    NONE = 0
    SHOWN = auto()
    NUMBER = auto()
    """Added up, or compared with a number."""
    SIZE = auto()
    """Sorted, or compared by size."""
    KEY = auto()
    """Grouped, or tested for equality."""
    TEXT = auto()
    CLEANED = auto()
    """Made into a number by the statement itself."""
    CUT = auto()
    """Changed as a text, and then compared by size."""
    DATE = auto()
    NULL = auto()


@dataclass
class _Level:
    """What is open inside one pair of brackets."""

    opener: str
    clause: str = ""
    item: int = 1
    is_distinct: bool = False
    start: int = 0
    changed: set[int] = field(default_factory=set)
    """The columns whose text is changed here, by REPLACE or its like."""


class Statement:
    """A statement's uses of columns, by their places, and the texts that it names."""

    def __init__(self, sql: str, columns: Sequence[str]) -> None:
        self._sql = sql
        written = [token for token in _TOKEN.findall(sql) if not token.startswith(("--", "/*"))]
        self.texts = {token[1:-1].replace("''", "'") for token in written if token.startswith("'")}
        self.words = {token.lower() for token in written}
        self.uses: defaultdict[int, Use] = defaultdict(lambda: Use.NONE)
        self.quoted_as_text = ""
        """A column's name that is calculated with in single quotes, where it is only a text."""
        self._tokens = _unqualified([token.lower() for token in written])
        self._names = defaultdict(set, {name.lower(): {place} for place, name in enumerate(columns)})
        self._changed: defaultdict[str, set[int]] = defaultdict(set)  # The columns behind a name for a changed text.
        self._all = set(range(len(columns)))
        self._read()
        self._read()  # An alias can be used before it is defined.

    def with_strict_names(self) -> str:
        """The statement with backticks for double quotes, inside which SQLite takes an unknown name for a text."""

        def strict(token: re.Match[str]) -> str:
            if len(token[0]) > 1 and token[0][0] == token[0][-1] == '"':
                return "`" + _name(token[0]).replace("`", "``") + "`"
            return token[0]

        return _TOKEN.sub(strict, self._sql)

    def may_divide_whole_numbers(self) -> bool:
        """Whether the statement divides, and does nothing to keep the remainder."""
        has_decimals = any(_is_number(word) and "." in word for word in self.words)
        return "/" in self.words and not has_decimals and self.words.isdisjoint({"real", "float", "avg"})

    def _at(self, at: int) -> str:
        return self._tokens[at] if 0 <= at < len(self._tokens) else ""

    def _read(self) -> None:
        levels = [_Level("")]
        items: defaultdict[int, set[int]] = defaultdict(set)  # The columns behind ORDER BY 1, and so on.
        in_item: set[int] = set()
        # Under a union or a list of new names, a column goes on under a name that is not followed here.
        is_renamed = "union" in self.words or any(
            self._at(at - 1) == ")" and self._at(at + 1) == "(" for at, one in enumerate(self._tokens) if one == "as"
        )
        for at, token in enumerate(self._tokens):
            level, before, after = levels[-1], self._at(at - 1), self._at(at + 1)
            if token == "(":
                levels.append(_Level(before, start=at - 1))
            elif token == ")":
                levels = levels[:-1] or levels
                if level.opener in _CLEANING and levels[-1].opener not in _CLEANING:
                    self._use_changed(level.changed, self._use(level.start, at, levels[-_NEAR * 3 :]))
                levels[-1].changed |= level.changed
            elif token in _CLAUSES:
                level.clause, level.item, level.is_distinct, in_item = token, 1, after == "distinct", set()
                level.changed = set()
            elif token == "," and level.clause:
                level.item, in_item, level.changed = level.item + 1, set(), set()
            elif token == "*" and before in _BEFORE_ITEM:
                for place in self._all:
                    self.uses[place] |= Use.SHOWN | (Use.SIZE if is_renamed else Use.NONE)
                    items[level.item + place].add(place)
            elif token.isdigit() and before in _BEFORE_ITEM and level.clause in ("order", "group"):
                for place in items[int(token[:9])] if token.isascii() else ():
                    self.uses[place] |= Use.SIZE if level.clause == "order" else Use.KEY
            elif token.startswith("'"):
                if token[1:-1] in self._names and before != "as" and self._is_calculated(at):
                    self.quoted_as_text = token
            elif level.clause == "select" and (before == "as" or self._ends_value(at - 1)) and _is_name(token):
                self._names[_name(token)] |= in_item
                self._changed[_name(token)] |= level.changed
            elif after != "(" and (places := self._names.get(_name(token))) is not None:
                use = self._use(at, at, levels[-_NEAR * 3 :])
                self._use_changed(self._changed[_name(token)], use)
                if level.opener in _CLEANING and before == "(":
                    level.changed |= places | self._changed[_name(token)]
                if is_renamed and use == Use.SHOWN:
                    use |= Use.SIZE
                for place in places:
                    self.uses[place] |= use
                if use & (Use.SHOWN | Use.SIZE):
                    in_item |= places
                    items[level.item] |= places if level.clause == "select" else set()

    def _use_changed(self, places: set[int], use: Use) -> None:
        for place in places:
            self.uses[place] |= Use.CLEANED if use & Use.NUMBER else Use.CUT if use & Use.SIZE else Use.NONE

    def _ends_value(self, at: int) -> bool:
        return self._at(at) in (")", "end") or _name(self._at(at)) in self._names

    def _is_calculated(self, at: int) -> bool:
        is_argument = self._at(at - 1) == "(" and self._at(at - 2) in {*_ADDING, "min", "max"}
        return is_argument or (self._at(at + 1) in _SIZE | _ARITHMETIC and _is_number(self._at(at + 2)))

    def _use(self, start: int, at: int, levels: list[_Level]) -> Use:
        """What is done with the value that has its first and its last token at these places."""
        before, after, level = self._at(start - 1), self._at(at + 1), levels[-1]
        ahead = [token for token in self._tokens[at + 1 : at + 3 + _NEAR] if token not in ("not", "(")] + ["", ""]
        operator, other = ahead[0], ahead[1]
        if operator not in _EQUALITY | _SIZE | {"like", "glob", "when"} or (operator == "when" and before != "case"):
            operator, other = before, self._at(start - 2)
        functions = [one.opener for one in levels if not one.clause]
        if level.opener in _ON_DATES:
            return Use.DATE
        is_on_text = level.opener in _CLEANING or _ON_TEXT.fullmatch(level.opener)
        if is_on_text or operator in ("like", "glob") or {before, after} & {"||", "->", "->>"}:
            return Use.TEXT
        if after == "as" and self._at(at + 2) == "text" and level.opener == "cast":
            return Use.TEXT
        if other == "null" or after in ("isnull", "notnull"):
            return Use.NULL
        null = Use.NULL if level.opener in _ON_NULL else Use.NONE
        if {before, after} & _ARITHMETIC or (operator in _EQUALITY | _SIZE and _is_number(other)):
            return Use.NUMBER
        if operator in _EQUALITY or operator == ahead[0] == "when":
            return Use.KEY
        if operator in _SIZE:
            return Use.SIZE
        if level.opener == "count" and not level.clause:
            return Use.KEY | null
        if not level.clause and not _ADDING.isdisjoint(functions):
            return Use.NUMBER
        if before in _BEFORE_CONDITION and after in _AFTER_CONDITION and self._at(start - 3) != "between":
            return Use.NUMBER
        if before in _BEFORE_ITEM and level.clause in ("group", "partition"):
            return Use.KEY
        if before in _BEFORE_ITEM and level.clause == "select" and level.opener in ("", "from", "join", "as", "in"):
            return Use.SHOWN | (Use.KEY if level.is_distinct else Use.NONE)
        return Use.SIZE | null


def _unqualified(tokens: list[str]) -> list[str]:
    """The tokens without the names of tables before those of columns."""
    return [token for token, after in zip(tokens, [*tokens[1:], ""], strict=False) if "." not in (token, after)]


def _name(token: str) -> str:
    if token[:1] in ('"', "`", "["):
        return token[1:-1].replace(token[0] * 2, token[0])
    return token


def _is_name(token: str) -> bool:
    is_keyword = token in {*_EQUALITY, *_SIZE, *_BEFORE_CONDITION, "as", "then", "else", "end", "like", "over"}
    return not is_keyword and (token.isidentifier() or token[0] in '"`[')


def _is_number(token: str) -> bool:
    return token.lstrip(".")[:1].isdigit() or token in ("-", "+", "true", "false")
