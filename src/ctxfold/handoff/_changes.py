"""The difference between two JSON values. `[path, value]` sets what is at a path, and `[path]` removes it.

JSON Patch says the same with three field names in every change, and tokens are what a delta is there to save.
"""

from collections.abc import Iterator
from typing import Any

from .._core.data import Json, Path, dumps, plain, value_at


def changes(old: Any, new: Any, path: Path = ()) -> Iterator[list[Any]]:
    """What turns one value into another."""
    if isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    elif not (isinstance(old, dict) and isinstance(new, dict)):
        if dumps(old) != dumps(new):  # To Python, True equals 1.
            yield [path, new]
        return
    yield from ([(*path, key)] for key in old if key not in new)
    for key, value in new.items():
        yield from changes(old[key], value, (*path, key)) if key in old else [[(*path, key), value]]


def applied(state: Json, delta: list[Any]) -> Json:
    """A changed copy. Changes that were made for another state raise whatever they run into."""
    changed: Json = plain(state)
    for (*path, key), *value in delta:
        holder = value_at(changed, tuple(path))
        if not value:
            del holder[key]
        elif isinstance(holder, list) and key == len(holder):
            holder.append(plain(value[0]))
        else:
            holder[key] = plain(value[0])
    return changed
