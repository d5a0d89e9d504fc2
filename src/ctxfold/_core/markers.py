"""The marker that opens every text that ctxfold writes into a view: `[ctxfold:1:SEAL kind ref=REF]`.

The seal ties a marker to the call that it answers. A tool that prints a compacted file therefore shows
markers that do not count, and its output stays ordinary text.
"""

import re
from itertools import islice
from typing import Literal, NamedTuple, cast

from .data import digest
from .history import History, Message, Part, Role

What = Literal["checkpoint", "snipped", "cleared", "clipped", "orphan", "focus", "note", "recalled"]
JSON_OPENING = '{"note": "'  # Clipped JSON holds its marker, so that it is still JSON.
_MARKER = re.compile(r"\[ctxfold:1:([0-9a-f]{4}) ([a-z]+)(?: ref=([0-9a-f]+))?\]")
_OWN_REF = re.compile(r"\[[a-z]+ ref=([0-9a-f]+)\]")
_ENCLOSED = ("checkpoint", "snipped", "orphan", "recalled")  # Kinds that are never written without their closing line.
_MOST_QUOTED = 8  # Each marker that is tried costs a search of the whole text for its closing line.


class Marker(NamedTuple):
    """A marker found in a text, and the span of the text that it covers."""

    what: What
    ref: str
    start: int
    end: int


def mark(what: What, ref: str = "", call: str = "") -> str:
    """The opening of a text that stands in for the original under `ref`."""
    return f"[ctxfold:1:{digest(what, ref, call)[:4]} {what}{f' ref={ref}' if ref else ''}]"


def enclose(what: What, ref: str, text: str) -> str:
    """Mark both ends, for a text that the user's words may be merged with. No text contains its own hash."""
    return f"{mark(what, ref)}\n{text}\n[/ctxfold {ref}]"


def find(text: str, call: str = "", start: int = 0) -> Marker | None:
    """The marker that opens the text, or else the first enclosed passage in it. Other markers are quotations."""
    for match in islice(_MARKER.finditer(text, start), _MOST_QUOTED):
        what, ref = cast(What, match[2]), match[3] or ""
        if match[0] != mark(what, ref, call):
            continue
        closing = f"[/ctxfold {ref}]"
        if (end := text.find(closing, match.end())) >= 0:
            return Marker(what, ref, match.start(), end + len(closing))
        if what not in _ENCLOSED and text[: match.start()].strip() in ("", JSON_OPENING):
            return Marker(what, ref, 0, len(text))
    return None


def opening(part: Part, role: Role = "user") -> Marker | None:
    """The marker of a part that ctxfold wrote. Recalled text in the agent's role is the model's own echo."""
    marker = find(part.text, part.id) if "[ctxfold:" in part.text[:32] else None
    if marker and marker.what == "recalled" and role == "assistant" and part.kind == "text":
        return None
    return marker


def written(text: str) -> Marker | None:
    """The first marker in a text that is known to be ctxfold's own, such as an edit's. Its seal is not checked."""
    if match := _MARKER.search(text):
        return Marker(cast(What, match[2]), match[3] or "", 0, len(text))
    return None


def kind_of(text: str, call: str = "") -> What | None:
    """What a text that ctxfold wrote stands for, if it is one."""
    if marker := find(text, call):
        return marker.what
    return None


def holds_checkpoint(part: Part) -> bool:
    """Whether a part is a checkpoint that ctxfold wrote."""
    marker = opening(part)
    return marker is not None and marker.what == "checkpoint"


def in_message(message: Message) -> list[Marker]:
    """The markers of all parts of a message."""
    return [marker for part in message.parts if (marker := opening(part, message.role))]


def refs_in(history: History) -> set[str]:
    """The refs that the markers in a history name."""
    found = (marker for at in history.marked for marker in in_message(history.messages[at]))
    return {marker.ref for marker in found if marker.ref}


def own_ref(sort: str, ref: str) -> str:
    """What gives a table, an image or a text in a checkpoint a ref of its own. Being no stand-in, it has no seal."""
    return f"[{sort} ref={ref}]"


def own_refs_in(text: str) -> set[str]:
    """The refs that a checkpoint gives to single parts."""
    return set(_OWN_REF.findall(text))


def carrier_id(text: str) -> str:
    """The id of the call that is made up to carry a text as its result."""
    return f"toolu_ctxfold_{digest(text[:100])[:12]}"


def no_result(call: str) -> str:
    """What closes a call that was abandoned."""
    return f"{mark('note', call=call)} Error: no result. The call was interrupted, and may or may not have run."


def orphaned(ref: str, text: str) -> str:
    """What stands in for a result whose call is gone."""
    return enclose("orphan", ref, f"Output of a tool call that is no longer shown. The user did not write it.\n{text}")


def folded(call: str) -> str:
    """What stands in for a result that a fold has taken, while its call had to stay."""
    return f"{mark('note', call=call)} This result was folded with the other earlier steps."


# Where text in the user's role would be taken for the user's, ctxfold adds its own as the result of a call.
CARRIER_TOOL, CARRIER_ARGUMENTS = "ctxfold_context", {"note": "ctxfold added this call. You have no such tool."}
STEPS_LEFT_OUT = f"{mark('note')} (The step above is an earlier one. The checkpoint covers what followed it.)"
ATTACHED = f"{mark('note')} (This came with a request that the checkpoint quotes.)"
NO_THINKING = f"{mark('note')} (reasoning left out)"
