"""What release 0.1.0 stored, which has no hashes. No other module judges it: `upgrading` stands before the store.

The refs of that release are hashes of messages, and most texts are there twice, as an original and in a record. So:

- An original is checked against the messages behind its ref when it is first read, and is stored again with a hash.
  The records of a checkpoint's steps are stored again with it.
- An origin record is checked against the view that leads to it, in `confirmed` and `require_sound`. The archive stores
  it again once a request has brought its messages.
- Edits that a history leads to are passed over, which costs a conversation one compaction.
- Other records have nothing to be compared with, so only their form is checked.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

from ..._core.data import Json, fingerprint, short_digest
from ..._core.edits import Drop, Edit, Fold, Mend, Omit, Replace, decode
from ..._core.errors import Damaged, StoreError
from ..._core.history import History, Message
from ..._core.owner import Owner
from ..._formats import named, steps
from ..._formats.base import Format
from ..._formats.request import read
from ..._formats.writer import ViewRun, Writer
from ..._stores.base import Damage, Storage, Text, UnhashedRecord, UnhashedText, whole
from .damage import HEALING
from .originals import link, text_of_messages, text_of_part, unlinked
from .records import Record, folds, ref_of

# What data of an unexpected shape raises. `InvalidInput` is a `ValueError`.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError)
_LATER_MESSAGE = re.compile(r"=== message (?!1:)\d+: ")
_HEADING = re.compile(r"^=== message \d+: (?:user|assistant|tool|system|(?:thinking|call|result|media)\b.*) ===$", re.M)

_NUMBER = (int, float)
_NONE = type(None)
_Form = dict[str, type | tuple[type, ...]]

_FIGURES: _Form = dict.fromkeys(
    ("requests", "shadowed", "compactions", "tokens_before", "tokens_after", "saved", "time"), _NUMBER
)
_USAGE: _Form = {
    "model": (str, _NONE),
    "link": str,
    **dict.fromkeys(("length", "fixed", "counted", "bytes", "whole", "reported"), int),
}
_FORMS: dict[str, _Form] = {
    Record.EDITS: {"edits": list},
    Record.STEPS: {"earlier": (str, _NONE), "messages": list},
    Record.ORIGIN: {"format": str, "size": int, "steps": (list, _NONE), "messages": list, "edits": list},
    Record.HANDOFF: {"message": str},
    Record.SUMMARY: {"entries": int, "digest": str, "text": str},
    Record.AUDIT: {
        **dict.fromkeys(("kind", "scope", "conversation", "reason", "trigger", "actor", "policy"), str),
        "tokens_before": int,
        "tokens_after": (int, _NONE),
        "time": _NUMBER,
    },
}


def upgrading(store: Storage) -> Storage:
    """The same store, but whatever it reads without a hash is checked before it is given out."""
    return cast(Storage, _Upgrading(store))


class _Upgrading:
    """Has the methods that give out what is stored. All others go straight to the store."""

    def __init__(self, store: Storage) -> None:
        self._store = store
        self._refused: set[tuple[Owner, str]] = set()  # The holder and the ref of each original that failed its check.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def find(self, owner: Owner, keys: Sequence[str]) -> dict[str, Json]:
        found = self._store.find(owner, keys)
        for key, record in list(found.items()):
            if not isinstance(record, UnhashedRecord):
                continue
            if key.startswith(Record.EDITS):
                found[key] = {"edits": []}
            elif not _has_form(key, record):
                del found[key]
        return found

    def starting(self, owner: Owner, prefix: str) -> list[Json]:
        records = self._store.starting(owner, prefix)
        sound = [one for one in records if not isinstance(one, UnhashedRecord) or _has_form(prefix, one)]
        if len(sound) < len(records) and prefix.startswith((Record.AUDIT, Record.HANDOFF)):
            which = f"a record without a hash whose key starts with {prefix!r}"
            raise Damaged(f"the store is damaged: {which} has been changed. Delete that record to go on without it")
        return sound

    def original(self, owner: Owner, ref: str) -> str | None:
        text = self._store.original(owner, ref)
        if not isinstance(text, UnhashedText):
            return text
        if owner.conversation is None:
            holders = (name for name, held in self._store.refs(owner) if held == ref)
            return self.original(Owner(owner.scope, min(holders, default="")), ref)
        upgraded = None
        with suppress(*_MALFORMED):
            upgraded = self._upgraded(owner, ref, str(text))
        if upgraded is None:
            self._refused.add((owner, ref))
            return None
        if upgraded.is_proven:
            with suppress(StoreError):  # A store that cannot be written can still be read.
                self._store.put(owner, upgraded.originals, upgraded.records)
        return whole(upgraded.originals[ref])

    def damage(self, owner: Owner) -> list[Damage]:
        found = self._store.damage(owner)
        for holder, ref in self._refused.copy():
            if owner.covers(holder):
                self._refused.discard((holder, ref))  # The original may have been stored again, or removed.
                self.original(holder, ref)
            if owner.covers(holder) and (holder, ref) in self._refused:
                found.append(Damage(ref, True, f"ref {ref} does not agree with the store's records of it"))
        return found

    def _upgraded(self, owner: Owner, ref: str, stored: str) -> "_Upgraded | None":
        """An original as it is stored today, or None if it cannot be trusted.

        Where a ref proves a record's messages, their text is given in place of an original that differs from it.
        """
        if short_digest(stored) == ref:  # Notes and a handoff's texts are named by their own hash.
            return _Upgraded({ref: stored}, {})
        origins = self.starting(owner, Record.ORIGIN.key())
        formats = {origin["steps"][0]: origin["format"] for origin in origins if origin["steps"]}
        records = dict(folds(cast(Storage, self), owner, ref))
        if records or ref in formats:
            return _upgraded_folds(self._store, owner, ref, records, formats.get(ref))
        for origin in origins:
            if any(f" focus ref={ref}" in edit.get("text", "") for edit in origin["edits"]):
                return _Upgraded({ref: stored}, {}) if _holds_messages_of(stored, origin) else None
        if (text := next(_part_texts(origins, ref), None)) is not None:
            return _Upgraded({ref: text}, {})
        # Messages from the middle of a history that no record explains are a fold that has lost its earlier ones.
        return None if _LATER_MESSAGE.match(stored) else _Upgraded({ref: stored}, {}, is_proven=False)


class _Upgraded(NamedTuple):
    originals: dict[str, Text]
    records: dict[str, Json]
    is_proven: bool = True
    """Only what has been compared with something is given a hash."""


def confirmed(
    origin: Json, restore: Callable[[], list[Message] | None], sent: Sequence[Message]
) -> list[Message] | None:
    """The messages that `restore` gives for an origin record, or None if they cannot be those behind what was sent."""
    with suppress(*_MALFORMED):  # Even a record with a hash can lead to steps without one.
        restored = restore()
        if restored is None or not isinstance(origin, UnhashedRecord) or _origin_is_sound(origin, restored, sent):
            return restored
    return None


def require_sound(format: Format, history: History, origins: dict[int, Json], runs: Sequence[ViewRun]) -> None:
    """Raise unless a restored history gives the view that was sent. `origins` has a record for each of the runs."""
    for (at, origin), run in zip(origins.items(), runs, strict=True):
        if isinstance(origin, UnhashedRecord) and not _run_is_sound(format, history, run):
            raise Damaged(f"the store's record of message {at + 1} of this view is damaged. {HEALING}")


def _has_form(key: str, record: Json) -> bool:
    """Whether a record has the fields of its kind."""
    fields = _FORMS.get(key[:1])
    if key.startswith(Record.USAGE):
        fields = {**_FIGURES, "usage": dict} if _has(record.get("usage"), _USAGE) else _FIGURES
    if fields is not None and not _has(record, fields):
        return False
    return all(isinstance(item, dict) for item in (*record.get("edits", ()), *record.get("messages", ())))


def _has(data: Any, fields: _Form) -> bool:
    if not isinstance(data, dict) or data.keys() != fields.keys():
        return False
    return all(isinstance(data[name], kind) for name, kind in fields.items())


def _origin_is_sound(origin: Json, restored: Sequence[Message], sent: Sequence[Message]) -> bool:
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


def _run_is_sound(format: Format, history: History, run: ViewRun) -> bool:
    """Whether a restored run gives what was sent for it, which checks what its edits had left in place."""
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


def _upgraded_folds(
    store: Storage, owner: Owner, ref: str, records: dict[str, Json], format_name: str | None
) -> _Upgraded | None:
    """A fold and those before it, each with the link to its earlier one that release 0.1.0 did not write."""
    raws = [raw for record in reversed(records.values()) for raw in record["messages"]]
    if ref_of(fingerprint(raw)[0] for raw in raws) != ref:
        return None
    texts = {fold: unlinked(fold, store.original(owner, fold) or "")[0] for fold in records}
    if format_name is not None:  # Without a format the messages cannot be read, and so cannot be compared.
        format, end = named(format_name), len(raws)
        history = steps.build([read(format, raw, len) for raw in raws], format.grammar)
        for fold, record in records.items():
            start = end - len(record["messages"])
            rebuilt = whole(text_of_messages(history, start, end))
            if _without_speakers(texts[fold]) != _without_speakers(rebuilt):
                texts[fold] = rebuilt
            end = start
    return _Upgraded(
        {fold: [texts[fold], link(fold, record["earlier"])] for fold, record in records.items()},
        {Record.STEPS.key(fold): dict(record) for fold, record in records.items()},
        is_proven=format_name is not None,
    )


def _without_speakers(text: str) -> str:
    """Whether a user's message is read as a tool's output depends on the settings."""
    return text.replace(": result ===\n", ": user ===\n")


def _part_texts(origins: Sequence[Json], ref: str) -> Iterator[str]:
    for origin in origins:
        for raw in origin["messages"]:
            with suppress(*_MALFORMED):
                message = read(named(origin["format"]), raw, len)
                slots = [slot for slot in range(len(message.parts)) if message.ref(slot) == ref]
                yield from (whole(text_of_part(message, slot)) for slot in slots)


def _holds_messages_of(text: str, origin: Json) -> bool:
    """Whether the original of a focus has the messages of its origin record, whatever their numbers are."""
    format = named(origin["format"])
    history = steps.build([read(format, raw, len) for raw in origin["messages"]], format.grammar)
    drop = next(edit for edit in origin["edits"] if edit["type"] == Drop.kind)
    return _HEADING.sub("", text) == _HEADING.sub("", whole(text_of_messages(history, drop["at"], drop["end"])))


def _is_shown(history: History, at: int, shown: str, edits: Sequence[Edit]) -> bool:
    """Whether a message's ref, or else all of it that was not removed, is in the view."""
    message = history.messages[at]
    if any(message.ref(slot) in shown for slot in range(len(message.parts))):
        return True
    if any(isinstance(edit, Fold | Drop) and edit.at <= at < edit.end for edit in edits):
        return True
    kept = (part for part in message.parts if part.kind != "thinking")
    return all(part.text in shown and part.id in shown for part in kept)


def _text_of(messages: Sequence[Message]) -> str:
    return "\n\n".join(part.id + part.text for message in messages for part in message.parts)
