"""The user's words where they arrive as a call's result: an answer to a question, or the reason for a refusal.

A file or a web page can imitate either. So what decides is never the text alone, but which tool was called, and whether
it ran.
"""

import re
from collections import Counter, defaultdict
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
    return [question.text for question in _questions(arguments)]


class _Question(NamedTuple):
    text: str
    names: list[str]
    """What a result may call the question: its text, its id or its header."""


def _questions(arguments: Json) -> list[_Question]:
    asked = arguments.get("questions")
    found = []
    for question in asked if isinstance(asked, list) else [arguments]:
        fields = question if isinstance(question, dict) else {_QUESTION[0]: question}
        text = next((fields[key] for key in _QUESTION if key in fields), None)
        if isinstance(text, str) and text:
            found.append(_Question(well_formed(text), [text, *_names_in(fields)]))
    return found


def _names_in(record: Json) -> list[str]:
    """The values by which a record says which question it is about."""
    about = (value for key, value in record.items() if _ABOUT_KEY.fullmatch(key) or _ASKED_KEY.fullmatch(key))
    return [str(value) for value in about if isinstance(value, (str, int))]


def feedback_in(result: str) -> str:
    """The user's next message, in the result of a tool by which the agent gave its answer."""
    if result.startswith("[\n") and isinstance(blocks := parse(result), list):  # Cline saves several blocks as JSON.
        result = "\n".join(well_formed(str(block.get("text", ""))) for block in blocks if isinstance(block, dict))
    result = _without_header(result)
    if opening := _OPENING.match(result):
        return _ENDING.sub("", result[opening.end() :]).strip()
    return ""


def answers_in(result: str, arguments: Json) -> list[UserAnswer]:
    """The answers in the result of a question tool."""
    with_names = _questions(arguments)
    questions = [question.text for question in with_names]
    asked = "\n".join(questions)
    result = _without_header(result)
    data = parse(result)
    if isinstance(data, (dict, list)):
        answers = _answers_in_json(data, with_names)
        return [UserAnswer(asked, result)] if answers is None else answers

    result = _ENDING.sub("", result).strip()
    if pairs := _quoted_pairs(result, questions):
        return pairs
    if opening := _OPENING.match(result):
        return [UserAnswer(asked, result[opening.end() :])]
    if result and _is_offered(result, arguments):
        return [UserAnswer(asked, result)]
    # Some tools only show the question, and the answer comes as the next message.
    if (
        not result
        or _NO_ANSWER.match(result)
        or any(len(question) > 10 and question in result for question in questions)
    ):
        return []
    return [UserAnswer(asked, result)]


def _is_offered(result: str, data: Any, is_listed: bool = False, depth: int = 0) -> bool:
    """Whether a result is one of the choices that the call lists. The user picked it, however it reads."""
    if depth > _DEEPEST or not isinstance(data, (dict, list)):
        return is_listed and data == result
    if isinstance(data, list):
        return any(_is_offered(result, item, is_listed, depth + 1) for item in data)
    return any(
        _is_offered(result, item, key != "questions" if isinstance(item, list) else is_listed, depth + 1)
        for key, item in data.items()
    )


class _Value(NamedTuple):
    """A text or a number in a result that is JSON."""

    text: str
    is_answer: bool
    """Whether it lies under a key that names an answer."""
    is_plain: bool
    """Whether it can be understood without its own key."""
    question: int | None
    """The place of the question that the result puts it under."""


def _answers_in_json(data: Json | list[Any], questions: list[_Question]) -> list[UserAnswer] | None:
    """Each question's answer. None means that only the whole result shows all that the user said, and to what."""
    values = list(_Values(questions).within(data, _Value("", isinstance(data, list), True, None)))
    if not any(value.is_answer for value in values):
        return None if isinstance(data, dict) and _is_filled_form(data) else []
    if not all(value.is_answer and value.is_plain for value in values):
        return None
    if len(questions) < 2:
        return [UserAnswer("".join(one.text for one in questions), "\n".join(value.text for value in values))]
    texts: defaultdict[int, list[str]] = defaultdict(list)
    for value in values:
        if value.question is None:
            return None
        texts[value.question].append(value.text)
    return [UserAnswer(questions[place].text, "\n".join(texts[place])) for place in sorted(texts)]


def _is_filled_form(record: Json) -> bool:
    """Whether all the fields of a result are the user's, since none is one that a harness would write."""
    known = (_ANSWER_KEY.search, _NO_ANSWER_KEY.search, _ASKED_KEY.fullmatch, _ABOUT_KEY.fullmatch)
    return bool(record) and not any(matches(key) for key in record for matches in known)


class _Values:
    """Finds the values in a result, apart from the questions, their options and the harness's own fields."""

    def __init__(self, questions: list[_Question]) -> None:
        self._count = len(questions)
        uses = Counter(name for question in questions for name in set(question.names))
        self._places = {str(place): place for place in range(len(questions))}
        self._places |= {
            name: at for at, question in enumerate(questions) for name in question.names if uses[name] == 1
        }

    def within(self, data: Any, outer: _Value, depth: int = 0) -> Iterator[_Value]:
        """The values in some data. `outer` has what the keys around the data say of them."""
        if depth > _DEEPEST:
            return
        if isinstance(data, dict):
            if named := [self._places[name] for name in _names_in(data) if name in self._places and not name.isdigit()]:
                outer = outer._replace(question=named[0])
            for key, item in data.items():
                if inner := self._under(key, item, outer):
                    yield from self.within(item, inner, depth + 1)
        elif isinstance(data, list):
            is_in_order = outer.question is None and len(data) == self._count
            for place, item in enumerate(data):
                yield from self.within(item, outer._replace(question=place) if is_in_order else outer, depth + 1)
        elif data is not None and str(data).strip() and (outer.is_answer or not isinstance(data, bool)):
            yield outer._replace(text=well_formed(str(data)))

    def _under(self, key: str, item: Any, outer: _Value) -> _Value | None:
        """What a key says of the values under it, or None if they are not the user's."""
        if outer.is_answer and outer.question is None and key in self._places:
            return outer._replace(is_plain=True, question=self._places[key])
        # Answers may be listed by their questions' ids, and those can be any word.
        is_about_it = _ABOUT_KEY.fullmatch(key) and not (outer.is_answer and isinstance(item, (dict, list)))
        if is_about_it or _ASKED_KEY.fullmatch(key):
            return None
        names_answer = bool(_ANSWER_KEY.search(key))
        return outer._replace(is_answer=outer.is_answer or names_answer, is_plain=names_answer)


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
