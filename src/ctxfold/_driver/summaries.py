"""Getting a checkpoint's summary: one job for a conversation, from the summarizer or else its fallback, in time.

Summaries of chunks are records whose keys start with "c".
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from .._core.config import Config, policy
from .._core.data import digest, plain, readable
from .._core.errors import InvalidInput, StoreError
from .._core.history import total
from .._core.report import SummaryReport
from .._core.summary import Summarizer, Summary, SummaryRequest
from .._engine.actions import safe
from .._engine.clip import one_line
from .._engine.draft import Draft
from .._formats.request import as_message, open_request, read
from .._formats.usage import prompt_tokens
from .._stores.base import Owner, Store
from .._summary.author import Author, Rejected
from .._summary.chunks import Key
from .._summary.providers import resolve
from .._summary.template import template_for
from .breaker import FAILURES, Breaker
from .cache import Cache
from .calls import call, done_by, each, spawn
from .record import in_view, record

Prefix = Callable[[str], Any]
Source = Literal["summarizer", "fallback", "ledger"]

_JOBS = 1000
_IN_BACKGROUND = 32  # Jobs at once. Any more wait for their trigger.


class Written(NamedTuple):
    """A summary of the first `end` messages. Its text is empty if there is none."""

    text: str
    end: int
    report: SummaryReport


@dataclass
class _Tally:
    """What a job has done so far. Its threads only append."""

    calls: list[None] = field(default_factory=list)
    usage: list[tuple[int, int]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def call(self, summarizer: Summarizer, deadline: float, request: SummaryRequest) -> Summary:
        self.calls.append(None)
        answer = call(summarizer, request, deadline)
        with suppress(InvalidInput):  # Odd figures are no reason to refuse a summary.
            if isinstance(usage := plain(answer.usage), dict):
                written = usage.get("output_tokens") or usage.get("completion_tokens")
                self.usage.append((prompt_tokens(usage) or 0, written if isinstance(written, int) else 0))
        return answer

    def report(self, source: Source, *problems: str) -> SummaryReport:
        return SummaryReport(
            source=source,
            calls=len(self.calls),
            problems=(*self.problems, *problems),
            input_tokens=sum(read for read, _ in self.usage),
            output_tokens=sum(written for _, written in self.usage),
        )


class _Job(NamedTuple):
    end: int
    link: str
    """The hash of the messages that it covers."""
    focus: str
    tally: _Tally
    future: Future[Written]

    def serves(self, draft: Draft, end: int) -> bool:
        chain = draft.history.chain
        unchanged = self.end < len(chain) and chain[self.end] == self.link
        return unchanged and self.focus == draft.terms.focus and (self.end > draft.start or self.end == end)


class Summaries:
    """A compactor's summarizers, and their jobs."""

    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store, self._template = config, store, template_for(config)
        self._summarizers: dict[Source, Summarizer] = {"summarizer": resolve(config.summarizer, config)}
        if config.fallback_summarizer:
            self._summarizers["fallback"] = resolve(config.fallback_summarizer, config)
        self._jobs: Cache[_Job] = Cache(_JOBS)
        self._breaker, self._lock = Breaker(), threading.Lock()
        self._background = threading.Semaphore(_IN_BACKGROUND)

    def get(self, owner: Owner, draft: Draft, end: int, limit: int, prefix: Prefix) -> Written:
        """A summary within `limit` tokens: of the first `end` messages, or of those that a job under way covers."""
        deadline = time.monotonic() + self._config.timeout
        while True:
            with self._lock:
                job = self._jobs.get(owner)
                if job is None or not job.serves(draft, end) or _spent(job, draft, limit):
                    job = self._begin(owner, draft, end, limit, prefix, deadline)
            if not done_by(job.future, deadline):
                return Written("", end, job.tally.report("ledger", "no summary before the deadline"))
            written = job.future.result()
            if not written.text:
                return written._replace(end=end)
            if draft.terms.count(written.text) <= limit:  # Someone else's job may have had more room.
                return written

    def start(self, owner: Owner, draft: Draft, end: int, limit: int, prefix: Prefix) -> None:
        """Begin what `get` will need. A job that fails is not begun again before then."""
        with self._lock:
            job = self._jobs.get(owner)
            if (job is None or not job.serves(draft, end)) and self._background.acquire(blocking=False):
                job = self._begin(owner, draft, end, limit, prefix, time.monotonic() + self._config.timeout)
                job.future.add_done_callback(lambda _: self._background.release())

    def _begin(self, owner: Owner, draft: Draft, end: int, limit: int, prefix: Prefix, deadline: float) -> _Job:
        tally = _Tally()
        future = spawn(partial(self._write, owner, draft, end, limit, prefix, deadline, tally))
        self._jobs.put(owner, job := _Job(end, draft.history.chain[end], draft.terms.focus, tally, future))
        return job

    def _write(
        self, owner: Owner, draft: Draft, end: int, limit: int, prefix: Prefix, deadline: float, tally: _Tally
    ) -> Written:
        for at, (source, summarizer) in enumerate(self._summarizers.items()):
            note = partial(self._note, tally, source)
            # By scope, so that one caller's bad credential does not stop another's summaries.
            if not self._breaker.allows(key := (owner.scope, source)):
                note(f"not asked, after {FAILURES} failures in a row")
                continue
            # One that hangs must leave time for the next.
            until = time.monotonic() + (deadline - time.monotonic()) / (len(self._summarizers) - at)
            text, calls = "", len(tally.calls)
            try:
                author = self._author(owner, draft, end, limit, partial(tally.call, summarizer, until), note)
                author.check_room()
                if self._config.summary_on_prefix and source == "summarizer":
                    text = _on_prefix(author, draft, end, prefix)
                text = text or author.write()
            except Rejected:
                pass
            except StoreError:
                raise
            except Exception as error:
                note(_described(error))
            if len(tally.calls) > calls:
                self._breaker.record(key, worked=bool(text))
            if text:
                return Written(text, end, tally.report(source))
        return Written("", end, tally.report("ledger"))

    def _author(
        self,
        owner: Owner,
        draft: Draft,
        end: int,
        limit: int,
        ask: Callable[[SummaryRequest], Summary],
        note: Callable[[str], None],
    ) -> Author:
        config, terms = self._config, draft.terms
        opening = f"c{digest(policy(config), self._template.system, terms.focus)[:12]}-"
        stored = self._store.starting(owner, opening)

        def keep(key: Key, text: str) -> None:
            self._store.put(owner, {}, {opening + key.digest: {**key._asdict(), "text": text}})

        return Author(
            config=config,
            template=self._template,
            record=record(draft, end),
            focus=safe(terms.focus, config),
            share=limit,
            budget=terms.budget,
            count=terms.count,
            call=ask,
            each=each,
            safe=partial(safe, config=config),
            note=note,
            known={Key(chunk["entries"], chunk["digest"]): chunk["text"] for chunk in stored},
            keep=keep,
        )

    def _note(self, tally: _Tally, source: Source, problem: str) -> None:
        tally.problems.append(f"{source}: {one_line(safe(problem, self._config), 400)}")


