"""The page's documents for a replay."""

from collections.abc import Sequence

from .._core.data import Json
from .._core.report import pluralize
from .._replay import Playthrough, summary
from .._replay.figures import COLUMNS, against_what, verdict
from .page import page

_LEADING = ("bill", "name_miss", "line_miss", "recent_miss", "user_kept", "prose_kept", "oversized")
_MISSES = ("name_miss", "line_miss", "recent_miss")
_EXCERPT = 300  # Characters of a missing text. The change that removed it has all.


def replay_page(played: Sequence[Sequence[Playthrough]]) -> str:
    """A self-contained page for the detailed runs of each recording."""
    figures = summary(played)
    transcripts = [
        {
            "title": runs[0].recording,
            "facts": _facts(runs[0]),
            "budget": runs[0].budget,
            "runs": [{"name": run.strategy, "tokens": run.tokens, "misses": len(run.misses)} for run in runs],
            "rows": _rows(own["strategies"]),
        }
        for runs, own in zip(played, figures["transcripts"], strict=True)
    ]
    home = {
        "kind": "replay",
        "extent": f"{pluralize(figures['requests'], 'request')} from {pluralize(len(played), 'transcript')}",
        "verdict": verdict(figures),
        "against_what": against_what(figures),
        "strategies": list(figures["strategies"]),
        "rows": _rows(figures["strategies"]),
        "transcripts": transcripts,
    }
    conversations = {f"conversation-{number}": _conversation(runs) for number, runs in enumerate(played, 1)}
    return page({"home": home, **conversations})


def _facts(run: Playthrough) -> list[str]:
    return list(filter(None, (pluralize(len(run.tokens), "request"), f"budget {run.budget:,}", run.model)))


def _rows(strategies: Json) -> list[Json]:
    """A row for each figure, with a cell for each strategy. The misses share a scale, so a small one looks small."""
    worst = max(0.1, *(figures[key] or 0 for figures in strategies.values() for key in _MISSES))
    dearest = max(1, *(figures["bill"] for figures in strategies.values()))
    full_bars = {"bill": dearest, **dict.fromkeys(_MISSES, worst), "user_kept": 1, "prose_kept": 1}
    rows = []
    for column in sorted(COLUMNS, key=lambda column: column.key != "bill"):
        cells = []
        for figures in strategies.values():
            cell: Json = {"text": column.show(figures), "count": column.counts(figures)}
            if column.key in full_bars:
                cell["bar"] = (figures[column.key] or 0) / full_bars[column.key]
            cell["is_alarming"] = column.is_alarming(figures)
            cells.append(cell)
        is_leading = column.key in _LEADING or any(cell["is_alarming"] for cell in cells)
        rows.append({"title": column.title, "meaning": column.meaning, "is_leading": is_leading, "cells": cells})
    return rows


def _conversation(runs: Sequence[Playthrough]) -> Json:
    timelines = []
    for run in runs:
        assert run.timeline, "only a detailed run can be shown"
        texts = run.timeline.texts  # The runs of one recording share their texts.
        misses = [
            {
                "request": miss.request,
                "kind": miss.kind,
                "text": miss.text[:_EXCERPT],
                "is_cut": len(miss.text) > _EXCERPT,
                "removal": miss.removal and miss.removal._asdict(),
            }
            for miss in run.misses
        ]
        timelines.append({"name": run.strategy, "requests": run.timeline.requests, "misses": misses})
    first = runs[0]
    return {
        "title": first.recording,
        "facts": _facts(first),
        "budget": first.budget,
        **texts.data(),
        "timelines": timelines,
    }
