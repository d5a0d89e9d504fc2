"""What the engine had to choose from at each fold, and which of it the next steps needed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import NamedTuple

from .._core.errors import CannotFit
from .._core.ranker import Features
from .._driver.planning import terms_for
from .._engine.checkpoint.blocks import holding, spans
from .._engine.checkpoint.ledger import Ledger
from .._engine.checkpoint.names import sightings
from .._engine.checkpoint.wording import wording_for
from .._engine.draft import Draft
from .._replay import Transcript
from .._replay.needs import text_of
from .lesson import Lesson

_HORIZON = 25  # Replies. What is needed later than that is the next checkpoint's to keep.
_WORKING_SET = 0.5  # Of the target: about what a checkpoint has for it.
_SAMPLED = 0.05  # Of the names that were not needed, which are nearly all.


class Example(NamedTuple):
    """A name or a block. It stands for `weight` like it."""

    sightings: Sequence[Features]
    needed: bool
    weight: float = 1


def examples(lesson: Lesson) -> Iterator[Example]:
    """Those of every fold. The features come from the history up to it, and only the labels from what followed."""
    transcript, random = lesson.transcript, Random(0)
    for number, ledger in _folds(lesson):
        tail = "".join(map(text_of, ledger.history.messages[ledger.end :]))
        names, lines = _needed(transcript, number, tail)
        candidates = spans(ledger, int(_WORKING_SET * ledger.draft.target))
        for span in candidates:
            needed = set(holding(lines, span.text, span.blocks))
            for at, block in enumerate(span.blocks):
                if block.strip() not in tail:
                    yield Example([{**span.features, **span.extras.get(at, {})}], at in needed)
        seen = defaultdict[str, list[Features]](list)
        for mention, aged in sightings(ledger, candidates):
            features = {**mention.features, **aged}
            for name in mention.names:
                seen[name].append(features)
        for name, found in seen.items():
            if name.lstrip("./") in names:
                yield Example(found, True)
            elif random.random() < _SAMPLED and name not in tail:
                yield Example(found, False, 1 / _SAMPLED)


def _folds(lesson: Lesson) -> Iterator[tuple[int, Ledger]]:
    """The ledger of each fold, with the number of the reply that it came before."""
    transcript, compactor, end = lesson.transcript, lesson.compactor(None), 0
    whole, reader = transcript.request, transcript.reader()
    for number, reply in enumerate(transcript.replies):
        request, before = whole.rebuilt(whole.messages[: reply.start])[1], end
        with suppress(CannotFit):
            end = lesson.view(compactor, request).report.messages_folded
        if end > before:
            given = reader.read(opened := transcript.open(request))
            terms = terms_for(compactor.config, opened, transcript.count, given.original)
            draft = Draft(given.history, (), replace(terms, plan=lesson.plans.get(reply.start)))
            yield number, Ledger(draft, end, wording_for(draft))


def _needed(transcript: Transcript, first: int, shown: str) -> tuple[set[str], list[str]]:
    """The names and the passages that the next replies use, unless the tail or a step in between shows them."""
    names, lines, read = set[str](), list[str](), transcript.replies[first].start
    for reply, needs in zip(transcript.replies[first:][:_HORIZON], transcript.needs[first:], strict=False):
        shown += "".join(map(text_of, transcript.history.messages[read : reply.start]))
        names |= {name for name in needs.names if name not in shown}
        lines += [line for line in needs.lines if line not in shown]
        read = reply.start
    return names, lines
