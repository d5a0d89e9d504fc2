"""An agent's todo list, from its todo tool or from a checklist in a reply."""

import re
from collections import Counter
from typing import NamedTuple

from .._core.data import Json, parse
from .._text.shortening import one_line
from . import agents
from .actions import Action

_LIST, _TEXT = agents.listed("arguments", "todo_list"), agents.listed("arguments", "todo_text")
_BOXES = {"completed": "x", "done": "x", "in_progress": ">", "cancelled": "-"}
_BULLET, _BOX = r"(?:[-*]|\d{1,3}\.) ", r"\[([ xX])\] +(.+)"
_CHECKBOX = re.compile(rf"(?m)^ {{0,8}}{_BULLET}{_BOX}")  # In a reply, only a list's entry counts.
_LINE_WITH_BOX = re.compile(rf" *(?:{_BULLET})?{_BOX}")


class TodoItem(NamedTuple):
    """An entry of a todo list."""

    text: str
    status: str
    """The status, in the tool's own word."""

    @property
    def box(self) -> str:
        """What stands in its checkbox."""
        return _BOXES.get(self.status, " ")

    @property
    def is_done(self) -> bool:
        return self.box == "x"

    @property
    def is_open(self) -> bool:
        return self.box in " >"

    @property
    def title(self) -> str:
        """The text, on one line."""
        return one_line(self.text, 200)

    def __str__(self) -> str:
        # An empty box alone would say that the item is still to be done, which "skipped" or "failed" does not mean.
        is_told = self.status in _BOXES or self.status in ("", "pending")
        return f"- [{self.box}] {self.title}" + ("" if is_told else f" ({one_line(self.status, 40)})")


def checklist(reply: str) -> list[TodoItem]:
    """The checklist in a reply. One checkbox alone is not a list."""
    if "] " not in reply:
        return []
    items = []
    for box, text in _CHECKBOX.findall(reply):
        if box == " ":
            items.append(TodoItem(text, "pending"))
        else:
            items.append(TodoItem(text, "done"))
    if len(items) < 2:
        return []
    return items


def listed(lines: list[str]) -> list[TodoItem]:
    """The items that `str` has written."""
    statuses = {box: status for status, box in _BOXES.items()}
    return [TodoItem(line[6:], statuses.get(line[3:4], "pending")) for line in lines]


class TodoList:
    """The list as it changes."""

    def __init__(self) -> None:
        self._by_id: dict[str, TodoItem] = {}
        self._done: Counter[str] = Counter()  # How many finished items have each text.
        self.ticks = 0
        """How many times an item has been newly finished."""

    @property
    def items(self) -> list[TodoItem]:
        """The items, in order."""
        return [item for item in self._by_id.values() if item.text and item.status != "deleted"]

    def replace(self, items: list[TodoItem]) -> None:
        """Start again with these items."""
        self._by_id = {str(number): item for number, item in enumerate(items)}
        done = Counter(item.text for item in items if item.is_done)
        self.ticks += len(done.keys() - self._done.keys())
        self._done = done

    def apply(self, call: Action) -> None:
        """Follow a call to a todo tool. Some send the whole list each time, and others add or update one item."""
        arguments = call.arguments
        listed = next((arguments[key] for key in _LIST if key in arguments), None)
        if isinstance(listed, str):  # Models often write a list's JSON into a string.
            rows = parse(listed)
            listed = rows if isinstance(rows, list) else [line for line in listed.split("\n") if line.strip()]
        if isinstance(listed, list):
            self.replace([_item(call, row) for row in listed])
        elif "taskId" in arguments:
            id = str(arguments["taskId"])
            old = self._by_id.get(id, TodoItem("", ""))
            self._put(id, TodoItem(call.text(["subject"]) or old.text, _status(call, arguments) or old.status))
        else:
            id = str(len(self._by_id) + 1)
            if number := re.search(r"#(\d+)", call.output):
                id = number[1]
            self._put(id, TodoItem(call.text(_TEXT) or "", "pending"))

    def _put(self, id: str, item: TodoItem) -> None:
        self.ticks += item.is_done and item.text not in self._done
        if (old := self._by_id.get(id)) and old.is_done:
            self._done[old.text] -= 1
            if not self._done[old.text]:
                del self._done[old.text]
        if item.is_done:
            self._done[item.text] += 1
        self._by_id[id] = item


def _item(call: Action, row: object) -> TodoItem:
    if isinstance(row, str) and (line := _LINE_WITH_BOX.match(row)):
        row = {"text": line[2], "status": "pending" if line[1] == " " else "done"}
    elif not isinstance(row, dict):
        row = {"text": row}
    return TodoItem(call.text(_TEXT, row) or "", _status(call, row))


def _status(call: Action, row: Json) -> str:
    """A row's status, which some tools give as a flag, as in `"done": true`."""
    status = call.text(["status"], row) or next((status for status in _BOXES if row.get(status) is True), "")
    return status.lower().replace("-", "_")
