"""The limits that refusals have taught.

A refusal can be wrong, and a server can be given a larger window. So a limit is kept for a day, which at worst costs
one refused request a day, and a request that gets through beyond it ends it at once.
"""

import os
import threading
from contextlib import suppress
from time import time
from typing import Literal, NamedTuple

from .._core.cache import Cache
from .._core.data import Json, digest
from .._core.errors import StoreError
from .._core.owner import Owner, caller_of
from .._stores.base import Storage
from .archive.records import Record
from .ask import Ask

LimitKind = Literal["window", "budget", "max_bytes"]

_VERSION = 1
_LIFE = 24 * 3600  # Seconds.
_REMEMBERED = 10_000


class Learnt(NamedTuple):
    """The limits that hold for one request."""

    window: int | None
    """One that a refusal named. It holds for the model throughout the scope, or for all end users of a caller."""
    budget: int | None
    """One with which a request of this conversation got through, after a refusal."""
    max_bytes: int | None
    """The same for bytes."""


_NOTHING_LEARNT = Learnt(None, None, None)


class _LearntLimit(NamedTuple):
    value: int | None
    """None ends an earlier limit."""
    time: float


class Limits:
    """They are in memory. With a store they outlast the process, and `save` writes them, so that no request waits."""

    def __init__(self, store: Storage | None) -> None:
        self._store = store
        self._known: Cache[_LearntLimit] = Cache(_REMEMBERED)
        self._sought: Cache[bool] = Cache(_REMEMBERED)
        self._unsaved: dict[tuple[Owner, str, LimitKind], _LearntLimit] = {}
        self._lock, self._saving = threading.Lock(), threading.Lock()

    def of(self, owner: Owner, model: str | None, ask: Ask) -> Learnt:
        """What holds now. Only the first call for a scope and a model reads the store."""
        if not (self._store or self._known):
            return _NOTHING_LEARNT
        subject, oldest = _subject(model, ask), time() - _LIFE
        if self._store and not self._sought.get((owner.scope, subject)):
            self._load(self._store, owner.scope, subject)
        found = (self._known.get(_key(owner, subject, kind)) for kind in Learnt._fields)
        return Learnt(*(limit.value if limit and limit.time > oldest else None for limit in found))

    def note(self, owner: Owner, model: str | None, ask: Ask, kind: LimitKind, value: int | None) -> None:
        """Remember a limit, or with None that it does not hold."""
        subject, limit = _subject(model, ask), _LearntLimit(value, time())
        with self._lock:
            self._known.put(_key(owner, subject, kind), limit)
            if self._store:
                self._unsaved[owner, subject, kind] = limit

    def save(self) -> None:
        """Store what has been learnt since the last time. What cannot be stored is kept."""
        with self._saving:
            for (owner, subject, kind), limit in self._unsaved.copy().items():
                assert self._store
                record = {"version": _VERSION, "kind": kind, "conversation": owner.conversation, **limit._asdict()}
                self._store.put(owner, {}, {Record.LIMIT.key(f"{subject}-{os.urandom(8).hex()}"): record})
                with self._lock:
                    if self._unsaved[owner, subject, kind] is limit:
                        del self._unsaved[owner, subject, kind]

    def forget(self, owner: Owner) -> None:
        """Drop what a scope or a conversation has taught. A window outlasts its conversation, in memory."""
        with self._saving, self._lock:
            self._unsaved = {key: limit for key, limit in self._unsaved.items() if not owner.covers(key[0])}
            self._known.discard(lambda key: owner.covers(key[0]))
            self._sought.discard(lambda key: key[0] == owner.scope)

    def _load(self, store: Storage, scope: str, subject: str) -> None:
        records: list[Json] = []
        with suppress(StoreError):  # They can be learnt again, so they are no reason to fail a request.
            records = store.starting(Owner(scope), Record.LIMIT.key(subject))
        # The newest of each kind comes first, and what this process has learnt is newer still.
        for record in sorted(filter(_is_readable, records), key=lambda record: -record["time"]):
            key = _key(Owner(scope, record["conversation"]), subject, record["kind"])
            self._known.setdefault(key, _LearntLimit(record["value"], record["time"]))
        self._sought.put((scope, subject), True)


def _subject(model: str | None, ask: Ask) -> str:
    """What a limit is about. A caller that now knows of another window has newer word than the refusal was."""
    return digest(model or "", ask.server, *map(str, ask.window or ()))[:12]


def _key(owner: Owner, subject: str, kind: str) -> tuple[Owner, str, str]:
    return Owner(caller_of(owner.scope)) if kind == "window" else owner, subject, kind


def _is_readable(record: Json) -> bool:
    match record:
        case {"kind": str(), "conversation": str(), "value": int() | None, "time": float() | int()}:
            return record.get("version") == _VERSION
    return False
