"""What is known of each file's text, replayed from reads, writes and edits. No disk is read."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from ..._core.cache import cached_property
from ..._meaning.actions import Action
from ..._meaning.file_text import GAP, Replacement, folders_of, may_name, names_upwards
from ..._text.passages import SIGNIFICANT
from ..._text.shortening import is_absolute
from .. import tuning

_WORD = re.compile(r"\w")
_DRIFT = 3  # Lines by which the place of a piece may be off, since blank lines at its start are lost.


@dataclass(slots=True)
class Piece:
    """Lines of a file that were seen together."""

    text: str
    time: int
    """The number of the step that showed them."""
    line: int = 0
    """About where it starts, or 0 if that is unknown."""
    whole: bool = False


@dataclass(eq=False)
class File:
    """One file, under the fullest of the paths by which it was named."""

    path: str
    time: int = 0
    """The number of the step that last read or changed it."""
    state: Literal["read", "changed", "deleted"] = "read"
    stale: bool = False
    """A later shell command may have changed it."""
    events: list[tuple[int, Action | Replacement | str]] = field(default_factory=list)
    """Reads, changes, and whole new texts, each with its time."""

    @property
    def name(self) -> str:
        return _name_of(self.path)

    @cached_property
    def pieces(self) -> list[Piece]:
        """The known text, oldest first. Working it out is the costly part, so it waits until it is wanted."""
        pieces: list[Piece] = []
        last_edit = -1  # An edit moves lines, so only later pieces can be compared by their place.
        for time, event in self.events:
            if isinstance(event, Replacement):
                _apply(event, time, pieces)
                last_edit = time
            elif isinstance(event, str):
                pieces = [Piece(event, time, 1, whole=True)]
            elif _confirms(event, pieces):
                last_edit = time if last_edit >= 0 else -1
                for piece in pieces:
                    piece.time = time
            else:
                text, line, whole = event.excerpt
                new = Piece(text, time, line, whole)
                if whole or any(_contradicts(new, old) for old in pieces if old.time > last_edit):
                    pieces.clear()
                pieces.append(new)
            del pieces[: -tuning.MOST_TRACKED]
        return pieces

    def note_read(self, action: Action, last_command: int) -> None:
        """What was known of a stale file goes. So it does if a command may have cut the file down to one line."""
        may_be_cut_down = self.events and self.events[-1][0] <= last_command and "\n" not in action.raw_output
        if (self.stale or (may_be_cut_down and not action.range)) and not action.says_unchanged:
            self.events = []
        if self.state == "deleted":
            self.state = "read"
        self.stale = False
        self.events.append((self.time, action))

    def note_write(self, event: Replacement | str | None) -> None:
        """A whole new text, or a deletion, leaves no doubt about what the file holds."""
        if not isinstance(event, Replacement):
            self.stale = False
        if event is None:
            self.state, self.events = "deleted", []
        else:
            self.state = "changed"
            self.events.append((self.time, event))
            if event == Replacement("", ""):  # The edit is in a form that we cannot apply.
                self.events = []


def files(timeline: Iterable[tuple[int, Action]]) -> list[File]:
    """The files that some actions read or changed, the most recent first."""
    workspace = _Workspace()
    last_command = -1
    for time, action in timeline:
        if action.kind == "run" or (action.rewritten_files and not action.failed):
            workspace.note_command(action, time)
            if not action.only_looks:
                last_command = time
        elif action.is_uncertain and action.kind == "write":
            workspace.doubt(_name_of(path) for path, _ in action.written)
        elif action.is_uncertain and action.kind == "read" and action.pair.result:
            if not workspace.has_namesake(action.path):  # What it showed is unknown, so it renews nothing.
                workspace.touch(action.path, time)
        elif not action.worked:
            continue
        elif action.kind == "read":
            workspace.touch(action.path, time).note_read(action, last_command)
        elif action.kind == "write":
            for path, event in action.written:
                written = workspace.touch(path, time)
                written.note_write(event)
                for other in workspace.may_be(written.path):
                    other.stale = True
    return workspace.files()


class _Workspace:
    """The files so far. One command may concern thousands, so a file only learns of commands when it is next wanted."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[File]] = {}
        self._by_path: dict[str, File] = {}
        self._by_ending: dict[str, set[File]] = {}  # Under each shorter form of their paths.
        self._commands = 0  # How many there have been. The next four hold such numbers.
        self._caught_up: dict[File, int] = {}
        self._all_doubted = 0
        self._doubted: dict[str, int] = {}  # By name.
        self._edited = _LastNamed()
        self._removed = _LastNamed()  # The times at which paths, which may be folders', were removed.

    def files(self) -> list[File]:
        """All of them, the most recent first."""
        found = [file for namesakes in self._by_name.values() for file in namesakes]
        for file in found:
            self._catch_up(file)
            if self._removed.latest > file.time:
                file.stale |= any(self._removed.since(file.time, folder) for folder in folders_of(file.path))
        return sorted(found, key=lambda file: -file.time)

    def has_namesake(self, path: str) -> bool:
        return _name_of(path) in self._by_name

    def may_be(self, path: str) -> list[File]:
        """The files whose path is a longer or a shorter form of this one. From another folder, it would name them."""
        if all(file.path == path for file in self._by_name.get(_name_of(path), ())):  # Most names are one file's.
            return []
        shorter = (self._by_path[ending] for ending in _endings(path) if ending in self._by_path)
        return [*self._by_ending.get(path, ()), *shorter]

    def touch(self, path: str, time: int) -> File:
        """The file that a call has just read or written."""
        file, path = self._known_as(path), path.removeprefix("./")
        if file is None:
            file = File(path)
            self._by_name.setdefault(file.name, []).append(file)
            self._caught_up[file] = self._commands
            self._index(file)
        self._catch_up(file)
        if len(path) > len(file.path):
            del self._by_path[file.path]
            file.path = path
            self._index(file)
        file.time = time
        return file

    def doubt(self, names: Iterable[str] | None) -> None:
        """Note a command that may have changed the files of these names, or any file."""
        self._commands += 1
        if names is None:
            self._all_doubted = self._commands
        for name in names or ():
            self._doubted[name] = self._commands

    def note_command(self, action: Action, time: int) -> None:
        self.doubt(action.rewritten_files)
        for path in action.changed_files:
            if "*" in path or self.has_namesake(path):
                self._edited.note(path, self._commands)
        for path in action.removed_files:
            # A fuller path than the file's own may lead anywhere, so a deletion by it proves nothing.
            if (gone := self._known_as(path)) and gone.path.endswith(path.removeprefix("./")):
                self._catch_up(gone)
                gone.note_write(None)
            self._removed.note(path, time)

    def _catch_up(self, file: File) -> None:
        """What was known of a file goes once a command has edited it. A formatter or git may have left it as it was."""
        seen, self._caught_up[file] = self._caught_up[file], self._commands
        if self._all_doubted > seen or self._doubted.get(file.name, 0) > seen:
            file.stale = True
        if self._edited.latest > seen and self._edited.since(seen, file.path):
            file.stale, file.events = True, []

    def _known_as(self, path: str) -> File | None:
        """The file that a path names. A relative path is the same file as the one absolute path that ends in it."""
        path = path.removeprefix("./")
        if path in self._by_path:
            return self._by_path[path]
        same = [file for file in self.may_be(path) if is_absolute(max(path, file.path, key=len))]
        return same[0] if len(same) == 1 else None

    def _index(self, file: File) -> None:
        self._by_path[file.path] = file
        for ending in _endings(file.path):
            self._by_ending.setdefault(ending, set()).add(file)


