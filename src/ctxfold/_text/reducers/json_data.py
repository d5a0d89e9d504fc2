"""JSON that is no table: it stays JSON, with its first and its mentioned items whole."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from ..._core.data import Json, parse, readable
from ..shortening import Excerpts, fair_share
from .choosing import best_that_fit, mentioned
from .source import LongText, Shorten

ForString = Callable[[str], Shorten]

_LONGEST = 2_000_000  # Parsing takes ten times the text's memory, and so little of a larger one would show.
_DEEPEST = 8
_WORTH_A_REDUCER = 600  # Characters. In less, what a reducer says of a string would crowd out the string.
_MENTIONED = 0.3  # Of a list's size.


class Pruning(NamedTuple):
    """What the items of a list are chosen by, and how a long string is cut."""

    asked: Sequence[str]
    for_string: ForString = Excerpts


def reducer(source: LongText, for_string: ForString) -> Shorten | None:
    """Takes an object or a list, but not a file's own."""
    if len(source.text) >= _LONGEST:
        return None
    value = parse(source.text)
    if not isinstance(value, (dict, list)):
        return None
    if source.origin in ("source", "data") and not _wraps_text(value, len(source.text)):
        return None
    opening, for_string = source.note("Long lists and strings are cut short."), cache(for_string)
    return lambda size: readable({"note": opening, "result": pruned(value, size, Pruning(source.asked, for_string))})


def _wraps_text(value: Any, length: int) -> bool:
    """Whether a value is a harness's object around the lines of a file."""
    fields = value.values() if isinstance(value, dict) else ()
    return any(isinstance(field, str) and "\n" in field and 2 * len(field) > length for field in fields)


def pruned(value: Any, size: int, how: Pruning, depth: int = 0) -> Any:
    """A value of about `size` characters."""
    if isinstance(value, str):
        if len(value) <= size:
            return value
        return (how.for_string if size >= _WORTH_A_REDUCER else Excerpts)(value)(max(size, 60))
    if not isinstance(value, (dict, list)) or len(readable(value)) <= size:
        return value
    if depth > _DEEPEST:
        return "[… left out …]"
    if isinstance(value, dict):
        return _pruned_object(value, size, how, depth)
    return _pruned_list(value, size, how, depth)


def _pruned_object(value: Json, size: int, how: Pruning, depth: int) -> Json:
    keys, most = list(value), max(1, size // 40)
    if len(keys) > most:
        asked_for = mentioned([f"{key} {readable(value[key])}" for key in keys], how.asked)[: most // 3]
        keys = [keys[at] for at in sorted(islice(dict.fromkeys([*asked_for, *range(most)]), most))]
    for_values = size - sum(len(key) + 6 for key in keys)
    share = fair_share([len(readable(value[key])) for key in keys], for_values)
    kept = {key: pruned(value[key], share, how, depth + 1) for key in keys}
    if len(keys) < len(value):
        kept["…"] = f"{len(value) - len(keys):,} more keys left out"
    return kept


def _pruned_list(value: list[Any], size: int, how: Pruning, depth: int) -> list[Any]:
    texts = list(map(readable, value))

    def cost(at: int) -> int:
        return len(texts[at]) + len(_gap(len(value))) + 6

    kept = {at: value[at] for at in best_that_fit(mentioned(texts, how.asked), cost, int(_MENTIONED * size))}
    size -= sum(map(cost, kept))
    for at in (at for at in range(len(value)) if at not in kept):
        size -= 2  # For the comma after it.
        if len(texts[at]) > size:
            if not at:
                kept[at] = pruned(value[at], size, how, depth + 1)
            break
        kept[at], size = value[at], size - len(texts[at])
    shown: list[Any] = []
    expected = 0
    for at in [*sorted(kept), len(value)]:
        if at > expected:
            shown.append(_gap(at - expected))
        if at in kept:
            shown.append(kept[at])
        expected = at + 1
    return shown


def _gap(items: int) -> str:
    return f"[… {items:,} more items left out …]"
