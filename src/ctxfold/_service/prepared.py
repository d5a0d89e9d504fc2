"""What the service hands to the ways in that need more than the view."""

from collections.abc import Callable
from typing import NamedTuple

from .._core.edits import Edits
from .._core.history import History
from .._core.report import Receipt, View
from .._providers.counting import Count
from .._providers.prompt_cache import CacheRules


class Footing(NamedTuple):
    """What a choice of tool definitions may go by. None of it changes from one request to the next without cause."""

    history: History
    folded_at: Callable[[], int]
    """Asks the store how long the history was at its last fold, or 0."""
    budget: int
    """In the units of `count`, and whatever output the request asks for."""
    count: Count


class Prepared(NamedTuple):
    """A view, with what it was made from."""

    view: View
    receipt: Receipt
    history: History
    edits: Edits
    cache: CacheRules
    """The provider's cache, as the timing took it to be."""
