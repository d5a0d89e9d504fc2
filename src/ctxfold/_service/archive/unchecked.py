"""Checks for what the first release stored, which has no hashes of its own.

Its refs are hashes of messages, and most of it is there twice: a text as an original and in a record, and an edit among
a history's edits and in an origin record. So one copy is checked against the other.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..._core.data import REF_LENGTH, Json, digest, dumps, fingerprint
from ..._core.edits import Drop, Edit, Fold, Mend, Omit, Replace, decode
from ..._core.history import History, Kind, Message
from ..._core.owner import Owner
from ..._formats import named, steps
from ..._formats.base import Format
from ..._formats.request import read
from ..._formats.writer import Run, Writer
from ..._stores.base import Store, whole
from .originals import text_of_messages, text_of_part, unlinked
from .records import Record
from .removed import folds

# What data of an unexpected shape raises. `InvalidInput` is a `ValueError`.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError)
# These can differ between two copies of an edit that give the same view.
_INCIDENTAL = ("since", "layer", "due", "focus", "summary", "summarized")
_LATER_MESSAGE = re.compile(r"=== message (?!1:)\d+: ")
_HEADING = re.compile(r"^=== message \d+: (?:user|assistant|tool|system|(?:thinking|call|result|media)\b.*) ===$", re.M)


def edits_are_sound(store: Store, owner: Owner, history: History, edits: Sequence[Json]) -> bool:
    """Whether each edit of a history is also in an origin record, where it is about the same message."""
    known = set()
    for origin in store.starting(owner, Record.ORIGIN.key()):
        folded = len(origin["steps"] or ()) and origin["steps"][-1]
        for edit in origin["edits"]:
            with suppress(*MALFORMED):
                if edit["at"] < folded:
                    known.add(_signature(edit, history.messages[edit["at"]].digest))
                else:
                    known.add(_signature(edit, fingerprint(origin["messages"][edit["at"] - folded])[0]))
    with suppress(*MALFORMED):
        return all(
            edit["since"] <= len(history.messages) and _signature(edit, history.messages[edit["at"]].digest) in known
            for edit in edits
        )
    return False


def origin_is_sound(origin: Json, restored: Sequence[Message], sent: Sequence[Message]) -> bool:
    """Whether an origin record's edits fit its messages, and the markers in the view name those very messages."""
    shown = _text_of(sent)
    edits = [decode(edit) for edit in origin["edits"]]
    if not edits or (origin["steps"] is not None) != any(isinstance(edit, Fold) for edit in edits):
        return False
    for edit in edits:
        message = restored[edit.at]
        if isinstance(edit, Fold):
            if not edit.at <= edit.end <= edit.through == origin["steps"][1] == len(restored):
                return False
            if origin["steps"][0] not in shown or any(text not in shown for _, text in edit.notes):
                return False
        if isinstance(edit, Mend | Drop) and edit.end > len(restored):
            return False
        if isinstance(edit, Omit | Replace) and edit.slot >= len(message.parts):
            return False
    # A lone message is named by its text, and only the ref in its marker ties the record's message to it.
    if len(restored) == 1 and any(isinstance(edit, Replace) and " focus ref=" not in edit.text for edit in edits):
        return any(restored[0].ref(slot) in shown for slot in range(len(restored[0].parts)))
    return True


def run_is_sound(format: Format, history: History, run: Run) -> bool:
    """Whether a restored run gives what was sent for it. That checks what its edits had left in place."""
    # A checkpoint's ref proves every message behind it, and a later release may write what it keeps in another way.
    if any(isinstance(edit, Fold) and edit.through == run.end for edit in run.edits):
        return True
    sent = [read(format, raw, len) for raw in run.messages]
    shown = _text_of(sent)
    if any(isinstance(edit, Drop) and edit.ref(history) not in shown for edit in run.edits):
        return False
    if any(isinstance(edit, Mend) for edit in run.edits):  # A later release may mend a step in another way.
        return all(_is_shown(history, at, shown, run.edits) for at in range(run.start, run.end))
    if len(sent) == 1 and sent[0].marked:  # A framework may have reshaped it, and its ref has been checked.
        return True
    writer = Writer(format, history, tuple(run.edits), lambda at: history.messages[at].raw)
    written = next(one for one in writer.runs() if one.edits)
    return [fingerprint(raw)[0] for raw in written.messages] == [message.digest for message in sent]


