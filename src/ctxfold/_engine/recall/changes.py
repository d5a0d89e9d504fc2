"""Whether what a tool once showed is still so."""

from collections import defaultdict
from typing import NamedTuple

from ..._core.cache import cached_property
from ..._meaning.actions import Action
from ..._meaning.file_text import Replacement, folders_of, may_name
from .. import tuning
from ..facts import Facts
from ..facts.record import later_tries
from .passages import Passage


class LaterChange(NamedTuple):
    """A later call that changed a passage's file, or may have."""

    call: str
    edit: Replacement | None
    """What it did to the passage's own lines, if that is known."""


class Changes:
    """What has happened since each passage of one history."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._since: dict[Passage, list[LaterChange]] = {}

    def is_replaced(self, passage: Passage) -> bool:
        """Whether a passage is too far out of date to come back at all."""
        if passage.is_dialogue or passage.origin:
            return False
        # A record's earlier state is part of its story, and comes with its later one.
        is_outdated = passage.source and passage.source.place in self._outdated and not passage.is_record
        return bool(is_outdated) or len(self.since(passage)) > tuning.RECENT_STEPS

    def since(self, passage: Passage) -> list[LaterChange]:
        """The edits of a file's passage, in order, and then the last call that may have changed all the file."""
        if not passage.key:
            return []
        if passage not in self._since:
            changes = (change for path in passage.files for change in self._follow(passage, path))
            self._since[passage] = list(dict.fromkeys(changes))
        return self._since[passage]

    def retry_of(self, passage: Passage) -> Action | None:
        """For a failure's output: the last call that tried the same, in any form, unless that failed too."""
        action = self._facts.action_of(passage.source) if passage.source and not passage.origin else None
        if action is None or not action.failed:
            return None
        last = next(later_tries(action, self._facts.deeds), None)
        return last if last and last.worked else None

    def _follow(self, passage: Passage, path: str) -> list[LaterChange]:
        edits: list[LaterChange] = []
        last: list[LaterChange] = []
        text = passage.text
        calls = {action for name in ("", *path.split("/")) for action in self._changers.get(name, ())}
        for action in sorted([call for call in calls if call.key > passage.key], key=lambda call: call.key):
            for written, event in action.written if action.kind == "write" else []:
                if not may_name(written, path):
                    continue
                if not isinstance(event, Replacement) or not event.old or not action.worked:
                    last = [LaterChange(action.brief, None)]
                elif event.old.strip() in text or any(line.strip() in text for line in event.removed_lines):
                    edits.append(LaterChange(action.brief, event))
                    text += "\n" + event.new  # A later edit may change this in its turn.
            if _may_change(action, path):
                last = [LaterChange(action.brief, None)]
        return edits + last

    @cached_property
    def _changers(self) -> dict[str, set[Action]]:
        """The calls that may have changed files or folders, by name. Those that may have changed any are under ""."""
        found: defaultdict[str, set[Action]] = defaultdict(set)
        for deed in self._facts.deeds:
            for name in deed.action.touched_names:
                found[name].add(deed.action)
        return found

    @cached_property
    def _outdated(self) -> set[tuple[int, int]]:
        return {call.pair.result.place for call in self._facts.outdated if call.pair.result}


def _may_change(action: Action, path: str) -> bool:
    """Whether a call may have changed a file, other than by a write that says how."""
    rewritten = action.rewritten_files
    if rewritten is None:
        return action.refusal is None
    # Without its folder, a pattern would match the files of every other folder too.
    patterns = [one for one in action.changed_files if "*" in one]
    names = set(rewritten).difference(one.rpartition("/")[2] for one in patterns)
    if any(may_name(one, path) for one in (*names, *patterns)):
        return action.refusal is None
    return any(may_name(one, place) for one in action.removed_files for place in (path, *folders_of(path)))
