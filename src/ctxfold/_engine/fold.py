"""The fold layer, which replaces the oldest steps with a checkpoint, and snip, which leaves only a marker."""

from typing import cast

from .._core import markers
from .._core.counting import MESSAGE_TOKENS
from .._core.edits import Fold, Notes
from .._core.history import Kind, Role
from .._core.report import some
from .checkpoint import write
from .checkpoint.wording import wording_for
from .draft import Draft, Proposal
from .gate import turn_starts
from .tail import cuts, tail_start

_HEADROOM = 0.85  # Of the room. A long tail leaves the checkpoint only what is below this.
_FRAME = 250  # Tokens for what a checkpoint says around its sections.
_AHEAD = 0.85  # Of the trigger: where a summary starts in the background.
_KEPT = 0.1  # Of the room, for system messages in mid-conversation.


def fold(draft: Draft) -> Proposal:
    """Fold all steps before the tail, unless the view is already down to the target."""
    if not draft.due:
        return Proposal((), "no compaction is due")
    if draft.used <= draft.target and not _called_for(draft):
        return Proposal((), "already down to the target")
    end = tail_start(draft)
    if not end or (end == draft.start and not draft.terms.forced):
        return Proposal((), "no steps before the tail")
    tail = draft.used_from(end)
    most = _most(draft, end)
    allowance = min(most, draft.target - min(tail, draft.amount(draft.terms.config.tail)))
    edit = checkpoint(draft, end, allowance, most)
    if not _gains(draft, edit):
        return Proposal((), "a checkpoint would be no smaller than the steps")
    return Proposal([edit], f"folded {some(end, 'message')} into a checkpoint")


def snip(draft: Draft) -> Proposal:
    """Drop the oldest steps: those past a limit on the history, or if none is set, those past the target."""
    config = draft.terms.config
    if config.history_turns or config.history_messages:
        end = _past_limit(draft)
    elif not draft.due:
        return Proposal((), "no compaction is due")
    else:
        end = tail_start(draft, draft.target) if draft.used > draft.target else _called_for(draft) and tail_start(draft)
    if end <= draft.start:
        return Proposal((), "no steps need to go")
    if "fold" in config.layers and draft.fold and _is_checkpoint(draft.fold):  # A marker must not replace one.
        edit = checkpoint(draft, end, draft.used - draft.used_from(draft.start), _most(draft, end))
        return Proposal([edit] * _gains(draft, edit), f"folded the oldest {some(end, 'message')}")
    edit = checkpoint(draft, end, 0, _most(draft, end), "snipped")
    if not _gains(draft, edit):
        return Proposal((), "a marker would be no smaller than the steps")
    return Proposal([edit], f"dropped the oldest {some(end, 'message')}")


def summary_wanted(before: Draft, after: Draft) -> tuple[int, int] | None:
    """How many messages a model should summarize for the fold between two drafts, and in how many tokens."""
    fold = after.fold
    if fold is None or fold is before.fold or fold.layer == "snip":
        return None
    return fold.end, _summary_limit(before)


def summary_ahead(draft: Draft) -> tuple[int, int] | None:
    """The same for a fold that is not far off."""
    config = draft.terms.config
    if not config.background or draft.due or "fold" not in config.layers or draft.used < _AHEAD * draft.trigger:
        return None
    end = (cuts(draft) or [0])[-1]
    return (end, _summary_limit(draft)) if end > draft.start else None


def shows_summary(draft: Draft) -> bool:
    """Whether the checkpoint had room for the newest summary, or for its start. The user's words come first."""
    fold, (summary, _) = draft.fold, draft.summary
    return fold is not None and fold.summary == summary and any(summary[:20] in text for _, text in fold.notes)


def _is_checkpoint(fold: Fold) -> bool:
    return any((marker := markers.find(text)) and marker.what == "checkpoint" for _, text in fold.notes)


