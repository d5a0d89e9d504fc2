"""What the engine is told about one request, beside its history and its earlier edits."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from .._core.history import Size
from .._providers.counting import Count
from .._providers.prompt_cache import CacheRules
from .._settings.config import Config
from .dates import Date


class Calibration(NamedTuple):
    """How the provider's count relates to the counter's."""

    scale: float = 1.0
    hidden: int = 0
    """Tokens that the provider reads and we are not shown."""
    credit: int = 0
    """By how much we overcount the first `length` messages, for as long as their edits have the hash `edits`."""
    length: int = 0
    edits: int = 0


class Occasion(NamedTuple):
    """What is particular to this request."""

    forced: bool = False
    """A compaction was asked for."""
    is_typed: bool = False
    """The user asked for it in the newest message, which the model is to answer."""
    topic: str = ""
    """What that compaction should favour."""
    plan: tuple[str, ...] | None = None
    """The steps still to do, if the caller has said."""
    plan_advanced: bool = False
    """The step that was next on the request before is done."""
    cache_expired: bool = False
    unpaid_at: int = 0
    """The view's use when a compaction by cost was last tried and did not pay."""
    refused_thinking: bool = False
    """The provider has just refused the view because of its thinking blocks, or of other encrypted content."""
    refused_size: bool = False
    """The provider has refused a view of this request as too long."""


class WaysToRecall(NamedTuple):
    """How the agent can get an original back."""

    hint: str | None = None
    """The user's own words for it."""
    folder: str | None = None
    """Where the originals are files that the agent can read."""
    tool: Callable[[], str | None] = lambda: None
    """The name under which the agent has ctxfold's tool, if it has. Finding that out takes a search of its tools."""

    def for_ref(self, ref: str) -> str:
        """A sentence on how to get this original back, or nothing if there is no way."""
        if self.hint:
            return self.hint
        if tool := self.tool():
            return f"Call {tool} with this ref to see it."
        if self.folder:
            return f"Full text: {os.path.join(self.folder, ref)}.txt"
        return ""

    def how_to_query(self) -> str:
        """A sentence on how to query an original that is a table, or nothing if there is no way."""
        if self.hint and "ctxfold recall" in self.hint:  # An agent that has that command has the other too.
            return "`ctxfold query REF SQL` queries it, as the table `result`."
        if tool := self.tool():
            return f"To query it, give {tool} the ref and sql: SELECT … FROM result."
        return ""


class ModelSummary(NamedTuple):
    """A model's summary. Its text is empty if there is none."""

    text: str = ""
    end: int = 0
    """How many messages it covers."""


class Terms(Struct, frozen=True, kw_only=True):
    """What one request must meet, what it asks for, and the answers to what `plan` has requested so far."""

    config: Config
    count: Count

    budget: int
    max_bytes: int
    max_images: int
    fixed: Mapping[str, Size]
    """The system prompt and the tool definitions."""
    calibration: Calibration = Calibration()
    cache: CacheRules = field(default_factory=CacheRules)

    crosses_conversations: bool = False
    """Whether recall reaches the scope's other conversations."""
    pinned: Callable[[int], bool] = lambda at: False
    drops_thinking: bool = True
    is_reviewed: bool = False
    """The provider judges the agent's actions by the transcript, and takes all text in the user's role for theirs."""
    off_limits: str | None = None
    """Why the request must pass through untouched, if it must."""
    guards_only: bool = False
    """Whether new results are guarded in spite of `off_limits`, as they are when the server holds the history."""
    recall: WaysToRecall = WaysToRecall()
    occasion: Occasion = Occasion()
    days: Sequence[Date] = ()
    """The days on which the service saw the history grow, if any was before today."""

    summary: ModelSummary | None = None
    """The answer to `NeedSummary`."""
    files: Mapping[str, str | None] = field(default_factory=dict)
    """The answers to `NeedFiles`: each path's present text, or None if it cannot be read."""
