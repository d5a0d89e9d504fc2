"""Storing hidden rounds, and putting them back into the requests that follow.

A record is found by the client's history up to the end of the reply that it saw. Clients send a reply back with fields
added or dropped, so a reply counts only by its text and its calls. A rewound or edited history finds the rounds of the
part that it shares.

Harnesses write the time into the system prompt, so that has no part in a record's name, with one exception. Two people
in a shared scope may say the same and be told the same, while one's rounds quote their own prompt. So there the prompt
counts, until a call's random id has set the history apart.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from ..._core.data import Json, digest, fingerprint, parse
from ..._core.history import COMPACTION, Part
from ..._core.owner import Owner, is_personal
from ..._formats.base import Format
from ..._formats.request import as_message
from ..._service import Service
from .dialect import Dialect

_RANDOM_ID = 16  # Characters. A shorter id may be a mere count, as in call_0.


class _ReplySpan(NamedTuple):
    """Neighbouring messages of the model's in the client's history, and the name that a record of them would have."""

    start: int
    end: int
    name: str


class Past:
    """The history of one request: as the client has it, and in `messages` as the model had it."""

    def __init__(self, service: Service, owner: Owner, dialect: Dialect, body: Json) -> None:
        given = dialect.format.listed(body[dialect.format.list_key])
        self._dialect = dialect
        is_shared = not (owner.conversation or is_personal(owner.scope))
        self._prompt = {"content": body.get("system") or body.get("instructions")} if is_shared else None
        self._spans: list[_ReplySpan] = []
        self._records: dict[str, Json] = {}
        # The record of a reply that ends the history, which the model goes on with.
        self._unfinished: Json | None = None
        # Most conversations have no hidden round, and one look-up shows that without reading their messages.
        self._opening = _opening(dialect.format, given)
        if service.hidden_rounds(owner, [self._opening]):
            self._spans = list(self._replies(given))
            self._records = service.hidden_rounds(owner, [reply.name for reply in self._spans])
        self.open(body)

    def open(self, body: Json) -> None:
        """Take the request's history. After `release`, the same request may be given again."""
        self._given = self._dialect.format.listed(body[self._dialect.format.list_key])
        self.messages: Sequence[Any] = self._given
        self.hidden: list[Json] = []
        """The messages and the results that have been put back."""
        if self._records:
            self._put_back(self._spans, self._records)

    def release(self) -> None:
        """Let go of the client's messages."""
        del self._given, self.messages

    @property
    def ends_in_hidden_rounds(self) -> bool:
        """Whether the next reply must be stored even if it hides nothing, since it becomes part of one that does."""
        return self._unfinished is not None

    def _put_back(self, replies: list[_ReplySpan], records: dict[str, Json]) -> None:
        messages, done = list(self._given), len(self._given)
        for number, reply in reversed(list(enumerate(replies))):  # Backwards, so that the places hold.
            record = records.get(reply.name)
            if record is None or reply.end > done:
                continue
            done, following = replies[number + 1 - record["spans"]].start, messages[reply.end :]
            if reply.end == len(self._given):
                self._unfinished = record
            if record["results"]:
                theirs = self._ending_with_next_reply(following)
                following[:theirs] = self._dialect.with_results(
                    record["calls"], record["results"], [as_message(message) for message in following[:theirs]]
                )
            messages[done:] = [*record["messages"], *following]
            self.hidden += [*record["messages"], *record["results"]]
        self.messages = messages

    def _ending_with_next_reply(self, messages: Sequence[Any]) -> int:
        read = self._dialect.format.read
        return next((at for at, one in enumerate(messages) if read(as_message(one)).role == "assistant"), len(messages))

    def records(self, seen: list[Json], made: list[Json], calls: list[str], results: list[Json]) -> dict[str, Json]:
        """What to store of a reply, by name. The client has `seen` some messages, where the model has `made` others.

        `results` are ctxfold's for the last round, which wait for the client's own. `calls` gives their order.
        """
        length = len(self._given)
        spanned = [reply for reply in self._replies([*self._given, *seen]) if reply.end > length]
        if not spanned:
            return {}
        # A reply may go on from the history's last message, as after a prefill or a pause.
        begun = self._unfinished["messages"] if self._unfinished else self._given[spanned[0].start :]
        spans = len(spanned) + (self._unfinished["spans"] - 1 if self._unfinished else 0)
        record = {"spans": spans, "messages": [*map(as_message, begun), *made], "calls": calls, "results": results}
        return {self._opening: {}, spanned[-1].name: record}

    def _replies(self, messages: Sequence[Any]) -> Iterator[_ReplySpan]:
        format = self._dialect.format
        read = ((at, raw, format.read(raw)) for at, raw in enumerate(map(as_message, messages)))
        link, prompt = format.name, self._prompt and fingerprint(as_message(self._prompt))[0]
        for is_reply, run in groupby(read, lambda one: _is_the_models(one[2].role, one[2].parts)):
            places, raws, readings = zip(*run, strict=True)
            if is_reply:
                parts = [part for reading in readings for part in reading.parts]
                link = digest(link, *_gist(parts))
                if any(part.kind == "call" and len(part.id) >= _RANDOM_ID for part in parts):
                    prompt = None
                yield _ReplySpan(places[0], places[-1] + 1, digest(link, prompt) if prompt else link)
                continue
            hashes = [
                (reading.role == "system", fingerprint(raw)[0]) for raw, reading in zip(raws, readings, strict=True)
            ]
            link = digest(link, *(hash for is_system, hash in hashes if not is_system))
            prompt = prompt and digest(prompt, *(hash for is_system, hash in hashes if is_system))


def _opening(format: Format, messages: Sequence[Any]) -> str:
    first = next((one for one in map(as_message, messages) if format.read(one).role != "system"), {})
    return digest("opening", fingerprint(first)[0])


def _is_the_models(role: str, parts: Sequence[Part]) -> bool:
    return role == "assistant" or any(part.name == COMPACTION for part in parts)


def _gist(parts: Sequence[Part]) -> list[str]:
    text = "".join("".join(part.text.split()) for part in parts if part.kind == "text")
    calls = (
        {"id": part.id, "name": part.name, "input": parse(part.text) or {}} for part in parts if part.kind == "call"
    )
    return [text, *sorted(fingerprint(call)[0] for call in calls)]


# A client may name an earlier reply in place of bringing the history. A stream has the first round's id.


def continuation(seen: str, last: str, calls: list[str], results: list[Json]) -> dict[str, Json]:
    """What to store so that the server can go on from a reply's last round, by name."""
    return {digest("reply", seen): {"reply": last, "calls": calls, "results": results}}


def continued(service: Service, owner: Owner, dialect: Dialect, body: Json) -> Json:
    """A request that goes on from the last round of the reply that it names, with the results that this is owed."""
    key, format = dialect.continues_by, dialect.format
    if key and isinstance(body.get(key), str):
        for record in service.hidden_rounds(owner, [digest("reply", body[key])]).values():
            given = format.listed(body.get(format.list_key) or [])
            messages = dialect.with_results(record.get("calls", ()), record["results"], [*map(as_message, given)])
            return {**body, key: record["reply"], format.list_key: messages}
    return body
