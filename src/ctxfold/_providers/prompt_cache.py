"""The one model of a provider's prompt cache: what it costs, how long it lasts, and what it can find.

Each source overrides the one before: the model's name, what the request asks for, what the provider has reported, and
the settings. The timing of compactions and every figure of a saving go by the result.
"""

import math
import re
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from .models import OPENAI_NAMES
from .prices import USUAL, Rates, Tokens, rates

MINUTES_5, MINUTES_30, HOUR, DAY = 300, 1800, 3600, 86_400
MOST_MARKERS = 4
"""Claude refuses a request that has more."""
_LOOK_BACK = 20

# The first pattern that matches counts. Claude's other models take 1,024 tokens, as OpenAI's do.
_LEAST_TOKENS = (
    (r"claude-(?:opus-4[-.][56]|haiku-4[-.]5)(?!\d)|gemini-3", 4096),
    (r"claude-(?:opus-4[-.]7|mythos-preview|3(?:[-.]5)?-haiku)|gemini", 2048),
    (r"claude-(?:(?:opus|fable|mythos|haiku)-[5-9]|sonnet-(?:5[-.][5-9](?!\d)|[6-9]))", 512),
)
_FROM_GPT_5_6 = r"gpt-(?:5\.[6-9]|[6-9])"


class Asked(NamedTuple):
    """What a request says of its cache."""

    has_marker: bool = False
    lifetime: int = 0
    """In seconds, or 0 if the request names none."""
    in_memory: bool = False
    """OpenAI's short retention."""


class Overrides(NamedTuple):
    """The settings that the user gave. Prices are in plain tokens."""

    read: float | None = None
    write: float | None = None
    lifetime: float | None = None


_NOTHING_ASKED, _NO_OVERRIDES = Asked(), Overrides()


