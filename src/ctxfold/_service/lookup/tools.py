"""The tools that an agent can be given: what it is told of them, and what they do."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from ..._core import markers
from ..._core.data import Json, dumps, parse
from ..._core.edits import Drop, Edits, Recall
from ..._core.errors import Damaged, InvalidInput, MissingRef, unknown
from ..._core.history import COMPLETE_FOCUS, START_FOCUS, History, Image, is_tool
from ..._core.owner import Owner
from ..._core.report import Hit
from ..._providers import media
from ..._providers.counting import Count
from ..._settings.groups import BudgetSettings
from ..._stores.base import Storage
from ..._text.shortening import shorten
from ..archive.archive import Archive
from ..archive.damage import unsearchable
from ..archive.originals import bare
from ..archive.records import Record, folds, turn_refs
from ..live import LiveConversations
from .query import query
from .recall import Labelled, limit_for, select
from .searching import Searcher

NO_MATCH = "No match."
_HITS = 10
_MORE = "[There are more matches. Narrow the query, or call recall with a ref and a pattern.]"
_INCOMPLETE = "\n[Some of the stored text is damaged, and was not searched.]"
_OTHER_BRANCH = "may have been undone: on another branch, or in another conversation that opens alike"
_DAMAGED = "that text is missing because the store is damaged. It may be back on your next step."


class Answer(NamedTuple):
    """A tool's result. The text has a label for each image, so it can stand alone."""

    text: str
    images: Sequence[Image] = ()
    failed: bool = False
    """The text alone does not show this, since an original can open as an error does."""

    @classmethod
    def error(cls, cause: object) -> "Answer":
        """The result of a call that failed."""
        return cls(f"Error: {cause}", failed=True)


class Tool(NamedTuple):
    """A tool's definition. All arguments are text, which every API and model can do, and the first is required."""

    name: str
    description: str
    arguments: dict[str, str]

    @property
    def schema(self) -> Json:
        """The arguments as JSON Schema."""
        properties = {name: {"type": "string", "description": text} for name, text in self.arguments.items()}
        return {"type": "object", "properties": properties, "required": list(properties)[:1]}


_RECALL = (
    Tool(
        "recall",
        "Get back text that was removed from this conversation to save space. Its marker gives a ref.",
        {
            "ref": "The value after ref= in a marker, or a ref from search_history.",
            "lines": "Only these lines, such as 10-40.",
            "pattern": "Only the lines with this text. Separate alternatives with |.",
            "offset": "Skip this many characters.",
            "sql": "For a table or records: one SQLite SELECT, on the table named result.",
        },
    ),
    Tool(
        "search_history",
        "Search all that was removed from this conversation. Each match gives a ref and a line for recall.",
        {"query": "Words, names or identifiers."},
    ),
)
_SEARCH_OF_A_PROJECT = (
    "Search all that was removed from this conversation, and this project's earlier sessions with any agent. "
    "Each match gives a ref and a line for recall."
)
_FOCUS = (
    Tool(
        START_FOCUS,
        "Call this before you explore or try something that will take several calls. End it with complete_focus.",
        {"topic": "What you want to find out or get done."},
    ),
    Tool(
        COMPLETE_FOCUS,
        "End the latest focus. Its calls and results leave the conversation, and your summary stays in their place.",
        {"summary": "What you tried, learnt and concluded, with the exact paths, names and values that you will need."},
    ),
)


def offered_tools(focus: bool, has_project: bool = False) -> tuple[Tool, ...]:
    """The tools for recall, and if wanted those for focus. With `has_project`, search says how far it reaches."""
    recall, search = _RECALL
    if has_project:
        search = search._replace(description=_SEARCH_OF_A_PROJECT)
    return (recall, search, *(_FOCUS if focus else ()))


