"""Writing the brief of a session, and putting it before the requests of the session that carries on from it.

The agent never holds its brief. The proxy adds it to each request, marked as a checkpoint is, so it is on no command
line and nothing takes it for the user's typing. The session keeps it when it is resumed.
"""

import threading
import time
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from ..._core import markers
from ..._core.data import Json
from ..._core.errors import InvalidInput
from ..._core.owner import Owner
from ..._engine.brief import brief
from ..._formats import named
from ..._formats.reader import Given
from ..._formats.request import Request, open_request
from ..._stores.base import Storage, Text
from ..archive.originals import text_of_part
from ..archive.records import Record
from ..meter import Meter
from . import journal, sessions
from .sessions import PlacedRequest, Relations
from .transcripts import transcript_of

_VERSION = 1


class Brief(NamedTuple):
    """A brief for an agent that is about to start."""

    record: Json
    originals: dict[str, Text]
    """What the brief's refs stand for."""


def stored_history(store: Storage, owner: Owner) -> Request:
    """A conversation as it was at the agent's last step, with the answer to that."""
    records = journal.records_of(store, owner)
    last = journal.last_step(records)
    if last is None:
        raise InvalidInput(f"conversation {owner.conversation} has no stored request")
    messages = journal.values(store, owner, journal.sent(store, owner, last, records).history)
    if answer := journal.reply_to(store, owner, last):
        messages.append(named(last["format"]).say("assistant", answer))
    return open_request(messages, last["format"])


def text_of(meter: Meter, request: Request, given: Given, budget: int, source: str, place: str) -> str:
    """A brief to be read as it is. `place` says where the whole session is."""
    return _texts(meter, request, given, budget, source, place, is_reviewed=False)[0]


def for_a_launch(meter: Meter, request: Request, given: Given, budget: int, source: str) -> Brief:
    """A brief with its originals. It has a second form, for a provider that reviews actions."""
    history = given.history
    whole, apart = (_texts(meter, request, given, budget, source, None, is_reviewed) for is_reviewed in (False, True))
    transcript = transcript_of((at, message.role, message.parts) for at, message in enumerate(history.messages))
    ref, named_parts = history.ref(len(history.messages)), markers.own_refs_in("".join([*whole, *apart]))
    originals: dict[str, Text] = {ref: transcript.text}
    for message in history.messages:
        slots = (slot for slot in range(len(message.parts)) if message.ref(slot) in named_parts)
        originals |= {message.ref(slot): text_of_part(message, slot) for slot in slots}
    record = {"version": _VERSION, "texts": whole, "reviewed": apart, "ref": ref, "speakers": transcript.speakers}
    return Brief(record | {"source": source, "time": time.time()}, originals)


def _texts(
    meter: Meter, request: Request, given: Given, budget: int, source: str, place: str | None, is_reviewed: bool
) -> list[str]:
    terms = structs.replace(meter.terms(request, given, budget), is_reviewed=is_reviewed)
    return [text for _, text in brief(given.history, terms, meter.workings().facts, source, place)]


class Briefs:
    """Gives each session its brief. Threads can share this."""

    def __init__(self, store: Storage, relations: Relations) -> None:
        self._store, self._relations, self._lock = store, relations, threading.Lock()
        self._waiting: Brief | None = None
        self._needs_tools = True

    def give_to_next_session(self, brief: Brief, needs_tools: bool) -> None:
        """With `needs_tools`, a request without any is known to be on the side, and does not get the brief."""
        self._waiting, self._needs_tools = brief, needs_tools

    def opened_with_brief(self, place: PlacedRequest) -> Request | None:
        """The request with its session's brief before the history, if it is to have one."""
        request = place.request
        if request.off_limits or not request.messages or not (record := self._record_for(place)):
            return None
        format = request.format
        text, *rest = record["reviewed" if format.reviews_actions(request.body or {}) else "texts"]
        opening = [format.say("user", text), *(message for one in rest for message in format.as_result(one))]
        messages = [*opening[:-1], *format.join(opening[-1], request.messages[0]), *request.messages[1:]]
        return replace(open_request(request.rebuilt(messages)[1], format.name), named_model=request.named_model)

    def _record_for(self, place: PlacedRequest) -> Json | None:
        """Only the agent's own conversations get a brief. A question on the side in one of those shares its cache."""
        owner, start = place.owner, Record.BRIEF.key(place.session)
        with self._lock:
            stored = [one for one in self._store.starting(Owner(owner.scope), start) if one["version"] == _VERSION]
            latest = max(stored, key=lambda record: record["time"], default=None)
            offered = self._waiting or (latest and Brief(latest, {}))
            if not offered:
                return None
            record = {"needs_tools": self._needs_tools} | offered.record
            key = f"{start}-{record['ref']}"
            if self._waiting or not self._store.held(owner, [key]):
                if (record["needs_tools"] and not sessions.tools_of(place.request)) or self._relations.is_helper(place):
                    return None
                self._store.put(owner, offered.originals, {key: record})
                self._waiting = None
            return record
