"""Getting a history back from a view, for callers who keep the view and for `restore`.

Whenever edits are stored, each run of edited messages gets an origin record that says what it stands for.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

from ..._core import markers
from ..._core.cache import Cache
from ..._core.data import Json, digest
from ..._core.edits import Edits, Fold, Mend, Replace, combine, decode, encode, shift
from ..._core.history import History, Message
from ..._core.owner import Owner
from ..._formats import named, steps
from ..._formats.base import Format
from ..._formats.reader import Ending, Given
from ..._formats.request import Request
from ..._formats.writer import ViewRun
from ..._stores.base import Storage
from ..live import Branch, LiveConversations
from ..meter import Meter
from . import damage, upgrade
from .archive import Origins
from .records import Record, folds, ref_of

_CAUSES = "it was collected, it is in another store or scope, or its message was changed"
_PASTED = ("checkpoint", "snipped", "orphan")


class Unfolded(NamedTuple):
    """A request, its history with the originals back in place, and the edits that took them out."""

    request: Request
    given: Given
    edits: Edits
    runs: list[ViewRun]
    """The edited messages, as they were sent."""
    unresolved: list[str]
    """Refs of markers that had to stay."""
    origins: dict[int, Json]
    """The origin records that were used, by the place in the view of the first message that each stands for."""
    branch: Branch
    """What the live conversation is to remember of the request."""
    replaces: Ending | None
    """The remembered branch that this one makes needless."""


class Unfolder:
    """Writes origin records, and reads requests by them."""

    def __init__(self, store: Storage, meter: Meter, live: LiveConversations, redaction: str | None) -> None:
        self._store, self._meter, self._reader = store, meter, meter.reader
        self._live, self._redaction = live, redaction
        self._stubs: Cache[tuple[list[str], str]] = Cache(2000)  # Only hashes.

    def origins(self, format: Format, history: History, runs: Sequence[ViewRun]) -> Origins:
        """The key of each origin record that a view needs, with a function that makes the record."""
        edited: list[tuple[str, ViewRun, bool]] = []
        link, unlinked = steps.EMPTY.chain[0], []
        for run in runs:
            if not run.edits:
                unlinked += [message.digest for message in history.messages[run.start : run.end]]
                continue
            digests, key_by_text = self._written(format, history, run)
            unlinked += digests
            if not key_by_text:
                link, unlinked = reduce(digest, unlinked, link), []
            edited.append((key_by_text or Record.ORIGIN.key(link), run, not key_by_text))

        records: Origins = {}
        following = None
        # The last record is stored first. A log that loses its end then leaves a marker unresolved, which shows.
        for key, run, is_by_prefix in reversed(edited):
            records.setdefault(key, partial(_origin_record, format, history, run, following, self._redaction))
            if is_by_prefix:
                following = key
        return records

    def _written(self, format: Format, history: History, run: ViewRun) -> tuple[list[str], str]:
        """The digests of an edited run's messages, and any key that its text is. A view has the same stubs for long."""
        name = format.name, history.chain[run.end], run.start, hash(tuple(run.edits))
        is_stub = all(isinstance(edit, Replace) for edit in run.edits)
        if is_stub and (known := self._stubs.get(name)):
            return known
        messages = [self._reader.message(format, raw) for raw in run.messages]
        # A repair's marker does not say which original it stands for, so its text is no key.
        is_key = len(messages) == 1 and _refs(messages) and not any(isinstance(edit, Mend) for edit in run.edits)
        written = [message.digest for message in messages], _key_by_text(messages[0]) if is_key else ""
        if is_stub:
            self._stubs.put(name, written)
        return written

    def unfold(self, request: Request, scope: str, trusts_memory: bool = True) -> Unfolded:
        """Read a request, and undo whatever ctxfold did to its messages."""
        sent = self._reader.read_among(self._live, request, scope)
        view, like = sent.history, self._live.branch_at(sent.like)
        branch = Branch(sent.ending, view, view, like.workings if like else self._meter.workings())
        if like:
            branch.edits, branch.layout, branch.days = like.edits, like.layout, like.days
            agreed = min(like.unedited, len(view.messages))
            branch.unedited = agreed if trusts_memory and like.sent.chain[agreed] == view.chain[agreed] else 0
        origins = self._find_origins(branch, scope)
        replaces = sent.like if sent.extends else None
        if not origins:
            return Unfolded(request, sent, (), [], _unresolved(view, view.marked), {}, branch, replaces)
        # A view can be plain text, which several formats share, while its originals are not.
        other_formats = {origin["format"] for origin in origins.values()} - {request.format.name}
        if request.guessed and other_formats:
            return self.unfold(replace(request, format=named(min(other_formats)), guessed=False), scope, trusts_memory)
        as_sent = Unfolded(request, sent, (), [], [], origins, branch, replaces)
        return self._put_back(as_sent, scope, like.history if like else steps.EMPTY)

    def restore(self, request: Request, scope: str) -> Any:
        """The history that a view stands for, in the shape of the request. Raises unless the history is whole."""
        # A record may have been stored again since it was missed.
        request, given, _, runs, unresolved, origins, branch, _ = self.unfold(request, scope, trusts_memory=False)
        view = branch.sent
        if unresolved:
            keys = {*_keys_by_prefix(view), *(_key_by_text(view.messages[at]) for at in view.marked)}
            keys.update(map(Record.STEPS.key, unresolved))
            message = f"cannot restore ref {unresolved[0]}: {_CAUSES}"
            raise damage.missing(self._store, Owner(scope), keys, message)
        self._require_unmarked(Owner(scope), view, origins)
        upgrade.require_sound(request.format, given.history, origins, runs)
        return request.rebuilt([given.original(at) for at in range(len(given.originals))])[1]

    def _require_unmarked(self, owner: Owner, view: History, origins: dict[int, Json]) -> None:
        """Raise if the record is lost of an edit that leaves no ref, such as a repair or omitted reasoning."""
        keys = _keys_by_prefix(view)
        resolved = {at + inside for at, origin in origins.items() for inside in range(origin["size"])}
        expected = self._store.held(owner, keys) | {found.key for found in self._store.damage(owner)}
        expected.update(origin["next"] for origin in origins.values() if "next" in origin)
        for at, key in enumerate(keys):
            if at not in resolved and (key in expected or _is_repaired(view.messages[at])):
                raise damage.missing(self._store, owner, keys, f"cannot restore message {at + 1}: {_CAUSES}")

    def _find_origins(self, branch: Branch, scope: str) -> dict[int, Json]:
        """The origin records of a request's messages, by the first message that each stands for."""
        view, length = branch.sent, len(branch.sent.messages)
        by_text = {at: _key_by_text(view.messages[at]) for at in view.marked}
        by_prefix = _keys_by_prefix(view, branch.unedited)
        records = self._store.find(Owner(scope), [*by_text.values(), *by_prefix])
        if not records:
            if not by_text:
                branch.unedited = length
            return {}

        origins, end = {}, length
        while end > 0:  # Backwards, since a run is known by its last message.
            origin = records.get(Record.ORIGIN.key(view.chain[end])) or records.get(by_text.get(end - 1, ""))
            if origin and 0 < origin["size"] <= end:
                end -= origin["size"]
                origins[end] = origin
            else:
                end -= 1
        return origins

    def _put_back(self, as_sent: Unfolded, scope: str, known: History) -> Unfolded:
        """Put the originals in place of edited messages. `known` is the history behind an earlier, similar request."""
        request, sent, origins, view = as_sent.request, as_sent.given, as_sent.origins, as_sent.given.history
        messages: list[Message] = []
        originals: list[Json | None] = []
        runs: list[ViewRun] = []
        used: dict[int, Json] = {}
        unresolved: list[str] = []
        at = 0
        while at < len(view.messages):
            origin, restored = origins.get(at), None
            # A checkpoint's edit counts from the start of the history, so one that was moved has to stay.
            if origin and origin["steps"] and at > 0:
                unresolved += _refs([view.messages[at]])
            elif origin:
                restore = partial(self._originals, scope, request, origin, known)
                restored = upgrade.confirmed(origin, restore, view.messages[at : at + origin["size"]])
            if origin is None or restored is None:
                unresolved += _unresolved(view, [at])
                messages.append(view.messages[at])
                originals.append(sent.originals[at])
                at += 1
                continue
            start = len(messages)
            edits = [shift(decode(edit), start) for edit in origin["edits"]]
            theirs = [sent.original(place) for place in range(at, at + origin["size"])]
            runs.append(ViewRun(start, start + len(restored), theirs, edits))
            messages += restored
            originals += [None] * len(restored)
            used[at] = origin
            at += origin["size"]
        as_sent.branch.history = steps.build(messages, request.format.grammar, known)
        given = Given(as_sent.branch.history, originals)
        all_edits = combine((), (edit for run in runs for edit in run.edits))
        if self._redaction and any(origin.get("redaction") != self._redaction for origin in used.values()):
            all_edits = ()  # The edits' texts may show what this compactor is to hide.
        return as_sent._replace(given=given, edits=all_edits, runs=runs, unresolved=unresolved, origins=used)

    def _originals(self, scope: str, request: Request, origin: Json, known: History) -> list[Message] | None:
        """The messages that an origin record stands for, or None if some are gone or damaged."""
        read = partial(self._reader.message, request.format, provider=self._reader.provider(request))
        folded: Sequence[Message] = []
        if origin["steps"]:
            ref, length = origin["steps"]
            if length < len(known.chain) and known.ref(length) == ref:
                folded = known.messages[:length]
            else:
                records = [record for _, record in folds(self._store, Owner(scope), ref)]
                raws = (raw for record in reversed(records) for raw in record["messages"])
                folded = list(map(read, raws))
                if ref_of(message.digest for message in folded) != ref:
                    return None
        return [*folded, *map(read, origin["messages"])]


