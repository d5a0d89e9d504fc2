"""Storing a local agent's requests before they are sent."""

import os
import threading
import time
from collections.abc import Sequence

from ..._core.data import Json
from ..._core.history import History
from ..._core.owner import Owner
from ..._core.report import View
from ..._core.stretches import stretches
from ..._meaning.calls import is_recall
from ..._meaning.speakers import typed
from ..._stores.base import Storage
from ..archive.records import Record
from ..live import LiveConversations
from ..prepared import Prepared
from . import brought, journal, sessions
from .authors import acting_layers
from .dropped import Dropped
from .journal import Blocks, Entry, Recording
from .roles import RECENT, Roles
from .sessions import Place

_FIRST_REQUEST = 200  # Characters of it that name a conversation.
_NO_REQUEST = Entry({"key": None}, [], [])


class Recorder:
    """Writes the record of each request. Threads can share a recorder."""

    def __init__(self, store: Storage, roles: Roles, live: LiveConversations) -> None:
        self._store, self._roles, self._live, self._lock = store, roles, live, threading.Lock()

    def add(self, place: Place, prepared: Prepared, outcome: str, is_for_a_reply: bool) -> None:
        """Store a request. With the outcome "shadow" it is the history that is sent, and not the view."""
        blocks, view = Blocks(), prepared.view
        history = [blocks.add(message.raw, message.digest) for message in place.given.history.messages]
        shown = history if outcome == "shadow" else _names_in(view, place, history, blocks)
        frame = blocks.add(blocks.frame(place.request))

        with self._lock:
            recording, (is_side, may_replace) = self._recording(place.owner), self._roles.note(place)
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
            refs = brought.refs_in(place.given.history) - recording.brought
            originals, their_records = brought.copies(self._store, place.owner, refs)
            self._store.put(place.owner, originals, their_records | records)

            recording.follow(Entry(record, history, shown), extended)
            recording.blocks.update(blocks.values)
            recording.brought.update(refs)
            recording.member = member

    def _recording(self, owner: Owner) -> Recording:
        """What is known of a conversation. Another process may have removed it, or found it damaged."""
        live = self._live.of(owner)
        known = live.recording
        if known and known.ends and known.damage == len(self._store.damage(owner)):
            keys = [Record.REQUEST.key(end.record["key"]) for end in known.ends]
            if len(self._store.held(owner, keys)) == len(keys):
                return known
        latest = {entry.record["is_side"]: entry for entry in journal.entries(journal.records_of(self._store, owner))}
        ends = sorted(latest.values(), key=lambda entry: entry.record["key"])
        live.recording = Recording(ends, len(self._store.damage(owner)), blocks=set(), brought=set())
        return live.recording

    def _keep_dropped(self, place: Place, recording: Recording, history: Sequence[str]) -> None:
        """Keep what this history lacks of its conversation, or of its session if it opens a new conversation."""
        dropped, helper = Dropped(self._store, place.given.history, history), place.origin.helper
        conversations = {place.owner: recording}
        if not recording.ends:
            conversations = {owner: self._recording(owner) for owner in self._replaceable(place)}
        for owner, known in conversations.items():
            dropped.keep(owner, [end for end in reversed(known.ends) if helper in ("", end.record["helper"])])

    def _replaceable(self, place: Place) -> list[Owner]:
        """The conversations of which a new one may be the shorter history, the agent's own first."""
        helper, scope = place.origin.helper, place.owner.scope
        members = sessions.members(self._store, Owner(scope), place.session)
        if any(member["has_tools"] for member in members) and not sessions.tools_of(place.request):
            return []  # The request is on the side, which was not known because it opens its run.
        members = [member for member in members if helper in ("", member["helper"])]
        own = [member for member in members if member["has_tools"] and not member["is_side"]]
        stored = [Owner(scope, member["conversation"]) for member in (*own[-RECENT:], *members[-RECENT:])]
        return list(dict.fromkeys([*self._roles.recent(place), *stored]))

    def _first_request(self, place: Place, is_side: bool) -> str:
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


def _names_in(view: View, place: Place, history: Sequence[str], blocks: Blocks) -> list[str]:
    """The block names of a view's messages. Most are the caller's own objects, which need not be hashed again."""
    known = {id(original): name for original, name in zip(place.given.originals, history, strict=True)}
    messages = place.request.format.listed(view.messages)[len(place.request.prompt) :]
    return [known.get(id(message)) or blocks.add(message) for message in messages]


def _extended(ends: Sequence[Entry], history: list[str]) -> Entry | None:
    """The request that has most of this history, and nothing else."""
    earlier = (end for end in reversed(ends) if history[: len(end.history)] == end.history)
    return max(earlier, key=lambda end: len(end.history), default=None)


def _figures(place: Place, view: View) -> Json:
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


def _new_recalls(history: History, names: Sequence[str], recording: Recording) -> int:
    """How often the agent has asked for something back since its last request. A first one brings only old calls."""
    if not recording.ends:
        return 0
    known = {name for end in recording.ends for name in end.history}
    new = (message for message, name in zip(history.messages, names, strict=True) if name not in known)
    return sum(is_recall(part) for message in new for part in message.parts)
