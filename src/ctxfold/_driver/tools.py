"""The tools that an agent can be given: what it is told of them, and what they do."""

import re
from typing import Any, NamedTuple

from .._core.data import Json, parse
from .._core.errors import InvalidInput, MissingRef, unknown
from .._core.history import COMPLETE_FOCUS, START_FOCUS, is_tool
from .._engine.clip import shorten
from .._stores.base import Owner
from .driver import Driver
from .recall import limit_for, select

_HITS = 10


class Tool(NamedTuple):
    """All arguments are text, which every API and every model can do. The first is required."""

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
        },
    ),
    Tool(
        "search_history",
        "Search all that was removed from this conversation. Each match gives a ref and a line for recall.",
        {"query": "Words, names or identifiers."},
    ),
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


def offered(focus: bool) -> tuple[Tool, ...]:
    """The tools for recall, and if wanted those for focus."""
    return _RECALL + _FOCUS * focus


def run(driver: Driver, owner: Owner, name: str, arguments: Any) -> str:
    """A tool's result. A mistake in the arguments is the model's, so it is told, and nothing is raised."""
    if (tool := next((tool for tool in offered(True) if is_tool(name, tool.name)), None)) is None:
        raise unknown("tool", name, (tool.name for tool in offered(True)))
    arguments = parse(arguments) if isinstance(arguments, str) else arguments
    given = {key: str(arguments[key]) for key in tool.arguments if isinstance(arguments, dict) and arguments.get(key)}
    if (required := next(iter(tool.arguments))) not in given:
        return f"Error: {required} is required."
    limit = limit_for(driver.config)
    try:
        if tool.name == "recall":
            text = driver.archive.text(owner, given["ref"])
            # As plain words: a model's regular expression could run for ever.
            words = (re.escape(word) for word in given.get("pattern", "").split("|") if word)
            pattern = f"(?i){'|'.join(words)}" if "pattern" in given else None
            if not re.fullmatch(r"[0-9]{1,12}", offset := given.get("offset", "0")):
                return "Error: offset must be a whole number."
            return select(text, given.get("lines"), pattern, int(offset), limit, driver.count)
    except (InvalidInput, MissingRef) as error:
        return f"Error: {error}"
    if tool.name == "search_history":
        hits = [
            f"ref={hit.ref} line {hit.line}: {hit.text}" for hit in driver.store.search(owner, given["query"], _HITS)
        ]
        return shorten("\n".join(hits), limit, driver.count) or "No match."
    return "Focus started." if tool.name == START_FOCUS else "Focus complete."
