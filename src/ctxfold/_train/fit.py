"""Fitting the weights: a logistic loss on each example's summed odds, and a pull towards earlier weights."""

from array import array
from collections.abc import Iterable, Sequence

from .._core.errors import missing_extra
from .._text.ranker import DEFAULT, Ranker
from .lesson import Example

try:
    import numpy as np
    from numpy.typing import NDArray
    from scipy import optimize, sparse
except ImportError:
    raise missing_extra("train") from None

_PULL = 3.0
_BOUND = 20  # Well within what a ranker's file may hold.


class Batch:
    """A conversation's examples as arrays, which take a small part of the memory."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self.features: dict[str, int] = {}
        self.needed, self.weights, self.sizes = array("b"), array("f"), array("i")
        values, columns, ends = array("f"), array("i"), array("i", [0])
        for example in examples:
            self.needed.append(example.needed)
            self.weights.append(example.weight)
            self.sizes.append(len(example.sightings))
            for sighting in example.sightings:
                values.extend(sighting.values())
                columns.extend([self.features.setdefault(name, len(self.features)) for name in sighting])
                ends.append(len(values))
        self._cells = np.asarray(values), np.asarray(columns), np.asarray(ends)

    def matrix(self, features: Sequence[str]) -> sparse.csr_array:
        """A row for each sighting, and a column for each of these features."""
        values, columns, ends = self._cells
        places = np.array([features.index(name) for name in self.features], dtype=np.int32)
        return sparse.csr_array((values, places[columns], ends), shape=(len(ends) - 1, len(features)), dtype=float)


def fit(batches: Sequence[Batch], prior: Ranker = DEFAULT) -> Ranker:
    """The ranker that best tells what was needed. A feature that the examples lack keeps its weight in `prior`."""
    features = sorted({name for batch in batches for name in batch.features})
    matrix = sparse.vstack([batch.matrix(features) for batch in batches], format="csr")
    needed, weights, sizes = (
        np.concatenate([getattr(batch, key) for batch in batches]) for key in ("needed", "weights", "sizes")
    )
    owners = np.repeat(np.arange(len(sizes)), sizes)
    start = np.array([prior.weights.get(name, 0.0) for name in features])
    # The two base rates order nothing. Held back, they would push their error into the other weights.
    pull = np.array([_PULL if "." in name else _PULL / 100 for name in features])

    def loss(guess: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        each = np.exp(np.clip(matrix @ guess, -50, 50))
        odds = np.bincount(owners, each)
        slope = weights * (1 / (1 + odds) - needed / odds)
        total = weights @ (np.log1p(odds) - needed * np.log(odds)) + pull @ (guess - start) ** 2
        return total, matrix.T @ (each * slope[owners]) + 2 * pull * (guess - start)

    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(-_BOUND, _BOUND)] * len(start)).x
    return Ranker({**prior.weights, **{name: round(float(w), 2) for name, w in zip(features, best, strict=True)}})
