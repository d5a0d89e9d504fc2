"""What a request should have had in view, judged by what the agent went on to do, and the search for it."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from .._core.data import parse
from .._core.history import History, Message, Step
from .._formats.request import Request
from .._meaning.speakers import utterances

_RECENT_STEPS, _RECENT_SHARE = 3, 0.25
_LONGEST_TURN = 2000  # Characters. A longer turn is a paste.
_SHORTEST_LINE = 16  # Shorter lines, such as `return None`, are found anywhere.

_WORD = re.compile(r"\w[\w./-]{4,198}\w", re.ASCII)
_NOT_PROSE = re.compile(r"[_./\d]|[a-z][A-Z]")
_OLD_TEXT = re.compile(r"old|original|search$|find$", re.IGNORECASE)
_PATCH = re.compile(r"^(?:@@|\*\*\* Update File)", re.MULTILINE)
_SEARCH_BLOCK = re.compile(r"^[<-]{5,9} SEARCH\n", re.MULTILINE)


class Needs(NamedTuple):
    """Texts that a view is searched for."""

    names: frozenset[str]
    """Earlier names that the reply's calls use."""
    lines: frozenset[str]
    """Earlier lines that the reply's edits quote."""
    recent: Sequence[str]
    turns: Sequence[str]


def needs(request: Request, history: History, replies: Sequence[Step], budget: float) -> Iterator[Needs]:
    """The needs of the request before each reply."""
    texts = [text_of(message) for message in history.messages]
    whole, offsets = "".join(texts), [0, *accumulate(map(len, texts))]
    standing = "\n".join(text for _, text in _values([request.prompt, request.fixed]))  # Always in view.
    starts = [step.start for step in history.steps]
    seen: set[str] = set()
    turns: list[str] = []
    read = 0
    for reply in replies:
        for at in range(read, reply.start):
            seen.update(words(texts[at]))
            turns += turns_in(history.messages[at])
        read = reply.start
        arguments = [argument for pair in reply.pairs for argument in _arguments(pair.call.part.text)]
        names = names_in("\n".join(text for _, text in arguments)) & seen
        lines = {line.strip() for key, text in arguments for line in _quoted(key, text)}
        recent = history.messages[starts[max(0, bisect_left(starts, read) - _RECENT_STEPS)] : read]
        yield Needs(
            frozenset(name for name in names if name not in standing),
            frozenset(x for x in lines if len(x) >= _SHORTEST_LINE and whole.find(x, 0, offsets[read]) >= 0),
            [text for message in recent if message.size.tokens <= _RECENT_SHARE * budget for text in _said(message)],
            tuple(turns),
        )


def text_of(message: Message) -> str:
    """What a model can read in a message, with arguments unescaped. Thinking is left out, as providers may drop it."""
    return "".join(f"{text}\n" for text in _said(message))


def call_text(arguments: str) -> str:
    """What a model can read in the arguments of one call, unescaped."""
    return "".join(f"{text}\n" for _, text in _arguments(arguments))


def turns_in(message: Message) -> list[str]:
    """What the user typed in a message, unless it is a long paste."""
    parts = message.parts if message.role == "user" else ()
    typed = (passage.text.strip() for part in parts for passage in utterances(part) if passage.speaker == "typed")
    return [text for text in typed if len(text) <= _LONGEST_TURN]


def words(text: str) -> list[str]:
    """The words that are long enough to be names."""
    return _WORD.findall(text)


def names_in(text: str) -> set[str]:
    """The paths, symbols and ids in a text."""
    return {word for word in words(text) if _NOT_PROSE.search(word)}


def _said(message: Message) -> Iterator[str]:
    for part in message.parts:
        if part.kind == "call":
            yield from (text for _, text in _arguments(part.text))
        elif part.kind in ("text", "result", "summary"):
            yield part.text


def _arguments(call: str) -> Iterator[tuple[str, str]]:
    given = parse(call)
    return _values(given if isinstance(given, (dict, list)) else call)


def _values(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text or number in some data, with the key that it is under."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _values(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _values(item, key)
    elif isinstance(value, (str, int)) and not isinstance(value, bool):
        yield key, str(value)


def _quoted(key: str, text: str) -> list[str]:
    """The lines of an argument that have to match a file for the edit to apply."""
    if _OLD_TEXT.match(key):
        return text.splitlines()
    if patch := _PATCH.search(text):
        return [line[1:] for line in text[patch.start() :].splitlines() if line.startswith((" ", "-"))]
    return [line for block in _SEARCH_BLOCK.split(text)[1:] for line in block.partition("\n=====")[0].splitlines()]


# Searching a view for texts. Most views extend the one before, so no message is searched twice for the same text.


class ViewSearch:
    """The text of the newest view, as `text_of` reads its messages."""

    def __init__(self, text_of: Callable[[Message], str]) -> None:
        self._text_of = text_of
        self._texts: list[str] = []
        self._found: dict[str, int] = {}  # The message that has it.
        self._missed: dict[str, int] = {}  # How many messages lack it.

    def turn_to(self, messages: Sequence[Message], same: int) -> None:
        """Look at a view whose first `same` messages are those of the last."""
        if same < len(self._texts):
            self._found = {text: at for text, at in self._found.items() if at < same}
            self._missed = {text: min(length, same) for text, length in self._missed.items()}
        self._texts[same:] = map(self._text_of, messages[same:])

    def __contains__(self, text: str) -> bool:
        if text in self._found:
            return True
        # Newest first, which is where most things are.
        for at in reversed(range(self._missed.get(text, 0), len(self._texts))):
            if text in self._texts[at]:
                self._found[text] = at
                return True
        self._missed[text] = len(self._texts)
        return False
