"""A user's store, with a hash on each value and every failure as a `StoreError`.

A value is `HASH VERSION BODY`. The hash covers the key too, so a value that is served under another key is refused.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256

from .._core.errors import StoreError
from .._core.protocols import Store

VERSION = 1
_BATCH = 500  # Most keys in one call. A database limits the parameters of a statement.


class Sealed:
    """The user's methods are never called with nothing to do, or with more than `_BATCH` keys."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.name = f"the store {type(store).__name__}"

    def get(self, keys: Collection[str]) -> dict[str, bytes | None]:
        """The body under each key that is taken, in their order. It is None if the value is damaged."""
        values: dict[str, bytes] = {}
        with self._calling("get"):
            for batch in _batches(keys):
                found = self._store.get(batch)
                # Drivers give other kinds of buffer, and a text here is the store's mistake.
                values |= {key: bytes(memoryview(found[key])) for key in batch if key in found}
        return {key: self._body(key, value) for key, value in values.items()}

    def add(self, bodies: Mapping[str, bytes]) -> None:
        """In order. Where a key is taken, the earlier value stays."""
        with self._calling("add"):
            for batch in _batches(bodies):
                self._store.add({key: _seal(key, b"%d %b" % (VERSION, bodies[key])) for key in batch})

    def under(self, prefix: str) -> list[str]:
        """What follows the prefix in each key that has it."""
        with self._calling("keys"):
            # A store that lists too much must not make `forget` remove it.
            return [key[len(prefix) :] for key in self._store.keys(prefix) if key.startswith(prefix)]

    def delete(self, keys: Collection[str]) -> None:
        """Remove the keys that are there."""
        with self._calling("delete"):
            for batch in _batches(keys):
                self._store.delete(batch)

    def _body(self, key: str, value: bytes) -> bytes | None:
        stated, _, rest = value.partition(b" ")
        if stated != _hash(key, rest):
            return None
        version, _, body = rest.partition(b" ")
        if int(version) > VERSION:
            raise StoreError(f"{self.name} has format version {int(version)}; upgrade ctxfold")
        return body

    @contextmanager
    def _calling(self, method: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise StoreError(f"cannot use {self.name}: {method}: {type(error).__name__}: {error}") from error


def _seal(key: str, rest: bytes) -> bytes:
    return b"%b %b" % (_hash(key, rest), rest)


def _hash(key: str, rest: bytes) -> bytes:
    hashed = sha256(f"{key} ".encode())
    hashed.update(rest)
    return hashed.hexdigest()[:32].encode()


def _batches(keys: Collection[str]) -> list[list[str]]:
    listed = list(dict.fromkeys(keys))
    return [listed[start : start + _BATCH] for start in range(0, len(listed), _BATCH)]
