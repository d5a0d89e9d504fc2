"""A scope's notes as passages, for a new turn of another conversation."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import groupby
from typing import NamedTuple

from ..._core.history import History
from ..._core.owner import Owner
from ..._engine.recall.passages import OtherConversation, Passage
from ..._settings.groups import ContentSettings
from ..._stores.base import Storage
from ..._text.passages import chunks
from ..._text.redact import redacted
from ..._text.words import terms
from ..archive.records import Record, turn_refs
from ..lookup import turns
from . import kept
from .kept import Note

_OFFERED = 60  # Notes for one turn.
_HITS = 60
_SAME_SUBJECT = 0.3  # The share of the shorter one's words that a note and a later statement have in common.
_LATER = 2  # Statements that come with one note.


class _UserPassage(NamedTuple):
    passage: Passage
    words: set[str]
    time: float


def offered(
    store: Storage, config: ContentSettings, scope: str, history: History, words: str, known: Sequence[Note]
) -> list[list[Passage]]:
    """Notes, each followed by what the user has since said on its subject.

    Those that share most words with the turn come first, and then the newest.
    """
    notes = [note for note in known if not note.is_from(history)]
    if not notes:
        return []
    passages, asked = dict(zip(notes, _passages(notes, config), strict=True)), terms(words)
    best = nlargest(_OFFERED, notes, key=lambda note: (len(asked & terms(note.text)), note.time))
    # A conversation that never came near a compaction has had no flush, and may have corrected a note all the same.
    said = [] if config.roles.get("user") == "drop" else _user_passages(store, scope, history, best, len(notes))

    def later(note: Note) -> Iterator[Passage]:
        own = terms(note.text)
        for passage, theirs, time in said:
            if time > note.time and len(own & theirs) >= max(1, _SAME_SUBJECT * min(len(own), len(theirs))):
                yield passage

    return [[passages[note], *list(later(note))[-_LATER:]] for note in best]


def _user_passages(
    store: Storage, scope: str, history: History, notes: Sequence[Note], first: int
) -> list[_UserPassage]:
    """What the user has said in other conversations in the words of some notes, oldest first, numbered from `first`.

    The steps are read without marking their conversations as used, or a note would keep them from ever expiring.
    """
    hits = store.search(Owner(scope), "\n".join(note.text for note in notes), _HITS)
    steps = [
        (record, conversation, ref)
        for conversation, ref in dict.fromkeys((hit.conversation, hit.ref) for hit in hits)
        for record in store.starting(Owner(scope, conversation), Record.TURN.key(ref))
        if record["end"] > len(history.messages) or ref not in turn_refs(history, record["end"])
    ]
    found: dict[str, _UserPassage] = {}  # A question is stored again with its answer.
    for record, conversation, ref in sorted(steps, key=lambda step: step[0]["time"]):
        origin = turns.origin_of(record, conversation, ref)
        for speaker, _, text, author in turns.texts_of(record):
            if speaker != "user":
                continue
            for start, end in chunks(text):
                passage = Passage(first + len(found), "user", text, start, end, author=author, origin=origin)
                found.setdefault(conversation + passage.text, _UserPassage(passage, passage.terms(), record["time"]))
    return list(found.values())


def _passages(notes: Sequence[Note], config: ContentSettings) -> Iterator[Passage]:
    """One for each note. The notes of an entry are pieces of one text, so they share a label."""
    for at, ((ref, date), of_entry) in enumerate(groupby(notes, key=lambda note: (note.ref, note.date))):
        lines = [f"- {redacted(note.text, config)}\n" for note in of_entry]
        whole, start, origin = "".join(lines), 0, OtherConversation(kept.NOTES, ref, date)
        for line in lines:
            yield Passage(at, "note", whole, start, start + len(line), origin=origin)
            start += len(line)
