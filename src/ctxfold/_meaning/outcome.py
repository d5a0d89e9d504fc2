"""What came of a call: whether it failed, which output says why, and what it changed, on one line.

In judging failure, structure comes first: the format's error flag, then an exit status, then a JSON result's own
fields. Words decide only where there is none of those, and hardly at all for a call that fetches text, since that text
can be about anything.
"""

import re
from collections.abc import Iterator
from typing import Any

from .._core.data import Json, parse, readable
from .._core.history import Part
from .._text.escapes import without_colours
from .._text.shortening import ERROR_WORD, one_line, with_filters
from . import agents, shell

_EXIT = re.compile(r"""(?:exit(?:ed with|[ _])? ?(?:code|status)|return_?code)["':=> ]{1,3}(-?\d+)""", re.IGNORECASE)
# A harness gives the status on a line of its own, or as a field.
_HARNESS_EXIT = re.compile(
    rf"""(?:^[^\w\n]*+(?:error\W++)?(?:(?:the )?(?:command|process)\b.{{0,40}}?)?|["<]){_EXIT.pattern}""",
    re.IGNORECASE | re.MULTILINE,
)
PREAMBLE = re.compile(agents.any_of("results", "preambles"))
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
    r"\n(?:--- FAIL|FAIL|error(?:\[\w+\])?:|fatal:|panic:|Traceback \(|(?:E +)?\w+Error:)|: error\b"
)
_SOME_FAILED = re.compile(r"\b[1-9]\d* failed")
_NO_MATCH = re.compile(
    r"\W{0,3}(?:error\W+)?no (?:match|file|result)\w*(?: (?:were )?found)?\b.{0,200}\Z", re.IGNORECASE
)
_ONLY_A_STATUS = re.compile(r"(?i)error|command|process|\(no output\)|\W")
_PLACE = re.compile(r"\s*\S+\.\w+:\d+:")  # How compilers and linters open a diagnostic.
_COUNT_OF_NONE = re.compile(r"(?i)\b(?:0|no) \w+|\b\w++[:=] ?0\b")
_COUNT_OF_FAULTS = re.compile(r"(?i)\b\d+ (?:error|fail|problem)|\bnot ok\b")
_PASSED = re.compile(r"(?i)^ok\b|(?<!not )(?<!\b0 )\b(?:pass(?:ed|ing)?|success\w*)\b|\b(?:0|no) (?:issues|errors)")
_LAST_LINES = 12
_LONGEST_LINE = 300
_LONGEST_JSON = 20_000  # Characters. A report of a failure is never this long.
_NOTICE_LINES, _NOTICE_SIZE = 2, 600  # A fetched text that is longer than this is the text, and not a notice.

_CHANGING_STATEMENT = re.compile(
    r"(?i)\s*(?:insert into|update \S+ set|delete from|(?:drop|alter|create|truncate) table)\b"
)
_SQL_COMMENT = r"--.*|/\*(?s:.*?)(?:\*/|\Z)"
# The group is a statement, without the comments before it.
_SQL_STATEMENT = re.compile(rf"""(?:\s|{_SQL_COMMENT})*+((?:'[^']*+'?|"[^"]*+"?|{_SQL_COMMENT}|[^;])*+)""")
_READING_STATEMENT = re.compile(
    r"(?i)\s*(?:select|show|describe|explain|with(?!.*\b(?:insert|update|delete)\b))\b", re.DOTALL
)
# What the usual commands print of their result: a commit, a new page, a moved branch.
_RESULT_LINE = re.compile(
    r"(?m)^\[[^\s\]]+ (?:\(root-commit\) )?[0-9a-f]{7,}\]|^https?://\S+$"
    r"|[0-9a-f]{7,64}+\.{2,3}[0-9a-f]{7,64}+ ++\S++(?= -> (?!origin/))"
)
# The fields of a long record that say which thing it is and how it stands, and those that are sums of money.
_TELLING_FIELDS = [re.compile(f"(?i){key}") for key in ("^id$", "^number$", "stat(?:us|e)$", "^(?:html|web)_?url$")]
_NAMES_A_THING = re.compile(r"(?i)id$|number$|url$|link$|code$|ref|confirm")
_AMOUNT = re.compile(r"(?i)amount|(?:total|balance|fee)$")
_HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_STATEMENTS = ("sql", "query", "statement")
_VALUE, _ARGUMENTS, _OUTCOME, _RECORD = 70, 260, 140, 280  # Characters.
_DEEPEST = 4  # Levels of a record.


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
    if status is not None and (status != "0" or not shell.hides_status(command)):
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
    end = "\n" + output[-400:]
    return kind == "run" and bool(_BROKEN_RUN.search(end) or (" failed" in end and _SOME_FAILED.search(end)))


