"""What a shell command does, as far as its text shows."""

import re
import shlex
from typing import NamedTuple

from .._core.cache import caching_text
from . import agents

_CHANGE_DIRECTORY = re.compile(r"\s*cd\s+\S+\s*(?:&&|;)\s*")
_PRINTERS = ("cat", "nl", "sed", "head", "tail", "bat")
_WHOLE_PRINTERS = ("cat", "nl", "bat")
_STAGES = re.compile(r"&&|\|\|?|[;\n]")
_IN_PLACE = re.compile(r"\b(?:sed|perl) +-\w*i")
_REWRITES = re.compile(rf"{_IN_PLACE.pattern}|fmt +-w\b|\s--(?:write|fix)\b|(?:^|\s)(?:mv|rm|tee|patch|black|format)\s")
_REDIRECT = re.compile(r"(?<![-=>2&])>>? *([\w./~-]+)|\bcp .* (\S+)")
_COMPARES = re.compile(r"(?:git )?(?:[ef]?grep|rg|ag|diff|cmp|test|which|pgrep|command -v|\[)\s")
_LOCAL_EFFECT, _LOOKUP, _QUIET = (
    re.compile(agents.any_of("shell", key)) for key in ("local_effects", "lookups", "quiet")
)
_EFFECT = re.compile(f"{agents.any_of('shell', 'effects')}|{_LOCAL_EFFECT.pattern}")
_CHECK = re.compile(r"test|check|lint|build|make|spec|verify|vet|tsc|mypy|tox")
_TO_OUTPUT = re.compile(r" [12]?>&[12]| 2> ?/dev/null")
_PROGRAM = re.compile(r"\S+(?: run)?(?: [a-z][a-z:-]*(?= |$))?")
_RUNNERS = re.compile(rf"(?:[({{] *)?(?:(?:{agents.any_of('shell', 'runners')}) +)*")
_REHEARSAL = re.compile(r" (?:--dry-run|--help|--abort|--version|--collect-only)\b")
_HEREDOC = re.compile(r"""(?s)(\$\(cat )?<<-? ?['"]?(\w+)['"]?[^\n]*\n([^\n]*).*?(?:\n\s*\2\b(?(1)\s*\))|\Z)""")
_STAGE = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|\\.|[<>]&|&>|[^;&|\n])++""", re.DOTALL)
_INCIDENTAL = re.compile(r""" (?:-a?m|--message|--title|--body)[ =](?:"[^"]*"|'[^']*'|\S+)| \d?[<>]+&? ?\S+| -\S*""")
_QUOTED_SCRIPT = r"""(?s:'([^']*)'|"(.*)")"""
_SUBSHELL = re.compile(rf"(?:\S*/)?(?:ba|z)?sh -\w*c {_QUOTED_SCRIPT}")
_REMOTE = re.compile(rf"ssh [^'\"]+ {_QUOTED_SCRIPT}")
_INTERPRETER = re.compile(r"(?:ba|z)?sh|python[\d.]*|node|ruby|perl")
_LONGEST = 20_000  # Characters of a command that are looked at.
_REWRITES_ALL = re.compile(
    r"\bgit +(?:checkout(?! -b)|switch(?! -c)|stash|reset --hard|restore|pull|merge |rebase|apply|revert)"
)


class PrintedFile(NamedTuple):
    """A file that a command prints."""

    path: str
    range: str
    """The lines that are printed, or nothing for the whole file."""


def without_cd(command: str) -> str:
    """A command without the change of directory that opens it."""
    if match := _CHANGE_DIRECTORY.match(command):
        return command[match.end() :]
    return command


def printed_file(command: str) -> PrintedFile | None:
    """The file, if all that a command does is to print some of it."""
    command = without_cd(command)
    if len(command) > 400 or not command.startswith(_PRINTERS) or re.search(r"[;&<>*$`\n]| -i", command):
        return None
    try:
        stages = [shlex.split(stage) for stage in command.split("|")]
    except ValueError:
        return None
    if not all(stage and stage[0] in _PRINTERS for stage in stages):
        return None
    program, *words = stages[0]
    files = [word for word in words if not re.fullmatch(r"-.*|\+?[\d,]+p?", word)]
    if len(files) != 1:
        return None
    if len(stages) == 1 and program in _WHOLE_PRINTERS:
        return PrintedFile(files[0], "")
    if lines := re.search(r"(\d+),(\d+)p", command):
        return PrintedFile(files[0], f"{lines[1]}-{lines[2]}")
    return PrintedFile(files[0], command)


