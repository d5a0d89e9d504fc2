"""Which conversation a local agent's request belongs to, and which conversations belong together.

A *run* is one launch of an agent. A *session* is what the agent itself calls one, and can go on through several runs.
It has a conversation for each history that the agent sends in it: its own, the shorter one after it has compacted, a
sub-agent's, a request for a title. Each conversation has its own edits, count and figures, so none can spoil another.
"""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._core.cache import Cache
from ..._core.data import Json, digest, readable, short_digest
from ..._core.history import History, Step
from ..._core.owner import Owner
from ..._formats.reader import Given
from ..._formats.request import Request
from ..._stores.base import Storage
from ..archive.records import Record
from . import journal

PERIOD = 3600  # Seconds.
_VERSION = 1
_REMEMBERED = 10_000
_LOOKED_BACK = 200  # Messages by which a session without an id is known again.
_TELLING = 50  # Tokens of a reply that no other session is likely to have had.

_SESSIONS, _CONVERSATIONS = 1000, 100_000
RECENT = 8
"""How many of a session's latest conversations an agent may have compacted."""


class RequestOrigin(NamedTuple):
    """What is known of where a request comes from. Any field can be empty."""

    agent: str = ""
    folder: str = ""
    run: str = ""
    session: str = ""
    """The agent's own id for the session."""
    helper: str = ""
    """If the agent says that the request is no step of its own: which sub-agent's it is, or what it is for."""
    always_has_tools: bool = False
    """Whether the agent is known to offer tools in every step."""


class PlacedRequest(NamedTuple):
    """A request, and where it belongs."""

    owner: Owner
    session: str
    """A hash of the session's id, which is the same in every run."""
    opening: str
    """What tells the request's conversation from the others in the session."""
    origin: RequestOrigin
    request: Request
    given: Given

    @property
    def last_reply(self) -> str:
        """A hash of the last step in which the model spoke. It is empty if the model has not spoken yet."""
        history = self.given.history
        replies = (step for step in reversed(history.steps) if history.messages[step.start].role == "assistant")
        return next((name_of(history, step) for step in replies), "")


class Sessions:
    """Finds a request's session and conversation. The credential plays no part, since a login's token rotates."""

    def __init__(self, store: Storage) -> None:
        self._store = store
        # For agents that send no id: the conversation and session of each opening, and the session that a run resumed.
        self._known: Cache[tuple[str, str]] = Cache(_REMEMBERED)
        self._resumed: Cache[str] = Cache(_REMEMBERED)

    def place(self, scope: str, origin: RequestOrigin, request: Request, given: Given, first_ref: str) -> PlacedRequest:
        """Where a request belongs. `first_ref` is the id that its content alone would give it."""
        # A question about the history, such as whether the agent is in a loop, opens as the history does.
        opening = short_digest(first_ref, str(bool(tools_of(request))))
        if origin.session:
            session = short_digest(origin.session)
            conversation = short_digest(session, opening)
        else:
            key = origin.run, opening
            conversation, session = self._known.get(key) or self._known.setdefault(
                key, self._by_content(scope, origin, opening, given.history)
            )
        return PlacedRequest(Owner(scope, conversation), session, opening, origin, request, given)

    def _by_content(self, scope: str, origin: RequestOrigin, opening: str, history: History) -> tuple[str, str]:
        """The conversation and session of a request that names no session.

        Two runs can open alike, so only what the model has answered shows that one goes on from another.
        """
        conversation = short_digest(origin.run, origin.folder, opening)
        session = self._resumed_session(scope, origin.folder, opening, history)
        if session is None:
            return conversation, self._resumed.get(origin.run) or short_digest(origin.run or conversation)
        if origin.run:
            self._resumed.put(origin.run, session)
        for member in members(self._store, Owner(scope), session):
            if member["opening"] == opening:
                conversation = member["conversation"]
        return conversation, session

    def _resumed_session(self, scope: str, folder: str, opening: str, history: History) -> str | None:
        """The session in this folder from which a history goes on."""
        recent = reversed(history.messages[-_LOOKED_BACK:])
        keys = [journal.block_key(message.digest) for message in recent if message.role in ("assistant", "tool")]
        holders = dict.fromkeys(block["conversation"] for block in self._store.find(Owner(scope), keys).values())
        for owner in (Owner(scope, name) for name in holders):
            noted = [member for member in members(self._store, owner) if member["folder"] == folder]
            if noted and self._goes_on(owner, history, opens_alike=noted[-1]["opening"] == opening):
                return str(noted[-1]["session"])
        return None

    def _goes_on(self, owner: Owner, history: History, opens_alike: bool) -> bool:
        """Whether a history has a conversation's last step, and before that no result that the conversation lacks."""
        last = journal.last_step(journal.records_of(self._store, owner))
        recent = history.steps[-_LOOKED_BACK:]
        step = next((step for step in recent if last and name_of(history, step) == last["last_reply"]), None)
        if step is None:
            return False
        # An agent that compacts keeps its last steps under a new opening. A plain "Done." proves nothing then.
        if not (opens_alike or step.pairs or history.messages[step.start].size.tokens >= _TELLING):
            return False
        results = {journal.block_key(one.digest) for one in history.messages[: step.end] if one.role == "tool"}
        return self._store.held(owner, list(results)) == results