def exit_status(result: str, in_prose: bool = False) -> str | None:
    """A command's exit status. Harnesses give it before or after the output, so a status in the middle is ignored.

    `in_prose` says that the text may merely talk of a status, as a log or the user does.
    """
    head = result[:1000].removeprefix("OBSERVATION:\n")
    pattern = _HARNESS_EXIT if in_prose else _EXIT
    opening, has_label, _ = head.partition("Output:\n")
    preamble = found[0] if (found := PREAMBLE.match(head)) else ""
    status = pattern.search(preamble)
    if not status and not preamble.endswith("Output:\n"):
        status = pattern.search(f"{opening if has_label else head[:40]}\n{result[-90:]}")
        # A command may print the status of one of its own steps, which must not hide a harness's last word.
        if status and status[1] == "0" and not in_prose:
            status = _HARNESS_EXIT.match(result[-90:].rstrip().rpartition("\n")[2]) or status
    return status[1] if status else None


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


def telling_line(output: str) -> str:
    """The last complaint near the end of an output, or else its last line, marked as cut if others precede it."""
    lines = _last_lines(output)
    line = complaint_in(output) or "".join(lines[:1])
    return one_line(line if lines[-1:] in ([], [line]) else f"…{line.removeprefix('…')}", _OUTCOME)


def complaint_in(output: str) -> str:
    """The last line near the end of a command's output that speaks of an error, unless a pass is reported after it."""
    for line in _last_lines(output):
        if _is_complaint(line):
            return line
        if _PASSED.search(line):
            break
    return ""


def says_passed(output: str) -> bool:
    """Whether an output ends in a report of success, with no talk of errors near it."""
    lines = _last_lines(output)
    return any(map(_PASSED.search, lines[:4])) and not any(map(_is_complaint, lines))


def _last_lines(output: str) -> list[str]:
    """The last lines that have words, the last first, without colours."""
    lines = without_colours(output[-_LAST_LINES * _LONGEST_LINE :]).splitlines()
    if len(output) > _LAST_LINES * _LONGEST_LINE and lines:
        lines[0] = "…" + lines[0]
    return [line.strip() for line in reversed(lines) if re.search(r"\w", line)][:_LAST_LINES]


def _is_complaint(line: str) -> bool:
    rest = _COUNT_OF_NONE.sub("", line)
    return bool(ERROR_WORD.search(rest) or _COUNT_OF_FAULTS.search(rest) or _PLACE.match(line))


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
        each = list(filter(str.strip, _SQL_STATEMENT.findall(statement)))
        if any(map(_CHANGING_STATEMENT.match, each)):
            return False
        if each and all(map(_READING_STATEMENT.match, each)):
            return True
    return None


def posts(arguments: Json) -> bool:
    """Whether the arguments name an HTTP method that changes something."""
    return str(arguments.get("method")).upper() in _HTTP_METHODS[1:]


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
    """What a tool's result adds to its call. A long record keeps what it is, its state, and its sums of money."""
    record = parse(output)
    if not isinstance(record, dict):
        return one_line(output, _OUTCOME)
    fields = {key: value for key, value in _unwrapped(record).items() if value not in (None, "", [], {})}
    fields = {key: value for key, value in fields.items() if value != arguments.get(key)}
    shown = {key: f"{one_line(key, 40)}={_field(value)}" for key, value in fields.items()}
    if sum(map(len, shown.values())) <= _OUTCOME:
        return " ".join(shown.values())
    kept, spare = set(), _RECORD
    for key in dict.fromkeys(_most_telling(fields)):
        if len(shown[key]) <= spare:
            kept.add(key)
            spare -= len(shown[key])
    return " ".join([text for key, text in shown.items() if key in kept] + ["…"] * (len(kept) < len(shown)))


