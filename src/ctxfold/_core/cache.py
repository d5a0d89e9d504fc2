"""Small bounded caches that threads can share. Live conversations have theirs in `_service/live.py`."""

import re
import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, cast

from cachetools import LRUCache

T = TypeVar("T")
P = ParamSpec("P")
Word = TypeVar("Word", bound=Hashable)

_LONGEST_CACHED = 200  # Characters. A longer word is data, and would not come again.
_clearers: list[Callable[[], None]] = [re.purge]  # Patterns are made of names and queries too.


class Cache(Generic[T]):
    """Holds the `capacity` entries that were used last."""

    def __init__(self, capacity: int) -> None:
        self._entries: LRUCache[Hashable, T] = LRUCache(capacity)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> T | None:
        """The value under a key, if it is still held."""
        with self._lock:
            return self._entries.get(key)

    def put(self, key: Hashable, value: T) -> None:
        """Add a value, or replace one."""
        with self._lock:
            self._entries[key] = value

    def setdefault(self, key: Hashable, value: T) -> T:
        """The value under a key, after adding this one if there was none."""
        with self._lock:
            return self._entries.setdefault(key, value)

    def discard(self, is_unwanted: Callable[[Any], bool]) -> None:
        """Remove the entries whose keys are unwanted."""
        with self._lock:
            for key in list(filter(is_unwanted, self._entries)):
                del self._entries[key]


if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property:
        """That of `functools` as it is from Python 3.12 on. Before, it takes a lock that all instances share."""

        def __init__(self, function):
            self._function, self._name, self.__doc__ = function, function.__name__, function.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self._name, self._function(instance))


def caching_text(most: int) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Like `lru_cache`, for a function of words or commands from any conversation. See `clear_text_caches`."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        cached = lru_cache(most)(function)
        _clearers.append(cached.cache_clear)
        return cast(Callable[P, T], cached)

    return decorate


def caching_words(most: int) -> Callable[[Callable[[Word], T]], Callable[[Word], T]]:
    """The same for a function that is asked about every word. A hit is a bare lookup, and a full cache starts anew."""

    def decorate(function: Callable[[Word], T]) -> Callable[[Word], T]:
        class Known(dict[Any, T]):
            def __missing__(self, word: Any) -> T:
                if len(word) > _LONGEST_CACHED:
                    return function(word)
                if len(self) >= most:
                    self.clear()
                return self.setdefault(word, function(word))

        known = Known()
        _clearers.append(known.clear)
        return known.__getitem__

    return decorate


def clear_text_caches() -> None:
    """Empty every cache of text. These do not know whose text they hold, so to forget anybody is to empty all."""
    for clear in _clearers:
        clear()
