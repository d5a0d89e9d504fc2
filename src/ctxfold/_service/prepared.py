"""What the service hands to the ways in that need more than the view."""

from typing import NamedTuple

from .._core.edits import Edits
from .._core.history import History
from .._core.report import Receipt, View
from .._providers.prompt_cache import CacheRules


class Prepared(NamedTuple):
    """A view, with what it was made from."""

    view: View
    receipt: Receipt
    history: History
    edits: Edits
    cache: CacheRules
    """The provider's cache, as the timing took it to be."""