class Reach:
    """What the tools of one view may get at. A reach holds only refs, and none of the history's text.

    Conversations that open alike and name no id share an owner, so the owner alone would reach too far.
    """

    def __init__(self, owner: Owner, history: History, edits: Edits, is_whole_scope: bool) -> None:
        self.owner = owner
        self.is_whole_scope = is_whole_scope
        """The caller has chosen that the scope's other conversations are reached too."""
        own = {history.ref(length) for length in range(len(history.chain))}
        own.update(message.ref(slot) for message in history.messages for slot in range(len(message.parts)))
        own.update(edit.ref(history) for edit in edits if isinstance(edit, Drop | Recall))
        if is_whole_scope:
            own.update(ref for step in history.steps for ref in turn_refs(history, step.end))
        self._own = frozenset(own)
        # Markers that are still in the history could not be unfolded.
        self._marked = frozenset(markers.refs_in(history))

    def refs(self, store: Storage) -> frozenset[str]:
        """Every ref under which something of this very history can be stored."""
        earlier = (link for ref in self._marked for link, _ in folds(store, self.owner, ref))
        return self._own.union(self._marked, earlier)

    def include(self, other: "Reach") -> None:
        """Add another reading of the same history, whose messages hash differently."""
        self._own |= other._own


def with_other_branches_marked(store: Storage, live: LiveConversations, scope: str, hits: Sequence[Hit]) -> list[Hit]:
    """The hits, with a note on those that the latest history of their conversation does not lead to.

    A store does not know which branch a caller went on with. A local agent's journal does, and says so by itself.
    """

    @cache
    def latest_refs(owner: Owner) -> Collection[str] | None:
        branch = live.newest_branch(owner)
        if branch is None or any(store.starting(owner, kind.key()) for kind in (Record.MEMBER, Record.HANDOFF)):
            return None
        return Reach(owner, branch.history, branch.edits.edits if branch.edits else (), True).refs(store)

    found = ((hit, latest_refs(Owner(scope, hit.conversation))) for hit in hits)
    return [hit if refs is None or hit.ref in refs else replace(hit, note=_OTHER_BRANCH) for hit, refs in found]


class _Own(NamedTuple):
    """The conversation that is searching, and the refs of its present history."""

    conversation: str | None
    refs: Collection[str]


class ToolRunner:
    """Answers a model's calls."""

    def __init__(self, settings: BudgetSettings, count: Count, archive: Archive, searcher: Searcher) -> None:
        self._settings, self._count, self._archive, self._searcher = settings, count, archive, searcher

    def run(self, reach: Reach | Sequence[Owner], name: str, arguments: Any) -> Answer:
        """A tool's result. A mistake in the arguments is the model's, so it is told, and nothing is raised.

        A caller that sees no history, such as an MCP server, gives owners, and reaches all that they have.
        """
        tool = next((tool for tool in offered_tools(True) if is_tool(name, tool.name)), None)
        if tool is None:
            raise unknown("tool", name, (tool.name for tool in offered_tools(True)))
        if isinstance(arguments, str):
            arguments = parse(arguments)
        if not isinstance(arguments, dict):
            arguments = {}
        given = {key: str(arguments[key]) for key in tool.arguments if arguments.get(key)}
        required = next(iter(tool.arguments))
        if required not in given:
            return Answer.error(f"{required} is required.")

        if tool.name == START_FOCUS:
            return Answer("Focus started.")
        if tool.name == COMPLETE_FOCUS:
            return Answer("Focus complete.")

        own = among = None
        if not isinstance(reach, Reach):
            owners = reach
        elif reach.is_whole_scope:
            owners, own = [Owner(reach.owner.scope)], _Own(reach.owner.conversation, reach.refs(self._searcher.store))
        else:
            owners, among = [reach.owner], reach.refs(self._searcher.store)
        limit = limit_for(self._settings)
        if tool.name == "search_history":
            hits = self._searcher.described_hits(owners, given["query"], _HITS + 1, among)
            # A model can do nothing about damage, so it still gets the rest.
            if any(unsearchable(self._searcher.store, owner, among) for owner in owners):
                return Answer(_listed(self._count, hits, own, limit - self._count(_INCOMPLETE)) + _INCOMPLETE)
            return Answer(_listed(self._count, hits, own, limit))
        try:
            text = self._archive.text(owners, given["ref"], among)
            if "sql" in given:
                return _query(self._count, text, given, limit)
            original = Labelled(text)
            original.add_stored_images(self._searcher.store, owners, bare(given["ref"]))
            note = "" if isinstance(reach, Reach) else self._searcher.note_on(owners, bare(given["ref"]), text)
            answer = _with_images(self._count, original, given, limit - self._count(note) if note else limit)
            return answer._replace(text=note + answer.text)
        except Damaged:  # The error's message names the store's place, which is not for a model.
            return Answer.error(_DAMAGED)
        except (InvalidInput, MissingRef) as error:
            return Answer.error(error)


