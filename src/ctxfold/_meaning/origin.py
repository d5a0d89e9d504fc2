"""Where a result came from, which decides how far a reducer may change its form."""

import re

from .._text.reducers.source import Origin
from . import shell
from .calls import Call, is_recall

_DATA = re.compile(r"(?i)\.(?:[ct]sv|jsonl?|ndjson|log(?:\.\d+)?|out|output|diff|patch)$")
_PRINTS_FILE = re.compile(
    r"""(?:cat|nl|sed|head|tail|bat|git show|Get-Content|type) (?:.* )?["']?(\S+\.[A-Za-z]\w*)["']?$"""
)


def origin_of(call: Call) -> Origin:
    """An agent must quote a source file exactly to edit it, so in doubt a file counts as one."""
    if call.is_snapshot:
        return "snapshot"
    if is_recall(call.pair.call.part):  # The agent has asked for the original, and a second digest is no use to it.
        return "source"
    if files := _files_shown(call):
        return "data" if all(map(_DATA.search, files)) else "source"
    if call.kind == "run":
        return "lookup" if call.only_looks else "program"
    return "other"


def _files_shown(call: Call) -> list[str]:
    if call.kind in ("read", "write"):
        return [call.path]
    if call.kind == "run":
        return [match[1] for stage in shell.stages(call.command) if (match := _PRINTS_FILE.match(stage[:400]))]
    path = call.path_argument
    if call.kind == "other" and "://" not in call.argument_text and re.search(r"\.[A-Za-z]\w*$", path[-20:]):
        return [path]
    return []
