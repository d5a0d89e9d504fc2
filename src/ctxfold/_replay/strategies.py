"""The strategies that can be compared."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._core.data import Json
from .._core.edits import Fold, Replace
from .._core.errors import InvalidInput, unknown
from .._core.history import Spot
from .._core.owner import Owner
from .._formats.writer import Writer, messages_of
from .._providers.counting import MESSAGE_TOKENS
from .._service import Ask, Prepared, Service
from .._settings.config import Config, configure
from .._settings.presets import PRESETS
from .recording import Recording

Prepare = Callable[[Any], Any]

_DROPPED, _MASKED = "[Earlier messages were dropped.]", "[Old result left out.]"
_KEPT_SHARE = 0.5  # Dropping one step at a time would break the cache on every request.
_KEPT_RESULTS = 10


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
    known |= {f.__name__: Strategy(f.__name__, f) for f in (none, recency, masking)}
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
        terms = {"budget": recording.budget, "window": None, "model": shared.model, "counter": shared.counter}
        return Compacting(Service(configure(config, {**terms, "store": None})), recording)

    return Strategy(name, start)


# The simple ways to shorten a history, which any strategy should beat.


def none(recording: Recording) -> Prepare:
    """Send everything."""
    return lambda request: request


def recency(recording: Recording) -> Prepare:
    """When the view is over the budget, keep only the newest steps that fill half of the room."""
    reader, start = recording.reader(), 0
    fixed = recording.fixed + recording.count(_DROPPED) + 2 * MESSAGE_TOKENS

    def prepare(given: Any) -> Any:
        nonlocal start
        request = recording.open(given)
        read = reader.read(request)
        messages, steps = read.history.messages, [step for step in read.history.steps if step.start >= start]
        used = sum(message.size.tokens for message in messages[start:])
        if recording.tokens(used + (fixed if start else recording.fixed)) > recording.budget:
            most = _KEPT_SHARE * (recording.budget - recording.tokens(fixed))
            while len(steps) > 1 and (recording.tokens(used) > most or messages[steps[0].start].attached):
                step = steps.pop(0)
                used -= sum(message.size.tokens for message in messages[step.start : step.end])
            start = steps[0].start
        if not start:
            return given
        through = start if messages[start].role == "assistant" else steps[0].end
        fold = Fold(at=0, end=start, through=through, notes=(("user", _DROPPED),))
        runs = Writer(request.format, read.history, (fold,), read.original).runs()
        return request.rebuilt(messages_of(runs))[1]

    return prepare


def masking(recording: Recording) -> Prepare:
    """Replace every result but the newest ten with a few words, whatever the size."""
    reader = recording.reader()
    view: list[Json] = []
    results: list[Spot] = []

    def prepare(given: Any) -> Any:
        request = recording.open(given)
        history = reader.read(request).history
        results.extend(spot for spot in history.spots(len(view)) if spot.part.kind == "result")
        view.extend(request.messages[len(view) :])
        old = results[:-_KEPT_RESULTS]
        del results[:-_KEPT_RESULTS]
        edits = tuple(Replace(at=at, slot=slot, text=_MASKED) for at, slot, part in old if not part.rigid)
        runs = Writer(request.format, history, edits, view.__getitem__).runs()
        view[:] = messages_of(runs)
        return request.rebuilt(view)[1]

    return prepare
