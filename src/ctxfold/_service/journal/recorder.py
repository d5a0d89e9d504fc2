"""Storing a local agent's requests before they are sent, with what it has dropped or brought along."""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from ..._core import markers
from ..._core.data import Json, short_digest
from ..._core.errors import MissingRef
from ..._core.history import History
from ..._core.owner import Owner
from ..._core.report import View
from ..._core.stretches import stretches
from ..._formats import named
from ..._meaning.calls import is_recall
from ..._meaning.speakers import typed
from ..._stores.base import Storage
from ..archive.originals import heading, whole_original
from ..archive.records import Record, folds
from ..live import LiveConversations
from ..prepared import Prepared
from . import journal, projects, sessions
from .journal import BlockNames, Entry, StoredRequests, acting_layers
from .sessions import RECENT, PlacedRequest, Relations

_FIRST_REQUEST = 200  # Characters of the user's opening words that name a conversation.
_NO_REQUEST = Entry({"key": None}, [], [])

_COMMAND_LINE = Owner("")


class Recorder:
    """Writes the record of each request. Threads can share a recorder."""

    def __init__(self, store: Storage, relations: Relations, live: LiveConversations) -> None:
        self._store, self._relations, self._live, self._lock = store, relations, live, threading.Lock()

    def add(self, place: PlacedRequest, prepared: Prepared, outcome: str, is_for_a_reply: bool) -> str:
        """Store a request, and return its name. With the outcome "shadow" the history is sent, and not the view."""
        blocks, view = BlockNames(), prepared.view
        history = [blocks.add(message.raw, message.digest) for message in place.given.history.messages]
        shown = history if outcome == "shadow" else _names_in(view, place, history, blocks)
        frame = blocks.add(blocks.frame(place.request))

        with self._lock:
            recording, (is_side, may_replace) = self._recording(place.owner), self._relations.note(place)
            extended = _extended(recording.ends, history)
            # A history that was compacted can still open with all that the first request had.
            goes_on = extended is not None and extended.record["last_reply"]
            if may_replace and not goes_on:
                self._keep_dropped(place, recording, history)

            earlier = extended or next(reversed(recording.ends), _NO_REQUEST)
            record = {
                **_figures(place, view),
                "key": _key_after(recording.ends),
                "outcome": outcome,
                "is_side": is_side or not is_for_a_reply,
                "last_reply": place.last_reply,
                "helper": place.origin.helper,
                "asked": _new_recalls(place.given.history, history, recording),
                "layers": acting_layers(prepared, len(extended.history) if extended else 0),
                "after": earlier.record["key"],
                "frame": frame,
                "history": stretches(earlier.history, history),
                "view": stretches(earlier.view, shown),
            }
            records = blocks.records(place.owner.conversation or "", recording.blocks)
            records[Record.REQUEST.key(record["key"])] = record
            member = sessions.member_key(place)
            if member != recording.member:
                records |= sessions.membership(place, member, self._first_request(place, is_side), is_side)
                records |= projects.membership(place.origin.folder)
            refs = markers.refs_in(place.given.history) - recording.brought
            originals, their_records = _copies(self._store, place.owner, refs)
            self._store.put(place.owner, originals, their_records | records)

            recording.follow(Entry(record, history, shown), extended)
            recording.blocks.update(blocks.values)
            recording.brought.update(refs)
            recording.member = member
        return str(record["key"])

    def add_reply(self, owner: Owner, request: str, answer: str) -> None:
        """Store the answer to a request, unless its conversation has been forgotten meanwhile."""
        if self._store.held(owner, [Record.REQUEST.key(request)]):
            self._store.put(owner, {}, {Record.REPLY.key(request): {"version": journal.VERSION, "text": answer}})

    def _recording(self, owner: Owner) -> StoredRequests:
        """What is known of a conversation. Another process may have removed it, or found it damaged."""
        live = self._live.of(owner)
        known = live.recording
        if known and known.ends and known.damage == len(self._store.damage(owner)):
            keys = [Record.REQUEST.key(end.record["key"]) for end in known.ends]
            if len(self._store.held(owner, keys)) == len(keys):
                return known
        latest = {entry.record["is_side"]: entry for entry in journal.entries(journal.records_of(self._store, owner))}
        ends = sorted(latest.values(), key=lambda entry: entry.record["key"])
        live.recording = StoredRequests(ends, len(self._store.damage(owner)), blocks=set(), brought=set())
        return live.recording

    def _keep_dropped(self, place: PlacedRequest, recording: StoredRequests, history: Sequence[str]) -> None:
        """Keep what this history lacks of its conversation, or of its session if it opens a new conversation."""
        keeper, helper = _DroppedKeeper(self._store, place.given.history, history), place.origin.helper
        conversations = {place.owner: recording}
        if not recording.ends:
            conversations = {owner: self._recording(owner) for owner in self._replaceable(place)}
        for owner, known in conversations.items():
            keeper.keep(owner, [end for end in reversed(known.ends) if helper in ("", end.record["helper"])])

    def _replaceable(self, place: PlacedRequest) -> list[Owner]:
        """The conversations of which a new one may be the shorter history, the agent's own first."""
        helper, scope = place.origin.helper, place.owner.scope
        members = sessions.members(self._store, Owner(scope), place.session)
        if any(member["has_tools"] for member in members) and not sessions.tools_of(place.request):
            return []  # The request is on the side, which was not known because it opens its run.
        members = [member for member in members if helper in ("", member["helper"])]
        own = [member for member in members if member["has_tools"] and not member["is_side"]]
        stored = [Owner(scope, member["conversation"]) for member in (*own[-RECENT:], *members[-RECENT:])]
        return list(dict.fromkeys([*self._relations.recent(place), *stored]))

    def _first_request(self, place: PlacedRequest, is_side: bool) -> str:
        """The user's opening words. After the agent's own compaction only the session still has them."""
        history = place.given.history
        if not is_side and (place.origin.session or place.last_reply):
            for member in sessions.members(self._store, Owner(place.owner.scope), place.session):
                if member["conversation"] == place.owner.conversation or (
                    member["has_tools"] and not member["is_side"]
                ):
                    return str(member["first_request"])
        if history.first_typed is None:
            return ""
        words = " ".join(typed(part)[: 10 * _FIRST_REQUEST] for part in history.messages[history.first_typed].parts)
        return " ".join(words.split())[:_FIRST_REQUEST]


