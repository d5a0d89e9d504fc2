"""The ledger's plan: the agent's latest todo list."""

import re
from collections.abc import Iterable

from ..actions import Action
from ..clip import one_line

_TEXT = ("content", "step", "subject", "title", "task", "text", "description")
_BOXES = {"completed": "x", "done": "x", "in_progress": ">", "cancelled": "-"}


def plan(actions: Iterable[Action]) -> list[str]:
    """A checklist. Some tools send the whole list each time, and others add or update one item."""
    items: dict[str, tuple[str, str]] = {}
    for action in (action for action in actions if action.kind == "plan" and not action.failed):
        arguments = action.arguments
        listed = next(
            (arguments[key] for key in ("todos", "plan", "items", "steps", "tasks") if key in arguments), None
        )
        if isinstance(listed, str):
            listed = [line for line in listed.split("\n") if line.strip()]
        if isinstance(listed, list):
            rows = (row if isinstance(row, dict) else {"text": row} for row in listed)
            items = {
                str(n): (action.text(*_TEXT, within=row) or "", str(row.get("status"))) for n, row in enumerate(rows)
            }
        elif "taskId" in arguments:
            text, status = items.get(key := str(arguments["taskId"]), ("", ""))
            items[key] = action.text("subject") or text, str(arguments.get("status", status))
        else:
            number = re.search(r"#(\d+)", action.output)
            items[number[1] if number else str(len(items) + 1)] = action.text(*_TEXT) or "", "pending"
    shown = ((text, status) for text, status in items.values() if text and status != "deleted")
    return [f"- [{_BOXES.get(status, ' ')}] {one_line(text, 200)}" for text, status in shown]
