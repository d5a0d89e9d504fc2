"""Text that a harness injected, and which of it still stands.

All of it stays through a fold, whatever it says. A block goes only if a later one repeats it, replaces it or ends its
mode. So failing to recognise a block costs tokens, and nothing else.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .._core.cache import cached_property
from .._text.shortening import is_absolute, one_line
from . import agents, tools
from .actions import Action
from .file_text import may_name
from .speakers import HARNESS_TAG, PASSING_NOTICE, tag_around

Source = Literal["harness", "system", "unknown", "loaded", "result"]
"""Where a block came from, which decides its authority: a user message, in a harness's wrapper; a system message; a
user message, set apart by the user or the harness; the result of a call that loads instructions; the end of any result.
"""

_LATEST_TAG = re.compile(agents.any_of("tags", "latest"))
_FILE_HEADING = re.compile(agents.any_of("openings", "file"))
_MODE_ENDED = re.compile(agents.any_of("notices", "mode_ended"), re.IGNORECASE)
_MODE = re.compile(rf"(?i)({agents.any_of('notices', 'modes')})(?: mode\b|模式)")
_FORMER_MODE = re.compile(rf"(?i)\bmode (?:has |was )?(?:changed|switched) from ({agents.any_of('notices', 'modes')})")
_FIRST_SENTENCE = re.compile(r"(?:<[^>\n]{1,200}>)?\s*([^\n.:。]{0,80})")
_SKILL = re.compile(agents.any_of("openings", "skill"))
_SKILL_ANNOUNCED = re.compile(agents.any_of("results", "skill_announced"))
_SKILL_NAME = agents.listed("arguments", "skill")
_FIELD = re.compile(r"<([\w -]+)>")
_NUMBER = re.compile(r"\b\d+\b")
_KIND_WORDS = 3
_SKILL_FILE = "SKILL.md"
_HIDDEN_FOLDER = re.compile(r"(?:^|/)\.\w")


@dataclass(frozen=True, eq=False)
class Standing:
    """A block of injected text."""

    text: str
    source: Source
    at: int
    """The place of the block's message."""
    slot: int
    name: str = ""
    """What the block is, if that is known. A later block of the same name and source replaces it."""
    mode: str = ""
    """The mode that the block tells of, such as plan mode."""
    ends_mode: bool = False
    call: Action | None = None
    """The call in whose result the block came."""
    entry: str = ""
    """How a checkpoint showed the block, if it was read back from a checkpoint."""
    edits: tuple[str, ...] = ()
    """The files of skills that a call changed. Such a block has no text."""

    @property
    def is_skill(self) -> bool:
        """Whether the block is a skill, or the prompt of a slash command."""
        return self.name.startswith(_skill(""))

    @cached_property
    def kind(self) -> str:
        """What the block shares with the later blocks of a series, such as a hook's output at each step."""
        if self.source == "unknown" and (tag := tag_around(self.text)):
            return tag
        return self.name or " ".join(_NUMBER.sub("", self.text[:200]).split()[: 1 + _KIND_WORDS])

    @cached_property
    def outline(self) -> str:
        """The block's text without numbers, which is the same for each reading of a counter or a clock."""
        return _NUMBER.sub("", self.text or self.entry)

    @cached_property
    def paragraphs(self) -> frozenset[str]:
        """The pieces by which the block repeats another. A system message may be several notices that were joined."""
        if self.source != "system":
            return frozenset([self.text or self.entry]) - {""}
        return frozenset(map(str.strip, PASSING_NOTICE.sub("", self.text).split("\n\n"))) - {""}


def still_standing(blocks: Sequence[Standing]) -> list[Standing]:
    """The blocks that no later one has made needless, in order.

    Blocks from different sources never stand for each other, so a page cannot remove the text that it imitates.
    """
    found: list[Standing] = []
    seen: defaultdict[Source, set[str]] = defaultdict(set)
    names: set[tuple[Source, str]] = set()
    ended = set()
    edited = {path for block in blocks for path in block.edits}
    for block in reversed(blocks):
        if block.source == "loaded" and block.call and _is_source(block.call.path, edited):
            continue
        is_replaced = (block.source, block.name) in names or block.mode in ended
        if not (is_replaced or block.paragraphs <= seen[block.source]):
            found.append(block)
            seen[block.source] |= block.paragraphs
        if block.name:
            names.add((block.source, block.name))
        if block.ends_mode:
            ended.add(block.mode)
    return found[::-1]


