"""Reading a checkpoint whose originals are gone, so that the next one can keep each thing in its place."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple, get_args

from ..._core.history import Spot
from ..._meaning.standing import Source, Standing, from_harness
from .. import wording
from .said import Speech, SpeechKind, UserWords

# The headings and labels of earlier releases that have changed since.
_RELEASED = {
    "From the harness (not the user's words)": "standing",
    "来自运行环境（不是用户的原话）": "standing",
    "You concluded:": "answer",
    "你的结论：": "answer",
    "You, with the plan that the user then took up:": "plan_answer",
    "你给出了随后被用户采纳的计划：": "plan_answer",
}
_LISTS = ("effects", "jobs", "commands", "failures", "files", "plan")
_TEXTS = ("earlier", "summary", "notes")
_SOURCES: dict[str, Source] = {"standing": "harness", "set_apart": "unknown", "in_results": "result"}
_SKILL = re.compile(r"- (the skill [^:(\n]*?)(?::| \(|$)")
_USER = re.compile(r"(?:User|用户|\[(.{0,300})\](?:, in a user message|，在用户消息中))(?: ?[(（](.*)[)）])?[:：]")
_NAMED_ASSISTANT = re.compile(r"\[(.*)\](?:, in an assistant message:|，在助手消息中：)")
_FOLDER = re.compile(r"- …/ (?:stands for|代表) (.*)")
_GAP = re.compile(r"\(\d+ left out\)|（略去 \d+ 条）")
_COUNT = re.compile(r"(?:^|, )(\d{1,9}) of (.+?)(?=, \d+ of |$)")
_FENCE = re.compile("`{3,}")


class _SectionEntry(NamedTuple):
    label: str
    quoted: str | None
    whole: str


@dataclass
class ReadBack:
    """What a checkpoint held. Its working set is dropped, since that can be read again."""

    said: list[UserWords | Speech] = field(default_factory=list)
    in_progress: list[UserWords] = field(default_factory=list)
    interrupted: list[UserWords] = field(default_factory=list)
    has_gaps: bool = False
    """The checkpoint had left some of the user's turns out."""
    standing: list[Standing] = field(default_factory=list)
    lacks: set[str] = field(default_factory=set)
    """The sections of injected text from which it had left something out without naming it."""
    pinned: list[tuple[str, str]] = field(default_factory=list)
    """Each text, after the key of its label."""
    earlier: list[str] = field(default_factory=list)
    lists: dict[str, list[str]] = field(default_factory=dict)
    """The entries of the sections that are lists, as they were written, by the key of their heading."""
    effects_left_out: Counter[str] = field(default_factory=Counter)
    """How many effects of each tool it had only counted."""


def read_back(text: str, at: int, media: tuple[Spot, ...]) -> ReadBack:
    """Take apart the checkpoint in the message at this place. Any `media` beside it are the open request's."""
    found, section, folder, is_ending = ReadBack(), "", "…/", False
    for label, quoted, whole in _entries(text):
        key = _keys().get(label, "")
        if label.startswith("## "):
            section, is_ending = _keys().get(label[3:], ""), _is_of_brief(label[3:])
        elif section == "files" and (under := _FOLDER.fullmatch(label)):
            folder = under[1]
        elif section == "effects" and (counts := _counts_in(label)):
            found.effects_left_out += counts
        elif section in _LISTS and label.startswith("- "):
            # The next checkpoint may shorten another folder.
            found.lists.setdefault(section, []).append(whole.replace("…/", folder) if section == "files" else whole)
        elif section in _SOURCES and label.startswith("-"):
            found.standing.append(_standing(_SectionEntry(label, quoted, whole), _SOURCES[section], at))
        elif section in _SOURCES and key == "others_left_out":
            found.lacks.add(section)
        elif section == "dialogue" and _GAP.fullmatch(label):
            found.has_gaps = True
        elif not section and any(wording.load(language)["rules_in_doubt"] in label for language in wording.LANGUAGES):
            found.has_gaps = True  # After a second restart only the opening still says so.
        elif quoted is None:
            continue
        elif section in _TEXTS:
            # How a session ended is told in the agent's words and in tool output, so those keep their labels.
            found.earlier.append(whole if is_ending else quoted)
        elif section == "pinned" and key:
            found.pinned.append((key, quoted))
        elif section == "dialogue" and (user := _USER.fullmatch(label)):
            notes = {_keys().get(note.strip()) for note in re.split("[;；]", user[2] or "")}
            _add_turn(found, UserWords(at, quoted, was_cut="shortened" in notes, author=user[1] or ""), notes, media)
        elif section == "dialogue" and (named := _NAMED_ASSISTANT.fullmatch(label)):
            found.said.append(Speech(at, quoted, "answer", author=named[1]))
        elif section == "dialogue":
            found.said += [
                Speech(at, quoted, kind, _is_of_brief(label)) for kind in get_args(SpeechKind) if kind == key
            ]
    return found


