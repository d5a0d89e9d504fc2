"""What the caller is told of the work: an event for each compaction, the log, and a span for each view. All hold
sizes, names of layers and their reasons, and never content.

OpenTelemetry is slow to import, and only a program that has imported it can have set it up. So it is not imported here
before that, and other programs pay nothing.
"""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING

from .._core.errors import call_setting
from .._core.report import Event, Forwarded, Report
from .._providers.overflow import ErrorClass
from .._settings.groups import ServiceSettings

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

_logger = logging.getLogger("ctxfold")
_Attributes = dict[str, str | int | bool | list[str]]


def announce(settings: ServiceSettings, event: Event) -> None:
    """Pass an event on to whoever has asked for it."""
    if settings.notify and event.kind == "finished":
        # As a warning it shows even where logging has not been set up.
        message = "compacted the conversation from %d to %d tokens: %s"
        _logger.warning(message, event.tokens_before, event.tokens_after, event.reason)
    if settings.on_event:
        call_setting("on_event", settings.on_event, event)


@contextmanager
def preparing() -> Iterator[Callable[[Report], None]]:
    """Surrounds the making of a view. It gives the function that takes the report."""
    started = time.perf_counter()
    with _span("ctxfold.prepare") as span:

        def tell(report: Report) -> None:
            if _logger.isEnabledFor(logging.DEBUG):
                _log_report(report, time.perf_counter() - started)
            if span and span.is_recording():
                span.set_attributes(_attributes(report))

        try:
            yield tell
        except Exception as error:
            kind = type(error).__name__  # Its message may quote the conversation.
            _logger.debug("no view was made: %s", kind)
            if span:
                from opentelemetry.trace import StatusCode

                span.set_attribute("error.type", kind)
                span.set_status(StatusCode.ERROR)
            raise


def trace_forwarded(format: str, reason: Forwarded) -> None:
    """Leave a span for a request that goes as it came after a failure, which may have come before any other span."""
    with _span("ctxfold.forward") as span:
        if span:
            span.set_attributes({"ctxfold.format": format, "ctxfold.forwarded": reason})


def refused(report: Report, error: ErrorClass, retries: int) -> None:
    """Say what a provider's error was taken for. If there is a retry, its view comes next in the log."""
    message = "%s: try %d with %d tokens failed: kind=%s limit=%s used=%s"
    _logger.debug(message, report.conversation, retries + 1, report.tokens_after, error.kind, error.limit, error.used)


def observed(report: Report, tokens: int, is_plausible: bool) -> None:
    """Say what became of a provider's count of a view."""
    message = "%s: the provider counted %d tokens for our %d, which is %s"
    _logger.debug(message, report.conversation, tokens, report.tokens_after, "used" if is_plausible else "ignored")


def _log_report(report: Report, seconds: float) -> None:
    name, sizes = report.conversation, (report.tokens_before, report.tokens_after, report.budget)
    _logger.debug("%s: %d -> %d tokens of %d in %.1f ms: %s", name, *sizes, 1000 * seconds, report.reason)
    for layer in report.layers:
        if layer.edits:
            _logger.debug("%s: %s freed %d tokens: %s", name, layer.name, layer.tokens_freed, layer.reason)
        elif report.compacted:
            _logger.debug("%s: %s did nothing: %s", name, layer.name, layer.reason)
    if summary := report.summary:  # Its problems may quote the model, so they are only counted.
        message = "%s: summary: source=%s calls=%d problems=%d"
        _logger.debug(message, name, summary.source, summary.calls, len(summary.problems))


def _span(name: str) -> AbstractContextManager["Span | None"]:
    if "opentelemetry.trace" not in sys.modules:
        return nullcontext()
    return _tracer().start_as_current_span(name, record_exception=False, set_status_on_exception=False)


@cache
def _tracer() -> "Tracer":
    """The tracer, which follows a provider that is set later."""
    from opentelemetry.trace import get_tracer

    return get_tracer("ctxfold")


def _attributes(report: Report) -> _Attributes:
    acted = [layer for layer in report.layers if layer.edits]
    attributes: _Attributes = {
        "conversation": report.conversation,
        "format": report.format,
        "budget": report.budget,
        "trigger": report.trigger,
        "tokens_before": report.tokens_before,
        "tokens_after": report.tokens_after,
        "compacted": report.compacted,
        "reason": report.reason,
        "messages_folded": report.messages_folded,
        "layers": [layer.name for layer in acted],
        "recalls": report.recalls,
        "lookups": report.lookups,
        "turns_left_out": report.turns_left_out,
    }
    if report.forwarded:
        attributes["forwarded"] = report.forwarded
    for layer in acted:
        attributes[f"layer.{layer.name}.edits"] = layer.edits
        attributes[f"layer.{layer.name}.tokens_freed"] = layer.tokens_freed
    if report.summary:
        attributes["summary"] = report.summary.source
    return {f"ctxfold.{name}": value for name, value in attributes.items()}
