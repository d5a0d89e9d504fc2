"""All that is in memory for the conversations in use, in one cache that is bounded in bytes. Losing it loses no data.

A conversation has a branch for each history that it is being sent with. Usually that is one, and there are more if it
forks, or if other conversations open in the same words and so have the same id. Branches are nearly all of the weight,
so they are given up first. What the provider has taught about a conversation is small, and lasts much longer.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .._core.cache import Cache
from .._core.edits import Edits
from .._core.history import History
from .._core.owner import Owner
from .._core.report import Receipt
from .._engine.plan import Workings
from .._formats.reader import Ending
from .._formats.usage import Reported
from .._formats.writer import Layout
from .cache_use import CacheUse
from .calibration import Anchor, is_believable
from .journal.journal import StoredRequests
from .summaries.job import SummaryJob

_EARLIER_ANCHORS = 3
_MODELS = 16  # For one conversation. A client can send any number of names.
_CONVERSATION_BYTES = 4000  # With its calibration, and without its branches, its recording and its vectors.
_VECTOR_BYTES = 700


@dataclass(slots=True)
class Anchors:
    """The provider's counts of a conversation with one model."""

    latest: Anchor | None = None
    """The latest usage report that could be trusted."""
    earlier: tuple[Anchor, ...] = ()
    """A few before that, the newest first. The latest may be of a question that an agent asked on the side."""
    was_sought: bool = False
    """Whether the store has been asked for a report that an earlier process was given."""


class KnownEdits(NamedTuple):
    """Edits as they were last read from the store."""

    owner: Owner
    key: str
    stamp: object
    """Another process can collect a conversation and store other edits under the same key. Then this differs."""
    edits: Edits
    weight: int


class Day(NamedTuple):
    """The first turn that arrived on some day, with the ref of the history up to and with that turn."""

    at: int
    date: str
    ref: str
    is_stored: bool


@dataclass(slots=True, eq=False)
class Branch:
    """One history, and what has been worked out from it. A request that extends it makes a new branch in its place."""

    ending: Ending
    sent: History
    """The messages as they came, which are an earlier view if the caller keeps views."""
    history: History
    """The same, with the originals back in place."""
    workings: Workings
    unedited: int = 0
    """How many of the first messages are known to be nobody's view. The store is not asked about those again."""
    edits: KnownEdits | None = None
    layout: Layout | None = None
    """That of the last view."""
    days: tuple[Day, ...] = ()

    @property
    def weight(self) -> int:
        """About the bytes that it keeps in memory."""
        histories = self.sent.weight + (self.history.weight if self.history is not self.sent else 0)
        return histories + self.workings.weight + (self.edits.weight if self.edits else 0)


@dataclass(slots=True, eq=False)
class LiveConversation:
    """Threads share a conversation, so each field is replaced whole and none depends on another."""

    owner: Owner
    branches: dict[Ending, Branch] = field(default_factory=dict)
    cache_use: CacheUse = field(default_factory=CacheUse)
    unpaid_at: int = 0
    """The view's use when a compaction by cost was last tried and did not pay."""
    next_item: str | None = None
    """A hash of the item that was first in the caller's plan."""
    edited_length: int = 0
    """The length of the history under which edits were last found, and so where to start looking."""
    was_view: bool = False
    """Whether the last request brought a view, and not the history."""
    is_healed: bool = False
    """Whether this process has checked all that the store holds of it, and has seen no damage since."""
    summary_job: SummaryJob | None = None
    recording: StoredRequests | None = None
    vectors: dict[str, bytes] = field(default_factory=dict)
    is_forgotten: bool = False
    """Work that is still under way for a forgotten conversation must store nothing."""
    storing: threading.Lock = field(default_factory=threading.Lock)
    """Such work holds this from looking at `is_forgotten` until it has written."""
    _anchors: Cache[Anchors] = field(default_factory=lambda: Cache(_MODELS))

    @property
    def weight(self) -> int:
        """About the bytes that it keeps in memory, without its branches."""
        recording = self.recording.weight if self.recording else 0
        return _CONVERSATION_BYTES + recording + _VECTOR_BYTES * len(self.vectors)

    def anchors(self, model: str | None) -> Anchors:
        """The provider's counts with one model."""
        return self._anchors.get(model) or self._anchors.setdefault(model, Anchors())

    def observe(self, receipt: Receipt, reported: Reported) -> bool:
        """Keep a usage report, unless it cannot be the size of this view."""
        if reported.billed:
            self.cache_use.observe(reported.billed)
        if not is_believable(receipt, reported):
            return False
        anchors = self.anchors(receipt.model)
        if anchors.latest:
            anchors.earlier = (anchors.latest, *anchors.earlier)[:_EARLIER_ANCHORS]
        anchors.latest = Anchor(receipt, reported.tokens)
        return True


