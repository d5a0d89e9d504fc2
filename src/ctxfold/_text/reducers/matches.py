"""Search results, and diagnostics that are written like them: every file with its count, and then its matches."""

import re

from ..._core.report import pluralize
from .by_file import ByFile, FilePieces
from .choosing import cut
from .source import LongText, Shorten

_NAME = r"(?:[A-Za-z]:)?[^\s:\"'(){}<>=,]{1,300}"
# A path may have spaces only if it has an extension and a line number follows.
_MATCH = re.compile(rf"({_NAME}|[^\s:][^:]{{0,300}}\.[A-Za-z]\w{{0,7}}(?=:\d+:)):(?!:|//)(.+)")
_IS_PATH = re.compile(r"[/\\][^/\\]*[^\W\d]|\.[A-Za-z]\w*$|file$")
_CONTEXT = re.compile(r"(?:([^\s:]{1,300}?\.[A-Za-z]\w{0,7})-)?(\d{1,7}-(?!\d\d-).*)")
_HEADING = re.compile(rf"(?:File: )?({_NAME}):?")
_UNDER_HEADING = re.compile(r"\s*(?:Line |L)?\d+:")
_LONGEST_MATCH = 240  # Characters. A minified file is one line.


def reducer(source: LongText) -> Shorten | None:
    """Takes `path:line:text`, with or without the line, and matches that are listed under their paths."""
    found = _Matches()
    for at, line in enumerate(source.lines):
        found.read(line, following="".join(source.lines[at + 1 : at + 2]))
        if len(found.other) > 50 + at // 2:
            return None
    files = list(found.files.values())
    total = sum(len(file.pieces) for file in files)
    if len(files) < 2 or total < 4 * len(found.other):
        return None
    for file in files:
        file.count = f"{len(file.pieces):,}"
    about = f"{total:,} matching lines in {pluralize(len(files), 'file')}, under each file's name and count."
    return ByFile(source, about, files, found.other).within


class _Matches:
    def __init__(self) -> None:
        self.files: dict[str, FilePieces] = {}
        self.other: list[str] = []
        self._heading = ""
        self._open: FilePieces | None = None  # The file whose last match the lines of context follow.
        self._before: list[str] = []

    def read(self, line: str, following: str) -> None:
        if line == "--" or not line.strip():
            self._open, self._before = None, []
        elif (context := _CONTEXT.match(line)) and (context[1] or self._heading):
            shown = f"  {cut(context[2], _LONGEST_MATCH)}"
            # Some harnesses make only the paths of the matches relative.
            if self._open and (context[1] or self._heading).endswith(self._open.path):
                self._open.in_context[-1] += f"\n{shown}"
            else:
                self._before.append(shown)
        elif self._heading and _UNDER_HEADING.match(line):
            self._add(self._heading, line.lstrip())
        elif (match := _MATCH.match(line)) and _IS_PATH.search(match[1]):
            self._add(match[1], match[2])
        elif (match := _HEADING.fullmatch(line)) and _IS_PATH.search(match[1]) and _is_numbered(following):
            self._heading = match[1]
        else:
            self.other.append(line)

    def _add(self, path: str, match: str) -> None:
        file = self._open = self.files.get(path) or self.files.setdefault(path, FilePieces(path))
        number, colon, text = match.partition(":")
        unindented = f"{number}{colon}{text.lstrip()}" if number.isdigit() else match.lstrip()
        file.pieces.append(f"  {cut(unindented, _LONGEST_MATCH)}")
        file.in_context.append("\n".join([*self._before, f"  {cut(match, _LONGEST_MATCH)}"]))
        self._before = []


def _is_numbered(line: str) -> bool:
    return bool(_UNDER_HEADING.match(line) or _CONTEXT.match(line))
