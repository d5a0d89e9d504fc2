"""Snapshots of a page or a screen: the outline and the controls stay, and long runs of like elements go."""

import re
from collections import Counter

from .choosing import ChosenLines, mentioned
from .outline import TextOutline
from .source import LongText, Shorten

# The first word of a line, after any id, is the element's role or its tag.
_ROLE = re.compile(r"(?:uid=\S+|[\W\d])*+(\w*)")
_OUTLINE = {"heading", "h1", "h2", "h3", "main", "navigation", "form", "dialog", "alertdialog", "alert", "banner"}
_CONTROL = re.compile("button|box|input|select|radio|switch|slider|^tab$|textarea")
_ID_OR_NUMBER = re.compile(r"(?:ref|uid)=\S+|\d+")
_FEWEST_LINES = 10


def reducer(source: LongText) -> Shorten | None:
    """Takes the result of a tool of the snapshot kind that has a line for each element."""
    lines = source.lines
    if source.origin != "snapshot" or len(lines) < _FEWEST_LINES:
        return None
    roles = [match[1].lower() if (match := _ROLE.match(line)) else "" for line in lines]
    above = TextOutline(lines).above
    outline = sorted((at for at, role in enumerate(roles) if role in _OUTLINE), key=lambda at: _depth(lines[at]))
    rare = _rare(lines, roles)
    asked_for = [range(at, at + 4) for at in mentioned(lines, source.asked)]

    def within(size: int) -> str:
        chosen = ChosenLines(lines, size, headers=above)
        chosen.take(range(5), 0.1)
        chosen.take_groups(asked_for[:3], 0.25)
        chosen.take(outline, 0.35)
        chosen.take(rare, 0.3)
        chosen.take_groups(asked_for, 0.2)
        chosen.take(outline)
        chosen.take_unbroken(range(len(lines)))
        about = (
            f"A snapshot of {len(lines):,} lines, cut to its outline, its rarer elements and what matches the request."
        )
        return f"{source.note(about)}\n{chosen}"

    return within


def _rare(lines: list[str], roles: list[str]) -> list[int]:
    """The elements that are not one of a long run, such as a "Pay" among a thousand "Add". Controls come first."""
    kinds = [(role, _depth(line)) for role, line in zip(roles, lines, strict=True)]
    labels = {at: _ID_OR_NUMBER.sub("", lines[at]) for at, role in enumerate(roles) if _CONTROL.search(role)}
    of_kind, with_label = Counter(kinds), Counter(labels.values())
    ranked = []
    for at, kind in enumerate(kinds):
        alike = min(of_kind[kind], with_label[labels[at]]) if at in labels else of_kind[kind]
        if alike <= len(lines) // 10:
            ranked.append((at not in labels, alike, of_kind[kind], at))
    return [at for *_, at in sorted(ranked)]


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
