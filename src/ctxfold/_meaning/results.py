"""A result as content: where it came from, and how a checkpoint shows it."""

import re
import weakref

from .._core.cache import cached_property
from .._core.protocols import Reducer
from .._providers.counting import Count
from .._text.passages import blocks_of, chunks
from .._text.reducers import LongText, Reduced, by_own, reduce
from .._text.reducers.source import Origin
from .._text.tables import main_table
from . import shell
from .calls import Call, is_recall

_DATA = re.compile(r"(?i)\.(?:[ct]sv|jsonl?|ndjson|log(?:\.\d+)?|out|output|diff|patch)$")
_PRINTS_FILE = re.compile(
    r"""(?:cat|nl|sed|head|tail|bat|git show|Get-Content|type) (?:.* )?["']?(\S+\.[A-Za-z]\w*)["']?$"""
)

_FILE_NAME = re.compile(r"(?<![\w.-])[\w-]++(?:\.\w++)+")

_LARGE = 3000  # Characters. A table beyond this is shown by an overview, since its first rows would mislead.
_FEW_ROWS = 30
_OVERVIEW = 400  # Tokens.


def origin_of(call: Call) -> Origin:
    """Where a result came from, which decides how far a reducer may change its form.

    An agent must quote a source file exactly to edit it, so in doubt a file counts as source.
    """
    if call.is_snapshot:
        return "snapshot"
    if is_recall(call.pair.call.part):  # The agent has asked for the original, and a second digest is no use to it.
        return "source"
    if files := files_shown(call):
        return "data" if all(map(_DATA.search, files)) else "source"
    if call.kind == "run":
        return "lookup" if call.only_looks else "program"
    return "other"


def files_shown(call: Call) -> list[str]:
    """The files whose text a call returns."""
    if call.kind in ("read", "write"):
        return [call.path]
    if call.kind == "run":
        return [match[1] for stage in shell.stages(call.command) if (match := _PRINTS_FILE.match(stage[:400]))]
    path = call.path_argument
    if call.kind == "other" and "://" not in call.argument_text and re.search(r"\.[A-Za-z]\w*$", path[-20:]):
        return [path]
    return []


class ReadableResult:
    """What one call returned, redacted."""

    def __init__(self, call: Call, own: Reducer | None) -> None:
        # The call keeps this object. In a circle, a conversation's texts would outlast it until a full collection.
        self._call: Call = weakref.proxy(call)
        self._own = own
        self._overview: Reduced | None = None

    @cached_property
    def text(self) -> str:
        """The whole result or, of a web page, the main text."""
        output = self._call.output
        if "<" in output[:2000] and "</" in output and origin_of(self._call) in ("other", "program", "snapshot"):
            from .._text.page_text import page_text

            if page := page_text(output):
                return self._call.redacted(page)  # Tags may have stood between a name and its value.
        return output

    @cached_property
    def blocks(self) -> list[str]:
        """The pieces that are each kept or left out as one. Together they are the text and a line end."""
        text = self.text + "\n"
        if not self._is_data:
            return blocks_of(text)
        is_json = text.startswith(("{", "[{", "[\n"))
        # Half of a record misleads, and so do rows without their header or without the other rows.
        if len(text) <= _LARGE and (text.startswith("{") or (not is_json and self._rows)):
            return [text]
        if is_json:
            return [text[start:end] for start, end in chunks(text)]
        return blocks_of(text)

    def overview(self, count: Count) -> str:
        """A large table as its reducer shows it, and likewise a large result for which the user has a reducer."""
        if len(self.text) <= _LARGE:
            return ""
        if self._overview is None:
            self._overview = self._reduced(count)
        return self._overview.text

    @cached_property
    def file_names(self) -> frozenset[str]:
        """The files that the text may be from: those that the call names, and those that open its lines."""
        openings = re.findall(r"(?m)^[^\s:]{1,400}", self._call.raw_output)
        return frozenset(_FILE_NAME.findall(" ".join([self._call.pair.call.part.text, *set(openings)])))

    @property
    def problem(self) -> str:
        """Why the user's reducer gave no overview, if it was asked for one and failed."""
        return self._overview.problem if self._overview else ""

    @property
    def is_large_table(self) -> bool:
        """Whether the result has too many rows to be worth showing."""
        return self._rows > _FEW_ROWS and origin_of(self._call) not in ("source", "snapshot")

    def _reduced(self, count: Count) -> Reduced:
        if not (self._own or self.is_large_table):
            return Reduced("")
        source = LongText(self._call.output, asked=(self._call.argument_text,), origin=origin_of(self._call))
        if self._own and not self.is_large_table:
            return by_own(self._own, source, _OVERVIEW, count)
        return reduce(source, _OVERVIEW, count, self._own)

    @property
    def _is_data(self) -> bool:
        """A command's output is seldom records, and there is too much of it to look at each."""
        return self._call.broad_kind == "other" and not self._call.is_snapshot

    @cached_property
    def _rows(self) -> int:
        table = main_table(self._call.output)
        return len(table.rows) if table else 0
