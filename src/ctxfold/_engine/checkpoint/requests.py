"""The Requests section, which keeps promise 5.

When the user's words outgrow their share, long pastes are clipped first, then the oldest turns go, and turns that
state a rule go last. Pinned turns and the request being worked on outlast all of those.
"""

import re
from collections.abc import Sequence

from ..actions import safe
from ..clip import fair_share, one_line, shorten
from ..draft import Draft
from .turns import Turn
from .wording import Wording, quote, section

RULE = re.compile(
    r"\b(?:never|always|must|do not|don['’]?t|avoid|only (?:use|ever)|make sure|from now on|remember|rules?|forbidden"
    r"|not allowed|under no circumstances|no \w+ without|should(?: not|n['’]t)|ask (?:me )?(?:first|before)|stay away"
    r"|nunca|siempre|sempre|jamais|toujours|niemals|immer|никогда|всегда|нельзя)\b"
    r"|不要|不能|不得|不准|不许|不可|别[动改用删碰再]|禁止|严禁|切勿|请勿|必须|必須|务必|一律|始终|永远|总是|一定要|只能|只用|记住|规则|绝不"
    r"|必ず|絶対|ないで|常に|절대|항상|반드시",
    re.IGNORECASE,
)
_PASTE = 500  # Tokens. A turn above this is a long paste.
_CLIPPED_PASTE = 150
_CONCLUSIONS = (1200, 400, 200)  # Characters for the newest conclusions, and then for each older one.


def requests(draft: Draft, turns: Sequence[Turn], wording: Wording, share: int, most: int, spare: int) -> str:
    """The turns within `share` tokens, or `most` for those that outlast the rest, and `spare` for conclusions."""
    entries = choose(draft, turns, wording, min(share, most), most)
    count = draft.terms.count
    caps = iter(_CONCLUSIONS)
    for number in sorted(entries, reverse=True):
        if text := turns[number].conclusion:
            cap = max(next(caps, _CONCLUSIONS[-1]), 4 * spare // (number + 1))
            note = f"\n{wording['conclusion']}{quote(one_line(safe(text, draft.terms.config), cap))}"
            if (cost := count(note)) <= spare:
                entries[number] += note
                spare -= cost

    lines, expected = [], 0
    for number in [*sorted(entries), len(turns)]:
        if number > expected and entries:
            lines.append(wording["turns_left_out"].format(count=number - expected))
        lines += [entries[number]] if number in entries else []
        expected = number + 1
    return section(wording["requests"], lines)


def choose(draft: Draft, turns: Sequence[Turn], wording: Wording, share: int, most: int) -> dict[int, str]:
    """The entries for the turns that stay, by their numbers."""
    count = draft.terms.count

    def entry(turn: Turn, cap: int | None = None) -> str:
        text, status = turn.text, wording[turn.status]
        if cap is not None and (text := shorten(text, cap - 25, count, RULE)) != turn.text:
            status = wording["part_left_out"].format(status=status)
        media = "\n" + wording["attached"].format(what=", ".join(sorted(set(turn.media)))) if turn.media else ""
        return wording["request"].format(status=status) + quote(text) + media

    entries = {number: entry(turn) for number, turn in enumerate(turns)}
    costs = {number: count(text) + 1 for number, text in entries.items()}

    def clip(numbers: list[int], allowance: int, least: int, above: int) -> None:
        long = [number for number in numbers if costs[number] > above]
        short = sum(costs[number] for number in numbers) - sum(costs[number] for number in long)
        cap = max(least, fair_share([costs[number] for number in long], allowance - short))
        for number in long:
            if costs[number] > cap:
                entries[number] = entry(turns[number], cap)
                costs[number] = count(entries[number]) + 1

    def drop(numbers: list[int], allowance: int) -> None:
        excess = sum(costs[number] for number in numbers) - allowance
        if excess > 0:
            excess += 10  # For the line that says so.
            # The same words a second time tell least.
            newest = {turns[number].text: number for number in numbers}
            rule = {number: bool(RULE.search(turns[number].text)) for number in numbers}
            for number in sorted(numbers, key=lambda n: (newest[turns[n].text] == n and rule[n], n)):
                if excess > 0:
                    excess -= costs[number]
                    del entries[number]

    first = [n for n, turn in enumerate(turns) if turn.status == "in_progress" or draft.protected(turn.at)]
    rest = sorted(entries.keys() - set(first))
    # However long the live request is, it leaves the others some room, where the rules are.
    set_aside = min(share // 2, sum(min(costs[number], _CLIPPED_PASTE) for number in rest))
    clip(first, most - set_aside, 50, 50)
    # Without the live request the agent could do nothing, so it stays even if the view then cannot fit.
    drop(first[:-1], most - set_aside - sum(costs[number] for number in first[-1:]))
    taken = sum(costs[number] for number in first if number in entries)
    allowance = min(most - taken, max(share - taken, share // 2))
    clip(rest, allowance, _CLIPPED_PASTE, min(_PASTE, max(_CLIPPED_PASTE, allowance // 3)))
    drop(rest, allowance)
    return entries
