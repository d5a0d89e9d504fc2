"""What stands in for one part that is too large or too old: a clipped text, or a stub."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from .._core import markers
from .._core.edits import Replace
from .._core.history import Spot
from .._core.report import pluralize
from .._meaning import shell
from .._meaning.actions import Action
from .._meaning.calls import Enveloped, enveloped
from .._meaning.results import origin_of
from .._meaning.speakers import split_at_blocks
from .._providers.counting import Count
from .._text.reducers import LongText, clip_typed, reduce
from .._text.shortening import one_line
from .._text.tables import main_table
from .._text.tables.table import column_list
from .facts import Facts
from .view import DraftView

_OPENING = 60  # Characters.
_COLUMN_NAMES = 240  # Characters of them in a stub.


class Clip(NamedTuple):
    """A clipped part."""

    edit: Replace
    problem: str = ""
    """For the report, if the user's own reducer failed."""


def clip(view: DraftView, facts: Facts, spot: Spot, limit: int, head_only: bool) -> Clip:
    """The edit that gets a part's text within `limit` tokens, or as close as its marker allows."""
    ref = view.history.messages[spot.at].ref(spot.slot)

    def note(what_was_cut: str) -> str:
        return f"{markers.mark('clipped', ref, spot.part.id)} {what_was_cut} {facts.recall.for_ref(ref)}".rstrip()

    source = LongText(spot.part.text, note, how_to_query=facts.recall.how_to_query())
    if spot.part.kind != "result":
        return Clip(Replace(at=spot.at, slot=spot.slot, text=clip_typed(source, limit, view.count, head_only)))
    output, added = split_at_blocks(spot.part.text)
    if view.count(added) > limit // 2:
        output, added = spot.part.text, ""
    source, action = replace(source, text=output), facts.action_of(spot)
    if action:
        origin, request = origin_of(action), facts.request_before(spot.at)
        # The arguments of a call that reads a file only say which file.
        asked = (request,) if origin in ("source", "data") else (request, action.argument_text)
        source = replace(source, asked=asked, origin=origin)
    own = action.reducer if action else None
    if not own and (parts := enveloped(output)).opening:  # A user's reducer gets the envelope too.
        text = _in_envelope(source, parts, added, limit, view.count, head_only)
        return Clip(Replace(at=spot.at, slot=spot.slot, text=text, keeps_media=True))
    text, problem = reduce(source, limit - view.count(added), view.count, own, head_only)
    if action and problem:
        problem = _for_report(action, problem)
    return Clip(Replace(at=spot.at, slot=spot.slot, text=text + added, keeps_media=True), problem)


def _in_envelope(source: LongText, parts: Enveloped, added: str, limit: int, count: Count, head_only: bool) -> str:
    """Shortened output inside its envelope, which may tell the model not to trust it, and then the added blocks."""
    before, after = f"{source.note('This is shortened.')}\n{parts.opening}", parts.closing + added
    # Empty lines stand in for the envelope's, so that the reducer counts the lines of the original.
    above, below = "\n" * parts.opening.count("\n"), "\n" * len(parts.closing.splitlines())
    inside = replace(source, text=above + parts.inside + below, note="[{}]".format)
    text = reduce(inside, limit - count(before + after), count, head_only=head_only).text
    return before + text.removesuffix(below) + after


def with_problems(reason: str, clips: Iterable[Clip]) -> str:
    """A layer's reason, with what went wrong on the way."""
    return "; ".join([reason, *dict.fromkeys(one.problem for one in clips if one.problem)])


def with_checkpoint_problems(reason: str, facts: Facts, end: int) -> str:
    """The same for a layer that has folded the first `end` messages."""
    actions = (action for step in facts.steps for action in step.actions if action.pair.call.at < end)
    failed = (action for action in actions if action.reducer and action.readable.problem)
    return "; ".join([reason, *dict.fromkeys(_for_report(action, action.readable.problem) for action in failed)])


def _for_report(action: Action, problem: str) -> str:
    return f"the reducer for {action.name} {problem}, so the built-in one was used"


def _opening(action: Action) -> str:
    """The first line of a program's output, which says what it is about. A check or a filter has none worth showing."""
    if len(shell.stages(action.command)) > 1 or any(map(shell.checks_work, action.routines)):
        return ""
    return one_line(action.output.lstrip().partition("\n")[0], _OPENING) + " " if action.last_word[0] == "…" else ""


def stub(view: DraftView, facts: Facts, spot: Spot, action: Action | None = None, keeps_blocks: bool = True) -> Replace:
    """The edit that leaves only what a part was, its outcome and size, its ref, and any standing blocks at its end."""
    part, message = spot.part, view.history.messages[spot.at]
    ref = message.ref(spot.slot)
    if action is None:
        about = f"{part.name or 'result'}: "
    elif action.failed:
        about = f"{action.brief}: failed with {one_line(action.error, 160)!r}, "
    elif action.is_ok:
        about = f"{action.brief}: ok, "
    elif action.last_word:
        about = f"{action.brief}: printed {_opening(action) + action.last_word!r}, "
    else:
        about = f"{action.brief}: "
    if part.kind == "result" and part.images:
        about += f"{part.images} images, "
    about += f"{message.sizes[spot.slot].tokens:,} tokens removed."
    output, _ = split_at_blocks(part.text)
    if table := main_table(enveloped(output).inside):
        columns = column_list([*map(facts.redacted, table.columns)], _COLUMN_NAMES)
        about += f" It is a table of {pluralize(len(table.rows), 'row')}, with {columns}."
        about = f"{about} {facts.recall.how_to_query()}".rstrip()
    text = f"{markers.mark('cleared', ref, part.id)} {about} {facts.recall.for_ref(ref)}"
    blocks = [block.text for block in facts.standing_in(spot) if keeps_blocks and block.source == "result"]
    return Replace(at=spot.at, slot=spot.slot, text="\n\n".join([text.rstrip(), *blocks]))
