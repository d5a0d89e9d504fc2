"""How much of what the agent has said is in view.

A long recording has thousands of sentences, too many to look for on every request. So each distinct message is searched
once, and the totals change only by the messages that enter or leave the view.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from .._core.history import Message

_SHORTEST_SENTENCE = 20  # Characters. Shorter ones, such as "Let me check.", say little and are found anywhere.

_FENCE = re.compile(r"\s*(`{3,}|~{3,})[^`]*$")
_LINE_MARKER = re.compile(r"\s*(?:(?:[-*+>]|#+|\d+[.)])\s+)*")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])")


class Prose:
    """The distinct sentences of a recording's replies, numbered in the order in which they were first said."""

    def __init__(self, messages: Sequence[Message]) -> None:
        first_said: dict[str, int] = {}
        for at, message in enumerate(messages):
            if message.role == "assistant" and not message.marked:
                for sentence in sentences(_text_of(message)):
                    first_said.setdefault(sentence, at)
        self.sentences, self._places = list(first_said), list(first_said.values())
        self._by_word: defaultdict[str, list[int]] = defaultdict(list)
        for number, sentence in enumerate(self.sentences):
            # The first and last words may touch other text in a view, such as quotation marks.
            inner_words = sentence.split()[1:-1]
            self._by_word[max(inner_words, key=len, default="")].append(number)
        self._held: dict[str, Sequence[int]] = {}

    def said_in(self, length: int) -> int:
        """How many sentences the first messages have."""
        return bisect_left(self._places, length)

    def held_by(self, message: Message) -> Sequence[int]:
        """The sentences that a message has word for word."""
        if message.digest not in self._held:
            self._held[message.digest] = tuple(self._search(_text_of(message)))
        return self._held[message.digest]

    def _search(self, text: str) -> Iterator[int]:
        if not text:
            return
        for word in {"", *text.split()}:  # Sentences without an inner word are always candidates.
            for number in self._by_word.get(word, ()):
                if self.sentences[number] in text:
                    yield number


class ProseInView:
    """The characters of prose that have been `said` so far, and those of them that the newest view has `kept`."""

    def __init__(self, prose: Prose) -> None:
        self.said = self.kept = 0
        self._prose = prose
        self._sentences_said = 0
        self._held: list[Sequence[int]] = []  # For each message in view.
        self._copies: Counter[int] = Counter()

    def turn_to(self, messages: Sequence[Message], same: int, length: int) -> None:
        """Look at a view of the first `length` messages. Its first `same` messages are those of the last view."""
        for held in self._held[same:]:
            self._count(held, -1)
        self._held[same:] = map(self._prose.held_by, messages[same:])
        for held in self._held[same:]:
            self._count(held, 1)
        for number in range(self._sentences_said, self._prose.said_in(length)):
            size = len(self._prose.sentences[number])
            self._sentences_said += 1
            self.said += size
            if self._copies[number]:
                self.kept += size

    def _count(self, held: Sequence[int], change: int) -> None:
        for number in held:
            was_in_view = self._copies[number] > 0
            self._copies[number] += change
            is_in_view = self._copies[number] > 0
            if number < self._sentences_said and was_in_view != is_in_view:
                self.kept += change * len(self._prose.sentences[number])


def sentences(text: str) -> Iterator[str]:
    """The sentences and lines of some substance in a reply, outside its code blocks."""
    open_fence = ""
    for line in text.splitlines():
        if fence := _FENCE.match(line):
            if not open_fence:
                open_fence = fence[1]
            elif fence[1].startswith(open_fence):
                open_fence = ""
        elif not open_fence:
            for piece in _SENTENCE_END.split(_LINE_MARKER.sub("", line, count=1)):
                sentence = piece.strip()
                if len(sentence) >= _SHORTEST_SENTENCE and any(map(str.isalpha, sentence)):
                    yield sentence


def _text_of(message: Message) -> str:
    """The text in which prose counts as kept. In a result or a call, a model would not take it for its own words."""
    return "\n".join(part.text for part in message.parts if part.kind in ("text", "summary"))
