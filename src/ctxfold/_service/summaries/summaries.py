"""Getting a checkpoint's summary: one job for a conversation, from the summarizer or else its fallback, in time."""

import threading
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from ..._core.cache import Cache
from ..._core.data import digest, readable
from ..._core.errors import StoreError
from ..._core.history import total
from ..._core.protocols import Summarizer, Summary, SummaryRequest
from ..._engine.results import SummaryTask
from ..._formats.request import as_message, open_request, read
from ..._settings.config import Config
from ..._stores.base import Storage
from ..._summary.author import Author, ChunkKey, Rejected
from ..._summary.summarizers import resolve
from ..._summary.template import template_for
from ..._text.redact import redacted
from ..._text.shortening import one_line
from ..archive.records import Record
from ..live import LiveConversation
from .job import Progress, SummaryJob, WrittenBy, WrittenSummary, call, done_by, each, spawn
from .material import in_view, material

OnPrefix = Callable[[str], Any]
"""Makes the agent's own request with an instruction added."""

_IN_BACKGROUND = 32  # Jobs at once. Any more wait for their trigger.
FAILURES = 3
COOL_OFF = 300  # Seconds.


class Breaker:
    """Leaves a summarizer alone after some failures in a row, but for one try after each cool-off."""

    def __init__(self) -> None:
        self._failures: Cache[tuple[int, float]] = Cache(10_000)
        self._lock = threading.Lock()

    def allows(self, key: Hashable) -> bool:
        """Whether to try now."""
        with self._lock:
            failures, last = self._failures.get(key) or (0, 0.0)
            if failures < FAILURES:
                return True
            if cooled := time.monotonic() - last >= COOL_OFF:
                self._failures.put(key, (failures, time.monotonic()))
            return cooled

    def record(self, key: Hashable, worked: bool) -> None:
        """Note how a try went."""
        with self._lock:
            failures, _ = self._failures.get(key) or (0, 0.0)
            self._failures.put(key, (0 if worked else failures + 1, time.monotonic()))


