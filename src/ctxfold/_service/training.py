"""What the engine has to choose from at a fold, in the ranker's terms."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from .._engine.budget import Budget
from .._engine.checkpoint.names import sightings
from .._engine.checkpoint.wanted import candidates
from .._engine.facts import Facts
from .._engine.facts.ledger import Ledger
from .._engine.terms import Occasion
from .._formats.request import Request
from .._text.ranker import Features
from .meter import Meter

_WORKING_SET = 0.5  # Of the target: about what a checkpoint has for it.


class Blocks(NamedTuple):
    """A piece of a file or of an output, cut into blocks."""

    blocks: list[str]
    features: list[Features]
    """Those of each block."""


class Choices(NamedTuple):
    """The candidates for the working set and for the names."""

    pieces: list[Blocks]
    names: dict[str, list[Features]]
    """The features of each sighting."""


def choices(meter: Meter, request: Request, end: int, plan: tuple[str, ...] | None) -> Choices:
    """Those of a fold of the first `end` messages."""
    given = meter.reader.read(request)
    terms = meter.terms(request, given, meter.budget(request))
    terms = replace(terms, occasion=Occasion(plan=plan))
    facts, budget = Facts(given.history, terms, meter.workings().facts), Budget.of(terms)
    spans = candidates(Ledger(facts, end), int(_WORKING_SET * budget.target), meter.config.recent_files)
    pieces = [
        Blocks(span.blocks, [{**span.features, **span.extras.get(at, {})} for at in range(len(span.blocks))])
        for span in spans
    ]
    names: defaultdict[str, list[Features]] = defaultdict(list)
    for mentions, shared in sightings(facts, spans, budget.room):
        for mention in mentions:
            features = {**mention.features, **shared}
            for name in mention.names:
                names[name].append(features)
    return Choices(pieces, names)
