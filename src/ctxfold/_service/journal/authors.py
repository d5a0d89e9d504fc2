"""Which layer made each of a view's new edits, so that a page can say who removed what."""

from ..._core.data import Json
from ..._core.edits import Drop, Edit, Fold, Recall, Replace
from ..._core.history import History
from ..prepared import Prepared


def acting_layers(prepared: Prepared, earlier_length: int) -> list[Json]:
    """The layers whose edits came after a history of this length, each with the refs of the markers that it wrote.

    The edits may have been made for a request that was never sent, such as a count of tokens. Then this view's report
    says nothing of them, and their layer has no reason.
    """
    view, _, history, edits = prepared
    layers = {
        layer.name: {"name": layer.name, "reason": layer.reason, "tokens_freed": layer.tokens_freed, "refs": []}
        for layer in view.report.layers
        if layer.edits
    }
    refs: dict[str, list[str]] = {}
    newest = min(earlier_length + 1, len(history.messages))
    for edit in edits:
        if edit.since >= newest:
            refs.setdefault(edit.layer, []).append(_ref(edit, history))
    for name, written in refs.items():
        layers.setdefault(name, {"name": name, "reason": "", "tokens_freed": None})["refs"] = sorted(set(written))
    return list(layers.values())


def _ref(edit: Edit, history: History) -> str:
    """The ref in an edit's marker, or nothing for an edit that leaves no such marker, such as a repair."""
    if isinstance(edit, Replace):
        return history.messages[edit.at].ref(edit.slot)
    if isinstance(edit, Fold):
        return history.ref(edit.through)
    if isinstance(edit, Drop) or (isinstance(edit, Recall) and edit.text):
        return edit.ref(history)
    return ""