class Summaries:
    """A service's summarizers, and their jobs."""

    def __init__(self, config: Config, policy: str, store: Storage) -> None:
        self._config, self._policy, self._store = config, policy, store
        self._template = template_for(config)
        given: dict[WrittenBy, Any] = {"summarizer": config.summarizer, "fallback": config.fallback_summarizer}
        self._summarizers = {name: resolve(setting, config) for name, setting in given.items() if setting}
        self._breaker, self._lock = Breaker(), threading.Lock()
        self._background = threading.Semaphore(_IN_BACKGROUND)

    def get(self, conversation: LiveConversation, task: SummaryTask, on_prefix: OnPrefix) -> WrittenSummary:
        """The summary that a task asks for, or that of a job under way, which may cover fewer steps."""
        deadline = time.monotonic() + self._config.timeout
        while True:
            with self._lock:
                job = conversation.summary_job
                if job is None or not job.serves(task) or job.has_failed(task):
                    job = self._begin(conversation, task, on_prefix, deadline)
            if not done_by(job.future, deadline):
                return WrittenSummary("", task.end, job.progress.report("ledger", "no summary before the deadline"))
            written = job.future.result()
            # Someone else's job may have had more room.
            if not written.text or task.view.count(written.text) <= task.limit:
                return written

    def start(self, conversation: LiveConversation, task: SummaryTask, on_prefix: OnPrefix) -> None:
        """Begin what `get` will need. A job that fails is not begun again before then."""
        with self._lock:
            job = conversation.summary_job
            if (job is None or not job.serves(task)) and self._background.acquire(blocking=False):
                job = self._begin(conversation, task, on_prefix, time.monotonic() + self._config.timeout)
                job.future.add_done_callback(lambda _: self._background.release())

    def _begin(
        self, conversation: LiveConversation, task: SummaryTask, on_prefix: OnPrefix, deadline: float
    ) -> SummaryJob:
        progress = Progress()
        future = spawn(partial(self._write, conversation, task, on_prefix, deadline, progress))
        job = SummaryJob(task.end, task.view.history.chain[task.end], task.topic, progress, future)
        conversation.summary_job = job
        return job

    def _write(
        self,
        conversation: LiveConversation,
        task: SummaryTask,
        on_prefix: OnPrefix,
        deadline: float,
        progress: Progress,
    ) -> WrittenSummary:
        for number, (name, summarizer) in enumerate(self._summarizers.items()):
            note = partial(self._note, progress, name)
            # By scope, so that one caller's bad credential does not stop another's summaries.
            breaker_key = conversation.owner.scope, name
            if not self._breaker.allows(breaker_key):
                note(f"not asked, after {FAILURES} failures in a row")
                continue
            # A summarizer that hangs must leave time for its fallback.
            until = time.monotonic() + (deadline - time.monotonic()) / (len(self._summarizers) - number)
            text, calls_before = "", len(progress.calls)
            try:
                author = self._author(conversation, task, partial(progress.call, summarizer, until), note)
                author.check_room()
                if self._config.summary_on_prefix and name == "summarizer":
                    text = self._try_on_prefix(author, task, on_prefix)
                text = text or author.write()
            except Rejected:
                pass
            except StoreError:
                raise
            except Exception as error:
                note(_described(error))
            if len(progress.calls) > calls_before:
                self._breaker.record(breaker_key, worked=bool(text))
            if text:
                return WrittenSummary(text, task.end, progress.report(name))
        return WrittenSummary("", task.end, progress.report("ledger"))

    def _author(
        self,
        conversation: LiveConversation,
        task: SummaryTask,
        ask: Callable[[SummaryRequest], Summary],
        note: Callable[[str], None],
    ) -> Author:
        config = self._config
        prefix = Record.SUMMARY.key(digest(self._policy, self._template.system, task.topic)[:12] + "-")
        stored = self._store.starting(conversation.owner, prefix)

        def keep(key: ChunkKey, text: str) -> None:
            with conversation.storing:
                if not conversation.is_forgotten:
                    self._store.put(conversation.owner, {}, {prefix + key.digest: {**key._asdict(), "text": text}})

        return Author(
            settings=config,
            window=config.summary_window or config.window,
            template=self._template,
            material=material(task.view.history, task.end, config),
            topic=redacted(task.topic, config),
            share=task.limit,
            budget=task.budget.limit,
            count=task.view.count,
            call=ask,
            each=each,
            redacted=partial(redacted, settings=config),
            note=note,
            known={ChunkKey(chunk["entries"], chunk["digest"]): chunk["text"] for chunk in stored},
            keep=keep,
        )

    def _try_on_prefix(self, author: Author, task: SummaryTask, on_prefix: OnPrefix) -> str:
        """A summary asked for on the agent's own request, if that fits and holds nothing that must be withheld."""
        config, budget = self._config, task.budget
        request = on_prefix(author.instruction)
        opened = open_request(request)
        messages = [read(opened.format, as_message(raw), task.view.count) for raw in opened.messages]
        size = total([budget.fixed, *(message.size for message in messages)])
        if not author.takes(size.tokens * budget.calibration.scale) or size.bytes > budget.max_bytes:
            return ""
        texts = [part.text for parts in opened.prompt_parts for part in parts]
        texts += [part.text for message in messages for part in message.parts]
        texts.append(readable(opened.fixed))
        if "drop" in config.roles.values() or any(redacted(text, config) != text for text in texts):
            return ""
        try:
            return author.on_prefix(request, opened.format.name, in_view(task.view, task.end, config), "\n".join(texts))
        except TimeoutError:
            raise
        except Exception as error:  # The agent's request may need a header or a field that the summarizer lacks.
            author.note(f"on the prefix, {_described(error)}")
            return ""

    def _note(self, progress: Progress, name: WrittenBy, problem: str) -> None:
        progress.problems.append(f"{name}: {one_line(redacted(problem, self._config), 400)}")


def ask_once(summarizer: str | Summarizer, config: Config, request: SummaryRequest) -> Summary:
    """Call a summarizer once, with no audit. Raises whatever the summarizer does, or `TimeoutError`."""
    return call(resolve(summarizer, config), request, time.monotonic() + config.timeout)


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
