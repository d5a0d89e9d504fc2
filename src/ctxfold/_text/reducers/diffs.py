"""Unified diffs: every file with its counts of added and removed lines, and then its hunks, commit by commit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from ..._core.report import pluralize
from ..shortening import fair_share, lines_left_out
from .by_file import ByFile, FilePieces
from .choosing import ChosenLines, cut, mentioned
from .source import LongText, Shorten

_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_GIT = re.compile(r'diff --git "?\S.* "?[bwi]/(.*?)"?$|diff --git \S+ (\S+)$')
_STATES = {"new file": "new", "deleted file": "deleted", "Binary files": "binary", "old mode": "mode changed"}
_HEADER = ("index ", "--- ", "+++ ", "new mode", "similarity ", "dissimilarity ", "rename ", "copy ")
_ASIDE = ("Only in ", "Binary files ")  # What `diff -r` says between files.
# How a commit's header opens: with its id, perhaps after a word such as `commit`.
_OPENING = re.compile(r"(\S{1,20} ++)??(?:\d+:)?[0-9a-f]{7,64}(?!\S)")
_BRIEF, _LONGEST_LINE = 6, 160  # The lines of a header that are always shown with it, and the characters of one.
_BEST, _MENTIONED, _HEADERS = 3, 0.45, 0.7  # The mentioned commits, and shares of the size.
_USEFUL = 1200  # Characters. In less, no hunk of a commit would show.


@dataclass
class _Commit:
    """Some lines that are no diff, such as a commit's id and message, and the files that follow them."""

    start: int
    header: list[str] = field(default_factory=list)
    files: dict[str, FilePieces] = field(default_factory=dict)

    def file(self, path: str) -> FilePieces:
        return self.files.setdefault(path, FilePieces(path))

    @cached_property
    def brief(self) -> list[int]:
        """The header's first paragraph and the line after it, which is the subject."""
        filled = [at for at, line in enumerate(self.header) if line.strip()][:_BRIEF]
        return filled[: 1 + sum(at == number for number, at in enumerate(filled))]


def reducer(source: LongText) -> Shorten | None:
    """Takes a text that is mostly whole hunks."""
    if "\n@@ -" not in source.text:
        return None
    commits, asides = _commits(source.lines)
    other = [*(line for commit in commits for line in commit.header), *asides]
    if not any(commit.files for commit in commits) or 2 * len(other) > len(source.lines):
        return None
    if len(commits) > 1 and (len(commits) > 2 or commits[1].files or commits[0].header):
        return _CommitSeries(source, commits).within
    files = list(commits[0].files.values())
    about = f"A diff of {pluralize(len(files), 'file')}, too long to show whole. What is below is not a valid patch."
    return ByFile(source, about, files, other).within


def _commits(lines: list[str]) -> tuple[list[_Commit], list[str]]:
    """The commits, and the lines between files that head nothing. There are none if a hunk's counts are not true."""
    commits, asides, at = [_Commit(0)], [], 0
    file, is_named = None, False
    while at < len(lines):
        line, end, commit = lines[at], at + 1, commits[-1]
        following = "".join(lines[end : end + 1])
        if git := _GIT.match(line[:1000]):
            file, is_named = commit.file(git[1] or git[2]), True
        elif line.startswith("--- ") and following.startswith("+++ ") and not is_named:
            path = (line if following.startswith("+++ /dev/null") else following)[4:].partition("\t")[0]
            file, end = commit.file(path), end + 1
        elif file and (hunk := _HUNK.match(line)):
            end, is_named = _end_of_hunk(lines, end, int(hunk[1] or 1), int(hunk[2] or 1)), False
            if not end:
                return [], []
            file.pieces.append("\n".join(lines[at:end]))
        elif file and is_named and line.startswith(("rename from ", "copy from ")):
            _note(file, line.replace("rename from", "was", 1))
        elif file and is_named and line.startswith(tuple(_STATES)):
            _note(file, next(state for opening, state in _STATES.items() if line.startswith(opening)))
        elif line.startswith(_ASIDE):
            asides.append(line)
        elif is_named and line.startswith(_HEADER):
            pass
        elif line.startswith("\\ ") or (line.startswith("diff ") and following.startswith("--- ")):
            is_named = False
        elif line.strip() or not commit.files:
            # A commit without a diff, such as a merge, ends where the next id is.
            if commit.files or (commit.header and _opens_another(commit.header[0], line)):
                commits.append(commit := _Commit(at))
            commit.header.append(line)
            file, is_named = None, False
        at = end
    for file in (file for commit in commits for file in commit.files.values()):
        if file.pieces:
            added, removed = (sum(piece.count(f"\n{sign}") for piece in file.pieces) for sign in "+-")
            _note(file, f"{pluralize(len(file.pieces), 'hunk')}, +{added} -{removed}")
        file.count = file.count or "no hunks"
    return commits, asides


