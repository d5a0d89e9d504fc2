"""The ledger's plan: the agent's latest todo list, from its todo tool or from a checklist in a reply."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..._core.history import Step
from ..actions import Action, actions, safe
from ..clip import one_line
from ..draft import Draft
from .turns import reply_text

_TEXT = ("content", "step", "subject", "title", "task", "text", "description")
_BOXES = {"completed": "x", "done": "x", "in_progress": ">", "cancelled": "-"}
_CHECKBOX = re.compile(r"(?m)^ {0,8}(?:[-*]|\d{1,3}\.) \[([ xX])\] +(.+)")
DONE, _OPEN = "- [x]", ("- [>]", "- [ ]")

Items = dict[str, tuple[str, str]]
"""Each item's text and status, by its id."""


def plan(draft: Draft, steps: Sequence[Step]) -> list[str]:
    """The checklist as it was after some steps."""
    items: Items = {}
    for _ in _changes(draft, steps, items):
        pass
    shown = ((text, status) for text, status in items.values() if text and status != "deleted")
    return [f"- [{_BOXES.get(status, ' ')}] {one_line(text, 200)}" for text, status in shown]


def open_items(draft: Draft) -> Sequence[str]:
    """What is still to do, by the caller's account or else by the agent's."""
    if draft.terms.plan is not None:
        return draft.terms.plan
    return [item[len(DONE) + 1 :] for item in plan(draft, draft.history.steps) if item.startswith(_OPEN)]


def milestones(draft: Draft) -> set[int]:
    """The starts of the steps in which the agent ticked an item off."""
    found, done, items = set(), set[str](), Items()
    for step in _changes(draft, draft.history.steps, items):
        before, done = done, {text for text, status in items.values() if _BOXES.get(status) == "x"}
        found |= {step.start} if done - before else set()
    return found


def at_milestone(draft: Draft) -> bool:
    """Whether an item has only just been finished."""
    if draft.terms.plan is not None or not draft.steps:
        return draft.terms.plan_advanced
    return any(_sources(draft, newest := draft.steps[-1])) and newest.start in milestones(draft)


def _changes(draft: Draft, steps: Sequence[Step], items: Items) -> Iterator[Step]:
    """Bring `items` up to date, and pause at each step that changes them."""
    for step in _planning(draft):
        if not steps or not steps[0].start <= step.start <= steps[-1].start:
            continue
        boxes, calls = _sources(draft, step)
        if boxes:
            items.clear()
            items |= {str(n): (text, "pending" if box == " " else "done") for n, (box, text) in enumerate(boxes)}
        _apply(calls, items)
        yield step


def _planning(draft: Draft) -> list[Step]:
    """The steps that change the plan. Histories that share a step share all before it, so the last can hold this."""
    steps = draft.history.steps
    memo = steps[-1].memo if steps else {}
    if "planning" not in memo:
        memo["planning"] = [step for step in steps if any(_sources(draft, step))]
    known: list[Step] = memo["planning"]
    return known


def _sources(draft: Draft, step: Step) -> tuple[list[tuple[str, str]], list[Action]]:
    if "plan" not in step.memo:
        config, text = draft.terms.config, reply_text(draft.history, step)
        boxes = (
            _CHECKBOX.findall(safe(text, config)) if "] " in text and config.roles.get("assistant") != "drop" else []
        )
        calls = (action for action in actions(step, config) if action.kind == "plan" and not action.failed)
        step.memo["plan"] = boxes if len(boxes) > 1 else [], list(calls) if config.roles.get("tool") != "drop" else []
    known: tuple[list[tuple[str, str]], list[Action]] = step.memo["plan"]
    return known


def _apply(calls: Iterable[Action], items: Items) -> None:
    """Some tools send the whole list each time, and others add or update one item."""
    for action in calls:
        arguments = action.arguments
        listed = next(
            (arguments[key] for key in ("todos", "plan", "items", "steps", "tasks") if key in arguments), None
        )
        if isinstance(listed, str):
            listed = [line for line in listed.split("\n") if line.strip()]
        if isinstance(listed, list):
            rows = (row if isinstance(row, dict) else {"text": row} for row in listed)
            items.clear()
            items |= {
                str(n): (action.text(*_TEXT, within=row) or "", str(row.get("status"))) for n, row in enumerate(rows)
            }
        elif "taskId" in arguments:
            text, status = items.get(key := str(arguments["taskId"]), ("", ""))
            items[key] = action.text("subject") or text, str(arguments.get("status", status))
        else:
            number = re.search(r"#(\d+)", action.output)
            items[number[1] if number else str(len(items) + 1)] = action.text(*_TEXT) or "", "pending"
