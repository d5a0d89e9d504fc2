"""What came of a call: whether it failed, which output says why, and what it changed, on one line.

In judging failure, structure comes first: the format's error flag, then an exit status, then a JSON result's own
fields. Words decide only where there is none of those, and hardly at all for a call that fetches text, since that text
can be about anything.
"""

import re
from typing import Any

from .._core.data import Json, parse, readable
from .._core.history import Part
from .._text.shortening import ERROR_WORD, one_line, with_filters
from . import agents, shell

_EXIT = re.compile(r"""(?:exit(?:ed with|[ _])? ?(?:code|status)|return_?code)["':=> ]{1,3}(-?\d+)""", re.IGNORECASE)
# A harness gives the status on a line of its own, or as a field.
_HARNESS_EXIT = re.compile(
    rf"""(?:^\W*(?:error\W+)?(?:(?:the )?(?:command|process)\b.{{0,40}}?)?|["<]){_EXIT.pattern}""",
    re.IGNORECASE | re.MULTILINE,
)
_ERROR_LABEL = (
    r"errors?|\w+(?:error|exception)|exception|fatal|failed|failure|enoent"
    r"|fehler|erreur|errore|erro|fout|błąd|hata|ошибка|错误|錯誤|失败|失敗|エラー|오류"
)
_OPENS_AS_ERROR = re.compile(
    rf"""[^\w#]{{0,3}}(?:(?:{_ERROR_LABEL})(?: \(?\d{{3}}\)?)?["'\]]? ?"""
    r"""(?:[:：](?!\s*(?:null|false|none|0\b|""|\[\]))|\n|\Z)"""
    r"|error (?:while |in |when )?\w+ing\b[^\n]{0,200}:|(?:failed|unable) to |could not |traceback \(|permission denied"
    rf"|[^\n]{{0,12}}(?:失败|失敗)[:：，。]|{agents.any_of('results', 'refusals')})",
    re.IGNORECASE,
)
_NOT_WRITTEN = re.compile(
    r"[^/\n]{0,60}?\b(?:fail(?:ed)?|error|could not|not found|no replacement|must be unique)\b(?![._]\w)", re.IGNORECASE
)
_BROKEN_RUN = re.compile(
    r"^(?:--- FAIL|FAIL|error(?:\[\w+\])?:|fatal:|panic:|Traceback \(|\w+Error:)|: error\b|\b[1-9]\d* failed",
    re.MULTILINE,
)
_NO_MATCH = re.compile(
    r"\W{0,3}(?:error\W+)?no (?:match|file|result)\w*(?: (?:were )?found)?\b.{0,200}\Z", re.IGNORECASE
)
_ONLY_A_STATUS = re.compile(r"(?i)error|command|process|\(no output\)|\W")
_PLACE = re.compile(r"\s*\S+\.\w+:\d+:")  # How compilers and linters open a diagnostic.
_LONGEST_LINE = 300
_LONGEST_JSON = 20_000  # Characters. A report of a failure is never this long.
_NOTICE_LINES, _NOTICE_SIZE = 2, 600  # A fetched text that is longer than this is the text, and not a notice.

_CHANGING_STATEMENT = re.compile(
    r"(?i)\s*(?:insert into|update \S+ set|delete from|(?:drop|alter|create|truncate) table)\b"
)
_SQL_COMMENTS = re.compile(r"(?:\s*(?:--.*|/\*(?s:.*?)\*/))*+")
_READING_STATEMENT = re.compile(
    r"(?i)\s*(?:select|show|describe|explain|with(?!.*\b(?:insert|update|delete)\b))\b", re.DOTALL
)
# What the usual commands print of their result: a commit, a new page, a moved branch.
_RESULT_LINE = re.compile(
    r"(?m)^\[[^\s\]]+ (?:\(root-commit\) )?[0-9a-f]{7,}\]|^https?://\S+$"
    r"|[0-9a-f]{7,}\.{2,3}[0-9a-f]{7,} +\S+(?= -> (?!origin/))"
)
_TELLS_OUTCOME = re.compile(r"(?i)id$|number|url|link|status|state|code|ref|confirm|amount|total")
_HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_STATEMENTS = ("sql", "query", "statement")
_VALUE, _ARGUMENTS, _OUTCOME = 70, 260, 140  # Characters.


def has_failed(result: Part, output: str, kind: str, command: str, fetches: bool) -> bool:
    """Whether a call failed. `output` is the result without its wrapper, and `fetches` says that it only looks."""
    if kind == "search" and _NO_MATCH.match(output):
        return False
    status = None
    if command:
        status = exit_status(result.text, in_prose=fetches)
    if status == "1" and shell.only_compares(command) and not _complains(output, command):
        return False
    if result.failed:
        return True
    if status is not None:
        return status != "0"
    if kind != "read" and not command and (record := _record(output)) is not None:
        return _record_says_failed(record, fetches)

    head = output[:400].lstrip()
    if fetches:
        is_notice = len(output) <= _NOTICE_SIZE and output.strip().count("\n") < _NOTICE_LINES
        return is_notice and bool(_OPENS_AS_ERROR.match(head))
    if _OPENS_AS_ERROR.match(head):
        return True
    if kind == "write":
        return bool(_NOT_WRITTEN.match(head))
    return kind == "run" and bool(_BROKEN_RUN.search(output[-400:]))


