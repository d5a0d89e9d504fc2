"""Functions of exactly the messages given: no store, no memory of earlier requests."""

from typing import Any, Unpack

from ._core.report import Problem
from ._formats import named
from ._formats.reader import Reader
from ._formats.request import open_request
from ._service import Meter, mended, offered_tools, problems
from ._settings.config import Config, configure
from ._settings.keywords import Settings


def count_tokens(
    messages: Any,
    config: Config | None = None,
    *,
    system: Any = None,
    tools: Any = None,
    format: str | None = None,
    **settings: Unpack[Settings],
) -> int:
    """Count a message list or a request body as a compactor with these settings would."""
    return Meter(configure(config, settings)).tokens(open_request(messages, format, system, tools))


def should_compact(
    messages: Any,
    config: Config | None = None,
    *,
    system: Any = None,
    tools: Any = None,
    format: str | None = None,
    **settings: Unpack[Settings],
) -> bool:
    """Whether these messages, as they are, pass the gates that start a compaction."""
    return Meter(configure(config, settings)).is_due(open_request(messages, format, system, tools))


def validate(messages: Any, *, format: str | None = None) -> list[Problem]:
    """List the broken pairs of calls and results. Calls at the very end are pending, not broken."""
    request = open_request(messages, format)
    if request.off_limits:
        return []
    return list(problems(Reader(len).read(request).history.steps, len(request.prompt)))


def repair(messages: Any, *, format: str | None = None) -> Any:
    """Return the messages, in the shape given, with every problem that `validate` lists put right."""
    request = open_request(messages, format)
    if request.off_limits:
        return messages
    return request.rebuilt(mended(request))[1]


def tool_definitions(format: str = "openai-chat", *, focus: bool = False) -> list[Any]:
    """`recall` and `search_history` for a request's tools, and with `focus`, `start_focus` and `complete_focus`."""
    return [named(format).tool(tool.name, tool.description, tool.schema) for tool in offered_tools(bool(focus))]