def _origin_record(
    format: Format, history: History, run: ViewRun, following: str | None, redaction: str | None
) -> Json:
    """Folded messages are in records of their own, so an origin record only names them."""
    folded = next((edit.through for edit in run.edits if isinstance(edit, Fold)), 0)
    record = {
        "format": format.name,
        "size": len(run.messages),
        "steps": [history.ref(folded), folded] if folded else None,
        "messages": [message.raw for message in history.messages[max(folded, run.start) : run.end]],
        "edits": [encode(shift(edit, -run.start)) for edit in run.edits],
    }
    if following:
        record["next"] = following
    if redaction:
        record["redaction"] = redaction
    return record


def _unresolved(view: History, places: Iterable[int]) -> list[str]:
    """The refs in messages that have no origin record, apart from checkpoints that the user has pasted."""
    refs = []
    for at in places:
        message = view.messages[at]
        # A real checkpoint opens a view. A pasted one comes after the user has spoken, and among their own words.
        if message.marked and message.typed and view.typed[0] < at:
            refs += [marker.ref for marker in markers.in_message(message) if marker.ref and marker.what not in _PASTED]
        elif message.marked:
            refs += _refs([message])
    return refs


def _is_repaired(message: Message) -> bool:
    """Whether a message has a result that ctxfold made up. The marker names the call, so it is no quotation."""
    return message.marked and any(part.text == markers.no_result(part.id) for part in message.parts)


def _keys_by_prefix(view: History, start: int = 0) -> list[str]:
    """For each message from the `start` on, the key of a run that ends with that message."""
    letter = Record.ORIGIN.key()
    return [letter + link for link in view.chain[start + 1 :]]


def _key_by_text(message: Message) -> str:
    # Frameworks reshape messages, and split or join their blocks, but keep the text.
    return Record.ORIGIN.key(digest("\n\n".join(part.id + part.text for part in message.parts)))


def _refs(messages: Iterable[Message]) -> list[str]:
    """The refs of what these messages lack. An orphan still shows its text."""
    found = (marker for message in messages for marker in markers.in_message(message))
    return [marker.ref for marker in found if marker.ref and marker.what != "orphan"]