def name_of(history: History, step: Step) -> str:
    """A hash of a step, which is the same wherever in a history it stands."""
    return short_digest(*(message.digest for message in history.messages[step.start : step.end]))


def member_key(place: PlacedRequest) -> str:
    """The key of a conversation's membership. Each run and period has its own, so the latest is quick to find."""
    period = int(time.time() // PERIOD)
    return Record.MEMBER.key(f"{place.session}-{short_digest(place.origin.run)}-{place.owner.conversation}-{period}")


def membership(place: PlacedRequest, key: str, first_request: str, is_side: bool) -> dict[str, Json]:
    """The records by which a conversation is found from its session, and from this run."""
    origin = place.origin
    record = {
        "version": _VERSION,
        "time": time.time(),
        "conversation": place.owner.conversation,
        "session": place.session,
        "opening": place.opening,
        "run": origin.run,
        "agent": origin.agent,
        "folder": origin.folder,
        "helper": origin.helper,
        "is_side": is_side,
        "has_tools": bool(tools_of(place.request)),
        "first_request": first_request,
    }
    records = {key: record}
    if origin.run:
        records[Record.RUN.key(f"{short_digest(origin.run)}-{place.owner.conversation}")] = record
    return records


def members(store: Storage, owner: Owner, session: str = "") -> list[Json]:
    """The records that note the owner's conversations, oldest first. With `session`, only those of that one."""
    return _readable(store.starting(owner, Record.MEMBER.key(session)))


def of_run(store: Storage, scope: str, run: str) -> list[Json]:
    """The membership record of each conversation that had a request in a run."""
    return _readable(store.starting(Owner(scope), Record.RUN.key(short_digest(run))))


def reached(store: Storage, scope: str, run: str) -> list[Owner]:
    """All conversations of the sessions that a run has worked in."""
    sessions = dict.fromkeys(member["session"] for member in of_run(store, scope, run))
    found = (member for session in sessions for member in members(store, Owner(scope), session))
    return list(dict.fromkeys(Owner(scope, member["conversation"]) for member in found))


def with_own_work(members: Sequence[Json]) -> list[Json]:
    """The members in which an agent took steps. A request for a title can open a run, but offers no tools."""
    with_tools = {member[group] for member in members if member["has_tools"] for group in ("session", "run")} - {""}
    own = (member for member in members if not member["is_side"])
    return [member for member in own if member["has_tools"] or not {member["session"], member["run"]} & with_tools]


def has_own_work(store: Storage, owner: Owner) -> bool:
    """Whether the agent itself took steps in a conversation."""
    session = next((member["session"] for member in members(store, owner)), None)
    own = with_own_work(members(store, Owner(owner.scope), session)) if session else []
    return any(member["conversation"] == owner.conversation for member in own)


def tools_of(request: Request) -> list[object]:
    """The definitions of the tools that a request offers, wherever it has them."""
    in_fields = [value for field, value in request.fixed.items() if field.startswith(("tool", "functions"))]
    return in_fields + [message["tools"] for message in request.prompt if message.get("tools")]


def tool_names(value: object) -> Iterator[str]:
    """The names in some tool definitions. Each API nests them in its own way, and the outermost name is the tool's."""
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        yield value["name"]
    elif isinstance(value, dict):
        inner = [name for item in value.values() for name in tool_names(item)]
        yield from inner or [str(value.get("type") or next(iter(value), ""))]
    elif isinstance(value, list):
        for item in value:
            yield from tool_names(item)


def _readable(records: Sequence[Json]) -> list[Json]:
    known = (record for record in records if record.get("version") == _VERSION)
    return sorted(known, key=lambda record: record["time"])


# Telling an agent's own steps from its requests on the side, where its headers do not say.
#
# A new conversation in a session is either the agent's own history after it has compacted, or on the side: a title, a
# question about the history, a sub-agent. Only the first has the tools that the agent had.

_ADDED_BY_THE_PROXY = {"recall", "search_history"}  # To every request, with `--tools`.


class Relation(NamedTuple):
    """How a conversation is related to the agent's own work."""

    is_side: bool
    may_replace: bool
    """Whether the conversation may be a shorter history in place of another. A miss loses text, so a doubt counts."""


class _Setup(NamedTuple):
    """What a request gives the model beside its history."""

    tools: frozenset[str]
    instructions: str
    """A hash of the longest piece of the system prompt, since others can hold the time or a count."""


class Relations:
    """Remembers how each session's agent asks. The first request of a run with tools or replies is the agent's own."""

    def __init__(self) -> None:
        self._own: Cache[_Setup] = Cache(_SESSIONS)
        self._recent: Cache[list[Owner]] = Cache(_SESSIONS)
        self._of_conversations: Cache[Relation] = Cache(_CONVERSATIONS)

    def note(self, place: PlacedRequest) -> Relation:
        """Take in a request. Its conversation keeps the relation of its first in the run."""
        if place.origin.helper:
            return Relation(is_side=True, may_replace=True)
        session, setup = (place.origin.run, place.session), _setup(place)
        own = self._own.get(session)
        relation = self._of_conversations.setdefault((session, place.owner), _relation(setup, own))
        is_a_dialogue = place.last_reply and not (own and own.tools)
        if not relation.is_side and (setup.tools or is_a_dialogue):
            self._own.put(session, setup)
            others = [owner for owner in self.recent(place) if owner != place.owner]
            self._recent.put(session, [*others, place.owner][-RECENT:])
        return relation

    def is_side_request(self, place: PlacedRequest) -> bool:
        """Whether a request's shape shows that it is no step of an agent's work, nor of a sub-agent's.

        A step offers tools, unless the agent is a chat: one that has replies, and has never offered any. A chat's first
        message cannot be told from a transcript that is to be summed up, and counts as one.
        """
        if set(tool_names(tools_of(place.request))) - _ADDED_BY_THE_PROXY:
            return False
        own = self._own.get((place.origin.run, place.session))
        return not place.last_reply or place.origin.always_has_tools or bool(own and own.tools)

    def is_helper(self, place: PlacedRequest) -> bool:
        """Whether a request is known not to be the main agent's, by its headers or by its tools."""
        own = self._own.get((place.origin.run, place.session))
        return bool(place.origin.helper) or _relation(_setup(place), own).is_side

    def recent(self, place: PlacedRequest) -> list[Owner]:
        """The conversations of a request's session in which the agent last worked in this run, the latest last."""
        return self._recent.get((place.origin.run, place.session)) or []


def _relation(setup: _Setup, own: _Setup | None) -> Relation:
    if own is None or (setup.tools and (setup.tools == own.tools or not own.tools)):
        return Relation(is_side=False, may_replace=True)
    is_alike = setup.instructions == own.instructions and bool(setup.tools) == bool(own.tools)
    return Relation(is_side=bool(setup.tools) or not is_alike, may_replace=is_alike)


def _setup(place: PlacedRequest) -> _Setup:
    request = place.request
    texts = [part.text for parts in request.prompt_parts for part in parts]
    for name, value in request.fixed.items():
        if name.startswith(("system", "instructions")):
            texts += map(readable, value if isinstance(value, list) else [value])
    return _Setup(frozenset(tool_names(tools_of(request))), digest(max(texts, key=len, default="")))
