"""What the reader of a log provides: the messages, the session's header, and what each request used."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

from .._core.data import Json
from .._core.errors import InvalidInput
from .._core.report import View
from .._formats import named
from .._formats.base import nested
from .._providers.prices import Tokens, rates
from .coverage import Coverage, calls_in, unknown_fields
from .json_file import Flaw, JsonFile, read

_MOST_TOKENS = 10**10


class Charge(NamedTuple):
    """A request's usage, as the provider reported it."""

    key: str
    """Identifies the request: the same in every copy of this record, in this log or another."""
    model: str | None
    time: datetime | None
    tokens: Tokens
    stated_dollars: float | None = None
    """The cost that the agent worked out, if any."""

    @property
    def dollars(self) -> float | None:
        """What input and output cost, if that is known. The agent's figure wins, since it knows its provider."""
        if self.stated_dollars:
            return self.stated_dollars
        known = rates(self.model, self.time, self.tokens.input)
        return known.of(self.tokens) if known else None


class LogFolder(NamedTuple):
    """A place where an agent keeps logs."""

    format: str
    """The name of their reader."""
    path: Path
    patterns: tuple[str, ...]
    """Globs for the logs, from this folder."""


class Header(NamedTuple):
    """What a log says of its session."""

    id: str | None = None
    folder: str | None = None
    """Where the agent worked."""
    started: datetime | None = None
    parent: str | None = None
    """In a sub-agent's log, the id of the session that started the sub-agent."""


class Log(ABC):
    """A file that holds a conversation."""

    name: ClassVar[str]
    precedence: ClassVar[int] = 0
    """Decides between readers that both claim a file. The highest wins."""
    needs_checkpoint: ClassVar[bool] = False
    """Whether the agent records a compaction by a summary, so stubs alone will not do."""

    def __init__(self, source: JsonFile, format: str | None = None) -> None:
        self.source = source
        self.format = format
        """The wire format of `request`, if that is known."""
        self.warnings: list[str] = []
        self.is_partly_read = False

    @classmethod
    @abstractmethod
    def claims(cls, source: JsonFile) -> bool:
        """Whether a file is of this kind."""

    @classmethod
    def sessions_in(cls, path: Path) -> Sequence[str | None]:
        """The ids of the sessions in a file that its agent keeps. A file that is a single session has only None."""
        return [None]

    @classmethod
    def kept_at(cls, path: Path, session: str | None) -> Self:
        """Read one of the sessions that `sessions_in` gave."""
        with path.open("rb") as stream:
            return cls(read(stream))

    def sign_of_use(self, path: Path) -> str | None:
        """What shows that the agent has this session open, if the agent leaves such a sign."""
        return None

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
        """The kind of log, for use in a sentence."""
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
        """What the log says of its session."""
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
        with self._without_warnings():
            format, own = named(self.format), self.own_messages()
        return len(calls_in(format, messages) - calls_in(format, own))

    @abstractmethod
    def coverage(self) -> Coverage:
        """How much of the file this reader understands."""

    def check_coverage(self, refuses: bool) -> None:
        """Warn of what was not understood, or with `refuses`, if that is most of the file, raise `InvalidInput`."""
        with self._without_warnings():
            coverage = self.coverage()
        if refuses:
            coverage.check()
        if coverage.missed:
            self.is_partly_read = True
            self.warnings.append(coverage.missed)

    def check_writable(self) -> None:  # noqa: B027
        """Raise `InvalidInput` if ctxfold cannot write a file of this kind."""

    def warn_of(self, flaws: Sequence[Flaw]) -> None:
        """Tell of the first few lines that were skipped."""
        self.warnings += (f"skipped a line that is {flaw.cause}" for flaw in flaws[:5])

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

    @contextmanager
    def _without_warnings(self) -> Iterator[None]:
        """For reading the whole history, whose flaws may be of no concern to the live one."""
        known = len(self.warnings)
        yield
        del self.warnings[known:]


class ReadOnlyLog(Log):
    """A log that ctxfold reads and never writes. Its messages are put into a wire format, as its agent would."""

    wire_format: ClassVar[str]

    def __init__(self, source: JsonFile) -> None:
        super().__init__(source, self.wire_format)
        self._missed: list[tuple[str, str, Any]] = []
        self.warn_of(source.flaws)

    @abstractmethod
    def messages(self, whole: bool) -> list[Json]:
        """The live history, or the whole recorded one."""

    @cached_property
    def request(self) -> list[Json]:
        return self.some(self.messages(whole=False))

    @cached_property
    def recorded(self) -> list[Json]:
        return self.some(self.messages(whole=True))

    def pass_over(self, noun: str, item: Json, key: str = "type") -> None:
        """Note an item whose `key` is not one that the reader knows."""
        self._missed.append((noun, f"of {key} {item.get(key)!r:.40}", item))

    def pass_over_fields(self, noun: str, item: Json, known: Collection[str]) -> None:
        """Note what an item has beside the fields that its agent is known to write."""
        self._missed += ((noun, which, value) for which, value in unknown_fields(item, known))

    def coverage(self) -> Coverage:
        coverage = Coverage(self.name)
        self._missed.clear()
        coverage.read(named(self.wire_format), self.messages(whole=True))
        for missed in self._missed:
            coverage.miss(*missed)
        return coverage

    def check_writable(self) -> NoReturn:
        raise InvalidInput(f"ctxfold reads {self.name} logs, and does not write them")

    def compacted(self, view: View) -> str:
        self.check_writable()

    def restored(self, restore: Callable[[Any], Any]) -> str:
        self.check_writable()


def folder_from(variable: str, default: str) -> Path:
    """The folder that an environment variable names, or else the default."""
    return Path(os.path.abspath(os.path.expanduser(os.environ.get(variable) or default)))


def models_in(rows: Iterable[Json]) -> list[object]:
    """What each row, or the message in it, gives as its model."""
    return [holder.get("model") for row in rows for holder in (row, nested(row, "message"), nested(row, "payload"))]


def count_in(usage: Json, key: str) -> int:
    """A number of tokens. A number that is missing or makes no sense is 0."""
    value = usage.get(key)
    return int(value) if isinstance(value, (int, float)) and 0 < value < _MOST_TOKENS else 0


def dollars_in(holder: Json, key: str) -> float | None:
    """A field's value, if it is an amount of money."""
    value = holder.get(key)
    return float(value) if isinstance(value, (int, float)) and 0 < value < _MOST_TOKENS else None


def text_in(holder: Json, key: str) -> str | None:
    """A field, if it is text."""
    value = holder.get(key)
    return value if isinstance(value, str) and value else None


def time_of(value: object) -> datetime | None:
    """A time in ISO 8601, or in milliseconds since 1970."""
    try:
        if isinstance(value, (int, float)):
            return datetime.fromtimestamp(value / 1000, UTC)
        return datetime.fromisoformat(str(value)).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        return None


def text_block(text: str) -> Json:
    """Text, in the `anthropic` format."""
    return {"type": "text", "text": text}
