"""Choosing which injected blocks stay, and writing the sections that show them.

Blocks keep the authority that they had. A system message stays a system message, and the others are grouped by where
they came from. What cannot stay whole is named.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

from ..._core import markers
from ..._core.cache import cached_property
from ..._meaning.speakers import HARNESS_TAG
from ..._meaning.standing import Source, Standing
from ..._text.pack import Item, pack_in_order
from ..._text.quoting import quote, section
from ..._text.shortening import one_line, shorten
from .. import tuning
from ..facts.ledger import Ledger
from ..kept import is_required
from ..wording import Wording
from .offers import Chosen, Section, Tier, fading

_SECTIONS: dict[Source, str] = {
    "harness": "standing",
    "system": "standing",
    "unknown": "set_apart",
    "loaded": "in_results",
    "result": "in_results",
}
_OPENING = 80  # Characters that tell the agent which block is meant.
_NAMING = 60  # About the tokens of an entry with those.


@dataclass
class _Offer:
    items: list[Item]
    text: Callable[[Chosen], str]


class StandingSections:
    """The blocks of one ledger. Call `keep` before asking what stays.

    If the user's words are `crowded`, nothing that a page or a server may have written gets any room.
    """

    def __init__(self, ledger: Ledger, wording: Wording, trigger: int, target: int, crowded: bool = False) -> None:
        self._for_series, self._crowded = int(tuning.SERIES * target), crowded
        self._for_results = int(tuning.LITTLE * target)  # They get more only in place of other tool output.
        self._ledger, self._facts, self._wording, self._trigger = ledger, ledger.facts, wording, trigger
        messages = self._facts.history.messages
        self._blocks = [one for one in ledger.standing if one.source != "system" or not is_required(messages[one.at])]
        self._whole: set[Standing] = set()
        self._named: dict[Standing, str] = {}
        self._is_silent = False

    @cached_property
    def wanted(self) -> int:
        """The tokens that the blocks would take if nothing else needed the room."""
        whole, named = self._choice(self._trigger)
        return self._headings + sum(map(self._cost, whole)) + sum(map(self._facts.count, named.values()))

    @property
    def system_messages(self) -> list[int]:
        """The places of the system messages that stay."""
        return [block.at for block in self._blocks if block.source == "system" and block in self._whole]

    def keep(self, limit: int, says_what_is_missing: bool) -> None:
        """Choose the blocks within `limit` tokens. Those at the end of results get only a small part for now."""
        self._is_silent = not says_what_is_missing
        self._whole, self._named = self._choice(limit)

    def sections(self) -> dict[str, str]:
        """The text of each section, by its name."""
        return {name: self._section(name, self._whole) for name in _SECTIONS.values()}

    def from_results(self) -> Section:
        """The section for what came inside results. Its other blocks compete with all other tool output."""
        ranked = self._within_shares(self._trigger)
        missing = [block for block in ranked if block.source == "result" and block not in self._whole]
        costs = [self._cost(block) for block in missing]
        items = [
            Item(cost, tuning.DIGEST * cost * fading(place), Tier.OPEN)
            for cost, place in zip(costs, accumulate(costs), strict=True)
        ]
        blocks = dict(zip(items, missing, strict=True))
        return _Offer(
            items,
            lambda chosen: self._section("in_results", self._whole | {blocks[one] for one in items if one in chosen}),
        )

    def _section(self, name: str, whole: set[Standing]) -> str:
        entries = []
        has_unnamed = any(step.read_back and name in step.read_back.lacks for step in self._ledger.steps[:2])
        for block in self._blocks:
            if _SECTIONS[block.source] != name or (block.source == "system" and block in whole):
                continue
            if block in whole:
                entries.append(self._entry(block))
            elif block in self._named:
                entries.append(self._named[block])
            else:
                has_unnamed = True
        if has_unnamed and not self._is_silent:
            entries.append(self._wording["others_left_out"])
        return section(self._wording[name], entries)

    @cached_property
    def _headings(self) -> int:
        names = {_SECTIONS[block.source] for block in self._blocks}
        return sum(
            self._facts.count(section(self._wording[name], [self._wording["others_left_out"]])) for name in names
        )

    def _choice(self, limit: int) -> tuple[set[Standing], dict[Standing, str]]:
        """The blocks that stay whole, and the entries that name some of the others."""
        limit = min(limit, int(tuning.MAIN_SHARE * self._trigger)) - self._headings
        ranked = self._within_shares(self._for_results)
        whole = pack_in_order(ranked, self._cost, limit)
        if len(whole) < len(ranked):
            for_naming = min(limit // 4, _NAMING * min(tuning.MOST_NAMED, len(ranked) - len(whole) + 1))
            whole = pack_in_order(ranked, self._cost, limit - for_naming)
        return set(whole), self._naming(set(whole), limit - sum(map(self._cost, whole)))

    @cached_property
    def _ranked(self) -> dict[Standing, bool]:
        """The blocks, the most needed first, each with whether it is an older one of a series.

        What opened the conversation comes first, with the newest block of each kind, small ones before large. After
        those comes what arrived in results. There each tool has its turn, so that no one page or file takes over.
        """
        replies = (step.start for step in self._ledger.steps if step.is_reply)
        first_reply = next(replies, self._ledger.end)
        newest = {(block.source, block.kind): block for block in self._blocks if block.at >= first_reply}
        leading = {*list(newest.values())[: tuning.KINDS], *(block for block in self._blocks if block.name)}
        ranks: dict[Standing, tuple[bool, bool, int, bool, int]] = {}
        by_place: Counter[str] = Counter()
        by_outline: Counter[str] = Counter()
        for block in reversed(self._blocks):
            by_place[_place_of(block)] += block.source == "result"
            by_outline[block.outline] += 1
            is_older = block.at >= first_reply and block not in leading
            is_unlikely = _is_remote(block) or (block.source == "result" and not HARNESS_TAG.match(block.text))
            size_or_age = -block.at if is_older else self._cost(block)
            if by_outline[block.outline] <= tuning.READINGS and not (self._crowded and _is_remote(block)):
                from_call = block.source in ("loaded", "result")
                ranks[block] = is_unlikely, from_call, by_place[_place_of(block)], is_older, size_or_age
        return {block: ranks[block][3] for block in sorted(ranks, key=ranks.__getitem__)}

    def _within_shares(self, for_results: int) -> list[Standing]:
        """The ranked blocks, without those that would let a long series, or the ends of results, take over."""
        found, for_older = [], self._for_series
        for block, is_older in self._ranked.items():
            as_older, as_result = self._cost(block) * is_older, self._cost(block) * (block.source == "result")
            if as_older <= for_older and as_result <= for_results:
                found.append(block)
                for_older, for_results = for_older - as_older, for_results - as_result
        return found

    def _naming(self, whole: set[Standing], limit: int) -> dict[Standing, str]:
        """Each has its opening and a ref. Instructions that may not be there to load get a longer excerpt."""
        missing = [block for block in self._ranked if block not in whole]
        count, named = self._facts.count, {}
        for block in missing[: tuning.MOST_NAMED]:
            entry = self._missing_entry(block, one_line(block.text, _OPENING))
            if count(entry) < limit:
                named[block] = entry
                limit -= count(entry) + 1
        cut = [block for block in named if block.source not in ("loaded", "result") and not self._ranked[block]]
        size = min(limit, self._for_series) // max(1, len(cut))
        if size >= tuning.OPENING:
            named |= {block: self._missing_entry(block, shorten(block.text, size, count)) for block in cut}
        return named

    def _cost(self, block: Standing) -> int:
        if block.source == "system":
            return self._facts.history.messages[block.at].size.tokens
        return self._facts.count(self._entry(block)) + 1

    def _entry(self, block: Standing) -> str:
        return block.entry or self._label(block) + quote(block.text)

    def _missing_entry(self, block: Standing, excerpt: str) -> str:
        ref = markers.own_ref("text", self._facts.history.messages[block.at].ref(block.slot))
        return self._label(block, self._wording["load_again"], ref) + quote(excerpt)

    def _label(self, block: Standing, *notes: str) -> str:
        wording, name = self._wording, block.name
        if block.source == "system":
            name = wording["system_message"]
        elif block.call and not name:
            name = wording["after_call"].format(call=one_line(block.call.brief, _OPENING))
        if block.source == "result" and block.at < self._latest_request:
            notes += (wording["before_request"],)
        if notes:
            name = f"{name} ({'; '.join(notes)})".lstrip()
        return f"- {name}:" if name else "-"

    @cached_property
    def _latest_request(self) -> int:
        turns = self._facts.dialogue.turns
        return max((turn.at for turn in turns if turn.words.way == "message" and turn.at < self._ledger.end), default=0)


def _is_remote(block: Standing) -> bool:
    call = block.call
    return block.source == "result" and call is not None and (call.kind in ("search", "other") or "://" in call.command)


def _place_of(block: Standing) -> str:
    """The tool or the program in whose result a block came."""
    if block.source != "result" or block.call is None:
        return ""
    return f"{block.call.name} {block.call.command.partition(' ')[0]}"
