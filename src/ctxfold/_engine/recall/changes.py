"""Whether what a tool once showed is still so."""

from collections import defaultdict
from typing import NamedTuple

from ..._core.cache import cached_property
from ..._meaning.actions import Action
from ..._meaning.file_text import Replacement, may_name
from .. import tuning
from ..facts import Facts
from .passages import Passage


class Change(NamedTuple):
    """A later call that changed a passage's file, or may have."""

    call: str
    edit: Replacement | None
    """What it did to the passage's own lines, if that is known."""


class Changes:
    """What has happened since each passage of one history."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._since: dict[Passage, list[Change]] = {}

    def is_replaced(self, passage: Passage) -> bool:
        """Whether a passage is too far out of date to come back at all."""
        if passage.is_dialogue or passage.origin:
            return False
        # A record's earlier state is part of its story, and comes with its later one.
        is_outdated = passage.source and passage.source.place in self._outdated and not passage.is_record
        return bool(is_outdated) or len(self.since(passage)) > tuning.RECENT_STEPS

    def since(self, passage: Passage) -> list[Change]:
        """The edits of a file's passage, in order, and then the last call that may have changed all the file."""
        if not passage.path:
            return []
        if passage not in self._since:
            self._since[passage] = self._follow(passage)
        return self._since[passage]

    def _follow(self, passage: Passage) -> list[Change]:
        edits: list[Change] = []
        last: list[Change] = []
        text, name = passage.text, passage.path.rpartition("/")[2]
        calls = sorted({*self._changers.get(name, ()), *self._changers.get("", ())}, key=lambda action: action.key)
        for action in calls:
            if passage.source is None or action.pair.call.place <= passage.source.place:
                continue
            events = (
                [event for path, event in action.written if may_name(path, passage.path)]
                if action.kind == "write"
                else []
            )
            for event in events:
                if not isinstance(event, Replacement) or not event.old or not action.worked:
                    last = [Change(action.brief, None)]
                elif event.old.strip() in text or any(line.strip() in text for line in event.removed_lines):
                    edits.append(Change(action.brief, event))
                    text += "\n" + event.new  # A later edit may change this in its turn.
            if action.kind == "run" and _may_change(action, passage.path):
                last = [Change(action.brief, None)]
        return edits + last

    @cached_property
    def _changers(self) -> dict[str, list[Action]]:
        """The calls that may have changed files, by the files' names. Those that may have changed any are under ""."""
        found: defaultdict[str, list[Action]] = defaultdict(list)
        for action, _ in self._facts.deeds:
            paths = action.changed_files
            if action.kind == "run" and not action.only_looks:
                rewritten = action.rewritten_files
                paths = [*paths, *action.removed_files, *([""] if rewritten is None else rewritten)]
            for path in paths:
                found["" if "*" in path else path.rpartition("/")[2]].append(action)
        return found

    @cached_property
    def _outdated(self) -> set[tuple[int, int]]:
        return {call.pair.result.place for call in self._facts.outdated if call.pair.result}


def _may_change(command: Action, path: str) -> bool:
    rewritten = command.rewritten_files
    return rewritten is None or any(
        may_name(one, path) for one in (*rewritten, *command.changed_files, *command.removed_files)
    )
