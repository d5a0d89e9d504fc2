"""The strategies that can be compared."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from .._core.errors import InvalidInput, unknown
from .._core.owner import Owner
from .._service import Ask, Prepared, Service
from .._settings.config import Config, configure
from .._settings.presets import PRESETS
from . import baselines
from .baselines import Prepare as Prepare
from .recording import Recording


class Strategy(NamedTuple):
    """`start` begins a conversation. What it returns is given each request in turn, and returns the one to send."""

    name: str
    start: Callable[[Recording], Prepare]


class Compacting:
    """ctxfold's way to prepare a request. It keeps its last view, which says why it is as it is."""

    def __init__(self, service: Service, recording: Recording) -> None:
        self._service, self._recording = service, recording
        self.last: Prepared | None = None

    def __call__(self, request: Any) -> Any:
        self.last = None  # In case the request cannot fit.
        self.last = self._service.prepare(self._recording.open(request), Owner(""), Ask())
        return self.last.view.request


def choose(names: Sequence[str] | None, config: Config) -> list[Strategy]:
    """The strategies with these names or config files, or else all that are built in."""
    configs: dict[str, Config] = {"default": config}
    configs |= {name: configure(config, {"preset": name}) for name in PRESETS}
    known = {name: compacting(name, settings) for name, settings in configs.items()}
    known |= {f.__name__: Strategy(f.__name__, f) for f in (baselines.none, baselines.recency, baselines.masking)}
    if names is None:
        return list(known.values())
    if not names:
        raise InvalidInput(f"no strategy named; choose from {', '.join(known)}, or give a config file")
    for name in (name for name in names if name not in known):
        if not name.endswith(".toml") and not Path(name).is_file():
            raise unknown("strategy", name, known)
        known[name] = compacting(name, Config.load(name))
    return [known[name] for name in dict.fromkeys(names)]


def compacting(name: str, config: Config) -> Strategy:
    """ctxfold with these settings, but with the budget and the counter that all strategies share, and no folder."""

    def start(recording: Recording) -> Prepare:
        shared = recording.config
        sized = replace(config, budget=recording.budget, window=None, model=shared.model, counter=shared.counter)
        return Compacting(Service(replace(sized, store=None)), recording)

    return Strategy(name, start)
