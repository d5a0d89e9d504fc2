"""Saying the folder that many paths share only once."""

import re
from collections import Counter
from typing import NamedTuple

_SHORTEST = 16  # Characters. A shorter prefix saves less than its explanation costs.
_ABSOLUTE = re.compile(r"/|[A-Za-z]:[/\\]")
_FEWEST, _MOST_OF = 3, 0.6


class Folder(NamedTuple):
    """Its path ends in a slash, or is empty if there is none."""

    path: str = ""

    def shortened(self, text: str) -> str:
        """A text with an ellipsis in place of the folder."""
        if not self.path:
            return text
        return text.replace(self.path, "…/")


def common_folder(paths: list[str]) -> Folder:
    """The deepest absolute folder that holds most of the absolute paths."""
    absolute = [path for path in paths if _ABSOLUTE.match(path)]
    folders = Counter(path[: at + 1] for path in absolute for at, character in enumerate(path) if character in "/\\")
    shared = [folder for folder, count in folders.items() if count >= max(_FEWEST, _MOST_OF * len(absolute))]
    return Folder(max((folder for folder in shared if len(folder) >= _SHORTEST), key=len, default=""))
