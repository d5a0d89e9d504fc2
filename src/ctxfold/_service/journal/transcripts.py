"""A session's messages as an original, so that search finds them whether or not they ever left a view.

The journal has every message already. They are written out when another session first searches the project, so no
request pays for it.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..._core.data import Json, short_digest
from ..._core.history import Part
from ..._core.owner import Owner
from ..._formats import named
from ..._meaning.calls import is_recall
from ..._meaning.speakers import utterances, words_of_user
from ..._stores.base import Storage
from ..archive.originals import heading
from ..archive.records import Record
from . import journal, sessions

VERSION = 1


class SessionText(NamedTuple):
    """Some messages as text."""

    text: str
    speakers: list[tuple[int, str]]
    """The line of each heading, and who spoke under it. The text cannot say, since a tool can print a heading."""

    @property
    def ref(self) -> str:
        """The ref under which the text is stored."""
        return short_digest("transcript", self.text)


def transcript_of(messages: Iterable[tuple[int, str, Sequence[Part]]]) -> SessionText:
    """What was said and done in some messages, each given with its place and its role.

    A harness repeats its own text in every session, and a look-up only repeats what is stored, so both are left out.
    """
    pieces, speakers, line = [], [], 1
    look_ups: set[str] = set()
    for at, role, parts in messages:
        for part in parts:
            if part.kind == "call":
                look_ups = look_ups | {part.id} if is_recall(part) else look_ups - {part.id}
            text = words_of_user(utterances(part)) if role == "user" and part.kind == "text" else part.text
            is_look_up = part.kind in ("call", "result") and part.id in look_ups
            if text and role != "system" and part.kind != "thinking" and not is_look_up:
                pieces.append(heading(at, role, part) + text)
                speakers.append((line, role if part.kind == "text" else part.kind))
                line += pieces[-1].count("\n") + 1
    return SessionText("\n".join(pieces), speakers)


def write(store: Storage, owner: Owner, name: str, beside: dict[str, Json]) -> None:
    """Write out the messages that no earlier transcript has, `beside` some records. `name` says how far they go."""
    written = {block for record in of(store, owner) for block in record["blocks"]}
    entries = list(journal.entries(journal.records_of(store, owner)))
    steps = [entry for entry in entries if not entry.record["is_side"]]
    if not sessions.has_own_work(store, owner):  # A sub-agent has tools, and a request for a title has none.
        steps = entries if any(member["has_tools"] for member in sessions.members(store, owner)) else []
    new: dict[str, tuple[int, str]] = {}
    for entry in steps:
        for at, block in enumerate(entry.history):
            if block not in written:
                new.setdefault(block, (at, entry.record["format"]))
    messages: list[tuple[int, str, Sequence[Part]]] = []
    found = journal.blocks(store, owner, new)
    for block, (at, format) in new.items():
        if block in found:
            role, parts, _ = named(format).read(found[block])
            messages.append((at, role, parts))
    if steps and (answer := journal.reply_to(store, owner, steps[-1].record)):
        messages.append((len(steps[-1].history), "assistant", [Part("text", (), answer)]))
    transcript = transcript_of(messages)
    record = {"version": VERSION, "ref": transcript.ref, "speakers": transcript.speakers}
    originals = {transcript.ref: transcript.text} if transcript.text else {}
    store.put(owner, originals, beside | {Record.TRANSCRIPT.key(name): record | {"blocks": list(new)}})


def of(store: Storage, owner: Owner) -> list[Json]:
    """The records of a conversation's transcripts."""
    return [record for record in store.starting(owner, Record.TRANSCRIPT.key()) if record["version"] == VERSION]
