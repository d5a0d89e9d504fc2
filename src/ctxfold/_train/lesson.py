"""A conversation to learn from, with what each of its replies needed, and the examples that it yields."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

from .._core.data import Json
from .._core.errors import CannotFit, InvalidInput
from .._core.owner import Owner
from .._core.report import View
from .._replay import Playthrough, Recording, Strategy, play
from .._replay.needs import text_of
from .._service import Ask, Choices, Meter, Service, choices
from .._settings.config import Config
from .._text.passages import blocks_containing
from .._text.ranker import Features

_HORIZON = 25  # Replies. What is needed later than that is the next checkpoint's to keep.
_SAMPLED = 0.05  # The share that is used of the names that were not needed, which are nearly all.


class Lesson(NamedTuple):
    """For a recorded conversation the needs are hindsight's, and the only plan is the one in its own todo tool."""

    recording: Recording
    plans: Mapping[int, tuple[str, ...]] = {}
    """The plan at each length of the history."""

    @classmethod
    def of_targets(cls, rows: Sequence[Json], config: Config) -> "Lesson":
        """The workflow that some targets were made from."""
        name, messages = str(rows[0].get("workflow")), [message for row in rows for message in row["added"]]
        recording = Recording(name, messages, {}, config)
        if len(recording.replies) != len(rows):
            raise InvalidInput(f"workflow {name}: each of its rows must add one reply")
        known = zip(recording.needs, rows, strict=True)
        recording.needs = [needs._replace(lines=frozenset(row["needs"])) for needs, row in known]
        return cls(recording, {r.start: tuple(row["plan"]) for r, row in zip(recording.replies, rows, strict=True)})

    def service(self, ranker: str | None) -> Service:
        """A service with the recording's settings that stores in memory and calls no model."""
        config = replace(self.recording.config, budget=self.recording.budget, window=None)
        return Service(replace(config, ranker=ranker, store=None, summarizer=None, fallback_summarizer=None))

    def view(self, service: Service, request: Any) -> View:
        """The view of one of the lesson's requests."""
        opened = self.recording.open(request)
        return service.prepare(opened, Owner(""), Ask(plan=self.plans.get(len(opened.messages)))).view

    def played(self, name: str, ranker: str | None) -> Playthrough:
        """The lesson's replay with a ranker's file, or with the default."""
        service = self.service(ranker)
        return play(self.recording, Strategy(name, lambda _: lambda request: self.view(service, request).request))


# What the engine had to choose from at each fold, and which of it the next steps needed.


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
