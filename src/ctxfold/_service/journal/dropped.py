"""Keeping what an agent drops from its own history.

An agent can compact by a route of its own, or by an ordinary request for a summary, and no request shows for certain
that it is about to. So every message is stored as it first comes. Those that a later history lacks become an original
then, which `search` and `recall` find like any other.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

from ..._core.data import REF_LENGTH, Json, digest
from ..._core.errors import MissingRef
from ..._core.history import History, Kind
from ..._core.owner import Owner
from ..._formats import named
from ..._stores.base import Storage
from ..archive.originals import heading
from ..archive.records import Record
from . import journal
from .journal import Entry


class Dropped:
    """What earlier requests had, and one history lacks."""

    def __init__(self, store: Storage, history: History, names: Sequence[str]) -> None:
        self._store = store
        # A message that was only added to, or that lost its reasoning, is under another name and still there.
        self._present = {spot.part.text for spot in history.spots(0)}
        self._settled = set(names)
        self._written: set[str] = set()

    def keep(self, owner: Owner, earlier: Sequence[Entry]) -> None:
        """Make an original of what has gone from some of a conversation's requests, unless it is one already."""
        for record in self._store.starting(owner, Record.DROPPED.key()):
            self._settled.update(record["blocks"])
        for entry in earlier:
            folded = entry.record["folded"]  # Folded messages are stored already.
            self._settled.update(entry.history[:folded])
            gone = {at: name for at, name in enumerate(entry.history) if name not in self._settled}
            with suppress(MissingRef):  # Nothing can bring them back, and the request itself must still be stored.
                self._store_original(owner, entry.record["format"], gone)

    def _store_original(self, owner: Owner, format: str, gone: dict[int, str]) -> None:
        pieces, whole, places, is_work = [], [], set(), False
        messages = journal.values(self._store, owner, list(gone.values()))
        for (at, name), message in zip(gone.items(), messages, strict=True):
            role, parts, _ = named(format).read(message)
            lost = [part for part in parts if part.text and part.text not in self._present]
            for part in (part for part in lost if part.text not in self._written):
                pieces += ["\n", heading(at, role, part), part.text]
                places.add(at)
                is_work = is_work or role == "assistant" or part.kind is Kind.RESULT
            if len(lost) == sum(bool(part.text) for part in parts):
                whole.append(name)
        if not is_work:  # What went was a question on the side, or a turn that the user took back.
            return
        ref = digest("dropped", *pieces)[:REF_LENGTH]
        record: Json = {"version": journal.VERSION, "ref": ref, "messages": len(places), "blocks": whole}
        self._store.put(owner, {ref: pieces[1:]}, {Record.DROPPED.key(ref): record | {"time": time.time()}})
        self._settled.update(whole)
        self._written.update(pieces)
