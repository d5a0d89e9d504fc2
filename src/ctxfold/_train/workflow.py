"""A generated workflow: some state, tools that run on it, and a plan whose items depend on earlier results."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from random import Random
from string import ascii_uppercase
from typing import NamedTuple

from .._core.data import Json
from .._core.errors import unknown

_ITEMS = 45
_OPENING = 3  # Items that only gather, so that there is something to act on.
_GATHER, _CHORE = 0.25, 0.25  # Shares of the other items. The rest act.
_NEAR = 0.35  # The share of actions that need the newest result with facts. The others need any earlier one.
_GROUP, _LOOKALIKES = 16, 3
_SUPERSEDED = 0.3  # Of the subjects in a log: how many have an earlier line, with values that no longer hold.
_NOISE = (15, 40)  # Lines.
_SIGNS = {"#": "0123456789", "%": "0123456789abcdef", "^": ascii_uppercase}
FAILED = "Error:"

SubjectRecord = Mapping[str, str]
"""A record's first field names its subject."""

_COLUMNS = {"table": " | ", "csv": ","}
_BETWEEN = r'[\s":=,\]]+'
_VALUE = r'[^\s":=,|{}\]⋮…]+'

Shape = str | Sequence[str]
_FOLDER = Path(__file__).parent / "domains"
DOMAINS = tuple(sorted(file.stem for file in _FOLDER.glob("*.toml")))


# Domains. Each is a file in `domains`.
#
# In a shape or a line of noise, `#` stands for a digit, `%` for a hex digit and `^` for a capital. A shape may also be
# a list of words. `{}` stands for a subject, or for the group of subjects that a call covers.


class LookupTool(NamedTuple):
    """A call that lists a record for each subject of a group. Without fields it is a chore, and lists only noise."""

    tool: str
    arguments: Mapping[str, str]
    item: str
    style: str = ""
    fields: Mapping[str, Shape] = {}


class ActionTool(NamedTuple):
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
    sources: Sequence[LookupTool]
    chores: Sequence[LookupTool]
    actions: Sequence[ActionTool]


@cache
def domain(name: str) -> Domain:
    """The domain of this name."""
    if name not in DOMAINS:
        raise unknown("domain", name, DOMAINS)
    data = tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    for key, kind in (("sources", LookupTool), ("chores", LookupTool), ("actions", ActionTool)):
        data[key] = [kind(**entry) for entry in data[key]]
    return Domain(name, **data)


# How tools write records, and how the scripted agent reads a value back out of any text.


class Fact(NamedTuple):
    """A field of a subject, and how the records that have it are laid out."""

    subject: str
    field: str
    style: str
    fields: tuple[str, ...]


class FoundValue(NamedTuple):
    """A value, and the passages that say whose and which it is."""

    value: str
    passages: tuple[str, ...]


def write(style: str, records: Sequence[SubjectRecord]) -> str:
    """Some records as a tool's output."""
    if style in ("json", "compact"):
        data = {"count": len(records), "items": records}
        return json.dumps(data, ensure_ascii=False, indent=2 if style == "json" else None)
    if style in _COLUMNS:
        return "\n".join(map(_COLUMNS[style].join, [records[0], *(record.values() for record in records)]))
    return "\n".join(_entry(style, record) for record in records)


def read(fact: Fact, text: str) -> FoundValue | None:
    """The last value that a text gives for a fact. A value apart from its subject, or its column's name, is no use."""
    key, *fields = map(re.escape, fact.fields)
    subject, place = re.escape(fact.subject), fact.fields.index(fact.field) - 1
    if fact.style in _COLUMNS:
        bar = re.escape(_COLUMNS[fact.style])
        header, cell = bar.join([key, *fields]), bar + _VALUE
        # Rows may have been left out in between, but any other text ends the table.
        rows = rf"(?:\n(?=.*{bar}|[^\w\n]*$).*+)*?"
        pattern = rf"(?m)^({header}){rows}\n({subject}(?:{cell}){{{place}}}{bar}(?P<value>{_VALUE}).*)"
    else:
        skipped = "".join(f"{_BETWEEN}{field}{_BETWEEN}{_VALUE}" for field in fields[:place])
        pattern = f"({key}{_BETWEEN}{subject}{skipped}{_BETWEEN}{fields[place]}{_BETWEEN}(?P<value>{_VALUE}))"
    found = [FoundValue(match["value"], match.groups()[:-1]) for match in re.finditer(pattern, text)]
    return found[-1] if found else None


def _entry(style: str, record: SubjectRecord) -> str:
    if style == "log":
        return " ".join(f'{field}="{value}"' if " " in value else f"{field}={value}" for field, value in record.items())
    if style == "yaml":
        return "- " + "\n  ".join(f"{field}: {value}" for field, value in record.items())
    (key, subject), *rest = record.items()
    return f'[{key} "{subject}"]\n' + "".join(f"{field} = {value}\n" for field, value in rest)


