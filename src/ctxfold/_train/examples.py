"""What the engine had to choose from at each fold, and which of it the next steps needed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import NamedTuple

from .._core.errors import CannotFit
from .._replay import Recording
from .._replay.needs import text_of
from .._service import Choices, Meter, choices
from .._text.passages import blocks_containing
from .._text.ranker import Features
from .lesson import Lesson

_HORIZON = 25  # Replies. What is needed later than that is the next checkpoint's to keep.
_SAMPLED = 0.05  # The share that is used of the names that were not needed, which are nearly all.


class Example(NamedTuple):
    """A name or a block, which stands for `weight` such examples."""

    sightings: Sequence[Features]
    needed: bool
    weight: float = 1


def examples(lesson: Lesson) -> Iterator[Example]:
    """The examples of every fold. Features come from the history before it, and only labels from what followed."""
    recording, random = lesson.recording, Random(0)
    for number, end, (pieces, sightings) in _folds(lesson):
        tail = "".join(map(text_of, recording.history.messages[end : recording.replies[number].start]))
        names, lines = _needed(recording, number, tail)
        for blocks, features in pieces:
            needed = set(blocks_containing(lines, "".join(blocks), blocks))
            for at, block in enumerate(blocks):
                if block.strip() not in tail:
                    yield Example([features[at]], at in needed)
        for name, found in sightings.items():
            if name.lstrip("./") in names:
                yield Example(found, True)
            elif random.random() < _SAMPLED and name not in tail:
                yield Example(found, False, 1 / _SAMPLED)


def _folds(lesson: Lesson) -> Iterator[tuple[int, int, Choices]]:
    """For each fold: the number of the reply that it came before, how many messages it took, and its choices."""
    recording, service, end = lesson.recording, lesson.service(None), 0
    whole, meter = recording.request, Meter(service.config)
    for number, reply in enumerate(recording.replies):
        request, before = whole.rebuilt(whole.messages[: reply.start])[1], end
        with suppress(CannotFit):
            end = lesson.view(service, request).report.messages_folded
        if end > before:
            yield number, end, choices(meter, recording.open(request), end, lesson.plans.get(reply.start))


def _needed(recording: Recording, first: int, shown: str) -> tuple[set[str], list[str]]:
    """The names and the passages that the next replies use, unless the tail or a step in between shows them."""
    names, lines, read = set[str](), list[str](), recording.replies[first].start
    for reply, needs in zip(recording.replies[first:][:_HORIZON], recording.needs[first:], strict=False):
        shown += "".join(map(text_of, recording.history.messages[read : reply.start]))
        names |= {name for name in needs.names if name not in shown}
        lines += [line for line in needs.lines if line not in shown]
        read = reply.start
    return names, lines
