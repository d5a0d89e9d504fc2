"""How likely a name or a block of text is to be needed again: a weight for each thing that is known about it.

The odds of one sighting are `exp` of the weighted sum of its features. A name's odds add up over its sightings.
"""

import json
import os
from collections.abc import Mapping
from math import exp

from .._core.data import parse
from .._core.errors import InvalidInput

Features = Mapping[str, float]
_FORMAT, _VERSION = "ctxfold-ranker", 1
_LARGEST = 1_000_000  # Bytes.
# Added to the weights when a view must serve dozens of steps. Over so many, an agent comes back to the files of earlier
# turns far more often than in the next few, and seldom to a command's output. Chosen on replays of public coding logs.
_FAR = {"block.turns": 0.7, "block.stale": 1.0, "block.run": -1.0}


class Ranker:
    """A weight for each feature of a name or a block. A feature that has no weight counts for nothing."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.weights = weights

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Ranker":
        """Read a file that `dump` wrote."""
        try:
            with open(path, "rb") as file:
                data = parse(file.read(_LARGEST))
        except OSError as error:
            raise InvalidInput(f"ranker: {path}: {error.strerror}") from None
        if not isinstance(data, dict) or data.get("format") != _FORMAT:
            raise InvalidInput(f"ranker: {path}: not a file that ctxfold train wrote")
        if data.get("version") != _VERSION:
            raise InvalidInput(
                f"ranker: {path}: it has version {data.get('version')!r:.20}; upgrade ctxfold to read it"
            )
        weights = data.get("weights")
        if not isinstance(weights, dict) or not all(
            type(w) in (int, float) and abs(w) <= 100 for w in weights.values()
        ):
            raise InvalidInput(f"ranker: {path}: the weights must be numbers from -100 to 100")
        return cls(weights)

    def dump(self) -> str:
        """The weights as the text of a file that `load` reads."""
        return json.dumps({"format": _FORMAT, "version": _VERSION, "weights": dict(self.weights)}, indent=2) + "\n"

    def looking_far(self) -> "Ranker":
        """The ranker for a view that must serve dozens of steps."""
        return Ranker({name: self.weights.get(name, 0.0) + _FAR.get(name, 0.0) for name in {*self.weights, *_FAR}})

    def odds(self, features: Features) -> float:
        """The odds for one sighting. The odds of disjoint sets of features multiply."""
        weights, total = self.weights, 0.0
        for name, value in features.items():
            total += weights.get(name, 0.0) * value
        return exp(min(total, 50.0))


# Fitted by hindsight to public logs of coding agents, and rounded.
DEFAULT = Ranker(
    {
        "name": -4.2,
        "name.age": -0.8,
        "name.turns": -0.3,
        "name.crowd": -0.1,
        # Where the name was seen. What someone has used is likelier to come back than what was merely shown.
        "name.call": 2.0,
        "name.reply": 1.4,
        "name.user": 1.4,
        "name.read": 0.3,
        "name.harness": -0.6,
        "name.run": -0.8,
        "name.search": -1.5,
        # The name's shape.
        "name.path": 1.1,
        "name.symbol": 0.1,
        "block": -3.8,
        "block.age": -0.4,
        "block.turns": -1.2,
        "block.size": -0.1,
        "block.file": 0.9,
        "block.other": 0.6,
        "block.search": -0.5,
        "block.run": -1.0,
        "block.changes": 0.35,
        "block.edited": 0.9,
        "block.stale": -1.5,
        # Set by choice. The request names the file or something in the block, or the output cannot be had again.
        "block.named": 1.0,
        "block.asked": 1.5,
        "block.once": 1.0,
        # What the focus or the plan is about comes before all else.
        "name.wanted": 5.0,
        "block.wanted": 5.0,
    }
)
