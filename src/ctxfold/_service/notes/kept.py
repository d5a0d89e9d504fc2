"""A scope's notes, in the store and as files. They are kept together, to outlast the conversations that they came from.

One flush makes an entry. Its text is an original, so it is searched. If a model wrote it, a record lists its notes and
the earlier notes that those replace. Nothing in a store changes, so a replaced note is left out when notes are read.
"""

import os
import re
import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..._core.data import digest, short_digest, well_formed
from ..._core.files import append, on_disk
from ..._core.history import History
from ..._core.owner import Owner
from ..._core.report import Hit
from ..._engine.dates import day_of
from ..._stores.base import Storage
from ..archive.records import Record

NOTES = "memory"
"""The conversation under which a scope's notes are stored."""

_VERSION = 1
_HEADING = re.compile(r"# [\d :-]+, conversation (.*)")
_ENTRY_START = re.compile(r"(?m)^(?=# \d{4}-\d\d-\d\d \d\d:\d\d)")
_DATE = slice(2, 12)  # Of an entry's heading.


class Note(NamedTuple):
    """A lasting fact, on one line."""

    id: str
    text: str
    time: float
    conversation: str
    ref: str
    """The ref of its entry."""
    line: int
    through: int
    link: str
    """The hash of the first `through` messages of the history that it came from."""

    @property
    def date(self) -> str:
        return day_of(self.time)

    def is_from(self, history: History) -> bool:
        """Whether a history has the messages that the note is about. Ids will not do, since histories can share one."""
        return self.through < len(history.chain) and history.chain[self.through] == self.link


class NoteEntry(NamedTuple):
    """What one flush has to say."""

    text: str
    is_list: bool = False
    """Whether a model wrote it, so that each line is a note."""
    replaces: Sequence[str] = ()
    """The ids of earlier notes."""


def add(store: Storage, owner: Owner, entry: NoteEntry, history: History) -> str:
    """Store an entry about a conversation. Returns its text, under a heading with the time and the conversation."""
    now = time.time()
    # In UTC, as the day of a recalled passage is. A model that compared the two could take a correction for the older.
    when = time.strftime("%Y-%m-%d %H:%M", time.gmtime(now))
    text = well_formed(f"# {when}, conversation {owner.conversation}\n\n{entry.text}").strip()
    ref, records = short_digest(text), {}
    if entry.is_list:
        lines = enumerate(text.split("\n")[2:], 3)
        records[Record.NOTES.key(digest(ref, *entry.replaces))] = {
            "version": _VERSION,
            "time": now,
            "conversation": owner.conversation,
            "ref": ref,
            "through": len(history.messages),
            "link": history.chain[-1],
            "notes": [[number, line.removeprefix("- ")] for number, line in lines],
            "replaces": list(entry.replaces),
        }
    store.put(Owner(owner.scope, NOTES), {ref: text}, records)
    return text


def add_texts(store: Storage, scope: str, texts: Iterable[str]) -> None:
    """Store those of some entries that the store lacks, so that they are searched."""
    owner, originals = Owner(scope, NOTES), {short_digest(text): text for text in map(str.strip, texts) if text}
    if new := originals.keys() - store.held(owner, list(originals)):
        store.put(owner, {ref: originals[ref] for ref in new}, {})


def current(store: Storage, scope: str, conversations: Collection[str] | None = None) -> list[Note]:
    """The notes that no later note replaces, oldest first. With `conversations`, only those that came from these."""
    notes, replaced = _read(store, scope)
    return [
        note
        for note in notes
        if note.id not in replaced and (conversations is None or note.conversation in conversations)
    ]


def in_use(store: Storage, scope: str, conversations: Collection[str] | None = None) -> list[Note]:
    """The `current` notes, for a request. A scope's notes then expire only once the scope has fallen out of use."""
    if notes := current(store, scope, conversations):
        store.held(Owner(scope, NOTES), [notes[0].ref])
    return notes


def without_replaced(store: Storage, scope: str, hits: list[Hit]) -> list[Hit]:
    """Some hits, but for those on a note that has been replaced."""
    if all(hit.conversation != NOTES for hit in hits):
        return hits
    notes, replaced = _read(store, scope)
    places = {(note.ref, note.line): note.id in replaced for note in notes}  # The same entry can be written twice.
    return [hit for hit in hits if not places.get((hit.ref, hit.line))]


def forget(store: Storage, owner: Owner) -> None:
    """Remove the entries about one conversation. What they replaced stays replaced, since it is still untrue.

    After a failure, another call does the rest.
    """
    holder = Owner(owner.scope, NOTES)
    keys = {ref for _, ref in store.refs(holder) if _is_about(store.original(holder, ref) or "", owner)}
    records = dict(store.records(holder, Record.NOTES.key()))
    # A damaged entry may be about this conversation. Another's is copied from its file again.
    keys.update(damage.key for damage in store.damage(holder))
    own = {key for key, record in records.items() if record.get("conversation") == owner.conversation}
    if not any(record.get("notes") for key, record in records.items() if key not in own):
        own = set(records)  # No note is left that could be revived.
    elif replaces := sorted({id for key in own for id in records[key]["replaces"]}):
        remainder = {"version": _VERSION, "time": 0, "notes": [], "replaces": replaces}
        store.put(holder, {}, {Record.NOTES.key(digest(*replaces)): remainder})
    if keys or own:
        store.forget_entries(holder, keys | own)


def _read(store: Storage, scope: str) -> tuple[list[Note], set[str]]:
    """All notes, oldest first, and the ids of those that have been replaced."""
    found = store.records(Owner(scope, NOTES), Record.NOTES.key())
    records = sorted((one for one in found if one[1].get("version") == _VERSION), key=lambda one: one[1]["time"])
    notes = []
    for key, record in records:
        for line, text in record["notes"]:
            source = (record["conversation"], record["ref"], line, record["through"], record["link"])
            notes.append(Note(f"{key}:{line}", text, record["time"], *source))
    return notes, {id for _, record in records for id in record["replaces"]}


def _is_about(entry: str, owner: Owner) -> bool:
    match = _HEADING.match(entry)
    return match is not None and match[1] == owner.conversation


class NotesFolder:
    """A scope's files in the user's folder, one for each day. The store has a copy of each entry, to be searched."""

    def __init__(self, folder: str | os.PathLike[str], scope: str) -> None:
        self._folder = Path(folder)
        if scope:
            self._folder /= digest(scope)  # A hash, since scopes are not safe as paths.

    def add(self, entry: str) -> None:
        """Append an entry to the file of its day."""
        with on_disk(self._folder):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            append(self._folder / f"{entry[_DATE]}.md", [f"\n{entry}\n".encode()])

    def entries(self) -> list[str]:
        """All entries, and whatever has been written by hand."""
        with on_disk(self._folder):
            texts = [file.read_text("utf-8-sig", "replace") for file in sorted(self._folder.glob("*.md"))]
        return [entry for text in texts for entry in _ENTRY_START.split(text)]
