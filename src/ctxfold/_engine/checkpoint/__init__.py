"""The checkpoint: a handover, rebuilt from the originals each time, so the twentieth is as true as the first.

Sections draw on one allowance, in order of need. Each has a share, and what it does not use passes on to the
working set and the names, and from there back to the user's words and the agent's conclusions.
"""

from dataclasses import replace

from ..._core.history import Kind
from ..draft import Draft
from .blocks import spans
from .ledger import Ledger
from .names import names
from .requests import requests
from .turns import Turn, turns
from .wording import Wording
from .working_set import working_set

# Shares of the allowance.
_EARLIER, _STANDING, _PLAN, _FAILURES, _FILES, _STEPS, _CONCLUSIONS = 0.4, 0.05, 0.05, 0.04, 0.05, 0.04, 0.05
_NOTES = 0.25  # The agent has given up the steps behind these, so they are all that it knows of them.
_STEPS_WITHOUT_FILES = 0.25  # Then the calls are the only record of what has been done.
_NAMES = 0.28  # Of what is left for them and the working set.
_MOST_NAMES = 0.15  # Of the room. A bare list of words helps a model little.
_HEADING = 12
_FULL_FRAME = 400  # With less room than this, explanations would crowd out the user's words.


def write(draft: Draft, end: int, allowance: int, most: int, wording: Wording, bare: bool = False) -> str:
    """The text that stands in for the first `end` messages. Only pins and the user's words may pass `allowance`.

    A bare one has only the pins and the request being worked on.
    """
    count, config = draft.terms.count, draft.terms.config
    every = turns(draft.history)
    asked = [_as_folded(draft, turn, end) for turn in every if turn.at < end]
    if bare or config.roles.get("user") == "drop":
        asked = [turn for turn in asked if turn.status == "in_progress" or draft.protected(turn.at)]
    mid_turn = bool(asked) and asked[-1].status == "in_progress"
    go_on = config.continuation or wording["mid_turn" if mid_turn else "new_turn"]
    stored = wording["stored_in"].format(folder=draft.terms.folder) if draft.terms.folder else wording["stored"]
    stored = wording["stored_tool"].format(tool=tool) if (tool := draft.terms.recall_tool()) else stored
    opening, closing = wording["intro"], f"{config.recall_hint or stored}\n{go_on}"
    if bare or most < _FULL_FRAME:
        opening, closing = wording["bare"], config.continuation or ""

    ledger, slack = Ledger(draft, end, wording), count(opening) + count(closing) + 4
    while True:
        sections = _sections(ledger, asked, allowance - slack, most - slack)
        text = "\n\n".join(part for part in (opening, *sections, closing) if part)
        # Texts counted apart can come to a little more together.
        if (excess := count(text) - most) <= 0 or slack > most:
            return text
        slack += max(excess, slack // 4)


def _sections(ledger: Ledger, asked: list[Turn], allowance: int, most: int) -> list[str]:
    draft, wording, count = ledger.draft, ledger.wording, ledger.count
    share = draft.user_share

    pinned = ledger.pinned(max(most // 2, most - share) - _HEADING)
    most -= count(pinned) + _HEADING
    conclusions = max(0, int(_CONCLUSIONS * allowance))
    requested = requests(draft, asked, wording, share, most - conclusions, conclusions)
    left = allowance - count(pinned) - count(requested)

    short = []
    for make, part in (
        (ledger.summary, 1),
        (ledger.earlier, _EARLIER),
        (ledger.standing, _STANDING),
        (ledger.notes, _NOTES),
        (ledger.plan, _PLAN),
        (ledger.failures, _FAILURES),
        (ledger.files, _FILES),
        (ledger.latest_steps, _STEPS if ledger.known_files else _STEPS_WITHOUT_FILES),
    ):
        # In a small checkpoint a share would not hold one entry.
        limit = min(left - 2 * _HEADING, max(int(part * allowance), min(150, left // 4)))
        short.append(make(limit) if limit > 0 else "")
        left -= count(short[-1])
    summary, earlier, standing, *facts = short

    working = named = ""
    if left > 6 * _HEADING:
        tail = "\n".join(_tail_texts(draft, ledger.end))
        for_names = min(int(_NAMES * left), int(_MOST_NAMES * draft.room))
        candidates = spans(ledger, for_text := left - for_names - 3 * _HEADING)
        working = working_set(ledger, candidates, for_text, tail)
        left -= count(working)
        for_names = min(left, int(_MOST_NAMES * draft.room)) - _HEADING
        named = names(ledger, candidates, for_names, "\n".join([requested, *short, working, tail]))
        left -= count(named)
    if left > max(allowance // 10, 3 * _HEADING):
        whole = count(requested) + left - _HEADING
        words = count(requests(draft, asked, wording, max(share, whole - conclusions), whole, 0))
        requested = requests(draft, asked, wording, max(share, whole - conclusions), whole, whole - words)
    return [earlier, standing, pinned, requested, summary, *facts, working, named]


def _as_folded(draft: Draft, turn: Turn, end: int) -> Turn:
    """A turn without a conclusion that the tail shows, or that the role policy drops."""
    hidden = turn.concluded_at >= end or draft.terms.config.roles.get("assistant") == "drop"
    return replace(turn, conclusion="") if hidden or draft.protected(turn.concluded_at) else turn


def _tail_texts(draft: Draft, end: int) -> list[str]:
    spots = (spot for spot in draft.spots(end) if spot.part.kind is not Kind.THINKING)
    return [getattr(draft.edit_of(spot), "text", spot.part.text) for spot in spots]
