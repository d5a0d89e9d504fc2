"""A file's text, as reads show it and as patches change it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from .._core.cache import cached_property, caching_words
from .._text.passages import SIGNIFICANT
from . import agents

GAP = "⋮"
"""Stands on a line of its own, for lines that are not known."""

_LINE_NUMBER = re.compile(r"\n *+(\d{1,9}+)(?:→|\t|\| ?|$)", re.MULTILINE)
_PARTIAL_NOTICE = re.compile(rf"\n\n?(?:\.\.\. \(|\[)(?:{agents.any_of('results', 'partial_reads')}).*\Z")
_ELISION = re.compile(rf"\[… .{{0,80}} left out …\]|{agents.any_of('results', 'elisions')}")
_FIRST_LINE = re.compile(r"(?:offset=|start_?[lL]ine=|\w+_range=\[)?(\d{1,9})")
_USUAL_LIMIT = 2000  # Lines. Many tools stop here without saying so.


class Excerpt(NamedTuple):
    """What one read showed."""

    text: str
    line: int
    """About which line the text starts at, or 0 if that is unknown."""
    whole: bool


@dataclass(frozen=True)
class Replacement:
    """Some text of a file became other text. With no old text, the place is unknown."""

    old: str
    new: str
    everywhere: bool = False

    @cached_property
    def removed_lines(self) -> tuple[str, ...]:
        """The lines that the file no longer has, apart from those too short to be known again."""
        kept = set(self.new.splitlines())
        return tuple(line for line in self.old.splitlines() if line not in kept and len(line.strip()) > SIGNIFICANT)


class FileWrite(NamedTuple):
    """What became of one file."""

    path: str
    event: Replacement | str | None
    """A change, its whole new text, or None for its deletion."""


def may_name(pattern: str, path: str) -> bool:
    """Whether two paths may be one file's. Either may be relative, and the first may have a `*`."""
    wanted_names, names = names_upwards(pattern), names_upwards(path)
    for wanted, name in zip(wanted_names, names, strict=False):
        if wanted != name and not ("*" in wanted and fnmatchcase(name, wanted)):
            return False
    return bool(wanted_names and names)


@caching_words(1 << 12)
def names_upwards(path: str) -> tuple[str, ...]:
    """The name of a file, and then those of its folders."""
    return tuple(name for name in reversed(path.split("/")) if name not in ("", ".", "..", "~"))


def folders_of(path: str) -> list[str]:
    """The folders that a file is in, as far as its path shows."""
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]


def excerpt(output: str, range: str) -> Excerpt:
    """The file's own text in the output of a read, without line numbers or notices. `range` is what was asked for."""
    text = output
    notice = _PARTIAL_NOTICE.search(output, max(0, len(output) - 400))
    if notice:
        text = output[: notice.start()]
    line = _first_line(range)

    # A single line number could be the file's own text. Two in sequence are the tool's.
    first, second = _LINE_NUMBER.match("\n" + text[:40]), _LINE_NUMBER.search(text)
    if first and second and int(second[1]) == int(first[1]) + 1:
        line, text = int(first[1]), _LINE_NUMBER.sub("\n", "\n" + text)[1:]
    if _ELISION.search(text):
        text = "\n".join(map(_gap_if_elided, text.split("\n")))

    partial = range or notice or GAP in text or text.count("\n") + 1 >= _USUAL_LIMIT
    return Excerpt(text, line, whole=bool(text) and not partial)


def patched(patch: str) -> Iterator[FileWrite]:
    """What a patch in the `apply_patch` form does."""
    sections = re.split(r"^\*\*\* (Add|Update|Delete) File: (.*)\n?", patch, flags=re.MULTILINE)
    for verb, path, body in zip(sections[1::3], sections[2::3], sections[3::3], strict=True):
        if verb == "Delete":
            yield FileWrite(path.strip(), None)
            continue
        if moved := re.match(r"\*\*\* Move to: (.*)\n?", body):
            yield FileWrite(path.strip(), None)
            path, body = moved[1], body[moved.end() :]
        for hunk in re.split(r"^@@.*\n", body, flags=re.MULTILINE):
            lines = hunk.partition("\n***")[0].rstrip("\n").split("\n")
            old = "\n".join(line[1:] for line in lines if line[:1] in " -")
            new = "\n".join(line[1:] for line in lines if line[:1] in " +")
            if not (old or new):
                continue
            if verb == "Add":
                yield FileWrite(path.strip(), new)
            else:
                yield FileWrite(path.strip(), Replacement(old, new))


def _first_line(range: str) -> int:
    if start := _FIRST_LINE.match(range):
        return int(start[1])
    if range and "=" not in range:  # The range is a shell command, such as `tail`.
        return 0
    return 1


def _gap_if_elided(line: str) -> str:
    if _ELISION.search(line[:400]):
        return GAP
    return line
