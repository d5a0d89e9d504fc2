"""A record of each request, from which its history and its view can be rebuilt.

Each distinct message is stored once for a conversation, as a block under its hash. A request's record lists the blocks
of its history and of its view. A list is mostly that of an earlier request, so it is written as stretches of the
earlier list and the names that are new. A request therefore takes room only for what it adds.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._core.data import Json, fingerprint, unmarked
from ..._core.edits import Drop, Edit, Fold, Recall, Replace
from ..._core.errors import StoreError
from ..._core.history import History
from ..._core.owner import Owner
from ..._core.stretches import spelt_out
from ..._formats.request import Request
from ..._stores.base import Storage
from ..archive import damage
from ..archive.records import Record
from ..prepared import Prepared

VERSION = 1
_BRANCHES = 8  # Histories with one opening that can grow side by side, as those of forked sub-agents do.
_NAME_BYTES = 60
_NAME_LENGTH = 16


class Entry(NamedTuple):
    """A request's record, with the names of its blocks spelt out."""

    record: Json
    history: list[str]
    view: list[str]


class Sent(NamedTuple):
    """A request as the model got it, but for its cache markers."""

    record: Json
    fixed: Json
    """The fields that the model reads beside the messages, such as tools."""
    prompt: list[Json]
    """The system messages that open the list."""
    messages: list[Json]
    history: list[str]
    """The names of the blocks that the agent had sent."""


@dataclass
class StoredRequests:
    """What this process knows of the requests that have been stored for a conversation."""

    ends: list[Entry]
    """The latest request of each branch, the newest last."""
    damage: int
    """How many damaged entries the store knew of when `ends` were read."""
    blocks: set[str]
    """The names of the blocks that this process has stored."""
    brought: set[str]
    """The refs in the agent's own history that this process has looked for."""
    member: str = ""
    """The key under which this process last noted its session."""

    @property
    def weight(self) -> int:
        """About the bytes that this keeps in memory."""
        return _NAME_BYTES * (len(self.blocks) + sum(len(end.history) + len(end.view) for end in self.ends))

    def follow(self, entry: Entry, extended: Entry | None) -> None:
        """Note a request. The agent's own latest is never given up for those on the side."""
        is_replaced = extended is not None and extended.record["is_side"] == entry.record["is_side"]
        self.ends = [end for end in self.ends if not (is_replaced and end is extended)] + [entry]
        if len(self.ends) > _BRANCHES:
            own = [end for end in self.ends if not end.record["is_side"]][-1:]
            self.ends.remove(next(end for end in self.ends if end not in own))


class BlockNames:
    """Gives values their names, and remembers them until they are stored."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}

    def add(self, value: Any, digest: str = "") -> str:
        """The name of a value. `digest` is that of a message, if it is known already."""
        if not digest:
            digest, _ = fingerprint(value if isinstance(value, dict) else {"": value})
        name = digest[:_NAME_LENGTH]
        self.values.setdefault(name, value)
        return name

    def frame(self, request: Request) -> Json:
        """What surrounds a history. A list is stored item by item, since some agents change one in every request."""
        fixed: Json = {}
        for field, value in request.fixed.items():
            if isinstance(value, list):
                fixed[field] = [self.add(item) for item in value]
            else:
                fixed[field] = self.add(value)
        return {"fixed": fixed, "prompt": [self.add(message) for message in request.prompt]}

    def records(self, conversation: str, stored: set[str]) -> dict[str, Json]:
        """The records of the blocks that are not stored yet."""
        records = {}
        for name, value in self.values.items():
            if name not in stored:
                bare = unmarked(value) if isinstance(value, dict) else value
                records[Record.BLOCK.key(name)] = {"conversation": conversation, "value": bare}
        return records


def block_key(digest: str) -> str:
    """Where a message is stored, if it is."""
    return Record.BLOCK.key(digest[:_NAME_LENGTH])


def records_of(store: Storage, owner: Owner) -> list[Json]:
    """The records of a conversation's requests, oldest first."""
    records = store.starting(owner, Record.REQUEST.key())
    if any(record.get("version") != VERSION for record in records):
        raise StoreError("the store holds a request that a later release wrote; upgrade ctxfold to read it")
    return sorted(records, key=lambda record: record["key"])


