"""How much of a file a reader understood. A file that only resembles a known kind must not pass for a short one."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from .._core.data import Json, value_at
from .._core.errors import InvalidInput
from .._core.history import Part
from .._core.report import pluralize
from .._formats.base import Format
from .._formats.request import as_message

_LABEL = re.compile(r"\S{0,100}")  # An id, a time or a type, and not something that was said.
_TRIFLE = 200  # Characters. In a conversation of a few words, bookkeeping can be most of the text.
_MOST_NAMED = 3


class Coverage:
    """The characters of text that were understood, and those that were not, by what held them."""

    def __init__(self, name: str) -> None:
        self._name = name  # What the file was read as.
        self._understood = 0
        self._missed: Counter[tuple[str, str]] = Counter()
        self._places: Counter[tuple[str, str]] = Counter()
        self._calls: set[tuple[str, str]] = set()
        self._stray_calls = 0

    def miss_calls(self, format: Format, messages: Iterable[Any]) -> None:
        """Note messages that are off the branch that was read, where no rewind explains it. Call `read` first."""
        self._stray_calls += len(calls_in(format, messages) - self._calls)

    def miss(self, noun: str, which: str, value: Any) -> None:
        """Note something that was passed over, such as a "row" that is "of type 'tool'"."""
        self._note(noun, which, sum(map(len, _texts(value))))

    def read(self, format: Format, messages: Iterable[Any], *, blocks: bool = True, fields: bool = False) -> None:
        """Note what a format makes of some messages.

        An unknown block or field is normal in a provider's own messages. So `blocks` and `fields` say whether they
        count as missed, as they should where the messages themselves do not show their format.
        """
        for given in messages:
            try:
                raw = as_message(given)
                parts = format.read(raw).parts
            except InvalidInput:
                continue  # Whoever needs this message will name it and its fault.
            for part in parts:
                if part.kind == "call":
                    self._calls.add((part.id, part.text))
                if blocks and (kind := _foreign_type(format, raw, part)):
                    self.miss("block", f"of type {kind!r:.40}", value_at(raw, part.path))
                else:
                    self._understood += len(part.text) + part.extra_bytes
            if fields or not parts:
                self._miss_fields(raw, parts)

    @property
    def missed(self) -> str:
        """What was not understood, with the largest first, or nothing if that is a trifle."""
        return "; ".join(filter(None, (self._missed_text, self._missed_calls)))

    @property
    def _missed_calls(self) -> str:
        if not self._stray_calls:
            return ""
        total = pluralize(self._stray_calls + len(self._calls), "call")
        return f"the newest branch leaves out {self._stray_calls:,} of its {total}, and no rewind explains that"

    @property
    def _missed_text(self) -> str:
        if self._missed.total() <= _TRIFLE:
            return ""
        largest = [key for key, _ in self._missed.most_common(_MOST_NAMED)]
        named = ", ".join(f"{pluralize(self._places[noun, which], noun)} {which}" for noun, which in largest)
        share = self._missed.total() / (self._missed.total() + self._understood)
        more = " and more" if len(self._missed) > _MOST_NAMED else ""
        return f"{max(share, 0.01):.0%} of its text was not understood ({named}{more})"

    def check(self) -> None:
        """Refuse a file of which most was not understood."""
        is_mostly_missed = self._missed_text and self._missed.total() > self._understood
        if is_mostly_missed or self._stray_calls > len(self._calls):
            raise InvalidInput(
                f"not in a format that ctxfold reads: as {self._name}, {self.missed}; "
                f"--format {self._name} reads the rest anyway"
            )

    def _miss_fields(self, raw: Json, parts: Iterable[Part]) -> None:
        shown = "\n".join(part.text for part in parts)
        used = {part.path[0] if part.path else None for part in parts}
        if None in used:  # The message as a whole is a part.
            return
        for key, value in raw.items():
            if key not in used:  # A field that only repeats what was read is no loss.
                size = sum(len(text) for text in _texts(value) if text[:_TRIFLE] not in shown)
                self._note("message", f"with a field {key!r:.40}", size)

    def _note(self, noun: str, which: str, size: int) -> None:
        if size:
            self._missed[noun, which] += size
            self._places[noun, which] += 1


def calls_in(format: Format, messages: Iterable[Any]) -> set[tuple[str, str]]:
    """The id and the arguments of each call in some messages."""
    calls: set[tuple[str, str]] = set()
    for message in messages:
        with suppress(InvalidInput):
            calls.update((part.id, part.text) for part in format.read(as_message(message)).parts if part.kind == "call")
    return calls


def unknown_fields(holder: Json, known: Collection[str]) -> Iterator[tuple[str, Any]]:
    """The fields of a log's item that have more text than bookkeeping has, each after words that name it."""
    for key, value in holder.items():
        if key not in known and sum(map(len, _texts(value))) > _TRIFLE:
            yield f"with a field {key!r:.40}", value


def _foreign_type(format: Format, raw: Json, part: Part) -> str | None:
    """The type of a part's block, if the format neither reads such a block nor knows it as its own."""
    if part.kind != "other" or len(part.path) != 2 or not isinstance(block := value_at(raw, part.path), dict):
        return None
    if format.knows(block):
        return None
    return str(block.get("type") or next(iter(block), ""))


def _texts(value: Any) -> Iterator[str]:
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            stack += item.values()
        elif isinstance(item, list):
            stack += item
        elif isinstance(item, str) and not _LABEL.fullmatch(item):
            yield item
