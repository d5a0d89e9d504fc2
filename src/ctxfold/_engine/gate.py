"""Whether a compaction starts. From the strongest gate down: the budget, a manual request, the minimum length and
the cooldown, then the thresholds and the cost."""

import re
from typing import NamedTuple

from .._core.history import History
from .._core.speakers import typed
from .checkpoint.plan import at_milestone
from .cost import pays
from .draft import Draft

_COMMAND = re.compile(r"(?:/|ctxfold: *)compact(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_NEARLY = 0.9  # Of the trigger. From here on, a finished item of the plan starts a compaction.
_PROGRESS = 0.1  # Of the trigger. With less than this added, another compaction would only spoil the cache.


class Verdict(NamedTuple):
    """A decision and its reason. `held` says that a compaction was called for, and a gate stopped it."""

    due: bool
    reason: str
    held: bool = False
    aim: int | None = None


def decide(draft: Draft) -> Verdict:
    """Check the gates."""
    config, length = draft.terms.config, len(draft.history.messages)
    if not draft.fits:
        return Verdict(True, "it was over the limit on bytes or images" if draft.heavy else "it was over the budget")
    if draft.terms.forced:
        if draft.fold and draft.fold.since >= length and draft.fold.focus == draft.terms.focus:
            return Verdict(False, "nothing new since the last compaction", held=True)
        return Verdict(True, "asked for")

    last = max((edit.since for edit in draft.edits if edit.due), default=0)
    aim = None
    if draft.tokens > draft.trigger_tokens:
        cause = "over the trigger"
    elif config.trigger_turns and (turns := len(turn_starts(draft.history, draft.start))) > config.trigger_turns:
        cause = f"{turns} turns in view"
    elif config.plan_steps and draft.used > _NEARLY * draft.trigger and at_milestone(draft):
        cause = "near the trigger, and an item of the plan is finished"
    elif config.timing == "cost" and (saving := pays(draft, last)):
        cause, aim = saving
    else:
        return Verdict(False, "under the trigger, with the edits made so far" if draft.edits else "under the trigger")

    if length - draft.start < config.min_messages:
        return Verdict(False, f"{cause}, but fewer than {config.min_messages} messages are in view", held=True)
    if last and config.cooldown_turns and len(turn_starts(draft.history, last)) < config.cooldown_turns:
        return Verdict(False, f"{cause}, but cooling down for {config.cooldown_turns} turns", held=True)
    if last >= length or (
        last and "trigger" in cause and draft.used_from(max(last, draft.start)) < _PROGRESS * draft.trigger
    ):
        return Verdict(False, f"{cause}, but the last compaction could shrink it no further", held=True)
    return Verdict(True, cause, aim=aim)


def commanded(history: History) -> str | None:
    """The focus of a request for a compaction that the user has typed, until the model has answered it."""
    for message in reversed(history.messages):
        if message.role == "assistant":
            break
        for part in message.parts if message.typed else ():
            if command := _COMMAND.fullmatch(typed(part).strip()):
                return command[1] or ""
    return None


def turn_starts(history: History, start: int) -> list[int]:
    """The messages from `start` on in which the user speaks."""
    return [at for at, message in enumerate(history.messages[start:], start) if message.typed]