@dataclass(frozen=True, slots=True)
class CacheRules:
    """The cache that one request meets. Prices are looked up only when they are needed, since their table is slow."""

    model: str | None = None
    lasts: float = MINUTES_5
    """The idle seconds for which an entry can be counted on."""
    gone_after: float = math.inf
    """The idle seconds after which an entry is surely gone."""
    least: int = 1024
    """A shorter prefix is not cached."""
    look_back: int | None = None
    """An entry is found only within this many blocks before a marker. None if any unchanged prefix is found."""
    for_an_hour: bool = False
    """Whether writes have the higher price of Claude's long lifetime."""
    is_marked: bool = False
    """Whether the request asks for the cache. A gateway or a framework can still do so later."""
    is_used: bool = True
    overrides: Overrides = _NO_OVERRIDES
    bills_writes: bool = True
    """Whether new tokens are billed as writes. Most caches that need no marker bill them as plain ones."""

    def is_warm(self, idle: float) -> bool:
        """Whether the cache should hold a conversation after so many idle seconds. If not, it still may."""
        return idle <= self.lasts

    def is_cold(self, idle: float) -> bool:
        """Whether the cache has surely lost a conversation after so many idle seconds."""
        return idle > self.gone_after

    def corrected(self, reported: Tokens, idle: float = 0) -> "CacheRules":
        """These rules, given how the provider billed a request that came after so many idle seconds."""
        rules = replace(self, is_used=True)
        if self.look_back and not self.is_marked and reported.plain == reported.input >= self.least:
            return replace(rules, is_used=False)
        if reported.written_for_an_hour > reported.written:
            rules = replace(rules, for_an_hour=True)._lasting(HOUR)
        if not self.look_back and reported.input > reported.read:
            rules = replace(rules, bills_writes=reported.input > reported.read + reported.plain)
        if 0 < reported.read < self.least:
            rules = replace(rules, least=reported.read)
        # A smaller read can be the system prompt, which other conversations keep warm.
        if rules.is_cold(idle) and reported.read > 0.9 * reported.input:
            rules = rules._lasting(idle, math.inf)
        return rules

    def billed(self, tokens: int, unchanged: int, output: int = 0) -> Tokens:
        """How a prompt is billed, if the cache holds its first `unchanged` tokens. For a cold cache that is 0."""
        if tokens < self.least or not self.is_used:
            return Tokens(plain=tokens, output=output)
        read = min(unchanged, tokens) if unchanged >= self.least else 0
        if not self.bills_writes:
            return Tokens(read=read, plain=tokens - read, output=output)
        if self.for_an_hour:
            return Tokens(read=read, written_for_an_hour=tokens - read, output=output)
        return Tokens(read=read, written=tokens - read, output=output)

    def relative(self, prompt_tokens: int = 0, when: datetime | None = None) -> Rates:
        """The prices in plain input tokens. A model whose prices are not known has the usual ones."""
        listed = rates(self.model, when, prompt_tokens) or USUAL
        known, (read, write, _) = Rates(*(rate / listed.plain for rate in listed)), self.overrides
        if read is not None:
            known = known._replace(read=read)
        return known if write is None else known._replace(written=write, written_for_an_hour=write)

    def cost(self, tokens: Tokens, when: datetime | None = None) -> float:
        """The price of a request, in plain input tokens."""
        return self.relative(tokens.input, when).of(tokens)

    def dollars(self, tokens: Tokens, when: datetime | None = None) -> float | None:
        """The price of a request, on that day or else today. None if the model's prices are not known."""
        listed = rates(self.model, when, tokens.input)
        return listed.plain * self.cost(tokens, when) if listed else None

    @property
    def read(self) -> float:
        """The price of a token that the request before had too, in plain tokens."""
        return self.relative().read if self.is_used else 1

    @property
    def write(self) -> float:
        """The price of any other token, in plain tokens."""
        if not self.bills_writes and self.overrides.write is None:
            return 1
        prices = self.relative()
        return (prices.written_for_an_hour if self.for_an_hour else prices.written) if self.is_used else 1

    def _lasting(self, least: float, most: float = 0) -> "CacheRules":
        if self.overrides.lifetime is not None:
            return self
        return replace(self, lasts=max(self.lasts, least), gone_after=max(self.gone_after, least, most))


@lru_cache(maxsize=256)
def cache_rules(model: str | None, asked: Asked = _NOTHING_ASKED, overrides: Overrides = _NO_OVERRIDES) -> CacheRules:
    """The cache of a request, before the provider has reported on it."""
    name = (model or "").lower()
    least = next((tokens for pattern, tokens in _LEAST_TOKENS if re.search(pattern, name)), 1024)
    rules = CacheRules(model, least=least, is_marked=asked.has_marker, overrides=overrides)
    lifetime = asked.lifetime or MINUTES_5
    if re.search(OPENAI_NAMES, name):
        # OpenAI promises a least lifetime, and keeps an entry for up to a day unless the retention is `in_memory`.
        lasts = asked.lifetime or (MINUTES_30 if re.search(_FROM_GPT_5_6, name) else MINUTES_5)
        rules = replace(rules, lasts=lasts, gone_after=max(lasts, HOUR if asked.in_memory else DAY))
    elif "claude" in name:
        rules = replace(rules, lasts=lifetime, gone_after=lifetime, look_back=_LOOK_BACK, for_an_hour=lifetime >= HOUR)
    elif asked.has_marker or not name:  # Others that take Claude's markers have its lifetimes, which are the default.
        rules = replace(rules, lasts=lifetime, gone_after=lifetime, for_an_hour=lifetime >= HOUR)
    else:  # Google keeps an entry for up to a day. Of the rest, few name a limit.
        rules = replace(rules, lasts=lifetime, gone_after=DAY if "gemini" in name else 7 * DAY)
    if overrides.lifetime is not None:
        rules = replace(rules, lasts=overrides.lifetime, gone_after=overrides.lifetime)
    return rules
