"""What can be shown of a conversation whose requests were not stored: its edits, each beside its original."""

from itertools import groupby

from .._core import markers
from .._core.data import Json
from .._core.edits import Edit, Fold, Recall, Replace
from .._core.owner import Owner
from .._providers.counting import Count
from .._service import Overview
from .._timeline import Change, Piece, Texts


def unrecorded(overview: Overview, count: Count, owner: Owner, edits: list[Edit]) -> Json:
    """The same shape as a timeline, with an entry for each request that made edits. None has a view."""
    texts, requests = Texts(count), []
    for length, together in groupby(edits, key=lambda edit: edit.since):
        changes = []
        for edit in together:
            if change := _change(overview, owner, texts, edit):
                changes.append(change.data(edit.layer, texts))
        if changes:
            requests.append({"length": length, "changes": changes, "layers": {}})
    return {**texts.data(), "timelines": [{"requests": requests}]}


def _change(overview: Overview, owner: Owner, texts: Texts, edit: Edit) -> Change | None:
    """An edit as a change, or None if it leaves no text, as a repair does."""
    if isinstance(edit, Fold):
        written = [text for _, text in edit.notes]
    elif isinstance(edit, Replace | Recall):
        written = [edit.text]
    else:
        return None
    marker = next(filter(None, map(markers.written, written)), None)
    if marker is None:
        return None
    stand_in = [texts.piece(Piece("user", "text", text, mark=marker.what, ref=marker.ref)) for text in written]
    if isinstance(edit, Recall):
        return Change("recalled", [], stand_in)
    text = overview.original(owner, marker.ref)
    original = Piece("tool", "lost", "") if text is None else Piece("tool", "original", text)
    is_new = edit.layer == "guard" and not edit.due
    is_of_one_part = isinstance(edit, Replace) and marker.what != "focus"
    return Change(marker.what, [texts.piece(original)], stand_in, is_of_one_part=is_of_one_part, on_arrival=is_new)
