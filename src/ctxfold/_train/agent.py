"""A scripted agent. It knows how to do the item in hand, but takes every value from the text of its view."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._core.data import Json, readable
from .records import Reading, read
from .workflow import FAILED, Workflow

Viewer = Callable[[list[Json], list[str]], Sequence[Json]]
"""From the history, and the items still to do, to the view. All messages are those of Chat Completions."""


class Attempt(NamedTuple):
    """How one item went."""

    length: int
    """The length of the history when the item began."""
    reading: Reading | None
    succeeded: bool


class Outcome(NamedTuple):
    """What came of running a workflow once."""

    history: list[Json]
    attempts: list[Attempt]

    @property
    def succeeded(self) -> bool:
        """Whether every call worked."""
        return all(attempt.succeeded for attempt in self.attempts)


def solve(workflow: Workflow, viewer: Viewer, *, todos: bool = False) -> Outcome:
    """Try every item once, going on after a failure so that runs are equally long. `todos` adds a todo tool."""
    domain, texts = workflow.domain, [item.text for item in workflow.plan]
    history: list[Json] = [{"role": "system", "content": domain.system}, {"role": "user", "content": domain.request}]
    attempts = []
    if todos:
        created = [("TaskCreate", {"subject": text}, f"Task #{n} created") for n, text in enumerate(texts, 1)]
        history += _step(len(history), created)
    for time, item in enumerate(workflow.plan):
        view, arguments = viewer(list(history), texts[time:]), dict(item.arguments)
        reading = read(item.needs, "\n".join(message["content"] or "" for message in view)) if item.needs else None
        if item.needs and reading:
            arguments[item.needs.field] = reading.value
        result = workflow.call(item.tool, arguments, time)
        attempts.append(Attempt(len(history), reading, not result.startswith(FAILED)))
        ticked = ("TaskUpdate", {"taskId": str(time + 1), "status": "completed"}, "Updated")
        history += _step(len(history), [(item.tool, arguments, result), *[ticked] * todos])
    return Outcome(history, attempts)


def _step(at: int, calls: Sequence[tuple[str, Json, str]]) -> list[Json]:
    made, results = [], []
    for number, (tool, arguments, result) in enumerate(calls):
        id = f"call_{at}_{number}"
        made.append({"id": id, "type": "function", "function": {"name": tool, "arguments": readable(arguments)}})
        results.append({"role": "tool", "tool_call_id": id, "content": result})
    return [{"role": "assistant", "content": None, "tool_calls": made}, *results]
