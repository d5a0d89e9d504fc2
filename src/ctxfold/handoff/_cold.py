"""Cold state: whole texts in the store, and the short forms that stand for them."""

from typing import Any

from .._core.data import REF_LENGTH, digest
from .._core.history import History
from .._driver.driver import Driver
from .._driver.transcript import transcript
from .._engine.checkpoint.requests import RULE
from .._engine.clip import ERROR, shorten
from .._stores.base import Owner, Text

_WARM = 100  # Tokens of a text that a checkpoint keeps.
_NOTE = 20  # A text is not shortened by less than its ref would add.


class Cold:
    """Collects the originals that must be stored before a message goes out."""

    def __init__(self, driver: Driver, owner: Owner) -> None:
        self._count, self._store, self._owner = driver.count, driver.store, owner
        self.originals: dict[str, Text] = {}

    def steps(self, history: History) -> list[str]:
        """The ref of each step."""
        steps = {digest("step", history.chain[step.end])[:REF_LENGTH]: step for step in history.steps}
        held = self._store.held(self._owner, list(steps))
        self.originals |= {ref: transcript(history, s.start, s.end) for ref, s in steps.items() if ref not in held}
        return list(steps)

    def excerpt(self, text: str, limit: int, typed: bool = False) -> str:
        """The head and tail of a text, and its ref. Of the rest, a user's rules stay, or else error lines."""
        self.originals[ref := digest(text)[:REF_LENGTH]] = text
        short = shorten(text, limit, self._count, RULE if typed else ERROR)
        return f"{short}\n[shortened; the whole text has ref={ref}]"

    def warm(self, value: Any) -> Any:
        """A value of the same shape, with an excerpt for each long text."""
        if isinstance(value, dict):
            return {key: self.warm(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.warm(item) for item in value]
        return self.excerpt(value, _WARM) if isinstance(value, str) and self._count(value) > _WARM + _NOTE else value
