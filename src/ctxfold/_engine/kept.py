"""What outlives a fold: system messages, and the steps that something after the fold depends on.

A step stays if the provider would refuse the tail without it. While there is room, so does a step whose call is
still running, that loaded a tool, or that has an image of the request in progress. Each is trimmed to the parts that
are needed. System messages that are only text are chosen with the other injected blocks, in `checkpoint/standing.py`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .._core import markers
from .._core.edits import Replace
from .._core.history import COMPACTION, History, Message, Part, Size, Spot, Step
from . import tuning
from .facts import Facts
from .view import DraftView

Place = tuple[int, int]
Trims = dict[Place, str]
"""The text that stands in for a part. An empty text leaves the part out."""


class Kept(NamedTuple):
    """The fields of a fold that say what stays, and about how large that is."""

    messages: tuple[int, ...]
    trimmed: tuple[tuple[int, int, str], ...]
    tokens: int
    media: frozenset[Place]
    """The places of the user's images and documents that stay."""


def kept_by_fold(view: DraftView, facts: Facts, end: int, spare: float, for_media: Size) -> Kept:
    """What stays of the first `end` messages. `spare` is for the steps that the provider does not insist on."""
    history = view.history
    messages, trims = _system_messages(facts, end)
    steps = _Steps(view, end)
    steps.add(tie.earlier for tie in history.ties if tie.earlier.at < end <= tie.later.at)
    for spot in _running(history, end):
        spare -= steps.add([spot], within=spare)
    provided = {name for spot in history.providing if spot.at >= end for name in spot.part.provides}
    for spot in _providing(history, end):
        if not provided.issuperset(spot.part.provides):
            spare -= steps.add([spot], within=spare)
            if steps.shows(spot):
                provided.update(spot.part.provides)
    media = [spot for spot in facts.open_media if spot.at < end and not isinstance(view.edit_of(spot), Replace)]
    for spot in media:
        size = history.messages[spot.at].sizes[spot.slot]
        if size.fits_in(for_media):
            for_media = for_media.less(Size(steps.add([spot], within=for_media.tokens), size.bytes, size.images))

    messages, trims = messages | steps.messages, trims | steps.trims
    trimmed = tuple((*place, trims[place]) for place in sorted(trims))
    shown = frozenset(spot.place for spot in media if steps.shows(spot))
    return Kept(tuple(sorted(messages)), trimmed, _tokens(view, messages, trims), shown)


def is_required(system_message: Message) -> bool:
    """Whether a system message is more than text, and so may add or remove tools."""
    return any(part.kind != "text" for part in system_message.parts)


def _system_messages(facts: Facts, end: int) -> tuple[set[int], Trims]:
    """The system messages that stay whatever their size."""
    history = facts.history
    kept: set[int] = set()
    trims: Trims = {}
    has_compaction = False
    # Results are in user messages too, as far as a system message's lifetime goes.
    places = reversed(range(len(history.messages)))
    last_user = next((at for at in places if history.messages[at].role in ("user", "tool")), -1)
    for at in reversed(range(end)):
        message = history.messages[at]
        if not message.instructs or message.marked:
            continue
        if message.role != "system":  # A provider's compaction, which sums up all changes of tools before it.
            trims |= {(at, slot): "" for slot in range(len(message.parts) - 1)}
            return kept | {at}, trims
        expired = [slot for slot, part in enumerate(message.parts) if part.expires and at < last_user]
        if expired and len(expired) == len(message.parts):
            continue
        is_compaction = any(part.name == COMPACTION for part in message.parts)
        if is_compaction and has_compaction:  # The provider's own compaction covers its earlier ones.
            continue
        if facts.system_policy == "keep" or is_required(message):
            kept.add(at)
            trims |= {(at, slot): "" for slot in expired}
            has_compaction |= is_compaction
    return kept, trims


def _running(history: History, end: int) -> list[Spot]:
    """The calls before `end` that have not had their last result, newest first."""
    ended = {tie.earlier.place for tie in history.ties if tie.later.part.kind == "result" and _is_last(tie.later)}
    running = []
    for call in reversed(history.open_calls):
        own = (result for other, result in history.step_at(call.at).pairs if other.place == call.place)
        if call.at < end and call.place not in ended and not any(map(_is_last, own)):
            running.append(call)
    return running


def _is_last(result: Spot | None) -> bool:
    return result is not None and not result.part.stays_open


def _providing(history: History, end: int) -> list[Spot]:
    """The parts before `end` that provide something. The part whose tool was called last comes first."""
    spots = [spot for spot in history.providing if spot.at < end and not history.messages[spot.at].instructs]
    if not spots:
        return []
    last_call = {call.part.name: step.start for step in history.steps for call, _ in step.pairs}

    def last_use(spot: Spot) -> int:
        if spot.part.kind != "result" and history.messages[spot.at].role == "user":
            return len(history.messages) + spot.at  # An instruction is in use all the time.
        return max(spot.at, *(last_call.get(name, 0) for name in spot.part.provides))

    return sorted(spots, key=lambda spot: (last_use(spot), spot.at), reverse=True)


