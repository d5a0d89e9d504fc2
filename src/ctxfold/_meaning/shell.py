"""What a shell command does, as far as its text shows."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .._core.cache import caching_text
from .._text.shortening import is_absolute
from . import agents
from .shell_syntax import PipedStages, Stage, on_one_line, pipelines, remote_script, unquoted

_CHANGE_DIRECTORY = re.compile(r"\s*cd\s+(\S+)\s*(?:&&|;)\s*")
_PRINTERS = ("cat", "nl", "sed", "head", "tail", "bat")
_WHOLE_PRINTERS = ("cat", "nl", "bat")
_PATH = re.compile(r"[\w./~*-]+")
_IN_PLACE = re.compile(r"\b(?:sed|perl)\b.{0,200}? (?:-[a-zE\d]*i|--in-place)")
_FORMATS = re.compile(r"fmt +-w\b|\s--(?:write|fix)\b|(?:^|\s)(?:black|format)\s")
_REWRITES = re.compile(rf"{_IN_PLACE.pattern}|(?:^|\s)(?:mv|rm|tee|patch|git restore|git checkout\b.{{0,300}} --)\s")
_REDIRECT = re.compile(r"(?<![-=>2&])>>? *(?:\$\w+|\$\{\w+\})?([\w./~-]+)|^cp .* ([\w./~-]+)")
_COMPARES = re.compile(r"(?:git )?(?:[ef]?grep|rg|ag|diff|cmp|test|which|pgrep|command -v|\[)\s")
_EFFECT, _QUIET = (re.compile(agents.any_of("shell", key)) for key in ("effects", "quiet"))
_LOOKUP, _SETTING, _HARMLESS = (
    re.compile(rf"(?:{agents.any_of('shell', key)})(?!\S)") for key in ("lookups", "settings", "harmless")
)
_LOOKS = set(agents.listed("tool_names", "looks"))
_CHECK = re.compile(r"test|check|lint|build|make|spec|verify|vet|tsc|mypy|tox")
_PROGRAM = re.compile(r"\S+(?: run)?(?: [a-z][a-z:-]*(?= |$))?")
# Before a value, `--version` says which version to install or deploy.
_REHEARSAL = re.compile(r" (?:--dry-run(?:=client|=server)?|--help|--version(?! +[^\s<>&-](?!>))|--collect-only)(?!\S)")
_INCIDENTAL = re.compile(
    r""" (?:-a?m |--(?:message|title|body)[ =]|-F - <<)(?:"(?:[^"\\]|\\.)*"|'[^']*'|\S+)| \d?[<>]+&? ?\S+| -\S*""",
    re.DOTALL,
)
_INTERPRETER = re.compile(r"(?:ba|z)?sh|python[\d.]*|node|ruby|perl")
_WHAT_IS_RUN = re.compile(rf"^(?:(?:\S*/)?(?:{_INTERPRETER.pattern}|\w+ run)(?: -\S+)* [\w./-]+(?!\S)|\S+)")
_SHOWN_WHOLE, _LONGEST_ROUTINE = 120, 200  # Characters of a command.
_REPEATS_SHOWN, _MOST_SHOWN = 6, 24  # Pipelines of one command.
_REWRITES_ALL = re.compile(
    r"\bgit +(?:-C \S+ )?"
    r"(?:checkout(?! -b)|switch(?! -c)|stash|reset --hard|restore|pull|merge |rebase|apply|revert|am |cherry-pick)"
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


def printed_file(command: str, folder: str = "") -> PrintedFile | None:
    """The file, if all that a command does is to print some of it. `folder` is where the command starts."""
    if moved := _CHANGE_DIRECTORY.match(command):
        folder, command = _path_from(folder, moved[1].strip("'\"")), command[moved.end() :]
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
    path = _path_from(folder, files[0])
    if len(stages) == 1 and program in _WHOLE_PRINTERS:
        return PrintedFile(path, "")
    if lines := re.search(r"(?<!\d)(\d++),(\d++)p", command):
        return PrintedFile(path, f"{lines[1]}-{lines[2]}")
    return PrintedFile(path, command)


def _path_from(folder: str, path: str) -> str:
    """A path as it would be written outside the folder. Two folders may each have a file of the same name."""
    if not folder or is_absolute(path):
        return path
    return posixpath.normpath(posixpath.join(folder, path))


@caching_text(1024)
def rewritten_files(command: str) -> Sequence[str] | None:
    """Words among which are the names of the files that a command may change. None means that it could be any."""
    if _REWRITES_ALL.search(command) or any(map(_edits_unnamed_files, stages(command))):
        return None
    formatted = " ".join(filter(_FORMATS.search, stages(command)))
    return tuple(path.rpartition("/")[2] for path in (*changed_files(command), *_PATH.findall(formatted)))


def _edits_unnamed_files(stage: str) -> bool:
    """Whether an editor gets its files from a patch, a pipe or a variable."""
    if stage.startswith("patch "):
        return True
    editor = _IN_PLACE.search(outside := unquoted(stage))
    if not editor:
        return False
    files = [word for word in outside[editor.end() :].split() if not word.startswith("-")][1:]  # After the script.
    return not files or any(re.fullmatch(r"\{\}|\$\S+", word) and "/" not in word for word in files)


def handed_over(command: str) -> list[str]:
    """Words among which are the paths that a command gives to a copy, or to a program of unknown workings.

    A path in an inline script counts. The program, or the script that is run, does not.
    """
    unknown = (stage for stage in effects(command) if not (is_lasting(stage) or _QUIET.match(stage)))
    copies = (stage for stage in stages(command) if stage.startswith("cp ") and stage.endswith(("/", " .")))
    words = (word for stage in (*unknown, *copies) for word in _PATH.findall(_WHAT_IS_RUN.sub("", stage)))
    return [word for word in words if "*" not in word or re.search(r"\.\w+$", word)]  # In a script, it may multiply.


@caching_text(1024)
def changed_files(command: str) -> Sequence[str]:
    """Words among which are the paths of the files that a command edits or overwrites. A path may be a pattern."""
    found = []
    for stage in stages(command):
        outside = unquoted(stage)
        if _REWRITES.search(outside):
            found += _PATH.findall(outside)
        found += map("".join, _REDIRECT.findall(outside))
    return tuple(path for path in found if path != "/dev/null")


def removed_files(command: str) -> list[str]:
    """The paths that a command plainly deletes, or moves elsewhere.

    A path ends in a slash if its removal may have been skipped or undone, or was of what a folder holds. Such a path
    names no file that is known to be gone, and only puts the files of a folder in doubt.
    """
    if not any(map(_removed_by, stages(command))):
        return []
    found = pipelines(command)
    is_gone: dict[str, bool] = {}
    for pipeline, condition in zip(found, _conditions(found), strict=True):
        for simple in (simple for stage in pipeline for simple in _commands_in(stage)):
            removed = _removed_by(simple)
            may_write = _works(simple) and not simple.startswith("git ")
            for path in _PATH.findall(simple) if may_write else changed_files(simple):
                if path in is_gone and path not in removed:
                    is_gone[path] = False
            is_gone |= {path: condition is None or is_gone.get(path, False) for path in removed}
    paths = {path[:-1] if path.endswith("/*") else path: is_sure for path, is_sure in is_gone.items()}
    return [path if is_sure else f"{path}/" for path, is_sure in paths.items()]


def _removed_by(stage: str) -> list[str]:
    program, *words = stage.removeprefix("git ").split() or [""]
    if program not in ("rm", "mv") or "--cached" in words or _REHEARSAL.search(stage):
        return []
    paths = [word.strip("'\"") for word in words if not word.startswith("-")]
    return paths if program == "rm" else paths[:1] * (len(paths) == 2)


def _conditions(found: Sequence[PipedStages]) -> Iterator[int | None]:
    """For each pipeline, the place of the nearest one that may have had it skipped, with no failure to show that."""
    open_ifs: list[int] = []
    in_chain = None
    for at, pipeline in enumerate(found):
        keywords, joint = pipeline[0].written.split(maxsplit=2)[:2], pipeline[-1].joint
        if keywords[0] == "fi":
            del open_ifs[-1:]
        yield open_ifs[-1] if in_chain is None and open_ifs else in_chain
        if keywords[0] == "if" or keywords in (["then", "if"], ["else", "if"], ["do", "if"]):
            open_ifs.append(at)
        if joint == "||" or (joint == "&&" and _COMPARES.match(pipeline[-1].bare)):
            in_chain = at
        elif joint != "&&":
            in_chain = None


@caching_text(1024)
def stages(command: str) -> tuple[str, ...]:
    """The simple commands in a command, without what only starts them, such as `sudo`."""
    return tuple(simple for pipeline in pipelines(command) for stage in pipeline for simple in _commands_in(stage))


def working_stages(command: str) -> list[str]:
    """The stages that do more than look."""
    return list(filter(_works, stages(command)))


def hides_status(command: str) -> bool:
    """Whether a command can end with a status of 0 although its work failed, as in `make | tail` or `make; ls`."""
    found = pipelines(command)
    counts = True  # Whether the status of this pipeline would be the command's.
    for at, pipeline in reversed(list(enumerate(found))):
        joint = pipeline[-1].joint
        counts &= joint == "&&" or (joint == ";" and at == len(found) - 1)
        for stage in pipeline:
            is_piped = stage.joint == "|" and "pipefail" not in command
            if any(map(_works, _commands_in(stage))) and (is_piped or not counts):
                return True
            if stage.bare and any(map(working_stages, stage.substituted)):  # As in `echo "$(make)"`.
                return True
            if hides_status(stage.script or remote_script(stage.bare)):
                return True
    return False


def shows_end(command: str) -> bool:
    """Whether the last lines of the output are the last that a command's work printed."""
    filters = (stage.bare for pipeline in pipelines(command)[-1:] for stage in pipeline[1:])
    return _ends_in(command, working_stages(command)) and all(one.startswith(("tail", "tee ")) for one in filters)


# Effects.


def effects(command: str) -> list[str]:
    """The stages that are not known to be harmless."""
    return list(filter(_may_have_effect, stages(command)))


def is_lasting(effect: str) -> bool:
    """Whether a stage is known to do what cannot be undone, as a push or a deployment does."""
    return bool(_EFFECT.match(effect)) or any(map(is_lasting, effects(remote_script(effect))))


def ends_in_effect(command: str) -> bool:
    """Whether the last lines of the output are an effect's."""
    return _ends_in(command, effects(command))


def effects_as_run(command: str) -> str:
    """A command that has effects, on one line. A long one keeps those, their conditions, folder and variables."""
    found = pipelines(command)
    programs = [{program(one) for stage in pipeline for one in _effects_in(stage)} for pipeline in found]
    if not any(programs):
        return ""
    last = max(at for at, names in enumerate(programs) if names)
    deciding: set[int | None] = set()
    for at, condition in reversed(list(enumerate(_conditions(found)))):
        if programs[at] or at in deciding:
            deciding.add(condition)
    kept: list[PipedStages | None] = []
    seen: set[str] = set()
    shown = 0
    for at, (pipeline, names) in enumerate(zip(found, programs, strict=True)):
        if names:
            is_known = any(is_lasting(one) for stage in pipeline for one in _effects_in(stage))
            stays = shown < _REPEATS_SHOWN or (not names <= seen and (is_known or shown < _MOST_SHOWN))
        else:
            matters = at in deciding or (at < last and _sets_up(pipeline[0]))
            stays = len(command) <= _SHOWN_WHOLE or (matters and shown < _MOST_SHOWN)
        kept.append(pipeline if stays else None)
        seen |= names
        shown += stays
    return on_one_line(kept)


def program(stage: str) -> str:
    """The program of a stage, with its subcommand or its script."""
    name, _, rest = stage.partition(" ")
    if _INTERPRETER.fullmatch(name.rpartition("/")[2]) and rest[:1] not in "-<":
        return " ".join(stage.split()[:2])[:80]
    return "".join(_PROGRAM.findall(stage[:80])[:1])


def _commands_in(stage: Stage) -> list[str]:
    inner = [simple for command in stage.substituted for simple in stages(command)]
    return [*inner, *(stages(stage.script) if stage.script else filter(None, [stage.bare]))]


def _effects_in(stage: Stage) -> list[str]:
    return list(filter(_may_have_effect, _commands_in(stage)))


def _sets_up(stage: Stage) -> bool:
    return not stage.bare or bool(_SETTING.match(stage.bare))


@caching_text(1024)
def _works(stage: str) -> bool:
    return not (_LOOKUP.match(stage) or _SETTING.match(stage))


@caching_text(1024)
def _may_have_effect(stage: str) -> bool:
    if not _works(stage) or _REHEARSAL.search(unquoted(stage)):
        return False
    if script := remote_script(stage):
        return bool(working_stages(script))
    return bool(_EFFECT.match(stage)) or not (_HARMLESS.match(stage) or _is_named_as_look(stage))


def _is_named_as_look(stage: str) -> bool:
    """As in `kubectl get` or `./status`. The word after a project's own script may be anything, such as a message."""
    name, subcommand, *_ = *stage.split(maxsplit=2), ""
    return (name.rpartition("/")[2] if "/" in name else subcommand) in _LOOKS


def _ends_in(command: str, wanted: Iterable[str]) -> bool:
    last = {simple for pipeline in pipelines(command)[-1:] for stage in pipeline for simple in _commands_in(stage)}
    return not last.isdisjoint(wanted)


def is_quiet(command: str) -> bool:
    """Whether a command is known to print no text from a file or from the network."""
    return bool(command) and all(_QUIET.match(stage) for stage in stages(command))


# Routines and attempts.


def routines(command: str) -> list[str]:
    """The programs and subcommands of a short command that can be run again as it is, such as the tests'."""
    if len(command) > _LONGEST_ROUTINE or not command.isprintable() or rewritten_files(command) != ():
        return []
    found = list(map(_routine, working_stages(command)))
    return found if all(found) else []


def _routine(stage: str) -> str:
    """The program and subcommand of a stage, or nothing if it is a step that is only taken once."""
    name = program(stage)
    if stage.startswith("git ") or _QUIET.match(stage) or _EFFECT.match(stage):
        return ""
    if _REHEARSAL.search(stage) or name.endswith(" version") or not re.fullmatch(r"[\w./-]+(?: .*)?", name):
        return ""
    return name


def checks_work(routine: str) -> bool:
    """Whether a routine tests or builds."""
    return bool(_CHECK.search(routine))


def attempt(stage: str) -> tuple[str, ...]:
    """What a stage tries to do, as words that its flags, messages and redirections do not change."""
    if _REHEARSAL.search(stage):
        return (stage,)
    name, *arguments = _INCIDENTAL.sub("", stage).replace("./", "").split() or [""]
    if arguments and _INTERPRETER.fullmatch(name.rpartition("/")[2]):  # The script is what is tried.
        name, *arguments = arguments
    return name.rpartition("/")[2], *arguments


def covers(worked: tuple[str, ...], failed: tuple[str, ...]) -> bool:
    """Whether one attempt's success shows that another of the same program would work now."""
    if worked == failed:
        return True
    command = " ".join(failed)
    if _EFFECT.match(command) or failed[0] == "git":  # The second try has added something, such as a remote.
        return set(failed) <= set(worked)
    if not checks_work(_routine(command)):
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