def from_harness(text: str, at: int, slot: int, command: str | None = None) -> Standing:
    """A block in a user message. `command` is the slash command or the skill that the harness has just taken up."""
    text = text.strip()
    if skill := _SKILL.match(text):
        name = _skill(next(filter(None, skill.groups()), "").rstrip("/").rpartition("/")[2])
    elif _FILE_HEADING.match(text):
        name = _name(text.partition("\n")[0].strip("# "))
    elif command and not text.startswith(("<", "[")):
        name = _skill(command.lstrip("/"))
    else:
        name = _name_by_tag(text)
    if name:
        return Standing(text, "harness", at, slot, name)
    mode, ends = _mode_in(text)
    return Standing(text, "harness", at, slot, mode=mode, ends_mode=ends)


def from_end_of_result(text: str, action: Action, at: int, slot: int) -> Standing:
    """A block after a tool's output. A page could have written it, so it cannot end a mode."""
    return Standing(text, "result", at, slot, _name_by_tag(text), _mode_in(text)[0], call=action)


def loaded_by(action: Action) -> Standing | None:
    """A mode that a call begins or ends, or a skill that it loads or edits."""
    if _SKILL_FILE in action.pair.call.part.text and (
        edits := tuple(path for path in action.changed_files if path.endswith(_SKILL_FILE))
    ):
        return Standing("", "loaded", *(action.pair.result or action.pair.call).place, edits=edits)
    if action.kind not in ("other", "read") or action.pair.result is None or action.failed:
        return None
    at, slot = action.pair.result.place
    if tools.is_among(action.name, "proposes_plan") and action.worked:
        return Standing("", "loaded", at, slot, mode="plan", ends_mode=True)
    if tools.is_among(action.name, "enters_mode"):
        return Standing(action.output, "loaded", at, slot, mode="plan", call=action)
    # Some harnesses answer with a word, and send the skill as a message of its own.
    if tools.is_among(action.name, "loads_skill") and not announced_skill(action.output):
        # A single line may only say that the skill is loaded already, so it replaces nothing.
        name = _skill(action.text(_SKILL_NAME) or "") if "\n" in action.output else ""
        return Standing(action.output, "loaded", at, slot, name, call=action)
    folder, name = posixpath.split(action.path)
    if name == _SKILL_FILE and _reads_it_all(action) and not action.says_unchanged:
        return Standing(action.excerpt.text, "loaded", at, slot, _skill(posixpath.basename(folder)), call=action)
    return None


def announced_skill(output: str) -> str | None:
    """The name in a result that only says that a skill is coming."""
    if match := _SKILL_ANNOUNCED.fullmatch(output.strip()):
        return match[1]
    return None


def _name_by_tag(text: str) -> str:
    """The name of a block that holds a state. A harness may send only the fields that changed, so those count too."""
    tag = HARNESS_TAG.match(text)
    if tag is None or not _LATEST_TAG.fullmatch(tag[1]):
        return ""
    inside = text[tag.end() :].lstrip()
    fields = dict.fromkeys(_FIELD.findall(inside)[:7]) if inside.startswith("<") else {}
    return _name(f"the latest {tag[1]} {', '.join(fields)}")


def _mode_in(text: str) -> tuple[str, bool]:
    """The mode that a notice opens with, and whether it says that the mode is over."""
    sentence = "".join(_FIRST_SENTENCE.findall(text[:400])[:1])
    if former := _FORMER_MODE.search(sentence):
        return former[1].lower(), True
    if mode := _MODE.search(sentence):
        return mode[1].lower(), bool(_MODE_ENDED.search(sentence))
    return "", False


def _is_source(path: str, edited: set[str]) -> bool:
    """Whether a skill's file was read to be worked on, and not to be followed.

    A harness gives the full path of each skill that it offers, and installs most of them in a hidden folder.
    """
    if not path.endswith(_SKILL_FILE):
        return False
    if _HIDDEN_FOLDER.search(path):
        return any(may_name(one, path) for one in edited)
    siblings = posixpath.join(posixpath.dirname(posixpath.dirname(path)), "*", _SKILL_FILE)
    is_full = is_absolute(path) or ":" in path  # Some harnesses give a URI.
    return not is_full or any(may_name(one, path) or may_name(siblings, one) for one in edited)


def _reads_it_all(read: Action) -> bool:
    """Some agents always ask for a range of lines, and the file may end before the range does."""
    first, _, last = read.range.partition("-")
    if first == "1" and last.isdigit():
        return read.excerpt.text.count("\n") + 1 < int(last)
    return read.excerpt.whole


def _skill(name: str) -> str:
    return f"the skill {_name(name)}"


def _name(text: str) -> str:
    return one_line(text, 120).replace('"', "'")
