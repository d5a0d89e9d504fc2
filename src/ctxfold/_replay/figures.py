"""Adding runs up, and the columns in which the terminal and the page show them."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from math import isclose
from statistics import fmean
from typing import NamedTuple

from .._core.data import Json
from .as_recorded import Cost
from .play import Playthrough


class Column(NamedTuple):
    """How a figure is titled, formatted and explained."""

    key: str
    title: str
    pattern: str
    meaning: str
    cases: str = ""
    """For a share, the key under `needed` of what it is a share of."""

    def show(self, figures: Json) -> str:
        """The figure as text, or a dash if there was nothing to measure."""
        value = figures[self.key]
        if value is None:
            return "-"
        return f"{self.pattern.format(-value)} lost" if value < 0 else self.pattern.format(value)

    def is_alarming(self, figures: Json) -> bool:
        """Whether the figure counts requests that a provider would have refused, and there are some."""
        return self.key in ("invalid", "oversized") and figures[self.key] > 0

    def counts(self, figures: Json) -> str:
        """The two numbers behind a share."""
        if not self.cases:
            return ""
        needed = figures["needed"][self.cases]
        if not needed:
            return "no cases"
        part = round(figures[self.key] * needed)
        if needed >= 1_000_000:
            return f"{part / 1e6:,.1f}M of {needed / 1e6:,.1f}M"
        return f"{part:,} of {needed:,}"


COLUMNS = (
    Column(
        "name_miss",
        "Names missed",
        "{:.1%}",
        "Replies that used an earlier path, symbol or id that was no longer in view.",
        "names",
    ),
    Column(
        "line_miss",
        "Quoted lines missed",
        "{:.1%}",
        "Edits that quoted an earlier line that was no longer in view.",
        "lines",
    ),
    Column(
        "recent_miss",
        "Recent steps missed",
        "{:.1%}",
        "Requests in which one of the last three steps was not in view whole.",
        "recent",
    ),
    Column(
        "user_kept",
        "User turns kept",
        "{:.1%}",
        "What the user typed, still in view word for word. Each turn counts on every later request.",
        "turns",
    ),
    Column(
        "prose_kept",
        "Agent prose kept",
        "{:.1%}",
        "The agent's own sentences, still in view word for word. Counted in characters, on every request.",
        "prose",
    ),
    Column("invalid", "Invalid requests", "{:,}", "Views that a provider would refuse for their form."),
    Column("oversized", "Oversized requests", "{:,}", "Views that were larger than the budget."),
    Column("peak_tokens", "Peak tokens", "{:,}", "The largest view."),
    Column("total_tokens", "Total tokens", "{:,}", "All views together."),
    Column(
        "cache_breaks", "Cache breaks", "{:,}", "Views that changed earlier messages, so the provider's cache missed."
    ),
    Column("bill", "Bill", "{:.3f}", "Input at cache prices, where never compacting is 1. Lower is cheaper."),
    Column("input_dollars", "Input in dollars", "${:,.2f}", "At the model's list prices, if those are known."),
    Column("saved_dollars", "Saved in dollars", "${:,.2f}", "Against the run as the agent made it."),
    Column("saved", "Saved", "{:.1%}", "The same, as a share of that run's input."),
    Column("ms", "ms a request", "{:.2f}", "The strategy's own processor time."),
)


def summary(played: Sequence[Sequence[Playthrough]]) -> Json:
    """The figures for all recordings together, and for each. `played` has the runs of each recording."""
    return {
        "requests": sum(len(runs[0].tokens) for runs in played),
        **_as_recorded([runs[0] for runs in played]),
        "strategies": {runs[0].strategy: figures(runs) for runs in zip(*played, strict=True)},
        "transcripts": [
            {
                "file": runs[0].recording,
                "requests": len(runs[0].tokens),
                "budget": runs[0].budget,
                "model": runs[0].model,
                **_as_recorded(runs[:1]),
                "strategies": {run.strategy: figures([run]) for run in runs},
            }
            for runs in played
        ],
    }


def figures(runs: Sequence[Playthrough]) -> Json:
    """A strategy's figures. A share is of all requests together, so long recordings weigh more."""
    counts: Counter[str] = Counter()
    for run in runs:
        counts.update(run.counts)
    tokens = [size for run in runs for size in run.tokens]

    def added(of: Callable[[Playthrough], float | None]) -> float:
        return sum(of(run) or 0 for run in runs)

    def share(part: str, whole: str) -> float | None:
        return counts[part] / counts[whole] if counts[whole] else None

    return {
        "name_miss": share("names_missed", "names_needed"),
        "line_miss": share("lines_missed", "lines_needed"),
        "recent_miss": share("recent_missed", "recent_needed"),
        "user_kept": share("turns_kept", "turns_needed"),
        "prose_kept": share("prose_kept", "prose_needed"),
        "invalid": counts["invalid"],
        "oversized": counts["oversized"],
        "peak_tokens": max(tokens),
        "total_tokens": sum(tokens),
        "cache_breaks": counts["cache_breaks"],
        "bill": added(lambda run: run.cost) / added(lambda run: run.uncompacted_cost),
        "dollars": None if any(run.dollars is None for run in runs) else added(lambda run: run.dollars),
        **_saving(runs),
        "ms": 1000 * added(lambda run: run.seconds) / len(tokens),
        "needed": {what: counts[f"{what}_needed"] for what in ("names", "lines", "recent", "turns", "prose")},
    }