def originals(store: Store, owner: Owner, ref: str) -> list[str] | None:
    """The text under a ref, and for a fold those of the earlier ones. None means that it cannot be trusted.

    Where a ref proves a record's messages, their text is given in place of an original that differs from it.
    """
    if owner.conversation is None:
        owner = Owner(owner.scope, min((name for name, held in store.refs(owner) if held == ref), default=""))
    stored = store.original(owner, ref)
    if stored is None:
        return None
    if digest(stored)[:REF_LENGTH] == ref:  # Notes and a handoff's texts are named by their own hash.
        return [str(stored)]
    origins = store.starting(owner, Record.ORIGIN.key())
    formats = {origin["steps"][0]: origin["format"] for origin in origins if origin["steps"]}
    try:
        records = dict(folds(store, owner, ref))
        if records or ref in formats:
            return _folded_texts(store, owner, records, formats.get(ref))
        for origin in origins:
            if any(f" focus ref={ref}" in edit.get("text", "") for edit in origin["edits"]):
                return [str(stored)] if _holds_messages_of(stored, origin) else None
        if (text := next(_part_texts(origins, ref), None)) is not None:
            return [text]
        # Messages from the middle of a history that no record explains are a fold that has lost its earlier ones.
        return None if _LATER_MESSAGE.match(stored) else [str(stored)]
    except MALFORMED:
        return None


def _folded_texts(store: Store, owner: Owner, records: dict[str, Json], format_name: str | None) -> list[str] | None:
    raws = [raw for record in reversed(records.values()) for raw in record["messages"]]
    link = steps.EMPTY.chain[0]
    for raw in raws:
        link = digest(link, fingerprint(raw)[0])
    if link[:REF_LENGTH] != next(iter(records), None):
        return None
    history = None
    if format_name is not None:
        format = named(format_name)
        history = steps.build([read(format, raw, len) for raw in raws], format.grammar)
    texts, end = [], len(raws)
    for ref, record in records.items():
        start, text = end - len(record["messages"]), store.original(owner, ref)
        if text is not None:
            text, _ = unlinked(ref, text)
        if history is not None:
            rebuilt = whole(text_of_messages(history, start, end))
            if text is None or _without_speakers(text) != _without_speakers(rebuilt):
                text = rebuilt
        if text is None:
            return None
        texts.append(str(text))
        end = start
    return texts


def _without_speakers(text: str) -> str:
    """Whether a user's message is read as a tool's output depends on the settings."""
    return text.replace(": result ===\n", ": user ===\n")


def _part_texts(origins: Sequence[Json], ref: str) -> Iterator[str]:
    for origin in origins:
        for raw in origin["messages"]:
            with suppress(*MALFORMED):
                message = read(named(origin["format"]), raw, len)
                slots = [slot for slot in range(len(message.parts)) if message.ref(slot) == ref]
                yield from (whole(text_of_part(message, slot)) for slot in slots)


def _holds_messages_of(text: str, origin: Json) -> bool:
    """Whether the original of a focus has the messages of its origin record, whatever their numbers are."""
    format = named(origin["format"])
    history = steps.build([read(format, raw, len) for raw in origin["messages"]], format.grammar)
    drop = next(edit for edit in origin["edits"] if edit["type"] == Drop.kind)
    return _HEADING.sub("", text) == _HEADING.sub("", whole(text_of_messages(history, drop["at"], drop["end"])))


def _signature(edit: Json, message_digest: str) -> str:
    """An edit, wherever its message stands."""
    fields = {name: value for name, value in edit.items() if name not in _INCIDENTAL}
    for name in fields.keys() & {"at", "end", "through"}:
        fields[name] -= edit["at"]
    fields["kept"] = [at - edit["at"] for at in edit.get("kept", ())]
    return digest(message_digest, dumps(fields))


def _is_shown(history: History, at: int, shown: str, edits: Sequence[Edit]) -> bool:
    """Whether a message's ref, or else all of it that was not removed, is in the view."""
    message = history.messages[at]
    if any(message.ref(slot) in shown for slot in range(len(message.parts))):
        return True
    if any(isinstance(edit, Fold | Drop) and edit.at <= at < edit.end for edit in edits):
        return True
    kept = (part for part in message.parts if part.kind is not Kind.THINKING)
    return all(part.text in shown and part.id in shown for part in kept)


def _text_of(messages: Sequence[Message]) -> str:
    return "\n\n".join(part.id + part.text for message in messages for part in message.parts)
