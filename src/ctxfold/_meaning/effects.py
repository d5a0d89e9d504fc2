"""Saying in one line what a call changed, and what came of it."""

import re
from typing import Any

from .._core.data import Json, parse, readable
from .._text.queries import with_filters
from .._text.shortening import one_line
from . import shell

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
_STATEMENTS = ("sql", "query", "statement")
_VALUE, _ARGUMENTS, _OUTCOME = 70, 260, 140  # Characters.


def only_reads(arguments: Json) -> bool | None:
    """Whether the arguments of a tool for SQL or HTTP show that a call only reads. None means that they do not say."""
    if isinstance(method := arguments.get("method"), str) and method.upper() in (
        "GET",
        "POST",
        "PUT",
        "PATCH",
        "DELETE",
    ):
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
    """The arguments that fit on a line, with long values cut. Short ones go first: they say who and which."""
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
    """The lines that give a command's result. Its last line will do only if no other stage may have printed it."""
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
