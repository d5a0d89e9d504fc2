"""What the service needs of a store, and what all stores share whatever their medium. The protocol is private:
`key_value.py` builds it on the small public one.

A store holds two things for each conversation, and never changes either: originals, which are plain text under a
ref, and records, which are JSON under a key. Each conversation has its own copy of all that it needs, so removing
one cannot harm another.

A store that outlives its process keeps a hash of each entry, and compares it on every read. A damaged entry counts as
absent, so that it can be put again. A caller to whom absence would be a wrong answer asks for the `damage`.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._core.data import Json, dumps
from .._core.errors import StoreError
from .._core.owner import Owner
from .._core.report import Hit

Text = str | list[str]
"""An original, or its pieces. A whole history as one text would be one more copy of it."""

Subset = Collection[str] | None
"""The refs or the conversations to which a search is confined, if it is."""

LEASE_SECONDS = 60
"""Where a write is dear, a read marks its conversation as used this far ahead, so that the next reads write nothing."""
RENEW_SECONDS = 15
"""A read renews a lease that has less than this left, since a write may follow that relies on what the read found."""


class Damage(NamedTuple):
    """An entry that was found damaged, and has not been put again."""

    key: str
    """The entry's ref or key, as far as that can be read."""
    is_original: bool
    message: str
    """Names the store and the place."""

    def log(self) -> None:
        """Warn of new damage, since a request that heals it raises nothing."""
        logging.getLogger("ctxfold").warning("%s", self.message)


class Storage(ABC):
    """Safe to share between threads. Any failure is a `StoreError`."""

    @abstractmethod
    def put(self, owner: Owner, originals: Mapping[str, Text], records: Mapping[str, Json]) -> None:
        """Add the originals, and then the records in order. The caller must not change either afterwards.

        Where a ref or key is taken, the earlier value stays, unless that is damaged or has no hash.
        """

    @abstractmethod
    def held(self, owner: Owner, keys: Sequence[str]) -> set[str]:
        """Which of these refs and keys are taken. Finding one counts as a use of its conversation."""

    @abstractmethod
    def stamps(self, owner: Owner, keys: Sequence[str]) -> Mapping[str, object]:
        """Like `held`, for records. A stamp changes if the record does, or if the conversation's `damage` does."""

    @abstractmethod
    def find(self, owner: Owner, keys: Sequence[str]) -> dict[str, Json]:
        """The records under these keys, in their order. Finding one counts as a use of its conversation."""

    @abstractmethod
    def records(self, owner: Owner, prefix: str) -> list[tuple[str, Json]]:
        """The keys that start this way, each with its record."""

    def starting(self, owner: Owner, prefix: str) -> list[Json]:
        """The records whose keys start this way."""
        return [record for _, record in self.records(owner, prefix)]

    @abstractmethod
    def original(self, owner: Owner, ref: str) -> str | None:
        """The text under a ref."""

    @abstractmethod
    def refs(self, owner: Owner) -> list[tuple[str, str]]:
        """The conversation and ref of each original, in no order."""

    @abstractmethod
    def search(self, owner: Owner, query: str, limit: int, among: Subset = None, within: Subset = None) -> list[Hit]:
        """The best matches among the originals. Only the refs `among` and the conversations `within` compete."""

    @abstractmethod
    def owners(self) -> list[Owner]:
        """Every conversation in every scope, in no order."""

    @abstractmethod
    def gc(self, before: float, among: Collection[Owner] | None = None) -> int:
        """Remove the conversations last used before this time, or only those `among` some. Returns how many."""

    @abstractmethod
    def forget(self, owner: Owner) -> int:
        """Remove a conversation, or all of exactly this scope, in use or not, from indexes too. Returns how many."""

    @abstractmethod
    def forget_entries(self, owner: Owner, keys: Collection[str]) -> None:
        """Remove some of a conversation's originals and records, damaged or not, from indexes too.

        No failure, and no `put` at the same time, costs any other entry. An emptied conversation may stay until `gc`.
        """

    def newest(self, scope: str, kinds: Sequence[str]) -> dict[str, Sequence[str]]:
        """For each conversation of a scope, the greatest name among its records of each kind, or else "".

        A record's key is its kind and then its name.
        """
        return {
            owner.conversation or "": [
                max((key[len(kind) :] for key, _ in self.records(owner, kind)), default="") for kind in kinds
            ]
            for owner in self.owners()
            if owner.scope == scope
        }

    def check(self, owner: Owner) -> set[str]:
        """Read all that the owner has, so that `held` and `damage` are true. Returns what is held but not vouched for.

        Whoever can should put the entries under those refs and keys again.
        """
        return set()

    def damage(self, owner: Owner) -> list[Damage]:
        """What reads and checks have found so far, in any process."""
        return []

    def folder(self, owner: Owner) -> str | None:
        """Where a conversation's originals are files named `REF.txt`, if they are."""
        return None


def failure(store: str, cause: object) -> StoreError:
    """The error for a store that cannot be used. Only a cause's first line is given, since others can quote data."""
    reason = str(getattr(cause, "strerror", None) or cause).partition("\n")[0]
    return StoreError(f"cannot use {store}: {reason}")


def whole(text: Text) -> str:
    """The pieces together."""
    return text if isinstance(text, str) else "".join(text)


def to_bytes(text: Text) -> bytes:
    """Text as every medium holds it. Transcripts have lone surrogates, which strict UTF-8 refuses."""
    return whole(text).encode(errors="surrogatepass")


def to_text(data: bytes) -> str:
    """The inverse of `to_bytes`."""
    return data.decode(errors="surrogatepass")


def encoded(originals: Mapping[str, Text], records: Mapping[str, Json]) -> Iterator[tuple[str, bool, bytes]]:
    """For each entry of a `put`, in the order of writing: its ref or key, whether it is an original, and its bytes."""
    for ref, text in originals.items():
        yield ref, True, to_bytes(text)
    for key, record in records.items():
        yield key, False, dumps(record).encode()


# Release 0.1.0 kept no hashes. A store only marks what it reads without one. `_service/archive/upgrade.py` judges it.


class UnhashedRecord(dict[str, Any]):
    """A record that was stored without a hash."""


class UnhashedText(str):
    """An original that was stored without a hash."""

    __slots__ = ()


def unhashed_record(value: object) -> Json | None:
    """A record with its mark, or None if the value is no record."""
    return UnhashedRecord(value) if isinstance(value, dict) else None


def unhashed_original(data: bytes) -> str | None:
    """An original with its mark, or None if the bytes are not text."""
    try:
        return UnhashedText(to_text(data))
    except UnicodeDecodeError:
        return None
