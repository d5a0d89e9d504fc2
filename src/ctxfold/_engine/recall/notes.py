"""Choosing among a scope's notes. A lasting fact seldom shares a word with the turn that it matters for."""

from collections.abc import Callable

from ..._text.words import terms
from ..view import DraftView
from . import NewTurn, TurnFindings
from .passages import Passage


def notes_for(
    view: DraftView, turn: NewTurn, found: TurnFindings | None, cost: Callable[[list[Passage]], int], most: int
) -> tuple[list[Passage], int]:
    """Notes and their tokens: all that fit if the view has none, or else those that share a word with the turn."""
    if not found or not found.notes:
        return [], 0
    shown = "\n".join(edit.text for edit in view.recalls if edit.at != turn.at)
    unseen = [bundle for bundle in found.notes if bundle[0].text not in shown]
    if len(unseen) < len(found.notes):
        words = terms(turn.words)
        unseen = [bundle for bundle in unseen if words & bundle[0].terms()]
    chosen: list[Passage] = []
    frame, spent = cost([]), 0
    for bundle in unseen:
        more = sorted({*chosen, *bundle}, key=lambda passage: (passage.at, passage.start))
        if (tokens := cost(more) - frame) <= most:
            chosen, spent = more, tokens
    return chosen, spent


def after_notes(notes: list[Passage], others: list[Passage]) -> list[Passage]:
    """The notes and then the other passages. A passage that both have keeps its place among the others."""
    texts = {(passage.speaker, passage.text) for passage in others}
    return [passage for passage in notes if (passage.speaker, passage.text) not in texts] + others