class _LastNamed:
    """When paths were last named, in any form that `may_name` accepts. Times must not go back."""

    def __init__(self) -> None:
        self.latest = -1
        self._whole: dict[tuple[str, ...], int] = {}
        self._endings: dict[tuple[str, ...], int] = {}
        self._patterns: dict[str, int] = {}

    def note(self, path: str, time: int) -> None:
        self.latest = time
        if "*" in path:
            self._patterns[path] = time
        elif names := names_upwards(path):
            self._whole[names] = time
            self._endings |= {names[:length]: time for length in range(1, len(names) + 1)}

    def since(self, time: int, path: str) -> bool:
        """Whether a path may have been named after this time."""
        names = names_upwards(path)
        return (
            self._endings.get(names, -1) > time
            or any(self._whole.get(names[:length], -1) > time for length in range(1, len(names)))
            or any(when > time and may_name(pattern, path) for pattern, when in self._patterns.items())
        )


def _endings(path: str) -> Iterator[str]:
    """The shorter forms of a path, as they are written in each of its folders."""
    while "/" in path:
        path = path.partition("/")[2]
        yield path


def _contradicts(new: Piece, old: Piece) -> bool:
    """Whether a read lacks a line that an earlier one had in the same place, so that someone has changed the file."""
    if not (new.line and old.line) or GAP in new.text or GAP in old.text:
        return False
    first = new.line - old.line + _DRIFT * (new.line > 1)
    last = new.line - old.line + new.text.count("\n") - _DRIFT
    if last <= 0 or old.text in new.text:
        return False
    doubtful = set(old.text.split("\n", last)[max(0, first) : last]).difference(new.text.split("\n"))
    return any(line.strip() not in new.text for line in doubtful)


