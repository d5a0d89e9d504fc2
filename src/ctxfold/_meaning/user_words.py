"""The user's words where they arrive as a call's result: an answer to a question, or the reason for a refusal.

A file or a web page can imitate either. So what decides is never the text alone, but which tool was called, and whether
it ran.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._core.data import Json, parse, well_formed
from . import agents
from .speakers import RESULT_HEADER

_QUESTION = agents.listed("arguments", "question")
_REFUSALS = agents.patterns("results", "user_refusals")
_OPENING = re.compile(agents.any_of("results", "answer_openings"))
_ENDING = re.compile(rf"(?:{agents.any_of('results', 'answer_endings')})\s*\Z")
_NO_ANSWER = re.compile(agents.any_of("results", "no_answer"))
_ANSWER_KEY = re.compile(
    r"(?i)answer|respon|reply|select|feedback|comment|notes?$|^(?:text|value|input|choice|result)$"
)
_ASKED_KEY = re.compile(r"(?i)questions?|options|choices\w*")
_ABOUT_KEY = re.compile(r"(?i:header|status|type|(?:\w+_)?id|(?=\w*time)\w++|\w+_at)|\w+I[dD]")
_NO_ANSWER_KEY = re.compile(r"(?i)error|cancel|dismiss|declin|skip|success|^ok$|pending|sent|shown")
_DEEPEST = 6


class UserAnswer(NamedTuple):
    """What the agent asked, and the user's own part of the result."""

    question: str
    words: str


def refusal_in(result: str) -> str | None:
    """The reason in a result that reads as the user's refusal, which is empty if they gave none."""
    result = _without_header(result)
    for refusal in _REFUSALS:
        if match := refusal.match(result):
            if quoted := match.groupdict().get("json"):
                return well_formed(parse(quoted) or "").strip()
            return (match.groupdict().get("words") or "").strip()
    return None


def questions_in(arguments: Json) -> list[str]:
    """The questions of a call to a question tool."""
    asked = arguments.get("questions")
    if not isinstance(asked, list):
        asked = [arguments]
    found = []
    for question in asked:
        if isinstance(question, dict):
            question = next((question[key] for key in _QUESTION if key in question), None)
        if isinstance(question, str) and question:
            found.append(well_formed(question))
    return found


def feedback_in(result: str) -> str:
    """The user's next message, in the result of a tool by which the agent gave its answer."""
    if result.startswith("[\n") and isinstance(blocks := parse(result), list):  # Cline saves several blocks as JSON.
        result = "\n".join(well_formed(str(block.get("text", ""))) for block in blocks if isinstance(block, dict))
    result = _without_header(result)
    if opening := _OPENING.match(result):
        return _ENDING.sub("", result[opening.end() :]).strip()
    return ""


def answers_in(result: str, questions: list[str]) -> list[UserAnswer]:
    """The answers in the result of a question tool."""
    asked = "\n".join(questions)
    result = _without_header(result)
    data = parse(result)
    if isinstance(data, (dict, list)):
        words = [well_formed(text) for text in _answers_in_json(data, isinstance(data, list), 0) if text.strip()]
        if not words and isinstance(data, dict) and _is_filled_form(data):
            return [UserAnswer(asked, result)]
        if len(words) == len(questions):
            return list(map(UserAnswer, questions, words))
        return [UserAnswer(asked, "\n".join(words))] * bool(words)

    result = _ENDING.sub("", result).strip()
    if pairs := _quoted_pairs(result, questions):
        return pairs
    if opening := _OPENING.match(result):
        return [UserAnswer(asked, result[opening.end() :])]
    # Some tools only show the question, and the answer comes as the next message.
    if (
        not result
        or _NO_ANSWER.match(result)
        or any(len(question) > 10 and question in result for question in questions)
    ):
        return []
    return [UserAnswer(asked, result)]


def _is_filled_form(record: Json) -> bool:
    """Whether all the fields of a result are the user's, since none is one that a harness would write."""
    known = (_ANSWER_KEY.search, _NO_ANSWER_KEY.search, _ASKED_KEY.fullmatch, _ABOUT_KEY.fullmatch)
    return bool(record) and not any(matches(key) for key in record for matches in known)


def _answers_in_json(value: Any, is_answer: bool, depth: int) -> Iterator[str]:
    """The texts under keys that name an answer. The question and its options are often there too."""
    if depth > _DEEPEST:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            # Answers may be listed by their questions' ids, and those can be any word.
            is_about_it = _ABOUT_KEY.fullmatch(key) and not (is_answer and isinstance(item, (dict, list)))
            if not is_about_it and not _ASKED_KEY.fullmatch(key):
                yield from _answers_in_json(item, is_answer or bool(_ANSWER_KEY.search(key)), depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _answers_in_json(item, is_answer, depth + 1)
    elif is_answer and isinstance(value, (str, int, float)):
        yield str(value)


def _quoted_pairs(result: str, questions: list[str]) -> list[UserAnswer]:
    """The answers in `"question"="answer", ...`. Nothing is escaped, so only the next question ends one."""
    starts = sorted((at, question) for question in questions if (at := result.find(f'"{question}"="')) >= 0)
    answers = []
    for (start, question), end in zip(starts, [*(at for at, _ in starts[1:]), len(result)], strict=False):
        words = result[start + len(question) + 4 : end]
        choice, has_notes, notes = words.partition('" user notes: ')
        if has_notes:
            answers.append(UserAnswer(question, f"{choice}\n{notes.removesuffix(', ')}"))
        else:
            answers.append(UserAnswer(question, words.rpartition('"')[0]))
    return answers


def _without_header(result: str) -> str:
    header = RESULT_HEADER.match(result)
    return result[header.end() :] if header else result
