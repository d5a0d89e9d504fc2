"""A conversation to learn from: a transcript, what each of its replies needed, and any plan that went with each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .._compactor import Compactor
from .._core.config import Config
from .._core.data import Json
from .._core.errors import InvalidInput
from .._core.report import View
from .._replay import Run, Strategy, Transcript, play


class Lesson(NamedTuple):
    """For a recorded transcript the needs are hindsight's, and the only plan is the one in its own todo tool."""

    transcript: Transcript
    plans: Mapping[int, tuple[str, ...]] = {}
    """By the length of the history."""

    @classmethod
    def of_targets(cls, rows: Sequence[Json], config: Config) -> "Lesson":
        """The workflow that some targets were made from."""
        name, messages = str(rows[0].get("workflow")), [message for row in rows for message in row["added"]]
        transcript = Transcript(name, messages, {}, config)
        if len(transcript.replies) != len(rows):
            raise InvalidInput(f"workflow {name}: each of its rows must add one reply")
        known = zip(transcript.needs, rows, strict=True)
        transcript.needs = [needs._replace(lines=frozenset(row["needs"])) for needs, row in known]
        return cls(transcript, {r.start: tuple(row["plan"]) for r, row in zip(transcript.replies, rows, strict=True)})

    def compactor(self, ranker: str | None) -> Compactor:
        """One with the transcript's settings that stores in memory and calls no model."""
        config = replace(self.transcript.config, budget=self.transcript.budget, window=None)
        return Compactor(config, ranker=ranker, store=None, summarizer=None, fallback_summarizer=None)

    def view(self, compactor: Compactor, request: Any) -> View:
        """The view of one of its requests."""
        plan = self.plans.get(len(self.transcript.open(request).messages)) if self.plans else None
        return compactor.prepare(request, plan=plan, **self.transcript.options)

    def played(self, name: str, ranker: str | None) -> Run:
        """Its replay with a ranker's file, or with the default."""
        compactor = self.compactor(ranker)
        return play(self.transcript, Strategy(name, lambda _: lambda request: self.view(compactor, request).request))
