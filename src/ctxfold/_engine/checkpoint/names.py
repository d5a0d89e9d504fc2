"""The ledger's names: paths, symbols, ids, hashes and URLs, ranked by how likely they are to be needed again."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import log
from typing import NamedTuple

from ..._core.history import Step
from ..._core.ranker import Features
from ..actions import actions, safe
from ..draft import Draft
from .blocks import Span
from .ledger import Ledger
from .turns import reply_text, said
from .wording import section

_SPLIT = bytes(byte if re.match(rb"[\w./-]", bytes([byte])) else 32 for byte in range(256))
# Prose is a run of letters with at most an opening capital, perhaps hyphenated. Short numbers tell nothing either.
_NO_NAME = re.compile(r"[A-Z]?[a-z]+(?:-[A-Z]?[a-z]+)?|[\d./-]{,4}|\d+[.-]\d+-*[A-Za-z]*|\d+-+\w+")
_PATH = re.compile(r"/|\.[a-z]{1,4}$")
_ID = re.compile(r"\d\d")
_ADDRESS = re.compile(r"https?://[^\s\"'`<>)\]\\]{4,200}")
_EMAIL = re.compile(r"\b[\w.+-]{1,64}@[\w-]{1,63}\.[\w.-]{2,100}")
_LONGEST = 200
_READ_BACK = 40  # Characters of old output to read, for each token of room.
_MOST_READ = 1_500_000
_SIGHTINGS = 0.4  # How many of the likeliest sightings to add up, for each token of room.
_COST = 12  # Characters that any name costs beside its own.


class Mention(NamedTuple):
    """The names of one shape in one text."""

    names: tuple[str, ...]
    source: str
    features: Features
    odds: float
    """While it is new."""


def names_in(text: str) -> dict[str, str]:
    """The words of a text that are not prose, each with its shape: path, id or symbol."""
    # Left in, the slash of a closing tag and the dot before a method would make words look like paths.
    data = text.encode("ascii", "replace").replace(b"</", b"  ").replace(b").", b"  ")
    words = dict.fromkeys(data.translate(_SPLIT).split())
    if max(map(len, words), default=0) > _LONGEST:  # Keep them out of the cache.
        words = dict.fromkeys(word for word in words if len(word) <= _LONGEST)
    found = dict(filter(None, map(_name, words)))
    if "://" in text:
        found |= {address.rstrip(".,;:"): "path" for address in _ADDRESS.findall(text)}
    if "@" in text:
        lines = (line for line in text.split("\n") if "@" in line)
        found |= {address.rstrip("."): "id" for line in lines for address in _EMAIL.findall(line)}
    return found


def sightings(ledger: Ledger, candidates: Sequence[Span]) -> Iterator[tuple[Mention, Features]]:
    """The mentions in recent steps, newest first, each with the features that change as it ages.

    A name in a block that is wanted has one more.
    """
    for span in candidates:
        for at, extra in span.extras.items():
            if (share := extra.get("block.wanted")) and (found := tuple(names_in(span.blocks[at]))):
                item = span.source.item
                yield (
                    Mention(found, _source(item.path) or getattr(item, "name", ""), {}, 1),
                    {"name": 1, "name.wanted": share},
                )
    draft, messages = ledger.draft, ledger.history.messages
    unread = min(_READ_BACK * draft.room, _MOST_READ)
    for age, step in zip(reversed(ledger.ages), reversed(ledger.history.steps), strict=True):
        aged = {"name.age": age.steps}
        for mention in _mentions(draft, step):
            yield mention, aged
        for message in messages[step.start : step.end]:
            unread -= message.size.bytes
        if unread < 0:
            break


def names(ledger: Ledger, candidates: Sequence[Span], limit: int, shown: str) -> str:
    """The best names that `shown` lacks, grouped under where they came from."""
    count, groups = ledger.count, defaultdict[str, list[str]](list)
    scores, sources = _scores(ledger, candidates)
    covered = set(names_in(shown))
    covered.update(*map(_pieces, [name for name in covered if "/" in name or "." in name]))
    worth = {name: score / (len(name) + _COST) for name, score in scores.items() if name not in covered}
    for name in sorted(worth, key=worth.__getitem__, reverse=True):
        if name not in covered and name != (source := sources[name]):
            limit -= count(name) + (0 if source in groups else count(source) + 3)
            if limit < 0:
                break
            groups[source].append(name)
            covered.update(_pieces(name))
    return section(ledger.wording["names"], (f"- {source}: {' '.join(found)}" for source, found in groups.items()))


def _scores(ledger: Ledger, candidates: Sequence[Span]) -> tuple[dict[str, float], dict[str, str]]:
    """Each name's odds, and the source of its likeliest sighting."""
    draft = ledger.draft
    ranker = draft.terms.ranker
    rated, last, odds = [], None, 1.0
    for mention, aged in sightings(ledger, candidates):
        last, odds = aged, odds if aged is last else ranker.odds(aged)  # A step's mentions share their age.
        rated.append((mention.odds * odds, mention))
    rated.sort(key=lambda pair: -pair[0])
    scores: dict[str, float] = {}
    sources: dict[str, str] = {}
    unread = _SIGHTINGS * draft.room
    for odds, (found, source, _, _) in rated:
        for name in found:
            if name in scores:
                scores[name] += odds
            else:
                scores[name], sources[name] = odds, source
        if (unread := unread - len(found)) < 0:
            break
    return scores, sources


@lru_cache(maxsize=1 << 16)
def _name(word: bytes) -> tuple[str, str] | None:
    name = word.decode().rstrip("./-").lstrip("-").removeprefix("//")
    if len(name) <= 4 or _NO_NAME.fullmatch(name):
        return None
    return name, "path" if _PATH.search(name) else "id" if _ID.search(name) else "symbol"


@lru_cache(maxsize=1 << 12)
def _pieces(name: str) -> tuple[str, ...]:
    """The shorter names that can be read off a name."""
    cuts = [match.start() for match in re.finditer(r"[./]", name)]
    return *(name[:cut] for cut in cuts), *(name[cut + 1 :] for cut in cuts)


def _source(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def _mentions(draft: Draft, step: Step) -> list[Mention]:
    if "names" not in step.memo:
        config, ranker = draft.terms.config, draft.terms.ranker
        texts = [(safe(reply_text(draft.history, step), config), "reply", "assistant", "assistant")]
        for _, passage in said(draft.history, step):
            speaker = "user" if passage.source == "typed" else "harness"
            texts.append((safe(passage.text, config), speaker, speaker, "user"))
        for action in actions(step, config):
            source = _source(action.path) or action.name
            texts += [(action.said, "call", source, "assistant"), (action.output, action.kind, source, "tool")]
        mentions = []
        for text, origin, source, role in texts:
            shapes = defaultdict[str, list[str]](list)
            for name, shape in names_in(text).items() if text and config.roles.get(role) != "drop" else ():
                shapes[shape].append(name)
            for shape, found in shapes.items():
                features = {"name": 1, f"name.{origin}": 1, f"name.{shape}": 1, "name.crowd": log(len(found))}
                mentions.append(Mention(tuple(found), source, features, ranker.odds(features)))
        step.memo["names"] = mentions
    known: list[Mention] = step.memo["names"]
    return known
