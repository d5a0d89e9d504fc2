"""Work that goes on after its call has returned: sub-agents and background commands, and their reports."""

import re
from collections.abc import Iterator
from html import unescape
from typing import Any

from .._core.data import parse
from . import agents

_ID = re.compile(agents.any_of("results", "job_ids"))
_FIELD_VALUE = re.compile(r"""(?m)["'`*]*(?: ?[:=>：]| (?=["'`]))[ "'`*]*[\w/-]++(?:[^\w -]| [^\w ]| ?$)""")
_AGENT_FIELD = re.compile(r"(?im)^agent[ _-]?id:")
_STATE_FIELD = re.compile(r"""(?i)\b(?:status|state)["']?[>:=] ?["']?([^\n<",]+)""")
_RUNNING = re.compile(r"(?i)background|\brunning\b|\basync|\b(?:queued|started|launched|spawned|accepted)\b")
_ENDED = re.compile(
    r"(?i)\b(?:completed|finished|exited|failed|errored|killed|stopped|done|cancell?ed"
    r"|terminated|succeeded|idle|shutdown|not.found|unknown)\b(?!\W?: ?(?:false|null|0)\b)|exit.code"
)
_NOT_YET = re.compile(r"(?i)(?:\bnot|n['’]t|\bwhen) (?:\w+ ){0,2}\Z")  # What leads up to an end that is still to come.
_NOT_ENDED = re.compile(r"(?i)\b(?:running|pending|in.progress|timed.out)\b")
_RESULT_TAG = re.compile(r"(?s)<(result|report)>(?:(.*)</\1>|.*)")  # Without its second group if the tag is left open.
_NEXT_NOTICE = re.compile(r"(?=<[\w-]*notification>)")
_AGENT_MESSAGES = agents.patterns("results", "agent_messages")
_SUMMARY_TAG = re.compile(r"(?s)<summary>((?:(?!<summary>).)*?)</summary>")
_REPORT_TRAILER = re.compile(agents.any_of("results", "report_trailers"))
_REPORT_KEYS = ("completed", "result", "summary", "output", "report")
_NOTICE = 1200  # Characters. A notice that a job has started is no longer than this.
_NEARBY = 400
_SHORTEST_FINDING = 40  # Characters. A shorter field is an id or a state.


def started_id(result: str, in_background: bool) -> str | None:
    """The id of the job that a call has left running. `in_background` says that the call asked for that."""
    opening = result[:_NOTICE].partition("Output:\n")[0]
    # A notice may also talk about the id. The id itself has a digit, or else stands as a field's whole value.
    matches = list(_ID.finditer(opening))
    match = next((match for match in matches if any(map(str.isdigit, _id_in(match)))), None)
    match = match or next((match for match in matches if _FIELD_VALUE.match(opening, match.end())), None)
    if match is None or "<usage>" in result[match.end() :]:  # What a job has used is known only when it is over.
        return None
    # A long result is the work itself, unless an agent's id has a line of its own near the top.
    if len(opening) >= _NOTICE and not (in_background or _AGENT_FIELD.search(opening, 0, _NOTICE // 2)):
        return None
    is_bare_record = isinstance(parse(opening), dict) and not _end_in(opening)
    if in_background or is_bare_record or _RUNNING.search(opening[: match.end() + len(_id_in(match)) + 60]):
        return _id_in(match)
    return None


def says_ended(id: str, text: str, about_it: bool) -> bool:
    """Whether a result or a notice says that a job has ended. `about_it` means that it is about no other job."""
    if about_it:  # What the job itself has printed says nothing of its state.
        text = text.partition("Output:\n")[0]
    if id in text:
        if not (named := _naming(id, text)):  # The text is about a job with a longer id.
            return False
        at = named.start()
        # What follows may be the state of another job in a list, so only the first word on a state counts.
        after = text[at + len(id) : at + len(id) + _NEARBY]
        if _ENDED.search(after) or _NOT_ENDED.search(after):
            return _first_state_is_end(after)
        return bool(_end_in(text[max(0, at - 60) : at]))
    return about_it and _first_state_is_end(text[:_NEARBY])


def notice_ends(id: str, call_id: str, notice: str) -> bool:
    """Whether a harness's notice tells of a job's end, by the id of the job or of the call that started it."""
    if message := _agent_message(notice):
        return message["sender"] == id and bool(message["final"])
    for element in _NEXT_NOTICE.split(notice):
        report = _RESULT_TAG.search(element)
        # A report may talk of any job, in any words.
        about = element[: report.start()] if report and report[2] else element
        name = next((name for name in (id, call_id) if name and is_named(name, about)), None)
        if name is None:
            continue
        states = _STATE_FIELD.findall(about)
        if len(states) == 1 and (_NOT_ENDED.search(states[0]) or _ENDED.search(states[0])):
            if _first_state_is_end(states[0]):
                return True
        elif report or says_ended(name, about, False):
            return True
    return False


def is_named(id: str, text: str) -> bool:
    """Whether a text has an id, and not just a longer one that contains it."""
    return id in text and _naming(id, text) is not None


def reports_in_notice(notice: str) -> list[str]:
    """What a sub-agent reported, in a notification from the harness."""
    if message := _agent_message(notice):
        return [payload] if (payload := notice[message.end() :].strip()) else []
    if (report := _RESULT_TAG.search(notice)) and report[2] is not None:
        summary = _SUMMARY_TAG.search(notice, 0, report.start())
        if summary:
            return [unescape(f"{summary[1].strip()}\n{report[2].strip()}")]
        return [unescape(report[2].strip())]
    return list(_reports_in_json(parse(notice[notice.find("{") : notice.rfind("}") + 1]), 0))


def reports_in_result(output: str) -> list[str]:
    """What sub-agents reported, in the result of a tool that runs sub-agents or waits for them."""
    data = parse(output)
    if isinstance(data, (dict, list)):
        return list(_reports_in_json(data, 0)) or list(_reports_in_json(data, 0, any_key=True))
    return [_REPORT_TRAILER.sub("", output)]


def _agent_message(notice: str) -> re.Match[str] | None:
    return next(filter(None, (opening.match(notice) for opening in _AGENT_MESSAGES)), None)


def _id_in(match: re.Match[str]) -> str:
    return next(filter(None, match.groups()))


def _naming(id: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?:(?<!\w)|(?<=\\n)){re.escape(id)}(?![\w/-])", text)


def _end_in(text: str) -> re.Match[str] | None:
    """The first word that says that something has ended."""
    ends = _ENDED.finditer(text)
    return next((end for end in ends if not _NOT_YET.search(text, max(0, end.start() - 40), end.start())), None)


def _first_state_is_end(text: str) -> bool:
    ended, running = _end_in(text), _NOT_ENDED.search(text)
    if ended is None:
        return False
    return running is None or ended.start() < running.start()


def _reports_in_json(value: Any, depth: int, any_key: bool = False) -> Iterator[str]:
    if isinstance(value, list):
        value = dict(enumerate(value))
    if isinstance(value, dict) and depth < 5:
        for key, item in value.items():
            if not isinstance(item, str):
                yield from _reports_in_json(item, depth + 1, any_key)
            elif key in _REPORT_KEYS or (any_key and len(item) >= _SHORTEST_FINDING and " " in item):
                yield item
