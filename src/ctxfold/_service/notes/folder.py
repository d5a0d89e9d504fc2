"""The user's folder of dated notes. The store has a copy of each entry, so that it is searched."""

import os
import re
from pathlib import Path

from ..._core.data import digest
from ..._core.files import append, on_disk

_ENTRY = re.compile(r"(?m)^(?=# \d{4}-\d\d-\d\d \d\d:\d\d)")
_DATE = slice(2, 12)  # Of an entry's heading.


class NotesFolder:
    """One scope's files, of which each day has one."""

    def __init__(self, folder: str | os.PathLike[str], scope: str) -> None:
        self._folder = Path(folder)
        if scope:
            self._folder /= digest(scope)  # A hash, since scopes are not safe as paths.

    def add(self, entry: str) -> None:
        """Append an entry to the file of its day."""
        with on_disk(self._folder):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            append(self._folder / f"{entry[_DATE]}.md", [f"\n{entry}\n".encode()])

    def entries(self) -> list[str]:
        """All entries, and whatever has been written by hand."""
        with on_disk(self._folder):
            texts = [file.read_text("utf-8-sig", "replace") for file in sorted(self._folder.glob("*.md"))]
        return [entry for text in texts for entry in _ENTRY.split(text)]
