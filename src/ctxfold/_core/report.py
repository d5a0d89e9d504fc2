"""What ctxfold tells its caller."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from .owner import Owner

Forwarded = Literal[
    "store", "fault", "unreadable", "cannot_fit", "server_history", "side_request", "no_window", "signed"
]
"""Why a request went as it came, whatever its size."""


def pluralize(number: int, noun: str) -> str:
    """A count of things, in words."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


@dataclass(frozen=True, kw_only=True, slots=True)
class Problem:
    """Something in a history that the provider would refuse."""

    kind: Literal["missing_result", "orphan_result", "misplaced_result"]
    index: int
    """The message's place in the list."""
    detail: str

    def __str__(self) -> str:
        return f"message {self.index}: {self.detail}"


@dataclass(frozen=True, kw_only=True, slots=True)
class LayerReport:
    """What one layer did on one request."""

    name: str
    edits: int
    """How many edits the layer made, which is 0 if it did not act."""
    tokens_freed: int
    reason: str
    """Why the layer acted, or why not."""


@dataclass(frozen=True, kw_only=True, slots=True)
class SummaryReport:
    """What came of asking for a summary."""

    source: Literal["summarizer", "fallback", "ledger"]
    """Who wrote the summary in use. With "ledger" there is none."""
    calls: int
    problems: tuple[str, ...] = ()
    """What went wrong on the way, in order."""
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True, kw_only=True, slots=True)
class Report:
    """How a view came from its history."""

    format: str
    conversation: str
    budget: int
    trigger: int
    """The size of view above which a compaction starts."""
    tokens_before: int
    """The size of the request as it was given."""
    tokens_after: int
    """The size of the view."""
    compacted: bool
    """Whether a compaction ran on this request. Clipping a new result, or repeating earlier edits, is none."""
    reason: str
    """Why a compaction ran, or why not."""
    layers: tuple[LayerReport, ...]
    repairs: tuple[Problem, ...]
    """What is wrong with the history and right in the view."""
    messages_folded: int
    ref: str | None
    """Recalls the folded messages, if there are any."""
    policy: str
    """A hash of the settings that shape a view."""
    summary: SummaryReport | None = None
    """None unless a summary was asked for on this request."""
    recalled: tuple[str, ...] = ()
    """The refs of the passages that stand beside the newest turn."""
    recalls: int = 0
    """How many stored texts automatic recall brought back on this request."""
    lookups: int = 0
    """How many of the model's calls to recall or search this request answers."""
    turns_left_out: int = 0
    """How many of the user's turns this compaction cut or left out."""
    forwarded: Forwarded | None = None
    """Why the request goes as it came, if the budget had no say in that."""

    def __str__(self) -> str:
        if not self.budget:
            return f"sent as it came: {self.reason}"
        lines = [f"{self.tokens_before:,} -> {self.tokens_after:,} tokens of {self.budget:,}: {self.reason}"]
        lines += [f"  {layer.name:8}{layer.reason}" for layer in self.layers if layer.edits]
        if self.recalled:
            lines.append(f"  recalled from {', '.join(self.recalled)}")
        if self.summary:
            outcome = "none" if self.summary.source == "ledger" else f"by the {self.summary.source}"
            lines.append(
                "; ".join(
                    [f"  summary {outcome}, after {pluralize(self.summary.calls, 'call')}", *self.summary.problems]
                )
            )
        return "\n".join(lines + [f"  repaired {problem}" for problem in self.repairs])


@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    """A compaction started, finished or was skipped. Finished ones are stored as the audit record."""

    kind: Literal["started", "finished", "skipped"]
    scope: str
    conversation: str
    reason: str
    trigger: Literal["auto", "manual"]
    actor: str
    """The `actor` setting: who runs this compactor."""
    policy: str
    tokens_before: int
    """The size that the view would have had without the compaction."""
    tokens_after: int | None
    time: float
    """Seconds since the epoch."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Hit:
    """A place in a stored original that matches a search."""

    ref: str
    line: int
    text: str
    """The matching line or its record, with escapes read, on one line and cut to a few hundred characters."""
    score: float
    conversation: str
    speaker: str = ""
    """Whose message the line is in, such as "user", "assistant" or "result". Empty where that is not certain."""
    note: str = ""
    """For a local agent's conversation: the agent and the date, and "undone" if the user has rewound the line."""
    opening: str = ""
    """For a later line of a result or a call: its first line, which often says what it is about."""


class Receipt(NamedTuple):
    """Whose a view is, and what ctxfold counted in it. A usage report is compared with this.

    A receipt holds no text. Receipts are stored beside usage reports, so a new field needs a default.
    """

    owner: Owner
    model: str | None
    link: str
    """The hash of the view's history."""
    length: int
    edits: int
    """The hash of the view's edits, which holds only in this process."""
    fixed: int
    counted: int
    bytes: int
    whole: int
    """ctxfold's count of the history without its edits."""
    has_unseen_prompt: bool = False
    """Whether the request names content on the server, which can be of any size."""
    expected: int | None = None
    """The size that ctxfold expects, if the request offers hosted tools. A higher report may include their rounds."""


@dataclass(frozen=True, kw_only=True, slots=True)
class View:
    """What to send to the model."""

    messages: list[Any]
    """Dicts, in the format that came in. The type says `Any` so that each SDK takes them as its own typed dicts."""
    request: Any
    """In the shape that came in: the whole body with these messages, or the list itself."""
    report: Report
    _receipt: Receipt | None = field(default=None, repr=False, compare=False)