def _note(file: FilePieces, fact: str) -> None:
    """Add to what is said beside a file's name. Several things can be true at once, such as deleted and binary."""
    if fact not in file.count.split(", "):
        file.count = f"{file.count}, {fact}" if file.count else fact


def _opens_another(first: str, line: str) -> bool:
    """Whether a line opens a header. After one that has an id, only the same word does, since fields have ids too."""
    opening, before = _OPENING.match(line), _OPENING.match(first)
    return opening is not None and (before is None or opening[1] == before[1])


def _end_of_hunk(lines: list[str], at: int, old: int, new: int) -> int:
    """Where a hunk ends by its own counts, since a removed line can look like a file's header. 0 if it is damaged."""
    while at < len(lines) and (old > 0 or new > 0) and lines[at][:1] in ("", " ", "+", "-", "\\"):
        old -= lines[at][:1] in ("", " ", "-")
        new -= lines[at][:1] in ("", " ", "+")
        at += 1
    # A harness may strip the blank lines of context at the very end.
    return at if old == new == 0 or (at == len(lines) and old == new) else 0


class _CommitSeries:
    """Several commits. Each that is shown has its header, and under that only its own files."""

    def __init__(self, source: LongText, commits: list[_Commit]) -> None:
        self._source, self._commits = source, commits
        self._ends = [*(commit.start for commit in commits[1:]), len(source.lines)]
        texts = ["\n".join(source.lines[one.start : end]) for one, end in zip(commits, self._ends, strict=True)]
        self._lengths = list(map(len, texts))
        by_header = mentioned(["\n".join(commit.header) for commit in commits], source.asked)
        self._mentioned = list(dict.fromkeys([*by_header[:1], *mentioned(texts, source.asked)]))
        self._files = [ByFile(source, "", list(commit.files.values()), []) for commit in commits]

    def within(self, size: int) -> str:
        shown, expected = [], 0
        for at, extra in sorted(self._shares(size).items()):
            if self._commits[at].start > expected:
                shown.append(lines_left_out(expected + 1, self._commits[at].start))
            shown += self._shown(at, extra)
            expected = self._ends[at]
        if expected < self._ends[-1]:
            shown.append(lines_left_out(expected + 1, self._ends[-1]))
        about = "Several diffs, each under its own header, too long to show whole. What is below is not a valid patch."
        return "\n".join([self._source.note(about), *shown])

    def _shares(self, size: int) -> dict[int, int]:
        """The commits to show, each with the characters that it gets beyond its brief form."""
        best = self._mentioned[:_BEST]
        cap = fair_share([self._lengths[at] for at in best], int(_MENTIONED * size))
        shares = {at: min(cap, self._lengths[at]) for at in best}
        spare = size - sum(shares.values())
        for_headers = int(_HEADERS * spare)
        for at in dict.fromkeys(chain(self._mentioned[: 3 * _BEST], range(len(self._commits)))):
            cost = sum(len(line) + 1 for line in self._shown(at, 0))
            if (for_headers := for_headers - cost) < 0:
                break
            shares.setdefault(at, 0)
            spare -= cost
        others = [at for at in shares if at not in best]
        cap = max(_USEFUL, fair_share([self._lengths[at] for at in others], spare))
        for at in others:
            shares[at] = max(0, min(cap, self._lengths[at], spare))
            spare -= shares[at]
        for at in best:
            shares[at] += max(0, spare) // len(best)
        return shares

    def _shown(self, at: int, extra: int) -> Iterator[str]:
        commit = self._commits[at]
        brief = [cut(commit.header[line], _LONGEST_LINE) for line in commit.brief]
        yield from brief
        if rest := [line for line in commit.header[max(commit.brief, default=0) + 1 :] if line.strip()]:
            message = ChosenLines(rest, extra // 3 if commit.files else extra, numbered=False)
            if extra:
                message.take(mentioned(rest, self._source.asked)[:_BEST])
                message.take_unbroken(range(len(rest)))
            yield (text := str(message))
            extra -= len(text)
        if commit.files and extra >= min(_USEFUL, self._lengths[at]) // 3:
            yield from self._files[at].body(extra)
        elif len(commit.files) > _BEST:
            yield f"[… {len(commit.files):,} files left out …]"
        else:
            yield from (f"{file.path} ({file.count})" for file in commit.files.values())
