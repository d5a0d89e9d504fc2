"""The ledger's files: what is known of each one's text, replayed from reads, writes and edits. No disk is read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from .. import tools
from ..actions import Action

_OLD = ("old_string", "oldText", "old_str", "oldString", "old_text", "search", "old")
_NEW = ("new_string", "newText", "new_str", "newString", "new_text", "replace", "new", "insert_text", "new_source")
_NUMBER = re.compile(r"\n *+(\d{1,9}+)(?:→|\t|\| ?|$)", re.MULTILINE)
_NOTICE = re.compile(r"\n\n?(?:\.\.\. \(|\[)(?:\d+ more lines|Showing lines|Truncated|File truncated).*\Z")
_ELISION = re.compile(r".*(?:…\d+ (?:tokens|chars) truncated…|\[… .* left out …\]|<response clipped>).*")
_MOST_PIECES = 60
GAP = "⋮"


class Change(NamedTuple):
    """Some text of a file became other text. With no old text, the place is unknown."""

    old: str
    new: str
    everywhere: bool = False


@dataclass(slots=True)
class Piece:
    """Lines of a file that were seen together."""

    text: str
    time: int
    line: int = 0
    """About where it starts, or 0 if that is unknown."""
    whole: bool = False


@dataclass(eq=False)
class File:
    """One file, under the fullest of the paths by which it was named."""

    path: str
    time: int = 0
    """The step that last read or changed it."""
    state: str = "read"
    stale: bool = False
    events: list[tuple[int, Action | Change | str]] = field(default_factory=list)
    """Reads, changes, and whole new texts."""

    @cached_property
    def pieces(self) -> list[Piece]:
        """The known text, oldest first. Working it out is the costly part, so it waits until it is wanted."""
        pieces: list[Piece] = []
        for time, event in self.events:
            if isinstance(event, Change):
                _apply(pieces, event, time)
            else:
                piece = Piece(event, time, 1, whole=True) if isinstance(event, str) else _seen(event, time)
                pieces = [piece] if piece.whole else [*pieces, piece]
            del pieces[:-_MOST_PIECES]
        return pieces


def files(timeline: list[tuple[int, Action]]) -> list[File]:
    """The files that some actions read or changed, the most recent first."""
    known: dict[str, list[File]] = {}

    def touch(path: str, time: int) -> File:
        path = path.removeprefix("./")
        namesakes = known.setdefault(path.rpartition("/")[2].rpartition("\\")[2], [])
        same = [f for f in namesakes if f.path == path] or [
            f for f in namesakes if f.path.endswith("/" + path) or path.endswith("/" + f.path)
        ]
        if len(same) != 1:
            namesakes += (same := [File(path)])
        same[0].path, same[0].time = max(path, same[0].path, key=len), time
        return same[0]

    rewritten = -1
    for time, action in timeline:
        if action.kind == "run":
            named = action.once(_rewritten)
            rewritten = time if named is None else rewritten
            for name in named or ():
                for file in known.get(name, ()):
                    file.stale = True
        elif action.failed or action.pair.result is None:
            continue
        elif action.kind == "read":
            file = touch(action.path, time)
            if file.stale:
                file.events, file.stale = [], False
            file.events.append((time, action))
        elif action.kind == "write":
            for path, event in action.once(_written):
                file = touch(path, time)
                file.state = "deleted" if event is None else "changed"
                file.stale &= isinstance(event, Change)
                file.events = [] if event is None else [*file.events, (time, event)]
    found = sorted((file for namesakes in known.values() for file in namesakes), key=lambda file: -file.time)
    for file in found:
        file.stale |= file.time < rewritten
    return found


def _rewritten(action: Action) -> list[str] | None:
    named = tools.may_rewrite(action.command)
    return None if named is None else re.findall(r"[\w.-]+", named)


def _written(action: Action) -> list[tuple[str, Change | str | None]]:
    return list(_writes(action))


def _seen(action: Action, time: int) -> Piece:
    piece = action.once(_read)
    return Piece(piece.text, time, piece.line, piece.whole)


def _writes(action: Action) -> Iterator[tuple[str, Change | str | None]]:
    """Each file's change, whole new text, or None for its deletion."""
    if action.content is not None:
        yield action.path, action.content
    elif "*** Begin Patch" in action.said or not action.path:
        yield from _patch(action.said)
    else:
        several = action.arguments.get("edits")
        for edit in several if isinstance(several, list) else [action.arguments]:
            if isinstance(edit, dict):
                old, new = action.text(*_OLD, within=edit), action.text(*_NEW, within=edit)
                yield action.path, Change(old or "", new or "", bool(edit.get("replace_all")))


def _patch(patch: str) -> Iterator[tuple[str, Change | str | None]]:
    sections = re.split(r"^\*\*\* (Add|Update|Delete) File: (.*)\n?", patch, flags=re.MULTILINE)
    for verb, path, body in zip(sections[1::3], sections[2::3], sections[3::3], strict=True):
        for hunk in re.split(r"^@@.*\n", body, flags=re.MULTILINE) if verb != "Delete" else ():
            lines = hunk.partition("\n***")[0].rstrip("\n").split("\n")
            old, new = ("\n".join(line[1:] for line in lines if line[:1] in signs) for signs in (" -", " +"))
            if old or new:
                yield path.strip(), new if verb == "Add" else Change(old, new)
        if verb == "Delete":
            yield path.strip(), None


def _read(action: Action) -> Piece:
    notice = _NOTICE.search(action.output, max(0, len(action.output) - 400))
    text = action.output[: notice.start()] if notice else action.output
    start = re.search(r"^(?:offset=|start_?[lL]ine=|\w+_range=\[)?(\d{1,9})", action.range)
    line = int(start[1]) if start else 0 if action.range and "=" not in action.range else 1
    first, second = _NUMBER.match("\n" + text[:40]), _NUMBER.search(text)
    if first and second and int(second[1]) == int(first[1]) + 1:
        line, text = int(first[1]), _NUMBER.sub("\n", "\n" + text)[1:]
    elided = "…" in text or "<response clipped>" in text
    text = "\n".join(GAP if _ELISION.match(row[:400]) else row for row in text.split("\n")) if elided else text
    whole = not (action.range or notice or GAP in text) and len(text) > 0 and text.count("\n") < 1999
    return Piece(text, 0, line, whole)


def _apply(pieces: list[Piece], change: Change, time: int) -> None:
    old, new = change.old.replace("\r\n", "\n"), change.new.replace("\r\n", "\n")
    gone = {line for line in old.split("\n") if len(line.strip()) > 12} - set(new.split("\n"))
    applied = False
    for piece in pieces:
        if old and old in piece.text:
            piece.text, applied = piece.text.replace(old, new, -1 if change.everywhere else 1), True
        elif any(line in piece.text for line in gone):  # It holds part of the old text, which is no longer true.
            piece.text = "\n".join(GAP if line in gone else line for line in piece.text.split("\n"))
            piece.whole = False
    if not applied:
        for piece in pieces:
            piece.whole = False
        pieces.append(Piece(new, time))