# Workflows.


class PlanItem(NamedTuple):
    """An item of the plan, and the call that does it. The call also takes the value of the fact that it `needs`."""

    text: str
    tool: str
    arguments: Mapping[str, str]
    needs: Fact | None = None


class Workflow:
    """The same domain and seed give the same workflow. Running its tools changes nothing in it."""

    def __init__(self, domain: Domain, seed: int) -> None:
        self.domain, self.name = domain, f"{domain.name}-{seed}"
        random = Random(self.name)
        subjects = [domain.subject.format(*parts) for parts in product(*domain.parts)]
        random.shuffle(subjects)
        self._groups: dict[str, list[str]] = {}
        for number, group in enumerate(domain.groups):
            members = subjects[number * _GROUP :][:_GROUP]
            members += map(domain.lookalike.format, members[:_LOOKALIKES])
            self._groups[group] = random.sample(members, len(members))
        self.plan = self._plan(random)

    def call(self, tool: str, arguments: Json, time: int) -> str:
        """Run a tool. Noise differs from one `time` to the next."""
        domain, random = self.domain, Random(f"{self.name} {time}")
        for source, group in product([*domain.sources, *domain.chores], domain.groups):
            if (tool, arguments) == (source.tool, _arguments(source, group)):
                return self._list(source, self._groups[group], random)
        action = next((action for action in domain.actions if action.tool == tool), None)
        subject = arguments.get(domain.key)
        if action is None or not any(subject in members for members in self._groups.values()):
            return f"{FAILED} {tool} cannot be called like that"
        if arguments.get(action.needs) != self.value(str(subject), action.needs):
            return f"{FAILED} wrong or missing {action.needs} for {subject}"
        return write("compact", [self._record(str(subject), action.gives) | {"status": "ok"}])

    def value(self, subject: str, field: str) -> str:
        """The state: what one field of a subject holds."""
        tables = [*(source.fields for source in self.domain.sources), *(act.gives for act in self.domain.actions)]
        return _fill(next(table[field] for table in tables if field in table), Random(f"{self.name} {subject} {field}"))

    def _record(self, subject: str, fields: Mapping[str, Shape]) -> dict[str, str]:
        return {self.domain.key: subject} | {field: self.value(subject, field) for field in fields}

    def _list(self, source: LookupTool, subjects: list[str], random: Random) -> str:
        def noise() -> str:
            return _fill(random.choice(self.domain.noise), random).format(random.choice(subjects))

        if not source.fields:
            return "\n".join(noise() for _ in range(random.randint(*_NOISE)))
        records: list[SubjectRecord] = [self._record(subject, source.fields) for subject in subjects]
        if source.style != "log":
            return write(source.style, records)
        old = [
            {**record, **{field: _fill(shape, random) for field, shape in source.fields.items()}}
            for record in records
            if random.random() < _SUPERSEDED
        ]
        lines = write("log", [*old, *records]).split("\n")
        for _ in range(len(lines) // 2):
            lines.insert(random.randrange(len(lines)), noise())
        return "\n".join(f"09:{minute:02}:{random.randrange(60):02} {line}" for minute, line in enumerate(lines))

    def _plan(self, random: Random) -> list[PlanItem]:
        domain, plan = self.domain, list[PlanItem]()
        unread = random.sample(pairs := list(product(domain.sources, domain.groups)), len(pairs))
        offers: list[list[tuple[ActionTool, Fact]]] = []  # For each result so far, what could be done with it.

        def offer(subjects: list[str], style: str, fields: Mapping[str, Shape]) -> None:
            usable = product((action for action in domain.actions if action.needs in fields), subjects)
            offers.append([(act, Fact(subject, act.needs, style, (domain.key, *fields))) for act, subject in usable])

        while len(plan) < _ITEMS:
            draw, usable = random.random(), [some for some in offers if some]
            if unread and (len(plan) < _OPENING or draw < _GATHER):
                source, group = unread.pop()
                offer(self._groups[group], source.style, source.fields)
            elif draw < _GATHER + _CHORE:
                source, group = random.choice(domain.chores), random.choice(domain.groups)
            else:
                some = usable[-1] if random.random() < _NEAR else random.choice(usable)
                action, fact = some.pop(random.randrange(len(some)))
                text = random.choice(action.items).format(fact.subject)
                plan.append(PlanItem(text, action.tool, {domain.key: fact.subject}, fact))
                offer([fact.subject], "compact", action.gives)
                continue
            plan.append(PlanItem(source.item.format(group), source.tool, _arguments(source, group)))
        return plan


def _arguments(source: LookupTool, group: str) -> dict[str, str]:
    return {name: value.format(group) for name, value in source.arguments.items()}


def _fill(shape: Shape, random: Random) -> str:
    if isinstance(shape, str):
        return re.sub("[#%^]", lambda sign: random.choice(_SIGNS[sign[0]]), shape)
    return random.choice(shape)
