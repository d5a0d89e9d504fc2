"""Matching by meaning: an embedder's vectors, kept in the store, and how close each text is to a query."""

import logging
import threading
from array import array
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from math import hypot
from operator import mul
from statistics import fmean, pstdev
from typing import Any

from ..._core.cache import cached_property
from ..._core.data import digest, well_formed
from ..._core.errors import missing_extra
from ..._core.owner import Owner
from ..._settings.config import Config
from ..._settings.policy import identity
from ..._stores.base import Storage
from ..._text.redact import redacted
from ..archive.records import Record
from ..live import LiveConversations

_BATCH = 64  # Texts in one call of the embedder.
_NEW_AT_ONCE = 1024  # Texts that one request or search waits for.
_PROBE = "Which model is this?"
_USUAL = 30  # With fewer texts, the others are taken to be like the farthest, or none could stand out.


class Meaning:
    """Compares texts with a query by their vectors. Stored as signed bytes, a vector is a quarter of its size."""

    def __init__(self, config: Config, store: Storage, live: LiveConversations) -> None:
        self._config, self._store, self._live = config, store, live
        self._embed: Any = config.embedder
        if isinstance(config.embedder, str):
            self._embed = _Model(config.embedder)

    def closeness(self, query: str, texts: Mapping[str, Owner]) -> dict[str, float]:
        """For each text, how many standard deviations closer to the query it is than the usual one.

        A vector is stored with the owner of its text, so that both are forgotten together. If the embedder fails,
        there are no figures, and the caller goes on by words.
        """
        if not texts:
            return {}
        try:
            [wanted] = self._embedded([query])
            vectors = self._of(texts, len(wanted))
        except _Failed as error:
            logging.getLogger("ctxfold").warning("matching by words only, since the embedder failed: %s", error)
            return {}
        direction = array("b", wanted)
        cosines = [_cosine(direction, array("b", vector)) for vector in vectors.values()]
        sample = cosines + [min(cosines)] * (_USUAL - len(cosines))
        mean, spread = fmean(sample), pstdev(sample)
        if not spread:
            return {}
        return {text: (cosine - mean) / spread for text, cosine in zip(vectors, cosines, strict=True)}

    @cached_property
    def _name(self) -> str:
        """The embedder's name, with the shape of a known vector, since two models' functions can look alike."""
        vector = array("b", self._embedded([_PROBE])[0])
        peaks = vector.index(max(vector)), vector.index(min(vector))
        return digest(repr((identity(self._config.embedder), peaks)))[:8]

    def _of(self, texts: Mapping[str, Owner], size: int) -> dict[str, bytes]:
        """The vectors that are known, and those of the first texts that lack one. The rest wait for another call."""
        keys = {text: Record.VECTOR.key(f"{self._name}-{size}-{digest(text)}") for text in texts}
        found: dict[str, bytes] = {}
        for owner, of_owner in _by_owner(texts, texts).items():
            found |= self._known(owner, {keys[text]: text for text in of_owner})
        new = [text for text in texts if text not in found][:_NEW_AT_ONCE]
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            found |= zip(batch, self._embedded(batch, size), strict=True)
            for owner, of_owner in _by_owner(batch, texts).items():
                records = {keys[text]: {"vector": b64encode(found[text]).decode()} for text in of_owner}
                self._store.put(owner, {}, records)
        return found

    def _known(self, owner: Owner, texts: Mapping[str, str]) -> dict[str, bytes]:
        """The vectors that are in memory or in the store. The texts are given by their keys."""
        vectors = self._live.of(owner).vectors
        found = {key: vectors[key] for key in texts if key in vectors}
        if missing := [key for key in texts if key not in found]:
            for key, record in self._store.find(owner, missing).items():
                found[key] = vectors[key] = b64decode(record["vector"])
        return {texts[key]: vector for key, vector in found.items()}

    def _embedded(self, texts: list[str], size: int | None = None) -> list[bytes]:
        # The embedder may be a service elsewhere, so like a summarizer it is sent no credentials.
        sent = [well_formed(redacted(text, self._config)) for text in texts]
        try:
            vectors = [_packed([float(value) for value in vector]) for vector in self._embed(sent)]
        except Exception as error:
            raise _Failed(redacted(f"{type(error).__name__}: {error}", self._config)) from error
        if len(vectors) != len(texts) or (size and any(len(vector) != size for vector in vectors)):
            raise _Failed("it must give one vector for each text, all of one length")
        return vectors


class _Failed(Exception):
    """The embedder raised, or gave something other than vectors."""


class _Model:
    """A model of sentence-transformers, by its name on the Hugging Face Hub or its folder, loaded on first use."""

    def __init__(self, name: str) -> None:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise missing_extra("embed") from None
        self._load: Callable[[], Any] = lambda: SentenceTransformer(name)
        self._model: Any = None
        self._lock = threading.Lock()  # The model's tokenizer cannot be shared between threads.

    def __call__(self, texts: list[str]) -> Any:
        with self._lock:
            if self._model is None:
                self._model = self._load()
            return self._model.encode(texts, show_progress_bar=False)


def _by_owner(texts: Iterable[str], owners: Mapping[str, Owner]) -> dict[Owner, list[str]]:
    found: dict[Owner, list[str]] = {}
    for text in texts:
        found.setdefault(owners[text], []).append(text)
    return found


def _packed(vector: list[float]) -> bytes:
    largest = max(map(abs, vector)) or 1
    return array("b", (round(127 * value / largest) for value in vector)).tobytes()


def _cosine(first: "array[int]", second: "array[int]") -> float:
    """The cosine of two vectors, times the length of the first, which is the same in all that are compared."""
    product: int = sum(map(mul, first, second))
    return product / (hypot(*second) or 1)
