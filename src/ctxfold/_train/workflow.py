"""A generated workflow: some state, tools that run on it, and a plan whose items depend on earlier results."""

import re
from collections.abc import Mapping
from itertools import product
from random import Random
from string import ascii_uppercase
from typing import NamedTuple

from .._core.data import Json
from .domain import Action, Domain, Lookup, Shape
from .records import Fact, Record, write

_ITEMS = 45
_OPENING = 3  # Items that only gather, so that there is something to act on.
_GATHER, _CHORE = 0.25, 0.25  # Shares of the other items. The rest act.
_NEAR = 0.35  # The share of actions that need the newest result with facts. The others need any earlier one.
_GROUP, _LOOKALIKES = 16, 3
_SUPERSEDED = 0.3  # Of the subjects in a log: how many have an earlier line, with values that no longer hold.
_NOISE = (15, 40)  # Lines.
_SIGNS = {"#": "0123456789", "%": "0123456789abcdef", "^": ascii_uppercase}
FAILED = "Error:"


class Item(NamedTuple):
    """One item of the plan, and the call that does it. The call also takes the value of the fact that it `needs`."""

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

    def _list(self, source: Lookup, subjects: list[str], random: Random) -> str:
        def noise() -> str:
            return _fill(random.choice(self.domain.noise), random).format(random.choice(subjects))

        if not source.fields:
            return "\n".join(noise() for _ in range(random.randint(*_NOISE)))
        records: list[Record] = [self._record(subject, source.fields) for subject in subjects]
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

    def _plan(self, random: Random) -> list[Item]:
        domain, plan = self.domain, list[Item]()
        unread = random.sample(pairs := list(product(domain.sources, domain.groups)), len(pairs))
        offers: list[list[tuple[Action, Fact]]] = []  # For each result so far, what could be done with it.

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
                plan.append(Item(text, action.tool, {domain.key: fact.subject}, fact))
                offer([fact.subject], "compact", action.gives)
                continue
            plan.append(Item(source.item.format(group), source.tool, _arguments(source, group)))
        return plan


def _arguments(source: Lookup, group: str) -> dict[str, str]:
    return {name: value.format(group) for name, value in source.arguments.items()}


def _fill(shape: Shape, random: Random) -> str:
    if isinstance(shape, str):
        return re.sub("[#%^]", lambda sign: random.choice(_SIGNS[sign[0]]), shape)
    return random.choice(shape)
