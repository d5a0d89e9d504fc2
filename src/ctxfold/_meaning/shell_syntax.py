"""A shell command as text: its stages, and how to put it on one line without making it another command."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from .._core.cache import caching_text
from .._text.shortening import one_line, with_filters
from . import agents

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'[^']*+'"""
_SUBSTITUTION = r"\$\(((?:[^()]|\([^()]*+\))*+)\)"
_UNIT = rf"{_QUOTED}|\\.|{_SUBSTITUTION}"
_WORD = re.compile(rf"(?:{_UNIT}|\S)++", re.DOTALL)
_STAGE = re.compile(
    rf"\s*+(?:#[^\n]*+|(?P<text>(?:{_UNIT}|[<>]&|&>|(?! #)[^;&|\n])++)(?: #[^\n]*+)?(?P<joint>&&|\|\||[;&|\n]|))?",
    re.DOTALL,
)
_SUBSTITUTED = re.compile(rf"""'[^']*+'|\\.|{_SUBSTITUTION}""", re.DOTALL)
_HEREDOC = re.compile(
    r"""(?s)(?P<cat>"\$\(cat )?(?<!<)<<-? ?['"]?(?P<end>[^\W\d]\w*)['"]?(?P<rest>[^\n]*+)\n?(?P<body>.*?)"""
    r"""(?:\n[ \t]*(?P=end)\b(?(cat)\s*\)")|\Z)"""
    rf"|{_QUOTED}|\\.|(?<!\S)#[^\n]*"  # What is quoted, or is a comment, opens no document.
)
_QUOTED_WORD = re.compile(rf"(?<!\\)(?:{_QUOTED})")
_ASSIGNMENT = rf"\w+=(?:{_UNIT}|\S)*+"
_RUNNERS = re.compile(rf"[({{ ]*(?:(?:{agents.any_of('shell', 'runners')}|{_ASSIGNMENT})(?:\s+|\Z))*", re.DOTALL)
_QUOTED_SCRIPT = r"""(?s:'([^']*)'|"(.*)")"""
_SUBSHELL = re.compile(rf"(?:\S*/)?(?:ba|z)?sh -\w*c {_QUOTED_SCRIPT}")
_REMOTE = re.compile(rf"ssh [^'\"]+ {_QUOTED_SCRIPT}")
_PLAIN_PATH = re.compile(r"(?!-)[\w./~$-]+")
_LONGEST_WORD, _LONGEST_STAGE = 100, 360  # Characters.
CUT = "…"


class Stage(NamedTuple):
    """What stands between two operators."""

    written: str
    """With its variables and runners. A here-document has become a quoted word."""
    joint: str
    """The operator that follows: `|`, `&&`, `||`, `&` or `;`, which also stands for a line end."""
    bare: str
    """Without what only starts it, such as `sudo`. Nothing is left of an assignment."""
    script: str
    """What it gives to another shell to run."""
    substituted: tuple[str, ...]
    """The commands whose output becomes its words."""


PipedStages = tuple[Stage, ...]


@caching_text(1024)
def pipelines(command: str) -> tuple[PipedStages, ...]:
    """The stages of a command, in runs that are joined by pipes."""
    if "<<" in command:
        command = _HEREDOC.sub(_as_word, command)
    found: list[list[Stage]] = []
    for match in _STAGE.finditer(command.replace("\\\n", " ")):
        if written := (match["text"] or "").strip():
            if not (found and found[-1][-1].joint == "|"):
                found.append([])
            found[-1].append(_stage(written, match["joint"].strip() or ";"))
    return tuple(map(tuple, found))


def remote_script(bare: str) -> str:
    """What a stage has another machine run."""
    return _script_in(_REMOTE.match(bare))


def unquoted(text: str) -> str:
    """A text without its quoted words, which may say anything. One that could be a path only loses its quotes."""
    if '"' not in text and "'" not in text:
        return text
    return _QUOTED_WORD.sub(lambda word: word[0][1:-1] if _PLAIN_PATH.fullmatch(word[0][1:-1]) else "''", text)


def on_one_line(kept: Iterable[PipedStages | None]) -> str:
    """A command as it was written, with a mark for each cut. None stands for a pipeline that is left out."""
    parts: list[str] = []
    for pipeline in kept:
        if pipeline is None and parts[-1:] != [CUT]:
            parts.append(CUT)
        for stage in pipeline or ():
            parts.append(_shortened(stage.written) + (";" if stage.joint == ";" else f" {stage.joint}"))
    return " ".join(parts).removesuffix(";")


def _stage(written: str, joint: str) -> Stage:
    bare = _RUNNERS.sub("", written, count=1)
    if bare.endswith(")") and bare.count(")") > bare.count("("):  # The end of a group.
        bare = bare[:-1].rstrip()
    substituted = tuple(filter(None, _SUBSTITUTED.findall(written))) if "$(" in written else ()
    return Stage(written, joint, bare, _script_in(_SUBSHELL.fullmatch(bare)), substituted)


def _script_in(match: re.Match[str] | None) -> str:
    return (match[1] or match[2] or "") if match else ""


def _as_word(heredoc: re.Match[str]) -> str:
    if not heredoc["end"]:
        return heredoc[0]
    word = '"' + re.sub(r'["\\]|\$(?=\()', r"\\\g<0>", heredoc["body"]) + '"'
    return word if heredoc["cat"] else f"<<{word}{heredoc['rest']}"


def _shortened(stage: str) -> str:
    """Long words are cut first, since what comes after a message or a token may say where it went."""
    words = " ".join(_short_word(word[0]) for word in _WORD.finditer(stage))
    return words if len(words) <= _LONGEST_STAGE else with_filters(words, _LONGEST_STAGE)


def _short_word(word: str) -> str:
    """The first paragraph of a message is its subject. Data has room for all its fields."""
    subject, is_cut, _ = word.strip().partition("\n\n")
    if "://" in subject[:12] or subject.startswith(("'{", '"{')):
        short = one_line(subject, _LONGEST_STAGE // 2)
    else:
        short = with_filters(subject, _LONGEST_WORD)
    if is_cut and not short.endswith(CUT):
        short += CUT
    return short + word[-1] * (short.endswith(CUT) and word[-1] in "'\"")
