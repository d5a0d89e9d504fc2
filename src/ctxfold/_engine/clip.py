"""Shortening a text so that what is left is still of use."""

import re
from collections.abc import Callable
from functools import cached_property, partial
from itertools import islice
from typing import Any

from .._core import markers
from .._core.counting import Count
from .._core.data import parse, readable, well_formed
from .._core.edits import Replace
from .._core.history import Kind, Spot
from .draft import Draft

ERROR = re.compile(
    r"rror\b(?<=[Ee]rror)|ERROR|FAIL|ailed\b|atal\b|FATAL|panic:|Exception\b|Traceback|ERR!|错误|失败|エラー"
)
_JSON_LIMIT = 2_000_000  # Parsing takes ten times the text's memory, and so little of a larger one would show.
_HEAD, _MIDDLE = 0.5, 0.2
_LINE, _MOST_KEPT = 240, 5000


def clip_part(draft: Draft, spot: Spot, limit: int) -> Replace:
    """The edit that gets a part's text within `limit` tokens, or as close as its marker allows."""
    text, count = spot.part.text, draft.terms.count
    ref = draft.history.messages[spot.at].ref(spot.slot)
    marker, hint = markers.mark("clipped", ref, spot.part.id), f" {draft.hint(ref)}".rstrip()
    value = parse(text) if spot.part.kind is Kind.RESULT and len(text) < _JSON_LIMIT else None
    clipped = ""
    if isinstance(value, (dict, list)):
        note = f"{marker} Long lists and strings are cut short.{hint}"
        clipped = fit(
            lambda size: well_formed(readable({"note": note, "result": _pruned(value, size)})), len(text), limit, count
        )
    if not clipped or count(clipped) > limit:
        note = f"{marker} Too long to show whole ({text.count(chr(10)) + 1:,} lines).{hint}"
        excerpt = partial(_head, text) if draft.terms.config.clip == "head" else Excerpts(text)
        clipped = fit(lambda size: f"{note}\n{excerpt(size)}".rstrip(), len(text), limit, count)
    return Replace(at=spot.at, slot=spot.slot, text=clipped, keeps_media=spot.part.kind is Kind.RESULT)


def shorten(text: str, limit: int, count: Count, keep: re.Pattern[str] = ERROR) -> str:
    """The text, or an excerpt of it within `limit` tokens."""
    return fit(Excerpts(text, keep), len(text), limit, count)


def fit(make: Callable[[int], str], most: int, limit: int, count: Count) -> str:
    """The text that `make` gives for about the largest size in characters that is within `limit` tokens."""
    size = min(most, max(0, limit) * 6)
    while (tokens := count(text := make(size))) > limit and size:
        size = int(size * min(0.97, max(0, limit) / tokens))
    return text


class Excerpts:
    """Called with a size in characters, gives the head, the lines between that match `keep`, and the tail."""

    def __init__(self, text: str, keep: re.Pattern[str] = ERROR) -> None:
        self._text, self._keep = text, keep

    def __call__(self, size: int) -> str:
        text = self._text
        if len(text) <= size or not size:
            return text[:size]
        pieces, shown, line = [], 0, 1
        for start, end in self._spans(size):
            if start > shown:
                lines = text.count("\n", shown, start)
                whole = text[shown - 1] == text[start - 1] == "\n"
                gap = f"lines {line}-{line + lines - 1}" if whole else f"{start - shown:,} characters"
                pieces.append(f"[… {gap} left out …]\n" if whole else f"\n[… {gap} left out …]\n")
                line += lines
            pieces.append(text[start:end])
            shown, line = end, line + text.count("\n", start, end)
        return "".join(pieces)

    def _spans(self, size: int) -> list[tuple[int, int]]:
        text = self._text
        spans = [(0, _line_end(text, int(size * _HEAD)))]
        stop, spare = len(text) - int(size * (1 - _HEAD)), size * _MIDDLE
        for start, end in self._kept:
            if spans[-1][1] <= start < stop:
                if (spare := spare - (end - start) - 30) < 0:
                    break
                spans.append((start, end))
        left = size - sum(end - start for start, end in spans)
        start = max(spans[-1][1], len(text) - left)
        return [*spans, (text.find("\n", start - 1, start + left // 3) + 1 or start, len(text))]

    @cached_property
    def _kept(self) -> list[tuple[int, int]]:
        """Found once, however many sizes are tried."""
        text, spans, end = self._text, list[tuple[int, int]](), 0
        while len(spans) < _MOST_KEPT and (match := self._keep.search(text, end)):
            earliest = max(end, match.start() - _LINE // 2)
            start = max(earliest, text.rfind("\n", earliest, match.start()) + 1)
            end = text.find("\n", start, start + _LINE) + 1 or start + _LINE
            spans.append((start, end))
        return spans


def one_line(text: str, size: int) -> str:
    """The start of a text, on one line, so that it cannot pass for a heading."""
    line = " ".join(text[: size * 4].split())
    return line if len(line) <= size and len(text) <= size * 4 else line[:size] + "…"


def _head(text: str, size: int) -> str:
    return text if len(text) <= size else text[: _line_end(text, size)].removesuffix("\n") + "\n[… the rest left out …]"


def _line_end(text: str, at: int) -> int:
    return text.rfind("\n", at * 7 // 10, at) + 1 or at


def _pruned(value: Any, size: int, depth: int = 0) -> Any:
    """A JSON value of about `size` characters, with its first items whole rather than all of them in shreds."""
    if isinstance(value, str):
        return Excerpts(value)(max(size, 60))
    if not isinstance(value, (dict, list)) or len(readable(value)) <= size:
        return value
    if depth > 8:
        return "[… left out …]"
    if isinstance(value, dict):
        keys = list(islice(value, max(1, size // 40)))
        share = fair_share([len(readable(value[key])) for key in keys], size - sum(len(key) + 6 for key in keys))
        kept = {key: _pruned(value[key], share, depth + 1) for key in keys}
        return kept if len(keys) == len(value) else {**kept, "…": f"{len(value) - len(keys):,} more keys left out"}
    items: list[Any] = []
    for item in value:
        if (size := size - len(readable(item)) - 2) < 0:
            items += [] if items else [_pruned(item, size + len(readable(item)), depth + 1)]
            break
        items.append(item)
    return items if len(items) == len(value) else [*items, f"[… {len(value) - len(items):,} more items left out …]"]


def fair_share(sizes: list[int], allowance: int) -> int:
    """The highest cap at which the sizes add up to no more than the allowance. Small ones stay whole."""
    for taken, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - taken) > allowance:
            return max(0, allowance // (len(sizes) - taken))
        allowance -= size
    return max(sizes, default=0)
