"""The one way through: from a request, by way of the store and the engine, to a view."""

import time
from dataclasses import replace
from typing import Literal

from .. import _engine
from .._core.config import Config, policy
from .._core.counting import counter, remembering
from .._core.edits import Edits
from .._core.history import History, Kind
from .._core.report import Event, LayerReport, Report, View
from .._engine.draft import Draft
from .._engine.gate import Verdict, decide
from .._engine.repair import problems
from .._formats.request import Request
from .._formats.writer import Run, Writer
from .._stores import open_store
from .._stores.base import Owner
from .anchors import Anchors, measured
from .archive import Archive, Unfolded
from .cache import Cache
from .planning import terms_for
from .reader import Reader


class Driver:
    """All that a compactor holds between requests."""

    def __init__(self, config: Config) -> None:
        self.config, self.policy = config, policy(config)
        self.count = remembering(counter(config.counter))
        self.store = open_store(config.store)
        self.archive = Archive(self.store, Reader(self.count, config.tool_output), self.policy)
        self.anchors = Anchors()
        self._last_seen: Cache[float] = Cache(10_000)

    def view(self, request: Request, owner: Owner, focus: str | None) -> View:
        """The view of a request. A focus, even an empty one, asks for a compaction now."""
        unfolded = self.archive.unfold(request, owner.scope)
        owner = owner._replace(conversation=owner.conversation or _opening(unfolded.given.history))
        sent = self._as_sent(unfolded, owner, focus)
        if reason := request.off_limits:
            return self._finish(unfolded, owner, sent, sent, _runs(unfolded, sent), Verdict(False, reason), [])

        stored, key = self.archive.edits(owner, sent.history)
        earlier = replace(sent, edits=max(stored, sent.edits, key=_recency))
        waiting, layers = _engine.run(earlier, _engine.on_arrival(self.config))
        verdict = decide(waiting)
        if verdict.due:
            self._announce(self._event("started", owner, verdict, waiting))
        draft, layers = _engine.run(
            waiting.begin(verdict.aim) if verdict.due else waiting, _engine.at_trigger(self.config), layers
        )

        runs = _runs(unfolded, draft)
        event = self._event("finished", owner, verdict, waiting, draft) if draft.edits != waiting.edits else None
        if draft.edits != earlier.edits:
            winner = self.archive.commit(owner, key, unfolded.request.format, draft.history, draft.edits, runs, event)
            if winner != draft.edits:  # Another process got there first. Send what it sends.
                return self.view(request, owner, focus)
        if event:
            self._announce(event)
        elif verdict.due or verdict.held:
            verdict = verdict if verdict.held else Verdict(False, f"{verdict.reason}, but nothing could be removed")
            self._announce(self._event("skipped", owner, verdict, waiting, draft))
        return self._finish(unfolded, owner, sent, draft, runs, verdict, layers)

    def _as_sent(self, unfolded: Unfolded, owner: Owner, focus: str | None) -> Draft:
        request, history = unfolded.request, unfolded.given.history
        terms = terms_for(self.config, request, self.count, unfolded.given.original)
        calibration = self.anchors.calibration(owner, request.model, history, terms)
        now, before = time.time(), self._last_seen.get(owner)
        self._last_seen.put(owner, now)
        expired = before is not None and now - before > self.config.cache_ttl
        terms = replace(terms, calibration=calibration, cache_expired=expired, forced=focus is not None, focus=focus or "")
        return Draft(history, unfolded.edits, terms)

    def _finish(
        self,
        unfolded: Unfolded,
        owner: Owner,
        sent: Draft,
        draft: Draft,
        runs: list[Run],
        verdict: Verdict,
        layers: list[LayerReport],
    ) -> View:
        request = unfolded.request
        messages, whole = request.rebuilt([message for run in runs for message in run.messages])
        report = Report(
            format=request.format.name,
            conversation=owner.conversation or "",
            budget=draft.terms.budget,
            tokens_before=sent.tokens,
            tokens_after=draft.tokens,
            compacted=verdict.due,
            reason=verdict.reason,
            layers=tuple(layers),
            repairs=tuple(problems(draft.steps, len(request.prompt))) if layers else (),
            messages_folded=draft.start,
            ref=draft.history.ref(draft.fold.through) if draft.fold else None,
            policy=self.policy,
        )
        return View(messages=messages, request=whole, report=report, _measured=measured(owner, request.model, draft))

    def _announce(self, event: Event) -> None:
        if self.config.on_event:
            self.config.on_event(event)

    def _event(
        self,
        kind: Literal["started", "finished", "skipped"],
        owner: Owner,
        verdict: Verdict,
        before: Draft,
        after: Draft | None = None,
    ) -> Event:
        return Event(
            kind=kind,
            scope=owner.scope,
            conversation=owner.conversation or "",
            reason=verdict.reason,
            trigger="manual" if before.terms.forced else "auto",
            actor=self.config.actor,
            policy=self.policy,
            tokens_before=before.tokens,
            tokens_after=after.tokens if after else None,
            time=time.time(),
        )


def _runs(unfolded: Unfolded, draft: Draft) -> list[Run]:
    """The view. Where the caller has sent a run back and its edits stand, theirs is used, with its cache markers."""
    runs = Writer(unfolded.request.format, draft.history, draft.edits, unfolded.given.reusable).runs()
    theirs = {(run.start, run.end): run for run in unfolded.runs}
    return [old if (old := theirs.get(run[:2])) and old.edits == run.edits else run for run in runs]


def _opening(history: History) -> str:
    """A conversation's id, from its messages up to the first that the user typed."""
    for at, message in enumerate(history.messages):
        if message.role != "user" or message.typed or any(part.kind is not Kind.TEXT for part in message.parts):
            return history.ref(at + 1)
    return history.ref(len(history.messages))


def _recency(edits: Edits) -> int:
    return max((edit.since for edit in edits), default=0)
