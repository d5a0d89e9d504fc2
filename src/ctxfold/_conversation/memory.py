"""The folder of dated notes. The files are the truth, and the store has a copy of each entry so that it is searched."""

import os
import re
import time
from pathlib import Path

from .._core.data import digest, well_formed
from .._core.files import append
from .._formats.request import Request
from .._service import NoteWriter
from .transcript import on_disk

_ENTRY = re.compile(r"(?m)^(?=# \d{4}-\d\d-\d\d \d\d:\d\d)")


class Memory:
    """A scope's notes."""

    def __init__(self, folder: str | os.PathLike[str], scope: str, notes: NoteWriter) -> None:
        self._folder, self._notes = Path(folder).expanduser().absolute(), notes
        if scope:
            self._folder /= digest(scope)  # A hash, since scopes are not safe as paths.

    def flush(self, request: Request, since: int, conversation: str) -> int:
        """Write notes on the history from message `since` on. Returns where the next ones should start."""
        text, through = self._notes.write(request, since)
        if text:
            now = time.strftime("%Y-%m-%d %H:%M")
            entry = well_formed(f"# {now}, conversation {conversation}\n\n{text}")
            with on_disk(self._folder):
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                append(self._folder / f"{now[:10]}.md", [f"\n{entry}\n".encode()])
            self._notes.keep([entry])
        return through

    def index(self) -> None:
        """Let the store catch up with notes that were written by hand, or with another store."""
        with on_disk(self._folder):
            texts = [file.read_text("utf-8-sig", "replace") for file in sorted(self._folder.glob("*.md"))]
        self._notes.keep([entry for text in texts for entry in _ENTRY.split(text)])
