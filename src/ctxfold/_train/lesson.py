"""A conversation to learn from: a recording, what each of its replies needed, and any plan that went with each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .._core.data import Json
from .._core.errors import InvalidInput
from .._core.owner import Owner
from .._core.report import View
from .._replay import Recording, Run, Strategy, play
from .._service import Ask, Service
from .._settings.config import Config


class Lesson(NamedTuple):
    """For a recorded conversation the needs are hindsight's, and the only plan is the one in its own todo tool."""

    recording: Recording
    plans: Mapping[int, tuple[str, ...]] = {}
    """The plan at each length of the history."""

    @classmethod
    def of_targets(cls, rows: Sequence[Json], config: Config) -> "Lesson":
        """The workflow that some targets were made from."""
        name, messages = str(rows[0].get("workflow")), [message for row in rows for message in row["added"]]
        recording = Recording(name, messages, {}, config)
        if len(recording.replies) != len(rows):
            raise InvalidInput(f"workflow {name}: each of its rows must add one reply")
        known = zip(recording.needs, rows, strict=True)
        recording.needs = [needs._replace(lines=frozenset(row["needs"])) for needs, row in known]
        return cls(recording, {r.start: tuple(row["plan"]) for r, row in zip(recording.replies, rows, strict=True)})

    def service(self, ranker: str | None) -> Service:
        """A service with the recording's settings that stores in memory and calls no model."""
        config = replace(self.recording.config, budget=self.recording.budget, window=None)
        return Service(replace(config, ranker=ranker, store=None, summarizer=None, fallback_summarizer=None))

    def view(self, service: Service, request: Any) -> View:
        """The view of one of the lesson's requests."""
        opened = self.recording.open(request)
        return service.prepare(opened, Owner(""), Ask(plan=self.plans.get(len(opened.messages)))).view

    def played(self, name: str, ranker: str | None) -> Run:
        """The lesson's replay with a ranker's file, or with the default."""
        service = self.service(ranker)
        return play(self.recording, Strategy(name, lambda _: lambda request: self.view(service, request).request))
