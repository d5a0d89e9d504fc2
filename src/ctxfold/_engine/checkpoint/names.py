"""The Names section: paths, symbols, ids, hashes and URLs, ranked by how likely they are to be needed again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..._meaning.actions import Action
from ..._text.names import names_in, shorter_names
from ..._text.quoting import section
from ..._text.ranker import Features
from .. import tuning
from ..facts import Facts
from ..facts.ledger import Ledger
from ..facts.step import Mention, short_path
from ..wording import Wording
from .candidates import Span
from .wanted import WANTED


def names(ledger: Ledger, wording: Wording, candidates: Sequence[Span], shown: str, limit: int, room: int) -> str:
    """The best names that `shown` lacks, grouped under where they came from."""
    facts, folder = ledger.facts, ledger.folder
    odds, seen_in = _odds(facts, candidates, room)
    covered = set(names_in(shown))
    covered.update(*map(shorter_names, [name for name in covered if "/" in name or "." in name]))
    worth = {name: odds[name] / (len(name) + tuning.NAME_COST) for name in odds if name not in covered}
    groups: defaultdict[str, list[str]] = defaultdict(list)
    spelt_out = 0
    for name in sorted(worth, key=lambda name: worth[name], reverse=True):
        label = seen_in[name]
        is_end_of_url = f"https://{name}" in odds or f"http://{name}" in odds
        if name in covered or name == label or is_end_of_url:
            continue
        # The likeliest paths are spelt out, since a call is less often wrong if it can copy one.
        written = folder.shortened(name)
        if written != name and spelt_out < tuning.PATHS_SPELT_OUT:
            written, spelt_out = name, spelt_out + 1
        limit -= facts.count(written)
        if label not in groups:
            limit -= facts.count(label) + 3
        if limit < 0:
            break
        groups[label].append(written)
        covered.update(shorter_names(name))
    return section(wording["names"], (f"- {label}: {' '.join(found)}" for label, found in groups.items()))


def sightings(facts: Facts, candidates: Sequence[Span], room: int) -> Iterator[tuple[Sequence[Mention], Features]]:
    """The mentions in wanted blocks and then in each recent step, newest first, with the features that they share."""
    for span in candidates:
        item = span.document.item
        label = short_path(item.path)
        if isinstance(item, Action):
            label = label or item.name
        for at, extra in span.extras.items():
            if (strength := extra.get(WANTED)) and (found := tuple(names_in(span.blocks[at]))):
                yield [Mention(found, label, {}, 1)], {"name": 1, "name.wanted": strength}
    unread = min(tuning.BYTES_SEARCHED * room, tuning.MOST_BYTES_SEARCHED)
    totals = facts.history.totals
    for age, step in zip(reversed(facts.ages), reversed(facts.steps), strict=True):
        yield step.mentions, {"name.age": age.steps, "name.turns": age.turns}
        unread -= totals[step.end].bytes - totals[step.start].bytes
        if unread < 0:
            break


def _odds(facts: Facts, candidates: Sequence[Span], room: int) -> tuple[dict[str, float], dict[str, str]]:
    """Each name's odds, which add up over its sightings, and where its likeliest sighting was."""
    rated: list[tuple[float, Mention]] = []
    for mentions, shared in sightings(facts, candidates, room):
        shared_odds = facts.ranker.odds(shared)
        rated += [(mention.odds * shared_odds, mention) for mention in mentions]
    rated.sort(key=lambda pair: -pair[0])
    odds: dict[str, float] = {}
    seen_in: dict[str, str] = {}
    unread = tuning.SIGHTINGS * room
    for mention_odds, mention in rated:
        for name in mention.names:
            if name in odds:
                odds[name] += mention_odds
            else:
                odds[name], seen_in[name] = mention_odds, mention.seen_in
        unread -= len(mention.names)
        if unread < 0:
            break
    return odds, seen_in
