"""What the tools of one view may get at."""

from dataclasses import dataclass
from functools import cached_property

from ..._core import markers
from ..._core.edits import Drop, Edits, Recall
from ..._core.history import History
from ..._core.owner import Owner
from ..._stores.base import Store
from ..archive.records import turn_ref
from ..archive.removed import folds


@dataclass(eq=False, init=False)
class Reach:
    """Conversations that open alike and name no id share an owner, so the owner alone would reach too far.

    A view that is copied, pickled or made a dict must not take all that left it along. So the history and the edits
    are not fields, and a copy has only their refs.
    """

    owner: Owner
    is_whole_scope: bool
    """The caller has chosen that the scope's other conversations are reached too."""

    def __init__(self, owner: Owner, history: History, edits: Edits, is_whole_scope: bool) -> None:
        self.owner, self.is_whole_scope = owner, is_whole_scope
        self._history, self._edits = history, edits

    @property
    def history(self) -> History:
        """What the view was made from. A copy does not have it."""
        return self._history

    @property
    def edits(self) -> Edits:
        """The same for its edits."""
        return self._edits

    def refs(self, store: Store) -> frozenset[str]:
        """Every ref under which something of this very history can be stored."""
        earlier = (link for ref in self._marked for link, _ in folds(store, self.owner, ref))
        return self._own.union(self._marked, earlier)

    def include(self, other: "Reach") -> None:
        """Add another reading of the same history, whose messages hash differently."""
        self._own |= other._own

    @cached_property
    def _own(self) -> frozenset[str]:
        history = self._history
        refs = {history.ref(length) for length in range(len(history.chain))}
        refs.update(message.ref(slot) for message in history.messages for slot in range(len(message.parts)))
        refs.update(edit.ref(history) for edit in self._edits if isinstance(edit, Drop | Recall))
        if self.is_whole_scope:
            refs.update(turn_ref(history, step.end) for step in history.steps)
        return frozenset(refs)

    @cached_property
    def _marked(self) -> frozenset[str]:
        """The refs of markers that could not be unfolded."""
        messages = (self._history.messages[at] for at in self._history.marked)
        return frozenset(marker.ref for message in messages for marker in markers.in_message(message) if marker.ref)

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("owner", "is_whole_scope", "_own", "_marked")}