def outcome_of_command(output: str, command: str, failed: bool) -> str:
    """The lines that give a command's result, and any complaint, since a pipe may have hidden a failure."""
    if output.startswith("{") and len(shell.effects(command)) == 1 and isinstance(parse(output), dict):
        return outcome_of_tool(output, {})
    # After a quiet commit, agents often print the log.
    logged = (
        match[1] for match in re.finditer(r"(?m)^([0-9a-f]{7,12}) (.{12,40})", output[:2000]) if match[2] in command
    )
    found = _RESULT_LINE.findall(output[:20_000])[-2:] or list(logged)[:1]
    if failed or shell.ends_in_effect(command):  # Otherwise the last lines are those of a later look.
        line = complaint_in(output) if found else telling_line(output)
        if line and not any(result in line for result in found):
            found.append(line)
    return "; ".join(one_line(line, _OUTCOME) for line in found)


def _unwrapped(record: Json) -> Json:
    """Many APIs wrap the new record in one that has little else."""
    inner = [key for key, value in record.items() if isinstance(value, dict)]
    if len(inner) != 1 or "id" in record or len(record) > len(record[inner[0]]) + 1:
        return record
    outer = {key: value for key, value in record.items() if key != inner[0]}
    return outer | {f"{inner[0]}.{key}" if key in outer else key: value for key, value in record[inner[0]].items()}


def _most_telling(fields: Json) -> Iterator[str]:
    """The keys of a long record that are worth showing, best first."""
    plain = [key for key, value in fields.items() if isinstance(value, (str, int, float))]
    known = [key for pattern in _TELLING_FIELDS for key in plain if pattern.search(key)]
    yield from known
    sums = [key for key in plain if _is_sum(key, fields[key]) or key.lower().endswith("price")]
    yield from sums
    yield from (key for key in reversed(fields) if key not in plain and any(_with_sums(fields[key])))
    short = [key for key in plain if fields[key] and len(str(fields[key])) <= _VALUE]
    if sums:  # Where the money went may have any name.
        yield from (key for key in short if isinstance(fields[key], str))
    elif "id" not in known:
        yield from [key for key in short if _NAMES_A_THING.search(key)][:4] or short


def _is_sum(key: str, value: Any) -> bool:
    number = re.fullmatch(r"(-?)[0,.]*+[1-9][\d,.]*", str(value)) if isinstance(value, (str, int, float)) else None
    return bool(number and (number[1] or _AMOUNT.search(key)))


def _with_sums(value: Any, depth: int = _DEEPEST) -> Iterator[Json]:
    """The records with a sum of money in some data, in order."""
    if isinstance(value, dict) and any(_is_sum(key, field) for key, field in value.items()):
        yield value
    elif isinstance(value, (dict, list)) and depth:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _with_sums(inner, depth - 1)


def _field(value: Any) -> str:
    """A value in a result. A long list of payments keeps the last, which is the one that the call made."""
    text = _value(value)
    if not text.endswith("…") or not (records := list(_with_sums(value))):
        return text
    last = [_value(record) for record in records[-2:]]
    return f"[…, {', '.join(last if sum(map(len, last)) <= _OUTCOME else last[-1:])}]"


def _value(value: Any) -> str:
    if isinstance(value, str):
        text = with_filters(value, 200 if value.startswith("http") else _VALUE).replace('"', "'")
        if " " in text:
            return f"'{text}'"
        return text
    return one_line(readable(value).replace('"', ""), 2 * _VALUE)
