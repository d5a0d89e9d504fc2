"""A client's tool definitions: their sizes, and which of them some words ask for."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import log

from ..._core.cache import cached_property, caching_text
from ..._core.data import Json, dumps, loads, readable, unmarked
from ..._formats.base import nested
from ..._providers.counting import Count
from ..._text.words import stems, terms, terms_of_word

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75  # BM25's usual k1 and b.
_NAME_WEIGHT = 3  # A word of a tool's name counts as so many of its description.
_NAME = re.compile(r"\w(?:[\w.-]*\w)?")


def function_of(tool: Json) -> Json:
    """What holds the name and the description in a tool's definition, in any of the APIs."""
    return nested(tool, "function") or nested(tool, "custom") or tool


def name_of(tool: Json) -> str:
    """The name in a tool's definition."""
    return str(function_of(tool).get("name"))


def schema_of(tool: Json) -> Json:
    """The schema of a function's arguments."""
    return nested(function_of(tool), "parameters") or nested(tool, "input_schema")


def catalogue_of(tools: Sequence[Json], count: Count) -> "Catalogue":
    """Every request brings its tools again, so the catalogues of a few lists are kept."""
    return _catalogue(dumps(tools), count)


@caching_text(16)
def _catalogue(text: str, count: Count) -> "Catalogue":
    return Catalogue(loads(text.encode()), count)


class Catalogue:
    """Only plain functions are listed. A tool of any other kind is the provider's to describe, and stays declared."""

    def __init__(self, tools: Sequence[Json], count: Count) -> None:
        sizes = [count(readable(tool)) + 1 for tool in tools]
        listed = [(tool, size) for tool, size in zip(tools, sizes, strict=True) if _is_a_function(tool)]
        self.definitions = {name_of(tool): unmarked(tool) for tool, _ in listed}
        self.sizes = {name_of(tool): size for tool, size in listed}
        self.total = sum(sizes)
        """The size of all the tools, listed or not."""

    def size_of(self, names: Iterable[str]) -> int:
        """The size of some tools together. A tool that the client has dropped takes none."""
        return sum(self.sizes.get(name, 0) for name in names)

    def fitting(self, names: Iterable[str], room: int, most: int) -> list[str]:
        """The first of some tools that fit together. A tool that is too large for the room left is passed over."""
        chosen: list[str] = []
        for name in dict.fromkeys(names):
            if len(chosen) < most and self.sizes[name] <= room:
                chosen.append(name)
                room -= self.sizes[name]
        return chosen

    def ranked(self, query: str) -> list[str]:
        """The tools that a query names, and if it is more than names, those that have its words, the best first."""
        words = _NAME.findall(query)
        if all(word in self.sizes for word in words):
            return list(dict.fromkeys(words))
        scores: defaultdict[str, float] = defaultdict(float)
        for term in sorted(terms(query)):
            for name, weight in self._weights.get(term, ()):
                scores[name] += weight
        # In a sentence, a tool's name that is a plain word is more likely just that word.
        named = [word for word in words if word in self.sizes and len(terms_of_word(word)) > 1]
        return list(dict.fromkeys([*named, *sorted(scores, key=lambda name: -scores[name])]))

    @cached_property
    def _weights(self) -> dict[str, list[tuple[str, float]]]:
        """What each term adds to the score of each tool that has it."""
        counts = {name: Counter(_terms(tool)) for name, tool in self.definitions.items()}
        holders = Counter(term for count in counts.values() for term in count)
        usual_length = max(1, sum(count.total() for count in counts.values())) / max(1, len(counts))
        weights = defaultdict(list)
        for name, count in counts.items():
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * count.total() / usual_length)
            for term, times in count.items():
                rarity = log((len(counts) + 1) / (holders[term] + 0.5))
                weights[term].append((name, rarity * times / (times + damping)))
        return dict(weights)


def _is_a_function(tool: Json) -> bool:
    # A tool that only a program may call is reached in no other way.
    is_plain = tool.get("type") == "function" or "input_schema" in tool
    return is_plain and tool.get("allowed_callers") in (None, ["direct"])


def _terms(tool: Json) -> Iterator[str]:
    yield from sorted(terms(name_of(tool))) * _NAME_WEIGHT
    yield from stems(str(function_of(tool).get("description") or ""))
    arguments = nested(schema_of(tool), "properties")
    yield from sorted(terms(" ".join(f"{name} {nested(arguments, name).get('description', '')}" for name in arguments)))
