"""Choosing which injected blocks stay, and writing the sections that show them.

Blocks keep the authority that they had. A system message stays a system message, and the others are grouped by where
they came from. What cannot stay whole is named.
"""

from collections.abc import Iterable
from functools import cached_property

from ..._content.quoting import quote, section
from ..._content.rules import RULE_WORD
from ..._content.shortening import one_line, shorten
from ..._content.standing import Source, Standing
from ..._core import markers
from .. import tuning
from ..facts.ledger import Ledger
from ..kept import is_required
from ..wording import Wording

_SECTIONS: dict[Source, str] = {
    "harness": "standing",
    "system": "standing",
    "unknown": "set_apart",
    "loaded": "in_results",
    "result": "in_results",
}
_OPENING = 80  # Characters that tell the agent which block is meant.


class StandingSections:
    """The blocks of one ledger. Call `keep` before asking what stays.

    If the user's words are `crowded`, nothing that a page or a server may have written gets any room.
    """

    def __init__(self, ledger: Ledger, wording: Wording, trigger: int, crowded: bool = False) -> None:
        self._crowded = crowded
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

    def with_more_from_results(self, limit: int) -> str:
        """The section for what came inside results, with more of its blocks, within this many more tokens."""
        ranked = self._within_shares(self._trigger)
        missing = [block for block in ranked if block.source == "result" and block not in self._whole]
        return self._section("in_results", self._whole.union(self._affordable(missing, limit)[0]))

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
        limit = min(limit, int(tuning.STANDING * self._trigger)) - self._headings
        ranked = self._within_shares(int(tuning.FROM_RESULTS * self._trigger))
        whole, left = self._affordable(ranked, limit)
        if len(whole) < len(ranked):
            for_naming = min(limit // 4, tuning.NAMING * min(tuning.MOST_NAMED, len(ranked) - len(whole) + 1))
            whole, left = self._affordable(ranked, limit - for_naming)
            left += for_naming
        return set(whole), self._naming(set(whole), left)

    @cached_property
    def _ranked(self) -> dict[Standing, bool]:
        """The blocks, the most needed first, each with whether it is an older one of a series.

        What opened the conversation comes first, with the newest block of each kind. Of those, small ones come before
        large, what can be loaded again after that, and last what a page or a server may have written.
        """
        replies = (step.start for step in self._ledger.steps if step.is_reply)
        first_reply = next(replies, self._ledger.end)
        newest = {(block.source, block.kind): block for block in self._blocks}

        def is_older(block: Standing) -> bool:
            return block.at >= first_reply and newest[block.source, block.kind] is not block

        def rank(block: Standing) -> tuple[bool, bool, bool, int]:
            size_or_age = -block.at if is_older(block) else self._cost(block)
            return _is_remote(block), is_older(block), block.source in ("loaded", "result"), size_or_age

        blocks = (block for block in self._blocks if not (self._crowded and _is_remote(block)))
        return {block: is_older(block) for block in sorted(blocks, key=rank)}

    def _within_shares(self, for_results: int) -> list[Standing]:
        """The ranked blocks, without those that would let a long series, or the ends of results, take over."""
        found, for_older = [], int(tuning.SERIES * self._trigger)
        for block, is_older in self._ranked.items():
            as_older, as_result = self._cost(block) * is_older, self._cost(block) * (block.source == "result")
            if as_older <= for_older and as_result <= for_results:
                found.append(block)
                for_older, for_results = for_older - as_older, for_results - as_result
        return found

    def _affordable(self, blocks: Iterable[Standing], limit: int) -> tuple[list[Standing], int]:
        """The blocks that fit, and the tokens that they leave."""
        found = []
        for block in blocks:
            if self._cost(block) <= limit:
                found.append(block)
                limit -= self._cost(block)
        return found, limit

    def _naming(self, whole: set[Standing], limit: int) -> dict[Standing, str]:
        """Each has its opening and a ref. Instructions that may not be there to load get a longer excerpt."""
        missing = [block for block, is_older in self._ranked.items() if block not in whole and not is_older]
        count, named = self._facts.count, {}
        for block in missing[: tuning.MOST_NAMED]:
            entry = self._missing_entry(block, one_line(block.text, _OPENING))
            if count(entry) < limit:
                named[block] = entry
                limit -= count(entry) + 1
        cut = [block for block in named if block.source not in ("loaded", "result")]
        size = min(limit, int(tuning.SERIES * self._trigger)) // max(1, len(cut))
        if size >= tuning.SMALLEST_SECTION:
            named |= {block: self._missing_entry(block, shorten(block.text, size, count, RULE_WORD)) for block in cut}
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
        if others := self._facts.standing[block]:
            notes += (wording["counter"].format(count=others),)
        if notes:
            name = f"{name} ({'; '.join(notes)})".lstrip()
        return f"- {name}:" if name else "-"

    @cached_property
    def _latest_request(self) -> int:
        turns = self._facts.dialogue.turns
        return max((turn.at for turn in turns if turn.words.way == "message" and turn.at < self._ledger.end), default=0)


def _is_remote(block: Standing) -> bool:
    return block.source == "result" and block.call is not None and block.call.kind in ("search", "other")
