"""What a built-in reducer is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

Origin = Literal["source", "data", "lookup", "program", "snapshot", "other"]
"""A file that the agent may edit or a recalled original, a file of data, a command that only looks, any other command,
a tool of the snapshot kind, or any other tool."""

Shorten = Callable[[int], str]
"""Gives a text of about this many characters, and is called with smaller sizes until the text fits."""


@dataclass(frozen=True)
class LongText:
    """A text to shorten, with what is known of it."""

    text: str
    note: Callable[[str], str] = str
    """Makes the opening line from a sentence on what was cut."""
    asked: tuple[str, ...] = ()
    """The user's request, and then the call's arguments. What they mention is kept."""
    origin: Origin = "other"
    how_to_query: str = ""
    """A sentence for a table's note, if the agent can query the original."""

    @cached_property
    def lines(self) -> list[str]:
        """The text's lines, numbered as in the original, so that those left out can be recalled."""
        text = self.text.removeprefix("\ufeff")
        if "\r" in text:
            text = text.replace("\r\n", "\n")
        return text.removesuffix("\n").split("\n")
