"""Leaving a summarizer alone once it keeps failing."""

import threading
from collections.abc import Hashable
from time import monotonic

from ..._core.cache import Cache

FAILURES = 3
COOL_OFF = 300  # Seconds.


class Breaker:
    """Opens after some failures in a row, and then lets one try through after each cool-off."""

    def __init__(self) -> None:
        self._failures: Cache[tuple[int, float]] = Cache(10_000)
        self._lock = threading.Lock()

    def allows(self, key: Hashable) -> bool:
        """Whether to try now."""
        with self._lock:
            failures, last = self._failures.get(key) or (0, 0.0)
            if failures < FAILURES:
                return True
            if cooled := monotonic() - last >= COOL_OFF:
                self._failures.put(key, (failures, monotonic()))
            return cooled

    def record(self, key: Hashable, worked: bool) -> None:
        """Note how a try went."""
        with self._lock:
            failures, _ = self._failures.get(key) or (0, 0.0)
            self._failures.put(key, (0 if worked else failures + 1, monotonic()))
