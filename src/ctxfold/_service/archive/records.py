"""The kinds of record that the service keeps in a store. A key is its kind's letter, and then a name.

The letters and the names are part of the store's format, so a kind can be added and none can change.
A record that has no `version` is of version 1.
"""

from collections.abc import Iterable, Iterator
from enum import StrEnum, unique

from ..._core.data import REF_LENGTH, Json, digest, short_digest
from ..._core.history import History, Message
from ..._core.owner import Owner
from ..._formats.steps import EMPTY
from ..._stores.base import Storage

IMAGES_VERSION = 1


@unique
class Record(StrEnum):
    """Each kind's letter, with what it holds and how it is named."""

    EDITS = "e"
    """All the edits of a history, named by the policy and the history's hash. Another compaction of the same history
    adds "+" to the name. A record with no edits may have a `link` to those of a longer history: see `passing.py`."""
    STEPS = "s"
    """Folded messages, named by the ref at their end, with a link to those that were folded before them."""
    ORIGIN = "v"
    """What some edited messages of a view stand for. A lone message with a marker is named by its text, so it is
    known wherever it turns up. Others are named by the hash of the view up to their end."""
    IMAGES = "i"
    """The images of a result that had text too, named by the ref of that text."""
    AUDIT = "a"
    """A finished compaction, named by the key of its edits."""
    SUMMARY = "c"
    """A model's summary of one chunk of steps, named by the hashes of its instructions and of the chunk."""
    USAGE = "u"
    """What some requests through the proxy sent and saved, and the latest usage report. Named at random.

    A library's compactor that times by cost stores only the `time` and the `length` of each request.
    """
    LIMIT = "l"
    """A limit that a refusal taught the proxy, named by a hash of the model and its server, and then at random."""
    HANDOFF = "h"
    """A message of a handoff, named by its run and its number."""

    ROUNDS = "x"
    """The hidden rounds behind a reply, named by a hash of the client's history up to the end of that reply."""

    TURN = "t"
    """A step's passages and when they were stored, for other conversations to recall. Named by the step's ref.

    `authors` and `sent` are there only if its messages had names, or a time.
    """
    SEQUEL = "o"
    """The ref of a short turn, or of its answer. Named by the ref of a step just before it, and how far it is."""
    DAY = "q"
    """The first turn that arrived on some day. Named by the refs of the history up to its second turn and to this."""
    VECTOR = "m"
    """What an embedder made of a text, named by the embedder's hash, the vector's length and the text's hash."""

    NOTES = "f"
    """The notes of one entry, and the ids of the notes that they replace. Named by a hash of the entry and those."""
    NOTED = "k"
    """How many messages a history's notes cover, named by the hash of the history at that flush."""

    BLOCK = "b"
    """A message of a local agent's request, or a piece of its system prompt or tools. Named by its hash."""
    REQUEST = "r"
    """A local agent's request: its figures, and the blocks of its history and its view. Named by its time."""
    MEMBER = "g"
    """A conversation's agent, folder and first request. Named by its session, a run, itself and an hour."""
    RUN = "n"
    """The same record again, named by the run and the conversation."""
    DROPPED = "d"
    """Which blocks the agent itself dropped from its history, named by the ref under which their text is kept."""
    PROJECT = "j"
    """The project that a conversation was worked on in. Named by the time and the project's hash."""
    REPLY = "z"
    """The text of an answer to a local agent, which no request may ever bring. Named as the request is."""
    TRANSCRIPT = "w"
    """Which blocks have been written out for search, and under which ref. Named by the last request and reply."""
    BRIEF = "y"
    """The brief that a conversation was started with. Named by its session."""

    KEPT_FOR = "p"
    """How long a proxy that stored some of a conversation keeps it unused. Named by that time."""

    def key(self, name: str = "") -> str:
        """The key of a record of this kind. With the start of a name, it is the start of such keys."""
        return self + name


def turn_ref(history: History, end: int) -> str:
    """The ref of a step that is stored for other conversations to find."""
    return short_digest("turn", history.chain[end])


def turn_refs(history: History, end: int) -> list[str]:
    """The refs that a step may be stored under. A final answer has another if it was stored as it came from the model.

    Clients send a reply back with fields added or dropped, so that ref goes by the reply's text alone.
    """
    refs, last = [turn_ref(history, end)], history.messages[end - 1]
    if last.role == "assistant" and not any(part.kind == "call" for part in last.parts):
        before = history.chain[history.step_at(end - 1).start]
        refs.append(short_digest("turn", digest(before, answer_digest(last))))
    return refs


def answer_digest(reply: Message) -> str:
    """What stands for the hash of a reply that no request has brought."""
    return digest("answer", "".join(part.text for part in reply.parts if part.kind == "text").strip())


def ref_of(digests: Iterable[str]) -> str:
    """The ref of a history's first messages, from their hashes."""
    link = EMPTY.chain[0]
    for message in digests:
        link = digest(link, message)
    return link[:REF_LENGTH]


def folds(store: Storage, owner: Owner, ref: str | None) -> Iterator[tuple[str, Json]]:
    """The ref and the record of the steps that a checkpoint's own fold took, and then those of each earlier fold."""
    seen = set()  # A damaged link in a record without a hash can lead back.
    while ref and ref not in seen:
        seen.add(ref)
        key = Record.STEPS.key(ref)
        record = store.find(owner, [key]).get(key)
        if record is None:
            return
        yield ref, record
        ref = record["earlier"]
