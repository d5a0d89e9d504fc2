"""Functions of exactly the messages given: no store, no memory of earlier requests."""

from math import ceil
from typing import Any

from ._core.config import Config, configure
from ._core.counting import counter
from ._core.edits import Mend
from ._core.report import Problem
from ._driver.planning import factor_for, fixed_for, terms_for
from ._driver.reader import Reader
from ._driver.tools import offered
from ._engine.draft import Draft, Terms
from ._engine.gate import decide
from ._engine.repair import problems
from ._formats import named
from ._formats.request import open_request
from ._formats.writer import Writer


def count_tokens(
    messages: Any,
    config: Config | None = None,
    *,
    system: Any = None,
    tools: Any = None,
    format: str | None = None,
    **settings: Any,
) -> int:
    """Count a message list or a request body as a compactor with these settings would."""
    config, request = configure(config, settings), open_request(messages, format, system, tools)
    count = counter(config.counter)
    terms = Terms(config=config, budget=0, fixed=fixed_for(config, request, count), count=count)
    return ceil(Draft(Reader(count).read(request).history, (), terms).tokens * factor_for(config, request))


def should_compact(
    messages: Any,
    config: Config | None = None,
    *,
    system: Any = None,
    tools: Any = None,
    format: str | None = None,
    **settings: Any,
) -> bool:
    """Whether these messages, as they are, pass the gates that start a compaction."""
    config, request = configure(config, settings), open_request(messages, format, system, tools)
    count = counter(config.counter)
    given = Reader(count, config.tool_output).read(request)
    return (
        not request.off_limits
        and decide(Draft(given.history, (), terms_for(config, request, count, given.original))).due
    )


def validate(messages: Any, *, format: str | None = None) -> list[Problem]:
    """List the broken pairs of calls and results. Calls at the very end are pending, not broken."""
    request = open_request(messages, format)
    return [] if request.off_limits else list(problems(Reader(len).read(request).history.steps, len(request.prompt)))


def repair(messages: Any, *, format: str | None = None) -> Any:
    """Return the messages, in the shape given, with every problem that `validate` lists put right."""
    request = open_request(messages, format)
    if request.off_limits:
        return messages
    given = Reader(len).read(request)
    mends = tuple(Mend(at=step.start, end=step.end) for step in given.history.steps if step.broken)
    writer = Writer(request.format, given.history, mends, given.original)
    return request.rebuilt([message for run in writer.runs() for message in run.messages])[1]


def tool_definitions(format: str = "openai-chat", *, focus: bool = False) -> list[dict[str, Any]]:
    """`recall` and `search_history` for a request's tools, and with `focus`, `start_focus` and `complete_focus`."""
    return [named(format).tool(tool.name, tool.description, tool.schema) for tool in offered(bool(focus))]
