"""The folder of dated notes. The files are the truth, and the store has a copy of each entry so that it is searched."""

import os
import re
import time
from pathlib import Path

from .._core.data import REF_LENGTH, digest, well_formed
from .._driver.driver import Driver
from .._driver.planning import terms_for
from .._engine.draft import Draft
from .._formats.request import Request, open_request
from .._stores.base import Owner
from .._stores.disk import append
from .._summary.providers import resolve
from .notes import by_model, from_ledger
from .transcript import on_disk

_ENTRY = re.compile(r"(?m)^(?=# \d{4}-\d\d-\d\d \d\d:\d\d)")


class Memory:
    """One scope's notes."""

    def __init__(self, folder: str | os.PathLike[str], scope: str, driver: Driver) -> None:
        # A hash, since scopes are not safe as paths.
        self._folder = Path(folder).expanduser().absolute() / (digest(scope) if scope else "")
        self._owner, self._driver = Owner(scope, "memory"), driver
        if driver.config.memory_summarizer:
            resolve(driver.config.memory_summarizer, driver.config)  # An unknown name should fail now.

    def flush(self, request: Request, since: int, conversation: str) -> int:
        """Write notes on the history from message `since` on. Returns where the next ones should start."""
        whole = self._draft(request)
        if not (messages := whole.history.messages[since:]):
            return since
        recent = self._draft(open_request([message.raw for message in messages], request.format.name))
        if text := by_model(recent) or from_ledger(whole, recent):
            now = time.strftime("%Y-%m-%d %H:%M")
            entry = well_formed(f"# {now}, conversation {conversation}\n\n{text}")
            with on_disk(self._folder):
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                append(self._folder / f"{now[:10]}.md", [f"\n{entry}\n".encode()])
            self._keep([entry])
        last = whole.history.steps[-1]
        return last.start if last.pending else last.end

    def index(self) -> None:
        """Let the store catch up with notes that were written by hand, or with another store."""
        with on_disk(self._folder):
            texts = [file.read_text("utf-8-sig", "replace") for file in sorted(self._folder.glob("*.md"))]
        self._keep([entry for text in texts for entry in _ENTRY.split(text)])

    def _keep(self, entries: list[str]) -> None:
        originals = {digest(text)[:REF_LENGTH]: text for entry in entries if (text := entry.strip())}
        if new := originals.keys() - self._driver.store.held(self._owner, list(originals)):
            self._driver.store.put(self._owner, {ref: originals[ref] for ref in new}, {})

    def _draft(self, request: Request) -> Draft:
        driver = self._driver
        request, given, *_ = driver.archive.unfold(request, self._owner.scope)
        return Draft(given.history, (), terms_for(driver.config, request, driver.count, given.original))
