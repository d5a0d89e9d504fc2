"""Search results, and diagnostics that are written like them: every file with its count, and then its matches."""

import re

from ..._core.report import pluralize
from .by_file import ByFile, FilePieces
from .choosing import cut
from .source import LongText, Shorten

_NAME = r"(?:[A-Za-z]:)?[^\s:\"'(){}<>=,]{1,300}"
# A path may have spaces only if it has an extension and a line number follows.
_MATCH = re.compile(rf"({_NAME}|[^\s:][^:]{{0,300}}\.[A-Za-z]\w{{0,7}}(?=:\d+:)):(?!:|//)(.+)")
_IN_PLAIN_FILE = re.compile(r"([^\W\d][\w -]{0,80}):([1-9]\d*:.*)")  # Such as LICENSE.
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
    are_counts = all(piece.strip().isdigit() for file in files for piece in file.pieces)  # As `grep -c` prints.
    in_paths = sum(len(file.pieces) for file in files if _IS_PATH.search(file.path))
    if len(files) < 2 or total < 4 * len(found.other) or 2 * in_paths < total or are_counts:
        return None
    for file in files:
        file.count = f"{len(file.pieces):,}"
        file.in_context = list(map("\n".join, found.in_context[file.path]))
    about = f"{total:,} matching lines in {pluralize(len(files), 'file')}, under each file's name and count."
    if found.other:
        about += f" Not counted: {pluralize(len(found.other), 'line')} in another form."
    return ByFile(source, about, files, found.other).within


class _Matches:
    def __init__(self) -> None:
        self.files: dict[str, FilePieces] = {}
        self.in_context: dict[str, list[list[str]]] = {}
        self.other: list[str] = []
        self._heading = ""
        self._open: FilePieces | None = None  # The file whose last match the lines of context follow.
        self._before: list[tuple[str, str]] = []  # Lines of context that await their match, each with its path.

    def read(self, line: str, following: str) -> None:
        if line == "--" or not line.strip():
            self._open, self._before = None, []
        elif (context := _CONTEXT.match(line)) and (context[1] or self._heading):
            shown = f"  {cut(context[2], _LONGEST_MATCH)}"
            # Some harnesses make only the paths of the matches relative.
            if self._open and _is_same(context[1] or self._heading, self._open.path):
                self.in_context[self._open.path][-1].append(shown)
            else:
                self._before.append((context[1] or self._heading, shown))
        elif self._heading and _UNDER_HEADING.match(line):
            self._add(self._heading, line.lstrip())
        elif ((match := _MATCH.match(line)) and _IS_PATH.search(match[1])) or (match := _IN_PLAIN_FILE.match(line)):
            self._add(match[1], match[2])
        elif (match := _HEADING.fullmatch(line)) and _IS_PATH.search(match[1]) and _is_numbered(following):
            self._heading = match[1]
        elif self._heading and not self._open and _is_numbered(following):
            self._heading = line  # After a blank line, any name is a file's.
        else:
            self.other.append(line)
            self._heading = ""

    def _add(self, path: str, match: str) -> None:
        file = self._open = self.files.get(path) or self.files.setdefault(path, FilePieces(path))
        number, colon, text = match.partition(":")
        unindented = f"{number}{colon}{text.lstrip()}" if number.isdigit() else match.lstrip()
        file.pieces.append(f"  {cut(unindented, _LONGEST_MATCH)}")
        before = (shown for of_file, shown in self._before if _is_same(of_file, path))
        self.in_context.setdefault(path, []).append([*before, f"  {cut(match, _LONGEST_MATCH)}"])
        self._before = []


def _is_same(full: str, path: str) -> bool:
    return full == path or (full.startswith("/") and full.endswith(f"/{path.removeprefix('./')}"))


def _is_numbered(line: str) -> bool:
    return bool(_UNDER_HEADING.match(line) or _CONTEXT.match(line))
