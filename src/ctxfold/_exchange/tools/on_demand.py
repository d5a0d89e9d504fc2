"""Tool definitions on demand: which of the client's tools are declared, and how the model gets at the others.

The choice follows from the history as it was at its last fold. So every replica makes the same one, and it changes only
when the prompt cache is lost anyway.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import Any

from ..._core.data import CACHE_MARKERS, Json, parse, readable, unmarked
from ..._core.history import CALL_TOOL, FIND_TOOLS, History
from ..._formats.base import nested
from ..._meaning.speakers import typed
from ..._providers.counting import Count
from .catalogue import Catalogue, function_of, name_of, schema_of
from .dialect import Dialect, FunctionCall

SHARE = 0.25
"""Of the budget: the most that definitions take, with those that a provider loads later."""
_BEST_FITS, _MATCHES = 20, 12  # The most tools that are declared on a guess, and that one search gives.
_LONGEST_QUERY = 2000  # Characters of the user's words.

_FIND = (
    "Get the definitions of more tools. You have many besides those that are defined here, so search before you "
    "conclude that something cannot be done. Make one call for each thing that you need, all at once."
)
_QUERY = "What the tool should do, in a few words, or the names of tools. The tools to be found: {index}"
_CALL = "Call a tool whose definition {find} has given you as text."
_CALL_ARGUMENTS = {
    "name": {"type": "string", "description": "The tool's name."},
    "arguments": {"type": "object", "description": "Its arguments, by its schema.", "additionalProperties": True},
}


def defers_already(tools: Sequence[Json]) -> bool:
    """Whether a client loads its tools on demand by itself."""
    members = (one for tool in tools for one in (tool, function_of(tool), *(tool.get("tools") or ())))
    return any(one.get("defer_loading") or str(one.get("type")).startswith("tool_search") for one in members)


class OnDemand:
    """`room` is in the counter's units. With `is_native`, the provider loads what is found, while there is room."""

    def __init__(
        self, dialect: Dialect, catalogue: Catalogue, count: Count, room: int, prefix: str, is_native: bool
    ) -> None:
        self._dialect, self._catalogue, self._count, self._room = dialect, catalogue, count, room
        self._is_native = is_native
        self.find, self.call = prefix + FIND_TOOLS, prefix + CALL_TOOL
        self._declared: set[str] = set()
        self._spare = 0  # The room that the declared tools leave, for those that the provider loads.

    # What is declared.

    def own_tools(self) -> list[Json]:
        """The definitions of `find_tools`, with an index of names in half of the room at most, and of `call_tool`."""
        names = list(self._catalogue.definitions)
        index = ", ".join(names)
        if (size := self._count(index)) > self._room // 2:
            characters = len(index) * (self._room // 2) // size
            listed = sum(end <= characters for end in accumulate(len(name) + 2 for name in names))
            index = ", ".join([*names[:listed], f"and {len(names) - listed:,} more"])
        query = {"query": {"type": "string", "description": _QUERY.format(index=index)}}
        return [
            self._dialect.format.tool(name, text, {"type": "object", "properties": fields, "required": list(fields)})
            for name, text, fields in (
                (self.find, _FIND, query),
                (self.call, _CALL.format(find=self.find), _CALL_ARGUMENTS),
            )
        ]

    def choose(
        self, history: History, length: int, used: int, loaded: Collection[str], forced: Collection[str]
    ) -> None:
        """Choose by a history's first `length` messages: the tools in use, then the best fits, then the first listed.

        `used` is the size of ctxfold's own tools. The `forced` ones are declared besides, whatever their size.
        A tool is loaded only into room that the choice has left, so loading never changes the choice.
        """
        catalogue = self._catalogue
        room = self._room - used - (catalogue.total - sum(catalogue.sizes.values()))
        in_use = [name for name in dict.fromkeys(self._called(history, length)) if name not in loaded]
        free = room - catalogue.size_of(loaded)
        kept = catalogue.fitting(in_use, free, len(in_use))
        wanted = (*catalogue.ranked(_request_at(history, length)), *catalogue.definitions)
        for_guesses = min(free - catalogue.size_of(kept), room // 3 if self._is_native else room)
        others = (name for name in wanted if name not in loaded and name not in kept)
        self._declared = {*kept, *catalogue.fitting(others, for_guesses, _BEST_FITS), *forced}
        self._spare = room - catalogue.size_of(self._declared.difference(loaded)) if self._is_native else 0

    def _called(self, history: History, length: int) -> Iterator[str]:
        """The listed tools that the model has called, the latest first."""
        for message in reversed(history.messages[:length]):
            for part in (part for part in message.parts if part.kind == "call"):
                call = FunctionCall(part.id, part.name, part.text)
                if (name := (self.meant_by(call) or call).name) in self._catalogue.sizes:
                    yield name

    def declared(self, tools: Sequence[Json]) -> list[Json]:
        """The client's tools as they are sent. A cache marker moves to the last that the model reads."""
        shown: list[Json] = []
        deferred: list[Json] = []
        for tool in tools:
            if name_of(tool) in self._declared or name_of(tool) not in self._catalogue.sizes:
                shown.append(tool)
                continue
            if shown:
                shown[-1] = shown[-1] | {key: tool[key] for key in CACHE_MARKERS if key in tool}
            if self._is_native and self._dialect.sends_deferred_tools:
                deferred.append({**unmarked(tool), "defer_loading": True})
        return [*deferred, *shown]

    # The model's calls.

    def meant_by(self, call: FunctionCall) -> FunctionCall | None:
        """The call of the client's tool that a sound call of `call_tool` stands for."""
        if call.name != self.call:
            return None
        given = _object(call.arguments) or {}
        name, arguments = given.get("name"), _object(given.get("arguments") or {})
        is_sound = isinstance(name, str) and name in self._catalogue.sizes and arguments is not None
        return FunctionCall(call.id, given["name"], arguments) if is_sound else None

    def answer(self, call: FunctionCall, loaded: set[str]) -> list[Json]:
        """The result of a search, or of a call that is not sound. Adds to `loaded` what the provider is to load."""
        given, result = _object(call.arguments) or {}, self._dialect.result
        if call.name == self.call:
            name = str(given.get("name"))
            if name in self._catalogue.sizes:
                return [result(call, "Error: arguments must be a JSON object.")]
            return [result(call, f"Error: {self.call} knows no tool named {name!r:.80}. Search with {self.find}.")]
        if not given.get("query"):
            return [result(call, "Error: query is required.")]

        catalogue, ranked = self._catalogue, self._catalogue.ranked(str(given["query"]))[:_MATCHES]
        known = [name for name in ranked if name in self._declared or name in loaded]
        new = [name for name in ranked if name not in known]
        room, spare = self._room // 3, self._spare - catalogue.size_of(loaded)
        if spare >= room // 2:  # Fewer matches are worth it, since the provider holds a loaded tool to its schema.
            room = min(room, spare)
        # The best match comes whatever its size, or else a large tool could never be had.
        new = new[:1] + catalogue.fitting(new[1:], room - catalogue.size_of(new[:1]), _MATCHES)
        if new and catalogue.size_of(new) <= spare:
            loaded.update(new)
            return self._dialect.loading(call, [catalogue.definitions[name] for name in new])
        lines = [f"Defined already, so call them directly: {', '.join(known)}"] if known else []
        if new:
            lines += [
                f"Call these with {self.call}:",
                *(_described(catalogue.definitions[name]) for name in new),
            ]
        return [result(call, "\n".join(lines) or "No match. Try other words, or a name from the list.")]


def _request_at(history: History, length: int) -> str:
    """The user's latest words among a history's first messages, or else their first."""
    at = max((at for at in history.typed if at < length), default=next(iter(history.typed), None))
    return "" if at is None else "\n".join(map(typed, history.messages[at].parts))[:_LONGEST_QUERY]


def _object(value: Any) -> Json | None:
    value = parse(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else None


def _described(tool: Json) -> str:
    return readable(
        {"name": name_of(tool), "description": function_of(tool).get("description"), "arguments": schema_of(tool)}
    )


def named_in(choice: Any) -> set[str]:
    """The tools that a `tool_choice` forces or allows."""
    if not isinstance(choice, dict):
        return set()
    allowed = (nested(choice, "allowed_tools") or choice).get("tools") or ()
    return {name_of(one) for one in (choice, *allowed) if isinstance(one, dict)}
