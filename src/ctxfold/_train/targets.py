"""Targets: for each step of a workflow, the least text with which the rest of its plan can be done."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._core.data import Json, readable
from .._core.errors import InvalidInput
from .workflow import DOMAINS, FAILED, FoundValue, Workflow, domain, read

_FORMAT, _VERSION = "ctxfold-targets", 1
_INSTRUCTION = (
    "You keep an agent's notes. You are given its plan, its notes so far and its newest step. Reply with the new "
    "notes: only the passages that the plan still needs, word for word."
)
_NOTHING = "(nothing)"

Viewer = Callable[[list[Json], list[str]], Sequence[Json]]
"""From the history, and the items still to do, to the view. All messages are those of Chat Completions."""


# A scripted agent. It knows how to do the item in hand, but takes every value from the text of its view.


class Attempt(NamedTuple):
    """How one item went."""

    length: int
    """The length of the history when the item began."""
    found_value: FoundValue | None
    succeeded: bool


class Trial(NamedTuple):
    """What came of running a workflow once."""

    history: list[Json]
    attempts: list[Attempt]

    @property
    def succeeded(self) -> bool:
        """Whether every call worked."""
        return all(attempt.succeeded for attempt in self.attempts)


def solve(workflow: Workflow, viewer: Viewer, *, todos: bool = False) -> Trial:
    """Try every item once, going on after a failure so that runs are equally long. `todos` adds a todo tool."""
    domain, texts = workflow.domain, [item.text for item in workflow.plan]
    history: list[Json] = [{"role": "system", "content": domain.system}, {"role": "user", "content": domain.request}]
    attempts = []
    if todos:
        created = [("TaskCreate", {"subject": text}, f"Task #{n} created") for n, text in enumerate(texts, 1)]
        history += _step(len(history), created)
    for time, item in enumerate(workflow.plan):
        view, arguments = viewer(list(history), texts[time:]), dict(item.arguments)
        found_value = read(item.needs, "\n".join(message["content"] or "" for message in view)) if item.needs else None
        if item.needs and found_value:
            arguments[item.needs.field] = found_value.value
        result = workflow.call(item.tool, arguments, time)
        attempts.append(Attempt(len(history), found_value, not result.startswith(FAILED)))
        ticked = ("TaskUpdate", {"taskId": str(time + 1), "status": "completed"}, "Updated")
        history += _step(len(history), [(item.tool, arguments, result), *[ticked] * todos])
    return Trial(history, attempts)


def _step(at: int, calls: Sequence[tuple[str, Json, str]]) -> list[Json]:
    made, results = [], []
    for number, (tool, arguments, result) in enumerate(calls):
        id = f"call_{at}_{number}"
        made.append({"id": id, "type": "function", "function": {"name": tool, "arguments": readable(arguments)}})
        results.append({"role": "tool", "tool_call_id": id, "content": result})
    return [{"role": "assistant", "content": None, "tool_calls": made}, *results]


# Targets.


def workflows(number: int, names: Sequence[str] = DOMAINS, seed: int = 0) -> list[Workflow]:
    """Some workflows, from each domain in turn."""
    domains = [domain(name) for name in names]
    return [Workflow(domains[n % len(domains)], seed + n // len(domains)) for n in range(number)]


def targets(workflow: Workflow) -> list[Json]:
    """A row for each item, or none if the task fails with the targets as its only view."""
    outcome = solve(workflow, lambda history, plan: history)
    notes = _notes(outcome)
    if not solve(workflow, lambda history, plan: [{"content": notes[-len(plan)]}]).succeeded:
        return []
    rows, start, plan = [], 0, [item.text for item in workflow.plan]
    ends = [*(attempt.length for attempt in outcome.attempts[1:]), len(outcome.history)]
    for time, ((length, found_value, _), end) in enumerate(zip(outcome.attempts, ends, strict=True)):
        newest = outcome.history[outcome.attempts[time - 1].length if time else 1 : length]
        given = {"Plan": plan[time:], "Notes": [notes[time - 1] if time else _NOTHING], "Step": map(_text, newest)}
        chat = _INSTRUCTION, "\n\n".join("\n".join([f"# {k}", *lines]) for k, lines in given.items()), notes[time]
        rows.append(
            {
                "format": _FORMAT,
                "version": _VERSION,
                "workflow": workflow.name,
                "plan": plan[time:],
                "added": outcome.history[start:end],
                "needs": list(found_value.passages if found_value else ()),
                "messages": [
                    {"role": role, "content": text}
                    for role, text in zip(("system", "user", "assistant"), chat, strict=True)
                ],
            }
        )
        start = end
    return rows


def grouped(rows: Sequence[object]) -> list[list[Json]]:
    """The rows of each workflow in a file, or nothing if it is not one of targets."""
    if not (isinstance(rows[0], dict) and rows[0].get("format") == _FORMAT):
        return []
    found: dict[str, list[Json]] = {}
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict) or row.get("format") != _FORMAT:
            raise InvalidInput(f"row {number}: not a target that ctxfold train wrote")
        if row.get("version") != _VERSION:
            raise InvalidInput(f"row {number}: it has version {row.get('version')!r:.20}; upgrade ctxfold to read it")
        for key, kind, what in (("plan", str, "texts"), ("needs", str, "texts"), ("added", dict, "messages")):
            if not isinstance(row.get(key), list) or not all(isinstance(entry, kind) for entry in row[key]):
                raise InvalidInput(f"row {number}: {key} must be a list of {what}")
        found.setdefault(str(row.get("workflow")), []).append(row)
    return list(found.values())


def _notes(outcome: Trial) -> list[str]:
    """For each item, what has been shown by then of all that it and later items read."""
    notes = []
    for time, attempt in enumerate(outcome.attempts):
        shown = "\n".join(map(_text, outcome.history[: attempt.length]))
        later = (attempt.found_value.passages for attempt in outcome.attempts[time:] if attempt.found_value)
        notes.append("\n\n".join("\n".join(passages) for passages in later if passages[-1] in shown) or _NOTHING)
    return notes


def _text(message: Json) -> str:
    calls = (call["function"] for call in message.get("tool_calls", ()))
    return message["content"] or "\n".join(f"{call['name']} {call['arguments']}" for call in calls)
