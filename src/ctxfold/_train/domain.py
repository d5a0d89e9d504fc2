"""The domains of generated workflows. Each is a file in `domains`.

In a shape or a line of noise, `#` stands for a digit, `%` for a hex digit and `^` for a capital. A shape may also be a
list of words. `{}` stands for a subject, or for the group of subjects that a call covers.
"""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .._core.errors import unknown

Shape = str | Sequence[str]
_FOLDER = Path(__file__).parent / "domains"
DOMAINS = tuple(sorted(file.stem for file in _FOLDER.glob("*.toml")))


class Lookup(NamedTuple):
    """A call that lists a record for each subject of a group. Without fields it is a chore, and lists only noise."""

    tool: str
    arguments: Mapping[str, str]
    item: str
    style: str = ""
    fields: Mapping[str, Shape] = {}


class Action(NamedTuple):
    """A call that works only with the right value of one field of a subject. It may give new fields back."""

    tool: str
    needs: str
    items: Sequence[str]
    gives: Mapping[str, Shape] = {}


class Domain(NamedTuple):
    """A line of work, from which workflows are generated."""

    name: str
    system: str
    request: str
    key: str
    """What a record calls its subject."""
    subject: str
    """How a subject is put together from one of each of the `parts`."""
    parts: Sequence[Sequence[str]]
    lookalike: str
    groups: Sequence[str]
    noise: Sequence[str]
    sources: Sequence[Lookup]
    chores: Sequence[Lookup]
    actions: Sequence[Action]


@cache
def domain(name: str) -> Domain:
    """The domain of this name."""
    if name not in DOMAINS:
        raise unknown("domain", name, DOMAINS)
    data = tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    for key, kind in (("sources", Lookup), ("chores", Lookup), ("actions", Action)):
        data[key] = [kind(**entry) for entry in data[key]]
    return Domain(name, **data)
