"""What a view has brought back and left out, for reports and metrics. Each thing is counted on one request only."""

from msgspec.structs import replace

from .._core.edits import Edits
from .._core.history import History
from .._engine.view import DraftView
from .._meaning.calls import is_recall
from .._meaning.speakers import typed


def new_recalls(view: DraftView, earlier: Edits) -> int:
    """How many stored texts automatic recall quotes in a view, and did not under the earlier edits."""
    return sum(len(edit.quoted(view.history)) for edit in view.recalls if edit.text and edit not in earlier)


def lookups(history: History) -> int:
    """How many calls to recall or search are in the step that ends a history."""
    last = history.steps[-1].pairs if history.steps else ()
    return sum(is_recall(call.part) for call, result in last if result)


def turns_left_out(view: DraftView, earlier: Edits) -> int:
    """How many of the user's turns a view no longer has word for word, and had under the earlier edits."""
    before = replace(view, edits=earlier)
    return sum(not _has_turn(view, at) and _has_turn(before, at) for at in view.history.typed)


def _has_turn(view: DraftView, at: int) -> bool:
    spots = [spot for spot in view.history.spots(at, at + 1) if typed(spot.part)]
    if view.fold and at < view.fold.end and at not in view.fold.kept:
        return all(any(typed(spot.part).strip() in note for _, note in view.fold.notes) for spot in spots)
    return at not in view.dropped and all(
        not view.edit_of(spot) or typed(spot.part).strip() in view.text_of(spot) for spot in spots
    )