def _counts_in(line: str) -> Counter[str]:
    """The counts by tool, if a line is the one that counts the effects that were left out."""
    for phrase, key in _keys().items():
        if key.endswith("effects_left_out") and line.startswith(opening := phrase.removesuffix("{counts}")):
            return Counter({tool: int(count) for count, tool in _COUNT.findall(line[len(opening) :])})
    return Counter()


def _add_turn(found: ReadBack, words: UserWords, notes: set[str | None], media: tuple[Spot, ...]) -> None:
    if "answering" in notes:
        words = replace(words, way="answering")
    elif "refusing" in notes:
        words = replace(words, way="refusing")
    elif "in_progress" in notes and not found.in_progress:
        words = replace(words, media=media)
    found.said.append(words)
    if "in_progress" in notes:
        found.in_progress.append(words)
    if "interrupted" in notes:
        found.interrupted.append(words)


def _standing(entry: _SectionEntry, source: Source, at: int) -> Standing:
    """The entry stays as it was written. A later block can still replace it, or end its mode."""
    known = from_harness(entry.quoted or "", at, 0)
    block = replace(known, source=source, ends_mode=False, entry=entry.whole)
    if skill := _SKILL.match(entry.label):
        return replace(block, name=skill[1], source="loaded" if source == "result" else source)
    return block if source == "harness" else replace(block, name="")


def _entries(text: str) -> Iterator[_SectionEntry]:
    """Each line outside a quotation, with the text that it quotes. So nothing that is quoted can pass for a label."""
    lines, at = text.split("\n"), 0
    while at < len(lines):
        line, following = lines[at], lines[at + 1 : at + 2]
        if following and _FENCE.fullmatch(following[0]):
            end = next((end for end in range(at + 2, len(lines)) if lines[end] == following[0]), len(lines))
            yield _SectionEntry(line, "\n".join(lines[at + 2 : end]), "\n".join(lines[at : end + 1]))
            at = end + 1
            continue
        label, is_quoted, quoted = line[:-1].rpartition(' "')
        if is_quoted and line.endswith('"'):
            yield _SectionEntry(label, quoted, line)
        else:
            yield _SectionEntry(line, None, line)
        at += 1


def _is_of_brief(phrase: str) -> bool:
    """Whether a phrase is one that a brief has in place of a checkpoint's."""
    key = _keys().get(phrase, "")
    return bool(key) and any(
        wording.for_a_brief(language)[key] == phrase != wording.load(language).get(key)
        for language in wording.LANGUAGES
    )


@cache
def _keys() -> dict[str, str]:
    """The key of each phrase, in every language."""
    wordings = (load(language) for load in (wording.load, wording.for_a_brief) for language in wording.LANGUAGES)
    phrases = (pair for one in wordings for pair in one.items())
    return {phrase: key for key, phrase in phrases} | _RELEASED
