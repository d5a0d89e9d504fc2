"""The one reply that the client gets, made of the replies of several rounds."""

from collections.abc import Collection, Iterable, Sequence

from ..._core.data import Json, dumps, parse
from ..._formats.base import nested
from ..replies import error_in, split_as_sent
from ..streams import gathered
from .dialect import Dialect

_BROKEN = {"message": "ctxfold: the upstream's reply did not end as it should"}


class Splice:
    """A stream is passed on as it comes, but for the calls of the `hidden` tools. A whole reply waits for `closing`.

    Structured output must be one JSON text. So there a round is withheld until its text opens as JSON or it calls a
    tool of the client's, and a round that is followed by another is not shown at all.
    """

    def __init__(self, dialect: Dialect, request: Json, hidden: Collection[str], is_spliced: bool) -> None:
        self._dialect = dialect
        self._request = {key: request.get(key) for key in ("tools", "tool_choice")}  # What a reply may repeat.
        self._stream = dialect.stream(self._request, hidden)
        self._stream.is_spliced = is_spliced
        self._wants_json = dialect.wants_json(request)
        self.is_stream: bool | None = None
        """None until the first bytes have come. Some servers stream unasked, and some name no type of content."""
        self.items: list[Json] = []
        """What the client has of the rounds that have ended."""
        self._earlier_output = 0
        self._start_round()

    def _start_round(self) -> None:
        self._pending = bytearray()
        self._events: list[Json] = []
        self._withheld: list[tuple[bytes, Json]] | None = [] if self._wants_json else None
        self._first_text = ""
        self._end_mark = b""

    # While a round's reply comes.

    def read(self, chunk: bytes) -> bytes:
        """Take the next chunk, and return what the client can have now."""
        self._pending += chunk
        if self.is_stream is None and self._pending.strip():
            self.is_stream = not self._pending.lstrip().startswith(b"{")
        if not self.is_stream or b"\n" not in chunk:
            return b""
        events, self._pending[:] = split_as_sent(bytes(self._pending))
        return b"".join(self._taken(data, event) for data, event in events)

    def _taken(self, data: bytes, event: object) -> bytes:
        if not isinstance(event, dict):
            if b"[DONE]" in data and (self._stream.is_spliced or self._withheld is not None):
                self._end_mark = data
                return b""
            return data
        self._events.append(event)
        if self._withheld is None:
            return self._passed(data, event)
        self._withheld.append((data, event))
        self._first_text = self._first_text or self._dialect.text_in(event).strip()
        called = self._dialect.called_in(event)
        calls_the_client = called is not None and not any(name.startswith(called) for name in self._stream.hidden)
        return self._released() if calls_the_client or self._first_text.startswith(("{", "[")) else b""

    def _passed(self, data: bytes, event: Json) -> bytes:
        shown = self._stream.passed(event)
        return data if shown is event else self._stream.written(shown) if shown else b""

    def _released(self) -> bytes:
        withheld, self._withheld = self._withheld or (), None
        return b"".join(self._passed(data, event) for data, event in withheld)

    # When it has come.

    def reply(self) -> Json | None:
        """The round's reply. None means that it has failed, or is a stream that the client has had as it came."""
        if not self.is_stream:
            whole = parse(bytes(self._pending))
            return whole if isinstance(whole, dict) and not error_in(whole) else None
        if not self.holds_events or any(map(error_in, self._events)):
            return None
        return gathered(self._dialect.format.name, self._events)

    @property
    def holds_events(self) -> bool:
        """Whether a stream needs `closing` even if its round has called nothing hidden."""
        return self._stream.is_spliced or bool(self._withheld)

    @property
    def has_given_json(self) -> bool:
        """Whether the client has a round of structured output, so that no other may follow."""
        return self._wants_json and self._withheld is None

    def next_round(self, reply: Json, items: Sequence[Json]) -> None:
        """End a round that is not the last. `items` are those of its reply that are not hidden."""
        if not self._wants_json:
            self.items += items if self.is_stream else self._dialect.able_to_stand(items)
        self._earlier_output += nested(reply, "usage").get(self._dialect.output_keys[0]) or 0
        self._stream.next_round()
        self._start_round()

    def closing(self, reply: Json, items: Sequence[Json]) -> bytes:
        """The rest of the client's reply, given the last round's."""
        self.items += items
        whole = self._dialect.as_answer_to(self._dialect.whole(reply, self.items), self._request)
        # The input is the last round's alone, since agents take it for the size of their history.
        if usage := nested(whole, "usage"):
            sums = {key: usage[key] + self._earlier_output for key in self._dialect.output_keys if usage.get(key)}
            whole["usage"] = usage | sums
        if not self.is_stream:
            return dumps(whole).encode()
        released, stream = self._released(), self._stream
        unseen = (
            item for item in items if (call := self._dialect.call_in(item)) and call.id not in stream.calls_passed
        )
        calls = self._written(event for item in unseen for event in stream.call(item))
        return released + calls + self._written(stream.closing(whole)) + self._end_mark

    def unchanged(self, reply: Json | None) -> bytes:
        """The rest of a reply that has nothing to hide, or that has failed."""
        if not self.is_stream:
            shown = reply and self._dialect.as_answer_to(reply, self._request)
            return bytes(self._pending) if shown is reply else dumps(shown).encode()
        released = self._released()
        if not self._stream.is_spliced or any(map(error_in, self._events)):
            return released + self._end_mark
        return released + self.failure(parse(bytes(self._pending)))

    def flushed(self) -> bytes:
        """What the client can have of a last event that lacks its blank line."""
        return self.read(b"\n\n") if self.is_stream and self._pending.lstrip().startswith((b"data", b"event")) else b""

    def failure(self, refusal: object) -> bytes:
        """The events that end a stream with the error in a refusal's body."""
        error = error_in(refusal) or _BROKEN
        return self._written(self._stream.failure(error if isinstance(error, dict) else {"message": str(error)}))

    @property
    def id(self) -> str | None:
        """The id under which a stream has been given to the client."""
        return self._stream.id

    @property
    def ping(self) -> bytes:
        """An event that says nothing, while others are held back. Otherwise the upstream's own silence is passed on."""
        return self._stream.ping if self.is_stream and self.holds_events else b""

    def _written(self, events: Iterable[Json]) -> bytes:
        return b"".join(map(self._stream.written, events))