def misses(played: Sequence[Sequence[Playthrough]]) -> list[Json]:
    """Every miss of some detailed runs."""
    return [
        {
            "file": run.recording,
            "strategy": run.strategy,
            "request": miss.request,
            "kind": miss.kind,
            "text": miss.text,
            "removed_by": miss.cause,
        }
        for runs in played
        for run in runs
        for miss in run.misses
    ]


def verdict(figures: Json) -> str:
    """A sentence on a summary. Sending everything loses nothing, so only strategies that fit compete, if any does."""
    strategies = figures["strategies"]
    if len(strategies) == 1:
        [(name, own)] = strategies.items()
        return f"{name} had a bill of {own['bill']:.3f}, and lost {_loss(own):.1%} of what was looked for."
    fitting = {name: own for name, own in strategies.items() if not (own["oversized"] or own["invalid"])}
    opening = ""
    if not fitting:
        opening, fitting = "No strategy always fitted the budget. ", strategies
    elif len(fitting) < len(strategies):
        opening = "Of the strategies that always fitted the budget, "
    cheapest, bill = _lowest({name: own["bill"] for name, own in fitting.items()})
    fullest, loss = _lowest({name: _loss(own) for name, own in fitting.items()})
    if fullest == cheapest:
        fullest = "also"
    return (
        f"{opening}{cheapest} cost least ({bill:.0%} of the bill for never compacting) "
        f"and {fullest} lost least ({loss:.1%}, the mean of the shares missed or not kept)."
    )


def _loss(figures: Json) -> float:
    missed = [figures[key] for key in ("name_miss", "line_miss", "recent_miss") if figures[key] is not None]
    not_kept = [1 - figures[key] for key in ("user_kept", "prose_kept") if figures[key] is not None]
    return fmean([*missed, *not_kept] or [0])


def _lowest(values: dict[str, float]) -> tuple[str, float]:
    """The names that share the lowest value, in words, and that value."""
    lowest = min(values.values())
    *others, last = (name for name, value in values.items() if isclose(value, lowest, abs_tol=1e-9))
    if others:
        return f"{', '.join(others)} and {last}", lowest
    return last, lowest


def against_what(figures: Json) -> str:
    """A sentence that says what a summary's savings are measured against."""
    sentence = "Savings are against the run as recorded, with the agent's own compactions"
    if figures["baseline_dollars"] is not None:
        sentence += f", whose input comes to ${figures['baseline_dollars']:,.2f}"
        if figures["reported_dollars"] is not None:
            sentence += f" (${figures['reported_dollars']:,.2f} by its reported usage)"
    return sentence + "."


def _as_recorded(runs: Sequence[Playthrough]) -> Json:
    baseline, reported = _sum([run.baseline for run in runs]), _sum([run.reported for run in runs])
    return {
        "baseline_dollars": baseline.dollars if baseline else None,
        "reported_dollars": reported.dollars if reported else None,
    }


def _saving(runs: Sequence[Playthrough]) -> Json:
    baseline, input = _sum([run.baseline for run in runs]), _sum([run.input for run in runs])
    if baseline is None or input is None:
        return {"input_dollars": None, "saved_dollars": None, "saved": None}
    return {
        "input_dollars": input.dollars,
        "saved_dollars": input.dollars_saved(baseline),
        "saved": input.share_saved(baseline),
    }


def _sum(costs: Sequence[Cost | None]) -> Cost | None:
    known = [cost for cost in costs if cost is not None]
    return reduce(Cost.plus, known) if len(known) == len(costs) else None
