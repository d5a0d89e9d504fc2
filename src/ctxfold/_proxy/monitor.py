"""Metrics, and the log. Neither holds content or credentials."""

import json
import sys
import time
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from .._core.report import Forwarded, Report


@dataclass
class LogEntry:
    """What is logged of a request, filled in as it goes."""

    method: str
    path: str = ""
    api: str = "other"
    status: int = 499  # The client went away.
    outcome: str = "forwarded"
    reason: str | None = None
    """Why a conversation was passed on as it came, whatever its size."""
    forwarded: Forwarded | None = None
    """The kind of that reason."""
    fault: str | None = None
    """The kind of exception, since its message may quote the conversation."""
    conversation: str | None = None
    tokens_before: int | None = None
    tokens_after: int | None = None
    summary: str | None = None
    """Who wrote the summary, if one was asked for."""
    retries: int = 0
    hidden_rounds: int = 0
    started: float = field(default_factory=time.monotonic)


class Monitor:
    """The proxy's metrics, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(name, description, labels, namespace="ctxfold", registry=registry)

        self._requests = counter("requests", "Requests answered.", "api", "outcome", "status")
        self._tokens = counter("tokens", "Input tokens, as given and in the view.", "stage")
        self._compactions = counter("compactions", "Compactions, those in shadow mode too.")
        self._forwarded = counter("forwarded", "Conversations passed on as they came, whatever their size.", "reason")
        self._recalls = counter("recalls", "Stored texts that automatic recall brought back.")
        self._lookups = counter("lookups", "Calls to recall or search that models made.")
        self._turns_left_out = counter("turns_left_out", "Users' turns that compactions cut or left out.")
        self.retries = counter("retries", "Requests sent again after the upstream refused them.")
        self.hidden_rounds = counter("hidden_rounds", "Requests sent to give the model results of ctxfold's tools.")
        self.faults = counter("faults", "Faults of the proxy's own.")
        self.open = Gauge("ctxfold_open_requests", "Requests under way.", registry=registry)
        self.preparing = Histogram("ctxfold_prepare_seconds", "Time taken to make a view.", registry=registry)

    def count(self, report: Report, is_retry: bool) -> None:
        """Count what a view did. A retry answers the same calls as the view before it."""
        self._compactions.inc(report.compacted)
        self._recalls.inc(report.recalls)
        self._lookups.inc(0 if is_retry else report.lookups)
        self._turns_left_out.inc(report.turns_left_out)

    def finish(self, entry: LogEntry) -> None:
        """Count a request, and write its line."""
        self._requests.labels(entry.api, entry.outcome, entry.status).inc()
        if entry.forwarded:
            self._forwarded.labels(entry.forwarded).inc()
        self._tokens.labels("before").inc(entry.tokens_before or 0)
        self._tokens.labels("after").inc(entry.tokens_after or 0)
        shown = {key: value for key, value in vars(entry).items() if value and key != "started"}
        log(**shown, ms=round(1000 * (time.monotonic() - entry.started)))


def log(**fields: object) -> None:
    """Write a line of JSON to standard error."""
    sys.stderr.write(json.dumps({"time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), **fields}) + "\n")