def _listed(count: Count, hits: Sequence[Hit], own: _Own | None, limit: int) -> str:
    """As many of the best hits as fit. With `own`, those under other refs are marked."""
    if not hits:
        return NO_MATCH
    lines = [_line(hit, own) for hit in hits[:_HITS]]
    if len(lines) == len(hits) and count("\n".join(lines)) <= limit:
        return "\n".join(lines)
    if len(hits) == 1:
        return shorten(lines[0], limit, count)
    room = limit - count(f"\n{_MORE}")
    while len(lines) > 1 and (len(lines) == len(hits) or count("\n".join(lines)) > room):
        lines.pop()
    return shorten("\n".join(lines), room, count) + f"\n{_MORE}"


def _line(hit: Hit, own: _Own | None) -> str:
    labels = []
    if hit.speaker:
        labels.append(hit.speaker)
    if hit.note:
        labels.append(hit.note)
    if own is not None and hit.ref not in own.refs:
        labels.append(_OTHER_BRANCH if hit.conversation == own.conversation else "in another conversation")
    place = f"ref={hit.ref} line {hit.line}"
    if labels:
        place += f" ({', '.join(labels)})"
    return f"{place}: {hit.opening} … {hit.text}" if hit.opening else f"{place}: {hit.text}"


def _selects(given: dict[str, str]) -> bool:
    """Whether a call asks for only a part of the text. Some models fill in every argument."""
    return "lines" in given or "pattern" in given or given.get("offset", "0") != "0"


def _query(count: Count, text: str, given: dict[str, str], limit: int) -> Answer:
    if _selects(given):
        raise InvalidInput("sql cannot be combined with lines, pattern or offset. Use WHERE, LIMIT and OFFSET.")
    return Answer(query(text, given["sql"], limit, count))


def _with_images(count: Count, original: Labelled, given: dict[str, str], limit: int) -> Answer:
    """The text, and the images that fit beside it. The first image always comes, since it cannot be cut."""
    text = _recall(count, original.text, given, limit)
    # The labels of one result may be on its last page, and its images should not have to wait for that.
    wants_all = not (_selects(given) or original.has_folded_steps)
    wanted = [image for label, image in original.images.items() if wants_all or label in text]
    if not wanted:
        return Answer(text)
    room = limit - count(text)
    images = wanted[: max(1, sum(total <= room for total in accumulate(map(media.tokens_of, wanted))))]
    if len(images) < len(wanted):
        rest = f"\n[Images given: the first {len(images)}. For another, add a pattern such as 'image 2:'.]"
        text = _recall(count, original.text, given, limit - count(rest)) + rest
    return Answer(text, images)


def _recall(count: Count, text: str, given: dict[str, str], limit: int) -> str:
    pattern = None
    if "pattern" in given:  # A pattern is plain words, since a model's regular expression could run for ever.
        words = [word for word in given["pattern"].split("|") if word]
        # A hit shows a word with its escapes read, and the original has them.
        spellings = dict.fromkeys([*words, *(dumps(word)[1:-1] for word in words)])
        pattern = "(?i)" + "|".join(map(re.escape, spellings))
    offset = given.get("offset", "0")
    if not re.fullmatch(r"[0-9]{1,12}", offset):
        raise InvalidInput("offset must be a whole number.")
    return select(text, given.get("lines"), pattern, int(offset), limit, count)
