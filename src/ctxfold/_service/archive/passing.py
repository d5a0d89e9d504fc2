"""Keeping edits when the newest messages do not last.

An agent may add the time or some notes to its newest message, or after it, and keep none of that in its history. The
next request then never extends the one whose edits were stored. So the history up to the last reply gets a link to
those edits, by which a history that has gone on with another ending finds them.
"""

from msgspec.structs import replace

from ..._core.data import Json, digest
from ..._core.edits import Edit, Edits, Fold, Recall, Replace, reach
from ..._core.history import History


def lasting_length(history: History) -> int:
    """How long a history is up to the model's last reply."""
    messages = history.messages
    return next((at + 1 for at in reversed(range(len(messages))) if messages[at].role == "assistant"), 0)


def link(history: History, edits: Edits, key: str) -> Json | None:
    """The link to the edits under a key, if this request has made any that must outlive its ending."""
    whole, lasting = len(history.messages), lasting_length(history)
    worth_keeping = (edit for edit in edits if edit.since == whole or reach(edit) > lasting)
    if not 0 < lasting < whole or all(isinstance(edit, Recall) and not edit.due for edit in worth_keeping):
        return None
    at_the_end = (edit for edit in edits if _names_ending(edit, lasting))
    refs = {_name(edit): [_ref(edit, history), _text_hash(edit, history)] for edit in at_the_end}
    return {"key": key, "length": whole, "refs": refs}


def carried_over(edits: Edits, history: History, lasting: int, refs: Json) -> Edits:
    """The edits of another ending that hold for this history too, with the refs that this history gives them."""
    carried = []
    for edit in edits:
        if reach(edit) <= lasting:
            carried.append(edit)
        elif _names_ending(edit, lasting) and _name(edit) in refs:
            ref, text_hash = refs[_name(edit)]
            if isinstance(edit, Fold) and edit.end <= lasting:
                is_merged = history.messages[edit.end].role != "assistant"
                fold = replace(edit, through=history.step_at(edit.end).end if is_merged else edit.end)
                notes = tuple((role, text.replace(ref, _ref(fold, history))) for role, text in fold.notes)
                carried.append(replace(fold, notes=notes))
            elif isinstance(edit, Fold):  # Without its fold, no edit is of use.
                return ()
            elif isinstance(edit, Replace) and _text_hash(edit, history) == text_hash:
                carried.append(replace(edit, text=edit.text.replace(ref, _ref(edit, history))))
    return tuple(carried)


def _names_ending(edit: Edit, lasting: int) -> bool:
    """Whether an edit's text has a ref that depends on the messages after the last reply."""
    return isinstance(edit, (Fold, Replace)) and reach(edit) > lasting


def _name(edit: Edit) -> str:
    return f"{edit.at}.{edit.slot}" if isinstance(edit, Replace) else edit.kind


def _ref(edit: Edit, history: History) -> str:
    return history.messages[edit.at].ref(edit.slot) if isinstance(edit, Replace) else history.ref(reach(edit))


def _text_hash(edit: Edit, history: History) -> str:
    """What tells the part that an edit replaces from any other."""
    parts = history.messages[edit.at].parts
    if not isinstance(edit, Replace) or edit.slot >= len(parts):
        return ""
    part = parts[edit.slot]
    return digest(part.kind.upper(), part.id, part.text)