def exit_status(result: str, in_prose: bool = False) -> str | None:
    """A command's exit status. Harnesses give it before or after the output, so a status in the middle is ignored.

    `in_prose` says that the text may merely talk of a status, as a log or the user does.
    """
    head = result[:1000].removeprefix("OBSERVATION:\n")
    preamble, has_preamble, _ = head.partition("Output:\n")
    if not has_preamble:
        preamble = f"{head[:40]}\n{result[-90:]}"
    pattern = _HARNESS_EXIT if in_prose else _EXIT
    if status := pattern.search(preamble):
        return status[1]
    return None


def error_lines(output: str) -> str:
    """The few lines of a failed call's output that say what went wrong."""
    lines = [line for line in output.split("\n") if line.strip()]
    errors = lines
    if len(lines) > 4:
        errors = [line for line in lines if ERROR_WORD.search(line) or _PLACE.match(line)]
    if "Traceback (most recent call last):" in errors:  # A traceback ends in its exception, whatever the name.
        errors = [line for line in errors if not line.startswith("Traceback")] + lines[-1:]
    chosen = errors[:2] + errors[-2:] or lines[-4:]
    return "\n".join(map(_cut, dict.fromkeys(chosen)))


def _complains(output: str, command: str) -> bool:
    """Whether a status of 1 may be that of a stage before the comparison, which would have said something."""
    return bool(shell.working_stages(command)) and bool(_ONLY_A_STATUS.sub("", _EXIT.sub("", output[:400])))


def _record(output: str) -> Json | None:
    if len(output) > _LONGEST_JSON or not output.lstrip().startswith("{"):
        return None
    record = parse(output)
    if not isinstance(record, dict):
        return None
    return {key.lower().replace("_", ""): value for key, value in record.items()}


def _record_says_failed(record: Json, fetches: bool) -> bool:
    for key in ("ok", "success", "succeeded"):
        if isinstance(record.get(key), bool):
            return not record[key]
    if record.get("iserror") is True:
        return True
    # A record that was looked up may be that of a failed payment or build, and the lookup has worked.
    if fetches and any(key == "id" or key.endswith("id") for key in record.keys() - {"requestid", "traceid"}):
        return False
    if record.get("error") or (record.get("errors") and not record.get("data")) or record.get("errcode"):
        return True
    for key in ("status", "statuscode", "code"):
        value = record.get(key)
        if type(value) is int and 400 <= value < 600:
            return True
        if str(value).lower() == "error" or (str(value).lower() in ("fail", "failed", "failure") and not fetches):
            return True
    return bool(record.get("exitcode") or record.get("returncode"))


def _cut(line: str) -> str:
    if len(line) <= _LONGEST_LINE:
        return line
    return line[:_LONGEST_LINE] + "…"


# Effects.


def only_reads(arguments: Json) -> bool | None:
    """Whether the arguments of a tool for SQL or HTTP show that a call only reads. None means that they do not say."""
    if isinstance(method := arguments.get("method"), str) and method.upper() in _HTTP_METHODS:
        return method.upper() == "GET"
    statement = next((arguments[key] for key in _STATEMENTS if key in arguments), None)
    if isinstance(statement, str):
        statement = _SQL_COMMENTS.sub("", statement, count=1)
        if _READING_STATEMENT.match(statement):
            return True
        if _CHANGING_STATEMENT.match(statement):
            return False
    return None


def key_arguments(arguments: Json) -> str:
    """The arguments that fit on a line, with long values cut. Short arguments go first: they say who and which."""
    shown = {key: f"{one_line(key, 40)}={_value(value)}" for key, value in arguments.items() if value not in (None, "")}
    # A statement is whole for the sake of its filters, and is what the call is about.
    kept, spare = set(), _ARGUMENTS + sum(len(shown[key]) for key in _STATEMENTS if key in shown)
    for key in sorted(shown, key=lambda key: len(shown[key])):
        spare -= len(shown[key])
        if spare >= 0:
            kept.add(key)
    return " ".join(text for key, text in shown.items() if key in kept) + " …" * (spare < 0)


def outcome_of_tool(output: str, arguments: Json) -> str:
    """What a tool's result adds to its call: ids and states before anything else."""
    record = parse(output)
    if not isinstance(record, dict):
        return one_line(output, _OUTCOME)
    fields = dict(record)
    for value in record.values():
        if isinstance(value, dict):  # Many APIs wrap the new record.
            fields = value | fields
    new = {key: value for key, value in fields.items() if isinstance(value, (str, int, float))}
    ranked = sorted(
        (key for key in new if new[key] != arguments.get(key)), key=lambda key: not _TELLS_OUTCOME.search(key)
    )
    shown = ""
    for key in ranked:
        field = f" {one_line(key, 40)}={_value(new[key])}"
        if len(shown + field) <= _OUTCOME:
            shown += field
    return shown.strip()


def outcome_of_command(output: str, command: str) -> str:
    """The lines that give a command's result. The last line will do only for a command of one stage."""
    found = _RESULT_LINE.findall(output[:20_000])[-2:]
    if not found and len(shell.stages(shell.without_cd(command))) == 1:
        if output.startswith("{"):
            return outcome_of_tool(output, {})
        return one_line(output.strip().replace("\r", "\n").rpartition("\n")[2], _VALUE)
    # After a quiet commit, agents often print the log.
    logged = (
        match[1] for match in re.finditer(r"(?m)^([0-9a-f]{7,12}) (.{12,40})", output[:2000]) if match[2] in command
    )
    return one_line("; ".join(found or list(logged)[:1]), _OUTCOME)


def _value(value: Any) -> str:
    if isinstance(value, str):
        text = with_filters(value, 200 if value.startswith("http") else _VALUE).replace('"', "'")
        if " " in text:
            return f"'{text}'"
        return text
    return one_line(readable(value).replace('"', ""), 2 * _VALUE)
