"""What the service remembers of a conversation between requests. It is in memory, and losing it loses no data."""

import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .._core.cache import Cache
from .._core.owner import Owner
from .._formats.usage import Reported
from .calibration import Anchor, Measured

if TYPE_CHECKING:
    from .summaries.summaries import Job

_CONVERSATIONS = 10_000
_EARLIER_ANCHORS = 3
_MODELS = 16  # For one conversation. A client can send any number of names.


@dataclass(slots=True)
class ModelState:
    """What the provider has taught about a conversation with one model."""

    anchor: Anchor | None = None
    """The latest usage report that could be trusted."""
    earlier: tuple[Anchor, ...] = ()
    """A few before it, the newest first. The latest may be of a question that an agent asked on the side."""
    anchor_sought: bool = False
    """Whether the store has been asked for a report that an earlier process was given."""


@dataclass(slots=True)
class ConversationState:
    """Threads share it, so each field is replaced whole and none depends on another."""

    last_request: float | None = None
    next_item: str | None = None
    """A hash of the item that was first in the caller's plan."""
    edited_length: int = 0
    """The length of the history under which edits were last found, and so where to start looking."""
    was_view: bool = False
    """Whether the last request brought a view, and not the history."""
    summary_job: "Job | None" = None
    is_forgotten: bool = False
    """Work that is still under way for it must store nothing."""
    storing: threading.Lock = field(default_factory=threading.Lock)
    """Such work holds this from looking at `is_forgotten` until it has written."""
    _models: Cache[ModelState] = field(default_factory=lambda: Cache(_MODELS))

    def with_model(self, model: str | None) -> ModelState:
        """What holds for one model."""
        return self._models.setdefault(model, ModelState())


class States:
    """Those of the most recently used conversations."""

    def __init__(self) -> None:
        self._conversations: Cache[ConversationState] = Cache(_CONVERSATIONS)

    def of(self, owner: Owner) -> ConversationState:
        """A conversation's state, which is new if nothing is remembered."""
        return self._conversations.get(owner) or self._conversations.setdefault(owner, ConversationState())

    def forget(self, owner: Owner) -> None:
        """Drop the states of a scope or a conversation, and with them their summary jobs."""
        for state in self._conversations.discard(owner.covers):
            with state.storing:
                state.is_forgotten, state.summary_job = True, None

    def observe(self, measured: Measured, reported: Reported) -> bool:
        """Keep a usage report, unless it cannot be the size of this prompt."""
        if not measured.believes(reported):
            return False
        learnt = self.of(measured.owner).with_model(measured.model)
        if learnt.anchor:
            learnt.earlier = (learnt.anchor, *learnt.earlier)[:_EARLIER_ANCHORS]
        learnt.anchor = Anchor(measured, reported.tokens)
        return True
