"""Reducers: each shortens one kind of content, so that what is left is still of use.

A built-in reducer is given a `LongText`. If the text is of its kind, it returns a function that shortens it to a size
in characters. The short text must open with the note, since that is how `restore` finds the original. Only JSON may
have `markers.JSON_OPENING` before it. The reducers are imported when the first result is too large.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..._core.data import well_formed
from ..._core.protocols import Reducer
from ..._providers.counting import Count
from ..prose import joined, pieces_of
from ..shortening import Excerpts, fair_share, fit
from . import lines
from .source import LongText as LongText
from .source import Shorten

_FEWEST_TOKENS = 100  # In less, what a reducer says of a result would leave no room for the result.


class Reduced(NamedTuple):
    """A shortened text."""

    text: str
    problem: str = ""
    """Why the user's own reducer was not used, if it failed."""


def reduce(source: LongText, limit: int, count: Count, own: Reducer | None = None, head_only: bool = False) -> Reduced:
    """A result within `limit` tokens, or as close as its note allows, by the first reducer that can do it."""
    problem = ""
    if own:
        text, problem = by_own(own, source, limit, count)
        if text:
            return Reduced(text)
    for shorten in _built_in(source, head_only, limit):
        text = _fitted(shorten, source, limit, count)
        if count(text) <= limit:
            return Reduced(text, problem)
    return Reduced(_clip_plainly(source, limit, count, head_only), problem)


def reduced_paste(text: str, size: int, count: Count) -> str:
    """What a user pasted, within `size` tokens and inside its fence, if it has one."""
    opening, _, rest = text.partition("\n")
    inside, _, closing = rest.rpartition("\n")
    is_fenced = opening.lstrip().startswith(("```", "~~~")) and closing.strip() and not closing.strip().strip("`~")
    source = LongText(inside if is_fenced else text, "[{}]".format, origin="program")
    if is_fenced:
        return f"{opening}\n{reduce(source, size - count(opening + closing) - 2, count).text}\n{closing}"
    return reduce(source, size, count).text


def clip_typed(source: LongText, limit: int, count: Count, head_only: bool) -> str:
    """A message within `limit` tokens. If its pastes are all that is too long, its prose stays whole."""
    text, note = source.text, source.note("What was pasted is too long to show whole.")
    pieces = pieces_of(text, finds_pastes=True)
    pastes = {number: text[piece.start : piece.end] for number, piece in enumerate(pieces) if piece.shape == "code"}
    sizes = [count(paste) for paste in pastes.values()]
    cap = fair_share(sizes, limit - count(note) - (count(text) - sum(sizes)) - 2 * len(sizes) - 2)
    if cap and not head_only:
        shorter = {number: reduced_paste(paste, cap, count) for number, paste in pastes.items() if count(paste) > cap}
        clipped = f"{note}\n{joined(text, pieces, range(len(pieces)), shorter)}"
        if count(clipped) <= limit:
            return clipped
    return _clip_plainly(source, limit, count, head_only)


def _clip_plainly(source: LongText, limit: int, count: Count, head_only: bool) -> str:
    """Any text's ends, or its head."""
    return fit(lines.reducer(source, head_only), len(source.text), limit, count)


def _fitted(shorten: Shorten, source: LongText, limit: int, count: Count) -> str:
    return fit(lambda size: well_formed(shorten(size)), len(source.text), limit, count)


def _built_in(source: LongText, head_only: bool, limit: int) -> Iterator[Shorten]:
    from . import json_data

    def for_string(text: str) -> Shorten:
        """How to shorten a string inside JSON. Many tools wrap a page or a log in an object."""
        return next(_by_kind(replace(source, text=text, note=str, how_to_query="")), None) or Excerpts(text)

    if not head_only and limit >= _FEWEST_TOKENS:
        yield from _by_kind(source)
    if shorten := json_data.reducer(source, Excerpts if head_only else for_string):
        yield shorten


def _by_kind(source: LongText) -> Iterator[Shorten]:
    from . import diffs, logs, matches, pages, records, snapshots

    # The reducers that ask most of a text come first. A file gets only those that quote it as it is written.
    kinds = {"source": (), "data": (records, logs)}.get(
        source.origin, (diffs, records, snapshots, pages, matches, logs)
    )
    for kind in kinds:
        if shorten := kind.reducer(source):
            yield shorten


class _Unusable(Exception):
    """What the user's reducer returned cannot be shown. Without a message, the reducer has declined."""


def by_own(own: Reducer, source: LongText, limit: int, count: Count) -> Reduced:
    """What the user's reducer makes of a result. The text is empty if it declines or fails."""
    opening = source.note("Too long to show whole, so this is a shorter form.")

    def shorten(size: int) -> str:
        text = own(source.text, size)
        if text is None:
            raise _Unusable
        if not isinstance(text, str):
            raise _Unusable(f"returned {type(text).__name__}, not text")
        whole = well_formed(f"{opening}\n{text}")
        if (len(text) > size or not size) and count(whole) > limit:
            raise _Unusable(f"returned {len(text):,} characters for a limit of {size:,}")
        return whole

    try:
        return Reduced(fit(shorten, len(source.text), limit, count))
    except _Unusable as unusable:
        return Reduced("", str(unusable))
    except Exception as error:  # The error's message may quote the result, which a report must not.
        return Reduced("", f"raised {type(error).__name__}")
