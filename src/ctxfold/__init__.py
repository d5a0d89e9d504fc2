"""Keep an LLM agent's conversation inside the context window."""

from ._compactor import Compactor
from ._conversation import Conversation, Status
from ._core.config import Config
from ._core.errors import CannotFit, CtxfoldError, InvalidInput, MissingRef, StoreError
from ._core.overflow import ErrorClass, classify_error
from ._core.report import Event, Hit, LayerReport, Problem, Report, SummaryReport, View
from ._core.summary import Summary, SummaryRequest
from ._pure import count_tokens, repair, should_compact, tool_definitions, validate
from ._summary.providers import register_summarizer

__version__ = "0.1.0"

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
    "Report",
    "Status",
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
