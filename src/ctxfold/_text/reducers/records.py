"""Records and tables: every row in a compact form or, failing that, what each column holds and some whole rows."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from ..._core.report import pluralize
from ..shortening import Excerpts, fair_share
from ..tables import Table, main_table
from .choosing import best_that_fit, cut, mentioned
from .columns import ColumnProfile, odd_rows
from .json_data import Pruning, pruned
from .lines import excerpts
from .source import LongText, Shorten

_NEEDS_QUOTES = re.compile(r'[,"\n\r]|^[\s\[{]|\s$')
_SENTENCE = re.compile(r".{1,300}?(?:[.!?] |。|\\n|$)|.{1,300} |.{1,300}")
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_TOO_MANY = "too many to show. The rows below are not a fair sample: do not count or add them up."
_SHORTEST_CELL = 100  # Characters. With less of a long text than this, fewer rows are of more use.
_MOST_ODD = 8  # Rows that are looked for in a file.
# Shares of the size. The first rows get what these leave.
_AROUND, _COLUMNS, _MENTIONED, _ODD = 0.15, 0.4, 0.3, 0.3


def reducer(source: LongText) -> Shorten | None:
    """Takes a text that is mainly a table."""
    table = main_table(source.text)
    if table is None:
        return None
    rows = _Rows(source, table)
    return rows.as_written if source.origin == "data" else rows.within


class _Rows:
    def __init__(self, source: LongText, table: Table) -> None:
        self._source, self._table = source, table
        self._columns: dict[str, list[str]] = {}
        self._constants: list[str] = []
        self._best_sentences: dict[str, re.Match[str] | None] = {}
        for place, name in enumerate(map(_written, table.columns)):
            cells = [_written(row[place]) for row in table.rows]
            is_last_left = place == len(table.columns) - 1 and not self._columns
            if cells.count(cells[0]) == len(cells) and not is_last_left:
                self._constants.append(f"{name}={cells[0]}")
            else:
                self._columns[name] = cells
        self._header = ",".join(self._columns)
        self._rows = list(map(",".join, zip(*self._columns.values(), strict=True)))
        self._length = sum(map(len, self._rows)) + len(self._rows)
        self._how_many = pluralize(len(table.rows), "row") + (f" of {_written(table.path)}" if table.path else "")

    def within(self, size: int) -> str:
        """The fullest form that has about this size."""
        table = self._table
        opening = self._around(int(_AROUND * size))
        for what, rows in table.margins.items():
            pairs = zip(map(_written, table.columns), map(_written, rows[-1]), strict=True)
            cells = ", ".join(f"{name}={cell}" for name, cell in pairs if cell)
            apart = (
                "not counted as a row" if len(rows) == 1 else f"in {len(rows):,} rows that are not counted, the last"
            )
            opening.append(f"Its {what}, {apart}: {cut(cells, max(80, size // 10))}")
        opening += table.doubts
        if self._constants:
            opening.append(f"In every row: {', '.join(cut(one, max(80, size // 20)) for one in self._constants)}")
        size -= sum(map(len, opening)) + len(self._header)
        if self._length <= size:
            about, body = f"All {self._how_many}, in a compact form.", [self._header, *self._rows]
        elif rows := self._all_cut_short(size):
            about, body = f"All {self._how_many}. Cells that end in … are cut short.", [self._header, *rows]
        else:
            about, body = f"{self._how_many}, {_TOO_MANY}", self._overview(size)
        return "\n".join([self._source.note(f"{about} {self._source.how_to_query}".rstrip()), *opening, *body])

    def as_written(self, size: int) -> str:
        """What each column holds, and then parts of the file itself, which an edit can quote."""
        table = self._table
        lines = [f"Not counted as a row: its {what}." for what in table.margins]
        lines += [*table.doubts, *self._column_lines(size)]
        text = self._excerpts(max(0, size - sum(map(len, lines))))
        note = self._source.note(f"{self._how_many}, {_TOO_MANY} {self._source.how_to_query}".rstrip())
        return "\n".join([note, *lines, "The file, as it is written:", text]).rstrip()

    @cached_property
    def _excerpts(self) -> Excerpts:
        return excerpts(self._source, None, list(self._odd_places()))

    def _odd_places(self) -> Iterator[int]:
        """Where the odd rows are in the text. A row is found by its rarest cell."""
        counts = [(Counter(cells), cells) for cells in self._columns.values()]
        for at in self._odd[:_MOST_ODD]:
            cells_by_rarity = sorted((of[cells[at]], -len(cells[at]), cells[at].strip('"')) for of, cells in counts)
            rarest = next((cell for *_, cell in cells_by_rarity if cell), "")
            if found := re.search(rf"(?<![\w.]){re.escape(rarest[:_SHORTEST_CELL])}(?![\w.])", self._source.text):
                yield found.start()

    def _around(self, size: int) -> list[str]:
        around = self._table.around
        if not around:
            return []
        if isinstance(around, str):
            return [Excerpts(around, numbered=False)(max(size, 80))]
        return [_compact(pruned(around, max(size, 200), Pruning(self._source.asked)))]

    def _all_cut_short(self, size: int) -> list[str]:
        """Every row, if it is only long texts that make them too many. The best match stays whole if it can."""
        if len(self._rows) * _SHORTEST_CELL > size:
            return []
        whole = [at for at in self._mentioned[:1] if len(self._rows[at]) <= _MENTIONED * size]
        lengths = [len(cell) + 2 for cells in self._columns.values() for cell in cells]
        cap = fair_share(lengths, size - sum(len(self._rows[at]) for at in whole))
        if cap < _SHORTEST_CELL:
            return []
        return [row if at in whole else self._cut_row(at, cap) for at, row in enumerate(self._rows)]

    def _column_lines(self, size: int) -> list[str]:
        lines = [column.line(size) for column in self._profiles]
        cap = fair_share(list(map(len, lines)), int(_COLUMNS * size))
        lines = [column.line(cap) for column in self._profiles]
        if sum(map(len, lines)) > 1.5 * _COLUMNS * size:  # The table is so wide that they would leave no rows.
            lines = lines[: int(len(lines) * _COLUMNS * size / sum(map(len, lines))) if size > 0 else 0]
        return ["Columns, over all rows:", *lines] if lines else []

    def _overview(self, size: int) -> list[str]:
        lines = self._column_lines(size)
        shown: set[int] = set()
        spare = size - sum(map(len, lines))

        def take(places: Iterable[int], share: float) -> list[str]:
            nonlocal spare
            rows = ((at, self._row(at, size // 3)) for at in places if at not in shown)
            if not (best := next(rows, None)):
                return []
            limit = min(spare, max(int(share * size), len(best[1]) + 1))  # The best row may exceed the share.
            chosen = dict(best_that_fit(chain([best], rows), lambda row: len(row[1]) + 1, limit))
            shown.update(chosen)
            spare -= sum(len(row) + 1 for row in chosen.values())
            return [chosen[at] for at in sorted(chosen)]

        asked_for = take(self._mentioned, _MENTIONED)
        first = take([0], 0)
        odd = take(self._odd, _ODD)
        last = take([len(self._rows) - 1], 0)
        for at in range(len(self._rows)):  # With none passed over, or these would not be the first.
            if at not in shown:
                if not (row := take([at], 1)):
                    break
                first += row
        body = [*lines, f"{len(shown):,} of the rows:", self._header]
        for title, rows in (
            ("With words of the request or the call", asked_for),
            ("With a rare or extreme value", odd),
            ("The first of the others", first),
            ("The last", last),
        ):
            if rows:
                body += [f"[{title}]", *rows]
        return body

    def _row(self, at: int, size: int) -> str:
        """A row, whole if it is within `size`, and otherwise with its long cells cut."""
        if len(self._rows[at]) <= size:
            return self._rows[at]
        cap = fair_share([len(cells[at]) for cells in self._columns.values()], size)
        return self._cut_row(at, max(cap, _SHORTEST_CELL))

    def _cut_row(self, at: int, cap: int) -> str:
        shown = []
        for cells in self._columns.values():
            closing = '"' * (len(cells[at]) > cap and cells[at].startswith('"'))
            shown.append(self._cut_cell(cells[at], cap) + closing)
        return ",".join(shown)

    def _cut_cell(self, cell: str, cap: int) -> str:
        """A cell's start and, as in the text of a search's hit, the sentence that is mentioned most."""
        if len(cell) <= cap or cap < 2 * _SHORTEST_CELL:
            return cut(cell, cap)
        if cell not in self._best_sentences:
            sentences = list(_SENTENCE.finditer(cell.removesuffix('"')))
            best = mentioned([sentence[0] for sentence in sentences], self._source.asked)
            self._best_sentences[cell] = sentences[best[0]] if best else None
        sentence = self._best_sentences[cell]
        if sentence is None or sentence.end() <= cap:
            return cut(cell, cap)
        passage = cut(sentence[0].strip(), 2 * cap // 3).removesuffix("…")
        return f"{cut(cell, min(cap - len(passage), sentence.start()))} {passage}…"

    @cached_property
    def _profiles(self) -> list[ColumnProfile]:
        return [ColumnProfile(name, cells) for name, cells in self._columns.items()]

    @cached_property
    def _mentioned(self) -> list[int]:
        return mentioned(self._rows, self._source.asked)

    @cached_property
    def _odd(self) -> list[int]:
        return odd_rows(self._columns.values())


def _written(cell: Any) -> str:
    """A cell on one line, written as JSON unless it is a text that needs no quotes."""
    if cell is None:
        return ""
    if type(cell) is int or (isinstance(cell, str) and not _NEEDS_QUOTES.search(cell)):
        return str(cell)
    return _compact(cell)
