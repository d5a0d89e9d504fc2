"""The engine: from a history and its earlier edits to the edits that make it fit.

It obeys four rules.

1. It does no I/O and knows no wire format.
2. A layer is a pure function from a draft to a proposal. It checks its own condition, and says why it did or did
   not act. Only `run` applies what it proposes.
3. Only a compaction touches a message that an earlier view has shown, be it one layer's own or that of the gates.
4. The budget wins. Whatever the settings held back, the final squeeze makes the view fit or raises `CannotFit`.
"""

from collections.abc import Callable, Iterable

from .._core.config import Config
from .._core.report import LayerReport
from .clear import clear, shed
from .draft import Draft, Proposal
from .focus import focus, remind
from .fold import fold, snip
from .guard import guard
from .repair import repair
from .squeeze import squeeze

Layer = Callable[[Draft], Proposal]
_CHOSEN: dict[str, Layer] = {layer.__name__: layer for layer in (guard, clear, snip, fold)}


def on_arrival(config: Config) -> list[Layer]:
    """The layers that tend new messages. What they free counts before the trigger is checked."""
    return [repair, *(guard for name in config.layers if name == "guard"), *[remind] * bool(config.focus_reminder)]


def before_trigger(config: Config) -> list[Layer]:
    """The layers that may have a condition of their own. What they free also counts first."""
    return [focus, *(_CHOSEN[name] for name in config.layers if name != "guard")]


def at_trigger(config: Config, due: bool) -> list[Layer]:
    """The layers that make up a compaction."""
    return [*(_CHOSEN[name] for name in config.layers if due), shed, squeeze]


def run(draft: Draft, layers: Iterable[Layer], so_far: Iterable[LayerReport] = ()) -> tuple[Draft, list[LayerReport]]:
    """Apply each layer's proposal in turn. A layer that runs twice has one report."""
    reports = {report.name: report for report in so_far}
    for layer in layers:
        edits, reason = layer(draft)
        before, draft, name = draft, draft.apply(edits, layer.__name__), layer.__name__
        freed, made = before.tokens - draft.tokens if edits else 0, len(edits)
        if (first := reports.get(name)) and first.edits:
            freed, made = freed + first.tokens_freed, made + first.edits
            reason = f"{first.reason}, then {reason}" if edits else first.reason
        reports[name] = LayerReport(name=name, edits=made, tokens_freed=freed, reason=reason)
    return draft, list(reports.values())