class _Steps:
    """The steps that stay so far."""

    def __init__(self, view: DraftView, end: int) -> None:
        self._view, self._history = view, view.history
        self._needed: dict[Step, set[Place]] = {}
        self._kept: dict[Step, tuple[set[int], Trims]] = {}
        # A part brings what it needs, and also what came of it. Otherwise a call would seem to be still running.
        self._partners: defaultdict[Place, list[Spot]] = defaultdict(list)
        for earlier, later in view.history.ties:
            if later.at < end:
                self._partners[later.place].append(earlier)
                if not later.part.stays_open:
                    self._partners[earlier.place].append(later)

    @property
    def messages(self) -> set[int]:
        return {at for messages, _ in self._kept.values() for at in messages}

    @property
    def trims(self) -> Trims:
        return {place: text for _, trims in self._kept.values() for place, text in trims.items()}

    def shows(self, spot: Spot) -> bool:
        """Whether a part stays as it is."""
        messages, trims = self._kept.get(self._history.step_at(spot.at), ((), {}))
        return spot.at in messages and spot.place not in trims

    def add(self, spots: Iterable[Spot], within: float | None = None) -> int:
        """Keep some parts and all that they bring, unless that takes more than `within`. Returns the tokens added."""
        needed: dict[Step, set[Place]] = {}
        kept: dict[Step, tuple[set[int], Trims]] = {}
        waiting = list(spots)
        while waiting:
            grown = set()
            for spot in waiting:
                step = self._history.step_at(spot.at)
                places = needed.setdefault(step, set(self._needed.get(step, ())))
                if spot.place not in places:
                    places.add(spot.place)
                    grown.add(step)
            kept |= {step: _trimmed(self._view, step, needed[step]) for step in grown}
            shown = (place for step in grown for place in _shown(self._history, *kept[step]))
            waiting = [partner for place in shown for partner in self._partners.get(place, ())]
        added = sum(_tokens(self._view, *new) for new in kept.values())
        added -= sum(_tokens(self._view, *self._kept[step]) for step in kept if step in self._kept)
        if within is not None and added > within:
            return 0
        self._needed |= needed
        self._kept |= kept
        return added


def _trimmed(view: DraftView, step: Step, needed: set[Place]) -> tuple[set[int], Trims]:
    """The messages of a step that stay, and what goes from them. Reasoning stays with all items that followed it."""
    messages = view.history.messages
    spots = [spot for spot in view.history.spots(step.start, step.end) if messages[spot.at].role != "system"]
    trims = {spot.place: "" for spot in spots if spot.part.signed and view.drops_thinking}
    if step.broken:  # A repair writes the whole step.
        return {spot.at for spot in spots}, trims

    needed = needed | {spot.place for pair in step.pairs if _is_needed(pair, step, needed) for spot in pair if spot}
    holders = {at for at, _ in needed}
    for call, result in step.pairs:
        if result is None or result.place in needed:
            continue
        if call.at < step.start:
            trims[result.place] = ""
        elif call.at in holders and result.at in holders and not (call.part.rigid or result.part.rigid):
            trims[call.place] = trims[result.place] = ""
        elif not result.part.rigid and messages[result.at].sizes[result.slot].tokens > tuning.SMALLEST_EXCERPT:
            trims[result.place] = markers.folded(result.part.id)
    paired = {spot.place for pair in step.pairs for spot in pair if spot}
    for spot in spots:
        if spot.place not in needed and spot.place not in paired and _is_spare(spot.part):
            is_block = len(spot.part.path) > 1
            if (spot.at in holders and is_block) or messages[spot.at].role == "user":
                trims[spot.place] = ""
    for at in {spot.at for spot in spots if spot.place in needed and spot.part.kind == "media"}:
        texts = (spot.place for spot in spots if spot.at == at and spot.part.kind == "text" and spot.place in trims)
        if first_text := next(texts, None):
            trims[first_text] = markers.ATTACHED
    kept = {spot.at for spot in spots if trims.get(spot.place) != ""}
    return kept, {place: text for place, text in trims.items() if place[0] in kept}


def _is_needed(pair: Sequence[Spot | None], step: Step, needed: set[Place]) -> bool:
    """A call and its result go together, unless the call is in an earlier step."""
    return any(spot and spot.at >= step.start and spot.place in needed for spot in pair)


def _is_spare(part: Part) -> bool:
    """Whether a part can be left out of a message that stays. A part without text is a mark that costs nothing."""
    if part.kind == "other":
        return bool(part.text) and not part.rigid
    return part.kind in ("text", "media", "summary") and not part.rigid


def _shown(history: History, messages: Iterable[int], trims: Mapping[Place, str]) -> Iterator[Place]:
    for at in messages:
        yield from (spot.place for spot in history.spots(at, at + 1) if trims.get(spot.place) != "")


def _tokens(view: DraftView, messages: Iterable[int], trims: Mapping[Place, str]) -> int:
    history = view.history
    tokens = sum(history.messages[at].size.tokens for at in messages)
    for (at, slot), text in trims.items():
        tokens += view.count(text or markers.NO_THINKING) - history.messages[at].sizes[slot].tokens
    return tokens