def _name_of(path: str) -> str:
    return path.rpartition("/")[2].rpartition("\\")[2]


def _confirms(read: Action, pieces: list[Piece]) -> bool:
    """Whether a read gave a notice in place of the text. In any wording, one new line for a whole file is such."""
    text, _, whole = read.excerpt
    is_one_new_line = whole and "\n" not in text and len(pieces) == 1 and text not in pieces[0].text
    return read.says_unchanged or (is_one_new_line and pieces[0].text.count("\n") > 2)


def _apply(change: Replacement, time: int, pieces: list[Piece]) -> None:
    """Edit the pieces that hold the old text. One that holds only part of it loses the lines that are now untrue."""
    old, new = change.old.replace("\r\n", "\n"), change.new.replace("\r\n", "\n")
    removed_lines = set(change.removed_lines)
    applied = False
    for piece in pieces if old else ():
        if old in piece.text:
            piece.text = piece.text.replace(old, new, -1 if change.everywhere else 1)
            applied = True
            continue
        text = GAP.join(_without_overlap(stretch, old, new) for stretch in piece.text.split(GAP))
        if text != piece.text or any(line in text for line in removed_lines):
            piece.text = "\n".join(GAP if line in removed_lines else line for line in text.split("\n"))
            piece.whole = False
    if not applied:
        for piece in pieces:
            piece.whole = False
        pieces.append(Piece(new, time))


def _without_overlap(stretch: str, old: str, new: str) -> str:
    """Some unbroken text, with gaps for the lines that were changed by an edit that reaches beyond it."""
    if stretch.strip("\n") in old:
        return _with_gaps(stretch, new) if _WORD.search(stretch) else stretch
    stretch = _without_overlap_at_end(stretch, old, new)
    return _without_overlap_at_end(stretch[::-1], old[::-1], new[::-1])[::-1]  # Read backwards, a start is an end.


def _without_overlap_at_end(stretch: str, old: str, new: str) -> str:
    """To be more than chance, an overlap must have a word, and the old text's first line or enough of it."""
    known, blank = stretch.rstrip("\n"), len(old) - len(old.lstrip())
    opening = old[:blank] + old[blank : blank + SIGNIFICANT].partition("\n")[0]
    start = known.find(opening, max(0, len(known) - len(old)))
    while start >= 0 and not old.startswith(known[start:]):
        start = known.find(opening, start + 1)
    if start < 0 or not _WORD.search(known, start):
        return stretch
    line = known.rfind("\n", 0, start) + 1
    return stretch[:line] + _with_gaps(stretch[line:], stretch[line:start] + new)


def _with_gaps(before: str, after: str) -> str:
    """A text with a gap for each line that its later form lacks."""
    kept = {"", *after.split("\n")}
    return "\n".join(line if line in kept else GAP for line in before.split("\n"))
