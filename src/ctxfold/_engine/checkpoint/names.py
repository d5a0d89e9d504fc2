"""The Names section: paths, symbols, ids, hashes and URLs, ranked by how likely they are to be needed again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter

from ..._meaning.actions import Action
from ..._text.names import names_in, shorter_names
from ..._text.pack import Item, Leaf
from ..._text.quoting import section
from ..._text.ranker import Features
from .. import tuning
from ..facts import Facts
from ..facts.ledger import Ledger
from ..facts.step import Mention, short_path
from ..wording import Wording
from .candidates import Span
from .offers import Chosen, Tier, heading
from .wanted import WANTED

_BYTES_A_TOKEN, _MOST_BYTES = 40, 1_500_000  # Of the newest steps that are searched. They only bound the time.


class Names:
    """Offers the best names that `shown` lacks, up to `limit` tokens. They are grouped under where they came from."""

    def __init__(
        self, ledger: Ledger, wording: Wording, candidates: Sequence[Span], room: int, shown: str, limit: int
    ) -> None:
        self._title, count = wording["names"], ledger.facts.count
        odds, seen_in = _odds(ledger.facts, candidates, room)
        covered = _covered_by(shown)
        covered.update([name.partition("://")[2] for name in odds if "://" in name])
        # The odds for each character, so that a long name must be likelier.
        rates = {name: its / (len(name) + tuning.SHORT_NAME) for name, its in odds.items() if name not in covered}
        section_heading = heading(self._title, count)
        labels: dict[str, tuple[Item]] = {}
        self._written: dict[Item, str] = {}
        spelt_out, shortened, tier = 0, ledger.folder.shortened, Tier.OPEN
        for name in sorted(rates, key=rates.__getitem__, reverse=True):
            label = seen_in[name]
            if name in covered or name == label:
                continue
            if limit <= 0:
                break
            # The likeliest paths are spelt out, since a call is less often wrong if it can copy one.
            written = shortened(name)
            if written != name and spelt_out < 2 * tuning.MOST_NAMED:
                written, spelt_out = name, spelt_out + 1
            if label not in labels:
                labels[label] = (Item(count(label) + 3, needs=(section_heading,)),)
            cost = count(written)
            worth = tuning.NAMES * cost * rates[name] ** tuning.ODDS
            self._written[Leaf(cost, worth, tier, needs=labels[label])] = written
            covered.update(shorter_names(name))
            limit -= cost
        self.items = list(self._written)
        self._labels = {item: label for label, (item,) in labels.items()}

    def text(self, chosen: Chosen) -> str:
        groups: defaultdict[str, list[str]] = defaultdict(list)
        for item, written in self._written.items():
            if item in chosen:
                groups[self._labels[item.needs[0]]].append(written)
        return section(self._title, (f"- {label}: {' '.join(found)}" for label, found in groups.items()))


def _covered_by(text: str) -> set[str]:
    """The names in a text, and those that can be read off them."""
    names = names_in(text)
    return set(names).union(*map(shorter_names, [name for name in names if "/" in name or "." in name]))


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
    unread = min(_BYTES_A_TOKEN * room, _MOST_BYTES)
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
        for mention in mentions:
            rated.append((mention.odds * shared_odds, mention))
    rated.sort(key=itemgetter(0), reverse=True)
    odds: dict[str, float] = {}
    seen_in: dict[str, str] = {}
    unread = room // 2  # No more names than this could ever be shown.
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
