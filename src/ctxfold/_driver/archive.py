"""What the driver keeps in the store, and how it gets a history back from a view.

There are four kinds of record, told apart by the first letter of their keys.

e  edits    All the edits for a history, under its policy and its prefix hash. The longest prefix wins. Another
            compaction of the same prefix adds "+" to the key.
s  steps    Folded messages, under the prefix hash at their end, and a link to those folded before them.
v  origin   What some edited messages of a view stand for. A lone message with a marker is known by its text,
            wherever it turns up. Others are known by the prefix hash of the view.
a  audit    A finished compaction.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

from .._core import markers, steps
from .._core.data import REF_LENGTH, Json, digest, dumps
from .._core.edits import Drop, Edits, Fold, Mend, Replace, combine, decode, encode, shift
from .._core.errors import MissingRef
from .._core.history import History, Message
from .._core.report import Event
from .._formats import named
from .._formats.base import Format
from .._formats.request import Request
from .._formats.writer import Run
from .._stores.base import Owner, Store, Text
from .cache import Cache
from .reader import Given, Reader
from .transcript import transcript

_CAPACITY = 16_000_000  # Bytes of edits.


class Unfolded(NamedTuple):
    """A request, its history with the originals back in place, and the edits that took them out."""

    request: Request
    given: Given
    edits: Edits
    runs: list[Run]
    """The edited messages, as they were sent."""
    unresolved: list[str]
    """Refs of markers that had to stay."""


class _Latest(NamedTuple):
    """The edits last found for a conversation, and the length of the prefix that they are stored under."""

    length: int
    key: str
    edits: Edits


class Archive:
    """The store, in the driver's terms."""

    def __init__(self, store: Store, reader: Reader, policy: str) -> None:
        self._store, self._reader, self._policy = store, reader, policy
        self._latest: Cache[_Latest] = Cache(_CAPACITY)
        self._unedited: Cache[bool] = Cache(10_000)

    def edits(self, owner: Owner, history: History) -> tuple[Edits, str]:
        """The edits for the longest known prefix, and the key under which the next ones belong."""
        prefix, chain = f"e{self._policy}-", history.chain
        latest = self._latest.get(owner)
        # A prefix that is shorter than one already found cannot win, unless that one has been collected.
        likely = latest.length if latest and latest.length < len(chain) and chain[latest.length] in latest.key else 0
        known = [latest.key, latest.key + "+"] if latest and likely else []
        held = self._store.held(owner, [*known, *(prefix + link for link in chain[likely + bool(likely) :])])
        if not (latest and held == {latest.key} and likely):
            latest = self._longest(owner, [prefix + link for link in chain]) if held or likely else None
        if latest is None:
            return (), prefix + chain[-1]
        return latest.edits, latest.key + "+" if latest.length == len(history.messages) else prefix + chain[-1]

    def commit(
        self,
        owner: Owner,
        key: str,
        format: Format,
        history: History,
        edits: Edits,
        runs: Sequence[Run],
        event: Event | None,
    ) -> Edits:
        """Store what the edits remove, then the edits, then the audit record. Returns those that won the key."""
        originals: dict[str, Callable[[], Text]] = {}
        records: dict[str, Callable[[], Json]] = {}
        for edit in edits:
            if isinstance(edit, Replace):
                message = history.messages[edit.at]
                originals[message.ref(edit.slot)] = partial(transcript, history, edit.at, edit.at + 1, edit.slot)
            elif isinstance(edit, Drop):
                originals[edit.ref(history)] = partial(transcript, history, edit.at, edit.end)
            elif isinstance(edit, Fold):
                earlier = self._store.held(
                    owner, links := [f"s{link[:REF_LENGTH]}" for link in history.chain[: edit.through]]
                )
                start = max((at for at, link in enumerate(links) if link in earlier), default=0)
                originals[history.ref(edit.through)] = partial(transcript, history, start, edit.through)
                records[f"s{history.ref(edit.through)}"] = partial(_steps_record, history, start, edit.through)
        for step in history.steps:
            for at, slot, _ in step.orphans:
                originals[history.messages[at].ref(slot)] = partial(transcript, history, at, at + 1, slot)
        for origin, run in self._origins(format, history, runs):
            records[origin] = partial(_origin_record, format, history, run)

        held = self._store.held(owner, [*originals, *records])
        self._store.put(
            owner,
            {ref: make() for ref, make in originals.items() if ref not in held},
            {
                **{key: make() for key, make in records.items() if key not in held},
                key: {"edits": list(map(encode, edits))},
                **({f"a{key}": asdict(event)} if event else {}),
            },
        )
        winner = self._store.find(owner, [key]).get(key)
        # The key may have held other edits before a collection.
        return self._remember(owner, len(history.messages), key, winner).edits if winner else edits

    def unfold(self, request: Request, scope: str) -> Unfolded:
        """Read a request, and undo whatever ctxfold did to its messages."""
        sent = self._reader.read(request, scope)
        view, format = sent.history, request.format
        marked = {at: _text_key(view.messages[at]) for at in view.marked}
        # A prefix that was nobody's view when it first came is not asked about again.
        known = next((n for n in range(len(view.messages), 0, -1) if self._unedited.get((scope, view.chain[n]))), 0)
        found = self._store.find(Owner(scope), [*marked.values(), *(f"v{link}" for link in view.chain[known + 1 :])])
        if not found and not marked:
            self._unedited.put((scope, view.chain[-1]), True, replacing=(scope, view.chain[known]))
        origins: dict[int, Json] = {}
        at = len(view.messages) if found else 0
        while at > 0:  # Backwards, since a run is known by its last message.
            origin = found.get(f"v{view.chain[at]}") or found.get(marked.get(at - 1, ""))
            at -= origin["size"] if origin else 1
            origins |= {at: origin} if origin else {}
        if not origins:
            return Unfolded(request, sent, (), [], _refs(view.messages[at] for at in marked))
        # A view can be plain text, which several formats share, while its originals are not.
        if request.guessed and (others := {origin["format"] for origin in origins.values()} - {format.name}):
            return self.unfold(replace(request, format=named(min(others)), guessed=False), scope)

        cache_key = scope, format.name, view.messages[0].digest
        recalled = self._reader.recalled(cache_key)
        messages: list[Message] = []
        originals: list[Json | None] = []
        runs: list[Run] = []
        unresolved, at = [], 0
        while at < len(view.messages):
            origin = origins.get(at)
            # A checkpoint's edit counts from the start of the history, so one that was moved has to stay.
            restored = (
                self._messages(scope, format, origin, recalled) if origin and not (origin["steps"] and at) else None
            )
            if origin and restored is not None:
                edits = [shift(decode(edit), len(messages)) for edit in origin["edits"]]
                shown = [sent.original(place) for place in range(at, at + origin["size"])]
                runs.append(Run(len(messages), len(messages) + len(restored), shown, edits))
                messages += restored
                originals += [None] * len(restored)
                at += origin["size"]
            else:
                unresolved += _refs([view.messages[at]])
                messages.append(view.messages[at])
                originals.append(sent.originals[at])
                at += 1
        history = self._reader.assemble(cache_key, format, messages)
        return Unfolded(
            request, Given(history, originals), combine((), (e for run in runs for e in run.edits)), runs, unresolved
        )

    def text(self, owner: Owner, ref: str) -> str:
        """An original. For a checkpoint, the steps of its own fold come first, and then those of each earlier one."""
        ref = ref.strip().removeprefix("ref=").lower()
        if (text := self._store.original(owner, ref)) is None:
            raise MissingRef(f"no original under ref {ref!r:.40}: it was collected, or is in another store or scope")
        earlier = [link for link, _ in self._folds(owner, ref)][1:]
        return "\n".join([text, *(self._store.original(owner, link) or "" for link in earlier)])

    def audit(self, owner: Owner) -> list[Event]:
        """The finished compactions, oldest first."""
        return sorted((Event(**record) for record in self._store.starting(owner, "a")), key=lambda event: event.time)

    def _longest(self, owner: Owner, keys: list[str]) -> _Latest | None:
        latest, wanted = None, keys[::-1]
        while found := self._store.find(owner, wanted, limit=1):
            ((key, record),) = found.items()
            latest, wanted = self._remember(owner, keys.index(key.rstrip("+")), key, record), [key + "+"]
        return latest

    def _remember(self, owner: Owner, length: int, key: str, record: Json) -> _Latest:
        latest = _Latest(length, key, tuple(map(decode, record["edits"])))
        self._latest.put(owner, latest, len(dumps(record)))
        return latest

    def _origins(self, format: Format, history: History, runs: Sequence[Run]) -> Iterator[tuple[str, Run]]:
        link = steps.EMPTY.chain[0]
        for run in runs:
            read = (
                [self._reader.message(format, raw) for raw in run.messages]
                if run.edits
                else history.messages[run.start : run.end]
            )
            for message in read:
                link = digest(link, message.digest)
            if run.edits:
                # A repair's marker does not say which original it stands for, so its text is no key.
                known_by_text = len(read) == 1 and _refs(read) and not any(isinstance(e, Mend) for e in run.edits)
                yield _text_key(read[0]) if known_by_text else f"v{link}", run

    def _messages(self, scope: str, format: Format, origin: Json, known: History) -> list[Message] | None:
        folded: Sequence[Message] = []
        if origin["steps"]:
            ref, length = origin["steps"]
            if length < len(known.chain) and known.ref(length) == ref:
                folded = known.messages[:length]
            else:
                records = [record for _, record in self._folds(Owner(scope), ref)]
                folded = [
                    self._reader.message(format, raw) for record in reversed(records) for raw in record["messages"]
                ]
            if len(folded) != length:
                return None
        return [*folded, *(self._reader.message(format, raw) for raw in origin["messages"])]

    def _folds(self, owner: Owner, ref: str | None) -> Iterator[tuple[str, Json]]:
        while ref and (record := self._store.find(owner, [f"s{ref}"]).get(f"s{ref}")):
            yield ref, record
            ref = record["earlier"]


def _steps_record(history: History, start: int, end: int) -> Json:
    return {"earlier": history.ref(start) if start else None, "messages": [m.raw for m in history.messages[start:end]]}


def _origin_record(format: Format, history: History, run: Run) -> Json:
    folded = next((edit.through for edit in run.edits if isinstance(edit, Fold)), 0)
    return {
        "format": format.name,
        "size": len(run.messages),
        "steps": [history.ref(folded), folded] if folded else None,
        "messages": [message.raw for message in history.messages[max(folded, run.start) : run.end]],
        "edits": [encode(shift(edit, -run.start)) for edit in run.edits],
    }


def _text_key(message: Message) -> str:
    # Frameworks reshape messages, and split or join their blocks, but keep the text.
    return "v" + digest("\n\n".join(part.id + part.text for part in message.parts))


def _refs(messages: Iterable[Message]) -> list[str]:
    """The refs of what these messages lack. An orphan still shows its text."""
    return [
        marker.ref
        for message in messages
        for marker in markers.in_message(message)
        if marker.ref and marker.what != "orphan"
    ]
