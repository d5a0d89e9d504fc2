"""The ledger's names: paths, symbols, ids, hashes and URLs, ranked by how likely they are to be needed again."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ..._core.history import Step
from ..._core.words import relevance
from ..actions import actions, safe
from ..draft import Draft
from .turns import reply_text, said
from .wording import Wording, section

_SPLIT = bytes(byte if re.match(rb"[\w./-]", bytes([byte])) else 32 for byte in range(256))
# Prose is a run of letters with at most an opening capital, perhaps hyphenated. Short numbers tell nothing either.
_NO_NAME = re.compile(r"[A-Z]?[a-z]+(?:-[A-Z]?[a-z]+)?|[\d./-]{,4}|\d+[.-]\d+-*[A-Za-z]*|\d+-+\w+")
_ADDRESS = re.compile(r"https?://[^\s\"'`<>)\]\\]{4,200}")
_EMAIL = re.compile(r"\b[\w.+-]{1,64}@[\w-]{1,63}\.[\w.-]{2,100}")
_OWN_USE = 4.0  # A name that the agent or the user has used is likelier to come back than one merely shown.
_HALF_LIFE = 12  # Steps. The weight falls slowly after that, since old names do come back.
_READ_BACK = 60  # Characters of old output to read, for each token of room.


class Mention(NamedTuple):
    """The names in one text."""

    names: frozenset[str]
    weight: float
    source: str


def names_in(text: str) -> frozenset[str]:
    """The words of a text that are not prose."""
    words = {
        word.rstrip("./-").lstrip("-").removeprefix("//")
        for word in set(text.encode("ascii", "replace").translate(_SPLIT).decode().split())
    }
    found = {word for word in words if 4 < len(word) <= 200 and not _NO_NAME.fullmatch(word)}
    if "://" in text:
        found.update(address.rstrip(".,;:") for address in _ADDRESS.findall(text))
    if "@" in text:
        found.update(
            address.rstrip(".") for line in text.split("\n") if "@" in line for address in _EMAIL.findall(line)
        )
    return frozenset(found)


class Names:
    """Every name's score, and where it was last seen."""

    def __init__(self, draft: Draft) -> None:
        self.scores: dict[str, float] = defaultdict(float)
        self.sources: dict[str, str] = {}
        unread = _READ_BACK * draft.room
        for age, step in enumerate(reversed(draft.history.steps)):
            for names, weight, source in _mentions(draft, step):
                weight *= _HALF_LIFE / (_HALF_LIFE + age)
                for name in names:
                    self.scores[name] += weight
                self.sources.update(dict.fromkeys(names - self.sources.keys(), source))
            unread -= sum(message.size.bytes for message in draft.history.messages[step.start : step.end])
            if unread < 0:
                break
        for name in self.scores if draft.terms.focus else ():
            self.scores[name] *= 1 + 10 * relevance(draft.terms.focus, f"{name} {self.sources[name]}")

    def section(self, draft: Draft, wording: Wording, limit: int, shown: str) -> str:
        """The best names that `shown` lacks, grouped under where they came from."""
        count, groups = draft.terms.count, defaultdict[str, list[str]](list)
        covered = {piece for name in names_in(shown) for piece in _pieces(name)}
        worth: Mapping[str, float] = {n: s / (len(n) + 12) for n, s in self.scores.items() if n not in covered}
        for name in sorted(worth, key=lambda name: (-worth[name], name)):
            if name not in covered:
                source = self.sources[name]
                limit -= count(name) + (0 if source in groups else count(source) + 3)
                if limit < 0:
                    break
                groups[source].append(name)
                covered.update(_pieces(name))
        return section(wording["names"], (f"- {source}: {' '.join(names)}" for source, names in groups.items()))


def _pieces(name: str) -> list[str]:
    """A name, and the shorter ones that can be read off it."""
    cuts = [match.start() for match in re.finditer(r"[./]", name)]
    return [name, *(name[:cut] for cut in cuts), *(name[cut + 1 :] for cut in cuts)]


def _mentions(draft: Draft, step: Step) -> list[Mention]:
    if "names" not in step.memo:
        config = draft.terms.config
        texts = [(safe(reply_text(draft.history, step), config), 1.0, "assistant", "assistant")]
        for _, passage in said(draft.history, step):
            typed = passage.source == "typed"
            texts.append((safe(passage.text, config), 2.0 if typed else 1.0, "user" if typed else "harness", "user"))
        for action in actions(step, config):
            source = "/".join(action.path.split("/")[-2:]) or action.name
            texts += [(action.said, _OWN_USE, source, "assistant"), (action.output, 1.0, source, "tool")]
        step.memo["names"] = [
            Mention(names_in(text), weight, source)
            for text, weight, source, role in texts
            if text and config.roles.get(role) != "drop"
        ]
    known: list[Mention] = step.memo["names"]
    return known
