"""What a layer is. Each has a file in this folder, and `plan.py` puts them in order."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Protocol

from msgspec import Struct

from ..._core.edits import Edit
from ..budget import Budget
from ..facts import Facts
from ..view import DraftView


class Phase(Enum):
    """When a layer runs. The phases follow each other in this order, and a layer can be in several."""

    ARRIVAL = auto()
    """On every request, for messages that no view has shown yet. Editing those costs no cache."""
    OWN_CONDITION = auto()
    """On every request. A layer that acts here breaks the cache, so that counts as a compaction."""
    COMPACTION = auto()
    """Once the gates have started a compaction."""
    LAST_RESORT = auto()
    """On every request, for a view that still does not fit."""
    ROOM_LEFT = auto()
    """After a compaction, for what is only added if there is room."""


class Proposal(Struct, frozen=True):
    """What a layer wants done."""

    edits: Sequence[Edit]
    reason: str
    """Why the layer acts, or why not. Only the report uses this."""
    wants_summary: bool = False
    """The edits have a checkpoint to which a model's summary should be added."""


class Layer(Protocol):
    """A pure function, with its own condition, that proposes edits. A layer is made with the settings that it needs."""

    name: str
    """The name is stored with each edit and shown in reports, so it never changes."""

    @property
    def phases(self) -> Sequence[Phase]:
        """When the layer runs."""

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        """The edits that this view needs from this layer."""


def nothing(reason: str) -> Proposal:
    """A proposal to leave the view alone."""
    return Proposal((), reason)
