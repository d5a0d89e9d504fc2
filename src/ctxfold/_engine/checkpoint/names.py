"""The Names section: paths, symbols, ids, hashes and URLs, ranked by how likely they are to be needed again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..._meaning.actions import Action
from ..._text.names import names_in, shorter_names
from ..._text.pack import Item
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
    """The names, grouped under where they came from. Call `offer` first."""

    def __init__(self, ledger: Ledger, wording: Wording, candidates: Sequence[Span], room: int) -> None:
        self._count, self._folder, self._title = ledger.facts.count, ledger.folder, wording["names"]
        odds, self._seen_in = _odds(ledger.facts, candidates, room)
        ends_of_urls = {name.partition("://")[2] for name in odds if name.startswith(("https://", "http://"))}
        self._rates = {name: odds[name] / (len(name) + tuning.SHORT_NAME) for name in odds if name not in ends_of_urls}
        """The odds for each character, so that a long name must be likelier."""
        self._ranked = sorted(self._rates, key=self._rates.__getitem__, reverse=True)
        self._entries: dict[Item, tuple[str, str]] = {}
        self._shown: set[str] = set()
        self.items: list[Item] = []

    def offer(self, shown: str, limit: int) -> None:
        """Offer the best names within part of a limit, in place of any earlier offer.

        Those in `shown` are left out, and so are those that were shown at an earlier offer.
        """
        new = set(names_in(shown)) - self._shown
        self._shown.update(new, *map(shorter_names, [name for name in new if "/" in name or "." in name]))
        covered = set(self._shown)
        count, limit = self._count, int(tuning.MOST_NAMES * limit)
        section_heading = heading(self._title, count)
        labels: dict[str, Item] = {}
        self._entries, spelt_out = {}, 0
        for name in self._ranked:
            label = self._seen_in[name]
            if name in covered or name == label:
                continue
            # The likeliest paths are spelt out, since a call is less often wrong if it can copy one.
            written = self._folder.shortened(name)
            if written != name and spelt_out < 2 * tuning.MOST_NAMED:
                written, spelt_out = name, spelt_out + 1
            if label not in labels:
                labels[label] = Item(count(label) + 3, needs=(section_heading,))
            cost = count(written)
            worth = tuning.NAMES * cost * self._rates[name] ** tuning.ODDS
            self._entries[Item(cost, worth, Tier.OPEN, needs=(labels[label],))] = label, written
            covered.update(shorter_names(name))
            if (limit := limit - cost) < 0:
                break
        self.items = [*self._entries, *labels.values(), section_heading]

    def text(self, chosen: Chosen) -> str:
        groups: defaultdict[str, list[str]] = defaultdict(list)
        for item, (label, written) in self._entries.items():
            if item in chosen:
                groups[label].append(written)
        return section(self._title, (f"- {label}: {' '.join(found)}" for label, found in groups.items()))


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
        rated += [(mention.odds * shared_odds, mention) for mention in mentions]
    rated.sort(key=lambda pair: -pair[0])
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