def _summary_limit(draft: Draft) -> int:
    return min(draft.of_room(draft.terms.config.summary_share), draft.target // 2)


def _past_limit(draft: Draft) -> int:
    """Where the history would begin under its limits, once it is half as long again. So it advances in batches."""
    config, starts = draft.terms.config, [0]
    for limit, places in (
        (config.history_turns, turn_starts(draft.history, draft.start)),
        (config.history_messages, range(draft.start, len(draft.history.messages))),
    ):
        if limit and len(places) > limit * 1.5:
            starts += [at for at in cuts(draft) if at <= places[-limit]]
    return max(starts)


def checkpoint(draft: Draft, end: int, allowance: int, most: int, what: markers.What = "checkpoint") -> Fold:
    """The edit that folds the first `end` messages into `allowance` tokens. The user's words may take `most`."""
    history, config = draft.history, draft.terms.config
    following = next((step for step in draft.steps if step.start == end), None)
    through = following.end if following and history.messages[end].role != "assistant" else end
    ref, kept = history.ref(through), _kept(draft, end)
    wording = wording_for(draft)
    # In another role the checkpoint still needs a user message after it and, as a reply, one before it.
    role = cast(Role, config.checkpoint_role)
    before: Notes = (("user", markers.enclose("note", ref, wording["before"])),) if role == "assistant" else ()
    after: Notes = (("user", markers.enclose("note", ref, wording["after"])),) if role != "user" else ()

    empty = (*before, (role, markers.enclose(what, ref, "")), *after)
    overhead = sum(draft.terms.count(text) + 2 * MESSAGE_TOKENS for _, text in empty)
    overhead += sum(history.messages[at].size.tokens for at in kept)
    text = write(draft, end, allowance - overhead, most - overhead, wording, bare=what == "snipped")
    notes = (*before, (role, markers.enclose(what, ref, text)), *after)
    summary, covered = draft.summary
    return Fold(
        at=0,
        end=end,
        through=through,
        notes=notes,
        kept=kept,
        focus=draft.terms.focus,
        summary=summary,
        summarized=covered,
    )


def _most(draft: Draft, end: int) -> int:
    """The user's words keep their share even beside a huge step. If that overflows, the squeeze clips the step."""
    return max(int(_HEADROOM * draft.room) - draft.used_from(end), draft.user_share + _FRAME)


def _called_for(draft: Draft) -> bool:
    """Whether steps must go even if clearing has made the view small enough."""
    if draft.fold and draft.fold.since >= len(draft.history.messages) and draft.fold.focus == draft.terms.focus:
        return False
    most_turns = draft.terms.config.trigger_turns
    return draft.terms.forced or bool(most_turns and len(turn_starts(draft.history, draft.start)) > most_turns)


def _gains(draft: Draft, edit: Fold) -> bool:
    refocused = draft.fold is not None and edit.focus not in ("", draft.fold.focus)
    before = draft.ceiling if draft.ceiling and _called_for(draft) else draft.used
    return refocused or draft.apply([edit]).used < before


def _kept(draft: Draft, end: int) -> tuple[int, ...]:
    """The system messages that outlive the fold: the newest distinct ones, and any that are more than text."""
    policy = draft.terms.config.roles.get("system")
    kept, seen, spare = [], set(), _KEPT * draft.room
    for at in reversed(range(end)):
        message = draft.history.messages[at]
        if message.role != "system" or message.marked:
            continue
        # One that is more than text may add or remove tools.
        needed = policy == "keep" or any(part.kind is not Kind.TEXT for part in message.parts)
        # The provider's own compaction covers its earlier ones.
        sort = "compaction" if any(part.name == "compaction" for part in message.parts) else message.digest
        if sort in seen and (sort == "compaction" or not needed):
            continue
        if needed or (policy != "drop" and message.size.tokens <= spare):
            kept.append(at)
            seen.add(sort)
            spare -= message.size.tokens
    return tuple(reversed(kept))
