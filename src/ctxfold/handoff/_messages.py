"""Messages, and the rule by which they are accepted. A sender follows its own messages by the same rule."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._compactor import Compactor
from .._core.data import Json, Path, dumps, parse, plain, short_digest, value_at, well_formed
from .._core.errors import CtxfoldError, InvalidInput
from .._core.owner import Owner, owner_of

VERSION = 1
_FIELDS = {"name": str, "run": int, "number": int, "hash": str}


class OutOfSync(CtxfoldError):
    """A message is missing, early or damaged. The state is as it was, and the sender's `checkpoint()` mends it."""


class Copy(NamedTuple):
    """The state as of one message. A sender that restarts begins a later run."""

    name: str
    run: int
    number: int
    state: Json

    def message(self, delta: list[Any] | None = None) -> Json:
        """The message that leads to this copy: a delta, or else a checkpoint."""
        head = {"handoff": VERSION, "name": self.name, "run": self.run, "number": self.number, "hash": self.hash}
        return head | ({"checkpoint": self.state} if delta is None else {"delta": delta})

    def after(self, message: Json) -> "Copy":
        """The copy that a message leads to, which is this very one if the message is old."""
        run, number = message["run"], message["number"]
        if message["name"] != self.name:
            raise InvalidInput(f"the message belongs to the handoff {message['name']!r:.60}, not {self.name!r}")
        if (run, number) <= (self.run, self.number):
            return self
        if "checkpoint" in message:
            state = message["checkpoint"]
        elif run != self.run:
            raise OutOfSync(f"delta {number} came without the checkpoint that opens its sender's run")
        elif number != self.number + 1:
            raise OutOfSync(f"delta {number} came after message {self.number}: those between are lost or late")
        else:
            try:
                state = applied(self.state, message["delta"])
            except (LookupError, TypeError, ValueError, AttributeError):
                raise OutOfSync(f"delta {number} does not apply to the state") from None
        if (copy := Copy(self.name, run, number, state)).hash != message["hash"]:
            raise OutOfSync(f"the state after message {number} has the wrong hash")
        return copy

    @property
    def hash(self) -> str:
        """A hash of the state and its numbers. Without those, a damaged number could make later messages look old."""
        return short_digest(dumps(self))


def encode(value: Any) -> str:
    """JSON in few tokens, which can be written as UTF-8."""
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False))


def decode(text: str | bytes) -> Json:
    """A message whose fields have the right types."""
    message = plain(parse(text)) if isinstance(text, (str, bytes)) else None
    if not isinstance(message, dict) or "handoff" not in message:
        raise InvalidInput(f"expected the JSON text that a Sender returned, not {text!r:.40}")
    if message["handoff"] != VERSION:
        raise InvalidInput(f"the message has version {message['handoff']!r:.20}; this ctxfold reads version {VERSION}")
    for field, kind in (_FIELDS | ({"checkpoint": dict} if "checkpoint" in message else {"delta": list})).items():
        if type(message.get(field)) is not kind:
            raise InvalidInput(f"the message's {field} is missing or has the wrong type")
    return message


def owner_for(compactor: Compactor, name: str, scope: str) -> Owner:
    """The owner of a handoff's data. In the store, a handoff is a conversation."""
    if not isinstance(compactor, Compactor):
        raise InvalidInput(f"expected a Compactor, whose store holds the state, not {compactor!r:.40}")
    if not (isinstance(name, str) and name and name.isprintable()):
        raise InvalidInput(f"name: expected printable text, not {name!r:.40}")
    return owner_of(scope, name)


# The difference between two JSON values. `[path, value]` sets what is at a path, and `[path]` removes it.
#
# JSON Patch says the same with three field names in every change, and tokens are what a delta is there to save.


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
