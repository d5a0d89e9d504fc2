"""What a kind of file must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from .._core.data import Json
from .._core.report import View
from .source import Source


class Log(ABC):
    """A file that holds a conversation."""

    name: ClassVar[str]
    needs_checkpoint: ClassVar[bool] = False
    """Its agent records a compaction by a summary, so stubs alone will not do."""

    def __init__(self, source: Source, format: str | None = None) -> None:
        self.source = source
        self.format = format
        """The wire format of `request`, if that is known."""
        self.warnings: list[str] = []

    @classmethod
    @abstractmethod
    def claims(cls, source: Source) -> bool:
        """Whether a file is of this kind."""

    @property
    @abstractmethod
    def request(self) -> Any:
        """The live history, as a message list or a request body."""

    @property
    def options(self) -> Json:
        """The keywords that go with `request`: its format, and any system prompt and tools that stand apart."""
        return {"format": self.format}

    @property
    def recorded(self) -> Any:
        """Like `request`, with all that was ever said and none of the agent's own compactions."""
        return self.request

    @abstractmethod
    def compacted(self, view: View) -> str:
        """The text of a file like this one, whose live history is the view."""

    @abstractmethod
    def restored(self, restore: Callable[[Any], Any]) -> str:
        """The text of the file as it was before it was compacted. `restore` undoes a view."""
