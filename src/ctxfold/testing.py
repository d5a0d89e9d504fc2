"""The contract that a store of your own must keep, as a check that needs no test framework."""

import os
import random
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

from ._compactor import Compactor
from ._core import checks
from ._core.data import Json
from ._core.errors import MissingRef
from ._core.protocols import Store

__all__ = ["check_store"]

_THREADS = 8


def check_store(store: Store) -> None:
    """Raise an `AssertionError` that names each rule that a store breaks.

    The check touches only keys under a random prefix, and removes them, so the store may hold other data.
    """
    checks.store_object(store)
    broken, first_error = [], None
    for rule in _RULES:
        corner = _Corner(store, f"check-{os.urandom(8).hex()}/")
        try:
            rule(corner)
        except Exception as error:
            cause = str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
            broken.append(f"- {rule.__doc__} But {cause}")
            first_error = first_error or error
        finally:
            with suppress(Exception):  # A rule reports whatever is wrong with `delete`.
                corner.delete(sorted(corner.written))
    if broken:
        heading = f"{type(store).__name__} breaks {len(broken)} of the {len(_RULES)} rules for a store:"
        raise AssertionError("\n".join([heading, *broken])) from first_error


class _Corner:
    """The part of a store that lies under one prefix, with none of the store's mistakes hidden."""

    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self._prefix = store, prefix
        self.written: set[str] = set()

    def get(self, keys: Sequence[str]) -> Mapping[str, bytes]:
        found = self._store.get([self._prefix + key for key in keys])
        return {key.removeprefix(self._prefix): bytes(memoryview(value)) for key, value in found.items()}

    def add(self, values: Mapping[str, bytes]) -> None:
        self.written.update(values)
        self._store.add({self._prefix + key: value for key, value in values.items()})

    def keys(self, prefix: str) -> Iterable[str]:
        keys = list(self._store.keys(self._prefix + prefix))
        _expect("keys that lack the prefix", [key for key in keys if not key.startswith(self._prefix + prefix)], [])
        return [key.removeprefix(self._prefix) for key in keys]

    def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), 500):
            self._store.delete([self._prefix + key for key in keys[start : start + 500]])


def _expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:  # An `assert` would vanish under `python -O`.
        raise AssertionError(f"for {what} it gave {got!r:.100}, not {wanted!r:.100}.")


def _exact_values(store: Store) -> None:
    """A value comes back exactly, whatever its bytes, at up to 10 MB."""
    values = {"a": bytes(range(256)), "b": b" padded \r\n\0", "c": random.Random(0).randbytes(10_000_000)}
    for key, value in values.items():
        store.add({key: value})
        _expect(f"a value of {len(value):,} bytes", store.get([key]), {key: value})


def _absent_keys(store: Store) -> None:
    """`get` leaves out the keys that are not taken."""
    _expect("an empty store", store.get(["a"]), {})
    store.add({"a1": b"1", "b": b"2"})
    _expect("one key of three", store.get(["a", "b", "a12"]), {"b": b"2"})


def _long_keys(store: Store) -> None:
    """Keys of 250 characters are told apart by their last."""
    start = "ab/" * 9 + ("x.y-" * 25 + "/") + "0" * 98
    values = {start + "a": b"1", start + "b": b"2"}
    store.add(values)
    _expect("two long keys", store.get(list(values)), values)
    _expect("their prefix", sorted(store.keys(start)), sorted(values))


def _first_value_stays(store: Store) -> None:
    """`add` leaves a key that is taken as it is, and still stores the others."""
    store.add({"b": b"first"})
    store.add({"a": b"new", "b": b"second", "c": b"new"})
    _expect("a key that was added twice", store.get(["a", "b", "c"]), {"a": b"new", "b": b"first", "c": b"new"})


def _prefixes(store: Store) -> None:
    """`keys` lists each key with a prefix once, at any depth. A prefix is plain text, and can end anywhere."""
    keys = ["a/b.c", "a/b/d/e", "a/bxc", "a/c", "ab/b", "b/a/b"]
    store.add(dict.fromkeys(keys, b"1"))
    for prefix in ("", "a", "a/", "a/b", "a/b.", "a/b.c", "a/b/", "c", "c/d/"):
        _expect(f"the prefix {prefix!r}", sorted(store.keys(prefix)), [key for key in keys if key.startswith(prefix)])


def _many_keys(store: Store) -> None:
    """A call can have 500 keys, and `keys` goes on past a first page."""
    keys = [f"k/{number:04}" for number in range(1100)]
    for start in range(0, len(keys), 500):
        values = {key: key.encode() for key in keys[start : start + 500]}
        store.add(values)
        _expect(f"{len(values)} keys at once", store.get(list(values)), values)
    _expect("the number of keys", len(list(store.keys("k/"))), len(keys))


def _deleting(store: Store) -> None:
    """`delete` removes exactly the keys given, passes over absent ones, and frees them for `add`."""
    store.add({"a": b"1", "ab": b"2", "c": b"3"})
    store.delete(["absent", "a", "c"])
    _expect("get after delete", store.get(["a", "ab", "c"]), {"ab": b"2"})
    _expect("keys after delete", list(store.keys("")), ["ab"])
    store.add({"a": b"4"})
    _expect("a key that was added again", store.get(["a"]), {"a": b"4"})


def _races(store: Store) -> None:
    """When threads add one key at once, one value wins, and all of them then read it whole."""
    together = threading.Barrier(_THREADS)

    def race(key: str, number: int) -> bytes | None:
        together.wait()
        store.add({key: bytes([number]) * 20_000})
        return store.get([key]).get(key)

    with ThreadPoolExecutor(_THREADS) as pool:
        for key in map(str, range(20)):
            seen = set(pool.map(race, [key] * _THREADS, range(_THREADS)))
            _expect("the number of values read", len(seen), 1)
            _expect("the size of the value", len(seen.pop() or b""), 20_000)


def _compacting(store: Store) -> None:
    """What one compactor removes, another can restore, search and recall, until `forget` or `gc`."""
    history: list[Json] = []
    for turn in range(12):
        report = "\n".join(f"parcel{turn}x{line} left the depot 三" for line in range(60))
        history += [{"role": "user", "content": f"Report on day {turn}."}, {"role": "assistant", "content": report}]
    history.append({"role": "user", "content": "Thanks."})
    first, second = (Compactor(budget=3000, store=store) for _ in range(2))
    view = first.prepare(history, scope="a").messages
    first.prepare(history, scope="b")
    _expect("the view", second.prepare(history, scope="a").messages, view)
    _expect("the history", second.restore(view, scope="a"), history)
    hits = second.search("parcel0x7", scope="a")
    _expect("a search", any("parcel0x7" in second.recall(hit.ref, max_tokens=0, scope="a") for hit in hits), True)
    _expect("forget", second.forget(scope="a"), 1)
    with suppress(MissingRef):
        _expect("a forgotten history", first.restore(view, scope="a"), None)
    _expect("gc", first.gc(timedelta(days=1)), 0)
    _expect("another scope's history", first.restore(view, scope="b"), history)
    first.forget(scope="b")
    _expect("the keys that are left", list(store.keys("")), [])


_RULES: Sequence[Callable[[Store], None]] = (
    _exact_values,
    _absent_keys,
    _long_keys,
    _first_value_stays,
    _prefixes,
    _many_keys,
    _deleting,
    _races,
    _compacting,
)
