"""One request of a client's, which the model may need several rounds to answer.

Nothing here waits for the network. The sync client, the async client and the proxy each drive it in this way:

    while True:
        exchange = start(rounds.api_request)  # Each round is compacted, retried and counted as any request is.
        rounds.note(exchange.owner)
        for chunk in send(exchange):
            for shown in rounds.read(chunk):
                write(shown)
        if not rounds.go_on():
            break
    write(rounds.closing)
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ..._core.data import Json, value_at
from ..._core.errors import InvalidInput, StoreError
from ..._core.owner import Owner
from ..._formats.base import nested
from ..._formats.cache_markers import with_added
from ..._formats.request import as_message, open_request
from ..._providers.overflow import ErrorClass
from ..._service import Reach, Service
from ..apis import ApiRequest
from ..fallback import forgiven
from .chat import Chat
from .dialect import Dialect, FunctionCall
from .messages import Messages
from .past import Past, continuation, continued
from .responses import Responses
from .splice import Splice
from .toolbox import Toolbox

MOST_ROUNDS = 10
"""The last but one has its calls refused, and in the last the model cannot call ctxfold's tools."""

_DIALECTS: dict[str, Dialect] = {dialect.format.name: dialect for dialect in (Chat(), Responses(), Messages())}
_ENOUGH = "Error: no more look-ups are allowed before your next reply. Go on with what you have."
_MUST_CALL = ("required", "any")


def with_tools(service: Service, owner: Owner, api_request: ApiRequest) -> tuple[ApiRequest, "Rounds | None"]:
    """The request as the model is to have it, and its rounds if the reply may call ctxfold's tools."""
    dialect, body, api = _DIALECTS.get(api_request.route.api.format), api_request.body, api_request.route.api
    if dialect is None or not api.has_plain_events:
        return api_request, None
    messages = dialect.format.listed(body.get(dialect.format.list_key))
    if not isinstance(messages or [], list | tuple) or not isinstance(body.get("tools") or [], list | tuple):
        raise InvalidInput("not a conversation: expected a list of messages, and one of tools")
    if not messages or dialect.format.off_limits(body, messages):
        return api_request.around(continued(service, owner, dialect, body)), None
    if not dialect.has_one_reply(body):
        return api_request, None
    rounds = Rounds(service, owner, dialect, api_request, Past(service, owner, dialect, body))
    return rounds.api_request, rounds if api_request.is_for_a_reply else None


def after_refusal(api_request: ApiRequest | None, refusal: ErrorClass) -> Json | None:
    """Another body for a request that went as it came, if it was refused for thinking that needs its hidden rounds."""
    dialect = _DIALECTS.get(api_request.route.api.format) if api_request else None
    if not (api_request and dialect and refusal.kind == "thinking"):
        return None
    key = dialect.format.list_key
    given = [as_message(message) for message in dialect.format.listed(api_request.body.get(key) or [])]
    kept = dialect.without_bound_thinking(given)
    return api_request.holding({**api_request.body, key: kept}) if kept != given else None


class _Said(NamedTuple):
    """The items of a round's reply, and whom they are for."""

    items: list[Json]
    shown: list[Json]
    """Those that the client gets as they are."""
    relayed: list[Json]
    """The calls of `call_tool`, as ordinary calls of the client's tools."""
    ours: list[FunctionCall]
    """The calls that ctxfold answers."""
    ids: list[str]
    """Of all calls."""

    @property
    def calls_the_client(self) -> bool:
        return len(self.ids) > len(self.ours)


