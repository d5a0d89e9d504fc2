"""Unified diffs: every file with its counts of added and removed lines, and then its hunks."""

import re

from ..._core.report import pluralize
from .by_file import ByFile, FilePieces
from .source import LongText, Shorten

_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_GIT = re.compile(r'diff --git "?\S.* "?[bwi]/(.*?)"?$|diff --git \S+ (\S+)$')
_STATES = {"new file": "new", "deleted file": "deleted", "Binary files": "binary", "old mode": "mode changed"}
_HEADER = ("index ", "--- ", "+++ ", "new mode", "similarity ", "rename ", "diff ", "\\ ", *_STATES)


def reducer(source: LongText) -> Shorten | None:
    """Takes a text that is mostly hunks. A file that several commits change is counted once, with all its hunks."""
    if "\n@@ -" not in source.text:
        return None
    lines, at = source.lines, 0
    files: dict[str, FilePieces] = {}
    states: dict[str, str] = {}
    other: list[str] = []
    file, is_named = None, False
    while at < len(lines):
        line, end = lines[at], at + 1
        if git := _GIT.match(line[:1000]):
            file, is_named = files.setdefault(git[1] or git[2], FilePieces(git[1] or git[2])), True
        elif line.startswith("+++ ") and lines[at - 1].startswith("--- ") and not is_named:
            path = (lines[at - 1] if line.startswith("+++ /dev/null") else line)[4:].partition("\t")[0]
            file = files.setdefault(path, FilePieces(path))
        elif file and (hunk := _HUNK.match(line)):
            end, is_named = _end_of_hunk(lines, end, int(hunk[1] or 1), int(hunk[2] or 1)), False
            file.pieces.append("\n".join(lines[at:end]))
        elif file and line.startswith("rename from "):
            states[file.path] = f"was {line.removeprefix('rename from ')}"
        elif file and line.startswith(tuple(_STATES)):
            states[file.path] = next(state for opening, state in _STATES.items() if line.startswith(opening))
        elif not line.startswith(_HEADER):
            other.append(line)
        at = end
    if not files or 2 * len(other) > len(lines):
        return None
    for file in files.values():
        added, removed = (sum(piece.count(f"\n{sign}") for piece in file.pieces) for sign in "+-")
        counts = f"{pluralize(len(file.pieces), 'hunk')}, +{added} -{removed}" if file.pieces else ""
        file.count = ", ".join(filter(None, (states.get(file.path), counts))) or "no hunks"
    about = f"A diff of {pluralize(len(files), 'file')}, too long to show whole. What is below is not a valid patch."
    return ByFile(source, about, list(files.values()), other).within


def _end_of_hunk(lines: list[str], at: int, old: int, new: int) -> int:
    """Where a hunk ends by its own counts, since a removed line can look like a file's header."""
    while at < len(lines) and (old > 0 or new > 0) and lines[at][:1] in ("", " ", "+", "-", "\\"):
        old -= lines[at][:1] in ("", " ", "-")
        new -= lines[at][:1] in ("", " ", "+")
        at += 1
    return at
