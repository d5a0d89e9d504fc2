"""What to send after a provider has refused a view. It does no I/O, so `call`, `acall` and the proxy share it."""

import time
from typing import Any

from .._core.errors import CannotFit
from .._core.overflow import ErrorClass
from .._core.report import View
from .._formats.request import Request
from .._stores.base import Owner
from .anchors import Measured
from .driver import Ask, Driver
from .limits import tightened

# Of the size just refused. The last is a hard clip, for when three retries were not enough.
_SHRINK = (0.9, 0.7, 0.6, 0.5)
_SHRINK_BYTES = 0.7
_HARD = {"max_result": 200, "tail": 0, "tail_messages": 0, "tail_turns": 0}


class Attempts:
    """The views to try for one request, each smaller than the last."""

    def __init__(self, driver: Driver, request: Request, owner: Owner, ask: Ask) -> None:
        self._driver, self._request, self._owner, self._ask = driver, request, owner, ask
        self._deadline = time.monotonic() + driver.config.timeout
        self._tried: dict[str, int] = {}
        self.view: View = driver.view(request, owner, ask)
        self.retries = 0

    def retry(self, error: ErrorClass) -> bool:
        """Move `view` on after a refusal. False means that nothing here can help, and the refusal stands."""
        if self.retries >= len(_SHRINK) or time.monotonic() > self._deadline:
            return False
        ask = self._after(error, self.view._measured)
        if ask is None:
            return False
        try:
            view = self._driver.view(self._request, self._owner, ask)
        except CannotFit:
            if error.limit:
                raise
            return False  # The size that would not fit was only our guess.
        if view.request == self.view.request:
            return False
        self.view, self._ask, self.retries = view, ask, self.retries + 1
        return True

    def learn(self, error: ErrorClass) -> bool:
        """Take in the figures of an overflow. Returns whether its count of the view was plausible."""
        measured: Measured = self.view._measured
        if error.limit:
            self._driver.limits.learn_window(measured.owner, measured.model, error.limit)
        return error.used is not None and self._driver.anchors.observe(measured, error.used)

    def succeeded(self, reported: int | None) -> None:
        """Learn from the request that got through."""
        measured: Measured = self.view._measured
        for setting, value in self._tried.items():
            self._driver.limits.learn(measured.owner, measured.model, setting, value)
        if reported is not None:
            self._driver.anchors.observe(measured, reported)

    def _after(self, error: ErrorClass, measured: Measured) -> Ask | None:
        ask, report = self._ask._replace(focus=None, commands=False), self.view.report
        if error.kind == "thinking":
            return None if ask.refused_thinking else ask._replace(refused_thinking=True)
        settings: dict[str, Any] = {}
        if error.kind == "bytes":
            settings["max_bytes"] = self._tried["max_bytes"] = max(1, int(_SHRINK_BYTES * measured.bytes))
        elif error.overflow:
            # Once the provider's own count is the anchor, a stated window is all that later requests need.
            counted = self.learn(error)
            size = error.used if counted and error.used else report.tokens_after
            settings["budget"] = max(1, min(report.budget, int(_SHRINK[self.retries] * size)))
            if self.retries or not (counted and error.limit):
                self._tried["budget"] = settings["budget"]
            settings |= _HARD if self.retries == len(_SHRINK) - 1 else {}
        else:
            return None
        settings["timeout"] = max(0.0, self._deadline - time.monotonic())
        return ask._replace(config=tightened(ask.config or self._driver.config, **settings))
