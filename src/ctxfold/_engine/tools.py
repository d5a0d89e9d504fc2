"""What the common agents' tools do, by name, and what their shell commands do."""

import re
import shlex
from collections.abc import Mapping
from functools import lru_cache

_BUILT_IN = {
    "read": "read readfile view viewfile openfile cat getfilecontents readtextfile",
    "write": "write writefile writetofile createfile edit editfile multiedit notebookedit replace replaceinfile "
    "searchreplace strreplace strreplaceeditor strreplacebasededittool texteditor fileeditor "
    "applypatch applydiff patch",
    "run": "bash shell sh exec execcommand shellcommand localshell runcommand runshellcommand runterminalcmd "
    "executecommand executebash terminal powershell writestdin run",
    "search": "grep glob ls find rg listdir listdirectory listfiles searchfiles searchfilecontent grepsearch "
    "codebasesearch websearch webfetch fetch search",
    "plan": "todowrite updateplan writetodos updatetodolist taskcreate taskupdate",
}
_KINDS = {name: kind for kind, names in _BUILT_IN.items() for name in names.split()}

_CHANGE_DIRECTORY = re.compile(r"\s*cd\s+\S+\s*(?:&&|;)\s*")
_PRINTERS = ("cat", "nl", "sed", "head", "tail", "bat")
_STAGES = re.compile(r"&&|\|\|?|[;\n]")
_REWRITES = re.compile(
    r"\b(?:sed|perl) +-\w*i|fmt +-w\b|\s--(?:write|fix)\b|(?:^|\s)(?:mv|rm|tee|patch|black|format)\s"
)
_REDIRECT = re.compile(r"(?<![-=>2&])>>? *([\w./~-]+)|\bcp .* (\S+)")
_COMPARES = re.compile(r"\s*(?:grep|rg|diff|cmp|test|which)\s")
_REWRITES_ALL = re.compile(
    r"\bgit +(?:checkout(?! -b)|switch(?! -c)|stash|reset --hard|restore|pull|merge |rebase|apply|revert)"
)


def kind_of(name: str, extra: Mapping[str, str]) -> str:
    """One of `TOOL_KINDS`. A server's prefix, letter case and separators do not matter."""
    return (
        extra.get(name)
        or extra.get(bare(name))
        or _KINDS.get(bare(name).lower().replace("_", "").replace("-", ""), "other")
    )


@lru_cache(maxsize=256)
def bare(name: str) -> str:
    """A tool's name without its server's prefix."""
    return re.split(r"__|[.:/]", name)[-1]


def without_cd(command: str) -> str:
    """A command without the change of directory that opens it."""
    return command[match.end() :] if (match := _CHANGE_DIRECTORY.match(command)) else command


def printed_file(command: str) -> tuple[str, str] | None:
    """The file and the range of its lines, if all that a command does is to print those."""
    command = without_cd(command)
    if len(command) > 400 or not command.startswith(_PRINTERS) or re.search(r"[;&<>*$`\n]| -i", command):
        return None
    try:
        stages = [shlex.split(stage) for stage in command.split("|")]
    except ValueError:
        return None
    if not all(stage and stage[0] in _PRINTERS for stage in stages):
        return None
    files = [word for word in stages[0][1:] if not re.fullmatch(r"-.*|\+?[\d,]+p?", word)]
    lines = re.search(r"(\d+),(\d+)p", command)
    whole = len(stages) == 1 and stages[0][0] in ("cat", "nl", "bat")
    return (files[0], "" if whole else f"{lines[1]}-{lines[2]}" if lines else command) if len(files) == 1 else None


def may_rewrite(command: str) -> str | None:
    """The text that names the files that a command may change. None means that it could be any file."""
    if _REWRITES_ALL.search(command):
        return None
    targets = [stage for stage in _STAGES.split(command) if _REWRITES.search(stage)]
    if targets and re.search(r"\b(?:sed|perl) +-\w*i", command):  # Its script may hold any separator.
        targets = [command]
    return " ".join([*targets, *map("".join, _REDIRECT.findall(command[:2000]))])


def only_compares(command: str) -> bool:
    """Whether a status of 1 just means "no"."""
    return bool(_COMPARES.match(re.split(r"&&|;|\s\|\s", command)[-1]))
