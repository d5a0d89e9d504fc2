"""Giving hits what an index does not know: the record around a line, and who said it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..._core.data import dumps
from ..._core.owner import Owner
from ..._core.report import Hit
from ..._stores.base import Store
from ..._text.escapes import unescaped
from ..archive.records import Record

_HEADING = re.compile(r"(=== message \d+: )(.*)")
_PLAIN_SPEAKER = re.compile(r"([\w ./-]{1,80}) ===")
_FIELD = re.compile(r'\s+(?:"|[-\d]|true|false|null)')
_FARTHEST = 200  # Lines between a match and either end of its record.
_RECORD, _OPENING = 400, 150  # The most characters of a record that is shown whole, and of a longer one's start.


def described(store: Store, scope: str, hits: Sequence[Hit]) -> list[Hit]:
    """The same hits, each with its record and its speaker where it has them."""
    by_original: dict[tuple[str, str], list[int]] = {}
    for number, hit in enumerate(hits):
        by_original.setdefault((hit.conversation, hit.ref), []).append(number)

    result = list(hits)
    for (conversation, ref), numbers in by_original.items():
        owner = Owner(scope, conversation)
        lines = (store.original(owner, ref) or "").split("\n")
        folded = None
        if _HEADING.match(lines[0]):
            folded = _folded_messages(store, owner, ref)
        for number in numbers:
            hit = hits[number]
            if hit.line > len(lines):  # It has just been collected.
                continue
            text = _with_record(lines, hit.line - 1, hit.text)
            result[number] = replace(hit, text=text, speaker=_speaker(lines, hit.line - 1, folded))
    return result


def _folded_messages(store: Store, owner: Owner, ref: str) -> str | None:
    """The messages behind an original, as JSON, if a fold stored it."""
    key = Record.STEPS.key(ref)
    record = store.find(owner, [key]).get(key)
    if record is None:
        return None
    return dumps(record["messages"])


def _speaker(lines: Sequence[str], at: int, folded: str | None) -> str:
    """What the nearest heading says. A tool can print one too, so it counts only if no message has it in its text."""
    if folded is None:
        return ""
    heading = next(filter(None, (_HEADING.match(lines[above]) for above in range(at, -1, -1))), None)
    if heading is None or heading[1] in folded:
        return ""
    if plain := _PLAIN_SPEAKER.fullmatch(heading[2]):
        return plain[1]
    return ""


def _with_record(lines: Sequence[str], at: int, shown: str) -> str:
    """For a line of indented JSON, the object that it is in. Of a long one its start, where an id usually is."""
    start = _record_start(lines, at)
    if start is None:
        return shown
    end = at
    while end < min(len(lines) - 1, at + _FARTHEST) and _indent(lines[end]) > _indent(lines[start]):
        end += 1
    whole = _joined(lines[start : end + 1]).removesuffix(",")
    if len(whole) <= _RECORD:
        return whole
    return f"{_joined(lines[start:at])[:_OPENING]} … {shown}"


def _record_start(lines: Sequence[str], at: int) -> int | None:
    """The line that opens the nearest item of a list around a field, or else the outermost object in range."""
    if not _FIELD.match(lines[at]):
        return None
    start, depth = None, _indent(lines[at])
    for above in range(at - 1, max(-1, at - _FARTHEST), -1):
        if _indent(lines[above]) >= depth:
            continue
        opening, depth = lines[above].strip(), _indent(lines[above])
        if opening == "{":
            return above
        if opening.endswith('": {'):
            start = above
        elif not opening.endswith("["):
            break
    return start


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _joined(lines: Sequence[str]) -> str:
    return " ".join(unescaped(" ".join(line.strip()[: 8 * _RECORD] for line in lines)).split())