def rewritten_files(command: str) -> list[str] | None:
    """Words among which are the names of the files that a command may change. None means that it could be any."""
    if _REWRITES_ALL.search(command):
        return None
    targets = [stage for stage in _STAGES.split(command) if _REWRITES.search(stage)]
    if targets and _IN_PLACE.search(command):  # An in-place edit's script may hold any separator.
        targets = [command]
    targets += map("".join, _REDIRECT.findall(command[:2000]))
    return re.findall(r"[\w.-]+", " ".join(targets))


def removed_files(command: str) -> list[str]:
    """The paths that a command plainly deletes, or moves elsewhere."""
    found = []
    for stage in stages(command):
        program, *words = stage.removeprefix("git ").split() or [""]
        paths = [word.strip("'\"") for word in words if not word.startswith("-")]
        if program == "rm" and "--cached" not in words:
            found += paths
        elif program == "mv" and len(paths) == 2:
            found.append(paths[0])
    return found


@caching_text(1024)
def stages(command: str) -> tuple[str, ...]:
    """The simple commands in a command, without what only starts them, such as `sudo`.

    Of a here-document only the first line is left, which for a commit is its subject.
    """
    command = command[:_LONGEST]
    if "<<" in command:
        command = _HEREDOC.sub(lambda match: re.sub(r"[\"';&|]", "", match[3]).strip() + " …", command)
    found = (stage.strip() for stage in _STAGE.findall(command.replace("\\\n", " ")))
    simple: list[str] = []
    for stage in (_RUNNERS.sub("", stage, count=1) for stage in found if stage and not stage.startswith("#")):
        if subshell := _SUBSHELL.fullmatch(stage):
            simple += stages(subshell[1] or subshell[2] or "")
        else:
            simple.append(stage)
    return tuple(simple)


def working_stages(command: str) -> list[str]:
    """The stages that do more than look."""
    return [stage for stage in stages(command) if _EFFECT.match(stage) or not _LOOKUP.match(stage)]


def effects(command: str) -> list[str]:
    """The stages that change something beyond the workspace's files, such as a commit or a deployment."""
    found = []
    for stage in stages(command):
        is_git = stage.startswith("git ")  # Only in git can a subcommand both look and change, as `branch` does.
        if _EFFECT.match(stage) and not _REHEARSAL.search(stage) and (is_git or not _LOOKUP.match(stage)):
            found.append(_TO_OUTPUT.sub("", stage))
        elif (remote := _REMOTE.match(stage)) and effects(remote[1] or remote[2] or ""):
            found.append(stage)
    return found


def is_local(effect: str) -> bool:
    """Whether an effect only rearranges the repository."""
    return bool(_LOCAL_EFFECT.match(effect))


def is_quiet(command: str) -> bool:
    """Whether a command is known to print no text from a file or from the network."""
    return bool(command) and all(_QUIET.match(stage) for stage in stages(command))


def routine(stage: str) -> str:
    """The program and subcommand of a stage, or nothing if it is a step that is only taken once."""
    program = _PROGRAM.match(stage)
    if program is None or stage.startswith("git ") or _QUIET.match(stage) or _EFFECT.match(stage):
        return ""
    if _REHEARSAL.search(stage) or program[0].endswith(" version"):
        return ""
    if _REWRITES.search(stage) or not re.fullmatch(r"[\w./-]+(?: .*)?", program[0]):
        return ""
    return program[0]


def checks_work(routine: str) -> bool:
    """Whether a routine tests or builds."""
    return bool(_CHECK.search(routine))


def attempt(stage: str) -> tuple[str, ...]:
    """What a stage tries to do, as words that its flags, messages and redirections do not change."""
    if _REHEARSAL.search(stage):
        return (stage,)
    program, *arguments = _INCIDENTAL.sub("", stage).replace("./", "").split() or [""]
    if arguments and _INTERPRETER.fullmatch(program.rpartition("/")[2]):  # The script is what is tried.
        program, *arguments = arguments
    return program.rpartition("/")[2], *arguments


def covers(worked: tuple[str, ...], failed: tuple[str, ...]) -> bool:
    """Whether one attempt's success shows that another of the same program would work now."""
    if worked == failed:
        return True
    command = " ".join(failed)
    if _EFFECT.match(command):  # The second try has added something, such as the remote to push to.
        return set(failed) <= set(worked)
    if not checks_work(routine(command)):
        return False
    if worked == ("make",):  # A bare `make` builds the first target, and not all of them.
        return False
    # A check of more, such as of a whole folder, includes a check of less.
    return all(
        any(word.startswith(wider.removesuffix("...")) for word in failed)
        and (wider in failed or not wider[-1:].isdigit())
        for wider in worked
    )


def only_compares(command: str) -> bool:
    """Whether a status of 1 just means "no"."""
    return any(_COMPARES.match(stage) for stage in stages(command)[-1:])
