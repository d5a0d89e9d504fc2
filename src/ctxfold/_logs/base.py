"""What a kind of file must provide."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from .._core.data import Json
from .._core.errors import InvalidInput
from .._core.report import View
from .._formats import named
from .._formats.base import nested
from .charges import Charge
from .coverage import Coverage, calls_in
from .source import Source


class Header(NamedTuple):
    """What a log says of its session."""

    id: str | None = None
    folder: str | None = None
    """Where the agent worked."""
    started: datetime | None = None
    parent: str | None = None
    """If it is a sub-agent's log, the id of the session that started it."""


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
        self.is_partly_read = False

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

    @property
    def described(self) -> str:
        """Its kind, for use in a sentence."""
        return f"{'an' if self.name[0] in 'aeiou' else 'a'} {self.name} log"

    @property
    def models(self) -> list[object]:
        """What each row or reply gives as its model."""
        return models_in(row for row in self.source.values if isinstance(row, dict))

    @property
    def model(self) -> str | None:
        """The model that most rows name."""
        models = Counter(model for model in self.models if isinstance(model, str) and model[:1].isalnum())
        return max(models, key=models.__getitem__, default=None)

    @property
    def header(self) -> Header:
        """What it says of its session."""
        return Header()

    def charges(self) -> list[Charge]:
        """Each request whose usage this file records, once. Abandoned branches and sub-agents were paid for too."""
        return []

    def charges_of_recorded(self) -> list[Charge | None]:
        """For each message of `recorded` that is in a reply, the request that it answered. Empty if none is known."""
        return []

    def own_messages(self) -> list[Any]:
        """All that was ever said in this file, on the branch that is read."""
        return list(self.recorded)

    def on_any_branch(self) -> list[Any]:
        """The file's messages in any order, with those that `recorded` leaves out. Empty if it leaves none out."""
        return []

    def calls_left_out(self) -> int:
        """How many of the file's calls are not in `recorded`, such as those that the user rewound."""
        if not (self.format and (messages := self.on_any_branch())):
            return 0
        known = len(self.warnings)
        format, read = named(self.format), self.own_messages()
        del self.warnings[known:]  # The flaws of the whole history may be of no concern to the live one.
        return len(calls_in(format, messages) - calls_in(format, read))

    @abstractmethod
    def coverage(self) -> Coverage:
        """How much of the file this reader understands."""

    def check_coverage(self, refuses: bool) -> None:
        """Warn of what was not understood, or if that is most of the file and it `refuses`, raise `InvalidInput`."""
        known = len(self.warnings)
        coverage = self.coverage()
        del self.warnings[known:]  # It reads the whole history, whose flaws may be of no concern to the live one.
        if refuses:
            coverage.check()
        if coverage.missed:
            self.is_partly_read = True
            self.warnings.append(coverage.missed)

    def check_writable(self) -> None:  # noqa: B027
        """Raise `InvalidInput` if ctxfold cannot write a file of this kind."""

    def some(self, messages: list[Any]) -> list[Any]:
        """The messages that were found, of which there must be some."""
        if not messages:
            raise InvalidInput(f"not a conversation: found no messages, reading it as {self.described}")
        return messages

    @abstractmethod
    def compacted(self, view: View) -> str:
        """The text of a file like this one, whose live history is the view."""

    @abstractmethod
    def restored(self, restore: Callable[[Any], Any]) -> str:
        """The text of the file as it was before it was compacted. `restore` undoes a view."""


def models_in(rows: Iterable[Json]) -> list[object]:
    """What each row, or the message in it, gives as its model."""
    return [holder.get("model") for row in rows for holder in (row, nested(row, "message"), nested(row, "payload"))]
