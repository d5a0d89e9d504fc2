"""A bounded cache that threads can share."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """Forgets the least recently used once the weights pass `capacity`, but never the newest entry."""

    def __init__(self, capacity: int) -> None:
        self._spare = capacity
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        """The value, if it is still here."""
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: T, weight: int = 1, replacing: Hashable = None) -> None:
        """Add a value, and forget the one that it makes needless."""
        with self._lock:
            for old in (key, replacing):
                self._spare += self._entries.pop(old)[1] if old in self._entries else 0
            self._entries[key] = value, weight
            self._spare -= weight
            while self._spare < 0 and len(self._entries) > 1:
                self._spare += self._entries.popitem(last=False)[1][1]