def ask(summarizer: str | Summarizer, config: Config, request: SummaryRequest) -> Summary:
    """One call within the timeout, unaudited. Raises whatever the summarizer does, or `TimeoutError`."""
    return call(resolve(summarizer, config), request, time.monotonic() + config.timeout)


def _spent(job: _Job, draft: Draft, limit: int) -> bool:
    """Whether it has ended without a summary that would do."""
    if not job.future.done():
        return False
    text = "" if job.future.exception() else job.future.result().text
    return not text or draft.terms.count(text) > limit


def _on_prefix(author: Author, draft: Draft, end: int, prefix: Prefix) -> str:
    """A summary asked for on the agent's own request, if that fits and holds nothing that must be withheld."""
    config = draft.terms.config
    opened = open_request(request := prefix(author.instruction))
    messages = [read(opened.format, as_message(raw), draft.terms.count) for raw in opened.messages]
    size = total([draft.fixed, *(message.size for message in messages)])
    if not author.takes(size.tokens * draft.terms.calibration.scale) or size.bytes > config.max_bytes:
        return ""
    texts = [part.text for parts in (*opened.prompt_parts, *(m.parts for m in messages)) for part in parts]
    texts.append(readable(opened.fixed))
    if "drop" in config.roles.values() or any(safe(text, config) != text for text in texts):
        return ""
    try:
        return author.on_prefix(request, opened.format.name, in_view(draft, end), "\n".join(texts))
    except TimeoutError:
        raise
    except Exception as error:  # The agent's request may need a header or a field that the summarizer lacks.
        author.note(f"on the prefix, {_described(error)}")
        return ""


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
