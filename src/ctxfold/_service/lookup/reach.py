"""What the tools of one view may get at."""

from ..._core import markers
from ..._core.edits import Drop, Edits, Recall
from ..._core.history import History
from ..._core.owner import Owner
from ..._stores.base import Store
from ..archive.records import turn_ref
from ..archive.removed import folds


class Reach:
    """Conversations that open alike and name no id share an owner, so the owner alone would reach too far.

    A reach holds only refs, and none of the history's text.
    """

    def __init__(self, owner: Owner, history: History, edits: Edits, is_whole_scope: bool) -> None:
        self.owner = owner
        self.is_whole_scope = is_whole_scope
        """The caller has chosen that the scope's other conversations are reached too."""
        own = {history.ref(length) for length in range(len(history.chain))}
        own.update(message.ref(slot) for message in history.messages for slot in range(len(message.parts)))
        own.update(edit.ref(history) for edit in edits if isinstance(edit, Drop | Recall))
        if is_whole_scope:
            own.update(turn_ref(history, step.end) for step in history.steps)
        self._own = frozenset(own)
        # These are the refs of markers that could not be unfolded.
        found = (marker for at in history.marked for marker in markers.in_message(history.messages[at]))
        self._marked = frozenset(marker.ref for marker in found if marker.ref)

    def refs(self, store: Store) -> frozenset[str]:
        """Every ref under which something of this very history can be stored."""
        earlier = (link for ref in self._marked for link, _ in folds(store, self.owner, ref))
        return self._own.union(self._marked, earlier)

    def include(self, other: "Reach") -> None:
        """Add another reading of the same history, whose messages hash differently."""
        self._own |= other._own