def last_step(requests: Sequence[Json]) -> Json | None:
    """The last of these requests that was the agent's own step, or else the last of all."""
    return max(reversed(requests), key=lambda record: not record["is_side"], default=None)


def reply_to(store: Storage, owner: Owner, request: Json) -> str:
    """The text of the answer to a request, if one was stored."""
    key = Record.REPLY.key(request["key"])
    return str(store.find(owner, [key]).get(key, {}).get("text", ""))


def entries(records: Sequence[Json]) -> Iterator[Entry]:
    """Each record with its lists. A record that builds on a lost record is left out."""
    return (entry for _, entry in with_earlier(records))


def with_earlier(records: Sequence[Json]) -> Iterator[tuple[Entry, Entry]]:
    """Pairs of the entry that a request builds on and the request's own. The first builds on an empty entry."""
    awaited = Counter(record["after"] for record in records)
    needed: dict[str | None, Entry] = {None: Entry({}, [], [])}
    for record in records:
        earlier = needed.get(record["after"])
        if earlier is None:
            continue
        entry = Entry(record, spelt_out(earlier.history, record["history"]), spelt_out(earlier.view, record["view"]))
        if awaited[record["key"]]:
            needed[record["key"]] = entry
        awaited[record["after"]] -= 1
        if not awaited[record["after"]]:
            del needed[record["after"]]
        yield earlier, entry


def sent(store: Storage, owner: Owner, record: Json, records: Sequence[Json]) -> Sent:
    """Rebuild one of a conversation's requests."""
    entry = next((entry for entry in entries(records) if entry.record is record), None)
    if entry is None:
        raise damage.missing(store, owner, [], "the store has lost an earlier request that this one builds on")
    [frame] = values(store, owner, [record["frame"]])
    fixed = {}
    for field, names in frame["fixed"].items():
        if isinstance(names, list):
            fixed[field] = values(store, owner, names)
        else:
            [fixed[field]] = values(store, owner, [names])
    return Sent(record, fixed, values(store, owner, frame["prompt"]), values(store, owner, entry.view), entry.history)


def blocks(store: Storage, owner: Owner, names: Iterable[str]) -> dict[str, Any]:
    """What is in some blocks, by their names and in their order. Those that the store has lost are left out."""
    by_key = {Record.BLOCK.key(name): name for name in names}
    return {by_key[key]: record["value"] for key, record in store.find(owner, list(by_key)).items()}


def values(store: Storage, owner: Owner, names: Sequence[str]) -> list[Any]:
    """What is in each of some blocks. Raises if the store has lost any."""
    found = blocks(store, owner, names)
    if lost := [Record.BLOCK.key(name) for name in names if name not in found]:
        raise damage.missing(store, owner, lost, "the store has lost a message of this request")
    return [found[name] for name in names]


# Which layer made each of a view's new edits, so that a page can say who removed what.


def acting_layers(prepared: Prepared, earlier_length: int) -> list[Json]:
    """The layers whose edits came after a history of this length, each with the refs of the markers that it wrote.

    The edits may have been made for a request that was never sent, such as a count of tokens. Then this view's report
    says nothing of them, and their layer has no reason.
    """
    view, _, history, edits, _ = prepared
    layers = {
        layer.name: {"name": layer.name, "reason": layer.reason, "tokens_freed": layer.tokens_freed, "refs": []}
        for layer in view.report.layers
        if layer.edits
    }
    refs: dict[str, list[str]] = {}
    newest = min(earlier_length + 1, len(history.messages))
    for edit in edits:
        if edit.since >= newest:
            refs.setdefault(edit.layer, []).append(_ref(edit, history))
    for name, written in refs.items():
        layers.setdefault(name, {"name": name, "reason": "", "tokens_freed": None})["refs"] = sorted(set(written))
    return list(layers.values())


def _ref(edit: Edit, history: History) -> str:
    """The ref in an edit's marker, or nothing for an edit that leaves no such marker, such as a repair."""
    if isinstance(edit, Replace):
        return history.messages[edit.at].ref(edit.slot)
    if isinstance(edit, Fold):
        return history.ref(edit.through)
    if isinstance(edit, Drop) or (isinstance(edit, Recall) and edit.text):
        return edit.ref(history)
    return ""