def _names_in(view: View, place: PlacedRequest, history: Sequence[str], blocks: BlockNames) -> list[str]:
    """The block names of a view's messages. Most are the caller's own objects, which need not be hashed again."""
    known = {id(original): name for original, name in zip(place.given.originals, history, strict=True)}
    messages = place.request.format.listed(view.messages)[len(place.request.prompt) :]
    return [known.get(id(message)) or blocks.add(message) for message in messages]


def _extended(ends: Sequence[Entry], history: list[str]) -> Entry | None:
    """The request that has most of this history, and nothing else."""
    earlier = (end for end in reversed(ends) if history[: len(end.history)] == end.history)
    return max(earlier, key=lambda end: len(end.history), default=None)


def _figures(place: PlacedRequest, view: View) -> Json:
    report = view.report
    return {
        "version": journal.VERSION,
        "time": round(time.time(), 3),
        "run": place.origin.run,
        "format": report.format,
        "model": place.request.model,
        "budget": report.budget,
        "tokens_before": report.tokens_before,
        "tokens_after": report.tokens_after,
        "compacted": report.compacted,
        "reason": report.reason,
        "folded": report.messages_folded,
        "recalled": list(report.recalled),
    }


def _key_after(ends: Sequence[Entry]) -> str:
    """A key for a new request. Keys sort by time, even if the clock has been set back."""
    latest = max((int(end.record["key"][:16], 16) for end in ends), default=0)
    return f"{max(time.time_ns(), latest + 1):016x}{os.urandom(2).hex()}"


def _new_recalls(history: History, names: Sequence[str], recording: StoredRequests) -> int:
    """How often the agent has asked for something back since its last request. A first one brings only old calls."""
    if not recording.ends:
        return 0
    known = {name for end in recording.ends for name in end.history}
    new = (message for message, name in zip(history.messages, names, strict=True) if name not in known)
    return sum(is_recall(part) for message in new for part in message.parts)


# Keeping what an agent drops from its own history.
#
# An agent can compact by a route of its own, or by an ordinary request for a summary, and no request shows for certain
# that it is about to. So every message is stored as it first comes. Those that a later history lacks become an original
# then, which `search` and `recall` find like any other.


class _DroppedKeeper:
    """Stores what earlier requests had, and one history lacks."""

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
                is_work = is_work or role == "assistant" or part.kind == "result"
            if len(lost) == sum(bool(part.text) for part in parts):
                whole.append(name)
        if not is_work:  # What went was a question on the side, or a turn that the user took back.
            return
        ref = short_digest("dropped", *pieces)
        record: Json = {"version": journal.VERSION, "ref": ref, "messages": len(places), "blocks": whole}
        self._store.put(owner, {ref: pieces[1:]}, {Record.DROPPED.key(ref): record | {"time": time.time()}})
        self._settled.update(whole)
        self._written.update(pieces)


# The originals behind the markers that an agent brings in its own history, as it does after `ctxfold shrink`.


def _copies(store: Storage, owner: Owner, refs: set[str]) -> tuple[dict[str, str], dict[str, Json]]:
    """The originals and records that a conversation lacks for these refs, from where the command line stores them.

    A run's tools reach only its sessions, so a session needs a copy of its own. The conversation that has the text
    would be too wide a reach, since all logs that open alike share one.
    """
    originals: dict[str, str] = {}
    records: dict[str, Json] = {}
    for ref in sorted(refs - store.held(owner, list(refs))) if refs else ():
        with suppress(MissingRef):  # The log may have been shrunk on another machine.
            originals[ref] = whole_original(store, _COMMAND_LINE, ref)
            records |= store.find(_COMMAND_LINE, [Record.IMAGES.key(ref)])
            # Search needs a fold's record to say who said a line, so a checkpoint is copied fold by fold.
            for link, record in folds(store, _COMMAND_LINE, ref):
                originals[link] = store.original(_COMMAND_LINE, link) or ""
                records[Record.STEPS.key(link)] = record
    return originals, records
