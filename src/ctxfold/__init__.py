"""Keep an LLM agent's conversation inside the context window."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._core.errors import CannotFit, CtxfoldError, InvalidInput, MissingRef, StoreError
from ._core.protocols import Reducer, Store, Summary, SummaryRequest
from ._core.report import Event, Hit, LayerReport, Problem, Report, SummaryReport, View
from ._providers.overflow import ErrorClass, classify_error
from ._settings.config import Config
from ._summary.summarizers import register_summarizer

if TYPE_CHECKING:
    from ._compactor import Compactor
    from ._conversation import Conversation, Status
    from ._pure import count_tokens, repair, should_compact, tool_definitions, validate

__version__ = "0.3.0"

__all__ = [
    "CannotFit",
    "Compactor",
    "Config",
    "Conversation",
    "CtxfoldError",
    "ErrorClass",
    "Event",
    "Hit",
    "InvalidInput",
    "LayerReport",
    "MissingRef",
    "Problem",
    "Reducer",
    "Report",
    "Status",
    "Store",
    "StoreError",
    "Summary",
    "SummaryReport",
    "SummaryRequest",
    "View",
    "classify_error",
    "count_tokens",
    "register_summarizer",
    "repair",
    "should_compact",
    "tool_definitions",
    "validate",
]

if not TYPE_CHECKING:  # A type checker would take this to mean that any name exists.

    def __getattr__(name: str) -> object:
        """Load the engine on first use, which halves the time that importing takes."""
        for module in ("._compactor", "._pure", "._conversation") if name in __all__ else ():
            if value := getattr(import_module(module, __name__), name, None):
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