class Rounds:
    """`go_on` uses the store, and `api_request` may parse the request, so an event loop leaves them to a thread."""

    def __init__(self, service: Service, owner: Owner, dialect: Dialect, given: ApiRequest, past: Past) -> None:
        self._service, self._owner, self._dialect, self._given, self._past = service, owner, dialect, given, past
        self._toolbox = Toolbox(service, dialect, given, past.hidden)
        self._splice = Splice(dialect, given.body, self._toolbox.names, past.ends_in_hidden_rounds)
        self._made: list[Json] = []  # The messages of the rounds that have ended.
        self._keep: Callable[[dict[str, Json]], None] | None = None
        self._sent = 0  # How many of those messages the latest view has.
        self._parse_again: Callable[[], ApiRequest] | None = None  # Set while the request is released.
        self.number = 1
        self._api_request = self._next_request()
        self.closing = b""
        """The rest of the client's reply, once `go_on` has said no."""

    @property
    def api_request(self) -> ApiRequest:
        """The request of the present round."""
        self._reopen()
        return self._api_request

    def release(self, parse_again: Callable[[], ApiRequest]) -> None:
        """Let go of the client's messages, which take several times their bytes, until they are needed."""
        if not self._parse_again:
            self._parse_again = parse_again
            self._past.release()
            del self._given, self._api_request

    def _reopen(self) -> None:
        if self._parse_again:
            self._given, self._parse_again = self._parse_again(), None
            self._past.open(self._given.body)
            self._api_request = self._next_request()

    def going_on_from(self, view: Json) -> Json:
        """The present round's whole body if no view of it can be made: the latest view, and the rounds since."""
        api_request, key = self.api_request, self._dialect.format.list_key
        body = value_at(view, api_request.keys)
        body = {**body, key: with_added(self._dialect.format.listed(body[key]), self._made[self._sent :])}
        if self.number == MOST_ROUNDS:
            changed = "tools" if self._toolbox.is_withdrawn else "tool_choice"
            body[changed] = api_request.body[changed]
        return api_request.holding(body)

    def note(self, owner: Owner) -> None:
        """Say that a round's exchange has made a view, and whose conversation it has found the request to be."""
        self._sent = len(self._made)
        if self._keep is None:
            self._owner, self._keep = owner, self._service.keeper_of_rounds(owner)

    def read(self, chunk: bytes) -> Iterator[bytes]:
        """Take the next chunk of a round's reply, without any compression. Gives what the client can have now."""
        # The first event does not wait until those that came with it have been parsed.
        first = chunk.find(b"\n\n") + 2 if self._splice.is_stream is None else 0
        return filter(None, map(self._splice.read, filter(None, (chunk[:first], chunk[first:]))))

    @property
    def ping(self) -> bytes:
        """What tells a client that its stream is alive, if it needs telling."""
        return self._splice.ping

    def failure(self, refusal: object) -> bytes:
        """What ends a stream when a later round is refused with this body."""
        return self._splice.failure(refusal)

    def go_on(self) -> bool:
        """End a round whose reply has been read. True means that `api_request` must be sent, as another round."""
        dialect, splice = self._dialect, self._splice
        rest = splice.flushed()
        try:
            reply = splice.reply()
            said = self._sorted(dialect.items(reply) if reply else [])
        except (LookupError, TypeError, AttributeError):
            # No model's reply has this shape, so the client must judge it.
            reply, said = None, self._sorted([])
        if not reply or not (said.ours or said.relayed or self.number > 1 or splice.holds_events):
            self.closing = rest + splice.unchanged(reply)
            return False

        self._reopen()
        is_last = self.number == MOST_ROUNDS or splice.has_given_json
        if dialect.is_cut_off(reply) or (is_last and not said.calls_the_client):
            said = self._sorted(said.shown)  # The hidden calls get no answer, so they are left out for good.
        self._made += dialect.messages(said.items)
        results = self._results(said.ours)
        if results and not said.calls_the_client:
            self._made += dialect.with_results(said.ids, results, [])
            splice.next_round(reply, said.shown)
            self.number += 1
            self._api_request = self._next_request()
            return True

        self.closing = rest + splice.closing(reply, [*said.shown, *said.relayed])
        forgiven(self._store, reply, said.ids, results)
        return False

    def _sorted(self, items: list[Json]) -> _Said:
        said = _Said(items, [], [], [], [])
        for item in items:
            call = self._dialect.call_in(item)
            if call:
                said.ids.append(call.id)
            if not call or call.name not in self._toolbox.names:
                said.shown.append(item)
            elif meant := self._toolbox.meant_by(call):
                said.relayed.append(self._dialect.with_call(item, meant))
            else:
                said.ours.append(call)
        return said

    def _results(self, calls: Sequence[FunctionCall]) -> list[Json]:
        @cache
        def reach() -> Reach:
            return self._service.reach(open_request(self.api_request.body, self._dialect.format.name), self._owner)

        if self.number >= MOST_ROUNDS - 1:
            return [self._dialect.result(call, _ENOUGH) for call in calls]
        return [result for call in calls for result in self._toolbox.answer(call, reach)]

    def _next_request(self) -> ApiRequest:
        body = {**self._given.body, self._dialect.format.list_key: with_added(self._past.messages, self._made)}
        if self._given.route.compacts:
            return self._given.around(body)
        if self.number == MOST_ROUNDS:
            # To take tools away costs the cache, so it is done only where the client must get a call.
            self._toolbox.is_withdrawn = (
                nested(body, "tool_choice").get("type") or body.get("tool_choice")
            ) in _MUST_CALL
            if not self._toolbox.is_withdrawn:
                body["tool_choice"] = self._dialect.no_calls
        return self._given.around({**body, "tools": self._toolbox.all_tools})._replace(declare=self._toolbox.declare)

    def _store(self, last: Json, ids: list[str], results: list[Json]) -> None:
        """The reply has been paid for by now, so a store that fails is no reason to withhold it."""
        seen = self._dialect.messages(self._splice.items)
        if seen == self._made and not self._past.ends_in_hidden_rounds:
            return
        records = self._past.records(seen, self._made, ids, results)
        if self._dialect.continues_by and self._given.body.get("store") is not False and last.get("id"):
            records |= continuation(self._splice.id or last["id"], last["id"], ids, results)
        try:
            assert self._keep
            self._keep(records)
        except StoreError as error:
            logging.getLogger("ctxfold").warning(
                "hidden rounds were not stored, so the model will lack them: %s", error
            )
