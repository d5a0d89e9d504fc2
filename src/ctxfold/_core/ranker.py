"""How likely a name or a block of text is to be needed again: a weight for each thing that is known about it.

The odds of one sighting are `exp` of the weighted sum of its features. A name's odds add up over its sightings.
"""

from collections.abc import Mapping
from math import exp

Features = Mapping[str, float]


class Ranker:
    """A feature that has no weight counts for nothing."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.weights = weights

    def odds(self, features: Features) -> float:
        """The odds for one sighting. Those of disjoint sets of features multiply."""
        weights, total = self.weights, 0.0
        for name, value in features.items():
            total += weights.get(name, 0.0) * value
        return exp(min(total, 50.0))


# Fitted by hindsight to public logs of coding agents, and rounded.
DEFAULT = Ranker(
    {
        "name": -4.2,
        "name.age": -1.2,
        "name.crowd": 0.2,
        # Where it was seen. What someone has used is likelier to come back than what was merely shown.
        "name.call": 1.6,
        "name.reply": 1.4,
        "name.user": 1.4,
        "name.read": 0.3,
        "name.harness": -0.6,
        "name.run": -0.8,
        "name.search": -1.5,
        # Its shape.
        "name.path": 0.4,
        "name.symbol": -0.3,
        "block": -4.1,
        "block.age": -0.4,
        "block.turns": -0.4,
        "block.size": -0.1,
        "block.file": 0.9,
        "block.other": 0.6,
        "block.search": -0.5,
        "block.run": -1.0,
        "block.changes": 0.3,
        "block.edited": 0.9,
        "block.stale": -1.5,
    }
)