class _Filed(NamedTuple):
    conversation: LiveConversation
    weight: int


class LiveConversations:
    """Holds at most `capacity` bytes, or else only the conversation that was used last, with its newest branch."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.RLock()
        # Both are in the order of use, and have each weight as it was when last taken.
        self._conversations: OrderedDict[Owner, _Filed] = OrderedDict()
        self._branches: OrderedDict[Ending, _Filed] = OrderedDict()
        self._weight_of_conversations = self._weight_of_branches = 0
        self._latest: dict[Hashable, Ending] = {}  # The newest branch with each opening.

    @property
    def weight(self) -> int:
        """About the bytes of all that is held."""
        return self._weight_of_conversations + self._weight_of_branches

    def of(self, owner: Owner) -> LiveConversation:
        """A conversation, which is new if nothing is remembered of it. Its weight is taken again."""
        with self._lock:
            known = self._conversations.pop(owner, None)
            conversation, weight = known or (LiveConversation(owner), 0)
            self._conversations[owner] = filed = _Filed(conversation, conversation.weight)
            self._weight_of_conversations += filed.weight - weight
            self._make_room()
            return conversation

    def covered_by(self, owner: Owner) -> list[LiveConversation]:
        """The conversations of a scope that are remembered, or one of them."""
        with self._lock:
            return [filed.conversation for key, filed in self._conversations.items() if owner.covers(key)]

    def branch_at(self, ending: Ending | None) -> Branch | None:
        """The branch that ends in this way."""
        with self._lock:
            filed = self._branches.get(ending) if ending else None
            return filed.conversation.branches[ending] if filed and ending else None

    def newest_branch(self, owner: Owner) -> Branch | None:
        """The branch of a conversation's last request, if that is remembered."""
        with self._lock:
            filed = self._conversations.get(owner)
            return next(reversed(filed.conversation.branches.values()), None) if filed else None

    def ending_in(self, ending: Ending) -> History | None:
        """The messages as they were sent of the branch that ends in this way, for a reader."""
        branch = self.branch_at(ending)
        return branch.sent if branch else None

    def latest(self, opening: Hashable) -> History | None:
        """The same for the newest branch that opens in this way."""
        ending = self._latest.get(opening)
        return self.ending_in(ending) if ending else None

    def keep(self, conversation: LiveConversation, branch: Branch, replaces: Ending | None) -> None:
        """File a branch under its conversation, or take its weight again."""
        with self._lock:
            if conversation.is_forgotten or self.of(conversation.owner) is not conversation:
                return
            outgrown = [replaces] if replaces else list(_outgrown_by(branch, conversation))
            for ending in (branch.ending, *outgrown):
                self._drop_branch(ending)
            conversation.branches[branch.ending] = branch
            self._branches[branch.ending] = filed = _Filed(conversation, branch.weight)
            self._weight_of_branches += filed.weight
            self._latest[branch.ending.opening] = branch.ending
            self._make_room()

    def forget(self, owner: Owner) -> None:
        """Drop the conversations of a scope, or one of them, and stop any work under way from storing for them."""
        with self._lock:
            forgotten = self.covered_by(owner)
            for conversation in forgotten:
                self._drop(conversation.owner)
        for conversation in forgotten:
            with conversation.storing:
                conversation.is_forgotten, conversation.summary_job = True, None

    def _make_room(self) -> None:
        while self.weight > self._capacity:
            if len(self._conversations) > 1 and self._weight_of_conversations > self._capacity // 4:
                self._drop(next(iter(self._conversations)))
            elif len(self._branches) > 1:
                self._drop_branch(next(iter(self._branches)))
            else:
                return

    def _drop(self, owner: Owner) -> None:
        conversation, weight = self._conversations.pop(owner)
        self._weight_of_conversations -= weight
        for ending in list(conversation.branches):
            self._drop_branch(ending)

    def _drop_branch(self, ending: Ending) -> None:
        if filed := self._branches.pop(ending, None):
            self._weight_of_branches -= filed.weight
            del filed.conversation.branches[ending]
            if self._latest.get(ending.opening) == ending:
                del self._latest[ending.opening]


def _outgrown_by(branch: Branch, conversation: LiveConversation) -> Iterator[Ending]:
    """The branches that a new one goes on from though it opens differently, as a kept view does after a fold."""
    chain, is_history = branch.history.chain, branch.sent is branch.history
    for ending, other in conversation.branches.items():
        length = len(other.history.messages)
        is_prefix = length < len(chain) - 1 and chain[length] == other.history.chain[-1]
        if is_prefix and (other.sent is other.history) == is_history:
            yield ending
